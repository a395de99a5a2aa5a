//! Taking one append's rows out.

use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Point, Rows};

use crate::support::place::anywhere;
use crate::support::{
    ids, new_table, noisy_trades, query, refused, session, table_of, trades, up_to,
};

async fn compact(table: &AppendableTable, options: CompactOptions) {
    table.compact(options).await.unwrap().event.unwrap();
}

async fn newest(table: &AppendableTable) -> Vec<i64> {
    ids(table, Point::Latest).await.unwrap()
}

#[tokio::test]
async fn later_loads_stay_and_untouched_segments_are_not_written() {
    let table = table_of(anywhere(), 3).await;
    let event = table.revert(1).await.unwrap();
    assert_eq!(
        (event.reverted_event, event.deleted_records, event.added_segments),
        (Some(1), 3, 0)
    );
    assert_eq!(newest(&table).await, [0, 1, 2, 6, 7, 8]);
    assert_eq!(ids(&table, 2).await.unwrap(), up_to(9));
    refused(
        table.revert(1).await,
        ErrorKind::BadInput,
        "gone already, since the revert of event 3",
    );
    refused(table.revert(4).await, ErrorKind::NoSuchPoint, "doesn't exist");
    table.rollback(1).await.unwrap();
    refused(table.revert(2).await, ErrorKind::BadInput, "it was rolled back");
    refused(table.revert(4).await, ErrorKind::BadInput, "the operation of event 4 is rollback");
    let empty = table.append(trades(0..0)).await.unwrap().event;
    refused(table.revert(empty).await, ErrorKind::BadInput, "it added no rows");
    table.revert(1).await.unwrap();
    assert_eq!(newest(&table).await, up_to(3));
}

#[tokio::test]
async fn equal_rows_of_other_loads_stay_after_compactions_whose_inputs_are_gone() {
    let table = new_table(anywhere()).await;
    for ids in [0..3, 0..3, 5..6, 0..3] {
        table.append(trades(ids)).await.unwrap();
        table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    }
    let appends: Vec<_> =
        table.log().await.unwrap().into_iter().filter(|event| event.added_records > 0).collect();
    table.delete("id = 1").await.unwrap();
    for (load, left) in [(1, &[0, 2, 5, 0, 2][..]), (0, &[5, 0, 2]), (3, &[5]), (2, &[])] {
        table.revert(appends[load].event).await.unwrap();
        assert_eq!(newest(&table).await, left);
    }
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn rows_are_followed_through_splits_and_scattered_deletes() {
    let table = new_table(anywhere()).await;
    let noisy = noisy_trades();
    for load in 0..6 {
        table.append(noisy.slice(load * 3_000, 3_000)).await.unwrap();
    }
    let bytes = table.segments_as_of(0).await.unwrap()[0].size;
    compact(&table, CompactOptions::new().target_size(bytes * 5 / 2)).await;
    assert!(table.segments_as_of(Point::Latest).await.unwrap().len() > 1);
    table.delete("id % 2 = 0").await.unwrap();
    query(&session(&table), "UPDATE t SET qty = 0 WHERE id % 4 = 1 AND id < 3000").await.unwrap();
    refused(table.revert(0).await, ErrorKind::BadInput, "event 8 updated some of its rows");
    let mut expected: Vec<_> = (3..18_003).step_by(2).collect();
    for load in [3, 1, 5, 2] {
        table.revert(load).await.unwrap();
        expected.retain(|id| (id - 3) / 3_000 != load as i64);
        assert_eq!(newest(&table).await, expected);
    }
}

#[tokio::test]
async fn what_cannot_be_exact_is_refused() {
    let table = table_of(anywhere(), 1).await;
    compact(&table, CompactOptions::new().sort_by_descending("id")).await;
    table.append(trades(3..6)).await.unwrap();
    table.create_branch("alone", Point::Latest).await.unwrap();
    assert_eq!(table.on_branch("alone").revert(0).await.unwrap().total_records, Some(3));
    table.append(trades(5..6)).await.unwrap();
    compact(&table, CompactOptions::new().sort_by("sym")).await;
    refused(table.revert(2).await, ErrorKind::BadInput, "event 6 put its rows in among equal ones");
    assert_eq!(table.revert(0).await.unwrap().total_records, Some(4));

    // Of two equal loads, scattered rows go from only one.
    let twice = new_table(anywhere()).await;
    for _ in 0..2 {
        twice.append(trades(0..2_000)).await.unwrap();
    }
    compact(&twice, CompactOptions::new()).await;
    query(&session(&twice), "DELETE FROM t WHERE id % 2 = 0 LIMIT 1000").await.unwrap();
    refused(
        twice.revert(1).await,
        ErrorKind::BadInput,
        "event 3 took out some rows and kept equal ones",
    );
}

#[tokio::test]
async fn a_repeat_of_a_reverted_append_says_so() {
    let table = table_of(anywhere(), 1).await;
    let keyed = || Rows::from(trades(3..6)).idempotency_key("k");
    table.append(keyed()).await.unwrap();
    table.revert(0).await.unwrap();
    assert_eq!(table.append(keyed()).await.unwrap().repeat.unwrap().undone_by, None);
    table.revert(1).await.unwrap();
    assert_eq!(table.append(keyed()).await.unwrap().repeat.unwrap().undone_by, Some(3));
    let other = || Rows::from(trades(6..9)).idempotency_key("other");
    table.append(other()).await.unwrap();
    for (filter, undone_by) in [("id = 6", None), ("true", Some(6))] {
        table.delete(filter).await.unwrap();
        assert_eq!(table.append(other()).await.unwrap().repeat.unwrap().undone_by, undone_by);
    }
}
