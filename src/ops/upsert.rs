//! An append whose rows take the places of those with their keys.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlanBuilder;
use ledgerlake_core::history::LiveSegment;

use super::edit::{Chosen, EditPlan, Fate, MaxDeletes, Target, chosen_columns};
use crate::constraints::{KeyRange, Keys};
use crate::context::Predicate;
use crate::error::Result;
use crate::properties::TableProperties;
use crate::read::whole_scan;
use crate::scan::NumberedRows;

/// How to upsert.
///
/// ```
/// use ledgerlake::{MaxDeletes, UpsertOptions};
///
/// let changes_only = UpsertOptions::new();
/// let full_extract = UpsertOptions::new().delete_missing(true).max_deletes(MaxDeletes::Percent(2.0));
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct UpsertOptions {
    pub(super) delete_missing: bool,
    pub(super) max_deletes: Option<MaxDeletes>,
}

impl UpsertOptions {
    /// Rows whose keys aren't given stay.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the rows are all that the table is to have. Each is then compared with the one that
    /// has its key, and only what differs is recorded. Two nulls are equal.
    pub fn delete_missing(self, delete_missing: bool) -> Self {
        Self { delete_missing, ..self }
    }

    /// Refuses the upsert if it would delete more.
    pub fn max_deletes(self, most: impl Into<MaxDeletes>) -> Self {
        Self { max_deletes: Some(most.into()), ..self }
    }
}

/// Chooses the rows that have the key of a new row. The new rows are in segments already.
pub struct SameKeys {
    properties: TableProperties,
    new: Vec<LiveSegment>,
    range: Arc<KeyRange>,
}

impl SameKeys {
    pub fn new(
        properties: TableProperties,
        target: &Target,
        new: Vec<LiveSegment>,
    ) -> Result<Self> {
        let range = KeyRange::of(&target.schema, &properties.key, &new)?.into();
        Ok(Self { properties, new, range })
    }
}

#[async_trait]
impl EditPlan for SameKeys {
    async fn choose(&mut self, target: Arc<Target>) -> Result<Chosen> {
        target.pinned.load_bounds(&target.segments).await;
        let (table, suspects) = (&target.pinned.table, self.range.overlapping(&target.segments)?);
        if suspects.is_empty() || self.new.is_empty() {
            return Ok(Chosen::Positions(Default::default()));
        }
        let old = target.offering(target.pinned.clone(), suspects, target.numbering.clone());
        let (executor, new) =
            (&table.executor(), whole_scan(table.files(), &target.written, self.new.clone())?);
        let rows = Keys { executor, properties: &self.properties }
            .having_keys_of(NumberedRows::of(new), Arc::new(old))?;
        let columns = chosen_columns(target.position(), Fate::Updated.literal(), None);
        executor
            .run(LogicalPlanBuilder::from(rows).project(columns)?.build()?)
            .await
            .map(Chosen::Rows)
    }

    fn reads(&self) -> Option<Predicate> {
        let range = self.range.clone();
        Some(Arc::new(move |segments| {
            !range.overlapping(segments).is_ok_and(|found| found.is_empty())
        }))
    }
}
