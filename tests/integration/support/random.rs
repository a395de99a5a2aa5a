//! Seeded rows and queries, rich in the values that break pruning.

use std::sync::Arc;

use ledgerlake::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int8Array,
    Int64Array, RecordBatch, StringArray, StructArray, TimestampNanosecondArray, UInt64Array,
};
use ledgerlake::arrow::compute::cast;
use ledgerlake::arrow::datatypes::{DataType, Field};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::batch;

const INTEGERS: [i64; 9] = [i64::MIN, -300, -1, 0, 1, 300, (1 << 53) + 1, i64::MAX - 1, i64::MAX];
const UNSIGNED: [u64; 6] = [0, 1, 1 << 31, (1 << 63) - 1, 1 << 63, u64::MAX];
const FLOATS: [f64; 10] =
    [-f64::NAN, f64::NEG_INFINITY, -1.5, -0.0, 0.0, 0.1, 1.5, 1e30, f64::INFINITY, f64::NAN];
const DECIMALS: [i128; 6] = [-(10_i128.pow(37)), -1, 0, 150, 10_i128.pow(37), 10_i128.pow(37) + 1];
const HOUR: i64 = 3_600_000_000_000;
const NANOS: [i64; 7] = [-1, 0, 1, 9 * HOUR, 15 * HOUR, 33 * HOUR, 1_772_353_800_000_000_001];

fn texts() -> Vec<String> {
    let long = |end: &str| format!("{}{end}", "m".repeat(63));
    let mut texts = ["", "10", "9", "A", "a", "ab", "é"].map(str::to_owned).to_vec();
    texts.extend([long("a"), long("aa"), long("é"), long("éz"), "\u{10FFFF}".repeat(17)]);
    texts
}

/// Values from a narrow stretch of `pool`, so that segments differ in their bounds.
fn draw<T: Clone>(rng: &mut StdRng, pool: &[T], rows: usize) -> Vec<Option<T>> {
    let start = rng.random_range(0..pool.len());
    let stretch = &pool[start..pool.len().min(start + rng.random_range(1..5))];
    let nulls = *[0.0, 0.0, 0.0, 0.3, 1.0].choose(rng).unwrap();
    (0..rows)
        .map(|_| (!rng.random_bool(nulls)).then(|| stretch.choose(rng).unwrap().clone()))
        .collect()
}

/// `rows` rows whose `id`s count up from `first_id`.
pub fn rows(rng: &mut StdRng, first_id: i64, rows: usize) -> RecordBatch {
    let text_as =
        |rng: &mut StdRng, to| cast(&StringArray::from(draw(rng, &texts(), rows)), &to).unwrap();
    let (inner, present) = (draw(rng, &INTEGERS, rows), draw(rng, &[()], rows));
    // A `MemTable` would show what lies under a null struct, so that must be null too.
    let inner: ArrayRef = Arc::new(
        inner
            .iter()
            .zip(&present)
            .map(|(value, present)| present.and(*value))
            .collect::<Int64Array>(),
    );
    let present = present.iter().map(Option::is_some).collect();
    let nested = StructArray::new(
        vec![Field::new("i", DataType::Int64, true)].into(),
        vec![inner],
        Some(present),
    );
    batch([
        ("id", Arc::new(Int64Array::from_iter_values((first_id..).take(rows)))),
        ("i", Arc::new(Int64Array::from(draw(rng, &INTEGERS, rows)))),
        ("tiny", Arc::new(Int8Array::from(draw(rng, &[i8::MIN, -1, 0, 1, i8::MAX], rows)))),
        ("u", Arc::new(UInt64Array::from(draw(rng, &UNSIGNED, rows)))),
        ("f", Arc::new(Float64Array::from(draw(rng, &FLOATS, rows)))),
        ("g", Arc::new(Float32Array::from(draw(rng, &FLOATS.map(|float| float as f32), rows)))),
        (
            "d",
            Arc::new(
                Decimal128Array::from(draw(rng, &DECIMALS, rows))
                    .with_precision_and_scale(38, 2)
                    .unwrap(),
            ),
        ),
        ("s", text_as(rng, DataType::Utf8)),
        ("v", text_as(rng, DataType::Utf8View)),
        (
            "k",
            text_as(rng, DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))),
        ),
        ("x", text_as(rng, DataType::Binary)),
        ("ts", Arc::new(TimestampNanosecondArray::from(draw(rng, &NANOS, rows)))),
        (
            "tz",
            Arc::new(
                TimestampNanosecondArray::from(draw(rng, &NANOS, rows))
                    .with_timezone("Asia/Kolkata"),
            ),
        ),
        ("day", Arc::new(Date32Array::from(draw(rng, &[-1, 0, 1, 20_000], rows)))),
        ("b", Arc::new(BooleanArray::from(draw(rng, &[false, true], rows)))),
        ("n", Arc::new(nested)),
    ])
}

/// Expressions over the columns of [`rows`], each with constants to compare it to.
fn operands() -> Vec<(&'static str, Vec<String>)> {
    fn typed<T: ToString>(values: &[T], to: &str) -> Vec<String> {
        values.iter().map(|value| format!("arrow_cast('{}', '{to}')", value.to_string())).collect()
    }
    let bare = |values: &[&str]| values.iter().map(|&value| value.to_owned()).collect::<Vec<_>>();
    let quoted: Vec<_> = texts().iter().map(|text| format!("'{text}'")).collect();
    let instants: Vec<_> =
        NANOS.iter().map(|nanos| format!("arrow_cast({nanos}, 'Timestamp(ns)')")).collect();
    let small = bare(&["-300", "-1", "0", "0.5", "1", "127", "300"]);
    let decimals = [
        "-0.01",
        "0",
        "1.5",
        "100000000000000000000000000000000000",
        "100000000000000000000000000000000000.01",
    ];
    vec![
        ("id", bare(&["0", "3", "10", "25", "60"])),
        ("i", typed(&INTEGERS, "Int64")),
        ("n['i']", typed(&INTEGERS, "Int64")),
        ("(- i)", small.clone()),
        ("tiny", small.clone()),
        ("TRY_CAST(i AS TINYINT)", small.clone()),
        ("CAST(tiny AS BOOLEAN)", bare(&["true", "false"])),
        ("CAST(i AS DOUBLE)", typed(&FLOATS, "Float64")),
        ("CAST(i AS VARCHAR)", quoted.clone()),
        ("u", typed(&UNSIGNED, "UInt64")),
        ("u", small),
        ("f", typed(&FLOATS, "Float64")),
        ("(- f)", typed(&FLOATS, "Float64")),
        ("g", typed(&FLOATS, "Float32")),
        ("g", typed(&FLOATS, "Float64")),
        ("d", typed(&decimals, "Decimal128(38, 2)")),
        ("s", quoted.clone()),
        ("v", quoted.clone()),
        ("k", quoted),
        ("x", typed(&texts(), "Binary")),
        ("ts", instants.clone()),
        ("tz", instants),
        ("CAST(ts AS TIME)", bare(&["TIME '08:00:00'", "TIME '12:00:00'"])),
        ("CAST(tz AS DATE)", bare(&["DATE '1970-01-01'", "DATE '1970-01-02'"])),
        (
            "day",
            bare(&["DATE '1969-12-31'", "DATE '1970-01-01'", "TIMESTAMP '1970-01-01 12:00:00'"]),
        ),
        ("b", bare(&["true", "false"])),
    ]
}

pub fn filter(rng: &mut StdRng, depth: u32) -> String {
    let operands = operands();
    let (operand, constants) = operands.choose(rng).unwrap();
    let [a, b, c, d] = [(); 4].map(|()| constants.choose(rng).unwrap());
    let not = *["", "NOT "].choose(rng).unwrap();
    match rng.random_range(0..if depth > 0 { 13 } else { 10 }) {
        0..=4 => {
            format!("{operand} {} {a}", ["=", "<>", "<", "<=", ">", ">="].choose(rng).unwrap())
        }
        5 => format!("{operand} IS {not}NULL"),
        6 => format!("({operand} IS {not}DISTINCT FROM {a})"),
        7 => format!("{operand} {not}IN ({a}, {b}, {c}, {d})"),
        8 => format!("{operand} {not}BETWEEN {a} AND {b}"),
        9 => format!(
            "{} {not}LIKE '{}%'",
            ["s", "v", "k"].choose(rng).unwrap(),
            texts().choose(rng).unwrap()
        ),
        10 => format!("NOT ({})", filter(rng, depth - 1)),
        11 => format!("({} AND {})", filter(rng, depth - 1), filter(rng, depth - 1)),
        _ => format!("({} OR {})", filter(rng, depth - 1), filter(rng, depth - 1)),
    }
}

/// A query with one right answer, up to row order. `{t}` stands for the table.
pub fn query(rng: &mut StdRng) -> String {
    let operands = operands();
    let (operand, constants) = operands.choose(rng).unwrap();
    let column =
        ["i", "u", "f", "g", "d", "s", "v", "k", "x", "ts", "tz", "day", "b"].choose(rng).unwrap();
    let filter = filter(rng, 2);
    let order = ["ASC", "DESC", "ASC NULLS FIRST", "DESC NULLS LAST"].choose(rng).unwrap();
    match rng.random_range(0..12) {
        // Without a count beside them, DataFusion filters the scan by what it has found so far.
        10 => format!("SELECT min({column}), max({column}) FROM {{t}} WHERE id >= 0 OR {filter}"),
        11 => format!("SELECT min(id), max({operand}) FROM {{t}} WHERE id % 2 = 0"),
        0 => format!("SELECT * FROM {{t}} WHERE {filter}"),
        1..=3 => format!("SELECT id, {operand} AS o FROM {{t}} WHERE {filter}"),
        4 => format!("SELECT count(*), count({column}), min({column}), max({column}) FROM {{t}}"),
        5 => format!("SELECT count(o), min(o), max(o) FROM (SELECT {operand} AS o FROM {{t}})"),
        6 => format!("SELECT count(*) FROM (SELECT id FROM {{t}} WHERE {filter} LIMIT 3)"),
        // DataFusion's top-k sort orders the two zeros by how rows fall into batches.
        7 if constants[0].contains("Float") => format!(
            "SELECT CASE WHEN o = 0 THEN 0 ELSE o END FROM (SELECT {operand} AS o FROM {{t}} \
             ORDER BY o {order} LIMIT 2)"
        ),
        7 => format!("SELECT id FROM {{t}} ORDER BY {operand} {order}, id LIMIT 2"),
        8 => format!("SELECT count(*), count({column}), max(id) FROM {{t}} WHERE {filter}"),
        _ => format!(
            "SELECT a.id, z.id FROM (SELECT id, {column} FROM {{t}} WHERE {filter}) a JOIN {{t}} \
             z ON a.{column} = z.{column}"
        ),
    }
}
