//! SQL text as tokens. Strings, comments and quoted names may hold any words, so
//! nothing in this crate looks for keywords in the text itself.

use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::dialect::{Dialect, dialect_from_str};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::error::{Error, Result};

pub fn dialect(state: &SessionState) -> Result<Box<dyn Dialect>> {
    let name = state.config_options().sql_parser.dialect;
    dialect_from_str(name)
        .ok_or_else(|| Error::bad_input(format!("the SQL dialect {name} is unknown")))
}

pub fn syntax_error(error: impl Into<ParserError>) -> Error {
    DataFusionError::from(error.into()).into()
}

pub fn tokenize(dialect: &dyn Dialect, sql: &str) -> Result<Vec<TokenWithSpan>> {
    Tokenizer::new(dialect, sql).tokenize_with_location().map_err(syntax_error)
}

/// The highest n of any `$n`.
pub fn highest_parameter(tokens: &[TokenWithSpan]) -> usize {
    let number = |token: &TokenWithSpan| match &token.token {
        Token::Placeholder(name) => name.strip_prefix('$')?.parse().ok(),
        _ => None,
    };
    tokens.iter().filter_map(number).max().unwrap_or(0)
}

/// The statements of a script, without those that are only space and comments.
pub fn split<'a>(state: &SessionState, script: &'a str) -> Result<Vec<&'a str>> {
    let mut characters = script.char_indices().peekable();
    let mut at = Location::new(1, 1);
    let mut offset_of = |wanted: Location| {
        while let Some((_, character)) = characters.next_if(|_| at < wanted) {
            at = match character {
                '\n' => Location::new(at.line + 1, 1),
                _ => Location::new(at.line, at.column + 1),
            };
        }
        characters.peek().map_or(script.len(), |&(offset, _)| offset)
    };
    let (mut statements, mut start) = (Vec::new(), None);
    for token in tokenize(&*dialect(state)?, script)? {
        match token.token {
            Token::Whitespace(_) => {}
            Token::SemiColon => statements
                .extend(start.take().map(|start| &script[start..offset_of(token.span.start)])),
            _ => start = start.or_else(|| Some(offset_of(token.span.start))),
        }
    }
    statements.extend(start.map(|start| &script[start..]));
    Ok(statements)
}
