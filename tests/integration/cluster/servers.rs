//! Starting and stopping the program's servers.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use ledgerlake::datafusion::prelude::SessionConfig;
use ledgerlake::{AppendableTable, SqlSession};
use tempfile::TempDir;

use crate::support::place::Place;
use crate::support::session_with;

/// Killed when it is dropped.
pub struct Server(pub Child);

impl Server {
    /// With its first line, which it writes once it is ready.
    fn start(args: &[&str], flags: &[String]) -> (Self, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ledgerlake"));
        command.arg("cluster").args(args).args(flags).stdout(Stdio::piped());
        let is_watched = std::env::var_os("LEDGERLAKE_DEBUG").is_some();
        command.stderr(if is_watched { Stdio::inherit() } else { Stdio::null() });
        let (mut server, mut line) = (Self(command.spawn().unwrap()), String::new());
        BufReader::new(server.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert!(line.contains("df://127.0.0.1:"), "{args:?} didn't start: {line}");
        (server, line)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Servers {
    pub url: String,
    pub executors: Vec<Server>,
    pub scheduler: Server,
    pub work: TempDir,
}

impl Servers {
    /// A scheduler and two executors.
    pub fn start() -> Self {
        let mut servers = Self::without_executors("60s");
        (0..2).for_each(|_| servers.add_executor(&Place::new().flags()));
        servers
    }

    pub fn without_executors(timeout: &str) -> Self {
        let args = ["scheduler", "--port", "0", "--executor-timeout", timeout];
        let (scheduler, line) = Server::start(&args, &[]);
        let url = line.split_whitespace().last().unwrap().to_owned();
        Self { url, executors: Vec::new(), scheduler, work: tempfile::tempdir().unwrap() }
    }

    pub fn add_executor(&mut self, flags: &[String]) {
        let work = self.work.path().to_str().unwrap();
        let args = ["executor", "--scheduler", &self.url, "--cores", "2", "--work-dir", work];
        self.executors.push(Server::start(&args, flags).0);
    }

    pub fn attach(&self, session: SqlSession) -> SqlSession {
        session.with_cluster(self.url.parse().unwrap())
    }

    /// With more partitions than the executors take at once, and `table` called `t`.
    pub fn session(&self, table: &AppendableTable) -> SqlSession {
        self.attach(session_with(table, SessionConfig::new().with_target_partitions(6)))
    }
}
