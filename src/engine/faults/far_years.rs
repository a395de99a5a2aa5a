//! SQL's times are nanoseconds, which end in 2262, so that 9999 can't be stored or named.
//!
//! Here they are microseconds, unless a cast would cut something. A column of nanoseconds also needs
//! care: the simplifier turns `extract(year FROM at) < 9999` into a comparison with null.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, TryCast, cast};
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};

use super::times::unit_of;
use crate::engine::ast::{cast_to, taken};
use crate::engine::function::VEIL;
use crate::engine::tree_walk::{
    Scope, each_expr, input_schema, is_comparison, refusal, step_contains, without_casts,
};

/// The name of a cast's field when its unit is ours to choose.
const ANY_UNIT: &str = "timestamp of any unit";
/// The type that stands for `AT TIME ZONE`.
const ZONE: &str = "time zone";

#[derive(Debug)]
pub struct Microseconds {
    pub zone: Option<Arc<str>>,
    pub host: Option<Arc<dyn TypePlanner>>,
}

impl TypePlanner for Microseconds {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let hosts = self.host.as_ref().map(|host| host.plan_type_field(written)).transpose()?;
        // Ours may be the host's too, with the zone of before.
        if let Some(field) = hosts.flatten().filter(|field| field.name() != ANY_UNIT) {
            return Ok(Some(field));
        }
        let zone = match written {
            ast::DataType::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                self.zone.clone()
            }
            ast::DataType::Timestamp(None, _) => None,
            ast::DataType::Custom(name, zone) if *name == ast::Ident::new(ZONE).into() => {
                zone.first().map(|zone| zone.as_str().into())
            }
            // DataFusion takes no precision here, so a time would always be in nanoseconds.
            ast::DataType::Time(Some(digits @ (0 | 3 | 6 | 9)), TimezoneInfo::None) => {
                let data_type = match digits {
                    0 => DataType::Time32(TimeUnit::Second),
                    3 => DataType::Time32(TimeUnit::Millisecond),
                    6 => DataType::Time64(TimeUnit::Microsecond),
                    _ => DataType::Time64(TimeUnit::Nanosecond),
                };
                return Ok(Some(Field::new("", data_type, true).into()));
            }
            ast::DataType::Uuid => return Ok(Some(super::uuids::field().into())),
            _ => return Ok(None),
        };
        Ok(Some(
            Field::new(ANY_UNIT, DataType::Timestamp(TimeUnit::Microsecond, zone), true).into(),
        ))
    }
}

/// DataFusion plans `AT TIME ZONE` as a cast to nanoseconds.
pub fn plan_zone(expr: &mut ast::Expr) -> Result<()> {
    let ast::Expr::AtTimeZone { timestamp, time_zone } = expr else {
        return Ok(());
    };
    let zone = match &**time_zone {
        ast::Expr::Value(zone) => zone.value.clone().into_string(),
        _ => None,
    };
    let way = "name the zone in single quotes";
    let zone = zone.ok_or_else(|| refusal(format_args!("AT TIME ZONE {time_zone}"), way))?;
    let data_type = ast::DataType::Custom(ast::Ident::new(ZONE).into(), vec![zone]);
    *expr = cast_to(taken(timestamp), data_type);
    Ok(())
}

pub fn choose_unit(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    if matches!(expr, Expr::ScalarFunction(call) if call.name() == "now")
        && let DataType::Timestamp(_, zone) = scope.type_of(expr)?
    {
        *expr = cast(take(expr), DataType::Timestamp(TimeUnit::Microsecond, zone));
        return Ok(true);
    }
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        expr
    else {
        return Ok(false);
    };
    let (ANY_UNIT, DataType::Timestamp(_, zone)) = (&field.name()[..], field.data_type().clone())
    else {
        return Ok(false);
    };
    let unit = match scope.type_of(value)? {
        DataType::Timestamp(unit, _) => unit.max(TimeUnit::Microsecond),
        whole if whole.is_integer() => {
            **value = cast(take(value), DataType::Timestamp(TimeUnit::Second, zone.clone()));
            TimeUnit::Microsecond
        }
        // It counts nanoseconds.
        number if number.is_numeric() => TimeUnit::Nanosecond,
        _ => unit_of(value.as_literal().and_then(ScalarValue::try_as_str).flatten().unwrap_or("")),
    };
    *field = Field::new("", DataType::Timestamp(unit, zone), true).into();
    Ok(true)
}

fn is_date_part(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "date_part")
}

fn is_near_year(expr: &Expr) -> bool {
    let year = without_casts(expr).as_literal().map(|year| year.cast_to(&DataType::Int64));
    matches!(year, Some(Ok(ScalarValue::Int64(Some(1679..=2260)))))
}

fn veil_part(mut part: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_safe = match &part {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            is_near_year(left) || is_near_year(right)
        }
        Expr::Between(range) => is_near_year(&range.low) && is_near_year(&range.high),
        Expr::InList(test) => test.list.iter().all(is_near_year),
        _ => false,
    };
    let is_veiled = matches!(&part, Expr::ScalarFunction(call) if is_date_part(&part)
    && call.args.last().is_some_and(|time| {
        matches!(time.get_type(schema), Ok(DataType::Timestamp(TimeUnit::Nanosecond, _)))
    }));
    if is_veiled {
        VEIL.wrap(&mut part);
    }
    let mut has_operand = false;
    part.apply_children(|operand| {
        has_operand |= is_date_part(without_casts(operand));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let is_done = is_veiled || (is_safe && has_operand);
    let next = if is_done { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue };
    Ok(Transformed::new(part, is_veiled, next))
}

pub fn veil(step: &mut LogicalPlan) -> Result<bool> {
    if !step_contains(step, is_date_part) {
        return Ok(false);
    }
    let schema = input_schema(step)?;
    each_expr(step, |expr| {
        let veiled = take(expr).transform_down(|part| veil_part(part, &schema))?;
        *expr = veiled.data;
        Ok(veiled.transformed)
    })
}
