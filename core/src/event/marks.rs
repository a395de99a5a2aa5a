//! What the ledger records about the deletion marks of one segment.

use serde::{Deserialize, Serialize};

use super::Segment;
use crate::digest::{Digest, Id};
use crate::error::{Damage, Subject};

/// The file is read whole.
const MAX_BYTES: u64 = 1 << 30;

/// One immutable file with a Roaring bitmap: the positions of all the rows of a segment that a
/// snapshot doesn't have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    pub segment: Id,
    /// The file's own. It is reclaimed by this, as a segment is.
    pub id: Id,
    pub size: u64,
    /// How many rows it hides.
    pub rows: u64,
    pub sha256: Digest,
}

impl Marks {
    /// Where the file with this id lies inside its table.
    pub fn path_of(id: Id) -> String {
        format!("data/{id}.marks")
    }

    /// The id that [`path_of`](Self::path_of) makes this path from.
    pub fn id_at(path: &str) -> Option<Id> {
        Id::parse(path.strip_prefix("data/")?.strip_suffix(".marks")?)
    }

    pub fn path(&self) -> String {
        Self::path_of(self.id)
    }

    pub fn damage(&self, problem: impl Into<String>) -> Damage {
        Damage::new(Subject::Segment(self.path().into()), problem)
    }

    pub fn has_possible_size(&self) -> bool {
        (1..=MAX_BYTES).contains(&self.size)
    }

    /// Refuses marks that `segment` can't have. One without any rows left is removed instead.
    pub fn check(&self, segment: &Segment) -> Result<(), String> {
        let fits = self.segment == segment.id && (1..segment.rows).contains(&self.rows);
        match fits && self.has_possible_size() {
            true => Ok(()),
            false => Err(format!("segment {} has impossible deletion marks", segment.id)),
        }
    }
}

/// The id of the segment, or of the file of marks, at this path.
pub fn file_id_at(path: &str) -> Option<Id> {
    Segment::id_at(path).or_else(|| Marks::id_at(path))
}

/// That of the file that is the subject of some damage.
pub fn file_id_of(subject: &Subject) -> Option<Id> {
    match subject {
        Subject::Segment(path) => file_id_at(path),
        _ => None,
    }
}
