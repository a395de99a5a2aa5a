//! Matches the names in files to the table's columns.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, FieldRef};
use ledgerlake_core::schema::TableSchema;

/// The columns so far: the table's, and then those that the files bring.
#[derive(Default)]
pub struct Names {
    /// Each with its field, unless its type is to be inferred.
    columns: Vec<(String, Option<FieldRef>)>,
    exact: HashMap<String, usize>,
    /// `None` where several columns differ only in case or spaces.
    folded: HashMap<String, Option<usize>>,
    table_columns: usize,
    leaves: usize,
}

/// Without the spaces around it, and the byte-order mark that joined files leave.
pub fn tidy(name: &str) -> &str {
    name.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

fn fold(name: &str) -> String {
    tidy(name).to_lowercase()
}

impl Names {
    pub fn of(table: Option<&TableSchema>) -> Self {
        let mut names = Self::default();
        for field in table.iter().flat_map(|table| table.declared().fields()) {
            // One of the type `Null` takes its type from the files, as a new one does.
            names.add(field.name(), Some(field.clone()).filter(|it| !it.data_type().is_null()));
        }
        names.table_columns = names.columns.len();
        names.leaves = table.map_or(0, |table| table.walk().count());
        names
    }

    pub fn add(&mut self, name: &str, field: Option<FieldRef>) -> usize {
        let position = self.columns.len();
        self.columns.push((name.to_owned(), field));
        self.exact.insert(name.to_owned(), position);
        self.folded.entry(fold(name)).and_modify(|one| *one = None).or_insert(Some(position));
        self.leaves += 1;
        position
    }

    /// The column of this name, or else the only one that differs in case or spaces alone.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied().or_else(|| *self.folded.get(&fold(name))?)
    }

    /// The column for each of one file's names. No two get the same, and an exact match comes first.
    pub fn find_all(&self, names: &[&str]) -> Vec<Option<usize>> {
        let mut taken: HashSet<_> =
            names.iter().filter_map(|&name| self.exact.get(name).copied()).collect();
        let find = |&name: &&str| {
            self.exact
                .get(name)
                .copied()
                .or_else(|| self.find(name).filter(|&column| taken.insert(column)))
        };
        names.iter().map(find).collect()
    }

    pub fn name(&self, column: usize) -> &str {
        &self.columns[column].0
    }

    pub fn field(&self, column: usize) -> Option<&FieldRef> {
        self.columns[column].1.as_ref()
    }

    pub fn set_field(&mut self, column: usize, field: FieldRef) {
        self.columns[column].1 = Some(field);
    }

    /// The type of the column that `name` stands for, if it has one yet.
    pub fn known(&self, name: &str) -> Option<&DataType> {
        self.field(self.find(name)?).map(|field| field.data_type())
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn is_in_table(&self, column: usize) -> bool {
        column < self.table_columns
    }

    /// The table's columns that aren't among those `present`, in words.
    pub fn lacking(&self, present: &HashSet<usize>) -> Option<String> {
        let mut absent = (0..self.table_columns).filter(|column| !present.contains(column));
        let first = self.name(absent.next()?);
        Some(match absent.count() {
            0 => format!("it lacks the column {first:?}"),
            more => format!("it lacks the column {first:?} and {more} more"),
        })
    }

    /// About how many arrays a row is spread over.
    pub fn leaves(&self) -> usize {
        self.leaves
    }

    /// The names for a file without a header, which has all the table's columns, if there is one.
    pub fn in_order(&self, width: usize) -> Vec<String> {
        let name = |column: usize| match self.columns.get(column) {
            Some((name, _)) => name.clone(),
            None => format!("column{}", column + 1),
        };
        (0..if self.table_columns > 0 { self.table_columns } else { width }).map(name).collect()
    }
}
