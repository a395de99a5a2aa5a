//! `SELECT id, NULL, NULL` is refused because two values have one name. That is so even where the
//! names don't count: in an `INSERT`, and on the right of a `UNION`.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Select, SelectItem, SetExpr, SetQuantifier, Statement,
};

use crate::engine::ast::taken;

pub fn mend_insert(statement: &mut Statement) {
    if let Statement::Insert(insert) = statement
        && let Some(source) = &mut insert.source
    {
        first_select(&mut source.body).into_iter().for_each(name_apart);
    }
}

pub fn mend_set_operations(body: &mut SetExpr) {
    let mut open = vec![body];
    while let Some(term) = open.pop() {
        if let SetExpr::SetOperation { left, right, set_quantifier, .. } = term {
            if goes_by_position(set_quantifier) {
                first_select(right).into_iter().for_each(name_apart);
            }
            open.extend([&mut **left, right]);
        }
    }
}

fn goes_by_position(quantifier: &SetQuantifier) -> bool {
    matches!(quantifier, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None)
}

/// The one that names the columns, unless they are matched by those names.
fn first_select(mut term: &mut SetExpr) -> Option<&mut Select> {
    loop {
        term = match term {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(query) => &mut query.body,
            SetExpr::SetOperation { left, set_quantifier, .. }
                if goes_by_position(set_quantifier) =>
            {
                left
            }
            _ => return None,
        };
    }
}

/// The first of each name keeps it, since `ORDER BY` may use it.
fn name_apart(select: &mut Select) {
    let has_all = select.projection.iter().any(|item| item.to_string() == "*");
    let mut names = HashSet::new();
    for (at, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(expr) = item
            && (has_all || !names.insert(rough_name(expr)))
        {
            let alias = Ident::new(format!("ledgerlake_value_{at}"));
            *item = SelectItem::ExprWithAlias { expr: taken(expr), alias };
        }
    }
}

/// Near enough to the name that DataFusion would give it.
fn rough_name(expr: &Expr) -> String {
    let of_column = |name: &Ident| match name.quote_style {
        Some(_) => name.value.clone(),
        None => name.value.to_lowercase(),
    };
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => rough_name(expr),
        Expr::Identifier(name) => of_column(name),
        Expr::CompoundIdentifier(path) => path.last().map(of_column).unwrap_or_default(),
        _ => expr.to_string().to_lowercase(),
    }
}
