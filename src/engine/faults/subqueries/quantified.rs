//! `IN`, `ANY` and `ALL`, as questions of whether a row exists.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::expr::{InList, SetQuantifier};
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, exists,
    scalar_subquery,
};

use super::plans::{filtered, is_correlated};
use crate::engine::faults::volatile_twice::{WAY, is_volatile};
use crate::engine::tree_walk::refusal;

/// `x IN ((SELECT …))`, which the simplifier takes for the same without the brackets.
pub fn is_in_brackets(expr: &Expr) -> bool {
    matches!(expr, Expr::InList(test) if matches!(test.list[..], [Expr::ScalarSubquery(_)]))
}

pub fn is_subquery(expr: &Expr) -> bool {
    query_of(expr).is_some()
}

pub fn query_of(expr: &Expr) -> Option<&LogicalPlan> {
    Some(match expr {
        Expr::ScalarSubquery(query) => &query.subquery,
        Expr::Exists(test) => &test.subquery.subquery,
        Expr::InSubquery(test) => &test.subquery.subquery,
        Expr::SetComparison(test) => &test.subquery.subquery,
        Expr::InList(test) if is_in_brackets(expr) => return query_of(&test.list[0]),
        _ => return None,
    })
}

/// A subquery's rows before its one value is selected, and that value.
pub fn unselected(query: &LogicalPlan) -> Result<(LogicalPlan, Expr)> {
    let (mut rows, value) = match (query, query.schema().fields().len()) {
        (LogicalPlan::Projection(selected), 1) => (&*selected.input, selected.expr[0].clone()),
        (_, 1) => (query, Column::from(query.schema().qualified_field(0)).into()),
        (_, count) => return plan_err!("that subquery must have one column, not {count}"),
    };
    while let LogicalPlan::Projection(selected) = rows
        && selected.expr.iter().all(|value| matches!(value, Expr::Column(_)))
    {
        rows = &selected.input;
    }
    Ok((rows.clone(), value.unalias()))
}

/// `value op ANY (rows)`, or its opposite.
pub struct Any {
    pub value: Expr,
    op: Operator,
    rows: LogicalPlan,
    candidate: Expr,
    pub is_negated: bool,
}

impl Any {
    pub fn of(expr: &Expr) -> Result<Option<Self>> {
        let (value, op, is_negated) = match expr {
            Expr::InSubquery(test) => (&test.expr, Some(Operator::Eq), test.negated),
            Expr::InList(InList { expr: value, negated, .. }) if is_in_brackets(expr) => {
                (value, Some(Operator::Eq), *negated)
            }
            Expr::SetComparison(test) => match test.quantifier {
                SetQuantifier::Any => (&test.expr, Some(test.op), false),
                SetQuantifier::All => (&test.expr, test.op.negate(), true),
            },
            _ => return Ok(None),
        };
        let (Some(op), Some(mut query)) = (op, query_of(expr)) else {
            return Err(refusal("that operator before ALL", "write NOT EXISTS"));
        };
        if let LogicalPlan::Distinct(Distinct::All(repeated)) = query {
            query = repeated;
        }
        let (rows, candidate) = unselected(query)?;
        Ok(Some(Self { value: (**value).clone(), op, rows, candidate, is_negated }))
    }

    /// Whether some candidate compares as true. It is never null.
    pub fn has_match(&self, outer: &DFSchema) -> Result<Expr> {
        let extreme = match self.op {
            Operator::Gt | Operator::GtEq => Some(min as fn(Expr) -> Expr),
            Operator::Lt | Operator::LtEq => Some(max as _),
            _ => None,
        };
        let types = [self.candidate.get_type(self.rows.schema())?, self.value.get_type(outer)?];
        let is_exact = types.iter().all(|side| side.is_integer() || side.is_decimal());
        // One comparison for each row, in place of one for each pair.
        if let Some(extreme) = extreme.filter(|_| is_exact || types[0] == types[1])
            && !matches!(types[0], arrow::datatypes::DataType::Interval(_))
            && !(types[0].is_floating() || types[0].is_nested())
            && !(is_correlated(&self.rows) || self.candidate.contains_outer())
        {
            let extreme = [extreme(self.candidate.clone()).alias("extreme")];
            let rows = LogicalPlanBuilder::from(self.rows.clone());
            let extreme =
                scalar_subquery(rows.aggregate([] as [Expr; 0], extreme)?.build()?.into());
            return Ok(binary_expr(self.value.clone(), self.op, extreme).is_true());
        }
        let from_inside = self.value.clone().transform_up(|part| {
            Ok(match part {
                Expr::Column(column) => {
                    let field = outer.qualified_field_from_column(&column)?.1.clone();
                    Transformed::yes(Expr::OuterReferenceColumn(field, column))
                }
                other => Transformed::no(other),
            })
        });
        self.exists([binary_expr(from_inside?.data, self.op, self.candidate.clone())])
    }

    /// Whether some candidate compares as null. `None` if none can.
    pub fn has_unknown(&self, outer: &DFSchema) -> Result<Option<Expr>> {
        let mut ways = Vec::new();
        if self.value.nullable(outer)? {
            ways.push(self.value.clone().is_null().and(self.exists([])?));
        }
        if self.candidate.nullable(self.rows.schema())? {
            ways.push(self.exists([self.candidate.clone().is_null()])?);
        }
        if !ways.is_empty() && (is_volatile(&self.rows) || self.candidate.is_volatile()) {
            return Err(refusal("a volatile subquery after NOT IN, ALL or OR", WAY));
        }
        Ok(ways.into_iter().reduce(Expr::or))
    }

    fn exists<const N: usize>(&self, conditions: [Expr; N]) -> Result<Expr> {
        Ok(exists(Arc::new(filtered(self.rows.clone(), conditions)?)))
    }
}
