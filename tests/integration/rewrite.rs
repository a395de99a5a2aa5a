//! The version clause and the points, for an engine with its own front end.

use std::sync::Arc;

use ledgerlake::datafusion::catalog::MemorySchemaProvider;
use ledgerlake::datafusion::common::ParamValues;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::datafusion::scalar::ScalarValue;
use ledgerlake::{CompactOptions, ErrorKind, Point, Result, Rewritten, SqlSession, VersionedNames};

use crate::support::place::anywhere;
use crate::support::{lines, refused, table_of, trades};

async fn own_way(context: &SessionContext, sql: &str, params: &ParamValues) -> Result<Vec<String>> {
    let state = context.state();
    let plan = state
        .statement_to_plan(Rewritten::new(&state, sql, Some(params.clone()))?.statement)
        .await?;
    Ok(lines(&context.execute_logical_plan(plan).await?.collect().await?))
}

#[tokio::test]
async fn a_rewritten_statement_answers_and_refuses_as_a_session_does() {
    let table = table_of(anywhere(), 3).await;
    table.create_tag("it's \"\"@1", 1).await.unwrap();
    table.create_branch("b", 0).await.unwrap();
    let context = SessionContext::new();
    let schema = VersionedNames::new(Arc::new(MemorySchemaProvider::new()));
    context.catalog("datafusion").unwrap().register_schema("public", Arc::new(schema)).unwrap();
    context.register_table("t", table.provider().unwrap()).unwrap();
    let (session, time) =
        (SqlSession::new(context.clone()), table.log().await.unwrap()[1].time.to_rfc3339());
    let params = ParamValues::from(vec![ScalarValue::from(1)]);
    for (sql, expected) in [
        ("SELECT max(T.id) FROM T AS OF EVENT $1", "5"),
        ("SELECT max(x.id) FROM public.t VERSION AS OF 0 x", "2"),
        ("SELECT max(id) FROM t AS OF TAG 'it''s \"\"@1'", "5"),
        (&format!("SELECT max(id) FROM t AS OF TIMESTAMP '{time}'"), "5"),
        ("SELECT count(*) FROM t AS OF BRANCH 'b' a, t AS OF EVENT 1 b, t", "162"),
        (
            "SELECT (SELECT max(id) FROM t AS OF EVENT 0) a, (SELECT max(id) FROM t AS OF EVENT 1)",
            "2 5",
        ),
        ("WITH t AS (SELECT * FROM t AS OF EVENT 0) SELECT max(id) FROM t", "2"),
        ("WITH a AS (SELECT * FROM t AS OF EVENT 0), t AS (SELECT 1) SELECT max(id) FROM a", "2"),
        ("SELECT max(id) FROM (WITH t AS (SELECT 1) SELECT * FROM t), t AS OF EVENT 0", "2"),
        ("SELECT 't AS OF EVENT 0' -- t AS OF EVENT 0", "t AS OF EVENT 0"),
    ] {
        assert_eq!(own_way(&context, sql, &params).await.unwrap(), [expected], "{sql}");
        let query = session.sql_with_params(sql, params.clone()).await.unwrap();
        assert_eq!(lines(&query.collect().await.unwrap()), [expected], "{sql}");
    }
    for (sql, words) in [
        ("WITH t AS (SELECT 1) SELECT * FROM t AS OF EVENT 0", "a CTE"),
        (
            "WITH T AS (SELECT 1), b AS (SELECT (SELECT 1 FROM t AS OF EVENT 0)) SELECT * FROM b",
            "a CTE",
        ),
        (
            "WITH RECURSIVE t AS (SELECT 1 UNION ALL SELECT 1 FROM t AS OF EVENT 0) SELECT 1",
            "a CTE",
        ),
        ("WITH \"t@0\" AS (SELECT 9) SELECT * FROM t AS OF EVENT 0", "two things"),
        ("DELETE FROM t AS OF EVENT 0", "must follow the name of a table that is read"),
        ("SELECT * FROM t AS OF EVENT id", "in the version clause"),
        ("SELECT * FROM ledger_events('t')", "need a SqlSession"),
    ] {
        refused(own_way(&context, sql, &params).await, ErrorKind::BadInput, words);
    }

    // A planner that doesn't know the name can't fall back on today's rows.
    let plain = SessionContext::new();
    plain.register_table("t", table.provider().unwrap()).unwrap();
    refused(
        own_way(&plain, "SELECT * FROM t AS OF EVENT 0", &params).await,
        ErrorKind::BadInput,
        "t@0",
    );
}

#[tokio::test]
async fn a_resolved_point_stays_put() {
    let table = table_of(anywhere(), 2).await;
    table.create_branch("b", 0).await.unwrap();
    let off_main = table.on_branch("b").append(trades(9..10)).await.unwrap();
    let (newest, branch) =
        (table.resolve(Point::Latest).await, table.resolve(Point::Branch("b".into())).await);
    let (newest, branch) = (newest.unwrap(), branch.unwrap());
    assert_eq!((&newest.point, newest.total_records), (&Point::Event(3), 6));
    assert_eq!((branch.as_of_event, branch.snapshot_id), (None, off_main.hash));
    assert!(!table.resolve(Point::at("2999-01-01").unwrap()).await.unwrap().settled);

    table.delete_branch("b").await.unwrap();
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    for before in [newest, branch] {
        assert_eq!(table.resolve(before.point).await.unwrap().snapshot_id, before.snapshot_id);
    }
    refused(table.resolve(99).await, ErrorKind::NoSuchPoint, "the newest is");
}
