//! Cuts JSON text into its rows: objects one after another, or in an array.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::flat;
use crate::error::{Error, Result};
use crate::import::batches::{MAX_ROW_BYTES, at_line, row_too_long};
use crate::import::encoding::Text;

/// Python writes these without quotes, which neither serde nor Arrow reads. They are passed on
/// as strings that start with [`BARE`].
const CONSTANTS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
/// Unicode sets this character aside for a program's own use.
pub const BARE: char = '\u{fdd0}';

/// It bounds the recursion of all that walks an object.
const MAX_NESTING: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    ArrayStart,
    AfterItem,
    AfterComma,
}

pub struct Objects {
    text: Text,
    buffer: String,
    at: usize,
    line: u64,
    after_return: bool,
    place: Place,
}

impl Objects {
    pub fn new(text: Text) -> Self {
        Self {
            text,
            buffer: String::new(),
            at: 0,
            line: 1,
            after_return: false,
            place: Place::Outside,
        }
    }

    /// The next object's text, which is yet to be checked, and the line where it starts.
    pub fn next(&mut self) -> Result<Option<(u64, Cow<'_, str>)>> {
        use Place::*;
        loop {
            self.place = match (self.peek()?, self.place) {
                (None, Outside) => return Ok(None),
                (Some(b'{'), Outside | ArrayStart | AfterComma) => break,
                (Some(b'['), Outside) => ArrayStart,
                (Some(b','), AfterItem) => AfterComma,
                (Some(b']'), ArrayStart | AfterItem) => Outside,
                (None, _) => return Err(self.refuse("the array is never closed")),
                (_, AfterItem) => {
                    return Err(self.refuse("a comma or ] must follow an object in an array"));
                }
                (Some(other), _) => {
                    let found = self.buffer[self.at..].chars().next().unwrap_or(other.into());
                    return Err(self
                        .refuse(&format!("each row is a JSON object, but {found:?} starts none")));
                }
            };
            self.pass(1);
        }
        self.place = if self.place == Outside { Outside } else { AfterItem };
        let (line, (length, constants)) = (self.line, self.find_end()?);
        self.pass(length);
        Ok(Some((line, quote_constants(&self.buffer[self.at - length..self.at], &constants))))
    }

    fn refuse(&self, problem: &str) -> Error {
        at_line(self.line, Error::bad_input(problem))
    }

    fn pass(&mut self, length: usize) {
        let passed = &self.buffer.as_bytes()[self.at..self.at + length];
        let follows_return = |at: usize| {
            at.checked_sub(1).map_or(self.after_return, |before| passed[before] == b'\r')
        };
        let ends = memchr::memchr2_iter(b'\n', b'\r', passed);
        self.line += ends.filter(|&at| passed[at] == b'\r' || !follows_return(at)).count() as u64;
        self.after_return = follows_return(length);
        self.at += length;
    }

    /// The next byte that isn't white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = &self.buffer[self.at..];
            self.pass(
                rest.len() - rest.trim_start_matches([' ', '\t', '\r', '\n', '\u{feff}']).len(),
            );
            if self.at < self.buffer.len() || !self.read_more()? {
                return Ok(self.buffer.as_bytes().get(self.at).copied());
            }
        }
    }

    /// At least doubles what is at hand, so that a long object isn't parsed again and again.
    fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let before = self.buffer.len();
        if before > MAX_ROW_BYTES {
            return Err(at_line(self.line, row_too_long()));
        }
        while self.buffer.len() <= (2 * before).min(MAX_ROW_BYTES) {
            match self.text.read_into(&mut self.buffer) {
                Ok(true) => {}
                Err(error) if self.buffer.len() == before => {
                    return Err(at_line(
                        self.line + self.buffer.matches('\n').count() as u64,
                        error,
                    ));
                }
                _ => break,
            }
        }
        Ok(self.buffer.len() > before)
    }

    /// The length of the object at hand, and where its [`CONSTANTS`] may start.
    fn find_end(&mut self) -> Result<(usize, Vec<usize>)> {
        let mut constants = Vec::new();
        if let Some(length) = flat::length(&self.buffer.as_bytes()[self.at..]) {
            return Ok((length, constants));
        }
        let length = loop {
            constants.clear();
            match scan(&self.buffer.as_bytes()[self.at..], &mut constants) {
                Scan::Closed(length) => return Ok((length, constants)),
                Scan::TooDeep => {
                    return Err(self.refuse(&format!("it nests over {MAX_NESTING} levels deep")));
                }
                Scan::Broken(length) => break length,
                Scan::Open if self.read_more()? => {}
                Scan::Open => break self.buffer.len() - self.at,
            }
        };
        let start = quote_constants(&self.buffer[self.at..][..length], &constants);
        Err(serde_json::from_str::<IgnoredAny>(&start)
            .map_or_else(|error| malformed(self.line, &error), |_| self.refuse("it is malformed")))
    }
}

enum Scan {
    /// After so many bytes.
    Closed(usize),
    /// Within so many bytes it has gone wrong, and its end can't be told.
    Broken(usize),
    Open,
    TooDeep,
}

/// Counts brackets outside strings. Parsing is left to the jobs, which run on all cores.
fn scan(text: &[u8], constants: &mut Vec<usize>) -> Scan {
    let (mut depth, mut bytes) = (0, text.iter().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => loop {
                match bytes.next() {
                    Some((_, b'\\')) => _ = bytes.next(),
                    Some((at, b'\n')) => return Scan::Broken(at),
                    Some((_, b'"')) | None => break,
                    Some(_) => {}
                }
            },
            b'{' if !matches!(text[..at].trim_ascii_end(), [] | [.., b':' | b',' | b'[']) => {
                return Scan::Broken(text[..at].trim_ascii_end().len());
            }
            b'{' | b'[' if depth == MAX_NESTING => return Scan::TooDeep,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Scan::Closed(at + 1),
            b'}' | b']' => depth -= 1,
            b'N' | b'I' => constants.push(at - usize::from(text[..at].ends_with(b"-"))),
            _ => {}
        }
    }
    Scan::Open
}

fn quote_constants<'a>(object: &'a str, starts: &[usize]) -> Cow<'a, str> {
    let (mut quoted, mut copied) = (String::new(), 0);
    for &start in starts {
        if let Some(constant) = CONSTANTS.iter().find(|it| object[start..].starts_with(**it))
            && start >= copied
        {
            quoted += &format!("{}\"{BARE}{constant}\"", &object[copied..start]);
            copied = start + constant.len();
        }
    }
    if copied == 0 { object.into() } else { (quoted + &object[copied..]).into() }
}

/// `line` is where the parsed text starts.
pub fn malformed(line: u64, error: &serde_json::Error) -> Error {
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&message[..], |(problem, _)| problem);
    let below = if error.is_eof() { 0 } else { error.line().saturating_sub(1) as u64 };
    at_line(line + below, Error::bad_input(format!("this isn't one whole JSON object: {problem}")))
}
