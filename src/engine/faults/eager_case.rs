//! A `CASE` that gives a boolean is simplified to `AND` and `OR`, which run every branch on every
//! row: `CASE WHEN b <> 0 THEN a / b > 1 END` then divides by zero. `CASE true WHEN` is left alone.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};

use crate::engine::tree_walk::Scope;

pub fn keep_lazy(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::Case(case) = expr else {
        return Ok(false);
    };
    let is_boolean = match (&case.expr, case.when_then_expr.first()) {
        (None, Some((_, result))) => scope.type_of(result)? == DataType::Boolean,
        _ => false,
    };
    if is_boolean {
        case.expr = Some(lit(true).into());
    }
    Ok(is_boolean)
}
