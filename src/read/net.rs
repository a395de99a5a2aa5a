//! Nets the rows that come against equal ones that go, in a sort that can spill.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, UInt64Array};
use arrow::compute::{BatchCoalescer, interleave_record_batch};
use arrow::datatypes::{SchemaRef, UInt64Type};
use arrow::row::{RowConverter, SortField};
use futures::{StreamExt, TryStreamExt, stream};
use ledgerlake_core::schema::encode_rows;

use crate::error::{Error, Result};
use crate::execution::Executor;
use crate::row_bytes::row_sizes;
use crate::runtime::runs;
use crate::scan::Batches;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: u64 = 16 << 20;

/// What one event did to one value of a row.
#[derive(Clone)]
pub struct Net {
    batch: Arc<RecordBatch>,
    row: usize,
    bytes: u64,
    hash: [u8; 32],
    pub event: u64,
    /// How many more such rows there are afterwards. Never 0 in a group.
    pub count: i64,
}

/// A row to give so many `times`, with two numbers that say what it stands for.
pub struct Labelled {
    pub net: Net,
    pub times: u64,
    pub labels: [Option<u64>; 2],
}

/// `changes` are a feed's. Rows with one `key`, or without a key equal rows, form a group, which
/// `label` is given in order of value and event. The result has the table's columns, each row's
/// hash, and the two labels. It is in order of key, and the same each time.
pub fn netted(
    executor: &Executor,
    changes: Batches,
    key: Vec<usize>,
    label: fn(Vec<Net>) -> Vec<Labelled>,
    width: usize,
) -> Batches {
    let widened = changes.map(move |rows| with_identity(&rows?, &key)).boxed();
    let sorted = executor.sort(widened, [width + 3, width + 2, width + 1]);
    let mut open = (Vec::new(), Vec::<Net>::new());
    let groups = sorted.map_ok(Some).chain(stream::iter([Ok(None)])).map_ok(move |batch| {
        let (mut done, (identity, group)) = (Vec::new(), &mut open);
        let mut close = |group: &mut Vec<Net>| {
            group.retain(|net| net.count != 0);
            done.extend(label(std::mem::take(group)));
        };
        match batch.map(Arc::new) {
            None => close(group),
            Some(batch) => {
                for (own, net) in nets(&batch, width) {
                    if own != identity {
                        close(group);
                        own.clone_into(identity);
                    }
                    match group
                        .last_mut()
                        .filter(|last| (last.hash, last.event) == (net.hash, net.event))
                    {
                        Some(last) => last.count += net.count,
                        None => group.push(net),
                    }
                }
            }
        }
        spelled_out(done, width)
    });
    groups.try_flatten().boxed()
}

/// Adds each row's hash, and what its group goes by.
fn with_identity(changes: &RecordBatch, key: &[usize]) -> Result<RecordBatch> {
    let rows = changes.project(&Vec::from_iter(0..changes.num_columns() - 2))?;
    let mut hashes = Vec::with_capacity(rows.num_rows());
    encode_rows(&rows, |row| hashes.push(*blake3::hash(row).as_bytes()));
    let hashes: ArrayRef =
        Arc::new(FixedSizeBinaryArray::new(32, hashes.into_flattened().into(), None));
    let order = match key.is_empty() {
        // The first column only gives people an order that they can follow.
        true => {
            let first = rows.columns().first().filter(|values| !values.data_type().is_nested());
            first.into_iter().chain([&hashes]).cloned().collect()
        }
        false => rows.project(key)?.columns().to_vec(),
    };
    let fields = order.iter().map(|values| SortField::new(values.data_type().clone()));
    let identities =
        RowConverter::new(fields.collect())?.convert_columns(&order)?.try_into_binary()?;
    unnamed(changes.columns().iter().cloned().chain([hashes, Arc::new(identities) as _]))
}

fn unnamed(columns: impl IntoIterator<Item = ArrayRef>) -> Result<RecordBatch> {
    let named = columns.into_iter().enumerate().map(|(at, values)| (at.to_string(), values, true));
    Ok(RecordBatch::try_from_iter_with_nullable(named)?)
}

fn nets(batch: &Arc<RecordBatch>, width: usize) -> impl Iterator<Item = (&[u8], Net)> {
    let (changes, events) = (
        batch.column(width).as_string::<i32>(),
        batch.column(width + 1).as_primitive::<UInt64Type>(),
    );
    let (hashes, identities) = (
        batch.column(width + 2).as_fixed_size_binary(),
        batch.column(width + 3).as_binary::<i32>(),
    );
    row_sizes(batch).into_iter().enumerate().map(move |(row, bytes)| {
        let (hash, count) = (
            std::array::from_fn(|at| hashes.value(row)[at]),
            if changes.value(row) == "insert" { 1 } else { -1 },
        );
        (
            identities.value(row),
            Net { batch: batch.clone(), row, bytes, hash, event: events.value(row), count },
        )
    })
}

fn spelled_out(all: Vec<Labelled>, width: usize) -> Batches {
    let rows =
        all.into_iter().flat_map(|it| std::iter::repeat_n((it.net, it.labels), it.times as usize));
    let batch = move |rows: Vec<(Net, [Option<u64>; 2])>| {
        let (mut batches, mut picks) = (Vec::<&RecordBatch>::new(), Vec::new());
        for (Net { batch, row, .. }, _) in &rows {
            if !batches.last().is_some_and(|last| std::ptr::eq(*last, &**batch)) {
                batches.push(batch);
            }
            picks.push((batches.len() - 1, *row));
        }
        let picked = interleave_record_batch(&batches, &picks)?;
        let labels =
            [0, 1].map(|at| Arc::new(UInt64Array::from_iter(rows.iter().map(|it| it.1[at]))) as _);
        unnamed((0..width).chain([width + 2]).map(|at| picked.column(at).clone()).chain(labels))
    };
    let sized = rows.map(|row| {
        let bytes = row.0.bytes;
        (row, bytes)
    });
    stream::iter(runs(sized, BATCH_ROWS, BATCH_BYTES)).map(batch).boxed()
}

/// Where batches end steers a sum of floats, so it mustn't depend on how a sort spilled.
pub fn evenly_cut(schema: SchemaRef, rows: Batches) -> Batches {
    let (mut coalescer, mut open) = (BatchCoalescer::new(schema, BATCH_ROWS), (0, 0));
    let cut = move |next: Result<Option<RecordBatch>>| {
        match next? {
            Some(batch) => {
                let mut start = 0;
                for (end, bytes) in (1..).zip(row_sizes(&batch)) {
                    open = (open.0 + 1, open.1 + bytes);
                    if open.0 == BATCH_ROWS || open.1 >= BATCH_BYTES {
                        coalescer.push_batch(batch.slice(start, end - start))?;
                        coalescer.finish_buffered_batch()?;
                        (start, open) = (end, (0, 0));
                    }
                }
                coalescer.push_batch(batch.slice(start, batch.num_rows() - start))?;
            }
            None => coalescer.finish_buffered_batch()?,
        }
        let done = Vec::from_iter(std::iter::from_fn(|| coalescer.next_completed_batch()));
        Ok::<_, Error>(stream::iter(done).map(Ok))
    };
    rows.map_ok(Some).chain(stream::iter([Ok(None)])).map(cut).try_flatten().boxed()
}
