//! `sql --receipt`, and `reproduce`.

use std::future::ready;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use ledgerlake::datafusion::common::TableReference;
use ledgerlake::{ErrorKind, Receipt, Recording, SqlSession};

use super::runner::{Runner, context, write_rows, write_stats};
use super::tables::{name_and_location, open_all};
use crate::failure::{Failure, Outcome};
use crate::flags::common::Level;
use crate::flags::trust::read;
use crate::flags::units::{count, parse_size};
use crate::output::{Format, Output, OutputArgs, unique_names};
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Record {
    /// Run the last statement so that it can be reproduced, and write its receipt to this file
    #[arg(long, value_name = "FILE")]
    pub receipt: Option<PathBuf>,
    /// Give the snapshots that it read this tag, so that they outlive `expire`
    #[arg(long, value_name = "NAME", requires = "receipt")]
    pub tag_inputs: Option<String>,
}

#[derive(clap::Args)]
pub struct Memory {
    /// About how much the query may hold, and half of that to sort or group [default: 40% of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<u64>,
}

#[derive(clap::Args)]
pub struct Reproduce {
    /// The receipt; - is standard input
    receipt: PathBuf,
    /// Where one of its tables is now, if it has moved; may be repeated
    #[arg(long = "table", short, value_name = "[NAME=]TABLE")]
    tables: Vec<String>,
    /// Instead of printing the result, confirm that this file is it
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    check: Option<PathBuf>,
    /// Write its points and work to standard error as one JSON line
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    level: Level,
    #[command(flatten)]
    output: OutputArgs,
}

impl Record {
    /// Call this before the work, so that an unwritable path fails first.
    pub fn open(&self, output: &Output) -> Outcome<Option<Output>> {
        let file = self.receipt.as_deref().map(|path| Output::of_text(Some(path))).transpose()?;
        if file.as_ref().is_some_and(|file| file.shares_place_with(output)) {
            return Err(Failure::Usage("the receipt and the result need a place each".to_owned()));
        }
        Ok(file)
    }

    pub async fn run(&self, runner: &Runner, sql: &str, output: &mut Output) -> Outcome<Receipt> {
        let mut recording = runner.session.record(sql, runner.params.clone()).await?;
        if let Some(name) = &self.tag_inputs {
            recording.tag_inputs(name).await?;
        }
        if output.has_results() {
            if output.file().is_some() {
                note(
                    "warning: the output has other statements' results too, so the receipt doesn't name that file",
                );
            }
            show(&mut recording, output).await?;
        } else {
            let (format, escapes) = output.encoding();
            // The digests are of all the rows, whether or not anyone reads them.
            let write = |bytes: Vec<u8>| match output.write_exact(&bytes) {
                Err(Failure::ClosedPipe) => ready(Ok(())),
                written => ready(written),
            };
            recording.deliver(format, escapes, write).await?;
        }
        finish(recording, runner.stats).await
    }
}

async fn show(recording: &mut Recording, output: &mut Output) -> Outcome {
    let schema = unique_names(recording.planned_schema(), &recording.schema());
    // A result that differs is shown whole, since that is how to find out why.
    let differs = |error: &ledgerlake::Error| error.kind() == ErrorKind::OtherResult;
    let rows = recording.filter(|next| ready(!next.as_ref().is_err_and(differs)));
    match write_rows(rows, Some(schema), output).await {
        Ok(_) | Err(Failure::ClosedPipe) => Ok(()),
        Err(failure) => Err(failure),
    }
}

async fn finish(recording: Recording, stats: bool) -> Outcome<Receipt> {
    if stats {
        write_stats(recording.stats())?;
    }
    Ok(recording.finish().await?)
}

pub async fn reproduce(args: Reproduce) -> Outcome {
    let (mut output, receipt): (_, Receipt) = (args.output.open()?, read(&args.receipt)?);
    let name_of = |name| TableReference::parse_str(name).table().to_owned();
    let mut places: Vec<_> =
        receipt.tables.iter().map(|table| (name_of(&table.name), &table.location[..])).collect();
    for given in &args.tables {
        let (name, location) = name_and_location(given)?;
        let is_only = places.len() == 1 && location == given;
        let is_meant = |(own, _): &&mut (String, _)| is_only || own.eq_ignore_ascii_case(&name);
        if places.iter_mut().filter(is_meant).map(|place| place.1 = location).count() == 0 {
            let names: Vec<_> = places.iter().map(|(name, _)| format!("{name:?}")).collect();
            return Err(Failure::Usage(format!(
                "the receipt has no table {name:?}, but {}",
                names.join(", ")
            )));
        }
    }
    let anchors = receipt.tables.iter().map(|table| table.anchor.clone()).collect();
    let tables = open_all(&args.level, &places, anchors).await.inspect_err(|_| {
        let is_gone = |place: &str| !place.contains("://") && !Path::new(place).exists();
        if let Some((name, _)) = places.iter().find(|(_, place)| is_gone(place)) {
            note(&format!("note: if {name} has moved, say where to with --table {name}=TABLE"));
        }
    })?;
    let mut recording =
        SqlSession::new(context(args.memory.memory_limit)?).reproduce(&receipt, &tables).await?;
    match &args.check {
        Some(file) => {
            let format = output.format().map(Format::of_rows);
            recording.check_file_as(file, format, args.output.escapes_formulas()).await?;
        }
        None => show(&mut recording, &mut output).await?,
    }
    finish(recording, args.stats).await?;
    output.close()?;
    note(&format!("ok: reproduced {}, bit for bit", count(receipt.rows, "row")));
    if let Some(file) = &args.check {
        note(&format!("{} is that result", file.display()));
        receipt.conditions().iter().for_each(|it| note(&format!("  {it}")));
    }
    for (entry, table) in receipt.tables.iter().zip(&tables) {
        let (attested, last) = (table.attestations(), entry.anchor.last_event());
        attested.iter().for_each(|it| note(&format!("{}: {it}", entry.name)));
        if attested.last().is_some_and(|it| it.last_event < last) {
            note(&format!(
                "{}: the receipt goes on to event {last}, which that doesn't cover",
                entry.name
            ));
        }
    }
    Ok(())
}
