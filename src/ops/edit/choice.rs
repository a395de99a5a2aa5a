//! The rows that an edit has chosen so far, and how that outlives other writers' commits.
//!
//! A segment keeps its positions for as long as the table keeps it, and no position is given twice.
//! A row that another writer takes out is forgotten. If it was only moved or updated, it is in a new
//! segment, where the plan finds it again.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, is_not_null};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::history::LiveSegment;

use super::{Chosen, Fate, Target};
use crate::constraints::describe_row;
use crate::error::{Error, Result};
use crate::execution::{Executor, Spool, SpoolWriter};
use crate::read::PinnedSnapshot;
use crate::scan::{Batches, Numbering, Scan};
use crate::segment::{Positions, positions_in, runs_of};

#[derive(Default)]
pub struct Choice {
    /// The segments that the plan has seen, as they are now, by their first position.
    placed: BTreeMap<u64, LiveSegment>,
    next_position: u64,
    /// Whatever their fate.
    chosen: Positions,
    /// Deleted or updated.
    pub taken: Positions,
    pub updated: Positions,
    /// Positions with their new values.
    values: Vec<Arc<Spool>>,
    /// Positions with the source rows that they match.
    matches: Vec<Arc<Spool>>,
}

fn span(first: u64, live: &LiveSegment) -> Range<u64> {
    first..first + live.record.rows
}

fn shifted(positions: &Positions, by: u64) -> Positions {
    positions_in(runs_of(positions).map(|run| run.start + by..run.end + by))
}

/// Those of `positions` that lie in `span`, counted from its start.
pub fn within(positions: &Positions, span: Range<u64>) -> Positions {
    let inside = positions_in([span.clone()]) & positions;
    positions_in(runs_of(&inside).map(|run| run.start - span.start..run.end - span.start))
}

impl Choice {
    /// Moves on to the snapshot `now`, and gives the target for the segments that are new there.
    pub async fn follow(&mut self, target: &Target, now: Arc<PinnedSnapshot>) -> Result<Target> {
        let (files, all) = (now.table.files(), &now.snapshot.segments);
        let mut unseen: HashMap<_, _> = all.iter().map(|live| (live.record.id, live)).collect();
        let (mut placed, mut gone) = (BTreeMap::new(), Positions::new());
        for (&first, seen) in &self.placed {
            let mut kept = unseen.get(&seen.record.id).copied();
            if let Some(live) = kept.filter(|live| live.marks != seen.marks) {
                let hidden = now.hidden_in(live).await?;
                // After a rollback, rows that were hidden may be back.
                let has_grown =
                    files.hidden_in(seen).await.is_ok_and(|then| then.is_subset(&hidden));
                kept = kept.filter(|_| has_grown);
                gone |= shifted(&hidden, first);
            }
            match kept.and_then(|live| unseen.remove(&live.record.id)) {
                Some(live) => _ = placed.insert(first, live.clone()),
                None => _ = gone.insert_range(span(first, seen)),
            }
        }
        self.placed = placed;
        for positions in [&mut self.chosen, &mut self.taken, &mut self.updated] {
            *positions -= &gone;
        }
        let segments =
            Vec::from_iter(all.iter().filter(|it| unseen.contains_key(&it.record.id)).cloned());
        let name = target.position().to_owned();
        let (numbering, end) = Numbering::starting_at(self.next_position, name, &segments);
        self.next_position = end;
        Ok(target.offering(now.clone(), segments, numbering))
    }

    /// Takes in what the plan chose from `target`, all or nothing. A row that comes twice is refused
    /// if there are columns to name it by.
    pub async fn add(
        &mut self,
        target: &Target,
        chosen: Chosen,
        named_by: Option<&[usize]>,
    ) -> Result<()> {
        let first = |live: &LiveSegment| target.numbering.firsts[&live.record.id];
        let placed = target.segments.iter().map(|live| (first(live), live.clone())).collect();
        let mut more = Self { placed, ..Self::default() };
        match chosen {
            Chosen::Positions(positions) => more.taken = positions,
            Chosen::Rows(batches) => more.read(target, batches, named_by).await?,
        }
        self.placed.append(&mut more.placed);
        self.chosen |= more.chosen;
        self.taken |= more.taken;
        self.updated |= more.updated;
        self.values.extend(more.values);
        self.matches.extend(more.matches);
        Ok(())
    }

    async fn read(
        &mut self,
        target: &Target,
        mut batches: Batches,
        named_by: Option<&[usize]>,
    ) -> Result<()> {
        let (executor, mut values, mut matches) = (target.pinned.table.executor(), None, None);
        while let Some(batch) = batches.try_next().await? {
            let [positions, fates] = [0, 1].map(|at| batch.column(at).as_primitive::<Int64Type>());
            for (&position, &fate) in positions.values().iter().zip(fates.values()) {
                let position = position as u64;
                if let (false, Some(columns)) = (self.chosen.insert(position), named_by) {
                    return Err(self.repeated(target, position, columns).await?);
                }
                if fate != Fate::Kept as i64 {
                    self.taken.insert(position);
                }
                if fate == Fate::Updated as i64 {
                    self.updated.insert(position);
                }
            }
            if batch.num_columns() > 3 {
                let is_updated =
                    BooleanArray::from_unary(fates, |fate| fate == Fate::Updated as i64);
                let columns = Vec::from_iter([0].into_iter().chain(3..batch.num_columns()));
                put_aside(&executor, &mut values, &batch.project(&columns)?, &is_updated)?;
            }
            let is_matched = is_not_null(batch.column(2))?;
            if is_matched.true_count() > 0 {
                put_aside(&executor, &mut matches, &batch.project(&[0, 2])?, &is_matched)?;
            }
        }
        self.values.extend(values.map(SpoolWriter::finish).transpose()?);
        self.matches.extend(matches.map(SpoolWriter::finish).transpose()?);
        Ok(())
    }

    async fn repeated(&self, target: &Target, position: u64, columns: &[usize]) -> Result<Error> {
        let row = self.scan(target, &Positions::from([position])).into_stream().try_next().await?;
        let row = row.map(|row| describe_row(&row, 0, columns.iter().copied())).unwrap_or_default();
        Ok(Error::bad_input(format!(
            "the row with {row} would be changed more than once, since several source rows match it; keep only one of those"
        )))
    }

    /// The segments that have any of `positions`, each with the span of its own.
    pub fn holding<'a>(
        &'a self,
        positions: &'a Positions,
    ) -> impl Iterator<Item = (Range<u64>, &'a LiveSegment)> {
        let spans = self.placed.iter().map(|(&first, live)| (span(first, live), live));
        spans.filter(|(span, _)| positions.range_cardinality(span.clone()) > 0)
    }

    /// How many rows it takes out.
    pub fn taken_rows(&self) -> u64 {
        let count =
            |(span, live): (_, &LiveSegment)| self.taken.range_cardinality(span).min(live.rows());
        self.holding(&self.taken).map(count).sum()
    }

    /// The rows at these positions, in their order.
    pub fn scan(&self, target: &Target, positions: &Positions) -> Scan {
        let holding = Vec::from_iter(self.holding(positions));
        let segments = holding.iter().map(|(_, live)| live.with_marks(None)).collect();
        let selection = |(span, live): (_, &LiveSegment)| {
            (live.record.id, runs_of(&within(positions, span)).collect())
        };
        Scan {
            selections: holding.into_iter().map(selection).collect(),
            ..target.scan_of(segments)
        }
    }

    /// The rows that stay.
    pub async fn scan_of_rest(&self, target: &Target) -> Result<Scan> {
        let mut rest = Positions::new();
        for (&first, live) in &self.placed {
            rest |= positions_in([span(first, live)])
                - shifted(&*target.pinned.hidden_in(live).await?, first);
        }
        Ok(self.scan(target, &(rest - &self.taken)))
    }

    /// The positions of these updated rows with their new values, in any order.
    pub fn values(&self, positions: &Positions) -> Result<Batches> {
        read_only(&self.values, positions)
    }

    /// The numbers of the source rows that match a row.
    pub async fn matched_source_rows(&self) -> Result<Positions> {
        let (mut matches, mut matched) =
            (read_only(&self.matches, &self.chosen)?, Positions::new());
        while let Some(batch) = matches.try_next().await? {
            matched.extend(
                batch.column(1).as_primitive::<Int64Type>().values().iter().map(|&it| it as u64),
            );
        }
        Ok(matched)
    }
}

fn put_aside(
    executor: &Executor,
    spool: &mut Option<SpoolWriter>,
    rows: &RecordBatch,
    only: &BooleanArray,
) -> Result<()> {
    let spool = match spool {
        Some(spool) => spool,
        None => spool.insert(executor.spool_writer(rows.schema())?),
    };
    spool.push(filter_record_batch(rows, only)?)
}

fn read_only(spools: &[Arc<Spool>], positions: &Positions) -> Result<Batches> {
    let positions = Arc::new(positions.clone());
    let all = spools.iter().map(|spool| spool.read_only(0, positions.clone()));
    Ok(futures::stream::iter(all.collect::<Result<Vec<_>>>()?).flatten().boxed())
}
