//! A join has one rule for the nulls of all its keys, so an `=` that is merged into a join on
//! `IS NOT DISTINCT FROM` matches nulls too. Such a join also loses the nulls of a dictionary.
//! Here each such key becomes bytes that are never null, and are joined by `=`.

use std::mem::take;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, SortField};
use datafusion::common::NullEquality;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, JoinType, LogicalPlan, Operator};
use ledgerlake_core::schema::decoded_type;

use super::negative_zero::without_signs;
use crate::engine::function::{Function, map_first};

pub static KEY: Function = Function {
    is_strict: false,
    ..Function::strict(
        "ledgerlake_key",
        |_, _| Ok(Field::new("", DataType::Binary, false)),
        |call| map_first(call, keys),
    )
};

fn keys(values: &ArrayRef) -> Result<ArrayRef> {
    let values = arrow::compute::cast(values, decoded_type(values.data_type()))?;
    let values = without_signs(&values)?;
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    Ok(Arc::new(converter.convert_columns(&[values])?.try_into_binary()?))
}

fn is_null_safe(test: &Expr) -> bool {
    matches!(test, Expr::BinaryExpr(BinaryExpr { left, op: Operator::IsNotDistinctFrom, right })
        if left.any_column_refs() && right.any_column_refs())
}

pub fn use_plain_keys(step: &mut LogicalPlan) -> Result<bool> {
    let LogicalPlan::Join(join) = step else {
        return Ok(false);
    };
    let mut is_changed = join.filter.iter().flat_map(split_conjunction).any(is_null_safe);
    if let Some(filter) = join.filter.take_if(|_| is_changed) {
        let plain = |test: Expr| match (is_null_safe(&test), test) {
            (true, Expr::BinaryExpr(BinaryExpr { left, right, .. })) => {
                KEY.call([*left]).eq(KEY.call([*right]))
            }
            (_, other) => other,
        };
        join.filter = conjunction(split_conjunction_owned(filter).into_iter().map(plain));
    }
    // `EXCEPT` and `INTERSECT` are mostly right as they are, and need less memory so.
    let is_dictionary = |(key, _): &(Expr, Expr)| {
        matches!(key.get_type(join.left.schema()), Ok(DataType::Dictionary(..)))
    };
    let is_right = matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.filter.is_none()
        && !join.on.iter().any(is_dictionary);
    if join.null_equality == NullEquality::NullEqualsNull && !is_right {
        let keys = take(&mut join.on).into_iter();
        join.on = keys.map(|(left, right)| (KEY.call([left]), KEY.call([right]))).collect();
        (join.null_equality, is_changed) = (NullEquality::NullEqualsNothing, true);
    }
    Ok(is_changed)
}
