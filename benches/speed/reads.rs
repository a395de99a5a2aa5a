//! Opening a table and querying a past point of it, by turns with the peers.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use ledgerlake::arrow::array::{AsArray, RecordBatch};
use ledgerlake::arrow::compute::kernels::length::length;
use ledgerlake::arrow::compute::{cast, sum};
use ledgerlake::arrow::datatypes::{DataType, Float64Type};
use ledgerlake::arrow::ipc::reader::StreamReader;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{AppendableTable, Location, SqlSession, Verify};
use serde::Serialize;

use crate::peers::Peers;
use crate::report::figure;
use crate::{Result, median, timed};

/// In a turn, each way of each side runs at least this often and this long, so that
/// none mostly finds the caches cold or the last side's threads still busy.
pub const TURN_RUNS: usize = 3;
pub const TURN_SECONDS: f64 = 0.5;

/// A query of `t` at a version, which for ledgerlake is an event.
#[derive(Clone, Serialize)]
pub struct Read {
    pub version: u64,
    pub sql: &'static str,
    /// What a scan must give for `sql`, for a peer that has no SQL of its own.
    pub columns: &'static [&'static str],
    pub filter: Option<&'static str>,
    /// Whether that scan is the whole query.
    pub is_scan: bool,
}

/// The row count, then each column's sum, or for text its total length.
pub type Summary = Vec<f64>;

pub fn summary(batches: &[RecordBatch]) -> Result<Summary> {
    let mut totals = vec![0.0; 1 + batches.first().map_or(0, RecordBatch::num_columns)];
    for batch in batches {
        totals[0] += batch.num_rows() as f64;
        for (total, column) in totals[1..].iter_mut().zip(batch.columns()) {
            let numbers =
                if column.data_type().is_string() { length(column)? } else { column.clone() };
            *total += sum(cast(&numbers, &DataType::Float64)?.as_primitive::<Float64Type>())
                .unwrap_or(0.0);
        }
    }
    Ok(totals)
}

/// Engines round an average differently, from its sixth decimal on.
fn agree(ours: &Summary, theirs: &Summary) -> bool {
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= 1e-5 + 1e-13 * a.abs())
}

impl Read {
    /// From nothing to the last row: a new handle, and a new session. The handle is
    /// returned, to be closed once the clock has stopped, as the peers' are.
    pub async fn run(
        &self,
        location: Location,
        level: Verify,
    ) -> Result<(Vec<RecordBatch>, AppendableTable)> {
        let table = AppendableTable::builder(location).verification(level).open().await?;
        let context = SessionContext::new();
        context.register_table("t", table.provider()?)?;
        Ok((SqlSession::new(context).sql(&self.as_of()).await?.collect().await?, table))
    }

    fn as_of(&self) -> String {
        self.sql.replace("FROM t", &format!("FROM t AS OF EVENT {}", self.version))
    }

    /// The same in the program, at `on-read`.
    fn run_as_process(&self, table: &Path) -> Result<Vec<RecordBatch>> {
        let mut program = Command::new(crate::PROGRAM);
        program.args(["sql", "--verify", "on-read", "--format", "arrow", &self.as_of()]);
        let output = program.args(["--table", &format!("t={}", table.display())]).output()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(StreamReader::try_new(&output.stdout[..], None)?
            .collect::<std::result::Result<_, _>>()?)
    }

    /// Runs this on ledgerlake's table under `folder` at both levels, and on each of those
    /// peers' tables beside it, and checks that all answers agree. The sides take `turns`.
    pub async fn race(
        &self,
        folder: &Path,
        peers: &mut Peers,
        against: &[&'static str],
        turns: usize,
    ) -> Result<Medians> {
        let mut samples = BTreeMap::<_, Vec<f64>>::new();
        for _ in 0..turns {
            let mut answers = Vec::new();
            for (side, level) in [(ON_READ, Verify::OnRead), (FULL, Verify::Full)] {
                let (began, enough) = (Instant::now(), answers.len() + TURN_RUNS);
                while answers.len() < enough || began.elapsed().as_secs_f64() < TURN_SECONDS {
                    let (ms, (rows, _table)) =
                        timed(self.run(folder.join(OURS).into(), level)).await?;
                    answers.push((side, String::new(), ms, summary(&rows)?));
                }
            }
            for &peer in against {
                if peer == PROCESS {
                    for _ in 0..TURN_RUNS {
                        let (ms, rows) =
                            timed(async { self.run_as_process(&folder.join(OURS)) }).await?;
                        answers.push((PROCESS, String::new(), ms, summary(&rows)?));
                    }
                    continue;
                }
                let runs = peers.read(peer, &folder.join(peer), self)?.into_iter();
                answers
                    .extend(runs.map(|(way, seconds, answer)| (peer, way, seconds * 1e3, answer)));
            }
            let ours = answers[0].3.clone();
            for (side, way, ms, answer) in answers {
                assert!(
                    agree(&ours, &answer),
                    "{side} {way} answers {answer:?}, and ledgerlake {ours:?}"
                );
                samples.entry((side, way)).or_default().push(ms);
            }
        }
        Ok(Medians(samples.into_iter().map(|((side, way), ms)| (side, way, median(&ms))).collect()))
    }
}

pub const OURS: &str = "ledgerlake";
pub const ON_READ: &str = "`on-read`";
pub const FULL: &str = "`full`";
/// The program, which can run in a race as if it were a peer.
pub const PROCESS: &str = "a whole process";

/// Each side's ways, with their median milliseconds.
pub struct Medians(Vec<(&'static str, String, f64)>);

impl Medians {
    /// The side, and the time of its fastest way.
    pub fn best(&self, side: &'static str) -> (&'static str, f64) {
        (side, self.0.iter().filter(|way| way.0 == side).map(|way| way.2).fold(f64::NAN, f64::min))
    }

    pub fn print(&self, work: &str) {
        let way = |(side, way, ms): &(_, String, _)| {
            format!("{} {}", format!("{side} {way}").trim(), figure(*ms))
        };
        println!("- {work}, ms: {}", self.0.iter().map(way).collect::<Vec<_>>().join("; "));
    }
}
