//! A table's log and files, as one handle sees them.
//!
//! A handle's newest state, its tags and its branches are those that it has seen. A time is
//! different: it has one answer, so the events that the handle hasn't seen count too.

use std::collections::HashMap;
use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use chrono::{DateTime, Utc};
use datafusion::execution::runtime_env::RuntimeEnv;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{CommitInfo, MAIN, Operation, Settings};
use ledgerlake_core::proof::Anchor;
use ledgerlake_core::schema::{ColumnId, TableSchema};
use ledgerlake_core::state::TableState;

use super::options::Options;
use super::preflight::{Now, Preflight};
use super::staging::{Staged, Staging};
use crate::error::{Error, Result};
use crate::execution::Executor;
use crate::log::{Expected, Log, Point, Position, Resolved};
use crate::segment::{Files, WriteOptions};
use crate::store::Store;

/// Clones are cheap, and share their log.
#[derive(Clone)]
pub struct TableContext {
    shared: Arc<Shared>,
    /// For its commits. An idempotency key is set only for the one commit of a statement.
    pub info: Arc<CommitInfo>,
    pub branch: Arc<str>,
    /// Whether a read of the past takes what erasures have left, instead of being refused.
    pub without_erased: bool,
    /// Whether it is read for a receipt, whose batches must be the same each time.
    pub is_for_receipt: bool,
    /// Set in a clone that only reads, as if this event were the newest.
    fixed_head: Option<Arc<Position>>,
    /// Set in a clone whose changes wait for the end of a transaction.
    staging: Option<Arc<Staging>>,
    /// The embedder's resources, for work that isn't part of a query.
    pub runtime: Option<Arc<RuntimeEnv>>,
}

struct Shared {
    /// Set once the table is known to have had the properties of the options. They may change later.
    has_own_properties: OnceLock<()>,
    log: Log,
    preflight: Preflight,
    options: Options,
}

impl TableContext {
    /// There need be no table yet.
    pub async fn open(store: Store, options: Options, expected: Expected) -> Result<Self> {
        let shared = Shared {
            preflight: Preflight::new(store.clone(), options.max_clock_skew),
            log: Log::open(store, options.level, expected).await?,
            options,
            has_own_properties: OnceLock::new(),
        };
        shared.log.state(|state| shared.options.check_guards(state))?;
        if let Some(main) = shared.log.state(|state| state.branch(MAIN).cloned()) {
            shared.options.check_properties(Some(main.properties()))?;
            shared.has_own_properties.get_or_init(|| ());
        }
        let (table, head) = (shared.log.store(), shared.log.head().ok().map(|head| head.event));
        tracing::debug!(target: "ledgerlake::open", %table, head, verify = %shared.options.level);
        let (shared, info) = (Arc::new(shared), Arc::default());
        Ok(Self {
            without_erased: shared.options.without_erased,
            shared,
            info,
            branch: MAIN.into(),
            is_for_receipt: false,
            fixed_head: None,
            staging: None,
            runtime: None,
        })
    }

    pub fn log(&self) -> &Log {
        &self.shared.log
    }

    pub fn store(&self) -> &Store {
        self.shared.log.store()
    }

    pub fn files(&self) -> &Files {
        self.shared.log.files()
    }

    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    pub fn preflight(&self) -> &Preflight {
        &self.shared.preflight
    }

    pub fn now(&self) -> Now {
        Now { time: self.options().clock.now(), read: Instant::now() }
    }

    pub fn executor(&self) -> Executor {
        Executor(self.runtime.clone())
    }

    /// The newest event that it has seen.
    pub fn head(&self) -> Result<u64> {
        self.position().map(|head| head.event)
    }

    /// The same, with the window that has it.
    pub fn position(&self) -> Result<Position> {
        self.fixed_head.as_deref().map_or_else(|| self.log().head(), |head| Ok(head.clone()))
    }

    /// `None` until a new table's first commit.
    pub fn id(&self) -> Option<Id> {
        self.log().state(|state| Some(state.newest()?.table))
    }

    pub fn with_info(&self, change: impl FnOnce(&mut CommitInfo)) -> Self {
        let mut table = self.clone();
        change(Arc::make_mut(&mut table.info));
        table
    }

    pub fn on_branch(&self, branch: &str) -> Self {
        Self { branch: branch.into(), ..self.clone() }
    }

    pub fn without_erased(&self, without_erased: bool) -> Self {
        Self { without_erased, ..self.clone() }
    }

    pub fn for_receipt(&self) -> Self {
        Self { is_for_receipt: true, without_erased: false, ..self.clone() }
    }

    /// A clone for a statement, which has its session's resources.
    pub fn in_runtime(&self, runtime: Arc<RuntimeEnv>) -> Self {
        Self { runtime: Some(runtime), ..self.clone() }
    }

    /// A clone that reads what this handle read when `anchor` was its own.
    pub async fn as_at(&self, anchor: &Anchor) -> Result<Self> {
        self.log().check_reaches(anchor).await?;
        let head = self.log().at(anchor.last_event()).await?;
        for snapshot in
            head.with(|window| Vec::from_iter(window.branches_at(head.event).map(|it| it.1.event)))
        {
            self.log().load_loss(snapshot).await?;
        }
        Ok(Self { fixed_head: Some(head.into()), ..self.clone() })
    }

    pub fn has_fixed_head(&self) -> bool {
        self.fixed_head.is_some()
    }

    /// Undoes [`as_at`](Self::as_at).
    pub fn unfixed(&self) -> Self {
        Self { fixed_head: None, ..self.clone() }
    }

    /// Whether both read the same states.
    pub fn reads_same_as(&self, other: &Self) -> bool {
        self.shares_log_with(other)
            && (&self.branch, self.without_erased) == (&other.branch, other.without_erased)
    }

    /// Whether both are clones of one handle. One whose head is fixed, or that is in a transaction,
    /// counts as a new handle.
    pub fn shares_log_with(&self, other: &Self) -> bool {
        let fixed = |table: &Self| table.fixed_head.as_ref().map(Arc::as_ptr);
        let staging = |table: &Self| table.staging.as_ref().map(Arc::as_ptr);
        Arc::ptr_eq(&self.shared, &other.shared)
            && (fixed(self), staging(self)) == (fixed(other), staging(other))
    }

    /// The first event past this handle's head, if the store has one from `time` or earlier.
    pub async fn missed_by(&self, time: DateTime<Utc>) -> Result<Option<u64>> {
        let next = self.head()? + 1;
        let is_missed = self.log().ensure_loaded(next).await?
            && self.log().event(next).await?.body.time.utc() <= time;
        Ok(is_missed.then_some(next))
    }

    /// The head of its branch, with the changes of its transaction.
    pub fn latest(&self) -> Result<Resolved> {
        let own = |staged: &mut Staged| Ok((staged.branch == self.branch).then(|| staged.latest()));
        match self.staging().map(|staging| staging.with(own)).transpose()?.flatten() {
            Some(staged) => Ok(staged),
            None => self.position()?.resolve_branch(Point::Latest, &self.branch),
        }
    }

    /// Refuses a table that was made since this handle was opened, without the properties that it asks for.
    pub async fn check_first_properties(&self) -> Result<()> {
        let is_known = &self.shared.has_own_properties;
        if is_known.get().is_none() && !self.options().properties.is_empty() {
            let first = self.log().event(0).await?;
            self.options().check_properties(first.body.properties().map(Arc::as_ref))?;
            is_known.get_or_init(|| ());
        }
        Ok(())
    }

    /// The highest that any column has had.
    pub fn last_column_id(&self) -> ColumnId {
        let (staged, last) =
            (self.staging().and(self.latest().ok()), self.log().state(TableState::last_column_id));
        let unrecorded = staged
            .iter()
            .flat_map(|head| head.node.ancestry().take_while(|node| node.event > head.ledger_head));
        unrecorded.flat_map(|node| node.schema.walk()).map(|column| column.id).fold(last, Ord::max)
    }

    /// A clone for a transaction that starts at the head of its branch.
    pub fn begin(&self) -> Result<Self> {
        if self.staging.is_some() {
            return Err(Error::bad_input("a transaction is open already"));
        }
        let staging =
            Staging::new(self.branch.clone(), self.latest()?, CommitInfo::clone(&self.info));
        Ok(Self { staging: Some(staging.into()), ..self.clone() })
    }

    pub fn staging(&self) -> Option<&Staging> {
        self.staging.as_deref()
    }

    /// Undoes [`begin`](Self::begin).
    pub fn unstaged(&self) -> Self {
        Self { staging: None, ..self.clone() }
    }

    /// Refuses an operation that can't be part of a transaction, if this is in one.
    pub fn check_outside_transaction(&self, operation: Operation) -> Result<()> {
        use Operation::*;
        let may_join = [Append, Alter, SetProperties, Delete, Update, Overwrite, Merge, Upsert];
        match self.staging.is_some() && !may_join.contains(&operation) {
            true => {
                Err(Error::bad_input(format!("a transaction can't {operation}; commit it first")))
            }
            false => Ok(()),
        }
    }

    pub async fn resolve(&self, point: Point) -> Result<Resolved> {
        if point == Point::Latest {
            return self.latest();
        }
        if let (Point::Snapshot(id), Some(staging)) = (&point, self.staging())
            && let Some(own) = staging.with(|staged| Ok(staged.own_snapshot(id)))?
        {
            return Ok(own);
        }
        let (log, mut head) = (self.log(), self.position()?);
        if let Point::Time(time) = point
            && !self.has_fixed_head()
            && head.get().body.time.utc() < time
        {
            if log.state(|state| state.newest()).is_none_or(|newest| newest.time.utc() < time) {
                log.catch_up().await?;
            }
            head = log.at(log.next_event() - 1).await?;
        }
        let resolved = log.resolve(point, &self.branch, &head).await?;
        if matches!(resolved.point, Point::Time(time) if !resolved.settled && time > self.now().time)
        {
            tracing::warn!(
                "{} is still in the future; this is the state after event {}, which may yet change",
                resolved.point,
                resolved.ledger_head
            );
        }
        Ok(resolved)
    }

    pub fn write_options(&self, settings: &Settings, schema: &Arc<TableSchema>) -> WriteOptions {
        WriteOptions {
            bounded: settings.bounds.select(schema),
            schema: schema.clone(),
            personal: HashSet::new(),
            bloom: HashMap::new(),
            ordinary: HashSet::new(),
            is_guarded: false,
            target_bytes: self.options().segment_bytes,
            omitted: Arc::default(),
            is_rewrite: false,
            is_first: false,
            pool: self.runtime.as_ref().map(|runtime| runtime.memory_pool.clone()),
        }
    }

    /// How to write rows that come from other segments.
    pub fn rewrite_options(&self, schema: &Arc<TableSchema>) -> WriteOptions {
        let options = self.log().state(|state| self.write_options(state.settings(), schema));
        WriteOptions {
            is_rewrite: true,
            is_guarded: self.log().state(TableState::is_guarded),
            ..options
        }
    }
}

impl fmt::Debug for TableContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AppendableTable")
            .field("location", &self.store().to_string())
            .field("branch", &self.branch)
            .field("head", &self.head().ok())
            .finish_non_exhaustive()
    }
}
