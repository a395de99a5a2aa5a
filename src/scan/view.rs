//! How a segment's columns appear to DataFusion.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use parquet::file::metadata::ParquetMetaData;

use crate::error::Result;
use crate::ledger::Segment;
use crate::schema::{ColumnId, Form, TableSchema};

/// The segments of one written schema, as seen from the schema of a scan.
pub struct View {
    /// What the Parquet reader is asked for.
    pub decoded: SchemaRef,
    /// The field ids that the footer's leaf columns must have.
    leaf_ids: Vec<ColumnId>,
}

/// Makes each view once, however many segments share it.
pub struct Views(HashMap<usize, Arc<View>>);

impl Views {
    pub fn new(_scanned: &TableSchema) -> Self {
        Self(HashMap::new())
    }

    pub fn of(&mut self, written: &Arc<TableSchema>) -> Arc<View> {
        let make = || {
            let fields: Fields =
                written.columns().iter().map(|column| column.field(Form::Decoded)).collect();
            let leaves = written.walk().filter(|column| column.leaf_type().is_some());
            Arc::new(View {
                decoded: Arc::new(Schema::new(fields)),
                leaf_ids: leaves.map(|column| column.id).collect(),
            })
        };
        self.0.entry(Arc::as_ptr(written).addr()).or_insert_with(make).clone()
    }
}

impl View {
    /// The verified footer as the decoder should see it.
    pub fn present(
        &self,
        record: &Segment,
        footer: Arc<ParquetMetaData>,
    ) -> Result<Arc<ParquetMetaData>> {
        let leaves = footer.file_metadata().schema_descr().columns().iter();
        let infos = leaves.map(|leaf| leaf.self_type().get_basic_info());
        let ids = infos.map(|info| info.has_id().then(|| info.id()));
        if !ids.eq(self.leaf_ids.iter().copied().map(Some)) {
            return Err(record.damage("doesn't have the column ids that are on record").into());
        }
        Ok(footer)
    }
}
