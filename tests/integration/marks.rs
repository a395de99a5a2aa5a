//! Rows under deletion marks are on no read path. `keyed_histories` mixes marks with all else.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use ledgerlake::arrow::array::{Int32Array, Int64Array, RecordBatch, UInt32Array};
use ledgerlake::datafusion::catalog::MemTable;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, ExportOptions, Location, Point,
    ScanOptions, SqlSession,
};

use crate::export::rows_in;
use crate::support::ledger::contents;
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{LEVELS, ids, lines, open, query, refused, session, trades};

async fn marking(location: impl Into<Location>) -> AppendableTable {
    let table = AppendableTable::builder(location).property("edits", "mark");
    table.open_or_new().await.unwrap()
}

/// Event 2 hides the ids 1 and 4, and event 3 the id 0.
async fn marked(location: impl Into<Location>) -> AppendableTable {
    let table = marking(location).await;
    table.append(trades(0..3)).await.unwrap();
    table.append(trades(3..6)).await.unwrap();
    table.delete("id IN (1, 4)").await.unwrap();
    table.delete("id = 0").await.unwrap();
    table
}

async fn files(store: &Spy, ending: &str) -> Vec<String> {
    store.paths("data").await.into_iter().filter(|path| path.ends_with(ending)).collect()
}

/// Several row groups and many pages, with marks at their ends and within.
pub async fn check_queries(placed: impl Fn(SqlSession) -> SqlSession) {
    const ROWS: i64 = 300_000;
    let table = marking(anywhere()).await;
    table.append(trades(0..ROWS)).await.unwrap();
    table.append(trades(ROWS..ROWS + 9)).await.unwrap();
    let filters = ["id < 3 OR id > 300006", "id % 1000 = 7", "id BETWEEN 131000 AND 160000"];
    for filter in filters {
        table.delete(filter).await.unwrap();
    }
    let all = trades(0..ROWS + 9);
    let model = Arc::new(MemTable::try_new(all.schema(), vec![vec![all]]).unwrap());
    let plain = SessionContext::new();
    plain.register_table("every", model).unwrap();
    let view = format!("CREATE VIEW t AS SELECT * FROM every WHERE NOT ({})", filters.join(" OR "));
    plain.sql(&view).await.unwrap();
    for (partitions, pushdown) in [(1, false), (5, true)] {
        let config = SessionConfig::new()
            .with_target_partitions(partitions)
            .with_repartition_file_min_size(1)
            .set_bool("datafusion.execution.parquet.pushdown_filters", pushdown);
        let stock = SessionContext::new_with_config(config);
        stock.register_table("t", table.provider().unwrap()).unwrap();
        let ours = placed(SqlSession::new(SessionContext::new_with_state(stock.state())));
        for sql in [
            "SELECT count(*) FROM t",
            "SELECT min(id), max(id), count(qty) FROM t",
            "SELECT sum(id), count(DISTINCT sym) FROM t",
            "SELECT count(*) FROM (SELECT * FROM t LIMIT 200000)",
            "SELECT id FROM t ORDER BY id LIMIT 9",
            "SELECT id FROM t ORDER BY id DESC LIMIT 20",
            "SELECT id, qty FROM t WHERE id BETWEEN 280005 AND 280009 ORDER BY id",
            "SELECT count(*), sum(qty) FROM t WHERE id > 150000 AND sym = 'B'",
            "SELECT id FROM t WHERE id >= 159999 AND id < 160002 LIMIT 1",
            "SELECT count(*) FROM t a JOIN t b ON a.id = b.qty WHERE b.id < 14000",
        ] {
            let run = async |context: &SessionContext| {
                lines(&context.sql(sql).await.unwrap().collect().await.unwrap())
            };
            let expected = run(&plain).await;
            assert_eq!(run(&stock).await, expected, "{sql}");
            assert_eq!(query(&ours, sql).await.unwrap(), expected, "{sql}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_query_sees_a_hidden_row() {
    check_queries(|session| session).await;
}

#[tokio::test]
async fn a_delete_writes_no_segment_and_keeps_earlier_marks() {
    let store = Spy::new();
    let table = marked(store.location()).await;
    assert_eq!(
        (files(&store, ".parquet").await.len(), files(&store, ".marks").await.len()),
        (2, 3)
    );
    assert_eq!(ids(&table, 2).await.unwrap(), [0, 2, 3, 5]);
    assert_eq!(ids(&table, 3).await.unwrap(), [2, 3, 5]);
    let first = table.scan_as_of(3, ScanOptions::new().select(["id"]).limit(2)).await.unwrap();
    assert_eq!(lines(&first.into_batches().await.unwrap().0), ["2", "3"]);
    let changes = "SELECT id, _change, _event FROM ledger_changes('t', 1)";
    assert_eq!(
        query(&session(&table), changes).await.unwrap(),
        ["1 delete 2", "4 delete 2", "0 delete 3"]
    );
    table.revert(2).await.unwrap();
    assert_eq!(ids(&table, 4).await.unwrap(), [2, 3, 5, 1, 4]);
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn files_that_hold_hidden_rows_are_not_handed_out() {
    let table = marked(anywhere()).await;
    refused(table.segments_as_of(3).await, ErrorKind::BadInput, "deletion marks");
    refused(table.plan(3, "id = 2").await, ErrorKind::BadInput, "deletion marks");
    assert_eq!(table.segments_as_of(1).await.unwrap().len(), 2);
}

#[tokio::test]
async fn changed_or_missing_marks_are_refused() {
    let store = Spy::in_memory();
    marked(store.location()).await;
    for path in files(&store, ".marks").await {
        let bytes = store.read(&path).await;
        for at in (0..bytes.len()).map(Some).chain([None]) {
            match at {
                Some(at) => store.flip(&path, at).await,
                None => store.remove(&path).await,
            }
            for level in LEVELS {
                let table = open(store.location(), level).await.unwrap();
                let both =
                    [(ids(&table, 2).await, &[0, 2, 3, 5][..]), (ids(&table, 3).await, &[2, 3, 5])];
                assert!(both.iter().any(|(read, _)| read.is_err()));
                for (read, right) in both {
                    assert!(
                        read.map_or_else(|it| it.kind() == ErrorKind::Integrity, |it| it == right)
                    );
                }
                refused(table.verify().await, ErrorKind::Integrity, &path);
            }
            store.write(&path, bytes.clone()).await;
        }
    }
}

#[tokio::test]
async fn compaction_folds_marks_in_and_expiry_then_takes_their_files() {
    let store = Spy::new();
    let table = marked(store.location()).await;
    let expire = async || table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
    expire().await;
    assert_eq!(files(&store, ".marks").await.len(), 2);
    refused(ids(&table, 2).await, ErrorKind::Reclaimed, "reclaimed");

    let before = contents(&store).await;
    let planned = table.compact(CompactOptions::new().dry_run(true)).await.unwrap();
    assert_eq!((planned.event, planned.segments, planned.hidden_records), (None, 2, 3));
    assert_eq!(contents(&store).await, before);

    table.compact(CompactOptions::new()).await.unwrap();
    table.verify_deep().await.unwrap();
    expire().await;
    assert_eq!((store.paths("data").await.len(), files(&store, ".marks").await.len()), (1, 0));
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), [2, 3, 5]);
}

#[tokio::test]
async fn an_export_has_the_marks_of_its_point() {
    let (table, folder) = (marked(anywhere()).await, tempfile::tempdir().unwrap());
    let export = folder.path().join("export");
    assert_eq!(table.export(2, &table.anchor().unwrap(), &export).await.unwrap().rows, 4);
    assert_eq!(rows_in(&export).1.iter().map(RecordBatch::num_rows).sum::<usize>(), 4);
    assert_eq!(fs::read_dir(export.join("data")).unwrap().count(), 4);
    let opened = AppendableTable::open(&export).await.unwrap();
    refused(ids(&opened, 2).await, ErrorKind::Erased, "has no proof");

    let (whole, options) = (folder.path().join("whole"), ExportOptions::new().whole_files(true));
    table.export_with(2, &table.anchor().unwrap(), &whole, options).await.unwrap();
    assert_eq!(ids(&AppendableTable::open(&whole).await.unwrap(), 2).await.unwrap(), [0, 2, 3, 5]);
}

#[tokio::test]
async fn salvage_never_brings_a_hidden_row_back() {
    let store = Spy::in_memory();
    marked(store.location()).await;
    for path in store.paths("data").await {
        let (bytes, copy) = (store.read(&path).await, Location::memory());
        store.flip(&path, 9).await;
        let saved = AppendableTable::builder(store.location()).salvage(&copy).await.unwrap();
        let copy = AppendableTable::open(copy).await.unwrap();
        copy.verify_deep().await.unwrap();
        let kept = ids(&copy, Point::Latest).await.unwrap();
        assert!(!kept.is_empty() && kept.iter().all(|id| [2, 3, 5].contains(id)), "{kept:?}");
        assert_eq!(kept.len() as u64 + saved.rows_lost, 3);
        store.write(&path, bytes).await;
    }
}

#[tokio::test]
async fn an_append_with_hidden_rows_can_be_reverted_once_its_marks_are_gone() {
    let table = marked(anywhere()).await;
    table.create_branch("marked", Point::Latest).await.unwrap();
    assert_eq!(table.on_branch("marked").revert(0).await.unwrap().deleted_records, 1);
    table.delete_branch("marked").await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
    table.revert(1).await.unwrap();
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), [2]);
}

#[tokio::test]
async fn rows_are_skipped_among_32_bit_integers_that_wrap_around() -> ledgerlake::Result<()> {
    // The segment's first rows give no sign of it.
    let code =
        |id: i64| if id < 140_000 { id as i32 } else { (id as i32).wrapping_mul(0x2545_f491) };
    let rows = crate::support::batch([
        ("id", Arc::new(Int64Array::from_iter_values(0..150_000))),
        ("a", Arc::new(Int32Array::from_iter_values((0..150_000).map(code)))),
        ("b", Arc::new(UInt32Array::from_iter_values((0..150_000).map(|id| code(id) as u32)))),
    ]);
    let table = AppendableTable::builder(Location::memory()).property("edits", "mark");
    let table = table.open_or_new().await?;
    table.append(rows).await?;
    table.delete("id BETWEEN 145000 AND 145100").await?;
    let sql = "SELECT a, b FROM t WHERE id % 145101 = 0 AND id > 0";
    let expected = [format!("{} {}", code(145_101), code(145_101) as u32)];
    assert_eq!(query(&session(&table), sql).await?, expected);
    table.erase("id = 5", ledgerlake::EraseOptions::new()).await?;
    assert_eq!(query(&session(&table), sql).await?, expected);
    Ok(())
}
