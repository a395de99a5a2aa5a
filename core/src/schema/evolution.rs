//! How a schema may change, and how old values take the new shape.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, make_array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use super::arrays::{cast, with_child};
use super::{Column, ColumnId, Form, Shape, TableSchema, decoded_type};

/// Checks that every file written under `old` can be read under `new` without
/// loss. `last_id` is the highest column id that the table has ever used. A new column may be
/// NOT NULL only if the event `keeps_no_rows` in their old files. That a column which becomes
/// NOT NULL has no nulls is the writer's claim.
pub fn check_evolution(
    old: &TableSchema,
    new: &TableSchema,
    last_id: ColumnId,
    keeps_no_rows: bool,
) -> Result<(), String> {
    let parent = |schema: &TableSchema, id| {
        schema.lineage(id).map(|column| column.id).take_while(|&at| at != id).last()
    };
    for column in new.walk() {
        let inside = parent(new, column.id);
        let problem = match (old.column(column.id), inside.map(|id| old.column(id))) {
            (None, _) if column.id <= last_id => "takes an id that was used before".to_owned(),
            // Part of a column that is itself new.
            (None, Some(None)) => continue,
            (None, Some(Some(_))) if !takes_new_fields(new, column.id) => {
                "can't be added to a list or a map".to_owned()
            }
            (None, _) if !column.nullable && !keeps_no_rows => {
                "must be nullable, since earlier rows have no value for it".to_owned()
            }
            (None, _) => continue,
            (Some(_), _) if parent(old, column.id) != inside => {
                "can't move into or out of another column".to_owned()
            }
            (Some(was), _) if !widens(&was.shape, &column.shape) => {
                let (from, to) = (was.data_type(Form::Declared), column.data_type(Form::Declared));
                format!("can't change from {from} to {to}, which doesn't hold every value")
            }
            (Some(_), _) => continue,
        };
        return Err(format!("column {:?} {problem}", new.dotted_name(column.id)));
    }
    Ok(())
}

impl TableSchema {
    /// Whether `column` is NOT NULL, and one that may hold nulls here.
    pub fn loses_nulls(&self, column: &Column) -> bool {
        !column.nullable && self.column(column.id).is_some_and(|was| was.nullable)
    }
}

/// Whether the column lies in a struct other than a map's pair.
fn takes_new_fields(schema: &TableSchema, id: ColumnId) -> bool {
    let shapes: Vec<_> = schema.lineage(id).map(|column| &column.shape).collect();
    matches!(shapes[..], [.., Shape::Struct, _])
        && !matches!(shapes[..], [.., Shape::Map { .. }, _, _])
}

/// Whether every value of one type is exactly a value of the other.
pub fn widens(from: &Shape, to: &Shape) -> bool {
    use DataType::*;
    let (Shape::Leaf(from), Shape::Leaf(to)) = (from, to) else {
        return from == to;
    };
    let bytes = |data_type: &DataType| data_type.primitive_width().unwrap_or(0);
    match (decoded_type(from), to) {
        _ if from == to => true,
        (values, _) if values == to => true,
        (Null, to) => decoded_type(to) == to,
        (Utf8, LargeUtf8 | Utf8View) | (Utf8View, LargeUtf8) => true,
        (Binary, LargeBinary | BinaryView) | (BinaryView, LargeBinary) => true,
        (Time32(coarse) | Time64(coarse), Time32(fine) | Time64(fine)) => coarse < fine,
        (from, to) if from.is_integer() && to.is_integer() => {
            bytes(from) < bytes(to) && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        // A float's significand has more than half of its bits.
        (from, to) if to.is_floating() && (from.is_integer() || from.is_floating()) => {
            bytes(from) < bytes(to)
        }
        (from, to) => {
            to.is_decimal()
                && digits(from)
                    .zip(digits(to))
                    .is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
    }
}

/// The statement after which a column of numbers would hold those with so many digits before
/// the point and after it.
pub fn advise_widening(own: &DataType, (before, after): (i64, i64)) -> Option<String> {
    let wider = match digits(own).map(|(before, after)| (i64::from(before), i64::from(after))) {
        None if *own == DataType::Float32 => "DOUBLE".to_owned(),
        None => return None,
        Some((had, _)) if own.is_integer() && after <= 0 && had.max(before) < 19 => {
            "BIGINT".to_owned()
        }
        Some(had) => {
            let scale = had.1.max(if after > 0 { after.max(2) } else { 0 });
            let precision = Some(had.0.max(before) + scale).filter(|&all| all <= 76)?;
            format!("DECIMAL({precision},{scale})")
        }
    };
    Some(format!("ALTER TABLE … ALTER COLUMN … TYPE {wider} widens it"))
}

/// How many digits a type's values have at most, before the point and after it.
fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match *data_type {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(all, after)
        | Decimal64(all, after)
        | Decimal128(all, after)
        | Decimal256(all, after) => (i16::from(all) - i16::from(after), after.into()),
        _ => return None,
    })
}

/// Whether the decoder would leave padding in a NOT NULL field where a struct
/// around it is null. DataFusion reads a field without looking at its struct.
pub fn has_padding(column: &Column) -> bool {
    let pads = |column: &Column| {
        column.shape == Shape::Struct
            && column.nullable
            && column.children.iter().any(|field| !field.nullable)
    };
    column.walk().any(pads)
}

/// The field's values, null wherever the struct is.
fn masked(field: &ArrayRef, of: &StructArray) -> Result<ArrayRef, String> {
    if of.null_count() == 0 || field.data_type().is_null() {
        return Ok(field.clone());
    }
    let data = field.to_data().into_builder().nulls(NullBuffer::union(field.nulls(), of.nulls()));
    data.build().map(make_array).map_err(|error| error.to_string())
}

/// Turns values that were decoded as the column `from` into the column `to`,
/// matching what is inside by id.
pub fn reshape(array: &ArrayRef, from: &Column, to: &Column) -> Result<ArrayRef, String> {
    match to.data_type(Form::Declared) {
        declared if to.leaf_type().is_some() => cast(array, &declared),
        DataType::Struct(fields) => {
            let given = array.as_struct_opt().ok_or("a struct was decoded as something else")?;
            let member =
                |wanted: &Column| match from.children.iter().position(|had| had.id == wanted.id) {
                    Some(at) => {
                        reshape(&masked(given.column(at), given)?, &from.children[at], wanted)
                    }
                    None => Ok(new_null_array(&wanted.data_type(Form::Declared), array.len())),
                };
            let members = to.children.iter().map(member).collect::<Result<_, _>>()?;
            let reshaped = StructArray::try_new(fields, members, array.nulls().cloned());
            Ok(Arc::new(reshaped.map_err(|error| error.to_string())?))
        }
        declared => {
            let items = make_array(array.to_data().child_data()[0].clone());
            with_child(array, declared, &reshape(&items, &from.children[0], &to.children[0])?)
        }
    }
}
