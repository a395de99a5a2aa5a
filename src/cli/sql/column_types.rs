//! Columns written as in SQL's `CREATE TABLE`.

use ledgerlake::arrow::datatypes::SchemaRef;
use ledgerlake::datafusion::error::DataFusionError;
use ledgerlake::datafusion::sql::parser::Statement;
use ledgerlake::datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use ledgerlake::datafusion::sql::sqlparser::ast::{self, ColumnOption, Ident};
use ledgerlake::datafusion::sql::sqlparser::dialect::GenericDialect;
use ledgerlake::datafusion::sql::sqlparser::parser::Parser;
use ledgerlake::datafusion::sql::sqlparser::tokenizer::Token;

use crate::failure::{Failure, Outcome};

pub async fn parse(text: &str, flag: &str) -> Outcome<SchemaRef> {
    let parsed = Parser::new(&GenericDialect).try_with_sql(text).and_then(|mut parser| {
        let columns = parser.parse_comma_separated(Parser::parse_column_def)?;
        parser.expect_token(&Token::EOF).map(|_| columns)
    });
    let columns = parsed
        .map_err(|error| DataFusionError::from(error).context(format!("{flag} can't be read")))?;
    for column in &columns {
        let unenforced = |option: &&ast::ColumnOptionDef| {
            !matches!(option.option, ColumnOption::Null | ColumnOption::NotNull)
        };
        if let Some(option) = column.options.iter().find(unenforced) {
            let name = &column.name;
            return Err(Failure::Other(format!(
                "column {name}: {option} isn't supported here; only NOT NULL is. A key is --primary-key COLUMNS, \
                 and a CHECK is --property constraint.NAME=CONDITION"
            )));
        }
    }
    let create = CreateTableBuilder::new(vec![Ident::new("t")].into()).columns(columns).build();
    let context = crate::sql::runner::context(None)?;
    ledgerlake::protect(&context);
    let mut state = context.state();
    // The same text type that a first append infers.
    state.config_mut().options_mut().sql_parser.map_string_types_to_utf8view = false;
    let plan = state.statement_to_plan(Statement::Statement(Box::new(create.into()))).await?;
    Ok(plan.schema().inner().clone())
}
