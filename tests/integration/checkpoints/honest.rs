//! Reading and writing past true checkpoints, and doing without them.

use std::time::Duration;

use futures::TryStreamExt;
use futures::future::join_all;
use ledgerlake::{ErrorKind, ExpireOptions, Point, Rows, Subject, Verify};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::{EVENTS, Past, builder, keyed_rows, long, reader, root, with_one_live_segment};
use crate::support::clock::hour;
use crate::support::ledger::{action, forge};
use crate::support::{LEVELS, ids, lines, open, query, refused, session, sized, trades};

#[tokio::test]
async fn every_point_of_a_long_history_is_read_from_its_own_window() {
    let past = Past::shared().await;
    let store = past.store().await;
    for level in LEVELS {
        past.check(&open(store.location(), level).await.unwrap(), sized(30, 1_000)).await;
    }
    let table = reader(&store).await;
    let tags = table.tags().await.unwrap().into_iter().map(|tag| (tag.name, tag.total_records));
    assert!(tags.eq(past.tags.iter().map(|(name, (_, ids))| (name.clone(), ids.len() as u64))));
    refused(ids(&table, hour(-1)).await, ErrorKind::NoSuchPoint, "didn't exist");
    refused(ids(&table, Point::Tag("q1".into())).await, ErrorKind::NoSuchPoint, "the nearest are");

    let sql =
        "SELECT count(*) FROM t AS OF EVENT 500 a, t AS OF EVENT 1500 b, t AS OF EVENT 2500 c";
    let product: usize = [500, 1_500, 2_500].map(|event| past.main[event].len()).iter().product();
    assert_eq!(query(&session(&reader(&store).await), sql).await.unwrap(), [product.to_string()]);
    assert_eq!(table.verify_deep().await.unwrap().events, EVENTS);
}

#[tokio::test]
async fn opening_and_reading_any_point_takes_few_requests_and_round_trips() {
    // As many events as there can be lie past the copies.
    let store = with_one_live_segment(3_000).await;
    let anchor = reader(&store).await.anchor().unwrap();
    for (point, id) in [
        (Point::Latest, 2_900),
        (1_234.into(), 1_200),
        (hour(345).into(), 300),
        (Point::Tag("1101".into()), 1_100),
    ] {
        store.count_trips();
        let table = builder(&store, 10_000).anchor(anchor.clone()).open().await.unwrap();
        assert_eq!(ids(&table, point.clone()).await.unwrap(), [id]);
        let (requests, trips) = store.take_trips();
        assert!(requests.len() <= 15 && trips <= 6, "{point}: {trips} trips for {requests:#?}");
    }
    store.count_trips();
    open(store.location(), Verify::Full).await.unwrap();
    assert_eq!(store.take_trips().0.len(), 3_000 + 4);
}

#[tokio::test]
async fn a_key_is_used_once_however_old_it_is_and_however_far_behind_the_handle() {
    let past = Past::shared().await;
    let store = past.store().await;
    let (behind, writer) = (reader(&store).await, reader(&store).await);
    for &event in past.keyed.iter().step_by(9) {
        let repeated = writer.append(keyed_rows(event)).await.unwrap();
        let is_kept = past.main[EVENTS as usize - 1].contains(&(event as i64));
        assert_eq!(
            (repeated.event, repeated.repeat.unwrap().undone_by.is_none()),
            (event, is_kept)
        );
    }
    let (writer, parts) = (reader(&store).await, store.paths("_checkpoints/keys").await);
    for event in EVENTS..4_001 {
        writer.append(Rows::from(trades(0..0)).idempotency_key(long(event))).await.unwrap();
    }
    let now = store.paths("_checkpoints/keys").await;
    let superseded = parts.iter().find(|path| !now.contains(path)).unwrap();

    store.take_reads("_");
    for key in [3_500, 4_000, past.keyed[0]].map(long) {
        let other_rows = Rows::from(trades(7..9)).idempotency_key(key);
        refused(behind.append(other_rows).await, ErrorKind::Conflict, "a key is used only once");
    }
    assert_eq!(behind.append(keyed_rows(4_001)).await.unwrap().event, 4_001);
    assert!(!store.take_reads("_packs").contains_key("_packs/000000002000-000000002999.jsonl"));

    // As a writer leaves it that is killed.
    let (_, bytes) = past.objects.iter().find(|(path, _)| path == superseded).unwrap();
    store.write(superseded, bytes.clone()).await;
    let litter = ExpireOptions::older_than(Duration::MAX).stray_grace(Duration::ZERO);
    behind.expire(litter).await.unwrap();
    assert_eq!(store.paths("_checkpoints/keys").await, now);
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_race_past_a_checkpoint() {
    let store = with_one_live_segment(1_990).await;
    let write = async |writer: i64| {
        let table = builder(&store, 2_000).open().await.unwrap();
        for id in 10 * writer..10 * writer + 6 {
            table.append(keyed_rows(id as u64)).await.unwrap();
        }
    };
    join_all((0..4).map(write)).await;
    let table = reader(&store).await;
    assert_eq!((table.head(), ids(&table, Point::Latest).await.unwrap().len()), (Some(2_013), 25));
    assert_eq!(store.paths("_checkpoints").await[..2], [root(1_000), root(2_000)]);
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn a_missing_or_changed_object_costs_only_time_and_a_commit_makes_it_again() {
    let (past, rng) = (Past::shared().await, &mut StdRng::seed_from_u64(2));
    let store = past.store().await;
    let kinds = [
        &root(1_000),
        &root(3_000),
        "_checkpoints/keys",
        "_checkpoints/tags",
        "_checkpoints/snapshots",
        "_packs/000000001000",
    ];
    for (kind, is_missing) in kinds.into_iter().flat_map(|kind| [(kind, true), (kind, false)]) {
        let objects =
            Vec::from_iter(past.objects.iter().filter(|(path, _)| path.starts_with(kind)));
        for (path, bytes) in &objects {
            match is_missing {
                true => store.remove(path).await,
                false => store.flip(path, rng.random_range(0..bytes.len())).await,
            }
        }
        let table = reader(&store).await;
        if !is_missing {
            let error = refused(table.verify().await, ErrorKind::Integrity, "can be deleted");
            assert_eq!(error.damage()[0].subject, Subject::Pack(objects[0].0.as_str().into()));
        }
        assert_eq!(ids(&table, 1_500).await.unwrap(), past.main[1_500], "{kind}");
        assert_eq!(table.tags().await.unwrap().len(), past.tags.len());
        assert!(table.append(keyed_rows(past.keyed[0])).await.unwrap().repeat.is_some());
        table.append(trades(0..0)).await.unwrap();
        let (mut mended, listed) =
            (0, [store.paths("_checkpoints").await, store.paths("_packs").await].concat());
        for (path, bytes) in objects {
            // A part that nothing asked for stays damaged.
            mended += usize::from(listed.contains(path) && store.read(path).await == *bytes);
            store.write(path, bytes.clone()).await;
        }
        assert!(mended > 0, "{kind}");
    }
    reader(&store).await.verify().await.unwrap();
}

#[tokio::test]
async fn the_change_feed_and_expiry_reach_across_checkpoints() {
    let past = Past::shared().await;
    let store = past.store().await;
    for (after, through) in [(2_000, 2_030), (990, 1_010), (1_500, EVENTS - 1)] {
        let feed = reader(&store).await.changes(after, Some(through)).await.unwrap();
        let mut rows = past.main[after as usize].clone();
        for line in lines(&feed.try_collect::<Vec<_>>().await.unwrap()) {
            let id = line.split(' ').next().unwrap().parse().unwrap();
            if line.contains("insert") { rows.push(id) } else { rows.retain(|&held| held != id) }
        }
        rows.sort_unstable();
        assert_eq!(rows, past.main[through as usize]);
    }

    let store = with_one_live_segment(2_500).await;
    let writer = builder(&store, 2_500).open().await.unwrap();
    for tag in writer.tags().await.unwrap().iter().filter(|tag| tag.event != 1_200) {
        writer.delete_tag(&tag.name).await.unwrap();
    }
    let reclaim = writer.expire(ExpireOptions::older_than(Duration::from_secs(350 * 3_600))).await;
    let reclaim = reclaim.unwrap().reclaimed.event.unwrap().event;
    for passes_checkpoint in [false, true] {
        while passes_checkpoint && writer.head() < Some(3_000) {
            writer.append(trades(0..0)).await.unwrap();
        }
        for (event, nearest) in [(5, 1_200), (1_400, 1_299), (2_050, 2_100)] {
            let table = reader(&store).await;
            let found =
                refused(ids(&table, event).await, ErrorKind::Reclaimed, "").reclaim().unwrap();
            assert_eq!((found.event, found.nearest_readable_event), (reclaim, nearest));
            refused(table.rollback(event).await, ErrorKind::Reclaimed, "");
            refused(table.changes(event, None).await, ErrorKind::Reclaimed, "");
            assert_eq!(ids(&table, nearest).await.unwrap(), [nearest as i64 / 100 * 100]);
        }
    }
}

#[tokio::test]
async fn a_tag_on_no_snapshot_is_damage_and_expiry_makes_lost_parts_again() {
    let store = with_one_live_segment(2_002).await;
    let [part] = &store.paths("_checkpoints/snapshots").await[..] else { panic!() };
    store.remove(part).await;
    reader(&store).await.expire(ExpireOptions::older_than(Duration::MAX)).await.unwrap();
    assert_eq!(store.paths("_checkpoints/snapshots").await, [part.as_str()]);

    forge(&store, 2_001, |body| action(body, "create_tag")["target"] = json!(1_901)).await;
    refused(reader(&store).await.tags().await, ErrorKind::Integrity, "made no snapshot");
}
