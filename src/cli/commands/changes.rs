//! The `changes` command.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use ledgerlake::{AppendableTable, Cursor, ErrorKind};

use crate::failure::{Failure, Outcome};
use crate::flags::common::Inspect;
use crate::flags::trust::read;
use crate::flags::units::parse_age;
use crate::output::Output;
use crate::sql::runner::write_rows;
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Changes {
    /// Start after this event [default: before the first]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    after: Option<Cursor>,
    /// End with this event [default: the newest]
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    through: Option<u64>,
    /// Go on from the place in this file if it exists, and keep the place there
    #[arg(long, value_name = "FILE")]
    cursor: Option<PathBuf>,
    /// Wait for further events, until Ctrl-C
    #[arg(short, long)]
    follow: bool,
    /// How long to wait between looks at the table
    #[arg(long, value_name = "AGE", value_parser = parse_age, default_value = "1s", requires = "follow")]
    interval: Duration,
    #[command(flatten)]
    inspect: Inspect,
}

pub async fn run(args: Changes) -> Outcome {
    let (mut output, place) = (args.inspect.output.open()?, args.cursor.as_deref());
    if args.follow && (output.file().is_some() || !output.takes_many_results()) {
        let words = "--follow never ends, so it needs standard output, and table, csv or jsonl";
        return Err(Failure::Usage(words.to_owned()));
    }
    let saved = place.filter(|file| file.exists()).map(read).transpose()?;
    let mut cursor = saved.or(args.after).unwrap_or_default();
    let mut next_place = open_place(place, &output)?;
    let table = args.inspect.level.reader(&args.inspect.table)?.open().await?;
    let mut last_schema = None;
    loop {
        let mut changes = table.changes(cursor, args.through).await?;
        let (schema, first) = (changes.schema(), changes.try_next().await?);
        // Each look would otherwise print an empty table, and a header in the middle of CSV.
        if first.is_some() || !args.follow {
            output.set_continued(last_schema.replace(schema.clone()).as_ref() == Some(&schema));
            let rows = futures::stream::iter(first.map(Ok)).chain(&mut changes);
            write_rows(rows, Some(schema), &mut output).await?;
        }
        let before = std::mem::replace(&mut cursor, changes.cursor());
        if !args.follow {
            // The rows are safe before the place moves.
            output.close()?;
            return next_place.map_or(Ok(()), |file| file.write_text(&format!("{cursor}\n")));
        }
        if let Some(file) = next_place.take_if(|_| cursor != before) {
            file.write_text(&format!("{cursor}\n"))?;
            next_place = open_place(place, &output)?;
        }
        wait_for_more(&table, args.interval).await?;
    }
}

fn open_place(file: Option<&Path>, output: &Output) -> Outcome<Option<Output>> {
    let file = file.map(|file| Output::of_text(Some(file))).transpose()?;
    if file.as_ref().is_some_and(|file| file.shares_place_with(output)) {
        return Err(Failure::Usage("the cursor and the rows need a place each".to_owned()));
    }
    Ok(file)
}

/// A store that is out of reach for a while doesn't end the wait.
async fn wait_for_more(table: &AppendableTable, interval: Duration) -> Outcome {
    let seen = table.head();
    while table.head() == seen {
        tokio::time::sleep(interval).await;
        match table.reload().await {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                note(&format!("warning: {error}"))
            }
            reloaded => reloaded?,
        }
    }
    Ok(())
}
