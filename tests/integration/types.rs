//! Every Arrow type that Parquet can hold comes back as it went in.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake::arrow::array::*;
use ledgerlake::arrow::buffer::OffsetBuffer;
use ledgerlake::arrow::compute::{cast, concat_batches};
use ledgerlake::arrow::datatypes::*;
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Point, ScanOptions};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::LogicalType;

use crate::support::ledger::{action, forge};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{batch, lines, new_table, query, refused, scan, session, sized};

fn to(array: impl Array, data_type: &str) -> ArrayRef {
    cast(&array, &data_type.parse().unwrap()).unwrap_or_else(|error| panic!("{data_type}: {error}"))
}

/// Three values of each type: a low one, a null and a high one.
pub fn leaves() -> Vec<ArrayRef> {
    macro_rules! three {
        ($array:ty, $low:expr, $high:expr) => {
            <$array>::from(vec![Some($low), None, Some($high)])
        };
    }
    let mut arrays: Vec<ArrayRef> = vec![
        Arc::new(three!(BooleanArray, false, true)),
        Arc::new(three!(Int8Array, i8::MIN, i8::MAX)),
        Arc::new(three!(Int16Array, i16::MIN, i16::MAX)),
        Arc::new(three!(Int32Array, i32::MIN, i32::MAX)),
        Arc::new(three!(Int64Array, i64::MIN, i64::MAX)),
        Arc::new(three!(UInt8Array, 0, u8::MAX)),
        Arc::new(three!(UInt16Array, 0, u16::MAX)),
        Arc::new(three!(UInt32Array, 0, u32::MAX)),
        Arc::new(three!(UInt64Array, 0, u64::MAX)),
        Arc::new(three!(Date32Array, -719_162, 2_932_896)),
        Arc::new(three!(Date64Array, -86_400_000, 86_400_001)),
        Arc::new(three!(Time32SecondArray, 0, 86_399)),
        Arc::new(three!(Time32MillisecondArray, 0, 86_399_999)),
        Arc::new(three!(Time64MicrosecondArray, 0, 86_399_999_999)),
        Arc::new(three!(Time64NanosecondArray, 0, 86_399_999_999_999)),
        Arc::new(
            three!(TimestampNanosecondArray, i64::MIN + 1, i64::MAX)
                .with_timezone("America/New_York"),
        ),
        Arc::new(three!(IntervalYearMonthArray, -13, 25)),
        Arc::new(three!(
            IntervalDayTimeArray,
            IntervalDayTime::new(-1, -5),
            IntervalDayTime::new(2, 7)
        )),
        Arc::new(
            FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                [Some([0; 70]), None, Some([255; 70])].into_iter(),
                70,
            )
            .unwrap(),
        ),
    ];
    for name in ["Float16", "Float32", "Float64"] {
        arrays.extend([
            to(three!(Float64Array, -0.0, f64::NAN), name),
            to(three!(Float64Array, f64::NEG_INFINITY, 0.5), name),
        ]);
    }
    for name in ["Utf8", "LargeUtf8", "Utf8View", "Binary", "LargeBinary", "BinaryView"] {
        arrays.push(to(three!(StringArray, "", "ü\0 and more than twelve bytes"), name));
    }
    for unit in ["s", "ms", "us", "ns"] {
        for name in [
            format!("Timestamp({unit})"),
            format!("Timestamp({unit}, \"+05:30\")"),
            format!("Duration({unit})"),
        ] {
            arrays.push(to(three!(Int64Array, -1, 1_772_353_801), &name));
        }
    }
    for (name, precision) in [
        ("Decimal32", 9),
        ("Decimal64", 5),
        ("Decimal64", 18),
        ("Decimal128", 2),
        ("Decimal128", 38),
        ("Decimal256", 10),
        ("Decimal256", 76),
    ] {
        let most = format!("{}.9", "9".repeat(precision - 1));
        arrays.push(to(
            three!(StringArray, format!("-{most}"), most),
            &format!("{name}({precision}, 1)"),
        ));
    }
    arrays
}

pub fn encoded(values: &ArrayRef) -> [ArrayRef; 3] {
    [
        Arc::new(DictionaryArray::new(
            Int8Array::from(vec![Some(2), None, Some(0)]),
            values.clone(),
        )),
        Arc::new(DictionaryArray::new(
            UInt32Array::from(vec![Some(2), None, Some(0)]),
            values.clone(),
        )),
        Arc::new(RunArray::try_new(&Int32Array::from(vec![1, 2, 3]), values).unwrap()),
    ]
}

pub fn nested(values: &ArrayRef) -> Vec<ArrayRef> {
    let item = Arc::new(Field::new("element", values.data_type().clone(), true));
    let (offsets, nulls) =
        (OffsetBuffer::from_lengths([3, 0, 0]), || Some(vec![true, false, true].into()));
    let list = ListArray::new(item.clone(), offsets.clone(), values.clone(), nulls());
    let keys: ArrayRef = Arc::new(Int32Array::from(vec![3, 1, 2]));
    let pair = Fields::from(vec![Arc::new(Field::new("k", DataType::Int32, false)), item.clone()]);
    let entries = StructArray::new(pair.clone(), vec![keys.clone(), values.clone()], None);
    let entries_field = Arc::new(Field::new("pairs", entries.data_type().clone(), false));
    let mut arrays: Vec<ArrayRef> = vec![
        Arc::new(StructArray::new(pair, vec![keys, values.clone()], nulls())),
        Arc::new(MapArray::new(entries_field, offsets, entries, nulls(), false)),
        Arc::new(FixedSizeListArray::new(item.clone(), 1, values.clone(), nulls())),
    ];
    let kinds = [DataType::List, DataType::LargeList, DataType::ListView, DataType::LargeListView];
    arrays.extend(kinds.map(|kind| cast(&list, &kind(item.clone())).unwrap()));
    arrays
}

/// Through an append, a compaction, and a fresh handle that takes the types from the ledger.
async fn round_trip(array: ArrayRef) -> ledgerlake::Result<AppendableTable> {
    let (rows, location) = (batch([("c", array)]), anywhere());
    let writer = new_table(&location).await;
    writer.append(rows.clone()).await?;
    writer.append(rows.slice(1, 2)).await?;
    writer.compact(CompactOptions::new()).await?;
    let table = AppendableTable::open(location).await?;
    let first = scan(&table, 0).await?;
    match rows.column(0).data_type() {
        // Arrow can't make these dictionaries again, so their values are stored plain.
        DataType::Dictionary(_, values)
            if matches!(
                **values,
                DataType::Boolean | DataType::Duration(_) | DataType::Interval(_)
            ) =>
        {
            assert_eq!(first[0].column(0).data_type(), &**values);
        }
        _ => assert_eq!(first[0].schema(), rows.schema()),
    }
    assert_eq!(lines(&first), lines(std::slice::from_ref(&rows)), "{}", rows.schema());
    assert_eq!(
        lines(&scan(&table, 2).await?),
        lines(&[rows.clone(), rows.slice(1, 2)]),
        "{}",
        rows.schema()
    );
    let export = tempfile::tempdir()?;
    table.export(0, &table.anchor()?, &export).await?;
    assert_eq!(lines(&crate::export::rows_in(export.path()).1), lines(&first), "{}", rows.schema());
    let copy = export.path().join("copy.parquet");
    query(
        &session(&table),
        &format!("COPY (SELECT c FROM t AS OF EVENT 0) TO '{}'", copy.display()),
    )
    .await?;
    let copied = parquet_at(copy).build().unwrap().collect::<Result<Vec<_>, _>>()?;
    assert_eq!(lines(&copied), lines(&first), "{}", rows.schema());
    session(&table).record("SELECT * FROM t", None).await?.finish().await?;
    // The first segment is written again, with its first row in the place of the others.
    let (edited, first_row) = (table.on_branch("edited"), lines(&[rows.slice(0, 1)]).remove(0));
    table.create_branch("edited", 0).await?;
    query(
        &session(&edited),
        "UPDATE t SET c = old.c FROM (SELECT c FROM t AS OF EVENT 0 LIMIT 1) old",
    )
    .await?;
    query(&session(&edited), "DELETE FROM t LIMIT 1").await?;
    let expected = vec![first_row; rows.num_rows() - 1];
    assert_eq!(lines(&scan(&edited, Point::Latest).await?), expected, "{}", rows.schema());
    let changes: Vec<_> = table.changes(0, None).await?.try_collect().await?;
    assert_eq!(
        lines(&[changes[0].project(&[0])?]),
        lines(&[rows.slice(1, 2)]),
        "{}",
        rows.schema()
    );
    Ok(table)
}

async fn all_round_trip(arrays: impl IntoIterator<Item = ArrayRef>) {
    let mut failures = Vec::new();
    // The step shares no factor with the number of encodings or of nestings, so each has its turn.
    for array in arrays.into_iter().step_by(sized(4, 1)) {
        let data_type = array.data_type().clone();
        failures.extend(round_trip(array).await.err().map(|error| format!("{data_type}: {error}")));
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[tokio::test]
async fn plain_types_come_back_bit_for_bit_and_can_be_filtered() {
    for array in leaves() {
        let table = round_trip(array.clone()).await.unwrap();
        assert_eq!(scan(&table, 0).await.unwrap()[0].column(0), &array);
        let session = session(&table);
        for row in [0, 2] {
            let value =
                ledgerlake::datafusion::scalar::ScalarValue::try_from_array(&array, row).unwrap();
            let found = session
                .sql_with_params("SELECT c FROM t AS OF EVENT 0 WHERE c = $1", vec![value])
                .await
                .unwrap();
            assert_eq!(
                lines(&found.collect().await.unwrap()),
                lines(&[batch([("c", array.slice(row, 1))])]),
                "{}",
                array.data_type()
            );
        }
        assert_eq!(query(&session, "SELECT count(c), count(*) FROM t").await.unwrap(), ["3 5"]);
    }
}

#[tokio::test]
async fn dictionaries_and_runs_of_every_type_come_back() {
    all_round_trip(leaves().iter().flat_map(encoded)).await;
}

#[tokio::test]
async fn nested_types_come_back() {
    let mut items: Vec<ArrayRef> = vec![Arc::new(NullArray::new(3))];
    items.extend(leaves().into_iter().step_by(7));
    items.extend(encoded(&to(StringArray::from(vec![Some("a"), None, Some("b")]), "Utf8")));
    items.extend(nested(&items[2]));
    all_round_trip([items[0].clone()].into_iter().chain(items.iter().flat_map(nested))).await;
}

#[tokio::test]
async fn small_dictionary_keys_never_overflow_across_batches() {
    let hundred = |from: i32| {
        let values = StringArray::from_iter_values((from..from + 100).map(|n| n.to_string()));
        batch([(
            "c",
            Arc::new(DictionaryArray::new(Int8Array::from_iter_values(0..100), Arc::new(values))),
        )])
    };
    let batches = vec![hundred(0), hundred(100), hundred(200)];
    let table = new_table(anywhere()).await;
    table.append(batches.clone()).await.unwrap();
    let plain = batches
        .iter()
        .map(|rows| batch([("c", cast(rows.column(0), &DataType::Utf8).unwrap())]))
        .collect::<Vec<_>>();
    table.append(concat_batches(&plain[0].schema(), &plain).unwrap()).await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    assert_eq!(
        lines(&scan(&table, Point::Latest).await.unwrap()),
        lines(&[batches.clone(), batches].concat())
    );
}

#[tokio::test]
async fn small_keys_and_run_ends_hold_the_values_of_many_appends() {
    let runs = r#"RunEndEncoded("run_ends": non-null Int16, "values": Utf8)"#;
    for (layout, rows, is_nested) in [
        ("Dictionary(Int8, Utf8)", 100, false),
        ("Dictionary(UInt8, Utf8View)", 200, false),
        ("Dictionary(Int8, Int64)", 100, false),
        ("Dictionary(Int8, Utf8)", 100, true),
        ("Dictionary(Int16, Utf8)", 17_000, false),
        (runs, 17_000, false),
    ] {
        let (table, mut expected) = (new_table(anywhere()).await, Vec::new());
        for first in [100_000, 200_000] {
            let values =
                StringArray::from_iter_values((first..first + rows).map(|n| n.to_string()));
            let mut values = to(values, layout);
            if is_nested {
                let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
                let offsets = OffsetBuffer::from_repeated_length(1, rows);
                values = Arc::new(ListArray::new(item, offsets, values, None));
            }
            let given = batch([("c", values)]);
            expected.extend(lines(std::slice::from_ref(&given)));
            table.append(given).await.unwrap();
        }
        let scan = table.scan_as_of(1, ScanOptions::new().filter("c IS NOT NULL")).await.unwrap();
        let scanned = scan.into_batches().await.unwrap().0;
        assert_eq!(scanned[0].schema(), table.schema(1).await.unwrap());
        assert_eq!(lines(&scanned), expected, "{layout}");

        let (session, folder) = (session(&table), tempfile::tempdir().unwrap());
        for from in ["t", "t AS OF EVENT 1"] {
            let sorted = query(&session, &format!("SELECT c FROM {from} ORDER BY c")).await;
            assert_eq!(sorted.unwrap(), expected, "{layout}");
        }
        let file = folder.path().join("out.parquet");
        let copy = format!("COPY (SELECT c FROM t ORDER BY c) TO '{}'", file.display());
        query(&session, &copy).await.unwrap();
        let copied: Vec<_> = parquet_at(file).build().unwrap().map(Result::unwrap).collect();
        assert_eq!(lines(&copied), expected, "{layout}");
        let file = folder.path().join("out.arrow");
        query(&session, &format!("COPY t TO '{}'", file.display())).await.unwrap();
        let copied = ledgerlake::arrow::ipc::reader::FileReader::try_new(
            std::fs::File::open(file).unwrap(),
            None,
        );
        let mut copied = lines(&copied.unwrap().map(Result::unwrap).collect::<Vec<_>>());
        copied.sort();
        assert_eq!(copied, expected, "{layout}");
    }
}

fn parquet_at(path: impl AsRef<std::path::Path>) -> ParquetRecordBatchReaderBuilder<std::fs::File> {
    ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap()
}

/// One column `c` with this metadata, or with `is_nested` a list of such items.
fn labelled(values: &ArrayRef, metadata: &[(&str, &str)], is_nested: bool) -> RecordBatch {
    let metadata = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let field = Field::new("c", values.data_type().clone(), true).with_metadata(metadata);
    if is_nested {
        let offsets = OffsetBuffer::from_repeated_length(1, values.len());
        return batch([(
            "c",
            Arc::new(ListArray::new(field.into(), offsets, values.clone(), None)),
        )]);
    }
    RecordBatch::try_new(Schema::new(vec![field]).into(), vec![values.clone()]).unwrap()
}

const NAME: &str = "ARROW:extension:name";
const PARAMETERS: &str = "ARROW:extension:metadata";

#[tokio::test]
async fn uuids_and_json_are_parquets_own_in_segments_copies_and_exports() {
    let text = || StringArray::from(vec!["\"sixteen bytes.\""]);
    let (uuid, json) = (to(to(text(), "Binary"), "FixedSizeBinary(16)"), to(text(), "Utf8"));
    for (values, metadata, expected) in [
        (&uuid, &[(NAME, "arrow.uuid")][..], Some(LogicalType::Uuid)),
        (&json, &[(NAME, "arrow.json")], Some(LogicalType::Json)),
        (&uuid, &[(NAME, "arrow.json")], None),
        (&uuid, &[(NAME, "arrow.uuid"), (PARAMETERS, "?")], None),
        (&json, &[(NAME, "arrow.uuid")], Some(LogicalType::String)),
        (&json, &[(NAME, "arrow.json"), (PARAMETERS, "{")], Some(LogicalType::String)),
    ] {
        for is_nested in [false, true] {
            let (folder, rows) =
                (tempfile::tempdir().unwrap(), labelled(values, metadata, is_nested));
            let (table, path) = (new_table(folder.path().join("t")).await, folder.path());
            table.append(rows.clone()).await.unwrap();
            table.export(0, &table.anchor().unwrap(), path.join("export")).await.unwrap();
            let copy = format!("COPY t TO '{}'", path.join("copy.parquet").display());
            query(&session(&table), &copy).await.unwrap();
            let segment = table.segments_as_of(0).await.unwrap().remove(0).path;
            for file in
                [segment.into(), path.join("export/rows.parquet"), path.join("copy.parquet")]
            {
                let leaf = parquet_at(&file).parquet_schema().column(0);
                assert_eq!(leaf.logical_type_ref(), expected.as_ref(), "{metadata:?} in {file:?}");
            }
            assert_eq!(lines(&scan(&table, 0).await.unwrap()), lines(&[rows]));
        }
    }
}

#[tokio::test]
async fn a_segment_without_its_columns_logical_type_is_read() {
    let (store, text) = (Spy::new(), to(StringArray::from(vec!["{}"]), "Utf8"));
    new_table(store.location()).await.append(labelled(&text, &[], false)).await.unwrap();
    let as_json = serde_json::json!({NAME: "arrow.json", PARAMETERS: ""});
    forge(&store, 0, |body| action(body, "set_schema")[0]["metadata"] = as_json).await;
    let table = new_table(store.location()).await;
    table.append(labelled(&text, &[(NAME, "arrow.json")], false)).await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    assert_eq!(query(&session(&table), "SELECT * FROM t WHERE c = '{}'").await.unwrap(), ["{}"; 2]);
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn an_extension_type_goes_only_into_a_column_of_that_type() {
    let values = to(Int64Array::from(vec![672]), "Int64");
    for is_nested in [false, true] {
        let plain = labelled(&values, &[], is_nested);
        let of = |name, unit| labelled(&values, &[(NAME, name), (PARAMETERS, unit)], is_nested);
        let table = new_table(anywhere()).await;
        table.append(of("period", r#"{"freq": "M"}"#)).await.unwrap();
        table.append(vec![of("period", r#"{"freq":"M"}"#), plain.clone()]).await.unwrap();
        for other in [of("period", r#"{"freq": "D"}"#), of("span", r#"{"freq": "M"}"#)] {
            let words = r#"it holds period {"freq":"M"}, but the rows have"#;
            refused(table.append(other).await, ErrorKind::BadInput, words);
        }
        let table = new_table(anywhere()).await;
        table.append(plain).await.unwrap();
        refused(table.append(of("period", "")).await, ErrorKind::BadInput, "it holds plain Int64");
    }
}

#[tokio::test]
async fn values_outside_fixed_categories_are_refused_but_stay_if_they_are_stored() {
    let store = Spy::new();
    let values = to(StringArray::from(vec!["low", "top"]), "Dictionary(UInt8, Utf8)");
    let rows = labelled(&values, &[], false);
    new_table(store.location()).await.append(rows.clone()).await.unwrap();
    let as_enum = serde_json::json!({"_PL_ENUM_VALUES2": "3;low4;high"});
    forge(&store, 0, |body| action(body, "set_schema")[0]["metadata"] = as_enum).await;
    let table = new_table(store.location()).await;
    refused(table.append(rows.clone()).await, ErrorKind::BadInput, "fixed as low < high");
    table.append(rows.slice(0, 1)).await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    table.delete("c = 'low'").await.unwrap();
    assert_eq!(lines(&scan(&table, Point::Latest).await.unwrap()), ["top"]);
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn field_metadata_is_kept_but_foreign_field_ids_are_not() {
    let metadata = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect::<HashMap<_, _>>()
    };
    let field = Field::new("doc", DataType::Utf8, true);
    let given =
        field.clone().with_metadata(metadata(&[("unit", "none"), ("PARQUET:field_id", "77")]));
    let rows = RecordBatch::try_new(
        Arc::new(Schema::new(vec![given])),
        vec![Arc::new(StringArray::from(vec!["{}"]))],
    );
    let table = new_table(anywhere()).await;
    table.append(rows.unwrap()).await.unwrap();
    let kept = field.with_metadata(metadata(&[("unit", "none")]));
    assert_eq!(scan(&table, 0).await.unwrap()[0].schema().field(0), &kept);
}

#[tokio::test]
async fn types_that_parquet_cannot_hold_are_refused_by_name() {
    let deep = (0..32).fold(DataType::Int8, |inner, _| DataType::new_list(inner, true));
    for (data_type, words) in [
        (
            DataType::Interval(IntervalUnit::MonthDayNano),
            "\"c\" has the type Interval(MonthDayNano)",
        ),
        (DataType::Union(UnionFields::empty(), UnionMode::Dense), "\"c\" has the type Union"),
        (DataType::Decimal128(5, -2), "\"c\" has the type Decimal128(5, -2)"),
        (DataType::Time32(TimeUnit::Nanosecond), "\"c\" has the type Time32"),
        (DataType::Timestamp(TimeUnit::Second, Some("Mars/Olympus".into())), "Mars/Olympus"),
        (DataType::Struct(Fields::empty()), "\"c\" is a struct without fields"),
        (deep, "more than 32 levels deep"),
    ] {
        let schema = Schema::new(vec![Field::new("c", data_type, true)]);
        refused(AppendableTable::create(anywhere(), &schema).await, ErrorKind::BadInput, words);
    }
}

#[tokio::test]
async fn the_deepest_allowed_nesting_comes_back() {
    let wrap = |inner: ArrayRef, _| nested(&inner).swap_remove(3);
    round_trip((0..31).fold(leaves().swap_remove(1), wrap)).await.unwrap();
}
