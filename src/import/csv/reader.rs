//! A file's header and its rows, without what only stands around them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::block::Block;
use super::layout::{self, Layout};
use super::records::Records;
use crate::error::{Error, Result};
use crate::import::batches::{BATCH_BYTES, at_line, batch_rows};
use crate::import::encoding::Text;
use crate::import::input::{Input, Tap};
use crate::import::names::{Names, tidy};
use crate::import::read_options::ReadOptions;

/// The layout is found in this much of the file. It holds the longest header several times.
const SAMPLE_BYTES: usize = 1 << 20;

pub struct CsvReader {
    records: Records,
    pub layout: Layout,
    /// `None` for a column that has no name, and so may have no values.
    pub header: Vec<Option<String>>,
    /// The text of its cells, run together.
    header_text: Vec<u8>,
    rules: Arc<ReadOptions>,
    batch_rows: usize,
    room: (usize, usize),
    empty_rows: u64,
    repeated_headers: u64,
    /// In a file of one column, the blank lines since the last value.
    blanks: std::ops::Range<u64>,
    /// How many cells a row needs to reach the last name.
    needed: usize,
    /// Each name that the header repeats, and the one that it was given instead.
    renamed: Vec<(String, String)>,
}

impl CsvReader {
    pub fn open(
        input: &Input,
        tap: &Tap,
        layout: Option<Layout>,
        names: &Names,
        rules: &Arc<ReadOptions>,
    ) -> Result<Self> {
        let (mut text, mut start) = (Text::new(input.content(tap)?, rules.encoding), String::new());
        // A problem with the text comes again, when its line is known.
        let mut read = Ok(true);
        while layout.is_none() && start.len() < SAMPLE_BYTES && matches!(read, Ok(true)) {
            read = text.read_into(&mut start);
        }
        let is_tsv = matches!(input.extension.as_deref(), Some("tsv" | "tab"));
        let is_whole = matches!(read, Ok(false));
        let layout =
            layout.map_or_else(|| layout::find(&start, is_whole, is_tsv, names, rules), Ok)?;
        let mut reader = Self {
            records: Records::new(start, Some(text), layout.dialect),
            layout,
            header: Vec::new(),
            header_text: Vec::new(),
            rules: rules.clone(),
            repeated_headers: 0,
            batch_rows: 1,
            room: (0, 0),
            empty_rows: 0,
            blanks: 0..0,
            needed: 0,
            renamed: Vec::new(),
        };
        reader.records.skip_to(layout.first_line)?;
        reader.header = match layout.has_header {
            true => reader.read_header()?,
            false => names.in_order(layout.width).into_iter().map(Some).collect(),
        };
        reader.needed = reader.header.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        reader.batch_rows = batch_rows(reader.header.len().max(names.leaves()));
        Ok(reader)
    }

    fn read_header(&mut self) -> Result<Vec<Option<String>>> {
        let mut block = Block::default();
        if !self.records.read(&mut block)? || block.is_last_empty() {
            return Err(Error::bad_input("there is no header row"));
        }
        self.header_text = block.last_from(0).to_vec();
        if self.header_text.contains(&0) {
            let problem =
                "the header has zero bytes, as UTF-16 has; give --encoding utf-16le or utf-16be";
            return Err(at_line(block.line(0), Error::bad_input(problem)));
        }
        let names: Vec<_> = block.rows()?.row(0).map(tidy).collect();
        let (all, mut counts) = (HashSet::<&str>::from_iter(names.clone()), HashMap::new());
        let name = |(position, &name): (usize, &&str)| {
            if name.is_empty() {
                return (position == 0 && self.layout.has_index).then(|| "column1".to_owned());
            }
            let count = counts.entry(name.to_owned()).or_insert(0);
            *count += 1;
            if *count == 1 {
                return Some(name.to_owned());
            }
            while all.contains(&format!("{name}_{count}")[..]) {
                *count += 1;
            }
            self.renamed.push((name.to_owned(), format!("{name}_{count}")));
            Some(format!("{name}_{count}"))
        };
        Ok(names.iter().enumerate().map(name).collect())
    }

    pub fn names(&self) -> Vec<&str> {
        self.header.iter().filter_map(Option::as_deref).collect()
    }

    /// `None` at the end.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let mut block = Block::with_room(self.room);
        while block.len() < self.batch_rows && block.bytes() < BATCH_BYTES {
            if self.rules.options.last_line.is_some_and(|last| self.records.line > last) {
                break;
            }
            if !self.blanks.is_empty() && !self.records.is_blank_next()? {
                self.blanks.next().into_iter().for_each(|line| block.push_empty(line));
            } else if self.records.read(&mut block)? {
                self.admit(&mut block)?;
            } else {
                break;
            }
        }
        self.room = block.room();
        Ok((block.len() > 0).then_some(block))
    }

    /// Checks the block's last row, or takes it out again.
    fn admit(&mut self, block: &mut Block) -> Result<()> {
        let (row, expected) = (block.len() - 1, self.header.len());
        let (line, found) = (block.line(row), block.width(row));
        if found == 0 || (expected > 1 && block.is_last_empty()) {
            block.pop();
            if self.rules.options.keep_empty_rows {
                block.push_empty(line);
            } else if expected == 1 {
                // That is how a null is written, unless no value follows.
                self.blanks =
                    if self.blanks.is_empty() { line } else { self.blanks.start }..line + 1;
            } else {
                self.empty_rows += 1;
            }
            return Ok(());
        }
        // Files that were joined bring their headers along.
        let text = block.last_from(0);
        if expected > 1
            && text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text) == self.header_text
        {
            self.repeated_headers += 1;
            block.pop();
            return Ok(());
        }
        self.check_row(block, found).map_err(|problem| at_line(line, Error::bad_input(problem)))
    }

    /// The block's last row has `found` cells.
    fn check_row(&self, block: &Block, found: usize) -> Result<(), String> {
        let (expected, options) = (self.header.len(), &self.rules.options);
        let delimiter = self.layout.dialect.delimiter;
        // Such files are often written without quoting, so that two stray quotes would join rows.
        let may_be_unquoted = matches!(delimiter, b'\t' | b'|') && options.quote.is_none();
        let holds_a_row = |cell: &[u8]| {
            memchr::memchr2(b'\n', b'\r', cell).is_some()
                && memchr::memchr_iter(delimiter, cell).count() + 1 >= expected.max(2)
        };
        let spans_lines = self.records.line > block.line(block.len() - 1) + 1;
        let advice = if may_be_unquoted && spans_lines && block.last_cells().any(holds_a_row) {
            return Err("a quoted cell seems to hold whole rows; give --quote none, or --quote '\"' if it is one value".to_owned());
        } else if found < self.needed && !options.fill_short_rows {
            "--fill-short-rows adds nulls, --last-line leaves out a footer, and --header-line names another header"
        } else if !block.last_from(expected).trim_ascii().is_empty() {
            "quote the values that hold the delimiter, or give --delimiter or --header-line"
        } else {
            return Ok(());
        };
        let values = if found == 1 { "value" } else { "values" };
        Err(format!("the row has {found} {values}, but the header has {expected}; {advice}"))
    }

    /// What was passed over or assumed.
    pub fn notices(&self) -> Vec<String> {
        let (titles, empty) =
            (self.layout.titles, self.empty_rows + (self.blanks.end - self.blanks.start));
        let notices = [
            (titles > 0).then(|| {
                format!(
                    "line {} is the header, and the text above it is passed over",
                    self.layout.first_line
                )
            }),
            (self.repeated_headers > 0).then(|| {
                format!("rows that repeat the header are passed over ({})", self.repeated_headers)
            }),
            (empty > 0).then(|| {
                format!(
                    "empty rows are passed over ({empty}); --keep-empty-rows keeps them as nulls"
                )
            }),
        ];
        let renamed = self.renamed.iter().map(|(name, instead)| {
            format!("the header repeats {name:?}, so a later one is called {instead:?}")
        });
        notices.into_iter().flatten().chain(renamed).collect()
    }
}
