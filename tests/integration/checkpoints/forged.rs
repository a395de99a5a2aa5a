//! What someone who can append, or swap objects, gains by a false checkpoint.

use ledgerlake::{AppendableTable, ErrorKind, Point, Result, SigningKey, Verify};
use serde_json::{Value, json};

use super::{EVENTS, Past, builder, reader, root, with_one_live_segment};
use crate::support::clock::hour;
use crate::support::ledger::{action, body, event_path, forge, sha256};
use crate::support::spy::Spy;
use crate::support::{ids, open, query, refused, session, trades};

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
