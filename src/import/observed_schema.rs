//! What text files have shown of each column, nested as the values are.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};

use super::values::Profile;
use crate::error::{Error, Result};

#[derive(Clone)]
pub enum ObservedField {
    /// Single values, or so far only nulls.
    Values(Box<Profile>),
    List(Box<ObservedField>),
    Struct(ObservedFields),
    /// The values of objects that the table holds as a map.
    Map(Box<ObservedField>),
}

/// Columns or fields, in the order in which they first appeared.
#[derive(Clone, Default)]
pub struct ObservedFields {
    all: Vec<(String, ObservedField)>,
    positions: HashMap<String, usize>,
}

/// Which types single values get.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaves {
    Inferred,
    AsText,
}

pub fn mixed() -> Error {
    Error::bad_input("objects, lists and single values can't share a column")
}

impl From<Profile> for ObservedField {
    fn from(profile: Profile) -> Self {
        Self::Values(profile.into())
    }
}

impl ObservedField {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Values(profile) if profile.is_empty())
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

    fn leaves<'a>(&'a self, name: String, leaves: &mut Vec<(String, &'a Profile)>) {
        match self {
            Self::Values(profile) => leaves.push((name, profile)),
            Self::List(inner) | Self::Map(inner) => inner.leaves(name, leaves),
            Self::Struct(members) => members
                .all
                .iter()
                .for_each(|(field, seen)| seen.leaves(format!("{name}.{field}"), leaves)),
        }
    }

    fn for_each_leaf(&mut self, visit: &mut impl FnMut(&mut Profile)) {
        match self {
            Self::Values(profile) => visit(profile),
            Self::List(inner) | Self::Map(inner) => inner.for_each_leaf(visit),
            Self::Struct(members) => members.for_each_leaf(visit),
        }
    }

    /// How many columns it makes, itself included.
    fn count(&self) -> usize {
        match self {
            Self::Values(_) => 1,
            Self::List(inner) | Self::Map(inner) => 1 + inner.count(),
            Self::Struct(members) => 1 + members.count(),
        }
    }

    pub fn data_type(&self, leaves: Leaves) -> DataType {
        match self {
            Self::Values(profile) if leaves == Leaves::Inferred => profile.data_type(),
            Self::Values(profile) if profile.is_empty() => DataType::Null,
            Self::Values(_) => DataType::Utf8,
            Self::List(item) => DataType::new_list(item.data_type(leaves), true),
            // Parquet has no struct without fields.
            Self::Struct(members) if members.all.is_empty() && leaves == Leaves::Inferred => {
                DataType::Null
            }
            Self::Struct(members) => DataType::Struct(members.fields(leaves)),
            Self::Map(value) => {
                let pair = vec![
                    Field::new("key", DataType::Utf8, false),
                    Field::new("value", value.data_type(leaves), true),
                ];
                DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
        }
    }
}

impl ObservedFields {
    /// For a name that is new. Gives its position.
    pub fn push(&mut self, name: String, seen: ObservedField) -> usize {
        self.positions.insert(name.clone(), self.all.len());
        self.all.push((name, seen));
        self.all.len() - 1
    }

    pub fn get(&self, name: &str) -> Option<&ObservedField> {
        self.positions.get(name).map(|&position| &self.all[position].1)
    }

    /// Where the member of this name stands. Objects mostly have their keys in one order, so
    /// the `likely` place is tried first.
    pub fn position(&self, name: &str, likely: usize) -> Option<usize> {
        let is_there = self.all.get(likely).is_some_and(|(own, _)| own == name);
        if is_there { Some(likely) } else { self.positions.get(name).copied() }
    }

    pub fn at(&mut self, position: usize) -> &mut ObservedField {
        &mut self.all[position].1
    }

    pub fn names(&self) -> Vec<&str> {
        self.all.iter().map(|(name, _)| &name[..]).collect()
    }

    pub fn merge(
        &mut self,
        later: impl IntoIterator<Item = (String, ObservedField)>,
    ) -> Result<()> {
        for (name, seen) in later {
            match self.positions.get(&name) {
                Some(&own) => self.all[own]
                    .1
                    .merge(seen)
                    .map_err(|error| error.within(format_args!("{name:?}")))?,
                None => _ = self.push(name, seen),
            }
        }
        Ok(())
    }

    /// The dotted names of the objects that have only been `{}`.
    pub fn empty_objects(&self) -> Vec<String> {
        let within = |(name, seen): &(String, ObservedField)| {
            let mut seen = seen;
            while let ObservedField::List(inner) | ObservedField::Map(inner) = seen {
                seen = inner;
            }
            match seen {
                ObservedField::Struct(members) if members.all.is_empty() => vec![name.clone()],
                ObservedField::Struct(members) => {
                    members.empty_objects().iter().map(|field| format!("{name}.{field}")).collect()
                }
                _ => Vec::new(),
            }
        };
        self.all.iter().flat_map(within).collect()
    }

    /// The columns of single values, each with its dotted name.
    pub fn leaves(&self) -> Vec<(String, &Profile)> {
        let mut leaves = Vec::new();
        self.all.iter().for_each(|(name, seen)| seen.leaves(name.clone(), &mut leaves));
        leaves
    }

    pub fn for_each_leaf(&mut self, visit: &mut impl FnMut(&mut Profile)) {
        self.all.iter_mut().for_each(|(_, seen)| seen.for_each_leaf(visit));
    }

    /// How many columns they make, nested ones included.
    pub fn count(&self) -> usize {
        self.all.iter().map(|(_, seen)| seen.count()).sum()
    }

    pub fn fields(&self, leaves: Leaves) -> Fields {
        self.all.iter().map(|(name, seen)| Field::new(name, seen.data_type(leaves), true)).collect()
    }
}

impl IntoIterator for ObservedFields {
    type Item = (String, ObservedField);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.all.into_iter()
    }
}
