//! A column: an Arrow field with an id that stays with it for life.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use serde::{Deserialize, Serialize};

use super::{Shape, decoded_type, extension};
use crate::error::{Error, Result};

/// The Arrow metadata key that becomes a Parquet field id.
const FIELD_ID: &str = "PARQUET:field_id";

/// How deep columns may lie inside one another.
pub const MAX_DEPTH: usize = 32;

pub type ColumnId = i32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    #[serde(rename = "type")]
    pub shape: Shape,
    pub nullable: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Column>,
}

/// The Arrow types that a column takes on its way through a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// As users give and get it.
    Declared,
    /// As the Parquet writer gets it: plain values, with field ids.
    Written,
    /// As the Parquet reader is asked for it. The scan casts this to `Declared`.
    Decoded,
}

impl Column {
    /// Numbers `field` and all inside it, depth first, from `last_id + 1`.
    pub fn new(field: &Field, last_id: &mut ColumnId) -> Result<Self> {
        Self::at_depth(field, last_id, 1)
    }

    fn at_depth(field: &Field, last_id: &mut ColumnId, depth: usize) -> Result<Self> {
        let name = field.name();
        if depth > MAX_DEPTH {
            return Err(Error::bad_input(format!(
                "column {name:?} lies more than {MAX_DEPTH} levels deep"
            )));
        }
        let (shape, children) = Shape::of(field.data_type()).ok_or_else(|| {
            Error::bad_input(format!(
                "column {name:?} has the type {}, which can't be stored in Parquet; cast it first",
                field.data_type()
            ))
        })?;
        *last_id = last_id.saturating_add(1);
        // A field id that came with the data belongs to some other table.
        let metadata = field.metadata().iter().filter(|(key, _)| *key != FIELD_ID);
        Ok(Self {
            id: *last_id,
            name: name.clone(),
            nullable: field.is_nullable() || shape == Shape::Leaf(DataType::Null),
            shape,
            metadata: metadata.map(|(key, value)| (key.clone(), value.clone())).collect(),
            children: (children.iter())
                .map(|child| Self::at_depth(child, last_id, depth + 1))
                .collect::<Result<_>>()?,
        })
    }

    /// The type of a column that holds no other columns.
    pub fn leaf_type(&self) -> Option<&DataType> {
        match &self.shape {
            Shape::Leaf(leaf) => Some(leaf),
            _ => None,
        }
    }

    /// This column and all inside it, depth first.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let column = pending.pop()?;
            pending.extend(column.children.iter().rev());
            Some(column)
        })
    }

    pub fn field(&self, form: Form) -> FieldRef {
        let mut metadata: HashMap<_, _> = self.metadata.clone().into_iter().collect();
        if form == Form::Written {
            metadata.insert(FIELD_ID.to_owned(), self.id.to_string());
        }
        let field = Field::new(&self.name, self.data_type(form), self.nullable);
        extension::normalize(&mut metadata, field.data_type());
        Arc::new(field.with_metadata(metadata))
    }

    pub fn data_type(&self, form: Form) -> DataType {
        // `TableSchema` has checked that lists and maps have their one child.
        let child = || self.children[0].field(form);
        match (&self.shape, form) {
            (Shape::Leaf(leaf), Form::Declared) => leaf.clone(),
            (Shape::Leaf(leaf), Form::Decoded) if decodes_directly(leaf) => leaf.clone(),
            (Shape::Leaf(leaf), _) => decoded_type(leaf).clone(),
            (Shape::Struct, _) => {
                DataType::Struct(self.children.iter().map(|child| child.field(form)).collect())
            }
            (Shape::List, _) | (Shape::ListView, Form::Written) => DataType::List(child()),
            (Shape::LargeList, _) | (Shape::LargeListView, Form::Written) => {
                DataType::LargeList(child())
            }
            (Shape::ListView, _) => DataType::ListView(child()),
            (Shape::LargeListView, _) => DataType::LargeListView(child()),
            (Shape::FixedSizeList(size), _) => DataType::FixedSizeList(child(), *size),
            (Shape::Map { sorted }, _) => DataType::Map(child(), *sorted),
        }
    }
}

/// The first few names, for an error that says what exists.
pub fn list_names(columns: &[Column]) -> String {
    let mut names: Vec<_> = columns.iter().take(20).map(|column| &column.name[..]).collect();
    names.extend((columns.len() > names.len()).then_some("…"));
    if names.is_empty() { "plain values".to_owned() } else { names.join(", ") }
}

/// Whether the Parquet reader can make this dictionary from any column chunk.
fn decodes_directly(leaf: &DataType) -> bool {
    use DataType::{Binary, Dictionary, LargeBinary, LargeUtf8, Utf8};
    matches!(leaf, Dictionary(keys, values)
        if keys.primitive_width() >= Some(4)
            && matches!(**values, Utf8 | LargeUtf8 | Binary | LargeBinary))
}
