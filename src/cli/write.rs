//! `create` and `compact`, and how a command reports its commit.

use std::sync::Arc;

use ledgerlake::arrow::array::{RecordBatch, StructArray};
use ledgerlake::arrow::datatypes::{DataType, Field, SchemaBuilder};
use ledgerlake::{CompactOptions, EventInfo, column_list};

use crate::columns::numbers;
use crate::failure::{Failure, Outcome};
use crate::flags::{Settings, Write};
use crate::history::in_words;
use crate::output::Output;
use crate::schema_text;
use crate::terminal::note;
use crate::units::{count, parse_size};

#[derive(clap::Args)]
pub struct Create {
    #[command(flatten)]
    write: Write,
    /// The columns, as in SQL's CREATE TABLE
    #[arg(long, value_name = "COLUMNS")]
    schema: String,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
pub struct Compact {
    #[command(flatten)]
    write: Write,
    /// The size of the segments to make; those of half this size or more are left alone
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "128MiB")]
    target_size: u64,
    /// Then delete the inputs, as a second event; the points that read them are lost for good
    #[arg(long)]
    reclaim: bool,
    /// Rewrite all segments, sorted by these columns, as in 'id,"a,b"'; write COLUMN:desc for greatest first
    #[arg(long, value_name = "COLUMNS")]
    sort_by: Vec<String>,
    /// How much a sort may hold before it spills to the temporary folder
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "256MiB")]
    memory_limit: u64,
    /// The branch to compact
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
}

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

pub async fn create(args: Create) -> Outcome {
    let output = args.write.output.open()?;
    let schema = schema_text::parse(&args.schema, "--schema").await?;
    let table = args.settings.apply(args.write.builder()?).create(&schema).await?;
    let columns = count(schema.fields().len() as u64, "column");
    report(output, &table.log(), &format!("event 0: created {} with {columns}", args.write.table))
}

fn sort_by(options: CompactOptions, key: &str) -> CompactOptions {
    match key.rsplit_once([':', ' ']) {
        Some((column, order)) if order.eq_ignore_ascii_case("desc") => {
            options.sort_by_descending(column_list::name(column))
        }
        Some((column, order)) if order.eq_ignore_ascii_case("asc") => {
            options.sort_by(column_list::name(column))
        }
        _ => options.sort_by(column_list::name(key)),
    }
}

pub async fn compact(args: Compact) -> Outcome {
    let output = args.write.output.open()?;
    let table = args.write.builder()?.open().await?;
    let options = CompactOptions::new()
        .target_size(args.target_size)
        .memory_limit(args.memory_limit)
        .reclaim(args.reclaim);
    let options =
        args.sort_by.iter().flat_map(|list| column_list::split(list)).fold(options, sort_by);
    let done = table.on_branch(&args.branch).compact(options).await?;
    let mut words = match &done.event {
        None => "nothing to compact".to_owned(),
        Some(event) => {
            let inputs = count(event.removed_segments, "segment");
            format!("event {}: compacted {inputs} into {}", event.event, event.added_segments)
        }
    };
    if done.reclaimed.event.is_some() {
        words += &format!("\n{}", in_words(&done.reclaimed));
    } else if args.reclaim && done.event.is_some() {
        words += "\nnothing to reclaim: a tag or another branch needs the inputs";
    }
    report(output, &done.event.into_iter().chain(done.reclaimed.event).collect::<Vec<_>>(), &words)
}
