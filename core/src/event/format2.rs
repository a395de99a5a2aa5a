//! Line 1 of an event in format 2, which lists its actions.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    Action, Body, CommitInfo, Format, Idempotency, InputInfo, Operation, SourceVersion, Time,
};
use crate::digest::{Digest, Id};
use crate::schema::ColumnId;

/// The fields, in the order in which they are written.
#[derive(Serialize, Deserialize)]
pub struct Line<'a> {
    format: u64,
    table: Id,
    event: u64,
    prev: Option<Digest>,
    tree: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<Digest>,
    commit: Id,
    time: Time,
    operation: Operation,
    branch: SmolStr,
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
    statement: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<ColumnId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency: Option<Key>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<Input>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    compared: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Box<SourceVersion>>,
    actions: Cow<'a, [Action]>,
}

#[derive(Serialize, Deserialize)]
struct Key {
    key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    masked_sha256: Option<Digest>,
    input_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Input {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    masked_sha256: Option<Digest>,
    rows: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    options: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inferred: Vec<String>,
}

impl<'a> Line<'a> {
    pub fn of(body: &'a Body) -> Self {
        let CommitInfo {
            author,
            message,
            metadata,
            statement,
            columns,
            idempotency,
            inputs,
            compared,
            source,
        } = body.info.clone();
        let input = |InputInfo { name, sha256, rows, options, inferred }| Input {
            name,
            masked_sha256: sha256,
            rows,
            options,
            inferred,
        };
        Self {
            format: Format::Two as u64,
            table: body.table,
            event: body.event,
            prev: body.prev,
            tree: body.tree,
            checkpoint: body.checkpoint,
            snapshot: body.snapshot,
            commit: body.commit,
            time: body.time,
            operation: body.operation,
            branch: body.branch.clone(),
            writer_features: body.writer_features.clone(),
            signer: body.signer.clone(),
            author,
            message,
            metadata,
            statement,
            columns,
            idempotency: idempotency.map(|it| Key {
                key: it.key,
                masked_sha256: it.input_sha256,
                input_bytes: it.input_bytes,
            }),
            inputs: inputs.into_iter().map(input).collect(),
            compared,
            source,
            actions: Cow::Borrowed(&body.actions),
        }
    }

    pub fn into_body(self) -> Body {
        let input = |Input { name, masked_sha256, rows, options, inferred }| InputInfo {
            name,
            sha256: masked_sha256,
            rows,
            options,
            inferred,
        };
        let key = |it: Key| {
            Box::new(Idempotency {
                key: it.key,
                input_sha256: it.masked_sha256,
                input_bytes: it.input_bytes,
            })
        };
        Body {
            format: Format::Two,
            table: self.table,
            event: self.event,
            prev: self.prev,
            tree: self.tree,
            checkpoint: self.checkpoint,
            snapshot: self.snapshot,
            commit: self.commit,
            time: self.time,
            signer: self.signer,
            writer_features: self.writer_features,
            operation: self.operation,
            branch: self.branch,
            info: CommitInfo {
                author: self.author,
                message: self.message,
                metadata: self.metadata,
                statement: self.statement,
                columns: self.columns,
                idempotency: self.idempotency.map(key),
                inputs: self.inputs.into_iter().map(input).collect(),
                compared: self.compared,
                source: self.source,
            },
            actions: self.actions.into_owned(),
        }
    }
}
