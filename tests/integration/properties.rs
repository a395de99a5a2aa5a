//! Properties belong to a snapshot.

use ledgerlake::{AppendableTable, ErrorKind, Location, Operation, Point};

use crate::support::{new_table, query, refused, session, table_of, trades};

#[tokio::test]
async fn sql_sets_and_unsets_them_and_the_past_keeps_its_own() {
    let table = table_of(Location::memory(), 1).await;
    let session = session(&table);
    for sql in [
        "ALTER TABLE t SET (Owner = 'it''s ours', \"Tier\" = 2, 'a.b' = true)",
        "ALTER TABLE t SET TBLPROPERTIES (owner = 'it''s ours')",
        "ALTER TABLE t RESET (owner, absent)",
        "ALTER TABLE t UNSET TBLPROPERTIES ('a.b')",
    ] {
        query(&session, sql).await.unwrap();
    }
    let listed = async |of| {
        query(&session, &format!("SELECT * FROM ledger_properties({of})")).await.unwrap()
    };
    assert_eq!(listed("'t', 1").await, ["Tier 2", "a.b true", "owner it's ours"]);
    assert_eq!(
        (listed("'t'").await, listed("'t', 0").await),
        (vec!["Tier 2".to_owned()], Vec::new())
    );
    assert_eq!(
        table.log().await.unwrap().pop().map(|it| (it.event, it.operation)),
        Some((3, Operation::SetProperties))
    );
    table.rollback(1).await.unwrap();
    assert_eq!(listed("'t'").await.len(), 3);
    refused(
        query(&session, "ALTER TABLE t SET (a = 1 + 1)").await,
        ErrorKind::BadInput,
        "name = 'value'",
    );
    refused(
        table.set_properties([("Append-Only", "true")]).await,
        ErrorKind::BadInput,
        "is no property",
    );
    refused(table.set_properties([("", "x")]).await, ErrorKind::BadInput, "1 to 255 bytes");
}

#[tokio::test]
async fn a_table_is_made_with_them_and_one_without_them_is_refused() {
    let place = Location::memory();
    let owned_by =
        |owner: &str| AppendableTable::builder(&place).property("owner", owner).open_or_new();
    let [first, same, other] =
        [owned_by("sales").await, owned_by("sales").await, owned_by("it").await]
            .map(Result::unwrap);
    first.append(trades(0..1)).await.unwrap();
    same.append(trades(1..2)).await.unwrap();
    refused(other.append(trades(2..3)).await, ErrorKind::Conflict, "other columns or settings");
    refused(owned_by("it").await, ErrorKind::BadInput, "has another \"owner\"");
    assert_eq!(same.properties(Point::Latest).await.unwrap()["owner"], "sales");
}

#[tokio::test]
async fn no_writer_undoes_a_change_that_it_has_not_seen() {
    let place = Location::memory();
    let table = table_of(&place, 1).await;
    let stale = new_table(&place).await;
    table.append(trades(3..4)).await.unwrap();
    stale.set_properties([("a", "1")]).await.unwrap();
    refused(table.set_properties([("b", "2")]).await, ErrorKind::Conflict, "set_properties");
    refused(table.unset_properties(["a"]).await, ErrorKind::Conflict, "set_properties");
}
