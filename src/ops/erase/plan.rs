//! One event of an erasure: which cells of which segments, and whether the table allows that.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{
    Action, Assurance, Erasure, MAIN, MAX_ERASED_RUNS, Operation, RowSet, Segment, StandIn,
    StandIns,
};
use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::state::SnapshotNode;

use super::old_bounds::{Held, held_as_bounds};
use super::request::Request;
use super::search;
use super::search::Found;
use super::versions::{Versions, add_versions};
use crate::constraints::check_stored_rows;
use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{EventInfo, Point, Resolved};
use crate::properties::TableProperties;
use crate::runtime::{Meter, cores};
use crate::scan::Scan;
use crate::segment::{Positions, positions_in, runs_of};
use crate::transaction::Transaction;

pub struct Plan {
    base: Resolved,
    heads: Vec<Arc<SnapshotNode>>,
    stand_ins: StandIns,
    /// Each erasure still names the segment's old file.
    pub due: Vec<(LiveSegment, Erasure)>,
    /// One for each of those.
    after: Vec<StandIn>,
    pub searched: Vec<Id>,
    pub points: u64,
    pub held: Held,
    pub versions: Versions,
}

impl Plan {
    /// For the newest known state, and those of its stored segments that are `wanted`.
    pub async fn new(
        table: &TableContext,
        request: &Request,
        wanted: impl Fn(&LiveSegment) -> bool,
    ) -> Result<Self> {
        let log = table.log();
        let look = |history: &History| {
            let state = history.state();
            let heads = Vec::from_iter(state.branches().map(|(_, head)| head.clone()));
            (
                history.next_event() - 1,
                heads,
                state.stand_ins().clone(),
                Vec::from_iter(history.stored_segments()),
            )
        };
        let (newest, heads, stand_ins, stored) = log.history(look).await?;
        let base = log.at(newest).await?.resolve_branch(Point::Latest, MAIN)?;
        let searched = Vec::from_iter(stored.iter().filter(|live| wanted(live)).cloned());
        let mut found = search::matching(table, request, &searched).await?;
        let key = TableProperties::of(base.node.properties(), &base.schema)?.key;
        let key = Vec::from_iter(key.iter().map(|&at| base.schema.columns()[at].clone()));
        let versions = match found.is_empty() {
            true => Versions::default(),
            false => Box::pin(add_versions(table, request, (key, &stored), &mut found)).await?,
        };
        let (due, earlier) = sort(table, request, stored, found).await?;
        let held = held_as_bounds(table, request, &due, &earlier).await?;
        let ids = Vec::from_iter(due.iter().map(|(live, _)| live.record.id));
        let (points, after) = log
            .history(|history| {
                let after = due.iter().map(|(_, erasure)| history.state().stand_in_after(erasure));
                (history.lineage().lost_with(&ids).len() as u64, Vec::from_iter(after))
            })
            .await?;
        let searched = searched.iter().map(|live| live.record.id).collect();
        let plan = Self { base, heads, stand_ins, due, after, searched, points, held, versions };
        plan.check_allowed().map(|()| plan)
    }

    fn check_allowed(&self) -> Result<()> {
        for ((live, _), after) in self.due.iter().zip(&self.after) {
            let refusal = |why| {
                Error::bad_input(format!(
                    "the rows of event {} can't be erased: {why}",
                    live.added_by
                ))
            };
            after.check(&live.record, &live.schema).map_err(refusal)?;
        }
        if self.due.iter().map(|(_, erasure)| erasure.rows.runs().len()).sum::<usize>()
            > MAX_ERASED_RUNS
        {
            return Err(Error::bad_input(format!(
                "these rows lie in more than {MAX_ERASED_RUNS} separate places, which is the limit for one erasure; erase them in parts, or delete them and expire"
            )));
        }
        let erased: HashSet<_> =
            self.due.iter().flat_map(|(_, it)| it.columns.iter().flatten()).collect();
        for head in &self.heads {
            let TableProperties { key, key_name, .. } =
                TableProperties::of(head.properties(), &head.schema)?;
            if let Some(column) =
                key.iter().map(|&at| &head.schema.columns()[at]).find(|it| erased.contains(&it.id))
            {
                return Err(Error::bad_input(format!(
                    "the column {:?} is in {key_name}, so its cells can't become null; erase whole rows, or drop the key first",
                    column.name
                )));
            }
        }
        Ok(())
    }

    pub fn vouched_columns(&self) -> impl Iterator<Item = String> {
        self.due.iter().zip(&self.after).flat_map(|((live, _), after)| {
            let columns = live.schema.columns().iter();
            let vouched =
                columns.filter(|it| after.assurance(&live.record, it.id) == Assurance::Vouched);
            vouched.map(|it| self.base.schema.column(it.id).unwrap_or(it).name.clone())
        })
    }

    pub fn warn(&self) {
        let Versions { followed, kept, lost_at } = self.versions;
        if followed > 0 {
            tracing::info!(
                "stored rows that don't pass the filter, but are other versions of those that do: {followed}"
            );
        }
        if kept > 0 {
            tracing::warn!(
                "stored rows that don't pass the filter and are kept, though they are later versions of these or have their key: {kept}"
            );
        }
        if let Some(event) = lost_at {
            tracing::warn!(
                "event {event} updated several rows that are equal in all other columns, so their earlier versions can't be told apart and are kept; erase those by their old values"
            );
        }
        if let Some((live, _)) = self.due.iter().find(|(live, _)| live.record.has_inline_bounds()) {
            tracing::warn!(
                "events of format 1, such as event {}, keep unsalted digests of their files, against which someone who knows all the rest of a file can test a guess",
                live.added_by
            );
        }
    }

    /// There is no event if nothing is due.
    pub async fn commit(
        &self,
        table: &TableContext,
        request: &Request,
    ) -> Result<Option<EventInfo>> {
        if self.due.is_empty() {
            return Ok(None);
        }
        let mut transaction = Transaction::on_snapshot(table, &self.base, Operation::Erase);
        let mut columns = Vec::from_iter(
            self.due.iter().flat_map(|(_, it)| it.columns.iter().flatten().copied()),
        );
        columns.sort_unstable();
        columns.dedup();
        (transaction.info().statement, transaction.info().columns) =
            (Some(request.statement()), columns);
        transaction.check_info()?;
        let filled = self.fill(&mut transaction).await;
        transaction.finish(filled).await
    }

    async fn fill(&self, transaction: &mut Transaction) -> Result<()> {
        let (table, ids) = (
            transaction.table().clone(),
            Vec::from_iter(self.due.iter().map(|_| Id(rand::random()))),
        );
        transaction.adopt(ids.iter().copied().map(Segment::path_of).collect());
        let (reader, files) = (search::reader(&table), table.files());
        let meter = Meter::start("erase", self.due.iter().map(|(live, _)| live.file().size).sum());
        let write = |at: usize| {
            let ((live, _), new, id, reader, meter) =
                (&self.due[at], self.after[at].erasures.last().cloned(), ids[at], &reader, &meter);
            async move {
                match files.write_stand_in(live, new, (files, id)).await {
                    Ok(new) => Ok(new).inspect(|_| meter.add(live.file().size)),
                    Err(error) => Err(reader.diagnose(error).await),
                }
            }
        };
        // All run to their end, or a file might appear after it was cleared away.
        let writes = futures::stream::iter(0..ids.len()).map(write).buffered(cores());
        let written = writes.boxed().collect::<Vec<_>>().await;
        let (mut stand_ins, mut erasures) = (self.stand_ins.clone(), Vec::new());
        for ((_, erasure), new) in self.due.iter().zip(written) {
            let new = new?;
            erasures.push(Erasure { file: new.file.clone(), ..erasure.clone() });
            stand_ins.insert(erasure.segment, new);
        }
        self.check_constraints(&table, &stand_ins).await?;
        transaction.push(Action::Erase(erasures));
        transaction.push_settling(&self.base.node, &stand_ins).await
    }

    /// A null can break a `CHECK`.
    async fn check_constraints(&self, table: &TableContext, stand_ins: &StandIns) -> Result<()> {
        let nulled: HashSet<_> =
            self.due.iter().filter(|it| it.1.columns.is_some()).map(|it| it.1.segment).collect();
        for head in self.heads.iter().filter(|_| !nulled.is_empty()) {
            let properties = TableProperties {
                key: Vec::new(),
                ..TableProperties::of(head.properties(), &head.schema)?
            };
            let held = head.segments().into_iter().filter(|live| nulled.contains(&live.record.id));
            let (schema, held) =
                (head.schema.with_nulls_in(|_| true), held.map(|live| live.stored(stand_ins)));
            let scan = Scan::in_order(table.files().clone(), schema, held.collect());
            check_stored_rows(&table.executor(), scan, &properties).await.map_err(|error| {
                match error.kind() {
                    ErrorKind::BadInput => error.within(
                        "nothing was erased; erase whole rows, or drop the constraint first",
                    ),
                    _ => error,
                }
            })?;
        }
        Ok(())
    }
}

/// The erasures that are due, and the segments in which an earlier run has done some of the work.
async fn sort(
    table: &TableContext,
    request: &Request,
    stored: Vec<LiveSegment>,
    mut found: Found,
) -> Result<(Vec<(LiveSegment, Erasure)>, Vec<LiveSegment>)> {
    let (mut due, mut earlier) = (Vec::new(), Vec::new());
    for live in stored {
        let (all, columns) =
            (found.remove(&live.record.id).unwrap_or_default(), request.erased_in(&live.schema));
        let lacking = |erased: RowSet| &all - positions_in(erased.runs());
        let rows = match (&live.stand_in, &columns) {
            (_, Some(ids)) if ids.is_empty() => continue,
            (None, _) => all.clone(),
            (Some(done), None) => lacking(done.blank_rows()),
            (Some(done), Some(ids)) => {
                ids.iter().fold(Positions::new(), |rows, &id| rows | lacking(done.erased_in(id)))
            }
        };
        let has_old_bounds = live.stand_in.is_some() && live.record.has_inline_bounds();
        if has_old_bounds
            && (rows != all || table.store().head(&live.record.path()).await?.is_some())
        {
            earlier.push(live.clone());
        }
        if !rows.is_empty() {
            let (segment, file) = (live.record.id, live.file().clone());
            due.push((live, Erasure { segment, file, rows: runs_of(&rows).collect(), columns }));
        }
    }
    Ok((due, earlier))
}
