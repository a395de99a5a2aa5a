//! How far long work has got, told through `tracing`.

use std::sync::atomic::{AtomicU64, Ordering};

/// One piece of work, counted in bytes. It reports its start, each step, and its end when dropped.
#[derive(Debug)]
pub struct Meter {
    task: &'static str,
    total: u64,
    done: AtomicU64,
}

impl Meter {
    pub fn start(task: &'static str, total: u64) -> Self {
        let meter = Self { task, total, done: 0.into() };
        meter.report(0, false);
        meter
    }

    pub fn add(&self, bytes: u64) {
        self.report(self.done.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes), false);
    }

    fn report(&self, done: u64, ended: bool) {
        let (task, total) = (self.task, self.total);
        tracing::debug!(target: "ledgerlake::progress", task, done = done.min(total), total, ended);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.report(self.done.load(Ordering::Relaxed), true);
    }
}

/// The bytes that stand for `part` of `whole` rows, if all of them have `bytes`.
pub fn share(bytes: u64, part: u64, whole: u64) -> u64 {
    (u128::from(bytes) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}
