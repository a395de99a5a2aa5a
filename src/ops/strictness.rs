//! Refuses rows that look like a failed export: none at all, or without one of the columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;
use ledgerlake_core::schema::TableSchema;

use super::{Replaced, Rows};
use crate::engine::parts;
use crate::error::{Error, Result};
use arrow::datatypes::{DataType, FieldRef};

/// Why a write must have rows.
#[derive(Clone, Copy)]
pub enum Strictness {
    Asked,
    /// `INSERT OVERWRITE` isn't among these: a statement says itself what it means.
    Replacing,
}

impl Strictness {
    /// Has `rows` checked for their columns as they are read. `None` if there may be no rows.
    pub fn apply(rows: &mut Rows, schema: &Arc<TableSchema>) -> Option<Self> {
        let (strictness, way_out) = match (&rows.replaced, rows.strict) {
            (_, true) => (Self::Asked, "which a strict append refuses"),
            (Some(Replaced::Where(_) | Replaced::SameKeys(_)), _) => (
                Self::Replacing,
                "so they would replace others with nulls; allow_missing_columns lets them",
            ),
            _ => return None,
        };
        if !rows.allow_missing_columns {
            let schema = schema.clone();
            let check = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                lacking(&batch, &schema).map_or(Ok(batch), |name| {
                    Err(Error::bad_input(format!("the rows lack the column {name:?}, {way_out}")))
                })
            };
            let unchecked = std::mem::replace(&mut rows.batches, futures::stream::empty().boxed());
            rows.batches = unchecked.map(check).boxed();
        }
        Some(strictness).filter(|_| !rows.allow_empty)
    }

    /// For a write that has turned out to have no rows, and would take out so many.
    pub fn check_empty(self, replaced: u64) -> Result<()> {
        let problem = match (self, replaced) {
            (Self::Replacing, 0) => return Ok(()),
            (Self::Replacing, rows) => format!(
                "there are no rows to take the place of {rows}; --allow-empty takes those out all the same"
            ),
            _ => "there are no rows, which --strict refuses".to_owned(),
        };
        Err(Error::bad_input(problem))
    }
}

/// A batch with as many columns has them all, or is refused for one that the table lacks.
fn lacking(batch: &RecordBatch, schema: &TableSchema) -> Option<String> {
    let (given, columns) = (batch.schema_ref().fields(), schema.columns().iter());
    let mut columns = columns.filter(|_| given.len() < schema.columns().len());
    let column = columns.find(|column| given.find(&column.name).is_none());
    let name = column.map(|it| it.name.clone()).or_else(|| lacking_field(given, schema));
    name.filter(|_| batch.num_rows() > 0)
}

/// The path of a field of a struct that the table has, and that one of these columns lacks.
pub fn lacking_field(given: &[FieldRef], schema: &TableSchema) -> Option<String> {
    given.iter().filter(|column| column.data_type().is_nested()).find_map(|column| {
        let own = schema.declared().field_with_name(column.name()).ok()?;
        Some(format!("{}{}", column.name(), lacking_in(column.data_type(), own.data_type())?))
    })
}

fn lacking_in(given: &DataType, own: &DataType) -> Option<String> {
    let (DataType::Struct(given), DataType::Struct(own)) = (given, own) else {
        // A map's entries have no fixed names.
        let is_list = !matches!(own, DataType::Map(..));
        let (true, [given], [own]) = (is_list, parts(given), parts(own)) else { return None };
        return lacking_in(given.data_type(), own.data_type());
    };
    own.iter().find_map(|field| match given.find(field.name()) {
        None => Some(format!(".{}", field.name())),
        Some((_, theirs)) => {
            Some(format!(".{}{}", field.name(), lacking_in(theirs.data_type(), field.data_type())?))
        }
    })
}
