//! Which points can't be read without a given segment or event.

use std::collections::HashMap;

use super::{History, RefLog};
use crate::digest::Id;
use crate::error::Spoiled;
use crate::event::MAIN;

impl History {
    /// The points that hold each of these segments. One walk along `main`'s log
    /// answers for all, so a table that has lost every file is no slower to describe.
    pub fn spoiled_by(&self, segments: impl IntoIterator<Item = Id>) -> HashMap<Id, Spoiled> {
        let names_with = |names: &RefLog, id| -> Vec<_> {
            let current = names.all_at(self.next_event());
            current
                .filter(|&(_, node)| self.tree().holds(node, id))
                .map(|(name, _)| name.to_owned())
                .collect()
        };
        let describe = |id| {
            let spoiled = Spoiled {
                events: Vec::new(),
                snapshot_id: Some(self.made_by(self.tree().added_by(id)?)?.id),
                tags: names_with(self.tags(), id),
                branches: names_with(self.branches(), id),
            };
            Some((id, spoiled))
        };
        let mut spoiled: HashMap<_, _> = segments.into_iter().filter_map(describe).collect();
        let mut from = None;
        for &(event, to) in self.branches().log(MAIN) {
            for (id, comes) in self.difference(&self.path(from, to).unwrap_or_default()) {
                let Some(Spoiled { events, .. }) = spoiled.get_mut(&id) else {
                    continue;
                };
                match events.last_mut() {
                    Some(last) if !comes => *last = *last.start()..=event - 1,
                    _ => events.push(event..=self.next_event() - 1),
                }
            }
            from = to;
        }
        spoiled
    }
}
