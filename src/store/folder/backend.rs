//! A folder's side of the `Backend` trait. A hard link is its put-if-absent.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use object_store::ObjectStore;

use super::disk::DiskOp;
use super::durable::{StagedFile, staged_for};
use super::files::{Folder, blocking};
use super::listing;
use crate::error::{Error, Result, proves_not_applied};
use crate::store::backend::{Backend, Claim, Probe, Tuning, content_matches, unfit};

#[async_trait]
impl Backend for Folder {
    fn objects(&self) -> &dyn ObjectStore {
        self
    }

    fn failure(&self, error: object_store::Error) -> Error {
        error.into()
    }

    /// It writes one part at a time, so more would only hold memory and threads.
    fn tuning(&self) -> Tuning {
        Tuning { parts_in_flight: 1, writes_ahead: true, may_be_export: true, is_remote: false }
    }

    fn full_path(&self, path: &str) -> String {
        format!("{}/{path}", self.to_string().trim_end_matches('/'))
    }

    fn real_root(&self) -> String {
        let resolve = |known: &Path| {
            Some(known.canonicalize().ok()?.join(self.root.strip_prefix(known).ok()?))
        };
        let real = self.root.ancestors().find_map(resolve).unwrap_or_else(|| self.root.clone());
        real.join("").display().to_string()
    }

    fn url(&self) -> Option<String> {
        url::Url::from_file_path(&self.root).ok().map(String::from)
    }

    /// This system may take a name for more than that, as Windows does `C:`.
    fn child(&self, name: &str) -> Option<Arc<dyn Backend>> {
        let root = self.root.join(name);
        let is_inside = root.parent() == Some(&self.root) && root.file_name()? == name;
        let child = Self { blocks: self.blocks, ..Self::new(root, self.folders.disk()) };
        is_inside.then(|| Arc::new(child) as _)
    }

    async fn children(&self) -> Result<Vec<String>> {
        Ok(blocking(self.root.clone(), listing::folders_in).await?)
    }

    /// That is quicker than a listing, which must ask for each file's size.
    async fn names(&self, prefix: &'static str, after: Option<String>) -> Result<Vec<String>> {
        let (root, after) = (self.root.clone(), after.unwrap_or_default());
        let walk =
            move |_: &_| listing::walk(&root, prefix, &after, |path| Ok(Some(path.to_owned())));
        Ok(blocking(self.root.join(prefix), walk).await?)
    }

    async fn staged(&self, prefix: &'static str) -> Result<Vec<String>> {
        let names = self.names(prefix, None).await?.into_iter();
        Ok(names.filter(|name| staged_for(name).is_some()).collect())
    }

    /// The file is written and synced under another name while `ready` runs.
    async fn put_if_absent(
        &self,
        path: &str,
        bytes: Bytes,
        ready: BoxFuture<'_, Result<()>>,
    ) -> Result<Claim> {
        let (path, folders, payload) = (path.into(), self.folders.clone(), bytes.clone().into());
        let stage = move |path: &Path| {
            let staged = StagedFile::create(path, &folders)?;
            staged.write_at(0, &payload)?;
            staged.sync().map(|()| staged)
        };
        let (staged, ready) = futures::join!(blocking(self.file(&path), stage), ready);
        let (staged, own) = (ready.and(staged.map_err(Error::from))?, bytes.clone());
        let Err(failure) =
            blocking(self.file(&path), move |_| staged.publish_if_absent(&own)).await
        else {
            return Ok(Claim::Won);
        };
        match content_matches(self, &path, &bytes).await {
            Ok(Some(false)) => Ok(Claim::Lost),
            Ok(None) if proves_not_applied(&failure) => Err(failure.into()),
            // Our own file is there but not synced, or a link over a network may yet be made.
            _ => Ok(Claim::Unknown(failure.into())),
        }
    }

    async fn settle(&self, path: &str) -> Result<()> {
        let folders = self.folders.clone();
        Ok(self.read(&path.into(), move |path| folders.settle(path)).await?)
    }

    async fn settle_root(&self) -> Result<()> {
        let folders = self.folders.clone();
        Ok(blocking(self.root.clone(), move |_| folders.sync_surroundings()).await?)
    }

    async fn probe(&self, path: &str, _: &(dyn Fn() + Sync)) -> Result<Option<Probe>> {
        use io::ErrorKind::{AlreadyExists, PermissionDenied, Unsupported};
        let folders = self.folders.clone();
        let link_twice = move |path: &Path| {
            let staged = StagedFile::create(path, &folders)?;
            let time = staged.metadata()?.modified()?;
            let linked = staged.link().map(|()| staged.link());
            let _ = folders.take(DiskOp::Remove(path));
            match linked {
                Ok(Err(error)) if error.kind() == AlreadyExists => Ok(Some(time)),
                Ok(Ok(())) => Ok(None),
                Err(error) if matches!(error.kind(), PermissionDenied | Unsupported) => Ok(None),
                Ok(Err(error)) | Err(error) => Err(error),
            }
        };
        match blocking(self.file(&path.into()), link_twice).await? {
            Some(time) => Ok(Some(Probe { store_time: time.into(), taken: Instant::now() })),
            None => Err(unfit(
                self,
                "its file system can't make a hard link, or replaces a file with one",
            )),
        }
    }

    fn blocking(&self) -> Option<Arc<dyn Backend>> {
        Some(Arc::new(Self {
            root: self.root.clone(),
            folders: self.folders.clone(),
            blocks: true,
        }))
    }
}
