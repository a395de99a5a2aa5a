//! The table in a stock `SessionContext`, and `scan_as_of`.

use std::sync::Arc;

use ledgerlake::datafusion::common::stats::Precision;
use ledgerlake::datafusion::execution::object_store::ObjectStoreUrl;
use ledgerlake::datafusion::physical_plan::ExecutionPlanProperties;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext, col, lit};
use ledgerlake::{Error, ErrorKind, Point, ScanOptions};

use crate::support::place::anywhere;
use crate::support::{
    batch, ids, lines, new_table, query, refused, scan, session, table_of, trades, up_to,
};

#[tokio::test]
async fn a_stock_context_reads_and_inserts_without_any_store_of_its_own() {
    let table = table_of(anywhere(), 2).await;
    let context = SessionContext::new();
    context.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref()).unwrap();
    context.register_table("t", table.with_message("by SQL").provider().unwrap()).unwrap();
    context.register_table("past", table.provider_as_of(0).await.unwrap()).unwrap();
    let run = async |sql| Ok::<_, Error>(lines(&context.sql(sql).await?.collect().await?));

    assert_eq!(run("INSERT INTO t SELECT id + 6, sym, qty FROM past").await.unwrap(), ["3"]);
    assert_eq!(table.log().await.unwrap()[2].message.as_deref(), Some("by SQL"));
    assert_eq!(run("SELECT sum(id) FROM t").await.unwrap(), ["36"]);
    assert_eq!(run("SELECT sum(id) FROM past").await.unwrap(), ["3"]);
    refused(
        run("INSERT INTO past SELECT * FROM t").await,
        ErrorKind::BadInput,
        "fixed at one point",
    );
    run("EXPLAIN INSERT INTO t SELECT * FROM past").await.unwrap();
    assert_eq!(table.head(), Some(2));
    assert_eq!(run("INSERT OVERWRITE t SELECT * FROM past").await.unwrap(), ["3"]);
    assert_eq!(run("SELECT sum(id) FROM t").await.unwrap(), ["3"]);
}

#[tokio::test]
async fn scans_use_every_partition_and_give_the_optimiser_statistics() {
    let provider = table_of(anywhere(), 8).await.provider_as_of(7).await.unwrap();
    let state =
        SessionContext::new_with_config(SessionConfig::new().with_target_partitions(4)).state();
    assert_eq!(
        provider
            .scan(&state, None, &[], None)
            .await
            .unwrap()
            .output_partitioning()
            .partition_count(),
        4
    );
    let statistics = provider.statistics().unwrap();
    assert_eq!(statistics.num_rows, Precision::Exact(24));
    assert_eq!(statistics.column_statistics[2].max_value, Precision::Exact(230_i64.into()));
}

#[tokio::test]
async fn explain_shows_the_event_and_what_was_skipped() {
    let session = session(&table_of(anywhere(), 5).await);
    let plan = query(&session, "EXPLAIN SELECT sym FROM t AS OF EVENT 3 WHERE id > 8")
        .await
        .unwrap()
        .concat();
    for words in [
        "TableScan: t AS OF EVENT 3",
        "as_of_event=3",
        "segments_total=4, segments_skipped=3",
        "predicate=id@0 > 8",
    ] {
        assert!(plan.contains(words), "{words} isn't in {plan}");
    }
}

#[tokio::test]
async fn one_query_sees_one_state_though_the_handle_moves_while_it_is_planned() {
    let table = table_of(anywhere(), 1).await;
    let (provider, context) = (table.provider().unwrap(), SessionContext::new());
    let rows = async |plan| {
        lines(
            &ledgerlake::datafusion::physical_plan::collect(plan, context.task_ctx())
                .await
                .unwrap(),
        )
        .len()
    };
    let state = context.state();
    let left = provider.scan(&state, None, &[], None).await.unwrap();
    table.append(trades(3..6)).await.unwrap();
    let right = provider.scan(&state, None, &[], None).await.unwrap();
    let next_query = provider.scan(&context.state(), None, &[], None).await.unwrap();
    assert_eq!([rows(left).await, rows(right).await, rows(next_query).await], [3, 3, 6]);
}

#[tokio::test(flavor = "multi_thread")]
async fn scan_as_of_gives_the_same_batches_in_the_same_order() {
    let table = new_table(anywhere()).await;
    // Large and small by turns, so that later segments are often decoded first.
    for start in (0..150_000).step_by(30_000) {
        table.append(trades(start..start + 29_999)).await.unwrap();
        table.append(trades(start + 29_999..start + 30_000)).await.unwrap();
    }
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(150_000));
    assert!(scan(&table, 7).await.unwrap() == scan(&table, 7).await.unwrap());
}

#[tokio::test]
async fn scan_as_of_filters_then_selects_then_limits() {
    let table = table_of(anywhere(), 5).await;
    let read =
        async |options| Ok(lines(&table.scan_as_of(3, options).await?.into_batches().await?.0));
    let options =
        ScanOptions::new().filter("sym <> 'B'").filter(col("id").gt(lit(2))).select(["qty", "sym"]);
    assert_eq!(read(options.clone().limit(3)).await.unwrap(), ["30 A", "50 C", "60 A"]);
    assert_eq!(read(options.limit(usize::MAX)).await.unwrap().len(), 6);
    assert_eq!(
        read(ScanOptions::new().select(["id"]).limit(4)).await.unwrap(),
        ["0", "1", "2", "3"]
    );
    assert_eq!(read(ScanOptions::new().select([""; 0])).await.unwrap().len(), 12);
    refused(read(ScanOptions::new().select(["nope"])).await, ErrorKind::BadInput, "nope");
    refused(
        read(ScanOptions::new().filter("id > 1; DROP TABLE t")).await,
        ErrorKind::BadInput,
        "end of expression",
    );
    refused(read(ScanOptions::new().filter("id > 1 qty")).await, ErrorKind::BadInput, "qty");
}

#[tokio::test]
async fn names_with_dots_spaces_and_capitals_stay_names() {
    let table = new_table(anywhere()).await;
    let (rows, names) = (trades(0..3), ["a.b", "Net Qty", "\"2\""]);
    table
        .append(batch(std::array::from_fn::<_, 3, _>(|n| (names[n], Arc::clone(rows.column(n))))))
        .await
        .unwrap();
    let options = ScanOptions::new().filter(r#""a.b" = 1"#).select([names[2], names[1]]);
    assert_eq!(
        lines(&table.scan_as_of(0, options).await.unwrap().into_batches().await.unwrap().0),
        ["10 B"]
    );
}
