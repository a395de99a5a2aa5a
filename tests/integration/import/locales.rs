//! Numbers, dates, times, booleans and nulls as people write them.

use ledgerlake::arrow::datatypes::{DataType, Field, TimeUnit};
use ledgerlake::{DateOrder, DecimalMark, ErrorKind, ImportOptions, Result};

use super::{read, read_with};
use crate::support::refused;

/// The values, which bars separate, as a column of a comma-separated file: its type, and theirs.
async fn column(values: &str, options: ImportOptions) -> Result<String> {
    let rows: String = values.split('|').map(|value| format!("\"{value}\",x\n")).collect();
    let found = read_with("a.csv", format!("c,other\n{rows}"), options).await?.join("|");
    Ok(found.replace(", other Utf8", "").replace(" x", "")["c ".len()..].to_owned())
}

fn typed(data_type: DataType) -> ImportOptions {
    ImportOptions::new().types([Field::new("c", data_type, true)])
}

#[tokio::test]
async fn a_column_is_read_in_the_way_that_its_values_show() {
    for (values, expected) in [
        ("1,234.5|1,234|7", "Float64|1234.5|1234.0|7.0"),
        ("1.234,5|1.234|1,234", "Float64|1234.5|1234.0|1.234"),
        ("1,234,567|1,234", "Int64|1234567|1234"),
        ("1 234|−12\u{a0}345|1'000", "Int64|1234|-12345|1000"),
        ("1.234|12.500", "Float64|1.234|12.5"),
        ("12.345.678.901.234.567,89", "Decimal128(38, 2)|12345678901234567.89"),
        ("$9|($750.00)|$2,100.00|$ -", "Decimal128(18, 2)|9.00|-750.00|2100.00|0.00"),
        ("12,50-|40,00|1.000,00-", "Decimal128(18, 2)|-12.50|40.00|-1000.00"),
        ("1.234,50 €|-3 €|12,- €", "Decimal128(18, 2)|1234.50|-3.00|12.00"),
        ("(750.00)|(3)|5", "Decimal128(18, 2)|-750.00|-3.00|5.00"),
        ("$9.00|€9.00", "Utf8|$9.00|€9.00"),
        ("(3)|5", "Utf8|(3)|5"),
        ("1990-|1985", "Utf8|1990-|1985"),
        ("0.123|(0.045)", "Utf8|0.123|(0.045)"),
        ("2,2|4,05", "Float64|2.2|4.05"),
        ("0.5|0,5", "Utf8|0.5|0,5"),
        ("22 333 444|23 444 555", "Utf8|22 333 444|23 444 555"),
        ("22 333 444|1 444 555", "Int64|22333444|1444555"),
        ("612 345 678|698 765 432", "Utf8|612 345 678|698 765 432"),
        ("03/04/2026|25/04/2026", "Date32|2026-04-03|2026-04-25"),
        ("3/4/2026|4/25/2026", "Date32|2026-03-04|2026-04-25"),
        (
            "31.01.2026|2026/02/01|2 Feb 2026|March 3, 2026|04-APR-2026",
            "Date32|2026-01-31|2026-02-01|2026-02-02|2026-03-03|2026-04-04",
        ),
        ("25/04/2026|04/25/2026", "Utf8|25/04/2026|04/25/2026"),
        (
            "9:30|12:05 am|1:02:03PM|23:59:59,5",
            "Time64(µs)|09:30:00|00:05:00|13:02:03|23:59:59.500",
        ),
        ("4/25/2026 2:30 PM|4/26/2026", "Timestamp(µs)|2026-04-25T14:30:00|2026-04-26T00:00:00"),
        (
            "2026-03-01 09:30:00+01|2026-03-01T09:30-0130|Sun, 01 Mar 2026 09:30:00 GMT",
            "Timestamp(µs, \"UTC\")|2026-03-01T08:30:00Z|2026-03-01T11:00:00Z|2026-03-01T09:30:00Z",
        ),
        ("2026-03-01 09:30:00 CET", "Utf8|2026-03-01 09:30:00 CET"),
    ] {
        assert_eq!(column(values, ImportOptions::new()).await.expect(values), expected);
    }
}

#[tokio::test]
async fn an_ambiguous_value_names_its_column_and_the_flag() {
    let new = ImportOptions::new;
    for (values, flag, options, expected) in [
        ("101,102,103|107", "a list or a number", typed(DataType::Utf8), "Utf8|101,102,103|107"),
        ("101 102", "--decimal-mark", new().decimal_mark(DecimalMark::Point), "Int64|101102"),
        ("1,234|5", "--decimal-mark", new().decimal_mark(DecimalMark::Point), "Int64|1234|5"),
        ("1,234|5", "--decimal-mark", new().decimal_mark(DecimalMark::Comma), "Float64|1.234|5.0"),
        (
            "2,2|7|4,15",
            "a list or a decimal",
            new().decimal_mark(DecimalMark::Point),
            "Utf8|2,2|7|4,15",
        ),
        (
            "2,2|7",
            "--decimal-mark comma",
            new().decimal_mark(DecimalMark::Comma),
            "Float64|2.2|7.0",
        ),
        ("03/04/2026", "--date-order", new().date_order(DateOrder::DayFirst), "Date32|2026-04-03"),
        (
            "03/04/2026",
            "--date-order",
            new().date_order(DateOrder::MonthFirst),
            "Date32|2026-03-04",
        ),
        ("03/04/2026", "--date-order", typed(DataType::Utf8), "Utf8|03/04/2026"),
        (
            "25/04/26 9:30",
            "--date-format",
            new().date_format("%d/%m/%y"),
            "Timestamp(µs)|2026-04-25T09:30:00",
        ),
    ] {
        let error = refused(column(values, new()).await, ErrorKind::BadInput, flag).to_string();
        let value = values.split('|').next().unwrap();
        assert!(error.contains(&format!("a.csv: column \"c\": \"{value}\" on line 2")), "{error}");
        assert_eq!(column(values, options).await.unwrap(), expected);
    }
    refused(
        column("03/04/2026", typed(DataType::Date32)).await,
        ErrorKind::BadInput,
        "--date-order",
    );
    refused(read("a\n1.234\n").await, ErrorKind::BadInput, "--decimal-mark");
    refused(read("a;b\n1.234;x\n").await, ErrorKind::BadInput, "--decimal-mark");
}

#[tokio::test]
async fn another_column_settles_it_unless_that_is_text_or_disagrees() {
    let found = read("n;p;d;e\n1.234;0,5;03/04/2026;04/25/2026\n").await.unwrap();
    assert_eq!(found[1], "1234 0.5 2026-03-04 2026-04-25");
    refused(
        read("n;version\n1,234;1.2\n5;beta\n").await,
        ErrorKind::BadInput,
        "nothing else in the file",
    );
    refused(read("price,sizes\n1.250,\"38,40\"\n").await, ErrorKind::BadInput, "--decimal-mark");
    refused(read("host\tms\n10.100.100.100\t1.250\n").await, ErrorKind::BadInput, "--decimal-mark");
    let words =
        "column \"a\": \"0.5\" on line 2 has a decimal point, but column \"b\": \"1,2\" on line 2";
    refused(read("a;b\n0.5;1,2\n").await, ErrorKind::BadInput, words);
}

#[tokio::test]
async fn a_known_type_takes_more_spellings_but_no_other_value() {
    use DataType::*;
    let zoned = || Timestamp(TimeUnit::Second, Some("UTC".into()));
    for (options, values, expected) in [
        (typed(Int8), "007|+1|12.0|1e2|-128|-|NaN", "Int8|7|1|12|100|-128|NULL|NULL"),
        (typed(UInt64), "18,446,744,073,709,551,615", "UInt64|18446744073709551615"),
        (typed(Decimal128(5, 2)), "999,99|-0,5|1", "Decimal128(5, 2)|999.99|-0.50|1.00"),
        (typed(Int8), "(3)|4-|$5", "Int8|-3|-4|5"),
        (typed(Int8).drop_currency(true), "$5|6 EUR", "Int8|5|6"),
        (typed(Boolean), "1|off|T|n/a", "Boolean|true|false|true|NULL"),
        (typed(Date32), "20260301|2026-03-01 00:00:00", "Date32|2026-03-01|2026-03-01"),
        (
            typed(Timestamp(TimeUnit::Millisecond, None)),
            "1969-12-31 23:59:59.999",
            "Timestamp(ms)|1969-12-31T23:59:59.999",
        ),
        (
            typed(zoned()).time_zone("Europe/Oslo"),
            "2026-07-01 12:00|2026-07-01 12:00Z",
            "Timestamp(s, \"UTC\")|2026-07-01T10:00:00Z|2026-07-01T12:00:00Z",
        ),
        (ImportOptions::new().null("-999"), "1|-999", "Int64|1|NULL"),
        (ImportOptions::new().null("?"), "1|NA|?", "Utf8|1|NA|NULL"),
    ] {
        assert_eq!(column(values, options).await.expect(values), expected);
    }
    for (options, value, words) in [
        (typed(Int8), "128", "can't take the value \"128\""),
        (typed(Int8), "$5|6 EUR", "\"EUR\" on line 3 is another currency than \"$\""),
        (typed(UInt8), "-1", "can't take"),
        (typed(Int64), "12.5", "can't take"),
        (typed(Int64), "1.000", "--decimal-mark"),
        (typed(Int64), "1.23457E+11", "can't take"),
        (typed(Date32).date_format("%d/%m/%Y"), "12/25/2026", "can't take"),
        (typed(Date32).date_format("%Y-%d-%m"), "2026-12-25", "can't take"),
        (typed(Float32), "16777217", "can't take"),
        (typed(Decimal128(5, 2)), "1000", "can't take"),
        (typed(Date32), "46082", "--date-format"),
        (typed(Date32), "25/04/26", "a year of two digits"),
        (typed(Date32).date_format("%d/%m/%Y"), "25/04/26", "a year of two digits"),
        (typed(Date32).date_format("%d/%m/%Y %H"), "25/04/2026 09", "and no time"),
        (typed(zoned()), "2026-07-01 12:00", "--time-zone"),
        (typed(zoned()).time_zone("Europe/Oslo"), "2026-10-25 02:30", "skip or repeat"),
        (typed(zoned()), "2026-07-01 12:00:00.5Z", "can't take"),
    ] {
        refused(column(value, options).await, ErrorKind::BadInput, words);
    }
}

#[tokio::test]
async fn a_null_marker_among_text_is_in_doubt_where_the_file_uses_it() {
    let new = ImportOptions::new;
    let late = format!("s,n\nNA,1\n{}b,NA\n", "a,1\n".repeat(17_000));
    for (file, words, as_null, as_text) in [
        ("s,n\nNA,1\na,NA\n", "\"NA\" on line 2 stands for null elsewhere", "NULL 1", "NA 1"),
        ("s,n\n\"NA\",\"1\"\n\"a\",\"NA\"\n", "--null NA", "NULL 1", "NA 1"),
        ("s,n\nNA,1\n", "\"NA\" on line 2 is all that it holds", "NULL 1", "NA 1"),
        (&late, "a.csv: column \"s\": \"NA\" on line 2", "NULL 1", "NA 1"),
    ] {
        refused(read(file).await, ErrorKind::BadInput, words);
        assert_eq!(read_with("a.csv", file, new().null("NA")).await.unwrap()[1], as_null);
        assert_eq!(
            read_with("a.csv", file, new().keep_null_markers(true)).await.unwrap()[1],
            as_text
        );
    }
    // R quotes its text, and not its nulls.
    assert_eq!(read("s,n\n\"NA\",NA\n\"a\",1\n").await.unwrap()[1], "NA NULL");
    let found = read_with("a.csv", "s,n\n\"NA\",1\nNA,2\n", new().null("NA")).await.unwrap();
    assert_eq!(found[1..], ["NA 1", "NULL 2"]);
    assert_eq!(read("s,n\nNA,1\na,-\n").await.unwrap()[1..], ["NA 1", "a NULL"]);
}
