//! The SQL shell.

use std::path::PathBuf;
use std::time::Instant;
use std::{env, fs};

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use tokio::task::block_in_place;

use super::runner::{Progress, Runner, UNCOMMITTED};
use super::script::{is_complete, may_hold_secret, may_write};
use crate::failure::{Failure, Outcome};
use crate::flags::units::count;
use crate::output::Output;
use crate::terminal::interrupt::{MAY_LAND, unless_stopped};
use crate::terminal::stderr::note;

const HISTORY_ENTRIES: usize = 1_000;

const HELP: &str = "\
End each statement with a semicolon. Ctrl-C stops a statement, and Ctrl-D leaves.
  SHOW TABLES;  DESCRIBE t;  SELECT * FROM ledger_events('t');
  SELECT * FROM t AS OF EVENT 0;  also AS OF TIMESTAMP '…', TAG '…', BRANCH '…' and SNAPSHOT '…'";

impl From<ReadlineError> for Failure {
    fn from(error: ReadlineError) -> Self {
        Self::Other(format!("can't read from the terminal: {error}"))
    }
}

pub async fn run(runner: &Runner, output: &mut Output) -> Outcome {
    // The prompt goes to the terminal even if the results don't.
    let config =
        Config::builder().behavior(Behavior::PreferTerm).max_history_size(HISTORY_ENTRIES)?;
    let (mut editor, history) = (DefaultEditor::with_config(config.build())?, history_file());
    // The shell works without a history, so its failures are passed over.
    let _ = history.as_ref().map(|file| editor.load_history(file));
    note(HELP);
    while let Some(script) = block_in_place(|| read_script(&mut editor))? {
        if !may_hold_secret(&script) {
            editor.add_history_entry(script.trim())?;
            let _ = history.as_ref().map(|file| editor.append_history(file));
        }
        let began = Instant::now();
        let run = async {
            let (statements, mut progress) = (runner.session.split(&script)?, Progress::default());
            let rows = runner.script(&statements, true, output, &mut progress).await;
            progress.end(rows)
        };
        match unless_stopped(run).await {
            Some(Ok(rows)) => {
                let rows = rows.map(|rows| format!("{}, ", count(rows, "row")));
                note(&format!(
                    "({}{:.3} s)",
                    rows.unwrap_or_default(),
                    began.elapsed().as_secs_f64()
                ));
            }
            Some(Err(Failure::ClosedPipe)) => return Err(Failure::ClosedPipe),
            Some(Err(failure)) => drop(failure.report()),
            None if may_write(&script) => note(&format!("\nstopped: {MAY_LAND}")),
            None => note("\nstopped"),
        }
    }
    if runner.end_transaction().await {
        note(&format!("warning: {UNCOMMITTED}"));
    }
    Ok(())
}

/// Lines up to one that ends a statement. `None` if the user leaves.
fn read_script(editor: &mut DefaultEditor) -> Outcome<Option<String>> {
    let mut script = String::new();
    loop {
        let line = match editor.readline(if script.is_empty() { "sql> " } else { "...> " }) {
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => {
                script.clear();
                continue;
            }
            line => line?,
        };
        match (script.is_empty(), &*line.trim().trim_end_matches(';').to_lowercase()) {
            (true, "exit" | "quit" | "\\q" | ".exit" | ".quit") => return Ok(None),
            (true, "help" | "\\?" | ".help") => note(HELP),
            (true, "") => {}
            _ => script = script + &line + "\n",
        }
        if is_complete(&script) {
            return Ok(Some(script));
        }
    }
}

/// `LEDGERLAKE_HISTORY`, which is empty for none, or a file in the user's folder for state.
fn history_file() -> Option<PathBuf> {
    if let Some(given) = env::var_os("LEDGERLAKE_HISTORY") {
        return (!given.is_empty()).then(|| given.into());
    }
    let state =
        env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("ledgerlake");
    fs::create_dir_all(&folder).ok().map(|()| folder.join("history"))
}
