//! Finds a file's delimiter and its header from its first rows.

use std::collections::BTreeMap;

use super::records::{Block, Dialect, Records};
use crate::error::{Error, Result};
use crate::import::at_line;
use crate::import::names::Names;
use crate::import::options::Rules;
use crate::import::values::is_typed;

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_ROWS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    pub dialect: Dialect,
    /// The line of the header, or without one the line where the rows start.
    pub first_line: u64,
    pub has_header: bool,
    pub width: usize,
    /// Whether the first column has values, should it have no name.
    pub has_index: bool,
    /// How many lines above the header have something in them.
    pub titles: usize,
}

/// A row that isn't empty, with its cells trimmed.
struct Row {
    line: u64,
    cells: Vec<String>,
    follows_gap: bool,
}

/// The first rows as one delimiter splits them.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
}

/// `start` is the start of the file, or with `is_whole` all of it.
pub fn find(
    start: &str,
    is_whole: bool,
    is_tsv: bool,
    names: &Names,
    rules: &Rules,
) -> Result<Layout> {
    // Excel reads the delimiter from such a line.
    let told = match start.as_bytes() {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] if *delimiter != b'"' => {
            Some(*delimiter)
        }
        _ => None,
    };
    let header_line = rules.options.header_line;
    let from = header_line.unwrap_or(0).max(1 + u64::from(told.is_some()));
    let delimiters = rules.delimiter.or(told).map_or(DELIMITERS.to_vec(), |given| vec![given]);
    let samples: Vec<_> = delimiters
        .into_iter()
        .map(|delimiter| Sample::take(start, is_whole, delimiter, from, rules))
        .collect();
    let (sample, header) = match header_line {
        Some(_) => (likeliest(samples.iter().map(|sample| (sample, 0)), is_tsv)?, 0),
        None => choose(&samples, is_tsv, names)?,
    };
    let rows = sample.rows.get(header..).unwrap_or_default();
    Ok(Layout {
        dialect: sample.dialect,
        first_line: rows.first().filter(|_| header_line != Some(0)).map_or(from, |row| row.line),
        has_header: header_line != Some(0),
        width: rows.first().map_or(1, |row| row.cells.len()),
        has_index: rows.iter().any(|row| !row.cells[0].is_empty()),
        titles: header,
    })
}

/// The sample with the right delimiter, and which of its rows is the header.
fn choose<'a>(samples: &'a [Sample], is_tsv: bool, names: &Names) -> Result<(&'a Sample, usize)> {
    let named = samples.iter().filter_map(|sample| Some((sample, sample.row_naming(names)?)));
    // One known name proves less: it could be a title, or a row of one column.
    let is_proof = |&(sample, header): &(&Sample, usize)| sample.rows[header].filled() > 1;
    if let Some(found) =
        named.clone().filter(is_proof).min_by_key(|&(sample, header)| sample.rows[header].line)
    {
        return Ok(found);
    } else if let Some(found) = named.clone().find(|&(_, header)| header == 0) {
        return Ok(found);
    }
    let headers: Vec<_> =
        samples.iter().filter_map(|sample| Some((sample, sample.header()?))).collect();
    let sample = match headers.is_empty() {
        true => likeliest(samples.iter().map(|sample| (sample, 0)), is_tsv)?,
        false => likeliest(headers.iter().copied(), is_tsv)?,
    };
    let header = sample.header().unwrap_or(0);
    sample.check_header(header).map(|()| (sample, header))
}

/// The sample that is most like a table from its given row on.
fn likeliest<'a>(
    samples: impl Iterator<Item = (&'a Sample, usize)>,
    is_tsv: bool,
) -> Result<&'a Sample> {
    let rank = |(sample, row): (&'a Sample, usize)| {
        let width = sample.rows.get(row).map_or(0, |row| row.cells.len());
        let is_named = is_tsv && sample.dialect.delimiter == b'\t' && width > 1;
        let is_even = sample.rows.iter().skip(row).all(|row| row.cells.len() == width);
        ((is_named, width > 1, is_even && width > 1, row == 0, width), sample)
    };
    let mut ranked: Vec<_> = samples.map(rank).collect();
    ranked.sort_by_key(|&(rank, _)| std::cmp::Reverse(rank));
    match ranked[..] {
        [(best, one), (next, other), ..] if best == next && best.1 => {
            Err(Error::bad_input(format!(
                "its cells could be separated by {:?} or by {:?}; give one with --delimiter",
                char::from(one.dialect.delimiter),
                char::from(other.dialect.delimiter)
            )))
        }
        [(_, best), ..] => Ok(best),
        [] => Err(Error::bad_input("there is no header row")),
    }
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(|cell| !cell.is_empty())
    }

    fn is_title(&self) -> bool {
        self.filled() == 1 && self.has(0)
    }
}

impl Sample {
    fn take(start: &str, is_whole: bool, delimiter: u8, from: u64, rules: &Rules) -> Self {
        let split = |skips_spaces| {
            let dialect = Dialect { delimiter, skips_spaces };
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
            let row = Row { line: block.line(row), cells, follows_gap };
            follows_gap = row.filled() == 0;
            rows.extend((!follows_gap).then_some(row));
        }
        Self { dialect, rows }
    }

    /// The first row with nothing but names of known columns, if no table comes before it.
    fn row_naming(&self, names: &Names) -> Option<usize> {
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

    fn header(&self) -> Option<usize> {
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
        self.typed_below(row).any(|column| !is_typed(&self.rows[row].cells[column]))
    }

    fn is_like_data(&self, row: usize) -> bool {
        let has_typed = self.rows[row].cells.iter().any(|cell| is_typed(cell));
        has_typed && !self.names_typed_columns(row)
    }

    /// Refuses a header that leaves room for doubt, since a row would be lost or a name certified.
    fn check_header(&self, header: usize) -> Result<()> {
        let Some(row) = self.rows.get(header) else {
            return Ok(());
        };
        let refuse = |problem: String| Err(at_line(row.line, Error::bad_input(problem)));
        let either = |other: &Row| {
            refuse(format!(
                "the header could be this line or line {}; give --header-line",
                other.line
            ))
        };
        if self.names_typed_columns(header) {
            return Ok(());
        }
        let is_set_off = self.rows[..=header].iter().skip(1).any(|row| row.follows_gap)
            || self.rows[..header].iter().all(|title| title.cells.len() > 1);
        if let Some(rival) =
            self.candidates().find(|&row| row > header && self.names_typed_columns(row))
        {
            either(&self.rows[rival])
        } else if self.is_like_data(header) {
            refuse(format!(
                "this looks like a row of values; give --header-line {} if it is the header, or \
                 --header-line 0 if there is none",
                row.line
            ))
        } else if is_set_off {
            Ok(())
        } else {
            either(&self.rows[0])
        }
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
