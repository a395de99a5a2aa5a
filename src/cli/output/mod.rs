//! Where results go, and in which format.

mod formats;
mod json;
mod text;

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::ValueEnum;
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use ledgerlake::datafusion::common::DFSchema;
use tempfile::NamedTempFile;

use crate::failure::{Failure, Outcome};
use formats::Encoder;
use text::harmless;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    /// With a header row
    Csv,
    /// An array of objects
    Json,
    /// An object on each line
    Jsonl,
    Parquet,
    /// An Arrow IPC stream
    Arrow,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// How to write the result [default: by the name of --output, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the result to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub struct Output {
    format: Format,
    sink: Sink,
}

enum Sink {
    Stream(Box<dyn Write + Send>),
    /// Gets its name only when it is complete.
    File(NamedTempFile, PathBuf),
}

impl OutputArgs {
    /// Call this before the work, so that an unwritable path doesn't fail after a commit.
    pub fn open(&self) -> Outcome<Output> {
        let by_name = || Format::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok();
        let sink = match self.output.as_deref().filter(|path| *path != Path::new("-")) {
            None => Sink::Stream(Box::new(io::stdout())),
            Some(path) => open_file(path).map_err(|error| {
                Failure::Other(format!("can't write {}: {}", path.display(), error.kind()))
            })?,
        };
        Ok(Output { format: self.format.or_else(by_name).unwrap_or(Format::Table), sink })
    }
}

fn open_file(path: &Path) -> io::Result<Sink> {
    // A rename would replace a device, a pipe or a link instead of writing to it.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Ok(Sink::Stream(Box::new(std::fs::File::create(path)?)));
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let staged = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(&path), |name| std::fs::File::create_new(name))?;
    if let Ok(replaced) = path.metadata() {
        staged.as_file().set_permissions(replaced.permissions())?;
    }
    Ok(Sink::File(staged, path))
}

impl Output {
    pub fn for_people() -> Self {
        Self { format: Format::Table, sink: Sink::Stream(Box::new(io::stdout())) }
    }

    pub fn is_for_people(&self) -> bool {
        self.format == Format::Table
    }

    /// False for formats in which a second result would spoil the first.
    pub fn takes_many_results(&self) -> bool {
        !matches!(self.format, Format::Json | Format::Parquet | Format::Arrow)
    }

    pub fn begin(&mut self, schema: SchemaRef) -> Outcome<ResultWriter<'_>> {
        Ok(ResultWriter {
            encoder: Encoder::new(self.format, &schema)?,
            schema,
            sink: self.writer(),
        })
    }

    /// Writes `rows` as the whole output.
    pub fn list(mut self, rows: &RecordBatch) -> Outcome {
        let mut result = self.begin(rows.schema())?;
        result.write(rows)?;
        result.finish()?;
        self.close()
    }

    /// Writes `words` for a person, or `rows` for a program, as the whole output.
    pub fn say_or_list(mut self, words: &str, rows: &RecordBatch) -> Outcome {
        if !self.is_for_people() {
            return self.list(rows);
        }
        write_lines(self.writer(), words)?;
        self.close()
    }

    pub fn close(self) -> Outcome {
        if let Sink::File(staged, path) = self.sink {
            staged.persist(path).map_err(io::Error::from)?;
        }
        Ok(())
    }

    fn writer(&mut self) -> &mut (dyn Write + Send) {
        match &mut self.sink {
            Sink::Stream(stream) => stream,
            Sink::File(staged, _) => staged,
        }
    }
}

pub struct ResultWriter<'a> {
    encoder: Encoder,
    schema: SchemaRef,
    sink: &'a mut (dyn Write + Send),
}

impl ResultWriter<'_> {
    pub fn write(&mut self, batch: &RecordBatch) -> Outcome {
        let renamed = RecordBatch::try_new(self.schema.clone(), batch.columns().to_vec())?;
        Ok(self.sink.write_all(&self.encoder.encode(&renamed)?)?)
    }

    pub fn finish(self) -> Outcome {
        self.sink.write_all(&self.encoder.finish(&self.schema)?)?;
        Ok(self.sink.flush()?)
    }
}

/// The result's schema, with `a.id` and `b.id` where a join gives `id` twice.
/// A JSON object or a Parquet file would otherwise lose one of them.
pub fn unique_names(planned: &DFSchema, result: &Schema) -> SchemaRef {
    let mut seen = HashSet::new();
    let repeated: HashSet<_> = result
        .fields()
        .iter()
        .map(|field| field.name())
        .filter(|&name| !seen.insert(name))
        .collect();
    let fields =
        result.fields().iter().zip(planned.iter()).map(|(field, (table, _))| match table {
            Some(table) if repeated.contains(field.name()) => {
                Field::clone(field).with_name(format!("{table}.{}", field.name()))
            }
            _ => Field::clone(field),
        });
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

fn write_lines(mut sink: impl Write, words: &str) -> io::Result<()> {
    words.split('\n').try_for_each(|line| writeln!(sink, "{}", harmless(line)))
}

/// Writes words to standard output.
pub fn say(words: &str) -> Outcome {
    Ok(write_lines(io::stdout(), words)?)
}

/// Writes words to standard error. If that fails, there is nowhere left to say so.
pub fn note(words: &str) {
    let _ = write_lines(io::stderr(), words);
}
