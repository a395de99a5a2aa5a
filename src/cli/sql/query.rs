//! The `sql` command.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use ledgerlake::datafusion::common::{ScalarValue, TableReference};
use ledgerlake::{SqlSession, TableBuilder, TableDirectory, TableFactory};
use tokio::task::spawn_blocking;

use super::runner::{Progress, Runner, UNCOMMITTED, context};
use super::script::takes_key;
use super::tables::{name_and_location, open_all};
use super::{parameter, receipt, shell};
use crate::cluster;
use crate::failure::{Failure, Outcome};
use crate::flags::common::{Level, parse_pair};
use crate::flags::units::parse_size;
use crate::output::OutputArgs;
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Sql {
    /// A table to query; NAME defaults to the folder's. May be repeated
    #[arg(long = "table", short, value_name = "[NAME=]TABLE")]
    tables: Vec<String>,
    /// A folder or URL whose tables all go by their names, and in which CREATE TABLE makes one
    #[arg(long, env = "LEDGERLAKE_CATALOG", value_name = "DIR", hide_env_values = true)]
    catalog: Option<String>,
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
    /// About how much a query may hold; sorts, groups and joins spill to the temporary folder [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,
    /// Run the queries on the cluster that has this scheduler, such as df://127.0.0.1:50050
    #[arg(long, value_name = "URL", conflicts_with = "receipt")]
    cluster: Option<String>,
    /// The branch that the tables read and write where a statement names no point
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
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
    let script = match args.query {
        Some(script) => script,
        None => spawn_blocking(|| read_script(args.file)).await.map_err(io::Error::from)??,
    };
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

/// From the file, or else from standard input.
fn read_script(file: Option<PathBuf>) -> Outcome<String> {
    let file = file.filter(|file| file.as_os_str() != "-");
    let (mut bytes, name) =
        (Vec::new(), file.as_ref().map_or("-".into(), |file| file.to_string_lossy()));
    let read = match &file {
        Some(file) => File::open(file).and_then(|mut file| file.read_to_end(&mut bytes)),
        None => io::stdin().read_to_end(&mut bytes),
    };
    read.map_err(|error| Failure::Other(format!("can't read {name}: {}", error.kind())))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (script, _, false) => Ok(script.into_owned()),
        _ => Err(Failure::Other(format!("{name} isn't UTF-8 text; save it as that"))),
    }
}

async fn session(args: &Sql) -> Outcome<SqlSession> {
    let (context, level) = (context(args.memory_limit)?, &args.level);
    let (storage, verify) = (level.storage.clone(), level.verify);
    let (trusted, key) = (level.trust.known.keys()?, level.trust.sign_key()?);
    let factory = TableFactory::default().with_options(move |_, table| {
        let table = storage.apply(table).verification(verify);
        let table = trusted.iter().cloned().fold(table, TableBuilder::trust_key);
        key.iter().cloned().fold(table, TableBuilder::sign_key)
    });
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
    let mut session = SqlSession::new(context);
    // An empty variable is one that isn't set.
    if let Some(place) = args.catalog.as_deref().filter(|place| !place.is_empty()) {
        let options = level.trust.apply_keys(level.storage.builder(place).verification(verify))?;
        let tables = TableDirectory::open_or_new(options).await?;
        session = session.with_catalog(tables.on_branch(&args.branch))?;
    }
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
