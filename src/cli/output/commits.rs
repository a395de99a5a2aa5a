//! How a command reports what it committed.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ledgerlake::arrow::array::{RecordBatch, StructArray};
use ledgerlake::arrow::datatypes::{DataType, Field, SchemaBuilder};
use ledgerlake::{EventInfo, Reclaimed};

use super::Output;
use super::columns::number;
use super::columns::numbers;
use crate::failure::{Failure, Outcome};
use crate::flags::units::changes;
use crate::flags::units::{count, size};
use crate::terminal::stderr::note;
use ledgerlake::RowCounts;

/// Says what was done in words, or gives the events as rows if a format was asked for.
pub fn report(output: Output, events: &[EventInfo], words: &str) -> Outcome {
    let reported = output.say_or_list(words, &with_repeats(events)?);
    if events.is_empty() { reported } else { after_commit(reported, words) }
}

/// The columns of `log`, and `repeat`, which is null for a new event.
fn with_repeats(events: &[EventInfo]) -> Outcome<RecordBatch> {
    let repeats = StructArray::try_new(
        vec![Field::new("undone_by", DataType::UInt64, true)].into(),
        vec![numbers(events, |event| event.repeat?.undone_by)],
        Some(events.iter().map(|event| event.repeat.is_some()).collect()),
    )?;
    let (schema, mut columns, _) = EventInfo::to_batch(events)?.into_parts();
    let mut schema = SchemaBuilder::from(schema.fields());
    schema.push(Field::new_struct("repeat", repeats.fields().clone(), true));
    columns.push(Arc::new(repeats));
    Ok(RecordBatch::try_new(schema.finish().into(), columns)?)
}

/// Once something is committed, the exit code must not invite a script to try again.
/// `reported` is the outcome of writing the result, and of nothing else.
pub fn after_commit(reported: Outcome, words: &str) -> Outcome {
    match reported {
        Ok(()) | Err(Failure::ClosedPipe) => {}
        Err(problem) => note(&format!(
            "{words}\nwarning: that is committed, but the result couldn't be written: {problem}"
        )),
    }
    Ok(())
}

/// What a reclaim did, or without an event would do.
pub fn in_words(reclaimed: &Reclaimed) -> String {
    let did = reclaimed
        .event
        .as_ref()
        .map_or("would reclaim".to_owned(), |event| format!("event {}: reclaimed", event.event));
    let lost = match (reclaimed.lost_snapshots.len(), spans(&reclaimed.lost_events)) {
        (0, _) => "no point is lost".to_owned(),
        (snapshots, events) if events.is_empty() => {
            format!("lost: {}, none on main", count(snapshots as u64, "snapshot"))
        }
        (snapshots, events) => {
            format!("lost: {}, and reads as of event {events}", count(snapshots as u64, "snapshot"))
        }
    };
    format!("{did} {} ({}); {lost}", count(reclaimed.files, "file"), size(reclaimed.bytes))
}

/// `0-3, 7`.
pub fn spans(events: &[RangeInclusive<u64>]) -> String {
    let spans = events.iter().map(|events| match events.clone().into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    });
    spans.collect::<Vec<_>>().join(", ")
}

/// For a dry run.
pub fn report_counts(output: Output, counts: RowCounts) -> Outcome {
    let rows = RecordBatch::try_from_iter([
        ("added_records", number(counts.inserted)),
        ("updated_records", number(counts.updated)),
        ("deleted_records", number(counts.deleted)),
    ])?;
    output.say_or_list(&format!("there would be {}; nothing was written", changes(counts)), &rows)
}
