//! Splits comma-separated text into rows and cells.
//!
//! `csv_core` does the parsing. It is driven cell by cell, because the `csv` crate
//! doesn't tell `""` from nothing, drops blank lines, and accepts a quote that is
//! never closed.

use std::io::BufRead;

use csv_core::{ReadFieldResult, Reader};

use super::text::{at_line, check_row_size};
use crate::error::{Error, Result};

pub struct Records<R> {
    text: R,
    parser: Reader,
    /// The line ends passed so far, and whether the last byte was a carriage return.
    line_ends: u64,
    after_return: bool,
    bytes: Vec<u8>,
    /// Where each cell ends in `bytes`, and whether it was quoted.
    cells: Vec<(usize, bool)>,
}

/// One row. A blank line has no cells.
pub struct Record<'a> {
    pub line: u64,
    text: &'a str,
    cells: &'a [(usize, bool)],
}

impl<'a> Record<'a> {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// `None` for a cell with nothing in it, not even quotes.
    pub fn cells(&self) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
        let text = self.text;
        self.cells.iter().scan(0, move |start, &(end, quoted)| {
            let cell = &text[std::mem::replace(start, end)..end];
            Some((quoted || !cell.is_empty()).then_some(cell))
        })
    }
}

impl<R: BufRead> Records<R> {
    pub fn new(text: R) -> Self {
        Self {
            text,
            parser: Reader::new(),
            line_ends: 0,
            after_return: false,
            bytes: vec![0; 1024],
            cells: Vec::new(),
        }
    }

    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        if self.after_return && self.text.fill_buf()?.starts_with(b"\n") {
            self.consume(1)?;
        }
        let line = self.line_ends + 1;
        self.cells.clear();
        match self.text.fill_buf()?.first() {
            None => return Ok(None),
            Some(b'\n' | b'\r') => self.consume(1)?,
            Some(_) => while !self.read_cell().map_err(|error| at_line(line, error))? {},
        }
        let text =
            std::str::from_utf8(&self.bytes[..self.cells.last().map_or(0, |cell| cell.0)]).ok();
        let text = text.filter(|text| self.cells.iter().all(|cell| text.is_char_boundary(cell.0)));
        let text = text.ok_or_else(|| at_line(line, Error::bad_input("the text isn't UTF-8")))?;
        Ok(Some(Record { line, text, cells: &self.cells }))
    }

    /// Returns whether the cell ends its row.
    fn read_cell(&mut self) -> Result<bool> {
        let mut end = self.cells.last().map_or(0, |cell| cell.0);
        let quoted = self.text.fill_buf()?.starts_with(b"\"");
        loop {
            if end == self.bytes.len() {
                check_row_size(end + 1)?;
                self.bytes.resize(end * 2, 0);
            }
            let input = self.text.fill_buf()?;
            // A line end finishes the last row, unless a quote is still open.
            let at_end = input.is_empty();
            let (result, read, written) =
                self.parser.read_field(if at_end { b"\n" } else { input }, &mut self.bytes[end..]);
            end += written;
            self.consume(if at_end { 0 } else { read })?;
            if let ReadFieldResult::Field { record_end } = result {
                self.cells.push((end, quoted));
                return Ok(record_end);
            } else if at_end {
                return Err(Error::bad_input("a quote opens in this row and is never closed"));
            }
        }
    }

    fn consume(&mut self, count: usize) -> Result<()> {
        for &byte in &self.text.fill_buf()?[..count] {
            self.line_ends += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
        self.text.consume(count);
        Ok(())
    }
}
