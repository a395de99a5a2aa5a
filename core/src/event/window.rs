//! The runs of events from one checkpoint to the next.

/// An event whose number is a multiple of this names the checkpoint of the state before it.
pub const INTERVAL: u64 = 1_000;

/// The first event of the window that has this event.
pub fn window_start(event: u64) -> u64 {
    event - event % INTERVAL
}
