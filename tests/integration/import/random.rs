//! Random tables saved in random ways, and random text.

use ledgerlake::chrono::NaiveDate;
use ledgerlake::{ErrorKind, ImportOptions};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::read_with;
use crate::support::seeds;

fn words(rng: &mut StdRng, from: &[&str], most: usize) -> String {
    (0..rng.random_range(1..most)).map(|_| *from.choose(rng).unwrap()).collect()
}

/// Cents, with a decimal mark and what stands between thousands.
fn amount(cents: i64, (mark, between): (&str, &str)) -> String {
    let whole = (cents.abs() / 100).to_string();
    let groups: Vec<_> =
        whole.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
    format!(
        "{}{}{mark}{:02}",
        if cents < 0 { "-" } else { "" },
        groups.join(between),
        cents.abs() % 100
    )
}

#[tokio::test]
async fn a_saved_table_is_read_back_or_its_dates_are_called_ambiguous() {
    let mut read_back = 0;
    for seed in seeds(0..150) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let delimiter = *[",", ";", "\t", "|"].choose(rng).unwrap();
        let end = *["\n", "\r\n", "\r"].choose(rng).unwrap();
        let numbers =
            *[(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u{a0}")].choose(rng).unwrap();
        let dates =
            *["%Y-%m-%d", "%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%-d %b %Y"].choose(rng).unwrap();
        let (quotes_all, title) = (rng.random_bool(0.3), rng.random_bool(0.3));
        let line = |cells: [&str; 3]| {
            let needs_quotes = |cell: &str| {
                quotes_all || cell.contains(delimiter) || cell.contains(['"', '\r', '\n'])
            };
            let cells = cells.map(|cell| {
                if needs_quotes(cell) {
                    format!("\"{}\"", cell.replace('"', "\"\""))
                } else {
                    cell.into()
                }
            });
            cells.join(delimiter) + end
        };
        let mut file = if title { format!("Sales{end}{end}") } else { String::new() }
            + &line(["day", "text", "sum"]);
        let mut expected = vec!["day Date32, text Utf8, sum Float64".to_owned()];
        for _ in 0..rng.random_range(1..8) {
            let day =
                NaiveDate::from_yo_opt(rng.random_range(1950..2050), rng.random_range(1..366))
                    .unwrap();
            let text =
                words(rng, &["a", "é", " ", ",", ";", "\t", "|", "\"", "\n", "\r\n", "NA", "1"], 6)
                    + "z";
            let cents = rng.random_range(-1_000_000_000..1_000_000_000)
                / 10_i64.pow(rng.random_range(0..8));
            file += &line([&day.format(dates).to_string(), &text, &amount(cents, numbers)]);
            expected.push(format!("{day} {text} {:?}", cents as f64 / 100.0));
        }
        match read_with("a.csv", &file, ImportOptions::new().quote(Some('"'))).await {
            Ok(found) => {
                assert_eq!(found, expected, "seed {seed}: {file:?}");
                read_back += 1;
            }
            Err(error) => assert!(
                error.to_string().contains("--date-order"),
                "seed {seed}: {error} in {file:?}"
            ),
        }
    }
    assert!(read_back > seeds(0..150).count() * 3 / 4);
}

#[tokio::test]
async fn random_text_is_appended_or_refused_as_bad_input() {
    let csv = [
        ",",
        ";",
        "\n",
        "\n",
        "\r",
        "\"",
        " ",
        "a",
        "1",
        "0",
        ".",
        "-",
        "e",
        ":",
        "/",
        "é",
        "2026-03-01",
        "T",
        "pm",
        "+",
        "NA",
    ];
    let json = [
        "{\"a\":", "{\"b\":", "{}", "}", "}", "}", "[", "]", "[]", ",", "1", "null", "\"é\"", "\n",
        ",\"A\":",
    ];
    for seed in seeds(0..1_000) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (name, start, parts) = if seed % 2 == 0 {
            ("a.csv", "h\n", &csv[..])
        } else {
            ("a.json", "{\"a\":", &json[..])
        };
        let file =
            format!("{}{}", if rng.random_bool(0.8) { start } else { "" }, words(rng, parts, 12));
        if let Err(error) = read_with(name, &file, ImportOptions::new()).await {
            assert_eq!(error.kind(), ErrorKind::BadInput, "seed {seed}: {error} in {file:?}");
            assert!(!error.to_string().contains("changed while"), "seed {seed}: {file:?}");
        }
    }
}
