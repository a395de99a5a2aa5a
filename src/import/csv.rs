//! Comma-separated text with a header row. An empty cell is null, and `""` is
//! empty text in a text column.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringBuilder};

use super::infer::{Kind, Members};
use super::input::Input;
use super::records::{Record, Records};
use super::text::{at_line, parse_batch};
use super::{BATCH_BYTES, BATCH_ROWS, Batches};
use crate::error::{Error, Result};
use crate::schema::{TableSchema, plain};

struct Sheet {
    records: Records<BufReader<File>>,
    header: Vec<String>,
}

impl Sheet {
    fn open(input: &Input) -> Result<Self> {
        let mut records = Records::new(input.text()?);
        loop {
            let record =
                records.next()?.ok_or_else(|| Error::bad_input("there is no header row"))?;
            if record.len() > 0 {
                let header = names(&record)
                    .map_err(|problem| at_line(record.line, Error::bad_input(problem)))?;
                return Ok(Self { records, header });
            }
        }
    }

    /// Visits rows until `visit` returns false.
    fn rows(&mut self, mut visit: impl FnMut(&Record<'_>) -> bool) -> Result<()> {
        while let Some(record) = self.records.next()? {
            let more = match (record.len(), self.header.len()) {
                // With one column, a blank line is how a null is written.
                (0, 2..) => true,
                (0, _) => visit(&record),
                (found, expected) if found == expected => visit(&record),
                (found, expected) => {
                    let problem =
                        format!("the row has {found} values, but the header has {expected}");
                    return Err(at_line(record.line, Error::bad_input(problem)));
                }
            };
            if !more {
                break;
            }
        }
        Ok(())
    }

    /// The next rows as text, with their line numbers.
    fn next_batch(&mut self, is_text: &[bool]) -> Result<(RecordBatch, Vec<u64>)> {
        let mut columns: Vec<_> =
            self.header.iter().map(|_| StringBuilder::with_capacity(0, 0)).collect();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        self.rows(|record| {
            let cells = record.cells().chain([None]);
            for ((column, &is_text), cell) in columns.iter_mut().zip(is_text).zip(cells) {
                column.append_option(cell.filter(|cell| is_text || !cell.is_empty()));
            }
            lines.push(record.line);
            bytes += record.bytes();
            lines.len() < BATCH_ROWS && bytes < BATCH_BYTES
        })?;
        let arrays = columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef);
        Ok((RecordBatch::try_from_iter(self.header.iter().zip(arrays))?, lines))
    }
}

fn names(header: &Record<'_>) -> Result<Vec<String>, String> {
    let mut seen = HashSet::new();
    let name = |(position, name): (usize, Option<_>)| match name.unwrap_or("") {
        "" => Err(format!("column {} has no name", position + 1)),
        name if !seen.insert(name) => Err(format!("column {name:?} appears twice")),
        name if name.contains([';', '\t', '|']) => {
            Err(format!("the header {name:?} isn't separated by commas"))
        }
        name => Ok(name.to_owned()),
    };
    header.cells().enumerate().map(name).collect()
}

/// Shows every value to `columns`, and returns how many rows there are.
pub fn observe(input: &Input, columns: &mut Members) -> Result<u64> {
    let mut sheet = Sheet::open(input)?;
    let positions: Vec<_> = sheet.header.iter().map(|name| columns.position(name)).collect();
    let mut rows = 0;
    sheet.rows(|record| {
        for (&position, cell) in positions.iter().zip(record.cells()) {
            if let Some(cell) = cell.filter(|cell| !cell.is_empty()) {
                columns.at(position).observe(|| Kind::of(cell));
            }
        }
        rows += 1;
        true
    })?;
    Ok(rows)
}

pub fn read(input: &Input, schema: Arc<TableSchema>) -> Result<Batches> {
    let mut sheet = Sheet::open(input)?;
    let fields = schema.declared().fields().iter();
    let texts: HashSet<_> = fields
        .filter(|field| plain(field.data_type()).is_string())
        .map(|field| field.name())
        .collect();
    let is_text: Vec<_> = sheet.header.iter().map(|name| texts.contains(name)).collect();
    let mut next = move || {
        let (batch, lines) = sheet.next_batch(&is_text)?;
        // A header by itself must fit the table too.
        let parsed = parse_batch(&batch, &lines, &schema)?;
        Ok((!lines.is_empty()).then_some(parsed))
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}
