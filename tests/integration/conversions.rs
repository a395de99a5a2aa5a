//! Changes of columns that depend on the rows: another type, and NOT NULL.

use futures::TryStreamExt;
use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{AppendableTable, ErrorKind, Location, Point, SchemaChange};

use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{lines, new_table, refused, scan, table_of, trades};

fn labelled() -> SchemaChange {
    SchemaChange::set_type_using("qty", DataType::Utf8, "sym || qty")
}

#[tokio::test]
async fn a_conversion_is_one_event_at_which_the_feed_stops() {
    let table = table_of(anywhere(), 2).await;
    let event = table.alter([labelled()]).await.unwrap();
    assert_eq!((event.event, event.updated_records, event.added_segments), (2, 6, 2));
    assert_eq!(
        lines(&scan(&table, Point::Latest).await.unwrap())[3..],
        ["3 A A30", "4 B B40", "5 C C50"]
    );
    assert_eq!(lines(&scan(&table, 1).await.unwrap()), lines(&[trades(0..6)]));
    table.delete("id = 1").await.unwrap();
    refused(table.changes(1, None).await, ErrorKind::BadInput, "event 2 gave the column \"qty\"");
    let after: Vec<_> = table.changes(2, None).await.unwrap().try_collect().await.unwrap();
    assert_eq!(lines(&after), ["1 B B10 delete 3"]);
    table.rollback(1).await.unwrap();
    refused(table.changes(3, None).await, ErrorKind::BadInput, "event 4 gave the column");
    assert_eq!(table.verify_deep().await.unwrap().deep.unwrap().rewrites, 3);
}

#[tokio::test]
async fn a_required_column_is_sound_after_its_conversion_and_is_salvaged() {
    let (place, copy) = (anywhere(), Location::memory());
    let table = table_of(&place, 1).await;
    table.alter([SchemaChange::set_not_null("qty")]).await.unwrap();
    table.alter([labelled()]).await.unwrap();
    table
        .alter([SchemaChange::set_type("id", DataType::Int8), SchemaChange::set_not_null("sym")])
        .await
        .unwrap();
    assert_eq!(table.verify_deep().await.unwrap().deep.unwrap().rewrites, 2);
    assert_eq!(AppendableTable::builder(place).salvage(&copy).await.unwrap().rows_lost, 0);
}

#[tokio::test]
async fn rows_that_the_change_never_saw_are_a_conflict_whichever_comes_first() {
    for change in [labelled(), SchemaChange::set_not_null("qty")] {
        let store = Spy::new();
        let (first, second) =
            (table_of(store.location(), 1).await, new_table(store.location()).await);
        let lacking = trades(3..4).project(&[0]).unwrap();
        first.append(lacking.clone()).await.unwrap();
        refused(second.alter([change.clone()]).await, ErrorKind::Conflict, "event 1");
        assert_eq!(store.paths("data").await.len(), 2);

        first.revert(1).await.unwrap();
        second.reload().await.unwrap();
        second.alter([change]).await.unwrap();
        refused(first.append(lacking).await, ErrorKind::Conflict, "event 3");
    }
}

#[tokio::test]
async fn an_append_only_table_can_require_values_but_keeps_them_as_they_are() {
    let table = AppendableTable::builder(anywhere()).append_only(true).open_or_new().await.unwrap();
    table.append(trades(0..3)).await.unwrap();
    refused(table.alter([labelled()]).await, ErrorKind::BadInput, "append-only");
    table.alter([SchemaChange::set_not_null("qty")]).await.unwrap();
    assert!(!scan(&table, 1).await.unwrap()[0].schema().field(2).is_nullable());
    table.verify_deep().await.unwrap();
}
