//! Whether work that was prepared against an earlier state may still be committed.

use std::sync::Arc;

use super::History;
use crate::error::{Error, Result};
use crate::schema::TableSchema;

/// What a change relies on, beyond the rules that every event keeps.
pub enum Premise {
    /// The branch still has the schema that the new segments were written with.
    Schema(Arc<TableSchema>),
}

impl History {
    /// Refuses with a conflict if `premise` no longer holds on `branch`.
    pub fn check_premise(&self, branch: &str, premise: &Premise) -> Result<()> {
        let Some(head) = self.head_of(branch) else {
            return Ok(());
        };
        match premise {
            Premise::Schema(schema) if schema != self.schema(head) => Err(Error::conflict(
                "another writer gave the table other columns meanwhile; reload and try again",
            )),
            Premise::Schema(_) => Ok(()),
        }
    }
}
