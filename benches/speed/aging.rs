//! An old table beside a young one, both with one live segment.
//!
//! Every event is an append under an idempotency key. One in ten has rows, which replace all the
//! others, and one in a hundred is a tag instead.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use futures::TryStreamExt;
use ledgerlake::chrono::{DateTime, Utc};
use ledgerlake::object_store::local::LocalFileSystem;
use ledgerlake::{AppendableTable, Location, Point, Rows, ScanOptions, Verify};

use crate::alone::{self, Cost};
use crate::data::{self, trades};
use crate::remote::Slow;
use crate::report::{header, row};
use crate::{Bench, Result, settle};

const YOUNG: u64 = 1_000;
const RUNS: usize = 21;
const READS: [&str; 5] = ["the head", "an event", "a time", "a tag", "an event, with an anchor"];
const APPEND: &str = "append with a key";
const WHOLE: [&str; 2] = ["open at `full`", "`verify`"];

/// It is made in memory, where syncs cost nothing, and then copied.
async fn grow(folder: &Path, events: u64) -> Result {
    let in_memory = tempfile::tempdir_in("/dev/shm")?;
    let table = data::writer(in_memory.path()).await?;
    for event in 0..events {
        let keyed = |rows| Rows::from(rows).idempotency_key(format!("load {event}"));
        match event % 100 {
            1 => _ = table.create_tag(&event.to_string(), Point::Latest).await?,
            _ if event % 10 == 0 => _ = table.replace_where("true", keyed(trades(event)?)).await?,
            _ => _ = table.append(keyed(trades(0)?.slice(0, 0))).await?,
        }
        // What the reads ask for: an event in the middle, and the anchor a little later.
        if event == events / 2 + 1 {
            let time = DateTime::<Utc>::from(SystemTime::now());
            std::fs::write(folder.join("asked"), format!("{event} {}", time.to_rfc3339()))?;
        } else if event == events / 4 * 3 {
            std::fs::write(folder.join("anchor"), table.anchor()?.to_string())?;
        }
    }
    let copied =
        Command::new("cp").arg("-r").arg(in_memory.path().join(".")).arg(folder).status()?;
    if copied.success() { settle() } else { Err("the table couldn't be copied".into()) }
}

/// Opens the table at `location`, which lies in `folder`, and does one of the works above.
pub async fn work(name: &str, folder: &Path, location: Location) -> Result {
    let asked = std::fs::read_to_string(folder.join("asked"))?;
    let (event, time) = asked.split_once(' ').ok_or("nothing is asked")?;
    let builder = AppendableTable::builder(location).verification(Verify::OnRead);
    let (builder, point) = match name {
        "the head" => (builder, Point::Latest),
        "an event" => (builder, Point::Event(event.parse()?)),
        "a time" => (builder, Point::at(time)?),
        "a tag" => (builder, Point::Tag(event.to_owned())),
        "an event, with an anchor" => {
            let anchor = std::fs::read_to_string(folder.join("anchor"))?.parse()?;
            (builder.anchor(anchor), Point::Event(event.parse()?))
        }
        APPEND => {
            let rows = Rows::from(trades(0)?).idempotency_key(rand::random::<u64>().to_string());
            return Ok(builder.open().await?.append(rows).await.map(drop)?);
        }
        "open at `full`" => {
            return Ok(builder.verification(Verify::Full).open().await.map(drop)?);
        }
        "`verify`" => return Ok(builder.verify().await.map(drop)?),
        _ => return Err(format!("there is no work {name:?}").into()),
    };
    let batches = builder.open().await?.scan_as_of(point, ScanOptions::new()).await?;
    let rows = batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await?;
    assert_eq!(rows, trades(0)?.num_rows(), "{name}");
    Ok(())
}

pub fn is_work(name: &str) -> bool {
    READS.contains(&name) || WHOLE.contains(&name) || name == APPEND
}

pub async fn run(bench: &mut Bench, events: u64) -> Result {
    let mut folders = Vec::new();
    for events in [YOUNG, events] {
        let (folder, is_new) = bench.place(&format!("aged-{events}"))?;
        if is_new {
            grow(&folder, events).await?;
        }
        folders.push(folder);
    }
    let old = &folders[1];
    let metadata =
        data::megabytes(old, |file| file.extension().is_some_and(|end| end != "parquet"))?;
    let checkpoints = data::megabytes(&old.join("_checkpoints"), |_| true)?;
    println!(
        "- {events} events take {metadata:.0} MB of metadata, {checkpoints:.0} of them in checkpoints\n"
    );
    let sizes = [YOUNG, events].map(|events| format!("{events} events, ms"));
    header(&["work", &sizes[0], &sizes[1], "peak MB", "requests", "round trips"]);
    // The appends come last, since they change how many events follow the newest checkpoint.
    for name in READS.into_iter().chain(WHOLE).chain([APPEND]) {
        let (is_whole, mut runs) = (WHOLE.contains(&name), [Vec::new(), Vec::new()]);
        for _ in 0..if is_whole { 1 } else { RUNS } {
            folders
                .iter()
                .zip(&mut runs)
                .for_each(|(folder, runs)| runs.push(alone::measure(name, folder)));
        }
        let [young, aged] = runs.map(|runs| Cost::typical(runs.into_iter()));
        let (young, aged) = (young?, aged?);
        let mut figures = vec![young.ms, aged.ms, aged.megabytes];
        if !is_whole {
            let far = Slow::over(Arc::new(LocalFileSystem::new_with_prefix(old)?));
            work(name, old, far.far()).await?;
            figures.extend(far.counts());
        }
        row(name, figures.clone());
        if ["an event", APPEND].contains(&name) {
            let work = format!("{name} at {events} events");
            bench.report.add(&work, aged.ms, (&format!("at {YOUNG}"), young.ms), "ms", 2.0);
        }
        if name == "a tag" {
            bench.report.add(
                "requests to read a tag",
                figures[3],
                ("budget", 15.0),
                "requests",
                1.0,
            );
        }
    }
    Ok(())
}
