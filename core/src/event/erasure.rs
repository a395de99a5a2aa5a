//! What an event says of one segment that it erases cells in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{RowSet, Segment};
use crate::digest::Id;
use crate::schema::ColumnId;

/// From this event on, every snapshot that has the segment reads it from another file. That has the
/// same rows in the same positions, with null in the erased cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Erasure {
    pub segment: Id,
    pub file: Arc<Segment>,
    /// Positions in the file, so hidden rows count.
    pub rows: RowSet,
    /// At the top level, by increasing id. Without them, the rows are erased whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<ColumnId>>,
}
