//! A lookup reads little, and gives what a scan of everything gives.

use std::ops::Range;
use std::sync::Arc;

use ledgerlake::arrow::array::{Int32Array, RecordBatch, StringArray};
use ledgerlake::arrow::datatypes::{Field, Schema};
use ledgerlake::{
    AppendableTable, CompactOptions, EraseOptions, ErrorKind, Location, Result, ScanOptions, Verify,
};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Encoding;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::support::ledger::{event_path, in_footer, sealed, segment_path, sha256};
use crate::support::spy::Spy;
use crate::support::{batch, lines, new_table, open, query, refused, seeds, session};

const ROWS: i32 = 40_000;

fn email(id: i32) -> String {
    format!("{:08x}@example.org", (id as u32).wrapping_mul(0x9e37_79b1))
}

/// `code` is in no order either, and null now and then.
fn people(ids: Range<i32>) -> RecordBatch {
    let code = |id: i32| (id % 50 != 0).then_some(id.wrapping_mul(0x2545_f491));
    batch([
        ("id", Arc::new(Int32Array::from_iter_values(ids.clone()))),
        ("email", Arc::new(StringArray::from_iter_values(ids.clone().map(email)))),
        ("code", Arc::new(Int32Array::from_iter(ids.clone().map(code)))),
        ("note", Arc::new(StringArray::from_iter_values(ids.map(|id| sha256(&id.to_le_bytes()))))),
    ])
}

async fn three_segments(
    location: Location,
    properties: &[(&str, &str)],
) -> Result<AppendableTable> {
    let table = new_table(location).await;
    table.append(people(0..0)).await?;
    table.set_properties(properties.iter().copied()).await?;
    for part in 0..3 {
        table.append(people(part * ROWS..(part + 1) * ROWS)).await?;
    }
    Ok(table)
}

#[tokio::test]
async fn a_bloom_filter_or_a_key_leaves_one_stripe_of_one_segment() -> Result<()> {
    for property in ["bloom", "primary_key"] {
        let store = Spy::in_memory();
        three_segments(store.location(), &[(property, "email")]).await?;
        let table = open(store.location(), Verify::OnRead).await?;
        let sizes = Vec::from_iter(table.segments_as_of(4).await?.iter().map(|it| it.size));
        let find = ScanOptions::new().filter(format!("email = '{}'", email(77_777))).select(["id"]);
        let (rows, stats) = table.scan_as_of(4, find).await?.into_batches().await?;
        assert_eq!((lines(&rows), stats.segments_scanned), (vec!["77777".to_owned()], 1));
        assert!(stats.bytes_verified < sizes[0] / 3, "{stats:?} of {sizes:?}");
        let absent = session(&table).sql("SELECT * FROM t WHERE email = '7@example.org'").await?;
        assert_eq!((absent.collect().await?.len(), absent.stats()[0].segments_scanned), (0, 0));
    }
    Ok(())
}

#[tokio::test]
async fn without_one_the_other_columns_are_read_only_for_the_row_that_passes() -> Result<()> {
    let store = Spy::in_memory();
    three_segments(store.location(), &[]).await?;
    let table = open(store.location(), Verify::OnRead).await?;
    let all: u64 = table.segments_as_of(3).await?.iter().map(|it| it.size).sum();
    let find = format!("SELECT * FROM t WHERE email = '{}' AND id > 5", email(9));
    let find = session(&table).sql(&find).await?;
    assert_eq!(lines(&find.collect().await?), lines(&[people(9..10)]));
    assert!(find.stats()[0].bytes_verified < all / 2, "{:?} of {all}", find.stats());
    Ok(())
}

#[tokio::test]
async fn a_lookup_brings_no_error_that_a_plain_scan_lacks() -> Result<()> {
    let table = three_segments(Location::memory(), &[]).await?;
    let (a, b) = (email(5), email(9));
    let filter = format!("email IN ('{a}', '{b}') AND id % 5 <> 0 AND 4 / (id - 5) = 1");
    let found = query(&session(&table), &format!("SELECT * FROM t WHERE {filter}")).await?;
    assert_eq!(found, lines(&[people(9..10)]));
    Ok(())
}

/// A table as release 0.1 wrote it, with deltas for `code`.
async fn of_format_1(store: &Spy, rows: RecordBatch) {
    let with_id = |(id, field): (u32, &Arc<Field>)| {
        let metadata = [(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())];
        Field::clone(field).with_nullable(true).with_metadata(metadata.into())
    };
    let fields = Vec::from_iter((1..).zip(rows.schema_ref().fields()).map(with_id));
    let rows = RecordBatch::try_new(Schema::new(fields).into(), rows.columns().into()).unwrap();
    let deltas = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_column_encoding("code".into(), Encoding::DELTA_BINARY_PACKED);
    let mut file = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(deltas.build())).unwrap();
    file.write(&rows).unwrap();
    let (file, id) = (file.into_inner().unwrap(), "a".repeat(32));
    let columns = (1..).zip(rows.schema_ref().fields()).map(|(id, field)| {
        let kind = field.data_type().to_string().to_lowercase();
        json!({"id": id, "name": field.name(), "type": kind, "nullable": true})
    });
    let event = json!({
        "format": 1, "table": id, "event": 0, "prev": null, "commit": id,
        "time": "2026-03-01T00:00:00.000000Z", "operation": "append", "branch": "main",
        "settings": {"bounds": {"first": 32}}, "schema": Vec::from_iter(columns),
        "add": [{
            "id": id, "size": file.len(), "rows": rows.num_rows(), "sha256": sha256(&file),
            "block_size": 65536, "tail_offset": 0, "tail_sha256": sha256(&file), "bounds": [],
        }],
    });
    store.write(&format!("data/{id}.parquet"), file).await;
    store.write(&event_path(0), sealed(&event.to_string()).into_bytes()).await;
}

#[tokio::test]
async fn wrapping_deltas_of_format_1_allow_lookups_and_go_with_a_sorting_compaction() -> Result<()>
{
    let (store, mut columns) = (Spy::in_memory(), people(0..ROWS).columns().to_vec());
    let wrapping = (0..ROWS).map(|id| id.wrapping_mul(0x2545_f491));
    columns[2] = Arc::new(Int32Array::from_iter_values(wrapping));
    let rows = RecordBatch::try_new(people(0..1).schema(), columns)?;
    of_format_1(&store, rows.clone()).await;
    let table = open(store.location(), Verify::Full).await?;
    let (sql, find) =
        (session(&table), format!("SELECT * FROM t WHERE email = '{}'", email(7_777)));
    assert_eq!(query(&sql, &find).await?, lines(&[rows.slice(7_777, 1)]));

    table.compact(CompactOptions::new().sort_by("id")).await?;
    query(&sql, "DELETE FROM t WHERE id BETWEEN 1000 AND 7000").await?;
    assert_eq!(query(&sql, &find).await?, lines(&[rows.slice(7_777, 1)]));
    assert_eq!(query(&sql, "SELECT count(DISTINCT code) FROM t").await?, ["33999"]);
    Ok(())
}

#[tokio::test]
async fn lookups_agree_with_a_plain_scan_through_edits_and_changes_of_type() -> Result<()> {
    let properties = [("bloom", "email,code,id"), ("edits", "mark")];
    let table = three_segments(Location::memory(), &properties).await?;
    let (sql, rng) = (session(&table), &mut StdRng::seed_from_u64(seeds(0..1).start));
    for change in [
        "DELETE FROM t WHERE id % 3 = 0".to_owned(),
        format!("UPDATE t SET code = 7 WHERE email IN ('{}', '{}')", email(1), email(ROWS + 1)),
        "ALTER TABLE t ALTER COLUMN code TYPE BIGINT".to_owned(),
        "ALTER TABLE t RENAME COLUMN note TO remark".to_owned(),
    ] {
        query(&sql, &change).await?;
        let ids = [0, 1, 16_383, 16_384, ROWS - 1, ROWS + 1].into_iter();
        let ids = Vec::from_iter(ids.chain((0..4).map(|_| rng.random_range(0..3 * ROWS))));
        let list =
            |spell: fn(i32) -> String| Vec::from_iter(ids.iter().map(|&id| spell(id))).join(", ");
        for (column, values) in [
            ("email", list(|id| format!("'{}'", email(id)))),
            ("code", list(|id| id.wrapping_mul(0x2545_f491).to_string()) + ", 7, NULL"),
            ("code", "7, 5000000000".to_owned()),
        ] {
            let ask = async |filter: String| {
                query(&sql, &format!("SELECT * FROM t WHERE {filter} ORDER BY id")).await
            };
            let expected =
                ask(format!("CASE WHEN {column} IN ({values}) THEN 1 ELSE 0 END = 1")).await?;
            assert_eq!(ask(format!("{column} IN ({values})")).await?, expected, "{change}");
        }
    }
    assert_eq!(query(&sql, "SELECT id FROM t WHERE code = 7 ORDER BY id").await?, ["1", "40001"]);
    Ok(())
}

async fn first_filter(store: &Spy) -> (String, Vec<u8>, usize) {
    let path = segment_path(store, 2).await;
    let file = store.read(&path).await;
    let offsets: Value = serde_json::from_str(&in_footer(&file, "ledgerlake.bloom")).unwrap();
    (path, file, offsets["2"][0].as_u64().unwrap() as usize)
}

#[tokio::test]
async fn a_damaged_filter_is_refused() -> Result<()> {
    let store = Spy::in_memory();
    three_segments(store.location(), &[("bloom", "email")]).await?;
    let (path, mut file, start) = first_filter(&store).await;
    file[start..start + 3 * 32 * 1024].fill(0);
    store.write(&path, file).await;
    let table = open(store.location(), Verify::OnRead).await?;
    let find = format!("SELECT id FROM t WHERE email = '{}'", email(5));
    refused(query(&session(&table), &find).await, ErrorKind::Integrity, "has changed in the block");
    Ok(())
}

#[tokio::test]
async fn an_erasure_takes_the_filters_with_it() -> Result<()> {
    let store = Spy::in_memory();
    let table = three_segments(store.location(), &[("bloom", "email")]).await?;
    let (_, file, start) = first_filter(&store).await;
    table.erase("id = 5", EraseOptions::new().columns(["email"])).await?;
    for path in store.paths("data").await {
        assert!(memchr::memmem::find(&store.read(&path).await, &file[start..start + 64]).is_none());
    }
    let find = format!("SELECT id FROM t WHERE email IN ('{}', '{}')", email(5), email(6));
    assert_eq!(query(&session(&table), &find).await?, ["6"]);
    AppendableTable::builder(store.location()).verify_deep().await.map(drop)
}

#[tokio::test]
async fn the_property_takes_exact_types_and_follows_its_columns() -> Result<()> {
    let table = new_table(Location::memory()).await;
    table.append(people(0..1)).await?;
    let sql = session(&table);
    query(&sql, "ALTER TABLE t ADD COLUMN score DOUBLE").await?;
    refused(
        table.set_properties([("bloom", "score")]).await,
        ErrorKind::BadInput,
        "has the type Float64",
    );
    table.set_properties([("bloom", "email,code")]).await?;
    query(&sql, "ALTER TABLE t RENAME COLUMN email TO mail").await?;
    query(&sql, "ALTER TABLE t DROP COLUMN code").await?;
    assert_eq!(table.properties(ledgerlake::Point::Latest).await?["bloom"], "mail");
    Ok(())
}

#[tokio::test]
async fn a_compaction_gives_older_segments_their_filters_once() -> Result<()> {
    let table = new_table(Location::memory()).await;
    table.append(people(0..2_000)).await?;
    let compacts = async || table.compact(Default::default()).await.map(|it| it.event.is_some());
    assert!(!compacts().await?);
    table.set_properties([("bloom", "email")]).await?;
    assert!(compacts().await? && !compacts().await?);
    let absent = session(&table).sql("SELECT * FROM t WHERE email = '7@example.org'").await?;
    assert_eq!((absent.collect().await?.len(), absent.stats()[0].segments_scanned), (0, 0));
    Ok(())
}
