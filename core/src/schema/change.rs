//! The changes that users ask for, and the schema that each gives.

use std::collections::BTreeMap;
use std::fmt;

use arrow::datatypes::{DataType, Field};

use super::column::list_names;
use super::evolution::widens;
use super::{Column, ColumnId, Shape, TableSchema, decoded_type};
use crate::error::{Error, Result};

/// A column's name, or the names that lead to a field inside one.
///
/// One text is one name, dots and all. `["address", "zip"]` is a struct's field.
/// A list's items are `"item"`, which may be left out on the way to a field of
/// theirs, and a map has `"key"` and `"value"`.
///
/// ```
/// # mod ledgerlake { pub use {arrow, ledgerlake_core::schema::SchemaChange}; }
/// use ledgerlake::SchemaChange;
/// use ledgerlake::arrow::datatypes::DataType;
///
/// let at_the_top = SchemaChange::drop("price.eur");
/// let in_a_struct = SchemaChange::add(["address", "zip"], DataType::Utf8);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnPath(Vec<String>);

impl From<&str> for ColumnPath {
    fn from(name: &str) -> Self {
        [name].into()
    }
}

impl<const N: usize> From<[&str; N]> for ColumnPath {
    fn from(names: [&str; N]) -> Self {
        Self(names.map(str::to_owned).into())
    }
}

impl From<Vec<String>> for ColumnPath {
    fn from(names: Vec<String>) -> Self {
        Self(names)
    }
}

impl fmt::Display for ColumnPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0.join("."))
    }
}

/// One change to a table's columns, for `AppendableTable::alter`.
///
/// [`ColumnPath`] has an example.
#[derive(Clone, Debug, PartialEq)]
pub struct SchemaChange {
    path: ColumnPath,
    action: Action,
    optional: bool,
    /// What an added or widened column gains.
    metadata: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Action {
    Add(DataType),
    Drop,
    Rename(String),
    Widen(DataType),
    Convert(DataType, Option<String>),
    SetNullable(bool),
}

/// A column that takes the place of another, with values that must be worked out.
#[derive(Debug)]
pub struct Conversion {
    pub from: ColumnId,
    pub to: ColumnId,
    /// SQL over the old columns. Without it, the values are those of `from`.
    pub using: Option<String>,
}

impl SchemaChange {
    fn new(path: impl Into<ColumnPath>, action: Action) -> Self {
        Self { path: path.into(), action, optional: false, metadata: BTreeMap::new() }
    }

    /// Adds a nullable column after its siblings. Earlier rows have null in it,
    /// even if a column of that name was dropped before.
    pub fn add(path: impl Into<ColumnPath>, data_type: DataType) -> Self {
        Self::new(path, Action::Add(data_type))
    }

    /// Drops a column. Earlier points still have it.
    pub fn drop(path: impl Into<ColumnPath>) -> Self {
        Self::new(path, Action::Drop)
    }

    /// Renames a column. Earlier points answer to the old name.
    pub fn rename(path: impl Into<ColumnPath>, to: impl Into<String>) -> Self {
        Self::new(path, Action::Rename(to.into()))
    }

    /// Gives a column a type that holds every value of its present one.
    pub fn widen(path: impl Into<ColumnPath>, to: DataType) -> Self {
        Self::new(path, Action::Widen(to))
    }

    /// Lets a column hold nulls.
    pub fn make_nullable(path: impl Into<ColumnPath>) -> Self {
        Self::new(path, Action::SetNullable(true))
    }

    /// Forbids nulls in a column. Its rows are read, and it is refused if one has a null.
    pub fn set_not_null(path: impl Into<ColumnPath>) -> Self {
        Self::new(path, Action::SetNullable(false))
    }

    /// Gives a column any type. Unless that [widens](Self::widen) it, every segment is written
    /// again, and a value that the type would cut is refused.
    pub fn set_type(path: impl Into<ColumnPath>, to: DataType) -> Self {
        Self::new(path, Action::Convert(to, None))
    }

    /// Like [`set_type`](Self::set_type), with the new values given by a SQL expression over the
    /// columns as they were, such as `round(cents / 100.0, 2)`.
    pub fn set_type_using(
        path: impl Into<ColumnPath>,
        to: DataType,
        using: impl Into<String>,
    ) -> Self {
        Self::new(path, Action::Convert(to, Some(using.into())))
    }

    /// Does nothing, instead of failing, if the column to add is there or the one to drop isn't.
    #[doc(hidden)]
    pub fn optional(self, optional: bool) -> Self {
        Self { optional, ..self }
    }

    /// For a type such as UUID, which is told by a field's metadata.
    #[doc(hidden)]
    pub fn with_metadata_of(self, field: &Field) -> Self {
        Self { metadata: field.metadata().clone().into_iter().collect(), ..self }
    }

    fn apply(&self, root: &mut Column, last_id: &mut ColumnId) -> Result<Option<Conversion>> {
        let refuse =
            |problem: &str| Err(Error::bad_input(format!("column {} {problem}", self.path)));
        let Some((name, outer)) = self.path.0.split_last() else {
            return refuse("has no name");
        };
        let mut parent = root;
        for step in outer {
            let (holder, is_struct) = holder_of(parent, step);
            let at = position(holder, step, is_struct).ok_or_else(|| self.unknown(holder))?;
            parent = &mut holder.children[at];
        }
        let (holder, is_struct) = holder_of(parent, name);
        match (&self.action, position(holder, name, is_struct)) {
            (Action::Add(_), Some(_)) | (Action::Drop, None) if self.optional => {}
            (Action::Add(_), Some(_)) => return refuse("already exists"),
            (Action::Add(_), _) if name.is_empty() => return refuse("needs a name"),
            (Action::Rename(to), _) if to.is_empty() => return refuse("needs a name"),
            (Action::Add(_), None) if !is_struct => {
                return refuse("can't be added: only a struct has fields");
            }
            (Action::Add(data_type), None) => {
                let column = Column::new(&Field::new(name, data_type.clone(), true), last_id)?;
                holder.children.push(Column { metadata: self.metadata.clone(), ..column });
            }
            (_, None) => return Err(self.unknown(holder)),
            (Action::Drop | Action::Rename(_), _) if !is_struct => {
                return refuse("is a fixed part of its list or map");
            }
            (Action::Drop, _) if holder.children.len() == 1 => {
                return refuse("is the only one left, so it can't be dropped");
            }
            (Action::Drop, Some(at)) => drop(holder.children.remove(at)),
            (Action::Rename(to), Some(at)) => holder.children[at].name.clone_from(to),
            (Action::SetNullable(false), Some(at))
                if holder.children[at].shape == Shape::Leaf(DataType::Null) =>
            {
                return refuse("has had only nulls, and so no type; give it one first");
            }
            (&Action::SetNullable(nullable), Some(at)) => holder.children[at].nullable = nullable,
            (Action::Convert(to, using), Some(at)) => {
                let old = &mut holder.children[at];
                let (mut wider, mut metadata) = (old.clone(), old.metadata.clone());
                let fits = retype(&mut wider, to).is_some()
                    && old
                        .walk()
                        .zip(wider.walk())
                        .all(|(old, new)| widens(&old.shape, &new.shape));
                if fits && using.is_none() {
                    wider.metadata.extend(self.metadata.clone());
                    *old = wider;
                    return Ok(None);
                } else if !outer.is_empty() {
                    return refuse(
                        "is inside another, so it can only be widened; convert that whole column",
                    );
                }
                // What the old type's values meant doesn't hold for the new.
                metadata.retain(|key, _| !key.starts_with("ARROW:extension:"));
                metadata.extend(self.metadata.clone());
                let new = Column::new(&Field::new(&old.name, to.clone(), old.nullable), last_id)?;
                let conversion = Conversion { from: old.id, to: new.id, using: using.clone() };
                *old = Column { metadata, ..new };
                return Ok(Some(conversion));
            }
            (Action::Widen(to), Some(at)) => {
                if retype(&mut holder.children[at], to).is_none() {
                    return refuse(&format!("can't change to {to}"));
                }
                holder.children[at].metadata.extend(self.metadata.clone());
            }
        }
        Ok(None)
    }

    fn unknown(&self, holder: &Column) -> Error {
        Error::bad_input(format!(
            "there is no column {}, only {}",
            self.path,
            list_names(&holder.children)
        ))
    }
}

/// The column among whose children `name` is looked for, past the wrappers of
/// lists and maps, and whether that is a struct of the user's own.
fn holder_of<'a>(column: &'a mut Column, name: &str) -> (&'a mut Column, bool) {
    match column.shape {
        Shape::Struct => (column, true),
        Shape::Leaf(_) => (column, false),
        Shape::Map { .. } => (&mut column.children[0], false),
        _ if position(column, name, false).is_some() => (column, false),
        _ => holder_of(&mut column.children[0], name),
    }
}

/// Lists and maps answer to the usual names of their parts, whatever their writer called them.
fn position(holder: &Column, name: &str, is_struct: bool) -> Option<usize> {
    let named = holder.children.iter().position(|child| child.name == name);
    named.or(match (is_struct, holder.children.len(), name) {
        (false, 1, "item" | "element") | (false, 2, "key") => Some(0),
        (false, 2, "value") => Some(1),
        _ => None,
    })
}

/// Gives the leaves their new types. `None` unless `to` is nested as the column is.
fn retype(column: &mut Column, to: &DataType) -> Option<()> {
    let (shape, fields) =
        Shape::of(to).filter(|(_, fields)| fields.len() == column.children.len())?;
    let renames =
        column.children.iter().zip(fields).any(|(child, field)| child.name != *field.name());
    if shape == Shape::Struct && renames {
        return None;
    }
    // SQL has one name for all kinds of text, so a dictionary's values keep their own kind.
    let text = column.leaf_type().filter(|&own| decoded_type(own) != own).map(decoded_type);
    let text =
        text.filter(|text| text.is_string() && !widens(&column.shape, &shape) && to.is_string());
    column.shape = text.cloned().map_or(shape, Shape::Leaf);
    column
        .children
        .iter_mut()
        .zip(fields)
        .try_for_each(|(child, field)| retype(child, field.data_type()))
}

impl TableSchema {
    /// This schema after the changes, with new ids above `last_id`. Whether old
    /// files can be read under it is for [`check_evolution`](crate::schema::check_evolution).
    pub fn changed(
        &self,
        changes: &[SchemaChange],
        mut last_id: ColumnId,
    ) -> Result<(Self, Vec<Conversion>)> {
        let mut conversions = Vec::new();
        let schema = self.edited(|root| {
            changes.iter().try_for_each(|change| {
                change.apply(root, &mut last_id).map(|it| conversions.extend(it))
            })
        })?;
        Ok((schema, conversions))
    }

    /// The same columns, with each id that is above `last_id` raised by so much.
    pub fn renumbered(&self, last_id: ColumnId, by: ColumnId) -> Result<Self> {
        fn raise(column: &mut Column, last_id: ColumnId, by: ColumnId) {
            column.id = column.id.saturating_add(if column.id > last_id { by } else { 0 });
            column.children.iter_mut().for_each(|child| raise(child, last_id, by));
        }
        self.edited(|root| {
            raise(root, last_id, by);
            Ok(())
        })
    }

    /// The same columns, without dictionary or run-end encoding.
    pub fn unencoded(&self) -> Result<Self> {
        fn unencode(column: &mut Column) {
            if let Shape::Leaf(leaf) = &mut column.shape {
                *leaf = decoded_type(leaf).clone();
            }
            column.children.iter_mut().for_each(unencode);
        }
        self.edited(|root| {
            unencode(root);
            Ok(())
        })
    }

    /// Edits the columns as the fields of one struct.
    pub(super) fn edited(&self, edit: impl FnOnce(&mut Column) -> Result<()>) -> Result<Self> {
        let mut root = Column {
            id: 0,
            name: String::new(),
            shape: Shape::Struct,
            nullable: false,
            metadata: BTreeMap::new(),
            children: self.columns().to_vec(),
        };
        edit(&mut root)?;
        root.children.try_into()
    }
}
