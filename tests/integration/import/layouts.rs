//! The same table, however its CSV file was saved.

use ledgerlake::{ErrorKind, FileFormat, ImportOptions, Location};

use super::{append, append_with, read, read_with};
use crate::support::{new_table, refused};

const PLAIN: &str = "id,name,note\n1,Zoë,\"a, b\"\n2,Bo,\n";
const TABLE: [&str; 3] = ["id Int64, name Utf8, note Utf8", "1 Zoë a, b", "2 Bo NULL"];

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[tokio::test]
async fn a_file_gives_one_table_in_every_form_as_the_first_append_or_a_later_one() {
    let texts = [
        "id;name;note\r\n1;Zoë;a, b\r\n2;Bo;\r\n",
        "id\tname\tnote\r1\tZoë\ta, b\r2\tBo\t",
        "id|name|note\n1|Zoë|a, b\n2|Bo|\n",
        "\u{feff}\"id\",\"name\",\"note\"\n\"1\",\"Zoë\",\"a, b\"\n\"2\",\"Bo\",\n",
        "sep=;\nid;name;note\n1;Zoë;a, b\n2;Bo;\n",
        "id, name, note\n1, Zoë, \"a, b\"\n2, Bo, \n",
        "id, name, note\n1, Zoë,\"a, b\"\n2,Bo, \n",
        " id\u{a0},name ,note\n 1 ,Zoë,\"a, b\"\n2,Bo,\n",
        "id,name,note,\n1,Zoë,\"a, b\",\n2,Bo,,\n",
        "id,name,note\n1,Zoë,\"a, b\",\n2,Bo,,\n",
        "Our people\n\nid,name,note\n1,Zoë,\"a, b\",\n2,Bo,,\n",
        "id,name,note,\n1,Zoë,\"a, b\"\n2,Bo,\n",
        "\nid,name,note\n\n1,Zoë,\"a, b\"\n  \n,,\n2,Bo,\n,\n\n",
        "Our people\nid,name,note\n1,Zoë,\"a, b\"\n2,Bo,\n",
        "Our people,,\n,,\nid,name,note\n1,Zoë,\"a, b\"\n2,Bo,\n",
        "Report, March 2026\n\nid;name;note\n1;Zoë;a, b\n2;Bo;\n",
        "Exported:,2026-03-01\nBy:,Bo\n\nid,name,note\n1,Zoë,\"a, b\"\n2,Bo,\n",
        "Exported:,2026-03-01,\n,,\nid,name,note\n1,Zoë,\"a, b\"\n2,Bo,\n",
    ];
    let encoded = [
        utf16(&format!("\u{feff}{PLAIN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{PLAIN}"), u16::to_be_bytes),
    ];
    for file in texts.map(Vec::from).into_iter().chain(encoded) {
        let shown = String::from_utf8_lossy(&file);
        assert_eq!(read(&file).await.expect(&shown), TABLE, "{shown}");
        let table = new_table(Location::memory()).await;
        append(&table, &[("a.csv", "NOTE,Name,ID\nx,y,0\n")]).await.unwrap();
        assert_eq!(
            append(&table, &[("b.csv", &file)]).await.expect(&shown)[1..],
            ["a, b Zoë 1", "NULL Bo 2"]
        );
    }
}

#[tokio::test]
async fn text_keeps_its_spaces_quotes_and_line_ends() {
    let found = read("id,s\n1, a \n2,\"b\r\n\"\"c\"\"\"\n3,5\" disk\n4,\u{feff}d\n").await.unwrap();
    assert_eq!(found[1..], ["1  a ", "2 b\r\n\"c\"", "3 5\" disk", "4 \u{feff}d"]);
    assert_eq!(read("note\na;b\nc\n").await.unwrap(), ["note Utf8", "a;b", "c"]);
    assert_eq!(read(",a\n0,x\n1,y\n").await.unwrap(), ["column1 Int64, a Utf8", "0 x", "1 y"]);
    assert_eq!(
        read("a,b\n1,x\n\u{feff}a,b\n2,y\n").await.unwrap(),
        ["a Int64, b Utf8", "1 x", "2 y"]
    );
    assert_eq!(
        read("a,a,a_2,a\n1,2,4,5\n").await.unwrap()[0],
        "a Int64, a_3 Int64, a_2 Int64, a_4 Int64"
    );
    assert_eq!(read("a,A\n1,x\n").await.unwrap()[0], "a Int64, A Utf8");
}

#[tokio::test]
async fn a_doubtful_layout_names_the_flag_that_settles_it() {
    let new = ImportOptions::new;
    for (file, words, options, table) in [
        (
            "a,b;c,d\nx,y;1,z\n",
            "give one with --delimiter",
            new().delimiter(';'),
            "a,b Utf8, c,d Utf8|x,y 1,z",
        ),
        (
            "a,b,c\n1,2\n3,4,5\n",
            "--fill-short-rows",
            new().fill_short_rows(true),
            "a Int64, b Int64, c Int64|1 2 NULL|3 4 5",
        ),
        (
            "a\tb\n\"\t6\n\"\t7\n",
            "line 2: a quoted cell seems to hold",
            new().quote(None),
            "a Utf8, b Int64|\" 6|\" 7",
        ),
        ("a\tb\n\"\t6\n\"\t7\n", "--quote '\"'", new().quote(Some('"')), "a Int64, b Int64|6 7"),
        (
            "a,b\n'x,y',1\n",
            "the row has 3 values",
            new().quote(Some('\'')),
            "a Utf8, b Int64|x,y 1",
        ),
        (
            "a;b,c\nx;y,z\n",
            "give one with --delimiter",
            new().delimiter(';'),
            "a Utf8, b,c Utf8|x y,z",
        ),
        (
            "1,x\n2,y\n",
            "line 1: this looks like a row of values",
            new().header_line(0),
            "column1 Int64, column2 Utf8|1 x|2 y",
        ),
        (
            "land,2025\nNO,5\n",
            "--header-line 1 if it is the header",
            new().header_line(1),
            "land Utf8, 2025 Int64|NO 5",
        ),
        (
            "name\nLee, Ann\nRoe, Bo\n",
            "line 2: the header could be this line or line 1",
            new().delimiter(';'),
            "name Utf8|Lee, Ann|Roe, Bo",
        ),
        (
            "by,Bo\n\nid,n\n1,2\n",
            "this line or line 3; give --header-line",
            new().header_line(3),
            "id Int64, n Int64|1 2",
        ),
        (
            "a,b\n1,2,3\n4,5,6\n",
            "line 2: the row has 3 values",
            new().delimiter('|'),
            "a,b Utf8|1,2,3|4,5,6",
        ),
        (
            "s,n\nx,1\nTotal,1\n\n",
            "line 3: this looks like a row of totals; --last-line 2",
            new().last_line(2),
            "s Utf8, n Int64|x 1",
        ),
        (
            "s,n\nx,1\nSource: us\n",
            "--last-line leaves out a footer",
            new().last_line(2),
            "s Utf8, n Int64|x 1",
        ),
    ] {
        refused(read(file).await, ErrorKind::BadInput, words);
        assert_eq!(read_with("a.csv", file, options).await.unwrap().join("|"), table);
    }
    let table = new_table(Location::memory()).await;
    append(&table, &[("a.csv", "s,n\nx,1\n")]).await.unwrap();
    let options = new().header_line(0).keep_empty_rows(true);
    assert_eq!(
        append_with(&table, &[("a.csv", "Total,2\n,\nz,3")], options).await.unwrap(),
        ["x 1", "Total 2", "NULL NULL", "z 3"]
    );
}

#[tokio::test]
async fn no_row_of_values_is_taken_for_a_title_or_a_header() {
    let long =
        format!("name,city\n{}\nwho,where,age\n{}", "a,b\n".repeat(20), "a,b,1\n".repeat(30));
    for file in [
        "id,name\n1,a\n2,b\n3,c\n\nSummary,rows,min,max,mean\nid,3,1,3,2\n",
        "name,city,\nAnn,Oslo,\nBob,Rome,\n\nCy,Bonn,moved\nDi,Nice,\n",
        "name\nAnn\nBob\n\nSmith, John\nDoe, Jane\n",
        "name,city\nAnn,Oslo\n\nname,city,age\nBo,Rome,3\nCy,Bonn,4\n",
        &long,
        "Ann,NA,1\nBob,3,2\nCy,4,3\n",
        ",Ann,5\n1,Bob,2\n2,Cy,3\n",
        "Report\n\nname\nAnn\n",
        "id,mass,cost\n,kg,$\n1,2,3\n4,5,6\n",
    ] {
        refused(read(file).await, ErrorKind::BadInput, "--header-line");
    }
    let table = new_table(Location::memory()).await;
    append(&table, &[("a.csv", "id,name\n0,z\n")]).await.unwrap();
    let two = [("b.csv", "id,name,age\n1,a,3\n2,b,4\n\nid,name\n3,c\n")];
    refused(append(&table, &two).await, ErrorKind::BadInput, "--header-line");
}

#[tokio::test]
async fn text_is_utf8_unless_a_mark_or_the_user_says_otherwise() {
    // The word lies past the first chunk, and the file is ASCII until there.
    let start = format!("s\n{}", "only ASCII for a long time\n".repeat(6_000));
    for (encoding, word) in [
        (encoding_rs::WINDOWS_1252, "café"),
        (encoding_rs::WINDOWS_1250, "Łódź"),
        (encoding_rs::SHIFT_JIS, "東京都"),
    ] {
        let file = encoding.encode(&format!("{start}{word}\n")).0.into_owned();
        let words = "line 6002: the text isn't UTF-8 here; mend it, or give its encoding, such as --encoding";
        refused(read(&file).await, ErrorKind::BadInput, words);
        let options = ImportOptions::new().encoding(encoding.name());
        assert_eq!(read_with("a.csv", file, options).await.unwrap()[6_001], word);
    }
    let (unmarked, new) = (utf16("s\nab\n", u16::to_le_bytes), ImportOptions::new);
    for options in [new(), new().input_format(FileFormat::Csv)] {
        refused(
            read_with("a.csv", &unmarked, options).await,
            ErrorKind::BadInput,
            "--encoding utf-16le",
        );
    }
    assert_eq!(read_with("a.csv", unmarked, new().encoding("utf-16le")).await.unwrap()[1], "ab");
    refused(
        read(b"\xff\xfes\0\n\0\0\xd8\n\0").await,
        ErrorKind::BadInput,
        "line 2: the text isn't UTF-16LE",
    );
}
