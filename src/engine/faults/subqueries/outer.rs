//! Joins subqueries to the rows that they are asked for.

use std::mem::take;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::utils::{split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, Expr, ExprSchemable, FetchType, JoinType, LogicalPlan,
    LogicalPlanBuilder, Operator, SkipType, binary_expr, lit, scalar_subquery,
};
use datafusion::prelude::ident;

use super::domain::{self, for_each_outer_row, or_default};
use super::plans::{Names, filtered, is_correlated, joined};
use super::quantified::{Any, is_in_brackets, unselected};
use crate::engine::function::Function;
use crate::engine::tree_walk::{columns, each_part, or_null};
use crate::error::Error;

/// A subquery's first value, given the count of its rows.
pub static ONLY_ROW: Function = Function {
    // Too many rows are an error, even if the first is null.
    is_strict: false,
    ..Function::strict(
        "ledgerlake_only_row",
        |given, _| Ok(Field::clone(&given[0]).with_nullable(true)),
        |call| {
            let counts =
                call.args[1].cast_to(&DataType::Int64, None)?.to_array(call.number_rows)?;
            if counts.as_primitive::<Int64Type>().iter().any(|count| count > Some(1)) {
                let problem = "a subquery that stands for one value has more than one row";
                return Err(Error::bad_input(problem).into());
            }
            Ok(call.args[0].clone())
        },
    )
};

pub struct Outer<'a> {
    /// With a column more for each subquery so far.
    pub rows: LogicalPlan,
    /// Without those.
    base: LogicalPlan,
    names: &'a mut Names,
}

/// The rows without the conditions that refer to outer rows, and those. `None` if they lie too deep.
fn lifted(rows: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<Expr>)>> {
    Ok(match rows {
        _ if !is_correlated(rows) => Some((rows.clone(), Vec::new())),
        LogicalPlan::Filter(filter) => match lifted(&filter.input)? {
            Some((rows, mut on)) => {
                let conditions = split_conjunction(&filter.predicate).into_iter().cloned();
                let (outer, inner): (Vec<_>, Vec<_>) = conditions.partition(Expr::contains_outer);
                on.extend(outer);
                Some((filtered(rows, inner)?, on))
            }
            None => None,
        },
        _ => None,
    })
}

/// Without the steps at the top that can't change whether there is a row.
fn bare(rows: &LogicalPlan) -> Result<&LogicalPlan> {
    match rows {
        LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
            (SkipType::Literal(0), FetchType::Literal(None | Some(1..))) => bare(&limit.input),
            _ => Ok(rows),
        },
        LogicalPlan::Projection(_) | LogicalPlan::Sort(_) => bare(rows.inputs()[0]),
        LogicalPlan::Distinct(Distinct::All(repeated)) => bare(repeated),
        _ => Ok(rows),
    }
}

impl<'a> Outer<'a> {
    pub fn new(rows: LogicalPlan, names: &'a mut Names) -> Self {
        Self { base: rows.clone(), rows, names }
    }

    /// Keeps the rows for which `condition` is true, and gives what is left for a filter to do.
    pub fn demand(&mut self, mut condition: Expr) -> Result<Vec<Expr>> {
        let mut is_negated = false;
        while let Expr::Not(inner) = condition {
            (condition, is_negated) = (*inner, !is_negated);
        }
        let mut rest = Vec::new();
        if let Some(mut any) = Any::of(&condition)? {
            self.replace_subqueries(&mut any.value)?;
            is_negated ^= any.is_negated;
            if is_negated && let Some(is_unknown) = any.has_unknown(self.rows.schema())? {
                rest.push(!is_unknown);
            }
            condition = any.has_match(self.rows.schema())?;
        }
        if let Expr::Exists(test) = &condition
            && let Ok((right, on)) = self.matches(&test.subquery.subquery)?
        {
            let kind =
                if test.negated ^ is_negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
            self.rows = joined(take(&mut self.rows), kind, right, on)?;
        } else {
            rest.push(if is_negated { !condition } else { condition });
        }
        rest.iter_mut().try_for_each(|condition| self.replace_subqueries(condition).map(drop))?;
        Ok(rest.into_iter().flat_map(split_conjunction_owned).collect())
    }

    pub fn replace_subqueries(&mut self, expr: &mut Expr) -> Result<bool> {
        // Before its subquery is taken for a scalar one.
        let is_changed = each_part(expr, |part| {
            let is_bracketed = is_in_brackets(part);
            if let (true, Expr::InList(test)) = (is_bracketed, &mut *part)
                && let Some(Expr::ScalarSubquery(query)) = test.list.pop()
            {
                let value = Box::new(take(&mut *test.expr));
                let test =
                    datafusion::logical_expr::expr::InSubquery::new(value, query, test.negated);
                *part = Expr::InSubquery(test);
            }
            Ok(is_bracketed)
        })?;
        Ok(is_changed | each_part(expr, |part| self.replace(part))?)
    }

    fn replace(&mut self, part: &mut Expr) -> Result<bool> {
        if let Some(any) = Any::of(part)? {
            let mut value = any.has_match(self.rows.schema())?;
            if let Some(is_unknown) = any.has_unknown(self.rows.schema())? {
                value = or_null(value, is_unknown);
            }
            self.replace_subqueries(&mut value)?;
            *part = if any.is_negated { !value } else { value };
            return Ok(true);
        }
        *part = match &*part {
            Expr::Exists(test) if test.negated => !self.exists(&test.subquery.subquery)?,
            Expr::Exists(test) => self.exists(&test.subquery.subquery)?,
            Expr::ScalarSubquery(query) if is_correlated(&query.subquery) => {
                self.scalar(&query.subquery)?
            }
            _ => return Ok(false),
        };
        Ok(true)
    }

    fn exists(&mut self, query: &LogicalPlan) -> Result<Expr> {
        let (right, on) = match self.matches(query)? {
            Ok(matches) => matches,
            Err(value) => return Ok(value),
        };
        self.rows = joined(take(&mut self.rows), JoinType::LeftMark, right, on)?;
        Ok(columns(self.rows.schema()).pop().unwrap_or_default())
    }

    /// As seen from the outer rows. `inner` says what becomes of the subquery's own columns.
    fn lift(&self, expr: &mut Expr, mut inner: impl FnMut(&Column) -> Result<Expr>) -> Result<()> {
        let schema = self.rows.schema();
        let lifted = each_part(expr, |part| {
            *part = match &*part {
                Expr::Column(column) => inner(column)?,
                Expr::OuterReferenceColumn(_, column) if schema.has_column(column) => {
                    column.clone().into()
                }
                _ => return Ok(false),
            };
            Ok(true)
        });
        lifted.map(drop)
    }

    /// The same as [`lifted`], for any subquery. `values` may go on to refer to outer rows.
    fn for_each_row(
        &mut self,
        rows: LogicalPlan,
        values: &mut [Expr],
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let mut needed = super::plans::outer_columns(&rows, self.rows.schema());
        needed.extend(domain::outer_columns_of(values, self.rows.schema()));
        let is_plain = needed.iter().all(|column| self.base.schema().has_column(column));
        let outer = if is_plain { &self.base } else { &self.rows };
        let (rows, keys) = for_each_outer_row(outer, rows, values, self.names)?;
        values.iter_mut().try_for_each(|value| domain::bind(value, &keys).map(drop))?;
        let same = |(inner, column): (Expr, Column)| {
            let field = outer.schema().qualified_field_from_column(&column)?.1.clone();
            Ok(domain::same(inner, Expr::OuterReferenceColumn(field, column)))
        };
        Ok((rows, keys.into_iter().map(same).collect::<Result<_>>()?))
    }

    /// The rows to join and the conditions. Where no join is needed, whether there is such a row.
    fn matches(&mut self, query: &LogicalPlan) -> Result<Result<(LogicalPlan, Vec<Expr>), Expr>> {
        let query = bare(query)?;
        let (rows, mut on) = match lifted(query)? {
            Some(lifted) => lifted,
            None => self.for_each_row(query.clone(), &mut [])?,
        };
        let (name, mut needed) = (self.names.next(), Vec::new());
        for condition in &mut on {
            self.lift(condition, |column| {
                let at = position_in(&mut needed, column.clone().into());
                Ok(Column::new(Some(&name), format!("c{at}")).into())
            })?;
        }
        if needed.is_empty() {
            let first = LogicalPlanBuilder::from(rows).limit(0, Some(1))?;
            let counted = first.aggregate([] as [Expr; 0], [count(lit(1))])?.build()?;
            let mut has_row = scalar_subquery(counted.into()).gt(lit(0));
            // It may refer to rows further out.
            self.replace_subqueries(&mut has_row)?;
            return Ok(Err(on.into_iter().map(Expr::is_true).fold(has_row, Expr::and)));
        }
        Ok(Ok((numbered(rows, needed, &name)?, on)))
    }

    /// Whether `condition` matches an outer row with one group of `rows` at most, and by which key.
    fn key_of(&self, condition: &Expr, rows: &LogicalPlan) -> Option<(Expr, Operator, Expr)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
            return None;
        };
        let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
        let types = (inner.get_type(rows.schema()).ok()?, outer.get_type(rows.schema()).ok()?);
        let is_exact = |side: &arrow::datatypes::DataType| side.is_integer() || side.is_decimal();
        let is_key = matches!(op, Operator::Eq | Operator::IsNotDistinctFrom)
            && !(inner.contains_outer() || outer.any_column_refs())
            && (types.0 == types.1
                || (is_exact(&types.0) && is_exact(&types.1))
                || (types.0.is_string() && types.1.is_string()));
        is_key.then(|| ((**inner).clone(), *op, (**outer).clone()))
    }

    /// It becomes totals for each key, which are joined. Its value is worked out after that, so
    /// that a key without rows has one too.
    fn scalar(&mut self, query: &LogicalPlan) -> Result<Expr> {
        let (rows, mut totals, mut value) = match unselected(query)? {
            (LogicalPlan::Aggregate(whole), value) if whole.group_expr.is_empty() => {
                (LogicalPlan::clone(&whole.input), whole.aggr_expr, value)
            }
            (rows, value) => {
                let totals =
                    [first_value(value, Vec::new()).alias("first"), count(lit(1)).alias("rows")];
                (rows, totals.into(), ONLY_ROW.call([ident("first"), ident("rows")]))
            }
        };
        let total_names = Vec::from_iter(totals.iter().map(|total| total.qualified_name().1));
        let has_keys = |(rows, on): &(LogicalPlan, Vec<Expr>)| {
            on.iter().all(|test| !test.any_column_refs() || self.key_of(test, rows).is_some())
                && !totals.iter().any(Expr::contains_outer)
        };
        let (rows, mut on) = match lifted(&rows)?.filter(has_keys) {
            Some(lifted) => lifted,
            None => self.for_each_row(rows, &mut totals)?,
        };
        let (name, mut keys) = (self.names.next(), Vec::new());
        let joined_column = |at: usize| Expr::from(Column::new(Some(&name), format!("c{at}")));
        for condition in &mut on {
            match self.key_of(condition, &rows).filter(|_| condition.any_column_refs()) {
                Some((inner, op, mut outer)) => {
                    self.lift(&mut outer, |column| Ok(column.clone().into()))?;
                    *condition =
                        binary_expr(outer, op, joined_column(position_in(&mut keys, inner)));
                }
                None => self.lift(condition, |column| Ok(column.clone().into()))?,
            }
        }
        self.lift(&mut value, |column| {
            let at = total_names.iter().position(|name| *name == column.name).unwrap_or_default();
            or_default(joined_column(keys.len() + at), &totals[at], rows.schema())
        })?;
        let named = |(at, key): (usize, Expr)| match key {
            Expr::Column(_) => key,
            _ => key.alias(format!("{name} {at}")),
        };
        let keys = keys.into_iter().enumerate().map(named).collect();
        let grouped = LogicalPlan::Aggregate(Aggregate::try_new(rows.into(), keys, totals)?);
        let all = columns(grouped.schema());
        let right = numbered(grouped, all, &name)?;
        self.rows = joined(take(&mut self.rows), JoinType::Left, right, on)?;
        Ok(value)
    }
}

fn position_in(known: &mut Vec<Expr>, wanted: Expr) -> usize {
    known.iter().position(|other| *other == wanted).unwrap_or_else(|| {
        known.push(wanted);
        known.len() - 1
    })
}

/// `values` as the columns `c0`, `c1` and so on of a table called `name`.
fn numbered(rows: LogicalPlan, values: Vec<Expr>, name: &str) -> Result<LogicalPlan> {
    let values = values.into_iter().enumerate().map(|(at, value)| value.alias(format!("c{at}")));
    LogicalPlanBuilder::from(rows).project(values)?.alias(name)?.build()
}
