//! The changes of a stretch of events: planned from the ledger alone, and then read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, UInt64Array, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::filter::batch_filter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::Segment;
use ledgerlake_core::history::{Change, LiveSegment, Part};
use ledgerlake_core::schema::TableSchema;

use super::diagnose::{diagnose, diagnosing_reader};
use super::erased::{Filters, Reading, erasures_in};
use super::netting::{Common, common_rows, leave_out};
use super::pinned::PinnedSnapshot;
use super::rows::RowReader;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::{Log, Verify};
use crate::runtime::runs;
use crate::scan::{Batches, Scan, ScanMetrics, prune};
use crate::segment::Recheck;
use crate::store::CONCURRENT_REQUESTS;

const PRELOADED_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct Feed {
    pub table: TableContext,
    pub columns: Arc<TableSchema>,
    /// The columns, then `_change` and `_event`.
    pub schema: SchemaRef,
    pub(super) changes: Arc<[Change]>,
    points: Vec<PinnedSnapshot>,
    work: Arc<ScanMetrics>,
    /// Rows that fail it are left out.
    filter: Option<Arc<dyn PhysicalExpr>>,
    /// Rows that it doesn't give, but that would be among its changes had they not been erased.
    pub(super) unchanged: Vec<Part>,
}

/// Whether the file has values for a column that `wanted` has, and that `then` didn't show.
pub(super) fn has_column_unknown_to(
    live: &LiveSegment,
    then: &TableSchema,
    wanted: &TableSchema,
) -> bool {
    let is_back = |id| then.column(id).is_none() && wanted.column(id).is_some();
    *live.schema != *then && live.schema.walk().any(|column| is_back(column.id))
}

fn distinct_segments(changes: &[Change]) -> Vec<LiveSegment> {
    let (all, mut seen) = (changes.iter().flat_map(|change| &change.parts), HashSet::new());
    all.flat_map(Part::segments).filter(|live| seen.insert(live.record.id)).cloned().collect()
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
        let events = (after.map_or(0, |after| after + 1), last);
        let (columns, changes) = table.log().changes(events, table.has_fixed_head()).await?;
        if through.is_none() {
            PinnedSnapshot::note_read_of_all(table)?;
        }
        let end = PinnedSnapshot::unchecked(table, table.resolve(last.into()).await?);
        Ok(Self::of(columns, changes, vec![end]))
    }

    /// `points` end with the one that the changes lead to.
    pub(super) fn of(
        columns: TableSchema,
        mut changes: Vec<Change>,
        mut points: Vec<PinnedSnapshot>,
    ) -> Self {
        let (table, work) = (points[0].table.clone(), Arc::<ScanMetrics>::default());
        let stand_ins = table.log().stand_ins();
        for part in changes
            .iter_mut()
            .flat_map(|change| &mut change.parts)
            .filter(|_| !stand_ins.is_empty())
        {
            *part = part.stored(&stand_ins);
        }
        let (segments, erases) = (distinct_segments(&changes), changes.iter().any(|it| it.erases));
        let erased: HashSet<_> =
            erasures_in(&segments).flat_map(|it| it.columns.iter().flatten()).collect();
        let columns = Arc::new(columns).with_nulls_in(|id| erases || erased.contains(&id));
        let last = points.pop().map(|end| end.standing_for(segments, work.clone()));
        points.extend(last);
        let (schema, changes) = (columns.declared().clone(), changes.into());
        let feed = Self {
            table,
            columns,
            schema,
            changes,
            points,
            work,
            filter: None,
            unchanged: Vec::new(),
        };
        let labels = [("_change", DataType::Utf8, false), ("_event", DataType::UInt64, false)];
        Self { schema: feed.schema_with(labels), ..feed }
    }

    /// The points that stand for it in stats and in a receipt. The last has its counts.
    pub fn points(&self) -> Vec<PinnedSnapshot> {
        let held = self.points.iter().flat_map(|point| point.resolved.node.segments());
        let held: HashSet<_> = held.flat_map(|live| live.files()).collect();
        let mut points = self.points.clone();
        if let Some(end) = points.last_mut() {
            end.needs_older_files =
                self.changes.iter().flat_map(Change::files).any(|id| !held.contains(&id));
        }
        points
    }

    /// The event that it ends with.
    pub fn last(&self) -> u64 {
        self.points.last().and_then(|end| end.resolved.as_of_event).unwrap_or(0)
    }

    /// The table's columns and then these, each with whether it may be null.
    pub(super) fn schema_with<const N: usize>(
        &self,
        more: [(&str, DataType, bool); N],
    ) -> SchemaRef {
        let mut fields = self.columns.declared().fields().to_vec();
        for (name, data_type, is_nullable) in more {
            // A table that was filled from a feed has such columns of its own.
            let mut name = name.to_owned();
            while self.columns.declared().fields().find(&name).is_some() {
                name.insert(0, '_');
            }
            fields.push(Arc::new(Field::new(name, data_type, is_nullable)));
        }
        Schema::new(fields).into()
    }

    /// Those that it reads, each once.
    pub fn segments(&self) -> Vec<LiveSegment> {
        distinct_segments(&self.changes)
    }

    /// Refuses if it needs what was erased after the event that it is about. Of a change that isn't
    /// netted, only the `projection` of the table's columns is needed.
    pub async fn check_erased(
        &self,
        projection: Option<&[usize]>,
        filters: Filters<'_>,
        without_erased: bool,
    ) -> Result<()> {
        let reader = diagnosing_reader(&self.table, self.refuser()).counting(self.work.clone());
        let without_erased = without_erased || self.table.without_erased;
        for change in self.changes.iter() {
            for part in &change.parts {
                self.table.log().check_stand_ins(change.event, part.holders()).await?;
            }
            let is_touched =
                |part: &&Part| erasures_in(part.holders()).any(|it| it.event > change.event);
            for part in change.parts.iter().chain(&self.unchanged).filter(is_touched) {
                let projection = projection.filter(|_| !change.is_net).map(<[_]>::to_vec);
                let scan = Scan {
                    schema: self.columns.with_nulls_in(|_| true),
                    projection,
                    ..reader.scan_of(part).await?
                };
                let (what, seen) =
                    (&format!("what changed from event {} on", change.event), change.event);
                Reading { what, seen, is_present: false, without_erased, filters }
                    .check(&scan)
                    .await?;
            }
        }
        Ok(())
    }

    /// With only the rows that pass the filters, which name the table's columns. It skips segments by
    /// their bounds.
    pub async fn narrowed(
        self: &Arc<Self>,
        session: &dyn Session,
        filters: &[Expr],
    ) -> Result<Arc<Self>> {
        let Some(filter) = conjunction(filters.iter().cloned().map(unnormalize_col)) else {
            return Ok(self.clone());
        };
        let segments = self.segments();
        self.work.note_verified(self.table.log().load_bounds(&segments).await);
        let kept = prune(session, &self.columns, &segments, filters);
        let kept: HashSet<_> = kept.iter().map(|live| live.record.id).collect();
        let may_match = |part: &&Part| {
            let may = |live: &LiveSegment| {
                kept.contains(&live.record.id)
                    || has_column_unknown_to(live, &part.schema, &self.columns)
            };
            part.holders().iter().any(may)
        };
        let narrowed = |change: &Change| Change {
            parts: change.parts.iter().filter(may_match).cloned().collect(),
            ..*change
        };
        let filter =
            session.create_physical_expr(filter, &self.columns.declared().clone().try_into()?)?;
        let changes = self.changes.iter().map(narrowed).collect();
        Ok(Arc::new(Self { changes, filter: Some(filter), ..Self::clone(self) }))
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
            .map(LiveSegment::file)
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
        let segments = self.segments();
        let records = segments.iter().map(|live| live.file().clone()).collect();
        let marks = self.changes.iter().flat_map(|change| &change.parts).flat_map(Part::marks);
        let marks = HashMap::<_, _>::from_iter(marks.map(|marks| (marks.id, marks.clone())));
        let files = self.table.files();
        let mut checks = files
            .check_whole(records, Recheck::IfTouched)
            .chain(files.prove_all(&segments))
            .chain(files.check_marks(marks.into_values().collect()));
        while let Some((id, hashed)) = checks.next().await {
            if let Err(error) = hashed {
                return Err(diagnose(self.table.log(), id, error, self.refuser()).await);
            }
        }
        Ok(())
    }

    pub fn batches(self: &Arc<Self>) -> Batches {
        self.read().filter_map(|(_, next)| std::future::ready(next.transpose())).boxed()
    }

    /// Each batch with the position of its change. Within one, the rows that go come first.
    pub fn read(self: &Arc<Self>) -> BoxStream<'static, (usize, Result<Option<RecordBatch>>)> {
        let tails = |at: usize| {
            Self::records(&self.changes[at..=at]).map(|record| record.tail_bytes()).sum()
        };
        let sized: Vec<(usize, u64)> = (0..self.changes.len()).map(|at| (at, tails(at))).collect();
        let (feed, reader) = (
            self.clone(),
            diagnosing_reader(&self.table, self.refuser()).counting(self.work.clone()),
        );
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
        if self.changes[at].erases {
            return self.erasure(&reader, at);
        }
        let common =
            if self.changes[at].is_net { self.common(&reader, at).await? } else { Common::new() };
        let [goes, comes] = [(false, common.clone()), (true, common)].map(|(comes, common)| {
            let (feed, rows) = (self.clone(), self.side(&reader, at, comes));
            let rows =
                if common.is_empty() { rows } else { leave_out(rows, reader.clone(), common) };
            rows.try_filter(|rows| std::future::ready(rows.num_rows() > 0))
                .map(move |rows| feed.label(rows?, at, if comes { "insert" } else { "delete" }))
        });
        Ok(goes.chain(comes).boxed())
    }

    /// What an erasure left of the rows of `main`. If it had none, one row of nulls tells of it.
    fn erasure(self: Arc<Self>, reader: &RowReader, at: usize) -> Result<Batches> {
        let fields = self.columns.declared().fields().iter();
        let nulls = fields.map(|field| new_null_array(field.data_type(), 1)).collect();
        let mut nulls = Some(RecordBatch::try_new(self.columns.declared().clone(), nulls)?);
        // Its marks hide only rows that are erased, and those aren't read as going.
        let rows =
            self.side(reader, at, false).try_filter(|rows| std::future::ready(rows.num_rows() > 0));
        let rows = rows.map_ok(Some).chain(stream::iter([Ok(None)])).try_filter_map(move |rows| {
            let instead = nulls.take();
            std::future::ready(Ok(rows.or(instead)))
        });
        Ok(rows.map(move |rows| self.label(rows?, at, "erase")).boxed())
    }

    fn label(&self, rows: RecordBatch, at: usize, change: &str) -> Result<RecordBatch> {
        let (_, mut columns, count) = rows.into_parts();
        columns.push(Arc::new(StringArray::new_repeated(change, count)));
        columns.push(Arc::new(UInt64Array::from_value(self.changes[at].event, count)));
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    /// The rows that come, or else those that go, under the feed's columns.
    fn side(self: &Arc<Self>, reader: &RowReader, at: usize, comes: bool) -> Batches {
        let parts: Vec<_> =
            self.changes[at].parts.iter().filter(|part| part.comes == comes).cloned().collect();
        let (columns, reader, filter) = (self.columns.clone(), reader.clone(), self.filter.clone());
        let read = move |part| reader.clone().part(part, columns.clone(), filter.clone());
        let rows = stream::iter(parts).then(read).try_flatten();
        match self.filter.clone() {
            Some(filter) => rows.map(move |rows| Ok(batch_filter(&rows?, &filter)?)).boxed(),
            None => rows.boxed(),
        }
    }

    async fn common(self: &Arc<Self>, reader: &RowReader, at: usize) -> Result<Common> {
        let rows = |comes: bool| -> u64 {
            let side = self.changes[at].parts.iter().filter(|part| part.comes == comes);
            side.map(Part::rows).fold(0, u64::saturating_add)
        };
        let smaller = rows(true) < rows(false);
        let [smaller, larger] = [smaller, !smaller].map(|comes| self.side(reader, at, comes));
        common_rows(reader, smaller, larger).await
    }
}
