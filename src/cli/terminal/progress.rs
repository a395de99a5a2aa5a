//! The progress bar. It is drawn only on a terminal, and only for work that takes a while.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

const SHOWN_AFTER: Duration = Duration::from_millis(500);
const TEMPLATE: &str = "{msg} [{wide_bar}] {bytes} of {total_bytes}, {eta} left";

/// When the work at hand began, and its bar once it has one.
static WORK: Mutex<Option<(Instant, Option<ProgressBar>)>> = Mutex::new(None);

fn work() -> MutexGuard<'static, Option<(Instant, Option<ProgressBar>)>> {
    WORK.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn show(task: &str, done: u64, total: u64) {
    let mut work = work();
    let (began, bar) = work.get_or_insert_with(|| (Instant::now(), None));
    if bar.is_none() && began.elapsed() >= SHOWN_AFTER && io::stderr().is_terminal() {
        let style =
            ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
        let new = ProgressBar::new(total).with_style(style.progress_chars("=> "));
        *bar = Some(new.with_message(doing(task)).with_position(done));
        bar.iter().for_each(ProgressBar::reset_eta);
    }
    bar.iter().for_each(|bar| bar.set_position(done));
}

pub fn end() {
    if let Some((_, Some(bar))) = work().take() {
        bar.finish_and_clear();
    }
}

/// Writes to the terminal without tearing the bar.
pub fn above<T>(write: impl FnOnce() -> T) -> T {
    match &*work() {
        Some((_, Some(bar))) => bar.suspend(write),
        _ => write(),
    }
}

fn doing(task: &str) -> &'static str {
    match task {
        "survey" => "looking through",
        "append" => "appending",
        "import" => "importing",
        "copy" => "copying",
        "erase" => "erasing",
        "compact" => "compacting",
        "decode" => "decoding",
        _ => "hashing",
    }
}
