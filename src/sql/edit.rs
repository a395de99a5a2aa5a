//! `DELETE`, `UPDATE` and `TRUNCATE` on a ledger table, as the query that chooses their rows.
//!
//! DataFusion hands a table only the filters that it finds in the optimised plan, and none
//! means every row: `WHERE 1 = 0`, a subquery or a `LIMIT` can be lost. So the statement becomes
//! `SELECT position, values… FROM t WHERE …`, which is planned like any other query.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::prelude::ident;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, FromTable, Ident, LimitClause, OrderBy, OrderByKind, SelectItem,
    SetExpr, TableFactor, TableWithJoins, UpdateTableFromKind,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use ledgerlake_core::event::Operation;
use ledgerlake_core::schema::{SchemaChange, list_names};

use super::clause::{Clause, ClauseKind};
use super::null_columns::{Given, waits};
use super::parse::{Parsed, select_all, version_of};
use super::reload::look_up;
use crate::error::{Error, Result};
use crate::ops::Target;
use crate::provider::{LiveProvider, WriteKind};

/// What is left of a statement once it is a query.
pub struct Edit {
    pub name: TableReference,
    position: String,
    /// The names of the columns that get values.
    assigned: Vec<String>,
}

/// What the three statements have in common.
#[derive(Default)]
struct Pieces {
    with: Option<ast::With>,
    /// The target comes first.
    tables: Vec<TableWithJoins>,
    assignments: Vec<ast::Assignment>,
    selection: Option<ast::Expr>,
    order_by: Vec<ast::OrderByExpr>,
    limit: Option<ast::Expr>,
    /// A part that has no meaning here.
    unsupported: Option<&'static str>,
}

fn first_of<const N: usize>(parts: [(bool, &'static str); N]) -> Option<&'static str> {
    parts.into_iter().find_map(|(is_given, name)| is_given.then_some(name))
}

impl Pieces {
    fn of(statement: &ast::Statement) -> Option<Self> {
        Some(match statement {
            ast::Statement::Query(query) => match &*query.body {
                SetExpr::Delete(inner) | SetExpr::Update(inner) => {
                    Self { with: query.with.clone(), ..Self::of(inner)? }
                }
                _ => return None,
            },
            ast::Statement::Delete(delete) => {
                let ast::Delete { from, using, selection, order_by, limit, .. } = delete.clone();
                let (FromTable::WithFromKeyword(mut tables)
                | FromTable::WithoutKeyword(mut tables)) = from;
                let unsupported = first_of([
                    (tables.len() > 1 || !delete.tables.is_empty(), "deleting from several tables"),
                    (delete.returning.is_some() || delete.output.is_some(), "RETURNING"),
                ]);
                tables.extend(using.into_iter().flatten());
                Self { tables, selection, order_by, limit, unsupported, ..Self::default() }
            }
            ast::Statement::Update(update) => {
                let ast::Update { table, assignments, from, selection, order_by, limit, .. } =
                    update.clone();
                let others = from.into_iter().flat_map(
                    |(UpdateTableFromKind::BeforeSet(tables)
                     | UpdateTableFromKind::AfterSet(tables))| tables,
                );
                let unsupported = first_of([
                    (update.returning.is_some() || update.output.is_some(), "RETURNING"),
                    (update.or.is_some(), "UPDATE OR"),
                ]);
                let tables = [table].into_iter().chain(others).collect();
                Self { with: None, tables, assignments, selection, order_by, limit, unsupported }
            }
            ast::Statement::Truncate(truncate) => {
                let SetExpr::Select(select) =
                    *select_all(&truncate.table_names.first()?.name).ok()?.body
                else {
                    return None;
                };
                let unsupported = first_of([
                    (truncate.table_names.len() > 1, "truncating several tables"),
                    (truncate.partitions.is_some(), "PARTITION"),
                ]);
                Self { tables: select.from, unsupported, ..Self::default() }
            }
            _ => return None,
        })
    }
}

/// The statement itself, or the one that it explains.
pub fn innermost(statement: &mut Statement) -> Option<&mut ast::Statement> {
    match statement {
        Statement::Explain(explain) => innermost(&mut explain.statement),
        Statement::Statement(statement) => Some(statement),
        _ => None,
    }
}

impl Edit {
    /// Turns the statement into a query, unless it is of another kind or for another kind of table.
    pub async fn take_from(state: &SessionState, parsed: &mut Parsed) -> Result<Option<Self>> {
        let Some((mut pieces, statement)) = innermost(&mut parsed.statement)
            .and_then(|statement| Some((Pieces::of(statement)?, statement)))
        else {
            return Ok(None);
        };
        let is_joined = pieces.tables.len() > 1;
        let Some(TableWithJoins { relation: TableFactor::Table { name, version, .. }, joins }) =
            pieces.tables.first_mut()
        else {
            return Ok(None);
        };
        let normalizes = state.config_options().sql_parser.enable_ident_normalization;
        let (mut query, name) =
            (select_all(name)?, object_name_to_table_reference(name.clone(), normalizes)?);
        if !look_up(state, name.clone())
            .await?
            .is_some_and(|provider| provider.is::<LiveProvider>())
        {
            return Ok(None);
        }
        let is_ordinal = |key: &ast::OrderByExpr| matches!(key.expr, ast::Expr::Value(_));
        let unsupported = first_of([
            (!joins.is_empty(), "a JOIN on the target"),
            // It would count the joined rows.
            (is_joined && pieces.limit.is_some(), "LIMIT with USING or FROM"),
            (pieces.order_by.iter().any(is_ordinal), "ORDER BY a number"),
        ]);
        if let Some(part) = pieces.unsupported.or(unsupported) {
            return Err(Error::bad_input(format!("{part} isn't supported on a ledger table")));
        }
        let mut edit = Self { name, position: Target::position_name(), assigned: Vec::new() };
        let operation =
            if pieces.assignments.is_empty() { Operation::Delete } else { Operation::Update };
        *version = Some(version_of(parsed.clauses.len()));
        parsed.clauses.push(Clause {
            kind: ClauseKind::Target(operation, edit.position.clone()),
            span: Span::empty(),
        });

        let mut items = vec![SelectItem::UnnamedExpr(ast::Expr::Identifier(Ident::with_quote(
            '"',
            &edit.position,
        )))];
        for ast::Assignment { target, value } in pieces.assignments {
            let alias = Ident::with_quote('"', edit.value_name(edit.assigned.len()));
            items.push(SelectItem::ExprWithAlias { expr: value, alias });
            edit.assigned.push(IdentNormalizer::new(normalizes).normalize(column_of(target)?));
        }
        if let SetExpr::Select(select) = &mut *query.body {
            (select.projection, select.from, select.selection) =
                (items, pieces.tables, pieces.selection);
        }
        query.with = pieces.with;
        query.order_by = (!pieces.order_by.is_empty()).then_some(OrderBy {
            kind: OrderByKind::Expressions(pieces.order_by),
            interpolate: None,
        });
        query.limit_clause = (pieces.limit.is_some()).then_some(LimitClause::LimitOffset {
            limit: pieces.limit,
            offset: None,
            limit_by: Vec::new(),
        });
        *statement = ast::Statement::Query(query);
        Ok(Some(edit))
    }

    /// An error in planning may list the columns, and the user's table has none for positions.
    pub fn without_position(error: Error, edit: &Self) -> Error {
        let text = error.to_string();
        let around = text.split_once(&format!("\"{}\"", edit.position));
        match around.and_then(|(before, after)| Some((before.rsplit_once(", ")?.0, after))) {
            Some((before, after)) => Error::new(error.kind(), format!("{before}{after}")),
            None => error,
        }
    }

    fn value_name(&self, number: usize) -> String {
        format!("{} value {number}", self.position)
    }

    /// The planned query with each value cast to its column's type, and what to do with its rows.
    pub fn finish(
        &self,
        state: &SessionState,
        query: LogicalPlan,
    ) -> Result<(LogicalPlan, Arc<Target>, WriteKind)> {
        let target = target_of(&query)?;
        let (columns, mut assigned) = (target.schema.declared(), Vec::new());
        let (mut values, mut changes): (Vec<Expr>, _) = (vec![ident(&self.position)], Vec::new());
        for (number, name) in self.assigned.iter().enumerate() {
            let (at, _) = columns.fields().find(name).ok_or_else(|| {
                let known = list_names(target.schema.columns());
                Error::bad_input(format!("{} has no column {name:?}, only {known}", self.name))
            })?;
            if assigned.contains(&at) {
                return Err(Error::bad_input(format!("the column {name:?} is set twice")));
            }
            let column = target.pinned.snapshot.schema.declared().field(at);
            if waits(column) {
                let typed = Given::by(state, &query)?[1 + number].typed(column)?;
                let change = SchemaChange::widen(&name[..], typed.data_type().clone());
                changes.push(change.with_metadata_of(&typed));
            }
            assigned.push(at);
        }
        let target = if changes.is_empty() { target } else { target.retyped(&changes)?.into() };
        for (number, &at) in assigned.iter().enumerate() {
            // The engine later refuses what this would cut.
            let column = target.schema.declared().field(at);
            let value = cast(ident(self.value_name(number)), column.data_type().clone());
            values.push(value.alias(column.name()));
        }
        let chosen = LogicalPlanBuilder::from(query).project(values)?.build()?;
        Ok((chosen, target.clone(), WriteKind::Edit(target, assigned)))
    }
}

fn column_of(target: AssignmentTarget) -> Result<Ident> {
    match &target {
        AssignmentTarget::ColumnName(name) if name.0.len() == 1 => name.0[0].as_ident().cloned(),
        _ => None,
    }
    .ok_or_else(|| {
        Error::bad_input(format!(
            "SET takes a column's bare name, not {target}; a struct is set as a whole"
        ))
    })
}

fn target_of(query: &LogicalPlan) -> Result<Arc<Target>> {
    let mut found = None;
    query.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
        {
            found =
                found.take().or((provider as Arc<dyn std::any::Any + Send + Sync>).downcast().ok());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    found.ok_or_else(|| Error::bad_input("the statement doesn't read its target"))
}
