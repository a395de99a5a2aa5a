//! Events as rows of the report's tables.
//!
//! An event is judged by its actions. The name of its operation is only its writer's label.

use ledgerlake_core::event::{Action, Body};

use super::html::{Html, MAX_ROWS, clip, time};
use super::period::Period;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Correction,
    /// Or a revert.
    Rollback,
    Erasure,
    Expiry,
    Other,
}

pub fn kind_of(period: &Period, body: &Body) -> Kind {
    let counts = period.history.counts(body.event);
    let is_rollback = body.actions.iter().any(|it| matches!(it, Action::Rollback { .. }));
    match () {
        _ if !body.erasures().is_empty() => Kind::Erasure,
        _ if !body.reclaimed().is_empty() => Kind::Expiry,
        _ if is_rollback || body.reverted().is_some() => Kind::Rollback,
        _ if counts.deleted + counts.updated > 0 && !body.settles() => Kind::Correction,
        _ => Kind::Other,
    }
}

/// An author is the writer's own word, and a signer isn't.
pub fn who(body: &Body) -> String {
    let author = body.info.author.as_deref().map_or("Not stated".to_owned(), clip);
    let signer = body.signer.as_deref().map(|key| format!("\nsigned by {}", key_name(key)));
    author + &signer.unwrap_or_default()
}

/// Its name and its id, since anyone can give a key any name.
pub fn key_name(key: &str) -> String {
    let mut parts = key.split('+');
    format!("{} ({})", clip(parts.next().unwrap_or_default()), parts.next().unwrap_or_default())
}

/// Each event with what it did.
pub fn event_table<'a>(all: impl IntoIterator<Item = (&'a Body, String)>, page: &mut Html) {
    let row = |(body, what): (&Body, String)| {
        let when = time(body.time.utc()).replace(' ', "\n");
        [
            body.event.to_string(),
            when,
            who(body),
            what,
            clip(body.info.message.as_deref().unwrap_or_default()),
        ]
    };
    page.table(["#Event", "When", "Who", "What", "Why"], all.into_iter().map(row));
}

pub fn section<'a>(
    title: &str,
    if_none: &str,
    all: impl IntoIterator<Item = (&'a Body, String)>,
    page: &mut Html,
) {
    let mut all = Vec::from_iter(all);
    page.element("h2", title);
    if all.is_empty() {
        page.element("p class=none", if_none);
        return;
    }
    let count = all.len();
    event_table(all.split_off(count.saturating_sub(MAX_ROWS)), page);
    page.note_cut(count, "newest");
}
