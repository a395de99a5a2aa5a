"""DELETE and UPDATE choose the rows that DuckDB does, or are refused."""

import json
import os
import random

import duckdb

SETUP = """
INSERT INTO t VALUES (1, 1, 2), (2, 2, NULL), (3, NULL, 1), (4, 3, 3);
INSERT INTO t VALUES (5, NULL, NULL), (6, 4, 1), (7, 1, 1), (8, 5, 9);
CREATE TEMPORARY TABLE u (n INT, k INT);
INSERT INTO u VALUES (1, 1), (2, NULL), (3, 3), (3, 1), (6, 4), (7, 2), (NULL, 5);
"""
COLUMNS = "id INT, x INT, y INT"

CANDIDATES = [
    "SELECT k FROM u",
    "SELECT k FROM u WHERE k < 4",
    "SELECT k FROM u WHERE n > 100",
    "SELECT max(k) FROM u",
    "SELECT k FROM u WHERE n = id",
    "SELECT k FROM u WHERE n < id",
    "SELECT DISTINCT k + 1 FROM u WHERE n = y",
    "SELECT max(k) FROM u WHERE n = id GROUP BY n",
    "SELECT k FROM u UNION SELECT n FROM u WHERE n > 5",
    "SELECT n FROM u ORDER BY n LIMIT 2",
    "SELECT y FROM t AS other WHERE other.id > 5",
]
TESTS = [
    "EXISTS (SELECT 1 FROM u WHERE k = x)",
    "EXISTS (SELECT 1 FROM u WHERE k = x AND n > y LIMIT 1)",
    "EXISTS (SELECT 1 FROM u WHERE k = x GROUP BY k HAVING count(*) > 1)",
    "EXISTS (SELECT 1 FROM u WHERE n > 100)",
    "(SELECT count(*) FROM u WHERE k = x) = 0",
    "(SELECT coalesce(max(n), 0) FROM u WHERE k = y) < 3",
    "x > (SELECT avg(k) FROM u)",
    "x >= ALL (SELECT k FROM u WHERE k < 4)",
    "x <> ALL (SELECT k FROM u WHERE n = id)",
    "y < ANY (SELECT k FROM u)",
]


def atom(rng):
    value, no = rng.choice("xxxy"), rng.choice(["", "NOT "])
    items = ", ".join(rng.sample(["1", "2", "3", "4", "5", "NULL", "y"], rng.randint(1, 4)))
    return rng.choice(
        [
            f"{value} {no}IN ({items})",
            f"{value} {no}IN ({items})",
            f"{value} {rng.choice(['=', '=', '<>', '<'])} {rng.randint(1, 4)}",
            f"{rng.choice([value, value, '4'])} {no}IN ({rng.choice(CANDIDATES)})",
            rng.choice([*TESTS, "NULL", "1 = 0", "x IS NULL", "x BETWEEN 2 AND y"]),
        ]
    )


def condition(rng, depth):
    if depth == 0:
        return atom(rng)
    a, b = condition(rng, depth - 1), condition(rng, rng.randrange(depth))
    return rng.choice(
        [
            f"({a}) AND ({b})",
            f"({a}) OR ({b})",
            f"NOT (({a}) AND ({b}))",
            f"NOT (({a}) OR ({b}))",
            f"({a}) IS {rng.choice(['NULL', 'NOT TRUE'])}",
            f"CASE WHEN {a} THEN {b} END",
        ]
    )


def ours(program, statements):
    program.ok("create", "t", "--schema", COLUMNS)
    script = SETUP + "".join(f"{statement};" for statement in statements)
    rows = program.ok("sql", "-t", "t", "--format", "jsonl", script).decode().splitlines()
    return [row["ids"] or [] for row in map(json.loads, rows) if "ids" in row]


def test_random_conditions_choose_what_duckdb_chooses(program):
    rng = random.Random(int(os.environ.get("SEED", 0)))
    conditions = [
        "x NOT IN (1, 2) OR x NOT IN (3, 4)",
        "x IN (1, 2) AND x NOT IN (3, NULL)",
        "NOT ((x = 1 OR x = 2) AND (x = 3 OR x = 4))",
        "NOT EXISTS (SELECT count(*) FROM u WHERE k = x)",
        "EXISTS (SELECT 1 FROM u WHERE k = x OFFSET 1)",
        "EXISTS (SELECT 1 FROM u WHERE k = x HAVING count(*) = 0)",
        "x IN (SELECT k FROM u WHERE n = id ORDER BY k LIMIT 1)",
        *(f"{value} NOT IN ({query})" for query in CANDIDATES for value in "x4"),
        *(f"{no}({test})" for test in TESTS for no in ("", "NOT ")),
        *(condition(rng, rng.randint(1, 2)) for _ in range(200)),
    ]
    # The mark shows which rows were chosen, and the next update takes it off again.
    ids = "SELECT array_agg(-id ORDER BY -id) AS ids FROM t WHERE id < 0"
    statements = [
        statement
        for where in conditions
        for statement in (f"UPDATE t SET id = -id WHERE {where}", ids, "UPDATE t SET id = abs(id)")
    ]
    found = ours(program, statements)
    duck = duckdb.connect()
    duck.sql(f"CREATE TABLE t ({COLUMNS}); {SETUP}")
    wrong = []
    for where, chosen in zip(conditions, found, strict=True):
        expected = duck.sql(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchall()
        if chosen != [id for (id,) in expected]:
            wrong.append((where, chosen, expected))
    assert wrong == []


def test_a_lookup_that_finds_two_rows_changes_nothing(program):
    program.ok("create", "t", "--schema", COLUMNS)
    statement = "UPDATE t SET x = (SELECT k FROM u WHERE n = id)"
    assert "more than one row" in program.refusal("sql", "-t", "t", SETUP + statement)
    assert program.rows()["x"].to_pylist() == [1, 2, None, 3, None, 4, 1, 5]
