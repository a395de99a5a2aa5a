//! A comparison with a constant loses its cast: `CAST(price AS INT) = 3` becomes `price = 3`,
//! and a time loses its zone. The Parquet scan does that again by itself, so a cast that changes
//! values is hidden for good.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, TryCast};
use ledgerlake_core::schema::decoded_type;

use super::fractions::digits;
use crate::engine::function::OPAQUE;
use crate::engine::tree_walk::{Scope, is_constant};

pub fn keep(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        expr
    else {
        return Ok(false);
    };
    let is_hidden = !is_constant(value)
        && changes_comparisons(&scope.type_of(value)?, decoded_type(field.data_type()));
    if is_hidden {
        OPAQUE.wrap(expr);
    }
    Ok(is_hidden)
}

fn changes_comparisons(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date32, Date64, Timestamp};
    match (from, to, digits(from), digits(to)) {
        _ if from == to => false,
        (Timestamp(unit, zone), Timestamp(new_unit, new_zone), ..) => {
            unit != new_unit || zone.is_some() != new_zone.is_some()
        }
        // DataFusion leaves these alone, and bounds can be held against them.
        (Date32 | Date64, Timestamp(..), ..) | (Timestamp(..), Date32 | Date64, ..) => false,
        (.., Some((whole, scale)), Some((new_whole, new_scale))) => {
            let may_not_fit =
                new_whole < whole || (to.is_unsigned_integer() && !from.is_unsigned_integer());
            new_scale < scale || scale < 0 || may_not_fit
        }
        _ => [from, to].iter().all(|side| side.is_temporal() || digits(side).is_some()),
    }
}
