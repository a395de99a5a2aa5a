//! `INSERT` into a table with a `Null` or a UUID column, where DataFusion finds no cast for a value.
//!
//! It plans the statement with a row of nulls, which settles the target, the columns and their
//! defaults. The real rows are planned as a query, and take that row's place.

use std::mem::replace;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::{Column, DFSchema, ParamValues};
use datafusion::execution::SessionState;
use datafusion::logical_expr::binary::type_union_resolution;
use datafusion::logical_expr::{
    DmlStatement, Expr, ExprSchemable, LogicalPlan, Projection, Values, cast,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{self, SetExpr, TableObject};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::clause_value;
use super::edit::innermost;
use super::null_columns::{Given, holds, waits};
use super::parse::Parsed;
use super::reload::look_up;
use super::tokens::syntax_error;
use crate::engine::{self, UUID_BYTES};
use crate::error::{Error, ErrorKind, Result};
use crate::provider::LiveProvider;

pub struct Insert {
    /// With the row of nulls.
    outline: DmlStatement,
    /// Those of a plain `VALUES`, whose cells each go to their column by themselves.
    rows: Option<Vec<Vec<ast::Expr>>>,
    /// Only a ledger table's columns can take a type.
    is_ledger: bool,
}

impl Insert {
    /// Turns the statement into a query, unless DataFusion can plan it as it is.
    pub async fn take_from(state: &SessionState, parsed: &mut Parsed) -> Result<Option<Self>> {
        let Some(statement) = innermost(&mut parsed.statement) else {
            return Ok(None);
        };
        let ast::Statement::Insert(ast::Insert {
            table: TableObject::TableName(name),
            source: Some(source),
            columns,
            ..
        }) = statement
        else {
            return Ok(None);
        };
        let normalizes = state.config_options().sql_parser.enable_ident_normalization;
        let name = object_name_to_table_reference(name.clone(), normalizes)?;
        let Some(table) = look_up(state, name).await? else {
            return Ok(None);
        };
        let fields = table.schema().fields().clone();
        let lacks_casts = |field: &Field| holds(field.data_type(), |it| *it == UUID_BYTES);
        if !fields.iter().any(|field| waits(field) || lacks_casts(field)) {
            return Ok(None);
        }
        let width = if columns.is_empty() { fields.len() } else { columns.len() };
        let mut query = replace(source, nulls(width)?);
        let is_plain = query.with.is_none()
            && (query.order_by.is_none() && query.limit_clause.is_none())
            && (query.fetch.is_none() && query.pipe_operators.is_empty());
        let mut rows = None;
        if let (true, SetExpr::Values(list)) = (is_plain, &mut *query.body) {
            rows = Some(list.rows.drain(..).map(|row| row.content).collect());
            query = nulls(1)?;
        }
        let outline = Statement::Statement(replace(statement, ast::Statement::Query(query)).into());
        match state.statement_to_plan(outline).await? {
            LogicalPlan::Dml(outline) => {
                Ok(Some(Self { outline, rows, is_ledger: table.is::<LiveProvider>() }))
            }
            _ => Err(unexpected_plan()),
        }
    }

    /// The statement again, once its query is planned.
    pub fn finish(
        &self,
        state: &SessionState,
        query: LogicalPlan,
        params: Option<&ParamValues>,
    ) -> Result<LogicalPlan> {
        let LogicalPlan::Projection(outline) = &*self.outline.input else {
            return Err(unexpected_plan());
        };
        // For each column of the table, the query's column that goes into it.
        let source_of = |value: &Expr| match value.clone().unalias() {
            Expr::Column(column) => outline.input.schema().maybe_index_of_column(&column),
            _ => None,
        };
        let sources = Vec::from_iter(outline.expr.iter().map(source_of));
        let mut named = Vec::from_iter(sources.iter().zip(outline.schema.fields()));
        named.retain(|(source, _)| source.is_some());
        named.sort_by_key(|(source, _)| **source);
        let columns = named.into_iter().map(|(_, column)| Field::clone(column)).collect();
        let (rows, values) = match &self.rows {
            Some(rows) => self.listed(state, rows, columns, params)?,
            None => self.selected(state, query, columns)?,
        };
        let stored = (sources.iter().zip(&outline.expr).zip(outline.schema.fields())).map(
            |((source, default), column)| match source {
                Some(at) => values[*at].clone().alias(column.name()),
                None => default.clone(),
            },
        );
        let input = LogicalPlan::Projection(Projection::try_new(stored.collect(), rows.into())?);
        Ok(LogicalPlan::Dml(DmlStatement { input: input.into(), ..self.outline.clone() }))
    }

    /// The rows, and each column's value in them. As with DataFusion's own casts, the engine
    /// later refuses what they would cut.
    fn selected(
        &self,
        state: &SessionState,
        query: LogicalPlan,
        columns: Vec<Field>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        check_width(query.schema().fields().len(), &columns)?;
        let mut values = Vec::new();
        let given = Given::by(state, &query)?.into_iter().zip(query.schema().columns());
        for ((given, value), column) in given.zip(columns) {
            let column = if self.is_ledger { given.typed(&column)? } else { column };
            values.push(cast(value.into(), column.data_type().clone()));
        }
        Ok((query, values))
    }

    fn listed(
        &self,
        state: &SessionState,
        rows: &[Vec<ast::Expr>],
        mut columns: Vec<Field>,
        params: Option<&ParamValues>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let plan_row = |row: &Vec<ast::Expr>| {
            check_width(row.len(), &columns)?;
            row.iter().map(|cell| clause_value::plan(state, cell, params)).collect()
        };
        let mut values: Vec<Vec<Expr>> = rows.iter().map(plan_row).collect::<Result<_>>()?;
        for (at, column) in columns.iter_mut().enumerate() {
            if self.is_ledger && waits(column) {
                let cells = Vec::from_iter(values.iter().map(|row| &row[at]));
                *column = given_by(state, &cells, column)?.typed(column)?;
            }
            column.set_nullable(true);
            for row in &mut values {
                row[at] = cast(std::mem::take(&mut row[at]), column.data_type().clone());
            }
        }
        let names = columns.iter().map(|column| Column::from_name(column.name()).into()).collect();
        let schema = Arc::new(DFSchema::try_from(Schema::new(columns))?);
        Ok((LogicalPlan::Values(Values { schema, values }), names))
    }
}

fn given_by(state: &SessionState, cells: &[&Expr], column: &Field) -> Result<Given> {
    let (empty, mut fields, mut is_declared) = (DFSchema::empty(), Vec::new(), true);
    for &cell in cells {
        let typed = match cell {
            Expr::Literal(..) => cell.clone(),
            _ => engine::simplified(state, cell.clone(), &empty)?,
        };
        let field = typed.to_field(&empty)?.1;
        if !field.data_type().is_null() {
            is_declared &= matches!(cell, Expr::Cast(_));
            fields.push(field);
        }
    }
    let mut types = Vec::from_iter(fields.iter().map(|field| field.data_type().clone()));
    types.dedup();
    let first = fields.first().map_or(column, |first| first).clone();
    let common = match &types[..] {
        [] | [_] => first.data_type().clone(),
        _ => type_union_resolution(&types).ok_or_else(|| {
            let name = column.name();
            Error::bad_input(format!("column {name:?}: its first values have no type in common"))
        })?,
    };
    Ok(Given { field: first.with_data_type(common).into(), is_declared })
}

fn nulls(width: usize) -> Result<Box<ast::Query>> {
    let sql = format!("VALUES ({})", vec!["NULL"; width].join(","));
    let parser = Parser::new(&GenericDialect).try_with_sql(&sql);
    parser.and_then(|mut parser| parser.parse_query()).map_err(syntax_error)
}

fn check_width(given: usize, columns: &[Field]) -> Result<()> {
    let wanted = columns.len();
    match given == wanted {
        true => Ok(()),
        false => Err(Error::bad_input(format!("INSERT has {given} values for {wanted} columns"))),
    }
}

fn unexpected_plan() -> Error {
    Error::new(ErrorKind::Other, "DataFusion planned this INSERT in an unknown way")
}
