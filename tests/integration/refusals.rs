//! Refusals are in words for people.

use ledgerlake::Location;

use crate::support::{query, session, table_of};

const NOT_FOR_PEOPLE: [&str; 15] = [
    " { ",
    "Some(",
    "Span(",
    "Ident",
    "ParserError",
    "TokenizerError",
    "TableScan",
    "Projection",
    "Physical plan",
    "sqltorel",
    "caused by",
    "ptimizer rule",
    "type_coercion",
    "bug report",
    "Internal error",
];

#[tokio::test]
async fn no_message_has_debug_text_or_a_plan() {
    let session = session(&table_of(Location::memory(), 1).await);
    for (sql, words) in [
        ("SELEC 1", "syntax error: Expected: an SQL statement, found: SELEC"),
        ("SELECT 'open", "syntax error: Unterminated string"),
        ("SELECT sym IS NORMALIZED FROM t", "is normalized"),
        ("SELECT sym COLLATE \"de\" FROM t", "collate"),
        ("SELECT * FROM t PIVOT (sum(qty) FOR sym IN ('A'))", "pivot"),
        ("SELECT * FROM t a CROSS APPLY t b", "JOIN"),
        ("SELECT date_trunc(1, sym) FROM t", "No function matches"),
        ("SELECT * FROM t AS OF EVENT 1.5", "a whole number, not 1.5"),
        ("SELECT id FROM t WHERE row_number() OVER () = 1", "indow function"),
        ("SELECT id FROM t WHERE sum(qty) > 1", "ggregate function"),
        ("SELECT id FROM t LIMIT (SELECT 1)", "LIMIT"),
        ("SELECT CAST('x' AS INT)", "Cannot cast string 'x'"),
        ("SELECT id FROM t WHERE id AND true", "Int64 AND Boolean"),
        ("SELECT sqrt(sym, 1, 2) FROM t", "sqrt"),
        ("SELECT qyt FROM t", "No field named qyt"),
        ("SET TRANSACTION READ ONLY", "set transaction"),
    ] {
        let said = query(&session, sql).await.expect_err(sql).to_string();
        assert!(said.contains(words), "{sql}: {said}");
        assert!(!NOT_FOR_PEOPLE.iter().any(|text| said.contains(text)), "{sql}: {said}");
    }
}
