//! The names in a bundle. They follow from its receipt, so no path is ever taken from a file.

use std::collections::HashSet;

use datafusion::common::TableReference;
use ledgerlake_core::digest::Digest;

use crate::error::Result;
use crate::output::Format;
use crate::sql::receipt::{Receipt, ReceiptTable};

pub const QUERY: &str = "query.sql";
pub const RECEIPT: &str = "receipt.json";
pub const ANCHORS: &str = "anchors";
pub const EXPORTS: &str = "exports";

pub fn result_name(format: Format) -> String {
    format!("result.{}", format.extension())
}

/// One table of a bundle.
pub struct Part<'a> {
    pub table: &'a ReceiptTable,
    /// Without quotes or a schema.
    pub name: String,
    /// Safe as a file's name on any system.
    stem: String,
    /// Those that the query read, each once.
    pub snapshots: Vec<Digest>,
}

impl Part<'_> {
    pub fn anchor(&self) -> String {
        format!("{ANCHORS}/{}.anchor", self.stem)
    }

    /// Each snapshot with the folder of its export.
    pub fn exports(&self) -> impl Iterator<Item = (Digest, String)> {
        self.snapshots.iter().enumerate().map(|(at, &snapshot)| match at {
            0 => (snapshot, format!("{EXPORTS}/{}", self.stem)),
            _ => (snapshot, format!("{EXPORTS}/{}.{}", self.stem, at + 1)),
        })
    }
}

/// A table that has two names in the query has its points under the first.
pub fn parts(receipt: &Receipt) -> Result<Vec<Part<'_>>> {
    let (mut parts, mut stems) = (Vec::<Part>::new(), HashSet::new());
    for table in &receipt.tables {
        let mut seen = HashSet::new();
        let points = receipt.points.iter().filter(|point| point.table == table.name);
        let snapshots =
            Vec::from_iter(points.map(|it| it.snapshot_id).filter(|&it| seen.insert(it)));
        if snapshots.is_empty() {
            continue;
        }
        let name = TableReference::parse_str(&table.name).table().to_owned();
        let safe = |c: char| {
            if c.is_ascii_alphanumeric() || c == '-' { c.to_ascii_lowercase() } else { '_' }
        };
        let mut stem = String::from_iter(name.chars().take(100).map(safe));
        while stem.is_empty() || !stems.insert(stem.clone()) {
            stem += &format!("_{}", parts.len() + 1);
        }
        parts.push(Part { table, name, stem, snapshots });
    }
    let has_part =
        |table: &ReceiptTable| parts.iter().any(|it| it.table.anchor.agrees_with(&table.anchor));
    match receipt.tables.iter().find(|table| !has_part(table)) {
        None if !parts.is_empty() => Ok(parts),
        other => Err(crate::error::Error::bad_input(format!(
            "a bundle holds the versions that its query reads, and this one reads no version of {}; make a receipt instead",
            other.map_or("a table", |table| &table.name)
        ))),
    }
}
