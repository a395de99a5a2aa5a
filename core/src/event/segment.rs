//! What the ledger records about one Parquet file.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize};

use super::Format;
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
    /// The digest of its [`SegmentBounds`] as text. Format 1 has none.
    pub bounds_sha256: Option<Digest>,
    /// The root of its columns' commitments. Format 1 has none, and neither has a stand-in.
    pub columns_sha256: Option<Digest>,
    /// The top-level columns whose commitments cover each cell, by increasing id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub personal: Vec<ColumnId>,
    /// About how much memory a row takes, if that is much. It only steers the size of batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_bytes: Option<u64>,
    /// Format 1 has them in the event. Otherwise they are set once they have been loaded.
    #[serde(default, skip_serializing, deserialize_with = "inline_bounds")]
    pub bounds: OnceLock<SegmentBounds>,
}

/// What a segment's footer says of its columns.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentBounds {
    /// Random, so that the digest tells nothing of them. Format 1 has none.
    pub salt: Option<Digest>,
    /// By increasing id.
    pub bounds: Vec<Bounds>,
}

fn inline_bounds<'de, D: Deserializer<'de>>(from: D) -> Result<OnceLock<SegmentBounds>, D::Error> {
    Ok(SegmentBounds { salt: None, bounds: Vec::deserialize(from)? }.into())
}

impl SegmentBounds {
    pub fn to_text(&self) -> String {
        // It has nothing that JSON can't hold.
        serde_json::to_string(self).unwrap_or_default()
    }

    fn problem(&self, rows: u64) -> Option<&'static str> {
        if !self.bounds.is_sorted_by(|a, b| a.id < b.id) {
            return Some("bounds that are repeated or out of order");
        }
        self.bounds.iter().any(|bounds| bounds.nulls > rows).then_some("more nulls than rows")
    }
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
        let all = &self.bounds.get()?.bounds;
        all.binary_search_by_key(&column, |bounds| bounds.id).ok().map(|at| &all[at])
    }

    /// Whether it has bounds that are still to be loaded.
    pub fn lacks_bounds(&self) -> bool {
        self.bounds_sha256.is_some() && self.bounds.get().is_none()
    }

    pub fn salt(&self) -> Option<Digest> {
        self.bounds.get()?.salt
    }

    /// Takes a text that has the digest on record.
    pub fn set_bounds(&self, text: &[u8]) -> Result<(), String> {
        let found: SegmentBounds =
            serde_json::from_slice(text).map_err(|_| "has malformed bounds")?;
        let unsalted = found.salt.is_none().then_some("bounds without a salt");
        if let Some(problem) = found.problem(self.rows).or(unsalted) {
            return Err(format!("has {problem}"));
        }
        self.bounds.get_or_init(|| found);
        Ok(())
    }

    /// The text that has the digest on record, if it is loaded and was written as we write it.
    pub fn bounds_text(&self) -> Option<String> {
        let text = self.bounds.get()?.to_text();
        (Some(Digest::of(text.as_bytes())) == self.bounds_sha256).then_some(text)
    }

    /// Bounds in the event are told by their lack of a salt.
    pub fn has_inline_bounds(&self) -> bool {
        self.bounds.get().is_some_and(|bounds| bounds.salt.is_none())
    }

    pub fn without_bounds(&self) -> Self {
        Self { bounds: OnceLock::new(), personal: self.personal.clone(), ..*self }
    }

    /// The format whose fields it has.
    pub fn format(&self) -> Option<Format> {
        match (self.bounds_sha256, self.columns_sha256) {
            (None, None) if self.personal.is_empty() => Some(Format::One),
            (Some(_), Some(_)) if !self.has_inline_bounds() => Some(Format::Two),
            _ => None,
        }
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
        } else if !self.personal.is_sorted_by(|a, b| a < b) {
            "personal columns that are repeated or out of order"
        } else if let Some(problem) = self.bounds.get().and_then(|it| it.problem(self.rows)) {
            problem
        } else {
            return Ok(());
        };
        Err(format!("segment {} has {problem}", self.id))
    }
}
