//! A `DELETE`, `UPDATE` or `MERGE` as logical plans, which an edit runs as often as it needs.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::{Action, Operation, Rewrite};

use super::PointProvider;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::execution::{Spool, SpooledRows, spilling};
use crate::log::{EventInfo, Point};
use crate::ops::InputList;
use crate::ops::edit::{Chosen, Edit, EditPlan, Target};
use crate::scan::Batches;
use crate::segment::Positions;
use crate::transaction::{KnownKeys, Transaction};

#[derive(Clone)]
pub struct PlannedEdit {
    pub state: SessionState,
    /// With the types that the statement gives to columns that had none.
    pub target: Target,
    /// It gives what [`Chosen::Rows`] are.
    pub chosen: LogicalPlan,
    pub assigned: Vec<usize>,
    pub named_by: Option<Vec<usize>>,
    pub source: Option<MergeSource>,
}

/// The other plans read it as [`SpooledRows`], so it is read only once, and is the same for all.
#[derive(Clone)]
pub struct MergeSource {
    pub plan: LogicalPlan,
    /// Empty until it has been read.
    pub rows: Arc<Spool>,
    /// The table's rows for those of the source that match nothing.
    pub inserted: Option<LogicalPlan>,
}

/// One run of a statement.
struct Run {
    edit: PlannedEdit,
    has_read_source: bool,
    reads_own_table: bool,
}

impl PlannedEdit {
    /// `read_at` is set if it also reads its table as another relation, as of that event.
    pub async fn commit(
        &self,
        table: &TableContext,
        read_at: Option<u64>,
        inputs: &InputList,
    ) -> Result<Option<EventInfo>> {
        let mut target = self.target.clone();
        target.pinned = target.pinned.through(table).into();
        let mut transaction =
            Transaction::on_snapshot(table, &target.pinned.resolved, target.operation);
        transaction.check_info()?;
        if target.written != target.pinned.snapshot.schema {
            transaction.push(Action::SetSchema(target.written.clone()));
        }
        let (key, inserts) = (
            transaction.properties(&target.written)?.key,
            self.source.iter().any(|it| it.inserted.is_some()),
        );
        if !inserts && !key.iter().any(|column| self.assigned.contains(column)) {
            transaction.keys.known = KnownKeys::Unchanged;
        }
        let state = spilling(self.state.clone(), self.state.runtime_env());
        let mut run = Run {
            edit: Self { state, ..self.clone() },
            has_read_source: false,
            reads_own_table: read_at.is_some(),
        };
        run.read_source(&target).await?;
        transaction.info().inputs = inputs.lock().clone();
        let rewrite = (target.operation == Operation::Delete).then_some(Rewrite::Delete);
        let (assigned, named_by) = (self.assigned.clone(), self.named_by.clone());
        Edit { assigned, named_by, read_at, ..Edit::new(target, rewrite) }
            .commit(transaction, &mut run)
            .await
    }
}

impl fmt::Debug for PlannedEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

fn provider_of(plan: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    if let LogicalPlan::TableScan(scan) = plan {
        source_as_provider(&scan.source).ok()
    } else {
        None
    }
}

/// The plan with other providers, and whether it got any.
fn swapped(
    plan: &LogicalPlan,
    other: impl Fn(&dyn TableProvider) -> Option<Arc<dyn TableProvider>>,
) -> Result<(LogicalPlan, bool)> {
    let swapped = plan.clone().transform_up_with_subqueries(|mut node| {
        let other = provider_of(&node).and_then(|provider| other(&*provider));
        let (LogicalPlan::TableScan(scan), Some(other)) = (&mut node, other) else {
            return Ok(Transformed::no(node));
        };
        scan.source = provider_as_source(other);
        Ok(Transformed::yes(node))
    })?;
    Ok((swapped.data, swapped.transformed))
}

/// Whether each row of the one relation that `is_it` passes through the plan by itself.
fn passes_alone(plan: &LogicalPlan, is_it: fn(&dyn TableProvider) -> bool) -> bool {
    use LogicalPlan::{Aggregate, Distinct, Limit, Window};
    let (mut is_alone, has_it) = (true, |plan: &LogicalPlan| {
        plan.exists(|it| Ok(provider_of(it).is_some_and(|it| is_it(&*it))))
    });
    let walked = plan.apply(|node| {
        is_alone &=
            !matches!(node, Aggregate(_) | Distinct(_) | Limit(_) | Window(_)) || !has_it(node)?;
        Ok(TreeNodeRecursion::Continue)
    });
    walked.is_ok() && is_alone
}

/// The state of `target` for one that read the head of its branch before that.
fn caught_up(provider: &dyn TableProvider, target: &Target) -> Option<Arc<dyn TableProvider>> {
    let (point, now) = (provider.downcast_ref::<PointProvider>()?, &target.pinned);
    let then = &point.pinned;
    let branch = match &then.resolved.point {
        Point::Latest => &*then.table.branch,
        Point::Branch(branch) => branch,
        _ => return None,
    };
    let is_behind =
        then.table.id() == now.table.id() && then.resolved.ledger_head < now.resolved.ledger_head;
    (is_behind && *branch == *now.table.branch).then(|| {
        Arc::new(PointProvider { pinned: now.clone(), checked: false, ..point.clone() }) as _
    })
}

impl Run {
    async fn stream(&self, plan: &LogicalPlan, only: Option<Arc<Positions>>) -> Result<Batches> {
        let source = |provider: &dyn TableProvider| {
            let spool =
                self.edit.source.as_ref().filter(|_| provider.is::<SpooledRows>())?.rows.clone();
            Some(Arc::new(SpooledRows { spool, only: only.clone() }) as _)
        };
        let steps = self.edit.state.create_physical_plan(&swapped(plan, source)?.0).await?;
        Ok(execute_stream(steps, self.edit.state.task_ctx())?.map_err(Error::from).boxed())
    }

    /// Moves the plans on to the state of `target`, and reads the source unless it is as it was.
    async fn read_source(&mut self, target: &Target) -> Result<()> {
        let follow = |plan: &mut LogicalPlan| {
            let has_moved;
            (*plan, has_moved) = swapped(plan, |provider| caught_up(provider, target))?;
            Ok::<_, Error>(has_moved)
        };
        follow(&mut self.edit.chosen)?;
        let Some(mut source) = self.edit.source.clone() else {
            return Ok(());
        };
        source.inserted.iter_mut().try_for_each(|plan| follow(plan).map(drop))?;
        if follow(&mut source.plan)? || !self.has_read_source {
            let (schema, mut next) = (source.rows.schema(), 0);
            let number = move |rows: Result<RecordBatch>| {
                let (_, mut columns, count) = rows?.into_parts();
                next += count as i64;
                columns.push(Arc::new(Int64Array::from_iter_values(next - count as i64..next)));
                Ok(RecordBatch::try_new(schema.clone(), columns)?)
            };
            let rows = self.stream(&source.plan, None).await?.map(number).boxed();
            source.rows = target.pinned.table.executor().spool(source.rows.schema(), rows).await?;
        }
        (self.edit.source, self.has_read_source) = (Some(source), true);
        Ok(())
    }
}

#[async_trait]
impl EditPlan for Run {
    async fn choose(&mut self, target: Arc<Target>) -> Result<Chosen> {
        self.read_source(&target).await?;
        // The plan keeps the types that it was made with.
        let offered = |provider: &dyn TableProvider| {
            let planned = provider.downcast_ref::<Target>()?;
            Some(Arc::new(planned.offering(
                target.pinned.clone(),
                target.segments.clone(),
                target.numbering.clone(),
            )) as _)
        };
        self.stream(&swapped(&self.edit.chosen, offered)?.0, None).await.map(Chosen::Rows)
    }

    fn is_row_wise(&self) -> bool {
        let mut inserted = self.edit.source.iter().filter_map(|source| source.inserted.as_ref());
        !self.reads_own_table
            && passes_alone(&self.edit.chosen, |provider| provider.is::<Target>())
            && inserted.all(|plan| passes_alone(plan, |provider| provider.is::<SpooledRows>()))
    }

    fn source_rows(&self) -> u64 {
        self.edit.source.iter().filter(|it| it.inserted.is_some()).map(|it| it.rows.rows()).sum()
    }

    async fn insert(&self, unmatched: Arc<Positions>) -> Result<Batches> {
        match self.edit.source.as_ref().and_then(|source| source.inserted.as_ref()) {
            Some(plan) => self.stream(plan, Some(unmatched)).await,
            None => Ok(futures::stream::empty().boxed()),
        }
    }
}
