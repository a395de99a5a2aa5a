//! Takes the chosen rows out of their segments, or changes them there.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Action, MAX_LISTED_RUNS, Marks, Replacement, Rewrite, RowSet};
use ledgerlake_core::history::LiveSegment;

use super::Target;
use super::choice::{Choice, within};
use super::values::{NewValues, updated};
use crate::error::Result;
use crate::scan::Scan;
use crate::segment::{Positions, WriteOptions, positions_in, runs_of};
use crate::transaction::Transaction;

/// Every handle keeps every event in memory. Rows that aren't listed are found by comparing.
const LISTED_RUNS_IN_EVENT: usize = 10_000;

/// How the rows go.
#[derive(Clone, Copy, PartialEq)]
pub enum Way<'a> {
    Mark,
    /// Their segments are written again without them. None of those has marks.
    Rewrite,
    /// Likewise, but with new values in these columns.
    UpdateInPlace(&'a [usize]),
}

/// What becomes of one segment.
#[derive(Clone)]
enum Outcome {
    Dropped,
    Marked(Arc<Marks>),
    Rewritten(Replacement),
}

/// What an event does to the segments that the table has.
#[derive(Default)]
pub struct Removal {
    pub dropped: Vec<Id>,
    pub marks: Vec<Arc<Marks>>,
    pub rewritten: Vec<Replacement>,
}

impl Removal {
    pub fn is_empty(&self) -> bool {
        self.dropped.is_empty() && self.marks.is_empty() && self.rewritten.is_empty()
    }

    /// Writes the segment that `scan` reads again, without these rows.
    pub async fn rewrite(
        transaction: &mut Transaction,
        scan: Scan,
        options: &WriteOptions,
        rows: &Positions,
    ) -> Result<Replacement> {
        let (old, options) = (scan.segments[0].record.clone(), &options.replacing(&scan.segments));
        let kept = runs_of(&(positions_in(std::iter::once(0..old.rows)) - rows)).collect();
        transaction.table().preflight().check(transaction.table().now()).await?;
        let add = transaction.write_moved(scan.only(&kept).into_stream(), options).await?;
        Ok(Replacement { remove: vec![old.id], add, affected: listed(rows) })
    }

    pub fn push_to(self, transaction: &mut Transaction, rewrite: Rewrite) {
        let (Self { dropped, marks, rewritten: mut entries }, mut room) =
            (self, LISTED_RUNS_IN_EVENT);
        for entry in &mut entries {
            let runs = entry.affected.runs().len();
            match room.checked_sub(runs) {
                Some(left) => room = left,
                None => entry.affected = RowSet::default(),
            }
        }
        entries.extend((!dropped.is_empty()).then(|| Replacement::of(dropped, Vec::new())));
        transaction.push(Action::Replace(rewrite, entries));
        if !marks.is_empty() {
            transaction.push(Action::Mark(marks));
        }
    }
}

/// Empty if they are too scattered.
fn listed(rows: &Positions) -> RowSet {
    let runs: RowSet = runs_of(rows).take(MAX_LISTED_RUNS + 1).collect();
    Some(runs).filter(|it| it.runs().len() <= MAX_LISTED_RUNS).unwrap_or_default()
}

/// What has been written for each segment, by its first position and the marks that it had. It
/// holds for as long as no other writer touches that segment.
#[derive(Default)]
pub struct Removals(HashMap<(u64, Option<Id>), Outcome>);

fn key(span: &Range<u64>, live: &LiveSegment) -> (u64, Option<Id>) {
    (span.start, live.marks.as_ref().map(|marks| marks.id))
}

impl Removals {
    pub async fn of(
        &mut self,
        transaction: &mut Transaction,
        (target, choice): (&Target, &Choice),
        way: Way<'_>,
    ) -> Result<Removal> {
        let mut due = Vec::from_iter(choice.holding(&choice.taken));
        due.retain(|(span, live)| !self.0.contains_key(&key(span, live)));
        if !matches!(way, Way::UpdateInPlace(_)) {
            let is_emptied = |(span, live): &mut (Range<u64>, &LiveSegment)| {
                choice.taken.range_cardinality(span.clone()) >= live.rows()
            };
            let emptied = due.extract_if(.., is_emptied);
            self.0.extend(emptied.map(|(span, live)| (key(&span, live), Outcome::Dropped)));
        }
        let options = transaction.table().rewrite_options(&target.written);
        match way {
            Way::Mark => {
                let mut hidden = Vec::new();
                for (span, live) in &due {
                    let before = target.pinned.hidden_in(live).await?;
                    hidden.push((live.record.id, within(&choice.taken, span.clone()) | &*before));
                }
                let marks = transaction.write_marks(hidden).await?.into_iter().map(Outcome::Marked);
                self.0.extend(due.iter().map(|(span, live)| key(span, live)).zip(marks));
            }
            Way::Rewrite => {
                for (span, live) in due {
                    let (scan, rows) =
                        (target.scan_of(vec![live.clone()]), within(&choice.taken, span.clone()));
                    let entry = Removal::rewrite(transaction, scan, &options, &rows).await?;
                    self.0.insert(key(&span, live), Outcome::Rewritten(entry));
                }
            }
            Way::UpdateInPlace(assigned) => {
                let values = choice
                    .values(&(positions_in(due.iter().map(|it| it.0.clone())) & &choice.taken))?;
                let mut values = NewValues::new(&transaction.table().executor(), values, assigned);
                for (span, live) in due {
                    transaction.table().preflight().check(transaction.table().now()).await?;
                    let rows = updated(
                        target.scan_of(vec![live.clone()]).into_stream(),
                        span.clone(),
                        &mut values,
                    );
                    let options = options.replacing(std::slice::from_ref(live));
                    let add = transaction.write_in_order(rows, &options).await?;
                    let affected = listed(&within(&choice.taken, span.clone()));
                    let entry = Replacement { remove: vec![live.record.id], add, affected };
                    self.0.insert(key(&span, live), Outcome::Rewritten(entry));
                }
            }
        }
        let mut removal = Removal::default();
        for (span, live) in choice.holding(&choice.taken) {
            match self.0[&key(&span, live)].clone() {
                Outcome::Dropped => removal.dropped.push(live.record.id),
                Outcome::Marked(marks) => removal.marks.push(marks),
                Outcome::Rewritten(entry) => removal.rewritten.push(entry),
            }
        }
        Ok(removal)
    }
}
