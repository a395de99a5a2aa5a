//! A table of another format, as a run of versions.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use futures::future::BoxFuture;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::schema::Shape;
use object_store::path::Path;

use crate::error::{Error, Result};
use crate::segment::Positions;

/// Stands in the ledger for the name of a file or a column.
pub type Key = Id;

pub fn key_of(name: &[u8]) -> Key {
    let digest = Digest::of(name);
    Id(std::array::from_fn(|at| digest.0[at]))
}

#[derive(Clone, PartialEq)]
pub struct SourceField {
    pub name: String,
    pub shape: Shape,
    pub nullable: bool,
    pub metadata: BTreeMap<String, String>,
    /// It stays through renames, and tells it from its siblings.
    pub identity: String,
    /// A file has it under this id, if the file has ids, and else under one of these names.
    pub field_id: Option<i32>,
    pub stored_as: Vec<String>,
    pub children: Vec<SourceField>,
}

impl SourceField {
    /// One that is known by its place, as a list's element is.
    pub fn part(name: &str, (shape, children): (Shape, Vec<Self>), nullable: bool) -> Self {
        let (name, metadata, stored_as) = (name.to_owned(), BTreeMap::new(), Vec::new());
        Self {
            identity: name.clone(),
            name,
            shape,
            nullable,
            metadata,
            field_id: None,
            stored_as,
            children,
        }
    }

    pub fn map_of(key: Self, value: Self) -> (Shape, Vec<Self>) {
        let entries = Self::part("key_value", (Shape::Struct, vec![key, value]), false);
        (Shape::Map { sorted: false }, vec![entries])
    }
}

/// Loads the positions of a file's deleted rows. It gives `None` if those are lost.
pub type Deleted = Arc<dyn Fn() -> BoxFuture<'static, Result<Option<Positions>>> + Send + Sync>;

#[derive(Clone)]
pub struct SourceFile {
    pub key: Key,
    pub path: Path,
    /// If the source's metadata says.
    pub rows: Option<u64>,
    /// The values of top-level columns that the file lacks, by their identities.
    pub partition: Vec<(String, ScalarValue)>,
    pub deleted: Option<Deleted>,
}

/// A file that is new or has other deleted rows, or one that goes.
pub enum Change {
    Put(SourceFile),
    Remove(Key),
}

pub struct Version {
    pub format: &'static str,
    pub table: String,
    /// `None` for a table that has had no rows yet.
    pub name: Option<String>,
    pub operation: Option<String>,
    pub time: DateTime<Utc>,
    pub identity: Id,
    pub author: Option<String>,
    pub message: Option<String>,
    pub columns: Arc<[SourceField]>,
    /// Since the version before. `None` if only its [files](Source::files) are known.
    pub changes: Option<Vec<Change>>,
    /// Whether it is no version unless it has other columns than the table.
    pub is_only_columns: bool,
}

pub enum Next {
    Version(Box<Version>),
    /// The first and the last of some that can't be read, and the first one's time if that is known.
    LeftOut([String; 2], Option<DateTime<Utc>>),
}

#[async_trait]
pub trait Source: Send + Sync {
    /// Oldest first, from after the last that was imported.
    async fn next(&mut self) -> Result<Option<Next>>;

    /// All those of the version that it gave last.
    async fn files(&self) -> Result<Vec<SourceFile>>;
}

pub fn replaced(how: &str) -> Error {
    Error::bad_input(format!(
        "the source isn't the table that was imported before: {how}; import it into a new table"
    ))
}

pub fn unsupported(feature: impl std::fmt::Display) -> Error {
    Error::bad_input(format!("it uses {feature}, which can't be imported"))
}
