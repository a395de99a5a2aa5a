//! The `sql` command.

use std::io::{self, Write};
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::datatypes::SchemaRef;
use ledgerlake::datafusion::common::{ParamValues, TableReference};
use ledgerlake::datafusion::error::DataFusionError;
use ledgerlake::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use ledgerlake::datafusion::logical_expr::LogicalPlan;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{Query, ScanStats, SqlSession, TableFactory};
use serde::Serialize;
use tokio::task::{spawn_blocking, yield_now};

use crate::args::Sql;
use crate::failure::{Failure, Outcome};
use crate::output::{Output, unique_names};
use crate::script::takes_key;
use crate::tables::{name_and_location, open_all};
use crate::write::after_commit;
use crate::{cluster, memory, parameter, shell};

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

pub async fn run(args: Sql) -> Outcome {
    let mut output = args.output.open()?;
    let receipt_file = args.record.open(&output)?;
    if args.is_shell() && (output.file().is_some() || receipt_file.is_some()) {
        // A statement that is stopped would leave some of its rows in it.
        return Err(Failure::Usage(
            "--output and --receipt need a query; in the shell, use COPY … TO".to_owned(),
        ));
    }
    let runner = Runner {
        session: session(&args).await?,
        params: parameter::values(&args.params),
        stats: args.stats,
    };
    if args.is_shell() {
        return shell::run(&runner, &mut output).await.and_then(|()| output.close());
    }
    let script = match args.query {
        Some(script) => script,
        None => {
            spawn_blocking(|| io::read_to_string(io::stdin())).await.map_err(io::Error::from)??
        }
    };
    let writes = runner.session.split(&script)?.into_iter().filter(|sql| takes_key(sql)).count();
    if args.idempotency_key.is_some() && writes > 1 {
        return Err(Failure::Usage(
            "a key is for one statement; before each, SET ledgerlake.idempotency_key = '…'"
                .to_owned(),
        ));
    }
    let Some(receipt_file) = receipt_file else {
        return runner.script(&script, &mut output).await.and_then(|_| output.close());
    };
    let mut statements = runner.session.split(&script)?;
    let last = statements.pop().unwrap_or_default();
    for statement in statements {
        runner.statement(statement, &mut output, false).await?;
    }
    let receipt = args.record.run(&runner, last, &mut output).await?;
    output.close().and_then(|()| receipt_file.write_text(&receipt))
}

async fn session(args: &Sql) -> Outcome<SqlSession> {
    let (context, level) = (context(args.memory_limit)?, &args.level);
    let factory = level.storage.apply_to(TableFactory::new(level.verify));
    let factory = level.trust.known.keys()?.into_iter().fold(factory, TableFactory::with_trust_key);
    let factory = level.trust.sign_key()?.into_iter().fold(factory, TableFactory::with_sign_key);
    let state = context.state_ref();
    state.write().table_factories_mut().insert(TableFactory::FILE_TYPE.into(), Arc::new(factory));
    let places: Vec<_> =
        args.tables.iter().map(|given| name_and_location(given)).collect::<Outcome<_>>()?;
    for ((name, _), table) in places.iter().zip(open_all(level, &places, Vec::new()).await?) {
        let provider = table.on_branch(&args.branch).provider()?;
        // SQL reads `FROM Trades` as `trades`, and `FROM "Trades"` as it stands.
        let mut spellings = vec![name.to_ascii_lowercase(), name.clone()];
        spellings.dedup();
        for spelling in spellings.into_iter().map(TableReference::bare) {
            if context.table_exist(spelling.clone())? {
                return Err(Failure::Usage(format!(
                    "two tables are called {spelling}; name one with --table NAME=TABLE"
                )));
            }
            context.register_table(spelling, provider.clone())?;
        }
    }
    let session = SqlSession::new(context);
    let notes = [
        ("message", &args.message),
        ("author", &args.author),
        ("idempotency_key", &args.idempotency_key),
    ];
    for (name, text) in notes.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?))) {
        state.write().config_mut().options_mut().set(&format!("ledgerlake.{name}"), text)?;
    }
    args.cluster.iter().try_fold(session, |session, url| cluster::attach(session, url))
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

    async fn statement(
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
