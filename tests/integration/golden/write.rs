//! How the golden files were made.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ledgerlake::arrow::array::{
    ArrayRef, Int64Array, MapArray, NullArray, RecordBatch, StringArray, StructArray,
};
use ledgerlake::arrow::array::{AsArray, Int32Array};
use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
use ledgerlake::arrow::ipc::writer::FileWriter;
use ledgerlake::datafusion::common::ScalarValue;
use ledgerlake::object_store::local::LocalFileSystem;
use ledgerlake::{
    AppendableTable, BundleOptions, CompactOptions, EraseOptions, ExpireOptions, ImportOptions,
    Location, Point, Result, Rows, SchemaChange, SigningKey, TableBuilder, UpsertOptions,
};

use super::{
    CSV, Golden, answer, answers, copy_into, keyed_delete, keyed_filter, keyed_replacement,
    keyed_rows, partitioned, repeated,
};
use crate::support::clock::{Clock, hour};
use crate::support::{batch, noisy_trades, query, session, trades};
use crate::types::{encoded, leaves, nested};

const DAY: Duration = Duration::from_secs(86_400);

fn at(hours: i64, folder: &Path) -> TableBuilder {
    Clock::at(hour(hours)).builder(folder)
}

/// Events 0 to 20 of `history`, which aren't signed.
async fn unsigned_events(folder: &Path, scratch: &Path) -> Result<()> {
    let table = at(0, folder).open_or_new().await?;
    let noted = table.with_message("first\nload").with_author("loader").with_metadata("run", "ü");
    noted.append(trades(0..2)).await?;
    table.append(trades(2..4)).await?;
    table.compact(CompactOptions::new().reclaim(true)).await?;

    let (table, file) = (at(1, folder).open().await?, scratch.join("rows.csv"));
    fs::write(&file, CSV)?;
    table.append_files([file], ImportOptions::new().idempotency_key("file")).await?;
    table.append(keyed_rows()).await?;
    table.create_tag("q1", Point::Latest).await?;
    table.compact(CompactOptions::new()).await?;
    table.revert(4).await?;
    keyed_delete(&session(&table)).await?;
    query(&session(&table), "UPDATE t SET qty = qty + 1 WHERE id = 8").await?;
    table.replace_where("id >= 9", keyed_replacement()).await?;

    let table = at(2, folder).open().await?;
    let changes = [
        SchemaChange::rename("qty", "shares"),
        SchemaChange::widen("shares", DataType::Decimal128(22, 2)),
        SchemaChange::drop("sym"),
        SchemaChange::add("sym", DataType::Utf8),
    ];
    table.alter(changes).await?;
    query(&session(&table), "INSERT INTO t VALUES (11, 1.5, 'new')").await?;
    table.create_branch("staging", Point::Latest).await?;
    query(&session(&table.on_branch("staging")), "INSERT INTO t (id) VALUES (12)").await?;
    table.publish("staging").await?;
    table.delete_branch("staging").await?;
    table.rollback(11).await?;
    table.create_tag("draft", 16).await?;
    table.delete_tag("draft").await.map(drop)
}

/// Every operation but `create`. It is the salvaged copy of a table that has lost a file.
async fn history(to: &Path, key: &SigningKey) -> Result<AppendableTable> {
    let scratch = tempfile::tempdir()?;
    let (folder, old) = (scratch.path().join("history"), SigningKey::generate("retired")?);
    unsigned_events(&folder, scratch.path()).await?;

    let table = at(3, &folder).sign_key(old.clone()).open().await?;
    table.set_keys([old.public_key().clone()]).await?;
    table.retain_at_least(DAY).await?;
    table.compact(CompactOptions::new().sort_by_descending("qty")).await?;
    table.set_keys([key.public_key().clone()]).await?;

    let table = at(4, &folder).sign_key(key.clone()).open().await?;
    table.append(trades(20..22)).await?;
    table.append(trades(22..24)).await?;
    table.create_branch("side", 23).await?;
    query(&session(&table.on_branch("side")), "INSERT OVERWRITE t VALUES (30, 'S', NULL)").await?;
    fs::remove_file(&table.segments_as_of(25).await?[1].path)?;
    at(5, &folder).sign_key(key.clone()).salvage(to.join("history")).await?;

    relative(to, "history")?.sign_key(key.clone()).open().await
}

/// Named this way, a table leaves no absolute path in a receipt.
fn relative(to: &Path, name: &str) -> Result<TableBuilder> {
    let store = Arc::new(LocalFileSystem::new_with_prefix(to)?);
    Ok(AppendableTable::builder(Location::in_store(store, name)))
}

/// Its export of `keyed` leaves out the marked rows.
async fn bundle(to: &Path) -> Result<()> {
    let keyed = relative(to, "keyed")?.open().await?;
    fs::write(to.join("keyed.anchor"), keyed.anchor()?.to_string())?;
    let sql = "SELECT sym, sum(qty) AS qty FROM t AS OF EVENT 3 GROUP BY sym ORDER BY sym";
    session(&keyed).bundle(sql, None, to.join("bundle"), BundleOptions::new()).await.map(drop)
}

/// Signed from its creation, with every setting, a segment of several blocks, and a struct
/// whose fields change.
async fn guarded(folder: &Path, key: &SigningKey) -> Result<AppendableTable> {
    let rows = |ids: ArrayRef, noise: ArrayRef| {
        let (zip, city) = (vec![7; ids.len()], vec!["Oslo"; ids.len()]);
        let inside = batch([
            ("zip", Arc::new(Int32Array::from(zip))),
            ("city", Arc::new(StringArray::from(city))),
        ]);
        batch([("id", ids), ("noise", noise), ("address", Arc::new(StructArray::from(inside)))])
    };
    let few: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    let (few, many) = (rows(few.clone(), few), noisy_trades().slice(0, 9_000));
    let options = at(0, folder).sign_key(key.clone()).append_only(true).min_retention(DAY);
    let table = options.bounds(["id"]).create(&few.schema()).await?;
    table.append(few).await?;
    let changes = [
        SchemaChange::rename(["address", "city"], "town"),
        SchemaChange::add(["address", "city"], DataType::Utf8),
        SchemaChange::widen(["address", "zip"], DataType::Int64),
    ];
    table.alter(changes).await?;
    table
        .append(batch([("id", many.column(0).clone()), ("noise", many.column(2).clone())]))
        .await?;
    Ok(table)
}

/// The forms of events that `history` lacks.
async fn rare(to: &Path) -> Result<AppendableTable> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().join("rare");
    let table = at(0, &folder).min_retention(DAY).open_or_new().await?;
    table.append(trades(0..600)).await?;
    table.append(trades(0..0)).await?;
    table.delete("id = 1").await?;
    let keyed = Rows::from(trades(601..602)).idempotency_key("expression");
    table.replace_where(keyed_filter(), keyed).await?;
    let keyed = ImportOptions::new().idempotency_key("folder");
    table.append_files([partitioned(scratch.path())], keyed).await?;

    let stray = File::create(folder.join(format!("data/{}.parquet", "a".repeat(32))))?;
    stray.set_modified(hour(0).into())?;
    let table = at(48, &folder).open().await?;
    table.expire(ExpireOptions::older_than(DAY)).await?;
    // It changes too many runs of rows to list them.
    table.delete("id % 2 = 0 AND id < 600").await?;
    table.compact(CompactOptions::new()).await?;
    fs::remove_file(&table.segments_as_of(Point::Latest).await?[0].path)?;
    at(49, &folder).salvage(to).await?;
    AppendableTable::open(to).await
}

/// Constraints, deletion marks, and the events that have them.
async fn keyed(folder: &Path) -> Result<AppendableTable> {
    let table = at(0, folder).primary_key(["id"]).property("constraint.positive", "qty >= 0");
    let table = table.open_or_new().await?;
    table.append(trades(0..6)).await?;
    table.upsert(trades(5..8), UpsertOptions::new()).await?;
    let session = session(&table);
    for sql in [
        "MERGE INTO t USING (VALUES (1), (9)) s (id) ON t.id = s.id
         WHEN MATCHED THEN UPDATE SET qty = 1 WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)",
        "BEGIN",
        "DELETE FROM t WHERE id = 2",
        "INSERT INTO t VALUES (2, 'Z', 0)",
        "COMMIT",
    ] {
        crate::support::query(&session, sql).await?;
    }
    table.revert(2).await?;
    let all = Rows::from(trades(0..9)).idempotency_key("all");
    table.upsert(all, UpsertOptions::new().delete_missing(true)).await?;
    table.compact(CompactOptions::new()).await.map(|_| table)
}

/// Bloom filters over one stripe and over two, text that is stored by its prefixes, and a segment of large rows.
async fn lookups(folder: &Path) -> Result<AppendableTable> {
    let table = at(0, folder).property("bloom", "id,sym").open_or_new().await?;
    table.append(trades(0..16_400)).await?;
    table.append(trades(20_000..21_024)).await?;
    let ids = "INSERT INTO t SELECT value, 'id-' || value, 0 FROM range(100000, 132768)";
    query(&session(&table), ids).await?;
    query(&session(&table), "INSERT INTO t VALUES (-1, repeat('x', 2000), 0)").await.map(|_| table)
}

/// Cells that are proven and cells that are vouched for, a whole row, and a branch that takes it in.
async fn erased(folder: &Path) -> Result<AppendableTable> {
    let table = at(0, folder).personal(["sym"]).open_or_new().await?;
    table.append(trades(0..10)).await?;
    table.append(trades(10..13)).await?;
    table.create_branch("b", 0).await?;
    table.erase("id = 1", EraseOptions::new().columns(["sym"])).await?;
    table.erase("id = 11", EraseOptions::new().columns(["qty"])).await?;
    table.erase("id IN (1, 8)", EraseOptions::new()).await.map(|_| table)
}

/// It ends with a loss on record.
async fn imported(folder: &Path) -> Result<AppendableTable> {
    let table = at(0, folder).open_or_new().await?;
    table.import_from("examples/delta", ledgerlake::SourceOptions::new()).await?;
    let ahead = ledgerlake::Location::memory();
    table.copy(&ahead).await?;
    let ahead = AppendableTable::open(ahead).await?;
    ahead.create_tag("lost", 0).await?;
    table.record_loss(&ahead.anchor()?).await?;
    Ok(table)
}

/// Every type, with bounds wherever there can be any. `types.arrow` holds what was appended.
async fn types(to: &Path) -> Result<()> {
    let text: ArrayRef =
        Arc::new(StringArray::from(vec![Some("a".into()), None, Some("ü".repeat(40))]));
    let flat = [leaves(), encoded(&text).into(), vec![Arc::new(NullArray::new(3))]].concat();
    let mut inside = nested(&text);
    let (entry, offsets, entries, nulls, _) = inside[1].as_map().clone().into_parts();
    inside.push(Arc::new(MapArray::new(entry, offsets, entries, nulls, true)));

    let (bounded, columns) = (flat.len(), [flat, inside].concat());
    let field = |(at, column): (usize, &ArrayRef)| {
        let unit = HashMap::from_iter((at == 0).then(|| ("unit".to_owned(), "none".to_owned())));
        Field::new(format!("c{at}"), column.data_type().clone(), true).with_metadata(unit)
    };
    let schema = Arc::new(Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>()));
    let rows = RecordBatch::try_new(schema.clone(), columns)?;
    let options = at(0, &to.join("types")).bounds((0..bounded).map(|at| format!("c{at}")));
    let table = options.open_or_new().await?;
    table.append(Rows::from(rows.clone()).idempotency_key("types")).await?;
    table.append(repeated(&rows)).await?;

    let mut file = FileWriter::try_new(File::create(to.join("types.arrow"))?, &schema)?;
    file.write(&rows)?;
    Ok(file.finish()?)
}

/// A table of format 1 that goes on to a checkpoint, which has manifests and parts of each index.
/// Its first thousand events are kept only in their pack.
async fn long(folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    copy_into(&Golden(1).folder().join("rare"), folder);
    let table = at(100, folder).open().await?;
    table.set_properties([("owner", "finance")]).await?;
    table.create_branch("b", Point::Latest).await?;
    table.on_branch("b").append(trades(0..0)).await?;
    table.publish("b").await?;
    while let Some(event) = table.head().map(|head| head + 1).filter(|&event| event <= 1_000) {
        let (name, id) = (format!("{event:_<250}"), event as i64);
        match event {
            ..50 => table.append(trades(id..id + 1)).await?,
            50..200 => table.create_tag(&name, Point::Latest).await?,
            200..350 => table.append(Rows::from(trades(0..0)).idempotency_key(name)).await?,
            _ => table.append(trades(0..0)).await?,
        };
    }
    table.create_branch("old", 49).await?;
    fs::write(folder.with_extension("answers"), answer(&table, Point::Latest).await)?;
    fs::remove_file(folder.join("_packs/newest.jsonl"))?;
    Ok(fs::remove_dir_all(folder.join("_ledger/000000000"))?)
}

#[tokio::test]
#[ignore = "for a new format: LEDGERLAKE_GOLDEN names the folder to make"]
async fn make_golden_files() -> Result<()> {
    let to = std::path::PathBuf::from(std::env::var_os("LEDGERLAKE_GOLDEN").unwrap());
    fs::create_dir(&to)?;
    let key = SigningKey::generate("tests")?;
    let (history, guarded) = (history(&to, &key).await?, guarded(&to.join("guarded"), &key).await?);
    types(&to).await?;
    long(&to.join("long")).await?;

    let rare = rare(&to.join("rare")).await?;

    // No engine can sum integers in another way.
    let sql =
        "SELECT sym, sum(qty) AS total, now() AS at, $1 AS a, $2 AS b, $3 AS c, $4 AS d, $5 AS e
        FROM (SELECT * FROM t AS OF TAG 'q1' UNION ALL SELECT * FROM t
        UNION ALL SELECT * FROM t AS OF EVENT 4 UNION ALL SELECT * FROM t AS OF SNAPSHOT $6
        UNION ALL SELECT * FROM t AS OF TIMESTAMP '2026-03-01 01:30') GROUP BY sym ORDER BY sym";
    let values = vec![
        ScalarValue::from(0.1),
        ScalarValue::TimestampNanosecond(Some(1), Some("Europe/Oslo".into())),
        ScalarValue::Decimal128(Some(150), 10, 2),
        ScalarValue::new_interval_mdn(1, 2, 3),
        ScalarValue::Date32(None),
        ScalarValue::from(format!("{:.8}", history.log().await.unwrap()[8].hash)),
    ];
    let receipt = session(&history).record(sql, Some(values.into())).await?.finish().await?;
    let cursor = history.changes(8, Some(8)).await?.cursor();
    let older = history.anchor()?;
    let writer = at(6, &to.join("history")).sign_key(key.clone()).open().await?;
    writer.append(trades(24..25)).await?;
    let anchor = writer.anchor()?;
    for (name, text) in [
        ("tests.key", format!("{}\n", key.reveal())),
        ("tests.key.pub", format!("{}\n", key.public_key())),
        ("history.anchor", anchor.to_string()),
        ("older.anchor", older.to_string()),
        ("event.proof", writer.prove_event(9, &anchor).await?.to_string()),
        ("extension.proof", writer.prove_extension(&older, &anchor).await?.to_string()),
        ("receipt.json", receipt.to_string()),
        ("history.cursor", format!("{cursor}\n")),
        ("rare.answers", answers(&rare, usize::MAX).await),
        ("keyed.answers", answers(&keyed(&to.join("keyed")).await?, usize::MAX).await),
        ("lookups.answers", answers(&lookups(&to.join("lookups")).await?, usize::MAX).await),
        ("erased.answers", answers(&erased(&to.join("erased")).await?, usize::MAX).await),
        ("imported.answers", answers(&imported(&to.join("imported")).await?, usize::MAX).await),
        ("history.answers", answers(&writer, usize::MAX).await),
        ("guarded.answers", answers(&guarded, usize::MAX).await),
    ] {
        fs::write(to.join(name), text)?;
    }
    bundle(&to).await
}
