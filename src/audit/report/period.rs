//! The events that a report covers.

use std::ops::Range;

use ledgerlake_core::event::{Body, MAIN};
use ledgerlake_core::history::History;
use ledgerlake_core::proof as core;

use crate::error::{Error, Result};
use crate::evidence::Anchor;
use crate::log::Point;

/// The period that a [`Report`](crate::Report) describes, which has an example. The verdict is always
/// about the whole table.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReportOptions {
    since: Option<String>,
    until: Option<String>,
    pub(super) since_anchor: Option<core::Anchor>,
    pub(super) flags: Option<Vec<String>>,
}

impl ReportOptions {
    /// The whole history.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts after the snapshot that has this tag. If there is no such tag, starts at this time.
    pub fn since(self, tag_or_time: impl Into<String>) -> Self {
        Self { since: Some(tag_or_time.into()), since_anchor: None, ..self }
    }

    /// Starts after the events of this anchor, which the ledger must extend.
    pub fn since_anchor(self, anchor: Anchor) -> Self {
        Self { since: None, since_anchor: Some(anchor.0), ..self }
    }

    /// Ends with the snapshot that has this tag, or else before this time.
    pub fn until(self, tag_or_time: impl Into<String>) -> Self {
        Self { until: Some(tag_or_time.into()), ..self }
    }

    /// The program's own flags for anchors and certificates, for the commands at the end of the page.
    #[doc(hidden)]
    pub fn flags(self, flags: Vec<String>) -> Self {
        Self { flags: Some(flags), ..self }
    }
}

pub struct Period<'a> {
    pub history: &'a History,
    pub events: Range<u64>,
    /// How many events were verified, or can be read.
    pub end: u64,
    /// Such as `after the tag "q1"`. Empty for the whole history.
    pub words: Vec<String>,
}

impl<'a> Period<'a> {
    pub fn of(history: &'a History, end: u64, options: &ReportOptions) -> Result<Self> {
        let mut words = Vec::new();
        // The first event after it.
        let mut cut = |text: &String, [of_tag, of_time]: [&str; 2]| {
            if let Some(snapshot) = history.tags().at(text, end.saturating_sub(1)) {
                words.push(format!("{of_tag} the tag {text:?}"));
                let moves = history.branches().log(MAIN).iter();
                let published = moves.take_while(|it| it.0 < end).find(|it| it.1 == Some(snapshot));
                return Ok(published.map_or(snapshot, |it| it.0) + 1);
            }
            let Ok(Point::Time(time)) = Point::at(text) else {
                return Err(Error::no_such_point(format!(
                    "{text:?} is no tag of the table, no time such as 2026-04-01, and no anchor's file"
                )));
            };
            words.push(format!("{of_time} {} UTC", super::html::time(time)));
            Ok(history.events()[..end as usize].partition_point(|it| it.body.time.utc() < time)
                as u64)
        };
        let since = options.since.as_ref().map(|it| cut(it, ["after", "from"])).transpose()?;
        let until = options.until.as_ref().map(|it| cut(it, ["through", "before"])).transpose()?;
        let anchored = options.since_anchor.as_ref().map(|it| it.last_event() + 1);
        words.splice(..0, anchored.map(|_| "after the earlier anchor".to_owned()));
        let (first, last) = (since.or(anchored).unwrap_or(0).min(end), until.unwrap_or(end));
        if first > last {
            return Err(Error::bad_input("the report's period ends before it starts"));
        }
        Ok(Self { history, events: first..last, end, words })
    }

    pub fn bodies(&self) -> impl DoubleEndedIterator<Item = &'a Body> + Clone + use<'a> {
        let history = self.history;
        self.events.clone().map(move |event| history.body(event))
    }

    /// How many rows a branch had just before an event.
    pub fn rows_before(&self, branch: &str, event: u64) -> u64 {
        let head = event.checked_sub(1).and_then(|before| self.history.branch_at(branch, before));
        head.map_or(0, |node| node.rows)
    }
}
