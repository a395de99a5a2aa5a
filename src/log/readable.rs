//! Whether a snapshot or a change still has its files, and which rows changed.

use std::fmt::Display;

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::MAIN;
use ledgerlake_core::history::{Change, Window};
use ledgerlake_core::schema::TableSchema;

use super::{Log, Point, Resolved};
use crate::error::Result;

impl Log {
    /// Refuses a snapshot that has lost any of its files.
    pub fn check_readable(&self, resolved: &Resolved) -> Result<()> {
        let around = resolved.as_of_event.unwrap_or(resolved.made_by);
        let reclaim = self.state(|state| state.lost_to(resolved.made_by));
        match &resolved.point {
            Point::Latest => {
                let head = resolved.ledger_head;
                self.refuse(format_args!("the state after event {head}"), around, reclaim)
            }
            point => self.refuse(point, around, reclaim),
        }
    }

    /// Lets a refusal of this snapshot name the readable event that is nearest to it.
    pub async fn load_neighbours(&self, snapshot: u64) -> Result<()> {
        let lost =
            self.state(|state| state.lost_to(snapshot).map(|_| state.unreadable_around(snapshot)));
        let edges = lost
            .into_iter()
            .flat_map(|lost| lost.start.checked_sub(1).into_iter().chain([lost.end]));
        for edge in Vec::from_iter(edges.filter(|&edge| edge < self.next_event())) {
            self.at(edge).await?;
        }
        Ok(())
    }

    /// Refuses `what`, which lies at the event `around`, if any of its files is
    /// [known](super::Windows::load_reclaims) to be reclaimed.
    pub fn check_files(
        &self,
        what: impl Display,
        around: u64,
        files: impl IntoIterator<Item = Id>,
    ) -> Result<()> {
        let reclaim =
            self.state(|state| files.into_iter().filter_map(|id| state.reclaimed_by(id)).min());
        self.refuse(what, around, reclaim)
    }

    fn refuse(&self, what: impl Display, around: u64, reclaim: Option<u64>) -> Result<()> {
        let Some(event) = reclaim else {
            return Ok(());
        };
        // Of two that are as near, the later. The newest event always reads.
        let distance = |event: &u64| (event.abs_diff(around), std::cmp::Reverse(*event));
        let nearest = |window: &Window, newest: &Window| {
            window.readable_events(newest.state()).min_by_key(distance)
        };
        let (loaded, newest) = (self.loaded(), self.newest());
        let nearest = loaded
            .iter()
            .filter_map(|window| window.with_both(&newest, nearest))
            .min_by_key(distance);
        Err(ledgerlake_core::error::Error::reclaimed(what, event, nearest.unwrap_or(around)).into())
    }

    /// The changes to `main` from event `first` through the known event `last`, and columns that
    /// hold all their rows.
    pub async fn changes(&self, first: u64, last: u64) -> Result<(TableSchema, Vec<Change>)> {
        let end = self.at(last).await?.resolve_branch(Point::Latest, MAIN)?;
        self.load_reclaims(first).await?;
        let (mut changes, mut next) = (Vec::new(), first);
        while next <= last {
            let of_window = |window: &Window, newest: &Window| {
                let events = next..window.next_event().min(last + 1);
                Some((window.changes(events.clone(), &end.schema, newest.state())?, events.end))
            };
            let Some((found, end)) =
                self.at(next).await?.window.with_both(&self.newest(), of_window)
            else {
                self.whole().await?;
                continue;
            };
            for change in found {
                let change = change?;
                self.check_changes(std::slice::from_ref(&change))?;
                changes.extend((!change.parts.is_empty()).then_some(change));
            }
            next = end;
        }
        Ok((Change::columns(&changes, &end.schema)?, changes))
    }

    /// Refuses changes whose files are reclaimed.
    pub fn check_changes(&self, changes: &[Change]) -> Result<()> {
        changes.iter().try_for_each(|change| {
            self.check_files(
                format_args!("the change of event {}", change.event),
                change.event,
                change.files(),
            )
        })
    }
}
