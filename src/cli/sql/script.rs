//! What can be told of SQL text from its words alone.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use crate::failure::{Failure, Outcome};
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

/// The text that was given, or else that of the file, or else of standard input.
pub async fn read_script(given: Option<String>, file: Option<PathBuf>) -> Outcome<String> {
    let read = move || given.map_or_else(|| read_file(file), Ok);
    tokio::task::spawn_blocking(read).await.map_err(io::Error::from)?
}

fn read_file(file: Option<PathBuf>) -> Outcome<String> {
    let file = file.filter(|file| file.as_os_str() != "-");
    let (mut bytes, name) =
        (Vec::new(), file.as_ref().map_or("-".into(), |file| file.to_string_lossy()));
    let read = match &file {
        Some(file) => File::open(file).and_then(|mut file| file.read_to_end(&mut bytes)),
        None => io::stdin().read_to_end(&mut bytes),
    };
    read.map_err(|error| Failure::Other(format!("can't read {name}: {}", error.kind())))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (script, _, false) => Ok(script.into_owned()),
        _ => Err(Failure::Other(format!("{name} isn't UTF-8 text; save it as that"))),
    }
}
