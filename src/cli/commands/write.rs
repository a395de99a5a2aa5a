//! `create` and `compact`.

use ledgerlake::{CompactOptions, column_list};

use crate::failure::Outcome;
use crate::flags::common::{Settings, Write};
use crate::flags::units::{count, parse_size, size};
use crate::output::columns::number;
use crate::output::commits::{in_words, report};
use crate::sql::column_types;
use ledgerlake::arrow::array::RecordBatch;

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
    /// Say how much would be written again, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The branch to compact
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
}

pub async fn create(args: Create) -> Outcome {
    let output = args.write.output.open()?;
    let schema = column_types::parse(&args.schema, "--schema").await?;
    let table = args.settings.apply(args.write.builder()?).create(&schema).await?;
    let columns = count(schema.fields().len() as u64, "column");
    report(
        output,
        &table.log().await?,
        &format!("event 0: created {} with {columns}", args.write.table),
    )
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
        .reclaim(args.reclaim)
        .dry_run(args.dry_run);
    let options =
        args.sort_by.iter().flat_map(|list| column_list::split(list)).fold(options, sort_by);
    let done = table.on_branch(&args.branch).compact(options).await?;
    let hidden = Some(done.hidden_records).filter(|&rows| rows > 0);
    let hidden = hidden
        .map(|rows| format!(", leaving out {} under deletion marks", count(rows, "row")))
        .unwrap_or_default();
    if args.dry_run {
        let words = format!(
            "would compact {} of {}{hidden}; nothing was written",
            count(done.segments, "segment"),
            size(done.bytes)
        );
        let columns = [
            ("segments", done.segments),
            ("bytes", done.bytes),
            ("hidden_records", done.hidden_records),
        ];
        let rows = RecordBatch::try_from_iter(columns.map(|(name, value)| (name, number(value))))?;
        return output
            .say_or_list(if done.segments == 0 { "nothing to compact" } else { &words }, &rows);
    }
    let mut words = match &done.event {
        None => "nothing to compact".to_owned(),
        Some(event) => {
            let inputs = count(event.removed_segments, "segment");
            format!(
                "event {}: compacted {inputs} into {}{hidden}",
                event.event, event.added_segments
            )
        }
    };
    if done.reclaimed.event.is_some() {
        words += &format!("\n{}", in_words(&done.reclaimed));
    } else if args.reclaim && done.event.is_some() {
        words += "\nnothing to reclaim: a tag or another branch needs the inputs";
    }
    report(output, &done.event.into_iter().chain(done.reclaimed.event).collect::<Vec<_>>(), &words)
}
