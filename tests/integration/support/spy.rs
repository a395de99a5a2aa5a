//! A store in memory that counts reads, can be tampered with, and can fail a commit.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use ledgerlake::Location;
use ledgerlake::object_store::memory::InMemory;
use ledgerlake::object_store::path::Path;
use ledgerlake::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

/// What happens to the next attempt to create an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It fails and doesn't land.
    Dropped,
    /// It lands, but the answer is an error.
    AnswerLost,
    /// It lands, and the client's own second try is told that the event exists.
    SentTwice,
}

#[derive(Debug, Default)]
pub struct Spy {
    objects: InMemory,
    bytes_read: Mutex<BTreeMap<String, u64>>,
    fault: Mutex<Option<Fault>>,
    down: Mutex<bool>,
    put_delay: Mutex<Option<Duration>>,
    /// How many gets and puts are under way, and the most that were.
    in_flight: Mutex<(usize, usize)>,
}

fn timed_out() -> Error {
    Error::Generic { store: "spy", source: "timed out".into() }
}

impl Spy {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn location(self: &Arc<Self>) -> Location {
        Location::in_store(self.clone(), "")
    }

    /// How many bytes of each segment were read since the last call.
    pub fn take_segment_reads(&self) -> BTreeMap<String, u64> {
        self.take_reads("data/")
    }

    /// How many bytes of each object under `prefix` were read since the last call.
    pub fn take_reads(&self, prefix: &str) -> BTreeMap<String, u64> {
        let mut reads = std::mem::take(&mut *self.bytes_read.lock().unwrap());
        reads.retain(|path, _| path.starts_with(prefix));
        reads
    }

    /// The most gets and puts that were under way at once since the last call.
    pub fn take_most_in_flight(&self) -> usize {
        std::mem::take(&mut self.in_flight.lock().unwrap().1)
    }

    /// Lets other requests start before this one is answered.
    async fn travel(&self) {
        let count = |change: isize| {
            let (now, most) = &mut *self.in_flight.lock().unwrap();
            *now = now.strict_add_signed(change);
            *most = (*most).max(*now);
        };
        count(1);
        for _ in 0..4 {
            tokio::task::yield_now().await;
        }
        count(-1);
    }

    pub fn delay_next_put(&self, delay: Duration) {
        *self.put_delay.lock().unwrap() = Some(delay);
    }

    pub fn fail_next_commit(&self, fault: Fault) {
        *self.fault.lock().unwrap() = Some(fault);
    }

    /// Whether all reads fail.
    pub fn set_down(&self, down: bool) {
        *self.down.lock().unwrap() = down;
    }

    pub async fn paths(&self, prefix: &str) -> Vec<String> {
        let listing = self.objects.list(Some(&prefix.into()));
        listing.map_ok(|object| object.location.to_string()).try_collect().await.unwrap()
    }

    pub async fn read(&self, path: &str) -> Vec<u8> {
        self.objects.get(&path.into()).await.unwrap().bytes().await.unwrap().to_vec()
    }

    pub async fn write(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        self.objects.put(&path.into(), bytes.into().into()).await.unwrap();
    }

    pub async fn remove(&self, path: &str) {
        self.objects.delete(&path.into()).await.unwrap();
    }

    pub async fn flip(&self, path: &str, at: usize) {
        let mut bytes = self.read(path).await;
        bytes[at] ^= 1 << (at % 8);
        self.write(path, bytes).await;
    }
}

impl fmt::Display for Spy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("spy")
    }
}

#[async_trait]
impl ObjectStore for Spy {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.travel().await;
        let delay = self.put_delay.lock().unwrap().take();
        futures::future::OptionFuture::from(delay.map(tokio::time::sleep)).await;
        let fault = self.fault.lock().unwrap().take_if(|_| path.as_ref().starts_with("_ledger"));
        if matches!(fault, Some(Fault::AnswerLost | Fault::SentTwice)) {
            self.objects.put_opts(path, payload.clone(), options.clone()).await?;
        }
        match fault {
            Some(Fault::Dropped | Fault::AnswerLost) => Err(timed_out()),
            _ => self.objects.put_opts(path, payload, options).await,
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.objects.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.travel().await;
        if *self.down.lock().unwrap() {
            return Err(timed_out());
        }
        let is_head = options.head;
        let found = self.objects.get_opts(path, options).await?;
        if !is_head {
            *self.bytes_read.lock().unwrap().entry(path.to_string()).or_default() +=
                found.range.end - found.range.start;
        }
        Ok(found)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.objects.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.objects.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.objects.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.objects.copy_opts(from, to, options).await
    }
}
