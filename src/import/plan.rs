//! Looks through the files, and decides how each is read and which columns they have.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};

use super::columns::Columns;
use super::csv::{self, Layout, Sheet};
use super::encoding::Text;
use super::input::Input;
use super::names::Names;
use super::notes::Notes;
use super::options::Rules;
use super::seen::Members;
use super::values::{Evidence, Habit, Ways, Written, settle};
use super::{FileFormat, ipc, json, parquet};
use crate::error::Result;
use crate::progress::Meter;
use crate::schema::TableSchema;

/// How much of each CSV file a plan rests on. Any other file is surveyed whole.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Start,
    Whole,
}

pub struct Plan {
    pub schema: Arc<TableSchema>,
    pub names: Names,
    /// One for each file.
    pub recipes: Vec<Recipe>,
    /// What the text has shown, under the columns' names.
    pub seen: Members,
    /// Except those on CSV files, which come as they are read.
    pub notes: Notes,
    /// [`Reach::Whole`] also if every file ended early enough.
    pub reach: Reach,
}

#[derive(Clone, Default, PartialEq)]
pub struct Recipe {
    pub form: Form,
    /// For the values in its path.
    pub path_ways: Ways,
}

#[derive(Clone, Default, PartialEq)]
pub enum Form {
    #[default]
    Empty,
    Csv(Layout, Ways),
    /// With the file's own nesting, and text for each single value.
    Json(SchemaRef, Ways),
    /// See [`parquet::schema`].
    Parquet(Option<SchemaRef>),
    Arrow,
}

struct Survey<'a> {
    rules: &'a Arc<Rules>,
    reach: Reach,
    meter: Arc<Meter>,
    columns: Columns,
    notes: Notes,
    has_text: bool,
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
            notes: Notes::default(),
            has_text: false,
            is_whole: true,
        };
        // Files that have types come first, so that text is read by those.
        let mut files: Vec<_> = inputs.iter().enumerate().collect();
        files.sort_by_key(|(_, input)| {
            matches!(input.format, Some(FileFormat::Csv | FileFormat::Json))
        });
        let (mut recipes, mut last) = (vec![Recipe::default(); inputs.len()], Recipe::default());
        for (file, input) in files {
            let recipe = survey.file(file, input).map_err(|error| error.within(input))?;
            // Many files alike then share one schema.
            last = if recipe == last { last } else { recipe };
            recipes[file] = last.clone();
        }
        let Survey { columns, notes, has_text, is_whole, .. } = survey;
        let schema =
            columns.schema(inputs.iter().filter(|input| input.format.is_some()).count(), has_text);
        Ok(Self {
            schema: schema.map_err(|error| match inputs {
                [only] => error.within(only),
                _ => error,
            })?,
            names: columns.names,
            recipes,
            seen: columns.seen,
            notes,
            reach: if is_whole { Reach::Whole } else { Reach::Start },
        })
    }

    pub fn reads_like(&self, other: &Self) -> bool {
        self.schema == other.schema && self.recipes == other.recipes
    }
}

impl Survey<'_> {
    fn file(&mut self, file: usize, input: &Input) -> Result<Recipe> {
        let (tap, mut notes) = (input.tap(&self.meter, false)?, Vec::new());
        let (form, mut columns) = match input.format {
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
                self.json(file, Text::new(input.content(&tap)?, self.rules.encoding), &mut notes)?
            }
        };
        tap.reach(input.size);
        let path_ways = self.path(file, input, &mut columns)?;
        let (names, present) = (&self.columns.names, HashSet::<usize>::from_iter(columns));
        let mut absent = (0..names.len())
            .filter(|column| names.is_in_table(*column) && !present.contains(column));
        if let Some(first) = absent.next() {
            let more = Some(absent.count())
                .filter(|&more| more > 0)
                .map(|more| format!(" and {more} more"));
            notes.push(format!(
                "it lacks the column {:?}{}, so its rows get nulls there",
                names.name(first),
                more.unwrap_or_default()
            ));
        }
        self.notes.add(input, notes);
        Ok(Recipe { form, path_ways })
    }

    fn typed(&mut self, file: usize, schema: &Schema, is_wider: bool) -> Result<Vec<usize>> {
        // It refuses a name that appears twice, and a type that no table can hold.
        TableSchema::from_arrow(schema)?;
        let names: Vec<_> = schema.fields().iter().map(|field| &field.name()[..]).collect();
        let columns = self.columns.place(file, &names)?;
        self.columns.add_typed(&columns, schema, is_wider);
        Ok(columns)
    }

    fn csv(&mut self, file: usize, mut sheet: Sheet) -> Result<(Form, Vec<usize>)> {
        let columns = self.columns.place(file, &sheet.names())?;
        let (sources, words) =
            (csv::sources(&sheet, &columns, &self.columns.names), &self.rules.vocabulary);
        let width = sheet.header.len();
        let observe = |block: &csv::Block| {
            csv::observe(&block.rows()?, &sources, width, words).map(|found| found.seen)
        };
        let (mut seen, mut blocks) = (observe(&csv::Block::default())?, 0);
        while let Some(block) = sheet.next_block()? {
            (blocks, self.has_text) = (blocks + 1, true);
            seen.merge(observe(&block)?)?;
            if self.reach == Reach::Start && blocks == 2 {
                self.is_whole = false;
                break;
            }
        }
        let ways = conclude(&mut seen, sheet.layout.habit(), self.rules, &mut Vec::new())?;
        self.columns.add_text(&columns, seen.into_iter().map(|(_, seen)| seen))?;
        Ok((Form::Csv(sheet.layout, ways), columns))
    }

    fn json(
        &mut self,
        file: usize,
        text: Text,
        notes: &mut Vec<String>,
    ) -> Result<(Form, Vec<usize>)> {
        let mut objects = json::Objects::new(text);
        let (mut seen, rows) =
            json::observe(&mut objects, &self.columns.names, &self.rules.vocabulary)?;
        self.has_text |= rows > 0;
        notes.extend(objects.text.note());
        let columns = self.columns.place(file, &seen.names())?;
        let as_text =
            |evidence: &Evidence| if evidence.is_empty() { DataType::Null } else { DataType::Utf8 };
        let as_text = Arc::new(Schema::new(seen.fields(as_text)));
        let ways = conclude(&mut seen, Habit::Plain, self.rules, notes)?;
        self.columns.add_text(&columns, seen.into_iter().map(|(_, seen)| seen))?;
        Ok((Form::Json(as_text, ways), columns))
    }

    /// Adds the columns of the file's path to `own`, unless it has them itself.
    fn path(&mut self, file: usize, input: &Input, own: &mut Vec<usize>) -> Result<Ways> {
        let (mut seen, mut columns) = (Members::default(), Vec::new());
        for (key, value) in &input.path_columns {
            let placed = self.columns.place_last(file, key).map_err(|error| {
                error.within("its path gives a column, unless you give --no-path-columns")
            })?;
            if !own.contains(&placed) {
                let mut evidence =
                    Evidence::new(self.columns.names.field(placed).map(|field| field.data_type()));
                evidence.note_value();
                value.iter().for_each(|value| {
                    evidence.observe(value, Written::InPath, 0, &self.rules.vocabulary)
                });
                seen.push(key.clone(), evidence.into());
                own.push(placed);
                columns.push(placed);
            }
        }
        let ways = conclude(&mut seen, Habit::Plain, self.rules, &mut Vec::new())?;
        self.columns.add_text(&columns, seen.into_iter().map(|(_, seen)| seen)).map(|()| ways)
    }
}

/// Settles one file's ways, and takes its values in them.
pub fn conclude(
    seen: &mut Members,
    habit: Habit,
    rules: &Rules,
    notes: &mut Vec<String>,
) -> Result<Ways> {
    let ways = settle(&seen.leaves(), habit, &rules.options, notes)?;
    seen.fix(ways);
    let surprises =
        seen.leaves().into_iter().filter_map(|(name, evidence)| Some((name, evidence.surprise()?)));
    notes.extend(surprises.map(|(name, surprise)| format!("column {name:?} {surprise}")));
    Ok(ways)
}
