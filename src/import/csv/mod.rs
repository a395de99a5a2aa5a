//! Delimited text. An empty cell is null, and `""` is empty text in a text column.

mod block;
mod layout;
mod reader;
mod records;
mod sample;
mod sums;
mod totals;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema};

pub use block::Block;
pub use layout::Layout;
pub use reader::CsvReader;
pub use totals::Totals;

use super::batches::at_line;
use super::names::Names;
use super::observed_schema::ObservedFields;
use super::values::{FastColumn, ParseFailure, ParseOptions, Parser, Profile, Written, quoted};
use crate::error::{Error, Result};
use block::Rows;

/// One of a file's named columns.
pub struct Source {
    pub position: usize,
    /// In the table.
    pub name: String,
    /// Its type, unless that is inferred from this append.
    pub known: Option<DataType>,
}

/// `columns` has the place in `names` of each of the sheet's names.
pub fn sources(reader: &CsvReader, columns: &[usize], names: &Names) -> Vec<Source> {
    let positions = (0..reader.header.len()).filter(|&position| reader.header[position].is_some());
    let source = |(position, &column)| Source {
        position,
        name: names.name(column).to_owned(),
        known: names.field(column).map(|field| field.data_type().clone()),
    };
    positions.zip(columns).map(source).collect()
}

/// What a block's values show.
pub struct Observed {
    pub seen: ObservedFields,
    /// For each source, its values if they are plain.
    plain: Vec<Option<FastColumn>>,
}

/// `width` counts the columns without a name too.
pub fn observe(
    rows: &Rows<'_>,
    sources: &[Source],
    width: usize,
    words: &ParseOptions,
) -> Result<Observed> {
    let mut observed = Observed { seen: ObservedFields::default(), plain: Vec::new() };
    let mut named = sources.iter().peekable();
    for column in 0..width {
        let Some(source) = named.next_if(|source| source.position == column) else {
            check_empty(rows, column)?;
            continue;
        };
        let mut profile = Profile::new(source.known.as_ref());
        let read = || FastColumn::read(rows.len(), |row| rows.bytes(row, column), words);
        let plain = (!profile.is_closed()).then(read).flatten();
        let observe = |row| {
            if let Some((text, is_quoted)) = rows.cell(row, column) {
                profile.observe(text, Written::InCell { is_quoted }, rows.line(row), words);
            }
        };
        match &plain {
            Some(plain) => plain.examples.iter().copied().for_each(observe),
            None => (0..rows.len()).for_each(observe),
        };
        profile.count_typed(plain.as_ref().map_or(0, FastColumn::others));
        observed.seen.push(source.name.clone(), profile.into());
        observed.plain.push(plain);
    }
    Ok(observed)
}

fn check_empty(rows: &Rows<'_>, column: usize) -> Result<()> {
    let mut values =
        (0..rows.len()).filter_map(|row| Some((rows.line(row), rows.cell(row, column)?.0)));
    let Some((line, value)) = values.find(|(_, value)| !value.trim().is_empty()) else {
        return Ok(());
    };
    let (position, value) = (column + 1, quoted(value));
    Err(at_line(
        line,
        Error::bad_input(format!(
            "column {position} has the value {value}, but no name; if the header is another line, give --header-line"
        )),
    ))
}

impl Observed {
    /// `types` has the type of each source, without dictionary or run-end encoding.
    pub fn parse(
        &self,
        rows: &Rows<'_>,
        sources: &[Source],
        types: &[DataType],
        parser: Parser<'_>,
    ) -> Result<RecordBatch> {
        let mut cells = Vec::with_capacity(rows.len());
        let mut parse = |source: &Source, to: &DataType| {
            cells.clear();
            cells.extend((0..rows.len()).map(|row| {
                let (text, is_quoted) = rows.cell(row, source.position)?;
                (is_quoted || !parser.words.is_given_null(text)).then_some(text)
            }));
            parser.parse(&cells, to).map_err(|ParseFailure { row, problem }| {
                at_line(
                    rows.line(row),
                    Error::bad_input(format!("column {:?}: {problem}", source.name)),
                )
            })
        };
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for ((source, to), plain) in sources.iter().zip(types).zip(&self.plain) {
            let quick = plain.as_ref().and_then(|plain| plain.to_array(to, parser.locale));
            let values = quick.map_or_else(|| parse(source, to), Ok)?;
            fields.push(Field::new(&source.name, values.data_type().clone(), true));
            columns.push(values);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?)
    }
}
