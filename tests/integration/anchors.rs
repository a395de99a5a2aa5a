//! Anchors, pins and proofs.

use std::fs;
use std::sync::Arc;

use ledgerlake::{
    Anchor, AppendableTable, ErrorKind, Mismatch, Proof, ScanOptions, SigningKey, Subject,
    TableBuilder,
};

use crate::support::ledger::{contents, event_path, rewrite};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{LEVELS, new_table, refused, table_of, trades};

/// Ways to change a ledger of five events that leave it self-consistent.
const ATTACKS: [(&str, Mismatch, &str); 5] = [
    ("cut", Mismatch::CutOff, "cut off: it ends at event 3"),
    ("wipe", Mismatch::CutOff, "cut off: there is none here"),
    ("fork", Mismatch::Forked, "forked"),
    ("rewrite", Mismatch::Forked, "forked"),
    ("replace", Mismatch::AnotherTable, "another table"),
];

async fn attack(store: &Arc<Spy>, how: &str) {
    let (kept, added) = match how {
        "cut" => (4, 0),
        "wipe" => (0, 0),
        "fork" => (3, 4),
        "replace" => (0, 6),
        _ => return rewrite(store, 0, |_, body| body["message"] = "rewritten".into()).await,
    };
    for number in kept..5 {
        store.remove(&event_path(number)).await;
    }
    for path in store.paths("data").await.iter().filter(|_| kept == 0) {
        store.remove(path).await;
    }
    table_of(store.location(), added).await;
}

async fn assert_refused(builder: TableBuilder, mismatch: Mismatch, words: &str) {
    let mut refusals = vec![builder.clone().verify().await.map(drop)];
    for level in LEVELS {
        refusals.push(builder.clone().verification(level).open_or_new().await.map(drop));
    }
    for refusal in refusals {
        let error = refused(refusal, ErrorKind::Integrity, words);
        assert_eq!(error.damage()[0].subject, Subject::Ledger(mismatch));
    }
}

#[tokio::test]
async fn a_self_consistent_change_is_refused_against_an_anchor_or_a_pin() {
    for (how, mismatch, words) in ATTACKS {
        let (store, folder) = (Spy::new(), tempfile::tempdir().unwrap());
        let (builder, pin) =
            (AppendableTable::builder(store.location()), folder.path().join("pin"));
        let anchor = table_of(store.location(), 5).await.anchor().unwrap();
        builder.clone().pin(&pin).open().await.unwrap();
        attack(&store, how).await;
        assert_eq!(builder.clone().verify().await.is_ok(), how != "wipe", "{how}");
        assert_refused(builder.clone().anchor(anchor.clone()), mismatch, words).await;
        assert_refused(builder.clone().pin(&pin), mismatch, words).await;
        assert_eq!(fs::read_to_string(&pin).unwrap(), anchor.to_string());
        let checked = new_table(store.location()).await.check_anchor(&anchor).await;
        refused(checked, ErrorKind::Integrity, words);
    }
}

#[tokio::test]
async fn verify_and_the_stats_say_how_far_the_history_is_anchored() {
    let place = anywhere();
    let (writer, builder) = (table_of(&place, 1).await, AppendableTable::builder(&place));
    let mut anchors = vec![writer.anchor().unwrap()];
    for id in 3..30 {
        writer.append(trades(id..id + 1)).await.unwrap();
        anchors.push(writer.anchor().unwrap());
    }
    for level in LEVELS {
        for given in [&[][..], &[0], &[26, 7], &[27]] {
            let anchored = |builder: TableBuilder, &at: &usize| builder.anchor(anchors[at].clone());
            let builder = given.iter().fold(builder.clone().verification(level), anchored);
            let (table, expected) =
                (builder.open().await.unwrap(), given.first().map(|&at| at as u64));
            assert_eq!(table.verify().await.unwrap().anchored_through, expected);
            let scan = table.scan_as_of(3, ScanOptions::new()).await.unwrap();
            assert_eq!(scan.stats().anchored_through, expected);
        }
    }
}

#[tokio::test]
async fn verify_lists_a_broken_chain_without_blaming_the_anchor() {
    let store = Spy::new();
    let anchor = table_of(store.location(), 5).await.anchor().unwrap();
    store.flip(&event_path(2), 20).await;
    let verified = AppendableTable::builder(store.location()).anchor(anchor).verify().await;
    assert_eq!(refused(verified, ErrorKind::Integrity, "event 2").damage().len(), 1);
}

#[tokio::test]
async fn a_pin_follows_commits_reloads_and_verification() {
    let (place, folder) = (anywhere(), tempfile::tempdir().unwrap());
    let pin = folder.path().join("pins/trades");
    let pinned = || fs::read_to_string(&pin).unwrap().parse::<Anchor>().unwrap().last_event();
    let builder = AppendableTable::builder(&place).pin(&pin);
    let table = builder.clone().open_or_new().await.unwrap();
    assert!(!pin.exists());
    table.append(trades(0..1)).await.unwrap();
    assert_eq!(pinned(), 0);
    let other = table_of(&place, 2).await;
    table.reload().await.unwrap();
    assert_eq!(pinned(), 2);
    other.append(trades(0..1)).await.unwrap();
    assert_eq!(builder.clone().verify().await.unwrap().anchored_through, Some(2));
    assert_eq!(pinned(), 3);
    fs::write(&pin, "").unwrap();
    refused(builder.open().await, ErrorKind::BadInput, "trades: that isn't an anchor: it is empty");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shared_pin_never_moves_back() {
    let (place, folder) = (anywhere(), tempfile::tempdir().unwrap());
    let pin = folder.path().join("pin");
    let writers = (0..6).map(|_| {
        let (builder, pin) = (AppendableTable::builder(&place).pin(&pin), pin.clone());
        tokio::spawn(async move {
            let table = builder.open_or_new().await.unwrap();
            for _ in 0..10 {
                let event = table.append(trades(0..0)).await.unwrap().event;
                let pinned: Anchor = fs::read_to_string(&pin).unwrap().parse().unwrap();
                assert!(pinned.last_event() >= event);
            }
        })
    });
    futures::future::try_join_all(writers).await.unwrap();
    let newest = new_table(&place).await.anchor().unwrap();
    assert_eq!((fs::read_to_string(&pin).unwrap(), newest.last_event()), (newest.to_string(), 59));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[tokio::test]
async fn a_pin_that_a_fork_has_moved_ahead_refuses_the_other_side() {
    let (store, fork, folder) = (Spy::new(), Spy::new(), tempfile::tempdir().unwrap());
    let pinned = |store: &Arc<Spy>| {
        AppendableTable::builder(store.location()).pin(folder.path().join("pin"))
    };
    table_of(store.location(), 1).await;
    for (path, bytes) in contents(&store).await {
        fork.write(&path, bytes).await;
    }
    let table = pinned(&store).open().await.unwrap();
    table_of(fork.location(), 2).await;
    // The pin moves after the opening has read it.
    let (opened, moved) = store.race("get", pinned(&store).open(), pinned(&fork).open()).await;
    moved.unwrap();
    refused(opened, ErrorKind::Integrity, "cut off");
    refused(table.append(trades(0..1)).await, ErrorKind::Integrity, "cut off");
    assert_eq!(store.paths("_ledger").await.len() + store.paths("data").await.len(), 2);
}

#[tokio::test]
async fn an_anchor_survives_the_mail_and_other_tools() {
    let key = SigningKey::generate("ops").unwrap();
    let anchor = table_of(anywhere(), 3).await.anchor().unwrap().signed(&key);
    let (text, trusted) = (anchor.to_string(), [key.public_key().clone()]);
    let crlf = text.replace('\n', "\r\n");
    for spelling in
        [&crlf, &text.replace('\n', " \n"), text.trim_end(), &format!("\u{feff}{crlf}\r\n")]
    {
        assert_eq!(spelling.parse::<Anchor>().unwrap(), anchor);
    }
    let cosigned = format!("{text}\u{2014} witness.example AAAAAAAAAAA=\n");
    assert_eq!(cosigned.parse::<Anchor>().unwrap().to_string(), cosigned);
    assert_eq!(cosigned.parse::<Anchor>().unwrap().check_signed(&trusted).unwrap().name(), "ops");
    for (from, to, words) in [
        ("\n3\n", "\n03\n", "second line"),
        ("\n3\n", "\n0\n", "second line"),
        ("ledgerlake/", "example.com/", "first line"),
        ("\u{2014}", "-", "isn't a signature"),
        ("ops", "o\u{1b}ps", "control character"),
        ("ops", &"o".repeat(1 << 20), "past the limit"),
    ] {
        refused(text.replace(from, to).parse::<Anchor>(), ErrorKind::BadInput, words);
    }
}

/// The text with each bit in turn flipped, where that leaves text.
fn flips(text: &str) -> impl Iterator<Item = String> {
    (0..text.trim_end().len() * 8).filter_map(|bit| {
        let mut bytes = text.as_bytes().to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        String::from_utf8(bytes).ok()
    })
}

#[tokio::test]
async fn proofs_hold_offline_and_no_bit_of_them_can_change() {
    let (key, place) = (SigningKey::generate("ops").unwrap(), anywhere());
    let (table, trusted) = (table_of(&place, 3).await, [key.public_key().clone()]);
    let older = table.anchor().unwrap();
    table_of(&place, 4).await;
    table.reload().await.unwrap();
    let (newer, hash) = (table.anchor().unwrap().signed(&key), table.log().await.unwrap()[4].hash);
    let holds_event =
        |proof: &Proof| proof.event_hash().is_some_and(|hash| proof.check_event(hash).is_ok());
    let extends = |proof: &Proof| proof.check_extends(&older).is_ok();
    let (of_event, of_older) = (
        table.prove_event(4, &newer).await.unwrap(),
        table.prove_extension(&older, &newer).await.unwrap(),
    );
    assert_eq!((of_event.event_hash(), of_event.check_event(hash).unwrap()), (Some(hash), 4));
    for (proof, holds) in
        [(&of_event, &holds_event as &dyn Fn(&Proof) -> bool), (&of_older, &extends)]
    {
        let passes = |text: &str| {
            let parsed = text.parse::<Proof>();
            parsed.is_ok_and(|proof| holds(&proof) && proof.anchor().check_signed(&trusted).is_ok())
        };
        assert!(passes(&proof.to_string()));
        assert_eq!(flips(&proof.to_string()).find(|changed| passes(changed)), None);
    }
    refused(
        of_event.check_event(table.log().await.unwrap()[3].hash),
        ErrorKind::Integrity,
        "doesn't show",
    );
    refused(of_event.check_leads_to(&older), ErrorKind::Integrity, "through event 6, not 2");
    refused(table.prove_event(3, &older).await, ErrorKind::NoSuchPoint, "ends at event 2");
    refused(table.prove_extension(&newer, &older).await, ErrorKind::BadInput, "can't extend");
    let foreign = table_of(anywhere(), 3).await.anchor().unwrap();
    refused(of_older.check_extends(&foreign), ErrorKind::Integrity, "another table");
    refused(table.prove_event(0, &foreign).await, ErrorKind::Integrity, "another table");
}
