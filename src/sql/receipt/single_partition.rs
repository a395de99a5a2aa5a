//! Keeps a plan in one partition, so that no result depends on which thread is first.
//!
//! With a target of one partition, a union is still planned with one for each of its inputs.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryStreamExt};

/// Must come before the rules that would merge a union's partitions as their rows arrive.
#[derive(Debug)]
pub struct SequentialUnions;

impl PhysicalOptimizerRule for SequentialUnions {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wrap = |node: Arc<dyn ExecutionPlan>| match node.is::<UnionExec>() {
            true => Ok(Transformed::yes(SequentialUnion::around(node))),
            false => Ok(Transformed::no(node)),
        };
        plan.transform_up(wrap).data()
    }

    fn name(&self) -> &str {
        "unions_in_turn"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The name of a step whose partitions would run side by side.
pub fn parallel_step(plan: &Arc<dyn ExecutionPlan>) -> Result<Option<String>> {
    let is_split =
        |node: &&Arc<dyn ExecutionPlan>| node.output_partitioning().partition_count() > 1;
    let mut found = Some(plan).filter(is_split).map(|root| root.name().to_owned());
    plan.apply(|node| {
        let child =
            node.children().into_iter().find(is_split).filter(|_| !node.is::<SequentialUnion>());
        found = found.take().or(child.map(|child| child.name().to_owned()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// Gives its input's partitions one after another.
#[derive(Debug)]
struct SequentialUnion {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl SequentialUnion {
    fn around(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(1),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(Self { input, properties: properties.into() })
    }
}

impl DisplayAs for SequentialUnion {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for SequentialUnion {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(children.pop().map_or(self as _, Self::around))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (input, count) =
            (self.input.clone(), self.input.output_partitioning().partition_count());
        let turns =
            futures::stream::iter(0..count).map(move |at| input.execute(at, context.clone()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), turns.try_flatten())))
    }
}
