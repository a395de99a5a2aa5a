//! A point pinned for reading: its snapshot, its checks and its stats.

use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use serde::Serialize;

use super::compare::Rereader;
use super::{AppendableTable, SegmentInfo, Verify};
use crate::error::{Error, ErrorKind, Result};
use crate::history::{History, LiveSegment, Point, Resolved, Snapshot};
use crate::ledger::{Digest, Id};
use crate::scan::{Layout, Scan, Work};
use crate::segment::Recheck;
use crate::threads::cores;

/// Each holds a row group in memory.
const MAX_SEGMENTS_AHEAD: usize = 4;

/// Which point a read saw, and what it took. The counts grow until the last row is read.
///
/// [`ScanStream`](crate::ScanStream) has an example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ScanStats {
    /// Where the table lives.
    pub table: String,
    /// The event asked for, or one that gives the same read. `None` for a snapshot
    /// that was never on `main`.
    pub as_of_event: Option<u64>,
    /// The hash of the event that made the snapshot.
    pub snapshot_id: Digest,
    /// False for a time after the newest event, which a commit in flight may yet precede.
    pub settled: bool,
    /// The newest event that was taken into account: the handle's, or for a later time the store's.
    pub ledger_head: u64,
    /// The newest event that an anchor vouches for. Later ones are only self-consistent.
    pub anchored_through: Option<u64>,
    /// How many segments the snapshot has.
    pub segments_total: u64,
    /// How many of them weren't opened for decoding.
    pub segments_skipped: u64,
    /// How many were.
    pub segments_scanned: u64,
    /// How many bytes of segments were hashed, whole or block by block.
    pub bytes_verified: u64,
}

#[derive(Clone, Debug)]
pub struct Reading {
    pub table: AppendableTable,
    pub resolved: Resolved,
    pub snapshot: Arc<Snapshot>,
    work: Arc<Work>,
}

impl AppendableTable {
    /// Resolves `point`, and refuses it if it is known to be reclaimed. No I/O.
    pub(crate) fn reading(&self, point: Point) -> Result<Reading> {
        self.unreclaimed(self.resolved(point)?)
    }

    /// Like [`reading`](Self::reading), for a point that may be a time.
    pub(crate) async fn fresh_reading(&self, point: Point) -> Result<Reading> {
        self.look_ahead(&point).await?;
        self.reading(point)
    }

    pub(super) fn unreclaimed(&self, resolved: Resolved) -> Result<Reading> {
        let reading = self.reading_of(resolved);
        reading.check_unreclaimed()?;
        Ok(reading)
    }

    fn reading_of(&self, resolved: Resolved) -> Reading {
        let snapshot = self.shared.ledger.snapshot(resolved.node);
        Reading { table: self.clone(), snapshot, resolved, work: Arc::default() }
    }

    /// A segment that fails may have been reclaimed by an event that the handle hasn't seen.
    /// `refuse` then gives the error.
    pub(super) async fn diagnose(
        &self,
        segment: Id,
        error: Error,
        refuse: impl Fn(&History, Id) -> Result<()>,
    ) -> Error {
        if error.kind() != ErrorKind::Integrity {
            return error;
        }
        let ledger = &self.shared.ledger;
        let looked = ledger.catch_up().await;
        match (ledger.with(|history| history.reclaimed_by(segment)), looked) {
            (Some(_), _) => ledger.with(|history| refuse(history, segment)).err().unwrap_or(error),
            (None, Err(unseen)) if unseen.kind() == ErrorKind::NewerFormat => unseen,
            (None, _) => error,
        }
    }

    /// For segments of any snapshots. See [`diagnose`](Self::diagnose).
    pub(super) fn rereader(
        &self,
        refuse: impl Fn(&History, Id) -> Result<()> + Send + Sync + 'static,
    ) -> Rereader {
        let shared = Arc::new((self.clone(), refuse));
        let diagnose = move |segment, error| {
            let shared = shared.clone();
            async move { shared.0.diagnose(segment, error, &shared.1).await }.boxed()
        };
        Rereader::new(self.shared.files.clone(), Some(Arc::new(diagnose)))
    }

    /// What the ledger says of the files of `point`, and whether each is reclaimed. No I/O.
    pub(crate) fn recorded_segments(&self, point: Point) -> Result<(Vec<SegmentInfo>, Vec<bool>)> {
        let reading = self.reading_of(self.resolved(point)?);
        let segments = &reading.snapshot.segments;
        let reclaimed = |history: &History| {
            segments.iter().map(|live| history.reclaimed_by(live.record.id).is_some()).collect()
        };
        Ok((reading.describe(segments), self.shared.ledger.with(reclaimed)))
    }

    /// The files that make up `point`, in row order.
    ///
    /// Each call checks the whole chain and hashes each of the files again,
    /// whatever the handle's level. They are plain Parquet, but what another tool
    /// reads from them later is not verified.
    ///
    /// A file keeps the column names that it was written with. If a column has been renamed or
    /// dropped since, a tool that goes by name misreads it, and this warns through `tracing`.
    /// [`scan_as_of`](Self::scan_as_of) is always right.
    pub async fn segments_as_of(&self, point: impl Into<Point>) -> Result<Vec<SegmentInfo>> {
        let reading = self.fresh_reading(point.into()).await?;
        reading.check_afresh().await?;
        Ok(reading.describe(&reading.snapshot.segments))
    }
}

impl Reading {
    /// The same point, with its counts at zero.
    pub fn recounted(&self) -> Self {
        Self { work: Arc::default(), ..self.clone() }
    }

    pub fn level(&self) -> Verify {
        self.table.shared.options.level
    }

    /// What must hold before a query's first row, at the handle's level.
    pub async fn check(&self) -> Result<()> {
        self.check_unreclaimed()?;
        match self.level() {
            Verify::Full => self.hash_segments(Recheck::IfTouched).await,
            Verify::OnRead => Ok(()),
        }
    }

    /// Reads and hashes the chain and the snapshot again, trusting no earlier check.
    pub async fn check_afresh(&self) -> Result<()> {
        self.table.shared.ledger.confirm_all().await?;
        self.hash_segments(Recheck::Always).await
    }

    pub fn check_unreclaimed(&self) -> Result<()> {
        (self.table.shared.ledger)
            .with(|history| history.check_readable(&self.resolved, &self.snapshot))
    }

    async fn hash_segments(&self, recheck: Recheck) -> Result<()> {
        let records = self.snapshot.segments.iter().map(|live| live.record.clone());
        let mut checks = self.table.shared.files.check_whole(records.collect(), recheck);
        while let Some((id, hashed)) = checks.next().await {
            match hashed {
                Ok(bytes) => self.work.note_verified(bytes),
                Err(error) => return Err(self.diagnose(id, error).await),
            }
        }
        Ok(())
    }

    pub(super) async fn diagnose(&self, segment: Id, error: Error) -> Error {
        let refuse = |history: &History, _| history.check_readable(&self.resolved, &self.snapshot);
        self.table.diagnose(segment, error, refuse).await
    }

    /// A scan of all columns of some of the snapshot's segments, in order.
    pub fn scan(self: &Arc<Self>, segments: Vec<LiveSegment>) -> Scan {
        let total = self.snapshot.segments.len();
        let event = self.resolved.as_of_event.map(|event| ("as_of_event", event.to_string()));
        let description = event.into_iter().chain([
            ("snapshot_id", format!("{:.12}", self.snapshot.id)),
            ("verify", self.level().to_string()),
            ("segments_total", total.to_string()),
            ("segments_skipped", (total - segments.len()).to_string()),
        ]);
        let reading = self.clone();
        Scan {
            layout: Layout::Ordered(1 + cores().min(MAX_SEGMENTS_AHEAD)),
            description: description.collect(),
            work: self.work.clone(),
            diagnose: Arc::new(move |segment, error| {
                let reading = reading.clone();
                async move { reading.diagnose(segment, error).await }.boxed()
            }),
            ..Scan::in_order(
                self.table.shared.files.clone(),
                self.snapshot.schema.clone(),
                segments,
            )
        }
    }

    /// For a user, who may hand them to another tool.
    pub fn describe(&self, segments: &[LiveSegment]) -> Vec<SegmentInfo> {
        self.warn_of_stale_names(segments);
        let store = self.table.shared.ledger.store();
        segments.iter().map(|live| SegmentInfo::of(&live.record, store)).collect()
    }

    pub fn stats(&self) -> ScanStats {
        let (total, scanned) = (self.snapshot.segments.len() as u64, self.work.segments_opened());
        ScanStats {
            table: self.table.location(),
            as_of_event: self.resolved.as_of_event,
            snapshot_id: self.snapshot.id,
            settled: self.resolved.settled,
            ledger_head: self.resolved.ledger_head,
            anchored_through: self.table.shared.ledger.trust.anchored_through(),
            segments_total: total,
            segments_skipped: total - scanned,
            segments_scanned: scanned,
            bytes_verified: self.work.bytes_verified(),
        }
    }
}
