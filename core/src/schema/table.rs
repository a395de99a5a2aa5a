//! A table's columns at one point of its history.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use serde::{Deserialize, Serialize, Serializer};

use super::column::MAX_DEPTH;
use super::{Column, ColumnId, Form, Shape};
use crate::error::{Error, Result};

/// How many columns a table may have, nested ones included.
pub const MAX_COLUMNS: usize = 100_000;
/// For a column, and for an event.
pub const MAX_METADATA_KEYS: usize = 1_000;
/// For all the columns together.
pub const MAX_SCHEMA_METADATA_KEYS: usize = 200_000;
/// A survey's column may be named by its whole question.
const MAX_NAME_BYTES: usize = 4 << 10;

/// Columns that are known to be well formed.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Vec<Column>")]
pub struct TableSchema {
    columns: Vec<Column>,
    declared: SchemaRef,
    written: SchemaRef,
    /// For each id, the position to take at each level to reach that column.
    routes: HashMap<ColumnId, Vec<usize>>,
}

impl TableSchema {
    /// The first schema of a table.
    pub fn from_arrow(schema: &Schema) -> Result<Self> {
        let mut last_id = 0;
        let columns = schema.fields().iter().map(|field| Column::new(field, &mut last_id));
        Self::try_from(columns.collect::<Result<Vec<_>>>()?)
    }

    fn routed(columns: Vec<Column>, routes: HashMap<ColumnId, Vec<usize>>) -> Self {
        let arrow = |form| {
            let fields: Fields = columns.iter().map(|column| column.field(form)).collect();
            Arc::new(Schema::new(fields))
        };
        Self { declared: arrow(Form::Declared), written: arrow(Form::Written), columns, routes }
    }

    /// `columns` are this schema's own, but for the types of their leaves and their nulls.
    pub(super) fn with_types_of(&self, columns: Vec<Column>) -> Self {
        Self::routed(columns, self.routes.clone())
    }

    /// The same columns, of which those at the top level with these ids may be null.
    pub fn with_nulls_in(self: &Arc<Self>, ids: impl Fn(ColumnId) -> bool) -> Arc<Self> {
        if self.columns.iter().all(|column| column.nullable || !ids(column.id)) {
            return self.clone();
        }
        let loosened = |it: &Column| Column { nullable: it.nullable || ids(it.id), ..it.clone() };
        Arc::new(self.with_types_of(self.columns.iter().map(loosened).collect()))
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The schema that users see.
    pub fn declared(&self) -> &SchemaRef {
        &self.declared
    }

    /// The schema that segments are written with.
    pub fn written(&self) -> &SchemaRef {
        &self.written
    }

    /// Every column, depth first.
    pub fn walk(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().flat_map(Column::walk)
    }

    pub fn column(&self, id: ColumnId) -> Option<&Column> {
        self.lineage(id).last()
    }

    /// Where the top-level column with this id stands.
    pub fn position(&self, id: ColumnId) -> Option<usize> {
        self.routes.get(&id)?.first().copied()
    }

    /// The columns from the top level down to the one with this id.
    pub fn lineage(&self, id: ColumnId) -> impl Iterator<Item = &Column> {
        let route = self.routes.get(&id).into_iter().flatten();
        route.scan(&self.columns, |siblings, &position| {
            let column = &siblings[position];
            *siblings = &column.children;
            Some(column)
        })
    }

    /// Only a column with one value for each row has bounds.
    pub fn can_have_bounds(&self, column: &Column) -> bool {
        let once_a_row = |column: &Column| matches!(column.shape, Shape::Struct | Shape::Leaf(_));
        column.leaf_type().is_some() && self.lineage(column.id).all(once_a_row)
    }

    /// The column's name with those of the columns around it, such as `address.city`.
    pub fn dotted_name(&self, id: ColumnId) -> String {
        let names: Vec<_> = self.lineage(id).map(|column| &column.name[..]).collect();
        names.join(".")
    }
}

impl TryFrom<Vec<Column>> for TableSchema {
    type Error = Error;

    fn try_from(columns: Vec<Column>) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::bad_input("a table needs at least one column"));
        }
        let mut routes = HashMap::new();
        check_and_route(&columns, &mut Vec::new(), &mut routes).map_err(Error::bad_input)?;
        let keys: usize =
            columns.iter().flat_map(Column::walk).map(|column| column.metadata.len()).sum();
        if keys > MAX_SCHEMA_METADATA_KEYS {
            return Err(Error::bad_input(format!(
                "the columns are past the limit of {MAX_SCHEMA_METADATA_KEYS} keys of metadata"
            )));
        }
        Ok(Self::routed(columns, routes))
    }
}

fn check_and_route(
    siblings: &[Column],
    route: &mut Vec<usize>,
    routes: &mut HashMap<ColumnId, Vec<usize>>,
) -> Result<(), String> {
    let mut names = HashSet::new();
    for (position, column) in siblings.iter().enumerate() {
        route.push(position);
        let problem = if column.name.len() > MAX_NAME_BYTES {
            Some(format!("has a name past the limit of {MAX_NAME_BYTES} bytes"))
        } else if column.metadata.len() > MAX_METADATA_KEYS {
            Some(format!("is past the limit of {MAX_METADATA_KEYS} keys of metadata"))
        } else if !names.insert(&column.name) {
            Some("appears twice; give each column a name of its own".to_owned())
        } else if column.id < 1 || routes.insert(column.id, route.clone()).is_some() {
            Some("has no id of its own".to_owned())
        } else if routes.len() > MAX_COLUMNS {
            Some(format!("is past the limit of {MAX_COLUMNS} columns"))
        } else if route.len() > MAX_DEPTH {
            Some(format!("lies more than {MAX_DEPTH} levels deep"))
        } else {
            misshapen(column).map(str::to_owned)
        };
        if let Some(problem) = problem {
            return Err(format!("column {:?} {problem}", format!("{:.100}", column.name)));
        }
        check_and_route(&column.children, route, routes)?;
        route.pop();
    }
    Ok(())
}

fn misshapen(column: &Column) -> Option<&'static str> {
    match (&column.shape, column.children.as_slice()) {
        (Shape::Leaf(_), []) | (Shape::Struct, [_, ..]) => None,
        (Shape::Struct, []) => Some("is a struct without fields, which Parquet can't hold"),
        (Shape::Map { .. }, [entries]) => {
            let sound = entries.shape == Shape::Struct
                && !entries.nullable
                && matches!(&entries.children[..], [key, _] if !key.nullable);
            (!sound).then_some("is a map that isn't made of non-null keys and their values")
        }
        (Shape::Leaf(_), _) | (_, [] | [_, _, ..]) => Some("has the wrong number of children"),
        (_, [_]) => None,
    }
}

impl PartialEq for TableSchema {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.columns == other.columns
    }
}

impl Serialize for TableSchema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.columns.serialize(serializer)
    }
}
