//! Delimited text. An empty cell is null, and `""` is empty text in a text column.

mod layout;
mod records;
mod sample;
mod sheet;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema};

pub use layout::Layout;
pub use records::Block;
pub use sheet::Sheet;

use super::at_line;
use super::names::Names;
use super::seen::Members;
use super::values::{Evidence, Habit, Misfit, Parser, Vocabulary, Written, quoted};
use crate::error::{Error, Result};

/// One of a file's named columns.
pub struct Source {
    pub position: usize,
    /// In the table.
    pub name: String,
    /// Its type, unless that is inferred from this append.
    pub known: Option<DataType>,
}

impl Layout {
    pub fn habit(&self) -> Habit {
        match self.dialect.delimiter {
            b',' => Habit::Points,
            b';' => Habit::Unknown,
            _ => Habit::MostlyPoints,
        }
    }
}

/// `columns` has the place in `names` of each of the sheet's names.
pub fn sources(sheet: &Sheet, columns: &[usize], names: &Names) -> Vec<Source> {
    let positions = (0..sheet.header.len()).filter(|&position| sheet.header[position].is_some());
    let source = |(position, &column)| Source {
        position,
        name: names.name(column).to_owned(),
        known: names.field(column).map(|field| field.data_type().clone()),
    };
    positions.zip(columns).map(source).collect()
}

/// What the block's values show. `width` counts the columns without a name too.
pub fn observe(
    block: &Block,
    sources: &[Source],
    width: usize,
    words: &Vocabulary,
) -> Result<Members> {
    let (rows, mut members) = (block.rows()?, Members::default());
    let mut named = sources.iter().peekable();
    for column in 0..width {
        let mut values =
            (0..block.len()).filter_map(|row| Some((block.line(row), rows.cell(row, column)?)));
        let Some(source) = named.next_if(|source| source.position == column) else {
            let Some((line, value)) = values.find(|(_, value)| !value.trim().is_empty()) else {
                continue;
            };
            return Err(at_line(
                line,
                Error::bad_input(format!(
                    "column {} has the value {}, but no name; if the header is another line, give --header-line",
                    column + 1,
                    quoted(value)
                )),
            ));
        };
        let mut evidence = Evidence::new(source.known.as_ref());
        while !evidence.is_closed()
            && let Some((line, value)) = values.next()
        {
            evidence.observe(value, Written::InCell, line, words);
        }
        members.push(source.name.clone(), evidence.into());
    }
    Ok(members)
}

/// `types` has the plain type of each source.
pub fn parse(
    block: &Block,
    sources: &[Source],
    types: &[DataType],
    parser: Parser<'_>,
) -> Result<RecordBatch> {
    let (rows, mut cells) = (block.rows()?, Vec::with_capacity(block.len()));
    let parse = |(source, to): (&Source, &DataType)| {
        cells.clear();
        cells.extend((0..block.len()).map(|row| rows.cell(row, source.position)));
        let column = parser.parse(&cells, to).map_err(|Misfit { row, problem }| {
            at_line(
                block.line(row),
                Error::bad_input(format!("column {:?}: {problem}", source.name)),
            )
        })?;
        Ok((Field::new(&source.name, to.clone(), true), column))
    };
    let (fields, columns): (Vec<_>, _) =
        sources.iter().zip(types).map(parse).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(block.len()));
    Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?)
}
