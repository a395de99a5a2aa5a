//! The `demo` command: the main job, on a table in a temporary folder.

use std::fs;

use ledgerlake::{AppendableTable, ErrorKind, ImportOptions, SqlSession};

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
    let trades = AppendableTable::builder(folder.path().join("trades")).open_or_new().await?;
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

    say("\n3. Flip one bit in February's Parquet file, and ask again.")?;
    for february in trades.segments_as_of(1).await?.iter().skip(1) {
        let mut bytes = fs::read(&february.path)?;
        bytes[20] ^= 1;
        fs::write(&february.path, bytes)?;
    }
    let trades = AppendableTable::open(folder.path().join("trades")).await?;
    match show(&trades, &totals(" AS OF EVENT 1")).await {
        Err(Failure::Library(error)) if error.kind() == ErrorKind::Integrity => {
            say(&format!("refused: {error}"))?
        }
        Err(failure) => return Err(failure),
        Ok(()) => {
            return Err(Failure::Other("the changed file was read without a refusal".to_owned()));
        }
    }

    say("\n4. January didn't need that file, so it still reads.")?;
    show(&trades, &totals(" AS OF EVENT 0")).await
}

async fn show(trades: &AppendableTable, sql: &str) -> Outcome {
    say(&format!("\n> {sql}"))?;
    let session = SqlSession::new(context(None)?);
    session.context().register_table("trades", trades.provider()?)?;
    run_query(&session.sql(sql).await?, &mut Output::for_people(), true).await.map(drop)
}
