//! The table of conflicts in `docs/history.md`, cell by cell.

use std::time::Duration;

use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Point, Result, Rows, SchemaChange,
};

use crate::support::place::anywhere;
use crate::support::{batch, ids, new_table, refused, table_of, trades, up_to};

/// Each works on the branch `work`.
async fn run(operation: &str, table: &AppendableTable) -> Result<()> {
    let work = table.on_branch("work");
    match operation {
        "append" => work.append(trades(9..10)).await.map(drop),
        "compact" => work.compact(CompactOptions::new()).await.map(drop),
        "edit" => work.delete("id = 1").await.map(drop),
        "transaction" => {
            let staged = work.transaction()?;
            staged.delete("id = 1").await.and(staged.commit().await).map(drop)
        }
        "alter" => work.alter([SchemaChange::add("more", DataType::Int8)]).await.map(drop),
        "rollback" => work.rollback(0).await.map(drop),
        "delete branch" => table.delete_branch("work").await.map(drop),
        "publish" => table.publish("work").await.map(drop),
        "tag" => table.create_tag(&format!("tag {}", rand::random::<u64>()), 0).await.map(drop),
        other => panic!("{other}"),
    }
}

#[tokio::test]
async fn the_published_table_is_what_happens() {
    let page = include_str!("../../docs/history.md");
    let table = page
        .lines()
        .skip_while(|line| !line.starts_with("| mine"))
        .take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<_>> =
        table.map(|line| line.trim_matches('|').split('|').map(str::trim).collect()).collect();
    assert_eq!((rows.len(), rows[0].len()), (11, 8));
    for row in &rows[2..] {
        for (theirs, cell) in rows[0].iter().zip(row).skip(1) {
            let location = anywhere();
            let winner = table_of(&location, 2).await;
            winner.create_branch("work", Point::Latest).await.unwrap();
            let loser = new_table(&location).await;
            run(theirs, &winner).await.unwrap();
            let outcome = run(row[0], &loser).await.map_err(|error| error.kind());
            // Here a rollback keeps the schema, all that rewrite have the same inputs, and the rows
            // that are appended can't match.
            let expected = if *cell == "conflict" || cell.contains("same segments") {
                Err(ErrorKind::Conflict)
            } else {
                Ok(())
            };
            assert_eq!(outcome, expected, "{} after {theirs}", row[0]);
            // Having caught up, it may find nothing left to do.
            let heads = if outcome.is_ok() {
                [4, 4 - u64::from(*cell == "catches up") * 2]
            } else {
                [2, 2]
            };
            assert!(heads.contains(&loser.head().unwrap()), "{} after {theirs}", row[0]);
            loser.verify().await.unwrap();
        }
    }
}

#[tokio::test]
async fn an_append_conflicts_with_a_rollback_that_brings_another_schema() {
    let location = anywhere();
    let winner = table_of(&location, 1).await;
    winner.alter([SchemaChange::drop("sym")]).await.unwrap();
    let loser = new_table(&location).await;
    winner.rollback(0).await.unwrap();
    refused(
        loser.append(trades(3..4).project(&[0]).unwrap()).await,
        ErrorKind::Conflict,
        "event 2, another writer's rollback",
    );
}

#[tokio::test]
async fn racing_schema_changes_on_two_branches_never_share_an_id() {
    let location = anywhere();
    let winner = table_of(&location, 1).await;
    winner.create_branch("side", 0).await.unwrap();
    let (loser, late) = (new_table(&location).await, new_table(&location).await);
    winner.on_branch("side").alter([SchemaChange::add("a", DataType::Int8)]).await.unwrap();
    // Its segments already carry the id, so it can't take another.
    let rows = Rows::from(batch([("c", trades(0..1).column(0).clone())])).add_columns(true);
    refused(late.append(rows).await, ErrorKind::Conflict, "an id that was used before");
    assert_eq!(loser.alter([SchemaChange::add("b", DataType::Int8)]).await.unwrap().event, 3);
}

#[tokio::test]
async fn the_ledger_settles_a_race_between_expiry_and_a_name() {
    let everything = || ExpireOptions::older_than(Duration::ZERO);
    for expiry_wins in [true, false] {
        let location = anywhere();
        table_of(&location, 2).await.compact(CompactOptions::new()).await.unwrap();
        let (expirer, namer) = (new_table(&location).await, new_table(&location).await);
        if expiry_wins {
            expirer.expire(everything()).await.unwrap();
            refused(namer.create_tag("keep", 0).await, ErrorKind::Reclaimed, "event 3 reclaimed");
            refused(namer.rollback(0).await, ErrorKind::Reclaimed, "event 3 reclaimed");
        } else {
            namer.create_tag("keep", 0).await.unwrap();
            assert_eq!(expirer.expire(everything()).await.unwrap().reclaimed.files, 1);
            assert_eq!(ids(&expirer, 0).await.unwrap(), up_to(3));
        }
    }
}
