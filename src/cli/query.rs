//! The `sql` command.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake::datafusion::common::TableReference;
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
use crate::write::after_commit;
use crate::{memory, shell};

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
    if args.is_shell() && output.file().is_some() {
        // A statement that is stopped would leave some of its rows in it.
        return Err(Failure::Usage(
            "--output needs a query; in the shell, use COPY … TO".to_owned(),
        ));
    }
    let context = context(args.memory_limit)?;
    let factory = Arc::new(args.level.storage.apply_to(TableFactory::new(args.level.verify)));
    context
        .state_ref()
        .write()
        .table_factories_mut()
        .insert(TableFactory::FILE_TYPE.into(), factory);
    let session = SqlSession::new(context);
    for given in &args.tables {
        let (name, location) = name_and_location(given)?;
        let provider =
            args.level.reader(location).open().await?.on_branch(&args.branch).provider()?;
        // SQL reads `FROM Trades` as `trades`, and `FROM "Trades"` as it stands.
        let mut spellings = vec![name.to_ascii_lowercase(), name];
        spellings.dedup();
        for spelling in spellings.into_iter().map(TableReference::bare) {
            if session.context().table_exist(spelling.clone())? {
                return Err(Failure::Usage(format!(
                    "two tables are called {spelling}; name one with --table NAME=TABLE"
                )));
            }
            session.context().register_table(spelling, provider.clone())?;
        }
    }
    if args.is_shell() {
        shell::run(&session, &mut output, args.stats).await?;
    } else {
        let script = match args.query {
            Some(script) => script,
            None => spawn_blocking(|| io::read_to_string(io::stdin()))
                .await
                .map_err(io::Error::from)??,
        };
        run_script(&session, &script, &mut output, args.stats).await?;
    }
    output.close()
}

fn name_and_location(given: &str) -> Outcome<(String, &str)> {
    let is_name =
        |name: &str| !name.is_empty() && !name.contains(['/', '\\']) && !Path::new(given).is_dir();
    if let Some((name, location)) = given.split_once('=').filter(|(name, _)| is_name(name)) {
        return Ok((name.to_owned(), location));
    }
    let name_of = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
    // The query of a URL is refused later, without being shown.
    let path = match url::Url::parse(given) {
        Ok(url) if given.contains("://") => url.to_file_path().unwrap_or_else(|()| {
            format!("{}{}", url.host_str().unwrap_or_default(), url.path()).into()
        }),
        _ => given.into(),
    };
    match name_of(&path).or_else(|| name_of(&path.canonicalize().ok()?)) {
        Some(name) => Ok((name, given)),
        None => {
            Err(Failure::Usage(format!("{given:?} has no name; give one with --table NAME=TABLE")))
        }
    }
}

/// Gives how many rows the last statement had, if it was a query.
pub async fn run_script(
    session: &SqlSession,
    script: &str,
    output: &mut Output,
    stats: bool,
) -> Outcome<Option<u64>> {
    let (statements, mut rows) = (session.split(script)?, None);
    for (position, statement) in statements.iter().enumerate() {
        let is_last = position + 1 == statements.len();
        let query = session.sql(statement).await?;
        rows = match run_query(&query, output, is_last).await {
            // What is left of the script may write, and must not be skipped in silence.
            Err(Failure::ClosedPipe) if !is_last => None,
            outcome if matches!(query.dataframe().logical_plan(), LogicalPlan::Dml(_)) => {
                after_commit(outcome.map(drop), "the statement ran").map(|()| None)?
            }
            outcome => outcome?,
        };
        if stats {
            write_stats(query.stats())?;
        }
    }
    Ok(rows)
}

/// Gives how many rows it showed, if it has any columns.
pub async fn run_query(query: &Query, output: &mut Output, is_last: bool) -> Outcome<Option<u64>> {
    let (mut batches, mut rows) = (query.stream().await?, 0);
    let schema = unique_names(query.dataframe().schema(), &batches.schema());
    let is_shown = !schema.fields().is_empty() && (is_last || output.takes_many_results());
    let mut result = is_shown.then(|| output.begin(schema)).transpose()?;
    while let Some(batch) = batches.try_next().await.map_err(explained)? {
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

fn write_stats(scans: Vec<ScanStats>) -> Outcome {
    #[derive(Serialize)]
    struct Line {
        scans: Vec<ScanStats>,
    }
    let line = serde_json::to_string(&Line { scans }).map_err(io::Error::from)?;
    let _ = writeln!(io::stderr(), "{line}");
    Ok(())
}
