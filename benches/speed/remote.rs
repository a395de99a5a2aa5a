//! The same work through a store in which every request takes 20 ms.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use ledgerlake::object_store::memory::InMemory;
use ledgerlake::object_store::path::Path;
use ledgerlake::object_store::{
    self, CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};
use ledgerlake::{Location, Rows, Verify};

use crate::commits::COMMITS;
use crate::data::{self, LINEITEM_APPENDS, trades};
use crate::lineitem::Q6;
use crate::reads::summary;
use crate::report::{header, row};
use crate::{Bench, Result, median, timed};

const ROUND_TRIP: Duration = Duration::from_millis(20);
const PAGE_OBJECTS: usize = 1_000;
const TURNS: usize = 9;
const APPENDS: u64 = 50;

/// Clones share their objects and their count.
#[derive(Clone, Debug)]
pub struct Slow {
    objects: Arc<dyn ObjectStore>,
    requests: Arc<AtomicU64>,
    /// The longest chain of requests of which each began after the last had ended.
    trips: Arc<AtomicU64>,
}

impl Default for Slow {
    fn default() -> Self {
        Self::over(Arc::new(InMemory::new()))
    }
}

type Listing = BoxStream<'static, object_store::Result<ObjectMeta>>;

impl Slow {
    pub fn over(objects: Arc<dyn ObjectStore>) -> Self {
        Self { objects, requests: Arc::default(), trips: Arc::default() }
    }

    /// The requests and the round trips so far.
    pub fn counts(&self) -> [f64; 2] {
        [&self.requests, &self.trips].map(|count| count.load(Ordering::Relaxed) as f64)
    }

    async fn trip(&self) {
        let before = self.trips.load(Ordering::Relaxed);
        self.requests.fetch_add(1, Ordering::Relaxed);
        tokio::time::sleep(ROUND_TRIP).await;
        self.trips.fetch_max(before + 1, Ordering::Relaxed);
    }

    /// Each page is a request, and so is an empty listing.
    fn paged(&self, listing: Listing) -> Listing {
        let store = self.clone();
        let numbered = listing.map(Some).chain(stream::iter([None])).enumerate();
        let paged = numbered.filter_map(move |(at, object)| {
            let store = store.clone();
            async move {
                if at % PAGE_OBJECTS == 0 {
                    store.trip().await;
                }
                object
            }
        });
        paged.boxed()
    }

    fn near(&self) -> Location {
        Location::in_store(self.objects.clone(), "")
    }

    pub fn far(&self) -> Location {
        Location::in_store(Arc::new(self.clone()), "")
    }
}

pub async fn run(bench: &mut Bench) -> Result {
    let (large, small) = (Slow::default(), Slow::default());
    let table = data::writer(large.near()).await?;
    for part in 1..=LINEITEM_APPENDS {
        table.append(Rows::from_reader(data::lineitem(part))).await?;
    }
    let table = data::writer(small.near()).await?;
    for commit in 0..COMMITS {
        table.append(trades(commit)?).await?;
    }

    let (mut near, mut far) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        let (near_ms, (expected, _)) = timed(Q6.run(large.near(), Verify::OnRead)).await?;
        let (far_ms, (rows, _)) = timed(Q6.run(large.far(), Verify::OnRead)).await?;
        assert_eq!(summary(&rows)?, summary(&expected)?);
        near.push(near_ms);
        far.push(far_ms);
    }
    println!("- Q6 makes {} requests", large.counts()[0] / TURNS as f64);
    let budget = ("nearby, plus 8 round trips", median(&near) + 8e3 * ROUND_TRIP.as_secs_f64());
    bench.report.add("open, then Q6, 20 ms away", median(&far), budget, "ms", 1.0);

    let (table, mut trips) = (data::writer(small.far()).await?, Vec::new());
    for commit in COMMITS..COMMITS + APPENDS {
        let rows = trades(commit)?;
        let (ms, _) = timed(async { Ok(table.append(rows).await?) }).await?;
        let start = Instant::now();
        small.trip().await;
        trips.push(ms / 1e3 / start.elapsed().as_secs_f64());
    }
    println!();
    header(&["round trips", "first", "median", "mean", "most"]);
    let (mean, most) =
        (trips.iter().sum::<f64>() / APPENDS as f64, trips.iter().copied().fold(0.0, f64::max));
    row("an append on a held handle", [trips[0], median(&trips), mean, most]);
    bench.report.add(
        "round trips of the median append",
        median(&trips).round(),
        ("budget", 2.0),
        "trips",
        1.0,
    );
    Ok(())
}

impl fmt::Display for Slow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a slow store")
    }
}

#[async_trait]
impl ObjectStore for Slow {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        self.trip().await;
        self.objects.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        Err(unmeasured())
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.trip().await;
        self.objects.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        let store = self.clone();
        let travel = move |path| {
            let store = store.clone();
            async move {
                store.trip().await;
                Ok(path)
            }
        };
        self.objects.delete_stream(paths.and_then(travel).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> Listing {
        self.paged(self.objects.list(prefix))
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> Listing {
        self.paged(self.objects.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> object_store::Result<ListResult> {
        Err(unmeasured())
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> object_store::Result<()> {
        Err(unmeasured())
    }
}

/// So that no request goes uncounted.
fn unmeasured() -> object_store::Error {
    object_store::Error::NotSupported { source: "the benchmark doesn't make this request".into() }
}
