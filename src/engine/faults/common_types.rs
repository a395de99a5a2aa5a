//! The type that DataFusion gives to several operands may not hold them all. This finds each
//! such group, and has the workaround for their kind of type choose first.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, LogicalPlan, Operator, Union};
use ledgerlake_core::schema::decoded_type;

use super::{fractions, intervals, times, times_of_day, uuids};
use crate::engine::tree_walk::{Operand, Purpose, Scope, columns, is_comparison, project_as};

fn groups(expr: &mut Expr) -> Vec<(Purpose, Vec<&mut Expr>)> {
    let (purpose, operands) = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match *op {
            op if is_comparison(op) => (Purpose::Compare, vec![&mut **left, right]),
            Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Divide => {
                (Purpose::Compute, vec![&mut **left, right])
            }
            Operator::Modulo => (Purpose::Compute, vec![&mut **left, right]),
            _ => return Vec::new(),
        },
        Expr::Between(Between { expr, low, high, .. }) => {
            (Purpose::Compare, vec![&mut **expr, low, high])
        }
        Expr::InList(test) => {
            (Purpose::Compare, [&mut *test.expr].into_iter().chain(&mut test.list).collect())
        }
        Expr::Case(case) => {
            let arms = case.when_then_expr.iter_mut();
            let (mut tests, mut results): (Vec<_>, Vec<_>) =
                arms.map(|(test, result)| (&mut **test, &mut **result)).unzip();
            results.extend(case.else_expr.as_deref_mut());
            match case.expr.as_deref_mut() {
                Some(value) => tests.insert(0, value),
                None => tests.clear(),
            }
            return vec![(Purpose::Compare, tests), (Purpose::Choose, results)];
        }
        Expr::ScalarFunction(call) => {
            let (purpose, skipped) = match call.func.name() {
                "coalesce" | "nvl" | "greatest" | "least" | "make_array" => (Purpose::Choose, 0),
                "nvl2" => (Purpose::Choose, 1),
                "nullif" | "array_has" | "array_position" => (Purpose::Match, 0),
                name if name.starts_with("array_") => (Purpose::Choose, 0),
                _ => return Vec::new(),
            };
            (purpose, call.args.iter_mut().skip(skipped).collect())
        }
        _ => return Vec::new(),
    };
    vec![(purpose, operands)]
}

/// Whether that changed any of them.
pub fn align_operands(operands: &mut [Operand], purpose: Purpose, scope: &Scope) -> Result<bool> {
    let types = |operands: &[Operand]| -> Vec<DataType> {
        operands.iter().map(|operand| operand.data_type.clone()).collect()
    };
    let before = types(operands);
    fractions::align(operands, purpose, scope);
    times::align(operands, purpose, scope)?;
    times_of_day::align(operands);
    intervals::align(operands, purpose, scope);
    uuids::align(operands, purpose, scope);
    Ok(before != types(operands))
}

pub fn align_group(group: Vec<&mut Expr>, purpose: Purpose, scope: &Scope) -> Result<bool> {
    let operands =
        group.into_iter().map(|expr| Ok(Operand { data_type: scope.type_of(expr)?, expr }));
    align_operands(&mut operands.collect::<Result<Vec<_>>>()?, purpose, scope)
}

pub fn align(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let mut is_changed = false;
    for (purpose, group) in groups(expr) {
        is_changed |= align_group(group, purpose, scope)?;
    }
    Ok(is_changed)
}

/// A join's keys, and the columns of a union.
pub fn align_step(step: &mut LogicalPlan, scope: &Scope) -> Result<bool> {
    let mut is_changed = false;
    match step {
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                is_changed |= align_group(vec![left, right], Purpose::Compare, scope)?;
            }
        }
        LogicalPlan::Union(union) => {
            is_changed = align_union(union, scope)?;
            // Its types are where DataFusion starts from, and may be those of before.
            *union = Union::try_new_with_loose_types(take(&mut union.inputs))?;
        }
        _ => {}
    }
    Ok(is_changed)
}

fn align_union(union: &mut Union, scope: &Scope) -> Result<bool> {
    let mut values = Vec::from_iter(union.inputs.iter().map(|input| columns(input.schema())));
    let mut is_changed = false;
    for at in 0..union.schema.fields().len() {
        let operands = values.iter_mut().zip(&union.inputs).map(|(values, input)| Operand {
            expr: &mut values[at],
            data_type: decoded_type(input.schema().field(at).data_type()).clone(),
        });
        is_changed |= align_operands(&mut Vec::from_iter(operands), Purpose::Choose, scope)?;
    }
    for (input, values) in union.inputs.iter_mut().zip(values).filter(|_| is_changed) {
        *input = Arc::new(project_as(LogicalPlan::clone(input), values, input.schema())?);
    }
    Ok(is_changed)
}
