//! Times of day in different units can't be compared, so a `TIME(6)` column refuses `TIME '12:00'`.
//! Here they all get the finest of their units.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::ExprSchemable;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use ledgerlake_core::schema::decoded_type;

use crate::engine::tree_walk::Operand;

fn places(data_type: &DataType) -> Option<u32> {
    match data_type {
        DataType::Time32(unit) | DataType::Time64(unit) => Some(super::times::places(*unit)),
        _ => None,
    }
}

pub fn align(operands: &mut [Operand]) {
    let mut times =
        Vec::from_iter(operands.iter_mut().filter(|it| places(&it.data_type).is_some()));
    if let Some(finest) = times.iter().map(|it| it.data_type.clone()).max_by_key(places) {
        times.iter_mut().for_each(|time| time.cast(finest.clone()));
    }
}

/// A comparison among the selected columns is refused before the analyzer would see it.
#[derive(Debug)]
pub struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        // Asking for the type of a long chain at each of its links would take quadratic time.
        if let Ok(right) = raw.right.get_type(schema)
            && places(decoded_type(&right)).is_some()
            && let Ok(left) = raw.left.get_type(schema)
        {
            let operands = [(&mut raw.left, left), (&mut raw.right, right)];
            align(
                &mut operands
                    .map(|(expr, it)| Operand { expr, data_type: decoded_type(&it).clone() }),
            );
        }
        Ok(PlannerResult::Original(raw))
    }
}
