//! The file that readers start from: a table's snapshots, their columns and their names.

use std::collections::BTreeMap;

use ledgerlake_core::event::Body;
use serde_json::{Map, Value, json};

use super::manifests::{Listed, Lister, schema_of};
use super::names::{Listing, version_at};
use super::states::{State, States};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;

pub const EVENT: &str = "ledgerlake.event";
pub const HASH: &str = "ledgerlake.hash";

pub fn path_of(event: u64) -> String {
    format!("metadata/v{event}.metadata.json")
}

/// A metadata file that is in the store.
pub struct Stored {
    pub event: u64,
    /// Null if it is damaged.
    pub json: Value,
}

impl Stored {
    pub async fn newest(store: &Store, files: &Listing) -> Result<Option<Self>> {
        let Some(event) = files.0.keys().filter_map(|path| version_at(path)).max() else {
            return Ok(None);
        };
        let Some(file) = store.get(&path_of(event)).await? else {
            return Ok(None);
        };
        let json = serde_json::from_slice(&store.bytes_of(file).await?).unwrap_or_default();
        Ok(Some(Self { event, json }))
    }

    /// With a slash at its end.
    pub fn location(&self) -> String {
        // An embedder's store may have the table at its root.
        let root = self.json["location"].as_str().filter(|root| !root.is_empty());
        root.map(|root| format!("{root}/")).unwrap_or_default()
    }

    /// By their events.
    pub fn snapshots(&self) -> BTreeMap<u64, Value> {
        let all = self.json["snapshots"].as_array().into_iter().flatten();
        all.filter_map(|it| Some((it["summary"][EVENT].as_str()?.parse().ok()?, it.clone())))
            .collect()
    }
}

pub struct Metadata {
    pub json: Value,
    pub snapshots: u64,
    /// The events of the readable states that it lacks, each with why if that was worked out.
    pub left_out: Vec<(u64, Option<Error>)>,
    /// The tags and branches that it lacks, each with why.
    pub names_left_out: Vec<(String, &'static str)>,
}

fn millis(body: &Body) -> i64 {
    body.time.utc().timestamp_millis()
}

fn snapshot(state: &State, Listed { manifest_list, totals }: Listed) -> Value {
    let body = &state.event.body;
    let operation = match body.changed().next() {
        _ if body.is_compaction() => "replace",
        _ if state.node.event != body.event => "overwrite",
        None => "append",
        Some(_) if body.added().next().is_none() => "delete",
        Some(_) => "overwrite",
    };
    let mut summary = json!({
        "operation": operation, EVENT: body.event.to_string(), HASH: state.event.hash,
        "ledgerlake.operation": body.operation,
    });
    totals.into_iter().for_each(|(name, total)| summary[name] = total.to_string().into());
    json!({
        "snapshot-id": state.id(), "sequence-number": body.event + 1, "timestamp-ms": millis(body),
        "schema-id": state.schema_id, "manifest-list": manifest_list, "summary": summary,
    })
}

impl Metadata {
    /// It takes what it can from an `earlier` one, since whose event nothing was erased.
    pub async fn of(
        lister: &mut Lister<'_>,
        states: &States,
        earlier: Option<&Stored>,
    ) -> Result<Self> {
        let mut known = earlier.map(Stored::snapshots).unwrap_or_default();
        let (mut snapshots, mut left_out) = (BTreeMap::new(), Vec::new());
        // The present comes first, so that nothing is written if that is refused.
        let current = states.all.get_key_value(&states.current());
        for (&event, state) in
            current.into_iter().chain(states.all.iter().filter(|it| *it.0 != states.current()))
        {
            let is_needed = event == states.current() || states.refs.iter().any(|it| it.2 == event);
            let made = match known.remove(&event) {
                Some(snapshot) => Ok(snapshot),
                None if earlier.is_some_and(|it| event <= it.event) && !is_needed => Err(None),
                None => lister.list(state).await.map(|it| snapshot(state, it)).map_err(Some),
            };
            let may_lack = |error: &Error| {
                event != states.current()
                    && matches!(error.kind(), ErrorKind::BadInput | ErrorKind::Erased)
            };
            match made {
                Ok(snapshot) => _ = snapshots.insert(event, snapshot),
                Err(Some(error)) if !may_lack(&error) => return Err(error),
                Err(why) => left_out.push((event, why)),
            }
        }
        Self::assemble(lister.location, states, snapshots, left_out)
    }

    fn assemble(
        location: &str,
        states: &States,
        mut snapshots: BTreeMap<u64, Value>,
        left_out: Vec<(u64, Option<Error>)>,
    ) -> Result<Self> {
        let kept = BTreeMap::from_iter(states.all.iter().filter(|it| snapshots.contains_key(it.0)));
        let lost = || Error::new(ErrorKind::Other, "the table's present can't be read");
        let (current, mut schemas) =
            (*kept.get(&states.current()).ok_or_else(lost)?, BTreeMap::new());
        for (event, snapshot) in
            snapshots.iter_mut().filter_map(|(at, it)| Some((at, it.as_object_mut()?)))
        {
            let state = kept[event];
            let parent = match states.main.binary_search(event) {
                Ok(at) => at.checked_sub(1).map(|before| states.main[before]),
                Err(_) => state.node.parent().map(|parent| parent.event),
            };
            snapshot.remove("parent-snapshot-id");
            snapshot.extend(
                parent
                    .and_then(|it| kept.get(&it))
                    .map(|it| ("parent-snapshot-id".into(), it.id().into())),
            );
            schemas.entry(state.schema_id).or_insert(state);
        }
        // A reader would answer for a time in a gap with the state before it, so the log starts after the last.
        let mut log = Vec::new();
        for state in states.main.iter().rev().map_while(|event| kept.get(event)) {
            let body = &state.event.body;
            log.push(json!({"snapshot-id": state.id(), "timestamp-ms": millis(body)}));
            if body.info.source.as_ref().is_some_and(|source| source.gap_from.is_some()) {
                break;
            }
        }
        log.reverse();
        let main = json!({"snapshot-id": current.id(), "type": "branch"});
        let (mut refs, mut names_left_out) =
            (Map::from_iter([("main".to_owned(), main)]), Vec::new());
        for (name, is_tag, state) in &states.refs {
            let kind = if *is_tag { "tag" } else { "branch" };
            match kept.get(state) {
                None => names_left_out.push((name.clone(), "it lacks that state")),
                // Iceberg has one set of names for both.
                Some(_) if refs.contains_key(name) => {
                    names_left_out.push((name.clone(), "a branch has that tag's name"));
                }
                Some(state) => {
                    refs.insert(name.clone(), json!({"snapshot-id": state.id(), "type": kind}));
                }
            }
        }
        let (newest, count) = (&states.newest.body, snapshots.len() as u64);
        let id = newest.table.to_string();
        let json = json!({
            "format-version": 2,
            "table-uuid": ([&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-")),
            "location": location.strip_suffix('/').unwrap_or(location),
            "last-sequence-number": newest.event + 1,
            "last-updated-ms": millis(newest),
            "last-column-id": states.last_column_id,
            "current-schema-id": current.schema_id,
            "schemas": schemas.into_values().map(schema_of).collect::<Result<Vec<_>>>()?,
            "default-spec-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": []}],
            "last-partition-id": 999,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            // The first keeps an engine's own upkeep from deleting our files.
            "properties": {"gc.enabled": "false", EVENT: newest.event.to_string(), HASH: states.newest.hash},
            "current-snapshot-id": current.id(),
            "snapshots": Vec::from_iter(snapshots.into_values()),
            "snapshot-log": log,
            "metadata-log": [],
            "refs": refs,
        });
        Ok(Self { json, snapshots: count, left_out, names_left_out })
    }
}
