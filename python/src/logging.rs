//! Hands the library's warnings and notes to the logger `ledgerlake`.
//!
//! They wait for a Python thread. A worker that took the GIL for them could wait for ever, on a
//! reader that holds the GIL and waits for that worker.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

struct Collector;

fn waiting() -> MutexGuard<'static, Vec<(Level, String)>> {
    static WAITING: Mutex<Vec<(Level, String)>> = Mutex::new(Vec::new());
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This module has its own copy of `tracing`, so no other is affected.
pub fn install() {
    let _ = tracing::subscriber::set_global_default(Collector);
}

pub fn flush(py: Python<'_>) -> PyResult<()> {
    let messages = std::mem::take(&mut *waiting());
    for (level, message) in messages {
        let logger = py.import("logging")?.call_method1("getLogger", ("ledgerlake",))?;
        logger.call_method1(if level == Level::INFO { "info" } else { "warning" }, (message,))?;
    }
    Ok(())
}

impl Subscriber for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && metadata.target().starts_with("ledgerlake")
            && *metadata.level() <= Level::INFO
    }

    fn event(&self, event: &Event<'_>) {
        let mut parts = Vec::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| parts.push(format!("{value:?}")));
        waiting().push((*event.metadata().level(), parts.join(": ")));
    }

    // No span is enabled, so the rest is never called.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
