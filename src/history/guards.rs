//! What a table can forbid for good: changing its rows, and reclaiming young history.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::{History, NodeId};
use crate::ledger::{Body, Id, Operation};

/// The instant `age` before `now`, or else the earliest that there is.
pub fn before(now: DateTime<Utc>, age: Duration) -> DateTime<Utc> {
    let age = TimeDelta::from_std(age).ok();
    age.and_then(|age| now.checked_sub_signed(age)).unwrap_or(DateTime::<Utc>::MIN_UTC)
}

/// Such as `7 years` or `1 day and 12 hours`. A year and a month are as long as they are where
/// an age is typed.
fn spell_age(seconds: u64) -> String {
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

impl History {
    pub fn is_append_only(&self) -> bool {
        self.settings().is_some_and(|settings| settings.append_only)
    }

    /// In seconds, just after `event`.
    pub fn retention_after(&self, event: u64) -> u64 {
        let known = self.retentions.partition_point(|&(since, _)| since <= event);
        self.retentions[..known].last().map_or(0, |&(_, seconds)| seconds)
    }

    /// Refuses an operation that an append-only table doesn't allow.
    pub fn check_allowed(&self, operation: Operation) -> Result<(), String> {
        if self.is_append_only() && (operation.is_edit() || operation == Operation::Rollback) {
            return Err(format!("the table is append-only, and allows no {operation}"));
        }
        Ok(())
    }

    /// Refuses to reclaim the states that ended `age` ago.
    pub fn check_age(&self, age: Duration) -> Result<(), String> {
        match self.retention_after(u64::MAX) {
            seconds if age.as_secs() >= seconds => Ok(()),
            seconds => Err(format!(
                "the table keeps its history for at least {}, and nothing younger can be reclaimed",
                spell_age(seconds)
            )),
        }
    }

    pub(super) fn check_guards(&self, body: &Body, head: Option<NodeId>) -> Result<(), String> {
        self.check_allowed(body.operation)?;
        if let Some((head, new)) = head.zip(body.schema.as_ref()).filter(|_| self.is_append_only())
        {
            let old = self.schema(head);
            if let Some(lost) = old.walk().find(|column| new.column(column.id).is_none()) {
                let name = old.dotted_name(lost.id);
                return Err(format!("the table is append-only, so {name:?} can't be dropped"));
            }
        }
        let seconds = self.retention_after(u64::MAX);
        if body.retention_seconds.is_some_and(|new| new <= seconds) {
            return Err(format!("the retention is {}, and can only be raised", spell_age(seconds)));
        }
        if seconds == 0 || body.lost {
            return Ok(());
        }
        let cutoff = before(body.time.utc(), Duration::from_secs(seconds));
        match body.reclaim.iter().any(|&id| self.was_current_after(id, cutoff)) {
            true => self.check_age(Duration::ZERO),
            false => Ok(()),
        }
    }

    /// For a segment that no branch holds any more.
    fn was_current_after(&self, segment: Id, cutoff: DateTime<Utc>) -> bool {
        let is_recent = |event: u64| self.time_of(event) > cutoff;
        let mut jumps = self.jumps.iter().rev().take_while(|&&(event, _)| is_recent(event));
        self.tree.removals(segment).iter().any(|&node| is_recent(self.maker(node).body.event))
            || jumps.any(|&(_, left)| self.tree.holds(left, segment))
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
            assert_eq!(super::spell_age(seconds), words);
        }
    }
}
