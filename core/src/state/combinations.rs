//! Which actions can make up one event, whatever the state of the table.

use std::collections::HashSet;
use std::mem::discriminant;

use crate::event::{Action, Body, MAIN, Rewrite};

pub fn check_actions(body: &Body) -> Result<(), String> {
    let (actions, is_first) = (&body.actions, body.event == 0);
    let may_join = |action: &Action| match action {
        Action::Create(_) | Action::SetKeys(_) => is_first,
        Action::Replace(rewrite, _) => rewrite.is_edit() && !is_first,
        Action::Erase(_) => true,
        other => other.makes_snapshot(),
    };
    let is_of_main = |action: &Action| {
        use Action::*;
        matches!(
            action,
            Create(_)
                | Erase(_)
                | Publish { .. }
                | CreateTag { .. }
                | DeleteTag { .. }
                | Reclaim { .. }
                | SetKeys(_)
                | SetRetention { .. }
                | RecordLoss { .. }
        )
    };
    let is_idle = |action: &Action| match action {
        Action::Replace(Rewrite::Salvage | Rewrite::Overwrite | Rewrite::Erase, _) => false,
        Action::Replace(Rewrite::Revert { .. }, _) if !body.appended().is_empty() => false,
        Action::Replace(_, entries) => entries.is_empty() && body.marks().is_empty(),
        Action::Erase(erasures) => erasures.is_empty(),
        Action::Mark(marks) => marks.is_empty(),
        Action::Reclaim { segments, .. } => segments.is_empty(),
        Action::SetKeys(keys) => keys.is_empty(),
        _ => false,
    };
    let problem = if actions.is_empty() {
        "it has no actions"
    } else if actions.iter().map(discriminant).collect::<HashSet<_>>().len() < actions.len() {
        "it has two actions of one kind"
    } else if body.settings().is_some() != is_first || (is_first && body.schema().is_none()) {
        "event 0, and no other, creates the table and gives its first schema"
    } else if actions.len() > 1 && !actions.iter().all(may_join) {
        "it has an action that must stand alone"
    } else if !body.marks().is_empty() && (!body.is_edit() || body.updates_in_place()) {
        "it has deletion marks, but is no edit that takes rows out"
    } else if !body.erasures().is_empty() && !body.settles() {
        "it erases, but its own branch doesn't take that in"
    } else if body.branch != MAIN && actions.iter().any(is_of_main) {
        "it must be on the branch main"
    } else if actions.iter().any(is_idle) {
        "it has an action with an empty list"
    } else {
        return Ok(());
    };
    Err(problem.to_owned())
}
