//! Packs make opening cheap, and can never change an answer.

use std::sync::Arc;

use ledgerlake::{AppendableTable, ErrorKind, Subject, Verify};

use crate::support::ledger::{FROM_EVENT_0, action, body, event_path, merkle_root, sealed, sha256};
use crate::support::spy::Spy;
use crate::support::{LEVELS, ids, open, refused, sized, table_of, trades, up_to};

const RECENT: &str = "_packs/recent.jsonl";
const NEWEST: &str = "_packs/newest.jsonl";

async fn pad(table: &AppendableTable, events: u64) {
    while table.head() < Some(events - 1) {
        table.append(trades(0..0)).await.unwrap();
    }
}

/// Two appends of three rows, and then empty ones.
async fn table_with(events: u64) -> (Arc<Spy>, AppendableTable) {
    let store = Spy::new();
    let table = table_of(store.location(), 2).await;
    pad(&table, events).await;
    (store, table)
}

/// Opens at `on-read`, checks the result against `writer`, and returns what was read.
async fn reads_of_opening(store: &Arc<Spy>, writer: &AppendableTable) -> Vec<String> {
    store.take_reads("_");
    assert_eq!(
        open(store.location(), Verify::OnRead).await.unwrap().log().await.unwrap(),
        writer.log().await.unwrap()
    );
    store.take_reads("_").into_keys().collect()
}

#[tokio::test]
async fn on_read_opens_from_packs_but_takes_the_newest_event_from_its_own_object() {
    let (store, table) = table_with(55).await;
    assert_eq!(reads_of_opening(&store, &table).await, [&event_path(54), NEWEST, RECENT]);
    let mut events = Vec::from(FROM_EVENT_0);
    for event in 0..50 {
        events.extend(store.read(&event_path(event)).await);
    }
    assert_eq!(store.read(RECENT).await, events);

    // A large event is left to its own object.
    table.with_message("x".repeat(70_000)).append(trades(0..0)).await.unwrap();
    pad(&table, 60).await;
    assert_eq!(
        reads_of_opening(&store, &table).await,
        [&event_path(55), &event_path(59), NEWEST, RECENT]
    );
    assert!(store.read(NEWEST).await.len() < 10_000);

    pad(&table, 1_027).await;
    let pack = "_packs/000000000000-000000000999.jsonl";
    assert_eq!(store.paths("_packs").await, [pack, NEWEST, RECENT]);
    let [a, b, c] = [1_024, 1_025, 1_026].map(event_path);
    assert_eq!(
        reads_of_opening(&store, &table).await,
        ["_checkpoints/000000001000.json", &a, &b, &c, pack, NEWEST, RECENT]
    );

    store.take_reads("_");
    open(store.location(), Verify::Full).await.unwrap();
    assert!(store.take_reads("_ledger").into_keys().eq((0..1_027).map(event_path)));
    assert_eq!(table.verify().await.unwrap().packs, 3);
}

#[tokio::test]
async fn a_changed_copy_is_passed_over_and_verify_names_it() {
    let (store, table) = table_with(57).await;
    let original = store.read(NEWEST).await;
    // Each byte of its first line, and of its first event or all.
    let flipped = (0..sized(500, original.len())).map(|at| {
        let mut bytes = original.clone();
        bytes[at] ^= 1 << (at % 8);
        bytes
    });
    let others = [Vec::new(), original[..original.len() - 1].to_vec(), original.repeat(2)];
    for changed in flipped.chain(others) {
        store.write(NEWEST, changed).await;
        reads_of_opening(&store, &table).await;
        let error = refused(table.verify().await, ErrorKind::Integrity, "can be deleted");
        assert_eq!(error.damage()[0].subject, Subject::Pack(NEWEST.into()));
    }
}

#[tokio::test]
async fn a_pack_rewritten_with_every_hash_recomputed_gives_no_other_answer() {
    for events in [25, 28] {
        let (store, table) = table_with(events).await;
        let (mut forged, mut hashes) = (FROM_EVENT_0.to_owned(), Vec::new());
        for event in 0..25 {
            let mut body = body(&store, event).await;
            (body["prev"], body["tree"]) =
                (hashes.last().cloned().into(), merkle_root(&hashes).into());
            if event == 1 {
                *action(&mut body, "add") = serde_json::json!([]);
            }
            hashes.push(sha256(format!("{body}\n").as_bytes()));
            forged += &sealed(&body.to_string());
        }
        store.write(NEWEST, forged).await;
        assert_eq!(
            ids(&open(store.location(), Verify::OnRead).await.unwrap(), 1).await.unwrap(),
            up_to(6)
        );
        refused(table.verify().await, ErrorKind::Integrity, "isn't the ledger's");
    }
}

#[tokio::test]
async fn a_sound_pack_shows_that_the_ledger_was_cut_off() {
    let (store, _) = table_with(50).await;
    store.remove(&event_path(49)).await;
    for level in LEVELS {
        refused(
            open(store.location(), level).await,
            ErrorKind::Integrity,
            "event 49 is missing: the ledger was cut off",
        );
    }
    refused(
        AppendableTable::builder(store.location()).verify().await,
        ErrorKind::Integrity,
        "cut off",
    );
    // A file that only has a pack's name shows nothing.
    store.write(RECENT, "junk").await;
    for level in LEVELS {
        assert_eq!(open(store.location(), level).await.unwrap().head(), Some(48));
    }
}

#[tokio::test]
async fn damage_to_a_packed_event_is_refused_at_full_and_after_the_packs_at_both_levels() {
    let (store, table) = table_with(29).await;
    store.flip(&event_path(3), 40).await;
    refused(open(store.location(), Verify::Full).await, ErrorKind::Integrity, "event 3");
    reads_of_opening(&store, &table).await;
    store.flip(&event_path(3), 40).await;
    store.remove(&event_path(27)).await;
    refused(
        open(store.location(), Verify::OnRead).await,
        ErrorKind::Integrity,
        "event 27 is missing",
    );
}

#[tokio::test]
async fn later_commits_make_deleted_and_damaged_packs_again() {
    let (store, _) = table_with(56).await;
    store.remove(RECENT).await;
    store.flip(NEWEST, 100).await;
    let writer = open(store.location(), Verify::OnRead).await.unwrap();
    pad(&writer, 57).await;
    assert_eq!(writer.verify().await.unwrap().packs, 2);
}
