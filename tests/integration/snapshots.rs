//! The program's help and its JSON, which scripts are written against.
//!
//! `UPDATE_EXPECT=1 cargo test snapshots` rewrites the files. They may gain, but never lose, a
//! command, a flag or a field.

use std::fmt::Write;
use std::fs;

use expect_test::expect_file;
use ledgerlake::SigningKey;

use crate::golden;
use crate::support::shell::Shell;

#[test]
fn the_help_of_every_command() {
    let mut text = String::new();
    for (path, help) in Shell::empty().helps() {
        writeln!(
            text,
            "$ {}\n{help}",
            ["ledgerlake", &path, "--help"].join(" ").replace("  ", " ")
        )
        .unwrap();
    }
    let lines: String = text.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    expect_file!["../snapshots/help.txt"].assert_eq(&lines);
}

/// What each command prints with `--format json`. The hashes and times of new events differ each time.
fn json_of(shell: &Shell, commands: &[&str], are_new: bool) -> String {
    let mask = |text: &str| match text {
        _ if are_new && text.len() == 64 && hex::decode(text).is_ok() => "<hash>".to_owned(),
        _ if are_new && text.len() == 27 && text.ends_with('Z') => "<time>".to_owned(),
        _ => text.replace(shell.path().canonicalize().unwrap().to_str().unwrap(), "<folder>"),
    };
    let run = |command: &&str| {
        let (flags, sql) = command.split_once(" -- ").unzip();
        let words = flags.unwrap_or(command).split(' ').chain(["--format", "json"]).chain(sql);
        let ran = shell.pipe("", &words.collect::<Vec<_>>());
        let stats = ran.err.lines().filter(|line| line.starts_with('{'));
        let json = stats.fold(ran.out.replace("},{", "},\n {"), |json, line| json + line + "\n");
        let masked: Vec<_> = json.split('"').map(mask).collect();
        format!("$ ledgerlake {command}\n{}exit {}\n\n", masked.join("\""), ran.code)
    };
    commands.iter().map(run).collect()
}

#[test]
fn the_json_of_every_command() {
    let shell = Shell::empty();
    golden::copy_into(&golden::Golden(1).folder(), shell.path());
    fs::create_dir(shell.path().join("delta")).unwrap();
    golden::copy_into("examples/delta".as_ref(), &shell.path().join("delta"));
    fs::write(shell.path().join("a.csv"), "id\n1\n2\n").unwrap();
    let second = SigningKey::generate("second").unwrap().public_key().to_string();
    fs::write(shell.path().join("second.pub"), &second).unwrap();
    let reads = [
        "log history",
        "log guarded -n 4",
        "snapshots guarded",
        "segments history --event 5",
        "schema guarded",
        "tag list history",
        "branch list history",
        "key list history",
        "changes history --after 8 --through 10",
        "sql --table types -- SELECT * FROM types AS OF EVENT 0",
        "sql --table history --stats --anchor history.anchor -- SELECT id FROM history AS OF EVENT 5 WHERE id = 8",
        "sql --table history -- SELECT * FROM ledger_segments('history', 1)",
        "verify history --deep --anchor older.anchor",
        "check-proof event.proof --trust-key tests.key.pub",
        "check-proof extension.proof --anchor older.anchor",
        "reproduce receipt.json",
        "expire history --older-than 1d --dry-run",
        "append new a.csv --dry-run",
    ];
    let writes = [
        "create new --schema id\tBIGINT",
        "append new a.csv --metadata run=7 --idempotency-key k",
        "append new a.csv --idempotency-key k",
        "append new a.csv --replace-where id<3",
        "sql --table new -- INSERT INTO new VALUES (3)",
        "compact new",
        "revert new --event 3",
        "rollback new --event 1",
        "tag create new t",
        "tag delete new t",
        "branch create new b",
        "branch publish new b",
        "branch delete new b",
        "erase new --where id=1",
        "mirror new",
        "import orders --from delta",
        "retain new --at-least 1d",
        "key set new tests.key.pub --sign-key tests.key",
        "key add new second.pub --sign-key tests.key",
        "key remove new second.pub --sign-key tests.key",
    ];
    let mut text = json_of(&shell, &reads, false) + &json_of(&shell, &writes, true);
    shell.does("export history --at 2026-03-01T01:30:00Z --output point");
    text += &format!(
        "$ cat point/point.json\n{}\n",
        fs::read_to_string(shell.path().join("point/point.json")).unwrap()
    );
    let lost = shell.json(&["segments", "history", "--tag", "q1"])[1]["path"].clone();
    fs::remove_file(lost.as_str().unwrap()).unwrap();
    text +=
        &json_of(&shell, &["verify history", "salvage history saved --sign-key tests.key"], false);
    expect_file!["../snapshots/json.txt"].assert_eq(&text.replace(&second, "<second key>"));
}
