//! What the ledger records about one Parquet file.

use serde::{Deserialize, Serialize};

use crate::digest::{Digest, Id};
use crate::error::{Damage, Subject};
use crate::schema::{Bounds, ColumnId};

const MAX_BYTES: u64 = 1 << 40;
const SMALL_BYTES: u64 = 256 << 10;
/// A tail is read whole.
const MAX_TAIL_BYTES: u64 = 1 << 30;
const MAX_ROWS: u64 = 1 << 40;
const BLOCK_BYTES: std::ops::RangeInclusive<u64> = (1 << 10)..=(1 << 26);

/// One immutable Parquet file, with all that is needed to verify any part of it.
///
/// The bytes before `tail_offset` are cut into blocks. The tail runs from there
/// to the end of the file: the blocks' digests, the page index and the footer.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub id: Id,
    pub size: u64,
    pub rows: u64,
    pub sha256: Digest,
    pub block_size: u64,
    pub tail_offset: u64,
    pub tail_sha256: Digest,
    /// In order of column id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bounds: Vec<Bounds>,
}

impl Segment {
    /// Where the segment with this id lies inside its table.
    pub fn path_of(id: Id) -> String {
        format!("data/{id}.parquet")
    }

    /// The id that [`path_of`](Self::path_of) makes this path from.
    pub fn id_at(path: &str) -> Option<Id> {
        Id::parse(path.strip_prefix("data/")?.strip_suffix(".parquet")?)
    }

    /// The id of the segment that is the subject of some damage.
    pub fn id_of(subject: &Subject) -> Option<Id> {
        match subject {
            Subject::Segment(path) => Self::id_at(path),
            _ => None,
        }
    }

    pub fn path(&self) -> String {
        Self::path_of(self.id)
    }

    pub fn tail_bytes(&self) -> u64 {
        self.size - self.tail_offset
    }

    /// Whether this is a small file that one digest covers, as a whole and as a tail.
    pub fn is_all_tail(&self) -> bool {
        self.tail_offset == 0 && self.tail_sha256 == self.sha256 && self.size <= SMALL_BYTES
    }

    pub fn bounds_of(&self, column: ColumnId) -> Option<&Bounds> {
        let at = self.bounds.binary_search_by_key(&column, |bounds| bounds.id);
        at.ok().map(|at| &self.bounds[at])
    }

    pub fn damage(&self, problem: impl Into<String>) -> Damage {
        Damage::new(Subject::Segment(self.path().into()), problem)
    }

    /// Refuses numbers that no file could have, so that readers can compute with them.
    pub fn check(&self) -> Result<(), String> {
        let problem = if !(1..=MAX_BYTES).contains(&self.size) {
            "an impossible size"
        } else if !(1..=MAX_ROWS).contains(&self.rows) {
            "an impossible row count"
        } else if !BLOCK_BYTES.contains(&self.block_size) {
            "an impossible block size"
        } else if self.tail_offset >= self.size
            || self.tail_offset.div_ceil(self.block_size) * 32 > self.tail_bytes()
        {
            "a tail too short for its block digests"
        } else if self.tail_bytes() > MAX_TAIL_BYTES {
            "a tail past the limit of 1 GiB"
        } else if !self.bounds.is_sorted_by(|a, b| a.id < b.id) {
            "bounds that are repeated or out of order"
        } else if self.bounds.iter().any(|bounds| bounds.nulls > self.rows) {
            "more nulls than rows"
        } else {
            return Ok(());
        };
        Err(format!("segment {} has {problem}", self.id))
    }
}
