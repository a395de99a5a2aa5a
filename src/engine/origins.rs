//! Where a column's values were worked out.

use datafusion::common::Column;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

/// An expression, and the step that has it.
pub type Origin<'a> = (&'a Expr, &'a LogicalPlan);

/// A union or a list of values has several. `None` if any is a table, or isn't known.
pub fn origins<'a>(column: &Column, inputs: &[&'a LogicalPlan]) -> Option<Vec<Origin<'a>>> {
    let place =
        |input: &&'a LogicalPlan| Some((*input, input.schema().maybe_index_of_column(column)?));
    inputs.iter().find_map(place).and_then(|(input, at)| origins_at(input, at))
}

pub fn origins_at(step: &LogicalPlan, at: usize) -> Option<Vec<Origin<'_>>> {
    use LogicalPlan::*;
    let from_end = step.schema().fields().len() - at;
    let mut expr = match step {
        Projection(selected) => &selected.expr[at],
        Aggregate(totals) if from_end <= totals.aggr_expr.len() => {
            &totals.aggr_expr[totals.aggr_expr.len() - from_end]
        }
        Aggregate(totals) => totals.group_expr.get(at)?,
        Window(window) if from_end <= window.window_expr.len() => {
            &window.window_expr[window.window_expr.len() - from_end]
        }
        Values(list) => return Some(list.values.iter().map(|row| (&row[at], step)).collect()),
        Join(_) => return origins(&step.schema().qualified_field(at).into(), &step.inputs()),
        Window(_) | Filter(_) | Sort(_) | Limit(_) | SubqueryAlias(_) | Union(_) => {
            let each = step.inputs().into_iter().map(|input| origins_at(input, at));
            return each.collect::<Option<Vec<_>>>().map(|each| each.concat());
        }
        Distinct(self::Distinct::All(input)) => return origins_at(input, at),
        _ => return None,
    };
    while let Expr::Alias(alias) = expr {
        expr = &alias.expr;
    }
    match expr {
        Expr::Column(column) => origins(column, &step.inputs()),
        Expr::GroupingSet(_) => None,
        _ => Some(vec![(expr, step)]),
    }
}
