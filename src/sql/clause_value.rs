//! Works out the point that a clause names. The schema depends on the point, so
//! this comes before planning.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::DateTime;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ParamValues, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::sql::sqlparser::ast;

use super::clause::PointKind;
use crate::engine;
use crate::error::{Error, Result};
use crate::log::Point;

/// A point, and whether the same clause could name another one later.
pub fn point(
    state: &SessionState,
    by: PointKind,
    value: &ast::Expr,
    params: Option<&ParamValues>,
) -> Result<(Point, bool)> {
    // A literal without a zone is UTC, whatever zone the session has.
    if let (PointKind::Time, ast::Expr::TypedString(literal)) = (by, value)
        && let (ast::DataType::Timestamp(..), Some(text)) =
            (&literal.data_type, literal.value.clone().into_string())
    {
        return Ok((Point::at(&text)?, false));
    }
    let expr = plan(state, value, params)?;
    let is_stable = |expr: &Expr| {
        Ok(
            matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        )
    };
    let moves = expr.exists(is_stable)?;
    let value = fold(state, expr)?.ok_or_else(|| not_constant(value))?;
    let text = |what| {
        let text = value.try_as_str().flatten().map(str::to_owned);
        text.ok_or_else(|| {
            Error::bad_input(format!("{what} is text in single quotes, not {value}"))
        })
    };
    let point = match by {
        PointKind::Event => Point::Event(event(&value)?),
        PointKind::Time => time(&value)?,
        PointKind::Snapshot => Point::Snapshot(text("a snapshot id")?),
        PointKind::Tag => Point::Tag(text("a tag")?),
        PointKind::Branch => Point::Branch(text("a branch")?),
    };
    Ok((point, moves))
}

/// The value of an expression that reads no table.
pub fn constant(
    state: &SessionState,
    expr: &ast::Expr,
    params: Option<&ParamValues>,
) -> Result<ScalarValue> {
    fold(state, plan(state, expr, params)?)?.ok_or_else(|| not_constant(expr))
}

fn not_constant(expr: &ast::Expr) -> Error {
    Error::bad_input(format!(
        "{expr} must be a constant or a parameter; text goes in single quotes"
    ))
}

/// An expression that reads no table, with its parameters' values.
pub fn plan(state: &SessionState, expr: &ast::Expr, params: Option<&ParamValues>) -> Result<Expr> {
    if let ast::Expr::Identifier(_) | ast::Expr::Subquery(_) = expr {
        return Err(not_constant(expr));
    }
    let bound = engine::plan_expr(state, expr.clone(), &DFSchema::empty())?.transform(|expr| {
        let Expr::Placeholder(placeholder) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let params =
            params.ok_or_else(|| Error::bad_input(format!("{} has no value", placeholder.id)))?;
        Ok(Transformed::yes(Expr::Literal(
            params.get_placeholders_with_values(&placeholder.id)?.value,
            None,
        )))
    })?;
    Ok(bound.data)
}

fn fold(state: &SessionState, expr: Expr) -> Result<Option<ScalarValue>> {
    Ok(engine::simplified(state, expr, &DFSchema::empty())?.as_literal().cloned())
}

/// The event that a stretch starts after. -1 gives `None`, which lies before the first.
pub fn start(
    state: &SessionState,
    expr: &ast::Expr,
    params: Option<&ParamValues>,
) -> Result<Option<u64>> {
    let value = constant(state, expr, params)?;
    if value.data_type().is_integer() && value.to_string() == "-1" {
        Ok(None)
    } else {
        event(&value).map(Some)
    }
}

/// The parameters in order of name. That of `$1` is `1`.
pub fn by_name(params: Option<ParamValues>) -> BTreeMap<String, ScalarValue> {
    match params {
        None => BTreeMap::new(),
        Some(ParamValues::List(values)) => {
            (1..).zip(values).map(|(n, given): (u32, _)| (n.to_string(), given.value)).collect()
        }
        Some(ParamValues::Map(values)) => {
            values.into_iter().map(|(name, given)| (name, given.value)).collect()
        }
    }
}

pub fn event(value: &ScalarValue) -> Result<u64> {
    if value.is_null() || !value.data_type().is_integer() {
        let given = value.data_type();
        return Err(Error::bad_input(format!("an event is a whole number, not {value} ({given})")));
    }
    let number = value.to_string().parse();
    number.map_err(|_| Error::no_such_point(format!("event {value} doesn't exist; the first is 0")))
}

/// A value without a zone is UTC, whatever zone the session has.
fn time(value: &ScalarValue) -> Result<Point> {
    if let Some(Some(text)) = value.try_as_str() {
        return Point::at(text);
    }
    let instant = match value {
        // A cast would round a negative count towards 1970.
        ScalarValue::TimestampNanosecond(nanos, _) => nanos.map(DateTime::from_timestamp_nanos),
        _ => match value.data_type() {
            DataType::Timestamp(_, zone) => micros(value, zone)?,
            DataType::Date32 | DataType::Date64 => micros(value, None)?,
            _ => None,
        },
    };
    instant.map(Point::Time).ok_or_else(|| {
        Error::bad_input(format!("a time is a timestamp, a date or text, not {value}"))
    })
}

fn micros(value: &ScalarValue, zone: Option<Arc<str>>) -> Result<Option<DateTime<chrono::Utc>>> {
    Ok(match value.cast_to(&DataType::Timestamp(TimeUnit::Microsecond, zone))? {
        ScalarValue::TimestampMicrosecond(micros, _) => {
            micros.and_then(DateTime::from_timestamp_micros)
        }
        _ => None,
    })
}

/// The state in which to read a column's type: `VARCHAR` is then `Utf8`, as for a
/// first append of text, instead of the view type that DataFusion computes with.
pub fn with_plain_text(state: &SessionState) -> SessionState {
    let mut state = state.clone();
    state.config_mut().options_mut().sql_parser.map_string_types_to_utf8view = false;
    state
}
