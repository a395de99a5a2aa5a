//! The `erase` command, and what the others say after it.

use serde_json::json;

use crate::support::shell::Shell;

#[test]
fn it_says_what_it_did_and_what_is_proven() {
    let shell = Shell::new();
    shell.ok(&["sql", "-t", "trades", "ALTER TABLE trades SET (personal = 'sym')"]);
    shell.does("compact trades");
    let erase = ["erase", "trades", "--where", "id = 1", "--columns", "sym"];
    let planned = shell.json(&[&erase[..], &["--dry-run"]].concat());
    assert_eq!(
        planned,
        json!([{"event": null, "dry_run": true, "rows": 2, "segments": 2, "points": 4,
            "vouched_columns": ["sym"], "remnants": []}])
    );
    let said = shell.ok(&[&erase[..], &["--message", "Request 812"]].concat());
    assert!(said.starts_with("event 4: erased sym in 2 stored rows of 2 segments"), "{said}");
    assert_eq!(shell.ok(&erase), "nothing to erase\n");
    let lines =
        "proven, in every cell that is left: id, qty\n  only vouched for by the writer: sym";
    assert!(shell.does("verify trades").contains(lines));

    let past = "SELECT count(sym) AS n FROM trades AS OF EVENT 0";
    let past = ["sql", "-t", "trades", "--format", "csv", past];
    shell.fails(&past, 4, "event 4 erased cells of the column \"sym\"");
    let rest = shell.pipe("", &[&past[..], &["--without-erased", "--stats"]].concat());
    assert!(rest.out == "n\n2\n" && rest.err.contains("\"rows_erased\":1"), "{}", rest.err);
    let by_variable = shell.command(&past).env("LEDGERLAKE_WITHOUT_ERASED", "1").output().unwrap();
    assert_eq!(by_variable.stdout, b"n\n2\n");
    shell.refuses("export trades --event 0 --output q1", 4, "event 4 erased");
}
