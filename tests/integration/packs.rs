//! Packs make opening cheap, and can never change an answer.

use std::sync::Arc;

use ledgerlake::{AppendableTable, ErrorKind, Subject, Verify};

use crate::support::ledger::{action, body, event_path, merkle_root, sealed, sha256};
use crate::support::spy::Spy;
use crate::support::{LEVELS, ids, open, refused, table_of, trades, up_to};

const FIRST: &str = "_packs/000000000000-000000000024.jsonl";
const SECOND: &str = "_packs/000000000025-000000000049.jsonl";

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
    let (store, table) = table_with(50).await;
    assert_eq!(reads_of_opening(&store, &table).await, [&event_path(49), FIRST, SECOND]);
    let mut events = Vec::new();
    for event in 0..25 {
        events.extend(store.read(&event_path(event)).await);
    }
    assert_eq!(store.read(FIRST).await, events);

    pad(&table, 1_027).await;
    let packs =
        ["_packs/000000000000-000000000999.jsonl", "_packs/000000001000-000000001024.jsonl"];
    assert_eq!(store.paths("_packs").await, packs);
    assert_eq!(
        reads_of_opening(&store, &table).await,
        [&event_path(1_025), &event_path(1_026), packs[0], packs[1]]
    );

    store.take_reads("_");
    open(store.location(), Verify::Full).await.unwrap();
    assert!(store.take_reads("_").into_keys().eq((0..1_027).map(event_path)));
    assert_eq!(table.verify().await.unwrap().packs, 2);
}

#[tokio::test]
async fn a_changed_pack_is_passed_over_and_verify_names_it() {
    let (store, table) = table_with(52).await;
    let original = store.read(FIRST).await;
    let flipped = (0..original.len()).step_by(131).map(|at| {
        let mut bytes = original.clone();
        bytes[at] ^= 1 << (at % 8);
        bytes
    });
    let others = [
        Vec::new(),
        original[..original.len() - 1].to_vec(),
        original.repeat(2),
        store.read(SECOND).await,
    ];
    for changed in flipped.chain(others) {
        store.write(FIRST, changed).await;
        assert_eq!(reads_of_opening(&store, &table).await.len(), 25 + 2 + 2);
        let error = refused(table.verify().await, ErrorKind::Integrity, "can be deleted");
        assert_eq!(
            error.damage()[0].subject,
            Subject::Pack("_packs/000000000000-000000000024.jsonl".into())
        );
    }
}

#[tokio::test]
async fn a_pack_rewritten_with_every_hash_recomputed_gives_no_other_answer() {
    for events in [25, 30] {
        let (store, table) = table_with(events).await;
        let (mut forged, mut hashes) = (String::new(), Vec::new());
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
        store.write(FIRST, forged).await;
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
    store.write(SECOND, "junk").await;
    for level in LEVELS {
        assert_eq!(open(store.location(), level).await.unwrap().head(), Some(48));
    }
}

#[tokio::test]
async fn damage_to_a_packed_event_is_refused_at_full_and_after_the_packs_at_both_levels() {
    let (store, table) = table_with(30).await;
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
    let (store, _) = table_with(50).await;
    store.remove(FIRST).await;
    store.flip(SECOND, 100).await;
    let writer = open(store.location(), Verify::OnRead).await.unwrap();
    pad(&writer, 75).await;
    assert_eq!(writer.verify().await.unwrap().packs, 3);
}
