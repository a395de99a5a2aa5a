//! How a segment's columns appear to DataFusion.
//!
//! DataFusion matches a file's columns to a table's by name, and coerces their
//! types by name, before any hook of ours runs. So each column is shown to it under
//! the name that its id has in the scanned schema, in the footer too.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use ledgerlake_core::event::Segment;
use ledgerlake_core::schema::{Column, Form, TableSchema, has_padding};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};

use crate::error::Result;

/// The key in a view's first field that says which view it is. DataFusion drops a schema's own
/// metadata when it adds row numbers.
const VIEW_NUMBER: &str = "ledgerlake:view";

/// The segments of one written schema, as seen from the schema of a scan.
#[derive(Debug)]
pub struct View {
    pub written: Arc<TableSchema>,
    /// What the Parquet reader is asked for.
    pub decoded: SchemaRef,
}

/// Makes each view once, however many segments share it.
#[derive(Debug)]
pub struct Views {
    pub scanned: Arc<TableSchema>,
    views: Vec<Arc<View>>,
    numbers: HashMap<usize, usize>,
}

impl Views {
    pub fn new(scanned: Arc<TableSchema>) -> Self {
        Self { scanned, views: Vec::new(), numbers: HashMap::new() }
    }

    pub fn of(&mut self, written: &Arc<TableSchema>) -> Arc<View> {
        let number = *self.numbers.entry(Arc::as_ptr(written).addr()).or_insert(self.views.len());
        if number == self.views.len() {
            let field = |column: &Column| {
                Field::clone(&column.field(Form::Decoded)).with_name(self.name_for(column))
            };
            let mut fields = Vec::from_iter(written.columns().iter().map(field));
            fields[0].metadata_mut().insert(VIEW_NUMBER.to_owned(), number.to_string());
            let decoded = Schema::new(fields);
            self.views
                .push(Arc::new(View { written: written.clone(), decoded: Arc::new(decoded) }));
        }
        self.views[number].clone()
    }

    /// A column that was dropped gets a name that no query can ask for.
    fn name_for(&self, written: &Column) -> String {
        if let Some(column) = self.scanned.column(written.id) {
            return column.name.clone();
        }
        let mut name = format!("dropped {}", written.id);
        while self.scanned.declared().fields().find(&name).is_some() {
            name.push('\'');
        }
        name
    }

    /// The view that DataFusion got this file schema from.
    pub fn behind(&self, decoded: &Schema) -> Option<&Arc<View>> {
        self.views
            .get(decoded.fields().first()?.metadata().get(VIEW_NUMBER)?.parse::<usize>().ok()?)
    }

    /// The names of the nested columns that some segment holds in another shape.
    pub fn reshaped(&self) -> HashSet<String> {
        let differs = |column: &&Column| {
            self.views.iter().any(|view| {
                view.written
                    .column(column.id)
                    .is_some_and(|written| needs_reshaping(written, column))
            })
        };
        self.scanned.columns().iter().filter(differs).map(|column| column.name.clone()).collect()
    }
}

/// Equal Arrow types aren't enough: a field may have been dropped and added again.
pub fn needs_reshaping(written: &Column, scanned: &Column) -> bool {
    scanned.leaf_type().is_none()
        && (written.children != scanned.children
            || has_padding(written)
            || written.data_type(Form::Decoded) != scanned.data_type(Form::Declared))
}

impl View {
    /// The verified footer as the decoder should see it.
    pub fn present(
        &self,
        record: &Segment,
        footer: Arc<ParquetMetaData>,
    ) -> Result<Arc<ParquetMetaData>> {
        let file = footer.file_metadata();
        let infos =
            file.schema_descr().columns().iter().map(|leaf| leaf.self_type().get_basic_info());
        let recorded = self.written.walk().filter(|column| column.leaf_type().is_some());
        if !infos
            .map(|info| info.has_id().then(|| info.id()))
            .eq(recorded.map(|column| Some(column.id)))
        {
            return Err(record.damage("doesn't have the column ids that are on record").into());
        }
        let columns = || file.schema().get_fields().iter().zip(self.decoded.fields());
        if columns().all(|(column, field)| column.name() == field.name()) {
            return Ok(footer);
        }
        let renamed = columns().map(|(column, field)| renamed(column, field.name()).map(Arc::new));
        let root = Type::group_type_builder(file.schema().name())
            .with_fields(renamed.collect::<Result<_, _>>()?)
            .build()?;
        let layout = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let file = FileMetaData::new(
            file.version(),
            file.num_rows(),
            None,
            None,
            layout,
            file.column_orders().cloned(),
        );
        let presented = ParquetMetaData::new(file, footer.row_groups().to_vec()).into_builder();
        let presented = presented
            .set_column_index(footer.column_index().cloned())
            .set_offset_index(footer.offset_index().cloned());
        Ok(Arc::new(presented.build()))
    }
}

fn renamed(column: &Type, name: &str) -> Result<Type, ParquetError> {
    let info = column.get_basic_info();
    match *column {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(name, physical_type)
                .with_repetition(info.repetition())
                .with_converted_type(info.converted_type())
                .with_logical_type(info.logical_type_ref().cloned())
                .with_length(type_length)
                .with_precision(precision)
                .with_scale(scale)
                .build()
        }
        Type::GroupType { ref fields, .. } => Type::group_type_builder(name)
            .with_repetition(info.repetition())
            .with_converted_type(info.converted_type())
            .with_logical_type(info.logical_type_ref().cloned())
            .with_fields(fields.clone())
            .build(),
    }
}
