//! Random histories, beside a model that keeps a list of segments for each snapshot.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use rand::prelude::*;

use crate::event::{Action, MAIN, Rewrite, Settings};
use crate::testing::{Ledger, id, replace, segment};

const BRANCHES: [&str; 4] = [MAIN, MAIN, "b", "c"];

/// A segment has the number of the event that added it, and ten rows. So has a snapshot.
#[derive(Clone)]
struct Model {
    snapshots: BTreeMap<u64, Vec<u64>>,
    branches: BTreeMap<&'static str, u64>,
    tags: BTreeMap<String, u64>,
    reclaimed: BTreeSet<u64>,
}

impl Model {
    fn is_needed(&self, segment: u64) -> bool {
        let mut kept = self.branches.values().chain(self.tags.values());
        kept.any(|snapshot| self.snapshots[snapshot].contains(&segment))
    }

    fn is_readable(&self, snapshot: u64) -> bool {
        let held = self.snapshots.get(&snapshot);
        held.is_some_and(|held| !held.iter().any(|segment| self.reclaimed.contains(segment)))
    }

    fn grow(&mut self, branch: &'static str, event: u64, held: Vec<u64>) {
        self.snapshots.insert(event, held);
        self.branches.insert(branch, event);
    }

    /// Does something as `event`, and says whether the rules allow that.
    fn step(&mut self, event: u64, random: &mut StdRng) -> (&'static str, Action, bool) {
        let (branch, target) = (*BRANCHES.choose(random).unwrap(), random.random_range(0..event));
        let (head, is_target) = (self.branches.get(branch).copied(), self.is_readable(target));
        let mut held = head.map_or(Vec::new(), |head| self.snapshots[&head].clone());
        let at = held.iter().position(|&segment| segment >= target);
        match random.random_range(0..12) {
            0..3 => {
                held.push(event);
                self.grow(branch, event, held);
                (branch, Action::Add(vec![segment(event, 10)]), head.is_some())
            }
            3..6 => {
                let (old, rows) =
                    (at.map_or(target, |at| held[at]), *[0, 10].choose(random).unwrap());
                held.splice(at.map_or(0..0, |at| at..at + 1), (rows > 0).then_some(event));
                self.grow(branch, event, held);
                let rewrite = if rows > 0 { Rewrite::Update { rows } } else { Rewrite::Delete };
                (branch, replace(rewrite, &[old], (event, rows)), at.is_some())
            }
            6 => {
                self.branches.insert(branch, target);
                match head {
                    Some(_) => (branch, Action::Rollback { target }, is_target),
                    None => (branch, Action::CreateBranch { target }, is_target),
                }
            }
            7 => {
                self.branches.remove(branch);
                (branch, Action::DeleteBranch {}, head.is_some() && branch != MAIN)
            }
            8 => match self.tags.pop_first().filter(|_| random.random()) {
                Some((name, _)) => (MAIN, Action::DeleteTag { name }, true),
                None => (MAIN, Action::DeleteTag { name: "none".into() }, false),
            },
            9 => {
                self.tags.insert(format!("t{event}"), target);
                (MAIN, Action::CreateTag { name: format!("t{event}"), target }, is_target)
            }
            _ => {
                let is_allowed = !self.is_needed(target) && self.reclaimed.insert(target);
                (MAIN, Action::reclaim(vec![id(target)], false), is_allowed)
            }
        }
    }

    fn compare(&self, ledger: &Ledger) {
        let (state, tree) = (ledger.state(), ledger.history.tree());
        let segments: BTreeSet<_> = self.snapshots.values().flatten().copied().collect();
        for (&event, held) in &self.snapshots {
            let node = ledger.history.made_by(event).unwrap();
            let found = node.segments();
            assert!(found.iter().map(|live| live.record.id).eq(held.iter().copied().map(id)));
            assert_eq!(node.rows, 10 * held.len() as u64);
            assert_eq!(state.lost_to(event).is_none(), self.is_readable(event));
            assert!(segments.iter().all(|it| tree.holds(event, id(*it)) == held.contains(it)));
        }
        for branch in BRANCHES {
            let head = state.branch(branch).map(|head| head.event);
            assert_eq!(head, self.branches.get(branch).copied());
        }
        assert!(
            segments
                .iter()
                .all(|&it| ledger.history.lineage().is_needed(id(it)) == self.is_needed(it))
        );
        let may_go =
            segments.iter().filter(|it| !self.is_needed(**it) && !self.reclaimed.contains(it));
        let expirable = ledger.history.expirable(DateTime::<Utc>::MAX_UTC);
        assert_eq!(expirable, may_go.copied().map(id).collect::<Vec<_>>());
    }
}

#[test]
fn the_state_follows_the_model_and_refuses_what_that_does() {
    for seed in 0..40 {
        let (mut ledger, mut random) =
            (Ledger::new(Settings::default()), StdRng::seed_from_u64(seed));
        let mut model = Model {
            snapshots: [(0, Vec::new())].into(),
            branches: [(MAIN, 0)].into(),
            tags: BTreeMap::new(),
            reclaimed: BTreeSet::new(),
        };
        for _ in 0..150 {
            let mut next = model.clone();
            let (branch, action, is_allowed) = next.step(ledger.history.next_event(), &mut random);
            let outcome = ledger.commit(branch, action.clone());
            assert_eq!(outcome.is_ok(), is_allowed, "seed {seed}: {action:?} gave {outcome:?}");
            if is_allowed {
                model = next;
            }
            model.compare(&ledger);
        }
    }
}
