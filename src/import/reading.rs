//! Reads one file by its recipe. Only what must go in order is done here: turning the
//! pieces into the table's rows is left to jobs, which any core can take.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::csv::{self, Layout, Sheet};
use super::encoding::Text;
use super::input::{Input, Tap};
use super::load::Load;
use super::plan::Form;
use super::seen::Members;
use super::values::{Parser, Ways};
use super::{BATCH_CELLS, Batches, batch_rows, ipc, json, parquet};
use crate::error::{Error, Result};
use crate::schema::{conform, conform_with};

pub struct Parsed {
    /// In the table's shape.
    pub rows: RecordBatch,
    /// What their text showed.
    pub seen: Members,
    /// For CSV, the same rows with the file's own columns, and the line of each.
    pub cells: Option<(RecordBatch, Vec<u64>)>,
}

pub type Job = Box<dyn FnOnce() -> Result<Parsed> + Send>;

pub enum Step {
    Rows(Job),
    /// With notes on the file.
    End(Vec<String>),
}

pub type Steps = Box<dyn FnMut() -> Result<Step> + Send>;

pub fn open(load: &Arc<Load>, file: usize, tap: &Tap) -> Result<Steps> {
    let input = &load.inputs[file];
    match &load.plan.recipes[file].form {
        Form::Empty => Ok(Box::new(|| Ok(Step::End(Vec::new())))),
        Form::Csv(layout, ways) => open_csv(load, file, tap, *layout, *ways),
        Form::Json(ways) => open_json(load, file, tap, *ways),
        Form::Parquet(changed) => open_typed(
            load,
            file,
            parquet::read(input, tap.clone(), changed.clone(), load.plan.names().leaves())?,
        ),
        Form::Arrow => open_typed(load, file, ipc::read(input, tap.clone())?),
    }
}

fn open_csv(load: &Arc<Load>, file: usize, tap: &Tap, layout: Layout, ways: Ways) -> Result<Steps> {
    let mut sheet =
        Sheet::open(&load.inputs[file], tap, Some(layout), load.plan.names(), &load.rules)?;
    let fitter = Fitter::new(load, file, &sheet.names())?;
    let sources = csv::sources(&sheet, &fitter.columns, load.plan.names());
    let types: Vec<_> =
        sources.iter().map(|source| load.written_type(&source.name)).collect::<Result<_>>()?;
    let (shared, width) = (Arc::new((fitter, sources, types)), sheet.header.len());
    Ok(Box::new(move || {
        let (Some(block), shared) = (sheet.next_block()?, shared.clone()) else {
            return Ok(Step::End(sheet.notes()));
        };
        Ok(Step::Rows(Box::new(move || {
            let (fitter, sources, types) = &*shared;
            let (words, schema) = (&fitter.load.rules.vocabulary, &fitter.load.plan.schema);
            let rows = block.rows()?;
            let observed = csv::observe(&rows, sources, width, words)?;
            let batch = observed.parse(&rows, sources, types, Parser { words, ways })?;
            let place = |row| format!("line {}", block.line(row));
            let rows = fitter.fit(&batch, |rows| conform(rows, schema), place)?;
            let lines = (0..block.len()).map(|row| block.line(row)).collect();
            Ok(Parsed { rows, seen: observed.seen, cells: Some((batch, lines)) })
        })))
    }))
}

fn open_json(load: &Arc<Load>, file: usize, tap: &Tap, ways: Ways) -> Result<Steps> {
    let text = Text::new(load.inputs[file].content(tap)?, load.rules.encoding);
    let (mut objects, load) = (json::Objects::new(text), load.clone());
    let width = load.plan.schema.walk().count().max(load.plan.seen.count());
    Ok(Box::new(move || {
        let (Some(block), load) =
            (json::Block::read(&mut objects, batch_rows(width))?, load.clone())
        else {
            return Ok(Step::End(Vec::new()));
        };
        Ok(Step::Rows(Box::new(move || {
            let parser = Parser { words: &load.rules.vocabulary, ways };
            let seen = block.observe(load.plan.names(), parser.words)?;
            // Keys that the plan doesn't know would each take an array as long as the block.
            if seen.count() > width {
                return Err(Input::changed());
            }
            let fitter = Fitter::new(&load, file, &seen.names())?;
            let convert = |values: &ArrayRef, to: &DataType| json::convert(values, to, parser);
            let conform = |rows: &RecordBatch| conform_with(rows, &load.plan.schema, &convert);
            let place = |row| format!("line {}", block.line(row));
            let rows = fitter.fit(&block.decode(&seen)?, conform, place)?;
            Ok(Parsed { rows, seen, cells: None })
        })))
    }))
}

fn open_typed(
    load: &Arc<Load>,
    file: usize,
    (own, mut batches): (SchemaRef, Batches),
) -> Result<Steps> {
    let names: Vec<_> = own.fields().iter().map(|field| &field.name()[..]).collect();
    let fitter = Arc::new(Fitter::new(load, file, &names)?);
    // A batch may be huge, and the columns that it lacks are filled in.
    let lacking = load.plan.names().len() - fitter.columns.len();
    let most = (BATCH_CELLS * 8 / lacking.max(1)).max(1);
    let (mut left, mut passed) = (RecordBatch::new_empty(own), 0);
    Ok(Box::new(move || {
        while left.num_rows() == 0 {
            match batches()? {
                Some(batch) => left = batch,
                None => return Ok(Step::End(Vec::new())),
            }
        }
        let (rows, before, fitter) = (left.num_rows().min(most), passed, fitter.clone());
        let batch = left.slice(0, rows);
        (left, passed) = (left.slice(rows, left.num_rows() - rows), passed + rows);
        Ok(Step::Rows(Box::new(move || {
            let conform = |rows: &RecordBatch| conform(rows, &fitter.load.plan.schema);
            let place = |row| format!("row {}", before + row + 1);
            let rows = fitter.fit(&batch, conform, place)?;
            Ok(Parsed { rows, seen: Members::default(), cells: None })
        })))
    }))
}

/// Gives one file's rows the table's names, and the columns of the file's path.
struct Fitter {
    load: Arc<Load>,
    /// For each of the file's own.
    columns: Vec<usize>,
    /// Each with its one value.
    of_path: Vec<(usize, ArrayRef)>,
}

impl Fitter {
    fn new(load: &Arc<Load>, file: usize, own: &[&str]) -> Result<Self> {
        let names = load.plan.names();
        let columns: Vec<_> =
            names.find_all(own).into_iter().collect::<Option<_>>().ok_or_else(Input::changed)?;
        let parser =
            Parser { words: &load.rules.vocabulary, ways: load.plan.recipes[file].path_ways };
        let mut of_path = Vec::new();
        for (key, value) in &load.inputs[file].path_columns {
            let column = names.find(key).ok_or_else(Input::changed)?;
            if !columns.contains(&column) {
                let parsed =
                    parser.parse(&[value.as_deref()], &load.written_type(names.name(column))?);
                let refuse =
                    |problem| Error::bad_input(format!("column {key:?} of its path: {problem}"));
                of_path.push((column, parsed.map_err(|misfit| refuse(misfit.problem))?));
            }
        }
        Ok(Self { load: load.clone(), columns, of_path })
    }

    /// An error names the `place` of the first row that `conform` refuses.
    fn fit(
        &self,
        batch: &RecordBatch,
        conform: impl Fn(&RecordBatch) -> Result<RecordBatch>,
        place: impl Fn(usize) -> String,
    ) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let (own, names) = (batch.schema_ref().fields().iter(), self.load.plan.names());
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
