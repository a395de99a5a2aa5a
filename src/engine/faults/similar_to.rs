//! `SIMILAR TO` takes its pattern for a regular expression, and finds it anywhere in the text.

use std::mem::take;

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, lit};

use crate::engine::tree_walk::{Scope, refusal};

pub fn anchor(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::SimilarTo(test) = expr else {
        return Ok(false);
    };
    let pattern = scope.value_of(&test.pattern).ok_or_else(|| {
        refusal("SIMILAR TO with a pattern that isn't a constant", "use ~ or LIKE")
    })?;
    let escape = test.escape_char.unwrap_or('\\');
    let regex = pattern.try_as_str().flatten().map(|pattern| translate(pattern, escape));
    let regex = ScalarValue::Utf8(regex).cast_to(&test.pattern.get_type(scope.schema)?)?;
    let op = if test.negated { Operator::RegexNotMatch } else { Operator::RegexMatch };
    *expr = binary_expr(take(&mut test.expr), op, lit(regex));
    Ok(true)
}

fn translate(pattern: &str, escape: char) -> String {
    let (mut regex, mut letters, mut brackets) = (String::new(), pattern.chars(), 0);
    while let Some(letter) = letters.next() {
        match letter {
            _ if letter == escape => match letters.next() {
                // A class, such as `\d`.
                Some(class) if class.is_ascii_alphabetic() => regex.extend(['\\', class]),
                next => regex += &format!("\\x{{{:x}}}", next.unwrap_or(escape) as u32),
            },
            '%' if brackets == 0 => regex += ".*",
            '_' if brackets == 0 => regex.push('.'),
            '.' | '^' | '$' if brackets == 0 => regex.extend(['\\', letter]),
            '\\' => regex += "\\\\",
            _ => {
                brackets += i32::from(letter == '[') - i32::from(letter == ']' && brackets > 0);
                regex.push(letter);
            }
        }
    }
    format!("(?s)^(?:{regex})$")
}
