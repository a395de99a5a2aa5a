//! `ALTER TABLE` and `REFRESH TABLE`, which DataFusion can't plan.
//!
//! They are parsed here too, since its parser takes no dotted path for a column.

use arrow::datatypes::FieldRef;
use datafusion::common::{DFSchema, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use ledgerlake_core::schema::SchemaChange;

use super::clause_value::with_plain_text;
use super::constraints::ConstraintChange;
use super::properties::{PropertyChange, parse_changes};
use super::reload::look_up;
use super::tokens::syntax_error;
use super::write::{digest, writing};
use crate::context::TableContext;
use crate::engine::cast_to;
use crate::error::{Error, ErrorKind, Result};
use crate::ops::alter::{alter, changes_nothing};
use crate::ops::properties::{change_properties, set_properties};
use crate::provider::{LiveProvider, SessionOptions};

pub struct Command {
    table: TableReference,
    /// `None` for a refresh.
    changes: Option<Changes>,
}

enum Changes {
    Columns(Vec<SchemaChange>),
    Properties(Vec<PropertyChange>),
    Constraints(Vec<ConstraintChange>),
}

impl Command {
    /// `None`, with nothing consumed, if the statement is of another kind.
    pub fn parse(state: &SessionState, parser: &mut Parser<'_>) -> Result<Option<Self>> {
        let alters = parser.parse_keywords(&[Keyword::ALTER, Keyword::TABLE]);
        if !alters && !parser.parse_keywords(&[Keyword::REFRESH, Keyword::TABLE]) {
            return Ok(None);
        }
        let normalizes = state.config_options().sql_parser.enable_ident_normalization;
        let table = object_name_to_table_reference(
            parser.parse_object_name(true).map_err(syntax_error)?,
            normalizes,
        )?;
        let mut reader = ChangeReader { state, parser, names: IdentNormalizer::new(normalizes) };
        let changes = alters.then(|| reader.changes()).transpose()?;
        while parser.consume_token(&Token::SemiColon) {}
        parser.expect_token(&Token::EOF).map_err(syntax_error)?;
        Ok(Some(Self { table, changes }))
    }

    /// `allowed` says whether the session may change tables.
    pub async fn run(self, state: &SessionState, allowed: Result<()>, sql: &str) -> Result<()> {
        let name = self.table;
        let provider = look_up(state, name.clone()).await?;
        let provider = provider.ok_or_else(|| {
            Error::new(ErrorKind::NoSuchTable, format!("table '{name}' not found"))
        })?;
        let live = provider.downcast_ref::<LiveProvider>();
        let live_table = live
            .ok_or_else(|| {
                Error::bad_input(format!("{name} isn't a ledger table, or is fixed at one point"))
            })?
            .live_table();
        let Some(changes) = self.changes else {
            return live_table.table.reload().await;
        };
        allowed?;
        live_table.reload_if_asked().await?;
        let run = |table: TableContext| async move {
            let table = table.in_runtime(state.runtime_env().clone());
            let changes = match changes {
                Changes::Columns(changes) => changes,
                Changes::Properties(changes) => return set_properties(&table, changes).await,
                Changes::Constraints(changes) => {
                    let change = |all: &mut _| changes.into_iter().try_for_each(|it| it.apply(all));
                    return change_properties(&table, change).await;
                }
            };
            // A script that says IF NOT EXISTS on each run must not get in other writers' way.
            if changes_nothing(&table, &changes).await? {
                return Ok(None);
            }
            alter(&table, &changes, Some(state.clone())).await.map(Some)
        };
        let session_options = SessionOptions::of(state.config_options());
        session_options
            .run(&writing(state, &live_table.table.context, sql)?, Some(digest(sql, None)?), run)
            .await
            .map(drop)
    }
}

struct ChangeReader<'a, 'b> {
    state: &'a SessionState,
    parser: &'a mut Parser<'b>,
    names: IdentNormalizer,
}

impl ChangeReader<'_, '_> {
    fn changes(&mut self) -> Result<Changes> {
        if let Some(changes) = parse_changes(self.parser, &self.names)? {
            return Ok(Changes::Properties(changes));
        }
        let (mut columns, mut constraints) = (Vec::new(), Vec::new());
        loop {
            match ConstraintChange::parse(self.parser, &self.names)? {
                Some(change) => constraints.push(change),
                None => columns.push(self.change()?),
            }
            if !self.parser.consume_token(&Token::Comma) {
                break;
            }
        }
        match (columns.is_empty(), constraints.is_empty()) {
            (_, true) => Ok(Changes::Columns(columns)),
            (true, _) => Ok(Changes::Constraints(constraints)),
            _ => Err(Error::bad_input(
                "change columns and constraints in two statements; between BEGIN and COMMIT they are one event",
            )),
        }
    }

    fn change(&mut self) -> Result<SchemaChange> {
        use Keyword::*;
        let verb = self
            .parser
            .expect_one_of_keywords(&[ADD, DROP, RENAME, ALTER])
            .map_err(syntax_error)?;
        let _ = self.parser.parse_keyword(COLUMN);
        let optional = match verb {
            ADD => self.parser.parse_keywords(&[IF, NOT, EXISTS]),
            DROP => self.parser.parse_keywords(&[IF, EXISTS]),
            _ => false,
        };
        let mut path = vec![self.name()?];
        while self.parser.consume_token(&Token::Period) {
            path.push(self.name()?);
        }
        let change = match verb {
            ADD => {
                let written = self.parser.parse_data_type().map_err(syntax_error)?;
                let field = self.field(written)?;
                if !self.parser.parse_keyword(NULL)
                    && self.parser.parse_one_of_keywords(&[NOT, DEFAULT]).is_some()
                {
                    return Err(Error::bad_input(
                        "a new column is null in earlier rows, so it can't be NOT NULL or have a DEFAULT",
                    ));
                }
                SchemaChange::add(path, field.data_type().clone()).with_metadata_of(&field)
            }
            DROP => SchemaChange::drop(path),
            RENAME => {
                self.parser.expect_keyword(TO).map_err(syntax_error)?;
                SchemaChange::rename(path, self.name()?)
            }
            _ if self.parser.parse_keywords(&[DROP, NOT, NULL]) => {
                SchemaChange::make_nullable(path)
            }
            _ if self.parser.parse_keyword(TYPE)
                || self.parser.parse_keywords(&[SET, DATA, TYPE]) =>
            {
                self.new_type(path)?
            }
            _ if self.parser.parse_keywords(&[SET, NOT, NULL]) => SchemaChange::set_not_null(path),
            _ => {
                return self
                    .parser
                    .expected("TYPE, SET NOT NULL or DROP NOT NULL", self.parser.peek_token())
                    .map_err(syntax_error);
            }
        };
        Ok(change.optional(optional))
    }

    fn name(&mut self) -> Result<String> {
        let name: Ident = self.parser.parse_identifier().map_err(syntax_error)?;
        Ok(self.names.normalize(name))
    }

    fn new_type(&mut self, path: Vec<String>) -> Result<SchemaChange> {
        let written = self.parser.parse_data_type().map_err(syntax_error)?;
        let field = self.field(written)?;
        let to = field.data_type().clone();
        let change = if self.parser.parse_keyword(Keyword::USING) {
            let using = self.parser.parse_expr().map_err(syntax_error)?;
            SchemaChange::set_type_using(path, to, using.to_string())
        } else {
            SchemaChange::set_type(path, to)
        };
        Ok(change.with_metadata_of(&field))
    }

    /// A SQL type means what it would mean in a cast.
    fn field(&self, written: ast::DataType) -> Result<FieldRef> {
        let cast = cast_to(ast::Expr::value(ast::Value::Null), written);
        let (cast, schema) = (ast::ExprWithAlias { expr: cast, alias: None }, DFSchema::empty());
        let cast = with_plain_text(self.state).create_logical_expr_from_sql_expr(cast, &schema)?;
        Ok(cast.to_field(&schema)?.1)
    }
}
