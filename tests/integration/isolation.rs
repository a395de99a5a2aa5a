//! What a session sees while others commit.

use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{Error, ErrorKind, Point, SchemaChange, SqlSession};

use crate::support::place::anywhere;
use crate::support::{ids, lines, new_table, query, refused, session, table_of, trades};

#[tokio::test]
async fn a_session_reads_one_state_until_refresh_table() {
    let location = anywhere();
    let writer = table_of(&location, 1).await;
    let reader = new_table(&location).await;
    let session = session(&reader);
    let tagged = writer.append(trades(3..6)).await.unwrap();
    writer.create_tag("q", 1).await.unwrap();
    writer.alter([SchemaChange::rename("qty", "shares")]).await.unwrap();
    // A failed commit learns of those events, and must not let them show.
    refused(reader.append(trades(0..1)).await, ErrorKind::Conflict, "alter");

    for table in ["t", "t AS OF BRANCH 'main'"] {
        assert_eq!(
            query(&session, &format!("SELECT max(qty) FROM {table}")).await.unwrap(),
            ["20"]
        );
    }
    assert_eq!(
        query(&session, "SELECT count(*) FROM ledger_events('t'), ledger_snapshots('t')")
            .await
            .unwrap(),
        ["1"]
    );
    refused(ids(&reader, Point::Tag("q".into())).await, ErrorKind::NoSuchPoint, "no tag");
    refused(
        ids(&reader, Point::Snapshot(tagged.hash.to_string())).await,
        ErrorKind::NoSuchPoint,
        "no snapshot",
    );

    query(&session, "REFRESH TABLE t").await.unwrap();
    assert_eq!(query(&session, "SELECT max(shares) FROM t").await.unwrap(), ["50"]);
}

#[tokio::test]
async fn a_reloading_provider_sees_each_commit() {
    let location = anywhere();
    let writer = table_of(&location, 1).await;
    let session = SqlSession::new(SessionContext::new());
    session
        .context()
        .register_table("t", new_table(&location).await.reloading_provider().unwrap())
        .unwrap();
    query(&session, "CREATE VIEW v AS SELECT id FROM t").await.unwrap();
    let stock =
        async |sql| Ok::<_, Error>(lines(&session.context().sql(sql).await?.collect().await?));

    writer.append(trades(3..4)).await.unwrap();
    assert_eq!(stock("SELECT count(*) FROM t").await.unwrap(), ["4"]);
    writer.append(trades(4..5)).await.unwrap();
    assert_eq!(query(&session, "SELECT count(*) FROM v").await.unwrap(), ["5"]);
    writer.alter([SchemaChange::rename("qty", "shares")]).await.unwrap();
    assert_eq!(query(&session, "SELECT max(shares) FROM t AS OF EVENT 3").await.unwrap(), ["40"]);

    writer
        .alter([SchemaChange::drop("sym"), SchemaChange::add("sym", DataType::Utf8)])
        .await
        .unwrap();
    refused(
        stock("SELECT count(sym) FROM t").await,
        ErrorKind::BadInput,
        "\"sym\" was dropped or changed",
    );
    assert_eq!(stock("SELECT count(sym) FROM t").await.unwrap(), ["0"]);
}

#[tokio::test]
async fn a_plan_that_outlives_a_schema_change_never_gets_another_column() {
    let (table, context) = (table_of(anywhere(), 1).await, SessionContext::new());
    context.register_table("t", table.provider().unwrap()).unwrap();
    let (ids, quantities) = (
        context.sql("SELECT max(id) FROM t").await.unwrap(),
        context.sql("SELECT max(qty) FROM t").await.unwrap(),
    );
    table.alter([SchemaChange::drop("id"), SchemaChange::rename("qty", "id")]).await.unwrap();
    assert_eq!(lines(&quantities.collect().await.unwrap()), ["20"]);
    refused(
        ids.collect().await.map_err(Error::from),
        ErrorKind::BadInput,
        "\"id\" was dropped or changed",
    );
    assert_eq!(
        lines(&context.sql("SELECT max(id) FROM t").await.unwrap().collect().await.unwrap()),
        ["20"]
    );
}

#[tokio::test]
async fn two_tables_under_one_alias_are_not_taken_for_each_other() {
    let session = session(&table_of(anywhere(), 1).await);
    session
        .context()
        .register_table("u", table_of(anywhere(), 2).await.provider().unwrap())
        .unwrap();
    let sql = "SELECT (SELECT sum(id) FROM t z) a, (SELECT sum(id) FROM u z) b";
    assert_eq!(query(&session, sql).await.unwrap(), ["3 15"]);
}

#[tokio::test]
async fn a_view_of_a_branch_moves_with_it() {
    let table = table_of(anywhere(), 1).await;
    table.create_branch("side", 0).await.unwrap();
    let session = session(&table);
    query(&session, "CREATE VIEW v AS SELECT * FROM t AS OF BRANCH 'side'").await.unwrap();
    table.on_branch("side").append(trades(3..4)).await.unwrap();
    assert_eq!(query(&session, "SELECT count(*) FROM v").await.unwrap(), ["4"]);
    table.delete_branch("side").await.unwrap();
    refused(
        query(&session, "SELECT * FROM v LIMIT 0").await,
        ErrorKind::NoSuchPoint,
        "was deleted by event 3",
    );
}
