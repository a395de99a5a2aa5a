//! For `DELETE` and `UPDATE`, a table gets the filters that are left in the optimised plan, and none
//! means every row. `WHERE 1 = 0`, a subquery and a `LIMIT` are all lost that way.
//!
//! That concerns temporary tables and those of others. For a ledger table, `sql::edit` has made the
//! statement a query.

use std::mem::take;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};

use crate::engine::function::Function;
use crate::engine::tree_walk::refusal;

/// Gives its first argument, which the optimiser then never works out beforehand.
pub static EACH_ROW: Function =
    Function { is_volatile: true, ..Function::identity("ledgerlake_each_row") };

pub fn keep(step: &mut LogicalPlan) -> Result<bool> {
    let LogicalPlan::Dml(DmlStatement { op: WriteOp::Delete | WriteOp::Update, input, .. }) = step
    else {
        return Ok(false);
    };
    let kept = LogicalPlan::clone(input).transform_up(|mut below| {
        use LogicalPlan::{Filter, Projection, SubqueryAlias, TableScan};
        if !matches!(below, Filter(_) | Projection(_) | SubqueryAlias(_) | TableScan(_))
            || below.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop
        {
            let what = "a subquery, a join or a LIMIT in DELETE or UPDATE of such a table";
            return Err(refusal(what, "make a new one from a query, or use a ledger table"));
        }
        if let Filter(filter) = &mut below {
            filter.predicate = EACH_ROW.call([take(&mut filter.predicate)]);
        }
        Ok(Transformed::yes(below))
    });
    *input = kept?.data.into();
    Ok(true)
}
