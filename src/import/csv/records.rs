//! Splits delimited text into rows and cells.
//!
//! `csv_core` does the parsing. It is driven cell by cell, because the `csv` crate doesn't
//! tell `""` from nothing, drops blank lines, and accepts quotes that are open or misplaced.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use ledgerlake_core::schema::MAX_COLUMNS;

use super::block::Block;
use crate::error::{Error, Result};
use crate::import::batches::{MAX_ROW_BYTES, at_line, row_too_long};
use crate::import::encoding::Text;

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether spaces after a delimiter are only there for the eye.
    pub skips_spaces: bool,
}

pub struct Records {
    /// `None` if all the text is in `buffer`.
    source: Option<Text>,
    buffer: String,
    at: usize,
    parser: Box<Reader>,
    dialect: Dialect,
    /// Of the next byte.
    pub line: u64,
}

impl Records {
    pub fn new(start: String, source: Option<Text>, dialect: Dialect) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.delimiter).quoting(dialect.quote.is_some());
        let mut parser = Box::new(builder.quote(dialect.quote.unwrap_or(b'"')).build());
        // It would take a byte-order mark off its first input, wherever in the file that is.
        let _ = parser.read_field(b"\n", &mut [0]);
        Self { source, buffer: start, at: 0, parser, dialect, line: 1 }
    }

    /// Empty at the end.
    #[inline]
    fn rest(&mut self) -> Result<&[u8]> {
        if self.at == self.buffer.len() {
            self.refill()?;
        }
        Ok(&self.buffer.as_bytes()[self.at..])
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        self.buffer.clear();
        self.at = 0;
        let read = self.source.as_mut().map(|source| source.read_into(&mut self.buffer));
        read.transpose().map(drop).map_err(|error| at_line(self.line, error))
    }

    /// Counts a line end whose first byte has been passed, and passes the rest of it.
    fn end_line(&mut self, first: u8) -> Result<()> {
        self.line += 1;
        self.at += usize::from(first == b'\r' && self.rest()?.starts_with(b"\n"));
        Ok(())
    }

    /// Whether a blank line or the end comes next.
    pub fn is_blank_next(&mut self) -> Result<bool> {
        Ok(matches!(self.rest()?, [] | [b'\n' | b'\r', ..]))
    }

    /// Passes lines as they are, whatever quotes they have.
    pub fn skip_to(&mut self, line: u64) -> Result<()> {
        while self.line < line && !self.rest()?.is_empty() {
            let rest = self.rest()?;
            match memchr::memchr2(b'\n', b'\r', rest).map(|end| (end, rest[end])) {
                Some((end, first)) => {
                    self.at += end + 1;
                    self.end_line(first)?;
                }
                None => self.at = self.buffer.len(),
            }
        }
        Ok(())
    }

    /// Adds the next row to `block`. False at the end. A blank line has no cells.
    pub fn read(&mut self, block: &mut Block) -> Result<bool> {
        let (line, start) = (self.line, block.used);
        let Some(&first) = self.rest()?.first() else {
            return Ok(false);
        };
        block.push_empty(line);
        if matches!(first, b'\n' | b'\r') {
            self.at += 1;
            return self.end_line(first).map(|()| true);
        }
        for _ in 0..=MAX_COLUMNS {
            if self.read_cell(block, line, start)? {
                return Ok(true);
            }
            while self.dialect.skips_spaces && self.rest()?.starts_with(b" ") {
                self.at += 1;
            }
        }
        Err(at_line(line, Error::bad_input(format!("the row has over {MAX_COLUMNS} cells"))))
    }

    /// Returns whether the cell ends its row, which began at `line` and at `row_start` in the block.
    #[inline]
    fn read_cell(&mut self, block: &mut Block, line: u64, row_start: usize) -> Result<bool> {
        let refuse = |problem| at_line(line, Error::bad_input(problem));
        let quote = self.dialect.quote;
        let quote = self.rest()?.first().copied().filter(|&first| Some(first) == quote);
        let (start, mut passed) = (block.used, 0);
        // The last two bytes that were passed.
        let mut last = [0; 2];
        let ends_row = loop {
            if block.used == block.bytes.len() {
                if block.used - row_start >= MAX_ROW_BYTES {
                    return Err(at_line(line, row_too_long()));
                }
                let size = (block.used * 2).clamp(4 << 10, row_start + MAX_ROW_BYTES);
                block.bytes.resize(size, 0);
            }
            // A line end finishes the last row, unless a quote is still open.
            let at_end = self.rest()?.is_empty();
            let input = if at_end { b"\n" } else { &self.buffer.as_bytes()[self.at..] };
            let (result, read, written) =
                self.parser.read_field(input, &mut block.bytes[block.used..]);
            (block.used, passed) = (block.used + written, passed + read);
            self.at += if at_end { 0 } else { read };
            last = match input[..read] {
                [.., before, end] => [before, end],
                [end] => [last[1], end],
                [] => last,
            };
            match result {
                ReadFieldResult::Field { record_end } => break record_end,
                _ if at_end => {
                    return Err(refuse(
                        "a quote opens in this row and is never closed; --quote none takes it for text",
                    ));
                }
                _ => {}
            }
        };
        if let Some(quote) = quote {
            let cell = &block.bytes[start..block.used];
            // In a sound cell all was copied but its two quotes, its delimiter, and one of each `""`.
            let (quotes, line_ends) = cell.iter().fold((0, false), |(quotes, line_ends), &byte| {
                (quotes + usize::from(byte == quote), line_ends | (byte == b'\n') | (byte == b'\r'))
            });
            if last[0] != quote || passed != cell.len() + quotes + 3 {
                return Err(refuse(
                    "text follows a closing quote; a quote within quotes is written twice, unless you give --quote none",
                ));
            }
            if line_ends {
                self.line += count_line_ends(cell);
            }
        }
        block.cells.push(block.used as u32 * 2 + u32::from(quote.is_some()));
        if ends_row { self.end_line(last[1]).map(|()| true) } else { Ok(false) }
    }
}

fn count_line_ends(text: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    ends.filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}
