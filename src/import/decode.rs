//! Reads one file by its recipe. Only what must go in order is done here: turning the
//! pieces into the table's rows is left to jobs, which any core can take.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use ledgerlake_core::schema::{conform, conform_with};

use super::batches::{BATCH_CELLS, Batches, batch_rows};
use super::csv::{self, CsvReader, Layout};
use super::encoding::Text;
use super::input::{Input, Tap};
use super::observed_schema::ObservedFields;
use super::plan::{Form, Plan};
use super::read_options::ReadOptions;
use super::values::{Locale, Parser};
use super::{ipc, json, parquet};
use crate::error::{Error, Result};

/// The files of one append, with all that says how to read them.
pub struct PlannedFiles {
    pub inputs: Arc<[Input]>,
    pub rules: Arc<ReadOptions>,
    pub plan: Plan,
    types: HashMap<String, DataType>,
}

impl PlannedFiles {
    pub fn new(inputs: Arc<[Input]>, rules: Arc<ReadOptions>, plan: Plan) -> Self {
        let fields = plan.schema.written().fields().iter();
        let types = fields.map(|field| (field.name().clone(), field.data_type().clone())).collect();
        Self { inputs, rules, plan, types }
    }

    fn written_type(&self, name: &str) -> Result<DataType> {
        self.types.get(name).cloned().ok_or_else(Input::changed)
    }
}

pub struct Parsed {
    /// In the table's shape.
    pub rows: RecordBatch,
    /// What their text showed.
    pub seen: ObservedFields,
    /// For CSV, the same rows with the file's own columns, and the line of each.
    pub cells: Option<(RecordBatch, Vec<u64>)>,
}

pub type Job = Box<dyn FnOnce() -> Result<Parsed> + Send>;

pub enum Chunk {
    Rows(Job),
    /// With notes on the file.
    End(Vec<String>),
}

pub type Chunks = Box<dyn FnMut() -> Result<Chunk> + Send>;

pub fn open(files: &Arc<PlannedFiles>, file: usize, tap: &Tap) -> Result<Chunks> {
    let input = &files.inputs[file];
    match &files.plan.file_plans[file].form {
        Form::Empty => Ok(Box::new(|| Ok(Chunk::End(Vec::new())))),
        Form::Csv(layout, locale) => open_csv(files, file, tap, *layout, *locale),
        Form::Json(locale) => open_json(files, file, tap, *locale),
        Form::Parquet(changed) => open_typed(
            files,
            file,
            parquet::read(input, tap.clone(), changed.clone(), files.plan.names().leaves())?,
        ),
        Form::Arrow => open_typed(files, file, ipc::read(input, tap.clone())?),
    }
}

fn open_csv(
    files: &Arc<PlannedFiles>,
    file: usize,
    tap: &Tap,
    layout: Layout,
    locale: Locale,
) -> Result<Chunks> {
    let mut reader =
        CsvReader::open(&files.inputs[file], tap, Some(layout), files.plan.names(), &files.rules)?;
    let fitter = Fitter::new(files, file, &reader.names())?;
    let sources = csv::sources(&reader, &fitter.columns, files.plan.names());
    let types: Vec<_> =
        sources.iter().map(|source| files.written_type(&source.name)).collect::<Result<_>>()?;
    let (shared, width) = (Arc::new((fitter, sources, types)), reader.header.len());
    Ok(Box::new(move || {
        let (Some(block), shared) = (reader.next_block()?, shared.clone()) else {
            return Ok(Chunk::End(reader.notices()));
        };
        Ok(Chunk::Rows(Box::new(move || {
            let (fitter, sources, types) = &*shared;
            let (words, schema) = (&fitter.files.rules.parsing, &fitter.files.plan.schema);
            let rows = block.rows()?;
            let observed = csv::observe(&rows, sources, width, words)?;
            let batch = observed.parse(&rows, sources, types, Parser { words, locale })?;
            let place = |row| format!("line {}", block.line(row));
            let rows = fitter.fit(&batch, |rows| conform(rows, schema), place)?;
            let lines = (0..block.len()).map(|row| block.line(row)).collect();
            Ok(Parsed { rows, seen: observed.seen, cells: Some((batch, lines)) })
        })))
    }))
}

fn open_json(files: &Arc<PlannedFiles>, file: usize, tap: &Tap, locale: Locale) -> Result<Chunks> {
    let text = Text::new(files.inputs[file].content(tap)?, files.rules.encoding);
    let (mut objects, files) = (json::Objects::new(text), files.clone());
    let width = files.plan.schema.walk().count().max(files.plan.seen.count());
    Ok(Box::new(move || {
        let (Some(block), files) =
            (json::Block::read(&mut objects, batch_rows(width))?, files.clone())
        else {
            return Ok(Chunk::End(Vec::new()));
        };
        Ok(Chunk::Rows(Box::new(move || {
            let parser = Parser { words: &files.rules.parsing, locale };
            let observed = block.observe(files.plan.names(), parser.words)?;
            // Keys that the plan doesn't know would each take an array as long as the block.
            if observed.seen.count() > width {
                return Err(Input::changed());
            }
            let fitter = Fitter::new(&files, file, &observed.seen.names())?;
            let types =
                fitter.columns.iter().map(|&at| files.written_type(files.plan.names().name(at)));
            let decoded = observed.decode(&types.collect::<Result<Vec<_>>>()?, locale)?;
            let convert = |values: &ArrayRef, to: &DataType| json::convert(values, to, parser);
            let conform = |rows: &RecordBatch| conform_with(rows, &files.plan.schema, &convert);
            let place = |row| format!("line {}", block.line(row));
            let rows = fitter.fit(&decoded, conform, place)?;
            Ok(Parsed { rows, seen: observed.seen, cells: None })
        })))
    }))
}

fn open_typed(
    files: &Arc<PlannedFiles>,
    file: usize,
    (own, mut batches): (SchemaRef, Batches),
) -> Result<Chunks> {
    let names: Vec<_> = own.fields().iter().map(|field| &field.name()[..]).collect();
    let fitter = Arc::new(Fitter::new(files, file, &names)?);
    // A batch may be huge, and the columns that it lacks are filled in.
    let lacking = files.plan.names().len() - fitter.columns.len();
    let most = (BATCH_CELLS * 8 / lacking.max(1)).max(1);
    let (mut left, mut passed) = (RecordBatch::new_empty(own), 0);
    Ok(Box::new(move || {
        while left.num_rows() == 0 {
            match batches()? {
                Some(batch) => left = batch,
                None => return Ok(Chunk::End(Vec::new())),
            }
        }
        let (rows, before, fitter) = (left.num_rows().min(most), passed, fitter.clone());
        let batch = left.slice(0, rows);
        (left, passed) = (left.slice(rows, left.num_rows() - rows), passed + rows);
        Ok(Chunk::Rows(Box::new(move || {
            let conform = |rows: &RecordBatch| conform(rows, &fitter.files.plan.schema);
            let place = |row| format!("row {}", before + row + 1);
            let rows = fitter.fit(&batch, conform, place)?;
            Ok(Parsed { rows, seen: ObservedFields::default(), cells: None })
        })))
    }))
}

/// Gives one file's rows the table's names, and the columns of the file's path.
struct Fitter {
    files: Arc<PlannedFiles>,
    /// For each of the file's own.
    columns: Vec<usize>,
    /// Each with its one value.
    of_path: Vec<(usize, ArrayRef)>,
}

impl Fitter {
    fn new(files: &Arc<PlannedFiles>, file: usize, own: &[&str]) -> Result<Self> {
        let names = files.plan.names();
        let columns: Vec<_> =
            names.find_all(own).into_iter().collect::<Option<_>>().ok_or_else(Input::changed)?;
        let parser =
            Parser { words: &files.rules.parsing, locale: files.plan.file_plans[file].path_locale };
        let mut of_path = Vec::new();
        for (key, value) in &files.inputs[file].path_columns {
            let column = names.find(key).ok_or_else(Input::changed)?;
            if !columns.contains(&column) {
                let parsed =
                    parser.parse(&[value.as_deref()], &files.written_type(names.name(column))?);
                let refuse =
                    |problem| Error::bad_input(format!("column {key:?} of its path: {problem}"));
                of_path.push((column, parsed.map_err(|misfit| refuse(misfit.problem))?));
            }
        }
        Ok(Self { files: files.clone(), columns, of_path })
    }

    /// An error names the `place` of the first row that `conform` refuses.
    fn fit(
        &self,
        batch: &RecordBatch,
        conform: impl Fn(&RecordBatch) -> ledgerlake_core::error::Result<RecordBatch>,
        place: impl Fn(usize) -> String,
    ) -> Result<RecordBatch> {
        let conform = |rows: &RecordBatch| conform(rows).map_err(Error::from);
        let rows = batch.num_rows();
        let (own, names) = (batch.schema_ref().fields().iter(), self.files.plan.names());
        let renamed = |(&column, field): (&usize, &FieldRef)| {
            Field::clone(field).with_name(names.name(column)).with_nullable(true)
        };
        let mut fields: Vec<_> = self.columns.iter().zip(own).map(renamed).collect();
        let mut values = batch.columns().to_vec();
        for (column, value) in &self.of_path {
            fields.push(Field::new(names.name(*column), value.data_type().clone(), true));
            values.push(take(value, &UInt32Array::from_value(0, rows), None)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch =
            RecordBatch::try_new_with_options(Schema::new(fields).into(), values, &options)?;
        conform(&batch).map_err(|error| {
            let first = |rows| conform(&batch.slice(0, rows));
            let counts: Vec<_> = (0..rows).collect();
            match counts.partition_point(|&rows| first(rows).is_ok()) {
                0 => error,
                rows => first(rows).err().unwrap_or(error).within(place(rows - 1)),
            }
        })
    }
}
