//! The 22 TPC-H queries as of a past event, beside plain DataFusion on the same files.

use std::path::Path;

use ledgerlake::arrow::array::{RecordBatch, RecordBatchReader};
use ledgerlake::arrow::util::display::{ArrayFormatter, FormatOptions};
use ledgerlake::datafusion::prelude::{ParquetReadOptions, SessionContext};
use ledgerlake::{AppendableTable, Rows, SqlSession, Verify};
use tpchgen::generators::*;
use tpchgen::q_and_a::queries::query;
use tpchgen_arrow::*;

use crate::data::{self, LINEITEM_APPENDS};
use crate::report::{figure, header};
use crate::{Bench, Result, median, settle, timed};

const RUNS: usize = 15;
const LEVELS: [Verify; 2] = [Verify::OnRead, Verify::Full];

/// Each table, and how many appends it is loaded in.
const TABLES: [(&str, i32); 8] = [
    ("lineitem", LINEITEM_APPENDS),
    ("orders", 5),
    ("partsupp", 4),
    ("part", 1),
    ("customer", 1),
    ("supplier", 1),
    ("nation", 1),
    ("region", 1),
];

/// The specification's validation values for each query's `:1`, `:2` and so on.
#[rustfmt::skip]
const PARAMETERS: [&str; 22] = [
    "90", "15|BRASS|EUROPE", "BUILDING|1995-03-15", "1993-07-01", "ASIA|1994-01-01",
    "1994-01-01|0.06|24", "FRANCE|GERMANY", "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", "green",
    "1993-10-01", "GERMANY|0.0001", "MAIL|SHIP|1994-01-01", "special|requests", "1995-09-01",
    "1996-01-01", "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", "Brand#23|MED BOX", "300",
    "Brand#12|Brand#23|Brand#34|1|10|20", "forest|1994-01-01|CANADA", "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

fn rows(table: &str, part: i32, parts: i32) -> Box<dyn RecordBatchReader + Send> {
    match table {
        "lineitem" => Box::new(data::lineitem(part)),
        "orders" => Box::new(OrderArrow::new(OrderGenerator::new(1.0, part, parts))),
        "partsupp" => Box::new(PartSuppArrow::new(PartSuppGenerator::new(1.0, part, parts))),
        "part" => Box::new(PartArrow::new(PartGenerator::new(1.0, part, parts))),
        "customer" => Box::new(CustomerArrow::new(CustomerGenerator::new(1.0, part, parts))),
        "supplier" => Box::new(SupplierArrow::new(SupplierGenerator::new(1.0, part, parts))),
        "nation" => Box::new(NationArrow::new(NationGenerator::default())),
        _ => Box::new(RegionArrow::new(RegionGenerator::default())),
    }
}

/// Query `number` as one statement that DataFusion takes.
fn sql(number: usize) -> Result<String> {
    let mut sql = query(number as i32)
        .ok_or("no such query")?
        .replace("day (3)", "day")
        .replace("revenue:s", "revenue");
    let values: Vec<_> = PARAMETERS[number - 1].split('|').collect();
    for (at, value) in values.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", at + 1), value);
    }
    // Q6's bounds would be worked out in floats, and Q15 makes a view for itself.
    sql = sql.replace("0.06 - 0.01 and 0.06 + 0.01", "0.05 and 0.07");
    Ok(match sql.split(';').collect::<Vec<_>>()[..] {
        [view, select, _drop, _] => {
            view.replace("create view", "with").replacen(" as", " as (", 1) + ")" + select
        }
        _ => sql,
    })
}

/// Rows that tie in a query's order may come in any.
fn sorted_lines(batches: &[RecordBatch]) -> Result<Vec<String>> {
    let (mut lines, options) = (Vec::new(), FormatOptions::new());
    for batch in batches {
        let columns =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<std::result::Result<Vec<_>, _>>()?;
        let line = |row| columns.iter().map(|column| format!("{}|", column.value(row))).collect();
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines.sort();
    Ok(lines)
}

async fn load(folder: &Path) -> Result {
    for (name, parts) in TABLES {
        let table = data::writer(folder.join(name)).await?;
        // One append more, so that the event that is read lies in the past.
        for part in (1..=parts).chain([1]) {
            table.append(Rows::from_reader(rows(name, part, parts))).await?;
        }
    }
    settle()
}

/// A stock context over the files, and a session for each level. In each, every table is a view.
async fn sessions(folder: &Path) -> Result<(SessionContext, [SqlSession; 2])> {
    let (plain, ours) =
        (SessionContext::new(), LEVELS.map(|_| SqlSession::new(SessionContext::new())));
    for (name, parts) in TABLES {
        let (location, event) = (folder.join(name), parts as u64 - 1);
        let segments = data::writer(&location).await?.segments_as_of(event).await?;
        let files: Vec<_> = segments.into_iter().map(|segment| segment.path).collect();
        plain.register_table(
            name,
            plain.read_parquet(files, ParquetReadOptions::new()).await?.into_view(),
        )?;
        for (session, level) in ours.iter().zip(LEVELS) {
            let table = AppendableTable::builder(&location).verification(level).open().await?;
            session.context().register_table(format!("ledger_{name}"), table.provider()?)?;
            let view =
                format!("CREATE VIEW {name} AS SELECT * FROM ledger_{name} AS OF EVENT {event}");
            session.sql(&view).await?.collect().await?;
        }
    }
    Ok((plain, ours))
}

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, is_new) = bench.place("tpch")?;
    if is_new {
        load(&folder).await?;
    }
    let (plain, ours) = sessions(&folder).await?;
    header(&["query", "DataFusion, ms", "`on-read`", "`full`"]);
    let mut medians = Vec::new();
    for number in 1..=PARAMETERS.len() {
        let (sql, mut samples, mut expected) = (sql(number)?, [const { Vec::new() }; 3], None);
        // Each side goes first equally often.
        for side in (0..3 * RUNS).map(|turn| (turn + turn / 3) % 3) {
            let (ms, rows) = match side {
                0 => timed(async { Ok(plain.sql(&sql).await?.collect().await?) }).await?,
                _ => timed(async { Ok(ours[side - 1].sql(&sql).await?.collect().await?) }).await?,
            };
            let lines = sorted_lines(&rows)?;
            assert!(
                !lines.is_empty() && lines == *expected.get_or_insert(lines.clone()),
                "Q{number}: the answers differ"
            );
            samples[side].push(ms);
        }
        let [theirs, on_read, full] = samples.map(|ms| median(&ms));
        println!(
            "| Q{number} | {} | {:.2}× | {:.2}× |",
            figure(theirs),
            on_read / theirs,
            full / theirs
        );
        medians.push((number, [theirs, on_read, full]));
    }
    let mean = |side: usize| {
        (medians.iter().map(|(_, ms)| ms[side].ln()).sum::<f64>() / medians.len() as f64).exp()
    };
    for (side, level) in (1..).zip(LEVELS) {
        bench.report.add(
            &format!("TPC-H, geometric mean, `{level}`"),
            mean(side),
            ("DataFusion", mean(0)),
            "ms",
            1.05,
        );
        let worst =
            medians.iter().max_by(|(_, a), (_, b)| (a[side] / a[0]).total_cmp(&(b[side] / b[0])));
        let (number, ms) = worst.ok_or("no queries")?;
        bench.report.add(
            &format!("TPC-H, worst (Q{number}), `{level}`"),
            ms[side],
            ("DataFusion", ms[0]),
            "ms",
            1.2,
        );
    }
    Ok(())
}
