//! An object store that counts reads, and can be tampered with, held up and made to misbehave.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::oneshot;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use ledgerlake::Location;
use ledgerlake::object_store::memory::InMemory;
use ledgerlake::object_store::path::Path;
use ledgerlake::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};

use super::place::any_objects;

/// What happens to an attempt to create an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It fails and doesn't land.
    Dropped,
    /// It lands, but the answer is an error.
    AnswerLost,
    /// It lands, and the client's own second try is told that the event exists.
    SentTwice,
    /// It fails, and lands when the test says.
    Late,
    /// The same, but the answer is that the name is taken.
    LateAndTaken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// It ignores put-if-absent.
    Overwrites,
    LacksCreate,
    ReadOnly,
}

/// The start of a request such as `put data/`, who to tell of it, and what lets it go on.
type Gate = (&'static str, oneshot::Sender<()>, oneshot::Receiver<()>);

#[derive(Debug)]
struct Objects(Arc<dyn ObjectStore>);

impl Default for Objects {
    fn default() -> Self {
        Self(any_objects())
    }
}

#[derive(Debug, Default)]
pub struct Spy {
    objects: Objects,
    manner: Mutex<Option<Manner>>,
    writes_refused: Mutex<u64>,
    gate: Mutex<Option<Gate>>,
    late: Mutex<Option<(Path, PutPayload)>>,
    unlisted: Mutex<Option<String>>,
    bytes_read: Mutex<BTreeMap<String, u64>>,
    faults: Mutex<VecDeque<Fault>>,
    down: Mutex<bool>,
    put_delay: Mutex<Option<Duration>>,
    /// How many gets and puts are under way, and the most that were.
    in_flight: Mutex<(usize, usize)>,
    trips: Arc<Mutex<Option<Trips>>>,
}

/// The requests that were made, and the longest chain of them of which each waited for the last.
#[derive(Debug, Default)]
struct Trips {
    requests: Vec<String>,
    longest: usize,
}

/// Long enough for the requests that don't wait for this one to start.
const TRIP: Duration = Duration::from_millis(30);

async fn count_trip(trips: Arc<Mutex<Option<Trips>>>, request: String) {
    let started = trips.lock().unwrap().as_mut().map(|trips| {
        trips.requests.push(request);
        trips.longest
    });
    if let Some(before) = started {
        tokio::time::sleep(TRIP).await;
        trips.lock().unwrap().iter_mut().for_each(|it| it.longest = it.longest.max(before + 1));
    }
}

fn timed_out() -> Error {
    Error::Generic { store: "spy", source: "timed out".into() }
}

impl Spy {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// For a table that would take a server too long to make.
    pub fn in_memory() -> Arc<Self> {
        Arc::new(Self { objects: Objects(Arc::new(InMemory::new())), ..Self::default() })
    }

    /// Slows gets, puts and listings down until [`take_trips`](Self::take_trips).
    pub fn count_trips(&self) {
        *self.trips.lock().unwrap() = Some(Trips::default());
    }

    /// The requests, and how many round trips they took.
    pub fn take_trips(&self) -> (Vec<String>, usize) {
        let Trips { requests, longest } = self.trips.lock().unwrap().take().unwrap();
        (requests, longest)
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
    async fn travel(&self, request: String) {
        count_trip(self.trips.clone(), request.clone()).await;
        let gate = self.gate.lock().unwrap().take_if(|gate| request.starts_with(gate.0));
        if let Some((_, arrived, released)) = gate {
            let _ = (arrived.send(()), released.await);
        }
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

    pub fn fail_commits(&self, faults: impl IntoIterator<Item = Fault>) {
        self.faults.lock().unwrap().extend(faults);
    }

    pub async fn land_late_commit(&self) {
        let (path, payload) = self.late.lock().unwrap().take().unwrap();
        self.objects.0.put_opts(&path, payload, PutMode::Create.into()).await.unwrap();
    }

    pub fn behave(&self, manner: Manner) {
        *self.manner.lock().unwrap() = Some(manner);
    }

    pub fn writes_refused(&self) -> u64 {
        *self.writes_refused.lock().unwrap()
    }

    fn allow_write(&self) -> Result<()> {
        if *self.manner.lock().unwrap() != Some(Manner::ReadOnly) {
            return Ok(());
        }
        *self.writes_refused.lock().unwrap() += 1;
        Err(Error::PermissionDenied { path: String::new(), source: "read-only".into() })
    }

    /// From now on listings leave this out, and come in reverse.
    pub fn list_badly(&self, unlisted: String) {
        *self.unlisted.lock().unwrap() = Some(unlisted);
    }

    /// Runs `work` until it makes a request that starts so. That waits until the result is dropped.
    pub async fn hold(&self, request: &'static str, work: impl Future) -> oneshot::Sender<()> {
        let ((arrived, arrival), (release, released)) = (oneshot::channel(), oneshot::channel());
        *self.gate.lock().unwrap() = Some((request, arrived, released));
        tokio::select! {
            _ = arrival => release,
            _ = work => panic!("there was no request {request}"),
        }
    }

    /// Does all of `meanwhile` just before `work`'s next request that starts so.
    pub async fn race<A: Future, B: Future>(
        &self,
        request: &'static str,
        work: A,
        meanwhile: B,
    ) -> (A::Output, B::Output) {
        let mut work = Box::pin(work);
        let release = self.hold(request, &mut work).await;
        let meanwhile = meanwhile.await;
        drop(release);
        (work.await, meanwhile)
    }

    /// Whether all reads fail.
    pub fn set_down(&self, down: bool) {
        *self.down.lock().unwrap() = down;
    }

    pub async fn paths(&self, prefix: &str) -> Vec<String> {
        let listing = self.objects.0.list(Some(&prefix.into()));
        listing.map_ok(|object| object.location.to_string()).try_collect().await.unwrap()
    }

    pub async fn read(&self, path: &str) -> Vec<u8> {
        self.objects.0.get(&path.into()).await.unwrap().bytes().await.unwrap().to_vec()
    }

    pub async fn write(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        self.objects.0.put(&path.into(), bytes.into().into()).await.unwrap();
    }

    pub async fn remove(&self, path: &str) {
        self.objects.0.delete(&path.into()).await.unwrap();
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
        mut options: PutOptions,
    ) -> Result<PutResult> {
        self.allow_write()?;
        let is_commit = path.as_ref().starts_with("_ledger");
        self.travel(format!("put {path}")).await;
        match *self.manner.lock().unwrap() {
            Some(Manner::Overwrites) => options.mode = PutMode::Overwrite,
            Some(Manner::LacksCreate) if options.mode == PutMode::Create => {
                return Err(Error::NotSupported { source: "no conditions".into() });
            }
            _ => {}
        }
        let delay = self.put_delay.lock().unwrap().take();
        futures::future::OptionFuture::from(delay.map(tokio::time::sleep)).await;
        let fault = self.faults.lock().unwrap().pop_front_if(|_| is_commit);
        match fault {
            Some(Fault::AnswerLost | Fault::SentTwice) => {
                self.objects.0.put_opts(path, payload.clone(), options.clone()).await?;
            }
            Some(Fault::Late | Fault::LateAndTaken) => {
                *self.late.lock().unwrap() = Some((path.clone(), payload.clone()));
            }
            _ => {}
        }
        match fault {
            Some(Fault::Dropped | Fault::AnswerLost | Fault::Late) => Err(timed_out()),
            Some(Fault::LateAndTaken) => {
                Err(Error::AlreadyExists { path: path.to_string(), source: "409".into() })
            }
            _ => self.objects.0.put_opts(path, payload, options).await,
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.allow_write()?;
        self.objects.0.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.travel(format!("get {path}")).await;
        if *self.down.lock().unwrap() {
            return Err(timed_out());
        }
        let is_head = options.head;
        let found = self.objects.0.get_opts(path, options).await?;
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
        match self.allow_write() {
            Ok(()) => self.objects.0.delete_stream(paths),
            Err(denied) => stream::iter([Err(denied)]).boxed(),
        }
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let Some(unlisted) = self.unlisted.lock().unwrap().clone() else {
            let listing = self.objects.0.list(prefix);
            return count_trip(self.trips.clone(), format!("list {prefix:?}"))
                .map(|()| listing)
                .flatten_stream()
                .boxed();
        };
        let muddle = move |mut objects: Vec<ObjectMeta>| {
            objects.retain(|object| object.location.as_ref() != unlisted);
            stream::iter(objects.into_iter().rev().map(Ok))
        };
        self.objects.0.list(prefix).try_collect().map_ok(muddle).try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.objects.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.objects.0.copy_opts(from, to, options).await
    }
}
