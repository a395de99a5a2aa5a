//! What is known about a table's history, as Arrow rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, ListArray, MapBuilder, RecordBatch, StringArray, StringBuilder,
    StructArray, TimestampMicrosecondArray, UInt64Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::nullif;
use arrow::datatypes::Field;
use chrono::{DateTime, Utc};
use ledgerlake_core::event::InputInfo;

use crate::error::Result;
use crate::log::{EventInfo, NameInfo, SegmentInfo, SnapshotInfo};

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

fn flags<T>(items: &[T], of: impl Fn(&T) -> bool) -> ArrayRef {
    Arc::new(items.iter().map(|item| Some(of(item))).collect::<BooleanArray>())
}

/// For each row, a list of what `of` gives. `values` makes the items of all into one array.
fn lists<R, T>(
    rows: &[R],
    of: impl Fn(&R) -> &[T],
    values: impl FnOnce(&[&T]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let items = values(&rows.iter().flat_map(&of).collect::<Vec<_>>())?;
    let item = Field::new_list_field(items.data_type().clone(), true);
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|row| of(row).len()));
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, items, None)?))
}

fn inputs(inputs: &[&InputInfo]) -> Result<ArrayRef> {
    let words = |all: &[&String]| Ok(texts(all, Some));
    Ok(Arc::new(StructArray::from(batch([
        ("name", texts(inputs, |input| Some(&input.name))),
        ("sha256", texts(inputs, |input| input.sha256)),
        ("rows", numbers(inputs, |input| input.rows)),
        ("options", lists(inputs, |input| &input.options, words)?),
        ("inferred", lists(inputs, |input| &input.inferred, words)?),
    ])?)))
}

fn sources(events: &[EventInfo]) -> Result<ArrayRef> {
    let all = Vec::from_iter(events.iter().map(|event| event.source.as_ref()));
    let (schema, columns, _) = batch([
        ("format", texts(&all, |it| Some(&(*it)?.format))),
        ("table", texts(&all, |it| Some(&(*it)?.table))),
        ("version", texts(&all, |it| (*it)?.version.as_ref())),
        ("operation", texts(&all, |it| (*it)?.operation.as_ref())),
        ("time", times(&all, |it| it.map(|it| it.time).unwrap_or_default())),
        ("imported_at", times(&all, |it| it.map(|it| it.imported_at).unwrap_or_default())),
    ])?
    .into_parts();
    // DataFusion reads a field without looking at its struct.
    let is_absent = BooleanArray::from_iter(all.iter().map(|it| Some(it.is_none())));
    let columns = columns.iter().map(|it| nullif(it, &is_absent)).collect::<Result<_, _>>()?;
    let present = Some(all.iter().map(Option::is_some).collect());
    Ok(Arc::new(StructArray::try_new(schema.fields().clone(), columns, present)?))
}

fn metadata(events: &[EventInfo]) -> Result<ArrayRef> {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for event in events {
        maps.keys().extend(event.metadata.keys().map(Some));
        maps.values().extend(event.metadata.values().map(Some));
        maps.append(true)?;
    }
    Ok(Arc::new(maps.finish()))
}

impl EventInfo {
    /// The events as Arrow rows, with the columns of `ledger_events`.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    /// let rows = ledgerlake::EventInfo::to_batch(&trades.log().await?)?;
    /// assert_eq!((rows.num_rows(), &rows.schema().field(0).name()[..]), (1, "event"));
    /// # Ok(()) }
    /// ```
    pub fn to_batch(events: &[Self]) -> Result<RecordBatch> {
        batch([
            ("event", numbers(events, |event| event.event)),
            ("hash", texts(events, |event| Some(event.hash))),
            ("time", times(events, |event| event.time)),
            ("operation", texts(events, |event| Some(event.operation))),
            ("branch", texts(events, |event| Some(&event.branch))),
            ("snapshot_id", texts(events, |event| event.snapshot_id)),
            ("message", texts(events, |event| event.message.as_ref())),
            ("author", texts(events, |event| event.author.as_ref())),
            ("metadata", metadata(events)?),
            ("added_records", numbers(events, |event| event.added_records)),
            ("deleted_records", numbers(events, |event| event.deleted_records)),
            ("updated_records", numbers(events, |event| event.updated_records)),
            ("total_records", numbers(events, |event| event.total_records)),
            ("added_segments", numbers(events, |event| event.added_segments)),
            ("removed_segments", numbers(events, |event| event.removed_segments)),
            ("name", texts(events, |event| event.name.as_ref())),
            ("target_snapshot_id", texts(events, |event| event.target_snapshot_id)),
            ("idempotency_key", texts(events, |event| event.idempotency_key.as_ref())),
            ("inputs", lists(events, |event| &event.inputs, inputs)?),
            ("reverted_event", numbers(events, |event| event.reverted_event)),
            (
                "min_retention_seconds",
                numbers(events, |event| event.min_retention.map(|age| age.as_secs())),
            ),
            ("append_only", flags(events, |event| event.append_only)),
            ("signer", texts(events, |event| event.signer.as_ref())),
            ("keys", lists(events, |event| &event.keys, |keys| Ok(texts(keys, Some)))?),
            ("statement", texts(events, |event| event.statement.as_ref())),
            (
                "changed_columns",
                lists(events, |event| &event.changed_columns, |names| Ok(texts(names, Some)))?,
            ),
            ("erased_records", numbers(events, |event| event.erased_records)),
            ("source", sources(events)?),
            ("lost_through", numbers(events, |event| event.lost_through)),
        ])
    }
}

impl SegmentInfo {
    /// The segments as Arrow rows, like [`EventInfo::to_batch`].
    pub fn to_batch(segments: &[Self]) -> Result<RecordBatch> {
        batch([
            ("path", texts(segments, |segment| Some(&segment.path))),
            ("rows", numbers(segments, |segment| segment.rows)),
            ("size", numbers(segments, |segment| segment.size)),
            ("sha256", texts(segments, |segment| Some(segment.sha256))),
        ])
    }
}

impl SnapshotInfo {
    /// The snapshots as Arrow rows, like [`EventInfo::to_batch`].
    pub fn to_batch(snapshots: &[Self]) -> Result<RecordBatch> {
        batch([
            ("snapshot_id", texts(snapshots, |snapshot| Some(snapshot.snapshot_id))),
            ("parent_snapshot_id", texts(snapshots, |snapshot| snapshot.parent_snapshot_id)),
            ("event", numbers(snapshots, |snapshot| snapshot.event)),
            ("time", times(snapshots, |snapshot| snapshot.time)),
            ("operation", texts(snapshots, |snapshot| Some(snapshot.operation))),
            ("added_records", numbers(snapshots, |snapshot| snapshot.added_records)),
            ("total_records", numbers(snapshots, |snapshot| snapshot.total_records)),
            ("readable", flags(snapshots, |snapshot| snapshot.readable)),
            ("branch", texts(snapshots, |snapshot| Some(&snapshot.branch))),
        ])
    }
}

impl NameInfo {
    /// The names as Arrow rows, like [`EventInfo::to_batch`].
    pub fn to_batch(names: &[Self]) -> Result<RecordBatch> {
        batch([
            ("name", texts(names, |name| Some(&name.name))),
            ("snapshot_id", texts(names, |name| Some(name.snapshot_id))),
            ("event", numbers(names, |name| name.event)),
            ("total_records", numbers(names, |name| name.total_records)),
        ])
    }
}
