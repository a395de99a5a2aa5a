//! `cluster_by` orders rows, so that filters skip segments.

use std::sync::Arc;

use ledgerlake::arrow::array::{Int64Array, RecordBatch};
use ledgerlake::{AppendableTable, CompactOptions, Point};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::place::anywhere;
use crate::support::{batch, ids};

/// Each day several times, in no order.
fn days(rng: &mut StdRng, days: std::ops::Range<i64>) -> RecordBatch {
    let mut column = |range: std::ops::Range<i64>| {
        Arc::new(Int64Array::from_iter_values((0..20_000).map(|_| rng.random_range(range.clone()))))
    };
    batch([("day", column(days)), ("noise", column(0..i64::MAX))])
}

#[tokio::test]
async fn appends_are_ordered_and_compaction_takes_only_what_is_out_of_order() {
    let rng = &mut StdRng::seed_from_u64(0);
    let table = AppendableTable::builder(anywhere()).property("cluster_by", "day");
    let table = table.target_size(100_000).open_or_new().await.unwrap();
    table.append(days(rng, 0..100)).await.unwrap();
    let first = table.segments_as_of(0).await.unwrap();
    assert!(first.len() > 1 && ids(&table, 0).await.unwrap().is_sorted());
    assert_eq!(table.plan(0, "day = 3").await.unwrap().len(), 1);

    for _ in 0..2 {
        table.append(days(rng, 100..200)).await.unwrap();
    }
    assert_eq!(table.plan(2, "day = 103").await.unwrap().len(), 2);
    table.compact(CompactOptions::new()).await.unwrap().event.unwrap();
    assert_eq!(table.segments_as_of(3).await.unwrap()[0], first[0]);
    assert_eq!(table.plan(3, "day = 103").await.unwrap().len(), 1);
    assert!(ids(&table, Point::Latest).await.unwrap().is_sorted());
    assert_eq!(table.compact(CompactOptions::new()).await.unwrap().event, None);
    table.verify_deep().await.unwrap();
}
