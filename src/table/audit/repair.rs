//! Adds the events that make a recovered history a sound table's.

use std::collections::HashSet;
use std::sync::Arc;

use super::Salvaged;
use super::recover::Recovered;
use crate::error::Result;
use crate::history::{LiveSegment, Names, NodeId};
use crate::ledger::{Body, Event, Id, MAIN, Operation, Replacement, Segment};
use crate::scan::Scan;
use crate::segment::Written;
use crate::table::AppendableTable;
use crate::table::reclaim::MAX_FILES_RECLAIMED;

pub struct Repair<'a> {
    pub copy: &'a AppendableTable,
    pub ledger: &'a mut Recovered,
    pub lost: Vec<Id>,
}

impl Repair<'_> {
    pub async fn record(mut self, done: &mut Salvaged) -> Result<()> {
        let history = &self.ledger.history;
        let lost: HashSet<_> = self.lost.iter().copied().collect();
        let list = |names: &Names| -> Vec<_> {
            names.all_at(history.len()).map(|(name, node)| (name.to_owned(), node)).collect()
        };
        let (branches, mut tags) = (list(history.branches()), list(history.tags()));
        tags.retain(|&(_, node)| lost.iter().any(|&id| history.holds(node, id)));
        let note = format!(
            "salvaged through event {2}; segments lost: {0}; later events left out: {1}",
            lost.len(),
            done.events_left_out,
            done.events_kept - 1
        );
        for (branch, head) in branches {
            let replace = self.replacements(head, &lost).await?;
            let rows_before = self.ledger.history.rows(head);
            if !replace.is_empty() || (branch == MAIN && done.events_left_out > 0) {
                self.add(Body { replace, ..Body::draft(Operation::Salvage, &branch) }, &note)?;
            }
            let history = &self.ledger.history;
            if let Some(main) = history.branches().current(MAIN).filter(|_| branch == MAIN) {
                done.rows_lost = rows_before - history.rows(main);
            }
        }
        for (name, _) in tags {
            self.add(Body { name: Some(name), ..Body::draft(Operation::DeleteTag, MAIN) }, &note)?;
        }
        let last_kept = done.events_kept - 1;
        let stretches = self.ledger.history.loss_from(&self.lost).events.into_iter();
        done.lost_events =
            stretches.map(|events| *events.start()..=last_kept.min(*events.end())).collect();
        for ids in std::mem::take(&mut self.lost).chunks(MAX_FILES_RECLAIMED) {
            self.add(
                Body { reclaim: ids.to_vec(), lost: true, ..Body::draft(Operation::Reclaim, MAIN) },
                &note,
            )?;
        }
        Ok(())
    }

    fn add(&mut self, body: Body, note: &str) -> Result<()> {
        let history = &mut self.ledger.history;
        let mut body =
            self.copy.stamp(body, history, history.len().checked_sub(1), self.copy.now())?;
        body.message.get_or_insert_with(|| note.to_owned());
        let (event, stored) = Event::encode(body, self.copy.shared.options.key.as_ref())?;
        self.ledger.stored.push(stored.into());
        history.push(event)
    }

    /// Takes the lost segments out of a snapshot. Where a compaction made one, and its
    /// inputs are sound, it is made again from those.
    async fn replacements(&self, head: NodeId, lost: &HashSet<Id>) -> Result<Vec<Replacement>> {
        let history = &self.ledger.history;
        let (mut replace, mut dropped, mut handled) = (Vec::new(), Vec::new(), HashSet::new());
        for id in history.snapshot(head).segments.into_iter().map(|live| live.record.id) {
            if !lost.contains(&id) || handled.contains(&id) {
                continue;
            }
            let is_sound = |id: &Id| !lost.contains(id) && history.reclaimed_by(*id).is_none();
            let origin = history.compacted_into(id).filter(|origin| {
                origin.remove.iter().all(is_sound)
                    && origin.add.iter().all(|output| history.holds(head, output.id))
            });
            let Some(origin) = origin else {
                dropped.push(id);
                continue;
            };
            let remove: Vec<_> = origin.add.iter().map(|output| output.id).collect();
            handled.extend(remove.iter().copied());
            let inputs = origin.remove.iter().filter_map(|&id| history.as_written(id)).collect();
            replace.push(Replacement::of(remove, self.rewrite(head, inputs).await?));
        }
        replace.extend((!dropped.is_empty()).then_some(Replacement::of(dropped, Vec::new())));
        Ok(replace)
    }

    async fn rewrite(&self, head: NodeId, inputs: Vec<LiveSegment>) -> Result<Vec<Arc<Segment>>> {
        let (history, shared) = (&self.ledger.history, &self.copy.shared);
        let schema = history.schema(head);
        let scan = Scan::in_order(shared.files.clone(), Arc::new(schema.unencoded()?), inputs);
        let options = Arc::new(self.copy.rewriting(history, schema)?);
        let Written { segments, last } = shared.files.write(scan.into_stream()?, &options).await?;
        last.finish().await.map(|()| segments)
    }
}
