//! What the program says and shows. `tests/outside` has what needs a terminal.

use std::fs;

use serde_json::{Value, json};

use crate::support::ledger::{event_path, first_added, sealed, sha256};
use crate::support::shell::Shell;

#[test]
fn an_append_says_what_it_assumed_and_warns_of_the_same_bytes() {
    let shell = Shell::new();
    let file = b"Report\n\nid;name;price\n1;cafe;1,5\n\n2;b;2\nx;c;3\n";
    fs::write(shell.path().join("a.csv"), file).unwrap();
    let planned = shell.pipe("", &["append", "t", "a.csv", "--dry-run"]);
    assert_eq!(planned.out, "would append 3 rows from 1 file; nothing was written\n");
    assert!(!shell.path().join("t").exists());
    let first = shell.pipe("", &["append", "t", "a.csv"]).err;
    assert_eq!(first, planned.err.replace("would have", "has"));
    assert_eq!(
        first.lines().collect::<Vec<_>>(),
        [
            "note: a.csv: line 3 is the header, and the text above it is passed over",
            "note: a.csv: empty rows are passed over (1); --keep-empty-rows keeps them as nulls",
            "note: a.csv: column \"price\": \"1,5\" on line 4 has a decimal comma, so the whole file is read that way",
            "note: a.csv: column \"id\" is text because of \"x\" on line 7",
            "t has these new columns:",
            "  id Utf8",
            "  name Utf8",
            "  price Float64",
        ]
    );
    let inferred = ["input-format=csv", "delimiter=;", "decimal-mark=comma", "header-line=3"];
    let inputs = json!([
        {"name": "a.csv", "sha256": sha256(file), "rows": 3, "options": [], "inferred": inferred}
    ]);
    assert_eq!(shell.json(&["log", "t"])[0]["inputs"], inputs);

    let warnings = |files: &[&str]| shell.pipe("", &[&["append", "trades"], files].concat()).err;
    assert_eq!(
        warnings(&["february.parquet"]),
        "warning: february.parquet: event 1 already appended the same bytes\n"
    );
    shell.ok(&["rollback", "trades", "--event", "0"]);
    let twice = warnings(&["february.parquet", "./february.parquet"]);
    assert_eq!(twice, "warning: ./february.parquet: it has the same bytes as february.parquet\n");
}

#[test]
fn the_log_shows_branches_rollbacks_and_reclaimed_points() {
    let shell = Shell::new();
    for command in [
        "tag create trades v1 --event 0",
        "branch create trades side --event 0",
        "append trades january.csv --branch side",
        "rollback trades --event 0",
        "expire trades --older-than 0s",
        "branch publish trades side",
    ] {
        shell.pipe("", &command.split(' ').collect::<Vec<_>>());
    }
    let events = shell.json(&["log", "trades"]);
    let without_hashes = |log: String| {
        let hashes =
            events.as_array().unwrap().iter().map(|event| &event["hash"].as_str().unwrap()[..12]);
        hashes.fold(log, |log, hash| log.replace(&format!(" {hash}"), ""))
    };
    assert_eq!(
        without_hashes(shell.ok(&["log", "trades", "--oneline"])).lines().collect::<Vec<_>>(),
        [
            "* event 0 append 3 rows (main, tag: v1)",
            "* event 1 append 3 rows [abandoned] [reclaimed] - February",
            "* event 2 create tag v1 at event 0",
            "| * event 3 create branch side at event 0",
            "| * event 4 append 3 rows on side (side)",
            "* | event 5 rollback main to event 0",
            "* | event 6 reclaim files",
        ]
    );
    let (time, input) =
        (events[4]["time"].as_str().unwrap(), events[4]["inputs"][0]["sha256"].as_str().unwrap());
    let entry = format!(
        "| * event 4 append 3 rows on side (side)\n| | Time:   {time}\n| | Input:  january.csv, 3 rows, SHA-256 {input}\n"
    );
    assert!(without_hashes(shell.ok(&["log", "trades", "-n", "3"])).starts_with(&entry));
}

#[test]
fn each_statement_that_writes_names_its_event() {
    let script = "INSERT INTO trades (id) VALUES (7), (8); ALTER TABLE trades DROP sym;
        CREATE EXTERNAL TABLE n (a INT) STORED AS LEDGERLAKE LOCATION 'new'; SELECT 1";
    let said = Shell::new().pipe("", &["sql", "--table", "trades", script]).err;
    let said: Vec<_> = said.lines().map(|line| line.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(
        said,
        ["event 2: appended 2 rows to", "event 3: changed the columns of", "event 0: created"]
    );
}

#[test]
fn every_command_has_an_example_that_parses_and_is_completed() {
    let (shell, mut examples) = (Shell::new(), Vec::new());
    for (path, help) in shell.helps() {
        let own: Vec<_> =
            help.lines().filter_map(|line| line.strip_prefix("  ledgerlake ")).collect();
        assert!(own.iter().any(|example| example.starts_with(&path)), "{path}");
        examples.extend(own.into_iter().map(str::to_owned));
    }
    assert!(examples.len() > 25);
    for example in examples {
        let quoted = example.split(" > ").next().unwrap().split('\'').enumerate();
        let words = quoted.flat_map(|(at, part)| {
            if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
        });
        // A server would run for ever, and a client would look for one at a port that isn't ours.
        let only_parsed = example.contains("cluster").then_some("--help");
        let ran = shell.pipe("", &words.chain(only_parsed).collect::<Vec<_>>());
        assert_ne!(ran.code, 2, "{example}: {}", ran.err);
    }
    for kind in ["bash", "zsh", "fish"] {
        assert!(shell.ok(&["completions", kind]).contains("date-order"));
    }
}

#[test]
fn csv_quotes_other_delimiters_and_a_wrong_output_is_refused() {
    let shell = Shell::new();
    let sql = "SELECT 'a;=2' AS d, chr(27) AS e";
    assert_eq!(shell.csv(sql), "d,e\n\"a;=2\",\u{1b}\n");
    shell.fails(&["sql", "--output", "a.csv.gz", sql], 2, "give --format");
    shell.fails(&["append", "trades", "january.csv", "-o", "./january.csv"], 2, "would replace");
    shell.fails(&["log", "trades", "--format", "duckdb"], 2, "invalid value");
    shell.fails(&["log", "trades", "\u{1b}]0;x\u{7}"], 2, "unexpected argument");
}

#[test]
fn a_table_of_rows_is_written_before_its_query_ends() {
    let sql = "SELECT value, 1 / (value - 90000) AS late FROM range(100000)";
    let ran = Shell::new()
        .pipe("", &["sql", &format!("SET datafusion.execution.target_partitions = 1; {sql}")]);
    assert_eq!((ran.code, ran.err.contains("Divide by zero")), (1, true));
    assert!(
        ran.out.contains("| 999   | 0    |\n| 1000  | 0    |\n") && ran.out.contains("| 80000 |")
    );
}

#[test]
fn sorts_groups_and_joins_spill_past_the_memory_limit() {
    let shell = Shell::new();
    let rows = "(SELECT value AS id, lpad(CAST(value * 7919 % 300007 AS VARCHAR), 60, 'x') AS s FROM range(300000))";
    for sql in [
        format!("SELECT * FROM {rows} ORDER BY s"),
        format!("SELECT count(*) FROM (SELECT s, max(id) FROM {rows} GROUP BY s)"),
        format!("SELECT max(a.id + b.id) FROM {rows} a JOIN {rows} b ON a.s = b.s"),
    ] {
        let plan = shell.ok(&[
            "sql",
            "--memory-limit",
            "8MiB",
            "--format",
            "csv",
            &format!("EXPLAIN ANALYZE {sql}"),
        ]);
        assert!(plan.split("spill_count=").skip(1).any(|count| !count.starts_with('0')), "{plan}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn it_works_under_a_ulimit_that_its_usual_stacks_would_fill() {
    let shell = Shell::new();
    let script = r#"ulimit -d 600000; "$0" append trades january.csv && exec "$0" "$@""#;
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_ledgerlake")]).current_dir(shell.path());
    command.args(["sql", "-t", "trades", "--format", "csv", "SELECT count(id) AS n FROM trades"]);
    let ran = command.output().unwrap();
    assert!(ran.stdout.ends_with(b"n\n9\n"), "{ran:?}");
}

#[test]
fn full_says_when_it_has_much_to_hash() {
    let shell = Shell::new();
    let said = |level| {
        shell
            .pipe("", &["sql", "-t", "trades", "--verify", level, "SELECT count(*) FROM trades"])
            .err
    };
    assert_eq!(said("full"), "");
    // The ledger claims a large segment, which saves writing one.
    let path = shell.path().join("trades").join(event_path(1));
    let mut body: Value =
        serde_json::from_str(fs::read_to_string(&path).unwrap().lines().next().unwrap()).unwrap();
    let record = first_added(&mut body);
    (record["size"], record["tail_offset"]) = (json!(3_u64 << 30), json!(2_990_u64 << 20));
    fs::write(path, sealed(&body.to_string())).unwrap();
    assert!(
        said("full")
            .starts_with("note: hashing 3.0 GiB before the first row; with --verify on-read")
    );
    assert_eq!(said("on-read"), "");
}
