//! Events that take rows out or change them: their rules, and their steps.

use std::sync::Arc;

use super::{History, LiveSegment, NodeId};
use crate::ledger::{Body, Operation, Replacement, RowSet};
use crate::schema::TableSchema;

/// One segment that an edit wrote again. The rows that it kept are in their old order.
#[derive(Debug)]
pub struct Step {
    pub event: u64,
    /// Whether the affected rows were changed in their places, and not taken out.
    pub is_update: bool,
    /// The schema at that event.
    pub schema: Arc<TableSchema>,
    pub old: LiveSegment,
    pub new: Vec<LiveSegment>,
    /// The affected rows of `old`. Empty if they were too scattered to list.
    pub listed: RowSet,
}

impl History {
    /// `None` unless `replacement`, which the event that made `node` has, is such a step.
    pub fn step(&self, node: NodeId, replacement: &Replacement) -> Option<Step> {
        let body = &self.maker(node).body;
        let ([old], [_, ..], true) =
            (&replacement.remove[..], &replacement.add[..], body.operation.is_edit())
        else {
            return None;
        };
        Some(Step {
            event: body.event,
            is_update: body.operation == Operation::Update,
            schema: self.schema(node).clone(),
            old: self.as_written(*old)?,
            new: replacement.add.iter().filter_map(|added| self.as_written(added.id)).collect(),
            listed: replacement.affected.clone(),
        })
    }

    /// How many rows a replacement takes out, and how many it puts in.
    fn sizes(&self, replacement: &Replacement) -> (u64, u64) {
        let removed = replacement.remove.iter().filter_map(|&id| self.segment(id));
        (removed.map(|old| old.rows).sum(), replacement.add.iter().map(|new| new.rows).sum())
    }

    pub fn keeps_count(&self, replacement: &Replacement) -> bool {
        let (removed, added) = self.sizes(replacement);
        removed == added
    }

    /// How many rows an event of this history took out for good.
    pub fn deleted_by(&self, body: &Body) -> u64 {
        let (removed, added) = (body.replace.iter().map(|replacement| self.sizes(replacement)))
            .fold((0, 0), |sums, sizes| (sums.0 + sizes.0, sums.1 + sizes.1));
        removed - added
    }

    /// For an event whose segments have been checked.
    pub(super) fn check_steps(&self, body: &Body, head: Option<NodeId>) -> Result<(), String> {
        let (is_update, mut most_updated) = (body.operation == Operation::Update, 0);
        for replacement in &body.replace {
            let ((removed, added), listed) = (self.sizes(replacement), &replacement.affected);
            let is_rewrite = body.operation.is_edit() && (added > 0 || is_update);
            let problem = if !is_rewrite {
                (!listed.is_empty()).then_some("lists rows, but is no edit of one segment")
            } else if replacement.remove.len() > 1 {
                Some("writes several segments again as one")
            } else if if is_update { added != removed } else { added >= removed } {
                Some("has the wrong number of rows")
            } else if !listed.fits(removed)
                || !(is_update || listed.is_empty() || listed.count() == removed - added)
            {
                Some("lists the wrong rows")
            } else {
                None
            };
            problem.map_or(Ok(()), |problem| Err(format!("a replacement {problem}")))?;
            most_updated += if listed.is_empty() { removed } else { listed.count() };
        }
        if let Some(updated) = body.updated.filter(|rows| !(1..=most_updated).contains(rows)) {
            return Err(format!("it can't have updated {updated} rows"));
        }
        body.reverts
            .zip(head)
            .map_or(Ok(()), |(event, head)| self.revertible(event, head).map(drop))
    }

    /// The snapshot that the append made, if `head` grew from it.
    pub fn revertible(&self, event: u64, head: NodeId) -> Result<NodeId, String> {
        let operation = self.events.get(event as usize).map(|event| event.body.operation);
        match (operation, self.tree.made_by(event)) {
            (Some(Operation::Append), Some(made)) if self.tree.descends(head, made) => Ok(made),
            (Some(Operation::Append), _) => Err(format!(
                "event {event} isn't part of this branch: it was rolled back, or is another's"
            )),
            (Some(other), _) => Err(format!(
                "only an append can be reverted, and the operation of event {event} is {other}; roll back, or correct the rows in SQL"
            )),
            (None, _) => Err(format!("event {event} doesn't exist")),
        }
    }
}
