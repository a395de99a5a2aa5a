//! Checkpoints make opening cheap at any age, and can never change an anchored answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::join_all;
use ledgerlake::chrono::TimeDelta;
use ledgerlake::{
    Anchor, AppendableTable, ErrorKind, ExpireOptions, Point, Result, Rows, SigningKey, Subject,
    TableBuilder, Verify,
};
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::clock::{Clock, hour};
use crate::support::ledger::{action, body, contents, event_path, forge, sha256};
use crate::support::spy::Spy;
use crate::support::{LEVELS, ids, lines, open, query, refused, session, sized, trades};

const EVENTS: u64 = 3_004;

fn root(event: u64) -> String {
    format!("_checkpoints/{event:012}.json")
}

/// Long enough to fill several nodes of an index.
fn long(name: impl std::fmt::Display) -> String {
    format!("{name:_<200}")
}

/// A long random history, and what it must answer. Event n is from hour n.
struct Past {
    objects: Vec<(String, Vec<u8>)>,
    /// The ids on `main` after each event.
    main: Vec<Vec<i64>>,
    /// Each with the event that gave it, and its ids.
    tags: BTreeMap<String, (u64, Vec<i64>)>,
    /// Through each event.
    anchors: Vec<Anchor>,
    /// The events that appended under their number as a key.
    keyed: Vec<u64>,
}

fn builder(store: &Arc<Spy>, hours: u64) -> TableBuilder {
    Clock::at(hour(hours as i64)).builder(store.location()).verification(Verify::OnRead)
}

async fn reader(store: &Arc<Spy>) -> AppendableTable {
    builder(store, 10_000).open().await.unwrap()
}

fn keyed_rows(event: u64) -> Rows {
    Rows::from(trades(event as i64..event as i64 + 1)).idempotency_key(long(event))
}

impl Past {
    async fn shared() -> &'static Self {
        static PAST: OnceCell<Past> = OnceCell::const_new();
        PAST.get_or_init(Self::make).await
    }

    /// Most events add nothing, so that it is quick to make. Those near a checkpoint all do something.
    async fn make() -> Self {
        let (store, clock, rng) =
            (Spy::in_memory(), Clock::at(hour(0)), &mut StdRng::seed_from_u64(0));
        let builder = clock.builder(store.location()).verification(Verify::OnRead);
        let mut table = builder.clone().open_or_new().await.unwrap();
        let mut past = Self {
            objects: Vec::new(),
            main: Vec::new(),
            tags: BTreeMap::new(),
            anchors: Vec::new(),
            keyed: Vec::new(),
        };
        let mut branch: Option<Vec<i64>> = None;
        for event in 0..EVENTS {
            clock.set(hour(event as i64));
            if event % 1_000 == 990 || event % 1_000 == 500 {
                table = builder.clone().open().await.unwrap();
            }
            let (mut main, id) = (past.main.last().cloned().unwrap_or_default(), event as i64);
            let (target, is_busy) =
                (rng.random_range(0..event.max(1)), (event + 10) % 1_000 < 20 || event % 40 == 0);
            match if event > 0 && is_busy {
                rng.random_range(0..8)
            } else {
                rng.random_range(7..12)
            } {
                _ if event == 0 => {
                    table.append(trades(0..1)).await.unwrap();
                    main.push(0);
                }
                0 => {
                    table.rollback(target).await.unwrap();
                    main.clone_from(&past.main[target as usize]);
                }
                1 if !main.is_empty() => {
                    table.delete(format!("id = {}", main.remove(0))).await.unwrap();
                }
                2 | 3 => match branch.take() {
                    None => {
                        table
                            .create_branch(&long(event).replace('_', ""), Point::Latest)
                            .await
                            .unwrap();
                        branch = Some(main.clone());
                    }
                    Some(_) => {
                        let name = table.branches().remove(0).name;
                        table.delete_branch(&name).await.unwrap();
                    }
                },
                4..7 => {
                    table.append(keyed_rows(event)).await.unwrap();
                    past.keyed.push(event);
                    main.push(id);
                }
                7 if target + 3 >= event || is_busy || past.main[target as usize] == main => {
                    let target = if is_busy { target } else { event - 1 };
                    table.create_tag(&long(event), target).await.unwrap();
                    past.tags.insert(long(event), (event, past.main[target as usize].clone()));
                }
                7 | 8 => {
                    table.create_tag(&long(event), Point::Latest).await.unwrap();
                    past.tags.insert(long(event), (event, main.clone()));
                }
                _ => {
                    _ = table
                        .append(Rows::from(trades(0..0)).idempotency_key(long(event)))
                        .await
                        .unwrap()
                }
            }
            assert_eq!(table.head(), Some(event));
            past.main.push(main);
            past.anchors.push(table.anchor().unwrap());
        }
        past.objects = contents(&store).await;
        past
    }

    async fn store(&self) -> Arc<Spy> {
        let store = Spy::in_memory();
        for (path, bytes) in &self.objects {
            store.write(path, bytes.clone()).await;
        }
        store
    }

    /// Points around each checkpoint, and some others, with their ids.
    fn points(&self, random: usize) -> Vec<(Point, &Vec<i64>)> {
        let rng = &mut StdRng::seed_from_u64(1);
        let events = [0, 999, 1_000, 1_999, 2_000, 2_999, 3_000, EVENTS - 1];
        let events = events.into_iter().chain((0..EVENTS).choose_multiple(rng, random));
        let mut points = Vec::new();
        for event in events {
            let (time, ids) = (hour(event as i64), &self.main[event as usize]);
            let until = time + TimeDelta::hours(1) - TimeDelta::nanoseconds(1);
            points
                .extend([Point::Event(event), time.into(), until.into()].map(|point| (point, ids)));
        }
        let tags = self.tags.iter().choose_multiple(rng, 3 + random);
        points.extend(tags.into_iter().map(|(name, (_, ids))| (Point::Tag(name.clone()), ids)));
        points
    }

    async fn check(&self, table: &AppendableTable, random: usize) {
        for (point, expected) in self.points(random) {
            assert_eq!(&ids(table, point.clone()).await.unwrap(), expected, "{point}");
        }
    }
}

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

/// Each event replaces the one row, or is a tag, or adds nothing. In each window, a branch starts in the one before.
async fn with_one_live_segment(events: u64) -> Arc<Spy> {
    let (store, clock) = (Spy::in_memory(), Clock::at(hour(0)));
    let table = clock.builder(store.location()).open_or_new().await.unwrap();
    for event in 0..events {
        clock.set(hour(event as i64));
        match event % 100 {
            0 => {
                _ = table
                    .replace_where("true", trades(event as i64..event as i64 + 1))
                    .await
                    .unwrap()
            }
            1 => _ = table.create_tag(&event.to_string(), Point::Latest).await.unwrap(),
            2 if event % 1_000 == 602 => {
                _ = table.create_branch("old", event.saturating_sub(1_000)).await.unwrap()
            }
            3 if event % 1_000 == 603 => _ = table.delete_branch("old").await.unwrap(),
            _ => _ = table.append(trades(0..0)).await.unwrap(),
        }
    }
    store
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

/// Makes `event`, which is the newest, name a checkpoint that says something else.
async fn forge_checkpoint(store: &Spy, event: u64, lie: impl FnOnce(&mut Value)) {
    let mut state: Value = serde_json::from_slice(&store.read(&root(event)).await).unwrap();
    lie(&mut state);
    store.write(&root(event), state.to_string()).await;
    forge(store, event, |body| body["checkpoint"] = sha256(state.to_string().as_bytes()).into())
        .await;
    store.remove("_packs/recent.jsonl").await;
}

#[tokio::test]
async fn a_forged_checkpoint_changes_no_anchored_answer_and_full_names_it() {
    let past = Past::shared().await;
    let (tag, (given, tagged)) =
        past.tags.iter().rfind(|(_, (given, _))| (2_990..3_000).contains(given)).unwrap();
    let (given, first_snapshot) = (*given, 0);
    let lies: [&dyn Fn(&mut Value); 5] = [
        &|state| {
            let head = &mut state["branches"]["main"]["head"];
            (head["rows"], head["listing"]["segments"]["inline"]["entries"]) =
                (json!(0), json!([]));
        },
        &|state| {
            state["tags"] =
                json!({"entries": {tag: {"given": [given, first_snapshot]}}, "children": {}})
        },
        &|state| state["timeline"][1]["last_time"] = "1970-01-01T00:00:00.000000Z".into(),
        &|state| state["timeline"][0]["last_time"] = "2099-01-01T00:00:00.000000Z".into(),
        &|state| state["timeline"][2]["events"]["roots"][0] = sha256(b"").into(),
    ];
    let store = past.store().await;
    for event in 3_001..EVENTS {
        store.remove(&event_path(event)).await;
    }
    let true_root = store.read(&root(3_000)).await;
    for (number, lie) in lies.into_iter().enumerate() {
        store.write(&root(3_000), true_root.clone()).await;
        store.write("_packs/recent.jsonl", "").await;
        forge_checkpoint(&store, 3_000, lie).await;
        let points = [
            (Point::Event(2_999), &past.main[2_999]),
            (hour(2_999).into(), &past.main[2_999]),
            (hour(1_500).into(), &past.main[1_500]),
            (Point::Tag(tag.clone()), tagged),
        ];
        let mut answered = 0;
        for (point, expected) in points {
            let read = async {
                ids(
                    &builder(&store, 10_000).anchor(past.anchors[2_999].clone()).open().await?,
                    point.clone(),
                )
                .await
            };
            match read.await {
                Ok(found) => {
                    assert_eq!(&found, expected, "lie {number}, {point}");
                    answered += 1;
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Integrity, "lie {number}, {point}: {error}")
                }
            }
        }
        assert_eq!(answered, [4, 3, 4, 4, 3][number], "lie {number}");
    }
    let words = "event 3000 names a checkpoint that isn't the table's state";
    refused(open(store.location(), Verify::Full).await, ErrorKind::Integrity, words);
    refused(builder(&store, 0).verify().await, ErrorKind::Integrity, words);
}

#[tokio::test]
async fn an_old_window_that_was_swapped_whole_is_not_believed() {
    let (store, other) = (with_one_live_segment(2_001).await, with_one_live_segment(2_001).await);
    let expected = reader(&store).await.resolve(1_500).await.unwrap();
    for path in [&root(1_000), "_packs/000000001000-000000001999.jsonl"] {
        store.write(path, other.read(path).await).await;
    }
    assert_eq!(reader(&store).await.resolve(1_500).await.unwrap(), expected);
}

#[tokio::test]
async fn a_checkpoint_gives_nobody_the_right_to_write() {
    let (store, [first, second]) =
        (Spy::in_memory(), ["first", "second"].map(|it| SigningKey::generate(it).unwrap()));
    let signed_by = async |key: &SigningKey| {
        builder(&store, 0).sign_key(key.clone()).open_or_new().await.unwrap()
    };
    let founder = signed_by(&first).await;
    founder.append(trades(0..1)).await.unwrap();
    founder.set_keys([second.public_key().clone()]).await.unwrap();
    let (anchor, heir) = (founder.anchor().unwrap(), signed_by(&second).await);
    while heir.head() < Some(1_000) {
        heir.append(trades(0..0)).await.unwrap();
    }
    let readers = async || -> [Result<AppendableTable>; 2] {
        let (trusting, anchored) = (
            builder(&store, 0).trust_key(first.public_key().clone()),
            builder(&store, 0).anchor(anchor.clone()),
        );
        [trusting.open().await, anchored.open().await]
    };
    assert!(readers().await.iter().all(|table| table.as_ref().unwrap().head() == Some(1_000)));

    forge(&store, 1_000, |body| {
        body.as_object_mut().unwrap().remove("signer");
        *action(body, "add") = json!([]);
    })
    .await;
    assert!(body(&store, 1_000).await.get("signer").is_none());
    for set_by in [json!(1), json!(999), json!(null)] {
        store.write("_packs/recent.jsonl", "").await;
        let lie = |state: &mut Value| {
            (state["table"]["keys"], state["table"]["keys_set_by"]) = (json!([]), set_by)
        };
        forge_checkpoint(&store, 1_000, lie).await;
        for table in readers().await {
            refused(table, ErrorKind::Integrity, "event 1000");
        }
    }
}

#[tokio::test]
async fn a_forged_head_is_not_taken_for_the_snapshot_that_it_claims_to_be() {
    let store = with_one_live_segment(1_000).await;
    let anchor = reader(&store).await.anchor().unwrap();
    reader(&store).await.create_tag("new", Point::Latest).await.unwrap();
    forge_checkpoint(&store, 1_000, |state| {
        let head = &mut state["branches"]["main"]["head"];
        (head["rows"], head["listing"]["segments"]["inline"]["entries"]) = (json!(0), json!([]));
        state["branches"]["twin"] = state["branches"]["main"].clone();
    })
    .await;
    let table = builder(&store, 0).anchor(anchor).open().await.unwrap();
    assert!(ids(&table, Point::Latest).await.unwrap().is_empty());
    assert_eq!(ids(&table, 999).await.unwrap(), [900]);
    let both = "SELECT id FROM t AS OF BRANCH 'twin' UNION ALL SELECT id FROM t AS OF EVENT 999";
    assert_eq!(query(&session(&table), both).await.unwrap(), ["900"]);
}

#[tokio::test]
async fn a_pin_moves_past_a_checkpoint_only_if_that_follows_from_the_pinned_events() {
    let (store, folder) = (with_one_live_segment(990).await, tempfile::tempdir().unwrap());
    let pinned = async |name| builder(&store, 0).pin(folder.path().join(name)).open().await;
    let (writer, _, _) = (reader(&store).await, pinned("a").await, pinned("b").await);
    while writer.head() < Some(1_000) {
        writer.append(trades(0..0)).await.unwrap();
    }
    store.take_reads("_");
    pinned("a").await.unwrap();
    assert!(store.take_reads("_ledger").len() < 6);
    forge_checkpoint(&store, 1_000, |state| state["tags"]["entries"]["101"]["given"][1] = json!(0))
        .await;
    for _ in 0..2 {
        refused(pinned("b").await, ErrorKind::Integrity, "isn't the table's state");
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
