//! SQL text as tokens. Strings, comments and quoted names may hold any words, so
//! nothing in this crate looks for keywords in the text itself.

use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::dialect::{Dialect, dialect_from_str};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::error::{Error, Result};

/// `a OR b OR c …` is as deep as it is long, and so is a run of `UNION`s or
/// joins. Past some depth, walking such a tree overflows the stack.
const MAX_CHAIN: usize = 2_000;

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

/// The links counted inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// In the expression at hand, which a comma ends.
    operators: usize,
    relations: usize,
    /// The deepest bracket closed in the expression at hand, and in any.
    inner: usize,
    deepest: usize,
    in_from: bool,
}

impl Level {
    fn end_expression(&mut self) {
        self.deepest = self.deepest.max(self.operators + self.inner);
        (self.operators, self.inner) = (0, 0);
    }

    fn depth(&self) -> usize {
        self.relations + self.deepest.max(self.operators + self.inner)
    }
}

/// Refuses a statement whose syntax tree could be too deep, before it is built.
pub fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword as K;
    let (mut outer, mut level) = (Vec::<Level>::new(), Level::default());
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push(std::mem::take(&mut level))
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let depth = level.depth() + 1;
                level = outer.pop().unwrap_or_default();
                level.inner = level.inner.max(depth);
                level.operators += usize::from(token.token == Token::RBracket);
            }
            Token::Comma => {
                level.relations += usize::from(level.in_from);
                level.end_expression();
            }
            Token::Word(word) => match word.keyword {
                K::UNION | K::EXCEPT | K::INTERSECT | K::MINUS | K::JOIN => level.relations += 1,
                K::SELECT | K::FROM | K::WHERE | K::BY | K::ON | K::WHEN | K::THEN => {
                    level.in_from =
                        word.keyword == K::FROM || (level.in_from && word.keyword == K::ON);
                    level.end_expression();
                }
                K::AND
                | K::OR
                | K::XOR
                | K::IS
                | K::IN
                | K::LIKE
                | K::ILIKE
                | K::RLIKE
                | K::REGEXP
                | K::SIMILAR
                | K::BETWEEN
                | K::AT
                | K::COLLATE
                | K::DIV
                | K::OPERATOR
                | K::NOTNULL => level.operators += 1,
                _ => {}
            },
            Token::Whitespace(_)
            | Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::Placeholder(_)
            | Token::Period => {}
            _ => level.operators += 1,
        }
        if level.depth() + outer.len() > MAX_CHAIN {
            return Err(Error::bad_input(format!(
                "the statement chains more than {MAX_CHAIN} operators, joins or set operations; \
                 use IN, VALUES or a table instead"
            )));
        }
    }
    Ok(())
}
