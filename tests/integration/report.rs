//! The report leads with the verdict, finds what an auditor looks for, and shows no row.

use std::fs;

use ledgerlake::{AppendableTable, Location, ReportOptions, Result};

use crate::support::shell::Shell;
use crate::support::trades;

fn page(shell: &Shell, flags: &str) -> String {
    shell.does(format!("report trades {flags}").trim())
}

/// The text under a heading.
#[track_caller]
fn section<'a>(page: &'a str, title: &str) -> &'a str {
    page.split_once(&format!("<h2>{title}")).expect(title).1.split("<h2>").next().unwrap()
}

fn eventful() -> Shell {
    let shell = Shell::new();
    let sql = |statement| {
        shell.ok(&[
            "sql",
            "-t",
            "trades",
            statement,
            "--author",
            "desk",
            "-m",
            "<script>x</script>\u{202e}",
        ])
    };
    shell.does("tag create trades q1");
    shell.does("anchor trades -o q1.anchor");
    fs::copy(shell.path().join("january.csv"), shell.path().join("again.csv")).unwrap();
    shell.does("append trades again.csv");
    sql("UPDATE trades SET sym = 'PRIVATE', qty = 98765 WHERE id = 4");
    sql("DELETE FROM trades WHERE id = 0");
    sql("ALTER TABLE trades ADD CONSTRAINT positive CHECK (qty >= 0)");
    sql("ALTER TABLE trades RENAME COLUMN sym TO \"<i>\"");
    shell.does("rollback trades --event 5");
    shell.does("erase trades --where id=5 --columns sym");
    shell
}

#[test]
fn it_tells_what_happened_and_keeps_text_as_text() {
    let shell = eventful();
    let all = page(&shell, "--anchor q1.anchor");
    for (title, words) in [
        ("Rows over time", &["Corrections: 2", "Rollbacks and reverts: 1", "Erasures: 1"][..]),
        (
            "Who deleted or changed",
            &[
                "desk",
                "1 row changed",
                "2 rows deleted",
                "Rolled back to event 5",
                "&lt;script&gt;",
            ],
        ),
        ("Erasures", &["Erased sym in", "Only the writer vouches for the other cells of sym"]),
        (
            "Changes of columns",
            &["Set the constraint positive", "Renamed sym to &lt;i&gt;", "Removed the constraint"],
        ),
        ("Files that were loaded twice", &["again.csv", "same bytes as a file of event 0"]),
        ("Check it again", &["--anchor q1.anchor --deep"]),
    ] {
        words.iter().for_each(|words| {
            assert!(section(&all, title).contains(words), "{words}: {}", section(&all, title))
        });
    }
    for absent in ["PRIVATE", "98765", "98,765", "<script", "<i>", "\u{202e}", "http"] {
        assert!(!all.replace("http-equiv", "").contains(absent), "{absent}");
    }
    assert!(all.find("matches the given anchor through event 2 of 9") < all.find("<h2>"));
    assert!(all.contains("but some cells are only vouched for"));
    assert!(page(&shell, "").contains("wasn't checked against any outside evidence"));

    shell.does("tag delete trades q1");
    shell.does("compact trades");
    shell.does("expire trades --older-than 0s");
    let all = page(&shell, "");
    assert!(section(&all, "What can no longer be read").contains("The table as of events 0 to 10"));
    assert!(section(&all, "Changes of columns").contains("Deleted the tag q1"));
}

#[test]
fn a_period_starts_at_a_tag_a_time_or_an_anchor() {
    let shell = eventful();
    let time = shell.json(&["log", "trades"])[5]["time"].as_str().unwrap().to_owned();
    for (flags, events) in [
        ("--since q1".to_owned(), "events 2 to 9"),
        ("--since q1.anchor".to_owned(), "events 3 to 9"),
        (format!("--since {time}"), "events 5 to 9"),
        (format!("--since q1 --until {time}"), "events 2 to 4"),
        ("--since 2999-01-01".to_owned(), "which has no events"),
    ] {
        assert!(section(&page(&shell, &flags), "Rows over time").contains(events), "{flags}");
    }
    assert!(section(&page(&shell, "--since q1"), "Files that").contains("of event 0"));
    assert!(!page(&shell, &format!("--since {time}")).contains("1 row changed"));
    shell.refuses("report trades --since q9", 1, "is no tag of the table");
}

#[test]
fn a_damaged_table_gets_a_report_that_leads_with_the_damage() {
    let shell = Shell::new();
    let leads_with = |words: &str| {
        shell.refuses("report trades -o page.html", 3, words);
        let page = fs::read_to_string(shell.path().join("page.html")).unwrap();
        let verdict = page.split("<h2>").next().unwrap();
        assert!(
            verdict.contains("Failed. The table is damaged.") && verdict.contains(words),
            "{verdict}"
        );
    };
    fs::remove_file(shell.json(&["segments", "trades"])[1]["path"].as_str().unwrap()).unwrap();
    leads_with("is missing");
    for event in [1, 0] {
        fs::write(
            shell.path().join("trades").join(crate::support::ledger::event_path(event)),
            "{}",
        )
        .unwrap();
        leads_with(&format!("event {event}"));
    }
    shell.refuses("report nowhere -o none.html", 1, "no table");
    assert!(!shell.path().join("none.html").exists());
}

#[tokio::test]
async fn its_size_stops_growing_with_the_events_and_their_text() -> Result<()> {
    let text = "\"".repeat(1_000);
    let table = AppendableTable::builder(Location::memory())
        .author(&text)
        .message(&text)
        .open_or_new()
        .await?;
    table.append(trades(0..1)).await?;
    table.append(trades(1..2)).await?;
    let mut sizes = Vec::new();
    for _ in 0..2 {
        for event in 0..220 {
            table.rollback(event % 2).await?;
        }
        sizes.push(table.report(ReportOptions::new()).await?.html.len());
    }
    assert!(sizes[1] < sizes[0] * 11 / 10 && sizes[1] < 600_000, "{sizes:?}");
    Ok(())
}
