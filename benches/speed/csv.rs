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

/// Gives the file's megabytes and rows.
fn write(file: &Path, scale: f64) -> Result<(f64, u64)> {
    let mut rows = 0;
    let mut writer = Writer::new(BufWriter::new(File::create(file)?));
    for batch in LineItemArrow::new(LineItemGenerator::new(scale, 1, 1)) {
        let batch = batch?;
        writer.write(&batch)?;
        rows += batch.num_rows() as u64;
    }
    drop(writer);
    settle()?;
    Ok((file.metadata()?.len() as f64 / 1e6, rows))
}

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, peers) = (bench.folder.join("csv"), &mut Peers::start(&bench.folder)?);
    let (file, table) = (folder.join("rows.csv"), folder.join(OURS));
    empty(&folder)?;
    let small = write(&file, 1.0)?;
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
    row("SF1", [small.0, ours, read, written]);
    bench.report.add("load `lineitem` from CSV", ours, ("pyarrow and delta-rs", theirs), "ms", 1.2);

    println!();
    header(&["CSV", "MB", "ms", "peak MB"]);
    for scale in [1.0, LARGE_SCALE] {
        let (megabytes, written_rows) = if scale > 1.0 { write(&file, scale)? } else { small };
        let cost = empty(&table).and_then(|()| measure("append rows.csv", &table))?;
        row(&format!("SF{scale}"), [megabytes, cost.ms, cost.megabytes]);
        let rows = data::writer(&*table).await?.log().await?[0].added_records;
        assert_eq!(rows, written_rows, "SF{scale}");
        if scale > 1.0 {
            bench.report.add(
                "peak memory loading 5 GB of CSV",
                cost.megabytes,
                ("budget", 512.0),
                "MB",
                1.0,
            );
        }
    }
    Ok(fs::remove_dir_all(folder)?)
}
