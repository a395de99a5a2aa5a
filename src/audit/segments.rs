//! Hashes a ledger's segments while it is read, so that their records needn't all be kept.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Body, Marks, Segment, file_id_at};

use super::deep::Outcomes;
use crate::error::Result;
use crate::log::decode_events;
use crate::segment::{Files, Recheck};
use crate::store::{Store, is_temporary};

const AT_A_TIME: usize = 1 << 14;

pub struct Segments {
    store: Store,
    /// The files in `data` that no event has named so far, each with whether it is one of marks.
    unnamed: HashMap<Id, bool>,
    /// Those there that have no segment's name.
    foreign: Vec<String>,
    /// Each with the event that added it, in that order.
    pub added: Vec<(u64, Id)>,
    /// Those that are still to be hashed, and whether each was listed.
    due: Vec<(Arc<Segment>, bool)>,
    /// Each with the event that added it.
    pub marks: Vec<(u64, Arc<Marks>)>,
    pub outcomes: Outcomes,
}

impl Segments {
    pub async fn list(store: &Store) -> Result<Self> {
        let pick = |path: &str| {
            (!is_temporary(path)).then(|| {
                file_id_at(path)
                    .map(|id| (id, Marks::id_at(path).is_some()))
                    .ok_or_else(|| path.to_owned())
            })
        };
        let listed = store.list_after("data", None, pick, |_| true).await?;
        Ok(Self {
            store: store.clone(),
            unnamed: listed.iter().flatten().copied().collect(),
            foreign: listed.into_iter().filter_map(|name| name.err()).collect(),
            marks: Vec::new(),
            added: Vec::new(),
            due: Vec::new(),
            outcomes: Outcomes::new(),
        })
    }

    pub fn take(&mut self, body: &Body) {
        for record in body.added().filter(|record| record.check().is_ok()) {
            self.added.push((body.event, record.id));
            self.due.push((record.clone(), self.unnamed.remove(&record.id).is_some()));
        }
        for marks in body.marks().iter().filter(|marks| marks.has_possible_size()) {
            self.unnamed.remove(&marks.id);
            self.marks.push((body.event, marks.clone()));
        }
        body.erasures().iter().for_each(|erasure| _ = self.unnamed.remove(&erasure.file.id));
        body.reclaimed().iter().for_each(|id| _ = self.unnamed.remove(id));
    }

    /// Hashes those that are due, if they are many. One that wasn't listed is left to the end,
    /// since a later event has probably reclaimed it.
    pub async fn check_some(&mut self, is_reclaimed: impl Fn(Id) -> bool) {
        if self.due.len() >= AT_A_TIME {
            self.due.retain(|&(_, is_listed)| is_listed);
            self.check_due(&is_reclaimed).await;
        }
    }

    pub async fn check_rest(&mut self, is_reclaimed: impl Fn(Id) -> bool) -> Result<()> {
        self.added.retain(|&(_, id)| !is_reclaimed(id));
        self.outcomes.retain(|&id, _| !is_reclaimed(id));
        self.check_due(&is_reclaimed).await;
        let left = self.added.iter().filter(|(_, id)| !self.outcomes.contains_key(id));
        let events = Vec::from_iter(BTreeSet::from_iter(left.map(|&(event, _)| event)));
        for run in events.chunk_by(|event, next| event + 1 == *next) {
            let mut events = decode_events(&self.store, run[0]..run[0] + run.len() as u64);
            while let Some((_, event)) = events.next().await {
                let (event, _) = event?;
                let added = event
                    .body
                    .added()
                    .filter(|it| it.check().is_ok() && !self.outcomes.contains_key(&it.id));
                self.due.extend(added.map(|record| (record.clone(), true)));
                self.check_some(&is_reclaimed).await;
            }
        }
        self.check_due(&is_reclaimed).await;
        let marks =
            self.marks.iter().map(|(_, marks)| marks.clone()).filter(|it| !is_reclaimed(it.id));
        let checks = Files::new(self.store.clone()).check_marks(marks.collect());
        self.outcomes.extend(checks.collect::<Vec<_>>().await);
        Ok(())
    }

    async fn check_due(&mut self, is_reclaimed: &impl Fn(Id) -> bool) {
        let due =
            self.due.drain(..).map(|(record, _)| record).filter(|record| !is_reclaimed(record.id));
        let due = Vec::from_iter(due);
        if !due.is_empty() {
            let checks = Files::new(self.store.clone()).check_whole(due, Recheck::WithTail);
            self.outcomes.extend(checks.collect::<Vec<_>>().await);
        }
    }

    /// The paths of the files in `data` that no event names, in order.
    pub fn unnamed_files(&self) -> Vec<String> {
        let segments = self.unnamed.iter().map(|(&id, &is_marks)| {
            if is_marks { Marks::path_of(id) } else { Segment::path_of(id) }
        });
        let mut paths = Vec::from_iter(segments.chain(self.foreign.iter().cloned()));
        paths.sort_unstable();
        paths
    }
}
