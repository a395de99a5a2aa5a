//! Running long work: on all cores, and with reports of its progress.

mod parallel;
mod progress;

pub use parallel::{cores, in_parallel, runs};
pub use progress::{Meter, share};
