//! A column that has had no value yet has the type `Null`, which a few operations refuse. There it
//! is taken for a column of nulls in the type that they expect.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr,
};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, Signature,
    WindowFunctionDefinition, cast,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use crate::engine::tree_walk::Scope;

/// For what is refused while the statement is still being planned.
#[derive(Debug)]
pub struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let is_null = |expr: &Expr| matches!(expr.get_type(schema), Ok(DataType::Null));
        if raw.op == BinaryOperator::StringConcat && is_null(&raw.right) && is_null(&raw.left) {
            raw.left = cast(raw.left, DataType::Utf8);
        }
        Ok(PlannerResult::Original(raw))
    }

    fn plan_aggregate(&self, mut raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        EarlySum::stand_in(&mut raw.func);
        Ok(PlannerResult::Original(raw))
    }

    fn plan_window(&self, mut raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if let WindowFunctionDefinition::AggregateUDF(function) = &mut raw.func_def {
            EarlySum::stand_in(function);
        }
        Ok(PlannerResult::Original(raw))
    }
}

/// `sum` until [`give_type`] has seen its argument, whose type the planner above isn't told.
#[derive(Debug, PartialEq, Eq, Hash)]
struct EarlySum(Arc<AggregateUDF>);

impl EarlySum {
    fn stand_in(function: &mut Arc<AggregateUDF>) {
        if *function == sum_udaf() {
            *function = Arc::new(Self(function.clone()).into());
        }
    }

    fn step_down(function: &mut Arc<AggregateUDF>) -> bool {
        let stock = function.inner().downcast_ref::<Self>().map(|early| early.0.clone());
        stock.map(|stock| *function = stock).is_some()
    }
}

impl AggregateUDFImpl for EarlySum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        if given == [DataType::Null] { Ok(DataType::Int64) } else { self.0.return_type(given) }
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(call)
    }
}

pub fn give_type(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let (mut is_changed, name, arguments) = match expr {
        Expr::AggregateFunction(call) => {
            (EarlySum::step_down(&mut call.func), call.func.name(), &mut call.params.args)
        }
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => {
                (EarlySum::step_down(function), function.name(), &mut call.params.args)
            }
            WindowFunctionDefinition::WindowUDF(_) => return Ok(false),
        },
        Expr::ScalarFunction(call) => (false, call.func.name(), &mut call.args),
        _ => return Ok(false),
    };
    let (at, expected) = match name {
        "sum" | "avg" | "bit_and" | "bit_or" | "bit_xor" => (0, DataType::Int64),
        "median" | "percentile_cont" => (0, DataType::Float64),
        "date_part" => (1, DataType::Timestamp(TimeUnit::Microsecond, None)),
        _ => return Ok(is_changed),
    };
    if let Some(value) = arguments.get_mut(at)
        && scope.type_of(value)?.is_null()
    {
        (*value, is_changed) = (cast(take(value), expected), true);
    }
    Ok(is_changed)
}
