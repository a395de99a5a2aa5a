//! What an event says: its place in the ledger, its writer's record, and its actions.

use std::sync::Arc;

use smol_str::SmolStr;

use super::window::window_start;
use super::{
    Action, CommitInfo, Erasure, Format, Marks, Operation, Properties, PublicKey, Replacement,
    Rewrite, RowCounts, Segment, Settings, SortKey, Time,
};
use crate::digest::{Digest, Id};
use crate::schema::TableSchema;

/// The branch that every table has.
pub const MAIN: &str = "main";

#[derive(Clone, Debug)]
pub struct Body {
    pub format: Format,
    pub table: Id,
    pub event: u64,
    pub prev: Option<Digest>,
    /// The root of the Merkle tree of the events before it. Format 1 has none.
    pub tree: Option<Digest>,
    /// The digest of the checkpoint of the state before it, if one is due.
    pub checkpoint: Option<Digest>,
    /// The digest of its target as a part, if it [reaches back](Self::reaches_back).
    pub snapshot: Option<Digest>,
    /// Lets a writer recognise its own event.
    pub commit: Id,
    pub time: Time,
    /// A public key. It stays text, since reading one costs more than the rest of an event.
    pub signer: Option<Box<str>>,
    pub writer_features: Vec<String>,
    /// A label for people. The rules go by the actions.
    pub operation: Operation,
    pub branch: SmolStr,
    /// In a ledger, its digests are [masked](Self::toggle_mask).
    pub info: CommitInfo,
    pub actions: Vec<Action>,
}

/// What the one action that matches the pattern gives.
macro_rules! find {
    ($body:expr, $pattern:pat => $found:expr) => {
        $body.actions.iter().find_map(|action| match action {
            $pattern => Some($found),
            _ => None,
        })
    };
}

impl Body {
    /// A body that has no place in a ledger yet.
    pub fn draft(operation: Operation, branch: &str, actions: Vec<Action>) -> Self {
        Self {
            format: Format::Two,
            tree: None,
            checkpoint: None,
            snapshot: None,
            table: Id::default(),
            event: 0,
            prev: None,
            commit: Id::default(),
            time: Time::default(),
            signer: None,
            writer_features: Vec::new(),
            operation,
            branch: branch.into(),
            info: CommitInfo::default(),
            actions,
        }
    }

    pub fn makes_snapshot(&self) -> bool {
        self.actions.iter().any(Action::makes_snapshot)
    }

    /// Whether it changes the rows or the columns of `main`, other than by an erasure.
    pub fn changes_main(&self) -> bool {
        let is_only_properties = self.actions.len() == 1 && self.properties().is_some();
        let moves = self.makes_snapshot() || self.source().is_some();
        self.branch == MAIN && moves && !is_only_properties && !self.settles()
    }

    pub fn settings(&self) -> Option<&Settings> {
        find!(self, Action::Create(settings) => settings)
    }

    pub fn schema(&self) -> Option<&Arc<TableSchema>> {
        find!(self, Action::SetSchema(schema) => schema)
    }

    pub fn properties(&self) -> Option<&Arc<Properties>> {
        find!(self, Action::SetProperties(properties) => properties)
    }

    /// Whether it adds rows, or would have, and takes none out.
    pub fn is_append(&self) -> bool {
        find!(self, Action::Add(_) => ()).is_some() && self.rewrite().is_none()
    }

    /// Whether it takes rows out or changes them.
    pub fn is_edit(&self) -> bool {
        self.rewrite().is_some_and(Rewrite::is_edit)
    }

    pub fn is_compaction(&self) -> bool {
        matches!(self.rewrite(), Some(Rewrite::Compact { .. }))
    }

    pub fn is_salvage(&self) -> bool {
        self.rewrite() == Some(&Rewrite::Salvage)
    }

    /// Whether its branch takes in the erasures so far, its own among them.
    pub fn settles(&self) -> bool {
        self.rewrite() == Some(&Rewrite::Erase)
    }

    pub fn erasures(&self) -> &[Erasure] {
        find!(self, Action::Erase(erasures) => &erasures[..]).unwrap_or_default()
    }

    /// Empty unless it sets them.
    pub fn keys(&self) -> &[PublicKey] {
        find!(self, Action::SetKeys(keys) => &keys[..]).unwrap_or_default()
    }

    /// The last event of the anchor whose loss it puts on record, and that anchor's root.
    pub fn lost_anchor(&self) -> Option<(u64, Digest)> {
        find!(self, &Action::RecordLoss { events, root } => (events.saturating_sub(1), root))
    }

    pub fn retention_seconds(&self) -> Option<u64> {
        find!(self, &Action::SetRetention { seconds } => seconds)
    }

    /// The tag that is made or deleted, or the branch that is published.
    pub fn name(&self) -> Option<&str> {
        use Action::{CreateTag, DeleteTag, Publish};
        find!(self, Publish { name, .. } | CreateTag { name, .. } | DeleteTag { name } => &name[..])
    }

    /// The event that made the snapshot that a branch or a tag is pointed at.
    pub fn target(&self) -> Option<u64> {
        use Action::{CreateBranch, CreateTag, Publish, Rollback};
        find!(
            self,
            Rollback { target } | CreateBranch { target } | Publish { target, .. } | CreateTag { target, .. } => *target
        )
    }

    /// The target that it points a branch at, whose snapshot it takes to apply it.
    pub fn source(&self) -> Option<u64> {
        use Action::{CreateBranch, Publish, Rollback};
        find!(self, Rollback { target } | CreateBranch { target } | Publish { target, .. } => *target)
    }

    /// Whether it points a branch at a snapshot from before its window, and must name that.
    pub fn reaches_back(&self) -> bool {
        let target =
            find!(self, Action::Rollback { target } | Action::CreateBranch { target } => *target);
        self.format > Format::One && target.is_some_and(|target| target < window_start(self.event))
    }

    pub fn reclaimed(&self) -> &[Id] {
        find!(self, Action::Reclaim { segments, .. } => &segments[..]).unwrap_or_default()
    }

    pub fn rewrite(&self) -> Option<&Rewrite> {
        find!(self, Action::Replace(rewrite, _) => rewrite)
    }

    /// Empty unless it is a compaction that sorted.
    pub fn sorted_by(&self) -> &[SortKey] {
        find!(self, Action::Replace(Rewrite::Compact { sorted_by, .. }, _) => &sorted_by[..])
            .unwrap_or_default()
    }

    /// Whether the segments that it puts in the place of others have changed values.
    pub fn updates_in_place(&self) -> bool {
        matches!(self.rewrite(), Some(Rewrite::Update { .. }))
    }

    /// `taken_out` is how many fewer rows its replacements and marks leave.
    pub fn counts(&self, taken_out: u64) -> RowCounts {
        let inserted = self.appended().iter().map(|segment| segment.rows).sum();
        match self.rewrite() {
            Some(&Rewrite::Merge(counts)) => counts,
            Some(&Rewrite::Update { rows }) => RowCounts { inserted, updated: rows, deleted: 0 },
            _ => RowCounts { inserted, updated: 0, deleted: taken_out },
        }
    }

    /// The event that it undoes.
    pub fn reverted(&self) -> Option<u64> {
        find!(self, &Action::Replace(Rewrite::Revert { event, .. }, _) => event)
    }

    pub fn replacements(&self) -> &[Replacement] {
        find!(self, Action::Replace(_, replacements) => &replacements[..]).unwrap_or_default()
    }

    pub fn marks(&self) -> &[Arc<Marks>] {
        find!(self, Action::Mark(marks) => &marks[..]).unwrap_or_default()
    }

    /// The segments that it puts at the end, whose rows are new.
    pub fn appended(&self) -> &[Arc<Segment>] {
        find!(self, Action::Add(segments) => &segments[..]).unwrap_or_default()
    }

    /// Every segment that it brings into the table.
    pub fn added(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.replacements().iter().flat_map(|replacement| &replacement.add).chain(self.appended())
    }

    /// Those of them that have the rows which it added or changed.
    pub fn with_new_rows(&self) -> Vec<&Arc<Segment>> {
        match self.updates_in_place() {
            true => self.added().collect(),
            false => self.appended().iter().collect(),
        }
    }

    /// The ids of the segments that it adds, and of its files of marks.
    pub fn added_files(&self) -> impl Iterator<Item = Id> {
        self.added().map(|segment| segment.id).chain(self.marks().iter().map(|marks| marks.id))
    }

    /// The same, and those of its stand-ins, which no snapshot names.
    pub fn new_files(&self) -> impl Iterator<Item = Id> {
        self.added_files().chain(self.erasures().iter().map(|erasure| erasure.file.id))
    }

    /// Every segment that it takes out of its branch, or marks.
    pub fn changed(&self) -> impl Iterator<Item = Id> {
        self.removed().chain(self.marks().iter().map(|marks| marks.segment))
    }

    /// Every segment that it takes out of its branch.
    pub fn removed(&self) -> impl Iterator<Item = Id> {
        self.replacements().iter().flat_map(|replacement| replacement.remove.iter().copied())
    }
}
