//! From the statement's syntax to that of its queries.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    self, CaseWhen, Expr, Ident, Join, JoinConstraint, JoinOperator, MergeAction, MergeClauseKind,
    MergeInsertKind, ObjectName, SelectItem, SetExpr, TableAlias, TableFactor, TableWithJoins,
    Value,
};
use ledgerlake_core::event::Operation;
use ledgerlake_core::schema::TableSchema;

use super::qualify::qualify;
use crate::error::{Error, ErrorKind, Result};
use crate::execution::SpooledRows;
use crate::provider::LiveProvider;
use crate::scan::Numbering;
use crate::sql::assignment::{columns_named, item, quoted, split};
use crate::sql::clause::ClauseKind;
use crate::sql::edit::innermost;
use crate::sql::parse::{Parsed, select_all};
use crate::sql::reload::look_up;
use crate::sql::stars::is_star;

pub struct Merge {
    pub name: TableReference,
    pub(super) position: String,
    pub(super) clauses: Vec<When>,
    with: Option<ast::With>,
    target: TableFactor,
    source: TableFactor,
    /// What the statement calls the two.
    pub(super) aliases: [Ident; 2],
    /// The source's columns that come from `AT TIME ZONE`, which its spool no longer shows.
    pub(super) moved: Vec<String>,
    on: Expr,
    pub(super) schema: Arc<TableSchema>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Both,
    OnlySource,
    OnlyTarget,
}

/// One `WHEN` clause.
pub(super) struct When {
    pub side: Side,
    condition: Option<Expr>,
    /// Each with the position of its column. A delete has none.
    pub values: Vec<(usize, Expr)>,
    pub is_star: bool,
}

fn unsupported(part: &str) -> Error {
    Error::bad_input(format!("{part} isn't supported in a MERGE"))
}

fn merge_in(statement: &ast::Statement) -> Option<(ast::Merge, Option<ast::With>)> {
    match statement {
        ast::Statement::Merge(merge) => Some((merge.clone(), None)),
        ast::Statement::Query(query) => match &*query.body {
            SetExpr::Merge(inner) => Some((merge_in(inner)?.0, query.with.clone())),
            _ => None,
        },
        _ => None,
    }
}

/// What a statement calls the relation, if anything.
fn alias_of(relation: &TableFactor) -> Option<Ident> {
    use TableFactor::{Derived, Function, NestedJoin, Table, UNNEST};
    match relation {
        Table { alias: None, name, .. } => name.0.last()?.as_ident().cloned(),
        Table { alias, .. }
        | Derived { alias, .. }
        | NestedJoin { alias, .. }
        | Function { alias, .. }
        | UNNEST { alias, .. } => alias.as_ref().map(|alias| alias.name.clone()),
        _ => None,
    }
}

fn case(conditions: Vec<CaseWhen>, otherwise: Option<Expr>) -> Expr {
    let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
    match conditions.is_empty() {
        true => Expr::value(Value::Null),
        false => Expr::Case {
            case_token,
            end_token,
            operand: None,
            conditions,
            else_result: otherwise.map(Box::new),
        },
    }
}

impl Merge {
    /// `None` if the statement is of another kind.
    pub async fn of(state: &SessionState, parsed: &mut Parsed) -> Result<Option<Self>> {
        let Some((merge, with)) = innermost(&mut parsed.statement).and_then(|it| merge_in(it))
        else {
            return Ok(None);
        };
        let ast::Merge { table: mut target, source, on, clauses, output, .. } = merge;
        let (own, TableFactor::Table { name, version, .. }) = (alias_of(&target), &mut target)
        else {
            return Err(unsupported("a target that is no table"));
        };
        let normalizes = state.config_options().sql_parser.enable_ident_normalization;
        let (name, position) =
            (object_name_to_table_reference(name.clone(), normalizes)?, Numbering::new_name());
        let provider = look_up(state, name.clone()).await?;
        let provider = provider.ok_or_else(|| {
            Error::new(ErrorKind::NoSuchTable, format!("table '{name}' not found"))
        })?;
        let live = provider.downcast_ref::<LiveProvider>();
        let live = live.ok_or_else(|| {
            Error::bad_input(format!("MERGE needs a ledger table to write to, and {name} is none"))
        })?;
        if output.is_some() || clauses.is_empty() {
            return Err(unsupported(if clauses.is_empty() {
                "leaving out WHEN"
            } else {
                "RETURNING"
            }));
        }
        *version = Some(parsed.add_clause(ClauseKind::Target(Operation::Merge, position.clone())));
        let aliases =
            [own, alias_of(&source)].map(|alias| alias.unwrap_or_else(|| quoted("source")));
        let schema = live.live_table().table.context.latest()?.schema;
        let mut merge = Self {
            name,
            position,
            clauses: Vec::new(),
            with,
            target,
            source,
            aliases,
            moved: Vec::new(),
            on: *on,
            schema,
        };
        merge.clauses =
            clauses.into_iter().map(|clause| merge.when(state, clause)).collect::<Result<_>>()?;
        Ok(Some(merge))
    }

    fn when(&self, state: &SessionState, clause: ast::MergeClause) -> Result<When> {
        let side = match clause.clause_kind {
            MergeClauseKind::Matched => Side::Both,
            MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => Side::OnlySource,
            MergeClauseKind::NotMatchedBySource => Side::OnlyTarget,
        };
        let all = || self.schema.columns().iter().map(|column| quoted(&column.name));
        let (names, values): (Vec<ObjectName>, _) = match clause.action {
            MergeAction::Delete { .. } => Default::default(),
            MergeAction::Update(it)
                if it.update_predicate.is_none() && it.delete_predicate.is_none() =>
            {
                split(it.assignments)?
            }
            MergeAction::Insert(ast::MergeInsertExpr {
                columns,
                kind: MergeInsertKind::Values(mut list),
                insert_predicate: None,
                ..
            }) if list.rows.len() == 1 => {
                let columns =
                    if columns.is_empty() { all().map(Into::into).collect() } else { columns };
                (columns, list.rows.remove(0).content)
            }
            other => return Err(unsupported(&format!("{:.100}", other.to_string()))),
        };
        let is_star = is_star(&names);
        let values = if is_star {
            if side == Side::OnlyTarget {
                return Err(Error::bad_input(
                    "SET * needs a source row, and NOT MATCHED BY SOURCE has none",
                ));
            }
            all()
                .map(|column| Expr::CompoundIdentifier(vec![self.aliases[1].clone(), column]))
                .enumerate()
                .collect()
        } else if names.len() == values.len() {
            columns_named(state, (&self.name, Some(&self.aliases[0])), &self.schema, &names)?
                .into_iter()
                .zip(values)
                .collect()
        } else {
            return Err(Error::bad_input(format!(
                "INSERT has {} values for {} columns",
                values.len(),
                names.len()
            )));
        };
        let mut when = When { side, condition: clause.predicate, values, is_star };
        if side == Side::OnlyTarget {
            let normalizes = state.config_options().sql_parser.enable_ident_normalization;
            let exprs = when.condition.iter_mut().chain(when.values.iter_mut().map(|it| &mut it.1));
            exprs.for_each(|expr| qualify(expr, &self.aliases[0], &self.schema, normalizes));
        }
        Ok(when)
    }

    /// The name of the column that numbers the source's rows.
    pub(super) fn source_row(&self) -> String {
        format!("{} source row", self.position)
    }

    /// The clauses for these sides, each with its number.
    pub(super) fn clauses_of<'a>(
        &'a self,
        sides: &'a [Side],
    ) -> impl Iterator<Item = (i64, &'a When)> {
        (0..).zip(&self.clauses).filter(|(_, clause)| sides.contains(&clause.side))
    }

    /// The columns that any clause sets in the target's rows.
    pub(super) fn assigned(&self) -> Vec<usize> {
        let clauses = self.clauses_of(&[Side::Both, Side::OnlyTarget]);
        BTreeSet::from_iter(clauses.flat_map(|(_, it)| it.values.iter().map(|value| value.0)))
            .into_iter()
            .collect()
    }

    /// The number of the first clause for this side whose condition holds.
    fn first_clause(&self, side: Side) -> Expr {
        let when = |(number, clause): (i64, &When)| CaseWhen {
            condition: clause.condition.clone().unwrap_or(Expr::value(Value::Boolean(true))),
            result: Expr::value(Value::Number(number.to_string(), false)),
        };
        case(self.clauses_of(&[side]).map(when).collect(), None)
    }

    fn query(
        &self,
        parsed: &Parsed,
        values: Option<Vec<Expr>>,
        from: TableWithJoins,
    ) -> Result<Parsed> {
        let mut query = select_all(&quoted("t").into())?;
        if let SetExpr::Select(select) = &mut *query.body {
            let named = |(at, value)| item(value, &format!("{} {at}", self.position));
            let items = values.map(|values| {
                Vec::<SelectItem>::from_iter(values.into_iter().enumerate().map(named))
            });
            (select.projection, select.from) =
                (items.unwrap_or(select.projection.clone()), vec![from]);
        }
        query.with.clone_from(&self.with);
        let statement = Statement::Statement(Box::new(ast::Statement::Query(query)));
        Ok(Parsed { statement, ..parsed.clone() })
    }

    pub(super) fn source_query(&self, parsed: &Parsed) -> Result<Parsed> {
        self.query(
            parsed,
            None,
            TableWithJoins { relation: self.source.clone(), joins: Vec::new() },
        )
    }

    /// Lets the other queries read the source as `rows`.
    pub(super) fn replace_source(&mut self, parsed: &mut Parsed, rows: SpooledRows) -> Result<()> {
        let SetExpr::Select(mut select) = *select_all(&quoted(&self.position).into())?.body else {
            return Ok(());
        };
        self.source = select.from.remove(0).relation;
        if let TableFactor::Table { alias, version, .. } = &mut self.source {
            *version = Some(parsed.add_clause(ClauseKind::Given(Arc::new(rows))));
            *alias = Some(TableAlias {
                explicit: true,
                name: self.aliases[1].clone(),
                columns: Vec::new(),
                at: None,
            });
        }
        Ok(())
    }

    fn values_of<'a>(&'a self, sides: &'a [Side]) -> impl Iterator<Item = Expr> + 'a {
        self.clauses_of(sides)
            .flat_map(|(_, clause)| clause.values.iter().map(|value| value.1.clone()))
    }

    /// Its columns are the number of the clause that applies, each value of each clause, the position,
    /// the source's row, and what the [assigned](Self::assigned) columns hold now.
    pub(super) fn chosen_query(&self, parsed: &Parsed) -> Result<Parsed> {
        let [position, source_row] =
            [&self.position, &self.source_row()].map(|it| Expr::Identifier(quoted(it)));
        let is_matched = CaseWhen {
            condition: Expr::IsNotNull(source_row.clone().into()),
            result: self.first_clause(Side::Both),
        };
        let clause = case(vec![is_matched], Some(self.first_clause(Side::OnlyTarget)));
        let old = |at: usize| {
            Expr::CompoundIdentifier(vec![
                self.aliases[0].clone(),
                quoted(&self.schema.columns()[at].name),
            ])
        };
        let values = [clause].into_iter().chain(self.values_of(&[Side::Both, Side::OnlyTarget]));
        let values =
            values.chain([position, source_row]).chain(self.assigned().into_iter().map(old));
        let join_operator = match self.clauses_of(&[Side::OnlyTarget]).next() {
            Some(_) => JoinOperator::Left(JoinConstraint::On(self.on.clone())),
            None => JoinOperator::Inner(JoinConstraint::On(self.on.clone())),
        };
        let join = Join { relation: self.source.clone(), global: false, join_operator };
        self.query(
            parsed,
            Some(values.collect()),
            TableWithJoins { relation: self.target.clone(), joins: vec![join] },
        )
    }

    /// Can be planned only if no clause without a source row names the source.
    pub(super) fn unmatched_query(&self, parsed: &Parsed) -> Result<Parsed> {
        let values = [self.first_clause(Side::OnlyTarget)].into_iter();
        let values = values.chain(self.values_of(&[Side::OnlyTarget])).collect();
        let from = TableWithJoins { relation: self.target.clone(), joins: Vec::new() };
        self.query(parsed, Some(values), from)
    }

    /// Its columns are the number of the clause that applies, and each value of each clause.
    pub(super) fn inserted_query(&self, parsed: &Parsed) -> Result<Option<Parsed>> {
        let values = [self.first_clause(Side::OnlySource)]
            .into_iter()
            .chain(self.values_of(&[Side::OnlySource]));
        let from = TableWithJoins { relation: self.source.clone(), joins: Vec::new() };
        let has_any = self.clauses_of(&[Side::OnlySource]).next().is_some();
        has_any.then(|| self.query(parsed, Some(values.collect()), from)).transpose()
    }
}
