//! A file's first rows as one delimiter splits them, and which of them could be the header.

use std::collections::{BTreeMap, HashSet};

use super::block::Block;
use super::records::{Dialect, Records};
use crate::error::{Error, Result};
use crate::import::batches::at_line;
use crate::import::names::Names;
use crate::import::read_options::ReadOptions;
use crate::import::values::{is_name, is_typed};

const SAMPLE_ROWS: usize = 100;
/// How many lines such as `Exported:,2026-03-01` may stand above a header.
const MAX_FACTS: usize = 12;

/// A row that isn't empty, with its cells trimmed.
pub struct Row {
    pub line: u64,
    /// Without those that are empty in every row, at the right.
    pub cells: Vec<String>,
    /// With them.
    pub width: usize,
    follows_gap: bool,
}

pub struct Sample {
    pub dialect: Dialect,
    pub rows: Vec<Row>,
}

impl Row {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(|cell| !cell.is_empty())
    }

    fn or(&self, other: &Self) -> Error {
        let problem =
            format!("the header could be this line or line {}; give --header-line", other.line);
        at_line(self.line, Error::bad_input(problem))
    }

    fn is_title(&self) -> bool {
        self.filled() == 1 && self.has(0)
    }
}

impl Sample {
    pub fn take(
        start: &str,
        is_whole: bool,
        delimiter: u8,
        from: u64,
        rules: &ReadOptions,
    ) -> Self {
        let split = |skips_spaces| {
            let dialect = Dialect { delimiter, skips_spaces, quote: rules.quote };
            let (mut records, mut block) =
                (Records::new(start.to_owned(), None, dialect), Block::default());
            let mut read = records.skip_to(from).map(|()| true);
            while matches!(read, Ok(true)) && block.len() <= SAMPLE_ROWS {
                read = records.read(&mut block);
            }
            // The last row is malformed, or may be cut off.
            if read.is_err() || (!is_whole && block.len() > 1) {
                block.pop();
            }
            (dialect, block)
        };
        let (mut dialect, mut block) = split(false);
        if is_padded(&block) {
            (dialect, block) = split(true);
        }
        let (mut rows, mut follows_gap) = (Vec::new(), false);
        let is_wanted =
            |&row: &usize| rules.options.last_line.is_none_or(|last| block.line(row) <= last);
        for (text, row) in block
            .rows()
            .iter()
            .flat_map(|text| (0..block.len()).filter(is_wanted).map(move |row| (text, row)))
        {
            let cells = text.row(row).map(|cell| cell.trim().to_owned()).collect();
            let row = Row { line: block.line(row), cells, width: block.width(row), follows_gap };
            follows_gap = row.filled() == 0;
            rows.extend((!follows_gap).then_some(row));
        }
        let used = |row: &Row| row.cells.iter().rposition(|cell| !cell.is_empty());
        let last = rows.iter().filter_map(used).max().unwrap_or(0).max(1);
        rows.iter_mut().for_each(|row| row.cells.truncate(last + 1));
        Self { dialect, rows }
    }

    /// The first row with nothing but names of known columns, if no table comes before it.
    pub fn row_naming(&self, names: &Names) -> Option<usize> {
        let names_all =
            |row: &Row| row.cells.iter().all(|cell| cell.is_empty() || names.find(cell).is_some());
        let found = self.rows.iter().position(names_all)?;
        let filled = self.rows[found].filled();
        let is_preamble = self.may_follow_titles(found)
            || self.rows[..found].iter().all(|row| row.filled() < filled);
        is_preamble.then_some(found)
    }

    /// Whether each row above this one is a title, or is set off from it by an empty row.
    fn may_follow_titles(&self, row: usize) -> bool {
        let gap = self.rows[..=row].iter().rposition(|row| row.follows_gap).unwrap_or(0);
        self.rows[gap..row].iter().all(Row::is_title)
    }

    /// The rows that could be the header of a table of several columns.
    fn candidates(&self) -> impl Iterator<Item = usize> {
        let mut cells_by_width = BTreeMap::new();
        for row in self.rows.iter().filter(|row| row.filled() > 1) {
            *cells_by_width.entry(row.cells.len()).or_insert(0) += row.cells.len();
        }
        let width = cells_by_width
            .into_iter()
            .max_by_key(|&(_, cells)| cells)
            .map_or(0, |(width, _)| width);
        let is_full = move |&at: &usize| {
            let (row, below) = (&self.rows[at], &self.rows[at + 1..]);
            // A column of row numbers often has no name.
            row.cells.len() == width
                && (1..width)
                    .all(|column| row.has(column) || !below.iter().any(|row| row.has(column)))
        };
        (0..self.rows.len()).filter(|&row| self.may_follow_titles(row)).filter(is_full)
    }

    pub fn header(&self) -> Option<usize> {
        self.candidates()
            .next()
            .filter(|&row| row == 0 || (self.heads_a_table(row) && !self.is_like_data(row)))
    }

    /// Whether most rows below are as wide. With none below, it must be set off from the titles.
    fn heads_a_table(&self, row: usize) -> bool {
        let (header, below) = (&self.rows[row], &self.rows[row + 1..]);
        let alike = below.iter().filter(|row| row.cells.len() == header.cells.len()).count();
        if below.is_empty() { header.follows_gap } else { alike * 2 >= below.len() }
    }

    /// The columns in which all values below this row are numbers, dates or times.
    fn typed_below(&self, row: usize) -> impl Iterator<Item = usize> {
        (0..self.rows[row].cells.len()).filter(move |&column| {
            let mut values = self.rows[row + 1..].iter().filter(|row| row.has(column)).peekable();
            values.peek().is_some() && values.all(|row| is_typed(&row.cells[column]))
        })
    }

    fn names_typed_columns(&self, row: usize) -> bool {
        self.typed_below(row).any(|column| is_name(&self.rows[row].cells[column]))
    }

    fn is_like_data(&self, row: usize) -> bool {
        let has_typed = self.rows[row].cells.iter().any(|cell| is_typed(cell));
        has_typed && !self.names_typed_columns(row)
    }

    /// Refuses a header that leaves room for doubt, since a row would be lost or a name certified.
    pub fn check_header(&self, header: usize) -> Result<()> {
        let Some(row) = self.rows.get(header) else {
            return Ok(());
        };
        self.check_above(header)?;
        self.check_units(header + 1)?;
        if self.names_typed_columns(header) {
            return Ok(());
        }
        let (above, below) = (&self.rows[..header], &self.rows[header + 1..]);
        let is_set_off = above.iter().all(|title| title.is_title() && title.cells.len() > 1)
            || (above.len() < 2 && row.follows_gap)
            || above.is_empty();
        let rival = self.candidates().find(|&row| row > header && self.names_typed_columns(row));
        // In one column, a title and a gap look like a header and a null.
        let after_title = below.first().filter(|next| row.cells.len() == 1 && next.follows_gap);
        if let Some(rival) = rival.map(|rival| &self.rows[rival]).or(after_title) {
            Err(row.or(rival))
        } else if self.is_like_data(header) {
            Err(at_line(
                row.line,
                Error::bad_input(format!(
                    "this looks like a row of values; give --header-line {} if it is the header, or \
                 --header-line 0 if there is none",
                    row.line
                )),
            ))
        } else if is_set_off {
            Ok(())
        } else {
            Err(row.or(&self.rows[0]))
        }
    }

    /// Refuses a row of units under the header, which would make every column text.
    fn check_units(&self, at: usize) -> Result<()> {
        let Some(row) = self.rows.get(at).filter(|_| self.rows.len() > at + 2) else {
            return Ok(());
        };
        let has_no_values = !row.cells.iter().any(|cell| is_typed(cell));
        if !has_no_values || self.typed_below(at).count() < 2 || !self.names_typed_columns(at) {
            return Ok(());
        }
        Err(at_line(
            row.line,
            Error::bad_input(format!(
                "this looks like a row of units or a second header; take it out, or keep it as values with --header-line {}",
                self.rows[at - 1].line
            )),
        ))
    }

    /// Refuses to pass over what is more like a table than like titles and a few facts.
    pub fn check_above(&self, header: usize) -> Result<()> {
        let row = &self.rows[header];
        let above: Vec<_> = self.rows[..header].iter().filter(|row| row.filled() > 1).collect();
        let [first, others @ ..] = &above[..] else {
            return Ok(());
        };
        let names: HashSet<_> = row.cells.iter().filter(|cell| !cell.is_empty()).collect();
        let is_typed_column = |column: usize| {
            let is_value = |row: &&Row| row.cells.get(column).is_some_and(|cell| is_typed(cell));
            others.len() > column.min(1)
                && is_name(&first.cells[column])
                && others.iter().all(is_value)
        };
        let is_table = above.len() > MAX_FACTS
            || above.iter().filter(|row| row.filled() > 2).count() > 1
            || (!others.is_empty()
                && first.cells.iter().filter(|cell| names.contains(cell)).count() > 1)
            || (0..first.cells.len()).any(is_typed_column);
        if is_table { Err(row.or(first)) } else { Ok(()) }
    }
}

/// Whether there is a space after each delimiter, as in `id, name`.
fn is_padded(block: &Block) -> bool {
    let Ok(rows) = block.rows() else {
        return false;
    };
    let later = |row| rows.row(row).skip(1).filter(|cell| !cell.is_empty());
    let split: Vec<_> = (0..block.len()).filter(|&row| later(row).next().is_some()).collect();
    let padded = split.iter().filter(|&&row| later(row).all(|cell| cell.starts_with(' '))).count();
    // The first may be only a title with a comma in it. Later ones may have commas within quotes.
    let has_some = |&row: &usize| later(row).any(|cell| cell.starts_with(' '));
    split.first().is_some_and(|&row| later(row).all(|cell| cell.starts_with(' ')))
        && (padded * 2 > split.len() || split.iter().all(has_some))
}
