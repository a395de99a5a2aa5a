//! DataFusion's errors in words for people.
//!
//! Its messages name optimiser rules, and quote syntax trees and plans as Rust's debug text. The
//! error itself stays whole as the source of ours.

use std::error::Error as StdError;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

const SUBQUERY: &str =
    "this subquery isn't supported where it stands; put it in WHERE, or write it as a join";

/// The words with which a message starts, and what it means.
const MEANINGS: [(&str, &str); 10] = [
    ("Plan: [", "the engine can't plan this order of rows; sort by each value only once"),
    (
        "Aggregate can not be used as a sliding accumulator",
        "that aggregate needs a window frame that starts at UNBOUNDED PRECEDING",
    ),
    ("Physical plan does not support logical expression Exists", SUBQUERY),
    ("Physical plan does not support logical expression InSubquery", SUBQUERY),
    ("Physical plan does not support logical expression SetComparison", SUBQUERY),
    ("Physical plan does not support logical expression ScalarSubquery", SUBQUERY),
    ("In/Exist/SetComparison subquery can only be used in", SUBQUERY),
    (
        "Physical plan does not support logical expression OuterReferenceColumn",
        "a column of an outer query can't be used there; write the subquery as a join",
    ),
    (
        "Physical plan does not support logical expression AggregateFunction",
        "an aggregate function can't be used there; use HAVING, or a subquery",
    ),
    (
        "Physical plan does not support logical expression WindowFunction",
        "a window function can't be used there; use QUALIFY, or a subquery",
    ),
];

const JARGON: [(&str, &str); 10] = [
    ("Physical plan does not support logical expression", "Unsupported in that place:"),
    ("Unsupported ast node in sqltorel", "Unsupported expression"),
    ("Unsupported ast node", "Unsupported table expression:"),
    (" in create_relation", ""),
    (" by ExprPlanner", ""),
    ("(UserDefined)", "(…)"),
    ("Unsupported logical plan", "Unsupported statement"),
    ("Error during planning: ", ""),
    ("Internal error: ", ""),
    ("\n\t", "\n  "),
];

/// A plan is printed as lines that start so.
const PLAN_NODES: [&str; 12] = [
    "Aggregate: ",
    "Distinct:",
    "EmptyRelation",
    "Filter: ",
    "Join: ",
    "Limit: ",
    "Projection: ",
    "Sort: ",
    "Subquery:",
    "SubqueryAlias: ",
    "TableScan: ",
    "WindowAggr: ",
];

pub fn describe(error: &(dyn StdError + 'static)) -> String {
    use DataFusionError::*;
    let Some(error) = error.downcast_ref::<DataFusionError>() else {
        return error.to_string();
    };
    match error {
        Context(context, cause) if !is_about_a_rule(context) => {
            format!("{}: {}", plain(context), describe(&**cause))
        }
        Context(_, cause) | Diagnostic(_, cause) => describe(&**cause),
        Shared(cause) => describe(&**cause),
        External(cause) => describe(&**cause),
        Collection(errors) => errors.first().map(|first| describe(first)).unwrap_or_default(),
        SQL(cause, _) => match &**cause {
            ParserError::ParserError(problem) | ParserError::TokenizerError(problem) => {
                format!("syntax error: {problem}")
            }
            ParserError::RecursionLimitExceeded => "the statement is nested too deeply".to_owned(),
        },
        // These quote names and values, which may look like anything.
        SchemaError(cause, _) => cause.to_string(),
        ArrowError(cause, _) => match &**cause {
            arrow::error::ArrowError::ExternalError(cause) => describe(&**cause),
            other => other.to_string(),
        },
        // What comes before is a list of the operators that hold memory.
        ResourcesExhausted(problem) => {
            let last = problem.lines().last().unwrap_or_default().trim_start_matches("Error: ");
            last.split(" for ").next().unwrap_or_default().to_owned()
        }
        Internal(problem) => format!("the engine can't run this statement: {}", plain(problem)),
        NotImplemented(problem) => match plain(problem) {
            words if ["support", "implemented", "can't"].iter().any(|no| words.contains(no)) => {
                words
            }
            words => format!("not supported: {words}"),
        },
        other => plain(&other.message()),
    }
}

/// Such as `type_coercion`, or `Optimizer rule 'simplify_expressions' failed`.
fn is_about_a_rule(context: &str) -> bool {
    !context.contains(' ')
        || ["ptimizer", "Analyzer", "ExecutionPlan"].iter().any(|word| context.contains(word))
}

fn plain(message: &str) -> String {
    if let Some((_, meaning)) = MEANINGS.iter().find(|(start, _)| message.starts_with(start)) {
        return (*meaning).to_owned();
    }
    // What comes before it is each signature's own complaint.
    let message = &message[message.find("No function matches the given name").unwrap_or(0)..];
    let ends = [DataFusionError::BACK_TRACE_SEP, ".\nThis issue was likely caused by a bug"];
    let end = ends.iter().filter_map(|end| message.find(end)).min().unwrap_or(message.len());
    let words = without_dumps(&message[..end]);
    JARGON.iter().fold(words, |words, (theirs, ours)| words.replace(theirs, ours))
}

/// Cuts the text off at a plan, and puts the name of each Rust value in place of its debug text.
fn without_dumps(mut rest: &str) -> String {
    let mut words = String::new();
    while let Some(next) = rest.chars().next() {
        let starts_word = !words.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        if starts_word && PLAN_NODES.iter().any(|node| rest.starts_with(node)) {
            break;
        }
        let length = match next {
            '\'' | '"' if starts_word => rest[1..].find(next).map_or(1, |end| end + 2),
            'A'..='Z' if starts_word => {
                let name = rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len());
                let (name, value) = (&rest[..name], bracketed(&rest[name..]));
                let inside = value.strip_prefix('(').and_then(|value| value.strip_suffix(')'));
                let plainly = inside.filter(|_| name == "Some").map(without_dumps);
                if let Some(plainly) = plainly.or(is_debug_text(value).then(|| in_words(name))) {
                    words.push_str(&plainly);
                    rest = &rest[name.len() + value.len()..];
                    continue;
                }
                name.len()
            }
            _ => next.len_utf8(),
        };
        words.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    words.trim_end_matches([' ', '\n', ':', '[']).to_owned()
}

/// The `(…)` or ` {…}` that the text starts with, if any.
fn bracketed(text: &str) -> &str {
    if !text.starts_with('(') && !text.starts_with(" {") {
        return "";
    }
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    for (at, character) in text.char_indices() {
        match character {
            '"' if !is_escaped => is_quoted = !is_quoted,
            '(' | '{' if !is_quoted => depth += 1,
            ')' | '}' if !is_quoted && depth == 1 => return &text[..=at],
            ')' | '}' if !is_quoted => depth -= 1,
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    text
}

/// Arrow's names for types, such as `Decimal128(10, 2)`, have neither fields nor options.
fn is_debug_text(value: &str) -> bool {
    [" { ", " {\n", "Some(", ", None)", "<subquery>"].iter().any(|sign| value.contains(sign))
}

/// `IsNormalized` gives `is normalized`.
fn in_words(name: &str) -> String {
    let spaced = name.chars().flat_map(|letter| {
        letter.is_ascii_uppercase().then_some(' ').into_iter().chain([letter.to_ascii_lowercase()])
    });
    spaced.skip(1).collect()
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn dumps_go_and_types_and_quoted_text_stay() {
        for (theirs, ours) in [
            (
                r#"Unsupported ast node in sqltorel: IsNormalized { expr: Value("})\"é"), form: None }"#,
                "Unsupported expression: is normalized",
            ),
            (
                "no outer columns in the plan: Filter: a > 1\n  TableScan: t",
                "no outer columns in the plan",
            ),
            (
                "can't cast Decimal128(10, 2) to List(Int64)",
                "can't cast Decimal128(10, 2) to List(Int64)",
            ),
            ("table 'Sort: A { b: 1 }' not found", "table 'Sort: A { b: 1 }' not found"),
            ("got Cut(Off { a: ", "got cut"),
        ] {
            assert_eq!(plain(theirs), ours);
        }
    }
}
