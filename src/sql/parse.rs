//! Parses a statement, and hangs each version clause on its table.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{
    self, DescribeAlias, Expr, ObjectName, TableFactor, TableVersion, Value, Visit, VisitMut,
    Visitor, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Span;

use super::clause::{self, Clause, ClauseKind, misplaced};
use super::command::Command;
use super::functions::rewrite_call;
use super::read_files::FileContext;
use super::stars::expand_stars;
use super::tokens::{self, syntax_error};
use crate::engine::check_depth;
use crate::error::{Error, Result};

/// A statement in which a table that had the clause `clauses[n]` has the version `n`.
#[derive(Clone)]
pub struct Parsed {
    pub statement: Statement,
    pub clauses: Vec<Clause>,
    /// The highest n of any `$n`.
    pub parameters: usize,
    /// As it was given. For a prepared statement, that is its `PREPARE`.
    pub text: String,
    pub files: FileContext,
}

/// Who can plan a statement: this crate alone, or DataFusion with our help.
pub enum Kind {
    Command(Command),
    Statement(Box<Parsed>),
}

impl Parsed {
    pub fn read(state: &SessionState, sql: &str) -> Result<Kind> {
        Self::read_with(state, sql, |parser| Command::parse(state, parser))
    }

    /// Gives the version by which a table names the new clause.
    pub fn add_clause(&mut self, kind: ClauseKind) -> TableVersion {
        self.clauses.push(Clause { kind, span: Span::empty() });
        version_of(self.clauses.len() - 1)
    }

    pub fn reads_files(&self) -> bool {
        self.clauses.iter().any(|clause| matches!(clause.kind, ClauseKind::Files(_)))
    }

    /// The numbers of the clauses that its statement has.
    pub fn clauses_in_use(&self) -> HashSet<usize> {
        struct Versions(HashSet<usize>);
        impl Visitor for Versions {
            type Break = ();

            fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
                if let TableFactor::Table { version: Some(version), .. } = factor {
                    self.0.extend(clause_number(version));
                }
                ControlFlow::Continue(())
            }
        }
        let Statement::Statement(statement) = &self.statement else {
            return (0..self.clauses.len()).collect();
        };
        let mut versions = Versions(HashSet::new());
        let _ = Visit::visit(statement, &mut versions);
        versions.0
    }

    /// `ours` is asked first.
    pub fn read_with(
        state: &SessionState,
        sql: &str,
        ours: impl FnOnce(&mut Parser<'_>) -> Result<Option<Command>>,
    ) -> Result<Kind> {
        let dialect = tokens::dialect(state)?;
        let tokens = tokens::tokenize(&*dialect, sql)?;
        check_depth(&tokens)?;
        let parameters = tokens::highest_parameter(&tokens);
        let mut parser = Parser::new(&*dialect).with_tokens_with_locations(expand_stars(tokens));
        if let Some(command) = ours(&mut parser)? {
            return Ok(Kind::Command(command));
        }
        let (tokens, clauses) = clause::extract(parser)?;
        let parser = DFParserBuilder::new(tokens)
            .with_dialect(&*dialect)
            .with_recursion_limit(state.config_options().sql_parser.recursion_limit.get());
        let mut statements = parser.build()?.parse_statements().map_err(|error| {
            // The parser would name our marker, which the user never wrote.
            let message = error.to_string();
            let at_clause =
                |clause: &&Clause| message.contains(&format!("found: .{}\"", clause.span.start));
            clauses
                .iter()
                .find(at_clause)
                .map_or_else(|| error.into(), |clause| misplaced(clause.span))
        })?;
        let (Some(mut statement), None) = (statements.pop_front(), statements.front()) else {
            return Err(Error::bad_input("give exactly one SQL statement"));
        };
        let mut attacher = ClauseAttacher { hung: vec![false; clauses.len()], clauses };
        attacher.statement(&mut statement)?;
        let ClauseAttacher { clauses, hung } = attacher;
        match hung.iter().position(|hung| !hung) {
            Some(stray) => Err(misplaced(clauses[stray].span)),
            None => Ok(Kind::Statement(Box::new(Self {
                statement,
                clauses,
                parameters,
                text: sql.to_owned(),
                files: FileContext::default(),
            }))),
        }
    }
}

fn version_of(clause: usize) -> TableVersion {
    TableVersion::VersionAsOf(Expr::value(Value::Number(clause.to_string(), false)))
}

/// Which clause a version that [`Parsed`] put on a table stands for.
pub fn clause_number(version: &TableVersion) -> Option<usize> {
    match version {
        TableVersion::VersionAsOf(number) => number.to_string().parse().ok(),
        _ => None,
    }
}

struct ClauseAttacher {
    /// Those that left a marker, and after them those of function calls.
    clauses: Vec<Clause>,
    /// For each marker, whether its table was found.
    hung: Vec<bool>,
}

impl ClauseAttacher {
    fn before_table(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, version, with_hints, .. } = factor else {
            return Ok(());
        };
        // DataFusion would drop these, and read today's rows.
        let option = with_hints.iter().find(|hint| matches!(hint, Expr::BinaryOp { .. }));
        if let Some(foreign) = version
            .as_ref()
            .map(ToString::to_string)
            .or(option.map(|hint| format!("WITH ({hint})")))
        {
            return Err(Error::bad_input(format!(
                "{} isn't supported; to read the past, write AS OF EVENT n",
                foreign.trim()
            )));
        }
        let number = if let Some(number) = self.marker(name) {
            name.0.pop();
            self.hung[number] = true;
            number
        } else if let Some(clause) = rewrite_call(factor)? {
            self.clauses.push(clause);
            self.clauses.len() - 1
        } else {
            return Ok(());
        };
        if let TableFactor::Table { version, .. } = factor {
            *version = Some(version_of(number));
        }
        Ok(())
    }

    fn statement(&mut self, statement: &mut Statement) -> Result<()> {
        let flow = match statement {
            Statement::Statement(statement) => VisitMut::visit(statement, self),
            Statement::Explain(explain) => return self.statement(&mut explain.statement),
            Statement::CopyTo(copy) => {
                if let CopyToSource::Relation(name) = &copy.source
                    && self.marker(name).is_some()
                {
                    copy.source = CopyToSource::Query(select_all(name)?);
                }
                match &mut copy.source {
                    CopyToSource::Query(query) => VisitMut::visit(query, self),
                    CopyToSource::Relation(_) => return Ok(()),
                }
            }
            Statement::CreateExternalTable(_) | Statement::Reset(_) => return Ok(()),
        };
        flow.break_value().map_or(Ok(()), Err)
    }

    /// The number of the clause whose marker ends `name`.
    fn marker(&self, name: &ObjectName) -> Option<usize> {
        let span = name.0.last()?.as_ident()?.span;
        self.clauses[..self.hung.len()].binary_search_by_key(&span, |clause| clause.span).ok()
    }

    /// The past can't be changed, and DataFusion would change the present instead.
    fn refuse_target(&self, target: &TableFactor) -> Result<()> {
        match target {
            TableFactor::Table { name, args: Some(_), .. } => {
                Err(Error::bad_input(format!("{name}(…) can't be written to")))
            }
            TableFactor::Table { name, .. } => {
                self.marker(name).map_or(Ok(()), |n| Err(misplaced(self.clauses[n].span)))
            }
            _ => Ok(()),
        }
    }

    fn before_statement(&self, statement: &mut ast::Statement) -> Result<()> {
        match statement {
            ast::Statement::Update(update) => self.refuse_target(&update.table.relation),
            ast::Statement::Merge(merge) => self.refuse_target(&merge.table),
            ast::Statement::Delete(delete) => {
                let (ast::FromTable::WithFromKeyword(targets)
                | ast::FromTable::WithoutKeyword(targets)) = &delete.from;
                targets.iter().try_for_each(|target| self.refuse_target(&target.relation))
            }
            ast::Statement::ExplainTable { table_name, describe_alias, .. }
                if *describe_alias != DescribeAlias::Explain
                    && self.marker(table_name).is_some() =>
            {
                *statement = ast::Statement::Explain {
                    describe_alias: DescribeAlias::Describe,
                    statement: Box::new(ast::Statement::Query(select_all(table_name)?)),
                    analyze: false,
                    verbose: false,
                    query_plan: false,
                    estimate: false,
                    format: None,
                    options: None,
                };
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl VisitorMut for ClauseAttacher {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<Error> {
        self.before_statement(statement).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.before_table(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

/// `SELECT * FROM table`, for statements that take a bare name or a query.
pub fn select_all(table: &ObjectName) -> Result<Box<ast::Query>> {
    let parser = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t");
    let mut query = parser.and_then(|mut parser| parser.parse_query()).map_err(syntax_error)?;
    if let ast::SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Table { name, .. } = &mut select.from[0].relation
    {
        name.clone_from(table);
    }
    Ok(query)
}
