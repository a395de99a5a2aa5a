//! Some rows of delimited text, split into cells.

use crate::error::{Error, Result};
use crate::import::batches::BATCH_BYTES;

/// Rows, with the text of all their cells in one piece.
#[derive(Default)]
pub struct Block {
    /// Longer than what is in it, so that the parser has room.
    pub(super) bytes: Vec<u8>,
    pub(super) used: usize,
    /// Twice the end of each cell, and one more if it was quoted.
    pub(super) cells: Vec<u32>,
    /// Each row's line, and its first cell.
    rows: Vec<(u64, usize)>,
}

/// A block whose text has been checked.
pub struct Rows<'a> {
    block: &'a Block,
    text: &'a str,
}

impl Block {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn bytes(&self) -> usize {
        self.used + self.cells.len()
    }

    pub fn line(&self, row: usize) -> u64 {
        self.rows[row].0
    }

    #[inline]
    pub fn width(&self, row: usize) -> usize {
        self.rows.get(row + 1).map_or(self.cells.len(), |next| next.1) - self.rows[row].1
    }

    #[inline]
    fn start_of(&self, cell: usize) -> usize {
        cell.checked_sub(1).map_or(0, |before| self.cells[before] as usize / 2)
    }

    /// The text of the last row's cells from `column` on, run together.
    pub fn last_from(&self, column: usize) -> &[u8] {
        let first = self.rows.last().map_or(0, |row| row.1 + column).min(self.cells.len());
        &self.bytes[self.start_of(first)..self.used]
    }

    /// Whether the last row has nothing but spaces. `""` is a value.
    pub fn is_last_empty(&self) -> bool {
        let cells = &self.cells[self.rows.last().map_or(0, |row| row.1)..];
        self.last_from(0).iter().all(u8::is_ascii_whitespace)
            && cells.iter().all(|cell| cell % 2 == 0)
    }

    pub fn last_cells(&self) -> impl Iterator<Item = &[u8]> {
        let cells = self.rows.last().map_or(0, |row| row.1)..self.cells.len();
        cells.map(|cell| &self.bytes[self.start_of(cell)..self.start_of(cell + 1)])
    }

    pub fn pop(&mut self) {
        if let Some((_, first)) = self.rows.pop() {
            self.used = self.start_of(first);
            self.cells.truncate(first);
        }
    }

    /// Adds a row without cells, which reads as nulls.
    pub fn push_empty(&mut self, line: u64) {
        self.rows.push((line, self.cells.len()));
    }

    /// The bytes and cells that a block like this one is likely to need.
    pub fn room(&self) -> (usize, usize) {
        ((self.used + self.used / 16).min(2 * BATCH_BYTES), self.cells.len())
    }

    pub fn with_room((bytes, cells): (usize, usize)) -> Self {
        Self { bytes: vec![0; bytes], cells: Vec::with_capacity(cells), ..Self::default() }
    }

    pub fn rows(&self) -> Result<Rows<'_>> {
        // The parser only takes ASCII out of sound text.
        let text = str::from_utf8(&self.bytes[..self.used]);
        Ok(Rows { block: self, text: text.map_err(|error| Error::bad_input(error.to_string()))? })
    }
}

impl<'a> Rows<'a> {
    pub fn len(&self) -> usize {
        self.block.len()
    }

    pub fn line(&self, row: usize) -> u64 {
        self.block.line(row)
    }

    /// A cell's text, which is empty if the row lacks that cell.
    #[inline]
    pub fn bytes(&self, row: usize, column: usize) -> &'a [u8] {
        if column >= self.block.width(row) {
            return &[];
        }
        let at = self.block.rows[row].1 + column;
        &self.block.bytes[self.block.start_of(at)..self.block.cells[at] as usize / 2]
    }

    /// Its text, and whether that was quoted. `None` for a cell with nothing in it, not even quotes.
    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> Option<(&'a str, bool)> {
        if column >= self.block.width(row) {
            return None;
        }
        let at = self.block.rows[row].1 + column;
        let (start, end) = (self.block.start_of(at), self.block.cells[at] as usize);
        let (text, is_quoted) = (self.text.get(start..end / 2)?, end % 2 == 1);
        (is_quoted || !text.is_empty()).then_some((text, is_quoted))
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = &'a str> {
        (0..self.block.width(row)).map(move |column| self.cell(row, column).unwrap_or_default().0)
    }
}
