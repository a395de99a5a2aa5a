"""A short run against DuckDB. LEDGERLAKE names the built program, and run.py makes long runs."""

import os
from datetime import date, datetime, timezone
from decimal import Decimal

import pytest
from compare import same_rows, same_value
from engines import Answer, DuckDB, Program
from pyarrow import MonthDayNano
from report import REFUSED, RIGHT, UNJUDGED, WRONG, summary, write_failures
from run import judge, passes, run
from statements import Statement
from tables import INT, Field, Table

NOON = datetime(2025, 3, 10, 12)
TABLES = [Table("t", [Field("n", INT, "INT", True)], [["(70000)"], ["(NULL)"]])]


def test_random_statements_get_the_answers_of_duckdb(tmp_path):
    cases = run(os.environ["LEDGERLAKE"], seed=0, statements=1500, jobs=os.cpu_count())
    failures = tmp_path / "failures.sql"
    write_failures(cases, failures)
    print(summary(cases))
    if not passes(cases):
        pytest.fail(f"{failures} begins:\n{failures.read_text()[:8000]}", pytrace=False)


@pytest.mark.parametrize(
    ("expected", "same", "different"),
    [
        (2**53 + 1, Decimal(2**53 + 1), Decimal(2**53)),
        (Decimal("0.30"), Decimal("0.3"), Decimal("0.30000000000000004")),
        (0.3, Decimal("0.30000000000000004"), Decimal("0.3000000001")),
        (True, True, 1),
        ("", "", None),
        (date(2025, 3, 10), "2025-03-10", "2025-03-10T00:00:00"),
        (NOON, "2025-03-10T12:00:00", "2025-03-10T12:00:00.000000001"),
        (NOON.replace(tzinfo=timezone.utc), "2025-03-10T21:00:00+09:00", "2025-03-10T12:00:00"),
        (MonthDayNano([0, -1, -500_000_000]), "-PT86400.5S", "PT86400.5S"),
    ],
)
def test_the_comparison_tells_near_values_apart(expected, same, different):
    assert same_value(same, expected)
    assert not same_value(different, expected)


def test_the_comparison_counts_repeats_and_minds_an_order():
    assert not same_rows([(1,), (1,), (2,)], [(1,), (2,), (2,)])
    assert same_rows([(2,), (1,)], [(1,), (2,)])
    assert not same_rows([(2,), (1,)], [(1,), (2,)], is_ordered=True)


def test_a_wrapped_product_is_wrong_although_duckdb_overflows():
    square, oracle = Statement("SELECT max(n * n) FROM t"), DuckDB(TABLES)
    assert judge(square, Answer([[(70000**2 % 2**32,)]]), oracle)[0] == WRONG
    assert judge(square, Answer([[(70000**2,)]]), oracle)[0] == UNJUDGED


def test_a_refusal_or_a_change_leaves_the_next_statement_alone(tmp_path):
    statements = [
        Statement("DELETE FROM t WHERE n IS NULL", target="t"),
        Statement("SELECT «missing¦1»"),
        Statement("UPDATE t SET n = «missing¦1»", target="t"),
        Statement("SELECT count(*) FROM t"),
        Statement("SELECT «1 +* FROM¦1»"),
        Statement("UPDATE t SET n = «1¦2»", target="t"),
    ]
    program = Program(os.path.abspath(os.environ["LEDGERLAKE"]), tmp_path, TABLES, partitions=2)
    pairs, oracle = zip(statements, program.answers(statements), strict=True), DuckDB(TABLES)
    verdicts = [judge(statement, found, oracle)[0] for statement, found in pairs]
    assert verdicts == [RIGHT, REFUSED, REFUSED, RIGHT, REFUSED, WRONG]


def test_a_lookup_in_such_a_small_table_is_filtered_while_it_is_decoded(tmp_path):
    fields = [Field("id", INT, "INT", False), Field("n", INT, "INT", True)]
    tables = [Table("t", fields, [["(1, 5)", "(2, 9)", "(3, 7)"]])]
    program = Program(os.path.abspath(os.environ["LEDGERLAKE"]), tmp_path, tables, partitions=1)
    [plan], _ = program.run(["EXPLAIN ANALYZE SELECT * FROM t WHERE n = 7"], "--table", "t")
    assert "pushdown_rows_pruned=2" in str(plan)
