//! `INSERT … SELECT id, NULL, NULL` is refused because two values have one name, though an
//! `INSERT` goes by position.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{Expr, Ident, SelectItem, SetExpr, Statement};

use crate::engine::ast::taken;

pub fn name_apart(statement: &mut Statement) {
    if let Statement::Insert(insert) = statement
        && let Some(source) = &mut insert.source
    {
        name_repeats(&mut source.body);
    }
}

/// The first of each kind keeps its name, which `ORDER BY` may use. DataFusion itself names the
/// values on the right of a set operation.
fn name_repeats(term: &mut SetExpr) {
    let select = match term {
        SetExpr::Select(select) => select,
        SetExpr::Query(query) => return name_repeats(&mut query.body),
        SetExpr::SetOperation { left, .. } => return name_repeats(left),
        _ => return,
    };
    let mut names = HashSet::new();
    for (at, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(expr) = item
            && !names.insert(rough_name(expr))
        {
            let alias = Ident::new(format!("ledgerlake_value_{at}"));
            *item = SelectItem::ExprWithAlias { expr: taken(expr), alias };
        }
    }
}

/// Casts, brackets and the case of keywords make no difference to a name.
fn rough_name(expr: &Expr) -> String {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => rough_name(expr),
        _ => expr.to_string().to_lowercase(),
    }
}
