//! TPC-H's `lineitem` beside the peers: loading it, querying it cold, and verifying it.

use std::path::Path;

use ledgerlake::AppendableTable;
use ledgerlake::arrow::array::RecordBatch;

use crate::data::{self, LINEITEM_APPENDS};
use crate::peers::{DELTA, LANCE, Peers};
use crate::reads::{FULL, ON_READ, OURS, PROCESS, Read};
use crate::report::{figure, header, row};
use crate::{Bench, Result, empty, median, settle, timed};

const LOADS: usize = 5;
const TURNS: usize = 5;
const PEERS: [&str; 2] = [DELTA, LANCE];
const RUNS: usize = 41;
const VERSION: u64 = LINEITEM_APPENDS as u64 - 1;

const Q1: Read = Read {
    version: VERSION,
    sql: "SELECT l_returnflag, l_linestatus, sum(l_quantity) AS a, sum(l_extendedprice) AS b,
            sum(l_extendedprice * (1 - l_discount)) AS c,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS d,
            avg(l_quantity) AS e, avg(l_extendedprice) AS f, avg(l_discount) AS g, count(*) AS h
          FROM t WHERE l_shipdate <= DATE '1998-09-02'
          GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus",
    columns: &[
        "l_returnflag",
        "l_linestatus",
        "l_quantity",
        "l_extendedprice",
        "l_discount",
        "l_tax",
        "l_shipdate",
    ],
    filter: Some("l_shipdate <= DATE '1998-09-02'"),
    is_scan: false,
};

pub const Q6: Read = Read {
    version: VERSION,
    sql: "SELECT sum(l_extendedprice * l_discount) AS revenue
          FROM t WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
            AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24",
    columns: &["l_extendedprice", "l_discount", "l_shipdate", "l_quantity"],
    filter: Some(
        "l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01' \
         AND l_discount >= 0.05 AND l_discount <= 0.07 AND l_quantity < 24.00",
    ),
    is_scan: false,
};

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, is_new) = bench.place("lineitem")?;
    let peers = &mut Peers::start(&bench.folder)?;
    if is_new {
        load(bench, &folder, peers).await?;
    }
    for (name, read, against) in [("Q1", Q1, &[DELTA, PROCESS]), ("Q6", Q6, &PEERS)] {
        let medians = read.race(&folder, peers, against, TURNS).await?;
        medians.print(&format!("open, then {name}"));
        for (level, target) in [(ON_READ, 0.9), (FULL, 1.3)] {
            let work = format!("open, then {name}, {level}");
            bench.report.add(&work, medians.best(level).1, medians.best(DELTA), "ms", target);
        }
        if against.contains(&PROCESS) {
            let ours = medians.best(PROCESS).1;
            bench.report.add("Q1 as a whole process", ours, medians.best(DELTA), "ms", 0.9);
        }
    }
    verify(bench, &folder.join(OURS)).await
}

async fn load(bench: &mut Bench, folder: &Path, peers: &mut Peers) -> Result {
    let parts = (1..=LINEITEM_APPENDS).map(|part| data::lineitem(part).collect());
    let parts: Vec<Vec<RecordBatch>> = parts.collect::<std::result::Result<_, _>>()?;
    let file = folder.join("rows.arrows");
    let commits = data::save(&file, &parts)?;
    let sides: Vec<_> = [OURS].into_iter().chain(PEERS).collect();
    let (mut samples, mut sizes) = (vec![Vec::new(); sides.len()], vec![0.0; sides.len()]);
    for round in (0..LOADS).rev() {
        for (at, &side) in sides.iter().enumerate() {
            // The last round's tables stay, to be read.
            let table =
                folder.join(if round == 0 { side.to_owned() } else { format!("{side}-{round}") });
            settle()?;
            samples[at].push(match side {
                OURS => timed(append_all(&table, &parts)).await?.0,
                peer => peers.append(peer, &table, &file, &commits)?.iter().sum(),
            });
            sizes[at] = data::megabytes(&table, |_| true)?;
            if round > 0 {
                empty(&table)?;
            }
        }
    }
    // One commit more, so that the version that is read lies in the past.
    append_all(&folder.join(OURS), &[vec![parts[0][0].slice(0, 1)]]).await?;
    for peer in PEERS {
        peers.append(peer, &folder.join(peer), &file, &[(0, 1)])?;
    }
    std::fs::remove_file(file)?;
    let times: Vec<_> = samples.iter().map(|ms| median(ms)).collect();
    header(&[&["load"], &sides[..]].concat());
    row("ms", times.clone());
    row("MB", sizes.clone());
    println!();
    bench.report.add("load `lineitem`", times[0], (DELTA, times[1]), "ms", 0.85);
    bench.report.add("its size", sizes[0], (DELTA, sizes[1]), "MB", 1.0);
    settle()
}

pub async fn append_all(folder: &Path, parts: &[Vec<RecordBatch>]) -> Result {
    let table = data::writer(folder).await?;
    for batches in parts {
        table.append(batches.clone()).await?;
    }
    Ok(())
}

async fn verify(bench: &mut Bench, table: &Path) -> Result {
    let (bytes, cores) = (data::contents(table)?, std::thread::available_parallelism()?.get());
    let (mut ours, mut full, mut one_core) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..RUNS {
        ours.push(timed(async { Ok(AppendableTable::builder(table).verify().await?) }).await?.0);
        full.push(
            timed(async { Ok(AppendableTable::open(table).await?.provider_as_of(VERSION).await?) })
                .await?
                .0,
        );
        one_core.push(data::hashing_ms(&bytes));
    }
    let (ours, one_core) = (median(&ours), median(&one_core));
    let rate = |ms: f64| figure(bytes.len() as f64 / ms / 1e6);
    println!(
        "- `verify`: {} GB/s; SHA-256 in memory: {} GB/s on one of {cores} cores",
        rate(ours),
        rate(one_core)
    );
    for (work, ms) in [("`verify`", ours), ("the checks of `full`", median(&full))] {
        bench.report.add(work, ms, ("SHA-256 on all cores", one_core / cores as f64), "ms", 1.25);
    }
    Ok(())
}
