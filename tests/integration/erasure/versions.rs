//! The other versions of a row go too, and nobody else's.

use std::time::Duration;

use ledgerlake::{CompactOptions, ExpireOptions};

use super::*;

/// With and without a key, and with either way to edit.
async fn tables() -> Vec<(Arc<Spy>, AppendableTable)> {
    let mut all = Vec::new();
    for (edits, has_key) in [("mark", true), ("mark", false), ("rewrite", true), ("rewrite", false)]
    {
        let store = Spy::in_memory();
        let table = builder(&store).property("edits", edits);
        all.push((
            store.clone(),
            filled(if has_key { table.primary_key(["id"]) } else { table }).await,
        ));
    }
    all
}

async fn run(table: &AppendableTable, script: &str) {
    let session = session(table);
    for statement in script.split(';') {
        query(&session, statement).await.unwrap();
    }
}

/// Event 1 has lost this person's cells, and no one else's.
async fn assert_only_theirs(store: &Arc<Spy>, table: &AppendableTable) {
    assert_gone(store).await;
    let lost = "SELECT id FROM t AS OF EVENT 1 WHERE name IS NULL";
    assert_eq!(sql(&table.without_erased(true), lost).await.unwrap(), ["7"]);
}

#[tokio::test]
async fn earlier_versions_go_though_the_filter_passes_only_a_later_one() {
    for (script, filter) in [
        ("UPDATE t SET email = 'new' || id WHERE id > 5", "email = 'new7'"),
        (
            "BEGIN; UPDATE t SET email = 'new' WHERE id = 7; INSERT INTO t VALUES (50, 'N', 'e', 1); COMMIT",
            "email = 'new'",
        ),
        (
            "UPDATE t SET spent = 1 WHERE id = 7; UPDATE t SET id = id * 10 WHERE id > 5",
            "id = 70 AND spent = 1",
        ),
        ("UPDATE t SET id = 70 WHERE id = 7", "id = 70"),
    ] {
        for (store, table) in tables().await {
            table.compact(CompactOptions::new().sort_by_descending("id")).await.unwrap();
            table.delete("id = 8").await.unwrap();
            run(&table, script).await;
            table.erase(filter, cells()).await.unwrap();
            assert_eq!(holding(&store, &[NAME, EMAIL]).await, [""; 0], "{script}");
            assert_only_theirs(&store, &table).await;
        }
    }
}

#[tokio::test]
async fn so_does_what_another_branch_made_of_them() {
    for (store, table) in tables().await {
        table.create_branch("dev", Point::Latest).await.unwrap();
        run(&table, "UPDATE t SET email = 'new' WHERE id = 7").await;
        let dev = table.on_branch("dev");
        run(&dev, "UPDATE t SET spent = 1 WHERE id = 6; UPDATE t SET spent = 2 WHERE id = 7").await;
        dev.compact(CompactOptions::new()).await.unwrap();
        table.erase("email = 'new'", cells()).await.unwrap();
        assert_only_theirs(&store, &table).await;
        assert_eq!(sql(&dev, "SELECT id FROM t WHERE name IS NULL").await.unwrap(), ["7"]);
    }
}

#[tokio::test]
async fn a_key_leads_back_past_versions_that_have_expired() {
    for (store, table) in tables().await.into_iter().step_by(2) {
        table.create_tag("q1", 1).await.unwrap();
        for email in ["second", "third"] {
            run(&table, &format!("UPDATE t SET email = '{email}' WHERE id = 7")).await;
            table.compact(CompactOptions::new()).await.unwrap();
        }
        table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
        table.erase("email = 'third'", cells()).await.unwrap();
        assert_only_theirs(&store, &table).await;
    }
}

#[tokio::test]
async fn someone_who_had_the_key_before_is_left_alone_and_so_is_a_later_version() {
    for (store, table) in tables().await {
        run(&table, "DELETE FROM t WHERE id = 7; INSERT INTO t VALUES (7, 'Next', 'next', 0)")
            .await;
        run(&table, "UPDATE t SET email = 'moved' WHERE id = 7").await;
        table.erase("email = 'next'", cells()).await.unwrap();
        assert_eq!(rows(&table, 1).await.unwrap().len(), 10);
        assert_eq!(sql(&table, "SELECT email FROM t WHERE id = 7").await.unwrap(), ["moved"]);
        assert_eq!(holding(&store, &[NAME]).await.len(), 1);
    }
}
