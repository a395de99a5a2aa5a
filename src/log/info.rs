//! Events, snapshots, names and segments as users see them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{CommitInfo, Event, InputInfo, Operation, RowCounts, Segment, Time};
use ledgerlake_core::history::Window;
use ledgerlake_core::state::SnapshotNode;

use crate::evidence::PublicKey;
use crate::log::{Point, Resolved};
use crate::store::Store;

/// One event of a table's ledger.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::{EventInfo, Operation};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.with_message("a typo").delete("qty = 70").await?;
///
/// let log = trades.log().await?;
/// assert_eq!((log[1].operation, log[1].deleted_records), (Operation::Delete, 1));
/// assert_eq!(EventInfo::to_batch(&log)?.num_rows(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventInfo {
    /// Its number, counted from 0.
    pub event: u64,
    /// The SHA-256 of its body, which the next event links to.
    pub hash: Digest,
    /// When it was committed, to the microsecond. Always later than the event before.
    pub time: DateTime<Utc>,
    /// What it did.
    pub operation: Operation,
    /// The branch that it is on.
    pub branch: String,
    /// The snapshot that was current on that branch afterwards.
    pub snapshot_id: Option<Digest>,
    /// What the writer said about it.
    pub message: Option<String>,
    /// Who the writer said they were.
    pub author: Option<String>,
    /// The writer's own keys and values.
    pub metadata: BTreeMap<String, String>,
    /// How many rows it brought that are new. A compaction brings none, and neither does an update.
    pub added_records: u64,
    /// How many rows it took out. A rollback, which makes no snapshot, counts none.
    pub deleted_records: u64,
    /// How many rows it updated.
    pub updated_records: u64,
    /// How many rows it erased, or erased cells of. Each stored copy and version of a row counts.
    pub erased_records: u64,
    /// How many rows that snapshot has.
    pub total_records: Option<u64>,
    /// How many segments it added.
    pub added_segments: u64,
    /// How many segments it took out of its branch.
    pub removed_segments: u64,
    /// The tag that it made or deleted, or the branch that it published.
    pub name: Option<String>,
    /// The snapshot that it pointed a branch or a tag at.
    pub target_snapshot_id: Option<Digest>,
    /// The key that it was made under.
    pub idempotency_key: Option<String>,
    /// The files that its append took the rows from, if it was given files.
    pub inputs: Vec<InputInfo>,
    /// The event that it reverted.
    pub reverted_event: Option<u64>,
    /// The minimum retention, if it set one.
    pub min_retention: Option<Duration>,
    /// Whether it made the table append-only.
    pub append_only: bool,
    /// The key that signed it.
    pub signer: Option<PublicKey>,
    /// The keys that may write after it, if it set them.
    pub keys: Vec<PublicKey>,
    /// The statement that made it, with `?` for each literal.
    pub statement: Option<String>,
    /// The columns that it set in the rows that it updated, whose cells it erased, or that it added, dropped or altered.
    pub changed_columns: Vec<String>,
    /// Set if it was [imported](crate::AppendableTable::import_from). Its time is then the source's word.
    pub source: Option<SourceInfo>,
    /// If it [put a loss on record](crate::AppendableTable::record_loss), the last event of that anchor.
    pub lost_through: Option<u64>,
    /// Set if an append returns this event without having made it.
    pub repeat: Option<Repeat>,
}

/// The version of a Delta or Iceberg table that an event was imported from.
///
/// ```
/// fn describe(event: &ledgerlake::EventInfo) -> Option<String> {
///     let source = event.source.as_ref()?;
///     Some(format!("from {}, on {}", source.format, source.imported_at))
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceInfo {
    /// `delta` or `iceberg`.
    pub format: String,
    /// That table's own id.
    pub table: String,
    /// Delta's version or Iceberg's snapshot id. `None` before an Iceberg table's first snapshot.
    pub version: Option<String>,
    /// What the source calls the change, such as `MERGE`.
    pub operation: Option<String>,
    /// When the source says that it was committed.
    pub time: DateTime<Utc>,
    /// When this event was made. It is no evidence from before then.
    pub imported_at: DateTime<Utc>,
}

/// An append that wrote nothing, since it had been made before under its
/// [idempotency key](crate::Rows::idempotency_key).
///
/// [`Rows::idempotency_key`](crate::Rows::idempotency_key) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repeat {
    /// The event that has since undone the original, such as a rollback. After a
    /// salvage some of the rows may be left. Another key appends all of them again.
    pub undone_by: Option<u64>,
}

/// One snapshot of a table.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.append(record_batch!(("qty", Int64, [900]))?).await?;
/// trades.rollback(0).await?;
///
/// let rows: Vec<_> = trades.snapshots().await?.iter().map(|made| made.total_records).collect();
/// assert_eq!(rows, [2, 3]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotInfo {
    /// The hash of the event that made it.
    pub snapshot_id: Digest,
    /// The snapshot that its branch had before.
    pub parent_snapshot_id: Option<Digest>,
    /// The event that made it.
    pub event: u64,
    /// When that was committed.
    pub time: DateTime<Utc>,
    /// What that event did.
    pub operation: Operation,
    /// How many rows are new in it.
    pub added_records: u64,
    /// How many rows it has.
    pub total_records: u64,
    /// False once any of its files is reclaimed. It says nothing about damage.
    pub readable: bool,
    /// The branch that it was made on.
    pub branch: String,
}

/// A branch or a tag.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::Point;
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.create_tag("q1-close", Point::Latest).await?;
///
/// assert_eq!((&*trades.tags().await?[0].name, &*trades.branches()[0].name), ("q1-close", "main"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NameInfo {
    /// The name.
    pub name: String,
    /// The snapshot that it stands for.
    pub snapshot_id: Digest,
    /// The event that made that snapshot.
    pub event: u64,
    /// How many rows that has.
    pub total_records: u64,
}

/// What a point stands for.
///
/// [`AppendableTable::resolve`](crate::AppendableTable::resolve) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PointInfo {
    /// An event or a snapshot id, which names the same rows whatever is committed later. For an
    /// event that the handle hasn't seen, it is that event's own time.
    pub point: Point,
    /// The event asked for, or one that gives the same read. `None` for a snapshot
    /// that was never on `main`.
    pub as_of_event: Option<u64>,
    /// The hash of the event that made the snapshot.
    pub snapshot_id: Digest,
    /// False for a time after the newest event, which a commit in flight may yet precede.
    pub settled: bool,
    /// The newest event that was taken into account.
    pub ledger_head: u64,
    /// How many rows the snapshot has.
    pub total_records: u64,
}

impl PointInfo {
    /// `unseen` is the time of its event, if the handle hasn't seen that.
    pub(super) fn of(resolved: &Resolved, unseen: Option<Time>) -> Self {
        let Resolved { as_of_event, settled, ledger_head, .. } = *resolved;
        let (snapshot_id, total_records) = (resolved.node.id, resolved.node.rows);
        let point = match (unseen, as_of_event) {
            (Some(time), _) => Point::Time(time.utc()),
            (None, Some(event)) => Point::Event(event),
            (None, None) => Point::Snapshot(snapshot_id.to_string()),
        };
        Self { point, as_of_event, snapshot_id, settled, ledger_head, total_records }
    }
}

impl SnapshotInfo {
    pub(super) fn of(window: &Window, node: &SnapshotNode) -> Self {
        let body = window.body(node.event);
        Self {
            snapshot_id: node.id,
            parent_snapshot_id: node.parent().map(|parent| parent.id),
            event: body.event,
            time: body.time.utc(),
            operation: body.operation,
            added_records: window.counts(node.event).inserted,
            total_records: node.rows,
            readable: window.state().is_readable(node.event),
            branch: body.branch.to_string(),
        }
    }
}

impl NameInfo {
    pub(crate) fn of(name: &str, snapshot: &SnapshotNode) -> Self {
        let &SnapshotNode { id: snapshot_id, event, rows: total_records, .. } = snapshot;
        Self { name: name.to_owned(), snapshot_id, event, total_records }
    }
}

/// One Parquet file of a table.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.append(record_batch!(("qty", Int64, [900]))?).await?;
///
/// assert_eq!(trades.segments_as_of(1).await?.len(), 2);
/// assert_eq!(trades.plan(1, "qty > 100").await?.iter().map(|file| file.rows).sum::<u64>(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentInfo {
    /// An absolute path, a URL, or the object's path in a store of your own.
    pub path: String,
    /// How many rows it holds.
    pub rows: u64,
    /// Its size in bytes.
    pub size: u64,
    /// The SHA-256 of the whole file.
    pub sha256: Digest,
}

impl EventInfo {
    /// `record` is the event's, unmasked. It has no target that the window doesn't know.
    pub(crate) fn of(window: &Window, number: u64, record: CommitInfo) -> Self {
        let (event, body) = (window.event(number), window.body(number));
        let target = body.target().and_then(|event| window.node(event));
        let current = window.branch_at(&body.branch, number).map(Arc::as_ref);
        Self {
            signer: window.signer_of(body).cloned().map(PublicKey),
            target_snapshot_id: target.map(|node| node.id),
            ..Self::new(event, current, window.counts(number), record)
        }
    }

    /// For a statement in a transaction, which made `node`.
    pub(crate) fn provisional(event: &Event, node: &SnapshotNode, counts: RowCounts) -> Self {
        Self::new(event, Some(node), counts, event.body.info.clone())
    }

    fn new(
        event: &Event,
        current: Option<&SnapshotNode>,
        counts: RowCounts,
        record: CommitInfo,
    ) -> Self {
        let (body, settings) = (&event.body, event.body.settings());
        let retention =
            settings.map(|first| first.retention_seconds).filter(|&seconds| seconds > 0);
        let made = current.filter(|_| body.makes_snapshot());
        Self {
            event: body.event,
            hash: event.hash,
            time: body.time.utc(),
            operation: body.operation,
            branch: body.branch.to_string(),
            snapshot_id: current.map(|node| node.id),
            changed_columns: made
                .map(|node| node.changed_columns(&record.columns))
                .unwrap_or_default(),
            source: record.source.map(|source| SourceInfo {
                format: source.format,
                table: source.table,
                version: source.version,
                operation: source.operation,
                time: source.time.utc(),
                imported_at: source.imported_at.utc(),
            }),
            statement: record.statement,
            message: record.message,
            author: record.author,
            metadata: record.metadata,
            added_records: counts.inserted,
            deleted_records: counts.deleted,
            updated_records: counts.updated,
            erased_records: body.erasures().iter().map(|erasure| erasure.rows.count()).sum(),
            reverted_event: body.reverted(),
            min_retention: body.retention_seconds().or(retention).map(Duration::from_secs),
            append_only: settings.is_some_and(|settings| settings.append_only),
            name: body.name().map(str::to_owned),
            idempotency_key: record.idempotency.map(|idempotency| idempotency.key),
            inputs: record.inputs,
            signer: None,
            keys: PublicKey::all(body.keys()),
            lost_through: body.lost_anchor().map(|it| it.0),
            repeat: None,
            target_snapshot_id: None,
            total_records: current.map(|node| node.rows),
            added_segments: body.added().count() as u64,
            removed_segments: body.removed().count() as u64,
        }
    }
}

impl SegmentInfo {
    pub(crate) fn of(record: &Segment, store: &Store) -> Self {
        Self {
            path: store.full_path(&record.path()),
            rows: record.rows,
            size: record.size,
            sha256: record.sha256,
        }
    }
}
