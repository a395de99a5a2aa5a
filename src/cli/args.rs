//! The commands, and their examples.

use clap::{Parser, Subcommand};

use crate::cluster;
use crate::commands::{
    append, changes, diff, erase, evidence, history, inspect, keys, log, verify, write,
};
use crate::flags::common::{Inspect, InspectPoint, examples};
use crate::output::format_parser;
use crate::sql::{query, receipt};

const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  any other error: bad SQL or input, no such table or point
  2  wrong usage
  3  integrity: changed, missing, cut off, forked, or not signed by a trusted key
  4  that point was reclaimed, or the read needs what was erased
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

#[derive(Subcommand)]
pub enum Command {
    /// Build a small table, travel in it, erase from it, tamper with it and show the refusal
    #[command(after_help = examples(&["demo"]))]
    Demo,
    /// Make an empty table
    #[command(after_help = examples(&["create trades --schema 'id BIGINT NOT NULL, sym VARCHAR, qty INT'"]))]
    Create(write::Create),
    /// Append CSV, JSON, Parquet or Arrow files, or folders of them, as one event
    #[command(after_help = examples(&[
        "append trades january.csv --message 'January'",
        "append trades exports/ --dry-run",
        "append trades january.csv --replace-where 'id < 100'",
        "append accounts january.csv --primary-key id --upsert --delete-missing --max-deletes 5%",
        "append trades march.csv.gz --date-order dmy --decimal-mark comma",
    ]))]
    Append(Box<append::Append>),
    /// Run SQL, with AS OF; without a query, a shell
    #[command(after_help = examples(&[
        "sql --table trades 'SELECT * FROM trades AS OF EVENT 3 WHERE qty > 100'",
        "sql --table trades 'SELECT * FROM trades' --output trades.parquet",
        "sql --table trades",
        "sql --catalog lake 'CREATE TABLE orders (id BIGINT NOT NULL, total DECIMAL(18,2))'",
    ]))]
    Sql(query::Sql),
    /// Show the events, oldest first
    #[command(after_help = examples(&["log trades", "log trades --oneline -n 20", "log trades --format json"]))]
    Log(log::Log),
    /// List every snapshot that was ever made
    #[command(after_help = examples(&["snapshots trades"]))]
    Snapshots(Inspect),
    /// List a point's Parquet files, after hashing each
    #[command(
        mut_arg("format", |format| format.value_parser(format_parser(true))),
        after_help = examples(&["segments trades --event 3 --where 'qty > 100'", "segments trades --format duckdb"])
    )]
    Segments(inspect::Segments),
    /// List a point's columns
    #[command(after_help = examples(&["schema trades --event 3"]))]
    Schema(InspectPoint),
    /// List a point's properties
    #[command(after_help = examples(&["properties trades --event 3"]))]
    Properties(InspectPoint),
    /// Rewrite small segments as large ones, fold in deletion marks, and restore the clustering order
    #[command(after_help = examples(&["compact trades", "compact trades --sort-by sym,qty:desc"]))]
    Compact(write::Compact),
    /// Reclaim the files that no branch, tag or recent state needs
    #[command(after_help = examples(&["expire trades --older-than 30d --dry-run"]))]
    Expire(history::Expire),
    /// Erase rows, or some of their cells, from all history, and keep the rest provable
    #[command(after_help = examples(&[
        "erase trades --where 'id = 2' --columns sym --dry-run",
        "erase trades --where 'id = 2' --message 'Request 812'",
    ]))]
    Erase(erase::Erase),
    /// Copy a Delta or Iceberg table with its history; run again, take what is new
    #[cfg(any(feature = "delta", feature = "iceberg"))]
    #[command(after_help = examples(&["import orders --from examples/delta"]))]
    Import(crate::commands::interop::Import),
    /// Write Iceberg metadata over the table's files, for other engines, and print its path
    #[cfg(feature = "iceberg")]
    #[command(after_help = examples(&["mirror trades"]))]
    Mirror(Inspect),
    /// Point main back at an earlier point, as a new event
    #[command(after_help = examples(&["rollback trades --event 3"]))]
    Rollback(history::Rollback),
    /// Undo what one load or edit did to the rows, and keep all later changes
    #[command(after_help = examples(&["revert trades --event 1 --message 'February was loaded twice'"]))]
    Revert(history::Revert),
    /// List the rows that came to main and went from it, in event order
    #[command(after_help = examples(&["changes trades --after 0", "changes trades --cursor trades.cursor --format jsonl"]))]
    Changes(changes::Changes),
    /// Show the net difference between two events, with rows paired by the primary key
    #[command(after_help = examples(&["diff trades --from 0", "diff trades --from 1 --to 3 --format csv"]))]
    Diff(diff::Diff),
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
    Verify(verify::Verify),
    /// Copy the sound part of a damaged table to a new place
    #[command(after_help = examples(&["salvage trades trades-saved"]))]
    Salvage(crate::commands::salvage::Salvage),
    /// Make a verified backup while others write; run again, copy what is new
    #[command(after_help = examples(&["copy trades backup/trades"]))]
    Copy(crate::commands::backup::Copy),
    /// After a restore that is behind an anchor, put the loss of those events on record
    #[command(after_help = examples(&["record-loss trades q1.anchor --message 'Restored from the backup of Monday'"]))]
    RecordLoss(crate::commands::backup::RecordLoss),
    /// Verify a table, and write one page about its history for an auditor
    #[command(after_help = examples(&["report trades --output audit.html", "report trades --since 2026-04-01 --anchor q1.anchor --output q2.html"]))]
    Report(crate::commands::report::Report),
    /// Write a folder with a query's result and all the evidence for it
    #[command(after_help = examples(&["bundle --table trades 'SELECT sum(qty) FROM trades' --output q1-close"]))]
    Bundle(Box<crate::sql::bundle::Bundle>),
    /// Check such a folder, without the tables
    #[command(after_help = examples(&["check-bundle q1-close --anchor trades=q1.anchor"]))]
    CheckBundle(crate::sql::bundle::CheckBundle),
    /// Print a statement of the ledger's size and root hash, to keep outside the table
    #[command(after_help = examples(&[
        "anchor trades --output q1.anchor",
        "verify trades --anchor q1.anchor",
    ]))]
    Anchor(evidence::NewAnchor),
    /// Write a folder with which an auditor can check a point, with Python alone
    #[command(after_help = examples(&["export trades --event 1 --output q1"]))]
    Export(evidence::Export),
    /// Run a receipt's query again, print the result, and confirm it bit for bit
    #[command(after_help = examples(&[
        "sql --table trades 'SELECT sum(qty) FROM trades' --receipt total.json",
        "reproduce total.json",
        "reproduce total.json --check total.csv",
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
                    || sql.query.as_deref().is_none_or(crate::sql::script::may_write)
            }
            Bundle(bundle) => bundle.tag_inputs.is_some(),
            Demo
            | Report(_)
            | CheckBundle(_)
            | Log(_)
            | Changes(_)
            | Diff(_)
            | Snapshots(_)
            | Segments(_)
            | Schema(_)
            | Properties(_)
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
