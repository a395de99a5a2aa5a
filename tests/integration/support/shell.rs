//! The program, in a folder of its own.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Shell(TempDir);

pub struct Ran {
    pub code: i32,
    pub bytes: Vec<u8>,
    pub out: String,
    pub err: String,
}

impl Shell {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder with the table `trades`: ids 0 to 2 from CSV at event 0, and 3 to 5 from Parquet at event 1.
    pub fn new() -> Self {
        let shell = Self::empty();
        fs::write(shell.path().join("january.csv"), "id,sym,qty\n0,A,150\n1,B,50\n2,A,200\n")
            .unwrap();
        fs::write(shell.path().join("february.parquet"), crate::import::parquet(3..6)).unwrap();
        assert_eq!(
            shell.ok(&["append", "trades", "january.csv"]),
            "event 0: appended 3 rows in 1 segment\n"
        );
        shell.ok(&["append", "trades", "february.parquet", "--message", "February"]);
        shell
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ledgerlake"));
        command
            .args(args)
            .current_dir(self.path())
            .env_remove("LEDGERLAKE_VERIFY")
            .env_remove("LEDGERLAKE_CATALOG")
            .env_remove("LEDGERLAKE_AUTHOR")
            .env_remove("CLICOLOR_FORCE")
            .env("TZ", "Asia/Tokyo");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn pipe(&self, input: &str, args: &[&str]) -> Ran {
        let mut child = self.command(args).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code().unwrap(),
            out: text(&output.stdout),
            err: text(&output.stderr),
            bytes: output.stdout,
        }
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let ran = self.pipe("", args);
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.out
    }

    #[track_caller]
    pub fn does(&self, command: &str) -> String {
        self.ok(&command.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn refuses(&self, command: &str, code: i32, message: &str) {
        self.fails(&command.split(' ').collect::<Vec<_>>(), code, message);
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--format", "json"]].concat())).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, args: &[&str], code: i32, words: &str) {
        let ran = self.pipe("", args);
        assert_eq!((ran.code, &ran.out[..]), (code, ""), "{}", ran.err);
        assert!(ran.err.contains(words), "{words:?} isn't in: {}", ran.err);
    }

    #[track_caller]
    pub fn csv(&self, sql: &str) -> String {
        self.ok(&["sql", "--table", "trades", "--format", "csv", sql])
    }

    /// The program's own help, and each command with its help.
    pub fn helps(&self) -> Vec<(String, String)> {
        let (mut helps, mut pending) = (Vec::new(), vec![String::new()]);
        while let Some(path) = pending.pop() {
            let help = self.does(format!("{path} --help").trim());
            let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
            let names = listed.map_while(|line| line.split_whitespace().next());
            let inner = names.filter(|name| *name != "help").map(|name| format!("{path} {name}"));
            pending.extend(
                inner.map(|path| path.trim().to_owned()).collect::<Vec<_>>().into_iter().rev(),
            );
            helps.push((path, help));
        }
        helps
    }
}
