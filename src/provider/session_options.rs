//! What a session says about its writes: the settings under `ledgerlake.`.

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};
use ledgerlake_core::digest::Fingerprint;
use ledgerlake_core::event::Idempotency;

use crate::context::TableContext;
use crate::error::Result;
use crate::log::EventInfo;
use crate::transaction::idempotent;

extensions_options! {
    /// Empty text stands for none.
    pub struct SessionOptions {
        /// The message for this session's commits
        pub message: String, default = String::new()
        /// The author to name in this session's commits
        pub author: String, default = String::new()
        /// A statement that writes runs only if no event has this key
        pub idempotency_key: String, default = String::new()
        /// Whether COPY to CSV puts ' before text that a spreadsheet would run as a formula
        pub escape_formulas: bool, default = true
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

    /// Hands the message and the author to something that takes them.
    pub fn apply<T>(&self, to: T, message: fn(T, &str) -> T, author: fn(T, &str) -> T) -> T {
        let to = given(&self.message).into_iter().fold(to, message);
        given(&self.author).into_iter().fold(to, author)
    }

    /// Does a statement's `work` on a handle with these notes, unless it has been done under this key.
    pub async fn run<F: Future<Output = Result<Option<EventInfo>>>>(
        &self,
        table: &TableContext,
        statement: Option<Fingerprint>,
        work: impl FnOnce(TableContext) -> F,
    ) -> Result<Option<EventInfo>> {
        let table = table.with_info(|info| {
            info.message = given(&self.message).map(str::to_owned).or(info.message.take());
            info.author = given(&self.author).map(str::to_owned).or(info.author.take());
        });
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
