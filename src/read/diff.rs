//! The net difference between two points.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, SchemaRef, UInt64Type};
use futures::{Stream, StreamExt, TryStreamExt};
use ledgerlake_core::event::RowCounts;
use ledgerlake_core::history::{Change, LiveSegment, Part, Source};
use ledgerlake_core::schema::TableSchema;

use super::erased::erasures_in;
use super::feed::has_column_unknown_to;
use super::net::{Labelled, Net, evenly_cut, netted};
use super::{Feed, PinnedSnapshot};
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::execution::Executor;
use crate::log::Point;
use crate::properties::TableProperties;
use crate::scan::Batches;

const CHANGES: [&str; 4] = ["insert", "delete", "update_before", "update_after"];

/// The name of a column of `to` that `from` has too, but with values that have nothing to do with it.
pub fn replaced_column<'a>(from: &TableSchema, to: &'a TableSchema) -> Option<&'a str> {
    let new = to.columns().iter().filter(|column| from.column(column.id).is_none());
    let is_dropped = |name: &str| {
        from.columns().iter().any(|old| old.name == name && to.column(old.id).is_none())
    };
    new.map(|column| &column.name[..]).find(|name| is_dropped(name))
}

#[derive(Debug)]
pub struct Diff {
    pub feed: Arc<Feed>,
    /// That of the later point. Rows are paired by it.
    pub key: Vec<usize>,
    /// The columns of the later point, then `_change`.
    pub schema: SchemaRef,
}

/// The verified difference between two points, as a stream of batches in order of the primary key.
///
/// [`AppendableTable::diff`](crate::AppendableTable::diff) has an example.
pub struct DiffStream {
    schema: SchemaRef,
    batches: Batches,
}

impl DiffStream {
    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Stream for DiffStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl fmt::Debug for DiffStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiffStream").field("schema", &self.schema).finish_non_exhaustive()
    }
}

impl Diff {
    pub async fn between(table: &TableContext, from: Point, to: Point) -> Result<Self> {
        Self::new(PinnedSnapshot::at(table, from).await?, PinnedSnapshot::at(table, to).await?)
    }

    pub fn new(from: PinnedSnapshot, to: PinnedSnapshot) -> Result<Self> {
        let (old, new) = (&from.resolved.node, &to.resolved.node);
        if let Some(name) = replaced_column(&old.schema, &new.schema) {
            return Err(Error::bad_input(format!(
                "the column {name:?} was converted or replaced between these points, so they can't be compared; \
                 take the difference on each side of that change"
            )));
        }
        // A column that was dropped is back, with values in the very same files.
        let is_back = |live: &_| has_column_unknown_to(live, &old.schema, &new.schema);
        let parts = match from.snapshot.segments.iter().any(is_back) {
            true => Part::all_of(old, false).chain(Part::all_of(new, true)).collect(),
            false => Part::between(old, new),
        };
        // An erasure between the two points changes cells in files that they share.
        let [first, last] =
            [u64::min, u64::max].map(|pick| pick(from.resolved.seen(), to.resolved.seen()));
        let older = if from.resolved.seen() == first { &from } else { &to };
        let is_erased = |live: &&LiveSegment| {
            erasures_in(std::slice::from_ref(live)).any(|it| first < it.event && it.event <= last)
        };
        let whole = |live: &LiveSegment| Part {
            comes: false,
            schema: older.snapshot.schema.clone(),
            source: Source::Whole(live.clone()),
        };
        let unchanged = older.snapshot.segments.iter().filter(is_erased).map(whole).collect();
        let (time, hash) = (Default::default(), new.id);
        let change = Change { event: first, hash, time, parts, is_net: false, erases: false };
        let key = TableProperties::of(new.properties(), &new.schema)?.key;
        let mut feed =
            Feed::of(new.schema.supertype(&[&old.schema])?, vec![change], vec![from, to]);
        feed.unchanged = unchanged;
        Ok(Self {
            schema: feed.schema_with([("_change", DataType::Utf8, false)]),
            feed: feed.into(),
            key,
        })
    }

    /// `changes` are its feed's, or some of them.
    pub fn rows(&self, executor: &Executor, changes: Batches) -> Batches {
        let (schema, width) = (self.schema.clone(), self.schema.fields().len() - 1);
        let finish = move |rows: Result<RecordBatch>| {
            let rows = rows?;
            let kinds = rows.column(width + 1).as_primitive::<UInt64Type>().values().iter();
            let changes =
                Arc::new(StringArray::from_iter_values(kinds.map(|&kind| CHANGES[kind as usize])));
            Ok(RecordBatch::try_new(
                schema.clone(),
                [&rows.columns()[..width], &[changes]].concat(),
            )?)
        };
        let rows = netted(executor, changes, self.key.clone(), label, width);
        evenly_cut(self.schema.clone(), rows.map(finish).boxed())
    }

    pub fn into_stream(self) -> DiffStream {
        DiffStream {
            batches: self.rows(&self.feed.table.executor(), self.feed.batches()),
            schema: self.schema,
        }
    }

    pub async fn counts(self) -> Result<RowCounts> {
        let mut rows = self.into_stream();
        let mut counts = RowCounts::default();
        while let Some(batch) = rows.try_next().await? {
            let changes = batch.column(batch.num_columns() - 1).as_string::<i32>();
            let [inserted, deleted, updated, _] = CHANGES
                .map(|kind| changes.iter().filter(|change| *change == Some(kind)).count() as u64);
            counts += RowCounts { inserted, updated, deleted };
        }
        Ok(counts)
    }
}

fn label(mut group: Vec<Net>) -> Vec<Labelled> {
    group.sort_by_key(|net| net.count > 0);
    // The key may be newer than the first point, which then has several rows with it.
    let is_update = matches!(&group[..], [before, after] if (before.count, after.count) == (-1, 1));
    let labelled = |net: Net| {
        let kind = if is_update { 2 + u64::from(net.count > 0) } else { u64::from(net.count < 0) };
        Labelled { times: net.count.unsigned_abs(), net, labels: [Some(kind), None] }
    };
    group.into_iter().map(labelled).collect()
}
