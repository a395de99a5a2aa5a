//! The commands that commit.

use ledgerlake::{CompactOptions, EventInfo, ImportOptions, Point};

use crate::args::{Append, Compact, Create};
use crate::failure::Outcome;
use crate::output::{Output, note};
use crate::schema_text;
use crate::units::count;

/// Says what was done in words, or gives the events as rows if a format was asked for.
fn report(output: Output, events: &[EventInfo], words: &str) -> Outcome {
    output.say_or_list(words, &EventInfo::to_batch(events)?)
}

pub async fn create(args: Create) -> Outcome {
    let output = args.write.output.open()?;
    let schema = schema_text::parse(&args.schema).await?;
    let table = args.settings.apply(args.write.builder()).create(&schema).await?;
    let columns = count(schema.fields().len() as u64, "column");
    report(output, &table.log(), &format!("event 0: created {} with {columns}", args.write.table))
}

pub async fn append(args: Append) -> Outcome {
    let output = args.write.output.open()?;
    let builder = args.settings.apply(args.write.builder()).target_segment_bytes(args.target_size);
    let table = if args.no_create { builder.open().await? } else { builder.open_or_new().await? };
    let options = args.input_format.into_iter().fold(ImportOptions::new(), ImportOptions::format);
    let event = table.append_files(&args.files, options).await?;
    if event.event == 0 {
        let schema = table.schema(Point::Latest)?;
        let columns: String = schema
            .fields()
            .iter()
            .map(|field| format!("\n  {} {}", field.name(), field.data_type()))
            .collect();
        note(&format!("created {} with these columns:{columns}", args.write.table));
    }
    let (rows, segments) =
        (count(event.added_records, "row"), count(event.added_segments, "segment"));
    let words = format!("event {}: appended {rows} in {segments}", event.event);
    report(output, &[event], &words)
}

pub async fn compact(args: Compact) -> Outcome {
    let output = args.write.output.open()?;
    let table = args.write.builder().open().await?;
    let done = table
        .compact(CompactOptions::new().target_bytes(args.target_size).reclaim(args.reclaim))
        .await?;
    let mut words = match &done.event {
        None => "nothing to compact: no two small segments are neighbours".to_owned(),
        Some(event) => {
            let inputs = count(event.removed_segments, "segment");
            format!("event {}: compacted {inputs} into {}", event.event, event.added_segments)
        }
    };
    if let Some(event) = &done.reclaimed.event {
        let files = count(done.reclaimed.files, "file");
        words += &format!(
            "\nevent {}: reclaimed {files}; the points that read them are now refused",
            event.event
        );
    }
    report(output, &done.event.into_iter().chain(done.reclaimed.event).collect::<Vec<_>>(), &words)
}
