//! Which filters may be used to skip data.
//!
//! DataFusion prunes by putting a column's minimum and maximum in the column's
//! place. That is only right if what stands between the column and the
//! comparison keeps the order of values, and DataFusion doesn't check it:
//! `CAST(ts AS TIME) > '12:00'` would skip a file that runs from one morning to
//! the next. A filter that fails here is still applied, to every row.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    CastExpr, Column, DynamicFilterPhysicalExpr, InListExpr, NegativeExpr, TryCastExpr,
};
use datafusion::physical_expr::utils::reassign_expr_columns;
use ledgerlake_core::schema::decoded_type;

pub fn prunes_soundly(filter: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    let unsound = reassign_expr_columns(filter.clone(), schema)
        .and_then(|filter| filter.exists(|node| misleads(node, schema)));
    matches!(unsound, Ok(false))
}

/// The filter that DataFusion builds from a running `min` or `max` loses rows: after
/// a batch of nulls, and when another aggregate is over an expression. It looks
/// just like that of a top-k sort or a join, so where it is on, none is trusted.
pub fn may_come_from_aggregate(filter: &Arc<dyn PhysicalExpr>, config: &ConfigOptions) -> bool {
    let is_dynamic = |node: &Arc<dyn PhysicalExpr>| {
        Ok(node.downcast_ref::<DynamicFilterPhysicalExpr>().is_some())
    };
    config.optimizer.enable_aggregate_dynamic_filter_pushdown
        && filter.exists(is_dynamic).unwrap_or(true)
}

fn misleads(node: &Arc<dyn PhysicalExpr>, schema: &Schema) -> datafusion::error::Result<bool> {
    let is_float = |expr: &Arc<dyn PhysicalExpr>| {
        expr.data_type(schema).map_or(true, |data_type| decoded_type(&data_type).is_floating())
    };
    let is_dictionary = |expr: &Arc<dyn PhysicalExpr>| {
        matches!(expr.data_type(schema), Ok(DataType::Dictionary(..)))
    };
    let cast = (node.downcast_ref::<CastExpr>().map(|cast| (cast.expr(), cast.cast_type())))
        .or(node.downcast_ref::<TryCastExpr>().map(|cast| (cast.expr(), cast.cast_type())));
    Ok(if let Some((input, to)) = cast {
        is_pruned_through(input)
            && !keeps_order(decoded_type(&input.data_type(schema)?), decoded_type(to))
    } else if let Some(negative) = node.downcast_ref::<NegativeExpr>() {
        // The least integer is its own negative.
        is_pruned_through(negative.arg())
    } else if let Some(list) = node.downcast_ref::<InListExpr>() {
        // A list tells -0.0 from 0.0, but is pruned as comparisons, which don't.
        is_float(list.expr())
    } else {
        // A dynamic filter may turn into such a list later. It also overlooks a dictionary's nulls.
        node.downcast_ref::<DynamicFilterPhysicalExpr>().is_some()
            && node.children().into_iter().any(|key| is_float(key) || is_dictionary(key))
    })
}

/// Whether DataFusion would put bounds into this expression.
fn is_pruned_through(expr: &Arc<dyn PhysicalExpr>) -> bool {
    expr.downcast_ref::<Column>().is_some()
        || expr.downcast_ref::<CastExpr>().is_some()
        || expr.downcast_ref::<TryCastExpr>().is_some()
        || expr.downcast_ref::<NegativeExpr>().is_some()
}

fn keeps_order(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date32, Date64, Duration, Time32, Time64, Timestamp};
    match (from, to) {
        // Local time runs backwards once a year, so a cast must not go into or out of a zone.
        (Timestamp(_, Some(_)), Timestamp(_, Some(_)))
        | (Date32 | Date64 | Timestamp(_, None), Date32 | Date64 | Timestamp(_, None))
        | (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Duration(_), Duration(_)) => true,
        _ => {
            from == to
                || (from.is_numeric() && to.is_numeric())
                || (from.is_string() && to.is_string())
                || (from.is_binary() && to.is_binary())
        }
    }
}
