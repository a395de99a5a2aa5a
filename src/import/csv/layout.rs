//! Finds a file's delimiter and its header from its first rows.

use super::records::Dialect;
use super::sample::Sample;
use crate::error::{Error, Result};
use crate::import::names::Names;
use crate::import::read_options::ReadOptions;

const DELIMITERS: [u8; 4] = *b",;\t|";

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

/// `start` is the start of the file, or with `is_whole` all of it.
pub fn find(
    start: &str,
    is_whole: bool,
    is_tsv: bool,
    names: &Names,
    rules: &ReadOptions,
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
        width: rows.first().map_or(1, |row| row.width),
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
        return found.0.check_above(found.1).map(|()| found);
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
        // A malformed header must not lose to a delimiter that leaves it in one piece.
        let width = sample.rows.get(row).map_or(1, |row| row.cells.len());
        let is_named = is_tsv && sample.dialect.delimiter == b'\t' && width > 1;
        let is_even = sample.rows.iter().skip(row).all(|row| row.cells.len() == width);
        ((is_named, width > 1, is_even && width > 1, row == 0, width), sample)
    };
    let mut ranked: Vec<_> = samples.map(rank).collect();
    ranked.sort_by_key(|&(rank, _)| std::cmp::Reverse(rank));
    match ranked[..] {
        [((false, true, is_even, is_first, width), one), (next, other), ..]
            if next == (false, true, is_even, is_first, if is_even { next.4 } else { width }) =>
        {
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
