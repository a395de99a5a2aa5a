//! Finds the earlier snapshot that a version goes back to, so that no file is copied twice.

use std::collections::HashMap;
use std::sync::Arc;

use ledgerlake_core::digest::Id;
use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::schema::TableSchema;
use ledgerlake_core::state::SnapshotNode;

use super::columns::evolve;
use super::pending::{Need, Pending, deleted_in, in_copy};
use super::source::{Key, SourceField};
use super::twin::Twin;
use crate::context::TableContext;
use crate::error::Result;
use crate::segment::Positions;

/// The event that made a readable snapshot with just the version's rows and columns, if the version
/// needs rows or columns back that the table had before.
pub async fn target(
    table: &TableContext,
    (twin, pending): (&Twin, &Pending),
    columns: &[SourceField],
) -> Result<Option<u64>> {
    let (log, files, wanted) = (table.log(), table.files(), pending.wanted());
    let copied = Vec::from_iter(wanted.iter().filter(|it| matches!(it.need, Need::Copy(_))));
    let copies: Option<Vec<_>> = copied.iter().map(|it| twin.copies.get(&it.file.key)).collect();
    let (Some(head), Some(copies)) = (&twin.head, copies) else {
        return Ok(None);
    };
    let in_place_of = |schema: &Arc<TableSchema>| {
        evolve(Some((schema, &twin.columns)), columns, table.last_column_id(), true)
    };
    let goes_forward = |(schema, keys): (Arc<TableSchema>, Vec<Key>)| {
        let mut new =
            schema.walk().zip(keys).filter(|(column, _)| !twin.columns.contains_key(&column.id));
        !new.any(|(_, key)| twin.columns.values().any(|&known| known == key))
    };
    if copies.is_empty() && in_place_of(&head.schema).is_ok_and(goes_forward) {
        return Ok(None);
    }
    // Each segment that the snapshot must have, with the rows that the source has deleted in it.
    let mut rows = HashMap::<Id, Positions>::new();
    for (_, live) in twin.live.iter().filter(|(key, live)| !pending.takes_out(key, live)) {
        rows.insert(live.record.id, Positions::clone(&*files.hidden_in(live).await?));
    }
    for wanted in &wanted {
        if let (Need::Marks(hidden), Some(live)) = (&wanted.need, twin.live.get(&wanted.file.key)) {
            rows.entry(live.record.id).and_modify(|rows| rows.clone_from(hidden));
        }
    }
    let mut back = None;
    for (wanted, &id) in copied.into_iter().zip(copies) {
        let stored =
            |it: &History| it.stored_segment(id).filter(|_| it.state().reclaimed_by(id).is_none());
        let Some(live) = log.history(stored).await? else {
            return Ok(None);
        };
        let Some(deleted) = in_copy(files, &live, &wanted.file, &wanted.deleted).await? else {
            return Ok(None);
        };
        if deleted.len() < live.record.rows {
            back = Some(id);
            rows.insert(id, deleted);
        }
    }
    let candidates = |history: &History| {
        let holds =
            |node: &&Arc<SnapshotNode>| back.is_none_or(|id| history.tree().holds(node.event, id));
        let is_alike = |node: &&Arc<SnapshotNode>| {
            history.state().is_readable(node.event) && node.properties() == head.node.properties()
        };
        Vec::from_iter(history.snapshots().filter(is_alike).filter(holds).cloned())
    };
    for node in log.history(candidates).await?.into_iter().rev() {
        let segments = node.segments();
        let has_files = segments.len() == rows.len()
            && segments.iter().all(|it| rows.contains_key(&it.record.id));
        let has_columns =
            || in_place_of(&node.schema).is_ok_and(|(schema, _)| schema == node.schema);
        if has_files && has_columns() && hides_just(table, &segments, &rows).await? {
            return Ok(Some(node.event));
        }
    }
    Ok(None)
}

async fn hides_just(
    table: &TableContext,
    segments: &[LiveSegment],
    rows: &HashMap<Id, Positions>,
) -> Result<bool> {
    let stand_ins = table.log().stand_ins();
    let is_plausible = |live: &LiveSegment| {
        stand_ins.get(live.record.id).is_some() || live.hidden_rows() == rows[&live.record.id].len()
    };
    if !segments.iter().all(is_plausible) {
        return Ok(false);
    }
    for live in segments {
        let [hidden, deleted] =
            deleted_in(table.files(), &live.stored(&stand_ins), &rows[&live.record.id]).await?;
        if hidden != deleted {
            return Ok(false);
        }
    }
    Ok(true)
}
