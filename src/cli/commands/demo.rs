//! The `demo` command: the main job, on a table in a temporary folder.

use std::fs;

use ledgerlake::{AppendableTable, EraseOptions, ErrorKind, ImportOptions, Point, SqlSession};

use super::log::LogView;
use crate::failure::{Failure, Outcome};
use crate::output::{Output, say};
use crate::sql::runner::{context, run_query};
use crate::terminal::escape::Palette;

const LOADS: [(&str, &str); 3] = [
    ("January", "id,sym,qty\n1,AAPL,150\n2,MSFT,80\n3,AAPL,300\n"),
    ("February", "id,sym,qty\n4,MSFT,220\n5,NVDA,120\n"),
    ("March", "id,sym,qty\n6,AAPL,500\n7,NVDA,40\n"),
];

fn totals(as_of: &str) -> String {
    format!(
        "SELECT sym, sum(qty) AS qty FROM trades{as_of} WHERE qty > 100 GROUP BY sym ORDER BY sym"
    )
}

pub async fn run() -> Outcome {
    let folder = tempfile::tempdir()?;
    let trades = AppendableTable::builder(folder.path().join("trades"))
        .personal(["sym"])
        .open_or_new()
        .await?;
    say("1. Append three files. Each is an event that carries the hash of the one before.\n")?;
    for (month, rows) in LOADS {
        let file = folder.path().join(format!("{month}.csv"));
        fs::write(&file, rows)?;
        trades.with_message(month).append_files([file], ImportOptions::new()).await?;
    }
    let mut story = LogView::of(&trades, Palette::of_stdout(), true).await?;
    Output::for_people().write_all(trades.log().await?.iter().map(|event| story.tell(event)))?;

    say("\n2. Query the present, then the past.")?;
    show(&trades, &totals("")).await?;
    show(&trades, &totals(" AS OF EVENT 1")).await?;

    say("\n3. Erase trade 2's symbol from all history. The totals don't need it, and stay.")?;
    trades.erase("id = 2", EraseOptions::new().columns(["sym"])).await?;
    show(&trades, &totals(" AS OF EVENT 1")).await?;
    show_refusal(&trades, "SELECT * FROM trades AS OF EVENT 1", ErrorKind::Erased).await?;
    for erasure in trades.verify().await?.erasures {
        say(&format!("\nverify proves every other cell of {}", erasure.proven_columns.join(", ")))?;
    }

    say("\n4. Flip one bit in February's Parquet file, and ask again.")?;
    for february in trades.segments_as_of(Point::Latest).await?.iter().skip(1).take(1) {
        let mut bytes = fs::read(&february.path)?;
        bytes[20] ^= 1;
        fs::write(&february.path, bytes)?;
    }
    let trades = AppendableTable::open(folder.path().join("trades")).await?;
    show_refusal(&trades, &totals(" AS OF EVENT 1"), ErrorKind::Integrity).await?;

    say("\n5. January didn't need that file, so it still reads.")?;
    show(&trades, &totals(" AS OF EVENT 0")).await
}

async fn show_refusal(trades: &AppendableTable, sql: &str, kind: ErrorKind) -> Outcome {
    match show(trades, sql).await {
        Err(Failure::Library(error)) if error.kind() == kind => say(&format!("refused: {error}")),
        Err(failure) => Err(failure),
        Ok(()) => Err(Failure::Other("that was read without a refusal".to_owned())),
    }
}

async fn show(trades: &AppendableTable, sql: &str) -> Outcome {
    say(&format!("\n> {sql}"))?;
    let session = SqlSession::new(context(None)?);
    session.context().register_table("trades", trades.provider()?)?;
    run_query(&session.sql(sql).await?, &mut Output::for_people(), true).await.map(drop)
}
