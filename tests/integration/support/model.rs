//! What a snapshot holds, in plain values that know nothing of files or events.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ledgerlake::SchemaChange;
use ledgerlake::arrow::array::{Array, ArrayRef, Int64Array, ListArray, RecordBatch, StructArray};
use ledgerlake::arrow::buffer::OffsetBuffer;
use ledgerlake::arrow::compute::cast;
use ledgerlake::arrow::datatypes::{DataType, Field};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};

/// Each is wider than the one before.
const TYPES: [DataType; 4] =
    [DataType::Int8, DataType::Int16, DataType::Int64, DataType::Decimal128(25, 2)];
/// Few, so that names are swapped and used again.
const NAMES: [&str; 3] = ["a", "b", "c"];
/// At the top, in the struct `s`, or in the list of structs `l`.
const PLACES: [Option<&str>; 3] = [None, Some("s"), Some("l")];

#[derive(Clone, Debug)]
pub struct Column {
    /// Never used for another column.
    key: u64,
    place: Option<&'static str>,
    name: &'static str,
    width: usize,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub id: i64,
    values: HashMap<u64, i64>,
}

#[derive(Clone, Debug)]
pub struct Contents {
    columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// The events whose rows a sort may have mixed with others, or an update has changed.
    pub blurred: HashSet<u64>,
}

impl Row {
    /// The event that added it.
    pub fn origin(&self) -> u64 {
        self.id as u64 / 10
    }
}

impl Column {
    fn path(&self) -> Vec<String> {
        self.place.into_iter().chain([self.name]).map(str::to_owned).collect()
    }
}

impl Contents {
    pub fn new() -> Self {
        let column = |(key, place)| Column { key, place, name: "a", width: 0 };
        Self {
            columns: (0..).zip(PLACES).map(column).collect(),
            rows: Vec::new(),
            blurred: HashSet::new(),
        }
    }

    /// Adds a few rows, and returns them.
    pub fn append(&mut self, rng: &mut StdRng, first_id: i64) -> RecordBatch {
        let (start, near) = (self.rows.len(), rng.random_range(0..4) * 30);
        for id in first_id..first_id + rng.random_range(1..4) {
            let value = |column: &Column| {
                let scale = if column.width > 0 { 10 } else { 1 };
                rng.random_bool(0.9).then(|| (column.key, (near + rng.random_range(0..30)) * scale))
            };
            self.rows.push(Row { id, values: self.columns.iter().filter_map(value).collect() });
        }
        self.batch().slice(start, self.rows.len() - start)
    }

    /// Makes one change to the columns, and returns it.
    pub fn alter(&mut self, rng: &mut StdRng) -> SchemaChange {
        loop {
            let (at, name) = (rng.random_range(0..self.columns.len()), *NAMES.choose(rng).unwrap());
            let column = self.columns[at].clone();
            let siblings: Vec<_> =
                self.columns.iter().filter(|other| other.place == column.place).collect();
            let is_free = siblings.iter().all(|other| other.name != name);
            match rng.random_range(0..4) {
                0 if is_free => {
                    let added = Column { key: rng.random(), name, width: 0, ..column };
                    self.columns.push(added.clone());
                    return SchemaChange::add(added.path(), TYPES[0].clone());
                }
                1 if siblings.len() > 1 => {
                    return SchemaChange::drop(self.columns.remove(at).path());
                }
                2 if is_free => {
                    self.columns[at].name = name;
                    return SchemaChange::rename(column.path(), name);
                }
                3 if column.width + 1 < TYPES.len() => {
                    self.columns[at].width += 1;
                    return SchemaChange::widen(column.path(), TYPES[column.width + 1].clone());
                }
                _ => {}
            }
        }
    }

    /// Gives a top-level column one value in the rows with these ids, and returns that in SQL.
    pub fn set(&mut self, rng: &mut StdRng, ids: &[String]) -> String {
        let column =
            self.columns.iter().filter(|column| column.place.is_none()).choose(rng).unwrap();
        let value = rng.random_range(0..100);
        for row in self.rows.iter_mut().filter(|row| ids.contains(&row.id.to_string())) {
            row.values.insert(column.key, value);
            self.blurred.insert(row.origin());
        }
        format!("{} = {value}", column.name)
    }

    /// These rows under the columns of `other`, each as wide as a column can be.
    pub fn under(&self, other: &Self) -> RecordBatch {
        let mut seen = Self { columns: other.columns.clone(), ..self.clone() };
        seen.columns.iter_mut().for_each(|column| column.width = TYPES.len() - 1);
        for row in &mut seen.rows {
            row.values.retain(|key, _| self.columns.iter().any(|column| column.key == *key));
        }
        seen.batch()
    }

    pub fn batch(&self) -> RecordBatch {
        let arrays = |place| {
            self.columns.iter().filter(move |column| column.place == place).map(|column| {
                let values: Int64Array =
                    self.rows.iter().map(|row| row.values.get(&column.key).copied()).collect();
                (column.name, cast(&values, &TYPES[column.width]).unwrap(), true)
            })
        };
        let structs = |place| {
            Arc::new(StructArray::from(
                RecordBatch::try_from_iter_with_nullable(arrays(Some(place))).unwrap(),
            ))
        };
        let item = Arc::new(Field::new_list_field(structs("l").data_type().clone(), true));
        let list = ListArray::new(
            item,
            OffsetBuffer::from_lengths(vec![1; self.rows.len()]),
            structs("l"),
            None,
        );
        let ids: ArrayRef =
            Arc::new(Int64Array::from_iter_values(self.rows.iter().map(|row| row.id)));
        let fixed = [("id", ids, true), ("s", structs("s"), true), ("l", Arc::new(list), true)];
        RecordBatch::try_from_iter_with_nullable(fixed.into_iter().chain(arrays(None))).unwrap()
    }

    /// A filter in SQL under these names, and the ids that pass it, in order.
    pub fn filter(&self, rng: &mut StdRng) -> (String, Vec<String>) {
        let column = self.columns.choose(rng).unwrap();
        let operand = match column.place {
            Some("l") => format!("(l[1])['{}']", column.name),
            _ => column.path().join("."),
        };
        let limit = *[30, 60, 90, 300, 900].choose(rng).unwrap();
        let (condition, passes): (_, fn(Option<i64>, i64) -> bool) = match rng.random_range(0..3) {
            0 => (format!("< {limit}"), |value, limit| value.is_some_and(|value| value < limit)),
            1 => (format!(">= {limit}"), |value, limit| value.is_some_and(|value| value >= limit)),
            _ => ("IS NULL".to_owned(), |value, _| value.is_none()),
        };
        let mut ids: Vec<_> = self
            .rows
            .iter()
            .filter(|row| passes(row.values.get(&column.key).copied(), limit))
            .map(|row| row.id)
            .collect();
        ids.sort_unstable();
        (format!("{operand} {condition}"), ids.iter().map(i64::to_string).collect())
    }
}
