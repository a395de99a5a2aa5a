//! `DELETE`, `UPDATE` and `TRUNCATE` on a ledger table, as the query that chooses their rows.
//!
//! DataFusion hands a table only the filters that it finds in the optimised plan, and none
//! means every row: `WHERE 1 = 0`, a subquery or a `LIMIT` can be lost. So the statement becomes
//! `SELECT position, values… FROM t WHERE …`, which is planned like any other query.

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::ident;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    self, FromTable, LimitClause, ObjectName, OrderBy, OrderByKind, SelectItem, SetExpr,
    TableFactor, TableWithJoins, UpdateTableFromKind,
};
use ledgerlake_core::event::Operation;

use super::assignment::{columns_named, item, naming_columns, quoted, split, target_of, typed_by};
use super::clause::ClauseKind;
use super::parse::{Parsed, select_all};
use super::reload::look_up;
use crate::engine::{analyzed, assigned_from};
use crate::error::{Error, Result};
use crate::ops::edit::{Fate, chosen_columns};
use crate::provider::{LiveProvider, PlannedEdit};
use crate::scan::Numbering;

/// What is left of a statement once it is a query.
pub struct Edit {
    pub name: TableReference,
    pub position: String,
    /// The names of the columns that get values.
    assigned: Vec<ObjectName>,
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
        let Some(mut pieces) = innermost(&mut parsed.statement).and_then(|it| Pieces::of(it))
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
        let (position, (assigned, values)) = (Numbering::new_name(), split(pieces.assignments)?);
        let operation = if assigned.is_empty() { Operation::Delete } else { Operation::Update };
        *version = Some(parsed.add_clause(ClauseKind::Target(operation, position.clone())));
        let edit = Self { name, position, assigned };
        let values =
            values.into_iter().enumerate().map(|(at, value)| item(value, &edit.value_name(at)));
        let position = SelectItem::UnnamedExpr(ast::Expr::Identifier(quoted(&edit.position)));
        let items = [position].into_iter().chain(values).collect();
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
        if let Some(statement) = innermost(&mut parsed.statement) {
            *statement = ast::Statement::Query(query);
        }
        Ok(Some(edit))
    }

    fn value_name(&self, number: usize) -> String {
        format!("{} value {number}", self.position)
    }

    /// `query` is what the statement became, planned.
    pub fn finish(&self, state: &SessionState, query: LogicalPlan) -> Result<PlannedEdit> {
        let target = target_of(&query)?;
        let columns = columns_named(state, (&self.name, None), &target.schema, &self.assigned)?;
        let target = typed_by(target, state, &query, (1..).zip(columns.clone()))?;
        let (query, is_update) = (analyzed(state, query)?, !columns.is_empty());
        let fate = if is_update { Fate::Updated } else { Fate::Deleted };
        let mut values = chosen_columns(&self.position, fate.literal(), None);
        for (number, column) in
            columns.iter().map(|&at| target.schema.declared().field(at)).enumerate()
        {
            values.push(
                assigned_from(ident(self.value_name(number)), &query, column)?.alias(column.name()),
            );
        }
        Ok(PlannedEdit {
            state: state.clone(),
            chosen: LogicalPlanBuilder::from(query).project(values)?.build()?,
            // A join may choose a row twice. That is harmless unless it has values to choose between.
            named_by: is_update.then(|| naming_columns(&target, Vec::new())).transpose()?,
            assigned: columns,
            source: None,
            target,
        })
    }
}
