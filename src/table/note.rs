//! What a handle says about its commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::AppendableTable;
use crate::error::{Error, Result};
use crate::ledger::{Body, Idempotency, MAIN, Operation, check_limits};

#[derive(Clone, Debug, Default)]
pub struct Note {
    pub author: Option<String>,
    pub message: Option<String>,
    pub metadata: BTreeMap<String, String>,
    /// Set only for the one commit of a statement.
    pub once: Option<Idempotency>,
}

impl Note {
    pub fn on(&self, body: Body) -> Body {
        let Self { author, message, metadata, once } = self.clone();
        let idempotency = once.map(Box::new).or_else(|| body.idempotency.clone());
        Body { author, message, metadata, idempotency, ..body }
    }
}

impl AppendableTable {
    /// A clone whose commits carry this message.
    pub fn with_message(&self, message: impl Into<String>) -> Self {
        self.noting(|note| note.message = Some(message.into()))
    }

    /// A clone whose commits name this author.
    pub fn with_author(&self, author: impl Into<String>) -> Self {
        self.noting(|note| note.author = Some(author.into()))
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
        self.noting(|note| drop(note.metadata.insert(key.into(), value.into())))
    }

    pub(super) fn noting(&self, change: impl FnOnce(&mut Note)) -> Self {
        let mut table = self.clone();
        change(Arc::make_mut(&mut table.note));
        table
    }

    /// Refuses a note that a commit would, before any file is written.
    pub(super) fn check_note(&self) -> Result<()> {
        check_limits(&self.note.on(Body::draft(Operation::Append, MAIN))).map_err(Error::bad_input)
    }
}
