//! A table's columns as Parquet describes them.

use std::sync::{Arc, Mutex, PoisonError};

use ledgerlake_core::schema::TableSchema;
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::SchemaDescriptor;

use crate::error::Result;

/// What all the segments of one schema have in common.
#[derive(Debug)]
pub struct Layout {
    pub schema: Arc<TableSchema>,
    pub parquet: SchemaDescriptor,
    /// They put the Arrow schema in the footer.
    properties: WriterProperties,
}

impl Layout {
    pub fn of(schema: &Arc<TableSchema>) -> Result<Self> {
        let mut properties = WriterProperties::new();
        add_encoded_arrow_schema_to_metadata(schema.written(), &mut properties);
        let parquet = ArrowSchemaConverter::new().convert(schema.written())?;
        Ok(Self { schema: schema.clone(), parquet, properties })
    }

    /// What each segment's own settings start from.
    pub fn properties(&self) -> WriterPropertiesBuilder {
        self.properties.clone().into_builder()
    }
}

/// The layout that was used last. Working it out is a good part of a small append.
#[derive(Debug, Default)]
pub struct LastLayout(Mutex<Option<Arc<Layout>>>);

impl LastLayout {
    pub fn of(&self, schema: &Arc<TableSchema>) -> Result<Arc<Layout>> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match last.as_ref().filter(|layout| Arc::ptr_eq(&layout.schema, schema)) {
            Some(layout) => Ok(layout.clone()),
            None => Ok(last.insert(Arc::new(Layout::of(schema)?)).clone()),
        }
    }
}
