//! The Python process that runs the peers. See `benches/peers/peers.py`.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Result;
use crate::reads::{Read, Summary, TURN_RUNS, TURN_SECONDS};

/// Cargo runs benchmarks in the package's folder.
pub const SOURCE: &str = "benches/peers";

pub const DELTA: &str = "delta-rs";
pub const LANCE: &str = "Lance";
pub const PEERS: [&str; 3] = [DELTA, LANCE, "PyIceberg"];

pub struct Peers {
    process: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

pub fn succeed(command: &mut Command) -> Result {
    let status = command.status().map_err(|error| format!("can't run {command:?}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} failed").into()) }
}

/// Installs the peers under `folder`, unless they are there. Gives the Python that has them.
pub fn install(folder: &Path) -> Result<PathBuf> {
    let (home, python) = (folder.join("python"), folder.join("python/bin/python"));
    if !python.exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&home))?;
    }
    let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"];
    let requirements = Path::new(SOURCE).join("requirements.txt");
    succeed(Command::new(&python).args(install).arg(requirements)).map(|()| python)
}

impl Peers {
    pub fn start(folder: &Path) -> Result<Self> {
        let mut process = Command::new(install(folder)?)
            .arg(Path::new(SOURCE).join("peers.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (requests, answers) =
            process.stdin.take().zip(process.stdout.take()).ok_or("no pipes")?;
        Ok(Self { process, requests, answers: BufReader::new(answers) })
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &str, arguments: Value) -> Result<T> {
        writeln!(self.requests, "{}", json!([request, arguments]))?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line).map_err(|_| format!("the peers failed to {request}").into())
    }

    /// Commits each range of the file's rows, and returns each commit's milliseconds.
    pub fn append(
        &mut self,
        peer: &str,
        table: &Path,
        file: &Path,
        commits: &[(usize, usize)],
    ) -> Result<Vec<f64>> {
        let seconds: Vec<f64> = self.ask(
            "append",
            json!({"peer": peer, "table": table, "file": file, "commits": commits}),
        )?;
        Ok(seconds.iter().map(|seconds| seconds * 1e3).collect())
    }

    /// Quickly makes a Delta table of those commits. Real appends would leave more checkpoints than its one.
    pub fn fill_delta(&mut self, table: &Path, file: &Path, commits: &[(usize, usize)]) -> Result {
        self.ask("fill_delta", json!({"table": table, "file": file, "commits": commits}))
    }

    /// The milliseconds that pyarrow takes to read a CSV file, and delta-rs to write its rows.
    pub fn load_csv(&mut self, table: &Path, file: &Path) -> Result<f64> {
        Ok(self.ask::<f64>("load_csv", json!({"table": table, "file": file}))? * 1e3)
    }

    /// The milliseconds that delta-rs takes to open a table and delete, and how many rows went.
    pub fn delete(&mut self, table: &Path, filter: &str) -> Result<(f64, u64)> {
        let (seconds, rows): (f64, _) =
            self.ask("delete", json!({"table": table, "where": filter}))?;
        Ok((seconds * 1e3, rows))
    }

    /// A digest of the rows that the peer's own scan gives. `None` if it fails.
    pub fn digest(&mut self, peer: &str, table: &Path, read: &Read) -> Result<Option<String>> {
        let mut arguments = serde_json::to_value(read)?;
        (arguments["peer"], arguments["table"]) = (json!(peer), json!(table));
        self.ask("digest", arguments)
    }

    /// Runs each way in which the peer can read, and returns each run's way, seconds and answer.
    pub fn read(
        &mut self,
        peer: &str,
        table: &Path,
        read: &Read,
    ) -> Result<Vec<(String, f64, Summary)>> {
        let mut arguments = serde_json::to_value(read)?;
        (arguments["peer"], arguments["table"]) = (json!(peer), json!(table));
        (arguments["runs"], arguments["seconds"]) = (json!(TURN_RUNS), json!(TURN_SECONDS));
        self.ask("read", arguments)
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
