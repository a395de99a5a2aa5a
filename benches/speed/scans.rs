//! TPC-H Q1 and Q6 as of a past event, beside plain DataFusion on the same files.

use ledgerlake::datafusion::prelude::{ParquetReadOptions, SessionContext};
use ledgerlake::{AppendableTable, Result, Rows, SqlSession, Verify};
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::{median_ms, timed};

const APPENDS: i32 = 20;
const RUNS: usize = 51;

const QUERIES: [(&str, &str); 2] = [
    (
        "Q1",
        "SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
                sum(l_extendedprice * (1 - l_discount)), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
                avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
         FROM {lineitem} WHERE l_shipdate <= DATE '1998-09-02'
         GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus",
    ),
    (
        "Q6",
        "SELECT sum(l_extendedprice * l_discount) FROM {lineitem}
         WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
           AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24",
    ),
];

pub async fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let table =
        AppendableTable::builder(folder.path()).verification(Verify::OnRead).open_or_new().await?;
    // One append more, so that the event that is read lies in the past.
    for part in (1..=APPENDS).chain([1]) {
        table
            .append(Rows::from_reader(LineItemArrow::new(LineItemGenerator::new(
                1.0, part, APPENDS,
            ))))
            .await?;
    }
    let event = APPENDS as u64 - 1;
    let files: Vec<_> =
        table.segments_as_of(event).await?.into_iter().map(|segment| segment.path).collect();

    let plain = SessionContext::new();
    plain.register_table(
        "lineitem",
        plain.read_parquet(files, ParquetReadOptions::new()).await?.into_view(),
    )?;
    let ours = SqlSession::new(SessionContext::new());
    ours.context().register_table("lineitem", table.provider()?)?;

    println!("\n| query | DataFusion | ledgerlake, on-read | ratio |\n| --- | --- | --- | --- |");
    for (name, sql) in QUERIES {
        let (mut theirs_took, mut ours_took) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            let theirs = timed(async {
                Ok(plain.sql(&sql.replace("{lineitem}", "lineitem")).await?.collect().await?)
            })
            .await?;
            let as_of = sql.replace("{lineitem}", &format!("lineitem AS OF EVENT {event}"));
            let verified = timed(async { ours.sql(&as_of).await?.collect().await }).await?;
            assert_eq!(
                theirs.1[0].columns(),
                verified.1[0].columns(),
                "{name}: the answers differ"
            );
            theirs_took.push(theirs.0);
            ours_took.push(verified.0);
        }
        let (theirs, ours) = (median_ms(theirs_took), median_ms(ours_took));
        println!("| {name} | {theirs:.0} ms | {ours:.0} ms | {:.2}× |", ours / theirs);
    }
    Ok(())
}
