//! Values and filters with which pruning by minimum and maximum loses rows.

use std::sync::Arc;

use ledgerlake::AppendableTable;
use ledgerlake::arrow::array::{
    ArrayRef, Float64Array, Int64Array, StringArray, StructArray, TimestampSecondArray,
};
use ledgerlake::arrow::datatypes::{DataType, Field};
use ledgerlake::datafusion::prelude::SessionConfig;

use crate::support::place::anywhere;
use crate::support::{batch, lines, new_table, query, session_with};

/// Asks with and without bounds in the ledger, and with filters above and inside the decoder.
async fn assert_answers(segments: &[ArrayRef], cases: &[(&str, &str)]) {
    for (bounds, inside_decoder) in
        [(vec!["c"], false), (vec!["c"], true), (vec![], false), (vec![], true)]
    {
        let table =
            AppendableTable::builder(anywhere()).bounds(bounds).open_or_new().await.unwrap();
        for values in segments {
            table.append(batch([("c", values.clone())])).await.unwrap();
        }
        let mut config = SessionConfig::new().with_target_partitions(1);
        config.options_mut().execution.parquet.pushdown_filters = inside_decoder;
        let session = session_with(&table, config);
        for (sql, expected) in cases {
            assert_eq!(query(&session, sql).await.unwrap().join(", "), *expected, "{sql}");
        }
    }
}

#[tokio::test]
async fn a_nan_deep_inside_a_segment_is_found() {
    let ones = (0..50_000).map(|row| if row == 45_000 { f64::NAN } else { 1.0 });
    let segments: [ArrayRef; 3] = [
        Arc::new(Float64Array::from(vec![5.0, 6.0])),
        Arc::new(Float64Array::from_iter_values(ones)),
        Arc::new(Float64Array::from(vec![2.0, -f64::NAN])),
    ];
    let cases = [
        ("SELECT c FROM t WHERE c > 100", "NaN"),
        ("SELECT c FROM t WHERE c < 0", "NaN"),
        ("SELECT c FROM t WHERE c = 'NaN'::DOUBLE", "NaN"),
        ("SELECT count(*) FROM t WHERE c <> 1", "5"),
        ("SELECT c FROM t ORDER BY c DESC LIMIT 2", "NaN, 6.0"),
        ("SELECT max(c) FROM t", "NaN"),
        ("SELECT count(*) FROM t JOIN (SELECT 'NaN'::DOUBLE AS c) n USING (c)", "1"),
    ];
    assert_answers(&segments, &cases).await;
}

#[tokio::test]
async fn the_two_zeros_keep_their_signs() {
    let segments: [ArrayRef; 2] =
        [Arc::new(Float64Array::from(vec![-0.0])), Arc::new(Float64Array::from(vec![0.0]))];
    let cases = [("SELECT c FROM t", "-0.0, 0.0"), ("SELECT c FROM t WHERE c = 0", "-0.0, 0.0")];
    assert_answers(&segments, &cases).await;
}

#[tokio::test]
async fn a_cast_that_does_not_keep_order_prunes_nothing() {
    let mornings_and_an_afternoon =
        Arc::new(TimestampSecondArray::from(vec![9 * 3600, 15 * 3600, 33 * 3600]));
    let cases = [
        ("SELECT c FROM t WHERE CAST(c AS TIME) > TIME '12:00:00'", "1970-01-01T15:00:00"),
        ("SELECT max(CAST(c AS TIME)) FROM t", "15:00:00"),
    ];
    assert_answers(&[mornings_and_an_afternoon], &cases).await;

    let cases = [
        ("SELECT c FROM t WHERE CAST(c AS BOOLEAN) < true", "0"),
        ("SELECT max(CAST(c AS VARCHAR)) FROM t", "9"),
        ("SELECT max(o) FROM (SELECT CAST(c AS VARCHAR) AS o FROM t)", "9"),
    ];
    assert_answers(&[Arc::new(Int64Array::from(vec![i64::MIN, 0, 9, 10]))], &cases).await;

    // In a stock context, the least integer is its own negative.
    let table = new_table(anywhere()).await;
    table.append(batch([("c", Arc::new(Int64Array::from(vec![i64::MIN, 10])))])).await.unwrap();
    let stock = session_with(&table, SessionConfig::new()).context().clone();
    assert_eq!(
        stock.sql("SELECT c FROM t WHERE -c < -100").await.unwrap().count().await.unwrap(),
        1
    );
}

#[tokio::test]
async fn a_running_minimum_or_maximum_skips_nothing() {
    let table = new_table(anywhere()).await;
    for (n, value) in
        [None, Some(100), Some(100), Some(100), Some(100), Some(5)].into_iter().enumerate()
    {
        let column = |value| Arc::new(Int64Array::from(vec![value; 20_000])) as ArrayRef;
        table.append(batch([("n", column(Some(n as i64))), ("c", column(value))])).await.unwrap();
    }
    let session = session_with(&table, SessionConfig::new().with_target_partitions(2));
    for (sql, expected) in [
        ("SELECT min(c), max(c) FROM t WHERE n >= 0", "5 100"),
        ("SELECT min(n), max(n + 1) FROM t", "0 6"),
    ] {
        assert_eq!(query(&session, sql).await.unwrap(), [expected]);
        assert_eq!(
            lines(&session.context().sql(sql).await.unwrap().collect().await.unwrap()),
            [expected]
        );
    }
}

#[tokio::test]
async fn a_required_field_of_a_null_struct_is_null() {
    let field = Field::new("i", DataType::Int64, false);
    let structs = StructArray::new(
        vec![field].into(),
        vec![Arc::new(Int64Array::from(vec![5, 0, 7]))],
        Some(vec![true, false, true].into()),
    );
    let table = new_table(anywhere()).await;
    table.append(batch([("c", Arc::new(structs))])).await.unwrap();
    for inside_decoder in [false, true] {
        let session = session_with(
            &table,
            SessionConfig::new()
                .set_bool("datafusion.execution.parquet.pushdown_filters", inside_decoder),
        );
        assert_eq!(query(&session, "SELECT c.i FROM t").await.unwrap(), ["5", "NULL", "7"]);
        assert_eq!(query(&session, "SELECT c FROM t WHERE c.i <> 5").await.unwrap(), ["{i: 7}"]);
        assert_eq!(
            query(&session, "SELECT count(*) FROM t WHERE c.i IS NULL").await.unwrap(),
            ["1"]
        );
    }
}

#[tokio::test]
async fn a_cut_bound_is_never_returned_as_a_value() {
    let long = "é".repeat(40);
    let cases = [
        ("SELECT min(c) = max(c), length(min(c)) FROM t", "true 40"),
        ("SELECT length(c) FROM t", "40"),
    ];
    assert_answers(&[Arc::new(StringArray::from(vec![long.clone()]))], &cases).await;
    let found = format!("SELECT count(*) FROM t WHERE c = '{long}'");
    assert_answers(&[Arc::new(StringArray::from(vec![long]))], &[(&found, "1")]).await;
}
