//! Properties name columns, so they change with a column's name.

use std::ops::ControlFlow;

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{Expr, Ident, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use ledgerlake_core::event::Properties;
use ledgerlake_core::schema::{Conversion, TableSchema};

use super::column_list;
use super::known::{CHECK, CLUSTER_BY, PRIMARY_KEY};
use crate::error::{Error, Result};

/// The properties under the `new` schema. Refuses if one names a column that is dropped.
pub fn follow_renames(
    properties: &Properties,
    (old, new): (&TableSchema, &TableSchema),
    conversions: &[Conversion],
) -> Result<Properties> {
    let mut followed = properties.clone();
    for (property, value) in &mut followed {
        // `None` if it is as before.
        let renamed = |name: &str| {
            let Some(column) = old.columns().iter().find(|column| column.name == name) else {
                return Ok(None);
            };
            let converted = conversions.iter().find(|conversion| conversion.from == column.id);
            let now = new.column(converted.map_or(column.id, |conversion| conversion.to));
            let now = now.ok_or_else(|| {
                Error::bad_input(format!(
                    "the column {name:?} can't be dropped, since {property} needs it; drop that first"
                ))
            })?;
            Ok((now.name != name).then(|| now.name.clone()))
        };
        let changed = match &property[..] {
            PRIMARY_KEY | CLUSTER_BY => in_list(value, renamed)?,
            _ if property.starts_with(CHECK) => in_condition(value, renamed)?,
            _ => None,
        };
        changed.into_iter().for_each(|changed| *value = changed);
    }
    Ok(followed)
}

fn in_list(list: &str, renamed: impl Fn(&str) -> Result<Option<String>>) -> Result<Option<String>> {
    let old = column_list::names(list);
    let new = old.iter().map(|name| Ok(renamed(name)?.unwrap_or_else(|| name.clone())));
    let new: Vec<_> = new.collect::<Result<_>>()?;
    Ok((new != old).then(|| column_list::join(new)))
}

fn in_condition(
    sql: &str,
    renamed: impl Fn(&str) -> Result<Option<String>>,
) -> Result<Option<String>> {
    let parsed = Parser::new(&GenericDialect).try_with_sql(sql).and_then(|mut it| it.parse_expr());
    let (mut condition, mut has_changed) =
        (parsed.map_err(|error| Error::bad_input(error.to_string()))?, false);
    let flow = visit_expressions_mut(&mut condition, |expr| {
        let column = match expr {
            Expr::Identifier(column) => column,
            Expr::CompoundIdentifier(path) if !path.is_empty() => &mut path[0],
            _ => return ControlFlow::Continue(()),
        };
        match renamed(&IdentNormalizer::new(true).normalize(column.clone())) {
            Err(error) => return ControlFlow::Break(error),
            Ok(Some(name)) => (*column, has_changed) = (Ident::with_quote('"', name), true),
            Ok(None) => {}
        }
        ControlFlow::Continue(())
    });
    flow.break_value().map_or(Ok(has_changed.then(|| condition.to_string())), Err)
}
