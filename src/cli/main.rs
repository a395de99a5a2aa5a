//! The `ledgerlake` program: a thin front over the library's public API.

#![forbid(unsafe_code)]

mod args;
mod cluster;
mod commands;
mod failure;
mod flags;
mod output;
mod sql;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use args::{Args, Command};
use commands::{
    append, changes, demo, diff, erase, evidence, history, inspect, keys, log, verify, write,
};
use failure::Outcome;
use output::Output;
use sql::{query, receipt};
use terminal::subscriber::Reporter;
use terminal::{escape, interrupt, stderr};
use tokio::runtime::Builder;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        // It may quote the name of a file that a pattern brought in.
        Err(error) if error.use_stderr() && has_harmful_argument() => {
            stderr::note(error.to_string().trim_end());
            return 2.into();
        }
        Err(error) => error.exit(),
    };
    let shows_commits = matches!(args.command, Command::Sql(_));
    let shows_stale_names = !matches!(&args.command, Command::Segments(it) if it.maps_names());
    let _ = tracing::subscriber::set_global_default(Reporter { shows_commits, shows_stale_names });
    // Panics in a dependency's decoder are caught and reported as errors.
    // Printing them as well would bury the message, except in a server's log.
    let is_server = matches!(args.command, Command::Cluster(_));
    if !is_server && std::env::var_os("LEDGERLAKE_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let runtime = ledgerlake::fit_threads(&mut Builder::new_multi_thread()).enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let may_write = args.command.may_write();
        let is_shell = matches!(&args.command, Command::Sql(sql) if sql.is_shell());
        let watcher = Builder::new_current_thread().enable_all().build()?;
        // An executor answers signals itself: it takes its leave, and finishes its tasks.
        let ends_itself = matches!(args.command, Command::Cluster(cluster::Cluster::Executor(_)));
        let work = runtime.spawn(run(args.command));
        let ran = if ends_itself {
            watcher.block_on(work)
        } else {
            watcher.block_on(interrupt::wait_for(work, runtime.handle(), may_write, is_shell))
        };
        // Dropping it could wait for a read of standard input. `shutdown_background` detaches
        // threads just as they end, and glibc's `pthread_detach` may then read an unmapped stack.
        std::mem::forget(runtime);
        ran.map_err(ledgerlake::Error::from)?
    });
    outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}

async fn run(command: Command) -> Outcome {
    match command {
        Command::Demo => demo::run().await,
        Command::Create(args) => write::create(args).await,
        Command::Append(args) => append::run(*args).await,
        Command::Compact(args) => write::compact(args).await,
        Command::Sql(args) => query::run(args).await,
        Command::Log(args) => log::run(args).await,
        Command::Snapshots(args) => inspect::snapshots(args).await,
        Command::Rollback(args) => history::rollback(args).await,
        Command::Revert(args) => history::revert(args).await,
        Command::Changes(args) => changes::run(args).await,
        Command::Diff(args) => diff::run(args).await,
        Command::Retain(args) => history::retain(args).await,
        Command::Tag(command) => history::tag(command).await,
        Command::Branch(command) => history::branch(command).await,
        Command::Expire(args) => history::expire(args).await,
        Command::Erase(args) => erase::run(args).await,
        #[cfg(any(feature = "delta", feature = "iceberg"))]
        Command::Import(args) => commands::interop::import(args).await,
        #[cfg(feature = "iceberg")]
        Command::Mirror(args) => commands::interop::mirror(args).await,
        Command::Segments(args) => inspect::segments(args).await,
        Command::Schema(args) => inspect::schema(args).await,
        Command::Properties(args) => inspect::properties(args).await,
        Command::Verify(args) => verify::verify(args).await,
        Command::Salvage(args) => commands::salvage::salvage(args).await,
        Command::Copy(args) => commands::backup::copy(args).await,
        Command::RecordLoss(args) => commands::backup::record_loss(args).await,
        Command::Report(args) => commands::report::run(args).await,
        Command::Bundle(args) => sql::bundle::bundle(*args).await,
        Command::CheckBundle(args) => sql::bundle::check(args).await,
        Command::Anchor(args) => evidence::anchor(args).await,
        Command::Export(args) => evidence::export(args).await,
        Command::Reproduce(args) => receipt::reproduce(args).await,
        Command::Prove(args) => evidence::prove(args).await,
        Command::CheckProof(args) => evidence::check_proof(args),
        Command::Keygen(args) => keys::keygen(args),
        Command::Key(command) => keys::key(command).await,
        Command::Cluster(command) => cluster::run(command).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "ledgerlake", &mut script);
            Output::for_people().write_all([String::from_utf8_lossy(&script).into_owned()])
        }
    }
}

fn has_harmful_argument() -> bool {
    std::env::args_os().any(|argument| argument.to_string_lossy().contains(escape::is_harmful))
}
