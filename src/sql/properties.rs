//! Properties as SQL spells them.

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{CreateTableOptions, Expr, Ident, SqlOption, Value};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::syntax_error;
use crate::error::{Error, Result};

/// A name, with its new value or none.
pub type PropertyChange = (String, Option<String>);

fn property(option: SqlOption, names: &IdentNormalizer) -> Result<(String, String)> {
    let wrong = Error::bad_input(format!("{option} isn't a property; write name = 'value'"));
    let SqlOption::KeyValue { key, value: Expr::Value(value) } = option else {
        return Err(wrong);
    };
    let text = match value.value {
        plain @ (Value::Number(..) | Value::Boolean(_)) => plain.to_string(),
        other => other.into_string().ok_or(wrong)?,
    };
    Ok((names.normalize(key), text))
}

/// Those of a `CREATE TABLE`.
pub fn properties_of(
    options: CreateTableOptions,
    names: &IdentNormalizer,
) -> Result<Vec<(String, String)>> {
    use CreateTableOptions::{None, Options, Plain, TableProperties, With};
    match options {
        None => Ok(Vec::new()),
        With(all) | Options(all) | TableProperties(all) => {
            all.into_iter().map(|it| property(it, names)).collect()
        }
        plain @ Plain(_) => {
            Err(Error::bad_input(format!("{plain} isn't supported; write WITH (name = 'value')")))
        }
    }
}

/// What follows the table's name in an `ALTER TABLE`. `None`, with nothing consumed, if that isn't
/// about properties.
pub fn parse_changes(
    parser: &mut Parser<'_>,
    names: &IdentNormalizer,
) -> Result<Option<Vec<PropertyChange>>> {
    let Some(verb) = parser.parse_one_of_keywords(&[Keyword::SET, Keyword::RESET, Keyword::UNSET])
    else {
        return Ok(None);
    };
    let _ = parser.parse_keyword(Keyword::TBLPROPERTIES);
    parser.expect_token(&Token::LParen).map_err(syntax_error)?;
    let changes = if verb == Keyword::SET {
        let options =
            parser.parse_comma_separated(Parser::parse_sql_option).map_err(syntax_error)?;
        let set = |option| property(option, names).map(|(name, value)| (name, Some(value)));
        options.into_iter().map(set).collect::<Result<_>>()?
    } else {
        let gone: Vec<Ident> =
            parser.parse_comma_separated(Parser::parse_identifier).map_err(syntax_error)?;
        gone.into_iter().map(|name| (names.normalize(name), None)).collect()
    };
    parser.expect_token(&Token::RParen).map_err(syntax_error)?;
    Ok(Some(changes))
}
