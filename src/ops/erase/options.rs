//! What to erase, and what came of it.

use crate::log::EventInfo;

/// What to erase of the rows that pass a filter.
///
/// [`AppendableTable::erase`](crate::AppendableTable::erase) has an example.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EraseOptions {
    pub(super) columns: Option<Vec<String>>,
    pub(super) dry_run: bool,
}

impl EraseOptions {
    /// The whole rows, with their values in columns that were dropped since.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only their cells in these columns, which become null. Names are taken as they are, not as SQL.
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Whether to say what would be erased, and change nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What an erasure did, or in a dry run would do.
///
/// [`AppendableTable::erase`](crate::AppendableTable::erase) has an example.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Erased {
    /// The event that records it. `None` in a dry run, or if there was nothing left to erase.
    pub event: Option<EventInfo>,
    /// How many stored rows it touched. Each copy and each version of a row counts.
    pub rows: u64,
    /// How many segments have them.
    pub segments: u64,
    /// How many readable snapshots have any of those segments.
    pub points: u64,
    /// The columns whose other cells in those segments rest on this writer's word from now on,
    /// since they weren't [personal](crate::TableBuilder::personal).
    pub vouched_columns: Vec<String>,
    /// In a dry run, what would be left under the table, in words. Otherwise that is an error.
    pub remnants: Vec<String>,
}
