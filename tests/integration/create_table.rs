//! `CREATE TABLE`, with a catalog and without.

use std::fs;
use std::path::Path;

use ledgerlake::datafusion::execution::context::SQLOptions;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{AppendableTable, ErrorKind, Location, Point, SqlSession, TableDirectory};

use crate::support::shell::Shell;
use crate::support::spy::Spy;
use crate::support::{ids, lines, query, refused, scan, session, table_of, up_to};

async fn in_catalog(place: impl Into<Location>) -> SqlSession {
    let tables = TableDirectory::open_or_new(place).await.unwrap();
    SqlSession::new(SessionContext::new()).with_catalog(tables).unwrap()
}

/// Its columns, and its rows.
async fn made(folder: &Path, name: &str) -> (Vec<String>, Vec<String>) {
    let table = AppendableTable::open(folder.join(name)).await.unwrap();
    let schema = table.schema(Point::Latest).await.unwrap();
    let columns = schema.fields().iter().map(|field| {
        let required = if field.is_nullable() { "" } else { "!" };
        format!("{} {}{required}", field.name(), field.data_type())
    });
    (columns.collect(), lines(&scan(&table, Point::Latest).await.unwrap()))
}

#[tokio::test]
async fn without_a_catalog_only_a_temporary_table_is_made() {
    let session = session(&table_of(Location::memory(), 1).await);
    query(&session, "PREPARE later AS CREATE TABLE m (id INT)").await.unwrap();
    for sql in [
        "CREATE TABLE m (id INT)",
        "CREATE TABLE IF NOT EXISTS m AS SELECT 1",
        "CREATE OR REPLACE TABLE t AS SELECT 1",
        "SELECT * INTO m FROM t",
        "(SELECT 1 INTO m) UNION SELECT 2",
        "EXECUTE later",
    ] {
        let said = refused(query(&session, sql).await, ErrorKind::BadInput, "--catalog");
        assert!(said.to_string().contains("CREATE TEMPORARY TABLE"));
    }
    let nested = query(&session, "SELECT 1 UNION SELECT 2 INTO m").await;
    refused(nested, ErrorKind::BadInput, "INTO belongs in the first SELECT");
    for sql in [
        "CREATE TEMPORARY TABLE m (id BIGINT, n INT DEFAULT 5)",
        "INSERT INTO m (id) VALUES (1)",
        "SELECT * INTO TEMP copied FROM m",
        "CREATE OR REPLACE TEMP TABLE m AS SELECT * FROM t AS OF EVENT 0",
    ] {
        query(&session, sql).await.unwrap();
    }
    let both = query(&session, "SELECT n, (SELECT count(*) FROM m) FROM copied").await;
    assert_eq!(both.unwrap(), ["5 3"]);
}

#[tokio::test]
async fn a_catalog_keeps_each_form_as_one_event() {
    let scratch = tempfile::tempdir().unwrap();
    let lake = scratch.path().join("new/lake");
    let session = in_catalog(&lake).await;
    for sql in [
        "SET ledgerlake.message = 'made'",
        "CREATE TABLE a (id INT NOT NULL, sym VARCHAR)",
        "INSERT INTO a VALUES (1, 'x'), (2, NULL)",
        "CREATE TABLE b AS SELECT id, sym::VARCHAR AS s FROM a AS OF EVENT 1 ORDER BY id DESC",
        "CREATE OR REPLACE TABLE c (n BIGINT NOT NULL, day DATE) AS VALUES (1, '2026-03-01')",
        "SELECT id INTO d FROM a WHERE false",
        "CREATE TABLE IF NOT EXISTS b AS SELECT 1 / 0",
        "CREATE TEMPORARY TABLE e AS SELECT 1",
        "CREATE VIEW f AS SELECT 1",
    ] {
        query(&session, sql).await.unwrap();
    }
    for (name, columns, rows) in [
        ("a", &["id Int32!", "sym Utf8"][..], &["1 x", "2 NULL"][..]),
        ("b", &["id Int32", "s Utf8"], &["2 NULL", "1 x"]),
        ("c", &["n Int64!", "day Date32"], &["1 2026-03-01"]),
        ("d", &["id Int32"], &[]),
    ] {
        let found = made(&lake, name).await;
        assert!(found.0 == columns && found.1 == rows, "{name}: {found:?}");
    }
    assert_eq!(fs::read_dir(&lake).unwrap().count(), 4);
    let log = "SELECT event, message FROM ledger_events('b')";
    assert_eq!(query(&in_catalog(&lake).await, log).await.unwrap(), ["0 made"]);
}

#[tokio::test]
async fn a_statement_that_is_refused_makes_and_drops_nothing() {
    let store = Spy::new();
    table_of(Location::in_store(store.clone(), "t"), 1).await;
    let (session, before) = (in_catalog(store.location()).await, store.paths("").await);
    for (sql, words) in [
        ("CREATE TABLE m AS SELECT 1 / (value - 90000) FROM range(100000)", "ivide by zero"),
        ("CREATE TABLE m (id INT NOT NULL) AS VALUES (1), (NULL)", "null"),
        ("CREATE TABLE m (id INT) AS SELECT 9.9", "round"),
        ("CREATE TABLE m (id INT) AS SELECT 1, 2", "its query gives 2"),
        ("CREATE TABLE m (id INT PRIMARY KEY) AS VALUES (1), (1)", "a second row with id = 1"),
        ("CREATE TEMP TABLE m (id INT, UNIQUE (id))", "UNIQUE (id) isn't supported"),
        ("CREATE TABLE m (id INT CHECK (id > 0)) AS VALUES (0)", "refuses the row id = 0"),
        ("CREATE TABLE m (id INT DEFAULT 1)", "DEFAULT 1 isn't supported"),
        ("CREATE TABLE m (id INT REFERENCES t (id))", "isn't supported"),
        ("CREATE TABLE m AS DELETE FROM t", "only reads"),
        (r#"CREATE TABLE "../m" (id INT)"#, "can't be the name"),
        ("CREATE TABLE t (id INT)", "already exists"),
        ("CREATE OR REPLACE TABLE t AS SELECT 1", "INSERT OVERWRITE"),
        ("CREATE OR REPLACE TEMP TABLE t AS SELECT 1", "never deletes a ledger"),
        ("DROP TABLE t", "never deletes a ledger"),
        ("DROP TABLE IF EXISTS t", "never deletes a ledger"),
    ] {
        refused(query(&session, sql).await, ErrorKind::BadInput, words);
        assert_eq!(store.paths("").await, before, "{sql}");
    }
    let reading = session.with_options(SQLOptions::new().with_allow_ddl(false));
    refused(query(&reading, "SELECT 1 INTO m").await, ErrorKind::BadInput, "DDL");
}

#[tokio::test]
async fn of_two_that_make_one_table_from_a_query_one_conflicts() {
    let store = Spy::new();
    let (slow, quick) = (in_catalog(store.location()).await, in_catalog(store.location()).await);
    let sql = "CREATE TABLE t AS SELECT * FROM range(3)";
    let (lost, won) = store.race("put t/_ledger/", query(&slow, sql), query(&quick, sql)).await;
    won.unwrap();
    refused(lost, ErrorKind::Conflict, "made the table meanwhile");
    let table = AppendableTable::open(Location::in_store(store, "t")).await.unwrap();
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(3));
}

#[test]
fn the_program_s_catalog_follows_its_other_flags() {
    let shell = Shell::new();
    shell.fails(&["sql", "CREATE TABLE z (id INT); INSERT INTO z VALUES (1)"], 1, "--catalog");
    let mut copy = shell.command(&["sql", "-t", "t=trades", "SELECT * INTO copy FROM t"]);
    assert!(copy.env("LEDGERLAKE_CATALOG", "lake").output().unwrap().status.success());
    shell.does("branch create lake/copy work");
    let lake =
        |args: &[&str]| shell.ok(&[&["sql", "--catalog=lake", "--format=csv"], args].concat());
    lake(&["--branch=work", "DELETE FROM copy WHERE id > 0"]);
    let counts =
        "SELECT count(*) AS n FROM copy; SELECT count(*) AS n FROM copy AS OF BRANCH 'work'";
    assert_eq!(lake(&[counts]), "n\n6\nn\n1\n");
    assert!(lake(&["SHOW TABLES"]).contains("public,copy,BASE TABLE"));
    let create = "CREATE TABLE z (id INT)";
    shell.fails(&["sql", "--catalog=lake", "--branch=work", create], 1, "made on main");
    shell.fails(&["sql", "--catalog=trades", create], 1, "is a table itself");

    shell.does("keygen ops.key");
    lake(&["--sign-key=ops.key", create]);
    lake(&["--trust-key=ops.key.pub", "SELECT * FROM z"]);
    let untrusted = ["sql", "--catalog=lake", "--trust-key=ops.key.pub", "SELECT * FROM copy"];
    shell.fails(&untrusted, 3, "trusted key");
}

#[test]
fn the_command_and_the_statement_make_the_same_columns() {
    let (shell, columns) = (Shell::empty(), "a VARCHAR NOT NULL, b TIMESTAMP, c TIMESTAMPTZ");
    shell.ok(&["create", "one", "--schema", columns]);
    shell.ok(&["sql", "--catalog=.", &format!("CREATE TABLE other ({columns})")]);
    assert_eq!(shell.does("schema one"), shell.does("schema other"));
}
