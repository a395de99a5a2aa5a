//! Many small commits beside the peers: making them, and reading them back.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::data::{self, trades};
use crate::peers::{DELTA, LANCE, Peers};
use crate::reads::{FULL, ON_READ, OURS, Read};
use crate::report::{header, row};
use crate::{Bench, Result, median, settle, timed};

pub const COMMITS: u64 = 2_000;
/// The time of a commit is the median of the last so many.
pub const LAST: usize = 200;
const TURNS: usize = 5;

const FIND: Read = Read {
    version: COMMITS - 1,
    sql: "SELECT id, sym, qty FROM t WHERE id = 12345",
    columns: &["id", "sym", "qty"],
    filter: Some("id = 12345"),
    is_scan: true,
};

pub const ALL: Read = Read { sql: "SELECT id, sym, qty FROM t", filter: None, ..FIND };

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, is_new) = bench.place("commits")?;
    let peers = &mut Peers::start(&bench.folder)?;
    if is_new {
        commit(bench, &folder, peers).await?;
    }
    let reads =
        [("find one row", FIND, DELTA, [0.5, 3.0]), ("read every row", ALL, LANCE, [0.75, 0.75])];
    for (name, read, peer, targets) in reads {
        let medians = read.race(&folder, peers, &[peer], TURNS).await?;
        medians.print(&format!("open {COMMITS} commits, {name}"));
        for (level, target) in [ON_READ, FULL].into_iter().zip(targets) {
            let work = format!("open {COMMITS} commits, {name}, {level}");
            bench.report.add(&work, medians.best(level).1, medians.best(peer), "ms", target);
        }
    }
    Ok(())
}

async fn commit(bench: &mut Bench, folder: &Path, peers: &mut Peers) -> Result {
    let (table, bare) = (data::writer(folder.join(OURS)).await?, folder.join("bare"));
    std::fs::create_dir(&bare)?;
    let batches =
        (0..COMMITS).map(|commit| Ok(vec![trades(commit)?])).collect::<Result<Vec<_>>>()?;
    let file = folder.join("rows.arrows");
    let commits = data::save(&file, &batches)?;
    let (mut ours, mut floor) = (Vec::new(), Vec::new());
    settle()?;
    for (commit, rows) in batches.iter().enumerate() {
        ours.push(timed(async { Ok(table.append(rows.clone()).await?) }).await?.0);
        floor.push(timed(async { bare_syncs(&bare, commit) }).await?.0);
    }
    let last = |ms: &[f64]| median(&ms[ms.len() - LAST..]);
    let (early, late) = commits.split_at(commits.len() - LAST);
    peers.fill_delta(&folder.join(DELTA), &file, early)?;
    let mut times = vec![last(&ours)];
    for (peer, commits) in [(DELTA, late), (LANCE, &commits)] {
        times.push(last(&peers.append(peer, &folder.join(peer), &file, commits)?));
    }
    let is_metadata = |file: &Path| file.extension().is_none_or(|end| end != "parquet");
    let metadata = data::megabytes(&folder.join(OURS), is_metadata)?;
    header(&[&format!("at commit {COMMITS}"), OURS, DELTA, LANCE]);
    row("append, ms", times.clone());
    println!();
    let work = format!("durable append at commit {COMMITS}");
    bench.report.add(&work, times[0], ("bare syncs", last(&floor)), "ms", 1.5);
    let mean = |ms: &[f64]| ms.iter().sum::<f64>() / ms.len() as f64;
    bench.report.add(
        "mean of all, with packing",
        mean(&ours),
        ("bare syncs", mean(&floor)),
        "ms",
        1.5,
    );
    bench.report.add(
        &format!("metadata of {COMMITS} commits"),
        metadata,
        ("budget", 6.0),
        "MB",
        1.0,
    );
    settle()
}

/// The least that a durable commit takes: two new files, each synced with its folder.
fn bare_syncs(folder: &Path, commit: usize) -> Result {
    for name in ["segment", "event"] {
        let mut file = File::create_new(folder.join(format!("{name}-{commit}")))?;
        file.write_all(&[0; 1024])?;
        file.sync_all()?;
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
