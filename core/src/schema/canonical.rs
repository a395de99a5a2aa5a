//! Spells rows as bytes that depend on their values alone: not on how they are cut into
//! batches, on the order of their columns, or on Arrow's layouts.
//!
//! Idempotency keys, receipts and personal columns are stored with a digest of these bytes, so they must never change.

use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericListViewArray, OffsetSizeTrait, RecordBatch, StructArray,
    downcast_run_array,
};
use arrow::datatypes::{DataType, Fields, IntervalUnit};

use super::types::MONTH_DAY_NANO;
use super::{Shape, decoded_type};
use crate::error::Error;

/// Appends the value at a position.
type Encoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Hands out the bytes of each row of a batch whose columns can be spelled.
pub fn encode_rows(batch: &RecordBatch, mut take: impl FnMut(&[u8])) {
    encode_cells(&StructArray::from(batch.clone()), 0, |bytes| take(bytes));
}

/// The same for each value of a column, after so many bytes of `room` for the caller to fill in.
pub fn encode_cells(values: &dyn Array, room: usize, mut take: impl FnMut(&mut [u8])) {
    let (spell, mut bytes) = (encoder(values), vec![0; room]);
    for row in 0..values.len() {
        bytes.truncate(room);
        spell(row, &mut bytes);
        take(&mut bytes);
    }
}

/// Appends the names and types that give the rows' bytes their meaning.
pub fn encode_columns(fields: &Fields, out: &mut Vec<u8>) -> Result<(), String> {
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|field| field.name());
    put_count(fields.len(), out);
    fields.into_iter().try_for_each(|field| {
        put_bytes(field.name().as_bytes(), out);
        format_type(field.data_type(), out)
    })
}

/// The same for a query's result, in which the order of the columns counts too.
pub fn encode_result(fields: &Fields) -> Result<Vec<u8>, String> {
    let mut out = Vec::new();
    encode_columns(fields, &mut out)?;
    fields.iter().for_each(|field| put_bytes(field.name().as_bytes(), &mut out));
    Ok(out)
}

/// One value as a result of one row and one column.
pub fn encode_value(name: &str, value: ArrayRef) -> crate::error::Result<Vec<u8>> {
    let row = RecordBatch::try_from_iter([(name, value)])?;
    let mut out = encode_result(row.schema_ref().fields()).map_err(Error::bad_input)?;
    encode_rows(&row, |bytes| out.extend(bytes));
    Ok(out)
}

fn format_type(data_type: &DataType, out: &mut Vec<u8>) -> Result<(), String> {
    use DataType::{Binary, BinaryView, Interval, LargeBinary, Struct};
    let (name, inside) = match decoded_type(data_type) {
        Struct(fields) => {
            put_bytes(b"struct", out);
            return encode_columns(fields, out);
        }
        text if text.is_string() => ("utf8".to_owned(), &[][..]),
        Binary | LargeBinary | BinaryView => ("binary".to_owned(), &[][..]),
        Interval(IntervalUnit::MonthDayNano) => (MONTH_DAY_NANO.to_owned(), &[][..]),
        other => match Shape::of(other) {
            Some((Shape::Map { .. }, [entries])) => {
                ("map".to_owned(), Shape::of(entries.data_type()).map_or(&[][..], |parts| parts.1))
            }
            Some((_, item @ [_])) => ("list".to_owned(), item),
            Some((leaf, _)) => (leaf.to_string(), &[][..]),
            None => return Err(format!("a value of the type {other} has no digest; cast it")),
        },
    };
    put_bytes(name.as_bytes(), out);
    inside.iter().try_for_each(|field| format_type(field.data_type(), out))
}

fn put_count(count: usize, out: &mut Vec<u8>) {
    out.extend((count as u64).to_le_bytes());
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_count(bytes.len(), out);
    out.extend(bytes);
}

/// A 0 for null, or a 1 and the value.
fn encoder(array: &dyn Array) -> Encoder<'_> {
    let (nulls, value) = (array.logical_nulls(), value_speller(array));
    Box::new(move |at, out| {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
        out.push(is_valid.into());
        if is_valid {
            value(at, out);
        }
    })
}

fn value_speller(array: &dyn Array) -> Encoder<'_> {
    macro_rules! bytes {
        ($values:expr) => {{
            let values = $values;
            Box::new(move |at, out| put_bytes(values.value(at).as_ref(), out))
        }};
    }
    match array.data_type() {
        DataType::Boolean => Box::new(|at, out| out.push(array.as_boolean().value(at).into())),
        DataType::Utf8 => bytes!(array.as_string::<i32>()),
        DataType::LargeUtf8 => bytes!(array.as_string::<i64>()),
        DataType::Utf8View => bytes!(array.as_string_view()),
        DataType::Binary => bytes!(array.as_binary::<i32>()),
        DataType::LargeBinary => bytes!(array.as_binary::<i64>()),
        DataType::BinaryView => bytes!(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => bytes!(array.as_fixed_size_binary()),
        DataType::Struct(fields) => {
            let mut members: Vec<_> = fields.iter().zip(array.as_struct().columns()).collect();
            members.sort_by_key(|(field, _)| field.name());
            together(members.into_iter().map(|(_, member)| encoder(member)).collect())
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            items(list.offsets(), encoder(list.values()))
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            items(list.offsets(), encoder(list.values()))
        }
        DataType::ListView(_) => viewed_items(array.as_list_view::<i32>()),
        DataType::LargeListView(_) => viewed_items(array.as_list_view::<i64>()),
        DataType::Dictionary(..) => {
            let packed = array.as_any_dictionary();
            // Without values every row is null, and Arrow can't normalise the keys.
            let keys =
                if packed.values().is_empty() { Vec::new() } else { packed.normalized_keys() };
            let value = value_speller(packed.values());
            Box::new(move |at, out| value(keys[at], out))
        }
        DataType::RunEndEncoded(..) => downcast_run_array! {
            array => {
                let value = value_speller(array.values());
                Box::new(move |at, out| value(array.get_physical_index(at), out))
            },
            _ => together(Vec::new()),
        },
        DataType::Map(..) => {
            let map = array.as_map();
            items(map.offsets(), together(vec![encoder(map.keys()), encoder(map.values())]))
        }
        &DataType::FixedSizeList(_, size) => {
            let size = size as usize;
            counted(
                move |at| at * size..(at + 1) * size,
                encoder(array.as_fixed_size_list().values()),
            )
        }
        // Numbers and times as they are stored. The null type has no value to spell.
        other => {
            let (width, data) = (other.primitive_width().unwrap_or(0), array.to_data());
            Box::new(move |at, out| {
                let start = (data.offset() + at) * width;
                out.extend(data.buffers().iter().flat_map(|values| &values[start..start + width]));
            })
        }
    }
}

fn together(members: Vec<Encoder<'_>>) -> Encoder<'_> {
    Box::new(move |at, out| members.iter().for_each(|member| member(at, out)))
}

fn items<'a, O: OffsetSizeTrait>(offsets: &'a [O], item: Encoder<'a>) -> Encoder<'a> {
    counted(|at| offsets[at].as_usize()..offsets[at + 1].as_usize(), item)
}

fn viewed_items<O: OffsetSizeTrait>(list: &GenericListViewArray<O>) -> Encoder<'_> {
    let start = |at| list.value_offset(at).as_usize();
    counted(move |at| start(at)..start(at) + list.value_size(at).as_usize(), encoder(list.values()))
}

fn counted<'a>(positions: impl Fn(usize) -> Range<usize> + 'a, item: Encoder<'a>) -> Encoder<'a> {
    Box::new(move |at, out| {
        put_count(positions(at).len(), out);
        positions(at).for_each(|at| item(at, out));
    })
}
