//! A command that writes exits with 0 exactly when it has written.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};

use crate::golden::copy_into;
use crate::support::ledger::event_path;
use crate::support::shell::Shell;

const COMMANDS: [&str; 17] = [
    "create new --schema id\tINT",
    "append new january.csv",
    "append trades january.csv",
    "append trades january.csv --replace-where id<3",
    "compact trades",
    "compact trades --sort-by qty --reclaim",
    "expire trades --older-than 0s",
    "rollback trades --event 0",
    "revert trades --event 0",
    "retain trades --at-least 7years",
    "tag create trades other",
    "tag delete trades kept",
    "branch create trades other",
    "branch delete trades work",
    "branch publish trades work",
    "key add trades ops.key.pub --sign-key ops.key",
    "salvage trades new",
];

/// Each that reads rows sorts or joins them, which takes memory.
const STATEMENTS: [&str; 11] = [
    "INSERT INTO trades VALUES (9, 'A', 9)",
    "INSERT INTO trades SELECT * FROM trades ORDER BY qty",
    "INSERT OVERWRITE trades SELECT DISTINCT * FROM trades",
    "DELETE FROM trades WHERE id IN (SELECT id FROM trades WHERE id % 2 = 0)",
    "UPDATE trades SET qty = b.id FROM trades b WHERE b.id = trades.id",
    "EXPLAIN ANALYZE INSERT INTO trades SELECT * FROM trades ORDER BY qty",
    "TRUNCATE trades",
    "ALTER TABLE trades ADD COLUMN more INT",
    "CREATE EXTERNAL TABLE new (id INT) STORED AS LEDGERLAKE LOCATION 'new'",
    "CREATE TABLE new (id INT)",
    "CREATE TABLE new AS SELECT * FROM trades ORDER BY qty",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    None,
    FullOutput,
    ClosedOutput,
    NoPlaceForOutput,
    FullDisk,
    DamagedSegments,
    DamagedEvent,
    NoMemory,
}

fn events(folder: &Path) -> usize {
    let of = |table| (0..).take_while(|&n| folder.join(table).join(event_path(n)).exists()).count();
    of("trades") + of("new")
}

/// A table with a tag, a branch, and files to compact and to expire.
fn start() -> Shell {
    let shell = Shell::new();
    shell
        .csv("INSERT INTO trades VALUES (7, 'A', 7), (8, 'A', 8); DELETE FROM trades WHERE id = 7");
    for command in ["tag create trades kept", "branch create trades work", "keygen ops.key"] {
        shell.does(command);
    }
    shell
}

fn run(shell: &Shell, args: &[&str], trouble: Trouble) -> Output {
    let mut command = shell.command(args);
    match trouble {
        Trouble::None => {}
        Trouble::FullOutput => drop(command.stdout(fs::File::create("/dev/full").unwrap())),
        Trouble::ClosedOutput => drop(command.stdout(std::io::pipe().unwrap().1)),
        Trouble::NoPlaceForOutput => drop(command.arg("--output=nowhere/report.csv")),
        Trouble::NoMemory => drop(command.arg("--memory-limit=1")),
        Trouble::FullDisk => {
            let limited = ["-c", r#"trap '' XFSZ; ulimit -f 0; exec "$0" "$@""#];
            command = Command::new("sh");
            command.args(limited).arg(env!("CARGO_BIN_EXE_ledgerlake")).args(args);
            command.current_dir(shell.path());
        }
        Trouble::DamagedSegments => {
            for file in fs::read_dir(shell.path().join("trades/data")).unwrap() {
                fs::write(file.unwrap().path(), "damaged").unwrap();
            }
        }
        Trouble::DamagedEvent => {
            fs::write(shell.path().join("trades").join(event_path(1)), "damaged").unwrap();
        }
    }
    command.output().unwrap()
}

/// Returns the commands that failed, each with what it said.
fn try_all(trouble: Trouble) -> Vec<(String, String)> {
    let commands = COMMANDS.iter().filter(|_| trouble != Trouble::NoMemory);
    let commands = commands.map(|command| command.split(' ').collect::<Vec<_>>());
    let statements = STATEMENTS.map(|sql| vec!["sql", "--catalog", ".", sql]);
    let (start, mut failed) = (start(), Vec::new());
    for args in commands.chain(statements) {
        let shell = Shell::empty();
        copy_into(start.path(), shell.path());
        let ran = run(&shell, &args, trouble);
        let said = String::from_utf8_lossy(&ran.stderr).into_owned();
        let has_written = events(shell.path()) > events(start.path());
        assert_eq!(ran.status.success(), has_written, "{trouble:?}, {args:?}: {said}");
        if !has_written {
            assert!(said.contains("error: ") && !said.contains("is committed"), "{args:?}: {said}");
            failed.push((args.join(" "), said));
        }
    }
    failed
}

#[test]
fn a_write_whose_report_is_lost_has_succeeded() {
    for trouble in [Trouble::None, Trouble::FullOutput, Trouble::ClosedOutput] {
        assert_eq!(try_all(trouble), [], "{trouble:?}");
    }
}

#[test]
fn a_write_without_room_has_failed() {
    for trouble in [Trouble::NoPlaceForOutput, Trouble::FullDisk] {
        assert_eq!(try_all(trouble).len(), COMMANDS.len() + STATEMENTS.len(), "{trouble:?}");
    }
}

#[test]
fn a_write_that_meets_damage_has_failed() {
    for trouble in [Trouble::DamagedSegments, Trouble::DamagedEvent] {
        let failed = try_all(trouble);
        assert!(failed.len() >= 10, "{failed:?}");
        assert!(failed.iter().all(|(_, said)| said.contains("integrity check")), "{failed:?}");
    }
}

#[test]
fn a_write_without_memory_has_failed() {
    let failed = try_all(Trouble::NoMemory);
    assert!(failed.len() >= 5, "{failed:?}");
    assert!(failed.iter().all(|(_, said)| said.contains("--memory-limit")), "{failed:?}");
}

#[test]
fn a_statement_that_a_compaction_overtakes_catches_up_unless_what_it_reads_is_gone() {
    for (compact, code) in [("compact trades", 0), ("compact trades --reclaim", 5)] {
        for statement in &STATEMENTS[2..5] {
            let shell = Shell::new();
            let mut late = shell.command(&["sql", "-t", "trades", "--pin", "pin"]).spawn().unwrap();
            // It makes the pin on opening the table, and then waits for its script.
            while !shell.path().join("pin").exists() {
                assert_eq!(late.try_wait().unwrap(), None);
                std::thread::yield_now();
            }
            shell.does(compact);
            let before = events(shell.path());
            late.stdin.take().unwrap().write_all(statement.as_bytes()).unwrap();
            let ran = late.wait_with_output().unwrap();
            let said = String::from_utf8_lossy(&ran.stderr);
            assert_eq!(
                (ran.status.code(), events(shell.path())),
                (Some(code), before + usize::from(code == 0)),
                "{said}"
            );
            assert_eq!(
                said.contains("a compaction") && said.contains("can be run again"),
                code == 5
            );
        }
    }
}

#[test]
fn a_script_is_parsed_whole_and_one_that_fails_later_says_what_it_committed() {
    let shell = Shell::new();
    let insert = "INSERT INTO trades (id) VALUES (9)";
    let run = |script: String| shell.pipe("", &["sql", "-t", "trades", &script]);
    for slip in ["selec 1", "SELECT * FROM trades AS OF EVENT", "ALTER TABLE trades FOLD"] {
        let ran = run(format!("{insert}; {slip}"));
        assert_eq!((ran.code, events(shell.path())), (1, 2), "{}", ran.err);
        assert!(ran.err.starts_with("error: statement 2: "), "{}", ran.err);
    }
    let ran =
        run(format!("{insert}; DELETE FROM trades WHERE false; {insert}; SELECT no; {insert}"));
    assert_eq!((ran.code, events(shell.path())), (1, 4));
    let (failure, commits) = ran.err.rsplit_once("committed before that").unwrap();
    assert!(failure.contains("error: statement 4: "), "{failure}");
    let commits: Vec<_> = commits.split("statement ").skip(1).map(|said| &said[..10]).collect();
    assert_eq!(commits, ["1 (event 2", "3 (event 3"]);

    let bracketed = "SELECT 7 AS [a b]";
    shell.fails(&["sql", bracketed], 1, "syntax error");
    let dialect = "SET datafusion.sql_parser.dialect = 'MsSQL'";
    assert_eq!(shell.csv(&format!("{dialect}; {bracketed}")), "a b\n7\n");
}
