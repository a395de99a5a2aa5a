//! Line 1 of an event in format 1, where an operation stands for its actions and has a field for
//! each of their parts. It is only read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use smol_str::SmolStr;

use super::{
    Action, Body, CommitInfo, Format, Idempotency, InputInfo, MAIN, Operation, PublicKey,
    Replacement, Rewrite, Segment, Settings, SortKey, Time,
};
use crate::digest::{Digest, Id};
use crate::schema::TableSchema;

#[derive(Deserialize)]
pub struct Line {
    table: Id,
    pub event: u64,
    prev: Option<Digest>,
    commit: Id,
    time: Time,
    operation: Operation,
    branch: SmolStr,
    #[serde(default)]
    writer_features: Vec<String>,
    signer: Option<Box<str>>,
    author: Option<String>,
    message: Option<String>,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    idempotency: Option<Box<Idempotency>>,
    #[serde(default)]
    inputs: Vec<InputInfo>,
    settings: Option<Settings>,
    schema: Option<Arc<TableSchema>>,
    #[serde(default)]
    keys: Vec<PublicKey>,
    #[serde(default)]
    replace: Vec<Replacement>,
    #[serde(default)]
    add: Vec<Arc<Segment>>,
    #[serde(default)]
    reclaim: Vec<Id>,
    #[serde(default)]
    sorted_by: Vec<SortKey>,
    name: Option<String>,
    target: Option<u64>,
    updated: Option<u64>,
    reverts: Option<u64>,
    retention_seconds: Option<u64>,
    #[serde(default)]
    lost: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Never,
    Optional,
    Always,
}

impl Line {
    /// For a line that has the fields of its operation.
    pub fn into_body(self) -> Body {
        let (name, target) = (self.name.unwrap_or_default(), self.target.unwrap_or(0));
        let replace = |rewrite| Action::Replace(rewrite, self.replace);
        let mut actions = Vec::with_capacity(1);
        actions.extend(self.settings.map(Action::Create));
        actions.extend(self.schema.map(Action::SetSchema));
        actions.extend((!self.keys.is_empty()).then_some(Action::SetKeys(self.keys)));
        actions.extend(match self.operation {
            Operation::Create | Operation::Append | Operation::Alter | Operation::SetKeys => None,
            // Format 1 has none of these, and an event without actions is refused.
            Operation::SetProperties
            | Operation::Merge
            | Operation::Upsert
            | Operation::Transaction
            | Operation::Erase
            | Operation::Import
            | Operation::RecordLoss => None,
            Operation::Compact => {
                Some(replace(Rewrite::Compact { sorted_by: self.sorted_by, target_size: None }))
            }
            Operation::Salvage => Some(replace(Rewrite::Salvage)),
            Operation::Delete => Some(replace(Rewrite::Delete)),
            Operation::Overwrite => Some(replace(Rewrite::Overwrite)),
            Operation::Update => self.updated.map(|rows| replace(Rewrite::Update { rows })),
            Operation::Revert => self
                .reverts
                .map(|append| replace(Rewrite::Revert { event: append, inputs: Vec::new() })),
            Operation::Rollback => Some(Action::Rollback { target }),
            Operation::CreateBranch => Some(Action::CreateBranch { target }),
            Operation::DeleteBranch => Some(Action::DeleteBranch {}),
            Operation::Publish => Some(Action::Publish { name, target }),
            Operation::CreateTag => Some(Action::CreateTag { name, target }),
            Operation::DeleteTag => Some(Action::DeleteTag { name }),
            Operation::Reclaim => Some(Action::reclaim(self.reclaim, self.lost)),
            Operation::SetRetention => {
                self.retention_seconds.map(|seconds| Action::SetRetention { seconds })
            }
        });
        if matches!(self.operation, Operation::Append | Operation::Overwrite) {
            actions.push(Action::Add(self.add));
        }
        let Self { author, message, metadata, idempotency, inputs, .. } = self;
        let Self { table, event, prev, commit, time, signer, writer_features, .. } = self;
        let (operation, branch) = (self.operation, self.branch);
        let info =
            CommitInfo { author, message, metadata, idempotency, inputs, ..CommitInfo::default() };
        Body {
            format: Format::One,
            tree: None,
            checkpoint: None,
            snapshot: None,
            table,
            event,
            prev,
            commit,
            time,
            signer,
            writer_features,
            operation,
            branch,
            info,
            actions,
        }
    }

    /// Each operation has its own fields, and no others.
    pub fn check_fields(&self) -> Result<(), String> {
        let first = self.event == 0;
        use Operation::*;
        use Presence::{Always, Never, Optional};
        let operation = self.operation;
        let is = |operations: &[Operation]| operations.contains(&operation);
        if is(&[Erase, Import, RecordLoss])
            || !(if first { is(&[Create, Append]) } else { operation != Create })
        {
            return Err(format!("{operation} can't stand at this place in the ledger"));
        }
        if (first || is(&[Publish, CreateTag, DeleteTag, Reclaim, SetKeys, SetRetention]))
            && self.branch != MAIN
        {
            return Err(format!("this {operation} must be on the branch {MAIN}"));
        }
        let only_if = |condition, presence| if condition { presence } else { Never };
        let fields = [
            ("settings", self.settings.is_some(), only_if(first, Always)),
            ("schema", self.schema.is_some(), only_if(first || is(&[Alter]), Always)),
            (
                "keys",
                !self.keys.is_empty(),
                if is(&[SetKeys]) { Always } else { only_if(first, Optional) },
            ),
            ("add", !self.add.is_empty(), only_if(is(&[Append, Overwrite]), Optional)),
            (
                "idempotency",
                self.idempotency.is_some(),
                only_if(is(&[Append, Overwrite, Delete, Update, Alter]), Optional),
            ),
            ("inputs", !self.inputs.is_empty(), only_if(is(&[Append, Overwrite]), Optional)),
            (
                "replace",
                !self.replace.is_empty(),
                match is(&[Compact, Delete, Update, Revert]) {
                    true => Always,
                    false => only_if(is(&[Salvage, Overwrite]), Optional),
                },
            ),
            ("sorted_by", !self.sorted_by.is_empty(), only_if(is(&[Compact]), Optional)),
            ("reclaim", !self.reclaim.is_empty(), only_if(is(&[Reclaim]), Always)),
            ("lost", self.lost, only_if(is(&[Reclaim]), Optional)),
            ("updated", self.updated.is_some(), only_if(is(&[Update]), Always)),
            ("reverts", self.reverts.is_some(), only_if(is(&[Revert]), Always)),
            (
                "retention_seconds",
                self.retention_seconds.is_some(),
                only_if(is(&[SetRetention]), Always),
            ),
            ("name", self.name.is_some(), only_if(is(&[Publish, CreateTag, DeleteTag]), Always)),
            (
                "target",
                self.target.is_some(),
                only_if(is(&[Rollback, CreateBranch, Publish, CreateTag]), Always),
            ),
        ];
        for (name, present, rule) in fields {
            match (present, rule) {
                (false, Always) => {
                    return Err(format!("this {operation} lacks the field {name:?}"));
                }
                (true, Never) => {
                    return Err(format!("this {operation} can't have the field {name:?}"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
