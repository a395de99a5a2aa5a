//! A point pinned for reading: its snapshot, its checks and its stats.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::logical_expr::Expr;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::Marks;
use ledgerlake_core::history::{LiveSegment, Snapshot};
use ledgerlake_core::schema::TableSchema;
use serde::Serialize;

use super::diagnose::diagnose;
use super::erased::{Filters, Reading, check_settled, erasures_in, schema_to_read, vouched_in};
use super::filter::may_pass;
use super::stale_names::warn_of_stale_names;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::{Log, NO_EVENT, Point, Resolved, SegmentInfo, Verify};
use crate::properties::TableProperties;
use crate::runtime::cores;
use crate::scan::{Layout, Scan, ScanMetrics, may_fail, row_bytes_on_record};
use crate::segment::{Positions, Recheck};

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
    /// How many rows it gave with erased cells as null, or left out as erased. That takes
    /// [`without_erased`](crate::AppendableTable::without_erased).
    pub rows_erased: u64,
}

#[derive(Clone, Debug)]
pub struct PinnedSnapshot {
    pub table: TableContext,
    pub resolved: Resolved,
    pub snapshot: Arc<Snapshot>,
    /// Whether it stands for a read of files that are in none of that read's snapshots.
    pub needs_older_files: bool,
    /// The newest that its segments are stored as.
    last_erasure: Option<u64>,
    work: Arc<ScanMetrics>,
}

impl PinnedSnapshot {
    /// Resolves `point`, and refuses it if it is known to be reclaimed.
    pub async fn at(table: &TableContext, point: Point) -> Result<Self> {
        let resolved = table.resolve(point).await?;
        table.log().load_loss(resolved.made_by).await?;
        let pinned = Self::readable(table, resolved)?;
        table.log().check_stand_ins(pinned.resolved.seen(), &pinned.snapshot.segments).await?;
        Ok(pinned)
    }

    /// The same for the head of the handle's branch.
    pub fn latest(table: &TableContext) -> Result<Self> {
        Self::readable(table, table.latest()?)
    }

    pub fn readable(table: &TableContext, resolved: Resolved) -> Result<Self> {
        table.log().check_readable(&resolved).map(|()| Self::unchecked(table, resolved))
    }

    pub fn unchecked(table: &TableContext, resolved: Resolved) -> Self {
        let last_erasure = table.log().state(|state| state.last_erasure());
        let snapshot = table.log().snapshot(&resolved.node);
        Self {
            last_erasure,
            table: table.clone(),
            snapshot,
            resolved,
            needs_older_files: false,
            work: Arc::default(),
        }
    }

    /// The same, read through another clone of its handle.
    pub fn through(&self, table: &TableContext) -> Self {
        Self { table: table.clone(), ..self.clone() }
    }

    /// A later state for the same statement, whose counts go on.
    pub fn moved_to(&self, resolved: Resolved) -> Self {
        Self { work: self.work.clone(), ..Self::unchecked(&self.table, resolved) }
    }

    /// The same point, with the files that it has after any erasure that was learnt of since.
    pub fn as_stored_now(self: &Arc<Self>) -> Arc<Self> {
        match self.table.log().state(|state| state.last_erasure()) == self.last_erasure {
            true => self.clone(),
            false => self.moved_to(self.resolved.clone()).into(),
        }
    }

    /// Whether no erasure has touched its segments since its snapshot was made.
    pub fn is_settled(&self) -> bool {
        erasures_in(&self.snapshot.segments).all(|it| it.event <= self.resolved.made_by)
    }

    /// Refuses `scan`, which is of all its segments that can matter, if that needs what was erased
    /// after this point. Gives the rows that it must leave out.
    pub async fn check_erased(
        &self,
        scan: &Scan,
        filters: Filters<'_>,
        without_erased: bool,
    ) -> Result<HashMap<Id, Positions>> {
        let (what, seen) = (&self.resolved.name(), self.resolved.seen());
        let is_present = matches!(self.resolved.point, Point::Latest | Point::Branch(_))
            && !self.table.has_fixed_head();
        let without_erased = without_erased || self.table.without_erased;
        if let Some((column, NO_EVENT)) = vouched_in(scan, NO_EVENT - 1)
            && !self.table.options().reads_vouched
        {
            return Err(Error::erased(
                NO_EVENT,
                format!(
                    "this export leaves out cells of the column {column:?}, and has no proof of any others; its rows.parquet has what the exporter vouches for"
                ),
            ));
        }
        let left_out =
            Reading { what, seen, is_present, without_erased, filters }.check(scan).await?;
        let is_anchored = self.table.log().trust.anchored_through().is_some();
        if let Some((column, event)) =
            vouched_in(scan, seen).filter(|it| is_anchored && it.1 != NO_EVENT)
        {
            tracing::warn!(
                "the erasure of event {event} wrote the column {column:?} again, and only its writer vouches that the other cells are those of {what}"
            );
        }
        Ok(left_out)
    }

    /// The same point, whose stats are those of a feed that reads these segments.
    pub(super) fn standing_for(self, segments: Vec<LiveSegment>, work: Arc<ScanMetrics>) -> Self {
        let (id, schema) = (self.snapshot.id, self.snapshot.schema.clone());
        Self { snapshot: Arc::new(Snapshot { id, schema, segments }), work, ..self }
    }

    /// The same point, with its counts at zero.
    pub fn recounted(&self) -> Self {
        Self { work: Arc::default(), ..self.clone() }
    }

    pub fn level(&self) -> Verify {
        self.table.options().level
    }

    /// What must hold before a query's first row, at the handle's level.
    pub async fn check(&self) -> Result<()> {
        self.check_unreclaimed()?;
        match self.level() {
            Verify::Full => self.hash_segments(Recheck::IfTouched).await,
            Verify::OnRead => self.check_settled().await,
        }
    }

    /// Reads and hashes the chain and the snapshot again, trusting no earlier check.
    pub async fn check_afresh(&self) -> Result<()> {
        self.table.log().confirm_all().await?;
        self.hash_segments(Recheck::Always).await
    }

    /// Gives these of its segments their bounds, for pruning and for statistics.
    pub async fn load_bounds(&self, segments: &[LiveSegment]) {
        self.work.note_verified(self.table.log().load_bounds(segments).await);
    }

    /// The same for segments that are about to be read. The bounds of one that is alone among those
    /// of its copy are taken from its footer, which saves a request.
    pub async fn load_bounds_to_scan(&self, segments: &[LiveSegment]) {
        self.work.note_verified(self.table.log().load_bounds_from_copies_of(2, segments).await);
    }

    pub fn check_unreclaimed(&self) -> Result<()> {
        self.table.log().check_readable(&self.resolved)
    }

    async fn hash_segments(&self, recheck: Recheck) -> Result<()> {
        let (files, mut pinned) = (self.table.files(), Arc::new(self.clone()));
        loop {
            pinned = pinned.as_stored_now();
            let records = pinned.snapshot.segments.iter().map(|live| live.file().clone());
            let checks = files.check_whole(records.collect(), recheck);
            match self
                .await_checks(checks.chain(files.prove_all(&pinned.snapshot.segments)).boxed())
                .await
            {
                // It has just learnt of that erasure.
                Err(error) if error.erased_by() > pinned.last_erasure => {}
                checked => break checked?,
            }
        }
        self.check_marks().await
    }

    #[cfg(feature = "cluster")]
    pub async fn prove_stand_ins(&self) -> Result<()> {
        self.await_checks(self.table.files().prove_all(&self.snapshot.segments)).await
    }

    /// Reads and hashes its files of marks afresh. They are small.
    pub async fn check_marks(&self) -> Result<()> {
        self.await_checks(self.table.files().check_marks(self.marks())).await?;
        self.check_settled().await
    }

    async fn check_settled(&self) -> Result<()> {
        let erased = self.snapshot.segments.iter().filter(|live| live.stand_in.is_some());
        match Vec::from_iter(erased.cloned()) {
            erased if erased.is_empty() => Ok(()),
            erased => {
                check_settled(&Arc::new(self.clone()).scan(erased), self.resolved.made_by).await
            }
        }
    }

    async fn await_checks(&self, mut checks: BoxStream<'_, (Id, Result<u64>)>) -> Result<()> {
        while let Some((id, hashed)) = checks.next().await {
            match hashed {
                Ok(bytes) => self.work.note_verified(bytes),
                Err(error) => return Err(self.diagnose(id, error).await),
            }
        }
        Ok(())
    }

    pub fn marks(&self) -> Vec<Arc<Marks>> {
        self.snapshot.segments.iter().filter_map(|live| live.marks.clone()).collect()
    }

    pub async fn hidden_in(&self, live: &LiveSegment) -> Result<Arc<Positions>> {
        match (self.table.files().hidden_in(live).await, &live.marks) {
            (Err(error), Some(marks)) => Err(self.diagnose(marks.id, error).await),
            (hidden, _) => hidden,
        }
    }

    /// A transaction that reads its table's rows commits only if nobody has changed them.
    pub fn note_read(&self, schema: &Arc<TableSchema>, filters: &[Expr]) -> Result<()> {
        let staging = self.table.staging().filter(|_| self.resolved.point == Point::Latest);
        staging.map_or(Ok(()), |staging| {
            staging.with(|staged| {
                staged.reads.unchanged_rows = true;
                staged.reads.matching.push(may_pass(schema, filters));
                Ok(())
            })
        })
    }

    /// The same for a read of its history up to now.
    pub(super) fn note_read_of_all(table: &TableContext) -> Result<()> {
        let latest = table.staging().map(|_| Self::latest(table)).transpose()?;
        latest.map_or(Ok(()), |latest| latest.note_read(&latest.snapshot.schema, &[]))
    }

    pub async fn diagnose(&self, segment: Id, error: Error) -> Error {
        diagnose(self.table.log(), segment, error, |_: &Log, _| self.check_unreclaimed()).await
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
        let pinned = self.clone();
        Scan {
            layout: Layout::Ordered(1 + cores().min(MAX_SEGMENTS_AHEAD)),
            description: description.collect(),
            receipt_row_bytes: (self.table.is_for_receipt)
                .then(|| row_bytes_on_record(&self.snapshot.segments)),
            work: self.work.clone(),
            diagnose: Arc::new(move |segment, error| {
                let pinned = pinned.clone();
                async move { pinned.diagnose(segment, error).await }.boxed()
            }),
            ..Scan::in_order(self.table.files().clone(), self.snapshot.schema.clone(), segments)
        }
    }

    /// Has a scan of its segments read less where the filters, which are applied above, ask for a few values.
    pub async fn look_up(&self, scan: &mut Scan, filters: &[Expr]) -> Result<()> {
        let lookups = scan.lookups(filters);
        if lookups.is_empty() {
            return Ok(());
        }
        let properties =
            TableProperties::of(self.resolved.node.properties(), &self.snapshot.schema);
        let TableProperties { mut bloom, bloom_key, .. } = properties.unwrap_or_default();
        bloom.extend(bloom_key);
        for lookup in lookups.iter().filter(|it| bloom.contains(&it.column)) {
            scan.narrow_by_bloom(lookup).await?;
        }
        // The first release's receipts depend on where a scan ends its batches.
        let may_choose = !scan.parquet.pushdown_filters
            && !self.table.is_for_receipt
            && !filters.iter().any(may_fail);
        scan.filters_early = may_choose && scan.gains_from_early_filters(&lookups).await;
        Ok(())
    }

    /// For a user, who may hand them to another tool. That would show the rows that marks hide.
    pub async fn describe(self: &Arc<Self>, segments: &[LiveSegment]) -> Result<Vec<SegmentInfo>> {
        let all = &self.snapshot.segments;
        let schema = schema_to_read(&self.table, &self.resolved);
        self.check_erased(&Scan { schema, ..self.scan(all.clone()) }, None, false).await?;
        let blank =
            |live: &LiveSegment| live.stand_in.as_ref().map_or(0, |it| it.blank_rows().count());
        let hidden: u64 = all.iter().map(|live| live.hidden_rows().max(blank(live))).sum();
        if hidden > 0 {
            return Err(Error::bad_input(format!(
                "deletion marks hide {hidden} rows of this point's files, so a list of paths would give \
                 wrong rows; read them with `sql --output` or `scan_as_of`, or compact the table first"
            )));
        }
        warn_of_stale_names(&self.snapshot.schema, segments);
        let store = self.table.store();
        Ok(segments.iter().map(|live| SegmentInfo::of(live.file(), store)).collect())
    }

    pub fn stats(&self) -> ScanStats {
        let (total, scanned) = (self.snapshot.segments.len() as u64, self.work.segments_opened());
        ScanStats {
            table: self.table.store().to_string(),
            as_of_event: self.resolved.as_of_event,
            snapshot_id: self.snapshot.id,
            settled: self.resolved.settled,
            ledger_head: self.resolved.ledger_head,
            anchored_through: self.table.log().trust.anchored_through(),
            segments_total: total,
            segments_skipped: total.saturating_sub(scanned),
            segments_scanned: scanned,
            bytes_verified: self.work.bytes_verified(),
            rows_erased: self.work.rows_erased(),
        }
    }
}
