//! The commands that describe a table.

use std::sync::Arc;

use ledgerlake::arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, UInt64Array,
};
use ledgerlake::{Damage, Digest, EventInfo, SegmentInfo, Verified};

use crate::args::{Inspect, InspectPoint};
use crate::failure::Outcome;
use crate::units::{count, size};

fn texts<T, S: ToString>(items: &[T], of: impl Fn(&T) -> Option<S>) -> ArrayRef {
    Arc::new(items.iter().map(|item| Some(of(item)?.to_string())).collect::<StringArray>())
}

pub async fn log(args: Inspect) -> Outcome {
    let output = args.output.open()?;
    let table = args.level.reader(&args.table).open().await?;
    let events = EventInfo::to_batch(&table.log())?;
    let events = if output.is_for_people() { brief(&events)? } else { events };
    output.list(&events)
}

/// The columns that fit on a screen, with ids cut to a prefix.
pub fn brief(events: &RecordBatch) -> Outcome<RecordBatch> {
    let names =
        ["event", "hash", "time", "operation", "branch", "snapshot_id", "added_records", "message"];
    let columns = names.into_iter().filter_map(|name| {
        let column = events.column_by_name(name)?.clone();
        if !matches!(name, "hash" | "snapshot_id") {
            return Some((name, column));
        }
        let prefixes: StringArray =
            column.as_string::<i32>().iter().map(|id| id?.get(..12)).collect();
        Some((name, Arc::new(prefixes) as ArrayRef))
    });
    Ok(RecordBatch::try_from_iter(columns)?)
}

pub async fn segments(InspectPoint { inspect, point }: InspectPoint) -> Outcome {
    let output = inspect.output.open()?;
    let table = inspect.level.reader(&inspect.table).open().await?;
    output.list(&SegmentInfo::to_batch(&table.segments_as_of(point.point()).await?)?)
}

pub async fn schema(InspectPoint { inspect, point }: InspectPoint) -> Outcome {
    let output = inspect.output.open()?;
    let schema = inspect.level.reader(&inspect.table).open().await?.schema(point.point())?;
    let fields = schema.fields();
    let nullable: BooleanArray = fields.iter().map(|field| Some(field.is_nullable())).collect();
    output.list(&RecordBatch::try_from_iter([
        ("name", texts(fields, |field| Some(field.name().clone()))),
        ("type", texts(fields, |field| Some(field.data_type().clone()))),
        ("nullable", Arc::new(nullable)),
    ])?)
}

pub async fn verify(args: Inspect) -> Outcome {
    let output = args.output.open()?;
    match args.level.reader(&args.table).verify().await {
        Ok(sound) => output.say_or_list(&in_words(&sound), &summary(&sound)?),
        Err(error) => {
            if !error.damage().is_empty() && !output.is_for_people() {
                // The exit code must tell of the damage even if no one reads the list.
                let _ = output.list(&damage_list(error.damage())?);
            }
            Err(error.into())
        }
    }
}

fn in_words(sound: &Verified) -> String {
    format!(
        "ok: {} and {} ({}) are self-consistent\nthe newest event is {}, with the hash {}",
        count(sound.events, "event"),
        count(sound.segments, "segment"),
        size(sound.bytes),
        sound.events - 1,
        sound.head_hash
    )
}

fn summary(sound: &Verified) -> Outcome<RecordBatch> {
    let number = |number| Arc::new(UInt64Array::from(vec![number])) as ArrayRef;
    Ok(RecordBatch::try_from_iter([
        ("events", number(sound.events)),
        ("segments", number(sound.segments)),
        ("bytes", number(sound.bytes)),
        ("head_hash", texts(&[sound.head_hash], |&hash: &Digest| Some(hash))),
    ])?)
}

fn damage_list(damage: &[Damage]) -> Outcome<RecordBatch> {
    Ok(RecordBatch::try_from_iter([
        ("subject", texts(damage, |piece| Some(piece.subject.clone()))),
        ("problem", texts(damage, |piece| Some(piece.problem.clone()))),
        ("expected", texts(damage, |piece| piece.expected)),
        ("found", texts(damage, |piece| piece.found)),
    ])?)
}
