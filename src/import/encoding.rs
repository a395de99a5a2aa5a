//! Turns a file's bytes into UTF-8, and never replaces one that it can't read.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::input::unreadable;
use crate::error::{Error, Result};

const CHUNK_BYTES: u64 = 128 << 10;

pub struct Text {
    bytes: Box<dyn Read + Send>,
    raw: Vec<u8>,
    decoder: Decoder,
    has_ended: bool,
    /// The error comes after the text before it, so that the reader can tell its line.
    is_malformed: bool,
}

impl Text {
    /// A byte-order mark goes before the `given` encoding.
    pub fn new(bytes: Box<dyn Read + Send>, given: Option<&'static Encoding>) -> Self {
        let decoder = given.unwrap_or(UTF_8).new_decoder();
        Self { bytes, raw: Vec::new(), decoder, has_ended: false, is_malformed: false }
    }

    /// Adds some text to `text`. False at the end.
    pub fn read_into(&mut self, text: &mut String) -> Result<bool> {
        let before = text.len();
        while text.len() == before {
            if self.is_malformed {
                return Err(Error::bad_input(format!(
                    "the text isn't {} here; mend it, or give its encoding, such as --encoding windows-1252",
                    self.decoder.encoding().name()
                )));
            } else if self.has_ended {
                return Ok(false);
            }
            self.raw.clear();
            let read = (&mut self.bytes).take(CHUNK_BYTES).read_to_end(&mut self.raw);
            self.has_ended = read.map_err(unreadable)? == 0;
            let room = self.decoder.max_utf8_buffer_length_without_replacement(self.raw.len());
            text.reserve(room.unwrap_or(0));
            let (result, _) =
                self.decoder.decode_to_string_without_replacement(&self.raw, text, self.has_ended);
            self.is_malformed = result != DecoderResult::InputEmpty;
        }
        Ok(true)
    }
}
