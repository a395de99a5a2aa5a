//! Every Arrow type that Parquet can hold comes back as it went in.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake::arrow::array::*;
use ledgerlake::arrow::buffer::OffsetBuffer;
use ledgerlake::arrow::compute::{cast, concat_batches};
use ledgerlake::arrow::datatypes::*;
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Point};

use crate::support::place::anywhere;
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
async fn field_metadata_is_kept_but_foreign_field_ids_are_not() {
    let metadata = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect::<HashMap<_, _>>()
    };
    let field = Field::new("doc", DataType::Utf8, true);
    let given = field.clone().with_metadata(metadata(&[
        ("ARROW:extension:name", "arrow.json"),
        ("PARQUET:field_id", "77"),
    ]));
    let rows = RecordBatch::try_new(
        Arc::new(Schema::new(vec![given])),
        vec![Arc::new(StringArray::from(vec!["{}"]))],
    );
    let table = new_table(anywhere()).await;
    table.append(rows.unwrap()).await.unwrap();
    let kept = field.with_metadata(metadata(&[("ARROW:extension:name", "arrow.json")]));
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
