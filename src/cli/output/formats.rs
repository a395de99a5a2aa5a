//! Turns one result's batches into the bytes of a format.

use std::mem::take;

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::datatypes::SchemaRef;
use ledgerlake::arrow::ipc::writer::StreamWriter;
use ledgerlake::arrow::json::writer::{JsonArray, LineDelimited, Writer};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{Format, json, text};
use crate::failure::Outcome;

/// Each encodes into memory, so that a failed write is always a plain I/O error.
pub enum Encoder {
    /// Column widths depend on every row.
    Table(Vec<RecordBatch>),
    /// The header waits for the first rows, so that a refusal prints nothing.
    Csv(Vec<u8>),
    Json(Writer<Vec<u8>, JsonArray>),
    Jsonl(Writer<Vec<u8>, LineDelimited>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Encoder {
    pub fn new(format: Format, schema: &SchemaRef) -> Outcome<Self> {
        Ok(match format {
            Format::Table => Self::Table(Vec::new()),
            Format::Csv => Self::Csv(text::csv_header(schema)),
            Format::Json => Self::Json(json::builder().build(Vec::new())),
            Format::Jsonl => Self::Jsonl(json::builder().build(Vec::new())),
            Format::Parquet => {
                let properties =
                    WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                Self::Parquet(Box::new(ArrowWriter::try_new(
                    Vec::new(),
                    schema.clone(),
                    Some(properties),
                )?))
            }
            Format::Arrow => Self::Arrow(Box::new(StreamWriter::try_new(Vec::new(), schema)?)),
        })
    }

    /// Returns the bytes that are ready.
    pub fn encode(&mut self, batch: &RecordBatch) -> Outcome<Vec<u8>> {
        Ok(match self {
            Self::Table(batches) => {
                batches.push(text::for_table(batch)?);
                Vec::new()
            }
            Self::Csv(pending) => text::csv_rows(batch, pending).map(|()| take(pending))?,
            Self::Json(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
            Self::Jsonl(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
            Self::Parquet(writer) => writer.write(batch).map(|()| take(writer.inner_mut()))?,
            Self::Arrow(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
        })
    }

    pub fn finish(self, schema: &SchemaRef) -> Outcome<Vec<u8>> {
        Ok(match self {
            Self::Table(batches) => text::table(schema, &batches)?.into_bytes(),
            Self::Csv(pending) => pending,
            Self::Json(mut writer) => {
                writer.finish().map(|()| [&writer.into_inner()[..], b"\n"].concat())?
            }
            Self::Jsonl(writer) => writer.into_inner(),
            Self::Parquet(writer) => writer.into_inner()?,
            Self::Arrow(writer) => writer.into_inner()?,
        })
    }
}
