//! Shows what the library tells through `tracing`: warnings, notes, progress and commits.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ledgerlake::RowCounts;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use super::progress;
use super::stderr::note;
use crate::flags::units::{changes, count, size};

const MUCH_TO_HASH_BYTES: u64 = 1 << 30;
static HAS_MENTIONED_ON_READ: AtomicBool = AtomicBool::new(false);
const PROGRESS: &str = "ledgerlake::progress";
const NAMES: &str = "ledgerlake::names";
const COMMIT: &str = "ledgerlake::commit";

/// The events that SQL has made, and that no one has asked about yet.
fn commits() -> MutexGuard<'static, Vec<String>> {
    static COMMITS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    COMMITS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn has_commits() -> bool {
    !commits().is_empty()
}

pub fn take_commits() -> Vec<String> {
    std::mem::take(&mut commits())
}

pub struct Reporter {
    /// SQL statements have no other way to say which event they made.
    pub shows_commits: bool,
    pub shows_stale_names: bool,
}

impl Subscriber for Reporter {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && match metadata.target() {
                PROGRESS => true,
                COMMIT => self.shows_commits,
                NAMES => self.shows_stale_names,
                target => target.starts_with("ledgerlake") && *metadata.level() <= Level::INFO,
            }
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Vec::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            fields.push((field.name(), format!("{value:?}")))
        });
        let by_name: HashMap<_, _> =
            fields.iter().map(|(name, value)| (*name, &value[..])).collect();
        let text = |name| by_name.get(name).copied().unwrap_or_default();
        let number = |name| text(name).parse().unwrap_or(0);
        match event.metadata().target() {
            PROGRESS if text("ended") == "true" => progress::end(),
            PROGRESS => {
                let task = text("task").trim_matches('"');
                mention_on_read(task, number("total"));
                progress::show(task, number("done"), number("total"))
            }
            COMMIT => {
                let rows = |name| count(number(name), "row");
                let did = match text("operation") {
                    "append" => format!("appended {} to", rows("added_records")),
                    "delete" => format!("deleted {} from", rows("deleted_records")),
                    "update" => format!("updated {} of", rows("updated_records")),
                    "overwrite" => format!(
                        "replaced {} with {} in",
                        rows("deleted_records"),
                        number("added_records")
                    ),
                    "merge" | "upsert" | "transaction" => {
                        let [inserted, updated, deleted] =
                            ["added_records", "updated_records", "deleted_records"].map(number);
                        format!("{} in", changes(RowCounts { inserted, updated, deleted }))
                    }
                    "set_properties" => "changed the properties of".to_owned(),
                    "alter" => "changed the columns of".to_owned(),
                    "create_tag" => "made a tag in".to_owned(),
                    "create" => "created".to_owned(),
                    other => format!("{other} in"),
                };
                note(&format!("event {}: {did} {}", text("event"), text("table")));
                commits().push(format!("event {} of {}", text("event"), text("table")));
            }
            _ => {
                let label =
                    if *event.metadata().level() == Level::INFO { "note" } else { "warning" };
                note(
                    &fields
                        .iter()
                        .fold(label.to_owned(), |line, (_, value)| format!("{line}: {value}")),
                );
            }
        }
    }

    // No span is enabled, so the rest is never called.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

fn mention_on_read(task: &str, total: u64) {
    if task == "check"
        && total >= MUCH_TO_HASH_BYTES
        && !HAS_MENTIONED_ON_READ.swap(true, Ordering::Relaxed)
    {
        note(&format!(
            "note: hashing {} before the first row; with --verify on-read, a query hashes only what it reads",
            size(total)
        ));
    }
}
