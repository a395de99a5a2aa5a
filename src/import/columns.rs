//! Puts the schema of an append together, from the table's columns and those of its files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use ledgerlake_core::schema::{TableSchema, decoded_type, is_alike, list_names};

use super::ImportOptions;
use super::names::Names;
use super::observed_schema::{Leaves, ObservedField, ObservedFields};
use crate::error::{Error, Result};

pub struct Columns {
    table: Option<Arc<TableSchema>>,
    may_grow: bool,
    pub names: Names,
    /// Those before this are the table's, or have the types that the user gave.
    fixed: usize,
    /// The first file that has each column, and where in it.
    first_places: HashMap<usize, (usize, usize)>,
    /// How many files say that it has no nulls.
    required: HashMap<usize, usize>,
    /// Other forms of nested columns, which may have more fields.
    variants: Vec<FieldRef>,
    /// How many files have any content.
    pub files: usize,
    /// Whether any text file has a row.
    pub has_text: bool,
}

impl Columns {
    pub fn new(table: Option<Arc<TableSchema>>, options: &ImportOptions) -> Result<Self> {
        let mut names = Names::of(table.as_deref());
        for given in &options.types {
            match names.known(given.name()) {
                None => match names.find(given.name()) {
                    Some(waiting) => {
                        let field = Field::clone(given).with_name(names.name(waiting));
                        names.set_field(waiting, field.into())
                    }
                    None => _ = names.add(given.name(), Some(given.clone())),
                },
                Some(own) if is_alike(given.data_type(), decoded_type(own)) => {}
                Some(own) => {
                    return Err(Error::bad_input(format!(
                        "column {:?} already holds {own}, and --types is for new columns",
                        given.name()
                    )));
                }
            }
        }
        Ok(Self {
            may_grow: table.is_none() || options.add_columns,
            table,
            fixed: names.len(),
            names,
            first_places: HashMap::new(),
            required: HashMap::new(),
            variants: Vec::new(),
            files: 0,
            has_text: false,
        })
    }

    /// The column for each of a file's names, which is new if need be.
    pub fn place(&mut self, file: usize, names: &[&str]) -> Result<Vec<usize>> {
        let found = names.iter().zip(self.names.find_all(names)).enumerate();
        found
            .map(|(position, (name, found))| self.place_at((file, position), name, found))
            .collect()
    }

    /// The same for a name that comes after all of the file's own.
    pub fn place_last(&mut self, file: usize, name: &str) -> Result<usize> {
        self.place_at((file, usize::MAX), name, self.names.find(name))
    }

    fn place_at(
        &mut self,
        place: (usize, usize),
        name: &str,
        found: Option<usize>,
    ) -> Result<usize> {
        let column = found.unwrap_or_else(|| self.names.add(name, None));
        if let Some(table) =
            self.table.as_ref().filter(|_| !self.may_grow && !self.names.is_in_table(column))
        {
            return Err(Error::bad_input(format!(
                "the table has no column {name:?}, only {}; --add-columns adds it",
                list_names(table.columns())
            )));
        }
        let first = self.first_places.entry(column).or_insert(place);
        *first = place.min(*first);
        Ok(column)
    }

    /// The first file that has a column gives its type, unless a later one `is_wider`.
    pub fn add_typed(&mut self, columns: &[usize], schema: &Schema, is_wider: bool) {
        for (&column, field) in columns.iter().zip(schema.fields()) {
            *self.required.entry(column).or_default() += usize::from(!field.is_nullable());
            let field = Arc::new(Field::clone(field).with_name(self.names.name(column)));
            let own = self.names.field(column).map(|own| own.data_type());
            if (column >= self.fixed && is_wider) || own.is_none_or(DataType::is_null) {
                self.names.set_field(column, field);
            } else if field.data_type().is_nested()
                && own != Some(field.data_type())
                && !self.variants.contains(&field)
            {
                self.variants.push(field);
            }
        }
    }

    /// `seen` is in the order of `columns`, and is given their names.
    pub fn named(
        &self,
        columns: &[usize],
        seen: ObservedFields,
    ) -> impl Iterator<Item = (String, ObservedField)> {
        let names = columns.iter().map(|&column| self.names.name(column).to_owned());
        names.zip(seen.into_iter().map(|(_, seen)| seen))
    }

    /// `seen` is what all text has shown, under the columns' names.
    pub fn schema(&self, seen: &ObservedFields) -> Result<Arc<TableSchema>> {
        let mut new = Vec::new();
        for column in (0..self.names.len()).filter(|&column| !self.names.is_in_table(column)) {
            let place = self.first_places.get(&column).ok_or_else(|| {
                Error::bad_input(format!(
                    "no file has the column {:?} that --types names",
                    self.names.name(column)
                ))
            })?;
            new.push((place, self.new_field(column, seen)?));
        }
        new.sort_by_key(|&(place, _)| place);
        let new = Schema::new(new.into_iter().map(|(_, field)| field).collect::<Vec<_>>());
        let fitted = |schema: &TableSchema, more: &Schema| {
            let last_id = schema.walk().map(|column| column.id).max().unwrap_or(0);
            schema.fitted_to(more, self.may_grow, last_id)
        };
        let schema = match &self.table {
            Some(table) => fitted(table, &new)?,
            None if new.fields().is_empty() => return Err(without_rows()),
            None => TableSchema::from_arrow(&new)?,
        };
        let typed = (0..self.fixed).filter_map(|column| self.names.field(column));
        let more = [typed.cloned().collect()].into_iter();
        let more = more.chain(self.variants.iter().map(|field| [field.clone()].into()));
        let mut more =
            more.chain([seen.fields(Leaves::Inferred)]).map(|fields: Fields| Schema::new(fields));
        Ok(more.try_fold(schema, |schema, more| fitted(&schema, &more))?.into())
    }

    /// Like [`Names::lacking`], for a field of a struct.
    pub fn lacking_field(&self, seen: &ObservedFields) -> Option<String> {
        let given = [&self.variants[..], &seen.fields(Leaves::Inferred)].concat();
        let path = crate::ops::lacking_field(&given, self.table.as_ref()?)?;
        Some(format!("it lacks the column {path:?}"))
    }

    fn new_field(&self, column: usize, seen: &ObservedFields) -> Result<Field> {
        let name = self.names.name(column);
        match (self.names.field(column), seen.get(name)) {
            (Some(given), _) if column < self.fixed => Ok(Field::clone(given)),
            (Some(typed), _) => {
                let is_required = self.required.get(&column) == Some(&self.files);
                Ok(Field::clone(typed).with_nullable(!is_required))
            }
            (None, Some(seen)) if self.has_text || !seen.is_empty() => {
                Ok(Field::new(name, seen.data_type(Leaves::Inferred), true))
            }
            (None, _) => Err(without_rows()),
        }
    }
}

fn without_rows() -> Error {
    Error::bad_input(
        "there are no rows to take the columns' types from; give them with --types, or with create",
    )
}
