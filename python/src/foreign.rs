//! A batch from pyarrow, made fit for Rust's Arrow without copying its buffers.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, GenericByteArray, LargeBinaryArray,
    OffsetSizeTrait, RecordBatch, RecordBatchOptions, make_array,
};
use datafusion::arrow::datatypes::{DataType, Fields, GenericBinaryType, SchemaRef};
use datafusion::arrow::error::ArrowError;

type Result<T> = std::result::Result<T, ArrowError>;

/// `rows` is the batch as a struct.
pub fn batch(rows: ArrayData, schema: &SchemaRef) -> Result<RecordBatch> {
    let rows = without_offsets(rows)?;
    let (fields, columns) = (rows.as_struct().fields(), rows.as_struct().columns());
    let names =
        |fields: &Fields| fields.iter().map(|field| field.name().clone()).collect::<Vec<_>>();
    if names(fields) != names(schema.fields()) {
        let (found, promised) = (names(fields).join(", "), names(schema.fields()).join(", "));
        let problem = format!("a batch has the columns ({found}), but its stream has ({promised})");
        return Err(ArrowError::SchemaError(problem));
    }
    if let Some((field, _)) = fields.iter().zip(columns).find(|(_, column)| !is_text_sound(column))
    {
        let problem = format!("column {:?} has text that isn't UTF-8", field.name());
        return Err(ArrowError::InvalidArgumentError(problem));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(schema.clone(), columns.to_vec(), &options)
}

/// Hands each struct's offset down to its children. Arrow would apply it twice to a struct
/// inside it, and panic or read other rows.
fn without_offsets(data: ArrayData) -> Result<ArrayRef> {
    let width = match data.data_type() {
        DataType::Struct(_) => Some(1),
        DataType::FixedSizeList(_, width) => usize::try_from(*width).ok(),
        DataType::Union(..) => return Err(ArrowError::NotYetImplemented("unions".to_owned())),
        _ if data.child_data().is_empty() => return Ok(make_array(data)),
        _ => None,
    };
    let (offset, rows) = (data.offset(), data.len());
    let children = data.child_data().iter().map(|child| {
        let child = without_offsets(child.clone())?;
        Ok(width.map_or(child.clone(), |width| child.slice(offset * width, rows * width)).to_data())
    });
    let children = children.collect::<Result<_>>()?;
    let offset = if width.is_some() { 0 } else { offset };
    Ok(make_array(data.into_builder().offset(offset).child_data(children).build()?))
}

/// Rust's Arrow takes it for granted, but pyarrow reads any bytes of a file as text. Only the
/// values that a slice covers are looked at, so that many slices cost no more than the whole.
fn is_text_sound(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::Utf8 => are_utf8(&BinaryArray::from(array.as_string::<i32>().clone())),
        DataType::LargeUtf8 => are_utf8(&LargeBinaryArray::from(array.as_string::<i64>().clone())),
        DataType::Utf8View => {
            let bytes = array.as_string_view().clone().to_binary_view();
            bytes.iter().flatten().all(|value| str::from_utf8(value).is_ok())
        }
        DataType::List(_) => {
            is_part_sound(array.as_list::<i32>().values(), array.as_list::<i32>().offsets())
        }
        DataType::LargeList(_) => {
            is_part_sound(array.as_list::<i64>().values(), array.as_list::<i64>().offsets())
        }
        DataType::Map(..) => {
            let entries: ArrayRef = Arc::new(array.as_map().entries().clone());
            is_part_sound(&entries, array.as_map().offsets())
        }
        _ => array
            .to_data()
            .child_data()
            .iter()
            .all(|child| is_text_sound(&make_array(child.clone()))),
    }
}

fn covered<O: OffsetSizeTrait>(offsets: &[O]) -> std::ops::Range<usize> {
    offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize()
}

fn is_part_sound<O: OffsetSizeTrait>(values: &ArrayRef, offsets: &[O]) -> bool {
    let part = covered(offsets);
    is_text_sound(&values.slice(part.start, part.len()))
}

fn are_utf8<O: OffsetSizeTrait>(values: &GenericByteArray<GenericBinaryType<O>>) -> bool {
    values.value_data()[covered(values.offsets())].is_ascii()
        || values.iter().flatten().all(|value| str::from_utf8(value).is_ok())
}
