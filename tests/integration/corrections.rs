//! The program's commands for correcting rows and following changes.

use std::fs;
use std::io::{BufRead, BufReader};

use crate::support::shell::Shell;

#[test]
fn a_load_is_replaced_reverted_and_told_in_the_log() {
    let shell = Shell::new();
    let replace = |filter| ["append", "trades", "january.csv", "--replace-where", filter];
    shell.fails(&replace("id < 2"), 1, "new row 3 doesn't pass the filter");
    let dry = shell.ok(&[&replace("id < 4")[..], &["--dry-run"]].concat());
    assert_eq!(dry, "would append 3 rows from 1 file in place of 4 rows; nothing was written\n");
    let keyed = [&replace("id < 4")[..], &["--idempotency-key", "k"]].concat();
    assert_eq!(shell.ok(&keyed), "event 2: replaced 4 rows with 3 rows\n");
    assert!(shell.ok(&keyed).contains("nothing was written"));
    assert_eq!(
        shell.does("revert trades --event 1"),
        "event 3: reverted event 1, which took out 2 rows\n"
    );
    let update = [
        "sql",
        "-t",
        "trades",
        "-m",
        "Typo",
        "--idempotency-key",
        "u",
        "--format",
        "csv",
        "UPDATE trades SET qty = qty + 1",
    ];
    let (first, second) = (shell.pipe("", &update), shell.pipe("", &update));
    assert!(
        first.err.contains("event 4: updated 3 rows of")
            && second.err.contains("event 4 already ran")
    );
    assert_eq!((&first.out[..], &second.out[..]), ("count\n3\n", "count\n3\n"));
    let two = "DELETE FROM trades WHERE id = 0; DELETE FROM trades WHERE id = 1";
    shell.fails(
        &["sql", "-t", "trades", "--idempotency-key", "d", two],
        2,
        "a key is for one statement",
    );
    let log = shell.does("log trades --oneline");
    for words in
        ["overwrite 4 rows with 3", "revert event 1, 2 rows", "update qty in 3 rows (main) - Typo"]
    {
        assert!(log.contains(words), "{log}");
    }
}

#[test]
fn guards_are_set_when_a_table_is_made_and_shown_in_the_log() {
    let shell = Shell::new();
    shell.does("append kept january.csv --append-only --min-retention 30d");
    shell.does("append kept january.csv --append-only --min-retention 30d");
    shell.refuses("revert kept --event 0", 1, "append-only");
    shell.refuses("expire kept --older-than 7d", 1, "at least 30 days");
    shell.refuses("retain kept --at-least 7d", 1, "can only be raised");
    assert_eq!(
        shell.does("retain kept --at-least 13w"),
        "event 2: history is kept for at least 91d\n"
    );
    assert!(shell.does("retain kept --at-least 7years").ends_with("at least 7y\n"));
    assert!(shell.does("log kept").contains("Rule:   append-only"));
    shell.refuses("append trades january.csv --append-only", 1, "isn't append-only");
    let create = "CREATE EXTERNAL TABLE n (a INT) STORED AS LEDGERLAKE LOCATION 'n' \
                  OPTIONS (append_only true, min_retention '2d'); DELETE FROM n";
    shell.fails(&["sql", &create.replace("2d", "2")], 1, "min_retention takes an age");
    shell.fails(&["sql", "-m", "New", create], 1, "append-only");
    let made = &shell.json(&["log", "n"])[0];
    assert_eq!(
        (made["min_retention_seconds"].as_u64(), made["message"].as_str()),
        (Some(172_800), Some("New"))
    );
}

#[test]
fn changes_go_on_from_a_cursor_file() {
    let shell = Shell::new();
    let (next, header) =
        ("changes trades --after 0 --cursor place --format csv", "id,sym,qty,_change,_event\n");
    assert_eq!(shell.does("changes trades --through 0 --format jsonl").lines().count(), 3);
    assert_eq!(shell.does(next).lines().count(), 4);
    assert_eq!(shell.does(next), header);
    shell.csv("DELETE FROM trades WHERE id = 1");
    assert_eq!(shell.does(next), format!("{header}1,B,50,delete,2\n"));
    fs::remove_file(shell.path().join("trades").join(crate::support::ledger::event_path(2)))
        .unwrap();
    shell.refuses(next, 3, "cut off");
    shell.refuses("changes trades --after 2", 1, "doesn't exist");
    shell.refuses("changes trades --follow --format json", 2, "never ends");
}

#[test]
fn follow_prints_each_event_as_it_comes_and_a_header_only_for_new_columns() {
    let shell = Shell::new();
    let follow =
        ["changes", "trades", "--after", "1", "--follow", "--interval", "0s", "--format", "csv"];
    let mut child = shell.command(&follow).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    for (sql, expected) in [
        ("DELETE FROM trades WHERE id = 0", &["id,sym,qty,_change,_event", "0,A,150,delete,2"][..]),
        ("DELETE FROM trades WHERE id = 1", &["1,B,50,delete,3"]),
        (
            "ALTER TABLE trades DROP COLUMN sym; DELETE FROM trades WHERE id = 2",
            &["id,qty,_change,_event", "2,200,delete,5"],
        ),
    ] {
        shell.csv(sql);
        assert_eq!(lines.by_ref().take(expected.len()).collect::<Vec<_>>(), expected);
    }
    child.kill().and_then(|()| child.wait()).unwrap();
}
