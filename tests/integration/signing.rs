//! Signed tables.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::Signer;
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Location, Mismatch, PublicKey,
    Result, Rows, SchemaChange, SigningKey, Subject, TableBuilder, Verify,
};

use crate::support::ledger::{
    FROM_EVENT_0, body, body_text, contents, event_path, rewrite, sealed, segment_path, sha256,
};
use crate::support::spy::Spy;
use crate::support::{LEVELS, ids, query, refused, session, table_of, trades, up_to};

fn keys<const N: usize>(names: [&str; N]) -> [SigningKey; N] {
    names.map(|name| SigningKey::generate(name).unwrap())
}

fn public<const N: usize>(keys: [&SigningKey; N]) -> [PublicKey; N] {
    keys.map(|key| key.public_key().clone())
}

fn builder(store: &Arc<Spy>) -> TableBuilder {
    AppendableTable::builder(store.location())
}

async fn writer(store: &Arc<Spy>, key: &SigningKey) -> AppendableTable {
    builder(store).sign_key(key.clone()).open_or_new().await.unwrap()
}

async fn signed_table(key: &SigningKey, appends: i64) -> (Arc<Spy>, AppendableTable) {
    let store = Spy::new();
    let table = writer(&store, key).await;
    for id in 0..appends {
        table.append(trades(id..id + 1)).await.unwrap();
    }
    (store, table)
}

/// An event signed by `docs/format.md`, without the library.
fn signed(body: &str, key: &SigningKey, domain: &[u8]) -> String {
    let seed = BASE64_STANDARD.decode(key.reveal().splitn(5, '+').last().unwrap()).unwrap();
    let key = ed25519_dalek::SigningKey::from_bytes(seed[1..].try_into().unwrap());
    let hash = sha256(format!("{body}\n").as_bytes());
    let signature = key.sign(&[domain, &hex::decode(&hash).unwrap()].concat());
    let signature = hex::encode(signature.to_bytes());
    format!("{body}\n{{\"sha256\":\"{hash}\",\"ed25519\":\"{signature}\"}}\n")
}

const DOMAIN: &[u8] = b"ledgerlake event v1\0";

async fn assert_refused(builder: TableBuilder, words: &str) {
    refused(builder.clone().verify().await, ErrorKind::Integrity, words);
    for level in LEVELS {
        refused(builder.clone().verification(level).open().await, ErrorKind::Integrity, words);
    }
}

#[tokio::test]
async fn a_writer_without_a_listed_key_is_refused_before_it_writes() {
    let [ops, stranger] = keys(["ops", "stranger"]);
    let (store, _) = signed_table(&ops, 3).await;
    let before = contents(&store).await;
    let unsigned = builder(&store).open().await.unwrap();
    for (table, words) in [
        (unsigned, "it must be signed, by one of the keys ops+"),
        (writer(&store, &stranger).await, "isn't one of those that may write: ops+"),
    ] {
        let never_read = futures::stream::once(async { panic!("the rows were read") });
        let rows = Rows::from_stream::<ledgerlake::Error>(trades(0..0).schema(), never_read);
        let outcomes: [Result<()>; 7] = [
            table.append(rows).await.map(drop),
            table.compact(CompactOptions::new()).await.map(drop),
            table.expire(ExpireOptions::older_than(Duration::ZERO)).await.map(drop),
            table.rollback(0).await.map(drop),
            table.create_tag("t", 0).await.map(drop),
            table.set_keys(public([&stranger])).await.map(drop),
            query(&session(&table), "INSERT INTO t VALUES (1, 'A', 1)").await.map(drop),
        ];
        outcomes.into_iter().for_each(|outcome| drop(refused(outcome, ErrorKind::BadInput, words)));
        assert_eq!(ids(&table, 2).await.unwrap(), up_to(3));
    }
    assert_eq!(contents(&store).await, before);
}

#[tokio::test]
async fn a_stripped_or_foreign_signature_is_an_integrity_error() {
    let [ops, stranger] = keys(["ops", "stranger"]);
    let (store, seen) = signed_table(&ops, 3).await;
    for number in 0..3 {
        let (path, text) = (event_path(number), body_text(&store, number).await);
        let original = store.read(&path).await;
        assert_eq!(signed(&text, &ops, DOMAIN).as_bytes(), original);
        for (forged, words) in [
            (sealed(&text), "has lost its signature"),
            (signed(&text, &stranger, DOMAIN), "that its signer, ops, didn't make"),
            (signed(&text, &ops, b""), "that its signer, ops, didn't make"),
        ] {
            store.write(&path, forged).await;
            assert_refused(builder(&store), words).await;
            refused(seen.segments_as_of(0).await, ErrorKind::Integrity, words);
        }
        store.write(&path, original).await;
    }
    let mut newest = body(&store, 2).await;
    newest["signer"] = stranger.public_key().to_string().into();
    store.write(&event_path(2), signed(&newest.to_string(), &stranger, DOMAIN)).await;
    assert_refused(builder(&store), "event 2 breaks a rule: the key stranger+").await;
    newest.as_object_mut().unwrap().remove("signer");
    store.write(&event_path(2), sealed(&newest.to_string())).await;
    assert_refused(builder(&store), "event 2 breaks a rule: it must be signed").await;
    store.write(&event_path(2), signed(&newest.to_string(), &ops, DOMAIN)).await;
    assert_refused(builder(&store), "names no signer").await;
}

#[tokio::test]
async fn no_byte_of_a_signed_seal_can_change() {
    let (store, _) = signed_table(&keys(["ops"])[0], 1).await;
    let path = event_path(0);
    for at in body_text(&store, 0).await.len()..store.read(&path).await.len() {
        store.flip(&path, at).await;
        refused(builder(&store).open().await, ErrorKind::Integrity, "event 0");
        store.flip(&path, at).await;
    }
}

#[tokio::test]
async fn keys_rotate_and_a_reader_follows_them_from_the_one_that_it_knows() {
    let [first, second, third] = keys(["first", "second", "third"]);
    let (store, old) = signed_table(&first, 1).await;
    let trusting = |key: &SigningKey| builder(&store).trust_key(key.public_key().clone());
    let stale = writer(&store, &first).await;
    old.set_keys(public([&second, &third])).await.unwrap();
    refused(stale.append(trades(1..2)).await, ErrorKind::BadInput, "the key first+");
    assert_eq!(store.paths("data").await.len(), 1);
    assert_refused(trusting(&second), "it lists one, but that has signed no event").await;

    let (new, rival) = (writer(&store, &second).await, writer(&store, &third).await);
    new.set_keys(public([&third, &second, &first])).await.unwrap();
    refused(rival.set_keys(public([&third])).await, ErrorKind::Conflict, "set_keys");
    rival.append(trades(1..2)).await.unwrap();
    for key in [&first, &second, &third] {
        let table = trusting(key).open().await.unwrap();
        let signers: Vec<_> =
            table.log().await.unwrap().into_iter().filter_map(|event| event.signer).collect();
        assert_eq!(signers, public([&first, &first, &second, &third]));
        assert_eq!(table.keys(), public([&third, &second, &first]));
    }
    refused(rival.set_keys([]).await, ErrorKind::BadInput, "at least one key");
    refused(rival.set_keys(public([&third, &third])).await, ErrorKind::BadInput, "listed twice");
}

#[tokio::test]
async fn a_table_can_be_signed_later_but_only_by_asking() {
    let ([ops, other], store) = (keys(["ops", "other"]), Spy::new());
    table_of(store.location(), 2).await;
    let table = writer(&store, &ops).await;
    refused(table.append(trades(0..1)).await, ErrorKind::BadInput, "the table isn't signed");
    refused(table.set_keys(public([&other])).await, ErrorKind::BadInput, "must include its signer");
    table.set_keys(public([&ops])).await.unwrap();
    table.alter([SchemaChange::drop("sym")]).await.unwrap();
    table.append(Rows::from(trades(0..1)).add_columns(true)).await.unwrap();
    let verified = builder(&store).trust_key(ops.public_key().clone()).verify().await.unwrap();
    assert_eq!((verified.events, verified.signed_events), (5, 3));
}

#[tokio::test]
async fn a_trusted_key_refuses_a_ledger_that_was_made_again_without_it() {
    let [ops, thief] = keys(["ops", "thief"]);
    let (store, _) = signed_table(&ops, 3).await;
    let trusting = |store| builder(store).trust_key(ops.public_key().clone());
    rewrite(&store, 0, |_, body| {
        body.as_object_mut().unwrap().remove("signer");
        body["actions"].as_array_mut().unwrap().retain(|action| action.get("set_keys").is_none());
    })
    .await;
    builder(&store).verify().await.unwrap();
    assert_refused(trusting(&store), "no event is signed at all").await;
    writer(&store, &thief).await.set_keys(public([&thief, &ops])).await.unwrap();
    assert_refused(trusting(&store), "it lists one, but that has signed no event").await;

    // The table appears only after the handle was opened.
    let empty = Spy::new();
    let early = trusting(&empty).sign_key(thief.clone()).open_or_new().await.unwrap();
    refused(early.append(trades(0..1)).await, ErrorKind::BadInput, "by a trusted key");
    writer(&empty, &thief).await.append(trades(0..1)).await.unwrap();
    let error = refused(early.reload().await, ErrorKind::Integrity, "its keys are thief+");
    assert_eq!(error.damage()[0].subject, Subject::Ledger(Mismatch::Untrusted));
    refused(early.append(trades(0..1)).await, ErrorKind::Integrity, "its keys are thief+");
    assert_eq!(early.head(), None);
}

#[tokio::test]
async fn a_signed_anchor_needs_a_key_that_the_reader_can_place() {
    let [ops, next, stranger] = keys(["ops", "next", "stranger"]);
    let (store, table) = signed_table(&ops, 2).await;
    table.set_keys(public([&next])).await.unwrap();
    let plain = builder(&store).open().await.unwrap().anchor().unwrap();
    let open = |anchor| builder(&store).trust_key(ops.public_key().clone()).anchor(anchor).open();
    for anchor in [plain.clone(), table.anchor().unwrap(), plain.clone().signed(&next)] {
        open(anchor).await.unwrap();
    }
    refused(
        open(plain.signed(&stranger)).await,
        ErrorKind::Integrity,
        "anchor isn't signed by a trusted",
    );
    let later = writer(&store, &next).await;
    later.append(trades(2..3)).await.unwrap();
    let by_removed = builder(&store).open().await.unwrap().anchor().unwrap().signed(&ops);
    let trusting = builder(&store).trust_key(next.public_key().clone());
    refused(trusting.anchor(by_removed).open().await, ErrorKind::Integrity, "anchor isn't signed");
    let edited = table.anchor().unwrap().to_string().replace("\n3\n", "\n2\n");
    refused(open(edited.parse().unwrap()).await, ErrorKind::Integrity, "changed since the key ops");
}

/// A listed key passes an event off as another's, and hides it in a pack under one of its own.
#[tokio::test]
async fn packs_hide_no_forged_signer() {
    let [honest, rogue] = keys(["honest", "rogue"]);
    let (store, table) = signed_table(&honest, 1).await;
    table.set_keys(public([&honest, &rogue])).await.unwrap();
    let table = writer(&store, &rogue).await;
    for _ in 2..27 {
        table.append(trades(0..0)).await.unwrap();
    }
    let on_read = builder(&store).verification(Verify::OnRead);
    store.take_reads("_ledger");
    on_read.clone().open().await.unwrap();
    assert_eq!(store.take_reads("_ledger").len(), 3);

    rewrite(&store, 2, |number, body| {
        if number == 10 {
            body["signer"] = honest.public_key().to_string().into();
        }
    })
    .await;
    let mut pack =
        [FROM_EVENT_0.into(), store.read(&event_path(0)).await, store.read(&event_path(1)).await]
            .concat();
    for number in 2..27 {
        let stored = signed(&body_text(&store, number).await, &rogue, DOMAIN);
        pack.extend(stored.bytes().filter(|_| number < 25));
        store.write(&event_path(number), stored).await;
    }
    store.write(&store.paths("_packs").await[0], pack).await;
    assert_refused(on_read, "event 10 has a signature that its signer, honest, didn't make").await;
}

#[tokio::test]
async fn a_bad_signature_in_a_pack_is_listed_and_never_salvaged() {
    let [ops] = keys(["ops"]);
    let (store, _) = signed_table(&ops, 26).await;
    let (path, own) = (store.paths("_packs").await.remove(0), store.read(&event_path(3)).await);
    let forged = signed(&body_text(&store, 3).await, &ops, b"");
    let pack = String::from_utf8(store.read(&path).await).unwrap();
    store.write(&path, pack.replace(str::from_utf8(&own).unwrap(), &forged)).await;
    refused(builder(&store).verify().await, ErrorKind::Integrity, "its event 3 isn't the ledger's");
    let table = builder(&store).verification(Verify::OnRead).open().await.unwrap();
    assert_eq!(table.segments_as_of(25).await.unwrap().len(), 26);
    store.remove(&event_path(3)).await;
    let saved = builder(&store).sign_key(ops).salvage(Location::memory()).await.unwrap();
    assert_eq!(saved.events_kept, 3);
}

#[tokio::test]
async fn a_salvage_needs_a_key_only_to_record_a_loss() {
    let [ops] = keys(["ops"]);
    let (store, table) = signed_table(&ops, 3).await;
    let trusting = builder(&store).trust_key(ops.public_key().clone());
    trusting.clone().anchor(table.anchor().unwrap()).salvage(Location::memory()).await.unwrap();
    store.remove(&segment_path(&store, 1).await).await;
    let copy = Spy::new();
    refused(trusting.clone().salvage(copy.location()).await, ErrorKind::BadInput, "must be signed");
    assert_eq!(contents(&copy).await, []);
    trusting.sign_key(ops.clone()).salvage(copy.location()).await.unwrap();
    let verified = builder(&copy).anchor(table.anchor().unwrap()).verify().await.unwrap();
    assert_eq!((verified.events, verified.signed_events), (5, 5));
}

#[test]
fn a_key_has_one_spelling_and_no_message_shows_a_secret() {
    let [key] = keys(["ops"]);
    let (secret, text) = (key.reveal(), key.public_key().to_string());
    let seed = secret.splitn(5, '+').last().unwrap();
    let messages = [
        refused(secret.parse::<PublicKey>(), ErrorKind::BadInput, "that is a private key"),
        refused(text.parse::<SigningKey>(), ErrorKind::BadInput, "that is a public key"),
        refused(secret.replace("ops", "dev").parse::<SigningKey>(), ErrorKind::BadInput, "isn't"),
        refused(text.replace("ops", "dev").parse::<PublicKey>(), ErrorKind::BadInput, "isn't"),
    ];
    assert!(!format!("{messages:?} {key:?}").contains(seed));
    assert_eq!(&format!("\u{feff}{text}\r\n").parse::<PublicKey>().unwrap(), key.public_key());
    for name in ["", "a b", "a+b", "a\u{1b}"] {
        refused(SigningKey::generate(name), ErrorKind::BadInput, "a key's name");
    }
    // The neutral point, for which anyone can sign.
    let weak = [&[1, 1][..], &[0; 31]].concat();
    let id = &sha256(&[&b"weak\n"[..], &weak].concat())[..8];
    let text = format!("weak+{id}+{}", BASE64_STANDARD.encode(weak));
    refused(text.parse::<PublicKey>(), ErrorKind::BadInput, "isn't a public key");
}
