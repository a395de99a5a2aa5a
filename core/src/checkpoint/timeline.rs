//! The windows before a checkpoint: when each ended, and the hashes that tie it to the Merkle tree.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::part::{Content, Objects, Part, Unloaded};
use crate::event::Time;
use crate::proof::CompactRange;

/// So many periods of one level make one of the next.
const FAN_OUT: usize = 32;

/// Oldest first, and so by falling level.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Timeline(Vec<Period>);

impl Content for Timeline {
    const FOLDER: &str = "timeline";
}

/// The events from one checkpoint to the next, or above level 0 to a later one.
#[derive(Clone, Serialize, Deserialize)]
struct Period {
    level: u8,
    last_time: Time,
    events: CompactRange,
    periods: Option<Arc<Part<Timeline>>>,
}

/// A period of level 0. It is a checkpoint's claim, until its hashes have shown otherwise.
pub struct Found {
    pub events: Range<u64>,
    /// All the events of the timeline after it, in order.
    pub later: Vec<CompactRange>,
}

impl Timeline {
    /// With one more period.
    pub fn extended(&self, events: CompactRange, last_time: Time, objects: &mut Objects) -> Self {
        let mut all = self.0.clone();
        all.push(Period { level: 0, last_time, events, periods: None });
        while let Some([first, rest @ .., last]) = all.last_chunk::<FAN_OUT>()
            && first.level == last.level
            && let Some(events) =
                first.events.joined(rest.iter().chain([last]).map(|it| &it.events))
        {
            let level = last.level.saturating_add(1);
            let periods = Some(Part::new(Self(all.split_off(all.len() - FAN_OUT)), objects));
            all.push(Period { level, last_time, events, periods });
        }
        Self(all)
    }

    pub fn with_event(&self, event: u64) -> Result<Option<Found>, Unloaded> {
        self.first(|period| event < period.events.leaves().end)
    }

    /// The first period that ends after `time`.
    pub fn ending_after(
        &self,
        time: chrono::DateTime<chrono::Utc>,
    ) -> Result<Option<Found>, Unloaded> {
        self.first(|period| time < period.last_time.utc())
    }

    fn first(&self, is_reached: impl Fn(&Period) -> bool) -> Result<Option<Found>, Unloaded> {
        let (mut periods, mut later) = (&self.0, Vec::new());
        while let Some(at) = periods.iter().position(&is_reached) {
            later.splice(0..0, periods[at + 1..].iter().map(|period| period.events.clone()));
            match &periods[at].periods {
                Some(part) => periods = &part.get()?.0,
                None => return Ok(Some(Found { events: periods[at].events.leaves(), later })),
            }
        }
        Ok(None)
    }
}
