//! Tables found by name: in a directory, by a versioned name, and in an embedder's own catalog.

use std::sync::Arc;

use async_trait::async_trait;
use ledgerlake::datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use ledgerlake::datafusion::error::Result as EngineResult;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, Location, Result, SqlSession, TableDirectory,
    VersionedNames,
};

use crate::support::place::{Place, anywhere};
use crate::support::spy::Spy;
use crate::support::{lines, query, refused, table_of, trades};

fn with_schema(schema: Arc<dyn SchemaProvider>) -> SqlSession {
    let context =
        SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
    context.catalog("datafusion").unwrap().register_schema("lake", schema).unwrap();
    SqlSession::new(context)
}

async fn stock(session: &SqlSession, sql: &str) -> Result<Vec<String>> {
    Ok(lines(&session.context().sql(sql).await?.collect().await?))
}

async fn count(session: &SqlSession, table: &str) -> Result<String> {
    Ok(query(session, &format!("SELECT count(*) FROM {table}")).await?.remove(0))
}

fn child(parent: &Place, name: &str) -> Location {
    let name = if parent.table.contains("://") { name.replace('%', "%25") } else { name.into() };
    Place { table: format!("{}/{name}", parent.table), ..parent.clone() }.location()
}

const LISTED: &str =
    "SELECT table_name FROM information_schema.tables WHERE table_schema = 'lake' ORDER BY 1";

#[tokio::test]
async fn a_directory_has_the_tables_one_level_down_by_their_exact_names() {
    let parent = Place::new();
    let names = ["50% of é", "Trades", "a.b"];
    for (appends, name) in (1..).zip(names) {
        table_of(child(&parent, name), appends).await;
    }
    table_of(child(&parent, "deeper/t"), 1).await;
    let lake = Arc::new(TableDirectory::open(parent.location()).await.unwrap());
    let session = with_schema(lake.clone());
    assert_eq!(query(&session, LISTED).await.unwrap(), names);
    for (rows, name) in ["3", "6", "9"].into_iter().zip(names) {
        assert_eq!(count(&session, &format!("lake.\"{name}\"")).await.unwrap(), rows);
    }
    assert_eq!(count(&session, "lake.\"a.b\" AS OF EVENT 0").await.unwrap(), "3");
    for name in
        ["deeper", "deeper/t", "deeper/../Trades", "..", ".", "", "Trades/", "a\0", &parent.table]
    {
        assert!(lake.table(name).await.unwrap().is_none(), "{name:?}");
    }

    // The paths that it reports lead other tools to the same table.
    let found = AppendableTable::from_provider(&*lake.table(names[0]).await.unwrap().unwrap());
    let reported = Place { table: found.unwrap().location(), ..parent.clone() };
    assert_eq!(AppendableTable::open(reported.location()).await.unwrap().head(), Some(0));

    table_of(child(&parent, "late"), 1).await;
    table_of(child(&parent, "later"), 1).await;
    assert_eq!(count(&session, "lake.late").await.unwrap(), "3");
    assert_eq!(lake.table_names().len(), 4);
    lake.relist().await.unwrap();
    assert_eq!(lake.table_names().len(), 5);
}

#[tokio::test]
async fn a_directory_opens_a_table_once_and_only_when_a_query_names_it() {
    let store = Spy::new();
    let at = |name| Location::in_store(store.clone(), name);
    table_of(at("lake/sound"), 2).await;
    table_of(at("lake/broken"), 2).await;
    store.flip("lake/broken/_ledger/000000000/000000000001.json", 20).await;
    let session = with_schema(Arc::new(TableDirectory::open(at("lake")).await.unwrap()));
    assert_eq!(query(&session, LISTED).await.unwrap(), ["broken", "sound"]);

    store.take_reads("");
    count(&session, "lake.sound").await.unwrap();
    let one_opening = store.take_reads("lake/sound/_ledger");
    assert!(!one_opening.is_empty());
    query(&session, "DROP TABLE lake.sound").await.unwrap();
    let crowd = (0..8).map(|_| count(&session, "lake.sound"));
    assert_eq!(futures::future::try_join_all(crowd).await.unwrap(), ["6"; 8]);
    assert_eq!(store.take_reads("lake/sound/_ledger"), one_opening);
    refused(count(&session, "lake.broken").await, ErrorKind::Integrity, "table \"broken\"");
}

#[tokio::test]
async fn a_directory_keeps_one_state_unless_it_reloads_and_takes_only_ledger_tables() {
    let folder = tempfile::tempdir().unwrap();
    let writer = table_of(folder.path().join("t"), 1).await;
    #[cfg(unix)]
    std::os::unix::fs::symlink("loop", folder.path().join("loop")).unwrap();
    refused(TableDirectory::open(folder.path().join("typo")).await, ErrorKind::Other, "typo");
    let directory = async || TableDirectory::open(folder.path()).await.unwrap();
    let still = with_schema(Arc::new(directory().await));
    let moving = with_schema(Arc::new(directory().await.with_reloading(true)));
    for expected in [("3", "3"), ("3", "6")] {
        assert_eq!(count(&still, "lake.t").await.unwrap(), expected.0);
        assert_eq!(count(&moving, "lake.t").await.unwrap(), expected.1);
        writer.append(trades(3..6)).await.unwrap();
    }
    query(&moving, "DELETE FROM lake.t WHERE id > 0").await.unwrap();
    query(&still, "REFRESH TABLE lake.t").await.unwrap();
    assert_eq!(count(&still, "lake.t").await.unwrap(), "1");

    let place = folder.path().join("new").display().to_string();
    let create =
        format!("CREATE EXTERNAL TABLE lake.new (a INT) STORED AS LEDGERLAKE LOCATION '{place}'");
    query(&still, &create).await.unwrap();
    assert_eq!(count(&moving, "lake.new").await.unwrap(), "0");
    query(
        &still,
        "CREATE TABLE lake.copy WITH (tier = 2, append_only = true) AS SELECT * FROM lake.t",
    )
    .await
    .unwrap();
    assert_eq!(
        query(&still, "SELECT * FROM ledger_properties('lake.copy')").await.unwrap(),
        ["tier 2"]
    );
    refused(query(&still, "DELETE FROM lake.copy").await, ErrorKind::BadInput, "append-only");
    assert_eq!(count(&moving, "lake.copy").await.unwrap(), "1");
    refused(
        query(&still, "CREATE TEMPORARY TABLE lake.m AS VALUES (1)").await,
        ErrorKind::BadInput,
        "only ledger tables",
    );

    let other = table_of(anywhere(), 1).await.anchor().unwrap();
    let anchored = AppendableTable::builder(folder.path()).anchor(other.clone());
    refused(TableDirectory::open(anchored).await, ErrorKind::BadInput, "for one table");
    let own = move |name: &str, table: ledgerlake::TableBuilder| match name {
        "t" => table.anchor(other.clone()),
        _ => table,
    };
    let strict = with_schema(Arc::new(directory().await.with_options(own)));
    refused(count(&strict, "lake.t").await, ErrorKind::Integrity, "anchor");
    assert_eq!(count(&strict, "lake.new").await.unwrap(), "0");
}

#[tokio::test]
async fn a_stock_context_reads_every_kind_of_point_by_a_versioned_name() {
    let table = table_of(anywhere(), 3).await;
    table.create_tag("q1@3 \"x\"", 1).await.unwrap();
    table.create_branch("b", 0).await.unwrap();
    let session = with_schema(Arc::new(VersionedNames::new(Arc::new(MemorySchemaProvider::new()))));
    session.context().register_table("lake.t", table.provider().unwrap()).unwrap();
    let rows = async |name: &str| {
        stock(&session, &format!("SELECT count(*) FROM lake.\"{}\"", name.replace('"', "\"\"")))
            .await
    };
    let second = &table.log().await.unwrap()[1];
    for (name, expected) in [
        ("t".to_owned(), "9"),
        ("t@0".to_owned(), "3"),
        (format!("t@time:{}", second.time.to_rfc3339()), "6"),
        (format!("t@snapshot:{:.8}", second.hash), "6"),
        ("t@tag:q1@3 \"x\"".to_owned(), "6"),
        ("t@branch:b".to_owned(), "3"),
    ] {
        assert_eq!(rows(&name).await.unwrap(), [expected], "{name}");
    }
    let both = r#"SELECT (SELECT max(id) FROM lake."t@0"), (SELECT max(id) FROM lake."t@1")"#;
    assert_eq!(stock(&session, both).await.unwrap(), ["2 5"]);

    refused(rows("t@9").await, ErrorKind::NoSuchPoint, "the newest is 4");
    refused(rows("t@time:soon").await, ErrorKind::BadInput, "isn't one instant");
    refused(rows("t@v1").await, ErrorKind::BadInput, "not found");
    let insert = r#"INSERT INTO lake."t@0" SELECT * FROM lake.t"#;
    refused(stock(&session, insert).await, ErrorKind::BadInput, "can't be written to");
    assert!(stock(&session, r#"DROP TABLE lake."t@0""#).await.is_err());
    stock(&session, "CREATE TABLE lake.m AS VALUES (1)").await.unwrap();
    refused(rows("m@0").await, ErrorKind::BadInput, "only a ledger table");
    stock(&session, r#"CREATE TABLE lake."x@1" AS VALUES (1)"#).await.unwrap();
    assert_eq!(rows("x@1").await.unwrap(), ["1"]);
    session.context().register_table("lake.x", table.provider().unwrap()).unwrap();
    refused(rows("x@1").await, ErrorKind::BadInput, "both a table's name and a point");

    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    let nothing = r#"SELECT * FROM lake."t@2" LIMIT 0"#;
    refused(stock(&session, nothing).await, ErrorKind::Reclaimed, "can't be read");
}

/// It has to wait for each answer, and keeps nothing.
#[derive(Debug)]
struct Remote(Location);

#[async_trait]
impl SchemaProvider for Remote {
    async fn table(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        tokio::task::yield_now().await;
        match name {
            "t" => Ok(Some(AppendableTable::open(&self.0).await?.provider()?)),
            _ => Ok(None),
        }
    }

    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn table_exist(&self, _: &str) -> bool {
        false
    }
}

#[tokio::test]
async fn as_of_and_writes_find_tables_in_an_async_catalog() {
    let place = anywhere();
    table_of(&place, 2).await;
    let session = with_schema(Arc::new(Remote(place)));
    query(&session, "DELETE FROM lake.t WHERE id = 4").await.unwrap();
    let gone = "SELECT id FROM lake.t AS OF EVENT 1 EXCEPT SELECT id FROM datafusion.lake.t";
    assert_eq!(query(&session, gone).await.unwrap(), ["4"]);
    assert_eq!(count(&session, "ledger_events('lake.t')").await.unwrap(), "3");
    refused(count(&session, "lake.u AS OF EVENT 0").await, ErrorKind::BadInput, "not found");
}
