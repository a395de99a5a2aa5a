//! What a table asks of the place that it lives in, beyond plain gets, puts and deletes.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use object_store::ObjectStore;

use crate::error::{Error, ErrorKind, Result};

/// What came of a put-if-absent.
pub enum Claim {
    /// The object is durable.
    Won,
    /// Another writer has that name.
    Lost,
    /// It may have been made, or may yet be.
    Unknown(Error),
}

/// What a store that honours put-if-absent showed of its clock.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub store_time: DateTime<Utc>,
    /// About when it was that time.
    pub taken: Instant,
}

/// How a kind of place is best used.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub parts_in_flight: usize,
    /// Whether a write takes long after its last byte, as a disk's sync does, so that it pays to
    /// begin before the commit is ready. Where requests take long instead, it pays to wait.
    pub writes_ahead: bool,
    /// Whether exports are written to such a store, so that opening a table looks for one.
    pub may_be_export: bool,
    /// Whether each request takes long, so that scans fetch ahead.
    pub is_remote: bool,
}

/// It prints as other tools would name its root.
#[async_trait]
pub trait Backend: fmt::Display + Send + Sync {
    fn objects(&self) -> &dyn ObjectStore;

    /// The same, for another crate to hold. A table's folder has no need of that.
    #[cfg(any(feature = "delta", feature = "iceberg"))]
    fn shared(&self) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    /// Every error of the objects comes through here, so that none shows a secret.
    fn failure(&self, error: object_store::Error) -> Error;

    fn tuning(&self) -> Tuning;

    /// How other tools name the object at `path`.
    fn full_path(&self, path: &str) -> String;

    /// Its root with a slash at the end, spelled the same however it was reached.
    fn real_root(&self) -> String {
        self.full_path("")
    }

    /// The name under which another process finds it. An embedder's own store has none.
    fn url(&self) -> Option<String>;

    /// The place one level down. `None` if the name would lead anywhere else.
    fn child(&self, name: &str) -> Option<Arc<dyn Backend>>;

    async fn children(&self) -> Result<Vec<String>>;

    /// The paths under `prefix` that sort after `after`, in any order.
    async fn names(&self, prefix: &'static str, after: Option<String>) -> Result<Vec<String>>;

    /// The paths under `prefix` of the temporary files that writers have left.
    async fn staged(&self, _prefix: &'static str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Creates an object unless it exists, once `ready` has succeeded. After an error, it was not
    /// and won't be created. The bytes must be unlike any other writer's, since a put that failed
    /// may have landed all the same, and is then read back.
    async fn put_if_absent(
        &self,
        path: &str,
        bytes: Bytes,
        ready: BoxFuture<'_, Result<()>>,
    ) -> Result<Claim>;

    /// Makes sure that an object from [`put_if_absent`](Self::put_if_absent) is durable, whoever
    /// wrote it.
    async fn settle(&self, _path: &str) -> Result<()> {
        Ok(())
    }

    /// Makes the place itself durable, before a table's first event.
    async fn settle_root(&self) -> Result<()> {
        Ok(())
    }

    /// Creates the object at `path` twice, and gives `None` unless the second try fails. `leave`
    /// is called if the object is still to be deleted.
    async fn probe(&self, path: &str, leave: &(dyn Fn() + Sync)) -> Result<Option<Probe>>;

    /// The same place for a thread that may block, if blocking is quicker than awaiting.
    fn blocking(&self) -> Option<Arc<dyn Backend>> {
        None
    }
}

pub fn unfit(place: &dyn fmt::Display, why: &str) -> Error {
    Error::new(
        ErrorKind::Other,
        format!(
            "can't write to {place}: without put-if-absent, one writer could erase \
             another's commit, and {why}; the table can still be read there"
        ),
    )
}

/// Whether the object has these bytes. `None` if there is none.
pub async fn content_matches(
    objects: &dyn ObjectStore,
    path: &object_store::path::Path,
    bytes: &Bytes,
) -> object_store::Result<Option<bool>> {
    match objects.get_opts(path, Default::default()).await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Ok(found) if found.meta.size != bytes.len() as u64 => Ok(Some(false)),
        found => Ok(Some(found?.bytes().await? == *bytes)),
    }
}
