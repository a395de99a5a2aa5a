//! Exports. The checker that they hold is tested in `tests/outside`.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::chrono::TimeDelta;
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Point, SchemaChange, Verify,
};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::support::ledger::{event_path, segment_path, sha256};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{lines, open, refused, scan, table_of, trades};

pub fn rows_in(export: &Path) -> (Vec<String>, Vec<RecordBatch>) {
    let file =
        ParquetRecordBatchReaderBuilder::try_new(File::open(export.join("rows.parquet")).unwrap())
            .unwrap();
    let names = file.schema().fields().iter().map(|field| field.name().clone()).collect();
    (names, file.build().unwrap().map(Result::unwrap).collect())
}

#[tokio::test]
async fn an_export_holds_the_point_under_its_own_names_and_nothing_later() {
    let (table, folder) = (table_of(anywhere(), 2).await, tempfile::tempdir().unwrap());
    table.alter([SchemaChange::rename("qty", "amount"), SchemaChange::drop("sym")]).await.unwrap();
    table.create_tag("q1", 2).await.unwrap();
    let anchor = table.anchor().unwrap();
    table.delete_tag("q1").await.unwrap();
    table.rollback(0).await.unwrap();
    for (name, point, event, names) in [
        ("first", Point::Event(0), 0, &["id", "sym", "qty"][..]),
        ("tag", Point::Tag("q1".into()), 2, &["id", "amount"]),
        ("newest", Point::Latest, 2, &["id", "amount"]),
    ] {
        let export = folder.path().join(name);
        let done = table.export(point, &anchor, &export).await.unwrap();
        let (expected, (columns, rows)) =
            (lines(&scan(&table, event).await.unwrap()), rows_in(&export));
        assert_eq!(
            (columns, lines(&rows)),
            (names.iter().map(|&name| name.into()).collect(), expected.clone())
        );
        assert_eq!(
            (done.snapshot_id, done.rows),
            (table.log().await.unwrap()[event as usize].hash, expected.len() as u64)
        );
        assert_eq!(fs::read_dir(export.join("data")).unwrap().count() as u64, done.segments);
        let sums = fs::read_to_string(export.join("SHA256SUMS")).unwrap();
        for (sum, path) in sums.lines().map(|line| line.split_once("  ").unwrap()) {
            assert_eq!(sha256(&fs::read(export.join(path)).unwrap()), sum);
        }
        assert_eq!(sums.lines().count() as u64, 5 + 4 + done.segments);
        let copy = AppendableTable::builder(&export).anchor(anchor.clone()).open().await.unwrap();
        assert_eq!((copy.head(), lines(&scan(&copy, event).await.unwrap())), (Some(3), expected));
    }
}

#[tokio::test]
async fn a_refused_export_leaves_nothing() {
    let (store, folder) = (Spy::new(), tempfile::tempdir().unwrap());
    table_of(store.location(), 2).await;
    let table = open(store.location(), Verify::OnRead).await.unwrap();
    let (anchor, newest) = (table.anchor().unwrap(), table.log().await.unwrap()[1].time);
    table.append(trades(6..9)).await.unwrap();
    let export = async |point: Point| table.export(point, &anchor, folder.path().join("q1")).await;
    let unsettled = newest + TimeDelta::microseconds(1);
    refused(export(unsettled.into()).await, ErrorKind::NoSuchPoint, "isn't settled");
    refused(export(2.into()).await, ErrorKind::NoSuchPoint, "as of the anchor, event 1");
    for path in [segment_path(&store, 1).await, event_path(0)] {
        store.flip(&path, 40).await;
        refused(export(newest.into()).await, ErrorKind::Integrity, "integrity check failed");
        store.flip(&path, 40).await;
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    fs::create_dir(folder.path().join("q1")).unwrap();
    assert_eq!(export(newest.into()).await.unwrap().rows, 6);
    refused(export(0.into()).await, ErrorKind::BadInput, "isn't an empty folder");

    let other = open(store.location(), Verify::OnRead).await.unwrap();
    other.compact(CompactOptions::new()).await.unwrap();
    other.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
    let fresh = open(store.location(), Verify::OnRead).await.unwrap();
    refused(
        fresh.export(0, &anchor, folder.path().join("q2")).await,
        ErrorKind::Reclaimed,
        "reclaimed",
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
