//! The version clause alone, for an engine that plans statements itself.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use datafusion::common::{ParamValues, TableReference};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{
    self, Ident, ObjectNamePart, TableAlias, TableFactor, VisitMut, VisitorMut,
};

use super::clause::{Clause, ClauseKind, misplaced};
use super::clause_value;
use super::parse::{Kind, Parsed, clause_number};
use crate::error::{Error, Result};
use crate::log::Point;
use crate::provider::versioned_name;

/// A statement without version clauses, for an engine with its own SQL front end.
///
/// `trades AS OF EVENT 3` has become `"trades@3" AS trades`. A schema with
/// [`VersionedNames`](crate::VersionedNames) knows such names. Or else give your planner each of
/// [`points`](Self::points) yourself. A name that you miss is an unknown table, never today's rows.
///
/// ```
/// use ledgerlake::datafusion::prelude::SessionContext;
/// use ledgerlake::{Point, Rewritten};
///
/// let state = SessionContext::new().state();
/// let rewritten = Rewritten::new(&state, "SELECT qty FROM trades AS OF EVENT 1 + 2", None)?;
/// assert_eq!(rewritten.statement.to_string(), r#"SELECT qty FROM "trades@3" AS trades"#);
///
/// let asked = &rewritten.points[0];
/// assert_eq!((asked.table.table(), &asked.point), ("trades", &Point::Event(3)));
/// # Ok::<(), ledgerlake::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewritten {
    /// What DataFusion's planner takes. Plan it as it is, without turning it into text.
    pub statement: Statement,
    /// Each distinct name that was put in.
    pub points: Vec<NamedPoint>,
}

/// A versioned name in a [`Rewritten`] statement.
///
/// [`Rewritten`] has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedPoint {
    /// The name as the planner will ask for it.
    pub name: TableReference,
    /// The table that the clause followed.
    pub table: TableReference,
    /// What the clause asked for.
    pub point: Point,
}

impl Rewritten {
    /// Parses one statement in the session's dialect, and works out each clause's value with the
    /// session's functions and with `params`. It looks up no table, and does no I/O.
    pub fn new(state: &SessionState, sql: &str, params: Option<ParamValues>) -> Result<Self> {
        let Kind::Statement(parsed) = Parsed::read_with(state, sql, |_| Ok(None))? else {
            return Err(Error::bad_input("that statement needs a SqlSession"));
        };
        let Parsed { mut statement, clauses, .. } = *parsed;
        let params = params.as_ref();
        let mut renamer =
            Renamer { state, params, clauses: &clauses, scopes: Vec::new(), points: Vec::new() };
        renamer.statement(&mut statement).break_value().map_or(Ok(()), Err)?;
        crate::engine::mend_statement(state, &mut statement)?;
        Ok(Self { points: renamer.points, statement })
    }
}

/// The CTEs of one query.
struct Scope {
    visible: Vec<String>,
    /// A query's CTEs are visited first and in order, and each is in sight after its own body.
    coming: VecDeque<String>,
}

struct Renamer<'a> {
    state: &'a SessionState,
    params: Option<&'a ParamValues>,
    clauses: &'a [Clause],
    scopes: Vec<Scope>,
    points: Vec<NamedPoint>,
}

impl Renamer<'_> {
    fn statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        match statement {
            Statement::Statement(statement) => statement.visit(self),
            Statement::Explain(explain) => self.statement(&mut explain.statement),
            Statement::CopyTo(copy) => match &mut copy.source {
                CopyToSource::Query(query) => query.visit(self),
                CopyToSource::Relation(_) => ControlFlow::Continue(()),
            },
            Statement::CreateExternalTable(_) | Statement::Reset(_) => ControlFlow::Continue(()),
        }
    }

    fn normalizes(&self) -> bool {
        self.state.config_options().sql_parser.enable_ident_normalization
    }

    fn is_cte(&self, name: &TableReference) -> bool {
        let mut ctes = self.scopes.iter().flat_map(|scope| &scope.visible);
        name.schema().is_none() && ctes.any(|cte| cte == name.table())
    }

    fn rename(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, version, args, .. } = factor else {
            return Ok(());
        };
        let Some(clause) =
            version.take().and_then(|given| self.clauses.get(clause_number(&given)?))
        else {
            return Ok(());
        };
        let ClauseKind::Rows(by, value) = &clause.kind else {
            return Err(Error::bad_input("the ledger_ functions need a SqlSession"));
        };
        let table = object_name_to_table_reference(name.clone(), self.normalizes())?;
        if self.is_cte(&table) {
            return Err(Error::bad_input(format!(
                "{table} has no history to read: it is a CTE; ask the table inside it"
            )));
        }
        let (Some(ObjectNamePart::Identifier(last)), None) = (name.0.last_mut(), args) else {
            return Err(misplaced(clause.span));
        };
        let point = clause_value::point(self.state, *by, value, self.params);
        let (point, _) = point.map_err(|error| clause.blame(error))?;
        let versioned = Ident::with_quote('"', versioned_name(table.table(), &point));
        let bare = std::mem::replace(last, versioned);
        alias.get_or_insert(TableAlias {
            explicit: true,
            name: bare,
            columns: Vec::new(),
            at: None,
        });
        let name = object_name_to_table_reference(name.clone(), self.normalizes())?;
        let named = NamedPoint { name, table, point };
        let known = self.points.iter().find(|known| known.name == named.name);
        if self.is_cte(&named.name) || known.is_some_and(|known| *known != named) {
            return Err(Error::bad_input(format!("{} would name two things", named.name)));
        }
        if known.is_none() {
            self.points.push(named);
        }
        Ok(())
    }
}

impl VisitorMut for Renamer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        let normalizer = IdentNormalizer::new(self.normalizes());
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let coming: VecDeque<_> =
            ctes.map(|cte| normalizer.normalize(cte.alias.name.clone())).collect();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        let visible = if is_recursive { coming.clone().into() } else { Vec::new() };
        self.scopes.push(Scope { visible, coming });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(Scope { visible, coming }) = self.scopes.last_mut() {
            visible.extend(coming.pop_front());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.rename(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}
