//! The things that an event can do to a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Erasure, Marks, PublicKey, RowSet, Segment};
use crate::digest::{Digest, Id};
use crate::schema::{BoundsPolicy, ColumnId, TableSchema};

/// A `target` is the number of the event that made a snapshot. The branch is the event's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Starts the table, beside a [`SetSchema`](Self::SetSchema).
    Create(Settings),
    SetSchema(Arc<TableSchema>),
    /// All that the new snapshot has.
    SetProperties(Arc<Properties>),
    /// Puts segments in the place of others.
    #[serde(with = "replace")]
    Replace(Rewrite, Vec<Replacement>),
    /// Gives segments that stay other deletion marks. A [`Replace`](Self::Replace) says why.
    Mark(Vec<Arc<Marks>>),
    /// Puts segments at the end.
    Add(Vec<Arc<Segment>>),
    /// Blanks cells in every snapshot that has them. A [`Rewrite::Erase`] stands beside it.
    Erase(Vec<Erasure>),
    Rollback {
        target: u64,
    },
    CreateBranch {
        target: u64,
    },
    DeleteBranch {},
    /// Moves `main` forward to the head of the branch `name`.
    Publish {
        name: String,
        target: u64,
    },
    CreateTag {
        name: String,
        target: u64,
    },
    DeleteTag {
        name: String,
    },
    /// Gives up files. If they are `lost`, that only puts their loss on record.
    Reclaim {
        segments: Vec<Id>,
        /// The runs of events whose snapshots it makes unreadable. Format 1 doesn't say.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        snapshots: Vec<[u64; 2]>,
        #[serde(default, skip_serializing_if = "is_default")]
        lost: bool,
    },
    /// Who may write after this event.
    SetKeys(Vec<PublicKey>),
    SetRetention {
        seconds: u64,
    },
    /// Admits that the ledger no longer extends the anchor with so many events and this root.
    RecordLoss {
        events: u64,
        root: Digest,
    },
}

impl Action {
    /// Which snapshots it costs is filled in with the event's place in the ledger.
    pub fn reclaim(segments: Vec<Id>, lost: bool) -> Self {
        Self::Reclaim { segments, snapshots: Vec::new(), lost }
    }

    pub fn makes_snapshot(&self) -> bool {
        matches!(
            self,
            Self::SetSchema(_)
                | Self::SetProperties(_)
                | Self::Replace(..)
                | Self::Mark(_)
                | Self::Add(_)
        )
    }
}

/// Names and values that belong to a snapshot, as its schema does.
pub type Properties = BTreeMap<String, String>;

/// The two parts of a [`Replace`](Action::Replace) as the fields of one object.
mod replace {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Replacement, Rewrite};

    #[derive(Serialize, Deserialize)]
    struct Fields<R, E> {
        rewrite: R,
        entries: E,
    }

    pub fn serialize<S: Serializer>(
        rewrite: &Rewrite,
        entries: &[Replacement],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        Fields { rewrite, entries }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<(Rewrite, Vec<Replacement>), D::Error> {
        Fields::deserialize(deserializer).map(|fields| (fields.rewrite, fields.entries))
    }
}

/// How the rows of new segments relate to those of the segments that they replace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Rewrite {
    /// They are the same, and in the same order unless they were sorted.
    Compact {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sorted_by: Vec<SortKey>,
        /// The size in bytes that a sort aimed at.
        #[serde(skip_serializing_if = "Option::is_none")]
        target_size: Option<u64>,
    },
    /// They are those that could be saved.
    Salvage,
    Delete,
    /// So many `rows` were chosen, and changed in their places.
    Update {
        rows: u64,
    },
    Overwrite,
    /// They lack those that were deleted or updated. The event adds the updated and the inserted.
    Merge(RowCounts),
    /// There are none: its branch [takes in](crate::state::TableState::unsettled) the erasures so far.
    Erase,
    /// They lack those that the `event` brought, and those that it took out are added.
    Revert {
        event: u64,
        /// Its [`input_settings`](super::CommitInfo::input_settings), which later loads then forget.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        inputs: Vec<(Vec<String>, u64)>,
    },
}

/// What a change does to a table's rows. In a transaction, one row may count several times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    /// How many rows are new.
    pub inserted: u64,
    /// How many get other values, or take the place of one with their key.
    pub updated: u64,
    /// How many go.
    pub deleted: u64,
}

impl std::ops::AddAssign for RowCounts {
    fn add_assign(&mut self, more: Self) {
        self.inserted += more.inserted;
        self.updated += more.updated;
        self.deleted += more.deleted;
    }
}

impl Rewrite {
    /// Whether it takes rows out or changes them.
    pub fn is_edit(&self) -> bool {
        !matches!(self, Self::Compact { .. } | Self::Salvage)
    }
}

/// What is fixed about a table when it is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub bounds: BoundsPolicy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub append_only: bool,
    /// Until an event raises it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention_seconds: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Segments that take the place of others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replacement {
    pub remove: Vec<Id>,
    pub add: Vec<Arc<Segment>>,
    /// Where an edit wrote one segment again, the rows that it took out or changed, if it lists
    /// them. Rows under deletion marks aren't counted.
    #[serde(default, skip_serializing_if = "RowSet::is_empty")]
    pub affected: RowSet,
}

impl Replacement {
    /// How many rows some replacements take out, and how many they put in.
    pub fn row_counts(all: &[Self], rows_of: impl Fn(Id) -> Option<u64>) -> (u64, u64) {
        let removed = all.iter().flat_map(|replacement| &replacement.remove);
        let added = all.iter().flat_map(|replacement| &replacement.add);
        (removed.filter_map(|&id| rows_of(id)).sum(), added.map(|new| new.rows).sum())
    }

    pub fn of(remove: Vec<Id>, add: Vec<Arc<Segment>>) -> Self {
        Self { remove, add, affected: RowSet::default() }
    }
}

/// A column that a compaction ordered the rows by. Nulls come last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SortKey {
    pub id: ColumnId,
    pub descending: bool,
}
