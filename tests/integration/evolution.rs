//! Schema changes. `tests/sql/alter_table.slt` has more, and `histories` mixes them at random.

use std::sync::Arc;

use ledgerlake::arrow::array::*;
use ledgerlake::arrow::compute::cast;
use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, Point, Rows, ScanOptions, SchemaChange,
};

use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{
    batch, ledger, lines, new_table, query, refused, scan, session, table_of, trades,
};

fn typed(text: &str, data_type: &str) -> ArrayRef {
    cast(&StringArray::from(vec![text]), &data_type.parse().unwrap()).unwrap()
}

async fn newest(table: &AppendableTable) -> Vec<String> {
    lines(&scan(table, Point::Latest).await.unwrap())
}

#[tokio::test]
async fn a_widened_column_keeps_its_values_and_its_bounds() {
    for (value, from, to, shown) in [
        ("-128", "Int8", "Int64", "-128"),
        ("4294967295", "UInt32", "Int64", "4294967295"),
        ("2147483647", "Int32", "Float64", "2147483647.0"),
        ("0.1", "Float32", "Float64", "0.10000000149011612"),
        ("18446744073709551615", "UInt64", "Decimal128(22, 2)", "18446744073709551615.00"),
        ("1.5", "Decimal32(2, 1)", "Decimal256(60, 10)", "1.5000000000"),
        ("09:30:00", "Time32(s)", "Time64(ns)", "09:30:00"),
        ("é", "Dictionary(Int8, Utf8)", "LargeUtf8", "é"),
    ] {
        let table = new_table(anywhere()).await;
        table.append(batch([("c", typed(value, from))])).await.unwrap();
        table.alter([SchemaChange::widen("c", to.parse().unwrap())]).await.unwrap();
        let (same, other) = (
            format!("c = arrow_cast('{shown}', '{to}')"),
            format!("c > arrow_cast('{shown}', '{to}')"),
        );
        for sql in [format!("SELECT c FROM t WHERE {same}"), "SELECT max(c) FROM t".to_owned()] {
            assert_eq!(query(&session(&table), &sql).await.unwrap(), [shown], "{from}: {sql}");
        }
        assert_eq!(table.plan(1, other).await.unwrap(), [], "{from}");
    }
}

#[tokio::test]
async fn a_type_that_could_lose_a_value_is_no_widening() {
    for (from, to) in [
        ("Int64", "Int32"),
        ("Int8", "UInt64"),
        ("UInt64", "Int64"),
        ("Int64", "Float64"),
        ("Int32", "Float32"),
        ("Float32", "Decimal256(76, 30)"),
        ("Int32", "Decimal128(11, 2)"),
        ("Decimal128(10, 2)", "Decimal128(10, 3)"),
        ("Timestamp(s)", "Timestamp(ns)"),
        ("Timestamp(s)", "Timestamp(s, \"UTC\")"),
        ("Int64", "Utf8"),
        ("Binary", "Utf8"),
        ("List(Int64)", "List(Int8)"),
        ("List(Int8)", "Int8"),
    ] {
        let schema = Schema::new(vec![Field::new("c", from.parse().unwrap(), true)]);
        let table = AppendableTable::create(anywhere(), &schema).await.unwrap();
        refused(
            table.alter([SchemaChange::widen("c", to.parse().unwrap())]).await,
            ErrorKind::BadInput,
            "can't change",
        );
    }
}

/// DataFusion would decode the bytes as text, going by the name alone.
#[tokio::test]
async fn columns_of_different_types_can_swap_names() {
    let table = new_table(anywhere()).await;
    let bytes: ArrayRef = Arc::new(BinaryArray::from(vec![&[0xff][..], &[0xfe]]));
    table
        .append(batch([("a", bytes), ("b", Arc::new(StringViewArray::from(vec!["x", "y"])))]))
        .await
        .unwrap();
    table
        .alter(
            [("a", "tmp"), ("b", "a"), ("tmp", "b")]
                .map(|(from, to)| SchemaChange::rename(from, to)),
        )
        .await
        .unwrap();
    assert_eq!(
        query(&session(&table), "SELECT a, b FROM t WHERE a = 'y'").await.unwrap(),
        ["y fe"]
    );
    let then =
        table.scan_as_of(0, ScanOptions::new().filter("b = 'y'").select(["a"])).await.unwrap();
    assert_eq!(lines(&then.into_batches().await.unwrap().0), ["fe"]);
}

#[tokio::test]
async fn a_map_s_values_change_by_id_also_through_a_compaction() {
    let mut maps = MapBuilder::new(
        None,
        StringBuilder::new(),
        StructBuilder::from_fields(vec![Field::new("x", DataType::Int8, true)], 1),
    );
    maps.keys().append_value("k");
    maps.values().field_builder::<Int8Builder>(0).unwrap().append_value(7);
    maps.values().append(true);
    maps.append(true).unwrap();
    let (table, rows) = (new_table(anywhere()).await, batch([("m", Arc::new(maps.finish()))]));
    table.append(rows.clone()).await.unwrap();
    table
        .alter([
            SchemaChange::rename(["m", "value", "x"], "old"),
            SchemaChange::add(["m", "value", "x"], DataType::Int64),
        ])
        .await
        .unwrap();
    table.append(rows).await.unwrap();
    let expected = ["{k: {old: 7, x: NULL}}", "{k: {old: NULL, x: 7}}"];
    assert_eq!(newest(&table).await, expected);
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    assert_eq!(newest(&table).await, expected);
    refused(
        table.alter([SchemaChange::drop(["m", "key"])]).await,
        ErrorKind::BadInput,
        "a fixed part",
    );
    refused(
        table.alter([SchemaChange::make_nullable(["m", "key"])]).await,
        ErrorKind::BadInput,
        "non-null keys",
    );
}

#[tokio::test]
async fn no_id_is_used_twice_across_rollbacks_and_branches() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    let add = || [SchemaChange::add("new", DataType::Int8)];
    table.create_branch("side", 0).await.unwrap();
    table.alter(add()).await.unwrap();
    table.on_branch("side").alter(add()).await.unwrap();
    table.rollback(0).await.unwrap();
    assert_eq!(table.schema(Point::Latest).await.unwrap(), trades(0..0).schema());
    table.alter(add()).await.unwrap();
    for (event, id) in [(2, 4), (3, 5), (5, 6)] {
        assert_eq!(ledger::body(&store, event).await["actions"][0]["set_schema"][3]["id"], id);
    }
}

#[tokio::test]
async fn foreign_field_ids_in_appended_rows_steer_nothing() {
    let table = table_of(anywhere(), 1).await;
    let with_id = |name: &str, id: &str| {
        Field::new(name, DataType::Int64, true)
            .with_metadata([("PARQUET:field_id".into(), id.into())].into())
    };
    let schema = Schema::new(vec![with_id("qty", "1"), with_id("id", "3"), with_id("a.b C", "2")]);
    let rows = RecordBatch::try_new(
        Arc::new(schema),
        ["30", "3", "9"].map(|value| typed(value, "Int64")).into(),
    )
    .unwrap();
    table.append(Rows::from(rows).add_columns(true)).await.unwrap();
    table.alter([SchemaChange::rename("a.b C", "d.e")]).await.unwrap();
    assert_eq!(
        query(&session(&table), r#"SELECT * FROM t WHERE "d.e" = 9"#).await.unwrap(),
        ["3 NULL 30 9"]
    );
}

#[tokio::test]
async fn columns_are_added_by_the_event_that_brings_their_rows() {
    let table = new_table(anywhere()).await;
    let nested = |name| Arc::new(StructArray::from(batch([(name, typed("1", "Int8"))])));
    table.append(batch([("id", typed("1", "Int8")), ("s", nested("a"))])).await.unwrap();
    let rows = |id| {
        Rows::from(batch([
            ("venue", typed("X", "Utf8")),
            ("s", nested("b")),
            ("id", typed(id, "Int64")),
        ]))
        .add_columns(true)
    };
    refused(table.append(rows("300")).await, ErrorKind::BadInput, "\"id\": it holds Int8");
    assert_eq!(table.head(), Some(0));
    assert_eq!(
        (
            table.append(rows("2")).await.unwrap().event,
            table.append(rows("3")).await.unwrap().event
        ),
        (1, 2)
    );
    assert_eq!(
        lines(&scan(&table, 1).await.unwrap()),
        ["1 {a: 1, b: NULL} NULL", "2 {a: NULL, b: 1} X"]
    );
}
