//! The `sql` command.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use ledgerlake::SqlSession;
use ledgerlake::datafusion::common::ScalarValue;

use super::runner::{Progress, Runner, UNCOMMITTED};
use super::script::{read_script, takes_key};
use super::tables::Tables;
use super::{parameter, receipt, shell};
use crate::cluster;
use crate::failure::{Failure, Outcome};
use crate::flags::common::{Level, parse_pair};
use crate::flags::units::parse_size;
use crate::output::OutputArgs;
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Sql {
    #[command(flatten)]
    tables: Tables,
    /// Statements, separated by semicolons [default: a shell, or what standard input holds]
    pub query: Option<String>,
    /// Read the statements from this file
    #[arg(short, long, value_name = "FILE", conflicts_with = "query")]
    file: Option<PathBuf>,
    /// A value for $NAME: a plain number, or else text; quote it as '42' to make that text. May be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter::parse)]
    params: Vec<(String, ScalarValue)>,
    /// A message to keep in each event that the statements make
    #[arg(short, long)]
    message: Option<String>,
    /// An author to name in those events
    #[arg(long, env = "LEDGERLAKE_AUTHOR", hide_env_values = true)]
    author: Option<String>,
    /// A key and value to keep in those events; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    metadata: Vec<(String, String)>,
    /// Run the one statement that writes only if no event has this key
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    idempotency_key: Option<String>,
    #[command(flatten)]
    pub record: receipt::Record,
    /// After each statement, write its points and work to standard error as one JSON line
    #[arg(long)]
    stats: bool,
    /// About how much a query may hold; sorts and groups spill to the temporary folder, and joins if this is given [default: 40% of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,
    /// Run the queries on the cluster that has this scheduler, such as df://127.0.0.1:50050
    #[arg(long, value_name = "URL", conflicts_with = "receipt")]
    cluster: Option<String>,
    #[command(flatten)]
    level: Level,
    #[command(flatten)]
    output: OutputArgs,
}

impl Sql {
    pub fn is_shell(&self) -> bool {
        self.query.is_none() && self.file.is_none() && io::stdin().is_terminal()
    }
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
    let script = read_script(args.query, args.file).await?;
    let (mut statements, mut progress) = (runner.session.split(&script)?, Progress::default());
    let writes = statements.iter().filter(|sql| takes_key(sql)).count();
    if args.idempotency_key.is_some() && writes > 1 {
        return Err(Failure::Usage(
            "a key is for one statement; before each, SET ledgerlake.idempotency_key = '…'"
                .to_owned(),
        ));
    }
    let recorded = receipt_file.map(|file| (file, statements.pop().unwrap_or_default()));
    let run = async {
        runner.script(&statements, recorded.is_none(), &mut output, &mut progress).await?;
        if runner.end_transaction().await {
            let problem = match recorded {
                Some(_) => "a receipt is of the last statement, which must be a query after COMMIT",
                None => "the script ends without COMMIT",
            };
            return Err(Failure::Other(format!("{problem}: {UNCOMMITTED}")));
        }
        let Some((file, last)) = recorded else {
            return progress.close(output);
        };
        let receipt = progress.step(args.record.run(&runner, last, &mut output)).await?;
        output.close().and_then(|()| file.write_text(&receipt))
    };
    let outcome = run.await;
    if runner.end_transaction().await {
        note(&format!("note: {UNCOMMITTED}"));
    }
    progress.end(outcome)
}

async fn session(args: &Sql) -> Outcome<SqlSession> {
    let (level, session) =
        (&args.level, args.tables.session(&args.level, args.memory_limit).await?);
    let state = session.context().state_ref();
    let metadata = Some(serde_json::json!(BTreeMap::from_iter(args.metadata.clone())).to_string());
    let notes = [
        ("metadata", &metadata),
        ("message", &args.message),
        ("author", &args.author),
        ("idempotency_key", &args.idempotency_key),
    ];
    for (name, text) in notes.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?))) {
        state.write().config_mut().options_mut().set(&format!("ledgerlake.{name}"), text)?;
    }
    for (name, is_on) in [
        ("escape_formulas", args.output.escapes_formulas()),
        ("without_erased", level.without_erased),
    ] {
        state
            .write()
            .config_mut()
            .options_mut()
            .set(&format!("ledgerlake.{name}"), &is_on.to_string())?;
    }
    args.cluster.iter().try_fold(session, |session, url| cluster::attach(session, url))
}
