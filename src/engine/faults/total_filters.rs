//! A filter that names no column, such as `EXISTS (…)`, is pushed below any aggregate. But a total
//! has a row even where its input has none.

use datafusion::logical_expr::{Expr, LogicalPlan};

pub fn may_push(mut step: &LogicalPlan) -> bool {
    while let LogicalPlan::Filter(filter) = step {
        step = &filter.input;
    }
    !matches!(step, LogicalPlan::Aggregate(totals)
        if matches!(totals.group_expr[..], [] | [Expr::GroupingSet(_)]))
}
