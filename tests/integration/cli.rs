//! The program, run as users run it.

use std::fs;
use std::path::Path;

use ledgerlake::arrow::ipc::reader::StreamReader;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::{Value, json};

use crate::support::shell::Shell;
use crate::support::{lines, sized};

#[test]
fn a_repeat_under_a_key_succeeds_and_other_files_conflict() {
    let shell = Shell::new();
    let append = |input: &str, file| {
        shell.pipe(input, &["append", "trades", file, "--idempotency-key", "k"])
    };
    assert_eq!(append("", "january.csv").out, "event 2: appended 3 rows in 1 segment\n");
    shell.ok(&["rollback", "trades", "--event", "1"]);
    shell.ok(&["sql", "--table", "trades", "ALTER TABLE trades DROP COLUMN sym"]);
    let again = append(&fs::read_to_string(shell.path().join("january.csv")).unwrap(), "-");
    assert_eq!(
        (again.code, &*again.out),
        (0, "event 2 already appended these 3 rows; nothing was written\n")
    );
    assert!(again.err.starts_with("warning: event 3 has undone"), "{}", again.err);
    assert_eq!(append("", "february.parquet").code, 5);
}

#[test]
fn verify_says_what_is_spoiled_and_salvage_what_was_saved() {
    let shell = Shell::new();
    assert!(
        shell.pipe("", &["salvage", "trades", "trades/data/x"]).err.contains("inside the table")
    );
    assert!(
        shell.ok(&["verify", "trades", "--deep"]).contains("counts and bounds hold for 6 rows")
    );
    let first: Value =
        serde_json::from_str(&shell.ok(&["segments", "trades", "--event=0", "--format=json"]))
            .unwrap();
    fs::remove_file(first[0]["path"].as_str().unwrap()).unwrap();
    let verified = shell.pipe("", &["verify", "trades", "--format=json"]);
    let damage: Value = serde_json::from_str(&verified.out).unwrap();
    assert_eq!((verified.code, &damage[0]["spoiled_events"]), (3, &json!([[0, 1]])));
    assert!(
        shell
            .ok(&["salvage", "trades", "saved"])
            .contains("lost: reads as of event 0-1, and 3 rows of main")
    );
    assert_eq!(
        shell.ok(&["sql", "--table", "saved", "SELECT min(id) AS m FROM saved", "--format=csv"]),
        "m\n3\n"
    );
    let as_data = shell.pipe("", &["salvage", "trades", "again", "--format=json"]);
    assert!(as_data.err.contains("lost: reads as of event 0-1"), "{}", as_data.err);
}

#[test]
fn a_storage_option_without_a_name_is_not_quoted() {
    let ran = Shell::new().pipe("", &["log", "trades", "--storage-option", "hush"]);
    assert_eq!((ran.code, ran.err.contains("hush")), (2, false));
}

#[test]
fn the_main_job() {
    let sql = "SELECT sym, sum(qty) AS qty FROM trades AS OF EVENT 0 WHERE qty > 100 GROUP BY sym";
    let ran = Shell::new().pipe("", &["sql", "--table", "trades", sql, "--stats"]);
    assert_eq!(
        ran.out,
        "+-----+-----+\n| sym | qty |\n+-----+-----+\n| A   | 350 |\n+-----+-----+\n"
    );
    let stats: Value = serde_json::from_str(&ran.err).unwrap();
    let scan = &stats["scans"][0];
    assert_eq!(
        json!([
            scan["as_of_event"],
            scan["ledger_head"],
            scan["segments_scanned"],
            scan["settled"]
        ]),
        json!([0, 1, 1, true])
    );
}

#[test]
fn the_demo_ends_well_after_showing_a_refusal() {
    assert!(Shell::new().ok(&["demo"]).contains("refused: integrity check failed: segment data/"));
}

#[test]
fn listings_have_their_columns() {
    let shell = Shell::new();
    let log = shell.json(&["log", "trades"]);
    assert_eq!(
        json!([log[1]["event"], log[1]["operation"], log[1]["branch"], log[1]["message"]]),
        json!([1, "append", "main", "February"])
    );
    let event =
        fs::read_to_string(shell.path().join("trades").join(crate::support::ledger::event_path(1)))
            .unwrap();
    assert!(
        event.contains(&format!("\"time\":{}", log[1]["time"]))
            && event.ends_with(&format!("{}}}\n", log[1]["hash"]))
    );
    assert_eq!(log[1]["snapshot_id"], log[1]["hash"]);

    let segments = shell.json(&["segments", "trades", "--event", "0"]);
    let file = fs::read(segments[0]["path"].as_str().unwrap()).unwrap();
    let sha256 = crate::support::ledger::sha256(&file);
    assert_eq!(
        segments,
        json!([{"path": segments[0]["path"], "rows": 3, "size": file.len(), "sha256": sha256}])
    );
    assert_eq!(
        shell.json(&["schema", "trades"])[1],
        json!({"name": "sym", "type": "Utf8", "nullable": true})
    );
    assert_eq!(shell.json(&["verify", "trades"])[0]["head_hash"], log[1]["hash"]);
}

#[test]
fn every_format_holds_the_same_rows() {
    let shell = Shell::new();
    let sql = "SELECT a.id, b.id, 'NaN'::DOUBLE AS f, '' AS e, NULL::INT AS n, ['x,y'] AS l FROM \
        trades a JOIN trades b ON a.id = b.id + 5";
    let run = |format| shell.pipe("", &["sql", "--table", "trades", "--format", format, sql]);
    let object = r#"{"a.id":5,"b.id":0,"f":"NaN","e":"","n":null,"l":["x,y"]}"#;
    assert_eq!(run("csv").out, "a.id,b.id,f,e,n,l\n5,0,NaN,\"\",,\"[\"\"x,y\"\"]\"\n");
    assert_eq!(
        (run("json").out, run("jsonl").out),
        (format!("[{object}]\n"), format!("{object}\n"))
    );
    let arrow =
        StreamReader::try_new(&run("arrow").bytes[..], None).unwrap().next().unwrap().unwrap();
    shell.ok(&["sql", "--table", "trades", "--output", "out.parquet", sql]);
    let mut parquet = ParquetRecordBatchReader::try_new(
        fs::File::open(shell.path().join("out.parquet")).unwrap(),
        9,
    )
    .unwrap();
    assert_eq!(lines(&[arrow, parquet.next().unwrap().unwrap()]), ["5 0 NaN  NULL [x,y]"; 2]);
    assert_eq!(shell.csv("SELECT id FROM trades WHERE false"), "id\n");
    assert_eq!(shell.json(&["sql", "SELECT 1 WHERE false"]), json!([]));
}

#[test]
fn each_kind_of_failure_has_its_exit_code() {
    let shell = Shell::new();
    let sql = |sql| ["sql", "--table", "trades", "--format", "csv", sql];
    shell.fails(&sql("SELEKT"), 1, "SELEKT");
    shell.fails(
        &sql("SELECT * FROM trades AS OF EVENT 9"),
        1,
        "event 9 doesn't exist; the newest is 1",
    );
    shell.fails(&["log", "nowhere"], 1, "there is no table at");
    shell.fails(&["append", "nowhere", "january.csv", "--no-create"], 1, "there is no table at");
    shell.fails(&["append", "nowhere", "absent.csv"], 1, "can't read absent.csv");
    assert!(!shell.path().join("nowhere").exists());
    shell.fails(&["log", "trades", "--verify", "off"], 2, "use full or on-read");
    shell.fails(
        &["sql", "--table", "trades", "--table", "./trades/", "SELECT 1"],
        2,
        "two tables are called trades",
    );

    assert!(
        shell
            .ok(&["compact", "trades", "--reclaim"])
            .starts_with("event 2: compacted 2 segments into 1\nevent 3: reclaimed 2 files")
    );
    shell.fails(
        &sql("SELECT count(*) FROM trades AS OF EVENT 1"),
        4,
        "event 3 reclaimed its files",
    );
    shell.fails(&["segments", "trades", "--event", "0"], 4, "still reads is event 2");

    fs::write(shell.json(&["segments", "trades"])[0]["path"].as_str().unwrap(), "gone").unwrap();
    shell.fails(&sql("SELECT count(*) FROM trades"), 3, "has 4 bytes");
    shell.fails(&["verify", "trades"], 3, "has 4 bytes");
    let on_read = |query| {
        shell
            .command(&sql(query))
            .env("LEDGERLAKE_VERIFY", "on-read")
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(
        [on_read("SELECT count(*) FROM trades"), on_read("SELECT * FROM trades")],
        [Some(0), Some(3)]
    );
}

#[test]
fn a_created_table_takes_standard_input_and_scripts() {
    let shell = Shell::new();
    shell.ok(&[
        "create",
        "Prices",
        "--schema",
        "id BIGINT NOT NULL, price DECIMAL(6,2), at TIMESTAMPTZ",
        "--bounds",
        "none",
    ]);
    assert_eq!(
        shell
            .pipe("price,id,at\n1.5,1,2026-03-01T09:30:00+01:00\n", &["append", "Prices", "-"])
            .code,
        0
    );
    assert!(
        shell
            .pipe("price\n1.5\n", &["append", "Prices", "-"])
            .err
            .contains("standard input: column \"id\": it is NOT NULL")
    );
    let script =
        "INSERT INTO Prices (id) SELECT max(id) FROM t;\nSELECT * FROM prices ORDER BY id;";
    let ran =
        shell.pipe(script, &["sql", "--table", "Prices", "--table", "t=trades", "--format", "csv"]);
    assert_eq!(ran.out, "count\n1\nid,price,at\n1,1.50,2026-03-01T08:30:00.000000Z\n5,,\n");
    shell.fails(
        &["create", "keyed", "--schema", "id INT PRIMARY KEY"],
        1,
        "PRIMARY KEY isn't supported",
    );
}

#[test]
fn a_failed_query_leaves_an_output_file_as_it_was() {
    let shell = Shell::new();
    shell.fails(
        &["sql", "--table", "trades", "--output", "january.csv", "SELECT 1 / id FROM trades"],
        1,
        "Divide by zero",
    );
    assert!(
        fs::read_to_string(shell.path().join("january.csv")).unwrap().starts_with("id,sym,qty\n")
    );
    assert_eq!(fs::read_dir(shell.path()).unwrap().count(), 3);
}

#[test]
fn users_text_cannot_drive_the_terminal() {
    let shell = Shell::new();
    shell.ok(&["append", "trades", "january.csv", "--message", "\u{1b}[2Jgone"]);
    assert!(shell.ok(&["log", "trades"]).contains("\\u{1b}[2Jgone"));
    shell.fails(&["sql", "SELECT * FROM \"\u{1b}[2J\""], 1, "\\u{1b}[2J");
}

#[test]
fn a_closed_pipe_is_quiet() {
    let shell = Shell::new();
    let mut child =
        shell.command(&["sql", "--format", "csv", "SELECT * FROM range(1000000)"]).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[cfg(target_os = "linux")]
#[test]
fn a_commit_whose_report_cannot_be_written_does_not_invite_a_retry() {
    let shell = Shell::new();
    for args in [
        &["append", "trades", "january.csv"][..],
        &["sql", "--table", "trades", "INSERT INTO trades (id) VALUES (9)"],
    ] {
        let ran = shell.pipe("", &[args, &["--output", "/dev/full"]].concat());
        assert!(ran.code == 0 && ran.err.contains("that is committed"), "{}", ran.err);
    }
    shell.fails(&["log", "trades", "--output", "/dev/full"], 1, "No space");
}

#[test]
fn a_time_that_log_prints_resolves_to_its_own_event_in_a_copy_in_any_zone() {
    let shell = Shell::new();
    shell.ok(&["rollback", "trades", "--event", "0"]);
    // A copy made last event first, so that its files' times run the other way.
    let events =
        (0..3).rev().map(|event| Path::new(&crate::support::ledger::event_path(event)).to_owned());
    let segments = fs::read_dir(shell.path().join("trades/data"))
        .unwrap()
        .map(|file| Path::new("data").join(file.unwrap().file_name()));
    for file in events.chain(segments) {
        let copy = shell.path().join("copy").join(&file);
        fs::create_dir_all(copy.parent().unwrap())
            .and_then(|()| fs::copy(shell.path().join("trades").join(&file), copy))
            .unwrap();
    }
    for (event, zone) in shell.json(&["log", "trades"]).as_array().unwrap().iter().zip([
        "UTC",
        "America/St_Johns",
        "Asia/Kolkata",
    ]) {
        let sql =
            format!("SELECT 1 FROM copy AS OF TIMESTAMP '{}'", event["time"].as_str().unwrap());
        let stats = shell
            .command(&["sql", "--table", "copy", "--stats", &sql])
            .env("TZ", zone)
            .output()
            .unwrap()
            .stderr;
        assert_eq!(
            serde_json::from_slice::<Value>(&stats).unwrap()["scans"][0]["as_of_event"],
            event["event"]
        );
    }
}

#[test]
fn history_from_the_command_line() {
    let shell = Shell::new();
    let count = |args: &[&str]| shell.json(args).as_array().unwrap().len();
    shell.ok(&["tag", "create", "trades", "january", "--event", "0"]);
    shell.ok(&["branch", "create", "trades", "staging"]);
    let appended = shell.pipe(
        "id,venue\n6,X\n",
        &["append", "trades", "-", "--branch", "staging", "--add-columns"],
    );
    assert_eq!(
        (&appended.out[..], &appended.err[..]),
        (
            "event 4: appended 1 row in 1 segment\n",
            "note: standard input: it lacks the column \"sym\" and 1 more, so its rows get nulls there\n\
             trades has these new columns:\n  venue Utf8\n"
        )
    );
    shell.ok(&[
        "sql",
        "--table",
        "trades",
        "--branch",
        "staging",
        "ALTER TABLE trades RENAME qty TO shares",
    ]);
    assert_eq!(
        (count(&["schema", "trades"]), count(&["schema", "trades", "--branch", "staging"])),
        (3, 4)
    );
    shell.ok(&["branch", "publish", "trades", "staging"]);
    assert_eq!(
        shell.csv("SELECT id, shares, venue FROM trades WHERE id > 4 ORDER BY id"),
        "id,shares,venue\n5,50,\n6,,X\n"
    );

    let snapshot = shell.json(&["snapshots", "trades"])[1].clone();
    for point in [
        ["--snapshot", &snapshot["snapshot_id"].as_str().unwrap()[..8]],
        ["--at", snapshot["time"].as_str().unwrap()],
    ] {
        assert_eq!(count(&[&["segments", "trades"][..], &point].concat()), 2);
        assert_eq!(
            count(&[&["segments", "trades", "--where", "qty > 100"][..], &point].concat()),
            1
        );
    }
    shell.ok(&["compact", "trades", "--sort-by", "sym,id:desc"]);
    assert_eq!(shell.csv("SELECT id FROM trades"), "id\n3\n2\n0\n4\n1\n5\n6\n");

    assert!(
        shell
            .ok(&["rollback", "trades", "--tag", "january"])
            .starts_with("event 8: rolled main back to snapshot ")
    );
    shell.fails(&["branch", "publish", "trades", "staging"], 5, "main moved at event 8");
    shell.ok(&["branch", "delete", "trades", "staging"]);
    assert_eq!(shell.ok(&["expire", "trades", "--older-than", "30d"]), "nothing to expire\n");
    let planned = shell.ok(&["expire", "trades", "--older-than", "0s", "--dry-run"]);
    assert!(
        planned.starts_with("would reclaim 3 files (")
            && planned.ends_with("lost: 4 snapshots, and reads as of event 1-7\n"),
        "{planned}"
    );
    assert_eq!(shell.json(&["expire", "trades", "--older-than", "0s"])[0]["event"], 10);
    shell.fails(&["rollback", "trades", "--event", "1"], 4, "event 10 reclaimed");
    shell.ok(&["tag", "delete", "trades", "january"]);
    assert_eq!((count(&["tag", "list", "trades"]), count(&["branch", "list", "trades"])), (0, 1));

    shell.ok(&["branch", "create", "trades", "side"]);
    assert!(
        shell
            .ok(&["rollback", "trades", "--on", "side", "--event", "0"])
            .contains("rolled side back")
    );
    shell.fails(&["append", "new", "january.csv", "--branch", "side"], 1, "there is no table");
    shell.fails(&["rollback", "trades"], 2, "say where to roll back to");
    shell.fails(&["schema", "trades", "--event", "0", "--tag", "x"], 2, "cannot be used with");
    shell.fails(&["expire", "trades", "--older-than", "30"], 2, "such as 30d");
}

#[test]
fn a_damaged_pack_is_a_warning() {
    let shell = Shell::new();
    shell.csv(&"INSERT INTO trades SELECT * FROM trades LIMIT 0;".repeat(25));
    fs::write(shell.path().join("trades/_packs/newest.jsonl"), "junk").unwrap();
    let ran = shell.pipe("", &["schema", "trades", "--verify", "on-read"]);
    assert!(
        ran.code == 0 && ran.err.starts_with("warning: pack _packs/newest.jsonl is damaged"),
        "{}",
        ran.err
    );
}

#[test]
fn a_long_chain_inside_the_limit_runs() {
    // Planning takes time in the square of the length.
    let terms = sized(500, 1_990);
    let sql = format!("SELECT max(id{}) AS most FROM trades AS OF EVENT 0", " + 1".repeat(terms));
    assert_eq!(Shell::new().csv(&sql), format!("most\n{}\n", terms + 2));
}

#[test]
fn a_parameter_with_a_fraction_is_exact() {
    let sql = "SELECT $a + $b AS sum, $b * 2 AS twice, arrow_typeof($c) AS padded";
    let params = ["--param", "a=0.1", "--param", "b=0.20", "--param", "c=01.5"];
    let ran = Shell::new().pipe(sql, &[&["sql", "--format", "csv"], &params[..]].concat());
    assert_eq!(ran.out, "sum,twice,padded\n0.30,0.40,Utf8\n");
}
