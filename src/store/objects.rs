//! The objects under one table's root.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, GetResultPayload, ObjectMeta, ObjectStoreExt};

use super::backend::{Backend, Claim, Probe, Tuning, unfit};
use super::temporary::probe_path;
use super::{folder, retry};
use crate::error::{Error, ErrorKind, Result, delete_code};

/// An expiry with no grace for stray files can delete a probe's object between its two puts.
const PROBES: usize = 3;

/// A missing object is `None`, not an error: only the caller knows whether it should have been there.
#[derive(Clone)]
pub struct Store {
    pub(super) backend: Arc<dyn Backend>,
    /// Whether its calls block the thread that makes them.
    pub(super) blocks: bool,
}

impl Store {
    pub(super) fn new(backend: impl Backend + 'static) -> Self {
        Self { backend: Arc::new(backend), blocks: false }
    }

    pub(super) fn failure(&self, error: object_store::Error) -> Error {
        self.backend.failure(error)
    }

    pub(super) fn found<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure(error)),
        }
    }

    pub fn tuning(&self) -> Tuning {
        self.backend.tuning()
    }

    /// See [`Backend::url`].
    pub fn url(&self) -> Option<String> {
        self.backend.url()
    }

    /// How other tools name the object at `path`.
    pub fn full_path(&self, path: &str) -> String {
        self.backend.full_path(path)
    }

    /// `None` for a name that would lead anywhere but one level down.
    pub fn child(&self, name: &str) -> Option<Self> {
        let is_one_part =
            !name.is_empty() && !name.contains(['/', '\\']) && Path::parse(name).is_ok();
        Some(Self { backend: self.backend.child(name).filter(|_| is_one_part)?, ..*self })
    }

    pub async fn children(&self) -> Result<Vec<String>> {
        self.backend.children().await
    }

    pub async fn head(&self, path: &str) -> Result<Option<ObjectMeta>> {
        self.found(self.backend.objects().head(&Path::from(path)).await)
    }

    pub async fn get(&self, path: &str) -> Result<Option<GetResult>> {
        self.get_part(path, None).await
    }

    pub async fn get_part(
        &self,
        path: &str,
        range: Option<Range<u64>>,
    ) -> Result<Option<GetResult>> {
        let options = GetOptions::new().with_range(range);
        let found =
            self.found(self.backend.objects().get_opts(&Path::from(path), options).await)?;
        Ok(found.map(|mut object| {
            if let GetResultPayload::Stream(pieces) = object.payload {
                let store = self.clone();
                let hide = move |error| object_store::Error::Generic {
                    store: "ledgerlake",
                    source: Box::new(store.failure(error)),
                };
                object.payload = GetResultPayload::Stream(pieces.map_err(hide).boxed());
            }
            object
        }))
    }

    /// All of an object, whose size the caller has looked at.
    pub async fn bytes_of(&self, object: GetResult) -> Result<Bytes> {
        let GetResultPayload::File(file, path) = object.payload else {
            return Ok(object.bytes().await?);
        };
        let read = move || {
            let read = folder::read_range(&file, object.meta.size);
            Ok(read.map_err(|error| folder::store_error(&path, error))?)
        };
        self.block(read).await
    }

    pub async fn get_ranges(
        &self,
        path: &str,
        ranges: &[Range<u64>],
    ) -> Result<Option<Vec<Bytes>>> {
        self.found(self.backend.objects().get_ranges(&Path::from(path), ranges).await)
    }

    pub async fn list(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        let listing = self.backend.objects().list(Some(&Path::from(prefix))).try_collect().await;
        listing.map_err(|error| self.failure(error))
    }

    /// As far as names show. Two stores of an embedder may use the same ones.
    pub fn lies_in(&self, other: &Self) -> bool {
        self.url().and(other.url()).is_some()
            && self.backend.real_root().starts_with(&other.backend.real_root())
    }

    /// Folder markers don't count: one named as the root itself, and objects without bytes.
    pub async fn is_empty(&self) -> Result<bool> {
        let is_marker = |object: ObjectMeta| {
            std::future::ready(object.size == 0 || object.location.as_ref().is_empty())
        };
        self.backend
            .objects()
            .list(None)
            .try_all(is_marker)
            .await
            .map_err(|error| self.failure(error))
    }

    /// What `pick` makes of the paths under `prefix` that sort after `after`, in any order, and
    /// perhaps of earlier ones. Some stores refuse an offset, and some answer it with nothing. So
    /// unless what was picked `has_known` names in it, all are listed.
    pub async fn list_after<T>(
        &self,
        prefix: &'static str,
        after: Option<String>,
        pick: fn(&str) -> Option<T>,
        has_known: impl FnOnce(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let picked =
            |names: Vec<String>| Vec::from_iter(names.iter().filter_map(|name| pick(name)));
        if after.is_some() {
            match self.backend.names(prefix, after).await.map(picked) {
                Ok(picked) if has_known(&picked) => return Ok(picked),
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                _ => {}
            }
        }
        self.backend.names(prefix, None).await.map(picked)
    }

    /// See [`Backend::staged`].
    pub async fn list_staged(&self, prefix: &'static str) -> Result<Vec<String>> {
        self.backend.staged(prefix).await
    }

    pub async fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let put = self.backend.objects().put(&path.into(), bytes.into()).await;
        put.map(drop).map_err(|error| self.failure(error))
    }

    /// See [`Backend::put_if_absent`].
    pub async fn put_if_absent(
        &self,
        path: &str,
        bytes: Bytes,
        ready: impl Future<Output = Result<()>> + Send,
    ) -> Result<Claim> {
        self.backend.put_if_absent(path, bytes, ready.boxed()).await
    }

    /// See [`Backend::settle`].
    pub async fn settle(&self, path: &str) -> Result<()> {
        self.backend.settle(path).await
    }

    /// See [`Backend::settle_root`].
    pub async fn settle_root(&self) -> Result<()> {
        self.backend.settle_root().await
    }

    /// Refuses a store that doesn't honour put-if-absent. `leave` is told of each object that is
    /// still to be deleted.
    pub async fn probe(&self, leave: impl Fn(String) + Sync) -> Result<Probe> {
        for _ in 0..PROBES {
            let path = probe_path();
            if let Some(probe) = self.backend.probe(&path, &|| leave(path.clone())).await? {
                return Ok(probe);
            }
        }
        Err(unfit(self, "the store ignores it, or doesn't keep what is put"))
    }

    /// Succeeds also if the object is already gone.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let path = Path::from(path);
        match retry::persist(|| self.backend.objects().delete(&path)).await {
            Err(error) if delete_code(&error).is_some_and(|code| code == "NoSuchKey") => Ok(()),
            deleted => self.found(deleted).map(drop),
        }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend.fmt(f)
    }
}

/// A store's own `Debug` may show its credentials.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.to_string()).finish()
    }
}
