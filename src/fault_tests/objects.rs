//! An object store in memory whose calls fail by plan.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};
use tokio::sync::Notify;

use super::faults::{Call, Faults, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Failing {
    pub objects: Arc<InMemory>,
    pub faults: Arc<Faults>,
    /// Told when a call will never be answered.
    pub hung: Arc<Notify>,
    /// Those that their writer knows of, and has neither completed nor tried to abort.
    pub open_uploads: Arc<AtomicUsize>,
}

impl Failing {
    async fn call<T>(&self, call: Call, effect: impl Future<Output = Result<T>>) -> Result<T> {
        let failure =
            |kind| Error::Generic { store: "failing", source: Box::new(io::Error::from(kind)) };
        match self.faults.next(call) {
            Verdict::Pass => return effect.await,
            Verdict::NoRoom => return Err(failure(io::ErrorKind::StorageFull)),
            Verdict::FailBefore => {}
            Verdict::FailAfter => drop(effect.await),
            Verdict::Hang => {
                drop(effect.await);
                self.hung.notify_one();
                std::future::pending().await
            }
        }
        Err(failure(io::ErrorKind::TimedOut))
    }
}

impl fmt::Display for Failing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a failing store")
    }
}

#[async_trait]
impl ObjectStore for Failing {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.call(Call::Write, self.objects.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.call(Call::Write, self.objects.put_multipart_opts(path, options)).await?;
        self.open_uploads.fetch_add(1, Ordering::Relaxed);
        Ok(Box::new(FailingUpload { store: self.clone(), upload }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.call(Call::Read, self.objects.get_opts(path, options)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move { store.call(Call::Delete, store.objects.delete(&path)).await.map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, listing) = (self.clone(), self.objects.list(prefix));
        let listed = async move { store.call(Call::Read, listing.try_collect::<Vec<_>>()).await };
        listed.map_ok(|objects| stream::iter(objects).map(Ok)).try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.call(Call::Read, self.objects.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.call(Call::Write, self.objects.copy_opts(from, to, options)).await
    }
}

#[derive(Debug)]
struct FailingUpload {
    store: Failing,
    upload: Box<dyn MultipartUpload>,
}

#[async_trait]
impl MultipartUpload for FailingUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (store, part) = (self.store.clone(), self.upload.put_part(data));
        async move { store.call(Call::Write, part).await }.boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let completed = self.store.call(Call::Write, self.upload.complete()).await?;
        self.store.open_uploads.fetch_sub(1, Ordering::Relaxed);
        Ok(completed)
    }

    async fn abort(&mut self) -> Result<()> {
        self.store.open_uploads.fetch_sub(1, Ordering::Relaxed);
        self.store.call(Call::Delete, self.upload.abort()).await
    }
}
