//! Parquet files from other writers.

use std::fs::File;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::input::{Input, Tap};
use super::{BATCH_BYTES, BATCH_ROWS, Batches, batch_rows, decoding};
use crate::error::{Error, Result};
use crate::progress::share;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOS_A_DAY: i128 = 86_400_000_000_000;

/// The file's columns, and whether they differ from what the decoder would choose.
///
/// It reads INT96 timestamps as nanoseconds, and wraps those outside the years 1677 to 2262
/// around. A column with such a time is read as microseconds.
pub fn schema(input: &Input) -> Result<(SchemaRef, bool)> {
    let file = input.seekable()?;
    let metadata = decoding(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
    let leaves = metadata.parquet_schema().columns();
    let mut are_far = vec![false; leaves.len()];
    if leaves.iter().any(|leaf| leaf.physical_type() == Type::INT96) {
        let file = decoding(|| SerializedFileReader::new(file))?;
        for (position, leaf) in
            leaves.iter().enumerate().filter(|(_, leaf)| leaf.physical_type() == Type::INT96)
        {
            are_far[position] = decoding(|| has_far_time(&file, position))
                .map_err(|error| error.within(format_args!("column {:?}", leaf.path().string())))?;
        }
    }
    let fields = in_micros(metadata.schema().fields(), &mut are_far.iter().copied());
    Ok((Arc::new(Schema::new(fields)), are_far.contains(&true)))
}

fn has_far_time(file: &SerializedFileReader<File>, leaf: usize) -> Result<bool> {
    let (mut is_far, mut fits_micros) = (false, true);
    for group in 0..file.num_row_groups() {
        let mut reader = get_typed_column_reader::<Int96Type>(
            file.get_row_group(group)?.get_column_reader(leaf)?,
        );
        loop {
            let (mut defined, mut repeated, mut times) = (Vec::new(), Vec::new(), Vec::new());
            if reader.read_records(
                BATCH_ROWS,
                Some(&mut defined),
                Some(&mut repeated),
                &mut times,
            )? == (0, 0, 0)
            {
                break;
            }
            for nanos in times.iter().map(nanos_of) {
                is_far |= i64::try_from(nanos).is_err();
                fits_micros &= nanos % 1_000 == 0 && i64::try_from(nanos / 1_000).is_ok();
            }
        }
    }
    if is_far && !fits_micros {
        return Err(Error::bad_input(
            "its INT96 times reach too far for nanoseconds, and don't all fit microseconds either",
        ));
    }
    Ok(is_far)
}

fn nanos_of(time: &Int96) -> i128 {
    let [low, high, day] = [0, 1, 2].map(|word| time.data()[word]);
    let of_day = (u64::from(high) << 32 | u64::from(low)).cast_signed();
    (i128::from(day.cast_signed()) - JULIAN_DAY_OF_1970) * NANOS_A_DAY + i128::from(of_day)
}

/// `are_far` has an answer for each leaf, depth first.
fn in_micros(fields: &[FieldRef], are_far: &mut impl Iterator<Item = bool>) -> Fields {
    use DataType as T;
    let mut changed = Vec::new();
    for field in fields {
        let mut inner =
            |field: &FieldRef| in_micros(std::slice::from_ref(field), are_far)[0].clone();
        let data_type = match field.data_type() {
            T::List(item) => T::List(inner(item)),
            T::LargeList(item) => T::LargeList(inner(item)),
            T::ListView(item) => T::ListView(inner(item)),
            T::LargeListView(item) => T::LargeListView(inner(item)),
            T::FixedSizeList(item, size) => T::FixedSizeList(inner(item), *size),
            T::Map(entries, sorted) => T::Map(inner(entries), *sorted),
            T::Struct(fields) => T::Struct(in_micros(fields, are_far)),
            leaf => match (are_far.next(), crate::schema::plain(leaf)) {
                (Some(true), T::Timestamp(TimeUnit::Nanosecond, zone)) => {
                    T::Timestamp(TimeUnit::Microsecond, zone.clone())
                }
                _ => leaf.clone(),
            },
        };
        changed.push(Field::clone(field).with_data_type(data_type));
    }
    changed.into()
}

/// `changed` is what [`schema`] gave, if that differs. The table has about `leaves` columns.
pub fn read(
    input: &Input,
    tap: Tap,
    changed: Option<SchemaRef>,
    leaves: usize,
) -> Result<(SchemaRef, Batches)> {
    let (file, size) = (input.seekable()?, input.size);
    let options =
        changed.into_iter().fold(ArrowReaderOptions::new(), ArrowReaderOptions::with_schema);
    let builder =
        decoding(|| ParquetRecordBatchReaderBuilder::try_new_with_options(file, options))?;
    let (schema, groups) = (builder.schema().clone(), builder.metadata().row_groups());
    let row_bytes =
        groups.iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    let fitting = BATCH_BYTES / usize::try_from(row_bytes.unwrap_or(0)).unwrap_or(0).max(1);
    let rows = groups
        .iter()
        .fold(0_u64, |rows, group| rows.saturating_add(group.num_rows().unsigned_abs()));
    let mut reader =
        decoding(|| builder.with_batch_size(fitting.clamp(1, batch_rows(leaves))).build())?;
    let mut read = 0;
    let next = move || {
        let batch = decoding(|| reader.next().transpose())?;
        read += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
        if batch.is_none() && read != rows {
            return Err(Error::bad_input(format!(
                "it is damaged: it counts {rows} rows, but has {read}"
            )));
        }
        tap.reach(share(size, read, rows));
        Ok(batch)
    };
    Ok((schema, Box::new(next)))
}
