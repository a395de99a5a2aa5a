//! Plans `SELECT * FROM t` without a projection.
//!
//! DataFusion compares each column of a projection with all the others, which takes seconds for
//! 10,000. So it is given `SELECT NULL`, and that projection is then taken out.

use std::sync::Arc;

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Limit, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Expr, GroupByExpr, SelectItem, SetExpr, TableFactor, TableWithJoins, Value,
    WildcardAdditionalOptions,
};

/// Says whether it did. That is only if the rows pass nothing but `WHERE` and `LIMIT`.
pub fn replace_star(statement: &mut Statement) -> bool {
    let Statement::Statement(statement) = statement else { return false };
    let ast::Statement::Query(query) = &mut **statement else { return false };
    let SetExpr::Select(select) = &mut *query.body else { return false };
    let is_plain = select.projection
        == [SelectItem::Wildcard(WildcardAdditionalOptions::default())]
        && matches!(&select.from[..], [TableWithJoins { relation: TableFactor::Table { .. }, joins }] if joins.is_empty())
        && select.group_by == GroupByExpr::Expressions(Vec::new(), Vec::new())
        && select.having.is_none()
        && select.qualify.is_none()
        && select.distinct.is_none()
        && select.into.is_none()
        && select.distribute_by.is_empty()
        && query.order_by.is_none()
        && query.pipe_operators.is_empty();
    if is_plain {
        select.projection = vec![SelectItem::UnnamedExpr(Expr::value(Value::Null))];
    }
    is_plain
}

pub fn without_projection(plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Projection(null) => Ok(Arc::unwrap_or_clone(null.input)),
        LogicalPlan::Limit(limit) => {
            let input = without_projection(Arc::unwrap_or_clone(limit.input))?.into();
            Ok(LogicalPlan::Limit(Limit { input, ..limit }))
        }
        _ => internal_err!("a plain SELECT * has another plan than expected"),
    }
}
