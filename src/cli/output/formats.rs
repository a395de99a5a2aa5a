//! Turns one result's batches into the bytes of a format.

use std::mem::take;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::datatypes::SchemaRef;
use ledgerlake::arrow::ipc::writer::StreamWriter;
use ledgerlake::arrow::json::writer::{JsonArray, LineDelimited, Writer};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::grid::Grid;
use super::{json, text};
use crate::failure::Outcome;
use crate::terminal::escape::harmless;

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Each encodes into memory, so that a failed write is always a plain I/O error.
pub enum Encoder {
    Table(Grid),
    /// The header waits for the first rows, so that a refusal prints nothing.
    Csv {
        pending: Vec<u8>,
        escapes_formulas: bool,
    },
    Json(Writer<Vec<u8>, JsonArray>),
    Jsonl(Writer<Vec<u8>, LineDelimited>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Encoder {
    pub fn new(format: Format, schema: &SchemaRef, escapes_formulas: bool) -> Outcome<Self> {
        Ok(match format {
            Format::Table | Format::Duckdb => Self::Table(Grid::new(
                schema.fields().iter().map(|field| harmless(field.name()).into()).collect(),
            )),
            Format::Csv => {
                Self::Csv { pending: text::csv_header(schema, escapes_formulas), escapes_formulas }
            }
            Format::Json => Self::Json(json::builder().build(Vec::new())),
            Format::Jsonl => Self::Jsonl(json::builder().build(Vec::new())),
            Format::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
                    .build();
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
            Self::Table(grid) => {
                let mut ready = String::new();
                text::for_table(batch)?.for_each(|row| grid.push(row, &mut ready));
                ready.into_bytes()
            }
            Self::Csv { pending, escapes_formulas } => {
                text::csv_rows(batch, *escapes_formulas, pending).map(|()| take(pending))?
            }
            Self::Json(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
            Self::Jsonl(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
            Self::Parquet(writer) => writer.write(batch).map(|()| take(writer.inner_mut()))?,
            Self::Arrow(writer) => writer.write(batch).map(|()| take(writer.get_mut()))?,
        })
    }

    pub fn finish(self) -> Outcome<Vec<u8>> {
        Ok(match self {
            Self::Table(grid) => grid.finish().into_bytes(),
            Self::Csv { pending, .. } => pending,
            Self::Json(mut writer) => {
                writer.finish().map(|()| [&writer.into_inner()[..], b"\n"].concat())?
            }
            Self::Jsonl(writer) => writer.into_inner(),
            Self::Parquet(writer) => writer.into_inner()?,
            Self::Arrow(writer) => writer.into_inner()?,
        })
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    /// With a header row
    Csv,
    /// An array of objects
    Json,
    /// An object on each line
    Jsonl,
    Parquet,
    /// An Arrow IPC stream
    Arrow,
    /// A read_parquet call for DuckDB
    Duckdb,
}

/// Takes the formats of rows, and with `has_duckdb` the one that only `segments` has.
pub fn format_parser(has_duckdb: bool) -> impl TypedValueParser<Value = Format> {
    let formats =
        Format::value_variants().iter().filter(|&&format| has_duckdb || format != Format::Duckdb);
    PossibleValuesParser::new(formats.filter_map(Format::to_possible_value))
        .try_map(|name| Format::from_str(&name, true))
}
