//! Properties name columns, so they change with a column's name.

use std::ops::ControlFlow;

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{Expr, Ident, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use ledgerlake_core::event::Properties;
use ledgerlake_core::schema::{Conversion, TableSchema};

use super::column_list;
use super::known::BLOOM;
use super::known::{ALL, CHECK, CLUSTER_BY, PERSONAL, PRIMARY_KEY};
use crate::error::{Error, Result};

/// The properties under the `new` schema. Refuses if one names a column that is dropped.
pub fn follow_renames(
    properties: &Properties,
    (old, new): (&TableSchema, &TableSchema),
    conversions: &[Conversion],
) -> Result<Properties> {
    let mut followed = properties.clone();
    for (property, value) in &mut followed {
        // The name that the last step of a path has now. `None` if it is as before.
        let renamed = |path: &[String]| {
            let (mut siblings, mut found) = (old.columns(), None);
            for name in path {
                found = siblings.iter().find(|column| column.name == *name);
                siblings = found.map_or(&[], |column| &column.children);
            }
            let Some(column) = found else {
                return Ok(None);
            };
            let converted = conversions.iter().find(|conversion| conversion.from == column.id);
            // A converted struct has new fields, which the constraint is then tried on.
            let is_replaced = |name: &String| {
                conversions
                    .iter()
                    .any(|it| old.column(it.from).is_some_and(|from| from.name == *name))
            };
            match new.column(converted.map_or(column.id, |conversion| conversion.to)) {
                Some(now) => Ok((now.name != column.name).then(|| now.name.clone())),
                None if is_replaced(&path[0]) => Ok(None),
                None => Err(Error::bad_input(format!(
                    "the column {:?} can't be dropped, since {property} needs it; drop that first",
                    path.join(".")
                ))),
            }
        };
        let changed = match &property[..] {
            PRIMARY_KEY | CLUSTER_BY => in_list(value, renamed)?,
            PERSONAL if value == ALL => None,
            PERSONAL | BLOOM => {
                // A column that is dropped just leaves the list.
                let now =
                    |name: String| Some(renamed(std::slice::from_ref(&name)).ok()?.unwrap_or(name));
                let names = Vec::from_iter(column_list::names(value).into_iter().filter_map(now));
                (names != column_list::names(value)).then(|| column_list::join(names))
            }
            _ if property.starts_with(CHECK) => in_condition(value, renamed)?,
            _ => None,
        };
        changed.into_iter().for_each(|changed| *value = changed);
    }
    followed.retain(|name, list| ![PERSONAL, BLOOM].contains(&&name[..]) || !list.is_empty());
    Ok(followed)
}

fn in_list(
    list: &str,
    renamed: impl Fn(&[String]) -> Result<Option<String>>,
) -> Result<Option<String>> {
    let old = column_list::names(list);
    let new = old
        .iter()
        .map(|name| Ok(renamed(std::slice::from_ref(name))?.unwrap_or_else(|| name.clone())));
    let new: Vec<_> = new.collect::<Result<_>>()?;
    Ok((new != old).then(|| column_list::join(new)))
}

fn in_condition(
    sql: &str,
    renamed: impl Fn(&[String]) -> Result<Option<String>>,
) -> Result<Option<String>> {
    let parsed = Parser::new(&GenericDialect).try_with_sql(sql).and_then(|mut it| it.parse_expr());
    let (mut condition, mut has_changed) =
        (parsed.map_err(|error| Error::bad_input(error.to_string()))?, false);
    let flow = visit_expressions_mut(&mut condition, |expr| {
        let path = match expr {
            Expr::Identifier(column) => std::slice::from_mut(column),
            Expr::CompoundIdentifier(path) => path,
            _ => return ControlFlow::Continue(()),
        };
        let names =
            Vec::from_iter(path.iter().map(|it| IdentNormalizer::new(true).normalize(it.clone())));
        for (at, step) in path.iter_mut().enumerate() {
            match renamed(&names[..=at]) {
                Err(error) => return ControlFlow::Break(error),
                Ok(Some(name)) => (*step, has_changed) = (Ident::with_quote('"', name), true),
                Ok(None) => {}
            }
        }
        ControlFlow::Continue(())
    });
    flow.break_value().map_or(Ok(has_changed.then(|| condition.to_string())), Err)
}
