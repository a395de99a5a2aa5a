//! Their names and their meanings.

use arrow::datatypes::DataType;
use ledgerlake_core::event::{CommitInfo, Properties};
use ledgerlake_core::schema::{Column, ColumnId, TableSchema, decoded_type, list_names};

use super::column_list;
use crate::error::{Error, Result};

pub const PRIMARY_KEY: &str = "primary_key";
/// What SQL's `CONSTRAINT name PRIMARY KEY` called it.
pub const PRIMARY_KEY_NAME: &str = "primary_key.name";
/// What comes before the name of a `CHECK` constraint.
pub const CHECK: &str = "constraint.";
pub(super) const CLUSTER_BY: &str = "cluster_by";
pub(super) const BLOOM: &str = "bloom";
pub const PERSONAL: &str = "personal";
/// As its whole value, it stands for every column, also those that come later.
pub const ALL: &str = "all";
pub const MIRROR: &str = "mirror";
const EDITS: &str = "edits";
const REQUIRE: &str = "require";
pub const KNOWN: [&str; 7] = [PRIMARY_KEY, CLUSTER_BY, BLOOM, PERSONAL, MIRROR, EDITS, REQUIRE];

/// What a snapshot's properties say under its schema. A `usize` is a column's position in that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableProperties {
    /// Empty if there is none.
    pub key: Vec<usize>,
    /// The key as a message names it.
    pub key_name: String,
    /// Each name with its condition in SQL.
    pub checks: Vec<(String, String)>,
    pub cluster_by: Vec<usize>,
    /// The columns that `bloom` names, once they have a type.
    pub bloom: Vec<ColumnId>,
    /// A key of one column gets Bloom filters unasked.
    pub bloom_key: Option<ColumnId>,
    /// The columns whose other cells stay provable when one is erased.
    pub personal: Vec<usize>,
    /// Whether edits hide rows by deletion marks, instead of writing segments again.
    pub uses_marks: bool,
}

impl TableProperties {
    /// Refuses a value that has no meaning.
    pub fn of(properties: &Properties, schema: &TableSchema) -> Result<Self> {
        let key = columns(properties, PRIMARY_KEY, schema)?;
        for &at in &key {
            check_key_type(&schema.columns()[at])?;
        }
        let uses_marks = match properties.get(EDITS).map(String::as_str) {
            None => !key.is_empty(),
            Some("mark") => true,
            Some("rewrite") => false,
            Some(_) => return Err(takes(EDITS, "'mark' or 'rewrite'")),
        };
        if properties.get(MIRROR).is_some_and(|format| format != "iceberg") {
            return Err(takes(MIRROR, "'iceberg'"));
        }
        let bloom = columns(properties, BLOOM, schema)?;
        bloom.iter().try_for_each(|&at| check_bloom_type(&schema.columns()[at]))?;
        let filtered = |&at: &usize| {
            let column = &schema.columns()[at];
            column.leaf_type().is_some_and(can_have_bloom).then_some(column.id)
        };
        required(properties)?;
        let check = |(name, sql): (&String, &String)| {
            Some((name.strip_prefix(CHECK)?.to_owned(), sql.clone()))
        };
        let names = column_list::join(key.iter().map(|&at| &schema.columns()[at].name));
        Ok(Self {
            key_name: match properties.get(PRIMARY_KEY_NAME) {
                Some(name) => format!("the primary key {name:?} ({names})"),
                None => format!("the primary key ({names})"),
            },
            checks: properties.iter().filter_map(check).collect(),
            cluster_by: columns(properties, CLUSTER_BY, schema)?,
            personal: match properties.get(PERSONAL).is_some_and(|list| list == ALL) {
                true => (0..schema.columns().len()).collect(),
                false => columns(properties, PERSONAL, schema)?,
            },
            bloom: bloom.iter().filter_map(filtered).collect(),
            bloom_key: key.first().filter(|_| key.len() == 1).and_then(filtered),
            key,
            uses_marks,
        })
    }

    pub fn has_constraints(&self) -> bool {
        !self.key.is_empty() || !self.checks.is_empty()
    }

    /// With only those constraints that `kept`, for the same schema, lacks.
    pub fn constraints_beyond(mut self, kept: &Self) -> Self {
        self.checks.retain(|check| !kept.checks.contains(check));
        if self.key == kept.key {
            self.key.clear();
        }
        self
    }
}

fn takes(name: &str, wanted: &str) -> Error {
    Error::bad_input(format!("the property {name} takes {wanted}"))
}

fn columns(properties: &Properties, property: &str, schema: &TableSchema) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in properties.get(property).into_iter().flat_map(|list| column_list::names(list)) {
        let problem = match schema.declared().fields().find(&name) {
            None => format!("but the table has only {}", list_names(schema.columns())),
            Some((at, _)) if positions.contains(&at) => "and does so twice".to_owned(),
            Some((_, field))
                if property != PERSONAL && decoded_type(field.data_type()).is_nested() =>
            {
                "which holds other columns".to_owned()
            }
            Some((at, _)) => {
                positions.push(at);
                continue;
            }
        };
        return Err(Error::bad_input(format!("{property} names the column {name:?}, {problem}")));
    }
    Ok(positions)
}

/// NaN and the two zeros leave it open which floats are equal.
fn check_key_type(column: &Column) -> Result<()> {
    match column.leaf_type().map(decoded_type) {
        Some(leaf) if leaf.is_floating() || leaf.is_null() => Err(Error::bad_input(format!(
            "the column {:?} has the type {leaf}, so it can't be in a primary key; use an integer, a decimal or text",
            column.name
        ))),
        _ => Ok(()),
    }
}

/// Whether equal values of this type have equal bytes.
pub fn can_have_bloom(data_type: &DataType) -> bool {
    let values = decoded_type(data_type);
    let is_exact_number = values.is_numeric() && !values.is_floating();
    let is_time = values.is_temporal() && !matches!(values, DataType::Interval(_));
    let is_bytes = values.is_binary() || matches!(values, DataType::FixedSizeBinary(_));
    is_exact_number || is_time || values.is_string() || is_bytes
}

/// A column that still waits for its type may be listed.
fn check_bloom_type(column: &Column) -> Result<()> {
    match column.leaf_type().filter(|leaf| !leaf.is_null() && !can_have_bloom(leaf)) {
        None => Ok(()),
        Some(leaf) => Err(Error::bad_input(format!(
            "bloom names the column {:?}, which has the type {leaf}; it takes text, bytes, integers, decimals, dates and times",
            column.name
        ))),
    }
}

/// Whether each commit needs an author, and a message.
fn required(properties: &Properties) -> Result<[bool; 2]> {
    let listed = properties.get(REQUIRE).map(|list| column_list::names(list)).unwrap_or_default();
    let known = ["author", "message"];
    if listed.iter().any(|name| !known.contains(&&name[..])) {
        return Err(takes(REQUIRE, "'author', 'message' or 'author,message'"));
    }
    Ok(known.map(|wanted| listed.iter().any(|name| name == wanted)))
}

/// Refuses a commit that doesn't say who made it, or why, where the table asks for that.
pub fn check_attribution(properties: &Properties, info: &CommitInfo) -> Result<()> {
    let notes = [(&info.author, "an author"), (&info.message, "a message")];
    let lacks = |text: &Option<String>| text.as_ref().is_none_or(|text| text.trim().is_empty());
    let lacking = notes.into_iter().zip(required(properties)?);
    let lacking =
        lacking.filter_map(|((text, what), is_due)| (is_due && lacks(text)).then_some(what));
    match Vec::from_iter(lacking).join(" and ") {
        lacking if lacking.is_empty() => Ok(()),
        lacking => Err(Error::bad_input(format!(
            "the table requires {lacking} for each change; give --author or LEDGERLAKE_AUTHOR, and --message"
        ))),
    }
}
