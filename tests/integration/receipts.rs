//! Receipts, and reproducing them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use ledgerlake::arrow::array::{Float64Array, Int64Array, RecordBatch};
use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::datafusion::common::{ParamValues, ScalarValue};
use ledgerlake::datafusion::logical_expr::{Volatility, create_udf};
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Receipt, Result, SchemaChange,
    SqlSession, Verify,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::support::ledger::{contents, event_path, rewrite, segment_path, sha256};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{
    LEVELS, batch, lines, new_table, open, query, refused, session, session_with, table_of, trades,
};

async fn record_with(
    session: &SqlSession,
    sql: &str,
    params: Option<ParamValues>,
) -> Result<(Vec<String>, Receipt)> {
    let mut recording = session.record(sql, params).await?;
    let rows: Vec<RecordBatch> = (&mut recording).try_collect().await?;
    Ok((lines(&rows), recording.finish().await?.to_string().parse()?))
}

async fn record(table: &AppendableTable, sql: &str) -> Result<Receipt> {
    Ok(record_with(&session(table), sql, None).await?.1)
}

/// In a session that has no tables, and other settings than the one that recorded.
async fn reproduce_on(
    cores: usize,
    receipt: &Receipt,
    tables: &[AppendableTable],
) -> Result<Vec<String>> {
    let config = SessionConfig::new().with_target_partitions(cores).with_batch_size(7 * cores);
    let session = SqlSession::new(SessionContext::new_with_config(config));
    let rows: Vec<_> = session.reproduce(receipt, tables).await?.try_collect().await?;
    Ok(lines(&rows))
}

async fn reproduce(receipt: &Receipt, table: &AppendableTable) -> Result<Vec<String>> {
    reproduce_on(3, receipt, std::slice::from_ref(table)).await
}

fn edited(receipt: &Receipt, change: impl FnOnce(&mut Value)) -> Result<Receipt> {
    let mut json: Value = serde_json::from_str(&receipt.to_string()).unwrap();
    change(&mut json);
    json.to_string().parse()
}

/// Floats of every size and sign, so that their sum depends on their order.
async fn floats() -> AppendableTable {
    let (table, rng) = (new_table(anywhere()).await, &mut StdRng::seed_from_u64(0));
    for _ in 0..40 {
        let x = (0..50).map(|_| rng.random_range(-1.0..1.0) * 10_f64.powi(rng.random_range(0..12)));
        let x = Arc::new(Float64Array::from_iter_values(x));
        let group = Int64Array::from_iter_values((0..50).map(|_| rng.random_range(0..9)));
        table.append(batch([("g", Arc::new(group)), ("x", x)])).await.unwrap();
    }
    table
}

#[tokio::test(flavor = "multi_thread")]
async fn a_float_sum_and_stddev_reproduce_100_times_in_100() {
    let (table, sql) = (floats().await, "SELECT sum(x), stddev(x) FROM t");
    let on = |cores| session_with(&table, SessionConfig::new().with_target_partitions(cores));
    let mut plain = HashSet::new();
    for cores in 1..=8 {
        plain.insert(query(&on(cores), sql).await.unwrap());
    }
    assert!(plain.len() > 1, "these floats would repeat without a receipt too");
    let (rows, receipt) = record_with(&on(8), sql, None).await.unwrap();
    for run in 0..100 {
        assert_eq!(
            reproduce_on(1 + run % 16, &receipt, std::slice::from_ref(&table)).await.unwrap(),
            rows
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_shape_of_query_keeps_its_rows_and_their_order() {
    let table = floats().await;
    let all = "(SELECT * FROM t UNION ALL SELECT * FROM t AS OF EVENT 30 UNION ALL SELECT g, -x FROM t AS OF EVENT 9)";
    for sql in [
        format!("SELECT * FROM {all}"),
        format!("SELECT g, sum(x), avg(DISTINCT x), array_agg(DISTINCT x) FROM {all} GROUP BY g"),
        format!("SELECT * FROM {all} ORDER BY g LIMIT 300"),
        format!("SELECT sum(x) OVER (PARTITION BY g ROWS 3 PRECEDING) FROM {all} LIMIT 2500"),
        format!("SELECT a.x, b.g FROM {all} a FULL JOIN t AS OF EVENT 35 b ON a.x = b.x"),
        "SELECT x FROM t WHERE x > (SELECT avg(x) FROM t) UNION SELECT g FROM t".to_owned(),
        "SELECT g, sum(x) FROM t GROUP BY ROLLUP (g)".to_owned(),
        "WITH RECURSIVE n AS (SELECT min(g) AS g FROM t UNION ALL SELECT g + 1 FROM n WHERE g < 5) SELECT * FROM n".to_owned(),
    ] {
        let (rows, receipt) = record_with(&session(&table), &sql, None).await.unwrap();
        assert_eq!(rows.len(), query(&session(&table), &sql).await.unwrap().len(), "{sql}");
        for cores in [1, 2, 5, 16] {
            let again = reproduce_on(cores, &receipt, std::slice::from_ref(&table)).await;
            assert_eq!(again.unwrap(), rows, "{sql}");
        }
    }
    // A union gives its inputs in turn.
    let sql = "SELECT 1 FROM t UNION ALL SELECT 2 UNION ALL SELECT 3 FROM t AS OF EVENT 0";
    assert!(record_with(&session(&table), sql, None).await.unwrap().0.is_sorted());
    let (sql, table) = (
        "SELECT max(id) FROM (SELECT id FROM t ORDER BY -qty OFFSET 6)",
        table_of(anywhere(), 3).await,
    );
    assert_eq!(record_with(&session(&table), sql, None).await.unwrap().0, ["2"]);
}

#[tokio::test]
async fn every_kind_of_point_means_what_it_meant_whatever_came_later() {
    let place = anywhere();
    let table = table_of(&place, 3).await;
    table.create_tag("q1", 1).await.unwrap();
    table.create_branch("work", 0).await.unwrap();
    let mut recorded = Vec::new();
    for from in [
        "t",
        "datafusion.public.t AS OF EVENT 1",
        "t AS OF TAG 'q1'",
        "t AS OF BRANCH 'work'",
        "t AS OF TIMESTAMP now()",
        "t AS OF TIMESTAMP '2999-01-01'",
        "t JOIN public.t AS OF EVENT 0 old USING (id, qty)",
        "(SELECT event AS id, total_records AS qty FROM ledger_events('t'))",
    ] {
        let sql = format!("SELECT id, qty, now(), current_date(), current_time() FROM {from}");
        recorded.push(record_with(&session(&table), &sql, None).await.unwrap());
    }
    recorded.push(
        record_with(&session(&table.on_branch("work")), "SELECT * FROM t", None).await.unwrap(),
    );
    table.append(trades(9..12)).await.unwrap();
    table.on_branch("work").append(trades(20..21)).await.unwrap();
    table.compact(CompactOptions::new().sort_by_descending("id")).await.unwrap();
    table.delete_tag("q1").await.unwrap();
    table.delete_branch("work").await.unwrap();
    table.rollback(0).await.unwrap();
    table.alter([SchemaChange::rename("qty", "amount"), SchemaChange::drop("id")]).await.unwrap();
    for level in LEVELS {
        let later = open(&place, level).await.unwrap();
        for (rows, receipt) in &recorded {
            assert_eq!(&reproduce(receipt, &later).await.unwrap(), rows, "{}", receipt.statement);
        }
    }
}

#[tokio::test]
async fn changed_inputs_reclaimed_inputs_and_another_result_are_told_apart() {
    let (store, sql) = (Spy::new(), "SELECT sum(qty) FROM t");
    let table = table_of(store.location(), 3).await;
    let receipt = record(&table, sql).await.unwrap();
    let again =
        async |receipt: &Receipt| reproduce(receipt, &new_table(store.location()).await).await;

    let other = edited(&receipt, |json| {
        json["statement"] = "SELECT sum(qty) FROM t WHERE id > 1".into();
        json["engine"]["datafusion"] = "54.0.0".into();
    });
    refused(again(&other.unwrap()).await, ErrorKind::OtherResult, "datafusion was 54.0.0");
    let moved = edited(&receipt, |json| json["statement"] = format!("{sql} AS OF EVENT 1").into());
    refused(again(&moved.unwrap()).await, ErrorKind::Integrity, "disagree on branch main");
    let newer = receipt.to_string().replace("\"format\": 1", "\"format\": 2");
    assert!(serde_json::from_str::<Receipt>(&newer).is_err());
    let misnamed = edited(&receipt, |json| json["points"][0]["point"] = "tag q1".into());
    refused(again(&misnamed.unwrap()).await, ErrorKind::Integrity, "disagree on tag");
    refused(
        reproduce(&receipt, &table_of(anywhere(), 3).await).await,
        ErrorKind::Integrity,
        "another table",
    );

    let segment = segment_path(&store, 1).await;
    store.flip(&segment, 30).await;
    refused(again(&receipt).await, ErrorKind::Integrity, "has changed");
    store.flip(&segment, 30).await;
    assert_eq!(again(&receipt).await.unwrap(), ["360"]);

    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    refused(again(&receipt).await, ErrorKind::Reclaimed, "event 4 reclaimed");
    rewrite(&store, 2, |_, body| body["message"] = "rewritten".into()).await;
    refused(again(&receipt).await, ErrorKind::Integrity, "forked");
    for number in 2..5 {
        store.remove(&event_path(number)).await;
    }
    refused(again(&receipt).await, ErrorKind::Integrity, "cut off");
}

#[tokio::test]
async fn tagged_inputs_outlive_expire() {
    let table = table_of(anywhere(), 3).await;
    let tagged = async |sql: &str| {
        let mut recording = session(&table).record(sql, None).await?;
        recording.tag_inputs("q1").await?;
        recording.finish().await
    };
    let sql = "SELECT count(*) FROM t, t AS OF EVENT 0 old";
    refused(tagged("SELECT 1 / (id - 4) FROM t").await, ErrorKind::BadInput, "Divide by zero");
    assert_eq!(table.head(), Some(2));
    let receipt = tagged(sql).await.unwrap();
    let tags: Vec<_> = receipt.points.iter().filter_map(|point| point.tag.as_deref()).collect();
    assert_eq!(tags, ["q1", "q1-2"]);
    tagged(sql).await.unwrap();
    assert_eq!(table.head(), Some(4));
    table.compact(CompactOptions::new()).await.unwrap();
    refused(tagged(sql).await, ErrorKind::BadInput, "the tag \"q1\" already exists");
    table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
    assert_eq!(reproduce(&receipt, &table).await.unwrap(), ["27"]);
    table.delete_tag("q1").await.unwrap();
    table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
    refused(reproduce(&receipt, &table).await, ErrorKind::Reclaimed, "reclaimed");
}

#[tokio::test]
async fn what_could_differ_next_time_is_refused() {
    let table = table_of(anywhere(), 1).await;
    let session = session(&table);
    let rate = Arc::new(|args: &[_]| Ok(Clone::clone(&args[0])));
    let rate = create_udf("rate", vec![DataType::Int64], DataType::Int64, Volatility::Stable, rate);
    session.context().register_udf(rate);
    session.context().register_batch("memory", trades(0..1)).unwrap();
    session.context().register_table("past", table.provider_as_of(0).await.unwrap()).unwrap();
    query(&session, "CREATE VIEW v AS SELECT * FROM t").await.unwrap();
    for (sql, words) in [
        ("SELECT random() FROM t", "random() is volatile"),
        ("SELECT * FROM t WHERE id IN (SELECT id FROM t ORDER BY random() LIMIT 1)", "random()"),
        ("VALUES (random())", "random()"),
        ("SELECT sum(rate(qty)) OVER () FROM t", "rate() is volatile"),
        ("SELECT * FROM t WHERE EXISTS (SELECT * FROM memory)", "memory isn't a ledger table"),
        ("SELECT * FROM v", "v isn't a ledger table"),
        ("SELECT * FROM past", "past isn't a ledger table"),
        ("SELECT * FROM generate_series(1, 3)", "isn't a ledger table"),
        ("SELECT * FROM ledger_snapshots('t')", "change as files are reclaimed"),
        ("INSERT INTO t VALUES (1, 'A', 1)", "it isn't a query"),
        ("SELECT * INTO copy FROM t", "it isn't a query"),
        ("EXPLAIN ANALYZE SELECT * FROM t", "it isn't a query"),
        ("ALTER TABLE t DROP COLUMN qty", "it isn't a query"),
    ] {
        refused(session.record(sql, None).await, ErrorKind::BadInput, words);
    }
    let receipt = record(&table, "SELECT * FROM t").await.unwrap();
    let writing =
        edited(&receipt, |json| json["statement"] = "INSERT INTO t SELECT * FROM t".into());
    refused(reproduce(&writing.unwrap(), &table).await, ErrorKind::BadInput, "it isn't a query");
    assert_eq!(table.head(), Some(0));
}

#[tokio::test]
async fn parameters_and_settings_are_kept_exactly() {
    let table = table_of(anywhere(), 2).await;
    let session = session(&table);
    query(&session, "SET datafusion.execution.time_zone = '+09:00'").await.unwrap();
    query(&session, "SET datafusion.sql_parser.default_null_ordering = 'nulls_first'")
        .await
        .unwrap();
    let values = vec![
        ScalarValue::from(0_u64),
        ScalarValue::from(0.1 + 0.2),
        ScalarValue::from("it's \"text\"; $1"),
        ScalarValue::TimestampNanosecond(Some(1), Some("+01:00".into())),
        ScalarValue::Decimal128(Some(150), 10, 2),
        ScalarValue::Date32(None),
    ];
    let sql =
        "SELECT nullif(id, 1) AS n, $2, $3, $4, $5, $6, now() FROM t AS OF EVENT $1 ORDER BY n";
    let (rows, receipt) = record_with(&session, sql, Some(values.into())).await.unwrap();
    let start =
        "NULL 0.30000000000000004 it's \"text\"; $1 1970-01-01T01:00:00.000000001+01:00 1.50 NULL";
    assert!(
        rows.len() == 3 && rows[0].starts_with(start) && rows[0].ends_with("+09:00"),
        "{rows:?}"
    );
    assert_eq!(reproduce(&receipt, &table).await.unwrap(), rows);
    assert_eq!(receipt.points[0].snapshot_id, table.log().await.unwrap()[0].hash);
    assert_eq!(receipt.tables[0].anchor, table.anchor().unwrap());
    let bytes = vec![ScalarValue::Binary(Some(vec![255]))];
    refused(
        session.record("SELECT $1", Some(bytes.into())).await,
        ErrorKind::BadInput,
        "can't hold $1",
    );
}

#[tokio::test]
async fn the_digest_tells_results_apart_by_their_values_alone() {
    let table = table_of(anywhere(), 1).await;
    let digest =
        async |sql: &str| record(&table, &format!("SELECT {sql}")).await.unwrap().result_sha256;
    let mut seen = HashSet::new();
    for sql in [
        "1 AS a",
        "1 AS b",
        "1::INT AS a",
        "NULL::BIGINT AS a",
        "0.0 AS a",
        "0e0 AS a",
        "-0e0 AS a",
        "1 AS a, 2 AS b",
        "2 AS b, 1 AS a",
        "1 AS a WHERE false",
        "id FROM t",
        "id FROM t ORDER BY id DESC",
        "INTERVAL '1 day' AS a",
        "INTERVAL '24 hours' AS a",
        "[[1], []] AS a",
        "[[], [1]] AS a",
        "a.id, b.id FROM t a, t b",
        "b.id, a.id FROM t a, t b",
        "map(['k'], [{x: 1}]) AS a",
    ] {
        assert!(seen.insert(digest(sql).await), "{sql}");
    }
    let text = digest("nullif(sym, 'B') AS a FROM t").await;
    for layout in [
        "LargeUtf8",
        "Dictionary(Int8, Utf8)",
        r#"RunEndEncoded("run_ends": non-null Int32, "values": Utf8)"#,
    ] {
        assert_eq!(
            digest(&format!("arrow_cast(nullif(sym, 'B'), '{layout}') AS a FROM t")).await,
            text
        );
    }
    assert_eq!(
        digest("arrow_cast([id, 1], 'ListView(Int64)') AS a FROM t").await,
        digest("[id, 1] AS a FROM t").await
    );

    // By docs/format.md.
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let bytes = [
        &1_u64.to_le_bytes(),
        &text("a")[..],
        &text("int64"),
        &text("a"),
        &[1, 1],
        &7_u64.to_le_bytes(),
    ];
    assert_eq!(digest("7 AS a").await.to_string(), sha256(&bytes.concat()));
}

#[tokio::test]
async fn a_receipt_that_is_malformed_or_newer_says_so() {
    let table = table_of(anywhere(), 1).await;
    let receipt = record(&table, "SELECT * FROM t").await.unwrap();
    refused(edited(&receipt, |json| json["format"] = 2.into()), ErrorKind::NewerFormat, "upgrade");
    refused(
        edited(&receipt, |json| json["now"] = "noon".into()),
        ErrorKind::BadInput,
        "isn't a receipt",
    );
    let twice = receipt.to_string().replacen('{', "{\"x\":1,\"x\":2,", 1);
    refused(twice.parse::<Receipt>(), ErrorKind::BadInput, "is repeated");
    let later = edited(&receipt, |json| {
        json["more"] = json!([1]);
        json["settings"]["datafusion.execution.gone"] = "1".into();
        json["settings"]["datafusion.execution.target_partitions"] = "8".into();
    });
    assert_eq!(reproduce(&later.unwrap(), &table.on_branch("none")).await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_stale_copy_can_be_compared_but_cannot_pass_for_a_past_time() {
    let (store, copy) = (Spy::new(), Spy::new());
    let stale_handle = table_of(store.location(), 1).await;
    for (path, bytes) in contents(&store).await {
        copy.write(&path, bytes).await;
    }
    let (stale, table) = (new_table(copy.location()).await, table_of(store.location(), 1).await);
    let sql = format!(
        "SELECT count(*) FROM t AS OF TIMESTAMP '{}'",
        table.log().await.unwrap()[1].time.to_rfc3339()
    );
    refused(record(&stale_handle, &sql).await, ErrorKind::Integrity, "without event 1");
    let receipt = record(&stale, &sql).await.unwrap();
    assert!(!receipt.points[0].settled);
    refused(reproduce(&receipt, &table).await, ErrorKind::Integrity, "without event 1");

    let both = session(&table);
    both.context().register_table("copy", stale.provider().unwrap()).unwrap();
    let (rows, receipt) = record_with(&both, "SELECT count(*) FROM t, copy", None).await.unwrap();
    for tables in [[stale.clone(), table.clone()], [table.clone(), stale], [table.clone(), table]] {
        assert_eq!(reproduce_on(1, &receipt, &tables).await.unwrap(), rows);
    }
}

#[tokio::test]
async fn a_receipt_of_the_first_release_reproduces_only_if_it_was_right() {
    let tables = [open("tests/golden/format-1/history", Verify::Full).await.unwrap()];
    let session = SqlSession::new(SessionContext::new());
    let reproduce = async |name: &str| {
        let text = std::fs::read_to_string(format!("tests/golden/receipts-0.1/{name}.json"));
        let receipt: Receipt = text.unwrap().parse()?;
        session.reproduce(&receipt, &tables).await?.finish().await
    };
    for name in ["right-floats", "right-unordered", "right-but-refused"] {
        reproduce(name).await.unwrap();
    }
    refused(reproduce("wrong-rows").await, ErrorKind::OtherResult, "ledgerlake was 0.1.0");
    refused(reproduce("wrong-overflow").await, ErrorKind::BadInput, "overflow");
}
