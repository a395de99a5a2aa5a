//! A state's segments as Iceberg's manifests, and its deletion marks as position deletes.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use apache_avro::Schema;
use apache_avro::types::Value;
use ledgerlake_core::digest::{Hasher, Id};
use ledgerlake_core::history::{History, LiveSegment};
use serde_json::json;

use super::names::OWN;
use super::shelf::{Content, PATH_ID, Shelf};
use super::states::{State, snapshot_id};
use super::types::{Metrics, check_files, check_names, fields, metrics};
use crate::error::{Error, Result};
use crate::log::Log;
use crate::segment::{Positions, positions_in};

static ENTRY: LazyLock<Schema> = LazyLock::new(|| parse(include_str!("manifest_entry.avsc")));
static MANIFEST: LazyLock<Schema> = LazyLock::new(|| parse(include_str!("manifest_file.avsc")));

fn parse(text: &str) -> Schema {
    Schema::parse_str(text).expect("our own schemas are sound")
}

/// The sequence number and the id of the snapshot that added a file.
type Origin = (i64, i64);

struct File {
    live: LiveSegment,
    added: Origin,
    marked: Origin,
    /// How many of its rows are under marks, or erased.
    hidden: u64,
}

/// Iceberg's numbers for what a file or a manifest holds.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Data = 0,
    Deletes = 1,
}

pub struct Lister<'a> {
    pub log: &'a Log,
    /// The table's folder or URL, with a slash at its end.
    pub location: &'a str,
    pub shelf: Shelf,
}

/// One of Iceberg's snapshots, as far as it is about files.
pub struct Listed {
    pub manifest_list: String,
    pub totals: [(&'static str, u64); 6],
}

/// Cuts at segments that their ids pick, so that states share manifests. The older segments are in
/// runs of about 256, and the newer in runs of about 16, so that an append writes little.
fn runs(files: &[File]) -> impl Iterator<Item = &[File]> {
    let ends = |file: &File, mask: u8| file.live.record.id.0[15] & mask == 0;
    let (older, newer) =
        files.split_at(files.iter().rposition(|it| ends(it, 0xff)).map_or(0, |at| at + 1));
    older
        .split_inclusive(move |it| ends(it, 0xff))
        .chain(newer.split_inclusive(move |it| ends(it, 0x0f)))
}

fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.map(|(name, value)| (name.to_owned(), value)).into())
}

fn long(number: u64) -> Value {
    Value::Long(number.cast_signed())
}

fn optional(value: Value) -> Value {
    Value::Union(1, value.into())
}

fn by_id(pairs: impl IntoIterator<Item = (i32, Value)>) -> Value {
    let pair = |(id, value)| record([("key", Value::Int(id)), ("value", value)]);
    optional(Value::Array(pairs.into_iter().map(pair).collect()))
}

impl Lister<'_> {
    fn name(&self, kind: &str, number: u64, ids: impl Iterator<Item = Id>, ending: &str) -> String {
        let mut hasher = Hasher::default();
        hasher.update(self.location.as_bytes());
        hasher.update(&number.to_be_bytes());
        ids.for_each(|id| hasher.update(&id.0));
        format!("{OWN}{kind}-{:.32}.{ending}", hasher.take())
    }

    fn full(&self, path: &str) -> String {
        format!("{}{path}", self.location)
    }

    async fn hidden_in(&self, live: &LiveSegment) -> Result<Positions> {
        let blank = live.stand_in.as_ref().map(|it| it.blank_rows()).unwrap_or_default();
        Ok(positions_in(blank.runs()) | &*self.log.files().hidden_in(live).await?)
    }

    /// Refuses a state that a reader would get wrong.
    async fn files_of(&self, state: &State) -> Result<Vec<File>> {
        let schema = &state.node.schema;
        fields(schema, schema.columns())?;
        let list = |history: &History| {
            let origin =
                |event: u64| (event.cast_signed() + 1, snapshot_id(history.event(event).hash));
            let file = |live: LiveSegment| {
                let marked = live.marks.as_ref().and_then(|it| history.tree().added_by(it.id));
                File {
                    added: origin(live.added_by),
                    marked: origin(marked.unwrap_or(live.added_by)),
                    hidden: live.hidden_rows(),
                    live: live.stored(history.state().stand_ins()),
                }
            };
            Vec::from_iter(state.node.segments().into_iter().map(file))
        };
        let (mut files, mut sound) = (self.log.history(list).await?, HashSet::new());
        for File { live, hidden, .. } in &mut files {
            if sound.insert(Arc::as_ptr(&live.schema).addr()) {
                check_files(schema, &live.schema)?;
            }
            let Some(stand_in) = &live.stand_in else {
                continue;
            };
            let earlier = stand_in.rows_of(|it| it.columns.is_none() && it.event <= state.number());
            let gone = positions_in(earlier.runs()) | &*self.log.files().hidden_in(live).await?;
            let mut later = stand_in.erasures.iter().filter(|it| it.event > state.number());
            if let Some(cells) = later.find(|cells| {
                schema.columns().iter().any(|column| cells.has_column(column.id))
                    && !positions_in(cells.rows.runs()).is_subset(&gone)
            }) {
                return Err(Error::erased(cells.event, "an erasure changed its rows"));
            }
            *hidden = gone.len();
        }
        Ok(files)
    }

    /// Puts all the files of a state's snapshot on the shelf.
    pub async fn list(&mut self, state: &State) -> Result<Listed> {
        let (files, mut manifests) = (self.files_of(state).await?, Vec::new());
        for kind in [Kind::Data, Kind::Deletes] {
            for run in runs(&files) {
                let run =
                    Vec::from_iter(run.iter().filter(|it| kind == Kind::Data || it.hidden > 0));
                if !run.is_empty() {
                    manifests.push(self.manifest(state, kind, &run).await?);
                }
            }
        }
        let ids = files.iter().flat_map(File::ids);
        let path = self.name("list", state.id().cast_unsigned(), ids, "avro");
        if self.shelf.size_of(&path).is_none() {
            let header = vec![
                ("format-version", "2".to_owned()),
                ("snapshot-id", state.id().to_string()),
                ("sequence-number", (state.number() + 1).to_string()),
            ];
            let content = Content::Avro { schema: &MANIFEST, header, records: manifests };
            self.shelf.put(path.clone(), content).await?;
        }
        let total = |of: fn(&File) -> u64| files.iter().map(of).fold(0, u64::saturating_add);
        let totals = [
            ("total-data-files", total(|_| 1)),
            ("total-records", total(|it| it.live.record.rows)),
            ("total-files-size", total(|it| it.live.file().size)),
            ("total-delete-files", total(|it| (it.hidden > 0).into())),
            ("total-position-deletes", total(|it| it.hidden)),
            ("total-equality-deletes", 0),
        ];
        Ok(Listed { manifest_list: self.full(&path), totals })
    }

    /// Gives its entry in a list. It counts as added by the newest snapshot that added any of its files.
    async fn manifest(&mut self, state: &State, kind: Kind, run: &[&File]) -> Result<Value> {
        let origin = |file: &File| if kind == Kind::Data { file.added } else { file.marked };
        let origins = || run.iter().map(|file| origin(file));
        let (oldest, newest) =
            (origins().min().unwrap_or_default(), origins().max().unwrap_or_default());
        let mut deletes = HashMap::new();
        for file in run.iter().filter(|_| kind == Kind::Deletes) {
            deletes.insert(file.live.record.id, self.deletes(file).await?);
        }
        let path = match kind {
            Kind::Data => {
                self.name("files", state.schema_id, run.iter().map(|it| it.live.file().id), "avro")
            }
            Kind::Deletes => {
                self.name("marks", state.schema_id, run.iter().flat_map(|it| it.ids()), "avro")
            }
        };
        let size = match self.shelf.size_of(&path) {
            Some(size) => size,
            None => {
                let unknown = run.iter().filter(|_| kind == Kind::Data);
                self.load_bounds(Vec::from_iter(unknown.map(|it| it.live.clone()))).await?;
                let entry = |file: &&File| {
                    let (sequence, snapshot) = origin(file);
                    record([
                        ("status", Value::Int(((sequence, snapshot) == newest).into())),
                        ("snapshot_id", optional(Value::Long(snapshot))),
                        ("sequence_number", optional(Value::Long(sequence))),
                        ("file_sequence_number", optional(Value::Long(sequence))),
                        (
                            "data_file",
                            self.describe(state, file, deletes.get(&file.live.record.id)),
                        ),
                    ])
                };
                let (records, header) = (run.iter().map(entry).collect(), header(state, kind)?);
                self.shelf
                    .put(path.clone(), Content::Avro { schema: &ENTRY, header, records })
                    .await?
            }
        };
        let [added, existing] = [true, false].map(|is_new| {
            let own = run.iter().filter(|file| (origin(file) == newest) == is_new);
            let rows =
                own.map(|it| if kind == Kind::Data { it.live.record.rows } else { it.hidden });
            rows.fold((0, 0_u64), |(files, all), rows| (files + 1, all.saturating_add(rows)))
        });
        Ok(record([
            ("manifest_path", self.full(&path).into()),
            ("manifest_length", long(size)),
            ("partition_spec_id", Value::Int(0)),
            ("content", Value::Int(kind as i32)),
            ("sequence_number", Value::Long(newest.0)),
            ("min_sequence_number", Value::Long(oldest.0)),
            ("added_snapshot_id", Value::Long(newest.1)),
            ("added_files_count", Value::Int(added.0)),
            ("existing_files_count", Value::Int(existing.0)),
            ("deleted_files_count", Value::Int(0)),
            ("added_rows_count", long(added.1)),
            ("existing_rows_count", long(existing.1)),
            ("deleted_rows_count", long(0)),
            ("partitions", optional(Value::Array(Vec::new()))),
        ]))
    }

    /// A read would do without them, but then one name would stand for two manifests.
    async fn load_bounds(&self, segments: Vec<LiveSegment>) -> Result<()> {
        self.log.load_bounds(&segments).await;
        for live in segments.iter().filter(|live| live.file().lacks_bounds()) {
            self.log.files().reader_of(live).load_bounds().await?;
        }
        Ok(())
    }

    /// Gives the path and the size of the file that lists its hidden rows.
    async fn deletes(&mut self, file: &File) -> Result<(String, u64)> {
        let path = self.name("deletes", 0, file.ids(), "parquet");
        let size = match self.shelf.size_of(&path) {
            Some(size) => size,
            None => {
                let (of, rows) =
                    (self.full(&file.live.file().path()), self.hidden_in(&file.live).await?);
                self.shelf.put(path.clone(), Content::Deletes(of, rows)).await?
            }
        };
        Ok((path, size))
    }

    /// The segment, or else its `deletes`.
    fn describe(&self, state: &State, file: &File, deletes: Option<&(String, u64)>) -> Value {
        let (stored, mut columns) = (file.live.file(), Vec::new());
        let (kind, path, size, rows) = match deletes {
            Some((path, size)) => {
                let of = Some(self.full(&stored.path()).into_bytes());
                columns.push((PATH_ID, 0, Metrics { nans: None, lower: of.clone(), upper: of }));
                (Kind::Deletes, path.clone(), *size, file.hidden)
            }
            None => {
                for bounds in stored.bounds.get().iter().flat_map(|it| &it.bounds) {
                    let known = metrics(bounds, &state.node.schema, &file.live.schema);
                    columns.extend(known.map(|known| (bounds.id, bounds.nulls, known)));
                }
                (Kind::Data, stored.path(), stored.size, stored.rows)
            }
        };
        let each = |of: &dyn Fn(u64, &Metrics) -> Option<Value>| {
            by_id(columns.iter().filter_map(|(id, nulls, known)| Some((*id, of(*nulls, known)?))))
        };
        record([
            ("content", Value::Int(kind as i32)),
            ("file_path", self.full(&path).into()),
            ("file_format", "PARQUET".into()),
            ("partition", record([])),
            ("record_count", long(rows)),
            ("file_size_in_bytes", long(size)),
            ("value_counts", each(&|_, _| Some(long(rows)))),
            ("null_value_counts", each(&|nulls, _| Some(long(nulls)))),
            ("nan_value_counts", each(&|_, it| it.nans.map(long))),
            ("lower_bounds", each(&|_, it| it.lower.clone().map(Value::Bytes))),
            ("upper_bounds", each(&|_, it| it.upper.clone().map(Value::Bytes))),
        ])
    }
}

impl File {
    /// They say which rows it has. A stand-in has its blank rows for good.
    fn ids(&self) -> impl Iterator<Item = Id> + use<> {
        [self.live.file().id].into_iter().chain(self.live.marks.as_ref().map(|marks| marks.id))
    }
}

/// As Iceberg's metadata has it.
pub fn schema_of(state: &State) -> Result<serde_json::Value> {
    let schema = &state.node.schema;
    check_names(schema)?;
    Ok(
        json!({"type": "struct", "schema-id": state.schema_id, "fields": fields(schema, schema.columns())?}),
    )
}

fn header(state: &State, kind: Kind) -> Result<Vec<(&'static str, String)>> {
    Ok(vec![
        ("format-version", "2".to_owned()),
        ("content", if kind == Kind::Data { "data" } else { "deletes" }.to_owned()),
        ("schema", schema_of(state)?.to_string()),
        ("schema-id", state.schema_id.to_string()),
        ("partition-spec", "[]".to_owned()),
        ("partition-spec-id", "0".to_owned()),
    ])
}
