//! Line 1 of an event in format 1, where an operation stands for its actions and has a field for
//! each of their parts.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::json::check_outline;
use super::{
    Action, Body, CommitInfo, Idempotency, InputInfo, MAIN, Operation, PublicKey, Replacement,
    Rewrite, Segment, Settings, SortKey, Time,
};
use crate::digest::{Digest, Id};
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::schema::TableSchema;

const FORMAT: u64 = 1;

/// The fields that every format version keeps, so that any reader can tell
/// whether it may read on.
#[derive(Deserialize)]
struct Demands {
    format: u64,
    #[serde(default)]
    reader_features: Vec<String>,
}

/// The fields, in the order in which they are written.
#[derive(Serialize, Deserialize)]
struct Line {
    format: u64,
    table: Id,
    event: u64,
    prev: Option<Digest>,
    commit: Id,
    time: Time,
    operation: Operation,
    branch: SmolStr,
    #[serde(default, skip_serializing)]
    reader_features: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    writer_features: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signer: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency: Option<Box<Idempotency>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<InputInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<Settings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<Arc<TableSchema>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<PublicKey>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replace: Vec<Replacement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    add: Vec<Arc<Segment>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reclaim: Vec<Id>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sorted_by: Vec<SortKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reverts: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retention_seconds: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    lost: bool,
}

/// Refuses actions that no operation of this format stands for.
pub fn encode(body: &Body) -> Result<Vec<u8>> {
    let CommitInfo { author, message, metadata, idempotency, inputs } = body.info.clone();
    let line = Line {
        format: FORMAT,
        table: body.table,
        event: body.event,
        prev: body.prev,
        commit: body.commit,
        time: body.time,
        operation: body.operation,
        branch: body.branch.clone(),
        reader_features: Vec::new(),
        writer_features: body.writer_features.clone(),
        signer: body.signer.clone(),
        author,
        message,
        metadata,
        idempotency,
        inputs,
        settings: body.settings().cloned(),
        schema: body.schema().cloned(),
        keys: body.keys().to_vec(),
        replace: body.replacements().to_vec(),
        add: body.appended().to_vec(),
        reclaim: body.reclaimed().to_vec(),
        sorted_by: body.sorted_by().to_vec(),
        name: body.name().map(str::to_owned),
        target: body.target(),
        updated: body.updated_rows(),
        reverts: body.reverted(),
        retention_seconds: body.retention_seconds(),
        lost: body.actions.iter().any(|it| matches!(it, Action::Reclaim { lost: true, .. })),
    };
    line.check_fields().map_err(Error::bad_input)?;
    serde_json::to_vec(&line)
        .map_err(|error| Error::bad_input(format!("can't write the event: {error}")))
}

/// What can't be parsed is damage, unless it says that it needs a newer reader.
pub fn decode(number: u64, text: &[u8]) -> Result<Body> {
    let malformed = |error: serde_json::Error| {
        // It may quote a value of any length.
        Damage::event(number, format!("is malformed: {:.300}", error.to_string()))
    };
    check_outline(text).map_err(malformed)?;
    let line: Line = serde_json::from_slice(text).or_else(|error| {
        let demands: Demands = serde_json::from_slice(text).map_err(malformed)?;
        check_readable(number, demands.format, &demands.reader_features)?;
        Err(Error::from(malformed(error)))
    })?;
    check_readable(number, line.format, &line.reader_features)?;
    if line.event != number {
        let problem = format!("is out of place: its file holds event {}", line.event);
        return Err(Damage::event(number, problem).into());
    }
    line.check_fields().map_err(|broken| Damage::broken_rule(number, &broken))?;
    Ok(line.into_body())
}

fn check_readable(number: u64, format: u64, features: &[String]) -> Result<()> {
    let needs = match (format, features.first()) {
        (0, _) => return Err(Damage::event(number, "is malformed: there is no format 0").into()),
        (FORMAT, None) => return Ok(()),
        (FORMAT, Some(feature)) => format!("the feature {:?}", format!("{feature:.255}")),
        _ => format!("format {format}"),
    };
    Err(Error::new(
        ErrorKind::NewerFormat,
        format!("event {number} uses {needs}; upgrade ledgerlake to read this table"),
    ))
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Never,
    Optional,
    Always,
}

impl Line {
    /// For a line that has the fields of its operation.
    fn into_body(self) -> Body {
        let (name, target) = (self.name.unwrap_or_default(), self.target.unwrap_or(0));
        let replace = |rewrite| Action::Replace(rewrite, self.replace);
        let mut actions = Vec::with_capacity(1);
        actions.extend(self.settings.map(Action::Create));
        actions.extend(self.schema.map(Action::SetSchema));
        actions.extend((!self.keys.is_empty()).then_some(Action::SetKeys(self.keys)));
        actions.extend(match self.operation {
            Operation::Create | Operation::Append | Operation::Alter | Operation::SetKeys => None,
            Operation::Compact => Some(replace(Rewrite::Compact { sorted_by: self.sorted_by })),
            Operation::Salvage => Some(replace(Rewrite::Salvage)),
            Operation::Delete => Some(replace(Rewrite::Delete)),
            Operation::Overwrite => Some(replace(Rewrite::Overwrite)),
            Operation::Update => self.updated.map(|rows| replace(Rewrite::Update { rows })),
            Operation::Revert => self.reverts.map(|append| replace(Rewrite::Revert { append })),
            Operation::Rollback => Some(Action::Rollback { target }),
            Operation::CreateBranch => Some(Action::CreateBranch { target }),
            Operation::DeleteBranch => Some(Action::DeleteBranch),
            Operation::Publish => Some(Action::Publish { name, target }),
            Operation::CreateTag => Some(Action::CreateTag { name, target }),
            Operation::DeleteTag => Some(Action::DeleteTag { name }),
            Operation::Reclaim => Some(Action::Reclaim { segments: self.reclaim, lost: self.lost }),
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
        let info = CommitInfo { author, message, metadata, idempotency, inputs };
        Body {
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
    fn check_fields(&self) -> Result<(), String> {
        let first = self.event == 0;
        use Operation::*;
        use Presence::{Always, Never, Optional};
        let operation = self.operation;
        let is = |operations: &[Operation]| operations.contains(&operation);
        if !(if first { is(&[Create, Append]) } else { operation != Create }) {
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
