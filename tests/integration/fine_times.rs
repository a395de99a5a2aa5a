//! Times that are finer than the column that they are compared with.

use std::sync::Arc;

use ledgerlake::ScanOptions;
use ledgerlake::arrow::array::{Int64Array, TimestampSecondArray};

use crate::support::place::anywhere;
use crate::support::{batch, lines, new_table, query, session};

#[tokio::test]
async fn a_time_that_is_finer_than_its_column_is_not_cut_down() {
    let table = new_table(anywhere()).await;
    for (id, second) in (0..).zip([Some(-1), Some(0), Some(1), None]) {
        let at = TimestampSecondArray::from(vec![second]);
        table
            .append(batch([("id", Arc::new(Int64Array::from(vec![id]))), ("at", Arc::new(at))]))
            .await
            .unwrap();
    }
    let (session, whole) = (session(&table), table.head().unwrap());
    for (filter, expected) in [
        ("t.at = $late", ""),
        ("t.at <> $late", "0 1 2"),
        ("NOT (t.at = $late)", "0 1 2"),
        ("t.at < $late", "0 1"),
        ("$late <= t.at", "2"),
        ("t.at > $early", "1 2"),
        ("t.at <= $early", "0"),
        ("t.at >= now() - (now() - $late)", "2"),
        ("t.at BETWEEN $early AND $late", "1"),
        ("t.at NOT BETWEEN $late AND $late", "0 1 2"),
        ("t.at IN ($early, $late, TIMESTAMP '1970-01-01 00:00:01', NULL)", "2"),
        ("t.at NOT IN ($early, $late)", "0 1 2"),
        ("t.at IS DISTINCT FROM $late", "0 1 2 3"),
    ] {
        let filter = (filter.replace("$early", "TIMESTAMP '1969-12-31 23:59:59.5'"))
            .replace("$late", "TIMESTAMP '1970-01-01 00:00:00.5'");
        let sql = format!("SELECT id FROM t AS OF EVENT {whole} WHERE {filter} ORDER BY id");
        assert_eq!(query(&session, &sql).await.unwrap().join(" "), expected, "{filter}");
        query(&session, &format!("CREATE OR REPLACE TEMPORARY TABLE m AS {sql}")).await.unwrap();
        assert_eq!(
            query(&session, "SELECT * FROM m ORDER BY id").await.unwrap().join(" "),
            expected
        );
        let options = ScanOptions::new().filter(filter.replace("t.at", "\"at\"")).select(["id"]);
        let scanned = table.scan_as_of(whole, options).await.unwrap().into_batches().await.unwrap();
        assert_eq!(lines(&scanned.0).join(" "), expected, "{filter}");
        let count = query(&session, &format!("UPDATE t SET id = id WHERE {filter}")).await.unwrap();
        assert_eq!(count, [expected.split_whitespace().count().to_string()], "{filter}");
    }
}
