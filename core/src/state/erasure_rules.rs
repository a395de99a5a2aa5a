//! What an erasure may do, and how a branch takes it in.
//!
//! An erasure holds for every snapshot at once, but the ledger counts a snapshot's rows by its
//! deletion marks, and its schema may forbid nulls. So before a branch goes on, an event *settles*
//! it: that hides the rows that are erased whole, and lets the erased columns be null. The erasure
//! itself does so for `main`.

use std::collections::{HashMap, HashSet};

use super::TableState;
use crate::checkpoint::LiveSegment;
use crate::digest::Id;
use crate::event::{Body, Erasure, StandIn};

impl TableState {
    /// Whether only personal columns may be erased.
    pub fn is_guarded(&self) -> bool {
        self.settings().append_only || self.retention_seconds() > 0
    }

    /// The erasure that the branch's head hasn't taken in, if there is one.
    pub fn unsettled(&self, branch: &str) -> Option<u64> {
        let made_by = self.branch(branch)?.event;
        self.last_erasure().filter(|&last| last > made_by)?;
        let held = self.stand_ins().iter().filter(|(id, _)| self.segment(branch, *id).is_some());
        held.map(|(_, stand_in)| stand_in.last_event()).filter(|&event| event > made_by).max()
    }

    /// What the segment is read from after the next event, which has this erasure.
    pub fn stand_in_after(&self, erasure: &Erasure) -> StandIn {
        let before = self.stand_ins().get(erasure.segment).map(AsRef::as_ref);
        StandIn::after(before, erasure, self.next_event(), self.is_guarded())
    }

    pub(super) fn check_erasures(&self, body: &Body) -> Result<(), String> {
        if !body.settles() {
            return match self.unsettled(&body.branch).filter(|_| body.makes_snapshot()) {
                Some(event) => Err(format!(
                    "its branch hasn't taken in the erasure of event {event}, which must be run again first"
                )),
                None => self.check_personal(body),
            };
        }
        let mut after = HashMap::new();
        for erasure in body.erasures() {
            let (id, stand_in) = (erasure.segment, self.stand_in_after(erasure));
            stand_in.check_alone()?;
            let is_known = self.lineage().is_none_or(|past| past.tree.added_by(id).is_some());
            if !is_known || self.reclaimed_by(id).is_some() {
                return Err(format!("it erases in segment {id}, which the table doesn't have"));
            }
            if let Some(live) = self.segment(&body.branch, id) {
                check_stand_in(&stand_in, live)?;
            }
            if after.insert(id, stand_in).is_some() {
                return Err(format!("it erases in segment {id} twice"));
            }
        }
        self.check_settling(body, |id| after.get(&id).or_else(|| Some(self.stand_ins().get(id)?)))
    }

    /// Which rows the marks hide shows only in their files.
    fn check_settling<'a>(
        &self,
        body: &Body,
        stand_in: impl Fn(Id) -> Option<&'a StandIn>,
    ) -> Result<(), String> {
        let hidden: HashMap<_, _> = body.marks().iter().map(|it| (it.segment, it.rows)).collect();
        for live in body.changed().filter_map(|id| self.segment(&body.branch, id)) {
            let id = live.record.id;
            stand_in(id).map_or(Ok(()), |stand_in| check_stand_in(stand_in, live))?;
            // Where no rows are deleted, those that were hidden before are erased too.
            let before = if self.settings().append_only { 0 } else { live.hidden_rows() };
            let newly = hidden.get(&id).unwrap_or(&live.record.rows) - before;
            if stand_in(id).is_none_or(|stand_in| stand_in.blank_rows().count() < newly) {
                return Err(format!("it takes more rows out of segment {id} than are erased"));
            }
        }
        let keeps_columns =
            body.schema().zip(self.branch(&body.branch)).is_none_or(|(new, head)| {
                let may_be_null = |id| new.column(id).is_some_and(|column| column.nullable);
                *new == head.schema.with_nulls_in(may_be_null)
            });
        match keeps_columns && body.added().next().is_none() && body.properties().is_none() {
            true => Ok(()),
            false => Err("it does more than take in an erasure".to_owned()),
        }
    }

    /// A guarded table's rows can't be made erasable by writing them again.
    fn check_personal(&self, body: &Body) -> Result<(), String> {
        for replacement in body.replacements().iter().filter(|_| self.is_guarded()) {
            let old = replacement.remove.iter().filter_map(|&id| self.segment(&body.branch, id));
            let ordinary: HashSet<_> = old.flat_map(LiveSegment::ordinary_columns).collect();
            let mut personal = replacement.add.iter().flat_map(|new| &new.personal);
            if let Some(id) = personal.find(|id| ordinary.contains(id)) {
                return Err(format!("it declares column {id} personal for rows that came before"));
            }
        }
        Ok(())
    }
}

fn check_stand_in(stand_in: &StandIn, live: &LiveSegment) -> Result<(), String> {
    let problem = |why| format!("segment {} can't have its stand-in: {why}", live.record.id);
    stand_in.check(&live.record, &live.schema).map_err(problem)
}
