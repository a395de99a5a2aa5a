//! What an event says about itself, beside what it does.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::SourceVersion;
use crate::digest::{Digest, Fingerprint};
use crate::schema::ColumnId;

/// What an event did. `EventInfo` has an example.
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
    /// Undid what an earlier event did to the rows.
    Revert,
    /// Raised the minimum retention.
    SetRetention,
    /// Changed the properties.
    SetProperties,
    /// Ran a `MERGE`.
    Merge,
    /// Added rows in the place of those with their keys.
    Upsert,
    /// Made the changes of several statements at once.
    Transaction,
    /// Erased rows, or cells of them, from all history. Or else brought a branch in line with that.
    Erase,
    /// Copied one version of a Delta or Iceberg table.
    Import,
    /// Put on record that events which an anchor covers are lost.
    RecordLoss,
}

impl Operation {
    /// Whether its whole purpose is to take rows out or change them.
    #[doc(hidden)]
    pub fn is_edit(self) -> bool {
        matches!(self, Self::Delete | Self::Update | Self::Overwrite | Self::Revert)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The writer's own record of a commit.
#[derive(Clone, Debug, Default)]
pub struct CommitInfo {
    pub author: Option<String>,
    pub message: Option<String>,
    pub metadata: BTreeMap<String, String>,
    /// What was run, with `?` for each literal.
    pub statement: Option<String>,
    /// Those that it gave values in the rows that it updated.
    pub columns: Vec<ColumnId>,
    pub idempotency: Option<Box<Idempotency>>,
    pub inputs: Vec<InputInfo>,
    /// Whether rows of its input were left out because its branch had them already.
    pub compared: bool,
    pub source: Option<Box<SourceVersion>>,
}

impl CommitInfo {
    /// Each distinct list of an input's options and findings, with how many inputs have it.
    pub fn input_settings(&self) -> Vec<(Vec<String>, u64)> {
        let mut counts = BTreeMap::<Vec<&String>, u64>::new();
        for input in &self.inputs {
            *counts.entry(input.options.iter().chain(&input.inferred).collect()).or_default() += 1;
        }
        counts
            .into_iter()
            .map(|(settings, count)| (settings.into_iter().cloned().collect(), count))
            .collect()
    }
}

/// What lets a repeat of a write be told from another write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idempotency {
    pub key: String,
    pub input_sha256: Option<Digest>,
    /// All that is left to compare once the digest can't be unmasked. Format 1 has none.
    #[serde(skip)]
    pub input_bytes: Option<u64>,
}

impl Idempotency {
    pub fn new(key: String, input: Fingerprint) -> Self {
        Self { key, input_sha256: Some(input.sha256), input_bytes: Some(input.bytes) }
    }
}

/// A file that an append took its rows from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputInfo {
    /// Its name, under the folder that was given, if any. `-` is standard input.
    pub name: String,
    /// The SHA-256 of the file as it was stored, compressed or not.
    /// `None` once a segment that its event added or removed is reclaimed, or has cells erased.
    pub sha256: Option<Digest>,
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

impl InputInfo {
    #[doc(hidden)]
    pub fn new(name: String, sha256: Digest, rows: u64) -> Self {
        Self { name, sha256: Some(sha256), rows, options: Vec::new(), inferred: Vec::new() }
    }
}
