//! Cuts JSON text into its rows: objects one after another, or in an array.

use serde::de::IgnoredAny;

use crate::error::{Error, Result};
use crate::import::encoding::Text;
use crate::import::{MAX_ROW_BYTES, at_line, row_too_long};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    ArrayStart,
    AfterItem,
    AfterComma,
}

pub struct Objects {
    pub text: Text,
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

    /// The next object's text, and the line where it starts.
    pub fn next(&mut self) -> Result<Option<(u64, &str)>> {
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
        let (line, length) = (self.line, self.object_length()?);
        self.pass(length);
        Ok(Some((line, &self.buffer[self.at - length..self.at])))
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

    fn object_length(&mut self) -> Result<usize> {
        loop {
            let mut values = serde_json::Deserializer::from_str(&self.buffer[self.at..])
                .into_iter::<IgnoredAny>();
            let Some(Err(error)) = values.next() else {
                return Ok(values.byte_offset());
            };
            // A number that the buffer cuts off is called invalid, and not unfinished.
            let last_line = self.buffer[self.at..].rsplit('\n').next().unwrap_or_default();
            let may_be_cut = error.is_eof() || error.column() >= last_line.len();
            if !(may_be_cut && self.read_more()?) {
                return Err(malformed(self.line, &error));
            }
        }
    }
}

/// `line` is where the parsed text starts.
pub fn malformed(line: u64, error: &serde_json::Error) -> Error {
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&message[..], |(problem, _)| problem);
    let is_value = matches!(problem, "expected value" | "invalid number");
    let hint = if is_value { " (NaN and Infinity must be in quotes)" } else { "" };
    let below = if error.is_eof() { 0 } else { error.line().saturating_sub(1) as u64 };
    at_line(
        line + below,
        Error::bad_input(format!("this isn't one whole JSON object: {problem}{hint}")),
    )
}
