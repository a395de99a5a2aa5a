//! The Arrow type for each of a Parquet file's columns, where the decoder's own choice would
//! change a value or lose what it means.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{
    DataType, Field, FieldRef, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit,
};
use ledgerlake_core::schema::{
    ADJUSTED_TO_UTC, Categories, EXTENSION_NAME, JSON, UUID, decoded_type, normalize_extension,
};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::column::page::{Page, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{self, FixedLenByteArrayType, Int96Type};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::Type;

use crate::error::{Error, Result};
use crate::import::batches::{BATCH_ROWS, decoding};

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOS_A_DAY: i128 = 86_400_000_000_000;

#[derive(PartialEq)]
pub enum Int96Unit {
    /// The decoder wraps times outside the years 1677 to 2262 around. A column that has one is
    /// read as microseconds.
    ToBeFound,
    Nanoseconds,
}

/// The columns, and whether some INT96 times are read as microseconds.
pub fn columns_of(
    file: &File,
    metadata: &ArrowReaderMetadata,
    int96: Int96Unit,
) -> Result<(SchemaRef, bool)> {
    metadata.parquet_schema().root_schema().get_fields().iter().try_for_each(|column| {
        let Some(name) = unkept_type(column) else {
            return Ok(());
        };
        Err(Error::bad_input(format!(
            "column {:?} holds Parquet's {name}, which a table can't keep; \
             cast it to text or to plain bytes first",
            column.name()
        )))
    })?;
    let (file, footer) = (Arc::new(file.try_clone()?), metadata.metadata());
    let (mut leaves, mut is_wider) = (0.., false);
    let fields = map_leaves(metadata.schema().fields(), &mut |field| {
        let leaf = Leaf { file: &file, footer, position: leaves.next().unwrap_or(0) };
        let described = footer.file_metadata().schema_descr().column(leaf.position);
        let typed = decoding(|| match decoded_type(field.data_type()).clone() {
            DataType::Timestamp(TimeUnit::Nanosecond, zone)
                if described.physical_type() == PhysicalType::INT96
                    && int96 == Int96Unit::ToBeFound
                    && leaf.has_far_time()? =>
            {
                is_wider = true;
                Ok(field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone)))
            }
            _ => leaf.typed(field),
        });
        typed.map_err(|error| error.within(format_args!("column {:?}", described.path().string())))
    })?;
    Ok((Arc::new(Schema::new(fields)), is_wider))
}

/// A logical type in this column that neither Arrow's types nor Parquet's writer could carry on.
fn unkept_type(column: &Type) -> Option<&'static str> {
    let info = column.get_basic_info();
    match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Variant(_)), _) => Some("VARIANT"),
        (Some(LogicalType::Geometry(_)), _) => Some("GEOMETRY"),
        (Some(LogicalType::Geography(_)), _) => Some("GEOGRAPHY"),
        (_, ConvertedType::BSON) => Some("BSON"),
        _ if column.is_group() => column.get_fields().iter().find_map(|inner| unkept_type(inner)),
        _ => None,
    }
}

/// Changes each field that holds no others, depth first.
pub fn map_leaves(
    fields: &[FieldRef],
    change: &mut dyn FnMut(Field) -> Result<Field>,
) -> Result<Fields> {
    use DataType as T;
    let one = |field: &FieldRef| {
        let mut inner = |field: &FieldRef| {
            map_leaves(std::slice::from_ref(field), change).map(|fields| fields[0].clone())
        };
        let data_type = match field.data_type() {
            T::List(item) => T::List(inner(item)?),
            T::LargeList(item) => T::LargeList(inner(item)?),
            T::ListView(item) => T::ListView(inner(item)?),
            T::LargeListView(item) => T::LargeListView(inner(item)?),
            T::FixedSizeList(item, size) => T::FixedSizeList(inner(item)?, *size),
            T::Map(entries, sorted) => T::Map(inner(entries)?, *sorted),
            T::Struct(fields) => T::Struct(map_leaves(fields, change)?),
            _ => return change(Field::clone(field)),
        };
        Ok(Field::clone(field).with_data_type(data_type))
    };
    fields.iter().map(one).collect()
}

/// One column of single values.
struct Leaf<'a> {
    file: &'a Arc<File>,
    footer: &'a ParquetMetaData,
    position: usize,
}

impl Leaf<'_> {
    fn typed(&self, mut field: Field) -> Result<Field> {
        let file = self.footer.file_metadata();
        let described = file.schema_descr().column(self.position);
        let is_from_arrow = (file.key_value_metadata().into_iter().flatten())
            .any(|entry| entry.key == ARROW_SCHEMA_META_KEY);
        let (key, value) = match (described.logical_type_ref(), described.converted_type()) {
            (Some(LogicalType::Uuid), _) => (EXTENSION_NAME, UUID),
            (_, ConvertedType::JSON) => (EXTENSION_NAME, JSON),
            // pyarrow has long said so of every time of day.
            (Some(LogicalType::Time(time)), _) if time.is_adjusted_to_u_t_c && !is_from_arrow => {
                (ADJUSTED_TO_UTC, "")
            }
            (_, ConvertedType::ENUM) if *field.data_type() == DataType::Binary => {
                return Ok(field.with_data_type(DataType::Utf8));
            }
            (_, ConvertedType::INTERVAL) => {
                let unit = self.interval_unit(is_from_arrow)?;
                return Ok(unit
                    .map(DataType::Interval)
                    .into_iter()
                    .fold(field, Field::with_data_type));
            }
            // Other writers put a dictionary's entries in the order in which they meet them.
            (_, ConvertedType::UTF8)
                if field.dict_is_ordered() == Some(true)
                    && file.created_by().is_some_and(|name| name.starts_with("parquet-cpp")) =>
            {
                return Ok(self.dictionary()?.iter().fold(field, Categories::record));
            }
            _ => return Ok(field),
        };
        let mut metadata = field.metadata().clone();
        metadata.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        normalize_extension(&mut metadata, field.data_type());
        field.set_metadata(metadata);
        Ok(field)
    }

    fn pages(&self, group: &RowGroupMetaData) -> Result<SerializedPageReader<File>> {
        let (chunk, rows) = (group.column(self.position), group.num_rows() as usize);
        Ok(SerializedPageReader::new(self.file.clone(), chunk, rows, None)?)
    }

    /// Hands out each value as it is stored.
    fn read<T: data_type::DataType>(&self, mut take: impl FnMut(&T::T)) -> Result<()> {
        for group in self.footer.row_groups() {
            let described = group.column(self.position).column_descr_ptr();
            let mut reader = ColumnReaderImpl::<T>::new(described, Box::new(self.pages(group)?));
            loop {
                let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
                let (defined, repeated) = (Some(&mut defined), Some(&mut repeated));
                if reader.read_records(BATCH_ROWS, defined, repeated, &mut values)? == (0, 0, 0) {
                    break;
                }
                values.iter().for_each(&mut take);
            }
        }
        Ok(())
    }

    fn has_far_time(&self) -> Result<bool> {
        let (mut is_far, mut fits_micros) = (false, true);
        self.read::<Int96Type>(|time| {
            let [low, high, day] = [0, 1, 2].map(|word| time.data()[word]);
            let of_day = (u64::from(high) << 32 | u64::from(low)).cast_signed();
            let days = i128::from(day.cast_signed()) - JULIAN_DAY_OF_1970;
            let nanos = days * NANOS_A_DAY + i128::from(of_day);
            is_far |= i64::try_from(nanos).is_err();
            fits_micros &= nanos % 1_000 == 0 && i64::try_from(nanos / 1_000).is_ok();
        })?;
        if is_far && !fits_micros {
            return Err(Error::bad_input(
                "its INT96 times reach too far for nanoseconds, and don't all fit microseconds either",
            ));
        }
        Ok(is_far)
    }

    /// Parquet's intervals have months, days and milliseconds, and a table's have either the first
    /// or the other two. `None` if either would do. Only Arrow's writer takes them as signed.
    fn interval_unit(&self, are_signed: bool) -> Result<Option<IntervalUnit>> {
        let mut used = [0_u32; 3];
        self.read::<FixedLenByteArrayType>(|interval| {
            let parts = interval.data().as_chunks().0.iter().copied().map(u32::from_le_bytes);
            used.iter_mut().zip(parts).for_each(|(most, part)| *most = part.max(*most));
        })?;
        match used {
            _ if !are_signed && used.iter().any(|&most| i32::try_from(most).is_err()) => {
                Err(Error::bad_input(
                    "an interval has more milliseconds, days or months than 31 bits can count; \
                     cast it to text or to a number first",
                ))
            }
            [0, 0, 0] => Ok(None),
            [0, ..] => Ok(Some(IntervalUnit::DayTime)),
            [_, 0, 0] => Ok(Some(IntervalUnit::YearMonth)),
            _ => Err(Error::bad_input(
                "its intervals have months as well as days or times, and a column can hold only \
                 one or the other; split it in two, or cast it to text first",
            )),
        }
    }

    /// The texts in its dictionary, if every row group has the same one.
    fn dictionary(&self) -> Result<Option<ArrayRef>> {
        let mut common = None;
        for group in self.footer.row_groups() {
            match self.pages(group)?.get_next_page()? {
                Some(Page::DictionaryPage { buf, .. })
                    if *common.get_or_insert(buf.clone()) == buf => {}
                _ => return Ok(None),
            }
        }
        let (mut rest, mut texts) = (common.as_deref().unwrap_or_default(), Vec::new());
        while let Some((length, after)) = rest.split_first_chunk() {
            let entry = after.split_at_checked(u32::from_le_bytes(*length) as usize);
            let Some((Ok(text), after)) = entry.map(|(text, after)| (str::from_utf8(text), after))
            else {
                return Ok(None);
            };
            texts.push(text);
            rest = after;
        }
        Ok(Some(Arc::new(StringArray::from(texts))))
    }
}
