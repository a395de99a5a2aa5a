//! Which segments a compaction writes again, and in which order their rows come out.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::row::{OwnedRow, RowConverter, SortField};
use futures::FutureExt;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Rewrite, SortKey};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{TableSchema, list_names};

use crate::error::{Error, Result};
use crate::properties::TableProperties;
use crate::read::PinnedSnapshot;
use crate::runtime::{cores, share};
use crate::scan::Scan;
use crate::segment::WriteOptions;
use crate::store::CONCURRENT_REQUESTS;

pub struct CompactionPlan {
    /// The positions of columns, each with whether it descends.
    pub order: Vec<(usize, bool)>,
    pub rewrite: Rewrite,
    is_clustering: bool,
    target_bytes: u64,
}

/// Where a segment's rows lie in the clustering order.
struct Extent {
    live: LiveSegment,
    least: OwnedRow,
    greatest: OwnedRow,
    is_sorted: bool,
}

impl CompactionPlan {
    /// Without `sort_by`, it is the table's clustering order, or the order that the rows have.
    pub fn new(
        base: &PinnedSnapshot,
        sort_by: &[(String, bool)],
        target_bytes: u64,
    ) -> Result<Self> {
        let schema = &base.snapshot.schema;
        let position = |(name, descends): &(String, bool)| match schema.declared().index_of(name) {
            Ok(at) => Ok((at, *descends)),
            Err(_) => Err(Error::bad_input(format!(
                "can't sort by {name:?}: the table has only {}",
                list_names(schema.columns())
            ))),
        };
        let mut order: Vec<_> = sort_by.iter().map(position).collect::<Result<_>>()?;
        if sort_by.is_empty() {
            let properties = TableProperties::of(base.resolved.node.properties(), schema)?;
            order.extend(properties.cluster_by.into_iter().map(|at| (at, false)));
        }
        let key =
            |&(at, descending): &(usize, bool)| SortKey { id: schema.columns()[at].id, descending };
        let (sorted_by, target_size) =
            (order.iter().map(key).collect(), (!sort_by.is_empty()).then_some(target_bytes));
        let is_clustering = sort_by.is_empty() && !order.is_empty();
        Ok(Self {
            order,
            rewrite: Rewrite::Compact { sorted_by, target_size },
            is_clustering,
            target_bytes,
        })
    }

    /// Whether it sorts the whole table.
    pub fn takes_all(&self) -> bool {
        !self.order.is_empty() && !self.is_clustering
    }

    /// The segments of each run are written again together. None of them is `excluded`.
    pub async fn runs(
        &self,
        base: &Arc<PinnedSnapshot>,
        excluded: &HashSet<Id>,
    ) -> Result<Vec<Vec<LiveSegment>>> {
        let (segments, schema) = (&base.snapshot.segments, &base.snapshot.schema);
        let is_free = |live: &LiveSegment| !excluded.contains(&live.record.id);
        if self.takes_all() {
            // An append that raced with the last sort is in its snapshot, but wasn't sorted.
            let last = &base.table.log().event(base.resolved.made_by).await?.body;
            let is_sorted =
                last.rewrite() == Some(&self.rewrite) && last.added().count() == segments.len();
            let is_due = !is_sorted && !segments.is_empty() && excluded.is_empty();
            return Ok(Vec::from_iter(is_due.then(|| segments.clone())));
        }
        // Each with whether it is in order. Only neighbours may be joined.
        let groups = match self.is_clustering {
            true => {
                self.overlapping(base, segments.iter().filter(|it| is_free(it)).cloned().collect())
                    .await?
            }
            false => segments.iter().map(|live| (vec![live.clone()], true)).collect(),
        };
        let is_small = |(group, _): &(Vec<LiveSegment>, bool)| {
            let shown = |live: &LiveSegment| share(live.record.size, live.rows(), live.record.rows);
            is_free(&group[0]) && group.iter().map(shown).sum::<u64>() < self.target_bytes / 2
        };
        let unfiltered = lacking_bloom_filters(base).await?;
        let is_due = |run: &&[(Vec<LiveSegment>, bool)]| match run {
            [(group, true)] => {
                is_free(&group[0])
                    && (group[0].marks.is_some()
                        || has_dropped_column(&group[0], schema)
                        || unfiltered.contains(&group[0].record.id))
            }
            _ => true,
        };
        let is_guarded = base.table.log().state(|state| state.is_guarded());
        let may_join = |a: &LiveSegment, b: &LiveSegment| {
            !is_guarded || losing_column(&[a.clone(), b.clone()]).is_none()
        };
        let runs = groups.chunk_by(|a, b| is_small(a) && is_small(b) && may_join(&a.0[0], &b.0[0]));
        let runs = runs.filter(is_due);
        Ok(runs.map(|run| run.iter().flat_map(|(group, _)| group.clone()).collect()).collect())
    }

    /// Groups the segments whose rows interleave, in clustering order.
    async fn overlapping(
        &self,
        base: &Arc<PinnedSnapshot>,
        segments: Vec<LiveSegment>,
    ) -> Result<Vec<(Vec<LiveSegment>, bool)>> {
        let schema = Arc::new(base.snapshot.schema.unencoded()?);
        let (columns, order) =
            (Vec::from_iter(self.order.iter().map(|it| it.0)), SortOptions::default().nulls_last());
        let field = |&at: &usize| {
            SortField::new_with_options(schema.declared().field(at).data_type().clone(), order)
        };
        let converter = RowConverter::new(columns.iter().map(field).collect())?;
        let scan = |live| Scan {
            schema: schema.clone(),
            projection: Some(columns.clone()),
            ..base.scan(vec![live])
        };
        let extents =
            Vec::from_iter(segments.into_iter().map(|live| extent(scan(live), &converter)));
        let extents: Vec<_> =
            futures::stream::iter(extents).buffered(cores()).try_collect().await?;
        let mut extents = Vec::from_iter(extents.into_iter().flatten());
        extents.sort_by(|a, b| (&a.least, &a.greatest).cmp(&(&b.least, &b.greatest)));
        let (mut groups, mut reach) = (Vec::<(Vec<_>, bool)>::new(), None);
        for Extent { live, least, greatest, is_sorted } in extents {
            match groups.last_mut().filter(|_| reach.as_ref().is_some_and(|reach| least < *reach)) {
                Some((group, is_in_order)) => {
                    group.push(live);
                    *is_in_order = false;
                }
                None => groups.push((vec![live], is_sorted)),
            }
            reach = reach.max(Some(greatest));
        }
        Ok(groups)
    }
}

/// The segments that would gain a filter for a column that the property `bloom` names.
async fn lacking_bloom_filters(base: &PinnedSnapshot) -> Result<HashSet<Id>> {
    let (schema, files) = (&base.snapshot.schema, base.table.files());
    let wanted = TableProperties::of(base.resolved.node.properties(), schema)?.bloom;
    let segments = base.snapshot.segments.iter().filter(|_| !wanted.is_empty());
    let looks = segments.map(|live| async {
        match files.reader_of(live).lacks_filter(&wanted).await {
            Ok(lacks) => Ok(lacks.then_some(live.record.id)),
            Err(error) => Err(base.diagnose(live.record.id, error).await),
        }
    });
    let looks = futures::stream::iter(Vec::from_iter(looks)).buffered(CONCURRENT_REQUESTS);
    Ok(looks.try_collect::<Vec<_>>().boxed().await?.into_iter().flatten().collect())
}

/// `scan` has the clustering columns of one segment.
async fn extent(scan: Scan, converter: &RowConverter) -> Result<Option<Extent>> {
    let (live, mut found) = (scan.segments[0].clone(), None::<Extent>);
    let mut batches = scan.into_stream();
    while let Some(batch) = batches.try_next().await? {
        let rows = converter.convert_columns(batch.columns())?;
        let Some((least, greatest)) = rows.iter().min().zip(rows.iter().max()) else {
            continue;
        };
        let (least, greatest, is_sorted) =
            (least.owned(), greatest.owned(), rows.iter().is_sorted());
        found = Some(match found {
            None => Extent { live: live.clone(), least, greatest, is_sorted },
            Some(before) => Extent {
                is_sorted: before.is_sorted && is_sorted && before.greatest <= least,
                least: before.least.min(least),
                greatest: before.greatest.max(greatest),
                live: before.live,
            },
        });
    }
    Ok(found)
}

/// A column that is personal in one of the segments, and not in another.
fn losing_column(segments: &[LiveSegment]) -> Option<String> {
    let ordinary: HashSet<_> = segments.iter().flat_map(LiveSegment::ordinary_columns).collect();
    segments.iter().find_map(|live| {
        Some(
            live.schema.dotted_name(*live.record.personal.iter().find(|id| ordinary.contains(id))?),
        )
    })
}

/// On a guarded table, rows that may be erased mustn't share a segment with rows that may not.
pub fn check_stays_erasable(run: &[LiveSegment], options: &WriteOptions) -> Result<()> {
    losing_column(run).filter(|_| options.is_guarded).map_or(Ok(()), |name| {
        Err(Error::bad_input(format!(
            "this sort would mix rows from before and after {name:?} was declared personal, \
             and the table's guard would then allow erasing none of them"
        )))
    })
}

/// Whether the file has a column, or a field, that the table no longer has.
fn has_dropped_column(live: &LiveSegment, schema: &Arc<TableSchema>) -> bool {
    !Arc::ptr_eq(&live.schema, schema)
        && live.schema.walk().any(|column| schema.column(column.id).is_none())
}
