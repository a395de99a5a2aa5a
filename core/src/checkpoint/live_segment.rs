//! A segment as a snapshot has it.

use std::sync::Arc;

use crate::digest::Id;
use crate::event::{Marks, Segment, StandIn, StandIns};
use crate::schema::{ColumnId, TableSchema};

#[derive(Clone, Debug)]
pub struct LiveSegment {
    /// As its event added it.
    pub record: Arc<Segment>,
    /// The one that it was written under.
    pub schema: Arc<TableSchema>,
    /// The event that brought it into the table.
    pub added_by: u64,
    pub marks: Option<Arc<Marks>>,
    /// No snapshot knows this, since it may be from a later event. [`stored`](Self::stored) sets it.
    pub stand_in: Option<Arc<StandIn>>,
}

impl LiveSegment {
    /// One that has just been written, and that no event has added yet.
    pub fn new(record: &Arc<Segment>, schema: &Arc<TableSchema>) -> Self {
        let (record, schema) = (record.clone(), schema.clone());
        Self { record, schema, added_by: u64::MAX, marks: None, stand_in: None }
    }

    /// The same, as it is stored after the erasures that made these.
    pub fn stored(&self, stand_ins: &StandIns) -> Self {
        Self { stand_in: stand_ins.get(self.record.id).cloned(), ..self.clone() }
    }

    /// The Parquet file that has its rows.
    pub fn file(&self) -> &Arc<Segment> {
        self.stand_in.as_ref().map_or(&self.record, |stand_in| &stand_in.file)
    }

    /// The schema of that file.
    pub fn file_schema(&self) -> Arc<TableSchema> {
        self.stand_in.as_ref().map_or(self.schema.clone(), |it| it.written_under(&self.schema))
    }

    /// How many of its rows no deletion mark hides.
    pub fn rows(&self) -> u64 {
        self.record.rows - self.hidden_rows()
    }

    pub fn hidden_rows(&self) -> u64 {
        self.marks.as_ref().map_or(0, |marks| marks.rows)
    }

    /// The ids by which it and its marks are reclaimed.
    pub fn files(&self) -> impl Iterator<Item = Id> + use<> {
        [self.record.id].into_iter().chain(self.marks.as_ref().map(|marks| marks.id))
    }

    /// Its top-level columns that aren't personal.
    pub fn ordinary_columns(&self) -> impl Iterator<Item = ColumnId> {
        let all = self.schema.columns().iter().map(|column| column.id);
        all.filter(|id| self.record.personal.binary_search(id).is_err())
    }

    pub fn with_marks(&self, marks: Option<Arc<Marks>>) -> Self {
        Self { marks, ..self.clone() }
    }

    /// For a scan that must read every value. It would take a column whose bounds are equal for a constant.
    pub fn without_bounds(&self) -> Self {
        let file = Arc::new(self.file().without_bounds());
        match self.stand_in.as_deref().cloned() {
            Some(it) => Self { stand_in: Some(StandIn { file, ..it }.into()), ..self.clone() },
            None => Self { record: file, ..self.clone() },
        }
    }
}
