//! Runs SQL statements, and writes their rows and stats.

use std::io::{self, Write};

use futures::{Stream, TryStreamExt};
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::datatypes::SchemaRef;
use ledgerlake::datafusion::common::ParamValues;
use ledgerlake::datafusion::error::DataFusionError;
use ledgerlake::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use ledgerlake::datafusion::logical_expr::LogicalPlan;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{Query, ScanStats, SqlSession};
use serde::Serialize;
use tokio::task::yield_now;

use crate::failure::{Failure, Outcome};
use crate::memory;
use crate::output::{Output, unique_names};
use crate::write::after_commit;

pub fn context(memory_limit: Option<u64>) -> Outcome<SessionContext> {
    let (mut config, mut runtime) =
        (SessionConfig::new().with_information_schema(true), RuntimeEnvBuilder::new());
    // No result may depend on the zone of the machine.
    config.options_mut().execution.time_zone = Some("UTC".to_owned());
    if let Some(limit) = memory_limit.map(|limit| usize::try_from(limit).unwrap_or(usize::MAX)) {
        (config, runtime) = memory::limit(config, runtime, limit);
    }
    Ok(SessionContext::new_with_config_rt(config, runtime.build_arc()?))
}

/// A session, and what holds for each of its statements.
pub struct Runner {
    pub session: SqlSession,
    pub params: Option<ParamValues>,
    pub stats: bool,
}

impl Runner {
    /// Gives how many rows the last statement had, if it was a query.
    pub async fn script(&self, script: &str, output: &mut Output) -> Outcome<Option<u64>> {
        let (statements, mut rows) = (self.session.split(script)?, None);
        for (position, statement) in statements.iter().enumerate() {
            rows = self.statement(statement, output, position + 1 == statements.len()).await?;
        }
        Ok(rows)
    }

    pub async fn statement(
        &self,
        sql: &str,
        output: &mut Output,
        is_last: bool,
    ) -> Outcome<Option<u64>> {
        let query = match self.params.clone() {
            Some(params) => self.session.sql_with_params(sql, params).await?,
            None => self.session.sql(sql).await?,
        };
        let rows = match run_query(&query, output, is_last).await {
            // What is left of the script may write, and must not be skipped in silence.
            Err(Failure::ClosedPipe) if !is_last => None,
            outcome if matches!(query.dataframe().logical_plan(), LogicalPlan::Dml(_)) => {
                after_commit(outcome.map(drop), "the statement ran").map(|()| None)?
            }
            outcome => outcome?,
        };
        if self.stats {
            write_stats(query.stats())?;
        }
        Ok(rows)
    }
}

/// Gives how many rows it showed, if it has any columns.
pub async fn run_query(query: &Query, output: &mut Output, is_last: bool) -> Outcome<Option<u64>> {
    let batches = query.stream().await?;
    let schema = unique_names(query.dataframe().schema(), &batches.schema());
    let is_shown = !schema.fields().is_empty() && (is_last || output.takes_many_results());
    write_rows(batches.map_err(explained), is_shown.then_some(schema), output).await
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

fn explained(error: DataFusionError) -> Failure {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(problem) => Failure::Other(format!(
            "the query needs more than --memory-limit, in a step that can't spill further: {problem}"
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
