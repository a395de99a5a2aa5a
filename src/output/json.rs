//! Values as JSON, where Arrow's own spelling would lose something.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, NullableEncoder, WriterBuilder, make_encoder,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::values::{as_uuids, fixed_time_format, uuid_text};

pub fn builder() -> WriterBuilder {
    WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Encoders))
}

/// Each value of a column as JSON text.
pub fn cells(field: &FieldRef, column: &ArrayRef) -> Result<Vec<Option<String>>, ArrowError> {
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(Encoders));
    let mut encoder = make_encoder(field, column, &options)?;
    let cell = |row| {
        (!encoder.is_null(row)).then(|| {
            let mut json = Vec::new();
            encoder.encode(row, &mut json);
            String::from_utf8_lossy(&json).into_owned()
        })
    };
    Ok((0..column.len()).map(cell).collect())
}

#[derive(Debug)]
struct Encoders;

impl EncoderFactory for Encoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let field = part_for(field, array);
        if let Some(uuids) = as_uuids(field, array) {
            let each = Each(|row, json: &mut Vec<u8>| quote(&uuid_text(uuids.value(row)), json));
            return Ok(Some(NullableEncoder::new(Box::new(each), array.nulls().cloned())));
        }
        let format =
            FormatOptions::new().with_timestamp_tz_format(fixed_time_format(array.data_type()));
        let encoder: Box<dyn Encoder> = match array.data_type() {
            // JSON has no NaN or infinity, and Arrow would write them as null.
            float if float.is_floating() => {
                let (floats, text) =
                    (cast(array, &DataType::Float64)?, ArrayFormatter::try_new(array, &format)?);
                Box::new(Each(move |row, json: &mut Vec<u8>| {
                    let quote = if floats.as_primitive::<Float64Type>().value(row).is_finite() {
                        ""
                    } else {
                        "\""
                    };
                    json.extend(format!("{quote}{}{quote}", text.value(row)).as_bytes());
                }))
            }
            time if fixed_time_format(time).is_some() => {
                let text = ArrayFormatter::try_new(array, &format)?;
                Box::new(Each(move |row, json: &mut Vec<u8>| quote(&text.value(row), json)))
            }
            // Arrow writes only maps whose keys are text.
            DataType::Map(..) if !array.as_map().key_type().is_string() => {
                let map = array.as_map();
                let keys = ArrayFormatter::try_new(map.keys(), &format)?;
                let mut values = make_encoder(field, map.values(), options)?;
                Box::new(Each(move |row: usize, json: &mut Vec<u8>| {
                    let entries =
                        map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
                    json.push(b'{');
                    for entry in entries.clone() {
                        json.extend((entry > entries.start).then_some(b','));
                        quote(&keys.value(entry), json);
                        json.push(b':');
                        if values.is_null(entry) {
                            json.extend(b"null")
                        } else {
                            values.encode(entry, json)
                        }
                    }
                    json.push(b'}');
                }))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

/// For a list's items and a map's values, Arrow hands over the field of the whole.
fn part_for<'a>(field: &'a FieldRef, array: &dyn Array) -> &'a FieldRef {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    match field.data_type() {
        own if own == array.data_type() => field,
        List(item) | LargeList(item) | FixedSizeList(item, _) => part_for(item, array),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) => pair.last().map_or(field, |value| part_for(value, array)),
            _ => field,
        },
        _ => field,
    }
}

fn quote(value: &dyn std::fmt::Display, json: &mut Vec<u8>) {
    json.extend(serde_json::Value::from(value.to_string()).to_string().as_bytes());
}

struct Each<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for Each<F> {
    fn encode(&mut self, row: usize, json: &mut Vec<u8>) {
        self.0(row, json);
    }
}
