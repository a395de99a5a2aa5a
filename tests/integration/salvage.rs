//! A salvaged copy is sound, keeps all that could be kept, and never answers otherwise.

use std::sync::Arc;

use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, Operation, Point, Rows, Salvaged, SchemaChange,
};

use crate::support::ledger::{event_path, forge, segment_path};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{ids, new_table, refused, table_of, trades, up_to};

async fn salvage(store: &Arc<Spy>) -> (Salvaged, AppendableTable) {
    let copy = anywhere();
    let saved = AppendableTable::builder(store.location()).salvage(&copy).await.unwrap();
    let copy = AppendableTable::open(copy).await.unwrap();
    copy.verify_deep().await.unwrap();
    (saved, copy)
}

fn operations(saved: &Salvaged) -> Vec<Operation> {
    saved.new_events.iter().map(|event| event.operation).collect()
}

#[tokio::test]
async fn a_damaged_segment_costs_its_own_rows_and_the_points_that_held_it() {
    let store = Spy::new();
    let table = table_of(store.location(), 3).await;
    table.create_tag("early", 0).await.unwrap();
    table.create_tag("late", 2).await.unwrap();
    table.create_branch("side", 1).await.unwrap();
    store.flip(&segment_path(&store, 1).await, 20).await;
    let (saved, copy) = salvage(&store).await;

    use Operation::{DeleteTag, Reclaim, Salvage};
    assert_eq!(operations(&saved), [Salvage, Salvage, DeleteTag, Reclaim]);
    assert_eq!((saved.segments_copied, saved.rows_lost, saved.damage.len()), (2, 3, 1));
    assert_eq!(saved.lost_events, [1..=5]);
    assert_eq!(copy.log().await.unwrap()[..6], table.log().await.unwrap());
    assert_eq!(ids(&copy, Point::Latest).await.unwrap(), [0, 1, 2, 6, 7, 8]);
    assert_eq!(ids(&copy, Point::Branch("side".into())).await.unwrap(), up_to(3));
    assert_eq!(ids(&copy, Point::Tag("early".into())).await.unwrap(), up_to(3));
    refused(ids(&copy, 2).await, ErrorKind::Reclaimed, "event 9 reclaimed");
    assert_eq!(copy.append(trades(9..10)).await.unwrap().total_records, Some(7));
}

#[tokio::test]
async fn a_compacted_segment_is_made_again_from_its_inputs() {
    let store = Spy::new();
    let table = table_of(store.location(), 2).await;
    table.compact(CompactOptions::new()).await.unwrap();
    table
        .alter([SchemaChange::drop("sym"), SchemaChange::add("new", DataType::Int8)])
        .await
        .unwrap();
    table.append(trades(6..9).project(&[0]).unwrap()).await.unwrap();
    store.remove(&table.segments_as_of(2).await.unwrap()[0].path).await;
    let (saved, copy) = salvage(&store).await;
    assert_eq!((saved.rows_lost, saved.lost_events), (0, vec![2..=4]));
    assert_eq!(ids(&copy, Point::Latest).await.unwrap(), up_to(9));
    assert_eq!(ids(&copy, 1).await.unwrap(), up_to(6));
}

#[tokio::test]
async fn events_are_mended_from_packs() {
    let store = Spy::new();
    let table = table_of(store.location(), 25).await;
    store.flip(&event_path(0), 20).await;
    forge(&store, 7, |body| body["message"] = "forged".into()).await;
    store.remove(&event_path(24)).await;
    let (saved, copy) = salvage(&store).await;
    assert_eq!((&saved.mended_events[..], saved.new_events.len()), (&[0, 7, 24][..], 0));
    assert_eq!(
        (copy.log().await.unwrap(), copy.verify().await.unwrap().packs),
        (table.log().await.unwrap(), 2)
    );
}

#[tokio::test]
async fn a_pack_of_another_history_outvotes_no_event() {
    let (store, other) = (Spy::new(), Spy::new());
    let table = table_of(store.location(), 3).await;
    table_of(other.location(), 25).await;
    let pack = other.paths("_packs").await.remove(0);
    store.write(&pack, other.read(&pack).await).await;
    let (saved, copy) = salvage(&store).await;
    assert_eq!(
        (saved.events_kept, &copy.log().await.unwrap()[..3]),
        (3, &table.log().await.unwrap()[..])
    );
}

#[tokio::test]
async fn the_copy_ends_at_a_break_in_the_chain_and_says_so() {
    for is_forged in [false, true] {
        let store = Spy::new();
        table_of(store.location(), 5).await;
        match is_forged {
            true => forge(&store, 2, |body| body["message"] = "forged".into()).await,
            false => store.remove(&event_path(2)).await,
        }
        let (saved, copy) = salvage(&store).await;
        assert_eq!((saved.events_kept, saved.events_left_out), (2, 3));
        assert_eq!(operations(&saved), [Operation::Salvage]);
        assert!(
            copy.log().await.unwrap()[2]
                .message
                .as_ref()
                .unwrap()
                .contains("later events left out: 3")
        );
        assert_eq!(ids(&copy, Point::Latest).await.unwrap(), up_to(6));
    }
}

#[tokio::test]
async fn there_must_be_a_table_to_salvage_and_none_to_overwrite() {
    let (store, taken) = (Spy::new(), anywhere());
    let from = || AppendableTable::builder(store.location());
    refused(from().salvage(anywhere()).await, ErrorKind::NoSuchTable, "there is no table");
    table_of(store.location(), 2).await;
    table_of(&taken, 1).await;
    refused(from().salvage(&taken).await, ErrorKind::BadInput, "isn't empty");
    refused(from().salvage(store.location()).await, ErrorKind::BadInput, "isn't empty");
    assert_eq!(new_table(&taken).await.head(), Some(0));
    store.remove(&event_path(0)).await;
    refused(from().salvage(anywhere()).await, ErrorKind::Integrity, "nothing can be salvaged");
}

#[tokio::test]
async fn files_after_a_break_are_set_aside() {
    let (store, copy) = (Spy::new(), Spy::new());
    let table = table_of(store.location(), 2).await;
    table.create_tag("t", 0).await.unwrap();
    table.append(trades(6..9)).await.unwrap();
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    let compacted = table.segments_as_of(4).await.unwrap().remove(0);
    store.flip(&event_path(2), 20).await;
    let saved = AppendableTable::builder(store.location()).salvage(copy.location()).await.unwrap();
    assert_eq!((saved.rows_lost, saved.stranded.len(), saved.stranded[0].rows), (3, 1, 9));
    assert_eq!(&*saved.damage[0].problem, "was given up by event 5, after the break");
    assert_eq!(copy.read(&saved.stranded[0].path).await, store.read(&compacted.path).await);
}

#[tokio::test]
async fn a_repeat_of_an_append_whose_rows_were_lost_says_so() {
    let store = Spy::new();
    let table = new_table(store.location()).await;
    let rows = |id: i64| Rows::from(trades(id..id + 1)).idempotency_key(id.to_string());
    table.append(rows(0)).await.unwrap();
    table.append(rows(1)).await.unwrap();
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    table.append(rows(2)).await.unwrap();
    store.remove(&table.segments_as_of(2).await.unwrap()[0].path).await;
    let (_, copy) = salvage(&store).await;
    for (id, undone_by) in [(0, Some(5)), (2, None)] {
        assert_eq!(copy.append(rows(id)).await.unwrap().repeat.unwrap().undone_by, undone_by);
    }
}
