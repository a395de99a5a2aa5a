//! The golden files open, answer as they did, and can be written to.

use std::collections::BTreeSet;
use std::fs::{self, File};

use futures::TryStreamExt;
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::ipc::reader::FileReader;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{
    AppendableTable, BundleTrust, CompactOptions, Cursor, ErrorKind, ImportOptions, Point, Proof,
    Receipt, Result, Rows, SqlSession, TableBuilder, Verify,
};
use serde_json::{Value, json};

use super::{
    CSV, FORMATS, Golden, answer, answers, keyed_delete, keyed_filter, keyed_replacement,
    keyed_rows, partitioned, repeated,
};
use crate::support::ledger::{event_path, sealed};
use crate::support::{LEVELS, ids, lines, open, query, refused, scan, session, trades};

const TABLES: [&str; 4] = ["history", "guarded", "rare", "types"];

/// The tables that format 1 couldn't hold.
const LATER: [&str; 4] = ["keyed", "lookups", "erased", "imported"];

fn signing(golden: Golden, options: TableBuilder) -> Result<TableBuilder> {
    Ok(options.sign_key(golden.text("tests.key").parse()?))
}

async fn check_answers(golden: Golden, table: &AppendableTable, name: &str) {
    let expected = golden.text(&format!("{name}.answers"));
    let events = expected.lines().filter(|line| line.starts_with("event")).count();
    assert_eq!(answers(table, events).await, expected);
}

fn typed_rows(golden: Golden) -> RecordBatch {
    let file = File::open(golden.folder().join("types.arrow")).unwrap();
    FileReader::try_new(file, None).unwrap().next().unwrap().unwrap()
}

#[tokio::test]
async fn every_event_answers_as_it_did() -> Result<()> {
    for golden in FORMATS {
        for level in LEVELS {
            for name in ["history", "guarded", "rare"] {
                check_answers(golden, &open(golden.folder().join(name), level).await?, name).await;
            }
            let types = open(golden.folder().join("types"), level).await?;
            let found = scan(&types, 0).await?;
            assert_eq!(lines(&scan(&types, 1).await?)[3..], lines(&repeated(&typed_rows(golden))));
            assert_eq!(
                (found[0].schema(), lines(&found)),
                (typed_rows(golden).schema(), lines(&[typed_rows(golden)]))
            );
        }
        let history = AppendableTable::open(golden.folder().join("history")).await?;
        assert_eq!(
            answer(&history, Point::Tag("q1".into())).await,
            answer(&history, 5.into()).await
        );
        assert_eq!(ids(&history, Point::Branch("side".into())).await?, [30]);
        let cursor: Cursor = golden.text("history.cursor").parse()?;
        let edits: Vec<_> = history.changes(cursor, Some(10)).await?.try_collect().await?;
        assert_eq!(lines(&edits), ["1 B 10 delete 9", "8 C 80 delete 10", "8 C 81 insert 10"]);
        let rare = AppendableTable::open(golden.folder().join("rare")).await?;
        let unlisted: Vec<_> = rare.changes(5, Some(6)).await?.try_collect().await?;
        assert_eq!(lines(&unlisted).len(), 300);
    }
    Ok(())
}

#[tokio::test]
async fn the_tables_verify_and_their_evidence_holds() -> Result<()> {
    for golden in FORMATS {
        let key = golden.text("tests.key.pub").parse()?;
        let (anchor, older) =
            (golden.text("history.anchor").parse()?, golden.text("older.anchor").parse()?);
        let options =
            AppendableTable::builder(golden.folder().join("history")).trust_key(Clone::clone(&key));
        let history = options.anchor(Clone::clone(&anchor)).open().await?;
        let sound = history.verify_deep().await?;
        assert_eq!((sound.anchored_through, sound.signed_events), (Some(31), 11));
        assert_eq!(sound.packs, if golden.0 == 1 { 1 } else { 2 });
        AppendableTable::builder(golden.folder().join("guarded"))
            .trust_key(key)
            .verify_deep()
            .await?;
        AppendableTable::builder(golden.folder().join("types")).verify_deep().await?;
        AppendableTable::builder(golden.folder().join("rare")).verify_deep().await?;

        let proof: Proof = golden.text("event.proof").parse()?;
        proof.check_leads_to(&anchor)?;
        assert_eq!(proof.check_event(history.log().await.unwrap()[9].hash)?, 9);
        golden.text("extension.proof").parse::<Proof>()?.check_extends(&older)?;

        let receipt: Receipt = golden.text("receipt.json").parse()?;
        let session = SqlSession::new(SessionContext::new());
        assert_eq!(session.reproduce(&receipt, &[history]).await?.finish().await?.rows, 3);
    }
    Ok(())
}

#[tokio::test]
async fn a_copy_takes_more_rows_and_keeps_its_past() -> Result<()> {
    for golden in FORMATS {
        let copy = golden.copy();
        let options = |name| AppendableTable::builder(copy.path().join(name));
        let history = signing(golden, options("history"))?.open().await?;
        let before = ids(&history, Point::Latest).await?;
        history.append(trades(40..42)).await?;
        history.compact(CompactOptions::new()).await?;
        assert_eq!(ids(&history, Point::Latest).await?, [before, vec![40, 41]].concat());
        check_answers(golden, &history, "history").await;
        history.check_anchor(&golden.text("history.anchor").parse()?).await?;

        let (unsigned, rows) = (options("guarded").open().await?, trades(0..1).project(&[0])?);
        refused(unsigned.append(rows.clone()).await, ErrorKind::BadInput, "must be signed");
        let guarded = signing(golden, options("guarded"))?.open().await?;
        refused(guarded.delete("true").await, ErrorKind::BadInput, "append-only");
        assert_eq!(guarded.append(rows).await?.total_records, Some(9_003));
        check_answers(golden, &guarded, "guarded").await;

        let types = options("types").open().await?;
        types.append(typed_rows(golden)).await?;
        types.compact(CompactOptions::new()).await?;
        assert_eq!(
            lines(&scan(&types, Point::Latest).await?),
            lines(&vec![typed_rows(golden); 102])
        );
        let rare = options("rare").open().await?;
        assert_eq!(rare.append(trades(800..801)).await?.total_records, Some(302));
        check_answers(golden, &rare, "rare").await;
        for name in TABLES {
            options(name).verify_deep().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn each_kind_of_keyed_write_is_still_a_repeat() -> Result<()> {
    for golden in FORMATS {
        let copy = golden.copy();
        let table =
            signing(golden, AppendableTable::builder(copy.path().join("history")))?.open().await?;
        let file = copy.path().join("again.csv");
        fs::write(&file, CSV)?;
        let keyed = ImportOptions::new().idempotency_key("file");
        assert_eq!(table.append_files([file], keyed).await?.event, 4);
        assert_eq!(table.append(keyed_rows()).await?.event, 5);
        assert_eq!(keyed_delete(&session(&table)).await?, ["1"]);
        let replaced = table.replace_where("id >= 9", keyed_replacement()).await?;
        assert_eq!((replaced.map(|event| event.event), table.head()), (Some(11), Some(31)));

        let rare = AppendableTable::open(copy.path().join("rare")).await?;
        let keyed = Rows::from(trades(601..602)).idempotency_key("expression");
        assert_eq!(
            rare.replace_where(keyed_filter(), keyed).await?.map(|event| event.event),
            Some(3)
        );
        let keyed = ImportOptions::new().idempotency_key("folder");
        assert_eq!(rare.append_files([partitioned(copy.path())], keyed).await?.event, 4);
        let types = AppendableTable::open(copy.path().join("types")).await?;
        assert_eq!(
            types.append(Rows::from(typed_rows(golden)).idempotency_key("types")).await?.event,
            0
        );
    }
    Ok(())
}

/// The names in the first column of each table of the page that starts with this heading.
fn documented(heading: &str) -> BTreeSet<String> {
    let page = include_str!("../../../docs/format.md");
    let rows = page
        .split(heading)
        .skip(1)
        .flat_map(|rest| rest.lines().skip(2).take_while(|row| row.starts_with('|')));
    let names = rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    let names: BTreeSet<_> = names.map(|name| name.split('(').next().unwrap().to_owned()).collect();
    assert!(names.len() > 5, "{heading}");
    names
}

/// Every key, and every operation and type.
fn note_words(value: &Value, words: &mut BTreeSet<String>) {
    value.as_array().into_iter().flatten().for_each(|item| note_words(item, words));
    for (key, inner) in value.as_object().into_iter().flatten() {
        let name = inner.as_str().filter(|_| ["operation", "type"].contains(&&key[..]));
        words.extend(name.and_then(|name| name.split('(').next()).map(str::to_owned));
        words.insert(key.clone());
        note_words(inner, words);
    }
}

#[tokio::test]
async fn between_them_the_tables_use_all_that_the_format_page_lists() -> Result<()> {
    for golden in FORMATS {
        let mut used = BTreeSet::new();
        let names = TABLES.into_iter().chain(LATER.into_iter().filter(|_| golden.0 > 1));
        for table in names.map(|name| golden.folder().join(name)) {
            for event in AppendableTable::open(&table).await?.log().await.unwrap() {
                let stored = fs::read_to_string(table.join(event_path(event.event)))?;
                note_words(
                    &serde_json::from_str(stored.lines().next().unwrap()).unwrap(),
                    &mut used,
                );
            }
        }
        let headings = match golden.0 {
            1 => ["| in format 1 |", "| operation | branch |", "| type | notes |"],
            _ => ["| field | type |", "| action | holds |", "| type | notes |"],
        };
        let mut listed: BTreeSet<_> = headings.into_iter().flat_map(documented).collect();
        listed.extend(["affected", "append_only", "first", "columns"].map(String::from));
        // No format defines features. The others are in `long`.
        listed.retain(|name| {
            !name.ends_with("_features") && !["checkpoint", "snapshot"].contains(&&**name)
        });
        assert_eq!(listed.difference(&used).collect::<Vec<_>>(), [""; 0]);
        let blocks =
            AppendableTable::open(golden.folder().join("guarded")).await?.segments_as_of(3).await?;
        assert!(blocks[1].size > 64 << 10);
    }
    Ok(())
}

/// Since `full` works a checkpoint out again, its bytes can never change.
#[tokio::test]
async fn a_checkpoint_opens_and_is_still_what_its_events_give() -> Result<()> {
    let (copy, expected) = (Golden(2).copy(), Golden(2).text("long.answers"));
    let table = copy.path().join("long");
    let quick = open(&table, Verify::OnRead).await?;
    assert_eq!(answer(&quick, Point::Latest).await, expected);
    assert_eq!(quick.properties(Point::Latest).await?["owner"], "finance");
    assert_eq!(quick.tags().await?.iter().filter(|tag| tag.name.len() == 250).count(), 150);

    let pack = fs::read_to_string(table.join("_packs/000000000000-000000000999.jsonl"))?;
    fs::create_dir(table.join("_ledger/000000000"))?;
    for (event, lines) in (0..).zip(Vec::from_iter(pack.split_inclusive('\n')).chunks(2)) {
        fs::write(table.join(event_path(event)), lines.concat())?;
    }
    let whole = open(&table, Verify::Full).await?;
    assert_eq!(
        (answer(&whole, Point::Latest).await, whole.verify().await?.events),
        (expected, 1_002)
    );
    check_answers(Golden(1), &whole, "rare").await;

    let stored = || fs::read(table.join("_checkpoints/000000001000.json")).unwrap();
    let root = stored();
    fs::remove_dir_all(table.join("_checkpoints"))?;
    open(&table, Verify::OnRead).await?.append(trades(0..0)).await?;
    assert_eq!(stored(), root);
    Ok(())
}

#[tokio::test]
async fn format_1_keeps_its_own_rules_and_never_follows_format_2() -> Result<()> {
    let copy = Golden(1).copy();
    let (table, path) =
        (copy.path().join("types"), |event| copy.path().join("types").join(event_path(event)));
    let original = fs::read_to_string(path(1))?;
    let body: Value = serde_json::from_str(original.lines().next().unwrap()).unwrap();
    for (field, value, words) in [
        ("operation", json!("compact"), "can't have the field \"add\""),
        ("operation", json!("create"), "at this place"),
        ("name", json!("q1"), "can't have the field \"name\""),
    ] {
        let mut forged = body.clone();
        forged[field] = value;
        fs::write(path(1), sealed(&forged.to_string()))?;
        refused(AppendableTable::open(&table).await, ErrorKind::Integrity, words);
    }
    fs::write(path(1), original)?;
    let newest = AppendableTable::open(&table).await?.create_tag("q1", 0).await?;
    let mut late = body;
    (late["event"], late["prev"]) = (json!(3), json!(newest.hash));
    (late["time"], late["add"]) = (json!("9000-01-01T00:00:00.000000Z"), json!([]));
    fs::write(path(3), sealed(&late.to_string()))?;
    refused(AppendableTable::open(&table).await, ErrorKind::Integrity, "an older format");
    Ok(())
}

#[tokio::test]
async fn tables_with_marks_erasures_and_imports_answer_as_they_did() -> Result<()> {
    for name in LATER {
        let table = AppendableTable::open(Golden(2).folder().join(name)).await?;
        check_answers(Golden(2), &table, name).await;
        table.verify_deep().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_bundle_and_its_export_still_check() -> Result<()> {
    let trust = BundleTrust::new().anchor(Golden(2).text("keyed.anchor").parse()?);
    let auditor = SqlSession::new(SessionContext::new());
    let sound = auditor.check_bundle(Golden(2).folder().join("bundle"), trust).await?;
    assert_eq!(Vec::from_iter(sound.exports.iter().map(|it| it.1.anchored_through)), [Some(6)]);
    Ok(())
}

#[tokio::test]
async fn bloom_filters_still_lead_to_their_rows() -> Result<()> {
    let table = AppendableTable::open(Golden(2).folder().join("lookups")).await?;
    let sql = "SELECT id FROM t WHERE id IN (7, 16390, 17000, 20500) ORDER BY id";
    assert_eq!(query(&session(&table), sql).await?, ["7", "16390", "20500"]);
    let sql = "SELECT id FROM t WHERE sym = 'id-123456'";
    assert_eq!(query(&session(&table), sql).await?, ["123456"]);
    Ok(())
}
