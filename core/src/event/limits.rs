//! How large an event and its parts may be. Writers and readers check the same limits.

use super::Body;
use crate::schema::{MAX_COLUMNS, MAX_METADATA_KEYS};

/// An event is read whole.
pub const MAX_EVENT_BYTES: u64 = 64 << 20;
pub const MAX_ACTIONS: usize = 64;
pub const MAX_FEATURES: usize = 64;
pub const MAX_REPLACEMENTS: usize = 100_000;
/// For the affected rows of one replacement.
pub const MAX_LISTED_RUNS: usize = 256;
/// For all the rows that one event erases.
pub const MAX_ERASED_RUNS: usize = 1_000_000;
pub const MAX_KEYS: usize = 100;
pub const MAX_INPUTS: usize = 100_000;

pub const MAX_STATEMENT_BYTES: usize = 16 << 10;
/// For a branch, a tag or a feature.
const MAX_NAME_BYTES: usize = 255;
/// For an author or an idempotency key.
const MAX_LABEL_BYTES: usize = 1 << 10;
/// For a message, and for all the metadata together.
const MAX_TEXT_BYTES: usize = 1 << 20;

fn within(what: &str, found: usize, limit: usize, unit: &str) -> Result<(), String> {
    if found <= limit {
        return Ok(());
    }
    Err(format!("{what} has {found} {unit}, and the limit is {limit}"))
}

fn check_name(name: &str) -> Result<(), String> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(format!("a name has 1 to {MAX_NAME_BYTES} bytes and no control characters"))
}

pub fn check_key(key: &str) -> Result<(), String> {
    match key {
        // It is what a script passes when its variable isn't set.
        "" => Err("the idempotency key is empty".to_owned()),
        _ => within("the idempotency key", key.len(), MAX_LABEL_BYTES, "bytes"),
    }
}

/// Segments and schemas have checks of their own.
pub fn check_limits(body: &Body) -> Result<(), String> {
    let bytes = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    let metadata = body.info.metadata.iter().map(|(key, value)| key.len() + value.len()).sum();
    within("the author", bytes(&body.info.author), MAX_LABEL_BYTES, "bytes")?;
    within("the message", bytes(&body.info.message), MAX_TEXT_BYTES, "bytes")?;
    within("the statement", bytes(&body.info.statement), MAX_STATEMENT_BYTES, "bytes")?;
    within("the list of columns", body.info.columns.len(), MAX_COLUMNS, "ids")?;
    within("the metadata", metadata, MAX_TEXT_BYTES, "bytes")?;
    within("the metadata", body.info.metadata.len(), MAX_METADATA_KEYS, "keys")?;
    if let Some(properties) = body.properties() {
        let bytes = properties.iter().map(|(name, value)| name.len() + value.len()).sum();
        within("the list of properties", bytes, MAX_TEXT_BYTES, "bytes")?;
        within("the list of properties", properties.len(), MAX_METADATA_KEYS, "names")?;
        properties.keys().try_for_each(|name| check_name(name))?;
    }
    if let Some(source) = &body.info.source {
        let texts = [
            Some(&source.format),
            Some(&source.table),
            source.version.as_ref(),
            source.operation.as_ref(),
            source.time_zone.as_ref(),
        ];
        let longest = texts.into_iter().flatten().map(String::len).max().unwrap_or(0);
        within("a name in the source", longest, MAX_LABEL_BYTES, "bytes")?;
        within("the source", source.files.len(), body.appended().len(), "files")?;
        within("the source", source.columns.len(), MAX_COLUMNS, "columns")?;
    }
    within("the list of features", body.writer_features.len(), MAX_FEATURES, "names")?;
    within("the list of replacements", body.replacements().len(), MAX_REPLACEMENTS, "entries")?;
    within("the list of marks", body.marks().len(), MAX_REPLACEMENTS, "entries")?;
    within("the erasure", body.erasures().len(), MAX_REPLACEMENTS, "segments")?;
    let erased = body.erasures().iter().map(|erasure| erasure.rows.runs().len()).sum();
    within("the erasure", erased, MAX_ERASED_RUNS, "runs of rows")?;
    within("the list of inputs", body.info.inputs.len(), MAX_INPUTS, "files")?;
    within("the list of keys", body.keys().len(), MAX_KEYS, "keys")?;
    let runs = body.replacements().iter().map(|step| step.affected.runs().len()).max().unwrap_or(0);
    within("a list of affected rows", runs, MAX_LISTED_RUNS, "runs")?;
    body.info.idempotency.iter().try_for_each(|idempotency| check_key(&idempotency.key))?;
    check_name(&body.branch)?;
    body.name()
        .into_iter()
        .chain(body.writer_features.iter().map(String::as_str))
        .try_for_each(check_name)
}
