//! DataFusion parses some clauses and then plans as if they weren't there.

use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{self, WindowFrameBound, WindowFrameUnits};
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Query, Select, SelectFlavor, SelectItem, TableFactor,
};

use crate::engine::tree_walk::{Scope, refusal};

fn refuse_any<const N: usize>(clauses: [(bool, &str, &str); N]) -> Result<()> {
    let given = clauses.into_iter().find(|(is_given, ..)| *is_given);
    given.map_or(Ok(()), |(_, name, way)| Err(refusal(name, way)))
}

pub fn check_query(query: &Query) -> Result<()> {
    refuse_any([
        (query.for_clause.is_some(), "FOR XML or FOR JSON", "leave it out"),
        (query.format_clause.is_some(), "FORMAT", "use COPY … TO"),
        (query.settings.is_some(), "SETTINGS", "use SET"),
    ])
}

/// A bare `FROM t` would give rows without columns.
pub fn mend_select(select: &mut Select) -> Result<()> {
    if select.flavor == SelectFlavor::FromFirstNoSelect {
        select.projection = vec![SelectItem::Wildcard(Default::default())];
        select.flavor = SelectFlavor::Standard;
    }
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    refuse_any([
        (select.prewhere.is_some(), "PREWHERE", "write WHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY", "write WITH RECURSIVE"),
        (!modifiers.is_empty(), "a modifier after GROUP BY", "write GROUP BY ROLLUP (a, b)"),
        (select.exclude.is_some(), "EXCLUDE after a list of columns", "write * EXCLUDE (a)"),
        (select.value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE", "use named_struct"),
    ])
}

/// Text has no distances, and DataFusion takes them all for zero.
pub fn check_frame(expr: &logical_expr::Expr, scope: &Scope) -> Result<()> {
    let logical_expr::Expr::WindowFunction(call) = expr else {
        return Ok(());
    };
    let frame = &call.params.window_frame;
    let has_distance = [&frame.start_bound, &frame.end_bound]
        .iter()
        .any(|bound| !bound.is_unbounded() && **bound != WindowFrameBound::CurrentRow);
    if let (true, WindowFrameUnits::Range, [key, ..]) =
        (has_distance, frame.units, &call.params.order_by[..])
        && let key = scope.type_of(&key.expr)?
        && !(key.is_numeric() || key.is_temporal() || key.is_null())
    {
        return Err(refusal(
            format_args!("RANGE with a distance over {key}"),
            "write ROWS or GROUPS",
        ));
    }
    Ok(())
}

#[derive(Debug)]
pub struct Refuser;

impl RelationPlanner for Refuser {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let sampled = |is_given| (is_given, "TABLESAMPLE", "write WHERE random() < 0.1");
        match &relation {
            TableFactor::Derived { sample, .. } => refuse_any([sampled(sample.is_some())])?,
            TableFactor::Table {
                sample,
                version,
                with_hints,
                partitions,
                json_path,
                with_ordinality,
                ..
            } => {
                let past = "to read the past, write AS OF EVENT n in a SqlSession";
                let has_option = with_hints.iter().any(|it| matches!(it, Expr::BinaryOp { .. }));
                refuse_any([
                    sampled(sample.is_some()),
                    (version.is_some(), "that version clause", past),
                    (has_option, "WITH (name = value) after a table", past),
                    (!partitions.is_empty(), "PARTITION after a table", "write WHERE"),
                    (json_path.is_some(), "a path after a table", "select its field"),
                    (*with_ordinality, "WITH ORDINALITY", "use row_number()"),
                ])?;
            }
            _ => {}
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}
