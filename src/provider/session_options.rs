//! What a session says about its reads and writes: the settings under `ledgerlake.`.

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};
use ledgerlake_core::digest::Fingerprint;
use ledgerlake_core::event::{CommitInfo, Idempotency};

use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::transaction::idempotent;
use std::collections::BTreeMap;
use std::sync::Arc;

extensions_options! {
    /// Empty text stands for none.
    pub struct SessionOptions {
        /// The message for this session's commits
        pub message: String, default = String::new()
        /// The author to name in this session's commits
        pub author: String, default = String::new()
        /// Keys and values to keep there, as a JSON object.
        pub metadata: String, default = String::new()
        /// A statement that writes runs only if no event has this key
        pub idempotency_key: String, default = String::new()
        /// Whether COPY to CSV puts ' before text that a spreadsheet would run as a formula
        pub escape_formulas: bool, default = true
        /// Whether a read of the past takes what erasures have left, instead of being refused
        pub without_erased: bool, default = false
    }
}

impl ConfigExtension for SessionOptions {
    const PREFIX: &'static str = "ledgerlake";
}

fn given(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

impl SessionOptions {
    pub fn of(options: &ConfigOptions) -> Self {
        options.extensions.get::<Self>().cloned().unwrap_or_default()
    }

    pub fn is_without_erased(options: &ConfigOptions) -> bool {
        options.extensions.get::<Self>().is_some_and(|own| own.without_erased)
    }

    /// Puts its notes into an event's record.
    pub fn note(&self, info: &mut CommitInfo) -> Result<()> {
        info.message = given(&self.message).map(str::to_owned).or(info.message.take());
        info.author = given(&self.author).map(str::to_owned).or(info.author.take());
        let metadata = given(&self.metadata).map(serde_json::from_str::<BTreeMap<String, String>>);
        let wrong = |_| Error::bad_input(r#"ledgerlake.metadata takes JSON such as {"job": "7"}"#);
        info.metadata.extend(metadata.transpose().map_err(wrong)?.unwrap_or_default());
        Ok(())
    }

    /// Does a statement's `work` on a handle with these notes, unless it has been done under this key.
    pub async fn run<F: Future<Output = Result<Option<EventInfo>>>>(
        &self,
        table: &TableContext,
        statement: Option<Fingerprint>,
        work: impl FnOnce(TableContext) -> F,
    ) -> Result<Option<EventInfo>> {
        let mut table = table.clone();
        self.note(Arc::make_mut(&mut table.info))?;
        let key = given(&self.idempotency_key).zip(statement);
        let key = key.map(|(key, digest)| Idempotency::new(key.to_owned(), digest));
        let done = idempotent(&table, key, work).await?;
        if let Some(EventInfo { event, repeat: Some(repeat), .. }) = &done {
            tracing::info!("event {event} already ran this statement; nothing was written");
            repeat.undone_by.inspect(|undone| tracing::warn!("event {undone} has undone it since"));
        }
        Ok(done)
    }
}
