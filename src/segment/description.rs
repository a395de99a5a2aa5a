//! What a footer says about a column, as bytes that don't depend on where in the file it lies.
//!
//! A column's commitment covers these too. Otherwise a stand-in could have the very same chunks, but
//! statistics that hide a row, or a page index that moves one.

use std::ops::Range;

use ledgerlake_core::digest::Digest;
use ledgerlake_core::schema::{Bounds, ColumnId};
use parquet::basic::BoundaryOrder;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as PhysicalType};
use parquet::data_type::AsBytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::schema::types::Type;

/// A top-level column of a file.
#[derive(Clone)]
pub struct FileColumn {
    pub position: usize,
    pub id: ColumnId,
    /// The positions of its leaves among all the file's.
    pub leaves: Range<usize>,
}

/// Numbers and texts, each of which may be absent.
#[derive(Default)]
pub struct Items(pub Vec<u8>);

impl Items {
    fn number(&mut self, number: impl Into<Option<i64>>) -> &mut Self {
        let number = number.into();
        self.0.push(number.is_some().into());
        self.0.extend(number.iter().flat_map(|number| number.to_be_bytes()));
        self
    }

    fn flag(&mut self, flag: bool) -> &mut Self {
        self.number(i64::from(flag))
    }

    fn bytes(&mut self, bytes: Option<&[u8]>) -> &mut Self {
        self.number(bytes.map(|bytes| bytes.len() as i64)).0.extend(bytes.unwrap_or_default());
        self
    }

    pub fn digest(&mut self, digest: Digest) -> &mut Self {
        self.bytes(Some(&digest.0))
    }
}

fn id_of(element: &Type) -> Option<ColumnId> {
    let info = element.get_basic_info();
    info.has_id().then(|| info.id())
}

pub fn columns_of(footer: &ParquetMetaData) -> Vec<FileColumn> {
    let (schema, mut next) = (footer.file_metadata().schema_descr(), 0);
    let column = |(position, field): (usize, &std::sync::Arc<Type>)| {
        let first = next;
        while next < schema.num_columns() && schema.get_column_root_idx(next) == position {
            next += 1;
        }
        FileColumn { position, id: id_of(field).unwrap_or(0), leaves: first..next }
    };
    schema.root_schema().get_fields().iter().enumerate().map(column).collect()
}

pub fn leaf_id(footer: &ParquetMetaData, leaf: usize) -> ColumnId {
    id_of(footer.file_metadata().schema_descr().column(leaf).self_type()).unwrap_or(0)
}

pub fn leaf_with_id(footer: &ParquetMetaData, id: ColumnId) -> Option<usize> {
    (0..footer.file_metadata().schema_descr().num_columns())
        .find(|&leaf| leaf_id(footer, leaf) == id)
}

/// Whether the bounds of a chunk's pages lead to a value. Fewer pages are often in order by chance.
pub fn has_sorted_pages(index: &ColumnIndexMetaData) -> bool {
    let order = index.get_boundary_order();
    order.is_some_and(|order| order != BoundaryOrder::UNORDERED) && index.num_pages() > 3
}

/// Where a chunk lies. The footer may be false, so that needn't be within the file.
pub fn range_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    start.cast_unsigned()..start.saturating_add(chunk.compressed_size()).cast_unsigned()
}

pub fn column_index(
    footer: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<&ColumnIndexMetaData> {
    let index = footer.column_index()?.get(group)?.get(leaf)?;
    (*index != ColumnIndexMetaData::NONE).then_some(index)
}

pub fn offset_index(
    footer: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<&OffsetIndexMetaData> {
    footer.offset_index()?.get(group)?.get(leaf)
}

impl FileColumn {
    fn field<'a>(&self, footer: &'a ParquetMetaData) -> &'a Type {
        &footer.file_metadata().schema().get_fields()[self.position]
    }

    /// Its names and types, but not whether it may be null, which an erasure changes.
    pub fn describe_type(&self, footer: &ParquetMetaData, items: &mut Items) {
        describe_element(self.field(footer), true, items);
    }

    pub fn describe_values(&self, footer: &ParquetMetaData, bounds: &[Bounds], items: &mut Items) {
        items.flag(self.field(footer).is_optional());
        for id in self.leaves.clone().map(|leaf| leaf_id(footer, leaf)) {
            let found = bounds.binary_search_by_key(&id, |it| it.id).ok().map(|at| &bounds[at]);
            items.number(found.map(|bounds| bounds.nulls.cast_signed()));
            if let Some(Bounds { min, max, inexact, nan, .. }) = found {
                let [min, max] = [min, max].map(|text| text.as_ref().map(|text| text.as_bytes()));
                items.bytes(min).bytes(max).flag(*inexact).flag(*nan);
            }
        }
    }
}

fn describe_element(element: &Type, is_top_level: bool, items: &mut Items) {
    let info = element.get_basic_info();
    let converted = Some(info.converted_type()).filter(|&it| it != ConvertedType::NONE);
    items
        .bytes(Some(info.name().as_bytes()))
        .number(id_of(element).map(i64::from))
        .number((!is_top_level && info.has_repetition()).then(|| info.repetition() as i64))
        .number(converted.map(|converted| converted as i64));
    logical_type(info.logical_type_ref()).into_iter().for_each(|it| _ = items.number(it));
    match *element {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            let is_fixed = physical_type == PhysicalType::FIXED_LEN_BYTE_ARRAY;
            let of_decimal =
                |it: i32| (converted == Some(ConvertedType::DECIMAL)).then_some(it.into());
            items
                .number(0)
                .number(physical_type as i64)
                .number(is_fixed.then_some(type_length.into()));
            items.number(of_decimal(scale)).number(of_decimal(precision));
        }
        Type::GroupType { ref fields, .. } => {
            items.number(fields.len() as i64);
            fields.iter().for_each(|field| describe_element(field, false, items));
        }
    }
}

/// Its number in Parquet's Thrift definition, and its two parameters.
fn logical_type(logical: Option<&LogicalType>) -> [Option<i64>; 3] {
    use LogicalType::*;
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1,
        TimeUnit::MICROS => 2,
        TimeUnit::NANOS => 3,
    };
    let number = match logical {
        None => return [None; 3],
        Some(Decimal(it)) => return [5, it.scale.into(), it.precision.into()].map(Some),
        Some(Time(it)) => return [7, it.is_adjusted_to_u_t_c.into(), unit(&it.unit)].map(Some),
        Some(Timestamp(it)) => {
            return [8, it.is_adjusted_to_u_t_c.into(), unit(&it.unit)].map(Some);
        }
        Some(Integer(it)) => return [10, it.bit_width.into(), it.is_signed.into()].map(Some),
        Some(String) => 1,
        Some(Map) => 2,
        Some(List) => 3,
        Some(Enum) => 4,
        Some(Date) => 6,
        Some(Unknown) => 11,
        Some(Json) => 12,
        Some(Bson) => 13,
        Some(Uuid) => 14,
        Some(Float16) => 15,
        Some(Variant(_)) => 16,
        Some(Geometry(_)) => 17,
        Some(Geography(_)) => 18,
        Some(&_Unknown { field_id }) => field_id.into(),
    };
    [Some(number), None, None]
}

pub fn describe_chunk(footer: &ParquetMetaData, group: usize, leaf: usize, items: &mut Items) {
    let chunk = footer.row_group(group).column(leaf);
    let within = |offset: i64| offset.wrapping_sub(range_of(chunk).start.cast_signed());
    items
        .number(chunk.compression_codec() as i64)
        .number(chunk.num_values())
        .number(within(chunk.data_page_offset()))
        .flag(chunk.bloom_filter_offset().is_some() || chunk.file_path().is_some());
    let found = chunk.statistics();
    let (min, max) = found.map_or((None, None), |it| (it.min_bytes_opt(), it.max_bytes_opt()));
    items
        .bytes(min)
        .bytes(max)
        .flag(min.is_some() && found.is_some_and(|it| it.min_is_exact()))
        .flag(max.is_some() && found.is_some_and(|it| it.max_is_exact()))
        .number(found.and_then(|it| it.null_count_opt()).map(u64::cast_signed))
        .number(found.and_then(|it| it.distinct_count_opt()).map(u64::cast_signed));
    let index = column_index(footer, group, leaf);
    items.number(index.map(|index| index.num_pages().cast_signed()));
    if let Some(index) = index {
        items.number(index.get_boundary_order().map(|order| order as i64));
        for page in 0..index.num_pages() as usize {
            let [min, max] = page_bounds(index, page);
            let nulls = index.null_counts().and_then(|counts| counts.get(page).copied());
            items.bytes(min).bytes(max).number(nulls);
        }
    }
    let pages = offset_index(footer, group, leaf).map(OffsetIndexMetaData::page_locations);
    items.number(pages.map(|pages| pages.len() as i64));
    for page in pages.into_iter().flatten() {
        let size = i64::from(page.compressed_page_size);
        items.number(within(page.offset)).number(size).number(page.first_row_index);
    }
}

/// A page of nulls has none.
fn page_bounds(index: &ColumnIndexMetaData, page: usize) -> [Option<&[u8]>; 2] {
    use ColumnIndexMetaData::*;
    macro_rules! of {
        ($index:expr) => {
            [$index.min_value(page), $index.max_value(page)].map(|it| it.map(AsBytes::as_bytes))
        };
    }
    match index {
        NONE => [None; 2],
        BOOLEAN(index) => of!(index),
        INT32(index) => of!(index),
        INT64(index) => of!(index),
        INT96(index) => of!(index),
        FLOAT(index) => of!(index),
        DOUBLE(index) => of!(index),
        BYTE_ARRAY(index) | FIXED_LEN_BYTE_ARRAY(index) => of!(index),
    }
}
