//! The simplifier changes what a match gives for null: `s ~ '.*'` becomes `s IS NOT NULL`, and
//! `array_has([1, NULL], k)` a list, which is null where the function is false.

use std::mem::take;

use arrow::array::Array;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::engine::tree_walk::{Scope, or_null, without_casts};

fn may_match_all(pattern: &Expr) -> bool {
    let text = without_casts(pattern).as_literal().and_then(|pattern| pattern.try_as_str()?);
    text.is_none_or(|text| text == ".*")
}

fn may_list_null(list: &Expr, scope: &Scope) -> bool {
    !matches!(scope.value_of(list), Some(ScalarValue::List(list))
        if list.null_count() == 0 && list.values().logical_null_count() == 0)
}

pub fn keep_nulls(expr: &mut Expr, scope: &Scope) -> bool {
    use Operator::{RegexIMatch, RegexMatch};
    let (left, right) = match &*expr {
        Expr::BinaryExpr(BinaryExpr { left, op: RegexMatch | RegexIMatch, right })
            if may_match_all(right) =>
        {
            (&**left, &**right)
        }
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            ("regexp_like", [text, pattern, ..]) if may_match_all(pattern) => (text, pattern),
            ("array_has", [list, item]) if may_list_null(list, scope) => (list, item),
            _ => return false,
        },
        _ => return false,
    };
    let has_null = left.clone().is_null().or(right.clone().is_null());
    *expr = or_null(take(expr).is_true(), has_null);
    true
}
