//! Rollback, branches and tags: events that point a name at a snapshot and make none.

use ledgerlake_core::event::{Action, MAIN, Operation, RowCounts};
use ledgerlake_core::state::SnapshotNode;

use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{EventInfo, Point};
use crate::properties::{CHECK, PRIMARY_KEY};
use crate::read::{Diff, PinnedSnapshot, replaced_column};
use crate::transaction::{Transaction, check_may_do, settle};

pub async fn rollback(table: &TableContext, point: Point) -> Result<EventInfo> {
    let before = table.latest()?.node;
    check_may_do(table, Operation::Rollback)?;
    let action = |target| Action::Rollback { target };
    let event = point_at(table, point, (Operation::Rollback, &table.branch), action).await?;
    warn_of_other_constraints(&before, &table.latest()?.node);
    Ok(event)
}

/// What a rollback would do to the rows, or its refusal.
pub async fn preview_rollback(table: &TableContext, point: Point) -> Result<RowCounts> {
    let table = &table.without_erased(true);
    let (head, target) = (PinnedSnapshot::latest(table)?, PinnedSnapshot::at(table, point).await?);
    check_may_do(table, Operation::Rollback)?;
    let transaction =
        Transaction::new(table, Some(table.head()?), Operation::Rollback, &table.branch);
    transaction.with(Action::Rollback { target: target.resolved.made_by }).check().await?;
    target.check().await?;
    let (from, to) = (&head.resolved.node, &target.resolved.node);
    warn_of_other_constraints(from, to);
    match replaced_column(&from.schema, &to.schema) {
        Some(_) => Ok(RowCounts { inserted: to.rows, updated: 0, deleted: from.rows }),
        None => Diff::new(head, target)?.counts().await,
    }
}

/// Constraints belong to a snapshot, so they go back with its rows.
fn warn_of_other_constraints(from: &SnapshotNode, to: &SnapshotNode) {
    let is_lost = |name: &&String| {
        (*name == PRIMARY_KEY || name.starts_with(CHECK)) && !to.properties().contains_key(*name)
    };
    for name in from.properties().keys().filter(is_lost) {
        tracing::warn!(
            "the snapshot of event {} is from before {name} was set, so that no longer holds there",
            to.event
        );
    }
}

pub async fn create_tag(table: &TableContext, name: &str, point: Point) -> Result<EventInfo> {
    let action = |target| Action::CreateTag { name: name.to_owned(), target };
    point_at(table, point, (Operation::CreateTag, MAIN), action).await
}

/// Refuses what [`create_tag`] would, as far as the handle knows. `target` made the snapshot.
pub async fn check_new_tag(table: &TableContext, name: &str, target: u64) -> Result<()> {
    let newest = table.log().next_event().checked_sub(1);
    let transaction = Transaction::new(table, newest, Operation::CreateTag, MAIN);
    transaction.with(Action::CreateTag { name: name.to_owned(), target }).check().await
}

pub async fn delete_tag(table: &TableContext, name: &str) -> Result<EventInfo> {
    let head = table.resolve(Point::Tag(name.to_owned())).await?.ledger_head;
    let transaction = Transaction::new(table, Some(head), Operation::DeleteTag, MAIN);
    transaction.with(Action::DeleteTag { name: name.to_owned() }).commit().await
}

pub async fn create_branch(table: &TableContext, name: &str, point: Point) -> Result<EventInfo> {
    point_at(table, point, (Operation::CreateBranch, name), |target| Action::CreateBranch {
        target,
    })
    .await
}

pub async fn delete_branch(table: &TableContext, name: &str) -> Result<EventInfo> {
    let head = table.resolve(Point::Branch(name.to_owned())).await?.ledger_head;
    let transaction = Transaction::new(table, Some(head), Operation::DeleteBranch, name);
    transaction.with(Action::DeleteBranch {}).commit().await
}

pub async fn publish(table: &TableContext, branch: &str) -> Result<EventInfo> {
    if branch == MAIN {
        return Err(Error::bad_input(format!("{MAIN} is what other branches are published to")));
    }
    let head = table.resolve(Point::Branch(branch.to_owned())).await?;
    let transaction = Transaction::new(table, Some(head.ledger_head), Operation::Publish, MAIN);
    let action = Action::Publish { name: branch.to_owned(), target: head.made_by };
    transaction.with(action).commit().await.map_err(|error| {
        let rule = table.log().state(|state| state.check_publish(branch, head.made_by));
        with_cause(
            error,
            rule.map_err(|broken| Error::conflict(format!("can't publish: {broken}"))),
        )
    })
}

async fn point_at(
    table: &TableContext,
    point: Point,
    (operation, branch): (Operation, &str),
    action: impl FnOnce(u64) -> Action,
) -> Result<EventInfo> {
    let transaction = Transaction::new(table, Some(table.head()?), operation, branch);
    let target = PinnedSnapshot::at(table, point).await?;
    target.check().await?;
    let committed = transaction.with(action(target.resolved.made_by)).commit().await;
    let event = committed.map_err(|error| with_cause(error, target.check_unreclaimed()))?;
    if let Some(erasure) = table
        .log()
        .state(|state| state.unsettled(branch))
        .filter(|_| operation != Operation::CreateTag)
    {
        tracing::warn!("what event {erasure} erased doesn't come back");
        // Otherwise the next change to the branch does that.
        if let Err(error) = settle(table, branch).await {
            tracing::warn!(
                "event {} is committed, but the erasure isn't counted in yet: {error}",
                event.event
            );
        }
    }
    Ok(event)
}

/// Where a commit was refused, a check that fails says better why.
fn with_cause(error: Error, check: Result<()>) -> Error {
    let is_refusal = matches!(error.kind(), ErrorKind::Conflict | ErrorKind::BadInput);
    check.err().filter(|_| is_refusal).unwrap_or(error)
}
