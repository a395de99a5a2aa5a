//! Tells a file's compression and format from its first bytes and its name.

use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;

use encoding_rs::{Encoding, UTF_8};

use crate::error::{Error, Result};

/// A kind of file that can be appended. Each may be compressed with gzip or zstd.
///
/// [`ImportOptions`](crate::ImportOptions) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum FileFormat {
    /// Rows of text, with a comma, a semicolon, a tab or a bar between their cells.
    Csv,
    /// JSON objects, one after another as in JSON Lines, or in an array.
    Json,
    /// Apache Parquet.
    Parquet,
    /// Arrow IPC, as a file (Feather 2) or as a stream.
    Arrow,
}

impl FromStr for FileFormat {
    type Err = Error;

    /// From a name or a file extension, such as `csv`, `tsv`, `jsonl`, `parquet` or `arrow`.
    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "csv" | "tsv" | "tab" | "psv" => Ok(Self::Csv),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "parquet" | "parq" | "pq" => Ok(Self::Parquet),
            "arrow" | "arrows" | "feather" | "ipc" => Ok(Self::Arrow),
            _ => Err(Error::bad_input(format!(
                "{name:?} is no input format; use csv, json, parquet or arrow"
            ))),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0x1F, 0x8B, ..] => Self::Gzip,
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }

    pub fn undo(self, bytes: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::None => Box::new(bytes),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
            Self::Zstd => Box::new(zstd::Decoder::new(bytes)?),
        })
    }
}

/// In lower case, and past that of any compression.
pub fn extension(path: &Path) -> Option<String> {
    let last = path.extension()?.to_string_lossy().to_ascii_lowercase();
    match &*last {
        "gz" | "gzip" | "zst" | "zstd" => extension(path.file_stem()?.as_ref()),
        _ => Some(last),
    }
}

/// `start` is already decompressed. `given` and `encoding` are what the user said.
pub fn sniff(
    extension: Option<&str>,
    start: &[u8],
    given: Option<FileFormat>,
    encoding: Option<&'static Encoding>,
) -> Result<FileFormat> {
    if let Some(advice) = foreign(extension, start) {
        return Err(Error::bad_input(advice));
    }
    let by_name = extension.and_then(|extension| extension.parse().ok());
    // It follows a byte-order mark, if there is one.
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(start);
    let is_control = |c: &char| c.is_ascii_control() && !"\t\r\n\x1b".contains(*c);
    let controls = text.chars().filter(is_control).count();
    let is_binary = controls > 3 && controls > text.len() / 32;
    let opening: String = text.chars().filter(|c| !c.is_whitespace()).take(9).collect();
    let opens = |marks: &[&str]| marks.iter().any(|mark| opening.to_lowercase().starts_with(mark));
    match (given, start, by_name) {
        (Some(given), ..) => Ok(given),
        (_, [b'P', b'A', b'R', b'1', ..], _) if controls > 0 => Ok(FileFormat::Parquet),
        (_, [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xFF, 0xFF, 0xFF, 0xFF, ..], _) => {
            Ok(FileFormat::Arrow)
        }
        // A stream without continuation markers: the padded length of its schema's message, and
        // where the root of that message lies.
        (_, [length, _, _, 0, 8 | 12 | 16 | 20 | 24, 0, 0, 0, ..], _) if length % 4 == 0 => {
            Ok(FileFormat::Arrow)
        }
        (.., Some(named @ (FileFormat::Parquet | FileFormat::Arrow))) => Ok(named),
        _ if is_binary => Err(Error::bad_input(
            "it is neither text, Parquet nor Arrow; for text in UTF-16 without a byte-order mark, \
             give --encoding utf-16le or utf-16be",
        )),
        _ if opens(&["<?xml", "<html", "<!doctype", "<table"]) => {
            Err(Error::bad_input("it is XML or a web page; save its table as CSV"))
        }
        _ if opens(&["```"]) => {
            Err(Error::bad_input("it starts with a code fence; remove the ``` lines"))
        }
        _ if opens(&["{\"", "[{\""]) => Ok(FileFormat::Json),
        (.., Some(named)) => Ok(named),
        _ if opens(&["{", "[{", "[]"]) => Ok(FileFormat::Json),
        _ => Ok(FileFormat::Csv),
    }
}

/// What to do with a file that is known, but can't be read.
fn foreign(extension: Option<&str>, start: &[u8]) -> Option<&'static str> {
    const WORKBOOK: &str = "it is a workbook, whose cells can show other values than they hold; \
        save the sheet as CSV UTF-8 (File, Save As), look it over, and append that";
    let has = |name: &[u8]| memchr::memmem::find(start, name).is_some();
    let is_named_so = matches!(extension, Some("xlsx" | "xlsm" | "xlsb" | "ods" | "numbers"));
    Some(match start {
        [0xD0, 0xCF, 0x11, 0xE0, ..] => WORKBOOK,
        [b'P', b'K', 3, 4, ..] if is_named_so || has(b"[Content_Types].xml") || has(b"xl/") => {
            WORKBOOK
        }
        [b'P', b'K', 3, 4, ..] => "it is a zip archive; unpack it, and append the files in it",
        _ if start.get(257..263).is_some_and(|mark| mark == b"ustar\0") || has(b"ustar  \0") => {
            "it is a tar archive; unpack it, and append the files in it"
        }
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            "bzip2 isn't read; pipe it through bzcat, and append -"
        }
        [0xFD, b'7', b'z', b'X', b'Z', ..] => "xz isn't read; pipe it through xzcat, and append -",
        _ => return None,
    })
}
