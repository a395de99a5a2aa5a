//! What an event records of how its files were read, and what later loads make of that.

use ledgerlake::arrow::array::record_batch;
use ledgerlake::arrow::datatypes::{self as arrow_schema, DataType, Field};
use ledgerlake::{
    AppendableTable, DateOrder, DecimalMark, ErrorKind, ImportOptions, Location, Point, Result,
    Rows,
};

use super::{append, append_with, columns, folder_of};
use crate::support::{lines, new_table, refused, scan};

async fn table_from(file: &str, options: ImportOptions) -> AppendableTable {
    let table = new_table(Location::memory()).await;
    append_with(&table, &[("first.csv", file)], options).await.expect(file);
    table
}

/// The last row after one more file.
async fn then(table: &AppendableTable, file: &str) -> Result<String> {
    Ok(append(table, &[("later.txt", file)]).await?.pop().unwrap())
}

#[tokio::test]
async fn a_later_file_is_read_as_the_earlier_ones_were() {
    let new = ImportOptions::new;
    for (first, options, later, row) in [
        ("k\tn\na\t1.234,50\n", new(), "k\tn\nb\t1.400\n", "b 1400.0"),
        ("k;n\na;0.5\n", new(), "k;n\nb;1.400\n", "b 1.4"),
        ("k,n\na,\"1.234,50\"\n", new(), "k,n\nb,1.400\n", "b 1400.0"),
        ("k,n\na,\"2,5\"\n", new().decimal_mark(DecimalMark::Comma), "k,n\nb,\"2,2\"\n", "b 2.2"),
        ("k,d\na,04/25/2026\n", new(), "k;d\nb;03/04/2026\n", "b 2026-03-04"),
        (
            "k,d\na,03/04/2026\n",
            new().date_order(DateOrder::DayFirst),
            "k,d\nb,05/06/2026\n",
            "b 2026-06-05",
        ),
        ("k,d\na,25/04/26\n", new().date_format("%d/%m/%y"), "k,d\nb,05/06/26\n", "b 2026-06-05"),
        ("k,d\na,20260425\n", new().date_format("%Y%m%d"), "k,d\nb,2026-06-05\n", "b 2026-06-05"),
        (
            "k,t\na,2026-01-01 12:00\n",
            new().time_zone("+02:00"),
            "k,t\nb,2026-01-02 12:00\n",
            "b 2026-01-02T10:00:00Z",
        ),
        ("k,n\na,1\n?,2\n", new().null("?"), "k,n\n?,NA\n", "NULL NULL"),
        ("k,n\nNA,NA\na,1\n", new().keep_null_markers(true), "k,n\nNA,NA\n", "NA NULL"),
        // The file's own values go first.
        ("k\tn\na\t1.234,50\n", new(), "k\tn\nb\t0.5\nc\t1.400\n", "c 1.4"),
    ] {
        assert_eq!(
            then(&table_from(first, options).await, later).await.expect(later),
            row,
            "{first}"
        );
    }
}

#[tokio::test]
async fn earlier_loads_settle_nothing_if_they_are_of_another_kind_or_disagree() {
    let german = "k\tn\na\t1.234,50\n";
    for (earlier, later, flag) in [
        (&[german][..], "k|n\nb|1.400\n", "--decimal-mark"),
        (&[german], "k,n\nb,1.400\n", "--decimal-mark"),
        (&[german, "k\tn\na\t0.5\n"], "k\tn\nb\t1.400\n", "--decimal-mark"),
        (&["k\tn\na\t0.5\n"], "k\tn\nb\t2,2\n", "could be a list"),
        (&["k,d\na,04/25/2026\n", "k,d\na,25/04/2026\n"], "k,d\nb,03/04/2026\n", "--date-order"),
        (&["k,n\na,1\nb,NA\n"], "k,n\nNA,2\n", "--null NA"),
        (&["k,n\na,$1.00\n"], "k,n\nb,€2.00\n", "--drop-currency"),
    ] {
        let table = table_from(earlier[0], ImportOptions::new()).await;
        for file in &earlier[1..] {
            then(&table, file).await.unwrap();
        }
        refused(then(&table, later).await, ErrorKind::BadInput, flag);
    }
}

#[tokio::test]
async fn a_load_that_was_reverted_sets_no_precedent() {
    let table = table_from("k\tn\na\t1.234,50\n", ImportOptions::new()).await;
    let (file, point) = ("k\tn\nb\t1.400\n", ImportOptions::new().decimal_mark(DecimalMark::Point));
    append_with(&table, &[("b.tsv", file)], point).await.unwrap();
    table.revert(1).await.unwrap();
    assert_eq!(then(&table, file).await.unwrap(), "b 1400.0");
}

#[tokio::test]
async fn an_event_records_how_each_file_was_read() {
    let file = "Title\n\nk;n;d\na;1,50 €;25.04.2026\nb;-;\n";
    let table = table_from(file, ImportOptions::new().encoding("utf8").last_line(5)).await;
    let input = table.log().await.unwrap().remove(0).inputs.remove(0);
    assert_eq!(input.options, ["encoding=utf-8", "last-line=5"]);
    assert_eq!(
        input.inferred.join(" "),
        "input-format=csv delimiter=; decimal-mark=comma date-order=dmy null-marker=- currency=€ header-line=3"
    );
}

#[tokio::test]
async fn the_same_key_with_other_options_is_no_repeat() {
    let (table, files) = (new_table(Location::memory()).await, [("a.csv", "k;n\na;1.400\nb;2\n")]);
    let keyed = || ImportOptions::new().idempotency_key("k");
    let comma = || keyed().decimal_mark(DecimalMark::Comma);
    for _ in 0..2 {
        assert_eq!(append_with(&table, &files, comma()).await.unwrap(), ["a 1400", "b 2"]);
    }
    for other in [
        keyed(),
        keyed().decimal_mark(DecimalMark::Point),
        comma().last_line(2),
        comma().types([Field::new("n", DataType::Int64, true)]),
    ] {
        refused(
            append_with(&table, &files, other).await,
            ErrorKind::Conflict,
            "--decimal-mark=comma",
        );
    }
}

#[tokio::test]
async fn a_column_without_values_waits_for_its_type() {
    for (first, later, types, row) in [
        ("id,c\n1,\n", "id,c\n2,105\n3,90\n", "id Int64, c Int64", "3 90"),
        ("\"id\",\"c\"\n\"1\",\"\"\n", "id,c\n2,0.5\n", "id Int64, c Float64", "2 0.5"),
        ("id,c\n1,NULL\n", "id,c\n2,x\n", "id Int64, c Utf8", "2 x"),
        ("id,c\nNA,NA\n1,NA\n", "id,c\n2,2026-03-01\n", "id Int64, c Date32", "2 2026-03-01"),
        (
            "{\"c\":{},\"id\":1}",
            "{\"id\":2,\"c\":{\"a\":1}}",
            "c Struct(\"a\": Int64), id Int64",
            "{a: 1} 2",
        ),
        ("{\"c\":[]}", "{\"c\":[1]}", "c List(Int64)", "[1]"),
        ("{\"c\":{\"a\":null}}", "{\"c\":{\"a\":true}}", "c Struct(\"a\": Boolean)", "{a: true}"),
    ] {
        let table = table_from(first, ImportOptions::new()).await;
        let before = lines(&scan(&table, Point::Latest).await.unwrap());
        assert!(columns(&table).contains("Null"), "{first}");
        then(&table, first).await.unwrap();
        assert_eq!(
            (then(&table, later).await.expect(later), columns(&table)),
            (row.into(), types.into())
        );
        assert_eq!(lines(&scan(&table, Point::Latest).await.unwrap())[..before.len()], before);
        assert_eq!(lines(&scan(&table, Point::Event(0)).await.unwrap()), before);
    }
    let table = table_from("id,c,d\n1,,\n", ImportOptions::new()).await;
    let typed = ImportOptions::new().types([Field::new("C", DataType::Utf8, true)]);
    append_with(&table, &[("a.csv", "c\n007\n")], typed).await.unwrap();
    table.append(record_batch!(("d", Int8, [1])).unwrap()).await.unwrap();
    assert_eq!(columns(&table), "id Int64, c Utf8, d Int8");
}

#[tokio::test]
async fn a_number_that_does_not_fit_names_the_statement_that_makes_room() {
    let table = table_from("k,n\na,5\n", ImportOptions::new()).await;
    let words = "ALTER COLUMN … TYPE DECIMAL(22,3)";
    refused(then(&table, "k,n\nb,0.01\nc,0.125\n").await, ErrorKind::BadInput, words);
    let floats = record_batch!(("n", Float64, [0.125])).unwrap();
    refused(table.append(floats).await, ErrorKind::BadInput, words);
    table.alter([ledgerlake::SchemaChange::widen("n", DataType::Decimal128(22, 3))]).await.unwrap();
    assert_eq!(then(&table, "k,n\nb,0.01\n").await.unwrap(), "b 0.010");
}

#[tokio::test]
async fn what_looks_like_a_failed_export_replaces_nothing_unless_allowed() {
    let new = ImportOptions::new;
    let (header, short, whole) =
        (("a.csv", "day,n\n"), ("b.csv", "day\n1\n"), ("c.csv", "day,n\n1,6\n"));
    for (files, flag, allowed, rows) in [
        (&[header][..], "--allow-empty", new().allow_empty(true), ""),
        (&[whole, header], "--allow-empty", new().allow_empty(true), "1 6"),
        (&[short], "--allow-missing-columns", new().allow_missing_columns(true), "1 NULL"),
        (
            &[("d.json", "{\"day\":1}")],
            "lacks the column \"n\"",
            new().allow_missing_columns(true),
            "1 NULL",
        ),
    ] {
        let (table, (_folder, paths)) = (table_from("day,n\n1,5\n", new()).await, folder_of(files));
        refused(
            table.replace_where_with_files("day = 1", &paths, new()).await,
            ErrorKind::BadInput,
            flag,
        );
        refused(
            table.preview_files(Some("day = 1".into()), &paths, new()).await,
            ErrorKind::BadInput,
            flag,
        );
        refused(
            table.append_files(&paths, new().strict(true)).await,
            ErrorKind::BadInput,
            "--strict",
        );
        assert_eq!(table.head(), Some(0));
        table.replace_where_with_files("day = 1", &paths, allowed).await.unwrap();
        assert_eq!(lines(&scan(&table, Point::Latest).await.unwrap()).join("|"), rows);
    }
    let table = table_from("day,n\n1,5\n", new()).await;
    let days = || record_batch!(("day", Int64, [1])).unwrap();
    refused(
        table.replace_where("day = 1", days()).await,
        ErrorKind::BadInput,
        "lack the column \"n\"",
    );
    refused(table.replace_where("day = 1", vec![]).await, ErrorKind::BadInput, "no rows");
    refused(table.append(Rows::from(vec![]).strict(true)).await, ErrorKind::BadInput, "no rows");
    table.append(days()).await.unwrap();
}
