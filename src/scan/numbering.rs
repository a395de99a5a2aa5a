//! How the rows of several segments get one run of positions.
//!
//! A position is the segment's first plus Parquet's own number for the row. So it is right however
//! the scan is pruned, or split among partitions, and hidden rows count too.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use ledgerlake_core::digest::Id;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::TableSchema;
use parquet::arrow::RowNumber;

/// The two columns that a scan gets after the table's.
#[derive(Clone)]
pub struct Numbering {
    /// That of the positions, from which the two get theirs.
    pub name: String,
    /// The position of the first row of each segment.
    pub firsts: Arc<HashMap<Id, u64>>,
}

impl Numbering {
    /// A name that no column has, and that no subquery can capture.
    pub fn new_name() -> String {
        format!("position {:08x}", rand::random::<u32>())
    }

    /// For these segments, one after another.
    pub fn of(name: String, segments: &[LiveSegment]) -> Self {
        Self::starting_at(0, name, segments).0
    }

    /// Also gives the position after the last.
    pub fn starting_at(mut next: u64, name: String, segments: &[LiveSegment]) -> (Self, u64) {
        let place = |live: &LiveSegment| {
            next += live.record.rows;
            (live.record.id, next - live.record.rows)
        };
        (Self { name, firsts: Arc::new(segments.iter().map(place).collect()) }, next)
    }

    pub(super) fn fields(&self) -> [FieldRef; 2] {
        let field = |part| Field::new(format!("{} {part}", self.name), DataType::Int64, false);
        [field("first").into(), field("row").with_extension_type(RowNumber).into()]
    }

    /// The columns of `schema`, and then the positions.
    pub fn schema(&self, schema: &TableSchema) -> SchemaRef {
        let mut fields = schema.declared().fields().to_vec();
        fields.push(Arc::new(Field::new(&self.name, DataType::Int64, false)));
        Arc::new(Schema::new(fields))
    }
}
