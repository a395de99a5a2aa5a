//! Recognises a row of totals by its shape: a label, and numbers that the other rows add up to.
//!
//! Rows of data add up by chance too, as 1, 2 and 3 do. So the plainer a sum is, the more else
//! must be odd about its row.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, Float64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::error::{Error, Result};
use crate::import::at_line;
use crate::import::values::is_typed;

/// A total of rounded amounts may differ from their sum by this share.
const ROUNDING: f64 = 2e-5;

/// Follows one file's rows, in order.
#[derive(Default)]
pub struct Totals {
    columns: Vec<Running>,
    /// With its line. Some reports put their totals on top.
    first: Option<(RecordBatch, u64)>,
    /// The line of a row that is one of totals, unless more numbers follow.
    suspect: Option<u64>,
    last_line: u64,
}

/// One column's values so far.
#[derive(Clone, Copy, Default)]
struct Running {
    sum: f64,
    /// How many were not zero, and the last of those.
    addends: u64,
    last: f64,
    /// Whether any was positive, and whether any was negative.
    signs: [bool; 2],
    has_blank: bool,
}

/// How unlikely it is that a number equals the sum above it by chance.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Match {
    /// It repeats a number, or goes on as 10, 20 and 30 do.
    Trivial,
    Small,
    Telling,
    /// Telling even in the middle of a file, where there are many rows to try.
    Beyond,
}

/// What stands out about a row in which some number is a sum.
#[derive(Default)]
struct Candidate {
    sums: Vec<(usize, Match)>,
    /// Whether it is the first row without a value in some column.
    has_new_blank: bool,
}

impl Running {
    fn matched_by(&self, value: f64) -> Option<Match> {
        if (value - self.sum).abs() > value.abs() * ROUNDING || !value.is_finite() {
            return None;
        }
        let digits = format!("{:.12e}", value.abs());
        let digits = digits.split('e').next()?.trim_end_matches('0').len() - 1;
        let is_part = |parts: f64| (value - self.last * parts).abs() <= value.abs() * ROUNDING;
        Some(match self.addends {
            1 => Match::Trivial,
            2 if is_part(1.5) || is_part(2.0) => Match::Trivial,
            3.. if digits > 3 && self.signs != [true; 2] => Match::Beyond,
            3.. if value.abs() >= 10.0 || digits > 1 => Match::Telling,
            _ if value.abs() >= 100.0 || digits > 2 => Match::Telling,
            _ => Match::Small,
        })
    }

    fn add(&mut self, value: f64) {
        (self.sum, self.addends, self.last) = (self.sum + value, self.addends + 1, value);
        self.signs[usize::from(value < 0.0)] = true;
    }
}

fn numbers(rows: &RecordBatch, column: usize) -> Result<Option<Float64Array>> {
    let values = Some(rows.column(column)).filter(|values| values.data_type().is_numeric());
    let values = values.map(|values| cast(values, &DataType::Float64)).transpose()?;
    Ok(values.map(|values| values.as_primitive().clone()))
}

fn text(rows: &RecordBatch, column: usize, row: usize) -> Option<String> {
    let cell = Some(rows.column(column).slice(row, 1)).filter(|it| it.data_type().is_string())?;
    let cell = cast(&cell, &DataType::Utf8).ok()?;
    cell.as_string::<i32>().iter().next()?.map(|text| text.trim().to_lowercase())
}

impl Candidate {
    /// Whether the row is one of totals wherever it stands, and whether it is at an end of the file.
    fn verdict(&self, rows: &RecordBatch, row: usize) -> (bool, bool) {
        // A third row's number is the sum of 1 and 2.
        let is_sum =
            |column| self.sums.iter().any(|&sum| sum.0 == column && sum != (0, Match::Trivial));
        let is_blank = |column: usize| {
            let values = rows.column(column).slice(row, 1);
            values.logical_null_count() > 0
                || text(rows, column, row).is_some_and(|it| it.is_empty())
        };
        let others: Vec<_> = (0..rows.num_columns())
            .filter(|&column| !is_sum(column) && !is_blank(column))
            .collect();
        let label =
            |&column: &usize| Some((column, text(rows, column, row).filter(|it| !is_typed(it))?));
        let labels: Vec<_> = others.iter().filter_map(label).collect();
        // Where the rows above have a date or a number, or a word that only tips the balance.
        let is_telling = |(column, label): &(usize, String)| {
            let is_typed_at = |row| text(rows, *column, row).is_some_and(|it| is_typed(&it));
            let mut words = label.split(|letter: char| !letter.is_alphabetic());
            (row > 0 && is_typed_at(0) && is_typed_at(row - 1))
                || words.any(|word| word.contains("total") || word == "sum")
        };
        let is_bare = others.len() == labels.len() && labels.len() <= 1 && rows.num_columns() > 1;
        let is = |least: Match| self.sums.iter().any(|sum| sum.1 >= least);
        let is_labelled = labels.iter().any(is_telling) && (is_bare || is(Match::Telling));
        (
            is_labelled
                || (is_bare && (is(Match::Beyond) || (self.has_new_blank && is(Match::Small)))),
            is(Match::Telling) && (is_bare || self.has_new_blank) || is(Match::Beyond),
        )
    }
}

impl Totals {
    /// `rows` has the file's own columns, and `lines` the line of each row.
    pub fn add(&mut self, rows: &RecordBatch, lines: &[u64]) -> Result<()> {
        let (mut candidates, mut blanks) = (BTreeMap::<_, Candidate>::new(), Vec::new());
        let mut last_numbers = None;
        self.columns.resize(rows.num_columns(), Running::default());
        for (column, running) in self.columns.iter_mut().enumerate() {
            if let Some(nulls) = rows.column(column).logical_nulls().filter(|_| !running.has_blank)
            {
                let first = nulls.iter().position(|is_valid| !is_valid);
                running.has_blank = first.is_some();
                blanks.extend(first);
            }
            let Some(values) = numbers(rows, column)? else {
                continue;
            };
            for (row, &value) in values.values().iter().enumerate() {
                if value != 0.0 && !value.is_nan() && values.is_valid(row) {
                    if let Some(found) = running.matched_by(value) {
                        candidates.entry(row).or_default().sums.push((column, found));
                    }
                    running.add(value);
                    last_numbers = last_numbers.max(Some(row));
                }
            }
        }
        self.suspect = self.suspect.filter(|_| last_numbers.is_none());
        for (row, mut candidate) in candidates {
            candidate.has_new_blank = blanks.contains(&row);
            match candidate.verdict(rows, row) {
                (true, _) => return Err(refuse(lines[row])),
                (_, true) if Some(row) == last_numbers => self.suspect = Some(lines[row]),
                _ => {}
            }
        }
        self.first = self.first.take().or_else(|| Some((rows.slice(0, 1), *lines.first()?)));
        self.last_line = lines.last().copied().unwrap_or(self.last_line);
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.suspect.map(refuse).map_or(Ok(()), Err)?;
        let Some((first, line)) = &self.first else {
            return Ok(());
        };
        let mut candidate = Candidate::default();
        for (column, all) in self.columns.iter().enumerate() {
            if let Some(value) = numbers(first, column)?.and_then(|values| values.iter().next()?) {
                let below =
                    Running { sum: all.sum - value, addends: all.addends.max(1) - 1, ..*all };
                let found = below.matched_by(value).filter(|&found| found > Match::Trivial);
                candidate.sums.extend(found.filter(|_| value != 0.0).map(|found| (column, found)));
            }
        }
        if !candidate.verdict(first, 0).0 {
            return Ok(());
        }
        Err(at_line(
            *line,
            Error::bad_input(format!(
                "this looks like the totals of the rows below; take it out, or keep it with --last-line {}",
                self.last_line
            )),
        ))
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
