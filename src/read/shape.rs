//! A statement as the log shows it: with `?` for each literal, since no value of a row may enter
//! the chain.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use ledgerlake_core::event::MAX_STATEMENT_BYTES;

/// Comments are left out, and a list of values is as long as one of two.
pub fn shape(tokens: impl IntoIterator<Item = Token>) -> String {
    let mut words: Vec<String> = Vec::new();
    let mut is_spaced = false;
    for token in tokens {
        let word = match token {
            Token::Whitespace(_) | Token::SemiColon | Token::EOF => {
                is_spaced = true;
                continue;
            }
            Token::Word(word) if matches!(word.keyword, Keyword::TRUE | Keyword::FALSE) => {
                "?".to_owned()
            }
            Token::Word(_) | Token::Placeholder(_) => token.to_string(),
            // Any other token with a letter, a digit or a quote is a literal, in some dialect.
            other => match other.to_string() {
                text if text.contains(|it: char| it.is_alphanumeric() || "'\"$".contains(it)) => {
                    "?".to_owned()
                }
                sign => sign,
            },
        };
        let is_after =
            |texts: &[&str]| words.last().is_none_or(|last| texts.contains(&last.trim()));
        // A sign belongs to its number.
        if word == "?" && is_after(&["-"]) && !follows_value(&words) {
            is_spaced = words.pop().is_some_and(|sign| sign.starts_with(' '));
        }
        let space = if std::mem::take(&mut is_spaced) && !words.is_empty() { " " } else { "" };
        words.push(format!("{space}{word}"));
        fold_lists(&mut words);
    }
    cut_to_fit(words.concat())
}

/// Whether the last word, a sign, has an operand before it.
fn follows_value(words: &[String]) -> bool {
    let before = words.len().checked_sub(2).map_or("", |at| words[at].trim());
    !["", "(", ",", "=", "<", ">", "<=", ">=", "<>", "[", "THEN", "ELSE", "AND", "BETWEEN"]
        .iter()
        .any(|opening| opening.eq_ignore_ascii_case(before))
}

/// Turns `?, ?` into `…`, and `(…), (…)` into one of them.
fn fold_lists(words: &mut Vec<String>) {
    let is_value = |word: &String| {
        ["?", "…"].contains(&word.trim()) || word.trim().eq_ignore_ascii_case("null")
    };
    let texts = |words: &[String]| Vec::from_iter(words.iter().map(|word| word.trim().to_owned()));
    let count = words.len();
    if let [.., first, comma, second] = &mut words[..]
        && comma.trim() == ","
        && is_value(first)
        && is_value(second)
    {
        *first = first.replace(first.trim(), "…");
        words.truncate(count - 2);
    } else if count >= 7
        && let [open, value, close, comma, second @ ..] = &texts(&words[count - 7..])[..]
        && (&open[..], &close[..], &comma[..]) == ("(", ")", ",")
        && is_value(value)
        && matches!(second, [open, value, close] if open == "(" && is_value(value) && close == ")")
    {
        words.truncate(count - 4);
    }
}

pub fn cut_to_fit(mut shape: String) -> String {
    if shape.len() > MAX_STATEMENT_BYTES {
        shape.truncate(shape.floor_char_boundary(MAX_STATEMENT_BYTES - '…'.len_utf8()));
        shape.push('…');
    }
    shape
}

#[cfg(test)]
mod tests {
    use datafusion::sql::sqlparser::dialect::{
        Dialect, GenericDialect, MySqlDialect, PostgreSqlDialect,
    };
    use datafusion::sql::sqlparser::tokenizer::Tokenizer;

    fn shape(dialect: &dyn Dialect, sql: &str) -> String {
        super::shape(Tokenizer::new(dialect, sql).tokenize().unwrap())
    }

    #[test]
    fn no_literal_and_no_comment_is_left() {
        for (sql, expected) in [
            (
                "DELETE FROM t\n  WHERE a = 'x' -- y\n AND b > -1.5e3;",
                "DELETE FROM t WHERE a = ? AND b > ?",
            ),
            ("UPDATE t SET a = a - 1, \"B\" = true /* 7 */", "UPDATE t SET a = a - ?, \"B\" = ?"),
            (
                "INSERT INTO t VALUES (1, NULL, 'a'), (-2, x'ab', N'b'),(3, 4, 5)",
                "INSERT INTO t VALUES (…)",
            ),
            (
                "DELETE FROM t WHERE d IN (1, 2, 3) OR d = DATE '2026-01-01'",
                "DELETE FROM t WHERE d IN (…) OR d = DATE ?",
            ),
            ("DELETE FROM t WHERE a = $1", "DELETE FROM t WHERE a = $1"),
        ] {
            assert_eq!(shape(&GenericDialect, sql), expected);
        }
        assert_eq!(
            shape(&PostgreSqlDialect {}, "a = $$x$$ OR a = E'y' OR a = ''"),
            "a = ? OR a = ? OR a = ?"
        );
        assert_eq!(shape(&MySqlDialect {}, "a = \"x\""), "a = ?");
        assert!(shape(&GenericDialect, &"é + ".repeat(9_000)).len() <= super::MAX_STATEMENT_BYTES);
    }
}
