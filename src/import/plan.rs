//! Looks through the files, and decides how each is read and which columns they have.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use ledgerlake_core::schema::TableSchema;

use super::batches::BATCH_ROWS;
use super::columns::Columns;
use super::csv::{self, CsvReader, Layout};
use super::encoding::Text;
use super::input::Input;
use super::names::Names;
use super::observed_schema::ObservedFields;
use super::read_options::ReadOptions;
use super::values::{Findings, Locale, Origin, Profile, Written, check_ambiguities, infer_locale};
use super::{FileFormat, ipc, json, parquet};
use crate::error::{Error, Result};
use crate::runtime::Meter;

/// How many blocks of rows the start of a file has.
const START_BLOCKS: usize = 2;

/// How much of each text file a plan rests on.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Start,
    Whole,
}

pub struct Plan {
    pub schema: Arc<TableSchema>,
    pub columns: Columns,
    /// One for each file.
    pub file_plans: Vec<Arc<FilePlan>>,
    /// What the text has shown, under the columns' names.
    pub seen: ObservedFields,
    /// [`Reach::Whole`] also if every file ended early enough.
    pub reach: Reach,
}

#[derive(Default, PartialEq)]
pub struct FilePlan {
    pub form: Form,
    /// For the values in its path.
    pub path_locale: Locale,
    /// Those that it was found to have.
    pub columns: HashSet<usize>,
}

#[derive(Default, PartialEq)]
pub enum Form {
    #[default]
    Empty,
    Csv(Layout, Locale),
    Json(Locale),
    /// See [`parquet::schema`].
    Parquet(Option<SchemaRef>),
    Arrow,
}

struct Survey<'a> {
    rules: &'a Arc<ReadOptions>,
    reach: Reach,
    meter: Arc<Meter>,
    columns: Columns,
    seen: ObservedFields,
    is_whole: bool,
}

impl Plan {
    pub fn make(
        inputs: &[Input],
        table: Option<Arc<TableSchema>>,
        rules: &Arc<ReadOptions>,
        reach: Reach,
    ) -> Result<Self> {
        let mut survey = Survey {
            rules,
            reach,
            meter: Arc::new(Meter::start("survey", inputs.iter().map(|input| input.size).sum())),
            columns: Columns::new(table, &rules.options)?,
            seen: ObservedFields::default(),
            is_whole: true,
        };
        // Files that have types come first, so that text is read by those.
        let mut files: Vec<_> = inputs.iter().enumerate().collect();
        files.sort_by_key(|(_, input)| {
            matches!(input.format, Some(FileFormat::Csv | FileFormat::Json))
        });
        let mut last = Arc::<FilePlan>::default();
        let mut file_plans = vec![last.clone(); inputs.len()];
        for (file, input) in files {
            let file_plan = survey.file(file, input).map_err(|error| error.within(input))?;
            // Many files alike then share one.
            last = if file_plan == *last { last } else { file_plan.into() };
            file_plans[file] = last.clone();
        }
        let Survey { columns, seen, is_whole, .. } = survey;
        check_ambiguities(&seen, inputs, rules)?;
        Ok(Self {
            schema: columns.schema(&seen).map_err(|error| match inputs {
                [only] => error.within(only),
                _ => error,
            })?,
            columns,
            file_plans,
            seen,
            reach: if is_whole { Reach::Whole } else { Reach::Start },
        })
    }

    pub fn names(&self) -> &Names {
        &self.columns.names
    }

    pub fn reads_like(&self, other: &Self) -> bool {
        self.schema == other.schema && self.file_plans == other.file_plans
    }
}

impl Survey<'_> {
    fn file(&mut self, file: usize, input: &Input) -> Result<FilePlan> {
        let tap = input.tap(&self.meter, false)?;
        let (form, columns) = match input.format {
            None => return Ok(FilePlan::default()),
            Some(FileFormat::Parquet) => {
                let (schema, is_changed) = parquet::schema(input)?;
                (
                    Form::Parquet(is_changed.then(|| schema.clone())),
                    self.typed(file, &schema, is_changed)?,
                )
            }
            Some(FileFormat::Arrow) => {
                (Form::Arrow, self.typed(file, &ipc::read(input, tap.clone())?.0, false)?)
            }
            Some(FileFormat::Csv) => self
                .csv(file, CsvReader::open(input, &tap, None, &self.columns.names, self.rules)?)?,
            Some(FileFormat::Json) => {
                self.json(file, Text::new(input.content(&tap)?, self.rules.encoding))?
            }
        };
        tap.reach(input.size);
        self.columns.files += 1;
        let mut columns = HashSet::from_iter(columns);
        let path_locale = self.path(file, input, &mut columns)?;
        self.check_lacking(&columns)?;
        Ok(FilePlan { form, path_locale, columns })
    }

    fn check_lacking(&self, present: &HashSet<usize>) -> Result<()> {
        let options = &self.rules.options;
        let why = match (self.rules.replaces, options.strict) {
            _ if options.allow_missing_columns => return Ok(()),
            (true, _) => {
                "its rows would replace others with nulls there; --allow-missing-columns lets them"
            }
            (_, true) => "--strict refuses that",
            _ => return Ok(()),
        };
        let lacking = self.columns.names.lacking(present);
        let lacking = lacking.or_else(|| self.columns.lacking_field(&self.seen));
        lacking.map_or(Ok(()), |lacking| Err(Error::bad_input(format!("{lacking}, and {why}"))))
    }

    fn typed(&mut self, file: usize, schema: &Schema, is_wider: bool) -> Result<Vec<usize>> {
        // It refuses a name that appears twice, and a type that no table can hold.
        TableSchema::from_arrow(schema)?;
        let names: Vec<_> = schema.fields().iter().map(|field| &field.name()[..]).collect();
        let columns = self.columns.place(file, &names)?;
        self.columns.add_typed(&columns, schema, is_wider);
        Ok(columns)
    }

    /// Adds to `seen` what each `next` block shows, as far as the survey reaches. Gives how many
    /// there were.
    fn blocks(
        &self,
        seen: &mut ObservedFields,
        mut next: impl FnMut() -> Result<Option<ObservedFields>>,
    ) -> Result<usize> {
        let mut blocks = 0;
        while (self.reach == Reach::Whole || blocks < START_BLOCKS)
            && let Some(block) = next()?
        {
            seen.merge(block)?;
            json::check_key_count(seen.count())?;
            blocks += 1;
        }
        Ok(blocks)
    }

    /// Settles the ways of a file of which so many `blocks` were `seen`, and counts it in.
    fn add_text(
        &mut self,
        origin: Origin,
        blocks: usize,
        columns: &[usize],
        mut seen: ObservedFields,
    ) -> Result<Locale> {
        self.columns.has_text |= blocks > 0;
        self.is_whole &= self.reach == Reach::Whole || blocks < START_BLOCKS;
        let locale = infer_locale(&mut seen, origin, self.rules, &mut Findings::default())?;
        self.seen.merge(self.columns.named(columns, seen)).map(|()| locale)
    }

    fn csv(&mut self, file: usize, mut reader: CsvReader) -> Result<(Form, Vec<usize>)> {
        let columns = self.columns.place(file, &reader.names())?;
        let (sources, width) =
            (csv::sources(&reader, &columns, &self.columns.names), reader.header.len());
        let observe = |block: csv::Block| {
            csv::observe(&block.rows()?, &sources, width, &self.rules.parsing).map(|it| it.seen)
        };
        let mut seen = observe(csv::Block::default())?;
        let blocks = self.blocks(&mut seen, || reader.next_block()?.map(observe).transpose())?;
        let origin =
            Origin { file, cells: Some((reader.layout.dialect.delimiter, reader.layout.width)) };
        Ok((Form::Csv(reader.layout, self.add_text(origin, blocks, &columns, seen)?), columns))
    }

    fn json(&mut self, file: usize, text: Text) -> Result<(Form, Vec<usize>)> {
        let (mut objects, mut seen) = (json::Objects::new(text), ObservedFields::default());
        let observe = |block: json::Block| {
            block.observe(&self.columns.names, &self.rules.parsing).map(|it| it.seen)
        };
        let next = || json::Block::read(&mut objects, BATCH_ROWS)?.map(observe).transpose();
        let blocks = self.blocks(&mut seen, next)?;
        let columns = self.columns.place(file, &seen.names())?;
        Ok((
            Form::Json(self.add_text(Origin { file, cells: None }, blocks, &columns, seen)?),
            columns,
        ))
    }

    /// Adds the columns of the file's path to `own`, unless it has them itself.
    fn path(&mut self, file: usize, input: &Input, own: &mut HashSet<usize>) -> Result<Locale> {
        let (mut seen, mut columns) = (ObservedFields::default(), Vec::new());
        for (key, value) in &input.path_columns {
            let placed = self.columns.place_last(file, key).map_err(|error| {
                error.within("its path gives a column, unless you give --no-path-columns")
            })?;
            if own.insert(placed) {
                let mut profile =
                    Profile::new(self.columns.names.field(placed).map(|field| field.data_type()));
                profile.note_scalar();
                value.iter().for_each(|value| {
                    profile.observe(value, Written::InPath, 0, &self.rules.parsing)
                });
                seen.push(key.clone(), profile.into());
                columns.push(placed);
            }
        }
        self.add_text(Origin { file, cells: None }, 0, &columns, seen)
    }
}
