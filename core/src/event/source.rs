//! What an event says of the version of another table that it was imported from.

use serde::{Deserialize, Serialize};

use super::Time;
use crate::digest::Id;

/// Files and columns go by digests of their names there, since a path can hold a row's values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceVersion {
    /// Such as `delta`.
    pub format: String,
    /// That table's own id.
    pub table: String,
    pub version: Option<String>,
    pub operation: Option<String>,
    /// The source's. The event's is later if an earlier event's is.
    pub time: Time,
    pub imported_at: Time,
    /// Tells this version from another with its number.
    pub identity: Id,
    /// The zone that was given for the times in Delta's partition values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// Set if versions just before it were left out, or if it is later than its version. From then until
    /// this event, the rows are unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap_from: Option<Time>,
    /// One for each segment that the event adds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Id>,
    /// One for each column of a schema that the event sets, depth first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Id>,
}
