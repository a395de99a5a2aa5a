//! Recognises a row of totals by its shape: a label, and numbers that the other rows add up to.
//!
//! Rows of data add up by chance too, as 1, 2 and 3 do. So the plainer a sum is, the more else
//! must be odd about its row. The first row and the last need less, since few rows are tried there.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, Float64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::sums::{Match, Sum};
use crate::error::{Error, Result};
use crate::import::batches::at_line;
use crate::import::values::is_typed;

/// They only tip the balance for a row whose numbers say too little.
const WORDS: [&str; 4] = ["total", "totals", "subtotal", "sum"];

/// Follows one file's rows, in order.
#[derive(Default)]
pub struct Totals {
    sums: Vec<Sum>,
    has_blank: Vec<bool>,
    /// Some reports put their totals on top.
    first: Option<Row>,
    /// The last that has a number. A footer may follow.
    last: Option<Row>,
    last_line: u64,
}

struct Row {
    rows: RecordBatch,
    at: usize,
    line: u64,
    /// Whether it is the first without a value in some column.
    has_new_blank: bool,
}

#[derive(PartialEq)]
enum Cell {
    /// A sum, a blank, `100%`, or what the row beside it has too, such as a currency.
    Neutral,
    Label,
    /// One of the [`WORDS`], or text where the other rows have a date or a number.
    TellingLabel,
    Data,
}

fn numbers(rows: &RecordBatch, column: usize) -> Result<Option<Float64Array>> {
    let values = Some(rows.column(column)).filter(|values| values.data_type().is_numeric());
    let values = values.map(|values| cast(values, &DataType::Float64)).transpose()?;
    Ok(values.map(|values| values.as_primitive().clone()))
}

impl Row {
    fn text(&self, column: usize, row: usize) -> Option<String> {
        let values = self.rows.column(column);
        let cell = cast(&values.slice(row.min(values.len() - 1), 1), &DataType::Utf8).ok()?;
        let text = cell.as_string::<i32>().iter().next()??.trim().to_lowercase();
        Some(text).filter(|text| !text.is_empty())
    }

    fn cell(&self, column: usize) -> Cell {
        let (Some(text), beside) = (self.text(column, self.at), self.at.checked_sub(1)) else {
            return Cell::Neutral;
        };
        let beside = self.text(column, beside.unwrap_or(1)).filter(|_| self.rows.num_rows() > 1);
        let is_text = self.rows.column(column).data_type().is_string();
        let is_whole = text.starts_with("100") && text.ends_with('%');
        if is_whole || (column > 0 && Some(&text) == beside.as_ref()) {
            Cell::Neutral
        } else if !is_text || is_typed(&text) {
            Cell::Data
        } else if [beside, self.text(column, 0)]
            .iter()
            .all(|it| it.as_deref().is_some_and(is_typed))
            || text.split(|letter: char| !letter.is_alphabetic()).any(|word| WORDS.contains(&word))
        {
            Cell::TellingLabel
        } else {
            Cell::Label
        }
    }

    /// `sums` has the columns in which its number is a sum of the other rows'.
    fn is_totals(&self, sums: &[(usize, Match)], is_at_an_end: bool) -> bool {
        // A third row's number is the sum of 1 and 2.
        let is_sum = |column| {
            sums.iter().any(|&(at, found)| at == column && (at > 0 || found > Match::Trivial))
        };
        let cell = |column| if is_sum(column) { Cell::Neutral } else { self.cell(column) };
        let cells: Vec<_> = (0..self.rows.num_columns()).map(cell).collect();
        let others = cells.iter().filter(|&cell| *cell != Cell::Neutral).count();
        let is_bare = cells.len() > 1 && others <= 1 && !cells.contains(&Cell::Data);
        let is_labelled = cells.contains(&Cell::TellingLabel);
        let is_odd = (is_labelled || self.has_new_blank) && cells[0] != Cell::Data;
        match sums.iter().map(|sum| sum.1).max() {
            None => false,
            Some(Match::Rough | Match::Trivial) => is_bare && is_labelled,
            Some(Match::Small) => is_bare && is_odd,
            Some(Match::Telling) if is_at_an_end => is_bare || is_odd,
            Some(Match::Telling) => is_bare && is_odd,
            Some(Match::Certain) => is_bare || is_odd || is_at_an_end,
        }
    }
}

impl Totals {
    /// `rows` has the file's own columns, and `lines` the line of each row.
    pub fn add(&mut self, rows: &RecordBatch, lines: &[u64]) -> Result<()> {
        let (mut matches, mut blanks, mut last) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), None);
        self.sums.resize(rows.num_columns(), Sum::default());
        self.has_blank.resize(rows.num_columns(), false);
        for (column, (sum, has_blank)) in self.sums.iter_mut().zip(&mut self.has_blank).enumerate()
        {
            if let Some(nulls) = rows.column(column).logical_nulls().filter(|_| !*has_blank) {
                let first = nulls.iter().position(|is_valid| !is_valid);
                *has_blank = first.is_some();
                blanks.extend(first);
            }
            for (row, value) in numbers(rows, column)?.iter().flatten().enumerate() {
                let Some(value) = value else { continue };
                if let Some(found) = sum.matched_midway_by(value) {
                    matches.entry(row).or_default().push((column, found));
                }
                sum.add(value);
                last = last.max(Some(row));
            }
        }
        let row = |at: usize| Row {
            rows: rows.clone(),
            at,
            line: lines[at],
            has_new_blank: blanks.contains(&at),
        };
        if let Some((&at, _)) = matches.iter().find(|&(&at, sums)| row(at).is_totals(sums, false)) {
            return Err(refuse(lines[at]));
        }
        self.last = last.map(row).or(self.last.take());
        self.first = self
            .first
            .take()
            .or_else(|| lines.first().map(|_| Row { has_new_blank: false, ..row(0) }));
        self.last_line = lines.last().copied().unwrap_or(self.last_line);
        Ok(())
    }

    /// The columns in which the row's number is a sum of all the others.
    fn sums_in(&self, row: &Row, is_last: bool) -> Result<Vec<(usize, Match)>> {
        let (own, mut sums) = (row.rows.slice(row.at, 1), Vec::new());
        for (column, sum) in self.sums.iter().enumerate() {
            let value = numbers(&own, column)?.and_then(|values| values.iter().next()?);
            let found =
                value.and_then(|value| sum.without(value, is_last).matched_at_an_end_by(value));
            sums.extend(found.map(|found| (column, found)));
        }
        Ok(sums)
    }

    pub fn finish(self) -> Result<()> {
        if let Some(last) = &self.last
            && last.is_totals(&self.sums_in(last, true)?, true)
        {
            return Err(refuse(last.line));
        }
        match &self.first {
            Some(first) if first.is_totals(&self.sums_in(first, false)?, false) => Err(at_line(
                first.line,
                Error::bad_input(format!(
                    "this looks like the totals of the rows below; take it out, or keep it with --last-line {}",
                    self.last_line
                )),
            )),
            _ => Ok(()),
        }
    }
}

fn refuse(line: u64) -> Error {
    at_line(
        line,
        Error::bad_input(format!(
            "this looks like a row of totals; --last-line {} leaves out this row and those below, and \
         --last-line with the file's last line keeps all",
            line - 1
        )),
    )
}
