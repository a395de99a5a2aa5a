//! Comma-separated text with a header row. An empty cell is null.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringBuilder};
use csv::{ErrorKind, Reader, StringRecord};

use super::infer::{Kind, Members};
use super::input::Input;
use super::text::{at_line, parse_batch};
use super::{BATCH_BYTES, BATCH_ROWS, Batches};
use crate::error::{Error, Result};
use crate::schema::TableSchema;

struct Records {
    reader: Reader<BufReader<File>>,
    header: StringRecord,
    record: StringRecord,
}

impl Records {
    fn open(input: &Input) -> Result<Self> {
        let mut reader = Reader::from_reader(input.text()?);
        let header = reader.headers().map_err(explain)?.clone();
        let mut names = HashSet::new();
        for (position, name) in header.iter().enumerate() {
            let problem = if name.is_empty() {
                format!("column {} has no name", position + 1)
            } else if !names.insert(name) {
                format!("column {name:?} appears twice")
            } else if name.contains([';', '\t', '|']) {
                format!("the header {name:?} isn't separated by commas")
            } else {
                continue;
            };
            return Err(at_line(1, Error::bad_input(problem)));
        }
        Ok(Self { reader, header, record: StringRecord::new() })
    }

    fn advance(&mut self) -> Result<bool> {
        self.reader.read_record(&mut self.record).map_err(explain)
    }

    /// The next rows as text, with their line numbers.
    fn next_batch(&mut self) -> Result<(RecordBatch, Vec<u64>)> {
        let mut columns: Vec<_> =
            self.header.iter().map(|_| StringBuilder::with_capacity(0, 0)).collect();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < BATCH_ROWS && bytes < BATCH_BYTES && self.advance()? {
            let line = self.record.position().map_or(0, csv::Position::line);
            super::text::check_row_size(self.record.as_slice().len())
                .map_err(|error| at_line(line, error))?;
            for (column, cell) in columns.iter_mut().zip(&self.record) {
                column.append_option(Some(cell).filter(|cell| !cell.is_empty()));
            }
            lines.push(line);
            bytes += self.record.as_slice().len();
        }
        let arrays = columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef);
        Ok((RecordBatch::try_from_iter(self.header.iter().zip(arrays))?, lines))
    }
}

fn explain(error: csv::Error) -> Error {
    let problem = match error.kind() {
        ErrorKind::Utf8 { .. } => "the text isn't UTF-8".to_owned(),
        ErrorKind::UnequalLengths { expected_len, len, .. } => {
            format!("the row has {len} values, but the header has {expected_len}")
        }
        _ => error.to_string(),
    };
    at_line(error.position().map_or(1, csv::Position::line), Error::bad_input(problem))
}

/// Shows every value to `columns`, and returns how many rows there are.
pub fn observe(input: &Input, columns: &mut Members) -> Result<u64> {
    let mut records = Records::open(input)?;
    let positions: Vec<_> = records.header.iter().map(|name| columns.position(name)).collect();
    let mut rows = 0;
    while records.advance()? {
        for (&position, cell) in
            positions.iter().zip(&records.record).filter(|(_, cell)| !cell.is_empty())
        {
            columns.at(position).observe(|| Kind::of(cell));
        }
        rows += 1;
    }
    Ok(rows)
}

pub fn read(input: &Input, schema: Arc<TableSchema>) -> Result<Batches> {
    let mut records = Records::open(input)?;
    let mut next = move || {
        let (batch, lines) = records.next_batch()?;
        // A header by itself must fit the table too.
        let parsed = parse_batch(&batch, &lines, &schema)?;
        Ok((!lines.is_empty()).then_some(parsed))
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}
