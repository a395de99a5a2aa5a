//! Whether a read of the past needs what a later event erased.
//!
//! It needs an erased cell if it reads that column, unless a filter on cells that are left rules
//! the row out. Nothing is left of a row that is erased whole, so no filter rules that out.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::split_conjunction;
use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Assurance, ErasedCells, StandIn};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Column, TableSchema};

use crate::context::TableContext;
use crate::error::{Damage, Error, Result};
use crate::log::{NO_EVENT, Resolved};
use crate::scan::Scan;
use crate::segment::{Positions, positions_in, runs_of};
use crate::store::CONCURRENT_REQUESTS;

/// The filters that stand above a scan, and the session that they were planned in.
pub type Filters<'a> = Option<(&'a dyn Session, &'a [Expr])>;

pub struct Reading<'a> {
    /// What a refusal calls it.
    pub what: &'a (dyn Display + Sync),
    /// The erasures through this event are part of what is read.
    pub seen: u64,
    /// Whether the reader asked for the newest state, and knew of no later one.
    pub is_present: bool,
    /// Whether it takes what later ones have left.
    pub without_erased: bool,
    pub filters: Filters<'a>,
}

/// The columns that a point is read with. Those whose cells were erased since its snapshot was made may
/// be null, if the reader is to get those nulls.
pub fn schema_to_read(table: &TableContext, resolved: &Resolved) -> Arc<TableSchema> {
    if table.log().state(|state| state.last_erasure()).is_none_or(|last| last <= resolved.made_by) {
        return resolved.schema.clone();
    }
    let last = if table.without_erased { u64::MAX } else { resolved.seen() };
    let snapshot = table.log().snapshot(&resolved.node);
    let erasures = erasures_in(&snapshot.segments)
        .filter(|it| it.event > resolved.made_by && it.event <= last);
    let erased: HashSet<_> = erasures.flat_map(|it| it.columns.iter().flatten()).collect();
    resolved.schema.with_nulls_in(|id| erased.contains(&id))
}

pub fn erasures_in(segments: &[LiveSegment]) -> impl Iterator<Item = &ErasedCells> {
    segments.iter().flat_map(|live| &live.stand_in).flat_map(|stand_in| &stand_in.erasures)
}

fn columns_read(scan: &Scan) -> Vec<&Column> {
    let all = scan.schema.columns();
    match &scan.projection {
        Some(positions) => positions.iter().filter_map(|&at| all.get(at)).collect(),
        None => all.iter().collect(),
    }
}

/// A column that `scan` reads, and an erasure after `seen` on whose writer's word its cells rest.
pub fn vouched_in(scan: &Scan, seen: u64) -> Option<(&str, u64)> {
    let read = columns_read(scan);
    scan.segments.iter().find_map(|live| {
        let stand_in = live.stand_in.as_ref().filter(|it| it.last_event() > seen)?;
        let is_vouched =
            |it: &&&Column| stand_in.assurance(&live.record, it.id) == Assurance::Vouched;
        Some((&read.iter().find(is_vouched)?.name[..], stand_in.last_event()))
    })
}

/// Refuses marks that don't hide the rows which were erased whole before the snapshot was `made_by` an
/// event. That event would have hidden others in their place.
pub async fn check_settled(scan: &Scan, made_by: u64) -> Result<()> {
    for (live, stand_in) in scan.segments.iter().filter_map(|it| Some((it, it.stand_in.as_ref()?)))
    {
        let blank = stand_in.rows_of(|it| it.columns.is_none() && it.event <= made_by);
        if !blank.is_empty()
            && !positions_in(blank.runs()).is_disjoint(&scan.positions_in(live).await?)
        {
            let problem = format!("hides other rows of segment {} than are erased", live.record.id);
            return Err(Damage::event(stand_in.last_event(), problem).into());
        }
    }
    Ok(())
}

impl Reading<'_> {
    /// Refuses `scan` if it needs what it may not have, and counts the rows that it gets with less.
    /// Gives the rows that it must leave out: the filters would, but their nulls don't fit its columns.
    pub async fn check(&self, scan: &Scan) -> Result<HashMap<Id, Positions>> {
        let erased =
            scan.segments.iter().filter_map(|live| Some((live, live.stand_in.as_deref()?)));
        let checks =
            Vec::from_iter(erased.map(|(live, stand_in)| self.check_segment(scan, live, stand_in)));
        let checks = futures::stream::iter(checks).buffered(CONCURRENT_REQUESTS);
        checks
            .try_filter(|(_, rows)| std::future::ready(!rows.is_empty()))
            .try_collect()
            .boxed()
            .await
    }

    async fn check_segment(
        &self,
        scan: &Scan,
        live: &LiveSegment,
        stand_in: &StandIn,
    ) -> Result<(Id, Positions)> {
        let (read, mut lacking, mut left_out) =
            (columns_read(scan), Positions::new(), Positions::new());
        let mut shown = None;
        for cells in &stand_in.erasures {
            let erased =
                read.iter().filter(|it| cells.columns.is_some() && cells.has_column(it.id));
            let (named, strict) = (erased.clone().next(), erased.clone().find(|it| !it.nullable));
            let is_past = cells.event > self.seen && (cells.columns.is_none() || named.is_some());
            if !is_past && strict.is_none() {
                continue;
            }
            let shown = match &shown {
                Some(shown) => shown,
                None => {
                    let gone = stand_in.rows_of(|it| it.columns.is_none() && it.event <= self.seen);
                    &*shown.insert(scan.positions_in(live).await? - positions_in(gone.runs()))
                }
            };
            let rows = positions_in(cells.rows.runs()) & shown;
            let needed = self.passing(scan, live, cells, rows.clone()).await?;
            if !needed.is_empty()
                && (strict.is_some() || !self.without_erased || cells.event == NO_EVENT)
            {
                return Err(self.refusal(cells, strict.or(named).copied()));
            }
            lacking |= needed;
            left_out |= strict.map(|_| rows).unwrap_or_default();
        }
        scan.work.note_erased(live.record.id, lacking);
        Ok((live.record.id, left_out))
    }

    fn refusal(&self, cells: &ErasedCells, column: Option<&Column>) -> Error {
        let lost =
            column.map_or("rows".to_owned(), |it| format!("cells of the column {:?}", it.name));
        let advice = match self.without_erased || cells.event <= self.seen {
            true => {
                "that column had no nulls when this was planned, so plan it again, on a table that is opened without_erased"
            }
            false if self.is_present => "reload the table to read its present state",
            false => "--without-erased reads what is left",
        };
        let (what, event) = (self.what, cells.event);
        let why = match event {
            NO_EVENT => format!(
                "this export lacks {lost} that this read needs; its rows.parquet has the rest"
            ),
            _ => format!("event {event} erased {lost} that this read needs; {advice}"),
        };
        Error::erased(event, format!("{what} can't be read as it was: {why}"))
    }

    /// Those of `rows` that the filters don't rule out by cells which are left.
    async fn passing(
        &self,
        scan: &Scan,
        live: &LiveSegment,
        cells: &ErasedCells,
        mut rows: Positions,
    ) -> Result<Positions> {
        let Some((session, filters)) = self.filters.filter(|_| !rows.is_empty()) else {
            return Ok(rows);
        };
        let others = erasures_in(std::slice::from_ref(live));
        let others = Vec::from_iter(
            others.filter(|it| it.event > self.seen && it.rows.overlaps(&cells.rows)),
        );
        let is_left = |column: &&Column| !others.iter().any(|it| it.has_column(column.id));
        for filter in filters.iter().flat_map(split_conjunction).filter(|it| !it.is_volatile()) {
            let names: HashSet<_> = filter.column_refs().into_iter().map(|it| &it.name).collect();
            let columns = scan.schema.columns().iter().filter(|it| names.contains(&it.name));
            let columns = Vec::from_iter(columns.filter(is_left).cloned());
            if rows.is_empty() || names.is_empty() || columns.len() < names.len() {
                continue;
            }
            let schema = Arc::new(TableSchema::try_from(columns)?).with_nulls_in(|_| true);
            let columns = schema.declared().clone().try_into()?;
            let Ok(filter) =
                session.create_physical_expr(unnormalize_col(filter.clone()), &columns)
            else {
                continue;
            };
            let own = Scan::in_order(scan.files.clone(), schema, vec![live.with_marks(None)]);
            let own = Scan { keeps_blank_rows: true, diagnose: scan.diagnose.clone(), ..own };
            let (mut batches, all) =
                (own.only(&runs_of(&rows).collect()).into_stream(), rows.clone());
            let mut positions = all.iter();
            while let Some(batch) = batches.try_next().await? {
                // A filter that fails here rules nothing out.
                let passes =
                    filter.evaluate(&batch).and_then(|it| it.into_array(batch.num_rows())).ok();
                let passes = passes.as_ref().and_then(|it| it.as_boolean_opt());
                for (row, position) in (0..batch.num_rows()).zip(&mut positions) {
                    if passes.is_some_and(|it| it.is_null(row) || !it.value(row)) {
                        rows.remove(position);
                    }
                }
            }
        }
        Ok(rows)
    }
}
