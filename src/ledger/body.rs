//! What an event says.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Digest, Id, PublicKey, RowSet, Segment, Time};
use crate::schema::{BoundsPolicy, ColumnId, TableSchema};

/// The format version that this release reads and writes.
pub const FORMAT: u64 = 1;

/// The branch that every table has.
pub const MAIN: &str = "main";

/// What an event did.
///
/// [`EventInfo`](crate::EventInfo) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// Made an empty table.
    Create,
    /// Added rows. As event 0 it also made the table.
    Append,
    /// Rewrote small segments as large ones, keeping the rows.
    Compact,
    /// Gave up segment files, and with them the points that read them.
    Reclaim,
    /// Changed the columns, without rewriting any data.
    Alter,
    /// Pointed a branch at an earlier, or any other, snapshot.
    Rollback,
    /// Started a branch at a snapshot.
    CreateBranch,
    /// Ended a branch.
    DeleteBranch,
    /// Moved `main` forward to a branch.
    Publish,
    /// Gave a snapshot a fixed name.
    CreateTag,
    /// Took a tag away.
    DeleteTag,
    /// In a salvaged copy, took lost segments out of a branch, or made them again.
    Salvage,
    /// Replaced the keys that may write.
    SetKeys,
    /// Took out the rows that passed a filter.
    Delete,
    /// Changed values in the rows that passed a filter.
    Update,
    /// Took out all rows, or those that passed a filter, and added others.
    Overwrite,
    /// Took out the rows of an earlier append.
    Revert,
    /// Raised the minimum retention.
    SetRetention,
}

impl Operation {
    /// Whether it takes rows out or changes them.
    pub(crate) fn is_edit(self) -> bool {
        matches!(self, Self::Delete | Self::Update | Self::Overwrite | Self::Revert)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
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

/// What lets a repeat of a write be told from another write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idempotency {
    pub key: String,
    pub input_sha256: Digest,
}

/// A file that an append took its rows from.
///
/// `AppendableTable::append_files`, of the feature `import`, has an example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputInfo {
    /// Its name, under the folder that was given, if any. `-` is standard input.
    pub name: String,
    /// The SHA-256 of the file as it was stored, compressed or not.
    pub sha256: Digest,
    /// How many rows it gave.
    pub rows: u64,
    /// The options that were given for reading it, spelled as the program's flags without their
    /// dashes, such as `null=NA`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// What else was worked out or taken from earlier loads, such as `decimal-mark=comma`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inferred: Vec<String>,
}

/// Line 1 of an event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Body {
    pub format: u64,
    pub table: Id,
    pub event: u64,
    pub prev: Option<Digest>,
    pub commit: Id,
    pub time: Time,
    pub operation: Operation,
    pub branch: SmolStr,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reader_features: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writer_features: Vec<String>,
    /// A public key. It stays text, since reading one costs more than the rest of an event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signer: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency: Option<Box<Idempotency>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<InputInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<TableSchema>>,
    /// Who may write after this event.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<PublicKey>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replace: Vec<Replacement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<Arc<Segment>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reclaim: Vec<Id>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sorted_by: Vec<SortKey>,
    /// The tag that is made or deleted, or the branch that is published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The event that made the snapshot that a name is pointed at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<u64>,
    /// How many rows an update chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated: Option<u64>,
    /// The append whose rows are taken out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverts: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_seconds: Option<u64>,
    /// Whether a reclaim only puts on record files that were lost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: bool,
}

impl Body {
    /// A body that changes nothing yet, and has no place in a ledger yet.
    pub fn draft(operation: Operation, branch: &str) -> Self {
        Self {
            format: FORMAT,
            table: Id::default(),
            event: 0,
            prev: None,
            commit: Id::default(),
            time: Time::default(),
            operation,
            branch: branch.into(),
            reader_features: Vec::new(),
            writer_features: Vec::new(),
            signer: None,
            author: None,
            message: None,
            metadata: BTreeMap::new(),
            idempotency: None,
            inputs: Vec::new(),
            settings: None,
            schema: None,
            keys: Vec::new(),
            replace: Vec::new(),
            add: Vec::new(),
            reclaim: Vec::new(),
            sorted_by: Vec::new(),
            name: None,
            target: None,
            updated: None,
            reverts: None,
            retention_seconds: None,
            lost: false,
        }
    }

    /// Every segment that the event brings into the table.
    pub fn added(&self) -> impl Iterator<Item = &Arc<Segment>> {
        let replacing = self.replace.iter().flat_map(|replacement| &replacement.add);
        replacing.chain(&self.add)
    }

    /// Every segment that the event takes out of its branch.
    pub fn removed(&self) -> impl Iterator<Item = Id> {
        let replacements = self.replace.iter();
        replacements.flat_map(|replacement| replacement.remove.iter().copied())
    }
}
