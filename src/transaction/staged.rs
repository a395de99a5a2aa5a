//! A change that is being prepared.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Action, Body, CommitInfo, Operation, Segment, check_limits};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{ColumnId, TableSchema};

use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::Resolved;
use crate::segment::{LastUpload, WriteOptions, Written};

pub struct Transaction {
    pub(super) table: TableContext,
    pub(super) base: Base,
    pub reads: ReadSet,
    /// Its operation, branch, record and actions. It has no place in the ledger yet.
    pub(super) body: Body,
    /// The files that go again unless it commits.
    pub(super) written: Vec<Id>,
    /// The newest of them is made durable beside the first steps of the commit.
    pub(super) last_upload: LastUpload,
}

/// The state that a transaction was prepared against.
#[derive(Clone, Default)]
pub struct Base {
    /// `None` if there was no table yet.
    pub head: Option<u64>,
    /// That of its branch, if it depends on that.
    pub schema: Option<Arc<TableSchema>>,
    /// If set, its columns with a higher id are new, and may be given other ids.
    pub last_column_id: Option<ColumnId>,
}

/// Says whether a filter might have passed a row of some segments.
pub type Predicate = Box<dyn Fn(&[LiveSegment]) -> bool + Send + Sync>;

/// What its actions were worked out from. If another writer changes that, it is a conflict.
#[derive(Default)]
pub struct ReadSet {
    /// All the rows of its branch, as of this event.
    pub rows_at: Option<u64>,
    /// The rows that pass some filters.
    pub matching: Option<Predicate>,
    /// Which segments the branches, the tags and the past need.
    pub needed_segments: bool,
    /// That there was no table.
    pub absence: bool,
}

impl Transaction {
    /// For a change to `branch` that knows the events through `head`.
    pub fn new(
        table: &TableContext,
        head: Option<u64>,
        operation: Operation,
        branch: &str,
    ) -> Self {
        let info = CommitInfo::clone(&table.info);
        Self {
            table: table.clone(),
            base: Base { head, ..Base::default() },
            reads: ReadSet::default(),
            body: Body { info, ..Body::draft(operation, branch, Vec::new()) },
            written: Vec::new(),
            last_upload: LastUpload::default(),
        }
    }

    /// For a change to the rows or columns at `base`, which is the head of the handle's branch.
    pub fn on_snapshot(table: &TableContext, base: &Resolved, operation: Operation) -> Self {
        let mut transaction = Self::new(table, Some(base.ledger_head), operation, &table.branch);
        transaction.base.schema = Some(base.schema.clone());
        transaction
    }

    pub fn table(&self) -> &TableContext {
        &self.table
    }

    pub fn info(&mut self) -> &mut CommitInfo {
        &mut self.body.info
    }

    pub fn push(&mut self, action: Action) {
        self.body.actions.push(action);
    }

    #[must_use]
    pub fn with(mut self, action: Action) -> Self {
        self.push(action);
        self
    }

    /// Lets the commit give other ids to the columns above `last_id`, should another branch take
    /// theirs meanwhile. No segment may have been written with them.
    pub fn may_renumber_above(&mut self, last_id: ColumnId) {
        self.base.last_column_id = Some(last_id);
    }

    /// Refuses a message or the like that the commit would, before any file is written.
    pub fn check_info(&self) -> Result<()> {
        check_limits(&self.body).map_err(Error::bad_input)
    }

    /// Writes the rows as segments, for an action to name.
    pub async fn write(
        &mut self,
        batches: BoxStream<'_, Result<RecordBatch>>,
        options: &Arc<WriteOptions>,
    ) -> Result<Vec<Arc<Segment>>> {
        std::mem::take(&mut self.last_upload).finish().await?;
        let Written { segments, last } = self.table.files().write(batches, options).await?;
        self.written.extend(segments.iter().map(|segment| segment.id));
        self.last_upload = last;
        Ok(segments)
    }
}
