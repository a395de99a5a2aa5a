//! Keeps the order under an `OFFSET`.
//!
//! In a subquery without a `LIMIT`, DataFusion drops that sort if its keys aren't among the columns
//! that reach the offset. So in a statement with an offset, each limit is taken first, and the
//! columns are chosen afterwards.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Limit, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// It must be the last rule, since another moves the choice of columns down again.
#[derive(Debug)]
pub struct SortedOffsets;

impl SortedOffsets {
    /// Adds it to the state of one statement, if `plan` may need it.
    pub fn install(state: SessionState, plan: &LogicalPlan) -> Result<SessionState> {
        let walked = plan.apply_with_subqueries(|step| match step {
            LogicalPlan::Limit(limit) if limit.skip.is_some() => Ok(TreeNodeRecursion::Stop),
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
        if walked != TreeNodeRecursion::Stop {
            return Ok(state);
        }
        Ok(super::rebuilt(state, |builder| builder.with_optimizer_rule(Arc::new(Self))))
    }
}

/// `step` with the limit just above its sort, if only choices of columns lie between.
fn lowered(limit: &Limit, step: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let input = match step {
        LogicalPlan::Sort(_) => {
            return Ok(Some(LogicalPlan::Limit(Limit {
                input: step.clone().into(),
                ..limit.clone()
            })));
        }
        LogicalPlan::Projection(projection) => &projection.input,
        LogicalPlan::SubqueryAlias(alias) => &alias.input,
        _ => return Ok(None),
    };
    let above = |input| step.with_new_exprs(step.expressions(), vec![input]);
    lowered(limit, input)?.map(above).transpose()
}

impl OptimizerRule for SortedOffsets {
    fn name(&self) -> &str {
        "sorted_offsets"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        step: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::Limit(limit) = &step
            && !matches!(*limit.input, LogicalPlan::Sort(_))
            && let Some(lowered) = lowered(limit, &limit.input)?
        {
            return Ok(Transformed::yes(lowered));
        }
        Ok(Transformed::no(step))
    }
}
