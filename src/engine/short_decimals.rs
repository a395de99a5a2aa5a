//! Arithmetic on decimals whose values fit 64 bits, as most do. Arrow checks each step in 128 bits,
//! which takes several times as long.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Decimal128Array};
use arrow::compute::binary;
use arrow::datatypes::Decimal128Type;
use arrow::error::ArrowError;
use datafusion::logical_expr::Operator;

pub type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

/// An operand, and whether it is a constant.
type Operand<'a> = (&'a Decimal128Array, bool);

/// What `kernel` would give, which then has at most 38 digits. `None` for any other work.
pub fn compute(
    (op, kernel): (Operator, Kernel),
    left: &dyn Datum,
    right: &dyn Datum,
) -> Option<ArrayRef> {
    if !matches!(op, Operator::Plus | Operator::Minus | Operator::Multiply) {
        return None;
    }
    let (left, right) = (short(left)?, short(right)?);
    let scale = left.0.scale().max(right.0.scale());
    let unit = |of: Operand| 10_i64.checked_pow(scale.abs_diff(of.0.scale()).into());
    let (left_unit, right_unit) = (unit(left)?, unit(right)?);
    let times = |a: i64, b: i64| i128::from(a) * i128::from(b);
    let values = match op {
        Operator::Plus => zip(left, right, |a, b| times(a, left_unit) + times(b, right_unit)),
        Operator::Minus => zip(left, right, |a, b| times(a, left_unit) - times(b, right_unit)),
        _ => zip(left, right, times),
    }?;
    let no_rows = kernel(&left.0.slice(0, 0), &right.0.slice(0, 0)).ok()?;
    Some(Arc::new(values.with_data_type(no_rows.data_type().clone())))
}

fn short(operand: &dyn Datum) -> Option<Operand<'_>> {
    let (values, is_constant) = operand.get();
    let values = values.as_primitive_opt::<Decimal128Type>()?;
    let fits = values.values().iter().fold(true, |all, &it| all & i64::try_from(it).is_ok());
    (fits && !(is_constant && values.is_null(0))).then_some((values, is_constant))
}

fn zip(left: Operand, right: Operand, op: impl Fn(i64, i64) -> i128) -> Option<Decimal128Array> {
    let op = |a: i128, b: i128| op(a as i64, b as i64);
    match (left, right) {
        ((constant, true), (values, _)) => {
            let a = constant.value(0);
            Some(values.unary(|b| op(a, b)))
        }
        ((values, _), (constant, true)) => {
            let b = constant.value(0);
            Some(values.unary(|a| op(a, b)))
        }
        _ => binary(left.0, right.0, op).ok(),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Scalar;
    use arrow::compute::kernels::numeric::{add, mul, sub};
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn operand(rng: &mut StdRng) -> Box<dyn Datum> {
        let (least, most) = (i128::from(i64::MIN), i128::from(i64::MAX));
        let (is_constant, scale) = (rng.random_bool(0.3), rng.random_range(-2..22));
        let values = (0..if is_constant { 1 } else { 3 }).map(|_| {
            let choices = [least - 1, least, -1, 0, rng.random::<i64>().into(), most, most + 1];
            choices.choose(rng).copied().filter(|_| rng.random_bool(0.9))
        });
        let values = Decimal128Array::from_iter(values);
        let values = values.with_precision_and_scale(rng.random_range(22..=38), scale).unwrap();
        if is_constant { Box::new(Scalar::new(values)) } else { Box::new(values) }
    }

    #[test]
    fn it_gives_what_arrow_gives() {
        let (rng, mut computed) = (&mut StdRng::seed_from_u64(0), 0);
        let operators: [(_, Kernel); 3] =
            [(Operator::Plus, add), (Operator::Minus, sub), (Operator::Multiply, mul)];
        for operator in operators.repeat(3_000) {
            let (left, right) = (operand(rng), operand(rng));
            if let Some(found) = compute(operator, &*left, &*right) {
                assert_eq!(&found, &operator.1(&*left, &*right).unwrap());
                let mut values = found.as_primitive::<Decimal128Type>().iter().flatten();
                assert!(values.all(|value| value.abs() < 10_i128.pow(38)));
                computed += 1;
            }
        }
        assert!(computed > 1_000, "{computed}");
    }
}
