//! JSON objects as rows.
//!
//! Each single value is taken as the text that it was written in, and that is then parsed as a CSV
//! cell is. So no number passes through a float on its way to a column.

mod column;
mod flat;
mod objects;
mod observer;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use ledgerlake_core::schema::cast_losslessly;

pub use objects::Objects;
pub use observer::check_key_count;

use super::batches::{BATCH_BYTES, at_line};
use super::names::Names;
use super::observed_schema::{Leaves, ObservedFields};
use super::values::{Locale, ParseOptions, Parser, Profile};
use crate::error::Result;
use column::Column;
use objects::{BARE, malformed};
use observer::{Entries, Observer, Text, repeated};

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
    pub fn observe(&self, names: &Names, words: &ParseOptions) -> Result<Observed<'_>> {
        let mut observed = Observed {
            seen: ObservedFields::default(),
            columns: Vec::new(),
            rows: self.rows.len(),
        };
        let (mut start, mut keys, mut entries) = (0, Vec::new(), Vec::new());
        for (row, &(line, end)) in self.rows.iter().enumerate() {
            let object = &self.text[start..end];
            if flat::split(object, &mut entries).is_none() {
                let Entries(all) =
                    serde_json::from_str(object).map_err(|it| malformed(line, &it))?;
                entries.clear();
                entries.extend(all.into_iter().map(|(Text(name), value)| (name, value.get())));
            }
            let mut next = 0;
            for (name, value) in entries.drain(..) {
                let position = observed.seen.position(&name, next).unwrap_or_else(|| {
                    observed.columns.push(Column::default());
                    keys.push(name.clone());
                    observed.seen.push(name.to_string(), Profile::new(names.known(&name)).into())
                });
                check_key_count(keys.len()).map_err(|error| at_line(line, error))?;
                if !observed.columns[position].push(row, value) {
                    return Err(at_line(line, repeated(&name)));
                }
                next = position + 1;
            }
            start = end;
        }
        let (mut observer, mut first_error) = (Observer::new(words, keys.len()), None);
        for (position, (column, name)) in observed.columns.iter_mut().zip(keys).enumerate() {
            let (seen, line) = (observed.seen.at(position), |row| self.line(row));
            if let Err((line, error)) =
                column.observe(&mut observer, seen, names.known(&name), line)
                && first_error.as_ref().is_none_or(|&(first, _)| line < first)
            {
                first_error = Some((line, error.within(format_args!("{name:?}"))));
            }
        }
        first_error.map_or(Ok(observed), |(line, error)| Err(at_line(line, error)))
    }
}

/// A block's values, by their keys.
pub struct Observed<'a> {
    pub seen: ObservedFields,
    columns: Vec<Column<'a>>,
    rows: usize,
}

impl Observed<'_> {
    /// Its rows, with the nesting that was seen. Single values are text, unless they go straight
    /// into the `types` of their columns.
    pub fn decode(&self, types: &[DataType], locale: Locale) -> Result<RecordBatch> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for ((column, field), to) in
            self.columns.iter().zip(&self.seen.fields(Leaves::AsText)).zip(types)
        {
            let values = column.decode(self.rows, field, to, locale)?;
            fields.push(Field::new(field.name(), values.data_type().clone(), true));
            arrays.push(values);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), arrays, &options)?)
    }
}

/// Gives values that a block [decoded](Observed::decode) the type of their column.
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
