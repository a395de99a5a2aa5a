//! Keeps a comparison right when a time is finer than its column.
//!
//! DataFusion cuts the time down to the column's unit, so that in a column of seconds
//! `at = '12:00:00.5'` finds 12:00:00, and `at < '12:00:00.5'` doesn't. So the time is rounded
//! first, in the direction that changes no answer.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Between, BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, binary_expr,
    lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

/// It works on expressions whose types have been coerced.
#[derive(Debug)]
pub struct ExactTimes(SimplifyContext);

fn per_second(data_type: &DataType) -> Option<i64> {
    match crate::schema::plain(data_type) {
        DataType::Timestamp(TimeUnit::Second, _) => Some(1),
        DataType::Timestamp(TimeUnit::Millisecond, _) => Some(1_000),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(1_000_000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => Some(1_000_000_000),
        _ => None,
    }
}

/// If this casts a time to a finer unit: how many of those make one of its own.
fn step_of(expr: &Expr, schema: &DFSchema) -> Option<i64> {
    let (Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })) = expr else {
        return None;
    };
    let step = per_second(field.data_type())? / per_second(&expr.get_type(schema).ok()?)?;
    (step > 1 && expr.any_column_refs()).then_some(step)
}

/// `is_equal` for every value, and null for null.
fn always(is_equal: bool, value: &Expr) -> Expr {
    binary_expr(value.clone(), if is_equal { Operator::GtEq } else { Operator::Gt }, value.clone())
}

impl ExactTimes {
    /// For the state of one statement, whose `now()` it takes.
    pub fn install(state: &mut SessionState) {
        state.add_analyzer_rule(Arc::new(Self::new(state)));
    }

    pub(super) fn new(state: &SessionState) -> Self {
        let context = SimplifyContext::builder()
            .with_config_options(Arc::clone(state.config_options()))
            .with_query_execution_start_time(state.execution_props().query_execution_start_time);
        Self(context.build())
    }

    /// The times below and above a constant that lies between two steps.
    fn around(&self, time: &Expr, step: i64) -> Option<(Expr, Expr)> {
        let time = Some(time).filter(|time| !time.any_column_refs())?;
        let folded = ExprSimplifier::new(self.0.clone()).simplify(time.clone()).ok()?;
        let time = folded.as_literal()?;
        let ScalarValue::Int64(Some(count)) = time.cast_to(&DataType::Int64).ok()? else {
            return None;
        };
        let below = count.checked_sub(count.rem_euclid(step)).filter(|&below| below != count)?;
        let as_time =
            |count: i64| ScalarValue::from(count).cast_to(&time.data_type()).ok().map(lit);
        as_time(below).zip(as_time(below.checked_add(step)?))
    }

    fn compare(&self, value: &Expr, op: Operator, time: &Expr, schema: &DFSchema) -> Option<Expr> {
        let (below, above) = self.around(time, step_of(value, schema)?)?;
        Some(match op {
            Operator::Lt | Operator::GtEq => binary_expr(value.clone(), op, above),
            Operator::Gt | Operator::LtEq => binary_expr(value.clone(), op, below),
            Operator::Eq | Operator::NotEq => always(op == Operator::NotEq, value),
            Operator::IsDistinctFrom => lit(true),
            Operator::IsNotDistinctFrom => lit(false),
            _ => return None,
        })
    }

    fn rounded(&self, expr: &Expr, schema: &DFSchema) -> Option<Expr> {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self
                .compare(left, *op, right, schema)
                .or_else(|| self.compare(right, op.swap()?, left, schema)),
            Expr::Between(Between { expr, negated, low, high }) => {
                let step = step_of(expr, schema)?;
                let low = self.around(low, step).map_or(low.clone(), |(_, above)| above.into());
                let high = self.around(high, step).map_or(high.clone(), |(below, _)| below.into());
                Some(Expr::Between(Between::new(expr.clone(), *negated, low, high)))
            }
            Expr::InList(InList { expr, list, negated }) if !list.is_empty() => {
                let step = step_of(expr, schema)?;
                let mut list = list.clone();
                list.retain(|time| self.around(time, step).is_none());
                Some(match list.is_empty() {
                    true => always(*negated, expr),
                    false => Expr::InList(InList::new(expr.clone(), list, *negated)),
                })
            }
            _ => None,
        }
    }

    fn rewrite(&self, expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
        expr.transform_up(|part| {
            Ok(self.rounded(&part, schema).map_or_else(|| Transformed::no(part), Transformed::yes))
        })
    }

    /// For a filter as a user gave it. One that needs no rounding stays as it is.
    pub(super) fn in_filter(&self, filter: Expr, schema: &DFSchema) -> Result<Expr> {
        let coerced = ExprSimplifier::new(self.0.clone()).coerce(filter.clone(), schema)?;
        let exact = self.rewrite(coerced, schema)?;
        Ok(if exact.transformed { exact.data } else { filter })
    }
}

impl AnalyzerRule for ExactTimes {
    fn name(&self) -> &str {
        "exact_times"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let casts_time = |expr: &Expr| {
            expr.exists(|part| {
                Ok(matches!(part, Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. })
                    if per_second(field.data_type()).is_some()))
            })
        };
        let exact = plan.transform_up_with_subqueries(|node| {
            let mut is_affected = false;
            node.apply_expressions(|expr| {
                is_affected |= casts_time(expr)?;
                Ok(TreeNodeRecursion::Continue)
            })?;
            if !is_affected {
                return Ok(Transformed::no(node));
            }
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(self.rewrite(expr, &schema)?.update_data(|expr| name.restore(expr)))
            })
        });
        exact.data()
    }
}
