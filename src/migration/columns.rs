//! The source's columns as ours. One keeps its id for as long as the source has it.

use std::collections::HashMap;
use std::sync::Arc;

use ledgerlake_core::schema::{Column, ColumnId, TableSchema, check_evolution, widens};

use super::source::{Key, SourceField, key_of};
use crate::error::{Error, Result};

/// A schema, and which of the source's columns each id stands for.
type Known<'a> = (&'a Arc<TableSchema>, &'a HashMap<ColumnId, Key>);

struct Evolving<'a> {
    known: Option<&'a HashMap<ColumnId, Key>>,
    last_id: ColumnId,
    keeps_rows: bool,
    /// Depth first.
    keys: Vec<Key>,
}

impl Evolving<'_> {
    /// `old` are their siblings so far. It is `None` inside a column that is new.
    fn columns(&mut self, fields: &[SourceField], old: Option<&[Column]>) -> Vec<Column> {
        let known = self.known.iter().flat_map(|known| {
            old.into_iter().flatten().filter_map(|column| Some((*known.get(&column.id)?, column)))
        });
        let known: HashMap<_, _> = known.collect();
        let column = |field: &SourceField| {
            let key = key_of(field.identity.as_bytes());
            let was = known.get(&key).copied().filter(|was| self.keeps_rows || fits(was, field));
            self.keys.push(key);
            self.last_id += i32::from(was.is_none());
            // Nothing is known of the rows that stay, and they may lack it.
            let may_lack = self.keeps_rows && was.map_or(old.is_some(), |was| was.nullable);
            Column {
                id: was.map_or(self.last_id, |was| was.id),
                name: field.name.clone(),
                shape: field.shape.clone(),
                nullable: field.nullable || may_lack,
                metadata: field.metadata.clone(),
                children: self.columns(&field.children, was.map(|was| &was.children[..])),
            }
        };
        fields.iter().map(column).collect()
    }
}

/// Whether a column can become this field, with all inside it.
fn fits(was: &Column, field: &SourceField) -> bool {
    let mut inside = was.children.iter().zip(&field.children);
    widens(&was.shape, &field.shape)
        && was.children.len() == field.children.len()
        && inside.all(|(was, field)| was.name == field.name && fits(was, field))
}

/// The schema after `old` that has the source's `fields`, and their keys depth first. If no rows stay, a
/// column can change in any way.
pub fn evolve(
    old: Option<Known<'_>>,
    fields: &[SourceField],
    last_id: ColumnId,
    keeps_rows: bool,
) -> Result<(Arc<TableSchema>, Vec<Key>)> {
    let mut evolving =
        Evolving { known: old.map(|it| it.1), last_id, keeps_rows, keys: Vec::new() };
    let columns = evolving.columns(fields, old.map(|it| it.0.columns()));
    let schema = match old {
        Some((old, _)) if old.columns() == columns => old.clone(),
        Some((old, _)) => {
            let new = TableSchema::try_from(columns)?;
            check_evolution(old, &new, last_id, !keeps_rows).map_err(|problem| {
                Error::bad_input(format!("its change of the schema can't be imported: {problem}"))
            })?;
            new.into()
        }
        None => TableSchema::try_from(columns)?.into(),
    };
    Ok((schema, evolving.keys))
}
