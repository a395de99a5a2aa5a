//! Snapshot ids, rollback, tags and branches.

use ledgerlake::{CompactOptions, ErrorKind, Operation, Point};

use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{ids, new_table, query, refused, session, table_of, trades, up_to};

fn tag(name: &str) -> Point {
    Point::Tag(name.to_owned())
}

fn branch(name: &str) -> Point {
    Point::Branch(name.to_owned())
}

#[tokio::test]
async fn a_rollback_makes_no_snapshot_and_the_next_grows_from_its_target() {
    let table = table_of(anywhere(), 3).await;
    let rollback = table.rollback(0).await.unwrap();
    table.append(trades(3..4)).await.unwrap();
    let (log, snapshots) = (table.log().await.unwrap(), table.snapshots().await.unwrap());
    assert_eq!(
        (rollback.operation, rollback.snapshot_id),
        (Operation::Rollback, Some(log[0].hash))
    );
    let listed: Vec<_> = snapshots
        .iter()
        .map(|it| (it.event, it.parent_snapshot_id, it.added_records, it.total_records))
        .collect();
    assert_eq!(
        listed,
        [
            (0, None, 3, 3),
            (1, Some(log[0].hash), 3, 6),
            (2, Some(log[1].hash), 3, 9),
            (4, Some(log[0].hash), 1, 4)
        ]
    );
    table.rollback(Point::Snapshot(log[2].hash.to_string())).await.unwrap();
    assert_eq!(
        (ids(&table, 4).await.unwrap(), ids(&table, 5).await.unwrap()),
        (up_to(4), up_to(9))
    );
}

#[tokio::test]
async fn write_audit_publish() {
    let table = table_of(anywhere(), 1).await;
    table.create_branch("staging", Point::Latest).await.unwrap();
    for round in 1..3 {
        table.on_branch("staging").append(trades(3 * round..3 * round + 3)).await.unwrap();
        assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(3 * round));
        assert_eq!(ids(&table, branch("staging")).await.unwrap(), up_to(3 * round + 3));
        table.publish("staging").await.unwrap();
        assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(3 * round + 3));
    }
    table.delete_branch("staging").await.unwrap();
    assert_eq!(
        table.branches().iter().map(|it| (&it.name[..], it.total_records)).collect::<Vec<_>>(),
        [("main", 9)]
    );
}

#[tokio::test]
async fn a_publish_never_undoes_a_rollback_or_drops_an_append() {
    let table = table_of(anywhere(), 2).await;
    table.create_branch("a", Point::Latest).await.unwrap();
    table.rollback(0).await.unwrap();
    refused(
        table.publish("a").await,
        ErrorKind::Conflict,
        "main moved at event 3, after \"a\" forked at event 2",
    );
    table.create_branch("b", 1).await.unwrap();
    refused(table.publish("b").await, ErrorKind::Conflict, "doesn't continue from where main is");
    table.create_branch("c", Point::Latest).await.unwrap();
    table.append(trades(3..4)).await.unwrap();
    refused(table.publish("c").await, ErrorKind::Conflict, "main moved at event 6");
}

#[tokio::test]
async fn a_tag_s_name_is_never_given_to_a_second_snapshot() {
    let table = table_of(anywhere(), 2).await;
    table.create_tag("q1", 0).await.unwrap();
    refused(table.create_tag("q1", 0).await, ErrorKind::BadInput, "already exists");
    table.delete_tag("q1").await.unwrap();
    refused(ids(&table, tag("q1")).await, ErrorKind::NoSuchPoint, "\"q1\" was deleted by event 3");
    refused(table.create_tag("q1", 1).await, ErrorKind::BadInput, "never reused");
    table.create_tag("q1", 0).await.unwrap();
    assert_eq!(ids(&table, tag("q1")).await.unwrap(), up_to(3));
}

#[tokio::test]
async fn tags_and_branches_keep_their_files_and_a_reclaimed_point_gets_no_name() {
    let table = table_of(anywhere(), 4).await;
    table.create_tag("first", 0).await.unwrap();
    table.create_branch("old", 1).await.unwrap();
    let reclaimed = table.compact(CompactOptions::new().reclaim(true)).await.unwrap().reclaimed;
    assert_eq!((reclaimed.files, reclaimed.lost_events), (2, vec![2..=5]));
    assert_eq!(
        (ids(&table, tag("first")).await.unwrap(), ids(&table, branch("old")).await.unwrap()),
        (up_to(3), up_to(6))
    );
    refused(table.rollback(2).await, ErrorKind::Reclaimed, "event 7 reclaimed");
    refused(table.create_tag("x", 2).await, ErrorKind::Reclaimed, "event 7 reclaimed");
    refused(table.create_branch("x", 2).await, ErrorKind::Reclaimed, "event 7 reclaimed");
}

#[tokio::test]
async fn an_unknown_name_or_id_says_what_is_nearby() {
    let table = table_of(anywhere(), 2).await;
    refused(
        ids(&table, tag("q1")).await,
        ErrorKind::NoSuchPoint,
        "no tag \"q1\"; the table has none",
    );
    for name in ["a", "b", "c", "d", "e", "q1-close"] {
        table.create_tag(name, 0).await.unwrap();
    }
    refused(
        ids(&table, tag("q1_close")).await,
        ErrorKind::NoSuchPoint,
        "the nearest are \"q1-close\"",
    );
    refused(
        table.on_branch("mian").append(trades(0..1)).await,
        ErrorKind::NoSuchPoint,
        "the table has \"main\"",
    );
    let (log, by_id) =
        (table.log().await.unwrap(), async |id: String| ids(&table, Point::Snapshot(id)).await);
    let nearest = format!("the nearest are {:.16} (event 0)", log[0].hash);
    refused(
        by_id(format!("{:.7}", log[0].hash)).await,
        ErrorKind::NoSuchPoint,
        &format!("has fewer; {nearest}"),
    );
    refused(by_id(format!("{:.9}x", log[0].hash)).await, ErrorKind::NoSuchPoint, &nearest);
    refused(
        by_id(log[2].hash.to_string()).await,
        ErrorKind::NoSuchPoint,
        "is event 2, a create_tag, which made no snapshot",
    );
    refused(table.create_branch("", 0).await, ErrorKind::BadInput, "1 to 255 bytes");
    refused(table.create_branch("main", 0).await, ErrorKind::BadInput, "already exists");
    refused(table.delete_branch("main").await, ErrorKind::BadInput, "can't be deleted");
}

#[tokio::test]
async fn every_kind_of_point_is_pruned_and_verified_alike() {
    let store = Spy::new();
    let table = table_of(store.location(), 4).await;
    table.create_tag("q", 2).await.unwrap();
    table.create_branch("b", 2).await.unwrap();
    let (event, files) =
        (table.log().await.unwrap().remove(2), table.segments_as_of(2).await.unwrap());
    let clauses = [
        "EVENT 2".to_owned(),
        format!("TIMESTAMP '{}'", event.time),
        format!("SNAPSHOT '{}'", event.hash),
        "TAG 'q'".to_owned(),
        "BRANCH 'b'".to_owned(),
    ];
    let clauses = clauses.map(|clause| {
        format!("SELECT sym FROM t AS OF {} WHERE id = 4", clause.replace(" UTC", ""))
    });
    for sql in &clauses {
        let statement = session(&table).sql(sql).await.unwrap();
        statement.collect().await.unwrap();
        let stats = statement.stats().remove(0);
        assert_eq!(
            (stats.as_of_event, stats.snapshot_id, stats.segments_skipped, stats.segments_scanned),
            (Some(2), event.hash, 2, 1),
            "{sql}"
        );
    }
    for point in [
        Point::Event(2),
        event.time.into(),
        Point::Snapshot(event.hash.to_string()),
        tag("q"),
        branch("b"),
    ] {
        assert_eq!(table.plan(point, "id = 4").await.unwrap(), files[1..2]);
    }
    assert_eq!(table.plan(2, "id = 4 AND false").await.unwrap(), []);

    store.remove(&files[0].path).await;
    let session = session(&new_table(store.location()).await);
    for sql in &clauses {
        refused(query(&session, sql).await, ErrorKind::Integrity, "is missing");
    }
    refused(table.rollback(2).await, ErrorKind::Integrity, "is missing");
    let listings = "SELECT (SELECT count(*) FROM ledger_events('t')) a, (SELECT count(*) FROM \
        ledger_snapshots('t')) b, count(*) FROM ledger_segments('t')";
    assert_eq!(query(&session, listings).await.unwrap(), ["6 4 4"]);
}
