//! Whether a store and a clock are fit to commit with.
//!
//! Commit times only increase, so one clock that is far ahead would spoil all later
//! times, and it would expire the present. A probe shows the store's clock. From then
//! on that is reckoned with a timer, so most commits need no request for it.
//! A local disk has no clock but ours, and so can't show that ours is wrong.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use crate::error::{Error, ErrorKind, Result};
use crate::store::{Probe, Store};

/// Timers drift by less than a second in this time.
const PROBE_GOOD_FOR: Duration = Duration::from_secs(60 * 60);

/// What our clock said, and when.
#[derive(Clone, Copy)]
pub struct Now {
    pub time: DateTime<Utc>,
    pub read: Instant,
}

pub struct Preflight {
    store: Store,
    max_skew: Duration,
    last: tokio::sync::Mutex<Option<Probe>>,
    probes: Mutex<Vec<String>>,
}

impl Preflight {
    pub fn new(store: Store, max_skew: Duration) -> Self {
        Self { store, max_skew, last: Default::default(), probes: Mutex::default() }
    }

    /// Refuses a store without put-if-absent, and a time that is far from the store's.
    pub async fn check(&self, now: Now) -> Result<()> {
        let checked = self.check_leaving_probe(now).await;
        self.delete_probes().await;
        checked
    }

    /// Leaves [`delete_probes`](Self::delete_probes) to the caller, who can do it beside the next request.
    pub async fn check_leaving_probe(&self, now: Now) -> Result<()> {
        let mut last = self.last.lock().await;
        let agrees = |probe: &Probe| {
            let skew = (now.time - store_time(probe, now.read)).abs();
            skew.to_std().is_ok_and(|skew| skew <= self.max_skew)
        };
        // A timer stops while the machine sleeps, so only a new probe can refuse.
        if last.is_some_and(|probe| probe.taken.elapsed() < PROBE_GOOD_FOR && agrees(&probe)) {
            return Ok(());
        }
        let leave = |path| self.probes.lock().unwrap_or_else(PoisonError::into_inner).push(path);
        let probe = *last.insert(self.store.probe(leave).await?);
        if agrees(&probe) {
            return Ok(());
        }
        let [ours, theirs] = [now.time, store_time(&probe, now.read)]
            .map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true));
        Err(Error::new(
            ErrorKind::Other,
            format!(
                "this writer's clock says {ours}, but the store's says {theirs}, and they may \
                 differ by at most {} s; set the one that is wrong, or raise the maximum clock skew",
                self.max_skew.as_secs()
            ),
        ))
    }

    /// A writer may have no right to delete, and `expire` removes what is left.
    pub async fn delete_probes(&self) {
        let probes =
            std::mem::take(&mut *self.probes.lock().unwrap_or_else(PoisonError::into_inner));
        for path in probes {
            if let Err(error) = self.store.delete(&path).await {
                tracing::debug!("couldn't delete {path}: {error}");
            }
        }
    }
}

fn store_time(probe: &Probe, at: Instant) -> DateTime<Utc> {
    let since = |later: Instant, earlier| {
        TimeDelta::from_std(later.saturating_duration_since(earlier)).unwrap_or_default()
    };
    let passed = since(at, probe.taken) - since(probe.taken, at);
    probe.store_time.checked_add_signed(passed).unwrap_or(probe.store_time)
}
