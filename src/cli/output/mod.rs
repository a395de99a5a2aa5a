//! Where results go, and in which format.

pub mod columns;
pub mod commits;
mod formats;
mod sink;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::datatypes::SchemaRef;
use ledgerlake::output::{self, Encoder};
pub use ledgerlake::output::{cell_texts, unique_names};

pub use formats::{Format, format_parser};
pub use sink::{remove_unfinished, will_replace};

use crate::failure::{Failure, Outcome};
use crate::terminal::escape::{Palette, harmless_lines, is_harmful};
use sink::Sink;

/// The last one given counts.
const FORMULA_FLAGS: [&str; 2] = ["escape_formulas", "no_escape_formulas"];

#[derive(clap::Args)]
pub struct OutputArgs {
    /// How to write the result [default: by the name of --output, or else for people]
    #[arg(long, value_parser = format_parser(false))]
    pub format: Option<Format>,
    /// Write the result to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// In CSV, put ' before text that a spreadsheet would run as a formula [default]
    #[arg(long, hide_short_help = true, overrides_with_all = FORMULA_FLAGS)]
    escape_formulas: bool,
    /// Write CSV with text exactly as it is stored
    #[arg(long, overrides_with_all = FORMULA_FLAGS)]
    no_escape_formulas: bool,
}

pub struct Output {
    /// `None` is for people.
    format: Option<Format>,
    escapes_formulas: bool,
    is_continued: bool,
    has_results: bool,
    sink: Sink,
}

fn format_of(extension: &str) -> Outcome<Option<Format>> {
    let unknown = || Failure::Usage(format!("no format is called .{extension}; give --format"));
    let format = output::Format::of_extension(extension).ok_or_else(unknown)?;
    let mut all = Format::value_variants().iter().copied();
    Ok(all.find(|it| it.of_rows() == format).filter(|&it| it != Format::Table))
}

fn sink(path: Option<&Path>) -> Outcome<Sink> {
    path.filter(|path| *path != Path::new("-")).map_or(Ok(Sink::Stdout), |path| {
        let failure =
            |error: io::Error| format!("can't write {}: {}", path.display(), error.kind());
        Sink::at(path).map_err(|error| Failure::Other(failure(error)))
    })
}

impl OutputArgs {
    pub fn escapes_formulas(&self) -> bool {
        self.escape_formulas || !self.no_escape_formulas
    }

    /// Call this before the work, so that an unwritable path doesn't fail after a commit.
    pub fn open(&self) -> Outcome<Output> {
        let extension = self.output.as_deref().and_then(Path::extension);
        let format = match (self.format, extension) {
            (None, Some(extension)) => format_of(&extension.to_string_lossy())?,
            (format, _) => format,
        };
        let sink = sink(self.output.as_deref())?;
        if matches!(format, Some(Format::Parquet | Format::Arrow)) && sink.is_terminal() {
            return Err(Failure::Usage(
                "that format isn't text; give --output FILE, or a pipe".to_owned(),
            ));
        }
        Ok(Output {
            format,
            escapes_formulas: self.escapes_formulas(),
            is_continued: false,
            has_results: false,
            sink,
        })
    }
}

impl Output {
    pub fn for_people() -> Self {
        Self {
            format: None,
            escapes_formulas: true,
            is_continued: false,
            has_results: false,
            sink: Sink::Stdout,
        }
    }

    /// For [`write_text`](Self::write_text), whatever the file is called.
    pub fn of_text(path: Option<&Path>) -> Outcome<Self> {
        Ok(Self { sink: sink(path)?, ..Self::for_people() })
    }

    /// Writes bytes that a program will read back, as the whole output.
    pub fn write_bytes(mut self, bytes: &[u8]) -> Outcome {
        self.write_exact(bytes).and_then(|()| self.close())
    }

    /// Writes text that a program will read back, as the whole output.
    pub fn write_text(self, text: &dyn Display) -> Outcome {
        self.write_bytes(text.to_string().as_bytes())
    }

    pub fn shares_place_with(&self, other: &Self) -> bool {
        let is_device = |output: &Self| matches!(output.sink, Sink::Device(_));
        self.file() == other.file() && !is_device(self) && !is_device(other)
    }

    pub fn format(&self) -> Option<Format> {
        self.format
    }

    /// The format of its rows, and whether formulas are escaped.
    pub fn encoding(&self) -> (output::Format, bool) {
        (self.format.unwrap_or(Format::Table).of_rows(), self.escapes_formulas)
    }

    pub fn has_results(&self) -> bool {
        self.has_results
    }

    pub fn is_for_people(&self) -> bool {
        matches!(self.format, None | Some(Format::Table))
    }

    /// The file that the output will become.
    pub fn file(&self) -> Option<&Path> {
        match &self.sink {
            Sink::File(staged) => Some(&staged.path),
            _ => None,
        }
    }

    pub fn palette(&self) -> Palette {
        if matches!(self.sink, Sink::Stdout) { Palette::of_stdout() } else { Palette::PLAIN }
    }

    /// False for formats in which a second result would spoil the first.
    pub fn takes_many_results(&self) -> bool {
        !matches!(self.format, Some(Format::Json | Format::Parquet | Format::Arrow))
    }

    /// Whether the next results go on from the last, so that CSV needs no new header.
    pub fn set_continued(&mut self, is_continued: bool) {
        self.is_continued = is_continued;
    }

    pub fn begin(&mut self, schema: SchemaRef) -> Outcome<ResultWriter<'_>> {
        let (format, escapes_formulas) = self.encoding();
        let mut encoder = Encoder::new(format, &schema, escapes_formulas)?;
        if self.is_continued {
            encoder.skip_header();
        }
        self.has_results = true;
        Ok(ResultWriter { encoder, output: self })
    }

    /// Writes `rows` as the whole output.
    pub fn list(mut self, rows: &RecordBatch) -> Outcome {
        let mut result = self.begin(rows.schema())?;
        result.write(rows)?;
        result.finish()?;
        self.close()
    }

    /// Writes `words` for a person, or `rows` for a program, as the whole output.
    pub fn say_or_list(self, words: &str, rows: &RecordBatch) -> Outcome {
        if self.is_for_people() { self.write_all([harmless_lines(words)]) } else { self.list(rows) }
    }

    /// Writes text that is already harmless as the whole output.
    pub fn write_all(mut self, pieces: impl IntoIterator<Item = String>) -> Outcome {
        pieces.into_iter().try_for_each(|piece| self.sink.write(piece.as_bytes()))?;
        self.close()
    }

    pub fn close(self) -> Outcome {
        Ok(self.sink.close()?)
    }

    /// Control characters stay, except on a terminal. JSON's escapes serve for both there.
    pub fn write_exact(&mut self, bytes: &[u8]) -> Outcome {
        if !self.sink.is_terminal() {
            return Ok(self.sink.write(bytes)?);
        }
        let spell = |c| {
            if c != '\n' && is_harmful(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
        };
        let text: String = String::from_utf8_lossy(bytes).chars().map(spell).collect();
        Ok(self.sink.write(text.as_bytes())?)
    }
}

pub struct ResultWriter<'a> {
    encoder: Encoder,
    output: &'a mut Output,
}

impl ResultWriter<'_> {
    pub fn write(&mut self, batch: &RecordBatch) -> Outcome {
        self.output.write_exact(&self.encoder.encode(batch)?)
    }

    pub fn finish(self) -> Outcome {
        self.output.write_exact(&self.encoder.finish()?)
    }
}

/// Writes words to standard output.
pub fn say(words: &str) -> Outcome {
    Ok(io::stdout().write_all(harmless_lines(words).as_bytes())?)
}
