//! Finds version clauses among a statement's tokens.
//!
//! Each is replaced by one more part on the name before it, `trades."AS OF"`,
//! which every dialect can parse. The part has the clause's span, which no name
//! in the text can share, so `parse` can tell it from a user's.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg};

use datafusion::sql::sqlparser::keywords::{
    Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use ledgerlake_core::event::Operation;

use super::tokens::syntax_error;
use crate::error::{Error, Result};

/// What a clause names its point by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PointKind {
    Event,
    Time,
    Snapshot,
    Tag,
    Branch,
}

/// What a statement wants of a table.
#[derive(Clone, Debug)]
pub enum ClauseKind {
    Rows(PointKind, Expr),
    Events,
    Snapshots,
    /// As of an event, if one is given.
    Segments(Option<Expr>),
    Properties(Option<Expr>),
    /// After an event, and through another if it is given.
    Changes(Box<Expr>, Option<Expr>),
    /// From an event, to another if it is given.
    Diff(Box<Expr>, Option<Expr>),
    /// Every version of its rows, since an event if one is given.
    Versions(Option<Expr>),
    /// No table, but the files that these arguments name.
    Files(Vec<FunctionArg>),
    /// No table, but these rows.
    Given(Arc<dyn TableProvider>),
    /// Its rows to edit, with their positions in a column of this name.
    Target(Operation, String),
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub kind: ClauseKind,
    /// Of its first word.
    pub span: Span,
}

impl Clause {
    /// For an error in working out its value.
    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("in the version clause{}", self.span.start))
    }
}

const OURS: [(&str, PointKind); 5] = [
    ("EVENT", PointKind::Event),
    ("TIMESTAMP", PointKind::Time),
    ("SNAPSHOT", PointKind::Snapshot),
    ("TAG", PointKind::Tag),
    ("BRANCH", PointKind::Branch),
];

/// The words that other engines put before `AS OF`.
const OTHERS: [(&[&str], PointKind); 5] = [
    (&["FOR", "SYSTEM_TIME"], PointKind::Time),
    (&["FOR", "TIMESTAMP"], PointKind::Time),
    (&["FOR", "VERSION"], PointKind::Event),
    (&["TIMESTAMP"], PointKind::Time),
    (&["VERSION"], PointKind::Event),
];

pub fn misplaced(span: Span) -> Error {
    Error::bad_input(format!(
        "the version clause{} must follow the name of a table that is read, before any alias",
        span.start
    ))
}

/// The tokens with a marker in place of each clause, and the clauses in order.
pub fn extract(mut parser: Parser<'_>) -> Result<(Vec<TokenWithSpan>, Vec<Clause>)> {
    let (mut kept, mut clauses) = (Vec::<TokenWithSpan>::new(), Vec::new());
    let (mut previous, mut is_first) = (Token::EOF, true);
    loop {
        let span = parser.peek_token_ref().span;
        if let Some(kind) = take_clause(&mut parser, &previous, span)? {
            clauses.push(Clause { kind, span });
            let marker = [Token::Period, Token::make_word("AS OF", Some('"'))];
            kept.extend(marker.map(|token| TokenWithSpan::new(token, span)));
            // Not a name, so a second clause here is misplaced.
            previous = Token::EOF;
            continue;
        }
        // Space counts in some dialects, so it is kept along with the next token.
        loop {
            let Some(token) = parser.next_token_no_skip() else {
                return Ok((kept, clauses));
            };
            kept.push(token.clone());
            if !matches!(token.token, Token::Whitespace(_)) {
                // A statement's first word is never a name, though `copy` may be one later.
                previous =
                    if std::mem::take(&mut is_first) { Token::EOF } else { token.token.clone() };
                break;
            }
        }
    }
}

/// Consumes the clause that starts here, if one does.
fn take_clause(
    parser: &mut Parser<'_>,
    previous: &Token,
    span: Span,
) -> Result<Option<ClauseKind>> {
    if ends_name(previous)
        && parser.parse_keywords(&[Keyword::FOR, Keyword::SYSTEM_TIME, Keyword::ALL])
    {
        return Ok(Some(ClauseKind::Versions(None)));
    }
    let Some((words, by)) = opening(parser, previous, span)? else {
        return Ok(None);
    };
    (0..words).for_each(|_| parser.advance_token());
    Ok(Some(ClauseKind::Rows(by, parser.parse_expr().map_err(syntax_error)?)))
}

/// If a clause starts here: how many words come before its value, and its kind.
fn opening(
    parser: &Parser<'_>,
    previous: &Token,
    span: Span,
) -> Result<Option<(usize, PointKind)>> {
    let ahead = |n: usize| &parser.peek_nth_token_ref(n).token;
    let reads = |from: usize, words: &[&str]| {
        words.iter().zip(from..).all(|(word, n)| is_word(ahead(n), word))
    };
    if reads(0, &["AS", "OF"]) {
        return match OURS.iter().find(|(word, _)| is_word(ahead(2), word)) {
            Some(&(_, by)) if ends_name(previous) => Ok(Some((3, by))),
            Some(_) => Err(misplaced(span)),
            None if matches!(
                ahead(2),
                Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_)
            ) =>
            {
                Err(Error::bad_input(format!(
                    "AS OF{} must be followed by EVENT, TIMESTAMP, SNAPSHOT, TAG or BRANCH",
                    span.start
                )))
            }
            // An alias that happens to be called `of`.
            None => Ok(None),
        };
    }
    let other =
        OTHERS.iter().find(|(words, _)| reads(0, words) && reads(words.len(), &["AS", "OF"]));
    Ok(other
        .map(|&(words, by)| (words.len() + 2, by))
        .filter(|&(words, _)| ends_name(previous) && starts_value(ahead(words))))
}

fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

/// Tells `trades VERSION AS OF 3` from a table that is itself called `version`.
fn ends_name(token: &Token) -> bool {
    match token {
        Token::Word(word) => {
            ![Keyword::FROM, Keyword::JOIN, Keyword::USING].contains(&word.keyword)
        }
        Token::DoubleQuotedString(_) | Token::SingleQuotedString(_) => true,
        _ => false,
    }
}

/// Tells `VERSION AS OF 3` from a column called `version` with the alias `of`.
fn starts_value(token: &Token) -> bool {
    match token {
        Token::Word(word) => {
            !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword)
                && !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword)
        }
        other => !matches!(other, Token::Comma | Token::RParen | Token::SemiColon | Token::EOF),
    }
}
