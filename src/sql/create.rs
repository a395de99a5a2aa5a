//! `CREATE TABLE`, `SELECT … INTO` and `DROP TABLE`.
//!
//! DataFusion keeps every new table in memory. Here only one that says `TEMPORARY` is kept there.
//! Any other is a ledger table in a catalog, or is refused.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ParamValues;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{
    self, CreateTable, ObjectType, SelectInto, SetExpr, Visit, Visitor,
};

use super::Query;
use super::clause_value::with_plain_text;
use super::constraints::take_constraints;
use super::parse::Parsed;
use super::properties::properties_of;
use super::reload::look_up;
use super::session::SqlSession;
use super::transaction::OpenTransaction;
use super::write::shape_of;
use crate::engine;
use crate::error::{Error, Result};
use crate::ops::append::append;
use crate::ops::{Replaced, Rows};
use crate::provider::{Catalog, PROPERTY, SessionOptions, TableFactory, directory_of};
use crate::table::TableBuilder;
use ledgerlake_core::event::Properties;

/// The definition of the lasting table that the statement makes, if it does, and its constraints.
/// Any other statement is left ready for DataFusion.
pub fn lasting_table(
    state: &SessionState,
    statement: &mut Statement,
) -> Result<Option<(CreateTable, Properties)>> {
    let names = IdentNormalizer::new(state.config_options().sql_parser.enable_ident_normalization);
    if let Statement::CreateExternalTable(create) = statement
        && create.file_type.eq_ignore_ascii_case(TableFactory::FILE_TYPE)
    {
        let constraints =
            take_constraints(&mut create.columns, &mut create.constraints, true, &names)?;
        let option =
            |(name, value)| (format!("{PROPERTY}{name}"), ast::Value::SingleQuotedString(value));
        create.options.extend(constraints.into_iter().map(option));
    }
    let Statement::Statement(statement) = statement else {
        return Ok(None);
    };
    if let ast::Statement::Query(query) = &mut **statement
        && let Some(SelectInto { temporary, name, .. }) = take_into(&mut query.body)
    {
        let create = CreateTableBuilder::new(name).temporary(temporary).query(Some(query.clone()));
        **statement = create.build().into();
    }
    if statement.visit(&mut FindInto).is_break() {
        return Err(Error::bad_input("INTO belongs in the first SELECT of a statement of its own"));
    }
    let ast::Statement::CreateTable(create) = &mut **statement else {
        return Ok(None);
    };
    let is_temporary = std::mem::take(&mut create.temporary);
    let constraints =
        take_constraints(&mut create.columns, &mut create.constraints, is_temporary, &names)?;
    if is_temporary && !constraints.is_empty() {
        return Err(Error::bad_input(
            "a temporary table can't have a PRIMARY KEY or a CHECK; only NOT NULL",
        ));
    }
    Ok((!is_temporary).then(|| (create.clone(), constraints)))
}

fn take_into(body: &mut SetExpr) -> Option<SelectInto> {
    match body {
        SetExpr::Select(select) => select.into.take(),
        SetExpr::Query(query) => take_into(&mut query.body),
        SetExpr::SetOperation { left, .. } => take_into(left),
        _ => None,
    }
}

/// Anywhere else, DataFusion passes over `INTO` without a word.
struct FindInto;

impl Visitor for FindInto {
    type Break = ();

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        if select.into.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// DataFusion would say that the table doesn't exist, or with `IF EXISTS` that it is dropped.
pub async fn check_drop(state: &SessionState, statement: &Statement) -> Result<()> {
    let Statement::Statement(statement) = statement else {
        return Ok(());
    };
    let ast::Statement::Drop { object_type: ObjectType::Table, names, .. } = &**statement else {
        return Ok(());
    };
    let normalizes = state.config_options().sql_parser.enable_ident_normalization;
    for name in names {
        let name = object_name_to_table_reference(name.clone(), normalizes)?;
        if let Ok(schema) = state.schema_for_ref(name.clone())
            && let Some(catalog) = schema.downcast_ref::<Catalog>()
        {
            // That finds a table which is newer than the listing.
            look_up(state, name.clone()).await?;
            catalog.check_drop(name.table())?;
        }
    }
    Ok(())
}

impl SqlSession {
    /// `parsed` is the statement that `create` came from.
    pub(super) async fn create(
        &self,
        state: SessionState,
        (mut create, constraints): (CreateTable, Properties),
        parsed: Parsed,
        params: Option<ParamValues>,
    ) -> Result<Query> {
        OpenTransaction::of(&state).map_or(Ok(()), |open| open.check_write(None))?;
        let (query, statement) = (create.query.take(), shape_of(&state, &parsed.text)?);
        let names =
            IdentNormalizer::new(state.config_options().sql_parser.enable_ident_normalization);
        let mut properties = properties_of(std::mem::take(&mut create.table_options), &names)?;
        properties.extend(constraints);
        let definition = Statement::Statement(Box::new(create.into()));
        let plan = with_plain_text(&state).statement_to_plan(definition).await?;
        self.allowed.verify_plan(&plan)?;
        let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) = plan else {
            return Err(Error::bad_input("that form of CREATE TABLE isn't supported"));
        };
        let (name, columns) = (table.name, table.input.schema().inner().clone());
        let exists = look_up(&state, name.clone()).await?.is_some();
        if exists && table.if_not_exists {
            return Query::without_rows(state);
        }
        let schema = state.schema_for_ref(name.clone())?;
        let directory = directory_of(&*schema).ok_or_else(|| {
            Error::bad_input(format!(
                "there is no catalog to keep {name} in; the default schema gets one from --catalog DIR \
                 (catalog= in Python, with_catalog in Rust), or write CREATE TEMPORARY TABLE for a table that \
                 ends with the session"
            ))
        })?;
        if exists {
            let advice = "; OR REPLACE would end its history, so use INSERT OVERWRITE";
            let advice = if table.or_replace { advice } else { "" };
            return Err(Error::bad_input(format!("the table {name} already exists{advice}")));
        }
        let (session_options, runtime) =
            (SessionOptions::of(state.config_options()), state.runtime_env().clone());
        let noted = |table: TableBuilder| -> Result<_> {
            let table = properties
                .iter()
                .try_fold(table, |to, (name, value)| to.setting_or_property(name, value))?;
            table.with_info(|info| {
                info.statement = Some(statement.clone());
                session_options.note(info)
            })
        };
        let Some(query) = query else {
            let make = async |table| noted(table)?.create(&columns).await.map(drop);
            directory.create(name.table(), make).await?;
            return Query::without_rows(state);
        };
        let statement = Statement::Statement(Box::new(ast::Statement::Query(query)));
        let (text, parsed) = (parsed.text.clone(), Parsed { statement, ..parsed });
        let query = self.plan_afresh(state, parsed, params, &text).await?;
        if query.writes() {
            return Err(Error::bad_input("CREATE TABLE … AS takes a query that only reads"));
        }
        let (columns, rows) = fitted(query.dataframe(), columns)?;
        let make = async |table| {
            let table = noted(table)?.open_or_new().await?.context.in_runtime(runtime);
            if table.head().is_ok() {
                return Err(Error::conflict("another writer made the table meanwhile"));
            }
            // Unlike an append, an overwrite never joins a table that it hasn't seen.
            let rows = Rows::from_stream(columns, rows.execute_stream().await?);
            append(&table, rows.replacing(Some(Replaced::All))).await.map(drop)
        };
        directory.create(name.table(), make).await?;
        query.finished()
    }
}

/// The new table's columns, and the query with their names and types. Where none are `declared`
/// they are the query's, and may all hold nulls.
fn fitted(query: DataFrame, declared: SchemaRef) -> Result<(SchemaRef, DataFrame)> {
    let (state, plan) = query.into_parts();
    let plan = engine::analyzed(&state, plan)?;
    let given = plan.schema();
    let column_for = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8View => Field::new(field.name(), DataType::Utf8, true),
        _ if engine::is_uuid(field) => Field::clone(field).with_nullable(true),
        other => Field::new(field.name(), other.clone(), true),
    };
    let columns = match (declared.fields().len(), given.fields().len()) {
        (0, _) => Arc::new(Schema::new(Vec::from_iter(given.fields().iter().map(column_for)))),
        (wanted, found) if wanted == found => declared,
        (wanted, found) => {
            let problem = format!("the table has {wanted} columns, but its query gives {found}");
            return Err(Error::bad_input(problem));
        }
    };
    let mut values = Vec::new();
    for (value, column) in given.columns().into_iter().map(Expr::Column).zip(columns.fields()) {
        values.push(engine::assigned_from(value, &plan, column)?.alias(column.name()));
    }
    Ok((columns, DataFrame::new(state, LogicalPlanBuilder::from(plan).project(values)?.build()?)))
}
