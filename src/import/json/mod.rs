//! JSON objects as rows.
//!
//! Arrow's reader takes each single value as the text that it was written in, and that is then
//! parsed as a CSV cell is. So no number passes through a float on its way to a column.

mod objects;
mod observer;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Schema};
use arrow::json::ReaderBuilder;
use ledgerlake_core::schema::cast_losslessly;

pub use objects::Objects;
pub use observer::check_key_count;

use super::batches::BATCH_BYTES;
use super::names::Names;
use super::observed_schema::{Leaves, ObservedFields};
use super::values::{ParseOptions, Parser};
use crate::error::{Error, Result};
use objects::BARE;
use observer::Observer;

/// Some objects, one after another.
#[derive(Default)]
pub struct Block {
    text: String,
    /// The line of each, and where it ends.
    rows: Vec<(u64, usize)>,
}

impl Block {
    /// `None` at the end.
    pub fn read(objects: &mut Objects, rows: usize) -> Result<Option<Self>> {
        let mut block = Self::default();
        while block.rows.len() < rows
            && block.text.len() < BATCH_BYTES
            && let Some((line, object)) = objects.next()?
        {
            block.text.push_str(&object);
            block.rows.push((line, block.text.len()));
        }
        Ok((!block.rows.is_empty()).then_some(block))
    }

    pub fn line(&self, row: usize) -> u64 {
        self.rows[row].0
    }

    /// What its values show, under the file's own names.
    pub fn observe(&self, names: &Names, words: &ParseOptions) -> Result<ObservedFields> {
        let (mut seen, mut observer, mut start) =
            (ObservedFields::default(), Observer::new(names, words), 0);
        for &(line, end) in &self.rows {
            observer.row(line, &self.text[start..end], &mut seen)?;
            start = end;
        }
        Ok(seen)
    }

    /// Its rows with the nesting that was `seen` in them, and text for each single value.
    pub fn decode(&self, seen: &ObservedFields) -> Result<RecordBatch> {
        let schema = Arc::new(Schema::new(seen.fields(Leaves::AsText)));
        if schema.fields().is_empty() {
            let options = RecordBatchOptions::new().with_row_count(Some(self.rows.len()));
            return Ok(RecordBatch::try_new_with_options(schema, Vec::new(), &options)?);
        }
        let builder = ReaderBuilder::new(schema).with_coerce_primitive(true);
        let mut decoder = builder.with_batch_size(self.rows.len() + 1).build_decoder()?;
        decoder.decode(self.text.as_bytes())?;
        decoder.flush()?.ok_or_else(|| Error::bad_input("the JSON can't be decoded"))
    }
}

/// Gives values that a block [decoded](Block::decode) the type of their column.
pub fn convert(values: &ArrayRef, to: &DataType, parser: Parser<'_>) -> Result<ArrayRef, String> {
    let Some(texts) = values.as_string_opt::<i32>() else {
        return match values.data_type() {
            DataType::Struct(fields) if fields.is_empty() && to.is_null() => {
                Ok(new_null_array(to, values.len()))
            }
            _ => cast_losslessly(values, to),
        };
    };
    let cells = texts.iter().map(|text| match text?.strip_prefix(BARE) {
        // That is how pandas has a missing value of any type written.
        Some("NaN") if to.is_string() => None,
        constant => constant.or(text),
    });
    parser.parse(&cells.collect::<Vec<_>>(), to).map_err(|misfit| misfit.problem)
}
