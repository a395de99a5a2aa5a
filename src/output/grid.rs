//! The `table` format: cells in aligned columns, written as the rows come.

use unicode_width::UnicodeWidthStr;

/// The columns are fitted to this many rows at a time, or to this much text.
const PAGE_ROWS: usize = 1_000;
const PAGE_BYTES: usize = 1 << 20;
/// One long value would otherwise pad every row to its length.
const MAX_WIDTH: usize = 1_000;

pub struct Grid {
    header: Vec<String>,
    /// Empty until the header has been written.
    widths: Vec<usize>,
    page: Vec<Vec<String>>,
    page_bytes: usize,
}

impl Grid {
    pub fn new(header: Vec<String>) -> Self {
        Self { header, widths: Vec::new(), page: Vec::new(), page_bytes: 0 }
    }

    /// Adds to `text` whatever is ready.
    pub fn push(&mut self, row: Vec<String>, text: &mut String) {
        self.page_bytes += row.iter().map(String::len).sum::<usize>();
        self.page.push(row);
        if self.page.len() == PAGE_ROWS || self.page_bytes >= PAGE_BYTES {
            self.turn_page(text);
        }
    }

    pub fn finish(mut self) -> String {
        let mut text = String::new();
        self.turn_page(&mut text);
        text + &self.rule()
    }

    /// Where a page needs wider columns than the last, the header comes again.
    fn turn_page(&mut self, text: &mut String) {
        let fit = |column: usize| {
            let widest =
                self.page.iter().chain([&self.header]).map(|row| row[column].width()).max();
            widest.unwrap_or(0).min(MAX_WIDTH).max(self.widths.get(column).copied().unwrap_or(0))
        };
        let widths: Vec<_> = (0..self.header.len()).map(fit).collect();
        if widths != self.widths {
            self.widths = widths;
            text.extend([self.rule(), self.line(&self.header), self.rule()]);
        }
        text.extend(self.page.iter().map(|row| self.line(row)));
        self.page.clear();
        self.page_bytes = 0;
    }

    fn rule(&self) -> String {
        self.widths.iter().map(|width| format!("+{}", "-".repeat(width + 2))).collect::<String>()
            + "+\n"
    }

    fn line(&self, row: &[String]) -> String {
        let cell = |(cell, width): (&String, &usize)| {
            format!("| {cell}{} ", " ".repeat(width.saturating_sub(cell.width())))
        };
        row.iter().zip(&self.widths).map(cell).collect::<String>() + "|\n"
    }
}
