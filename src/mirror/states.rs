//! Which states of a table a mirror has, as of one event.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{Event, MAIN};
use ledgerlake_core::history::History;
use ledgerlake_core::state::SnapshotNode;

/// Readers parse all the snapshots for each query, so older states of `main` are left out.
const MAX_STATES: usize = 10_000;

/// What becomes one of Iceberg's snapshots. A rollback is a state of its own, with an older node.
#[derive(Clone)]
pub struct State {
    pub event: Arc<Event>,
    pub node: Arc<SnapshotNode>,
    /// The event that gave it its columns, which is also their id in the mirror.
    pub schema_id: u64,
}

pub struct States {
    /// The event that they are as of.
    pub newest: Arc<Event>,
    /// The readable ones, by their events.
    pub all: BTreeMap<u64, State>,
    /// Each event that moved `main`, oldest first, whether that state is readable or not.
    pub main: Vec<u64>,
    /// Each name with whether it is a tag, and its state.
    pub refs: Vec<(String, bool, u64)>,
    pub last_column_id: i32,
}

/// Iceberg's ids are positive numbers.
pub fn snapshot_id(hash: Digest) -> i64 {
    (i64::from_be_bytes(std::array::from_fn(|at| hash.0[at])) & i64::MAX).max(1)
}

impl State {
    pub fn number(&self) -> u64 {
        self.event.body.event
    }

    pub fn id(&self) -> i64 {
        snapshot_id(self.event.hash)
    }
}

impl States {
    pub fn as_of(history: &History, newest: u64) -> Self {
        let (mut schema_ids, mut last_column_id) = (HashMap::new(), 0);
        for node in history.snapshots().take_while(|node| node.event <= newest) {
            let own = history.body(node.event).schema();
            let inherited = node.parent().filter(|_| own.is_none()).map(|it| schema_ids[&it.event]);
            schema_ids.insert(node.event, inherited.unwrap_or(node.event));
            let ids = own.into_iter().flat_map(|it| it.walk()).map(|column| column.id);
            last_column_id = ids.fold(last_column_id, Ord::max);
        }
        let moves = history.branches().log(MAIN).iter().take_while(|it| it.0 <= newest);
        let moves = Vec::from_iter(moves.filter_map(|&(event, node)| Some((event, node?))));
        let branches = history.branches().all_at(newest).filter(|it| it.0 != MAIN);
        let named = branches
            .map(|it| (it, false))
            .chain(history.tags().all_at(newest).map(|it| (it, true)));
        let refs =
            Vec::from_iter(named.map(|((name, node), is_tag)| (name.to_owned(), is_tag, node)));
        let is_readable = |it: &(u64, u64)| history.state().is_readable(it.1);
        let recent = moves.iter().copied().rev().filter(is_readable).take(MAX_STATES);
        let state = |(event, node): (u64, u64)| {
            let (node, schema_id) = (history.made_by(node)?.clone(), schema_ids[&node]);
            Some((event, State { event: history.event(event).clone(), node, schema_id }))
        };
        let named = refs.iter().map(|it| (it.2, it.2)).filter(is_readable);
        Self {
            newest: history.event(newest).clone(),
            all: recent.chain(named).filter_map(state).collect(),
            main: moves.iter().map(|it| it.0).collect(),
            refs,
            last_column_id,
        }
    }

    /// The newest of `main`, or an event that no state has.
    pub fn current(&self) -> u64 {
        self.main.last().copied().unwrap_or(u64::MAX)
    }
}
