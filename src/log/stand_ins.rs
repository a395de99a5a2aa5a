//! The stand-ins come from the newest checkpoint, whose word doesn't count for an earlier event.

use ledgerlake_core::history::{LiveSegment, Window};

use super::{Log, NO_EVENT};
use crate::error::Result;

impl Log {
    /// Refuses unless the erasures in these segments agree with the window of `event`. Otherwise one
    /// could be dated back into an anchored past, or to before the table was guarded.
    pub async fn check_stand_ins(&self, event: u64, segments: &[LiveSegment]) -> Result<()> {
        if event >= self.next_event() || segments.iter().all(|live| live.stand_in.is_none()) {
            return Ok(());
        }
        let agrees = |window: &Window| {
            let (state, end) = (window.state(), window.next_event());
            segments.iter().all(|live| {
                let claimed = live.stand_in.as_ref().map_or(&[][..], |it| &it.erasures);
                let (earlier, later) =
                    claimed.split_at(claimed.partition_point(|it| it.event < end));
                let known =
                    state.stand_ins().get(live.record.id).map_or(&[][..], |it| &it.erasures);
                let is_lawful = later.iter().all(|it| it.guarded || it.event == NO_EVENT);
                earlier == known && (is_lawful || !state.is_guarded())
            })
        };
        match self.at(event).await?.with(agrees) {
            true => Ok(()),
            // A replay names the false checkpoint. If there is none, events have come meanwhile.
            false => self.whole().await.map(drop),
        }
    }
}
