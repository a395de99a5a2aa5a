//! Plans of every shape, on a cluster and alone. Ballista gets some steps wrong without a word.

use std::time::Duration;

use ledgerlake::{SqlSession, Verify};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::servers::Servers;
use crate::support::place::anywhere;
use crate::support::{lines, open, seeds, session, sized, table_of};

/// Each gives the columns `a` and `b`.
const LEAVES: [&str; 7] = [
    "SELECT id AS a, nullif(id % 4, 0) AS b FROM t",
    "SELECT id AS a, nullif(id % 3, 1) AS b FROM t AS OF EVENT 0",
    "SELECT id AS a, qty / 40 AS b FROM t AS OF EVENT 2",
    "SELECT id AS a, id / 2 AS b FROM t WHERE qty > 70",
    "SELECT id AS a, qty AS b FROM t WHERE id < 0",
    "SELECT count(*) AS a, min(id) AS b FROM t",
    "SELECT * FROM (VALUES (1, 2), (3, NULL)) v(a, b)",
];

/// Each makes such rows of `{x}`, and maybe `{y}`. Rows that tie in an order are equal.
const STEPS: [&str; 18] = [
    "SELECT x.a, y.b FROM {x} x {join} {y} y ON {on}",
    "SELECT y.a, x.b FROM {x} x {join} {y} y ON {on}",
    "SELECT 1 AS a, x.b FROM {x} x CROSS JOIN (SELECT 1 FROM {y} WHERE b = 2)",
    "SELECT * FROM {x} x WHERE {not} EXISTS (SELECT 1 FROM {y} y WHERE {on})",
    "SELECT * FROM {x} x WHERE b = 1 OR {not} EXISTS (SELECT 1 FROM {y} y WHERE {on})",
    "SELECT * FROM {x} WHERE a {not} IN (SELECT b FROM {y})",
    "SELECT a, (SELECT max(b) FROM {y}) AS b FROM {x}",
    "SELECT * FROM {x} WHERE a > (SELECT b FROM {y} ORDER BY b LIMIT 1)",
    "SELECT * FROM {x} {set} SELECT * FROM {y}",
    "SELECT b AS a, sum(a) FILTER (WHERE a <> 2) AS b FROM {x} GROUP BY {groups}",
    "SELECT count(DISTINCT b) AS a, first_value(a ORDER BY {order}) AS b FROM {x}",
    "SELECT DISTINCT ON (b) a, b FROM {x} ORDER BY b, a DESC",
    "SELECT a, {window} OVER (ORDER BY {order}) AS b FROM {x}",
    "SELECT a, {window} OVER (PARTITION BY b ORDER BY {order}) AS b FROM {x}",
    "SELECT lag(a) OVER (ORDER BY a) AS a, lead(a) OVER (ORDER BY a DESC) AS b FROM {x} GROUP BY a",
    "SELECT * FROM {x} ORDER BY {order} {limit}",
    "SELECT unnest([a, b]) AS a, b FROM {x}",
    "SELECT s['a'] AS a, s['b'] AS b FROM (SELECT DISTINCT {a: a, b: b} AS s FROM {x})",
];

const WORDS: [(&str, &[&str]); 8] = [
    ("{join}", &["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]),
    ("{on}", &["x.a = y.b", "x.a = y.a AND x.b < y.b", "x.a < y.b", "x.b <=> y.b"]),
    ("{not}", &["", "NOT"]),
    ("{set}", &["UNION", "UNION ALL", "INTERSECT", "EXCEPT"]),
    ("{groups}", &["b", "ROLLUP (b)"]),
    ("{order}", &["a, b", "a DESC, b DESC"]),
    ("{limit}", &["LIMIT 4", "LIMIT 3 OFFSET 2", "OFFSET 2"]),
    (
        "{window}",
        &[
            "sum(b)",
            "count(*) FILTER (WHERE b > 1)",
            "lag(b)",
            "last_value(b) IGNORE NULLS",
            "nth_value(b, 2)",
            "CAST(rank() {over} AS BIGINT) + count(*)",
        ],
    ),
];

fn random_rows(rng: &mut StdRng, depth: u32) -> String {
    if depth == 0 {
        return (*LEAVES.choose(rng).unwrap()).to_owned();
    }
    let step = STEPS.choose(rng).unwrap().to_string();
    let step =
        WORDS.iter().fold(step, |sql, (gap, words)| sql.replace(gap, words.choose(rng).unwrap()));
    let other_depth = rng.random_range(0..depth);
    let [x, y] = [depth - 1, other_depth].map(|depth| format!("({})", random_rows(rng, depth)));
    step.replace("{over}", "OVER (ORDER BY b)").replace("{x}", &x).replace("{y}", &y)
}

/// The sorted rows, and whether the stats show that anything was read.
async fn answer(session: &SqlSession, sql: &str) -> ledgerlake::Result<(Vec<String>, bool)> {
    let query = session.sql(sql).await?;
    let rows = tokio::time::timeout(Duration::from_secs(120), query.collect()).await;
    let mut rows = lines(&rows.unwrap_or_else(|_| panic!("it hangs: {sql}"))?);
    rows.sort();
    Ok((rows, query.stats().iter().any(|scan| scan.bytes_verified > 0)))
}

/// Gives the number of queries that one process answers.
async fn compare(queries: impl IntoIterator<Item = String>) -> usize {
    let (servers, location, mut answered) = (Servers::start(), anywhere(), 0);
    table_of(&location, 5).await;
    let table = open(&location, Verify::OnRead).await.unwrap();
    let (cluster, alone) = (servers.session(&table), session(&table));
    let mut faults = Vec::new();
    for sql in queries {
        let Ok((expected, has_read)) = answer(&alone, &sql).await else { continue };
        answered += 1;
        faults.push(match answer(&cluster, &sql).await {
            Err(error) => format!("{sql}: {error}"),
            Ok((rows, _)) if rows != expected => format!("{sql}: {rows:?}, not {expected:?}"),
            Ok((rows, false)) if has_read && !rows.is_empty() => format!("{sql}: no stats"),
            Ok(_) => continue,
        });
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    answered
}

#[tokio::test(flavor = "multi_thread")]
async fn random_plans_have_the_answers_of_one_process() {
    let queries = seeds(0..sized(15, 60)).map(|seed| {
        let (rng, depth) = (&mut StdRng::seed_from_u64(seed), 1 + seed as u32 % 3);
        random_rows(rng, depth)
    });
    let queries: Vec<_> = queries.collect();
    assert!(compare(queries.clone()).await * 10 >= queries.len() * 8);
}

#[tokio::test(flavor = "multi_thread")]
async fn so_do_the_steps_that_ballista_gets_wrong() {
    let queries = [
        "SELECT count(*) FROM t AS OF EVENT 0 a LEFT JOIN t b ON a.id > b.id",
        "SELECT count(*) FROM t a FULL JOIN t AS OF EVENT 3 b ON a.id + 9 < b.id",
        "SELECT id FROM t AS OF EVENT 0 a WHERE EXISTS (SELECT 1 FROM t b WHERE b.id > a.id)",
        "SELECT id FROM t AS OF EVENT 0 a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.id > a.id + 12)",
        "SELECT count(*) FROM t WHERE id = ANY (SELECT qty FROM t)",
        "SELECT id, last_value(nullif(id % 2, 0)) IGNORE NULLS OVER (ORDER BY id) FROM t",
        "SELECT count(*) FILTER (WHERE id < 3) OVER () FROM t",
        "SELECT id, lag(id) OVER (ORDER BY id) AS a, lag(id) OVER (ORDER BY id DESC) AS b FROM t",
        "SELECT id FROM t UNION ALL SELECT 999",
        "SELECT id FROM t UNION ALL SELECT count(*) FROM t",
        "SELECT id FROM t AS OF EVENT 1 UNION ALL SELECT id FROM t AS OF EVENT 0 ORDER BY id",
        "SELECT qty FROM t UNION SELECT id FROM t AS OF EVENT 1",
        "SELECT unnest([id, qty]), map([sym], [id]) FROM t",
        "SELECT * FROM (SELECT id + 1 AS b FROM t) WHERE b > (SELECT max(id) AS b FROM t)",
        "SELECT id FROM t ORDER BY id DESC OFFSET 12",
        "SELECT id FROM t ORDER BY id LIMIT 2 OFFSET 4294967296",
        "SELECT id FROM t WHERE qty % 20 = 0 LIMIT 4294967296",
    ];
    assert_eq!(compare(queries.map(str::to_owned)).await, queries.len());
}
