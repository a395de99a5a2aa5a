//! Holds each snapshot to its primary key and its `CHECK` constraints.
//!
//! A snapshot that has the constraints of its parent is checked only for the rows that are new in it.

use std::collections::HashSet;

use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::state::SnapshotNode;

use super::deep::{Outcomes, intact_rows, sound_segments};
use crate::constraints::{KeyRange, Keys, check_stored_rows};
use crate::error::{Damage, ErrorKind, Result};
use crate::execution::Executor;
use crate::properties::TableProperties;
use crate::read::whole_scan;
use crate::scan::NumberedRows;
use crate::segment::Files;

/// Files that are reclaimed or damaged are passed over.
pub async fn check_constraints(
    files: &Files,
    history: &History,
    outcomes: &Outcomes,
) -> Result<Vec<Damage>> {
    let mut damage = Vec::new();
    for node in Vec::from_iter(history.snapshots().filter(|node| !node.properties().is_empty())) {
        match check_snapshot(files, history, node, outcomes).await {
            Err(error) if error.kind() == ErrorKind::BadInput => {
                damage.push(Damage::event(node.event, format!("breaks a constraint: {error}")))
            }
            // Another writer may have reclaimed the file since it was hashed.
            Err(error) if error.kind() == ErrorKind::Integrity => {}
            checked => checked?,
        }
    }
    Ok(damage)
}

async fn check_snapshot(
    files: &Files,
    history: &History,
    node: &SnapshotNode,
    outcomes: &Outcomes,
) -> Result<()> {
    let (properties, executor) =
        (&TableProperties::of(node.properties(), &node.schema)?, &Executor::default());
    let body = history.body(node.event);
    let is_inherited = body.schema().is_none() && body.properties().is_none();
    let new = body.with_new_rows();
    if !properties.has_constraints() || body.settles() || (is_inherited && new.is_empty()) {
        return Ok(());
    }
    let new: HashSet<_> = new.iter().map(|record| record.id).collect();
    let sound = sound_segments(history, node, outcomes);
    let (new, old): (Vec<_>, Vec<_>) =
        sound.partition(|live| !is_inherited || new.contains(&live.record.id));
    let scan = |segments: &[LiveSegment]| {
        whole_scan(files, &node.schema, segments.to_vec()).map(|it| intact_rows(it, node.event))
    };
    check_stored_rows(executor, scan(&new)?, properties).await?;
    if properties.key.is_empty() || new.is_empty() {
        return Ok(());
    }
    // Bounds that hide a value have made their segment unsound.
    let lacking = new.iter().chain(&old).filter(|live| live.file().lacks_bounds());
    files.load_bounds(lacking.cloned().collect()).await;
    match &KeyRange::of(&node.schema, &properties.key, &new)?.overlapping(&old)?[..] {
        [] => Ok(()),
        suspects => {
            Keys { executor, properties }
                .check_disjoint(NumberedRows::of(scan(&new)?), scan(suspects)?)
                .await
        }
    }
}
