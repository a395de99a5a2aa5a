//! SQL. Most of it is in the `.slt` files under `tests/sql`.

use async_trait::async_trait;
use ledgerlake::datafusion::execution::context::SQLOptions;
use ledgerlake::datafusion::prelude::SessionConfig;
use ledgerlake::datafusion::scalar::ScalarValue;
use ledgerlake::{AppendableTable, Error, ErrorKind, SqlSession};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::clock::{hour, hourly};
use crate::support::place::anywhere;
use crate::support::{cells, lines, query, refused, session, session_with, table_of, trades};

struct Database(SqlSession);

#[async_trait]
impl AsyncDB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let query = self.0.sql(sql).await?;
        let types = vec![DefaultColumnType::Any; query.schema().fields().len()];
        Ok(DBOutput::Rows { types, rows: cells(&query.collect().await?) })
    }

    async fn shutdown(&mut self) {}
}

/// After the three hourly appends: event 3 tags event 1 as `q1`, event 4 starts
/// `staging`, event 5 appends the id 9 to it, and event 6 rolls back to event 0 at 6 o'clock.
async fn eventful() -> AppendableTable {
    let (table, clock) = hourly(anywhere()).await;
    table.create_tag("q1", 1).await.unwrap();
    table.create_branch("staging", 2).await.unwrap();
    table.on_branch("staging").append(trades(9..10)).await.unwrap();
    clock.set(hour(6));
    table.rollback(0).await.unwrap();
    table
}

/// In each file, event n of `t` appended the ids 3n to 3n + 2 at n o'clock UTC on
/// 1 March 2026, for n from 0 to 2. Later commits come just after 3 o'clock.
/// `h` is that and more: see [`eventful`]. `${__TEST_DIR__}` is an empty folder.
pub async fn run_slt_files(placed: impl Fn(SqlSession) -> SqlSession) {
    let files = std::fs::read_dir("tests/sql").unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let (table, _) = hourly(anywhere()).await;
        let session =
            placed(session_with(&table, SessionConfig::new().with_information_schema(true)));
        for name in ["\"Odd name\"", "version"] {
            session.context().register_table(name, table.provider().unwrap()).unwrap();
        }
        session.context().register_table("h", eventful().await.provider().unwrap()).unwrap();
        let mut runner = Runner::new(|| async { Ok(Database(session.clone())) });
        runner
            .run_file_async(&file)
            .await
            .unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}

#[tokio::test]
async fn slt_files() {
    run_slt_files(|session| session).await;
}

const DIALECTS: [&str; 13] = [
    "generic",
    "mysql",
    "postgresql",
    "hive",
    "sqlite",
    "snowflake",
    "redshift",
    "mssql",
    "clickhouse",
    "bigquery",
    "ansi",
    "duckdb",
    "databricks",
];

#[tokio::test]
async fn no_dialect_ignores_a_version_clause() {
    let table = table_of(anywhere(), 3).await;
    for dialect in DIALECTS {
        let session = session_with(
            &table,
            SessionConfig::new().set_str("datafusion.sql_parser.dialect", dialect),
        );
        let count =
            async |clause: &str| query(&session, &format!("SELECT count(*) FROM t {clause}")).await;
        for clause in ["AS OF EVENT 1", "VERSION AS OF 1", "FOR VERSION AS OF 1 x"] {
            assert_eq!(count(clause).await.unwrap(), ["6"], "{dialect}: {clause}");
        }
        for clause in [
            "AS OF TIMESTAMP '1999-01-01'",
            "TIMESTAMP AS OF '1999-01-01'",
            "FOR SYSTEM_TIME AS OF TIMESTAMP '1999-01-01'",
        ] {
            refused(count(clause).await, ErrorKind::NoSuchPoint, "didn't exist at 1999");
        }
        refused(count("VERSION AS OF 99").await, ErrorKind::NoSuchPoint, "event 99");
        for clause in [
            "FOR SYSTEM_TIME ALL AS OF EVENT 1",
            "WITH (version = 0)",
            "AT(OFFSET => -60)",
            "BEFORE(STATEMENT => 'x')",
            "CHANGES(INFORMATION => DEFAULT) AT(OFFSET => -60)",
            "x VERSION AS OF 1",
            "x AS OF EVENT 1",
            "AS OF EVENT 1 VERSION AS OF 0",
        ] {
            assert!(count(clause).await.is_err(), "{dialect}: {clause}");
        }
    }
}

#[tokio::test]
async fn parameters_bind_in_the_clause_and_in_the_query() {
    let session = session(&table_of(anywhere(), 3).await);
    let run = async |sql, params: Vec<ScalarValue>| {
        Ok(lines(&session.sql_with_params(sql, params).await?.collect().await?))
    };
    let sql = "SELECT count(*) FROM t AS OF EVENT $1 WHERE qty > $2";
    assert_eq!(run(sql, vec![1_u8.into(), 15.into()]).await.unwrap(), ["4"]);
    assert_eq!(run(sql, vec![2_i64.into(), 15.into()]).await.unwrap(), ["7"]);
    refused(
        run(sql, vec!["1 OR true".into(), 15.into()]).await,
        ErrorKind::BadInput,
        "a whole number",
    );
    refused(run(sql, vec![]).await, ErrorKind::BadInput, "$1");
    let named = session
        .sql_with_params("SELECT max(id) FROM t AS OF EVENT $n", vec![("n", ScalarValue::from(0))]);
    assert_eq!(lines(&named.await.unwrap().collect().await.unwrap()), ["2"]);
}

#[tokio::test]
async fn stats_have_one_record_for_each_point_read_also_through_a_view() {
    let session = session(&table_of(anywhere(), 3).await);
    query(&session, "CREATE VIEW v AS SELECT * FROM t AS OF EVENT 0").await.unwrap();
    for _ in 0..2 {
        let sql = "SELECT a.id FROM t AS OF EVENT 1 a JOIN v USING (id) JOIN t AS OF EVENT 1 b \
            USING (id) WHERE a.id IN (SELECT id FROM t)";
        let statement = session.sql(sql).await.unwrap();
        statement.collect().await.unwrap();
        let mut points: Vec<_> = statement
            .stats()
            .iter()
            .map(|scan| (scan.as_of_event.unwrap(), scan.segments_total))
            .collect();
        points.sort_unstable();
        assert_eq!(points, [(0, 1), (1, 2), (2, 3)]);
    }
}

#[tokio::test]
async fn a_session_can_be_kept_from_writing() {
    let table = table_of(anywhere(), 1).await;
    let session = session(&table).with_options(SQLOptions::new().with_allow_dml(false));
    refused(
        query(&session, "INSERT INTO t SELECT * FROM t AS OF EVENT 0").await,
        ErrorKind::BadInput,
        "DML not supported",
    );
    query(&session, "PREPARE p AS INSERT INTO t SELECT * FROM t AS OF EVENT $1").await.unwrap();
    refused(query(&session, "EXECUTE p(0)").await, ErrorKind::BadInput, "DML not supported");
    let session = session.with_options(SQLOptions::new().with_allow_ddl(false));
    refused(
        query(&session, "ALTER TABLE t DROP COLUMN qty").await,
        ErrorKind::BadInput,
        "DDL not supported",
    );
    assert_eq!(table.head(), Some(0));
}

#[tokio::test]
async fn a_script_splits_only_at_semicolons_that_end_statements() {
    let session = session(&table_of(anywhere(), 1).await);
    let script = "SELECT 'é;' AS \"a;\"; -- b;\r\n;/* c; */ SELECT\n2;\nSELECT 3";
    assert_eq!(session.split(script).unwrap(), ["SELECT 'é;' AS \"a;\"", "SELECT\n2", "SELECT 3"]);
}

#[tokio::test]
async fn a_statement_too_deep_for_the_stack_is_refused_but_long_lists_are_not() {
    let session = session(&table_of(anywhere(), 1).await);
    for link in [" + 1", " OR true", "::INT", " UNION ALL SELECT 1", " IS NULL", "[1]"] {
        refused(
            query(&session, &format!("SELECT 1{}", link.repeat(50_000))).await,
            ErrorKind::BadInput,
            "chains more than",
        );
    }
    let list = format!("SELECT count(*) FROM t WHERE id IN (1{})", ", -1".repeat(5_000));
    assert_eq!(query(&session, &list).await.unwrap(), ["1"]);
}
