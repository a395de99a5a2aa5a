//! Appending files.

mod containers;
mod earlier_loads;
mod layouts;
mod locales;
mod random;
mod totals;

use std::fs;
use std::path::PathBuf;

use futures::executor::block_on;
use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
use ledgerlake::{AppendableTable, ErrorKind, ImportOptions, Location, Point, Result};
use parquet::arrow::ArrowWriter;
use tempfile::TempDir;

use crate::support::ledger::sha256;
use crate::support::place::anywhere;
use crate::support::{lines, new_table, refused, scan, table_of, trades};

/// A folder with files of these paths and contents.
fn folder_of(files: &[(&str, impl AsRef<[u8]>)]) -> (TempDir, Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let write = |(name, content): &(&str, _)| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(&path, content))
            .unwrap();
        path
    };
    let paths = files.iter().map(write).collect();
    (folder, paths)
}

/// Appends such files as one event, and gives all the table's rows.
async fn append_with(
    table: &AppendableTable,
    files: &[(&str, impl AsRef<[u8]>)],
    options: ImportOptions,
) -> Result<Vec<String>> {
    let (_folder, paths) = folder_of(files);
    table.append_files(paths, options).await?;
    Ok(lines(&scan(table, Point::Latest).await?))
}

async fn append(
    table: &AppendableTable,
    files: &[(&str, impl AsRef<[u8]>)],
) -> Result<Vec<String>> {
    append_with(table, files, ImportOptions::new()).await
}

/// The table that one file makes: a line of its columns, and then its rows.
async fn read_with(
    name: &str,
    content: impl AsRef<[u8]>,
    options: ImportOptions,
) -> Result<Vec<String>> {
    let table = new_table(Location::memory()).await;
    let rows = append_with(&table, &[(name, content)], options).await?;
    Ok([vec![columns(&table)], rows].concat())
}

async fn read(content: impl AsRef<[u8]>) -> Result<Vec<String>> {
    read_with("a.csv", content, ImportOptions::new()).await
}

fn columns(table: &AppendableTable) -> String {
    let schema = block_on(table.schema(Point::Latest)).unwrap();
    let fields =
        schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type()));
    fields.collect::<Vec<_>>().join(", ")
}

fn types(table: &AppendableTable) -> Vec<String> {
    block_on(table.schema(Point::Latest))
        .unwrap()
        .fields()
        .iter()
        .map(|field| field.data_type().to_string())
        .collect()
}

pub fn parquet(ids: std::ops::Range<i64>) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), trades(0..0).schema(), None).unwrap();
    writer.write(&trades(ids)).unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn a_first_append_finds_a_type_that_changes_no_value() {
    for (values, data_type, rows) in [
        ("1 -2", "Int64", "1 -2"),
        ("1 2.5 1e3 NaN", "Float64", "1.0 2.5 1000.0 NaN"),
        ("7 00123", "Utf8", "7 00123"),
        ("+4420 5", "Utf8", "+4420 5"),
        ("0.5 9007199254740993", "Decimal128(38, 1)", "0.5 9007199254740993.0"),
        ("100000000000000000000", "Decimal128(38, 0)", "100000000000000000000"),
        ("1e999", "Utf8", "1e999"),
        ("TRUE false", "Boolean", "true false"),
        ("2026-03-01", "Date32", "2026-03-01"),
        ("2026-02-30", "Utf8", "2026-02-30"),
        (
            "2026-03-01 2026-03-01T09:30:00.5",
            "Timestamp(µs)",
            "2026-03-01T00:00:00 2026-03-01T09:30:00.500",
        ),
        (
            "2026-03-01T09:30:00.000000001+01:00",
            "Timestamp(ns, \"UTC\")",
            "2026-03-01T08:30:00.000000001Z",
        ),
        (
            "2026-03-01T09:30:00Z 2026-03-01T09:30:00",
            "Utf8",
            "2026-03-01T09:30:00Z 2026-03-01T09:30:00",
        ),
        ("09:30:00", "Time64(µs)", "09:30:00"),
        ("NA Nan", "Utf8", "NA Nan"),
        ("NaN", "Float64", "NaN"),
        ("NA 1 null #N/A", "Int64", "NULL 1 NULL NULL"),
        ("NA x", "Utf8", "NA x"),
        ("2310009E13 1110002E22", "Utf8", "2310009E13 1110002E22"),
        ("12345678901234567.50", "Decimal128(38, 2)", "12345678901234567.50"),
        ("10.100.100.100", "Utf8", "10.100.100.100"),
        ("NaN 2026-03-01", "Date32", "NULL 2026-03-01"),
        ("Yes no", "Boolean", "true false"),
        ("NO NO", "Utf8", "NO NO"),
        ("y N", "Boolean", "true false"),
        ("F F", "Utf8", "F F"),
        ("192.168.100.200 172.217.160.110", "Utf8", "192.168.100.200 172.217.160.110"),
        ("1.2.10 1.3.11", "Utf8", "1.2.10 1.3.11"),
        ("23:59:60", "Utf8", "23:59:60"),
        ("09:30:00.0000000001", "Utf8", "09:30:00.0000000001"),
    ] {
        let table = new_table(anywhere()).await;
        let found = append(&table, &[("a.csv", format!("c\n{}\n", values.replace(' ', "\n")))])
            .await
            .unwrap();
        assert_eq!((types(&table), found.join(" ")), (vec![data_type.to_owned()], rows.to_owned()));
    }
}

#[tokio::test]
async fn types_come_from_every_row_of_every_file() {
    let table = new_table(anywhere()).await;
    let many = format!("a,b\n{}1,x\n", "1,2\n".repeat(20_000));
    let rows = append(&table, &[("1.csv", &many[..]), ("2.csv", "B, a\n,0.5\n")]).await.unwrap();
    assert_eq!(types(&table), ["Float64", "Utf8"]);
    assert_eq!(rows[19_999..], ["1.0 2", "1.0 x", "0.5 NULL"]);
}

/// The first rows suggest one reading, which parses the last row too, or doesn't.
#[tokio::test]
async fn the_last_row_of_a_long_file_counts_as_much_as_the_first() {
    for (usual, last, column, first_value) in [
        ("1", "00123", "Utf8", "1"),
        ("1", "2.5", "Float64", "1.0"),
        ("", "7", "Int64", "NULL"),
        ("Y", "N", "Boolean", "true"),
        ("1.234", "0,5", "Float64", "1234.0"),
        ("01/02/2026", "01/25/2026", "Date32", "2026-01-02"),
        ("01/01/2026", "01/25/2026", "Date32", "2026-01-01"),
    ] {
        let found = read(format!("a\tb\n{}{last}\tx\n", format!("{usual}\tx\n").repeat(17_000)))
            .await
            .unwrap();
        assert_eq!(found[..2], [format!("a {column}, b Utf8"), format!("{first_value} x")]);
        assert_eq!(found.len(), 17_002);
    }
    // The rows between call for another type than the first, and the last leads back to it.
    let long = format!("a,b\n{}{}A1,x\n", ",x\n".repeat(17_000), "1,x\n".repeat(120_000));
    assert_eq!(read(long).await.unwrap()[0], "a Utf8, b Utf8");
    // Here the types are known, and the last row changes only what the others mean.
    let table = new_table(anywhere()).await;
    append(&table, &[("a.csv", "a,b\n0.5,0.5\n")]).await.unwrap();
    let long = format!("a\tb\n{}1\t0,5\n", "1.234\t1\n".repeat(17_000));
    assert_eq!(append(&table, &[("b.csv", long)]).await.unwrap()[1], "1234.0 1.0");
    assert_eq!(table.verify().await.unwrap().events, 2);
}

#[tokio::test]
async fn csv_json_lines_and_parquet_go_into_one_event() {
    let table = table_of(anywhere(), 1).await;
    let files = [
        ("a.csv", "\u{feff}qty,id,sym\r\n30,3,\"A, \"\"x\"\"\"\r\n".as_bytes().to_vec()),
        ("no extension", b"{\"id\": 4, \"sym\": 7}\n\n{\"id\": 5, \"qty\": null}".to_vec()),
        ("c.parquet", parquet(6..7)),
    ];
    assert_eq!(
        append(&table, &files).await.unwrap()[3..],
        ["3 A, \"x\" 30", "4 7 NULL", "5 NULL NULL", "6 A 60"]
    );
    assert_eq!(table.head(), Some(1));
}

#[tokio::test]
async fn csv_tells_empty_text_from_null() {
    let table = new_table(anywhere()).await;
    let rows = append(&table, &[("a.csv", "n,s\n\"\",\"\"\n\n1,\r2,x")]).await.unwrap();
    assert_eq!(rows, ["NULL ", "1 NULL", "2 x"]);
    assert_eq!(
        append(&table, &[("b.csv", "n\r\n3\r\n\r\n4\r\n\r\n")]).await.unwrap()[3..],
        ["3 NULL", "NULL NULL", "4 NULL"]
    );
}

#[tokio::test]
async fn json_keeps_its_nesting_its_strings_and_its_long_numbers() {
    let table = new_table(anywhere()).await;
    let json = r#"{"z": "12", "n": 9007199254740993, "o": {"tags": ["a"], "on": "2026-03-01"}}
{"o": {"tags": [], "more": 0.1}, "n": 1}"#;
    let rows = append(&table, &[("a.jsonl", json)]).await.unwrap();
    assert_eq!(
        types(&table),
        ["Utf8", "Int64", r#"Struct("tags": List(Utf8), "on": Date32, "more": Float64)"#]
    );
    assert_eq!(
        rows,
        [
            "12 9007199254740993 {tags: [a], on: 2026-03-01, more: NULL}",
            "NULL 1 {tags: [], on: NULL, more: 0.1}"
        ]
    );
}

#[tokio::test]
async fn a_bad_file_names_the_place_and_commits_nothing() {
    let table = table_of(anywhere(), 1).await;
    let late = format!("id\n{}x\n", "1\n".repeat(10_000));
    for (name, content, words) in [
        (
            "b.csv",
            late.as_bytes(),
            "b.csv: line 10002: column \"id\": it holds Int64, which can't take the value \"x\"",
        ),
        ("b.csv", b"sym,id\n\"a\nb\",1\nc,1.5\n", "line 4: column \"id\""),
        ("b.csv", b"id,sym\n1\n", "line 2: the row has 1 value, but the header has 2"),
        ("b.csv", b"id,price\n", "the table has no column \"price\""),
        ("b.csv", b"id,id\n1,2\n", "the table has no column \"id_2\""),
        ("b.json", b"{\"id\":1\n{\"id\":2}\n", "line 1: this isn't one whole JSON object"),
        ("b.json", b"{\"id\":1 \"sym\":\"a\"}", "line 1: this isn't one whole JSON object"),
        ("b.json", b"{\"id\":1}\n{\"sym\":\"a\n{\"id\":1}", "line 2: this isn't one whole JSON"),
        ("b.json", b"{\"id\":1,\"sym\":\"\\ud800\"}", "line 1: \"sym\""),
        ("b.json", &[&b"{\"id\":"[..], &[b'['; 200]].concat(), "line 1: it nests over 128 levels"),
        ("b.csv", b"sym\ncaf\xc3\xa9\ncaf\xe9\n", "line 3: the text isn't UTF-8"),
        ("b.csv", b"id,sym\n1,\"a\"b\n", "line 2: text follows a closing quote"),
        ("b.csv", b"id,sym\n1,\"a \"b\" c\"\n", "line 2: text follows a closing quote"),
        ("b.csv", b"id,\"sym\"s\n1,a\n", "line 1: text follows a closing quote"),
        ("b.csv", b"id,sym,\n1,x,y\n", "line 2: column 3 has the value \"y\", but no name"),
        ("b.json", b"[{\"id\":1},\n {\"id\":2}", "line 2: the array is never closed"),
        ("b.json", b"[1, 2]", "line 1: each row is a JSON object"),
        ("b.json", b"[\r\n{\"id\":\r\n 1,}]", "line 3: this isn't one whole JSON object"),
        ("b.json", b"{\"id\":1}\n{\"id\":[1]}", "line 2: \"id\": objects, lists and single values"),
        ("b.csv", b"", "b.csv is empty"),
        (
            "b.csv",
            b"id,sym\r\n\r\n1,\"x\r\n2,y\r\n",
            "line 3: a quote opens in this row and is never closed",
        ),
        (
            "b.jsonl",
            b"{\"id\":1}\n\n{\"id\":1.5}",
            "b.jsonl: line 3: column \"id\": it holds Int64, which can't take the value \"1.5\"",
        ),
        ("b.jsonl", b"{\"id\":1}\n{\"price\":1}", "b.jsonl: the table has no column \"price\""),
        ("b.jsonl", b"{\"id\":1,\"id\":2}", "line 1: the key \"id\" is repeated"),
        ("b.jsonl", b"{\"id\":1}\n{\"id\":", "line 2: this isn't one whole JSON object"),
        ("b.parquet", &parquet(0..3)[..100], "b.parquet: Parquet error"),
    ] {
        refused(
            append(&table, &[("a.csv", &b"id\n1\n"[..]), (name, content)]).await,
            ErrorKind::BadInput,
            words,
        );
    }
    assert_eq!(table.head(), Some(0));
}

#[tokio::test]
async fn text_is_never_rounded_or_shifted_into_a_column() {
    let table = new_table(anywhere()).await;
    append(
        &table,
        &[("a.csv", "f,d,day,at\n0.5,9007199254740993.5,2026-03-01,2026-03-01T09:30:00Z\n")],
    )
    .await
    .unwrap();
    for (column, value) in [
        ("f", "9007199254740993"),
        ("d", "0.25"),
        ("day", "2026-03-01T09:30:00"),
        ("at", "2026-03-01T09:30:00.0000001Z"),
        ("at", "2026-03-01T09:30:00"),
    ] {
        refused(
            append(&table, &[("b.csv", format!("{column}\n{value}\n"))]).await,
            ErrorKind::BadInput,
            value,
        );
    }
}

#[tokio::test]
async fn json_is_one_table_as_lines_as_an_array_and_indented() {
    let expected = ["id Int64, s Utf8", "1 é", "2 NULL", "NULL NULL"];
    for json in [
        "{\"id\":1,\"s\":\"\\u00e9\"}\r{\"id\":2}\r{}",
        "\u{feff}[{\"id\":1,\"s\":\"é\"},{\"id\":2,\"s\":null},{}]\n",
        "[\n  {\n    \"id\": 1,\n    \"s\": \"é\"\n  },\n  {\"id\": 2}, {}\n]",
    ] {
        assert_eq!(read_with("a", json, ImportOptions::new()).await.unwrap(), expected);
    }
    // Long enough for numbers and strings to lie across the reader's buffers.
    let rows: Vec<_> =
        (0..30_000).map(|row| format!("{{\"n\":-{row}.5e1,\"s\":\"é{row}\"}}")).collect();
    let found =
        read_with("a.json", format!("[{}]", rows.join(",")), ImportOptions::new()).await.unwrap();
    assert!(
        (0..30_000).all(|row| found[row + 1] == format!("-{row}5.0 é{row}").replace("-05", "-5"))
    );
}

#[tokio::test]
async fn json_takes_the_bare_constants_that_python_writes() {
    let json =
        r#"{"f": 0.5, "s": "a NaN", "l": [-Infinity]}{"f": NaN, "s": NaN, "l": [Infinity,NaN]}"#;
    assert_eq!(
        read_with("a.json", json, ImportOptions::new()).await.unwrap(),
        ["f Float64, s Utf8, l List(Float64)", "0.5 a NaN [-inf]", "NaN NULL [inf, NaN]"]
    );
}

#[tokio::test]
async fn the_last_object_of_a_long_file_counts_as_much_as_the_first() {
    for (last, types, row) in [
        (r#"{"a":"12","o":{}}"#, r#"a Utf8, o Struct("x": Int64)"#, "12 {x: NULL}"),
        (r#"{"b":true}"#, r#"a Int64, o Struct("x": Int64), b Boolean"#, "NULL NULL true"),
        (
            r#"{"o":{"x":0.5,"y":1}}"#,
            r#"a Int64, o Struct("x": Float64, "y": Int64)"#,
            "NULL {x: 0.5, y: 1}",
        ),
    ] {
        let json = "{\"a\":1,\"o\":{\"x\":1}}\n".repeat(17_000) + last;
        let found = read_with("a.json", json, ImportOptions::new()).await.unwrap();
        assert_eq!([&found[0], &found[17_001]], [types, row]);
    }
}

#[tokio::test]
async fn json_fills_the_maps_and_structs_of_a_table() {
    let text = |name| Field::new(name, DataType::Utf8, true);
    let schema = Schema::new(vec![
        Field::new_map(
            "m",
            "entries",
            text("key").with_nullable(false),
            Field::new("value", DataType::Int32, true),
            false,
            true,
        ),
        Field::new_struct("s", vec![text("a")], true),
        Field::new("id", DataType::Int64, false),
    ]);
    let table = AppendableTable::create(anywhere(), &schema).await.unwrap();
    let json = r#"{"m": {"x": 1, "y": null}, "s": {}, "ID": 1}{"m": {}, "ID": "2"}"#;
    assert_eq!(
        append(&table, &[("a.json", json)]).await.unwrap(),
        ["{x: 1, y: NULL} {a: NULL} 1", "{} NULL 2"]
    );
    let words = "line 2: column \"id\": it is NOT NULL";
    refused(append(&table, &[("a.json", "{\"id\":1}\n{}")]).await, ErrorKind::BadInput, words);
    refused(append(&table, &[("a.csv", "id\nNA\n")]).await, ErrorKind::BadInput, words);
}

#[tokio::test]
async fn a_header_without_rows_makes_no_table_unless_its_types_are_given() {
    refused(read("id,sym\n").await, ErrorKind::BadInput, "a.csv: there are no rows to take");
    refused(read("\n \n").await, ErrorKind::BadInput, "there is no header row");
    let typed = |name| ImportOptions::new().types([Field::new(name, DataType::Int8, true)]);
    assert_eq!(read_with("a.csv", "id\n", typed("ID")).await.unwrap(), ["ID Int8"]);
    refused(
        read_with("a.csv", "id\n1\n", typed("di")).await,
        ErrorKind::BadInput,
        "no file has the column \"di\"",
    );
    let table = table_of(anywhere(), 1).await;
    assert_eq!(append(&table, &[("a.csv", "id,sym\n")]).await.unwrap().len(), 3);
    refused(
        append_with(&table, &[("a.csv", "id\n1\n")], typed("id")).await,
        ErrorKind::BadInput,
        "already holds Int64",
    );
}

#[tokio::test]
async fn an_event_records_its_inputs_and_a_preview_only_shows_them() {
    let place = anywhere();
    let files = [("a.csv", b"id\n1\n2\n".to_vec()), ("b.parquet", parquet(0..3))];
    let ((_folder, paths), table) = (folder_of(&files), new_table(place.clone()).await);
    let preview = table.preview_files(None, &paths, ImportOptions::new()).await.unwrap();
    assert_eq!((preview.schema.fields().len(), new_table(place.clone()).await.head()), (3, None));

    table.append_files(&paths, ImportOptions::new()).await.unwrap();
    let recorded = new_table(place).await.log().await.unwrap().remove(0).inputs;
    assert_eq!(recorded, preview.inputs);
    let recorded: Vec<_> = recorded
        .iter()
        .map(|input| (&*input.name, input.sha256.unwrap().to_string(), input.rows))
        .collect();
    assert_eq!(
        recorded,
        [("a.csv", sha256(&files[0].1), 2), ("b.parquet", sha256(&files[1].1), 3)]
    );
}

#[test]
fn the_types_flag_that_made_a_column_in_release_0_1_still_loads_into_it() {
    let shell = crate::support::shell::Shell::new();
    std::fs::write(shell.path().join("a.csv"), "at\n2026-03-01 10:00:00.123456789\n").unwrap();
    for types in ["at TIMESTAMP(9)", "at TIMESTAMP"] {
        shell.ok(&["append", "times", "a.csv", "--types", types]);
    }
    let rows = shell.ok(&["sql", "-t", "times", "--format", "csv", "SELECT at FROM times"]);
    assert_eq!(rows.matches("10:00:00.123456789").count(), 2, "{rows}");
}
