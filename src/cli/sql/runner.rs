//! Runs SQL statements, and writes their rows and stats.

use std::error::Error as _;
use std::io::{self, Write};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::datatypes::SchemaRef;
use ledgerlake::datafusion::common::ParamValues;
use ledgerlake::datafusion::error::DataFusionError;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{Error, Query, ScanStats, SqlSession, memory_limited};
use serde::Serialize;
use tokio::task::yield_now;

use crate::failure::{Failure, Outcome};
use crate::output::commits::after_commit;
use crate::output::{Output, unique_names};
use crate::terminal::subscriber::{has_commits, take_commits};

pub fn context(memory_limit: Option<u64>) -> Outcome<SessionContext> {
    let mut config = SessionConfig::new().with_information_schema(true);
    // No result may depend on the zone of the machine.
    config.options_mut().execution.time_zone = Some("UTC".to_owned());
    let (config, runtime) = memory_limited(config, memory_limit)?;
    Ok(SessionContext::new_with_config_rt(config, runtime))
}

pub const UNCOMMITTED: &str = "the transaction was not committed, so nothing of it was changed";

/// A session, and what holds for each of its statements.
pub struct Runner {
    pub session: SqlSession,
    pub params: Option<ParamValues>,
    pub stats: bool,
}

/// What the statements of one script have done so far.
#[derive(Default)]
pub struct Progress {
    statements: usize,
    /// Each event in words, with the statement that made it.
    commits: Vec<String>,
    has_shown_query: bool,
}

impl Progress {
    /// Runs the next statement, and notes its commits whether or not it then fails.
    pub async fn step<T>(&mut self, statement: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        self.statements += 1;
        // A statement that was stopped in the shell may have left some.
        take_commits();
        let outcome = statement.await;
        let made = |event| format!("statement {} ({event})", self.statements);
        self.commits.extend(take_commits().into_iter().map(made));
        outcome
    }

    /// Passes on how the script ended. With a failure, it says what stands nonetheless.
    pub fn end<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        match outcome {
            Err(failure) if !self.commits.is_empty() && !matches!(failure, Failure::ClosedPipe) => {
                Err(Failure::AfterCommits(Box::new(failure), self.commits.join(", ")))
            }
            outcome => outcome,
        }
    }

    /// Completes the output. If that only reports on commits, its loss is no failure.
    pub fn close(&self, output: Output) -> Outcome {
        match self.commits.is_empty() || self.has_shown_query {
            true => output.close(),
            false => after_commit(output.close(), &self.commits.join(", ")),
        }
    }
}

impl Runner {
    /// Rolls back a transaction that is still open, and says whether there was one.
    pub async fn end_transaction(&self) -> bool {
        self.session.in_transaction() && self.session.sql("ROLLBACK").await.is_ok()
    }

    /// Gives how many rows the last statement had, if it was a query. `ends` is false if another
    /// is to follow these.
    pub async fn script(
        &self,
        statements: &[&str],
        ends: bool,
        output: &mut Output,
        progress: &mut Progress,
    ) -> Outcome<Option<u64>> {
        let mut rows = None;
        for (number, sql) in (1..).zip(statements) {
            let is_last = ends && number == statements.len();
            let outcome = progress.step(self.statement(sql, output, is_last)).await;
            let is_alone = is_last && number == 1;
            rows = outcome.map_err(|failure| match failure {
                Failure::ClosedPipe => failure,
                _ if is_alone => failure,
                _ => Failure::InStatement(Box::new(failure), number),
            })?;
            progress.has_shown_query |= rows.is_some();
        }
        Ok(rows)
    }

    async fn statement(
        &self,
        sql: &str,
        output: &mut Output,
        is_last: bool,
    ) -> Outcome<Option<u64>> {
        let query = match self.params.clone() {
            Some(params) => self.session.sql_with_params(sql, params).await,
            None => self.session.sql(sql).await,
        };
        let query = query.map_err(explained)?;
        let rows = match run_query(&query, output, is_last).await {
            // What is left of the script may write, and must not be skipped in silence.
            Err(Failure::ClosedPipe) if !is_last => None,
            outcome => outcome?,
        };
        if self.stats {
            write_stats(query.stats())?;
        }
        Ok(rows)
    }
}

/// Gives how many rows it showed, if it has any columns and only reads.
pub async fn run_query(query: &Query, output: &mut Output, is_last: bool) -> Outcome<Option<u64>> {
    let batches = query.stream().await.map_err(explained)?;
    let schema = unique_names(query.dataframe().schema(), &batches.schema());
    let is_shown = !schema.fields().is_empty() && (is_last || output.takes_many_results());
    let (batches, schema) = (batches.map_err(explained), is_shown.then_some(schema));
    if !query.writes() {
        return write_rows(batches, schema, output).await;
    }
    // The write ends first, so that its own failure can't pass for one to show its count.
    let counts = stream::iter(batches.try_collect::<Vec<_>>().await?).map(Ok::<_, Failure>);
    let shown = write_rows(counts, schema, output).await.map(drop);
    if has_commits() { after_commit(shown, "the statement ran") } else { shown }.map(|()| None)
}

/// Without a schema, the rows are only read.
pub async fn write_rows<E: Into<Failure>>(
    mut batches: impl Stream<Item = Result<RecordBatch, E>> + Unpin,
    schema: Option<SchemaRef>,
    output: &mut Output,
) -> Outcome<Option<u64>> {
    let (mut result, mut rows) = (schema.map(|schema| output.begin(schema)).transpose()?, 0);
    while let Some(batch) = batches.try_next().await.map_err(Into::into)? {
        rows += batch.num_rows() as u64;
        result.as_mut().map_or(Ok(()), |result| result.write(&batch))?;
        // Rows that are always ready would keep Ctrl-C waiting.
        yield_now().await;
    }
    result.map(|result| result.finish().map(|()| rows)).transpose()
}

fn explained(error: impl Into<Error>) -> Failure {
    let error = error.into();
    let cause = error.source().and_then(|cause| cause.downcast_ref::<DataFusionError>());
    match cause.map(DataFusionError::find_root) {
        Some(DataFusionError::ResourcesExhausted(_)) => Failure::Other(format!(
            "the statement needs more memory than its limit, in a step that can't spill further; --memory-limit sets that, and lets joins spill too: {error}"
        )),
        _ => error.into(),
    }
}

pub fn write_stats(scans: Vec<ScanStats>) -> Outcome {
    #[derive(Serialize)]
    struct Line {
        scans: Vec<ScanStats>,
    }
    let line = serde_json::to_string(&Line { scans }).map_err(io::Error::from)?;
    let _ = writeln!(io::stderr(), "{line}");
    Ok(())
}
