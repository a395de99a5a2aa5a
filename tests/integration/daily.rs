//! Daily extracts, and what the log says of them, through the program.

use std::fs;

use crate::support::shell::Shell;

const LOAD: &str = "--upsert --delete-missing";

/// Event 0 of `trades` is `mon.csv`. `tue.csv` changes id 2, drops 3 and adds 4.
fn monday() -> Shell {
    let shell = Shell::empty();
    fs::write(shell.path().join("mon.csv"), "id,sym,qty\n1,A,10\n2,B,20\n3,C,30\n").unwrap();
    fs::write(shell.path().join("tue.csv"), "id;sym;qty\n4;;40\n2;B;25\n1;A;10\n").unwrap();
    shell.does(&format!("append trades mon.csv --primary-key id {LOAD}"));
    shell
}

fn events(shell: &Shell) -> usize {
    shell.json(&["log", "trades"]).as_array().unwrap().len()
}

#[test]
fn an_extract_is_previewed_loaded_compared_and_undone() {
    let (shell, counts) = (monday(), "1 row inserted, 1 updated and 1 deleted");
    shell.refuses("append trades tue.csv", 1, "refuses a second row with id = ");
    shell.refuses(&format!("append trades tue.csv {LOAD} --max-deletes 10%"), 1, "cut off");
    assert!(shell.does(&format!("append trades tue.csv {LOAD} --dry-run")).contains(counts));
    assert!(shell.does(&format!("append trades tue.csv {LOAD}")).contains(counts));
    assert!(shell.does("diff trades --from 0").contains("20 → 25"));
    assert_eq!(
        shell.does("diff trades --from 0 --to 1 --format csv"),
        "id,sym,qty,_change\n2,B,20,update_before\n2,B,25,update_after\n3,C,30,delete\n4,,40,insert\n"
    );
    assert!(shell.does("rollback trades --event 0 --dry-run").contains(counts));
    assert!(shell.does("revert trades --event 1 --dry-run").contains("nothing was written"));
    assert!(shell.does("compact trades --dry-run").contains("would compact 2 segments"));
    assert_eq!(events(&shell), 2);
    shell.does("revert trades --event 1");
    assert_eq!(shell.csv("SELECT count(*) AS n FROM ledger_diff('trades', 0, 2)"), "n\n0\n");
    shell.does("verify trades --deep");
}

#[test]
fn a_revert_is_refused_once_its_rows_have_changed_again() {
    let shell = monday();
    shell.does(&format!("append trades tue.csv {LOAD}"));
    shell.csv("UPDATE trades SET qty = 26 WHERE id = 2");
    shell.refuses("revert trades --event 1", 1, "event 2 updated some of its rows");
    shell.does("revert trades --event 2");
    shell.does("revert trades --event 1");
    assert_eq!(shell.csv("SELECT sum(qty) AS n FROM trades"), "n\n60\n");
}

#[test]
fn a_merge_reads_a_file_as_an_append_would() {
    let shell = monday();
    fs::write(shell.path().join("de.csv"), "id;sym;qty\n2;NA;1.400\n").unwrap();
    let merge = |options: &str| {
        format!(
            "MERGE INTO trades t USING read_files('de.csv'{options}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *"
        )
    };
    shell.fails(&["sql", "--table", "trades", &merge("")], 1, "1.400");
    shell.csv(&merge(", decimal_mark => 'comma', null => 'NA'"));
    assert_eq!(shell.csv("SELECT * FROM trades WHERE id = 2"), "id,sym,qty\n2,,1400\n");
}

#[test]
fn the_log_says_who_ran_what_but_has_none_of_its_values() {
    let shell = monday();
    shell.csv("ALTER TABLE trades SET (require = 'author,message')");
    fs::write(
        shell.path().join("fix.sql"),
        "UPDATE trades SET sym = 'zebra' WHERE qty = 20; -- zebra",
    )
    .unwrap();
    let fix = [
        "sql",
        "--table",
        "trades",
        "--file",
        "fix.sql",
        "--metadata",
        "ticket=7",
        "--message",
        "Fix",
    ];
    shell.fails(&fix, 1, "requires an author");
    shell.refuses("append trades tue.csv --upsert --author ops", 1, "requires a message");
    assert!(shell.command(&fix).env("LEDGERLAKE_AUTHOR", "ops").output().unwrap().status.success());

    let event = shell.json(&["log", "trades"])[2].clone();
    assert_eq!(event["statement"], "UPDATE trades SET sym = ? WHERE qty = ?");
    assert_eq!((&event["author"], &event["metadata"]["ticket"]), (&"ops".into(), &"7".into()));
    assert_eq!(event["changed_columns"], serde_json::json!(["sym"]));
    let log = shell.does("log trades");
    assert!(log.contains("update sym in 1 row") && !log.contains("zebra"), "{log}");
}

#[test]
fn a_script_that_ends_without_commit_changes_nothing_and_says_so() {
    let shell = monday();
    for (script, words) in [
        ("BEGIN; DELETE FROM trades", "without COMMIT"),
        ("BEGIN; DELETE FROM trades; SELECT nothing; COMMIT", "not committed"),
    ] {
        let ran = shell.pipe("", &["sql", "--table", "trades", script]);
        assert!(ran.code == 1 && ran.err.contains(words), "{}", ran.err);
    }
    assert_eq!(events(&shell), 1);
}

#[test]
fn differences_versions_and_changes_have_receipts() {
    let shell = monday();
    shell.does(&format!("append trades tue.csv {LOAD}"));
    let sources =
        ["ledger_diff('trades', 0)", "trades FOR SYSTEM_TIME ALL", "ledger_changes('trades', 0)"];
    let record = |(number, source): (usize, &str)| {
        let (receipt, sql) =
            (format!("{number}.receipt"), format!("SELECT * FROM {source} ORDER BY id, qty"));
        let rows =
            shell.ok(&["sql", "--table", "trades", "--format", "csv", "--receipt", &receipt, &sql]);
        (receipt, rows)
    };
    let recorded = Vec::from_iter(sources.into_iter().enumerate().map(record));
    shell.csv("DELETE FROM trades WHERE id < 3");
    for (receipt, rows) in recorded {
        assert_eq!(shell.ok(&["reproduce", &receipt, "--format", "csv"]), rows);
    }
}

#[test]
fn a_merge_spills_under_a_memory_limit() {
    let shell = Shell::empty();
    let rows = |step| {
        format!(
            "SELECT value AS id, md5(value::TEXT || '{step}') AS text FROM range(0, 200000, {step})"
        )
    };
    let script = format!(
        "CREATE TABLE big (id BIGINT PRIMARY KEY, text TEXT); INSERT INTO big {};
         MERGE INTO big USING ({}) s ON big.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED BY SOURCE AND big.id < 9 THEN DELETE",
        rows(1),
        rows(2)
    );
    shell.ok(&["sql", "--catalog", ".", "--memory-limit", "8MiB", &script]);
    let event = shell.json(&["log", "big"])[2].clone();
    assert_eq!(
        (&event["updated_records"], &event["deleted_records"]),
        (&100_000.into(), &4.into())
    );
}

#[test]
fn an_upsert_that_lacks_a_field_of_a_struct_is_refused() {
    let shell = Shell::empty();
    fs::write(shell.path().join("a.jsonl"), r#"{"id":1,"p":[{"a":1,"b":2}]}"#).unwrap();
    fs::write(shell.path().join("b.jsonl"), r#"{"id":1,"p":[{"a":5}]}"#).unwrap();
    shell.does("append trades a.jsonl --primary-key id");
    shell.does("append trades a.jsonl --upsert");
    shell.refuses("append trades b.jsonl --upsert", 1, r#"lacks the column "p.b""#);
    shell.does("append trades b.jsonl --upsert --allow-missing-columns");
}

#[test]
fn what_would_lose_values_or_evidence_is_refused() {
    let shell = monday();
    shell.csv(
        "BEGIN; UPDATE trades SET sym = qty::TEXT; ALTER TABLE trades DROP COLUMN qty; COMMIT",
    );
    shell.refuses("revert trades --event 1", 1, r#"it also dropped the column "qty""#);
    let history = "SELECT id FROM trades FOR SYSTEM_TIME ALL";
    let tagged =
        ["sql", "--table", "trades", "--receipt", "r.json", "--tag-inputs", "kept", history];
    shell.fails(&tagged, 1, "tags can't keep the history");
    shell.does("expire trades --older-than 0s");
    shell.fails(&["sql", "--table", "trades", history], 4, "ledger_history('table', 2)");
    assert_eq!(shell.csv("SELECT count(*) AS n FROM ledger_history('trades', 2)"), "n\n3\n");
}
