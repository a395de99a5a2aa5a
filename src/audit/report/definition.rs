//! Changes to what a table is and who may write to it: columns, constraints, keys, retention and names.

use std::time::Duration;

use ledgerlake_core::event::{Action, Body, MAIN, Properties};
use ledgerlake_core::schema::TableSchema;

use super::events::{key_name, section};
use super::html::{Html, clip, counted};
use super::period::Period;
use crate::output::age;
use crate::properties::{CHECK, PRIMARY_KEY};

/// Further changes of one event are only counted.
const MAX_CHANGES: usize = 6;

pub fn describe(period: &Period, page: &mut Html) {
    let what = |body: &Body| {
        let mut all = changes(period, body);
        let more = all.len().saturating_sub(MAX_CHANGES) as u64;
        all.truncate(MAX_CHANGES);
        all.iter_mut().for_each(|change| *change = clip(change));
        all.extend((more > 0).then(|| format!("and {}", counted(more, "more change"))));
        let on = (body.branch != MAIN).then(|| format!("\non the branch {}", clip(&body.branch)));
        (!all.is_empty()).then(|| format!("{}{}", all.join(". "), on.unwrap_or_default()))
    };
    let all = period.bodies().filter_map(|body| Some((body, what(body)?)));
    section("Changes of columns, constraints and keys", "There were none.", all, page);
}

fn changes(period: &Period, body: &Body) -> Vec<String> {
    let (history, mut all) = (period.history, Vec::new());
    let before = body.event.checked_sub(1).and_then(|it| history.branch_at(&body.branch, it));
    // A rollback or a publish brings other columns and constraints too.
    if let Some(after) = history.branch_at(&body.branch, body.event) {
        match before {
            Some(before) => {
                all.extend(column_changes(&before.schema, &after.schema));
                all.extend(property_changes(before.properties(), after.properties()));
            }
            None if body.event == 0 => {
                let columns = counted(after.schema.columns().len() as u64, "column");
                all.push(format!("Made the table, with {columns}"));
                all.extend(property_changes(&Properties::new(), after.properties()));
            }
            None => {}
        }
    }
    let retention =
        |seconds| format!("History is kept for at least {}", age(Duration::from_secs(seconds)));
    for action in &body.actions {
        match action {
            Action::Create(settings) => {
                all.extend(settings.append_only.then(|| "It is append-only".to_owned()));
                all.extend(
                    (settings.retention_seconds > 0).then(|| retention(settings.retention_seconds)),
                );
            }
            &Action::SetRetention { seconds } => all.push(retention(seconds)),
            Action::SetKeys(keys) => {
                let old = body.event.checked_sub(1).map_or(&[][..], |it| history.keys_after(it));
                for (these, others, verb) in
                    [(&keys[..], old, "may now"), (old, keys, "may no longer")]
                {
                    let changed = these.iter().filter(|key| !others.contains(key));
                    all.extend(
                        changed
                            .map(|key| format!("The key {} {verb} write", key_name(key.as_str()))),
                    );
                }
            }
            Action::DeleteTag { name } => all.push(format!("Deleted the tag {name}")),
            Action::Publish { name, .. } => all.push(format!("Published the branch {name}")),
            _ => {}
        }
    }
    all
}

fn column_changes(old: &TableSchema, new: &TableSchema) -> Vec<String> {
    let mut all = Vec::new();
    if std::ptr::eq(old, new) {
        return all;
    }
    for was in old.walk().filter(|was| new.column(was.id).is_none()) {
        all.push(format!("Dropped the column {}", old.dotted_name(was.id)));
    }
    for now in new.walk() {
        let name = || new.dotted_name(now.id);
        let Some(was) = old.column(now.id) else {
            all.push(format!("Added the column {} ({})", name(), now.shape));
            continue;
        };
        all.extend(
            (was.name != now.name)
                .then(|| format!("Renamed {} to {}", old.dotted_name(now.id), name())),
        );
        all.extend(
            (was.shape != now.shape).then(|| format!("Widened {} to {}", name(), now.shape)),
        );
        let verb = if now.nullable { "may now" } else { "may no longer" };
        all.extend(
            (was.nullable != now.nullable)
                .then(|| format!("The column {} {verb} be empty", name())),
        );
    }
    all
}

fn property_changes(old: &Properties, new: &Properties) -> Vec<String> {
    let called = |name: &str| match name.strip_prefix(CHECK) {
        Some(check) => format!("the constraint {check}"),
        None if name == PRIMARY_KEY => "the primary key".to_owned(),
        None => format!("the property {name}"),
    };
    let gone = old.keys().filter(|name| !new.contains_key(*name));
    let set = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    let set = set.map(|(name, value)| format!("Set {} to {}", called(name), clip(value)));
    gone.map(|name| format!("Removed {}", called(name))).chain(set).collect()
}
