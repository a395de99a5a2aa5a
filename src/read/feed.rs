//! The changes of a stretch of events: planned from the ledger alone, and then read.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, StringArray, UInt64Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::Segment;
use ledgerlake_core::history::{Change, Part, Source};
use ledgerlake_core::schema::TableSchema;

use super::diagnose::{diagnose, diagnosing_reader};
use super::rows::{RowHash, RowReader};
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::{Log, Verify};
use crate::runtime::runs;
use crate::scan::Batches;
use crate::segment::Recheck;
use crate::store::CONCURRENT_REQUESTS;

const PRELOADED_BYTES: u64 = 4 << 20;

/// How often each row both goes and comes.
type Common = HashMap<RowHash, u64>;

#[derive(Debug)]
pub struct Feed {
    table: TableContext,
    pub last: u64,
    columns: TableSchema,
    /// The columns, then `_change` and `_event`.
    pub schema: SchemaRef,
    pub(super) changes: Arc<[Change]>,
}

impl Feed {
    /// After the event `after`, and `through` that one or else the handle's newest.
    pub async fn new(
        table: &TableContext,
        after: Option<u64>,
        through: Option<u64>,
    ) -> Result<Self> {
        let last = through.map_or_else(|| table.head(), Ok)?;
        if let Some(unseen) =
            [after.unwrap_or(0), last].into_iter().find(|&it| Some(it) > table.head().ok())
        {
            table.resolve(unseen.into()).await?;
        }
        if let Some(after) = after.filter(|&after| after > last) {
            return Err(Error::bad_input(format!(
                "the changes can't end at event {last}, since they start after event {after}"
            )));
        }
        let (columns, changes) =
            table.log().changes(after.map_or(0, |after| after + 1), last).await?;
        let mut fields = columns.declared().fields().to_vec();
        for (name, data_type) in [("_change", DataType::Utf8), ("_event", DataType::UInt64)] {
            // A table that was filled from a feed has such columns of its own.
            let mut name = name.to_owned();
            while columns.declared().fields().find(&name).is_some() {
                name.insert(0, '_');
            }
            fields.push(Arc::new(Field::new(name, data_type, false)));
        }
        Ok(Self {
            table: table.clone(),
            columns,
            schema: Schema::new(fields).into(),
            changes: changes.into(),
            last,
        })
    }

    /// About how many rows it gives.
    pub fn rows(&self) -> u64 {
        self.changes
            .iter()
            .flat_map(|change| &change.parts)
            .map(Part::rows)
            .fold(0, u64::saturating_add)
    }

    fn records(changes: &[Change]) -> impl Iterator<Item = &Arc<Segment>> {
        changes
            .iter()
            .flat_map(|change| &change.parts)
            .flat_map(Part::segments)
            .map(|live| &live.record)
    }

    /// Refuses if a file has been reclaimed since the feed was planned.
    fn refuser(&self) -> impl Fn(&Log, Id) -> Result<()> + Send + Sync + use<> {
        let changes = self.changes.clone();
        move |log, _| log.check_changes(&changes)
    }

    /// What must hold before the first row, at the handle's level.
    pub async fn check(&self) -> Result<()> {
        if self.table.options().level == Verify::OnRead {
            return Ok(());
        }
        let mut records: Vec<_> = Self::records(&self.changes).cloned().collect();
        records.sort_by_key(|record| record.id);
        records.dedup_by_key(|record| record.id);
        let mut checks = self.table.files().check_whole(records, Recheck::IfTouched);
        while let Some((id, hashed)) = checks.next().await {
            if let Err(error) = hashed {
                return Err(diagnose(self.table.log(), id, error, self.refuser()).await);
            }
        }
        Ok(())
    }

    /// Each batch with the position of its change. Within one, the rows that go come first.
    pub fn read(self: &Arc<Self>) -> BoxStream<'static, (usize, Result<Option<RecordBatch>>)> {
        let tails = |at: usize| {
            Self::records(&self.changes[at..=at]).map(|record| record.tail_bytes()).sum()
        };
        let sized: Vec<(usize, u64)> = (0..self.changes.len()).map(|at| (at, tails(at))).collect();
        let (feed, reader) = (self.clone(), diagnosing_reader(&self.table, self.refuser()));
        // Each of many small events would otherwise cost a round trip of its own.
        let group = move |group: Vec<usize>| {
            let (feed, reader) = (feed.clone(), reader.clone());
            stream::once(async move {
                let changes = &feed.changes[group[0]..group[0] + group.len()];
                let first = Self::records(changes).take(CONCURRENT_REQUESTS).cloned().collect();
                feed.table.files().preload(first).await;
                stream::iter(group).flat_map(move |at| {
                    let rows = feed.clone().change(reader.clone(), at).try_flatten_stream();
                    rows.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |next| (at, next))
                })
            })
            .flatten()
        };
        stream::iter(runs(sized, CONCURRENT_REQUESTS, PRELOADED_BYTES)).flat_map(group).boxed()
    }

    async fn change(self: Arc<Self>, reader: RowReader, at: usize) -> Result<Batches> {
        let common =
            if self.changes[at].is_net { self.common(&reader, at).await? } else { Common::new() };
        let [goes, comes] = [(false, common.clone()), (true, common)].map(|(comes, common)| {
            let (feed, rows) = (self.clone(), self.side(&reader, at, comes));
            let rows =
                if common.is_empty() { rows } else { leave_out(rows, reader.clone(), common) };
            rows.try_filter(|rows| std::future::ready(rows.num_rows() > 0))
                .map(move |rows| feed.label(rows?, at, comes))
        });
        Ok(goes.chain(comes).boxed())
    }

    fn label(&self, rows: RecordBatch, at: usize, comes: bool) -> Result<RecordBatch> {
        let (_, mut columns, count) = rows.into_parts();
        columns.push(Arc::new(StringArray::new_repeated(
            if comes { "insert" } else { "delete" },
            count,
        )));
        columns.push(Arc::new(UInt64Array::from_value(self.changes[at].event, count)));
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    /// The rows that come, or else those that go, under the feed's columns.
    fn side(self: &Arc<Self>, reader: &RowReader, at: usize, comes: bool) -> Batches {
        let parts: Vec<_> =
            self.changes[at].parts.iter().filter(|part| part.comes == comes).cloned().collect();
        let (feed, reader) = (self.clone(), reader.clone());
        stream::iter(parts)
            .then(move |part| feed.clone().part(reader.clone(), part))
            .try_flatten()
            .boxed()
    }

    async fn part(self: Arc<Self>, reader: RowReader, part: Part) -> Result<Batches> {
        let schema = Arc::new(part.schema.unencoded()?);
        let (segments, only) = match &part.source {
            Source::Whole(live) => (std::slice::from_ref(live), None),
            Source::Before(step) => {
                (std::slice::from_ref(&step.old), Some(reader.affected(step).await?))
            }
            Source::After(step) => (&step.new[..], Some(reader.affected(step).await?)),
        };
        let rows = reader.read(schema.clone(), segments, only.as_ref())?;
        let reshape = move |rows: Result<RecordBatch>| {
            let columns = self.columns.reshaped(&rows?, &schema)?;
            Ok(RecordBatch::try_new(self.columns.declared().clone(), columns)?)
        };
        Ok(rows.map(reshape).boxed())
    }

    /// It holds a hash for each row of the smaller side.
    async fn common(self: &Arc<Self>, reader: &RowReader, at: usize) -> Result<Common> {
        let rows = |comes: bool| -> u64 {
            let side = self.changes[at].parts.iter().filter(|part| part.comes == comes);
            side.map(Part::rows).fold(0, u64::saturating_add)
        };
        let smaller = rows(true) < rows(false);
        let (mut waiting, mut common) = (Common::new(), Common::new());
        let mut hashes = reader.hashes(self.side(reader, at, smaller));
        while let Some(row) = hashes.try_next().await? {
            *waiting.entry(row).or_default() += 1;
        }
        let mut hashes = reader.hashes(self.side(reader, at, !smaller));
        while !waiting.is_empty()
            && let Some(row) = hashes.try_next().await?
        {
            if take_one(&mut waiting, row) {
                *common.entry(row).or_default() += 1;
            }
        }
        Ok(common)
    }
}

fn take_one(counts: &mut Common, row: RowHash) -> bool {
    let left = counts.remove(&row);
    counts.extend(left.filter(|&left| left > 1).map(|left| (row, left - 1)));
    left.is_some()
}

fn leave_out(rows: Batches, reader: RowReader, common: Common) -> Batches {
    let next = |(mut rows, reader, mut common): (Batches, RowReader, Common)| async move {
        let Some(batch) = rows.try_next().await? else {
            return Ok::<_, Error>(None);
        };
        let hashes = reader.hash(batch.clone()).await?.into_iter();
        let kept: BooleanArray = hashes.map(|row| Some(!take_one(&mut common, row))).collect();
        Ok(Some((filter_record_batch(&batch, &kept)?, (rows, reader, common))))
    };
    stream::try_unfold((rows, reader, common), next).boxed()
}
