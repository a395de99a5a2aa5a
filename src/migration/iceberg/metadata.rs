//! An Iceberg table's metadata file, and how it names other files.

use std::collections::HashMap;
use std::io::Read;

use object_store::path::Path;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::error::{Error, Result};
use crate::migration::source::unsupported;
use crate::store::Foreign;

const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    format_version: u8,
    pub table_uuid: Option<String>,
    pub location: String,
    pub last_updated_ms: i64,
    #[serde(default)]
    schemas: Vec<Value>,
    /// Format 1 may have only this.
    schema: Option<Value>,
    pub current_schema_id: Option<i64>,
    #[serde(default)]
    partition_specs: Vec<Spec>,
    partition_spec: Option<Vec<PartitionField>>,
    #[serde(default)]
    pub properties: HashMap<String, String>,
    pub current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub snapshots: Vec<Snapshot>,
    #[serde(default)]
    pub snapshot_log: Vec<Logged>,
    #[serde(default)]
    pub refs: HashMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Spec {
    spec_id: i64,
    fields: Vec<PartitionField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    pub source_id: Option<i64>,
    pub transform: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    pub timestamp_ms: i64,
    pub schema_id: Option<i64>,
    pub manifest_list: Option<String>,
    #[serde(default)]
    pub summary: HashMap<String, Value>,
}

/// From then on, the snapshot was current.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Logged {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

/// Where a table's files are now, wherever its metadata says that the table is.
#[derive(Clone)]
pub struct Paths {
    pub place: Foreign,
    /// As the metadata has it, and the folder that holds `metadata`.
    moved: Option<(String, Path)>,
}

/// Such as 7 for `v7.metadata.json` or `00007-….metadata.json`.
fn version_of(name: &str) -> Option<u64> {
    let name = name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".metadata.json")?;
    name.trim_start_matches('v').split(['-', '.']).next()?.parse().ok()
}

/// The file that was given, or the one with the highest version.
async fn find(place: &Foreign, is_file: bool) -> Result<Option<Path>> {
    let given = place.path_of(&place.url)?;
    if is_file {
        return Ok(given.as_ref().contains(".metadata.json").then_some(given));
    }
    let files = place.list(&given.join("metadata")).await?.into_iter().map(|file| file.location);
    let mut files =
        Vec::from_iter(files.filter_map(|path| Some((version_of(path.filename()?)?, path))));
    files.sort();
    match &files[..] {
        [.., (before, other), (version, path)] if before == version => {
            Err(Error::bad_input(format!(
                "both {other} and {path} could be the source's newest metadata; give the file that its catalog names"
            )))
        }
        _ => Ok(files.pop().map(|it| it.1)),
    }
}

impl Metadata {
    /// `None` if there is no such table.
    pub async fn read(place: &Foreign, is_file: bool) -> Result<Option<(Self, Paths)>> {
        let Some(path) = find(place, is_file).await? else {
            return Ok(None);
        };
        let Some(mut text) = place.get(&path).await? else {
            return Ok(None);
        };
        let damaged =
            |error: &dyn std::fmt::Display| Error::bad_input(format!("{path} is damaged: {error}"));
        if path.filename().is_some_and(|name| name.contains(".gz")) {
            let mut plain = Vec::new();
            flate2::read::GzDecoder::new(&text[..])
                .take(MAX_BYTES)
                .read_to_end(&mut plain)
                .map_err(|it| damaged(&it))?;
            text = plain.into();
        }
        let metadata: Self = serde_json::from_slice(&text).map_err(|it| damaged(&it))?;
        if metadata.format_version > 3 {
            return Err(unsupported(format_args!("Iceberg's format {}", metadata.format_version))
                .within("the source"));
        }
        let folder =
            path.parent().filter(|it| it.filename() == Some("metadata")).and_then(|it| it.parent());
        let moved = folder.map(|it| (format!("{}/", metadata.location.trim_end_matches('/')), it));
        Ok(Some((metadata, Paths { place: place.clone(), moved })))
    }

    /// The current one if there is no `id`.
    pub fn schema(&self, id: Option<i64>) -> Result<&Value> {
        let id = id.or(self.current_schema_id);
        let listed = self.schemas.iter().find(|it| it["schema-id"].as_i64() == id);
        listed
            .or(self.schema.as_ref())
            .ok_or_else(|| Error::bad_input("its schema is missing from the metadata"))
    }

    pub fn partition_fields(&self, spec: i64) -> &[PartitionField] {
        let listed = self.partition_specs.iter().find(|it| it.spec_id == spec).map(|it| &it.fields);
        listed.or(self.partition_spec.as_ref()).map_or(&[], Vec::as_slice)
    }
}

impl Paths {
    /// Iceberg's locations look like URLs, but nothing in them is escaped.
    pub fn of(&self, location: &str) -> Result<Path> {
        let inside = self
            .moved
            .as_ref()
            .and_then(|(was, now)| Some((now.as_ref(), location.strip_prefix(was)?)));
        let (folder, rest) = match (inside, location.split_once(":/")) {
            (Some(inside), _) => inside,
            (None, found) => {
                let (scheme, rest) =
                    found.filter(|_| !location.starts_with('/')).unwrap_or(("file", location));
                let (host, rest) = rest
                    .strip_prefix('/')
                    .filter(|_| scheme != "file")
                    .and_then(|it| it.split_once('/'))
                    .unwrap_or(("", rest));
                let url = Url::parse(&format!("{scheme}://{host}/"))
                    .map_err(|it| Error::bad_input(format!("{location:?} is no location: {it}")))?;
                self.place.check_place(&url)?;
                ("", rest)
            }
        };
        let parts = folder.split('/').chain(rest.split('/')).filter(|part| !part.is_empty());
        Path::parse(Vec::from_iter(parts).join("/"))
            .map_err(|error| Error::bad_input(error.to_string()))
    }
}
