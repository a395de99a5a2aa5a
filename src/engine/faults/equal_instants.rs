//! Two timestamp literals count as equal whatever their zones. So two expressions that differ only
//! in such a zone are taken for one, and both give the first one's hour and type.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::lost_filters::EACH_ROW;
use crate::engine::tree_walk::{
    Scope, each_expr, each_part, is_comparison, is_constant, step_contains,
};

/// Makes those constants volatile, since such expressions are never taken for each other.
pub fn keep_apart(step: &mut LogicalPlan) -> Result<bool> {
    if !step_contains(step, names_zone) {
        return Ok(false);
    }
    let scope = Scope { schema: &DFSchema::empty(), inputs: &[], options: &Default::default() };
    let mut zones = HashMap::<ScalarValue, HashSet<DataType>>::new();
    let mut note = |child: &Expr| {
        if let Some(time) = time_of(child, &scope) {
            zones.entry(time.clone()).or_default().insert(time.data_type());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    step.apply_expressions(|expr| {
        expr.apply(|part| match shows_zones(part) {
            true => part.apply_children(&mut note),
            false => Ok(TreeNodeRecursion::Continue),
        })
    })?;
    zones.retain(|_, types| types.len() > 1);
    let set_apart = |child: Expr| match time_of(&child, &scope) {
        Some(time) if zones.contains_key(&time) => Ok(Transformed::yes(EACH_ROW.call([child]))),
        _ => Ok(Transformed::no(child)),
    };
    let mend = |part: &mut Expr| {
        if !shows_zones(part) {
            return Ok(false);
        }
        let mended = take(part).map_children(set_apart)?;
        *part = mended.data;
        Ok(mended.transformed)
    };
    Ok(!zones.is_empty() && each_expr(step, |expr| each_part(expr, mend))?)
}

/// The same in all the steps below too, for a rule that walks the plan by itself.
pub fn keep_all_apart(plan: &mut LogicalPlan) -> Result<bool> {
    let mended = take(plan).transform_up_with_subqueries(|mut step| {
        keep_apart(&mut step).map(|is_changed| Transformed::new_transformed(step, is_changed))
    })?;
    *plan = mended.data;
    Ok(mended.transformed)
}

fn names_zone(expr: &Expr) -> bool {
    let is_zoned = |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_)));
    match expr {
        Expr::Literal(value, _) => is_zoned(&value.data_type()),
        Expr::Cast(cast) => is_zoned(cast.field.data_type()),
        _ => false,
    }
}

/// Whether its result can depend on the zone of a constant in it. Comparisons must stay as they are, to prune.
fn shows_zones(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryExpr(it) if is_comparison(it.op) => false,
        Expr::InList(_) | Expr::Between(_) => false,
        _ => !is_constant(expr) && !EACH_ROW.is_called_by(expr),
    }
}

/// Constancy is asked first, since asking a column's type without a schema builds an error.
fn time_of(expr: &Expr, scope: &Scope) -> Option<ScalarValue> {
    let is_time = is_constant(expr) && matches!(scope.type_of(expr), Ok(DataType::Timestamp(..)));
    is_time.then(|| scope.value_of(expr)).flatten()
}
