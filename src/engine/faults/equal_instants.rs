//! Two timestamp literals count as equal whatever their zones. So two expressions, filters or
//! subqueries that differ only in such a zone are taken for one, and both give the first one's hour.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::lost_filters::EACH_ROW;
use crate::engine::tree_walk::{each_expr, each_part, is_comparison, is_constant, plan_contains};

/// Puts the name of its type beside each such constant, in a call that is never folded away. It
/// looks at the whole plan, as the optimiser moves expressions between steps.
#[derive(Debug)]
pub struct KeepApart;

impl OptimizerRule for KeepApart {
    fn name(&self) -> &str {
        "ledgerlake_keep_instants_apart"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !plan_contains(&plan, names_zone) {
            return Ok(Transformed::no(plan));
        }
        let context = SimplifyContext::builder()
            .with_config_options(config.options())
            .with_query_execution_start_time(config.query_execution_start_time());
        let simplifier = ExprSimplifier::new(context.build());
        let mut zones = HashMap::<ScalarValue, HashSet<DataType>>::new();
        let noted = each_operand(plan, |operand| {
            if let Some(time) = time_of(operand, &simplifier) {
                zones.entry(time.clone()).or_default().insert(time.data_type());
            }
            false
        })?;
        zones.retain(|_, types| types.len() > 1);
        if zones.is_empty() {
            return Ok(noted);
        }
        each_operand(noted.data, |operand| {
            let shared = time_of(operand, &simplifier).filter(|time| zones.contains_key(time));
            if let Some(time) = &shared {
                *operand = EACH_ROW.call([take(operand), lit(time.data_type().to_string())]);
            }
            shared.is_some()
        })
    }
}

fn names_zone(expr: &Expr) -> bool {
    let is_zoned = |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_)));
    match expr {
        Expr::Literal(value, _) => is_zoned(&value.data_type()),
        Expr::Cast(cast) => is_zoned(cast.field.data_type()),
        _ => false,
    }
}

/// Each expression whose zone could show in a result. The cells of `VALUES` never leave their step.
fn each_operand(
    plan: LogicalPlan,
    mut change: impl FnMut(&mut Expr) -> bool,
) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|mut step| {
        let is_changed = !matches!(step, LogicalPlan::Values(_))
            && each_expr(&mut step, |expr| {
                Ok(each_part(expr, |part| each_operand_of(part, &mut change))? | change(expr))
            })?;
        Ok(Transformed::new_transformed(step, is_changed))
    })
}

fn each_operand_of(part: &mut Expr, change: &mut impl FnMut(&mut Expr) -> bool) -> Result<bool> {
    match part {
        // Comparisons must stay as they are, to prune.
        Expr::BinaryExpr(it) if is_comparison(it.op) => Ok(false),
        Expr::InList(_) | Expr::Between(_) => Ok(false),
        // The default of `lag` must stay a literal, and has the type of its value.
        Expr::WindowFunction(call) => Ok(call.params.args.first_mut().is_some_and(change)),
        Expr::Alias(alias) => Ok(change(&mut alias.expr)),
        _ if is_constant(part) || EACH_ROW.is_called_by(part) => Ok(false),
        _ => {
            let changed = take(part).map_children(|mut child| {
                let is_changed = change(&mut child);
                Ok(Transformed::new_transformed(child, is_changed))
            })?;
            *part = changed.data;
            Ok(changed.transformed)
        }
    }
}

fn time_of(expr: &Expr, simplifier: &ExprSimplifier) -> Option<ScalarValue> {
    let is_time = is_constant(expr)
        && matches!(expr.get_type(&DFSchema::empty()), Ok(DataType::Timestamp(..)));
    is_time.then(|| simplifier.simplify(expr.clone()).ok())??.as_literal().cloned()
}
