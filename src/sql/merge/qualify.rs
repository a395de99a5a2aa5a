//! `NOT MATCHED BY SOURCE` is planned over the join, but a bare name there is the target's.

use std::ops::ControlFlow;

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, VisitMut, VisitorMut};
use ledgerlake_core::schema::TableSchema;

struct Qualifier<'a> {
    alias: &'a Ident,
    schema: &'a TableSchema,
    names: IdentNormalizer,
    /// A subquery has columns of its own.
    depth: usize,
}

/// Puts `alias` before the names of the table's columns.
pub fn qualify(expr: &mut Expr, alias: &Ident, schema: &TableSchema, normalizes: bool) {
    let names = IdentNormalizer::new(normalizes);
    _ = expr.visit(&mut Qualifier { alias, schema, names, depth: 0 });
}

impl VisitorMut for Qualifier<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (0, Expr::Identifier(name)) = (self.depth, &*expr)
            && self.schema.declared().index_of(&self.names.normalize(name.clone())).is_ok()
        {
            *expr = Expr::CompoundIdentifier(vec![self.alias.clone(), name.clone()]);
        }
        ControlFlow::Continue(())
    }
}
