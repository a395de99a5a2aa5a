//! What a table can forbid for good: other writers, changing its rows, and reclaiming young history.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::{SnapshotNode, TableState};
use crate::event::{Action, Body, Operation, PublicKey};

/// The instant `age` before `now`, or else the earliest that there is.
pub fn before(now: DateTime<Utc>, age: Duration) -> DateTime<Utc> {
    let age = TimeDelta::from_std(age).ok();
    age.and_then(|age| now.checked_sub_signed(age)).unwrap_or(DateTime::<Utc>::MIN_UTC)
}

/// Such as `7 years` or `1 day and 12 hours`. A year and a month are as long as they are where
/// an age is typed.
fn format_age(seconds: u64) -> String {
    const YEAR: u64 = 31_557_600;
    const MONTH: u64 = 2_630_016;
    const DAY: u64 = 86_400;
    let count = |count: u64, unit| format!("{count} {unit}{}", if count == 1 { "" } else { "s" });
    let whole = [(YEAR, "year"), (MONTH, "month"), (DAY, "day")];
    if let Some((length, unit)) = whole.into_iter().find(|unit| seconds.is_multiple_of(unit.0)) {
        return count(seconds / length, if seconds == 0 { "second" } else { unit });
    }
    let (mut left, mut parts) = (seconds, Vec::new());
    for (length, unit) in
        [(YEAR, "year"), (DAY, "day"), (3_600, "hour"), (60, "minute"), (1, "second")]
    {
        parts.extend((left >= length).then(|| count(left / length, unit)));
        left %= length;
    }
    parts.join(" and ")
}

impl TableState {
    /// Checks that `signer` may sign the next event, which lists `own` keys.
    pub fn check_signer(&self, signer: Option<&str>, own: &[PublicKey]) -> Result<(), String> {
        let keys = if self.keys().is_empty() { own } else { self.keys() };
        let (listed, short) = (|| PublicKey::list(keys), PublicKey::shorten);
        match signer {
            None if keys.is_empty() => Ok(()),
            Some(signer) if keys.iter().any(|key| key.as_str() == signer) => Ok(()),
            None => Err(format!("it must be signed, by one of the keys {}", listed())),
            Some(_) if keys.is_empty() => {
                Err("it has a signer, but the table isn't signed; set its keys first".to_owned())
            }
            Some(signer) if self.keys().is_empty() => {
                Err(format!("a table's first keys must include its signer, {:.300}", short(signer)))
            }
            Some(signer) => Err(format!(
                "the key {:.300} isn't one of those that may write: {}",
                short(signer),
                listed()
            )),
        }
    }

    pub(super) fn check_keys(&self, body: &Body) -> Result<(), String> {
        let keys = body.keys();
        if let Some(at) = (0..keys.len()).find(|&at| keys[..at].contains(&keys[at])) {
            return Err(format!(
                "the key {} is listed twice",
                PublicKey::shorten(keys[at].as_str())
            ));
        }
        self.check_signer(body.signer.as_deref(), keys)
    }

    /// Refuses an operation that an append-only table doesn't allow.
    pub fn check_allowed(&self, operation: Operation) -> Result<(), String> {
        match operation.is_edit() || operation == Operation::Rollback {
            true => self.check_may_take_rows(operation),
            false => Ok(()),
        }
    }

    fn check_may_take_rows(&self, operation: Operation) -> Result<(), String> {
        match self.settings().append_only {
            true if operation.is_edit() || operation == Operation::Rollback => {
                Err(format!("the table is append-only, and allows no {operation}"))
            }
            true => {
                Err(format!("the table is append-only, and this {operation} would change rows"))
            }
            false => Ok(()),
        }
    }

    /// Refuses to reclaim the states that ended `age` ago.
    pub fn check_age(&self, age: Duration) -> Result<(), String> {
        match self.retention_seconds() {
            seconds if age.as_secs() >= seconds => Ok(()),
            seconds => Err(format!(
                "the table keeps its history for at least {}, and nothing younger can be reclaimed",
                format_age(seconds)
            )),
        }
    }

    pub(super) fn check_guards(
        &self,
        body: &Body,
        head: Option<&SnapshotNode>,
    ) -> Result<(), String> {
        let goes_back = body.actions.iter().any(|action| matches!(action, Action::Rollback { .. }));
        if goes_back || (body.is_edit() && !body.settles()) {
            self.check_may_take_rows(body.operation)?;
        }
        if let Some((head, new)) = head.zip(body.schema()).filter(|_| self.settings().append_only) {
            let old = &head.schema;
            if let Some(lost) = old.walk().find(|column| new.column(column.id).is_none()) {
                let name = old.dotted_name(lost.id);
                return Err(format!("the table is append-only, so {name:?} can't be dropped"));
            }
        }
        let seconds = self.retention_seconds();
        if body.retention_seconds().is_some_and(|new| new <= seconds) {
            return Err(format!(
                "the retention is {}, and can only be raised",
                format_age(seconds)
            ));
        }
        let cutoff = || before(body.time.utc(), Duration::from_secs(seconds));
        let is_too_young = |action: &Action| match action {
            Action::Reclaim { segments, lost: false, .. } if seconds > 0 => {
                self.lineage().is_some_and(|past| {
                    segments.iter().any(|&id| past.was_current_after(id, cutoff()))
                })
            }
            _ => false,
        };
        if body.actions.iter().any(is_too_young) { self.check_age(Duration::ZERO) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_age_is_spelled_in_the_units_that_it_was_given_in() {
        for (given, words) in [
            ("7years", "7 years"),
            ("6months", "6 months"),
            ("90d", "90 days"),
            ("400d", "400 days"),
            ("1y 1d", "1 year and 1 day"),
            ("36h", "1 day and 12 hours"),
            ("1m", "1 minute"),
            ("0s", "0 seconds"),
        ] {
            let seconds = humantime::parse_duration(given).unwrap().as_secs();
            assert_eq!(super::format_age(seconds), words);
        }
    }
}
