//! What every step has in common that wraps one input and keeps its properties.

/// Makes `$type(input)` an `ExecutionPlan` that has these methods, `execute` among them. The
/// number of one more field may follow the type.
macro_rules! wrapping_step {
    ($type:ident $(, $other:tt)? { $($methods:item)+ }) => {
        const _: () = {
            use std::sync::Arc;

            use datafusion::common::tree_node::TreeNodeRecursion;
            use datafusion::error::Result;
            use datafusion::physical_expr::PhysicalExpr;
            use datafusion::physical_plan::{
                DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties,
            };

            impl DisplayAs for $type {
                fn fmt_as(
                    &self,
                    _: DisplayFormatType,
                    f: &mut std::fmt::Formatter<'_>,
                ) -> std::fmt::Result {
                    f.write_str(self.name())
                }
            }

            impl ExecutionPlan for $type {
                fn name(&self) -> &str {
                    Self::static_name()
                }

                fn properties(&self) -> &Arc<PlanProperties> {
                    self.0.properties()
                }

                fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
                    vec![&self.0]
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
                    Ok(children.pop().map_or(self.clone(), |input| Arc::new(Self(input $(, self.$other)?))))
                }

                $($methods)+
            }
        };
    };
}

pub(crate) use wrapping_step;
