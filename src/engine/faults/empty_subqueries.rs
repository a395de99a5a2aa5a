//! A scalar subquery over a NOT NULL column is taken for never null, though it may have no row.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::engine::function::Function;
use crate::engine::tree_walk::{columns, each_expr, each_part, project_as};

pub static NULLABLE: Function = Function {
    returns: |given, _| Ok(Field::clone(&given[0]).with_nullable(true)),
    ..Function::identity("ledgerlake_nullable")
};

fn has_a_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(values) => has_a_row(&values.input),
        LogicalPlan::Aggregate(totals) => totals.group_expr.is_empty(),
        _ => false,
    }
}

pub fn make_nullable(step: &mut LogicalPlan) -> Result<bool> {
    let mend = |part: &mut Expr| {
        let Expr::ScalarSubquery(query) = part else {
            return Ok(false);
        };
        let (rows, schema) = (&query.subquery, query.subquery.schema().clone());
        // A correlated one becomes an outer join.
        let is_right = schema.fields().iter().all(|field| field.is_nullable())
            || has_a_row(rows)
            || super::subqueries::is_correlated(rows);
        if !is_right {
            let values = columns(&schema).into_iter().map(|value| NULLABLE.call([value]));
            query.subquery =
                Arc::new(project_as(LogicalPlan::clone(rows), values.collect(), &schema)?);
        }
        Ok(!is_right)
    };
    each_expr(step, |expr| each_part(expr, mend))
}
