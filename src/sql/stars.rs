//! `SET *` and `INSERT *` in a `MERGE`, which the parser doesn't know. They become a column that no text can name.

use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

/// Turns them into `SET "*" = NULL` and `INSERT ("*") VALUES (NULL)`.
pub fn expand_stars(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{INSERT, NoKeyword, SET, THEN, UPDATE};
    let (mut expanded, mut before) = (Vec::with_capacity(tokens.len()), [NoKeyword; 3]);
    let (star, null) = (|| Token::make_word("*", Some('"')), || Token::make_keyword("NULL"));
    for token in tokens {
        let keyword = if let Token::Word(word) = &token.token { word.keyword } else { NoKeyword };
        let is_space = matches!(token.token, Token::Whitespace(_));
        match (before, &token.token) {
            ([THEN, UPDATE, SET], Token::Mul) => {
                expanded.extend([star(), Token::Eq, null()].map(TokenWithSpan::wrap))
            }
            ([_, THEN, INSERT], Token::Mul) => {
                let values = Token::make_keyword("VALUES");
                let (open, close) = (Token::LParen, Token::RParen);
                expanded.extend(
                    [open.clone(), star(), close.clone(), values, open, null(), close]
                        .map(TokenWithSpan::wrap),
                )
            }
            _ => expanded.push(token),
        }
        if !is_space {
            before = [before[1], before[2], keyword];
        }
    }
    expanded
}

pub fn is_star(columns: &[ObjectName]) -> bool {
    let only =
        if let [name] = columns { name.0.first().and_then(|it| it.as_ident()) } else { None };
    only.is_some_and(|name| name.value == "*" && name.span == Span::empty())
}
