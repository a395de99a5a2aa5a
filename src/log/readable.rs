//! Whether a snapshot or a change still has its files, and which rows changed.

use std::fmt::Display;

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::MAIN;
use ledgerlake_core::history::{Change, Part, Window};
use ledgerlake_core::schema::TableSchema;
use ledgerlake_core::state::TableState;

use super::{Log, Point, Resolved};
use crate::error::Result;

impl Log {
    /// Refuses a snapshot that has lost any of its files. To name the right event and a near
    /// point, it needs the loss [loaded](super::Windows::load_loss).
    pub fn check_readable(&self, resolved: &Resolved) -> Result<()> {
        let around = resolved.as_of_event.unwrap_or(resolved.made_by);
        let lost_to = |state: &TableState| {
            let cause = state.lost_to(resolved.made_by).or(state.last_reclaim());
            cause.filter(|_| !state.is_readable(resolved.made_by))
        };
        self.state(lost_to)
            .map_or(Ok(()), |reclaim| self.refuse(resolved.name(), around, Some(reclaim)))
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
    /// hold all their rows. If it `is_fixed`, their order doesn't depend on what is reclaimed.
    pub async fn changes(
        &self,
        (first, last): (u64, u64),
        is_fixed: bool,
    ) -> Result<(TableSchema, Vec<Change>)> {
        let end = self.at(last).await?.resolve_branch(Point::Latest, MAIN)?;
        let (mut changes, mut next) = (Vec::new(), first);
        while next <= last {
            let of_window = |window: &Window, newest: &Window| {
                let events = next..window.next_event().min(last + 1);
                Some((
                    window.changes(
                        events.clone(),
                        &end.schema,
                        (!is_fixed).then(|| newest.state()),
                    )?,
                    events.end,
                ))
            };
            let Some((found, end)) =
                self.at(next).await?.window.with_both(&self.newest(), of_window)
            else {
                self.whole().await?;
                continue;
            };
            let parts = found.iter().flatten().flat_map(|change| &change.parts);
            if self
                .load_reclaims(first, &Vec::from_iter(parts.flat_map(Part::segments).cloned()))
                .await?
            {
                continue;
            }
            for change in found {
                let change = change?;
                self.check_changes(std::slice::from_ref(&change))?;
                changes.extend((change.erases || !change.parts.is_empty()).then_some(change));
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
