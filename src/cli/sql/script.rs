//! What can be told of SQL text from its words alone.

use ledgerlake::datafusion::sql::sqlparser::dialect::GenericDialect;
use ledgerlake::datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

/// Without white space and comments. None at all if a quote is open.
fn tokens(script: &str) -> Vec<Token> {
    let mut tokens = Tokenizer::new(&GenericDialect, script).tokenize().unwrap_or_default();
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    tokens
}

fn has_word(script: &str, any: &[&str]) -> bool {
    let is_one = |word: &str| any.iter().any(|one| one.eq_ignore_ascii_case(word));
    tokens(script).iter().any(|token| matches!(token, Token::Word(word) if is_one(&word.value)))
}

/// A semicolon in a comment, or in a string that is still open, ends nothing.
pub fn is_complete(script: &str) -> bool {
    tokens(script).last() == Some(&Token::SemiColon)
}

/// A cloud's credentials are given as `OPTIONS`.
pub fn may_hold_secret(script: &str) -> bool {
    has_word(script, &["options"])
}

const KEYED: [&str; 8] =
    ["insert", "replace", "merge", "delete", "update", "truncate", "alter", "execute"];

pub fn may_write(script: &str) -> bool {
    has_word(script, &KEYED) || has_word(script, &["create", "into", "commit"])
}

pub fn takes_key(statement: &str) -> bool {
    tokens(statement).first().is_some_and(|first| has_word(&first.to_string(), &KEYED))
}
