//! A change that is being prepared.

use std::sync::Arc;
use std::time::Instant;

use ledgerlake_core::event::{Action, Body, CommitInfo, Operation, check_limits, file_id_at};
use ledgerlake_core::schema::{ColumnId, TableSchema};
use ledgerlake_core::state::SnapshotNode;

use super::{Attempts, NewKeys};
use crate::context::{ReadSet, TableContext};
use crate::error::{Error, Result};
use crate::log::{Point, Resolved};
use crate::properties::{TableProperties, check_attribution};
use crate::segment::LastUpload;

/// The format allows more. But the time that DataFusion and the Parquet decoder take grows with the
/// square of the columns, and past this many that is most of it.
const MAX_NEW_COLUMNS: usize = 5_000;

pub struct Transaction {
    pub(super) table: TableContext,
    pub(super) base: Base,
    pub reads: ReadSet,
    /// Its operation, branch, record and actions. It has no place in the ledger yet.
    pub(super) body: Body,
    /// The paths of the files that go again unless it commits.
    pub(super) written: Vec<String>,
    pub keys: NewKeys,
    /// When its rows were first asked for.
    pub began: Instant,
    /// The newest of them is made durable beside the first steps of the commit.
    pub(super) last_upload: LastUpload,
}

/// The state that a transaction was prepared against.
#[derive(Clone, Default)]
pub struct Base {
    /// `None` if there was no table yet.
    pub head: Option<u64>,
    /// The head of its branch, if it depends on that.
    pub node: Option<Arc<SnapshotNode>>,
    /// If set, its columns with a higher id are new, and may be given other ids.
    pub last_column_id: Option<ColumnId>,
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
            keys: NewKeys::default(),
            began: Instant::now(),
            last_upload: LastUpload::default(),
        }
    }

    /// For a change to the rows or columns at `base`, which is the head of the handle's branch.
    pub fn on_snapshot(table: &TableContext, base: &Resolved, operation: Operation) -> Self {
        let mut transaction = Self::new(table, Some(base.ledger_head), operation, &table.branch);
        transaction.base.node = Some(base.node.clone());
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

    /// A table that is wider already stays writable.
    pub(super) fn check_width(&self) -> Result<()> {
        let columns = self.body.schema().map_or(0, |schema| schema.walk().count());
        let had = || self.base.node.as_ref().map_or(0, |head| head.schema.walk().count());
        if columns <= MAX_NEW_COLUMNS || columns <= had() {
            return Ok(());
        }
        Err(Error::bad_input(format!(
            "the table would have {columns} columns, nested ones included, and the limit is {MAX_NEW_COLUMNS}; keep rare values in a map, or as rows"
        )))
    }

    /// Refuses a message or the like that the commit would, before any file is written.
    pub fn check_info(&self) -> Result<()> {
        check_limits(&self.body).map_err(Error::bad_input)?;
        self.check_width()?;
        match self.base.node.as_ref().filter(|_| self.table.staging().is_none()) {
            Some(head) => check_attribution(head.properties(), &self.body.info),
            None => self.check_stageable(),
        }
    }

    /// Those of the snapshot that it makes, which has this schema.
    pub fn properties(&self, schema: &TableSchema) -> Result<TableProperties> {
        let own = self.body.properties().map(Arc::as_ref);
        let properties = own.or(self.base.node.as_ref().map(|head| head.properties()));
        properties.map_or(Ok(TableProperties::default()), |it| TableProperties::of(it, schema))
    }

    /// Takes on files that others wrote for it.
    pub fn adopt(&mut self, paths: Vec<String>) {
        self.written.extend(paths);
    }

    /// After a conflict, starts again from the newest head of its branch, which it gives. Its files
    /// stay, but its actions on rows go. `None` if that would be no use.
    pub async fn restart(&mut self, attempts: &mut Attempts) -> Result<Option<Resolved>> {
        let (log, Some(old)) =
            (self.table.log(), self.base.node.as_ref().filter(|_| self.table.staging().is_none()))
        else {
            return Ok(None);
        };
        attempts.back_off().await?;
        log.catch_up().await?;
        let newest = log.at(log.next_event() - 1).await?;
        let Ok(base) = newest.resolve_branch(Point::Latest, &self.body.branch) else {
            return Ok(None);
        };
        let is_alike = base.schema == old.schema && base.node.properties() == old.properties();
        let is_repeat = match &self.body.info.idempotency {
            Some(mine) => log.ask_state(|state| state.event_with_key(&mine.key)).await?.is_some(),
            None => false,
        };
        // An expiry may have taken a file for a stray.
        let mut files = self.written.iter().filter_map(|path| file_id_at(path));
        let has_lost_files = log.state(|state| files.any(|id| state.reclaimed_by(id).is_some()));
        // Only a compaction can tell which of its work an erasure has spoilt.
        let is_erased = log.state(|state| state.last_erasure()) > self.base.head
            && self.body.operation != Operation::Compact;
        if !is_alike
            || is_erased
            || is_repeat
            || has_lost_files
            || Some(base.ledger_head) == self.base.head
        {
            return Ok(None);
        }
        (self.base.head, self.base.node) = (Some(base.ledger_head), Some(base.node.clone()));
        self.reads = ReadSet::default();
        self.keys.forget_cleared();
        let is_on_rows =
            |it: &Action| matches!(it, Action::Replace(..) | Action::Mark(_) | Action::Add(_));
        self.body.actions.retain(|action| !is_on_rows(action));
        Ok(Some(base))
    }

    pub(super) fn changes_nothing(&self) -> bool {
        let body = &self.body;
        let is_idle = body.added().next().is_none() && body.changed().next().is_none();
        body.actions.is_empty() || (body.rewrite().is_some() && is_idle && !body.settles())
    }
}
