//! The program's commands and flags for anchors, keys, proofs and receipts.

use std::fs;

use serde_json::{Value, json};

use crate::support::shell::Shell;

fn words(command: &str) -> Vec<&str> {
    command.split(' ').collect()
}

impl Shell {
    fn cut_off(&self, table: &str, event: u64) {
        fs::remove_file(self.path().join(table).join(crate::support::ledger::event_path(event)))
            .unwrap();
    }
}

#[test]
fn every_command_that_opens_a_table_holds_it_against_an_anchor_a_pin_and_a_key() {
    let shell = Shell::new();
    shell.does("keygen ops.key");
    shell.does("anchor trades --output q1.anchor --pin trades.pin");
    assert!(shell.does("verify trades").contains("not anchored"));
    assert!(shell.does("verify trades --anchor q1.anchor").contains("anchored through event 1"));
    assert_eq!(shell.json(&words("verify trades --pin trades.pin"))[0]["anchored_through"], 1);
    shell.cut_off("trades", 1);
    for command in [
        "append trades january.csv",
        "sql --table trades VALUES(1)",
        "log trades",
        "snapshots trades",
        "segments trades",
        "schema trades",
        "compact trades",
        "expire trades --older-than 0s",
        "rollback trades --event 0",
        "tag list trades",
        "branch create trades b",
        "verify trades",
        "salvage trades copy",
        "anchor trades",
        "export trades --output q1",
        "prove trades --event 0",
        "key list trades",
        "changes trades",
        "revert trades --event 0",
        "retain trades --at-least 1d",
    ] {
        shell.refuses(&format!("{command} --anchor q1.anchor"), 3, "was cut off");
        shell.refuses(&format!("{command} --pin trades.pin"), 3, "was cut off");
        shell.refuses(
            &format!("{command} --trust-key ops.key.pub"),
            3,
            "isn't signed by a trusted key",
        );
    }
    let external = "CREATE EXTERNAL TABLE t STORED AS LEDGERLAKE LOCATION 'trades'";
    shell.fails(&["sql", "--trust-key", "ops.key.pub", external], 3, "trusted key");
    shell.fails(&["sql", "--anchor", "q1.anchor", external], 2, "given with --table");
}

#[test]
fn among_several_tables_an_anchor_goes_by_its_name_or_its_id() {
    let shell = Shell::new();
    shell.does("append fx january.csv");
    shell.does("append other january.csv");
    for table in ["trades", "fx", "other"] {
        shell.does(&format!("anchor {table} --output {table}.anchor"));
    }
    let sql = |flags: &str| {
        let flags = format!("sql --stats --table trades --table fx {flags}");
        let ran = shell.pipe("SELECT count(*) FROM trades, fx", &words(&flags));
        let stats: Value = serde_json::from_str(&ran.err).unwrap_or_default();
        (ran.code, json!([0, 1].map(|at| &stats["scans"][at]["anchored_through"])))
    };
    assert_eq!(sql("--anchor fx.anchor"), (0, json!([null, 0])));
    assert_eq!(sql("--anchor fx=fx.anchor --pin trades=trades.anchor"), (0, json!([1, 0])));
    assert_eq!(sql("--anchor trades=fx.anchor").0, 3);
    assert_eq!(sql("--anchor other.anchor").0, 3);
    assert_eq!(sql("--pin fx.anchor").0, 2);
    assert_eq!(sql("--pin TRADES=fx.anchor").0, 3);
    shell.refuses("verify trades --pin trades=fx.anchor", 2, "neither a file nor NAME=FILE");
    shell.refuses("sql -t trades --pin trade=fx.anchor", 2, "neither a file nor NAME=FILE");
}

#[test]
fn an_anchor_is_read_as_powershell_writes_it() {
    let shell = Shell::new();
    let text = format!("\u{feff}{}", shell.does("anchor trades").replace('\n', "\r\n"));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(shell.path().join("q1.anchor"), utf16).unwrap();
    shell.does("verify trades --anchor q1.anchor");
    shell.refuses("verify trades --anchor january.csv", 1, "january.csv: that isn't an anchor");
    shell.refuses("verify trades --anchor february.parquet", 1, "isn't UTF-8 text");
}

#[test]
fn keys_are_private_never_replaced_and_never_shown() {
    let shell = Shell::new();
    let public = shell.does("keygen ops.key");
    let secret = fs::read_to_string(shell.path().join("ops.key")).unwrap();
    assert_eq!(fs::read_to_string(shell.path().join("ops.key.pub")).unwrap(), public);
    #[cfg(unix)]
    {
        let file = shell.path().join("ops.key").metadata().unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file) & 0o777, 0o600);
    }
    shell.refuses("keygen ops.key", 1, "can't write ops.key");
    shell.refuses("anchor trades --sign-key ops.key -o ops.key", 2, "would replace ops.key");
    shell.refuses("anchor trades --pin new.pin -o ./new.pin", 2, "would replace new.pin");
    shell.does("keygen --output next.key --name example.com/next");
    for (flag, given) in
        [("--trust-key", "ops.key"), ("--trust-key", secret.trim()), ("--sign-key", secret.trim())]
    {
        let ran = shell.pipe("", &["log", "trades", flag, given]);
        assert!(
            ran.code != 0 && ran.err.contains("private key") && !ran.err.contains(&secret[25..40])
        );
    }
    shell.does("key add trades ops.key.pub --sign-key ops.key");
    shell.refuses("append trades january.csv", 1, "it must be signed");
    shell.does("key add trades next.key.pub ops.key.pub --sign-key ops.key");
    shell.does("key remove trades ops.key.pub --sign-key next.key");
    shell.refuses("key remove trades next.key.pub --sign-key next.key", 1, "at least one key");
    shell.ok(&[
        "sql",
        "-t",
        "trades",
        "--sign-key",
        "next.key",
        "INSERT INTO trades VALUES (9, 'C', 1)",
    ]);
    assert_eq!(shell.json(&words("key list trades"))[0]["name"], "example.com/next");
    let verified = shell.does(&format!("verify trades --trust-key {}", public.trim()));
    assert!(verified.contains("signed from event 2 on, by keys that go back to a trusted key"));
    assert!(shell.does("log trades --oneline").contains("set keys: ops, example.com/next"));
}

#[test]
fn a_proof_is_checked_against_something_that_the_checker_brings() {
    let shell = Shell::new();
    shell.does("keygen ops.key");
    shell.does("keygen other.key");
    shell.does("anchor trades --output q1.anchor");
    shell.cut_off("trades", 1);
    shell.does("append trades january.csv");
    shell.refuses("anchor trades --output q1.anchor", 3, "only with one that extends it");
    shell.does("anchor trades --output fork.anchor");
    shell.does("anchor trades --output q2.anchor");
    shell.does("append trades january.csv");
    shell.does("anchor trades --output q2.anchor");
    shell.does("prove trades --event 0 --anchor fork.anchor --sign-key ops.key --output event");
    shell.does("prove trades --from fork.anchor --output older");
    shell.refuses("prove trades --from q1.anchor", 3, "forked");
    let hash = shell.json(&words("log trades"))[0]["hash"].clone();
    fs::remove_dir_all(shell.path().join("trades")).unwrap();

    assert_eq!(shell.json(&words("check-proof event --anchor fork.anchor"))[0]["hash"], hash);
    assert!(shell.does("check-proof event --trust-key ops.key.pub").contains("is signed by ops"));
    assert!(shell.does("check-proof older --anchor fork.anchor").contains("nothing else vouches"));
    let both = shell.does("check-proof older --anchor q2.anchor --anchor fork.anchor");
    assert!(both.contains("through event 2 extends yours") && both.contains("the same as yours"));
    for (flags, code, message) in [
        ("event", 2, "give --anchor or --trust-key"),
        ("event --anchor q1.anchor", 3, "has forked"),
        ("event --trust-key other.key.pub", 3, "isn't signed by a trusted key"),
        (&format!("event --anchor fork.anchor --hash {}", "0".repeat(64)), 3, "doesn't show"),
        ("older --anchor q2.anchor", 2, "give the older anchor"),
        ("older --anchor q1.anchor", 3, "the ledger has forked"),
        ("older --anchor fork.anchor --trust-key ops.key.pub", 3, "isn't signed at all"),
        ("q1.anchor --anchor q1.anchor", 1, "that isn't a proof"),
    ] {
        shell.refuses(&format!("check-proof {flags}"), code, message);
    }
}

#[test]
fn reproduce_prints_the_result_and_its_exit_code_names_what_differs() {
    let shell = Shell::new();
    let sql = "SET datafusion.execution.time_zone = '+09:00'; \
               SELECT sum(qty), $tag AS tag, now() FROM trades AS OF EVENT $1";
    let flags = "sql -t trades --format csv --param 1=0 --param tag=007 --receipt";
    let first = shell.ok(&[&words(flags)[..], &["r.json", sql]].concat());
    assert!(first.contains("400,007,") && first.ends_with("+09:00\n"), "{first}");
    shell.does("compact trades");
    fs::rename(shell.path().join("trades"), shell.path().join("moved")).unwrap();
    shell.refuses("reproduce r.json", 3, "there is none here");
    shell.refuses("reproduce r.json --table fx=moved", 2, "the receipt has no table \"fx\"");
    assert_eq!(shell.does("reproduce r.json --table moved --format csv"), first);
    fs::rename(shell.path().join("moved"), shell.path().join("trades")).unwrap();

    let receipt = fs::read_to_string(shell.path().join("r.json")).unwrap();
    let ran =
        shell.pipe(&receipt.replace("\"007\"", "\"008\""), &words("reproduce - --format json"));
    assert!(ran.code == 1 && ran.err.contains("the inputs are the same, but the result differs"));
    assert_eq!(serde_json::from_str::<Value>(&ran.out).unwrap()[0]["tag"], "008");

    shell.fails(&["sql", "--receipt", "no.json", "SELECT random()"], 1, "volatile");
    shell.fails(&words("sql --receipt no.json --output no.json VALUES(1)"), 2, "a place each");
    assert!(!shell.path().join("no.json").exists());
    shell.does("expire trades --older-than 0s");
    shell.refuses("reproduce r.json", 4, "reclaimed");
}

#[test]
fn a_closed_pipe_cuts_short_neither_a_receipt_nor_its_check() {
    let shell = Shell::new();
    let unread = |args: &[&str]| {
        let mut child = shell.command(args).spawn().unwrap();
        drop(child.stdout.take());
        child.wait().unwrap().code()
    };
    let sql = "SELECT unnest(range(100000)) FROM trades AS OF EVENT 0";
    assert_eq!(unread(&["sql", "-t", "trades", "--receipt", "r.json", sql]), Some(0));
    let (path, rows) = (shell.path().join("r.json"), "\"rows\": 300000");
    let receipt = fs::read_to_string(&path).unwrap();
    assert!(receipt.contains(rows));
    fs::write(path, receipt.replace(rows, "\"rows\": 3")).unwrap();
    assert_eq!(unread(&["reproduce", "r.json"]), Some(1));
}
