//! Loading `lineitem` from CSV as a new table, whose types are inferred.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use ledgerlake::ImportOptions;
use ledgerlake::arrow::csv::Writer;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::alone::measure;
use crate::peers::{DELTA, Peers};
use crate::reads::{OURS, Read};
use crate::report::{header, row};
use crate::{Bench, Result, data, empty, median, settle, timed};

const LOADS: usize = 5;
/// It gives a file of over 5 GB.
const LARGE_SCALE: f64 = 7.0;

const TOTALS: Read = Read {
    version: 0,
    sql: "SELECT count(*) AS a, sum(l_orderkey) AS b, sum(round(l_extendedprice * 100)) AS c,
            sum(length(l_comment)) AS d FROM t WHERE l_shipdate < DATE '1995-01-01'",
    columns: &[],
    filter: None,
    is_scan: false,
};

/// Gives the file's megabytes.
fn write(file: &Path, scale: f64) -> Result<f64> {
    let mut writer = Writer::new(BufWriter::new(File::create(file)?));
    for batch in LineItemArrow::new(LineItemGenerator::new(scale, 1, 1)) {
        writer.write(&batch?)?;
    }
    drop(writer);
    settle()?;
    Ok(file.metadata()?.len() as f64 / 1e6)
}

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, peers) = (bench.folder.join("csv"), &mut Peers::start(&bench.folder)?);
    let (file, table) = (folder.join("rows.csv"), folder.join(OURS));
    empty(&folder)?;
    let megabytes = write(&file, 1.0)?;
    let mut samples: [Vec<f64>; 4] = Default::default();
    for _ in 0..LOADS {
        empty(&table).and(empty(&folder.join(DELTA))).and(settle())?;
        let load = async {
            Ok(data::writer(&*table).await?.append_files([&file], ImportOptions::new()).await?)
        };
        let (ours, [read, written]) =
            (timed(load).await?.0, peers.load_csv(&folder.join(DELTA), &file)?);
        samples
            .iter_mut()
            .zip([ours, read, written, read + written])
            .for_each(|(all, ms)| all.push(ms));
    }
    TOTALS.race(&folder, peers, &[DELTA], 1).await?;
    let [ours, read, written, theirs] = samples.map(|ms| median(&ms));
    header(&["CSV", "MB", "ledgerlake, ms", "pyarrow reads, ms", "delta-rs writes, ms"]);
    row("SF1", [megabytes, ours, read, written]);
    bench.report.add("load `lineitem` from CSV", ours, ("pyarrow and delta-rs", theirs), "ms", 1.2);

    println!();
    header(&["CSV", "MB", "ms", "peak MB"]);
    for scale in [1.0, LARGE_SCALE] {
        let megabytes = if scale > 1.0 { write(&file, scale)? } else { megabytes };
        let cost = empty(&table).and_then(|()| measure("append rows.csv", &table))?;
        row(&format!("SF{scale}"), [megabytes, cost.ms, cost.megabytes]);
    }
    Ok(fs::remove_dir_all(folder)?)
}
