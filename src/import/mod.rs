//! Users' CSV, JSON, Parquet and Arrow files as Arrow batches.
//!
//! A value that is misread would be certified for ever. So the files are first surveyed,
//! which gives a plan: their columns, and how each file spells its values. Then they are
//! loaded by that plan, and a value goes into a column only if nothing of it is lost.
//!
//! Reading a large text file twice would double its cost. The first plan therefore rests on
//! its first rows, and the load surveys the others as it goes. Only if they lead to another
//! plan, or to an error, is everything surveyed, and loaded again. The outcome is the same.

mod append;
mod batches;
mod columns;
mod csv;
mod decode;
mod encoding;
mod files;
mod format;
mod input;
mod ipc;
mod json;
mod load;
mod names;
mod notation;
mod notices;
mod observed_schema;
mod options;
mod parquet;
mod plan;
mod read_options;
mod recorded_settings;
mod relation;
mod values;

use std::path::Path;

use arrow::datatypes::SchemaRef;
use ledgerlake_core::event::InputInfo;

pub use format::FileFormat;
pub use notation::{DateOrder, DecimalMark};
pub use options::ImportOptions;
pub(crate) use relation::FileRows;
#[cfg(any(feature = "delta", feature = "iceberg"))]
pub(crate) use {
    batches::decoding,
    parquet::types::map_leaves,
    parquet::{fitting_rows, rows_in},
};

use crate::error::Result;
use crate::log::{EventInfo, Point};
use crate::ops::Replaced;
use crate::ops::upsert::UpsertOptions;
use crate::read::Filter;
use crate::table::AppendableTable;
use crate::transaction::expect_event;
use append::{Import, Started};
use ledgerlake_core::event::RowCounts;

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
    /// How many rows it would insert, update and delete.
    pub counts: RowCounts,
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
        expect_event(commit(Import::start(&self.context, paths, options, None).await?).await?)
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
        commit(Import::start(&self.context, paths, options, replaced).await?).await
    }

    /// Reads all the files as [`append_files`](Self::append_files) would, or given a filter as
    /// [`replace_where_with_files`](Self::replace_where_with_files) would, and writes nothing.
    pub async fn preview_files(
        &self,
        replacing: Option<Filter>,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
    ) -> Result<Preview> {
        self.preview(replacing.map(Replaced::Where), paths, options).await
    }

    /// Like [`upsert`](Self::upsert), with the rows of files that are read as by
    /// [`append_files`](Self::append_files).
    pub async fn upsert_files(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
        upsert: UpsertOptions,
    ) -> Result<EventInfo> {
        let replaced = Some(Replaced::SameKeys(upsert));
        expect_event(commit(Import::start(&self.context, paths, options, replaced).await?).await?)
    }

    /// Like [`preview_files`](Self::preview_files), for [`upsert_files`](Self::upsert_files).
    pub async fn preview_upsert_files(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
        upsert: UpsertOptions,
    ) -> Result<Preview> {
        self.preview(Some(Replaced::SameKeys(upsert)), paths, options).await
    }

    async fn preview(
        &self,
        replaced: Option<Replaced>,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
    ) -> Result<Preview> {
        Ok(match Import::start(&self.context, paths, options, replaced).await? {
            Started::Repeat(original) => Preview {
                schema: self.schema(Point::Latest).await?,
                inputs: original.inputs.clone(),
                replaced_records: 0,
                counts: RowCounts::default(),
                original: Some(*original),
            },
            Started::New(import) => {
                let (load, _, counts) = import.run(false).await?;
                let (schema, inputs) =
                    (load.files.plan.schema.declared().clone(), load.read.lock().clone());
                let replaced_records = counts.updated + counts.deleted;
                Preview { schema, inputs, replaced_records, counts, original: None }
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
