//! Adds the events that make a recovered history a sound table's.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{
    Action, Body, CommitInfo, Event, MAIN, Operation, Replacement, Rewrite, RowSet, Segment,
};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::state::SnapshotNode;

use super::recover::Recovered;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::ops::MAX_FILES_RECLAIMED;
use crate::read::whole_scan;
use crate::segment::{WriteOptions, Written, positions_in, runs_of};
use crate::transaction::stamp;

pub struct Repair<'a> {
    pub copy: &'a TableContext,
    pub ledger: &'a mut Recovered,
    pub lost: Vec<Id>,
}

impl Repair<'_> {
    /// Gives how many rows `main` has lost, and the events as of which it can't be read.
    pub async fn record(mut self) -> Result<(u64, Vec<RangeInclusive<u64>>)> {
        let (history, mut rows_lost) = (&self.ledger.history, 0);
        let (last_kept, left_out) =
            (history.next_event() - 1, self.ledger.length - history.next_event());
        let lost: HashSet<_> = self.lost.iter().copied().collect();
        let branches =
            history.state().branches().map(|(name, head)| (name.to_owned(), head.clone()));
        let tags = history.tags().all_at(last_kept).map(|(name, node)| (name.to_owned(), node));
        let (branches, mut tags) = (Vec::from_iter(branches), Vec::from_iter(tags));
        tags.retain(|&(_, node)| lost.iter().any(|&id| history.tree().holds(node, id)));
        let note = format!(
            "salvaged through event {2}; segments lost: {0}; later events left out: {1}",
            lost.len(),
            left_out,
            last_kept
        );
        for (branch, head) in branches {
            let replace = self.replacements(&head, &lost).await?;
            if !replace.is_empty() || (branch == MAIN && left_out > 0) {
                self.add(
                    Operation::Salvage,
                    &branch,
                    Action::Replace(Rewrite::Salvage, replace),
                    &note,
                )?;
            }
            let history = &self.ledger.history;
            if let Some(main) = history.state().branch(MAIN).filter(|_| branch == MAIN) {
                rows_lost = head.rows - main.rows;
            }
        }
        for (name, _) in tags {
            self.add(Operation::DeleteTag, MAIN, Action::DeleteTag { name }, &note)?;
        }
        let stretches = self.ledger.history.loss_from(&self.lost).events.into_iter();
        let lost_events =
            stretches.map(|events| *events.start()..=last_kept.min(*events.end())).collect();
        for ids in std::mem::take(&mut self.lost).chunks(MAX_FILES_RECLAIMED) {
            self.add(Operation::Reclaim, MAIN, Action::reclaim(ids.to_vec(), true), &note)?;
        }
        Ok((rows_lost, lost_events))
    }

    fn add(
        &mut self,
        operation: Operation,
        branch: &str,
        action: Action,
        note: &str,
    ) -> Result<()> {
        let (history, copy) = (&mut self.ledger.history, self.copy);
        let mut info = CommitInfo::clone(&copy.info);
        info.message.get_or_insert_with(|| note.to_owned());
        let body = Body { info, ..Body::draft(operation, branch, vec![action]) };
        let body = stamp(copy, body, history.state(), None, copy.now())?;
        history.state().check(&body).map_err(Error::bad_input)?;
        let (event, stored) = Event::encode(body, copy.options().key.as_ref())?;
        self.ledger.stored.push(stored.into());
        Ok(history.push(event)?)
    }

    /// Takes the lost segments out of a snapshot. Where a compaction made one, and its
    /// inputs are sound, it is made again from those.
    async fn replacements(
        &self,
        head: &SnapshotNode,
        lost: &HashSet<Id>,
    ) -> Result<Vec<Replacement>> {
        let history = &self.ledger.history;
        let (mut replace, mut dropped, mut handled) = (Vec::new(), Vec::new(), HashSet::new());
        let segments = head.segments();
        let held: HashMap<_, _> = segments.iter().map(|live| (live.record.id, live)).collect();
        let is_sound = |id: Id| !lost.contains(&id) && history.state().reclaimed_by(id).is_none();
        for live in &segments {
            let id = live.record.id;
            if live.files().all(is_sound) || handled.contains(&id) {
                continue;
            }
            let sides = history.compacted_into(id).and_then(|(body, origin)| {
                let inputs = origin.remove.iter().map(|&id| history.segment_before(body.event, id));
                let inputs = inputs.collect::<Option<Vec<_>>>()?;
                let outputs = origin.add.iter().map(|output| held.get(&output.id).copied());
                let outputs = outputs.collect::<Option<Vec<_>>>()?;
                // Rows that were hidden since are found among the inputs by their positions.
                let mut marks = outputs.iter().filter_map(|output| output.marks.as_ref());
                let is_traceable =
                    marks.all(|marks| is_sound(marks.id) && body.sorted_by().is_empty());
                (is_traceable && inputs.iter().flat_map(LiveSegment::files).all(is_sound))
                    .then_some((inputs, outputs))
            });
            let Some((inputs, outputs)) = sides else {
                dropped.push(id);
                continue;
            };
            let remove: Vec<_> = outputs.iter().map(|output| output.record.id).collect();
            handled.extend(remove.iter().copied());
            replace.push(Replacement::of(remove, self.rewrite(head, inputs, &outputs).await?));
        }
        replace.extend((!dropped.is_empty()).then_some(Replacement::of(dropped, Vec::new())));
        Ok(replace)
    }

    async fn rewrite(
        &self,
        head: &SnapshotNode,
        inputs: Vec<LiveSegment>,
        outputs: &[&LiveSegment],
    ) -> Result<Vec<Arc<Segment>>> {
        let (history, files) = (&self.ledger.history, self.copy.files());
        let schema = &head.schema;
        let (mut shown, mut first) = (RowSet::default(), 0);
        for output in outputs {
            let rows = positions_in(std::iter::once(0..output.record.rows))
                - &*files.hidden_in(output).await?;
            runs_of(&rows).for_each(|run| shown.push(first + run.start..first + run.end));
            first += output.record.rows;
        }
        let inputs = inputs.iter().map(|live| live.stored(history.state().stand_ins())).collect();
        let scan = whole_scan(files, schema, inputs)?.only(&shown);
        let options = self.copy.write_options(history.state().settings(), schema);
        let ordinary: HashSet<_> = outputs.iter().flat_map(|it| it.ordinary_columns()).collect();
        let personal =
            outputs.iter().flat_map(|it| &it.record.personal).filter(|id| !ordinary.contains(id));
        let options = Arc::new(WriteOptions {
            is_rewrite: true,
            personal: personal.copied().collect(),
            ..options
        });
        let Written { segments, last } = files.write(scan.into_stream(), &options).await?;
        last.finish().await.map(|()| segments)
    }
}
