//! The things that an event can do to a table.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{PublicKey, RowSet, Segment};
use crate::digest::Id;
use crate::schema::{BoundsPolicy, ColumnId, TableSchema};

/// A `target` is the number of the event that made a snapshot. The branch is the event's.
#[derive(Clone, Debug)]
pub enum Action {
    /// Starts the table, beside a [`SetSchema`](Self::SetSchema).
    Create(Settings),
    SetSchema(Arc<TableSchema>),
    /// Puts segments in the place of others.
    Replace(Rewrite, Vec<Replacement>),
    /// Puts segments at the end.
    Add(Vec<Arc<Segment>>),
    Rollback {
        target: u64,
    },
    CreateBranch {
        target: u64,
    },
    DeleteBranch,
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
        lost: bool,
    },
    /// Who may write after this event.
    SetKeys(Vec<PublicKey>),
    SetRetention {
        seconds: u64,
    },
}

/// How the rows of new segments relate to those of the segments that they replace.
#[derive(Clone, Debug, PartialEq)]
pub enum Rewrite {
    /// They are the same, and in the same order unless they were sorted.
    Compact {
        sorted_by: Vec<SortKey>,
    },
    /// They are those that could be saved.
    Salvage,
    Delete,
    /// So many `rows` were chosen, and changed in their places.
    Update {
        rows: u64,
    },
    Overwrite,
    /// They lack those that the `append` brought.
    Revert {
        append: u64,
    },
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
    /// Where an edit wrote one segment again, the rows that it took out or changed, if it lists them.
    #[serde(default, skip_serializing_if = "RowSet::is_empty")]
    pub affected: RowSet,
}

impl Replacement {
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
