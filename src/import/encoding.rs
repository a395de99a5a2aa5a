//! Turns a file's bytes into UTF-8, and never replaces one that it can't read.

use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{
    Decoder, DecoderResult, Encoding, ISO_8859_4, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252,
};

use super::input::unreadable;
use crate::error::{Error, Result};

const CHUNK_BYTES: u64 = 128 << 10;

/// By a byte-order mark, or by the zeros that ASCII has in UTF-16.
pub fn declared_encoding(start: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(start).map(|(encoding, _)| encoding).or(match start {
        [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    })
}

pub struct Text {
    bytes: Box<dyn Read + Send>,
    /// Read, and not yet decoded.
    raw: Vec<u8>,
    /// `None` while all is ASCII, which leaves the encoding open.
    decoder: Option<Decoder>,
    given: Option<&'static Encoding>,
    has_begun: bool,
    has_ended: bool,
    /// It comes after the text before it, so that the reader can tell its line.
    problem: Option<String>,
    /// Whether the encoding is Windows-1252 only by the look of the text.
    is_guessed: bool,
}

impl Text {
    pub fn new(bytes: Box<dyn Read + Send>, given: Option<&'static Encoding>) -> Self {
        let (raw, decoder, problem) = (Vec::new(), None, None);
        Self {
            bytes,
            raw,
            decoder,
            given,
            problem,
            has_begun: false,
            has_ended: false,
            is_guessed: false,
        }
    }

    pub fn note(&self) -> Option<String> {
        self.is_guessed.then(|| "it isn't UTF-8, and is read as Windows-1252".to_owned())
    }

    /// Adds some text to `text`. False at the end.
    pub fn read_into(&mut self, text: &mut String) -> Result<bool> {
        let before = text.len();
        while text.len() == before {
            if let Some(problem) = &self.problem {
                return Err(Error::bad_input(problem));
            } else if self.has_ended {
                return Ok(false);
            }
            let read = self.fill().map_err(unreadable)?;
            self.decode(text, read == 0);
        }
        Ok(true)
    }

    fn fill(&mut self) -> io::Result<usize> {
        let read = (&mut self.bytes).take(CHUNK_BYTES).read_to_end(&mut self.raw)?;
        if !std::mem::replace(&mut self.has_begun, true) {
            self.decoder = declared_encoding(&self.raw).or(self.given).map(Encoding::new_decoder);
        }
        Ok(read)
    }

    fn decode(&mut self, text: &mut String, is_end: bool) {
        if self.decoder.is_none() {
            let ascii = Encoding::ascii_valid_up_to(&self.raw);
            // The choice is made on a whole chunk, from the line of the first other byte on.
            let line = memchr::memrchr2(b'\n', b'\r', &self.raw[..ascii]).map_or(0, |end| end + 1);
            let plain = if ascii == self.raw.len() { ascii } else { line };
            if plain > 0 || self.raw.is_empty() {
                text.push_str(str::from_utf8(&self.raw[..plain]).unwrap_or_default());
                self.raw.drain(..plain);
                self.has_ended = is_end && self.raw.is_empty();
                return;
            }
            self.choose();
        }
        let Some(decoder) = &mut self.decoder else {
            return;
        };
        let mixed = self.is_guessed.then(|| first_utf8_line(&self.raw)).flatten();
        let raw = &self.raw[..mixed.unwrap_or(self.raw.len())];
        text.reserve(decoder.max_utf8_buffer_length_without_replacement(raw.len()).unwrap_or(0));
        let (result, _) = decoder.decode_to_string_without_replacement(raw, text, is_end);
        if result != DecoderResult::InputEmpty || mixed.is_some() {
            let name = decoder.encoding().name();
            self.problem = Some(format!("the text isn't {name} here; mend it, or give --encoding"));
        }
        self.raw.clear();
        self.has_ended = is_end;
    }

    /// Text that has any UTF-8 in it is UTF-8, if damaged. Other text is taken for
    /// Windows-1252 only if that gives what the likeliest encoding gives.
    fn choose(&mut self) {
        let is_utf8 = str::from_utf8(&self.raw).map_or_else(
            |error| error.error_len().is_none() && self.raw.len() as u64 >= CHUNK_BYTES,
            |_| true,
        );
        if is_utf8 || first_utf8_line(&self.raw).is_some() {
            self.decoder = Some(UTF_8.new_decoder_without_bom_handling());
            return;
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        let words = without_lone_signs(&self.raw);
        detector.feed(&words, false);
        let likeliest = detector.guess(None, Utf8Detection::Deny);
        let decoded = |encoding: &'static Encoding| encoding.decode_without_bom_handling(&words).0;
        // Nothing saves files as ISO-8859-4 any more, but a few Western words look like it.
        let reads_alike = likeliest == ISO_8859_4 || decoded(likeliest) == decoded(WINDOWS_1252);
        if reads_alike && !has_foreign_word(&words) {
            self.decoder = Some(WINDOWS_1252.new_decoder_without_bom_handling());
            self.is_guessed = true;
        } else {
            let name = likeliest.name().to_lowercase();
            let guess = if reads_alike { String::new() } else { format!(", and may be {name}") };
            self.problem = Some(format!(
                "the text isn't UTF-8{guess}; give its encoding, such as --encoding windows-1252"
            ));
        }
    }
}

/// Where the first line starts that is sound UTF-8 and more than ASCII.
fn first_utf8_line(bytes: &[u8]) -> Option<usize> {
    let mut start = 0;
    for line in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        if !line.is_ascii() && str::from_utf8(line).is_ok() {
            return Some(start);
        }
        start += line.len();
    }
    None
}

/// Runs of letters, and runs of what lies between.
fn runs(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    bytes.chunk_by(move |a, b| is_letter(a) == is_letter(b))
}

/// A byte that stands in no word, such as that of `£5`, is a letter in some other encoding.
fn without_lone_signs(bytes: &[u8]) -> Vec<u8> {
    runs(bytes)
        .flat_map(|run| if matches!(run, [0x80..=0xFF]) { b" " } else { run })
        .copied()
        .collect()
}

/// What the detector misses in short text: a word of accented letters alone is in another script,
/// and `cafŽ` or `Jos‚` comes from an old Mac or from DOS.
fn has_foreign_word(bytes: &[u8]) -> bool {
    let is_odd = |pair: &[u8]| matches!(pair, [b'a'..=b'z', 0x81..=0x84 | 0x86..=0x90] | [b'A'..=b'Z' | b'a'..=b'z', 0x81 | 0x82 | 0x9F]);
    runs(bytes).any(|run| run.len() > 1 && run.iter().all(|&byte| byte >= 0xC0))
        || bytes.windows(2).any(is_odd)
}
