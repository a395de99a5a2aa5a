//! The values of `--format`.

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ledgerlake::output;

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

impl Format {
    pub fn of_rows(self) -> output::Format {
        match self {
            Self::Table | Self::Duckdb => output::Format::Table,
            Self::Csv => output::Format::Csv,
            Self::Json => output::Format::Json,
            Self::Jsonl => output::Format::Jsonl,
            Self::Parquet => output::Format::Parquet,
            Self::Arrow => output::Format::Arrow,
        }
    }
}
