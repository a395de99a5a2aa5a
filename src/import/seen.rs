//! What text files have shown of each column, nested as the values are.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};

use super::values::{Evidence, Ways};
use crate::error::{Error, Result};

#[derive(Clone)]
pub enum Seen {
    /// Single values, or so far only nulls.
    Values(Box<Evidence>),
    List(Box<Seen>),
    Struct(Members),
    /// The values of objects that the table holds as a map.
    Map(Box<Seen>),
}

/// Columns or fields, in the order in which they first appeared.
#[derive(Clone, Default)]
pub struct Members {
    all: Vec<(String, Seen)>,
    positions: HashMap<String, usize>,
}

pub fn mixed() -> Error {
    Error::bad_input("objects, lists and single values can't share a column")
}

impl From<Evidence> for Seen {
    fn from(evidence: Evidence) -> Self {
        Self::Values(evidence.into())
    }
}

impl Seen {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Values(evidence) if evidence.is_empty())
    }

    pub fn merge(&mut self, later: Self) -> Result<()> {
        match (self, later) {
            (Self::Values(own), Self::Values(later)) => own.merge(*later),
            (Self::List(own), Self::List(later)) | (Self::Map(own), Self::Map(later)) => {
                own.merge(*later)?
            }
            (Self::Struct(own), Self::Struct(later)) => own.merge(later)?,
            (own, later) if own.is_empty() => *own = later,
            (_, later) if later.is_empty() => {}
            _ => return Err(mixed()),
        }
        Ok(())
    }

    fn leaves<'a>(&'a self, name: String, leaves: &mut Vec<(String, &'a Evidence)>) {
        match self {
            Self::Values(evidence) => leaves.push((name, evidence)),
            Self::List(inner) | Self::Map(inner) => inner.leaves(name, leaves),
            Self::Struct(members) => members
                .all
                .iter()
                .for_each(|(field, seen)| seen.leaves(format!("{name}.{field}"), leaves)),
        }
    }

    fn fix(&mut self, ways: Ways) {
        match self {
            Self::Values(evidence) => evidence.fix(ways),
            Self::List(inner) | Self::Map(inner) => inner.fix(ways),
            Self::Struct(members) => members.fix(ways),
        }
    }

    /// The same nesting, with the type that `leaf` gives for single values.
    pub fn data_type(&self, leaf: fn(&Evidence) -> DataType) -> DataType {
        match self {
            Self::Values(evidence) => leaf(evidence),
            Self::List(item) => DataType::new_list(item.data_type(leaf), true),
            Self::Struct(members) => DataType::Struct(members.fields(leaf)),
            Self::Map(value) => {
                let pair = vec![
                    Field::new("key", DataType::Utf8, false),
                    Field::new("value", value.data_type(leaf), true),
                ];
                DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
        }
    }
}

impl Members {
    /// For a name that is new.
    pub fn push(&mut self, name: String, seen: Seen) -> &mut Seen {
        self.positions.insert(name.clone(), self.all.len());
        self.all.push((name, seen));
        let last = self.all.len() - 1;
        &mut self.all[last].1
    }

    pub fn get(&self, name: &str) -> Option<&Seen> {
        self.positions.get(name).map(|&position| &self.all[position].1)
    }

    pub fn get_or_push(&mut self, name: &str, new: impl FnOnce() -> Seen) -> &mut Seen {
        match self.positions.get(name) {
            Some(&position) => &mut self.all[position].1,
            None => self.push(name.to_owned(), new()),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.all.iter().map(|(name, _)| &name[..]).collect()
    }

    pub fn merge(&mut self, later: impl IntoIterator<Item = (String, Seen)>) -> Result<()> {
        for (name, seen) in later {
            match self.positions.get(&name) {
                Some(&own) => self.all[own]
                    .1
                    .merge(seen)
                    .map_err(|error| error.within(format_args!("{name:?}")))?,
                None => drop(self.push(name, seen)),
            }
        }
        Ok(())
    }

    /// The columns of single values, each with its dotted name.
    pub fn leaves(&self) -> Vec<(String, &Evidence)> {
        let mut leaves = Vec::new();
        self.all.iter().for_each(|(name, seen)| seen.leaves(name.clone(), &mut leaves));
        leaves
    }

    /// See [`Evidence::fix`].
    pub fn fix(&mut self, ways: Ways) {
        self.all.iter_mut().for_each(|(_, seen)| seen.fix(ways));
    }

    pub fn fields(&self, leaf: fn(&Evidence) -> DataType) -> Fields {
        self.all.iter().map(|(name, seen)| Field::new(name, seen.data_type(leaf), true)).collect()
    }
}

impl IntoIterator for Members {
    type Item = (String, Seen);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.all.into_iter()
    }
}
