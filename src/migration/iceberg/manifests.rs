//! Reads manifest lists, manifests and position deletes. Each gives `None` if its file is gone.

use std::collections::HashMap;

use apache_avro::Reader;
use apache_avro::types::Value;
use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use ledgerlake_core::schema::Shape;

use super::metadata::{Metadata, Paths};
use crate::error::{Error, Result};
use crate::import::decoding;
use crate::migration::parquet_file::ParquetFile;
use crate::migration::source::{SourceField, unsupported};
use crate::segment::Positions;

/// A manifest, as a list names it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Manifest {
    path: String,
    spec: i64,
    sequence: i64,
}

/// A file that a manifest has as live.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub location: String,
    pub is_deletes: bool,
    pub sequence: i64,
    pub rows: u64,
    /// For each column that the file is partitioned by as it is, its id and its value.
    partition: Vec<(i64, Value)>,
}

fn plain(value: &Value) -> &Value {
    if let Value::Union(_, inner) = value { inner } else { value }
}

fn fields(record: &Value) -> &[(String, Value)] {
    if let Value::Record(fields) = record { fields } else { &[] }
}

fn field<'a>(record: &'a Value, name: &str) -> &'a Value {
    fields(record).iter().find(|it| it.0 == name).map_or(&Value::Null, |it| plain(&it.1))
}

fn number(record: &Value, name: &str) -> Option<i64> {
    match *field(record, name) {
        Value::Int(number) => Some(number.into()),
        Value::Long(number) => Some(number),
        _ => None,
    }
}

fn text<'a>(record: &'a Value, name: &str) -> Result<&'a str> {
    match field(record, name) {
        Value::String(text) => Ok(text),
        _ => Err(Error::bad_input(format!("it is damaged: a {name} is missing"))),
    }
}

async fn read<T: Send + 'static>(
    paths: &Paths,
    location: &str,
    take: impl Fn(&Value) -> Result<Option<T>> + Send + 'static,
) -> Result<Option<Vec<T>>> {
    let path = paths.of(location)?;
    let Some(file) = paths.place.get(&path).await? else {
        return Ok(None);
    };
    let damaged = |error: apache_avro::Error| Error::bad_input(format!("it is damaged: {error}"));
    let decode = move || {
        let records = Reader::new(&file[..]).map_err(damaged)?;
        records
            .filter_map(|it| it.map_err(damaged).and_then(|it| take(&it)).transpose())
            .collect::<Result<_>>()
    };
    let decoded = tokio::task::spawn_blocking(|| decoding(decode)).await?;
    decoded.map(Some).map_err(|error| error.within(format_args!("the file {path}")))
}

pub async fn list(paths: &Paths, location: &str) -> Result<Option<Vec<Manifest>>> {
    let manifest = |record: &Value| {
        let [spec, sequence] =
            ["partition_spec_id", "sequence_number"].map(|it| number(record, it).unwrap_or(0));
        Ok(Some(Manifest { path: text(record, "manifest_path")?.to_owned(), spec, sequence }))
    };
    read(paths, location, manifest).await
}

pub async fn entries(
    paths: &Paths,
    metadata: &Metadata,
    manifest: &Manifest,
) -> Result<Option<Vec<Entry>>> {
    let spec = metadata.partition_fields(manifest.spec).iter();
    let columns =
        Vec::from_iter(spec.map(|it| it.source_id.filter(|_| it.transform == "identity")));
    let inherited = manifest.sequence;
    let entry = move |record: &Value| {
        let file = field(record, "data_file");
        let (content, format) =
            (number(file, "content").unwrap_or(0), text(file, "file_format")?.to_lowercase());
        match (number(record, "status"), content, &format[..]) {
            (Some(2), ..) => return Ok(None),
            (_, 2, _) => return Err(unsupported("equality deletes")),
            (_, _, "puffin") => return Err(unsupported("deletion vectors of Iceberg's format 3")),
            _ if *field(file, "key_metadata") != Value::Null => {
                return Err(unsupported("encryption"));
            }
            (_, 0 | 1, "parquet") => {}
            _ => return Err(unsupported(format_args!("files in the format {format:?}"))),
        }
        let values = columns.iter().zip(fields(field(file, "partition")));
        Ok(Some(Entry {
            location: text(file, "file_path")?.to_owned(),
            is_deletes: content == 1,
            sequence: number(record, "sequence_number").unwrap_or(inherited),
            rows: number(file, "record_count").unwrap_or(0).cast_unsigned(),
            partition: values
                .filter_map(|(&id, (_, value))| Some((id?, plain(value).clone())))
                .collect(),
        }))
    };
    read(paths, &manifest.path, entry).await
}

impl Entry {
    /// By the identities of these `columns`.
    pub fn partition(&self, columns: &[SourceField]) -> Vec<(String, ScalarValue)> {
        let typed = |(id, value): &(i64, Value)| {
            let column = columns.iter().find(|it| it.field_id.map(i64::from) == Some(*id))?;
            Some((column.identity.clone(), scalar(value, &column.shape)?))
        };
        self.partition.iter().filter_map(typed).collect()
    }
}

/// It casts to the column's type.
fn scalar(value: &Value, shape: &Shape) -> Option<ScalarValue> {
    Some(match (value.clone(), shape) {
        (Value::Boolean(flag), _) => flag.into(),
        (Value::Int(number) | Value::Date(number), _) => number.into(),
        (Value::Long(number) | Value::TimeMicros(number), _) => number.into(),
        (Value::TimestampMicros(time) | Value::LocalTimestampMicros(time), _) => time.into(),
        (Value::TimestampNanos(time) | Value::LocalTimestampNanos(time), _) => time.into(),
        (Value::Float(number), _) => number.into(),
        (Value::Double(number), _) => number.into(),
        (Value::String(text), _) => text.into(),
        (Value::Uuid(uuid), _) => ScalarValue::Binary(Some(uuid.as_bytes().into())),
        (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => ScalarValue::Binary(Some(bytes)),
        (Value::Decimal(decimal), &Shape::Leaf(DataType::Decimal128(precision, scale))) => {
            let bytes = Vec::<u8>::try_from(decimal).ok()?;
            let sign = -i128::from(*bytes.first()? >> 7);
            let number = bytes.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte));
            ScalarValue::Decimal128(Some(number), precision, scale)
        }
        _ => return None,
    })
}

/// By the locations of their data files.
pub async fn deletes(paths: &Paths, location: &str) -> Result<Option<HashMap<String, Positions>>> {
    let path = paths.of(location)?;
    let Some(size) = paths.place.size(&path).await? else {
        return Ok(None);
    };
    let damaged = || Error::bad_input("it has no position deletes");
    let read = async {
        let file = ParquetFile::open(&paths.place, &path, size).await?;
        let columns = ["file_path", "pos"]
            .iter()
            .filter_map(|name| Some(file.fields().find(name)?.0))
            .collect();
        let (mut batches, mut all) = (file.read(columns, |_, batch| Ok(batch))?, HashMap::new());
        while let Some(batch) = batches.try_next().await? {
            let files = batch.column_by_name("file_path").and_then(|it| it.as_string_opt::<i32>());
            let rows =
                batch.column_by_name("pos").and_then(|it| it.as_primitive_opt::<Int64Type>());
            for (file, row) in files.ok_or_else(damaged)?.iter().zip(rows.ok_or_else(damaged)?) {
                let (file, row) =
                    file.zip(row.and_then(|it| it.try_into().ok())).ok_or_else(damaged)?;
                match all.get_mut(file) {
                    Some(rows) => _ = Positions::insert(rows, row),
                    None => _ = all.insert(file.to_owned(), Positions::from_iter([row])),
                }
            }
        }
        Ok::<_, Error>(Some(all))
    };
    read.await.map_err(|error| error.within(format_args!("the file {path}")))
}
