//! The limit on how deep SQL may be, in a statement or a filter.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Result};

/// `a OR b OR c …` is as deep as it is long, and so is a run of `UNION`s or
/// joins. Past some depth, walking such a tree overflows the stack.
const MAX_CHAIN: usize = 2_000;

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

/// Refuses SQL whose syntax tree could be too deep, before it is built.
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
                "the SQL chains more than {MAX_CHAIN} operators, joins or set operations; \
                 use IN, VALUES or a table instead"
            )));
        }
    }
    Ok(())
}
