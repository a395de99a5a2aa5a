//! What reads give after an erasure.

use futures::TryStreamExt;
use ledgerlake::arrow::array::{ArrayRef, Float64Array};
use ledgerlake::{CompactOptions, ErrorKind, Receipt, ScanOptions, SigningKey, Verify};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::support::place::anywhere;
use crate::support::{LEVELS, new_table, open, refused};
use crate::types::{encoded, leaves, nested};

#[tokio::test]
async fn the_past_answers_as_before_unless_it_needs_an_erased_cell() {
    let (store, table) = customers().await;
    table.create_tag("q1", Point::Latest).await.unwrap();
    let queries = [
        "SELECT count(*), sum(spent), max(id) FROM t AS OF EVENT 1",
        "SELECT * FROM t AS OF EVENT 0",
        "SELECT * FROM t AS OF TAG 'q1' WHERE id <> 7",
        "SELECT name FROM t AS OF EVENT 1 WHERE spent < 100 AND email LIKE 'e%'",
    ];
    let mut before = Vec::new();
    for query in queries {
        before.push(sql(&table, query).await.unwrap());
    }
    erase_cells(&table).await.unwrap();
    for level in LEVELS {
        let table = open(store.location(), level).await.unwrap();
        for (query, before) in queries.iter().zip(&before) {
            assert_eq!(&sql(&table, query).await.unwrap(), before, "{query}");
        }
        for query in [
            "SELECT * FROM t AS OF EVENT 1",
            "SELECT max(name) FROM t AS OF TAG 'q1'",
            "SELECT count(email) FROM t AS OF EVENT 2",
            &format!("SELECT id FROM t AS OF EVENT 1 WHERE email = '{EMAIL}'"),
            "SELECT id FROM t AS OF EVENT 1 WHERE name IS NULL",
            "SELECT id FROM t AS OF EVENT 1 ORDER BY name DESC LIMIT 1",
        ] {
            let error = refused(sql(&table, query).await, ErrorKind::Erased, "event 3 erased");
            assert_eq!(error.erased_by(), Some(3));
        }
        let erased = format!("7 NULL NULL {SPENT}");
        assert_eq!(rows(&table, Point::Latest).await.unwrap()[7], erased);
        assert_eq!(rows(&table, 3).await.unwrap()[7], erased);
        let rest = table.without_erased(true).scan_as_of(1, ScanOptions::new()).await.unwrap();
        let (batches, stats) = rest.into_batches().await.unwrap();
        assert_eq!((&lines(&batches)[7], stats.rows_erased), (&erased, 1));
    }
}

#[tokio::test]
async fn a_past_that_had_an_erased_row_is_refused_or_read_without_it() {
    let (_, table) = customers().await;
    erase_row(&table).await.unwrap();
    let (session, count) = (session(&table), "SELECT count(*), max(spent) FROM t AS OF EVENT 1");
    refused(query(&session, count).await, ErrorKind::Erased, "event 2 erased rows");
    assert_eq!(rows(&table, 0).await.unwrap().len(), 5);
    assert_eq!(query(&session, "SELECT count(*), max(spent) FROM t").await.unwrap(), ["9 90"]);
    refused(table.segments_as_of(1).await, ErrorKind::Erased, "event 2");
    query(&session, "SET ledgerlake.without_erased = true").await.unwrap();
    assert_eq!(query(&session, count).await.unwrap(), ["9 90"]);
    let nulls = "SELECT count(*) FROM t AS OF EVENT 1 WHERE id IS NULL";
    assert_eq!(query(&session, nulls).await.unwrap(), ["0"]);
}

#[tokio::test]
async fn a_handle_from_before_the_erasure_follows_it() {
    for level in LEVELS {
        let (store, table) = customers().await;
        let early = open(store.location(), level).await.unwrap();
        let session = session(&early);
        query(&session, "CREATE VIEW old AS SELECT * FROM t AS OF EVENT 1").await.unwrap();
        assert_eq!(query(&session, "SELECT * FROM old").await.unwrap().len(), 10);
        erase_cells(&table).await.unwrap();
        let names = || query(&session, "SELECT max(name) FROM t");
        // At `on-read`, it still has a small file in its cache.
        if level == Verify::Full {
            refused(names().await, ErrorKind::Erased, "reload");
        }
        early.reload().await.unwrap();
        refused(query(&session, "SELECT * FROM old").await, ErrorKind::Erased, "event 2");
        assert_eq!(query(&session, "SELECT sum(id) FROM old").await.unwrap(), ["45"]);
        assert_eq!(names().await.unwrap(), ["N9"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_receipt_of_floats_reproduces_bit_for_bit() {
    let table = AppendableTable::builder(anywhere()).personal(["name"]);
    let (table, rng) = (table.open_or_new().await.unwrap(), &mut StdRng::seed_from_u64(0));
    for first in [0, 20_000, 40_000] {
        let rows = people(first..first + 20_000);
        let x =
            (0..20_000).map(|_| rng.random_range(-1.0..1.0) * 10_f64.powi(rng.random_range(0..12)));
        let x: ArrayRef = Arc::new(Float64Array::from_iter_values(x));
        let [id, name] = [0, 1].map(|at| rows.column(at).clone());
        table.append(batch([("id", id), ("name", name), ("x", x)])).await.unwrap();
    }
    let (session, mut receipts) = (session(&table), Vec::new());
    for query in [
        "SELECT sum(x), avg(x), stddev(x) FROM t",
        "SELECT id % 7, sum(x), max(name) FROM t WHERE id % 1000 <> 7 GROUP BY 1",
        "SELECT sum(x) FROM t WHERE id > 9000 AND id % 1000 > 7 AND name > 'N3'",
        "SELECT max(name) FROM t",
    ] {
        receipts.push(session.record(query, None).await.unwrap().finish().await.unwrap());
    }
    table.erase("id % 1000 = 7", EraseOptions::new().columns(["name"])).await.unwrap();
    let reproduce = async |receipt: &Receipt, table: AppendableTable| {
        session.reproduce(receipt, &[table]).await?.try_collect::<Vec<_>>().await
    };
    let needs_name = receipts.pop().unwrap();
    for receipt in &receipts {
        reproduce(receipt, table.clone()).await.unwrap();
    }
    for table in [table.without_erased(true), table] {
        refused(reproduce(&needs_name, table).await, ErrorKind::Erased, "event 3");
    }
}

#[tokio::test]
async fn anchors_proofs_and_signatures_from_before_hold() {
    let (store, key) = (Spy::new(), SigningKey::generate("ops").unwrap());
    let table = filled(builder(&store).sign_key(key.clone())).await;
    let anchor = table.anchor().unwrap();
    let proof = table.prove_event(1, &anchor).await.unwrap().to_string();
    let unsigned = builder(&store).open().await.unwrap();
    let stranger = builder(&store).sign_key(SigningKey::generate("other").unwrap());
    for writer in [unsigned, stranger.open().await.unwrap()] {
        assert!(erase_cells(&writer).await.unwrap_err().to_string().contains("key"));
    }
    assert_eq!(store.paths("data").await.len(), 2);

    table.erase("id = 7", EraseOptions::new().columns(["email", "spent"])).await.unwrap();
    let auditor = builder(&store).anchor(anchor.clone()).trust_key(key.public_key().clone());
    let erasure = auditor.verify_deep().await.unwrap().erasures.remove(0);
    assert_eq!((erasure.event, erasure.rows, erasure.whole_rows), (2, 1, false));
    assert_eq!(erasure.erased_columns, ["email", "spent"]);
    assert_eq!(erasure.proven_columns, ["id", "name", "email"]);
    assert_eq!(erasure.vouched_columns, ["spent"]);
    assert_eq!(table.prove_event(1, &anchor).await.unwrap().to_string(), proof);
}

#[tokio::test]
async fn one_segment_takes_one_erasure_after_another() {
    let store = Spy::new();
    let table = filled(builder(&store).property("personal", "all")).await;
    table.erase("id = 7", EraseOptions::new().columns(["name"])).await.unwrap();
    table.erase("id IN (7, 8)", EraseOptions::new().columns(["email"])).await.unwrap();
    table.erase("id IN (5, 8)", EraseOptions::new()).await.unwrap();
    assert_gone(&store).await;
    let left = ["6 N6 e6 60".to_owned(), format!("7 NULL NULL {SPENT}"), "9 N9 e9 90".to_owned()];
    assert_eq!(rows(&table, Point::Latest).await.unwrap()[5..], left);
    assert_eq!(rows(&table.without_erased(true), 1).await.unwrap()[5..], left);
    table.erase("id > 4", EraseOptions::new()).await.unwrap();
    assert_eq!(rows(&table, Point::Latest).await.unwrap().len(), 5);
    let erasures = table.verify_deep().await.unwrap().erasures;
    assert_eq!(Vec::from_iter(erasures.iter().map(|it| it.proven_columns.len())), [4; 4]);
}

#[tokio::test]
async fn the_feed_tells_its_followers() {
    let (_, table) = customers().await;
    let feed = async |table: &AppendableTable, after: u64| {
        let changes = table.changes(after, None).await?;
        Ok(lines(&changes.try_collect::<Vec<_>>().await?))
    };
    erase_cells(&table).await.unwrap();
    assert_eq!(feed(&table, 1).await.unwrap(), [format!("7 NULL NULL {SPENT} erase 2")]);
    refused(feed(&table, 0).await, ErrorKind::Erased, "event 2");
    assert_eq!(feed(&table.without_erased(true), 0).await.unwrap().len(), 6);
    table.erase("id = 2", EraseOptions::new()).await.unwrap();
    assert_eq!(feed(&table, 2).await.unwrap(), ["NULL NULL NULL NULL erase 3"]);
}

#[tokio::test]
async fn differences_and_versions_need_only_their_own_rows() {
    let store = Spy::new();
    let table = filled(builder(&store).primary_key(["id"])).await;
    sql(&table, "UPDATE t SET spent = 1 WHERE id = 8").await.unwrap();
    erase_cells(&table).await.unwrap();
    let changed = "SELECT name, spent FROM ledger_diff('t', 1, 2)";
    assert_eq!(sql(&table, changed).await.unwrap(), ["N8 80", "N8 1"]);
    for query in [
        "SELECT * FROM ledger_diff('t', 0, 2)",
        "SELECT * FROM ledger_diff('t', 2, 3)",
        "SELECT * FROM t FOR SYSTEM_TIME ALL WHERE id = 7",
    ] {
        refused(sql(&table, query).await, ErrorKind::Erased, "event 3");
        assert!(!sql(&table.without_erased(true), query).await.unwrap().concat().contains(NAME));
    }
    let versions =
        "SELECT name, spent FROM t FOR SYSTEM_TIME ALL WHERE id = 8 ORDER BY _from_event";
    assert_eq!(sql(&table, versions).await.unwrap(), ["N8 80", "N8 1"]);
}

#[tokio::test]
async fn a_reader_that_starts_from_a_checkpoint_knows_the_stand_ins() {
    let store = Spy::in_memory();
    let table = filled(builder(&store)).await;
    erase_cells(&table).await.unwrap();
    while table.head() < Some(1_001) {
        table.append(people(0..0)).await.unwrap();
    }
    let late = || open(store.location(), Verify::OnRead);
    late().await.unwrap().erase("id = 2", EraseOptions::new()).await.unwrap();
    assert_eq!(sql(&late().await.unwrap(), "SELECT count(name) FROM t").await.unwrap(), ["8"]);
    refused(rows(&late().await.unwrap(), 0).await, ErrorKind::Erased, "event 1002");
    assert_eq!(rows(&late().await.unwrap().without_erased(true), 1).await.unwrap().len(), 9);
    late().await.unwrap().compact(CompactOptions::new()).await.unwrap();
    assert_gone(&store).await;
}

#[tokio::test]
async fn a_salvage_takes_the_stand_ins_along() {
    let (store, table) = customers().await;
    erase_cells(&table).await.unwrap();
    store.remove(&crate::support::ledger::segment_path(&store, 0).await).await;
    let copy = Spy::new();
    builder(&store).salvage(copy.location()).await.unwrap();
    assert_gone(&copy).await;
    let saved = builder(&copy).open().await.unwrap();
    assert_eq!(sql(&saved, "SELECT count(*), count(name) FROM t").await.unwrap(), ["5 4"]);
}

#[tokio::test]
async fn cells_of_every_type_are_erased_and_the_others_proven() {
    let (flat, mut arrays) = (leaves(), leaves());
    arrays.extend(flat.iter().step_by(5).flat_map(|it| encoded(it).into_iter().chain(nested(it))));
    arrays.extend(nested(&nested(&flat[25])[3]));
    let id: ArrayRef = Arc::new(Int64Array::from(vec![0, 1, 2]));
    let named = arrays.into_iter().enumerate().map(|(at, array)| (format!("c{at}"), array, true));
    let all = [("id".to_owned(), id, true)].into_iter().chain(named);
    let all = RecordBatch::try_from_iter_with_nullable(all).unwrap();
    let names = Vec::from_iter(all.schema().fields()[1..].iter().map(|it| it.name().clone()));
    for (personal, copies) in [("all", 1), ("all", 100), ("id", 100)] {
        let table = AppendableTable::builder(anywhere()).property("personal", personal);
        let table = table.open_or_new().await.unwrap();
        table.append(vec![all.clone(); copies]).await.unwrap();
        let mut expected = crate::support::cells(&scan(&table, 0).await.unwrap());
        for id in [0, 2] {
            let done = table.erase(format!("id = {id}"), EraseOptions::new().columns(&names)).await;
            assert_eq!(done.unwrap().vouched_columns.is_empty(), personal == "all");
            expected.iter_mut().skip(id).step_by(3).for_each(|row| row[1..].fill("NULL".into()));
            assert!(crate::support::cells(&scan(&table, Point::Latest).await.unwrap()) == expected);
        }
        table.verify_deep().await.unwrap();
    }
}

#[tokio::test]
async fn a_column_that_was_added_again_is_named_once() {
    let store = Spy::new();
    let table = new_table(store.location()).await;
    table.append(people(7..9)).await.unwrap();
    for change in ["DROP COLUMN spent", "ADD COLUMN spent BIGINT"] {
        sql(&table, &format!("ALTER TABLE t {change}")).await.unwrap();
    }
    table.append(people(7..9)).await.unwrap();
    table.erase("id = 7", EraseOptions::new()).await.unwrap();
    let erasure = table.verify_deep().await.unwrap().erasures.remove(0);
    assert_eq!(erasure.erased_columns, ["id", "name", "email", "spent"]);
    assert_eq!(erasure.vouched_columns, erasure.erased_columns);
}
