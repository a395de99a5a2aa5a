//! The command line's grammar.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::{Parser, Subcommand};
use ledgerlake::datafusion::common::ScalarValue;
use ledgerlake::{Point, TableBuilder, Verify};

use crate::failure::Outcome;
use crate::output::{OutputArgs, formats};
use crate::storage::Storage;
use crate::trust::Trust;
use crate::units::{parse_age, parse_size};
use crate::{append, changes, cluster, damage, evidence, history, keys, log, parameter, receipt};

const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  any other error: bad SQL or input, no such table or point
  2  wrong usage
  3  integrity: changed, missing, cut off, forked, or not signed by a trusted key
  4  that point was reclaimed
  5  conflict with another writer
  6  worth retrying: the store is unreachable, or a commit's outcome is unknown";

/// Parquet tables with verified time travel.
///
/// A read of the past returns exactly what was on record then, or refuses and
/// names the cause. Try `ledgerlake demo`.
#[derive(Parser)]
#[command(name = "ledgerlake", version, after_help = first_steps(), after_long_help = format!("{}\n\n{EXIT_CODES}", first_steps()))]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
}

fn first_steps() -> String {
    examples(&[
        "append trades january.csv",
        "sql --table trades 'SELECT * FROM trades AS OF EVENT 0'",
        "log trades",
    ])
}

pub fn examples(commands: &[&str]) -> String {
    let heading = if commands.len() == 1 { "Example:" } else { "Examples:" };
    commands
        .iter()
        .fold(heading.to_owned(), |text, command| format!("{text}\n  ledgerlake {command}"))
}

#[derive(Subcommand)]
pub enum Command {
    /// Build a small table, travel in it, tamper with it and show the refusal
    #[command(after_help = examples(&["demo"]))]
    Demo,
    /// Make an empty table
    #[command(after_help = examples(&["create trades --schema 'id BIGINT NOT NULL, sym VARCHAR, qty INT'"]))]
    Create(Create),
    /// Append CSV, JSON, Parquet or Arrow files, or folders of them, as one event
    #[command(after_help = examples(&[
        "append trades january.csv --message 'January'",
        "append trades exports/ --dry-run",
        "append trades january.csv --replace-where 'id < 100'",
        "append trades march.csv.gz --date-order dmy --decimal-mark comma",
    ]))]
    Append(Box<append::Append>),
    /// Run SQL, with AS OF; without a query, a shell
    #[command(after_help = examples(&[
        "sql --table trades 'SELECT * FROM trades AS OF EVENT 3 WHERE qty > 100'",
        "sql --table trades 'SELECT * FROM trades' --output trades.parquet",
        "sql --table trades",
    ]))]
    Sql(Sql),
    /// Show the events, oldest first
    #[command(after_help = examples(&["log trades", "log trades --oneline -n 20", "log trades --format json"]))]
    Log(log::Log),
    /// List every snapshot that was ever made
    #[command(after_help = examples(&["snapshots trades"]))]
    Snapshots(Inspect),
    /// List a point's Parquet files, after hashing each
    #[command(
        mut_arg("format", |format| format.value_parser(formats(true))),
        after_help = examples(&["segments trades --event 3 --where 'qty > 100'", "segments trades --format duckdb"])
    )]
    Segments(Segments),
    /// List a point's columns
    #[command(after_help = examples(&["schema trades --event 3"]))]
    Schema(InspectPoint),
    /// Rewrite small neighbouring segments as large ones
    #[command(after_help = examples(&["compact trades", "compact trades --sort-by sym,qty:desc"]))]
    Compact(Compact),
    /// Reclaim the files that no branch, tag or recent state needs
    #[command(after_help = examples(&["expire trades --older-than 30d --dry-run"]))]
    Expire(history::Expire),
    /// Point main back at an earlier point, as a new event
    #[command(after_help = examples(&["rollback trades --event 3"]))]
    Rollback(history::Rollback),
    /// Take one append's rows out, and keep all later ones
    #[command(after_help = examples(&["revert trades --event 1 --message 'February was loaded twice'"]))]
    Revert(history::Revert),
    /// List the rows that came to main and went from it, in event order
    #[command(after_help = examples(&["changes trades --after 0", "changes trades --cursor trades.cursor --format jsonl"]))]
    Changes(changes::Changes),
    /// Raise the minimum retention, for good: no younger history can then be reclaimed
    #[command(after_help = examples(&["retain trades --at-least 90d"]))]
    Retain(history::Retain),
    /// Fixed names for snapshots
    #[command(subcommand, after_help = examples(&["tag create trades q1-close --event 3"]))]
    Tag(history::Tag),
    /// Moving names for snapshots, to write, audit and then publish
    #[command(subcommand, after_help = examples(&[
        "branch create trades staging",
        "append trades january.csv --branch staging",
        "branch publish trades staging",
    ]))]
    Branch(history::Branch),
    /// Check every event, pack and unreclaimed segment, and list all damage
    #[command(after_help = examples(&["verify trades", "verify trades --deep"]))]
    Verify(damage::Verify),
    /// Copy the sound part of a damaged table to a new place
    #[command(after_help = examples(&["salvage trades trades-saved"]))]
    Salvage(damage::Salvage),
    /// Print a statement of the ledger's size and root hash, to keep outside the table
    #[command(after_help = examples(&[
        "anchor trades --output q1.anchor",
        "verify trades --anchor q1.anchor",
    ]))]
    Anchor(evidence::Print),
    /// Write a folder with which an auditor can check a point, with Python alone
    #[command(after_help = examples(&["export trades --event 1 --output q1"]))]
    Export(evidence::Export),
    /// Run a receipt's query again, print the result, and confirm it bit for bit
    #[command(after_help = examples(&[
        "sql --table trades 'SELECT sum(qty) FROM trades' --receipt total.json",
        "reproduce total.json",
    ]))]
    Reproduce(receipt::Reproduce),
    /// Prove that an event is in an anchored ledger, or that one anchor extends another
    #[command(after_help = examples(&[
        "prove trades --event 1 --anchor q1.anchor --output 1.tlog-proof",
        "prove trades --from q1.anchor --anchor q2.anchor --output q1-q2.proof",
    ]))]
    Prove(evidence::Prove),
    /// Check a proof, without the table
    #[command(after_help = examples(&[
        "check-proof 1.tlog-proof --anchor q1.anchor",
        "check-proof q1-q2.proof --anchor q1.anchor --trust-key ops.key.pub",
    ]))]
    CheckProof(evidence::CheckProof),
    /// Make a key to sign tables and anchors with
    #[command(after_help = examples(&["keygen ops.key", "append signed january.csv --sign-key ops.key"]))]
    Keygen(keys::Keygen),
    /// The keys that may write to a signed table
    #[command(subcommand, after_help = examples(&["key add trades ops.key.pub --sign-key ops.key"]))]
    Key(keys::Key),
    /// Serve `sql --cluster` with Apache DataFusion Ballista, on a trusted network
    #[command(subcommand, after_help = examples(&[
        "cluster scheduler",
        "cluster executor --scheduler df://127.0.0.1:50050",
        "sql --cluster df://127.0.0.1:50050 --table trades 'SELECT sum(qty) FROM trades'",
    ]))]
    Cluster(cluster::Cluster),
    /// Print the script that completes commands and flags in a shell
    #[command(after_help = examples(&["completions bash > ~/.local/share/bash-completion/completions/ledgerlake"]))]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Whether it may be in the middle of a commit when it is stopped.
    pub fn may_write(&self) -> bool {
        use Command::*;
        match self {
            Sql(sql) => {
                sql.record.tag_inputs.is_some()
                    || sql.query.as_deref().is_none_or(crate::script::may_write)
            }
            Demo
            | Log(_)
            | Changes(_)
            | Snapshots(_)
            | Segments(_)
            | Schema(_)
            | Verify(_)
            | Anchor(_)
            | Export(_)
            | Reproduce(_)
            | Prove(_)
            | CheckProof(_)
            | Keygen(_)
            | Cluster(_)
            | Completions { .. } => false,
            _ => true,
        }
    }
}

#[derive(clap::Args)]
pub struct Level {
    /// How much to check before the first row: full or on-read
    #[arg(long, env = "LEDGERLAKE_VERIFY", value_name = "LEVEL", default_value_t)]
    pub verify: Verify,
    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub trust: Trust,
}

impl Level {
    pub fn reader(&self, table: &str) -> Outcome<TableBuilder> {
        self.trust.apply(self.storage.builder(table).verification(self.verify))
    }
}

#[derive(clap::Args)]
pub struct Inspect {
    /// The table's folder or URL
    pub table: String,
    #[command(flatten)]
    pub level: Level,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(clap::Args)]
pub struct InspectPoint {
    #[command(flatten)]
    pub inspect: Inspect,
    #[command(flatten)]
    pub point: PointArgs,
}

#[derive(clap::Args)]
pub struct Segments {
    /// List only the files that this SQL filter would read
    #[arg(long = "where", value_name = "EXPR")]
    pub filter: Option<String>,
    #[command(flatten)]
    pub at: InspectPoint,
}

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Point")]
pub struct PointArgs {
    /// The state just after this event
    #[arg(long, value_name = "N")]
    event: Option<u64>,
    /// What was current on main at this time; UTC unless it has a zone
    #[arg(long, value_name = "TIME", value_parser = Point::at)]
    at: Option<Point>,
    /// The snapshot with this id, or this prefix of 8 digits or more
    #[arg(long, value_name = "ID")]
    snapshot: Option<String>,
    /// The snapshot with this tag
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
    /// The head of this branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl PointArgs {
    pub fn point(self) -> Point {
        let given = [
            self.event.map(Point::Event),
            self.at,
            self.snapshot.map(Point::Snapshot),
            self.tag.map(Point::Tag),
            self.branch.map(Point::Branch),
        ];
        given.into_iter().flatten().next().unwrap_or_default()
    }
}

/// What every command that commits takes.
#[derive(clap::Args)]
pub struct Write {
    /// The table's folder or URL
    pub table: String,
    /// A message to keep in the event
    #[arg(short, long)]
    message: Option<String>,
    /// An author to name in the event
    #[arg(long)]
    author: Option<String>,
    /// A key and value to keep in the event; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    metadata: Vec<(String, String)>,
    /// Accepted for scripts that pass it to every command; writers check what they read
    #[arg(long, hide = true)]
    verify: Option<Verify>,
    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub trust: Trust,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl Write {
    pub fn builder(&self) -> Outcome<TableBuilder> {
        let mut builder =
            self.storage.builder(&self.table).verification(self.verify.unwrap_or(Verify::OnRead));
        if let Some(message) = &self.message {
            builder = builder.message(message);
        }
        if let Some(author) = &self.author {
            builder = builder.author(author);
        }
        let noted = |builder: TableBuilder, (key, value): &(_, _)| builder.metadata(key, value);
        self.trust.apply(self.metadata.iter().fold(builder, noted))
    }
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// What is fixed when a table is made.
#[derive(clap::Args)]
#[command(next_help_heading = "When the table is made")]
pub struct Settings {
    /// The columns whose least and greatest values go into the ledger for good, or `none` [default: the first 32]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    bounds: Option<Vec<String>>,
    /// Refuse deletes, updates, overwrites, reverts, rollbacks and dropping columns, for good
    #[arg(long)]
    append_only: bool,
    /// Never reclaim a state until it has been out of date this long, such as 90d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    min_retention: Option<Duration>,
}

impl Settings {
    pub fn apply(&self, builder: TableBuilder) -> TableBuilder {
        let builder = builder
            .append_only(self.append_only)
            .min_retention(self.min_retention.unwrap_or_default());
        match self.bounds.as_deref() {
            None => builder,
            Some([none]) if none == "none" => builder.bounds([""; 0]),
            Some(columns) => builder.bounds(columns.iter().map(|column| column.trim())),
        }
    }
}

#[derive(clap::Args)]
pub struct Create {
    #[command(flatten)]
    pub write: Write,
    /// The columns, as in SQL's CREATE TABLE
    #[arg(long, value_name = "COLUMNS")]
    pub schema: String,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(clap::Args)]
pub struct Compact {
    #[command(flatten)]
    pub write: Write,
    /// The size of the segments to make; those of half this size or more are left alone
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "128MiB")]
    pub target_size: u64,
    /// Then delete the inputs, as a second event; the points that read them are lost for good
    #[arg(long)]
    pub reclaim: bool,
    /// Rewrite all segments, sorted by these columns; write COLUMN:desc for greatest first
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub sort_by: Vec<String>,
    /// How much a sort may hold before it spills to the temporary folder
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "256MiB")]
    pub memory_limit: u64,
    /// The branch to compact
    #[arg(long, value_name = "NAME", default_value = "main")]
    pub branch: String,
}

#[derive(clap::Args)]
pub struct Sql {
    /// A table to query; NAME defaults to the folder's. May be repeated
    #[arg(long = "table", short, value_name = "[NAME=]TABLE")]
    pub tables: Vec<String>,
    /// Statements, separated by semicolons [default: a shell, or what standard input holds]
    pub query: Option<String>,
    /// A value for $NAME: a plain number, or else text; quote it as '42' to make that text. May be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter::parse)]
    pub params: Vec<(String, ScalarValue)>,
    /// A message to keep in each event that the statements make
    #[arg(short, long)]
    pub message: Option<String>,
    /// An author to name in those events
    #[arg(long)]
    pub author: Option<String>,
    /// Run the one statement that writes only if no event has this key
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub idempotency_key: Option<String>,
    #[command(flatten)]
    pub record: receipt::Record,
    /// After each statement, write its points and work to standard error as one JSON line
    #[arg(long)]
    pub stats: bool,
    /// About how much a query may hold; sorts, groups and joins spill to the temporary folder [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<u64>,
    /// Run the queries on the cluster that has this scheduler, such as df://127.0.0.1:50050
    #[arg(long, value_name = "URL", conflicts_with = "receipt")]
    pub cluster: Option<String>,
    /// The branch that the tables read and write where a statement names no point
    #[arg(long, value_name = "NAME", default_value = "main")]
    pub branch: String,
    #[command(flatten)]
    pub level: Level,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl Sql {
    pub fn is_shell(&self) -> bool {
        self.query.is_none() && io::stdin().is_terminal()
    }
}
