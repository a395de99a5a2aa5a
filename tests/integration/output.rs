//! What other tools get from us: text in CSV, UUIDs, and lists of files.

use std::fs;

use ledgerlake::SqlSession;
use ledgerlake::datafusion::prelude::SessionContext;

use crate::support::query;
use crate::support::shell::Shell;

const TEXTS: &str = r#"SELECT '=1+1' AS "@a", ' -x' AS b, -1 AS c, '-1.5e3' AS d, '+1+1' AS e,
    arrow_cast('@x', 'Dictionary(Int8, Utf8)') AS f, arrow_cast('-inf', 'Utf8View') AS g, NULL::TEXT AS h"#;
const ESCAPED: &str = "'@a,b,c,d,e,f,g,h\n'=1+1,' -x,-1,-1.5e3,'+1+1,'@x,'-inf,\n";
const EXACT: &str = "@a,b,c,d,e,f,g,h\n=1+1, -x,-1,-1.5e3,+1+1,@x,-inf,\n";

#[test]
fn csv_escapes_formulas_unless_the_last_flag_says_otherwise() {
    let (shell, on, off) = (Shell::empty(), "--escape-formulas", "--no-escape-formulas");
    let script = format!("COPY ({TEXTS}) TO 'copy.csv'; {TEXTS}");
    for (flags, expected) in
        [(&[][..], ESCAPED), (&[off], EXACT), (&[off, on], ESCAPED), (&[off, on, off], EXACT)]
    {
        shell.ok(&[&["sql", "--output", "out.csv", &script], flags].concat());
        let read = |name| fs::read_to_string(shell.path().join(name)).unwrap();
        assert_eq!(read("out.csv"), format!("count\n1\n{expected}"), "{flags:?}");
        assert_eq!(read("copy.csv"), expected, "{flags:?}");
    }
}

#[test]
fn other_commands_escape_too_and_other_formats_do_not() {
    let shell = Shell::new();
    shell.does("append trades january.csv --message =cmd");
    assert!(shell.does("log trades --format csv").contains(",'=cmd,"));
    assert!(shell.does("log trades --format csv --no-escape-formulas").contains(",=cmd,"));
    assert_eq!(shell.json(&["log", "trades"])[2]["message"], "=cmd");
    assert_eq!(shell.csv("SELECT ['=1'] AS l, chr(9) AS t"), "l,t\n\"[\"\"=1\"\"]\",\"'\t\"\n");
}

#[tokio::test]
async fn copy_escapes_unless_its_option_or_the_setting_says_otherwise() {
    let (folder, session) = (tempfile::tempdir().unwrap(), SqlSession::new(SessionContext::new()));
    let file = folder.path().join("out");
    let copy = async |rows: &str, options: &str| {
        let sql = format!("COPY ({rows}) TO '{}.txt' STORED AS {options}", file.display());
        query(&session, &sql).await.map(|_| fs::read_to_string(file.with_extension("txt")).unwrap())
    };
    assert_eq!(copy(TEXTS, "CSV").await.unwrap(), ESCAPED);
    assert_eq!(copy(TEXTS, "CSV OPTIONS (escape_formulas false)").await.unwrap(), EXACT);
    assert_eq!(copy("SELECT '=1' AS a", "JSON").await.unwrap(), "{\"a\":\"=1\"}\n");
    let sorted = "SELECT * FROM (VALUES ('=b'), ('('), ('c')) x(a) ORDER BY a";
    assert_eq!(copy(sorted, "CSV").await.unwrap(), "a\n(\n'=b\nc\n");
    let error = copy(TEXTS, "CSV OPTIONS (escape_formulas maybe)").await.unwrap_err();
    assert!(error.to_string().contains("true or false"), "{error}");

    query(&session, "SET ledgerlake.escape_formulas = false").await.unwrap();
    assert_eq!(copy(TEXTS, "CSV").await.unwrap(), EXACT);
    assert_eq!(copy(TEXTS, "CSV OPTIONS (escape_formulas true)").await.unwrap(), ESCAPED);
}

#[test]
fn escaping_keeps_the_rows_in_order() {
    let shell = Shell::empty();
    shell.ok(&[
        "sql",
        "SET datafusion.execution.target_partitions = 4; SET datafusion.execution.batch_size = 50;
         COPY (SELECT concat(value) AS n FROM range(9000) ORDER BY n) TO 'out.csv'",
    ]);
    let written = fs::read_to_string(shell.path().join("out.csv")).unwrap();
    assert!(written.lines().skip(1).is_sorted() && written.lines().count() == 9001);
}

#[test]
fn a_uuid_is_written_as_its_text() {
    let (shell, id) = (Shell::empty(), "11111111-2222-4333-8444-55555555555a");
    shell.ok(&["create", "trades", "--schema", "a UUID, l UUID[]"]);
    shell.csv(&format!(
        "ALTER TABLE trades ADD b UUID; INSERT INTO trades VALUES ('{id}', ['{id}'], '{id}');
         COPY (SELECT a FROM trades) TO 'a.csv'"
    ));
    assert_eq!(fs::read_to_string(shell.path().join("a.csv")).unwrap(), format!("a\n{id}\n"));
    let sql = "SELECT max(a) AS m, coalesce(b, b) AS c, b FROM trades GROUP BY b";
    assert_eq!(shell.csv(sql), format!("m,c,b\n{id},{id},{id}\n"));
    let (sql, param) = ("SELECT a, l FROM trades WHERE b = $id", format!("id={id}"));
    let rows = shell.json(&["sql", "-t", "trades", "--param", &param, sql]);
    assert_eq!(rows, serde_json::json!([{"a": id, "l": [id]}]));
    assert!(shell.does("changes trades --after 0").contains(&format!("| {id} |")));
    let files = |text| shell.json(&["segments", "trades", "--where", &format!("a = '{text}'")]);
    assert_eq!(files(id).as_array().map(Vec::len), Some(1));
    // Other bytes stay as they were.
    let sql = format!("SELECT arrow_cast(X'{:032}', 'FixedSizeBinary(16)') AS b", 0);
    assert_eq!(shell.csv(&sql), format!("b\n{:032}\n", 0));
}

#[test]
fn a_list_of_files_says_when_they_have_other_names_than_its_point() {
    let shell = Shell::new();
    let warning = |args: &[&str]| {
        let ran = shell.pipe("", args);
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.err
    };
    shell.csv(
        "ALTER TABLE trades RENAME qty TO shares; INSERT INTO trades VALUES (9, 'A', 1);
         ALTER TABLE trades RENAME shares TO qty, DROP sym; ALTER TABLE trades ADD sym TEXT",
    );
    let renamed = r#"2 of these 3 files aren't this point's ("qty" is now "shares")"#;
    let dropped = r#"3 of these 3 files aren't this point's ("sym" was dropped)"#;
    for (args, words) in [
        (&["segments", "trades", "--event", "3"][..], renamed),
        (&["sql", "-t", "trades", "SELECT path FROM ledger_segments('trades', 3)"], renamed),
        (&["segments", "trades", "--event", "4"], dropped),
        (&["segments", "trades", "--where", "id >= 0"], dropped),
    ] {
        assert_eq!(warning(args).matches(words).count(), 1, "{args:?}: {}", warning(args));
    }
    assert_eq!(warning(&["segments", "trades", "--event", "1"]), "");
    assert_eq!(warning(&["segments", "trades", "--event", "3", "--where", "id = 9"]), "");
    assert_eq!(warning(&["segments", "trades", "--format", "duckdb"]), "");
}
