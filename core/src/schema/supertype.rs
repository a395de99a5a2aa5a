//! One schema for rows from several states of a table.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};

use super::evolution::widens;
use super::{Column, Form, TableSchema, reshape};
use crate::error::{Error, Result};

impl TableSchema {
    /// These columns, unencoded, and wide enough for the values of `earlier` schemas. Those are
    /// wider only if a rollback has undone a change.
    pub fn supertype(&self, earlier: &[&Self]) -> Result<Self> {
        let mut columns = self.unencoded()?.columns().to_vec();
        for other in earlier {
            let other = other.unencoded()?;
            columns.iter_mut().try_for_each(|column| make_room(column, &other))?;
        }
        columns.try_into()
    }

    /// The columns of rows that were read under `from`, as this schema has them. It holds `from`.
    pub fn reshaped(&self, rows: &RecordBatch, from: &Self) -> Result<Vec<ArrayRef>> {
        if self == from {
            return Ok(rows.columns().to_vec());
        }
        let column = |to: &Column| match from.position(to.id) {
            Some(at) => reshape(rows.column(at), &from.columns()[at], to).map_err(Error::bad_input),
            None => Ok(new_null_array(&to.data_type(Form::Declared), rows.num_rows())),
        };
        self.columns().iter().map(column).collect()
    }
}

fn make_room(column: &mut Column, other: &TableSchema) -> Result<()> {
    let Some(theirs) = other.column(column.id) else {
        column.nullable = true;
        return Ok(());
    };
    column.nullable |= theirs.nullable;
    if widens(&column.shape, &theirs.shape) {
        column.shape = theirs.shape.clone();
    } else if !widens(&theirs.shape, &column.shape) {
        return Err(Error::bad_input(format!(
            "column {:?} has had the types {} and {}, and neither holds all values of the other; \
             read these changes in stretches that each have one of them",
            column.name, theirs.shape, column.shape
        )));
    }
    column.children.iter_mut().try_for_each(|child| make_room(child, other))
}
