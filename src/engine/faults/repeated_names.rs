//! The physical plan moves a filter down by its columns' bare names. Above a join of two tables that
//! both have an `id`, it may thus land on the wrong one. Here it doesn't pass such a step.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};

use crate::engine::wrapping_step;

type Plan = Arc<dyn ExecutionPlan>;

fn repeated(schema: &Schema) -> HashSet<&str> {
    let (names, mut seen) = (schema.fields().iter().map(|field| &field.name()[..]), HashSet::new());
    names.filter(|name| !seen.insert(*name)).collect()
}

/// DataFusion's rule, which sees a fence above each step that repeats a name.
#[derive(Debug)]
pub struct Fenced(pub Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for Fenced {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let fenced = plan.transform_up(|step| match repeated(&step.schema()).is_empty() {
            true => Ok(Transformed::no(step)),
            false => Ok(Transformed::yes(Arc::new(Fence(step)) as Plan)),
        });
        let bare = self.0.optimize(fenced.data()?, options)?.transform_up(|step| {
            let inside = step.downcast_ref::<Fence>().map(|fence| fence.0.clone());
            Ok(inside.map_or(Transformed::no(step), Transformed::yes))
        });
        bare.data()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

#[derive(Debug)]
struct Fence(Plan);

wrapping_step!(Fence {
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.0.execute(partition, context)
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let schema = self.0.schema();
        let repeated = repeated(&schema);
        let unique = (0..schema.fields().len())
            .filter(|&at| !repeated.contains(&schema.field(at).name()[..]));
        let passed = ChildFilterDescription::from_child_with_allowed_indices(
            &filters,
            unique.collect(),
            &self.0,
        )?;
        Ok(FilterDescription::new().with_child(passed))
    }
});

/// For a scheduler, which has no fences. It never moves a volatile filter, and makes no dynamic ones.
#[cfg(feature = "cluster")]
pub fn pin_filter(step: &mut datafusion::logical_expr::LogicalPlan) -> Result<()> {
    if let datafusion::logical_expr::LogicalPlan::Filter(filter) = step
        && filter.input.exists(|below| Ok(!repeated(below.schema().as_arrow()).is_empty()))?
    {
        super::lost_filters::EACH_ROW.wrap(&mut filter.predicate);
    }
    Ok(())
}
