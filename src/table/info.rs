//! Events and segments as users see them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray, UInt64Array};
use chrono::{DateTime, Utc};

use crate::error::Result;
use crate::history::History;
use crate::ledger::{Digest, Operation, Segment};
use crate::store::Store;

/// One event of a table's ledger.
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
    /// How many rows it brought that are new. A compaction brings none.
    pub added_records: u64,
    /// How many rows that snapshot has.
    pub total_records: Option<u64>,
    /// How many segments it added.
    pub added_segments: u64,
    /// How many segments it took out of its branch.
    pub removed_segments: u64,
}

/// One Parquet file of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentInfo {
    /// An absolute path for a table in a folder, and the object's path in a store of your own.
    pub path: String,
    /// How many rows it holds.
    pub rows: u64,
    /// Its size in bytes.
    pub size: u64,
    /// The SHA-256 of the whole file.
    pub sha256: Digest,
}

fn numbers<T, N: Into<Option<u64>>>(items: &[T], of: impl Fn(&T) -> N) -> ArrayRef {
    Arc::new(items.iter().map(|item| of(item).into()).collect::<UInt64Array>())
}

fn texts<'a, T, S: ToString>(items: &'a [T], of: impl Fn(&'a T) -> Option<S>) -> ArrayRef {
    Arc::new(items.iter().map(|item| Some(of(item)?.to_string())).collect::<StringArray>())
}

fn times<T>(items: &[T], of: impl Fn(&T) -> DateTime<Utc>) -> ArrayRef {
    let micros = items.iter().map(|item| of(item).timestamp_micros());
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone("UTC"))
}

/// Every column is nullable, so that the schema doesn't depend on the rows.
fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))?)
}

impl EventInfo {
    pub(super) fn of(history: &History, number: u64) -> Self {
        let event = &history.events()[number as usize];
        let body = &event.body;
        let current = history.branch_at(&body.branch, number);
        Self {
            event: number,
            hash: event.hash,
            time: body.time.utc(),
            operation: body.operation,
            branch: body.branch.clone(),
            snapshot_id: current.map(|node| history.maker(node).hash),
            message: body.message.clone(),
            author: body.author.clone(),
            metadata: body.metadata.clone(),
            added_records: body.add.iter().map(|segment| segment.rows).sum(),
            total_records: current.map(|node| history.rows(node)),
            added_segments: body.added().count() as u64,
            removed_segments: body.removed().count() as u64,
        }
    }

    /// The events as Arrow rows, with `metadata` as JSON text.
    pub fn to_batch(events: &[Self]) -> Result<RecordBatch> {
        let json = |event: &Self| {
            serde_json::to_string(&event.metadata).ok().filter(|_| !event.metadata.is_empty())
        };
        batch([
            ("event", numbers(events, |event| event.event)),
            ("hash", texts(events, |event| Some(event.hash))),
            ("time", times(events, |event| event.time)),
            ("operation", texts(events, |event| Some(event.operation))),
            ("branch", texts(events, |event| Some(&event.branch))),
            ("snapshot_id", texts(events, |event| event.snapshot_id)),
            ("message", texts(events, |event| event.message.as_ref())),
            ("author", texts(events, |event| event.author.as_ref())),
            ("metadata", texts(events, json)),
            ("added_records", numbers(events, |event| event.added_records)),
            ("total_records", numbers(events, |event| event.total_records)),
            ("added_segments", numbers(events, |event| event.added_segments)),
            ("removed_segments", numbers(events, |event| event.removed_segments)),
        ])
    }
}

impl SegmentInfo {
    pub(super) fn of(record: &Segment, store: &Store) -> Self {
        Self {
            path: store.full_path(&record.path()),
            rows: record.rows,
            size: record.size,
            sha256: record.sha256,
        }
    }

    /// The segments as Arrow rows.
    pub fn to_batch(segments: &[Self]) -> Result<RecordBatch> {
        batch([
            ("path", texts(segments, |segment| Some(&segment.path))),
            ("rows", numbers(segments, |segment| segment.rows)),
            ("size", numbers(segments, |segment| segment.size)),
            ("sha256", texts(segments, |segment| Some(segment.sha256))),
        ])
    }
}
