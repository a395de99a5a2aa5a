//! What an append takes, what it refuses, and what it leaves behind.

use std::sync::Arc;

use ledgerlake::arrow::array::*;
use ledgerlake::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use ledgerlake::arrow::error::ArrowError;
use ledgerlake::{AppendableTable, ErrorKind, Location, Operation, Point, Rows};
use parquet::file::reader::{FileReader, SerializedFileReader};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{
    batch, ids, ledger, lines, new_table, query, refused, scan, session, table_of, trades, up_to,
};

#[tokio::test]
async fn the_first_commit_is_event_0_whether_it_creates_or_appends() {
    let created = AppendableTable::create(anywhere(), &trades(0..0).schema()).await.unwrap();
    assert_eq!(
        (created.log().await.unwrap()[0].event, created.log().await.unwrap()[0].operation),
        (0, Operation::Create)
    );
    assert_eq!(created.append(trades(0..2)).await.unwrap().event, 1);
    assert_eq!(ids(&created, 0).await.unwrap(), [0; 0]);

    let location = anywhere();
    let appended = new_table(&location).await;
    refused(appended.schema(Point::Latest).await, ErrorKind::NoSuchTable, "no table");
    let event = appended
        .with_message("m")
        .with_author("a")
        .with_metadata("k", "v")
        .append(trades(0..2))
        .await
        .unwrap();
    assert_eq!((event.event, event.operation, event.added_records), (0, Operation::Append, 2));
    assert_eq!(
        (event.message.as_deref(), event.author.as_deref(), &event.metadata["k"][..]),
        (Some("m"), Some("a"), "v")
    );
    assert_eq!(AppendableTable::open(&location).await.unwrap().log().await.unwrap(), [event]);
    refused(
        AppendableTable::create(&location, &trades(0..0).schema()).await,
        ErrorKind::BadInput,
        "already a table",
    );
}

#[tokio::test]
async fn columns_match_by_name_and_convert_without_loss() {
    let table = table_of(anywhere(), 1).await;
    let qty: ArrayRef = Arc::new(Float32Array::from(vec![Some(70.0), None]));
    table
        .append(batch([("qty", qty), ("id", Arc::new(UInt8Array::from(vec![7, 8])))]))
        .await
        .unwrap();
    assert_eq!(lines(&scan(&table, 1).await.unwrap())[3..], ["7 NULL 70", "8 NULL NULL"]);
}

#[tokio::test]
async fn rows_that_do_not_fit_are_refused_by_column_and_leave_nothing() {
    let store = Spy::new();
    let schema = Schema::new(vec![
        Field::new("id", DataType::Int64, false),
        Field::new("price", DataType::Decimal128(4, 2), true),
        Field::new("ratio", DataType::Float64, true),
        Field::new("at", "Timestamp(ms)".parse().unwrap(), true),
        Field::new_struct("address", vec![Field::new("zip", DataType::Int16, true)], true),
    ]);
    let table =
        AppendableTable::builder(store.location()).target_size(1).create(&schema).await.unwrap();
    let id: ArrayRef = Arc::new(Int64Array::from(vec![1]));
    let with = |name, array: ArrayRef| batch([("id", id.clone()), (name, array)]);
    let decimal = |value, scale| {
        Arc::new(Decimal128Array::from(vec![value]).with_precision_and_scale(4, scale).unwrap())
    };
    let address = |name| {
        Arc::new(StructArray::from(batch([(name, Arc::new(Int32Array::from(vec![70_000])))])))
    };
    for (rows, words) in [
        (
            batch([("id", Arc::new(Float64Array::from(vec![1.5])))]),
            "\"id\": it holds Int64, which can't keep the value 1.5",
        ),
        (
            batch([("id", Arc::new(UInt64Array::from(vec![u64::MAX])))]),
            "can't keep the value 18446744073709551615",
        ),
        (
            batch([("id", Arc::new(StringArray::from(vec!["1"])))]),
            "\"id\": it holds Int64, but the rows have Utf8",
        ),
        (
            batch([("id", Arc::new(Int64Array::from(vec![None])))]),
            "\"id\": it is NOT NULL, but a value is null",
        ),
        (batch([("price", decimal(1, 2))]), "\"id\": it is NOT NULL, and the rows don't have it"),
        (with("id", id.clone()), "\"id\" appears twice"),
        (with("Price", decimal(1, 2)), "no column \"Price\", only id, price"),
        (with("price", decimal(1_234, 3)), "can't keep the value 1.234"),
        (
            with("price", decimal(1 << 40, 2)),
            "\"price\": Invalid argument error: 10995116277.76 is too large",
        ),
        (
            with("ratio", Arc::new(Int64Array::from(vec![(1 << 53) + 1]))),
            "can't keep the value 9007199254740993",
        ),
        (
            with("at", Arc::new(TimestampNanosecondArray::from(vec![1]))),
            "\"at\": it holds Timestamp(ms), which can't keep",
        ),
        (
            with("at", Arc::new(TimestampMillisecondArray::from(vec![1]).with_timezone("UTC"))),
            "but the rows have",
        ),
        (
            with("address", address("zip")),
            "\"address.zip\": it holds Int16, which can't keep the value 70000",
        ),
        (with("address", address("city")), "\"address\": it has no field \"city\""),
    ] {
        refused(
            table.append(vec![batch([("id", id.clone())]), rows]).await,
            ErrorKind::BadInput,
            words,
        );
    }
    assert_eq!((table.head(), store.paths("data").await), (Some(0), Vec::new()));
}

#[tokio::test]
async fn values_that_belong_to_no_row_are_ignored() {
    let schema =
        Schema::new(vec![Field::new_list("l", Field::new("item", DataType::Int8, true), true)]);
    let table = AppendableTable::create(anywhere(), &schema).await.unwrap();
    let lists =
        ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1 << 40)]), Some([Some(5)])]);
    table.append(batch([("l", Arc::new(lists))]).slice(1, 1)).await.unwrap();
    assert_eq!(lines(&scan(&table, 1).await.unwrap()), ["[5]"]);
}

#[tokio::test]
async fn a_stream_that_fails_commits_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let table =
        AppendableTable::builder(folder.path()).target_size(100).open_or_new().await.unwrap();
    let batches = [Ok(trades(0..100)), Err(ArrowError::ParseError("torn".into()))];
    let rows = Rows::from_reader(RecordBatchIterator::new(batches, trades(0..0).schema()));
    refused(table.append(rows).await, ErrorKind::BadInput, "torn");
    assert_eq!(std::fs::read_dir(folder.path().join("data")).unwrap().count(), 0);
    refused(AppendableTable::open(folder.path()).await, ErrorKind::NoSuchTable, "no table");
}

#[tokio::test]
async fn a_large_append_is_split_at_the_target_size_and_keeps_its_order() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(0));
    // Above the size at which an upload goes in parts.
    let target = 10 << 20;
    let table =
        AppendableTable::builder(folder.path()).target_size(target).open_or_new().await.unwrap();
    let noise =
        BinaryArray::from_iter_values((0..2_500).map(|_| {
            (0..1_250).flat_map(|_| rng.random::<u64>().to_le_bytes()).collect::<Vec<_>>()
        }));
    let event = table
        .append(batch([
            ("id", Arc::new(Int64Array::from(up_to(2_500)))),
            ("noise", Arc::new(noise)),
        ]))
        .await
        .unwrap();
    let sizes: Vec<_> =
        table.segments_as_of(0).await.unwrap().iter().map(|segment| segment.size).collect();
    assert_eq!((event.added_segments, sizes.len()), (2, 2));
    assert!((target..target + (5 << 20)).contains(&sizes[0]), "{sizes:?}");
    assert_eq!(ids(&table, 0).await.unwrap(), up_to(2_500));
    assert_eq!(std::fs::read_dir(folder.path().join("data")).unwrap().count(), 2);
}

#[tokio::test]
async fn bounds_cover_the_first_32_columns_or_those_chosen() {
    let wide = (0..40).map(|n| (format!("c{n}"), Arc::new(Int64Array::from(vec![n])) as ArrayRef));
    let wide = RecordBatch::try_from_iter(wide).unwrap();
    for (chosen, expected) in
        [(None, (1..=32).collect()), (Some(vec!["c39", "c0"]), vec![1, 40]), (Some(vec![]), vec![])]
    {
        let store = Spy::new();
        let builder = chosen
            .into_iter()
            .fold(AppendableTable::builder(store.location()), |builder, names| {
                builder.bounds(names)
            });
        builder.open_or_new().await.unwrap().append(wide.clone()).await.unwrap();
        // A later writer follows the table's choice without being told.
        let table = new_table(store.location()).await;
        table.append(wide.clone()).await.unwrap();
        let footer = ledger::bounds(&store, 1).await;
        let bounds = footer["bounds"].as_array().into_iter().flatten();
        assert_eq!(
            bounds.map(|bounds| bounds["id"].as_i64().unwrap()).collect::<Vec<_>>(),
            expected
        );
        assert_eq!(
            query(&session(&table), "SELECT min(c35), count(c35) FROM t WHERE c34 = 34")
                .await
                .unwrap(),
            ["35 2"]
        );

        let other = AppendableTable::builder(store.location()).bounds(["c1"]).open().await.unwrap();
        refused(
            other.append(wide.clone()).await,
            ErrorKind::BadInput,
            "fixed when a table is made",
        );
    }
    let unknown =
        AppendableTable::builder(anywhere()).bounds(["nope"]).create(&wide.schema()).await;
    refused(unknown, ErrorKind::BadInput, "\"nope\"");
}

#[tokio::test]
async fn a_copy_of_the_folder_is_the_same_table_under_any_name() {
    let folder = tempfile::tempdir().unwrap();
    let (first, second) = (folder.path().join("new/deeper"), folder.path().join("ü 50% #1 ?x"));
    let log = table_of(&first, 2).await.log().await.unwrap();
    std::fs::rename(first, &second).unwrap();
    let url = url::Url::from_directory_path(&second).unwrap();
    for location in [Location::from(&second), url.as_str().into()] {
        let table = AppendableTable::open(location).await.unwrap();
        assert_eq!(
            (table.log().await.unwrap(), ids(&table, 1).await.unwrap()),
            (log.clone(), up_to(6))
        );
        assert!(
            table
                .segments_as_of(1)
                .await
                .unwrap()
                .iter()
                .all(|segment| std::fs::exists(&segment.path).unwrap())
        );
    }
}

/// On an object store it goes up in parts, and is hashed in parts.
#[tokio::test]
async fn a_large_segment_comes_back_whole_and_a_change_at_its_end_is_noticed() {
    use ledgerlake::arrow::array::BinaryArray;
    use rand::{RngCore, SeedableRng};

    let mut noise = vec![0; 17 << 20];
    rand::rngs::SmallRng::seed_from_u64(0).fill_bytes(&mut noise);
    let rows = batch([("noise", Arc::new(BinaryArray::from_iter_values(noise.chunks(1 << 16))))]);
    let store = Spy::new();
    let table = new_table(store.location()).await;
    assert_eq!(table.append(rows.clone()).await.unwrap().added_segments, 1);
    let batches = scan(&table, 0).await.unwrap();
    assert!(ledgerlake::arrow::compute::concat_batches(&rows.schema(), &batches).unwrap() == rows);
    store.flip(&store.paths("data").await[0], (17 << 20) - 9).await;
    refused(table.verify().await, ErrorKind::Integrity, "has changed");
}

#[tokio::test]
async fn a_column_has_a_dictionary_only_where_its_first_rows_show_a_gain() {
    let rng = &mut StdRng::seed_from_u64(0);
    let picks: Vec<i64> = (0..40_000).map(|_| rng.random_range(0..3_000)).collect();
    let texts = |of: fn(i64) -> i64| {
        StringArray::from_iter_values((0..40_000).map(|row| of(row).to_string()))
    };
    let rows = batch([
        ("unique", Arc::new(texts(|row| row))),
        ("in runs", Arc::new(texts(|row| row / 20))),
        ("close", Arc::new(Int64Array::from(picks.clone()))),
        ("far apart", Arc::new(Int64Array::from_iter_values(picks.iter().map(|pick| pick << 40)))),
    ]);
    let folder = tempfile::tempdir().unwrap();
    let table = new_table(folder.path()).await;
    table.append(vec![rows.slice(0, 7), rows.slice(7, 39_993)]).await.unwrap();
    let file = std::fs::File::open(&table.segments_as_of(0).await.unwrap()[0].path).unwrap();
    let file = SerializedFileReader::new(file).unwrap();
    let columns = file.metadata().row_group(0).columns().iter();
    let have_dictionaries: Vec<_> =
        columns.map(|column| column.dictionary_page_offset().is_some()).collect();
    assert_eq!(have_dictionaries, [false, true, false, true]);
    assert_eq!(lines(&scan(&table, 0).await.unwrap()), lines(&[rows]));
}
