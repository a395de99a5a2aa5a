//! Users' CSV, JSON, Parquet and Arrow files as Arrow batches.
//!
//! A value that is misread would be certified for ever. So the files are first surveyed,
//! which gives a plan: their columns, and how each file spells its values. Then they are
//! loaded by that plan, and a value goes into a column only if nothing of it is lost.
//!
//! Reading a large text file twice would double its cost. The first plan therefore rests on
//! its first rows, and the load surveys the others as it goes. Only if they lead to another
//! plan, or to an error, is everything surveyed, and loaded again. The outcome is the same.

mod attempts;
mod columns;
mod csv;
mod encoding;
mod files;
mod format;
mod input;
mod ipc;
mod json;
mod load;
mod names;
mod notes;
mod options;
mod parquet;
mod plan;
mod precedent;
mod reading;
mod rules;
mod seen;
mod values;

use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

pub use format::FileFormat;
pub use options::{DateOrder, DecimalMark, ImportOptions};

use crate::error::{Error, ErrorKind, Result};
use crate::foreign::without_panic;
use crate::history::Point;
use crate::ledger::InputInfo;
use crate::table::{AppendableTable, EventInfo, Filter, Replaced};
use attempts::{Import, Started};

const BATCH_ROWS: usize = 8192;
/// A batch ends early once it is this large, or has this many cells.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_CELLS: usize = 1 << 20;

/// A row is held in memory whole, in arrays with 32-bit offsets.
const MAX_ROW_BYTES: usize = 1 << 30;

/// Gives the next batch, or `None` at the end.
type Batches = Box<dyn FnMut() -> Result<Option<RecordBatch>> + Send>;

/// What [`AppendableTable::append_files`] would do.
///
/// ```
/// use ledgerlake::{AppendableTable, ImportOptions, Location};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
/// let preview = trades.preview_files(None, ["examples/january.csv"], ImportOptions::new()).await?;
/// assert_eq!((preview.schema.fields().len(), trades.head()), (3, None));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// The columns that the table would then have.
    pub schema: SchemaRef,
    /// The files, as the event would record them.
    pub inputs: Vec<InputInfo>,
    /// How many of the table's rows would make way.
    pub replaced_records: u64,
    /// The event that already has the idempotency key. Nothing would then be written.
    pub original: Option<EventInfo>,
}

impl AppendableTable {
    /// Appends the rows of all the files and folders as one event, which records each file's
    /// name, SHA-256 and rows. The path `-` is standard input.
    ///
    /// Text is parsed by the table's types. New columns get those of a Parquet or Arrow file
    /// that has them, or else the types that hold all of their text unchanged. Whatever was
    /// passed over or assumed is told through `tracing`, at the level `INFO`.
    ///
    /// ```
    /// use ledgerlake::{AppendableTable, ImportOptions, Location};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// let event = trades.append_files(["examples/january.csv"], ImportOptions::new()).await?;
    /// assert_eq!((&*event.inputs[0].name, event.inputs[0].rows), ("january.csv", 3));
    /// # Ok(()) }
    /// ```
    pub async fn append_files(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
    ) -> Result<EventInfo> {
        let event = commit(Import::start(self, paths, options, None).await?).await?;
        event.ok_or_else(|| Error::new(ErrorKind::Other, "an append made no event"))
    }

    /// Like [`replace_where`](Self::replace_where), with rows as for [`append_files`](Self::append_files).
    ///
    /// ```
    /// use ledgerlake::ImportOptions;
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// let january = ["examples/january.csv"];
    /// trades.append_files(january, ImportOptions::new()).await?;
    /// let event = trades.replace_where_with_files("id <= 3", january, ImportOptions::new()).await?;
    /// assert_eq!(event.and_then(|event| event.total_records), Some(3));
    /// # Ok(()) }
    /// ```
    pub async fn replace_where_with_files(
        &self,
        filter: impl Into<Filter>,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
    ) -> Result<Option<EventInfo>> {
        let replaced = Some(Replaced::Where(filter.into()));
        commit(Import::start(self, paths, options, replaced).await?).await
    }

    /// Reads all the files as [`append_files`](Self::append_files) would, or given a filter as
    /// [`replace_where_with_files`](Self::replace_where_with_files) would, and writes nothing.
    pub async fn preview_files(
        &self,
        replacing: Option<Filter>,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
    ) -> Result<Preview> {
        let import = Import::start(self, paths, options, replacing.map(Replaced::Where));
        Ok(match import.await? {
            Started::Repeat(original) => Preview {
                schema: self.schema(Point::Latest)?,
                inputs: original.inputs.clone(),
                replaced_records: 0,
                original: Some(*original),
            },
            Started::New(import) => {
                let (load, _, replaced_records) = import.run(false).await?;
                let (schema, inputs) =
                    (load.plan.schema.declared().clone(), load.read.lock().clone());
                Preview { schema, inputs, replaced_records, original: None }
            }
        })
    }
}

async fn commit(import: Started<'_>) -> Result<Option<EventInfo>> {
    match import {
        Started::Repeat(original) => Ok(Some(*original)),
        Started::New(import) => Ok(import.run(true).await?.1),
    }
}

fn batch_rows(columns: usize) -> usize {
    (BATCH_CELLS / columns.max(1)).clamp(1, BATCH_ROWS)
}

fn at_line(line: u64, error: Error) -> Error {
    error.within(format_args!("line {line}"))
}

fn row_too_long() -> Error {
    Error::bad_input(format!(
        "the row is longer than {MAX_ROW_BYTES} bytes, or a quote in it is never closed"
    ))
}

/// Parquet's and Arrow's decoders trust parts of their input, and panic on some damaged files.
fn decoding<T, E: Into<Error>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match without_panic(decode) {
        Ok(result) => result.map_err(|error| Error::bad_input(error.into().to_string())),
        Err(_) => Err(Error::bad_input("it is damaged")),
    }
}
