//! The files that stand in for segments since cells of those were erased.
//!
//! Snapshots go on naming the segment as its event added it. What is left of it is checked against
//! that record, so an erasure is no licence to rewrite the past.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Erasure, RowSet, Segment};
use crate::digest::Id;
use crate::schema::{ColumnId, TableSchema};

/// What one event erased in one segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErasedCells {
    pub event: u64,
    /// Whether the table then allowed only personal columns to be erased.
    pub guarded: bool,
    pub rows: RowSet,
    /// `None` for whole rows.
    pub columns: Option<Vec<ColumnId>>,
}

impl ErasedCells {
    pub fn has_column(&self, id: ColumnId) -> bool {
        self.columns.as_ref().is_none_or(|columns| columns.binary_search(&id).is_ok())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StandIn {
    pub file: Arc<Segment>,
    /// Oldest first.
    pub erasures: Vec<ErasedCells>,
}

/// What shows that the cells which are left of a column are as they were.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assurance {
    /// It was copied byte for byte.
    Copied,
    /// It was written again, and each cell has its hash on record.
    Hashed,
    /// Only the word of the erasure's writer.
    Vouched,
}

impl StandIn {
    /// The one after `erasure`, which `event` has.
    pub fn after(before: Option<&Self>, erasure: &Erasure, event: u64, guarded: bool) -> Self {
        let Erasure { file, rows, columns, .. } = erasure.clone();
        let mut erasures = before.map(|it| it.erasures.clone()).unwrap_or_default();
        erasures.push(ErasedCells { event, guarded, rows, columns });
        Self { file, erasures }
    }

    /// The event that named its file.
    pub fn last_event(&self) -> u64 {
        self.erasures.last().map_or(0, |last| last.event)
    }

    /// Whether any cell of this top-level column is erased.
    pub fn has_column(&self, id: ColumnId) -> bool {
        self.erasures.iter().any(|cells| cells.has_column(id))
    }

    pub fn erased_in(&self, column: ColumnId) -> RowSet {
        self.rows_of(|cells| cells.has_column(column))
    }

    /// The rows that are erased whole.
    pub fn blank_rows(&self) -> RowSet {
        self.rows_of(|cells| cells.columns.is_none())
    }

    pub fn rows_of(&self, counts: impl Fn(&ErasedCells) -> bool) -> RowSet {
        RowSet::union(self.erasures.iter().filter(|cells| counts(cells)).map(|cells| &cells.rows))
    }

    pub fn assurance(&self, original: &Segment, column: ColumnId) -> Assurance {
        match (original.columns_sha256, self.has_column(column)) {
            (Some(_), false) => Assurance::Copied,
            (Some(_), true) if original.personal.contains(&column) => Assurance::Hashed,
            _ => Assurance::Vouched,
        }
    }

    /// Refuses numbers that no file could have, so that readers can compute with them.
    pub fn check_alone(&self) -> Result<(), String> {
        let file = &self.file;
        file.check()?;
        let is_sound = |ErasedCells { rows, columns, .. }: &ErasedCells| {
            let is_list = |ids: &Vec<_>| !ids.is_empty() && ids.is_sorted_by(|a, b| a < b);
            !rows.is_empty() && rows.fits(file.rows) && columns.as_ref().is_none_or(is_list)
        };
        let problem = if file.bounds_sha256.is_none() || file.has_inline_bounds() {
            "has its bounds outside its file"
        } else if !self.erasures.iter().all(is_sound) {
            "lists impossible rows or columns"
        } else if self.erasures.is_empty() || !self.erasures.is_sorted_by_key(|it| it.event) {
            "lacks its erasures"
        } else {
            return Ok(());
        };
        Err(format!("the stand-in {} {problem}", file.id))
    }

    /// Refuses one that the segment, which was written under `schema`, can't have.
    pub fn check(&self, original: &Segment, schema: &TableSchema) -> Result<(), String> {
        if self.file.rows != original.rows {
            return Err(format!("it has {} rows in place of {}", self.file.rows, original.rows));
        }
        let is_top_level = |id| schema.position(id).is_some_and(|at| schema.columns()[at].id == id);
        for cells in &self.erasures {
            if let Some(id) = cells.columns.iter().flatten().find(|&&id| !is_top_level(id)) {
                return Err(format!(
                    "it has no column {id} that event {} could erase",
                    cells.event
                ));
            }
            let mut erased = schema.columns().iter().filter(|column| cells.has_column(column.id));
            if cells.guarded
                && let Some(column) = erased.find(|it| !original.personal.contains(&it.id))
            {
                return Err(format!(
                    "the table is append-only or has a minimum retention, and the column {:?} \
                     wasn't declared personal before these rows came",
                    column.name
                ));
            }
        }
        Ok(())
    }

    /// The schema of its file. Erased cells are null there, whatever the column allows.
    pub fn written_under(&self, schema: &Arc<TableSchema>) -> Arc<TableSchema> {
        schema.with_nulls_in(|id| self.has_column(id))
    }
}

/// By the id of their segments, as far as those aren't reclaimed. Clones are cheap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StandIns(Arc<BTreeMap<Id, Arc<StandIn>>>);

impl StandIns {
    pub fn get(&self, segment: Id) -> Option<&Arc<StandIn>> {
        self.0.get(&segment)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Arc<StandIn>)> {
        self.0.iter().map(|(&id, stand_in)| (id, stand_in))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// False if any has changed since one was cloned from the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.is_empty() && other.is_empty())
    }

    /// Gives the one that it replaces.
    pub fn insert(&mut self, segment: Id, stand_in: StandIn) -> Option<Arc<StandIn>> {
        Arc::make_mut(&mut self.0).insert(segment, stand_in.into())
    }

    pub(crate) fn remove(&mut self, segment: Id) -> Option<Arc<StandIn>> {
        self.get(segment)?;
        Arc::make_mut(&mut self.0).remove(&segment)
    }
}
