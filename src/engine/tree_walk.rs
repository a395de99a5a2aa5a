//! Going through plans and expressions, for the workarounds.

use std::fmt::Display;
use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, LogicalPlan, Operator, Projection, TryCast, Volatility, cast, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use ledgerlake_core::schema::decoded_type;

use crate::error::Error;

/// What an expression is read against.
pub struct Scope<'a> {
    pub schema: &'a DFSchema,
    /// The steps that it comes from, where they are needed.
    pub inputs: &'a [&'a LogicalPlan],
    pub options: &'a Arc<ConfigOptions>,
}

impl Scope<'_> {
    /// Without any dictionary.
    pub fn type_of(&self, expr: &Expr) -> Result<DataType> {
        Ok(decoded_type(&expr.get_type(self.schema)?).clone())
    }

    /// The value of an expression that is known already, which `now()` isn't.
    pub fn value_of(&self, expr: &Expr) -> Option<ScalarValue> {
        if let Some(value) = expr.as_literal() {
            return Some(value.clone());
        }
        let changes = |part: &Expr| {
            matches!(part, Expr::ScalarFunction(call)
                if call.func.signature().volatility != Volatility::Immutable)
        };
        if !is_constant(expr) || contains(expr, changes) {
            return None;
        }
        let context = SimplifyContext::builder().with_config_options(self.options.clone());
        ExprSimplifier::new(context.build()).simplify(expr.clone()).ok()?.as_literal().cloned()
    }
}

/// One of several expressions that will be given one type.
pub struct Operand<'a> {
    pub expr: &'a mut Expr,
    pub data_type: DataType,
}

impl Operand<'_> {
    pub fn cast(&mut self, to: DataType) {
        if self.data_type != to {
            (*self.expr, self.data_type) = (cast(take(self.expr), to.clone()), to);
        }
    }

    pub fn set(&mut self, value: ScalarValue) {
        (self.data_type, *self.expr) = (value.data_type(), lit(value));
    }
}

/// What is done with operands once they have one type.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Compare,
    /// They are compared, and the first is the result, as in `nullif`.
    Match,
    /// One of them is the result.
    Choose,
    Compute,
}

pub fn refusal(what: impl Display, way: &str) -> DataFusionError {
    Error::bad_input(format!("{what} isn't supported; {way}")).into()
}

pub fn contains(expr: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    matches!(expr.exists(|part| Ok(is_wanted(part))), Ok(true))
}

/// Whether one of the step's own expressions has such a part.
pub fn step_contains(step: &LogicalPlan, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let stop_at_part = |expr: &Expr| Ok(stop_if(contains(expr, &is_wanted)));
    matches!(step.apply_expressions(stop_at_part), Ok(TreeNodeRecursion::Stop))
}

/// Whether any of its steps has, subqueries included.
pub fn plan_contains(plan: &LogicalPlan, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let stop_at_step = |step: &LogicalPlan| Ok(stop_if(step_contains(step, &is_wanted)));
    matches!(plan.apply_with_subqueries(stop_at_step), Ok(TreeNodeRecursion::Stop))
}

fn stop_if(is_found: bool) -> TreeNodeRecursion {
    if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }
}

/// Whether it is the same for every row of a statement, and reads no table.
pub fn is_constant(expr: &Expr) -> bool {
    use Expr::*;
    !contains(expr, |part| match part {
        Column(_) | OuterReferenceColumn(..) | LambdaVariable(_) => true,
        ScalarSubquery(_) | AggregateFunction(_) | WindowFunction(_) => true,
        _ => part.is_volatile_node(),
    })
}

pub fn is_comparison(op: Operator) -> bool {
    use Operator::*;
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

pub fn without_casts(mut expr: &Expr) -> &Expr {
    while let Expr::Cast(Cast { expr: inner, .. }) | Expr::TryCast(TryCast { expr: inner, .. }) =
        expr
    {
        expr = inner;
    }
    expr
}

pub fn null_of(data_type: &DataType) -> Result<Expr> {
    ScalarValue::try_new_null(data_type).map(lit)
}

/// Null where `is_unknown`, and otherwise `known`, which must be false there.
pub fn or_null(known: Expr, is_unknown: Expr) -> Expr {
    known.or(is_unknown.and(lit(ScalarValue::Boolean(None))))
}

pub fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

/// `values` of `input`, under the names that `like` has.
pub fn project_as(input: LogicalPlan, values: Vec<Expr>, like: &DFSchema) -> Result<LogicalPlan> {
    let named = values.into_iter().zip(like.columns()).map(|(value, name)| match value {
        Expr::Column(ref column) if *column == name => value,
        _ => value.alias_qualified(name.relation, name.name),
    });
    Projection::try_new(named.collect(), input.into()).map(LogicalPlan::Projection)
}

/// The columns that a step's expressions can name.
pub fn input_schema(step: &LogicalPlan) -> Result<DFSchemaRef> {
    Ok(match (step, &step.inputs()[..]) {
        (LogicalPlan::TableScan(scan), _) if !scan.filters.is_empty() => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
                .into()
        }
        (_, [only]) => only.schema().clone(),
        (_, inputs) => merge_schema(inputs).into(),
    })
}

/// From the leaves up, subqueries included. `change` says whether it changed the step. After
/// that, each step has its schema worked out again.
pub fn each_step(
    plan: LogicalPlan,
    mut change: impl FnMut(&mut LogicalPlan) -> Result<bool>,
) -> Result<LogicalPlan> {
    let mut is_stale = false;
    let changed = plan.transform_up_with_subqueries(|mut step| {
        is_stale |= change(&mut step)?;
        Ok(if is_stale { Transformed::yes(recomputed(step)?) } else { Transformed::no(step) })
    });
    Ok(changed?.data)
}

fn recomputed(step: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Union(mut union) = step else {
        return step.recompute_schema();
    };
    // DataFusion leaves a union's as it is.
    let field = |(at, (table, field)): (usize, (Option<&_>, &Arc<arrow::datatypes::Field>))| {
        let is_nullable = union.inputs.iter().any(|input| input.schema().field(at).is_nullable());
        let field = field.as_ref().clone().with_nullable(is_nullable);
        let first = union.inputs[0].schema().field(at).data_type().clone();
        (table.cloned(), Arc::new(field.with_data_type(first)))
    };
    let fields = union.schema.iter().enumerate().map(field).collect();
    union.schema = DFSchema::new_with_metadata(fields, union.schema.metadata().clone())?.into();
    Ok(LogicalPlan::Union(union))
}

/// Each of a step's expressions as a whole. Its columns keep their names.
pub fn each_expr(
    step: &mut LogicalPlan,
    mut change: impl FnMut(&mut Expr) -> Result<bool>,
) -> Result<bool> {
    let names = NamePreserver::new(step);
    let mut named = |mut expr: Expr| {
        if matches!(expr, Expr::Column(_)) {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(match change(&mut expr)? {
            true => Transformed::yes(name.restore(expr)),
            false => Transformed::no(expr),
        })
    };
    let changed = take(step).map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut named),
        _ => named(expr),
    })?;
    *step = changed.data;
    Ok(changed.transformed)
}

/// Each part of an expression, from the leaves up.
pub fn each_part(
    expr: &mut Expr,
    mut change: impl FnMut(&mut Expr) -> Result<bool>,
) -> Result<bool> {
    let changed = take(expr).transform_up(|mut part| {
        let is_changed = change(&mut part)?;
        Ok(Transformed::new_transformed(part, is_changed))
    })?;
    *expr = changed.data;
    Ok(changed.transformed)
}
