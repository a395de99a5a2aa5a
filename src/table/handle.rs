//! The handle itself: what it has seen, and what its clones say in their commits.

use std::fmt;

use crate::context::TableContext;
use crate::error::Result;

/// A handle on a table, bound to the events that it has seen.
///
/// Other writers' commits change nothing that it reads until [`reload`](Self::reload), except
/// that a time is always looked up among all events. Its own commit moves it to that commit.
/// Clones are cheap, and move together.
///
/// ```
/// use ledgerlake::arrow::array::record_batch;
/// use ledgerlake::{AppendableTable, Location, ScanOptions};
/// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let january = record_batch!(("qty", Int64, [50, 200]))?;
/// let february = record_batch!(("qty", Int64, [300]))?;
///
/// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
/// trades.append(january.clone()).await?;
/// trades.with_message("February").append(february).await?;
///
/// let (rows, stats) = trades.scan_as_of(0, ScanOptions::new()).await?.into_batches().await?;
/// assert_eq!(rows, [january]);
/// assert_eq!(stats.as_of_event, Some(0));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct AppendableTable {
    pub(crate) context: TableContext,
}

impl AppendableTable {
    pub(crate) fn of(context: TableContext) -> Self {
        Self { context }
    }

    /// Checks the events that others have committed, and moves to the newest.
    ///
    /// Refuses, and stays where it is, if the ledger no longer extends the one
    /// that this handle saw.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let place = Location::memory();
    /// let reader = AppendableTable::builder(&place).open_or_new().await?;
    /// let writer = AppendableTable::builder(&place).open_or_new().await?;
    /// writer.append(record_batch!(("qty", Int64, [50]))?).await?;
    ///
    /// assert_eq!(reader.head(), None);
    /// reader.reload().await?;
    /// assert_eq!(reader.head(), Some(0));
    /// # Ok(()) }
    /// ```
    pub async fn reload(&self) -> Result<()> {
        self.context.log().reload().await
    }

    /// The number of the newest event seen. `None` until a new table's first commit.
    pub fn head(&self) -> Option<u64> {
        self.context.head().ok()
    }

    /// Where the table lives, as other tools would name it.
    pub fn location(&self) -> String {
        self.context.store().to_string()
    }

    /// The branch that this handle writes to.
    pub fn branch(&self) -> &str {
        &self.context.branch
    }

    /// A clone that writes to this branch, and whose [`Point::Latest`](crate::Point::Latest) is its head.
    pub fn on_branch(&self, branch: &str) -> Self {
        Self::of(self.context.on_branch(branch))
    }

    /// A clone whose reads of the past take what [erasures](Self::erase) have left, or else are refused
    /// where they need more. Erased cells are then null, and erased rows are absent.
    pub fn without_erased(&self, without_erased: bool) -> Self {
        Self::of(self.context.without_erased(without_erased))
    }

    /// A clone whose commits carry this message.
    pub fn with_message(&self, message: impl Into<String>) -> Self {
        Self::of(self.context.with_info(|info| info.message = Some(message.into())))
    }

    /// A clone whose commits name this author.
    pub fn with_author(&self, author: impl Into<String>) -> Self {
        Self::of(self.context.with_info(|info| info.author = Some(author.into())))
    }

    /// A clone whose commits also carry this key and value.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// let loader = trades.with_author("nightly load").with_metadata("run", "412");
    /// let event = loader.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// assert_eq!((event.author.as_deref(), &*event.metadata["run"]), (Some("nightly load"), "412"));
    /// # Ok(()) }
    /// ```
    pub fn with_metadata(&self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self::of(self.context.with_info(|info| _ = info.metadata.insert(key.into(), value.into())))
    }
}

impl fmt::Debug for AppendableTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context.fmt(f)
    }
}
