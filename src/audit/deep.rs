//! Decodes segments, to check what the ledger says of their rows.
//!
//! Digests show that a file is the one that its writer meant. They don't show that the
//! writer told the truth about it, and queries trust counts and bounds without looking.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use futures::StreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Replacement, Segment, file_id_of};
use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::schema::{TableSchema, encode_rows};
use ledgerlake_core::state::SnapshotNode;

use super::decoded::{Finding, check_segment, fold_rows};
use crate::error::{Error, ErrorKind, Result};
use crate::read::{RowReader, check_no_nulls};
use crate::runtime::{Meter, cores};
use crate::scan::Scan;
use crate::segment::{Files, positions_in};

const STRETCH_BYTES: usize = 256 << 10;
/// Rows above this size are checked one segment at a time, since a check then holds about 200 MB.
const LARGE_ROW_BYTES: u64 = 64 << 10;

/// What [`AppendableTable::verify_deep`](crate::AppendableTable::verify_deep) decoded.
///
/// [`Verified`](crate::Verified) has an example.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeepCheck {
    /// How many rows were counted, and held against their bounds.
    pub rows: u64,
    /// How many compactions were shown to have kept their rows.
    pub compactions: u64,
    /// How many couldn't be checked in full, since some of their files were reclaimed or had cells erased.
    pub compactions_unchecked: u64,
    /// How many segments that a delete or an update wrote again were shown to have kept their other rows.
    pub rewrites: u64,
    /// How many couldn't be checked, since the old file or the new was reclaimed or had cells erased.
    pub rewrites_unchecked: u64,
}

/// For each file that was checked, its size or what is wrong with it.
pub type Outcomes = HashMap<Id, Result<u64>>;

/// Checks the segments whose digests were right, and changes the outcome of those that fail.
pub async fn check(files: &Files, history: &History, outcomes: &mut Outcomes) -> DeepCheck {
    let rows = check_segments(files, history, outcomes).await;
    check_marks(files, history, outcomes).await;
    check_required_columns(files, history, outcomes).await;
    let (compactions, compactions_unchecked) = check_compactions(files, history, outcomes).await;
    let (rewrites, rewrites_unchecked) = check_edits(files, history, outcomes).await;
    DeepCheck { rows, compactions, compactions_unchecked, rewrites, rewrites_unchecked }
}

/// An event that makes a column NOT NULL claims that the segments which it keeps have no null there.
async fn check_required_columns(files: &Files, history: &History, outcomes: &mut Outcomes) {
    for (node, parent) in
        Vec::from_iter(history.snapshots().filter_map(|node| Some((node, node.parent()?))))
    {
        let (old, new) = (&parent.schema, &node.schema);
        if Arc::ptr_eq(old, new) || !new.walk().any(|column| old.loses_nulls(column)) {
            continue;
        }
        for live in Vec::from_iter(sound_segments(history, node, outcomes)) {
            let scan = intact_rows(
                Scan::in_order(files.clone(), new.clone(), vec![live.clone()]),
                node.event,
            );
            let contradict = |error: Error| match error.kind() {
                ErrorKind::BadInput => {
                    let problem = format!("contradicts event {}: {error}", node.event);
                    live.record.damage(problem).into()
                }
                _ => error,
            };
            if let Err(error) = check_no_nulls(scan, old, new).await {
                outcomes.insert(live.record.id, Err(contradict(error)));
            }
        }
    }
}

/// Marks must hide as many rows as they say, and among them all that were hidden before.
async fn check_marks(files: &Files, history: &History, outcomes: &mut Outcomes) {
    for event in history.events() {
        for marks in event.body.marks() {
            let Some(before) = history.segment_before(event.body.event, marks.segment) else {
                continue;
            };
            if !matches!(outcomes.get(&marks.id), Some(Ok(_))) {
                continue;
            }
            let checked = files.hidden_in(&before.with_marks(Some(marks.clone()))).await;
            let problem = match (checked, files.hidden_in(&before).await) {
                (Err(error), _) => error,
                (Ok(now), Ok(then)) if !then.is_subset(&now) => {
                    marks.damage("shows rows again that were deleted").into()
                }
                _ => continue,
            };
            outcomes.insert(marks.id, Err(problem));
        }
    }
}

pub(super) fn is_sound(outcomes: &Outcomes, live: &LiveSegment) -> bool {
    live.files().all(|id| matches!(outcomes.get(&id), Some(Ok(_))))
}

/// Those of a snapshot, as they are stored.
pub(super) fn sound_segments(
    history: &History,
    node: &SnapshotNode,
    outcomes: &Outcomes,
) -> impl Iterator<Item = LiveSegment> {
    let sound = node.segments().into_iter().filter(|live| is_sound(outcomes, live));
    sound.map(|live| live.stored(history.state().stand_ins()))
}

/// With only the rows that have lost no cell since `event`.
pub(super) fn intact_rows(scan: Scan, event: u64) -> Scan {
    let erased = |live: &LiveSegment| {
        let rows = live.stand_in.as_ref()?.rows_of(|cells| cells.event > event);
        Some((live.record.id, positions_in(rows.runs())))
    };
    Scan { left_out: scan.segments.iter().filter_map(erased).collect(), ..scan }
}

/// Whether it is as `event` found or made it. Copies of one row needn't have been erased alike since.
fn is_as_at(history: &History, event: u64, live: &LiveSegment, outcomes: &Outcomes) -> bool {
    is_sound(outcomes, live)
        && history.state().stand_ins().get(live.record.id).is_none_or(|it| it.last_event() < event)
}

fn records(segments: &[LiveSegment]) -> Vec<Arc<Segment>> {
    segments.iter().map(|live| live.record.clone()).collect()
}

/// Gives how many rows they have.
async fn check_segments(files: &Files, history: &History, outcomes: &mut Outcomes) -> u64 {
    let all = history.stored_segments();
    let segments: Vec<_> = all.filter(|live| is_sound(outcomes, live)).collect();
    let rows = segments.iter().map(|live| live.record.rows).fold(0, u64::saturating_add);
    let job = |live: LiveSegment| (vec![live.record.clone()], check_segment(files.clone(), live));
    run(segments.into_iter().map(job).collect(), outcomes).await;
    rows
}

/// Gives how many were checked in full, and how many weren't.
async fn check_compactions(
    files: &Files,
    history: &History,
    outcomes: &mut Outcomes,
) -> (u64, u64) {
    let (mut jobs, mut checked, mut unchecked) = (Vec::new(), 0, 0);
    for node in history.snapshots() {
        let body = history.body(node.event);
        let sides = body.replacements().iter().filter(|_| body.is_compaction());
        let sides = sides.map(|replacement| Compaction::of(history, node, replacement));
        let (whole, partial): (Vec<_>, Vec<_>) = sides.partition(|rewrite| {
            rewrite
                .inputs
                .iter()
                .chain(&rewrite.outputs)
                .all(|live| is_as_at(history, node.event, live, outcomes))
        });
        checked += u64::from(partial.is_empty() && !whole.is_empty());
        unchecked += u64::from(!partial.is_empty());
        for rewrite in whole {
            jobs.push((records(&rewrite.outputs), rewrite.check(files.clone())));
        }
    }
    run(jobs, outcomes).await;
    (checked, unchecked)
}

/// Gives how many segments that edits wrote again were checked, and how many weren't.
async fn check_edits(files: &Files, history: &History, outcomes: &mut Outcomes) -> (u64, u64) {
    let (mut jobs, mut unchecked) = (Vec::new(), 0);
    for node in history.snapshots() {
        let replacements = history.body(node.event).replacements().iter();
        for step in replacements.filter_map(|replacement| history.segment_edit(node, replacement)) {
            if !step
                .new
                .iter()
                .chain([&step.old])
                .all(|live| is_as_at(history, node.event, live, outcomes))
            {
                unchecked += 1;
                continue;
            }
            let (blamed, reader) = (
                records(&step.new),
                RowReader::new(files.clone(), history.state().stand_ins().clone(), None),
            );
            jobs.push((blamed, async move { reader.compare(&step).await.map(|_| None) }));
        }
    }
    let checked = jobs.len() as u64;
    run(jobs, outcomes).await;
    (checked, unchecked)
}

async fn run(
    jobs: Vec<(Vec<Arc<Segment>>, impl Future<Output = Finding> + Send + 'static)>,
    outcomes: &mut Outcomes,
) {
    let (blamed, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
    let bytes = |records: &Vec<Arc<Segment>>| records.iter().map(|record| record.size).sum::<u64>();
    let sizes: Vec<_> = blamed.iter().map(bytes).collect();
    let (meter, mut sizes) = (Meter::start("decode", sizes.iter().sum()), sizes.into_iter());
    let has_large_rows =
        blamed.iter().flatten().any(|record| record.row_bytes > Some(LARGE_ROW_BYTES));
    let at_a_time = if has_large_rows { 1 } else { cores() };
    let findings = futures::stream::iter(jobs).map(SpawnedTask::spawn).buffered(at_a_time);
    let findings: Vec<_> =
        findings.inspect(|_| meter.add(sizes.next().unwrap_or(0))).collect().await;
    for (blamed, finding) in blamed.into_iter().zip(findings) {
        let problem = match finding.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(None) => continue,
            Ok(Some(problem)) => problem,
            Err(error) if error.kind() == ErrorKind::BadInput => {
                format!("can't be decoded: {error}")
            }
            // A file that has gone since it was hashed may be an input, and may be reclaimed.
            Err(error) => {
                let named = error.damage().first().and_then(|piece| file_id_of(&piece.subject));
                outcomes.extend(
                    named.or(blamed.first().map(|record| record.id)).map(|id| (id, Err(error))),
                );
                continue;
            }
        };
        outcomes
            .extend(blamed.iter().map(|record| (record.id, Err(record.damage(&*problem).into()))));
    }
}

/// One replacement of a compaction.
struct Compaction {
    event: u64,
    keeps_order: bool,
    schema: Arc<TableSchema>,
    inputs: Vec<LiveSegment>,
    outputs: Vec<LiveSegment>,
}

/// Digests of rows in their order, and in any order. The key is secret and new, so that
/// no one can choose rows whose hashes have a given sum.
#[derive(Clone)]
struct Tally {
    key: [u8; 32],
    keeps_order: bool,
    in_order: blake3::Hasher,
    sum: u128,
}

impl Compaction {
    fn of(history: &History, node: &SnapshotNode, replacement: &Replacement) -> Self {
        let body = history.body(node.event);
        Self {
            event: body.event,
            keeps_order: body.sorted_by().is_empty(),
            schema: node.schema.clone(),
            inputs: replacement
                .remove
                .iter()
                .filter_map(|&id| {
                    Some(
                        history.segment_before(body.event, id)?.stored(history.state().stand_ins()),
                    )
                })
                .collect(),
            outputs: replacement
                .add
                .iter()
                .filter_map(|added| history.segment(added.id).cloned())
                .collect(),
        }
    }

    async fn check(self, files: Files) -> Finding {
        let empty = Tally {
            key: rand::random(),
            keeps_order: self.keeps_order,
            in_order: blake3::Hasher::new(),
            sum: 0,
        };
        let tally = |segments| fold_rows(&files, &self.schema, segments, empty.clone(), Tally::add);
        // In turn, so that a job holds one row group at a time.
        let (before, after) = (tally(self.inputs).await?, tally(self.outputs).await?);
        let is_same =
            (before.in_order.finalize(), before.sum) == (after.in_order.finalize(), after.sum);
        let order = if self.keeps_order { ", in their order" } else { "" };
        Ok((!is_same)
            .then(|| format!("doesn't hold the rows that event {} compacted{order}", self.event)))
    }
}

impl Tally {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        // The hasher is quickest on long stretches.
        let mut rows = Vec::new();
        encode_rows(batch, |row| match self.keeps_order {
            true if rows.len() + row.len() <= STRETCH_BYTES => rows.extend(row),
            true => {
                self.in_order.update(&rows).update(row);
                rows.clear();
            }
            false => {
                let hash = blake3::keyed_hash(&self.key, row);
                let half = std::array::from_fn(|at| hash.as_bytes()[at]);
                self.sum = self.sum.wrapping_add(u128::from_le_bytes(half));
            }
        });
        self.in_order.update(&rows);
        Ok(())
    }
}
