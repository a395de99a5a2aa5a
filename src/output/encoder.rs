//! Turns one result's batches into the bytes of a format.

use std::collections::HashSet;
use std::mem::take;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use arrow::json::writer::{JsonArray, LineDelimited, Writer};
use datafusion::common::DFSchema;

use super::escape::harmless;
use super::grid::Grid;
use super::parquet_file::ParquetFile;
use super::{json, text};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Table,
    Csv,
    Json,
    Jsonl,
    Parquet,
    Arrow,
}

impl Format {
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match &*extension.to_lowercase() {
            "txt" | "log" | "out" | "md" => Self::Table,
            "csv" => Self::Csv,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::Jsonl,
            "parquet" | "pq" => Self::Parquet,
            "arrow" | "arrows" => Self::Arrow,
            _ => return None,
        })
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Table => "txt",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Jsonl => "jsonl",
            Self::Parquet => "parquet",
            Self::Arrow => "arrow",
        }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Table { "table" } else { self.extension() }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let format = Self::of_extension(if name == "table" { "txt" } else { name });
        format.ok_or_else(|| Error::bad_input(format!("{name:?} is no format of results")))
    }
}

/// It encodes into memory, so that a failed write is always a plain I/O error.
pub struct Encoder {
    state: State,
    schema: SchemaRef,
}

impl std::fmt::Debug for Encoder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}

enum State {
    Table(Grid),
    /// The header waits for the first rows, so that a refusal prints nothing.
    Csv {
        pending: Vec<u8>,
        escapes_formulas: bool,
    },
    Json(Writer<Vec<u8>, JsonArray>),
    Jsonl(Writer<Vec<u8>, LineDelimited>),
    Parquet(Box<ParquetFile>),
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Encoder {
    pub fn new(format: Format, schema: &SchemaRef, escapes_formulas: bool) -> Result<Self> {
        let state = match format {
            Format::Table => State::Table(Grid::new(
                schema.fields().iter().map(|field| harmless(field.name()).into()).collect(),
            )),
            Format::Csv => {
                State::Csv { pending: text::csv_header(schema, escapes_formulas), escapes_formulas }
            }
            Format::Json => State::Json(json::builder().build(Vec::new())),
            Format::Jsonl => State::Jsonl(json::builder().build(Vec::new())),
            Format::Parquet => State::Parquet(Box::new(ParquetFile::new(schema)?)),
            Format::Arrow => State::Arrow(Box::new(StreamWriter::try_new(Vec::new(), schema)?)),
        };
        Ok(Self { state, schema: schema.clone() })
    }

    /// For rows that go on from another result's.
    pub fn skip_header(&mut self) {
        if let State::Csv { pending, .. } = &mut self.state {
            pending.clear();
        }
    }

    /// Returns the bytes that are ready.
    pub fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let batch = &renamed(batch, &self.schema)?;
        Ok(match &mut self.state {
            State::Table(grid) => {
                let mut ready = String::new();
                text::for_table(batch)?.for_each(|row| grid.push(row, &mut ready));
                ready.into_bytes()
            }
            State::Csv { pending, escapes_formulas } => {
                text::csv_rows(batch, *escapes_formulas, pending).map(|()| take(pending))?
            }
            State::Json(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
            State::Jsonl(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
            State::Parquet(file) => file.write(batch)?,
            State::Arrow(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
        })
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(match self.state {
            State::Table(grid) => grid.finish().into_bytes(),
            State::Csv { pending, .. } => pending,
            State::Json(mut writer) => {
                writer.finish().map(|()| [&writer.into_inner()[..], b"\n"].concat())?
            }
            State::Jsonl(writer) => writer.into_inner(),
            State::Parquet(file) => file.finish()?,
            State::Arrow(writer) => writer.into_inner()?,
        })
    }
}

pub fn renamed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?)
}

/// The result's schema, with `a.id` and `b.id` where a join gives `id` twice.
/// A JSON object or a Parquet file would otherwise lose one of them.
pub fn unique_names(planned: &DFSchema, result: &Schema) -> SchemaRef {
    let mut seen = HashSet::new();
    let repeated: HashSet<_> = result
        .fields()
        .iter()
        .map(|field| field.name())
        .filter(|&name| !seen.insert(name))
        .collect();
    let fields =
        result.fields().iter().zip(planned.iter()).map(|(field, (table, _))| match table {
            Some(table) if repeated.contains(field.name()) => {
                Field::clone(field).with_name(format!("{table}.{}", field.name()))
            }
            _ => Field::clone(field),
        });
    Arc::new(Schema::new(fields.collect::<Fields>()))
}
