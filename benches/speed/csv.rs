//! Loading `lineitem` from CSV as a new table, whose types are inferred.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use ledgerlake::arrow::csv::Writer;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::alone::{Cost, measure};
use crate::peers::{DELTA, Peers};
use crate::reads::{OURS, Read};
use crate::{Bench, Result, empty, median, settle};

const LOADS: usize = 3;

/// Sums over every column.
const TOTALS: Read = Read {
    version: 0,
    sql: "SELECT count(*) AS a, sum(l_orderkey + l_partkey + l_suppkey + l_linenumber) AS b,
            sum(round(100 * (l_quantity + l_extendedprice + l_discount + l_tax))) AS c,
            sum(length(l_returnflag || l_linestatus || l_shipinstruct || l_shipmode || l_comment)) AS d,
            sum(extract(doy FROM l_shipdate) + extract(year FROM l_commitdate)
              + extract(day FROM l_receiptdate)) AS e
          FROM t",
    columns: &[],
    filter: None,
    is_scan: false,
};

fn write(file: &Path) -> Result {
    let mut writer = Writer::new(BufWriter::new(File::create(file)?));
    for batch in LineItemArrow::new(LineItemGenerator::new(1.0, 1, 1)) {
        writer.write(&batch?)?;
    }
    drop(writer);
    settle()
}

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, peers) = (bench.folder.join("csv"), &mut Peers::start(&bench.folder)?);
    let (file, table) = (folder.join("rows.csv"), folder.join(OURS));
    empty(&folder)?;
    write(&file)?;
    let (mut loads, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..LOADS {
        empty(&table).and(empty(&folder.join(DELTA))).and(settle())?;
        loads.push(measure("append rows.csv", &table));
        theirs.push(peers.load_csv(&folder.join(DELTA), &file)?);
    }
    TOTALS.race(&folder, peers, &[DELTA], 1).await?;
    let (ours, theirs) =
        (Cost::typical(loads.into_iter())?, ("pyarrow and delta-rs", median(&theirs)));
    bench.report.add("load `lineitem` from CSV", ours.ms, theirs, "ms", 1.2);
    bench.report.add("its peak memory", ours.megabytes, ("budget", 512.0), "MB", 1.0);
    Ok(fs::remove_dir_all(folder)?)
}
