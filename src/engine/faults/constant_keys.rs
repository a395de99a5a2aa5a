//! A column that is constant below an outer join or a `ROLLUP` is taken for constant above it, where
//! some rows have null. A sort, a window or a grouping then leaves that key out.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, JoinType, LogicalPlan};
use datafusion::scalar::ScalarValue;

use super::lost_filters::EACH_ROW;
use crate::engine::function::{Function, field_of};
use crate::engine::tree_walk::{columns, project_as};

/// Any function of constants counts as one, but not a volatile one without arguments.
pub static VARIES: Function = Function {
    is_volatile: true,
    ..Function::strict(
        "ledgerlake_varies",
        |given, _| Ok(field_of(arrow::datatypes::DataType::Boolean, given)),
        |_| Ok(ColumnarValue::Scalar(ScalarValue::from(true))),
    )
};

fn is_outer_join(step: &LogicalPlan) -> bool {
    matches!(step, LogicalPlan::Join(join)
        if matches!(join.join_type, JoinType::Left | JoinType::Right | JoinType::Full))
}

/// Just below the step that has the keys, so that filters still reach the join.
pub fn forget(step: &mut LogicalPlan) -> Result<bool> {
    use LogicalPlan::{Aggregate, Distinct, Sort, Window};
    let adds_nulls = match &*step {
        Aggregate(totals) if totals.group_expr.is_empty() => return Ok(false),
        Aggregate(totals) => matches!(totals.group_expr[..], [Expr::GroupingSet(_)]),
        Distinct(_) | Sort(_) | Window(_) => false,
        _ => return Ok(false),
    };
    let input = step.inputs()[0];
    if !adds_nulls && !input.exists(|below| Ok(is_outer_join(below)))? {
        return Ok(false);
    }
    let values = columns(input.schema()).into_iter().zip(input.schema().fields());
    let values = values.map(|(value, field)| match adds_nulls || field.is_nullable() {
        true => EACH_ROW.call([value, VARIES.call([])]),
        false => value,
    });
    let varying = project_as(input.clone(), values.collect(), input.schema())?;
    *step = std::mem::take(step).map_children(|_| Ok(Transformed::yes(varying.clone())))?.data;
    Ok(true)
}
