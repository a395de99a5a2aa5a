//! Looks through the files, and decides how each is read and which columns they have.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};

use super::columns::Columns;
use super::csv::{self, Layout, Sheet};
use super::encoding::Text;
use super::input::Input;
use super::names::Names;
use super::rules::Rules;
use super::seen::Members;
use super::values::{Evidence, Findings, Origin, Ways, Written, check_doubts, settle};
use super::{BATCH_ROWS, FileFormat, ipc, json, parquet};
use crate::error::{Error, Result};
use crate::progress::Meter;
use crate::schema::TableSchema;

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
    pub recipes: Vec<Arc<Recipe>>,
    /// What the text has shown, under the columns' names.
    pub seen: Members,
    /// [`Reach::Whole`] also if every file ended early enough.
    pub reach: Reach,
}

#[derive(Default, PartialEq)]
pub struct Recipe {
    pub form: Form,
    /// For the values in its path.
    pub path_ways: Ways,
    /// Those that it was found to have.
    pub columns: HashSet<usize>,
}

#[derive(Default, PartialEq)]
pub enum Form {
    #[default]
    Empty,
    Csv(Layout, Ways),
    Json(Ways),
    /// See [`parquet::schema`].
    Parquet(Option<SchemaRef>),
    Arrow,
}

struct Survey<'a> {
    rules: &'a Arc<Rules>,
    reach: Reach,
    meter: Arc<Meter>,
    columns: Columns,
    seen: Members,
    is_whole: bool,
}

impl Plan {
    pub fn make(
        inputs: &[Input],
        table: Option<Arc<TableSchema>>,
        rules: &Arc<Rules>,
        reach: Reach,
    ) -> Result<Self> {
        let mut survey = Survey {
            rules,
            reach,
            meter: Arc::new(Meter::start("survey", inputs.iter().map(|input| input.size).sum())),
            columns: Columns::new(table, &rules.options)?,
            seen: Members::default(),
            is_whole: true,
        };
        // Files that have types come first, so that text is read by those.
        let mut files: Vec<_> = inputs.iter().enumerate().collect();
        files.sort_by_key(|(_, input)| {
            matches!(input.format, Some(FileFormat::Csv | FileFormat::Json))
        });
        let mut last = Arc::<Recipe>::default();
        let mut recipes = vec![last.clone(); inputs.len()];
        for (file, input) in files {
            let recipe = survey.file(file, input).map_err(|error| error.within(input))?;
            // Many files alike then share one.
            last = if recipe == *last { last } else { recipe.into() };
            recipes[file] = last.clone();
        }
        let Survey { columns, seen, is_whole, .. } = survey;
        check_doubts(&seen, inputs, rules)?;
        Ok(Self {
            schema: columns.schema(&seen).map_err(|error| match inputs {
                [only] => error.within(only),
                _ => error,
            })?,
            columns,
            recipes,
            seen,
            reach: if is_whole { Reach::Whole } else { Reach::Start },
        })
    }

    pub fn names(&self) -> &Names {
        &self.columns.names
    }

    pub fn reads_like(&self, other: &Self) -> bool {
        self.schema == other.schema && self.recipes == other.recipes
    }
}

impl Survey<'_> {
    fn file(&mut self, file: usize, input: &Input) -> Result<Recipe> {
        let tap = input.tap(&self.meter, false)?;
        let (form, columns) = match input.format {
            None => return Ok(Recipe::default()),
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
            Some(FileFormat::Csv) => {
                self.csv(file, Sheet::open(input, &tap, None, &self.columns.names, self.rules)?)?
            }
            Some(FileFormat::Json) => {
                self.json(file, Text::new(input.content(&tap)?, self.rules.encoding))?
            }
        };
        tap.reach(input.size);
        self.columns.files += 1;
        let mut columns = HashSet::from_iter(columns);
        let path_ways = self.path(file, input, &mut columns)?;
        self.check_lacking(&columns)?;
        Ok(Recipe { form, path_ways, columns })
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
        seen: &mut Members,
        mut next: impl FnMut() -> Result<Option<Members>>,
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
        mut seen: Members,
    ) -> Result<Ways> {
        self.columns.has_text |= blocks > 0;
        self.is_whole &= self.reach == Reach::Whole || blocks < START_BLOCKS;
        let ways = settle(&mut seen, origin, self.rules, &mut Findings::default())?;
        self.seen.merge(self.columns.named(columns, seen)).map(|()| ways)
    }

    fn csv(&mut self, file: usize, mut sheet: Sheet) -> Result<(Form, Vec<usize>)> {
        let columns = self.columns.place(file, &sheet.names())?;
        let (sources, width) =
            (csv::sources(&sheet, &columns, &self.columns.names), sheet.header.len());
        let observe = |block: csv::Block| {
            csv::observe(&block.rows()?, &sources, width, &self.rules.vocabulary).map(|it| it.seen)
        };
        let mut seen = observe(csv::Block::default())?;
        let blocks = self.blocks(&mut seen, || sheet.next_block()?.map(observe).transpose())?;
        let origin =
            Origin { file, cells: Some((sheet.layout.dialect.delimiter, sheet.layout.width)) };
        Ok((Form::Csv(sheet.layout, self.add_text(origin, blocks, &columns, seen)?), columns))
    }

    fn json(&mut self, file: usize, text: Text) -> Result<(Form, Vec<usize>)> {
        let (mut objects, mut seen) = (json::Objects::new(text), Members::default());
        let observe =
            |block: json::Block| block.observe(&self.columns.names, &self.rules.vocabulary);
        let next = || json::Block::read(&mut objects, BATCH_ROWS)?.map(observe).transpose();
        let blocks = self.blocks(&mut seen, next)?;
        let columns = self.columns.place(file, &seen.names())?;
        Ok((
            Form::Json(self.add_text(Origin { file, cells: None }, blocks, &columns, seen)?),
            columns,
        ))
    }

    /// Adds the columns of the file's path to `own`, unless it has them itself.
    fn path(&mut self, file: usize, input: &Input, own: &mut HashSet<usize>) -> Result<Ways> {
        let (mut seen, mut columns) = (Members::default(), Vec::new());
        for (key, value) in &input.path_columns {
            let placed = self.columns.place_last(file, key).map_err(|error| {
                error.within("its path gives a column, unless you give --no-path-columns")
            })?;
            if own.insert(placed) {
                let mut evidence =
                    Evidence::new(self.columns.names.field(placed).map(|field| field.data_type()));
                evidence.note_scalar();
                value.iter().for_each(|value| {
                    evidence.observe(value, Written::InPath, 0, &self.rules.vocabulary)
                });
                seen.push(key.clone(), evidence.into());
                columns.push(placed);
            }
        }
        self.add_text(Origin { file, cells: None }, 0, &columns, seen)
    }
}
