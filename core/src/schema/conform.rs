//! Brings incoming rows into a table's shape: by name, and without losing a value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StructArray, UInt64Array, make_array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::arrays::{cast, with_child};
use super::categories::Categories;
use super::column::list_names;
use super::extension_values::{check_extension, check_plain_values, parse_uuids};
use super::lossless::cast_losslessly;
use super::{Column, Form, Shape, TableSchema, decoded_type};
use crate::error::{Error, Result};

/// Gives values a column's type, or says why they can't have it.
pub type ConvertLeaf<'a> = &'a dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef, String>;

/// The batch with the schema that segments are written with.
pub fn conform(batch: &RecordBatch, schema: &TableSchema) -> Result<RecordBatch> {
    conform_with(batch, schema, &cast_losslessly)
}

/// Like [`conform`], with the caller's way of converting single values.
pub fn conform_with(
    batch: &RecordBatch,
    schema: &TableSchema,
    convert: ConvertLeaf<'_>,
) -> Result<RecordBatch> {
    Conformer { schema, convert, is_rewrite: false }.batch(batch)
}

/// Like [`conform`], for rows from the table's own segments. Earlier releases let in values
/// outside a column's categories, and those may stay.
pub fn conform_rewritten(batch: &RecordBatch, schema: &TableSchema) -> Result<RecordBatch> {
    Conformer { schema, convert: &cast_losslessly, is_rewrite: true }.batch(batch)
}

struct Conformer<'a> {
    schema: &'a TableSchema,
    convert: ConvertLeaf<'a>,
    is_rewrite: bool,
}

/// Values, and the field that says what they mean.
type Given<'a> = (&'a FieldRef, &'a ArrayRef);

impl Conformer<'_> {
    fn batch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let attempt = |rows: &StructArray| self.fields(rows, self.schema.columns(), None);
        let rows = StructArray::from(batch.clone());
        let columns = attempt(&rows).or_else(|_| {
            // A sliced list carries values that belong to no row. They must not count.
            let every_row = UInt64Array::from_iter_values(0..rows.len() as u64);
            attempt(take(&rows, &every_row, None)?.as_struct())
        })?;
        Ok(RecordBatch::try_new(self.schema.written().clone(), columns)?)
    }

    fn refuse(&self, column: &Column, problem: impl std::fmt::Display) -> Error {
        let name = self.schema.dotted_name(column.id);
        Error::bad_input(format!("column {name:?}: {problem}"))
    }

    /// Picks each of `columns` out of `given` by name.
    fn fields(
        &self,
        given: &StructArray,
        columns: &[Column],
        parent: Option<&Column>,
    ) -> Result<Vec<ArrayRef>> {
        let mut by_name = HashMap::new();
        for (field, array) in given.fields().iter().zip(given.columns()) {
            if by_name.insert(field.name(), (field, array)).is_some() {
                return Err(Error::bad_input(format!("column {:?} appears twice", field.name())));
            }
        }
        let picked: Vec<_> = columns.iter().map(|column| by_name.remove(&column.name)).collect();
        if let Some(extra) = given.fields().iter().find(|field| by_name.contains_key(field.name()))
        {
            return Err(self.unknown(extra.name(), columns, parent));
        }
        let conform = |(column, member): (&Column, Option<Given<'_>>)| match member {
            Some(member) => self.member(member, column, given),
            None if column.nullable => {
                Ok(new_null_array(&column.data_type(Form::Written), given.len()))
            }
            None => Err(self.refuse(column, "it is NOT NULL, and the rows don't have it")),
        };
        columns.iter().zip(picked).map(conform).collect()
    }

    fn unknown(&self, name: &str, columns: &[Column], parent: Option<&Column>) -> Error {
        let names = list_names(columns);
        match parent {
            Some(parent) => self.refuse(parent, format!("it has no field {name:?}, only {names}")),
            None => Error::bad_input(format!("the table has no column {name:?}, only {names}")),
        }
    }

    /// Conforms one field of a struct, which may be null only where the struct is.
    fn member(&self, given: Given<'_>, column: &Column, of: &StructArray) -> Result<ArrayRef> {
        let array = self.array(given, column)?;
        let stray_null =
            (array.logical_nulls().filter(|_| !column.nullable)).is_some_and(|nulls| {
                match of.nulls() {
                    Some(outer) => !outer.contains(&nulls),
                    None => nulls.null_count() > 0,
                }
            });
        if stray_null {
            return Err(self.refuse(column, "it is NOT NULL, but a value is null"));
        }
        Ok(array)
    }

    fn array(&self, (field, array): Given<'_>, column: &Column) -> Result<ArrayRef> {
        let target = column.data_type(Form::Written);
        let refuse = |problem: String| self.refuse(column, problem);
        let unpacked = cast(array, decoded_type(array.data_type())).map_err(refuse)?;
        if unpacked.logical_null_count() < unpacked.len() {
            check_extension(field, column, &target).map_err(refuse)?;
            if !self.is_rewrite {
                check_plain_values(field, column).map_err(refuse)?;
            }
        }
        match (&column.shape, unpacked.data_type(), &target) {
            (_, DataType::Null, _) => Ok(new_null_array(&target, array.len())),
            (Shape::Leaf(_), ..) => self.leaf(field, unpacked, column, &target).map_err(refuse),
            (_, DataType::Struct(_), DataType::Struct(fields)) => {
                let given = unpacked.as_struct();
                let members = self.fields(given, &column.children, Some(column))?;
                self.assemble(column, fields, members, given)
            }
            (_, DataType::Map(..), DataType::Map(entries, _)) => {
                let entries = self.entries(unpacked.as_map().entries(), column, entries)?;
                with_child(&unpacked, target.clone(), &entries).map_err(refuse)
            }
            (_, given, _) => {
                let Some((same_kind, item)) = list_like(&target, given) else {
                    let wanted = column.data_type(Form::Declared);
                    return Err(refuse(format!("it holds {wanted}, but the rows have {given}")));
                };
                let list = cast(&unpacked, &same_kind).map_err(refuse)?;
                let items = make_array(list.to_data().child_data()[0].clone());
                let items = self.array((item, &items), &column.children[0])?;
                with_child(&list, target.clone(), &items).map_err(refuse)
            }
        }
    }

    fn leaf(
        &self,
        field: &Field,
        values: ArrayRef,
        column: &Column,
        target: &DataType,
    ) -> Result<ArrayRef, String> {
        let values = (self.convert)(&parse_uuids(values, column)?, target)?;
        // The values that an update assigns come without the column's metadata.
        let is_stored = self.is_rewrite && !field.metadata().is_empty();
        if let Some(categories) = Categories::of_column(column).filter(|_| !is_stored) {
            categories.check_list(field)?;
            categories.check_values(&values)?;
        }
        Ok(values)
    }

    /// A map's key and value go by position: every writer names them differently.
    fn entries(&self, given: &StructArray, map: &Column, target: &FieldRef) -> Result<ArrayRef> {
        let DataType::Struct(fields) = target.data_type() else {
            return Err(self.refuse(map, "its entries aren't pairs"));
        };
        let pair = given.fields().iter().zip(given.columns()).zip(&map.children[0].children);
        let pair = pair.map(|(member, column)| self.member(member, column, given));
        self.assemble(map, fields, pair.collect::<Result<_>>()?, given)
    }

    fn assemble(
        &self,
        column: &Column,
        fields: &Fields,
        members: Vec<ArrayRef>,
        given: &StructArray,
    ) -> Result<ArrayRef> {
        match StructArray::try_new(fields.clone(), members, given.nulls().cloned()) {
            Ok(array) => Ok(Arc::new(array)),
            Err(error) => Err(self.refuse(column, error)),
        }
    }
}

/// The kind of list that `target` is, over the items of `given`, and their field.
fn list_like<'a>(target: &DataType, given: &'a DataType) -> Option<(DataType, &'a FieldRef)> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    let (List(item)
    | LargeList(item)
    | ListView(item)
    | LargeListView(item)
    | FixedSizeList(item, _)) = given
    else {
        return None;
    };
    let list = match target {
        List(_) => List(item.clone()),
        LargeList(_) => LargeList(item.clone()),
        FixedSizeList(_, size) => FixedSizeList(item.clone(), *size),
        _ => return None,
    };
    Some((list, item))
}
