//! The 22 TPC-H queries as of a past event, beside plain DataFusion on the same files.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::util::display::{ArrayFormatter, FormatOptions};
use ledgerlake::datafusion::prelude::{ParquetReadOptions, SessionContext};
use ledgerlake::{Rows, SqlSession};

use crate::report::{figure, header};
use crate::workload::{QUERIES, TABLES, rows, sql};
use crate::{Bench, Result, data, median, settle, timed};

const RUNS: usize = 7;
/// A short query gets more runs, or the worst of 22 ratios would mostly show the machine's noise.
const QUERY_TIME: Duration = Duration::from_secs(4);

/// DataFusion's quotients have fewer places than ours, and both are cut.
fn to_six_places(value: String) -> String {
    let end = value.find('.').filter(|_| value.parse::<f64>().is_ok()).map(|point| point + 7);
    end.and_then(|end| value.get(..end)).unwrap_or(&value).to_owned()
}

/// Rows that tie in a query's order may come in any.
fn sorted_lines(batches: &[RecordBatch]) -> Result<Vec<String>> {
    let (mut lines, options) = (Vec::new(), FormatOptions::new());
    for batch in batches {
        let columns =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<std::result::Result<Vec<_>, _>>()?;
        let line = |row| {
            columns
                .iter()
                .map(|column| to_six_places(column.value(row).to_string()) + "|")
                .collect()
        };
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines.sort();
    Ok(lines)
}

pub async fn tables(bench: &Bench) -> Result<PathBuf> {
    let (folder, is_new) = bench.place("tpch")?;
    for (name, parts) in TABLES.into_iter().filter(|_| is_new) {
        let table = data::writer(folder.join(name)).await?;
        // One append more, so that the event that is read lies in the past.
        for part in (1..=parts).chain([1]) {
            table.append(Rows::from_reader(rows(name, 1.0, part, parts))).await?;
        }
    }
    settle().map(|()| folder)
}

/// Gives `plain` the files, and `ours` the tables. In each, every table is a view.
async fn register(folder: &Path, plain: &SessionContext, ours: &SqlSession) -> Result {
    for (name, parts) in TABLES {
        let (location, event) = (folder.join(name), parts as u64 - 1);
        let table = data::writer(&location).await?;
        let segments = table.segments_as_of(event).await?;
        let files: Vec<_> = segments.into_iter().map(|segment| segment.path).collect();
        plain.register_table(
            name,
            plain.read_parquet(files, ParquetReadOptions::new()).await?.into_view(),
        )?;
        ours.context().register_table(format!("ledger_{name}"), table.provider()?)?;
        let view = format!("CREATE VIEW {name} AS SELECT * FROM ledger_{name} AS OF EVENT {event}");
        ours.sql(&view).await?.collect().await?;
    }
    Ok(())
}

/// For each query, the median milliseconds of `plain` and of `ours`.
pub async fn compare(
    folder: &Path,
    (engine, plain): (&str, &SessionContext),
    ours: &SqlSession,
) -> Result<Vec<[f64; 2]>> {
    register(folder, plain, ours).await?;
    // Otherwise it works out money in floats, and its answers differ.
    plain.sql("SET datafusion.sql_parser.parse_float_as_decimal = true").await?;
    header(&["query", &format!("{engine}, ms"), "ledgerlake"]);
    let mut medians = Vec::new();
    for number in QUERIES {
        let (sql, mut samples, mut expected) = (sql(number)?, [const { Vec::new() }; 2], None);
        let began = Instant::now();
        let rounds = (0..).take_while(|&round| round < RUNS || began.elapsed() < QUERY_TIME);
        // The sides take turns at going first.
        for side in rounds.flat_map(|round| [round % 2, 1 - round % 2]) {
            let (ms, rows) = match side {
                0 => timed(async { Ok(plain.sql(&sql).await?.collect().await?) }).await?,
                _ => timed(async { Ok(ours.sql(&sql).await?.collect().await?) }).await?,
            };
            let lines = sorted_lines(&rows)?;
            assert!(
                !lines.is_empty() && lines == *expected.get_or_insert(lines.clone()),
                "Q{number}: the answers differ"
            );
            samples[side].push(ms);
        }
        let ms = samples.map(|ms| median(&ms));
        println!("| Q{number} | {} | {:.2}× |", figure(ms[0]), ms[1] / ms[0]);
        medians.push(ms);
    }
    Ok(medians)
}

pub fn geometric_means(medians: &[[f64; 2]]) -> [f64; 2] {
    let logarithms = |side: usize| medians.iter().map(|ms| ms[side].ln()).sum::<f64>();
    [0, 1].map(|side| (logarithms(side) / medians.len() as f64).exp())
}

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, ours) = (tables(bench).await?, SqlSession::new(SessionContext::new()));
    let medians = compare(&folder, ("DataFusion", &SessionContext::new()), &ours).await?;
    let mut add = |name: &str, [theirs, ours]: [f64; 2], target| {
        bench.report.add(&format!("TPC-H, {name}"), ours, ("DataFusion", theirs), "ms", target);
    };
    add("geometric mean", geometric_means(&medians), 1.1);
    let ratio = |ms: &[f64; 2]| ms[1] / ms[0];
    let worst = QUERIES.zip(&medians).max_by(|(_, a), (_, b)| ratio(a).total_cmp(&ratio(b)));
    let (number, ms) = worst.ok_or("no queries")?;
    add(&format!("worst (Q{number})"), *ms, 1.2);
    Ok(())
}
