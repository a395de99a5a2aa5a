//! The cases in `tests/faults`, which has a file for each workaround in `src/engine/faults`.
//!
//! A case is statements, and a line that says what the last one gives. Stock DataFusion must get
//! the first case of each file wrong: when it no longer does, the workaround can go.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::datafusion::catalog::TableProvider;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{AppendableTable, Result, ScanOptions, SqlSession};

use crate::support::place::anywhere;
use crate::support::{cells, lines, query};

/// Each has two segments.
const TABLES: [(&str, &str, [&str; 2]); 2] = [
    (
        "t",
        "id INT NOT NULL, k INT, big BIGINT, amt DECIMAL(18,2) NOT NULL, f DOUBLE, r REAL, \
         ok BOOLEAN, s VARCHAR, d DATE, ts TIMESTAMP, ns TIMESTAMP(9), tz TIMESTAMPTZ",
        [
            "(1, 7, 9223372036854775807, 554.33, CAST('-0.0' AS DOUBLE), 0.1, true, 'abc', \
              '2025-03-10', '2025-03-10 08:00:00', '2025-03-10 08:00:00', '2025-03-10 08:00:00Z'), \
             (2, NULL, 2, 3.25, 0.30000000000000004, 2.5, NULL, NULL, \
              '2025-03-01', '2025-03-11 07:00:00', '2026-01-01 00:00:00', '2025-03-10 20:00:00Z')",
            "(3, 8, 5, 3.00, 0, NULL, false, 'a.c', '9999-12-31', '9999-12-31 23:59:59', NULL, NULL)",
        ],
    ),
    ("a", "id INT, k INT", ["(1, 7), (1, 7), (1, NULL)", "(3, 9), (4, NULL)"]),
];

type Tables = Vec<(&'static str, AppendableTable)>;

pub async fn tables() -> Tables {
    let (session, mut tables) = (SqlSession::new(SessionContext::new()), Vec::new());
    for (name, columns, appends) in TABLES {
        query(&session, &format!("CREATE TEMPORARY TABLE like_{name} ({columns})")).await.unwrap();
        let schema =
            session.context().table_provider(format!("like_{name}")).await.unwrap().schema();
        let table = AppendableTable::create(anywhere(), &schema).await.unwrap();
        session.context().register_table(name, table.provider().unwrap()).unwrap();
        for rows in appends {
            query(&session, &format!("INSERT INTO {name} VALUES {rows}")).await.unwrap();
        }
        tables.push((name, table));
    }
    tables
}

pub fn context(tables: &Tables) -> SessionContext {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
    for (name, table) in tables {
        let provider: Arc<dyn TableProvider> = table.provider().unwrap();
        context.register_table(*name, provider).unwrap();
    }
    context
}

pub struct Case {
    file: String,
    is_first: bool,
    pub sql: String,
    /// `gives` rows in any order, `lists` them in order, or `refuses` with these words.
    expected: (String, String),
    /// Whether `protect` alone needn't answer it.
    needs_session: bool,
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for path in fs::read_dir("tests/faults").unwrap().map(|entry| entry.unwrap().path()) {
        let file = path.file_stem().unwrap().to_str().unwrap();
        for (number, block) in fs::read_to_string(&path).unwrap().split("\n\n").enumerate() {
            let (sql, last) = block.trim_end().rsplit_once("\n-- ").unwrap();
            let rest = last.strip_prefix("a session ");
            let (verb, text) = rest.unwrap_or(last).split_once(':').unwrap();
            cases.push(Case {
                file: file.to_owned(),
                is_first: number == 0,
                sql: sql.to_owned(),
                expected: (verb.to_owned(), text.trim().to_owned()),
                needs_session: rest.is_some(),
            });
        }
    }
    cases
}

impl Case {
    pub fn only_reads(&self) -> bool {
        !self.sql.contains(";\n")
            && ["SELECT", "WITH", "FROM"].iter().any(|it| self.sql.starts_with(it))
    }

    fn statements(&self, scratch: &tempfile::TempDir) -> Vec<String> {
        let sql = self.sql.replace("{dir}", scratch.path().to_str().unwrap());
        sql.split(";\n").map(str::to_owned).collect()
    }

    pub fn check(&self, outcome: Result<Vec<RecordBatch>>) -> Result<(), String> {
        let (verb, expected) = (&self.expected.0[..], &self.expected.1);
        let found = match outcome {
            Err(error) if verb == "refuses" && error.to_string().contains(expected) => {
                return Ok(());
            }
            Err(error) => format!("error: {error}"),
            Ok(batches) => {
                let mut rows = Vec::from_iter(cells(&batches).iter().map(|row| row.join(" ")));
                if verb == "gives" {
                    rows.sort();
                }
                rows.join("; ")
            }
        };
        let failure =
            format!("{}: {}\n  {verb}: {expected}\n  found: {found}", self.file, self.sql);
        if verb != "refuses" && found == *expected { Ok(()) } else { Err(failure) }
    }
}

pub async fn in_session(session: &SqlSession, case: &Case) -> Result<Vec<RecordBatch>> {
    let (scratch, mut rows) = (tempfile::tempdir().unwrap(), Vec::new());
    for sql in case.statements(&scratch) {
        rows = session
            .sql(&sql.replace("CREATE TABLE", "CREATE TEMPORARY TABLE"))
            .await?
            .collect()
            .await?;
    }
    Ok(rows)
}

async fn in_context(context: SessionContext, case: &Case) -> Result<Vec<RecordBatch>> {
    let (scratch, mut rows) = (tempfile::tempdir().unwrap(), Vec::new());
    for sql in case.statements(&scratch) {
        rows = context.sql(&sql).await?.collect().await?;
    }
    Ok(rows)
}

async fn check_each(
    cases: impl IntoIterator<Item = Case>,
    check: impl AsyncFn(SessionContext, &Case) -> Result<(), String>,
) {
    let (shared, mut failures) = (tables().await, Vec::new());
    for case in cases {
        let context = if case.only_reads() { context(&shared) } else { context(&tables().await) };
        failures.extend(check(context, &case).await.err());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn a_session_gets_each_case_right() {
    check_each(cases(), async |context, case| {
        case.check(in_session(&SqlSession::new(context), case).await)
    })
    .await;
}

#[tokio::test]
async fn so_does_a_protected_context() {
    check_each(cases().into_iter().filter(|case| !case.needs_session), async |context, case| {
        ledgerlake::protect(&context);
        case.check(in_context(context, case).await)
    })
    .await;
}

#[tokio::test]
async fn stock_datafusion_still_has_each_fault() {
    check_each(cases().into_iter().filter(|case| case.is_first), async |context, case| {
        let outcome = in_context(context, case).await;
        // Any refusal would do, whatever its words.
        let is_refused = outcome.is_err() && case.expected.0 == "refuses";
        match is_refused || case.check(outcome).is_ok() {
            true => Err(format!("DataFusion has mended {}; delete its workaround", case.file)),
            false => Ok(()),
        }
    })
    .await;
}

#[test]
fn each_workaround_has_its_cases() {
    let names = |folder| -> BTreeSet<_> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths
            .map(|path| path.file_stem().unwrap().to_owned())
            .filter(|name| name != "mod")
            .collect()
    };
    assert_eq!(names("src/engine/faults"), names("tests/faults"));
}

#[tokio::test]
async fn a_protected_context_refuses_what_only_our_parser_could_mend() {
    let context = context(&tables().await);
    ledgerlake::protect(&context);
    for (sql, words) in [
        ("SELECT id FROM t WHERE ok IS DISTINCT FROM true AND ok", "in brackets"),
        ("SELECT id FROM t FULL JOIN a USING (id)", "write ON"),
        ("SELECT * FROM t LEFT JOIN a USING (id)", "write ON"),
    ] {
        let error = context.sql(sql).await.unwrap().collect().await.unwrap_err();
        assert!(error.to_string().contains(words), "{sql}: {error}");
    }
}

/// Each `SELECT id FROM t WHERE …` is also a scan's filter, and a delete's.
#[tokio::test]
async fn a_filter_outside_sql_chooses_the_same_rows() {
    let mut tried = 0;
    for case in cases().into_iter().filter(|case| case.expected.0 == "gives") {
        let filter = case.sql.strip_prefix("SELECT id FROM t WHERE ");
        let Some(filter) = filter.filter(|filter| !filter.contains("SELECT")) else { continue };
        let table = tables().await.remove(0).1;
        let ids = async |options: ScanOptions| {
            let scan = table.scan_as_of(ledgerlake::Point::Latest, options.select(["id"])).await?;
            scan.into_batches().await.map(|(batches, _)| batches)
        };
        case.check(ids(ScanOptions::new().filter(filter)).await).unwrap();
        table.delete(filter).await.unwrap();
        let mut kept = vec!["1", "2", "3"];
        kept.retain(|id| !case.expected.1.contains(id));
        assert_eq!(lines(&ids(ScanOptions::new()).await.unwrap()), kept, "{filter}");
        tried += 1;
    }
    assert!(tried > 30, "{tried}");
}
