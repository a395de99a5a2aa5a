//! SQL on columns of the type `Null`, which wait for their first values.

use futures::executor::block_on;
use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
use ledgerlake::datafusion::scalar::ScalarValue;
use ledgerlake::{AppendableTable, ErrorKind, Point, SqlSession};

use crate::support::place::anywhere;
use crate::support::{lines, query, refused, session};

/// The ids 1 and 2 at event 1, with nothing in `x`, in the field `s.n` or in the list `l`.
async fn waiting() -> (AppendableTable, SqlSession) {
    let null = |name| Field::new(name, DataType::Null, true);
    let schema = Schema::new(vec![
        Field::new("id", DataType::Int64, false),
        null("x"),
        Field::new_struct("s", vec![null("n")], true),
        Field::new_list("l", null("item"), true),
    ]);
    let table = AppendableTable::create(anywhere(), &schema).await.unwrap();
    let session = session(&table);
    query(&session, "INSERT INTO t (id, x) VALUES (1, NULL), (2, NULL)").await.unwrap();
    assert_eq!(table.head(), Some(1));
    (table, session)
}

fn type_of_x(table: &AppendableTable) -> String {
    block_on(table.schema(Point::Latest)).unwrap().field(1).data_type().to_string()
}

#[tokio::test]
async fn the_first_values_give_the_type() {
    for (sql, data_type, least) in [
        ("INSERT INTO t (x, id) VALUES (NULL, 3), (105, 4), (90, 5)", "Int64", "90"),
        ("INSERT INTO t (id, x) VALUES (3, 2), (4, 1.5)", "Decimal128(38, 10)", "1.5000000000"),
        ("INSERT INTO t (id, x) VALUES (3, 1.5::DECIMAL(9,2))", "Decimal128(9, 2)", "1.50"),
        ("INSERT INTO t (id, x) VALUES (3, 'a'::VARCHAR)", "Utf8", "a"),
        (
            "INSERT INTO t (id, x) SELECT id + 2, id * 0.5 FROM t",
            "Decimal128(38, 10)",
            "0.5000000000",
        ),
        ("INSERT OVERWRITE t (id, x) SELECT 3, DATE '2026-03-01'", "Date32", "2026-03-01"),
        ("UPDATE t SET x = 0.25 WHERE id = 2", "Decimal128(38, 10)", "0.2500000000"),
        ("UPDATE t SET id = id, x = coalesce(x, 0) + id", "Int64", "1"),
        ("UPDATE t SET x = NULL", "Null", "NULL"),
        ("UPDATE t SET x = 5 WHERE id = 9", "Null", "NULL"),
        ("EXPLAIN INSERT INTO t (id, x) VALUES (3, 1)", "Null", "NULL"),
    ] {
        let (table, session) = waiting().await;
        query(&session, sql).await.expect(sql);
        assert_eq!(type_of_x(&table), data_type, "{sql}");
        assert_eq!(query(&session, "SELECT min(x) FROM t").await.unwrap(), [least], "{sql}");
        table.verify_deep().await.expect(sql);
    }
}

#[tokio::test]
async fn so_do_parameters_and_the_values_inside_structs_and_lists() {
    let (_, session) = waiting().await;
    let sql = "INSERT INTO t (id, x, s) VALUES (3, $1, {n: 'a'}), (4, 1, NULL)";
    let insert = session.sql_with_params(sql, vec![ScalarValue::from(0.5)]).await.unwrap();
    insert.collect().await.unwrap();
    query(&session, "UPDATE t SET l = [7, 8] WHERE id = 1").await.unwrap();
    assert_eq!(
        query(&session, "SELECT x, s, l FROM t ORDER BY id").await.unwrap(),
        ["NULL NULL [7, 8]", "NULL NULL NULL", "0.5 {n: a} NULL", "1.0 NULL NULL"]
    );
}

#[tokio::test]
async fn a_statement_that_fails_leaves_the_column_waiting() {
    let (table, session) = waiting().await;
    for (sql, words) in [
        ("INSERT INTO t (id, x) VALUES (NULL, 1)", "\"id\""),
        ("INSERT INTO t (id, x) VALUES (3, 1), (4, 'a')", "\"x\""),
        ("INSERT INTO t (id, x) VALUES (3, [1])", "DROP it and ADD it"),
        ("UPDATE t SET x = 1, id = NULL", "\"id\""),
    ] {
        refused(query(&session, sql).await, ErrorKind::BadInput, words);
    }
    assert_eq!((table.head(), &*type_of_x(&table)), (Some(1), "Null"));
}

#[tokio::test]
async fn an_idempotency_key_goes_with_the_rows() {
    for sql in ["INSERT INTO t (id, x) VALUES (3, 5)", "UPDATE t SET x = 5 WHERE id = 1"] {
        let (table, session) = waiting().await;
        for sql in ["SET ledgerlake.idempotency_key = 'once'", sql, sql] {
            query(&session, sql).await.unwrap();
        }
        let log = table.log().await.unwrap();
        assert_eq!((log.len(), log[2].idempotency_key.as_deref()), (3, Some("once")), "{sql}");
        assert_eq!(query(&session, "SELECT sum(x) FROM t").await.unwrap(), ["5"]);
    }
}

#[tokio::test]
async fn queries_answer_as_on_any_column_of_nulls() {
    let (_, session) = waiting().await;
    query(&session, "ALTER TABLE t ALTER x TYPE BIGINT").await.unwrap();
    query(&session, "UPDATE t SET x = 5 WHERE id = 2").await.unwrap();
    // At event 1 the column has no type, and at event 2 it has one but no values.
    for (sql, expected) in [
        ("SELECT min(x), max(x), sum(x), avg(x), count(x) FROM {t}", "NULL NULL NULL NULL 0"),
        ("SELECT x, count(*), sum(x) FROM {t} GROUP BY x", "NULL 2 NULL"),
        ("SELECT id FROM {t} ORDER BY x, id DESC LIMIT 1", "2"),
        ("SELECT count(*) FROM {t} WHERE x > 1 OR x IN (1, 2) OR x IS NOT NULL", "0"),
        ("SELECT count(*) FROM {t} WHERE x IS NULL", "2"),
    ] {
        for point in ["t AS OF EVENT 1", "t AS OF EVENT 2"] {
            let sql = sql.replace("{t}", point);
            assert_eq!(query(&session, &sql).await.expect(&sql), [expected], "{sql}");
        }
    }
    let sql = "SELECT DISTINCT upper(x), x LIKE 'a%', x = 'a' FROM t AS OF EVENT 1";
    assert_eq!(query(&session, sql).await.unwrap(), ["NULL NULL NULL"]);
    let sql = "SELECT id, x, _event FROM ledger_changes('t', -1) ORDER BY _event, id, x";
    let changes = session.sql(sql).await.unwrap().collect().await.unwrap();
    assert_eq!(lines(&changes), ["1 NULL 1", "2 NULL 1", "2 5 3", "2 NULL 3"]);
}

#[tokio::test]
async fn a_parameter_in_a_list_of_values_is_not_cut_to_fit_the_others() {
    let (_, session) = waiting().await;
    let run = async |value: ScalarValue| {
        let query = session.sql_with_params("VALUES ($1), (1)", vec![value]).await?;
        query.collect().await.map(|rows| lines(&rows))
    };
    assert_eq!(run(2.into()).await.unwrap(), ["2", "1"]);
    refused(run(1.5.into()).await, ErrorKind::BadInput, "can't keep the value 1.5");
}
