//! What `UPDATE` and `MERGE` have in common: finding their target, and giving its columns values.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, SelectItem};
use ledgerlake_core::schema::{SchemaChange, TableSchema, list_names};

use super::null_columns::{Given, waits};
use crate::error::{Error, Result};
use crate::ops::edit::Target;
use crate::properties::TableProperties;

pub fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub fn item(value: ast::Expr, alias: &str) -> SelectItem {
    SelectItem::ExprWithAlias { expr: value, alias: quoted(alias) }
}

/// The positions of the columns that a `SET` or an `INSERT` names. They may start with `alias`.
pub fn columns_named(
    state: &SessionState,
    (table, alias): (&TableReference, Option<&Ident>),
    schema: &TableSchema,
    names: &[ObjectName],
) -> Result<Vec<usize>> {
    let normalizer =
        IdentNormalizer::new(state.config_options().sql_parser.enable_ident_normalization);
    let (mut positions, alias) = (Vec::new(), alias.map(|it| normalizer.normalize(it.clone())));
    for name in names {
        let parts = Vec::from_iter(
            name.0.iter().map(|it| Some(normalizer.normalize(it.as_ident()?.clone()))),
        );
        let name = match &parts[..] {
            [Some(column)] => column,
            [first, Some(column)] if first.is_some() && *first == alias => column,
            _ => return Err(no_bare_name(name)),
        };
        let at = schema.declared().index_of(name).map_err(|_| {
            Error::bad_input(format!(
                "{table} has no column {name:?}, only {}",
                list_names(schema.columns())
            ))
        })?;
        if positions.contains(&at) {
            return Err(Error::bad_input(format!("the column {name:?} is set twice")));
        }
        positions.push(at);
    }
    Ok(positions)
}

fn no_bare_name(given: impl std::fmt::Display) -> Error {
    Error::bad_input(format!(
        "SET takes a column's bare name, not {given}; a struct is set as a whole"
    ))
}

/// What each assigns to, and the values.
pub fn split(assignments: Vec<ast::Assignment>) -> Result<(Vec<ObjectName>, Vec<ast::Expr>)> {
    let pair = |ast::Assignment { target, value }| match target {
        ast::AssignmentTarget::ColumnName(name) => Ok((name, value)),
        other => Err(no_bare_name(other)),
    };
    assignments.into_iter().map(pair).collect()
}

pub fn target_of(query: &LogicalPlan) -> Result<Target> {
    let mut found = None;
    query.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
        {
            found = found.take().or(provider.downcast_ref::<Target>().cloned());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    found.ok_or_else(|| Error::bad_input("the statement doesn't read its target"))
}

/// Gives types to the columns that have had only nulls. Each pair is a column of `query`, and the
/// one of the table that it goes into.
pub fn typed_by(
    mut target: Target,
    state: &SessionState,
    query: &LogicalPlan,
    pairs: impl IntoIterator<Item = (usize, usize)>,
) -> Result<Target> {
    for (value, column) in pairs {
        let column = Arc::clone(&target.written.declared().fields()[column]);
        if waits(&column) {
            let typed = Given::by(state, query)?[value].typed(&column)?;
            let change = SchemaChange::widen(&column.name()[..], typed.data_type().clone());
            target = target.retyped(&[change.with_metadata_of(&typed)])?;
        }
    }
    Ok(target)
}

/// The columns by which a refusal names a row.
pub fn naming_columns(target: &Target, otherwise: Vec<usize>) -> Result<Vec<usize>> {
    let key = TableProperties::of(target.pinned.resolved.node.properties(), &target.written)?.key;
    let first = || Vec::from_iter(0..target.schema.columns().len().min(3));
    Ok([key, otherwise].into_iter().find(|columns| !columns.is_empty()).unwrap_or_else(first))
}

/// An error in planning may list the columns, and the user's tables have none of ours.
pub fn without_own_columns(error: Error, position: &str) -> Error {
    let mut text = error.to_string();
    if text.contains(position) && text.contains("must appear in the GROUP BY") {
        return Error::bad_input("an aggregate can give a column its value only in a subquery");
    }
    while let Some((before, after)) = text.split_once(&format!("\"{position}"))
        && let Some(((kept, _), (_, rest))) = before.rsplit_once(", ").zip(after.split_once('"'))
    {
        text = format!("{kept}{rest}");
    }
    if text == error.to_string() { error } else { Error::new(error.kind(), text) }
}
