//! The evidence covers the files that are handed over: a result, an export's rows, and a whole bundle.

use std::fs;
use std::path::Path;

use ledgerlake::{AppendableTable, Point};

use crate::golden::Golden;
use crate::support::ledger::sha256;
use crate::support::shell::Shell;

const QUERY: &str = "SELECT sym, sum(qty) AS qty, '=1' AS f FROM trades GROUP BY sym ORDER BY sym";

/// Replaces a file, and its digest wherever one of `lists` has it.
fn forge(root: &Path, file: &str, bytes: &[u8], lists: &[&str]) {
    let mut digests = vec![(sha256(&fs::read(root.join(file)).unwrap()), sha256(bytes))];
    fs::write(root.join(file), bytes).unwrap();
    for list in lists {
        let old = fs::read_to_string(root.join(list)).unwrap();
        let new = digests.iter().fold(old.clone(), |text, (from, to)| text.replace(from, to));
        digests.push((sha256(old.as_bytes()), sha256(new.as_bytes())));
        fs::write(root.join(list), new).unwrap();
    }
}

fn other_rows(shell: &Shell, query: &str, format: &str) -> Vec<u8> {
    shell.pipe("", &["sql", "-t", "trades", "--format", format, query]).bytes
}

#[test]
fn a_delivered_file_is_checked_in_every_format_even_if_its_digest_is_forged() {
    let shell = Shell::new();
    for format in ["csv", "json", "jsonl", "parquet", "arrow", "table"] {
        shell.ok(&[
            "sql",
            "-t",
            "trades",
            QUERY,
            "--receipt",
            "r.json",
            "--format",
            format,
            "-o",
            "q1",
        ]);
        shell.does("append trades february.parquet");
        assert_eq!(shell.does("reproduce r.json --check q1"), "");
        let other = other_rows(&shell, QUERY, format);
        fs::write(shell.path().join("other"), &other).unwrap();
        shell.refuses("reproduce r.json --check other", 3, "isn't the one that the receipt names");
        forge(shell.path(), "q1", &other, &["r.json"]);
        shell.refuses("reproduce r.json --check q1", 3, "doesn't hold the result");
    }
    let piped = shell.ok(&[
        "sql",
        "-t",
        "trades",
        QUERY,
        "--receipt",
        "r.json",
        "--format",
        "csv",
        "--no-escape-formulas",
    ]);
    fs::write(shell.path().join("piped"), piped).unwrap();
    shell.does("reproduce r.json --check piped");
    shell.refuses("reproduce r.json --check absent", 1, "absent");
}

#[test]
fn a_receipt_of_the_first_release_checks_a_file_by_its_extension() {
    let shell = Shell::empty();
    crate::golden::copy_into(&Golden(1).folder(), shell.path());
    shell.does("reproduce receipt.json -o q1.csv");
    shell.does("reproduce receipt.json --check q1.csv");
    fs::write(shell.path().join("q1.csv"), "sym\n").unwrap();
    shell.refuses("reproduce receipt.json --check q1.csv", 3, "doesn't hold the result");
}

#[test]
fn an_export_verifies_only_with_its_own_rows() {
    let shell = Shell::new();
    shell.does("export trades --event 0 -o out");
    assert!(shell.does("verify out --deep").contains("rows.parquet has its 3 rows"));
    for query in [
        "SELECT id, sym, qty + (id = 2)::INT AS qty FROM trades AS OF EVENT 0",
        "SELECT * FROM trades AS OF EVENT 0 ORDER BY id DESC",
        "SELECT * FROM trades AS OF EVENT 0 WHERE id < 2",
        "SELECT id, sym FROM trades AS OF EVENT 0",
        "SELECT id AS qty, sym, qty AS id FROM trades AS OF EVENT 0",
        "SELECT *, 1 AS more FROM trades AS OF EVENT 0",
    ] {
        forge(
            &shell.path().join("out"),
            "rows.parquet",
            &other_rows(&shell, query, "parquet"),
            &["SHA256SUMS"],
        );
        shell.refuses("verify out", 3, "rows.parquet doesn't hold the rows");
    }
    fs::remove_file(shell.path().join("out/point.json")).unwrap();
    shell.refuses("verify out", 3, "point.json is missing");
    shell.refuses("verify trades --export", 3, "is no export");

    shell.does("export trades --without-columns sym -o less");
    assert!(shell.does("verify less").contains("left out: sym"));
}

#[test]
fn a_signed_table_cant_pass_for_an_export_unasked() {
    let shell = Shell::new();
    shell.does("keygen ops");
    shell.does("key add trades ops.pub --sign-key ops");
    shell.does("export trades --event 0 -o out");
    shell.refuses("verify out --trust-key ops.pub", 3, "give --export");
    shell.does("verify out --trust-key ops.pub --export");
}

#[tokio::test]
async fn an_export_of_every_type_verifies() -> ledgerlake::Result<()> {
    for format in [1, 2] {
        let (table, out) = (
            AppendableTable::open(Golden(format).folder().join("types")).await?,
            tempfile::tempdir()?,
        );
        let rows = table.export(Point::Latest, &table.anchor()?, &out).await?.rows;
        let export = AppendableTable::builder(out.path()).verify_deep().await?.export;
        assert_eq!(export.map(|it| it.rows), Some(rows));
    }
    Ok(())
}

/// `trades` and `fees` have a key each, and `people` has none, but a row under deletion marks.
fn quarter() -> Shell {
    let shell = Shell::new();
    fs::write(shell.path().join("people.csv"), "id,name\n0,GONE\n1,KEPT\n2,other\n").unwrap();
    for command in [
        "keygen ops",
        "keygen bank",
        "key add trades ops.pub --sign-key ops",
        "append fees january.csv --sign-key bank",
        "append people people.csv --primary-key id",
    ] {
        shell.does(command);
    }
    shell.ok(&["sql", "-t", "people", "DELETE FROM people WHERE id = 0"]);
    shell
}

fn bundle(shell: &Shell, query: &str, flags: &str) -> crate::support::shell::Ran {
    let flags = format!(
        "bundle -t trades -t fees -t people --sign-key trades=ops --sign-key fees=bank {flags}"
    );
    shell.pipe("", &Vec::from_iter(flags.split(' ').chain([query])))
}

const JOIN: &str = "SELECT p.id, t.qty + f.qty + (SELECT sum(qty) FROM trades) AS total
    FROM people p JOIN trades AS OF EVENT 0 t USING (id) JOIN fees f USING (id) ORDER BY 1";

#[test]
fn one_command_writes_a_quarter_and_one_checks_it_without_the_tables() {
    let shell = quarter();
    let ran = bundle(&shell, JOIN, "-o q1 --tag-inputs q1");
    assert_eq!(ran.code, 0, "{}", ran.err);
    let root = shell.path().join("q1");
    assert_eq!(fs::read(root.join("result.csv")).unwrap().split(|&it| it == b'\n').count(), 4);
    for table in ["trades", "fees", "people"] {
        fs::rename(shell.path().join(table), shell.path().join(format!("{table}-away"))).unwrap();
    }
    let keys = "--trust-key trades=ops.pub --trust-key fees=bank.pub";
    let said = shell.does(&format!("check-bundle q1 {keys} --anchor q1/anchors/fees.anchor"));
    assert_eq!(said.matches("go back to a trusted key").count(), 3, "{said}");
    assert!(
        said.contains("anchored through event 0")
            && said.contains("vouched for by the exporter: id, name")
    );
    for file in fs::read_dir(root.join("exports/people/data")).unwrap() {
        assert!(!fs::read(file.unwrap().path()).unwrap().windows(4).any(|it| it == b"GONE"));
    }
    shell.refuses("check-bundle q1 --strict", 3, "only its exporter vouches");
    shell.refuses("check-bundle q1 --trust-key ops.pub --trust-key bank.pub", 3, "exports/people");
    shell.refuses("check-bundle q1 --trust-key fees=ops.pub", 3, "exports/fees");
    shell.refuses("check-bundle q1 --anchor trades=q1/anchors/fees.anchor", 3, "another table's");
    shell.does("append stranger january.csv");
    shell.does("anchor stranger -o stranger.anchor");
    shell.refuses("check-bundle q1 --anchor stranger.anchor", 3, "none in the bundle");

    for file in [
        "query.sql",
        "result.csv",
        "receipt.json",
        "report.html",
        "anchors/fees.anchor",
        "exports/trades.2/rows.parquet",
        "exports/fees/report.html",
    ] {
        let honest = fs::read(root.join(file)).unwrap();
        fs::write(root.join(file), [&honest[..], b"\n-"].concat()).unwrap();
        shell.refuses("check-bundle q1", 3, file.rsplit('/').next().unwrap());
        fs::write(root.join(file), honest).unwrap();
    }
    fs::write(root.join("final.csv"), "").unwrap();
    fs::write(root.join("exports/fees/rows.csv"), "").unwrap();
    let said = shell.does("check-bundle q1");
    for line in
        ["bundle: final.csv", "bundle: exports/fees/rows.csv", "read fees at the branch main"]
    {
        assert!(said.contains(line), "{said}");
    }
    assert!(said.matches("no part of").count() == 2 && !said.contains("It ran with"), "{said}");
    forge(&root, "result.csv", b"id,total\n1,1\n2,2\n", &["receipt.json", "SHA256SUMS"]);
    shell.refuses("check-bundle q1", 3, "doesn't hold the result");
}

#[test]
fn a_check_tells_of_settings_that_change_the_result() {
    let shell = Shell::new();
    let query =
        "SELECT count(*), CAST(timestamptz '2026-04-01 00:00:00' AS BIGINT) AS t FROM trades";
    assert_eq!(shell.pipe("", &["bundle", "-t", "trades", "-o", "q", query]).code, 0);
    shell.does("check-bundle q --strict");
    let script = format!("SET datafusion.execution.time_zone = '+09:00'; {query}");
    let forged = ["sql", "-t", "trades", &script, "--receipt", "r.json", "-o", "q/result.csv"];
    assert_eq!(shell.pipe("", &forged).code, 0);
    let receipt = fs::read(shell.path().join("r.json")).unwrap();
    forge(&shell.path().join("q"), "receipt.json", &receipt, &["SHA256SUMS"]);
    assert!(
        shell
            .does("check-bundle q")
            .contains("It ran with datafusion.execution.time_zone = +09:00")
    );
    shell.refuses("check-bundle q --strict", 3, "time_zone = +09:00");
}

#[test]
fn a_bundle_is_made_only_if_it_checks() {
    let shell = quarter();
    let both = "SELECT count(name) FROM (SELECT * FROM people UNION ALL SELECT * FROM people AS OF EVENT 0)";
    for (at, (query, flags)) in [
        (both, "--format parquet"),
        ("SELECT * FROM ledger_diff('people', 0, 1)", "--format json"),
        (JOIN, "--whole-files --without-columns name,sym"),
    ]
    .into_iter()
    .enumerate()
    {
        let ran = bundle(&shell, query, &format!("-o q{at} {flags}"));
        assert_eq!(ran.code, 0, "{query}: {}", ran.err);
        shell.does(&format!("check-bundle q{at} --strict"));
    }
    for (query, flags, words) in [
        (both, "--without-columns name", "needs what the bundle would leave out"),
        (both, "--without-columns nome", "no table of the query has it"),
        ("SELECT 1", "--format csv", "reads no version of a table"),
        ("SELECT random() FROM fees", "--format csv", "volatile"),
    ] {
        let ran = bundle(&shell, query, &format!("-o none {flags}"));
        assert!(ran.code == 1 && ran.err.contains(words), "{query}: {}", ran.err);
    }
    let left = fs::read_dir(shell.path()).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(left.filter(|name| name.to_string_lossy().starts_with("none")).count(), 0);
}

#[test]
fn each_command_that_runs_a_receipts_query_takes_a_memory_limit() {
    let shell = Shell::new();
    shell.ok(&["bundle", "-t", "trades", QUERY, "-o", "q1", "--memory-limit", "64MB"]);
    for command in ["reproduce q1/receipt.json", "check-bundle q1"] {
        shell.refuses(&format!("{command} --memory-limit 1"), 1, "memory");
        shell.does(&format!("{command} --memory-limit 64MB"));
    }
}
