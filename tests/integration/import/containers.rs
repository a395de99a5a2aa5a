//! Compression, Arrow IPC, folders, and files that can't be appended.

use std::io::Write;

use flate2::write::GzEncoder;
use ledgerlake::arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use ledgerlake::arrow::ipc::{CompressionType, MetadataVersion};
use ledgerlake::{AppendableTable, ErrorKind, ImportOptions, Location, Point, Result};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::{columns, folder_of, parquet, read_with};
use crate::support::{lines, new_table, refused, scan, sized, table_of, trades};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn ipc_file() -> Vec<u8> {
    let options =
        IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME)).unwrap();
    let mut writer =
        FileWriter::try_new_with_options(Vec::new(), trades(0..0).schema_ref(), options).unwrap();
    writer.write(&trades(0..2)).and_then(|()| writer.into_inner()).unwrap()
}

fn ipc_stream() -> Vec<u8> {
    stream_with(IpcWriteOptions::default())
}

fn stream_with(options: IpcWriteOptions) -> Vec<u8> {
    let mut writer =
        StreamWriter::try_new_with_options(Vec::new(), trades(0..0).schema_ref(), options).unwrap();
    writer
        .write(&trades(0..1))
        .and(writer.write(&trades(1..2)))
        .and_then(|()| writer.into_inner())
        .unwrap()
}

const CSV: &[u8] = b"id,sym,qty\n0,A,0\n1,B,10\n";
const JSON: &[u8] = br#"[{"id":0,"sym":"A","qty":0},{"id":1,"sym":"B","qty":10}]"#;

#[tokio::test]
async fn every_format_is_known_by_its_content_compressed_or_not() {
    let older = stream_with(IpcWriteOptions::try_new(8, true, MetadataVersion::V4).unwrap());
    for plain in [CSV.to_vec(), JSON.to_vec(), parquet(0..2), ipc_file(), ipc_stream(), older] {
        let (head, tail) = plain.split_at(9);
        let zstd = |bytes| zstd::encode_all(bytes, 0).unwrap();
        for file in
            [[gzip(head), gzip(tail)].concat(), [zstd(head), zstd(tail)].concat(), plain.clone()]
        {
            let found = read_with("a", &file, ImportOptions::new()).await.unwrap();
            assert_eq!(found, ["id Int64, sym Utf8, qty Int64", "0 A 0", "1 B 10"]);
            if file != plain || plain != CSV {
                let cut = read_with("a", &file[..file.len() - 3], ImportOptions::new()).await;
                assert_eq!(cut.unwrap_err().kind(), ErrorKind::BadInput);
            }
        }
    }
}

#[tokio::test]
async fn arrow_of_the_other_byte_order_is_refused_as_that() {
    // A schema without fields: two tables, each after the list of where its members lie.
    let message = [
        &[16, 0, 0, 0][..],
        &[10, 0, 12, 0, 4, 0, 6, 0, 8, 0, 0, 0],
        &[12, 0, 0, 0, 4, 0, 1, 0, 12, 0, 0, 0],
        &[6, 0, 8, 0, 4, 0, 0, 0],
        &[8, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0],
    ];
    let stream = [&[255, 255, 255, 255, 48, 0, 0, 0][..], &message.concat()].concat();
    let found = read_with("a", stream, ImportOptions::new()).await;
    refused(found, ErrorKind::BadInput, "its byte order is big-endian");
}

/// A file with one column, which is declared in Parquet's words and has these stored values.
fn parquet_of(column: &str, values: &[&[u8]]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ {column} }}")).unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut writer = group.next_column().unwrap().unwrap();
    let values = values.iter().map(|&value| ByteArray::from(value));
    match writer.untyped() {
        ColumnWriter::ByteArrayColumnWriter(column) => {
            column.write_batch(&values.collect::<Vec<_>>(), None, None)
        }
        ColumnWriter::FixedLenByteArrayColumnWriter(column) => {
            column.write_batch(&values.map(Into::into).collect::<Vec<_>>(), None, None)
        }
        _ => panic!("{column} doesn't hold bytes"),
    }
    .unwrap();
    writer.close().and_then(|()| group.close()).unwrap();
    file.into_inner().unwrap()
}

#[tokio::test]
async fn a_parquet_interval_keeps_all_its_parts_or_is_refused() {
    let read = async |intervals: &[[u32; 3]]| {
        let bytes = intervals.iter().map(|parts| parts.map(u32::to_le_bytes)).collect::<Vec<_>>();
        let values: Vec<_> = bytes.iter().map(|parts| parts.as_flattened()).collect();
        let column = "required group g { required fixed_len_byte_array(12) term (INTERVAL); }";
        read_with("a", parquet_of(column, &values), ImportOptions::new()).await
    };
    assert_eq!(read(&[[14, 0, 0]]).await.unwrap()[1], "{term: 1 years 2 mons}");
    assert_eq!(read(&[[0, 3, 1_500]]).await.unwrap()[1], "{term: 3 days 1.500 secs}");
    for mixed in [&[[14, 3, 0]][..], &[[1, 0, 0], [0, 0, 1]]] {
        refused(read(mixed).await, ErrorKind::BadInput, "\"g.term\": its intervals have months");
    }
    refused(read(&[[0, 0, 1 << 31]]).await, ErrorKind::BadInput, "than 31 bits can count");
}

#[tokio::test]
async fn a_logical_type_of_parquets_is_kept_or_refused_by_name() {
    let read = async |name: &str, value: &[u8]| {
        let file = parquet_of(&format!("required binary c ({name});"), &[value]);
        read_with("a", file, ImportOptions::new()).await
    };
    for name in ["ENUM", "JSON"] {
        assert_eq!(read(name, b"true").await.unwrap(), ["c Utf8", "true"]);
        assert_eq!(read(name, b"\xFF").await.unwrap_err().kind(), ErrorKind::BadInput);
    }
    for name in ["BSON", "GEOMETRY", "GEOGRAPHY"] {
        refused(
            read(name, b"").await,
            ErrorKind::BadInput,
            &format!("\"c\" holds Parquet's {name}"),
        );
    }
}

#[tokio::test]
async fn no_change_to_a_file_makes_an_append_panic() {
    let table = table_of(Location::memory(), 1).await;
    for original in [parquet(0..3), ipc_file(), ipc_stream(), gzip(CSV)] {
        let (mut refusals, step) = (0, sized(5, 1));
        for at in (0..original.len()).step_by(step) {
            let mut changed = original.clone();
            changed[at] ^= 0x55;
            let (_folder, paths) = folder_of(&[("a", changed)]);
            if let Err(error) = table.preview_files(None, paths, ImportOptions::new()).await {
                assert_eq!(error.kind(), ErrorKind::BadInput, "byte {at}: {error}");
                refusals += 1;
            }
        }
        assert!(refusals > original.len() / step / 8);
    }
}

async fn append_folder(
    table: &AppendableTable,
    files: &[(&str, &[u8])],
    given: &str,
    options: ImportOptions,
) -> Result<Vec<String>> {
    let (folder, _) = folder_of(files);
    table.append_files([folder.path().join(given)], options).await?;
    Ok(lines(&scan(table, Point::Latest).await?))
}

#[tokio::test]
async fn the_folders_of_a_path_become_columns() {
    let (table, new) = (new_table(Location::memory()).await, ImportOptions::new);
    let files: [(_, &[u8]); 6] = [
        ("t/day=2026-03-02/city=__HIVE_DEFAULT_PARTITION__/part-0", b"id\n2\n"),
        ("t/day=2026-03-01/city=S%C3%A3o%20Paulo%2F1/a=b.csv", b"id\n1\n"),
        ("t/day=2026-03-01/city=Oslo/empty.csv", b""),
        ("t/_temporary/part-0.csv", b"id\n9\n"),
        ("t/.part-0.crc", b"\0"),
        ("t/README.md", b"words"),
    ];
    let found = append_folder(&table, &files, "t", new().idempotency_key("k")).await.unwrap();
    assert_eq!(columns(&table), "id Int64, day Date32, city Utf8");
    assert_eq!(found, ["1 2026-03-01 São Paulo/1", "2 2026-03-02 NULL"]);
    assert_eq!(table.log().await.unwrap()[0].inputs[0].name, "t/day=*/city=*/empty.csv");

    // One partition, or one file of it, keeps the columns above it.
    for given in ["t/day=2026-03-02/city=__HIVE_DEFAULT_PARTITION__", files[0].0] {
        assert_eq!(
            append_folder(&table, &files, given, new()).await.unwrap().pop().unwrap(),
            "2 2026-03-02 NULL"
        );
    }
    let mut moved = files;
    moved[0].0 = "t/day=2026-03-03/city=__HIVE_DEFAULT_PARTITION__/part-0";
    refused(
        append_folder(&table, &moved, "t", new().idempotency_key("k")).await,
        ErrorKind::Conflict,
        "other input",
    );

    let (versions, files) =
        (new_table(Location::memory()).await, [("v=1.1/a", CSV), ("v=1.10/a", CSV)]);
    assert_eq!(append_folder(&versions, &files, "v=1.10", new()).await.unwrap()[0], "0 A 0 1.10");

    let odd: [(_, &[u8]); 2] = [("run=7/a.csv", b"id\n3\n"), ("day=soon/a.csv", b"id\n3\n")];
    refused(
        append_folder(&table, &odd, "run=7", new()).await,
        ErrorKind::BadInput,
        "--no-path-columns",
    );
    refused(
        append_folder(&table, &odd, "day=soon", new()).await,
        ErrorKind::BadInput,
        "column \"day\" of its path",
    );
    assert_eq!(
        append_folder(&table, &odd, "run=7", new().path_columns(false)).await.unwrap()[4],
        "3 NULL NULL"
    );
}

#[tokio::test]
async fn what_would_be_misread_is_refused_with_a_way_out() {
    let table = new_table(Location::memory()).await;
    for (other, content, given, words) in [
        ("t/_delta_log/0.json", &b"{}"[..], "t", "DeltaTable("),
        ("t/_delta_log/0.json", b"{}", "t/data/day=1", "a Delta table"),
        ("t/_delta_log/0.json", b"{}", "", "a Delta table"),
        ("t/metadata/00001-a.metadata.json", b"{}", "t/data", "an Iceberg table"),
        ("t/_ledger/0", b"{}", "t", "ledgerlake sql"),
        ("t/notes.txt", b"words", "t", "notes.txt isn't named like a data file"),
        ("a.xlsx", b"PK\x03\x04", "a.xlsx", "save the sheet as CSV"),
        ("a.csv", b"\xD0\xCF\x11\xE0", "a.csv", "it is a workbook"),
        ("a.xls", b"<html><table>", "a.xls", "save its table as CSV"),
        ("a.zip", b"PK\x03\x04", "a.zip", "unpack it"),
        ("a.db", b"SQLite format 3\0\x10\0\x01\x01\0", "a.db", "neither text, Parquet nor Arrow"),
        ("a.csv", b"i\0d\0\n\x001\0\n\0", "a.csv", "give --encoding utf-16le"),
    ] {
        let files = [("t/data/day=1/a.csv", CSV), (other, content)];
        refused(
            append_folder(&table, &files, given, ImportOptions::new()).await,
            ErrorKind::BadInput,
            words,
        );
    }
    assert_eq!(table.head(), None);
}
