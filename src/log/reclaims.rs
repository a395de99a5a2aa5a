//! Which event reclaimed what. A checkpoint says only which snapshots can't be read, since the
//! rest would grow with every expiry.

use ledgerlake_core::checkpoint::{INTERVAL, window_start};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::state::TableState;

use super::checkpoints::read_root;
use super::position::Loaded;
use super::windows::Windows;
use crate::error::Result;

impl Windows {
    /// Lets the state say of these segments, which `event` or a later one touches, whether they
    /// are reclaimed. Says whether it had to read for that.
    pub async fn load_reclaims(&self, event: u64, segments: &[LiveSegment]) -> Result<bool> {
        // A reclaim costs at least the snapshot that added the segment.
        let last = |state: &TableState| {
            state
                .last_reclaim()
                .filter(|_| segments.iter().any(|live| !state.is_readable(live.added_by)))
        };
        let Some(last) = self.state(last).filter(|&last| last > event) else {
            return Ok(false);
        };
        let (first, end) = (window_start(event), self.reclaims_since(u64::MAX).min(last + 1));
        for start in (first..end).step_by(INTERVAL as usize) {
            Box::pin(self.note_reclaims_of(start)).await?;
        }
        self.reclaims_since(first);
        Ok(first < end)
    }

    /// Lets the state say which event cost it this snapshot, and loads the windows in which the
    /// nearest readable ones lie.
    pub async fn load_loss(&self, snapshot: u64) -> Result<()> {
        let Some(lost) = self.state(|state| state.unreadable_around(snapshot)) else {
            return Ok(());
        };
        let is_known = || self.state(|state| state.lost_to(snapshot).is_some());
        // The last window at whose start it could still be read.
        let (mut readable, mut unreadable) = (snapshot / INTERVAL, self.opened_at / INTERVAL);
        while !is_known() && readable + 1 < unreadable {
            let middle = readable.midpoint(unreadable);
            match TableState::root_has_lost(
                &read_root(self.store(), middle * INTERVAL).await?,
                snapshot,
            ) {
                true => unreadable = middle,
                false => readable = middle,
            }
        }
        if !is_known() {
            Box::pin(self.note_reclaims_of(readable * INTERVAL)).await?;
        }
        if !is_known() {
            self.whole().await?;
        }
        let edges = lost.start.checked_sub(1).into_iter().chain([lost.end]);
        for edge in Vec::from_iter(edges.filter(|&edge| edge < self.next_event())) {
            self.at(edge).await?;
        }
        Ok(())
    }

    async fn note_reclaims_of(&self, start: u64) -> Result<()> {
        let reclaims = self.at(start).await?.with(|window| {
            let events =
                (start..window.next_event().min(start + INTERVAL)).map(|it| window.event(it));
            Vec::from_iter(events.filter(|event| !event.body.reclaimed().is_empty()).cloned())
        });
        let _turn = self.turn();
        self.newest().change(|loaded| {
            if let Loaded::Part(window) = loaded {
                reclaims.iter().for_each(|event| window.state_mut().note_reclaim(&event.body));
            }
        });
        Ok(())
    }
}
