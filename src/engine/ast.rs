//! Building pieces of a syntax tree.

use datafusion::sql::sqlparser::ast::{CastKind, DataType, Expr, Value};

pub fn taken(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub fn cast_to(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}
