//! What an append takes.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use ledgerlake_core::digest::{Digest, Fingerprint};
use ledgerlake_core::event::{InputInfo, Operation};

use super::upsert::UpsertOptions;
use crate::error::{Error, Result};
use crate::read::Filter;

/// Rows to append. A batch, a `Vec` of batches and a DataFusion stream convert to it.
///
/// ```
/// use ledgerlake::arrow::array::{RecordBatchIterator, record_batch};
/// use ledgerlake::{AppendableTable, Location, Rows};
/// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let batch = record_batch!(("id", Int64, [1, 2]))?;
/// let reader = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
///
/// let table = AppendableTable::builder(Location::memory()).open_or_new().await?;
/// assert_eq!(table.append(Rows::from_reader(reader)).await?.added_records, 2);
/// # Ok(()) }
/// ```
pub struct Rows {
    /// Unknown for an empty `Vec`.
    pub(super) schema: Option<SchemaRef>,
    pub(super) batches: BoxStream<'static, Result<RecordBatch>>,
    pub(super) add_columns: bool,
    pub(super) strict: bool,
    pub(super) allow_empty: bool,
    pub(super) allow_missing_columns: bool,
    pub(super) key: Option<String>,
    /// What stands for the rows beside the key, if that isn't their own digest.
    pub(super) input: Option<Fingerprint>,
    pub(super) inputs: InputList,
    pub(super) replaced: Option<Replaced>,
    /// Set if the rows were read from the table itself, as of this event.
    pub(super) read_at: Option<u64>,
    /// When they were first asked for.
    pub(crate) began: Instant,
}

/// The rows that make way.
#[derive(Clone, Debug)]
pub enum Replaced {
    All,
    Where(Filter),
    SameKeys(UpsertOptions),
}

impl Replaced {
    pub fn operation(&self) -> Operation {
        if let Self::SameKeys(_) = self { Operation::Upsert } else { Operation::Overwrite }
    }

    /// What turns the digest of the rows into that for an idempotency key.
    pub fn qualifier(&self) -> Result<impl Fn(Fingerprint) -> Fingerprint + use<>> {
        let filter = match self {
            Self::All => String::new(),
            Self::Where(filter) => filter.text()?,
            Self::SameKeys(options) if options.delete_missing => {
                "upsert --delete-missing".to_owned()
            }
            Self::SameKeys(_) => "upsert".to_owned(),
        };
        Ok(move |rows: Fingerprint| Fingerprint {
            sha256: Digest::of(format!("{}\n{filter}", rows.sha256).as_bytes()),
            bytes: rows.bytes + filter.len() as u64,
        })
    }
}

/// The files that rows came from. It is complete once the rows have been read.
#[derive(Clone, Debug, Default)]
pub struct InputList(Arc<Mutex<Vec<InputInfo>>>);

impl InputList {
    pub fn lock(&self) -> MutexGuard<'_, Vec<InputInfo>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Rows {
    /// Rows from a stream of batches. An error in it ends the append with nothing committed.
    ///
    /// ```
    /// use ledgerlake::{Error, Rows, futures};
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// let batch = record_batch!(("qty", Int64, [50, 70]))?;
    /// let batches = futures::stream::iter([Ok::<_, Error>(batch.clone()), Ok(batch.clone())]);
    /// let event = trades.append(Rows::from_stream(batch.schema(), batches)).await?;
    /// assert_eq!(event.added_records, 4);
    /// # Ok(()) }
    /// ```
    pub fn from_stream<E: Into<Error> + 'static>(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static,
    ) -> Self {
        Self::new(Some(schema), batches.map_err(Into::into).boxed())
    }

    fn new(schema: Option<SchemaRef>, batches: BoxStream<'static, Result<RecordBatch>>) -> Self {
        let inputs = InputList::default();
        Self {
            schema,
            batches,
            add_columns: false,
            strict: false,
            allow_empty: false,
            allow_missing_columns: false,
            key: None,
            input: None,
            inputs,
            replaced: None,
            read_at: None,
            began: Instant::now(),
        }
    }

    pub(crate) fn replacing(self, replaced: Option<Replaced>) -> Self {
        Self { replaced, ..self }
    }

    pub(crate) fn read_at(self, read_at: Option<u64>) -> Self {
        Self { read_at, ..self }
    }

    /// Makes the append safe to repeat, as after a crash or an unknown outcome.
    ///
    /// A key is for the whole table, and for ever. If an event has it already, the append
    /// writes nothing and returns that event, marked as a [`Repeat`](crate::Repeat). The
    /// rows must then be the same, though in any batches; others are a conflict. Once a
    /// segment of that event is reclaimed, only their size can be compared.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location, Rows};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let batch = record_batch!(("id", Int64, [1, 2]))?;
    /// let monday = || Rows::from(batch.clone()).idempotency_key("2026-03-02");
    ///
    /// let table = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// let (first, second) = (table.append(monday()).await?, table.append(monday()).await?);
    /// assert_eq!((first.event, second.event), (0, 0));
    /// assert!(second.repeat.is_some());
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub(crate) fn of_files(self, inputs: InputList, keyed: Option<(String, Fingerprint)>) -> Self {
        let (key, input) = keyed.unzip();
        Self { key, input, inputs, ..self }
    }

    /// Whether to add the columns and struct fields that the table lacks, instead of
    /// refusing them. They are added by the same event as the rows.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// # trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// let wider = record_batch!(("qty", Int64, [70]), ("sym", Utf8, ["AAPL"]))?;
    /// let event = trades.append(ledgerlake::Rows::from(wider).add_columns(true)).await?;
    /// assert_eq!(trades.schema(event.event).await?.field(1).name(), "sym");
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn add_columns(self, add_columns: bool) -> Self {
        Self { add_columns, ..self }
    }

    /// Whether an append refuses to have no rows, or rows that lack one of the table's columns.
    /// [`replace_where`](crate::AppendableTable::replace_where) and an upsert do so unless it is allowed.
    ///
    /// ```
    /// use ledgerlake::Rows;
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("day", Int64, [1]), ("qty", Int64, [50]))?).await?;
    /// let days = record_batch!(("day", Int64, [1]))?;
    /// assert!(trades.append(Rows::from(days.clone()).strict(true)).await.is_err());
    ///
    /// trades.replace_where("day = 1", Rows::from(days).allow_missing_columns(true)).await?;
    /// trades.replace_where("day = 1", Rows::from(vec![]).allow_empty(true)).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Whether rows may be replaced by none. [`strict`](Self::strict) has an example.
    #[must_use]
    pub fn allow_empty(self, allow_empty: bool) -> Self {
        Self { allow_empty, ..self }
    }

    /// Whether rows that lack a column may replace others. [`strict`](Self::strict) has an example.
    #[must_use]
    pub fn allow_missing_columns(self, allow_missing_columns: bool) -> Self {
        Self { allow_missing_columns, ..self }
    }

    /// Rows from a reader that may block. It is called away from the async threads.
    pub fn from_reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        let schema = reader.schema();
        let stream = futures::stream::try_unfold(reader, |mut reader| async {
            let next =
                move || Ok::<_, Error>(reader.next().transpose()?.map(|batch| (batch, reader)));
            tokio::task::spawn_blocking(next).await?
        });
        Self::from_stream(schema, stream)
    }
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}

impl From<Vec<RecordBatch>> for Rows {
    fn from(batches: Vec<RecordBatch>) -> Self {
        let schema = batches.first().map(RecordBatch::schema);
        Self::new(schema, futures::stream::iter(batches).map(Ok).boxed())
    }
}

impl From<SendableRecordBatchStream> for Rows {
    fn from(stream: SendableRecordBatchStream) -> Self {
        Self::from_stream(stream.schema(), stream)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).finish_non_exhaustive()
    }
}
