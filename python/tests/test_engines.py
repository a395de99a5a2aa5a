"""The real pyarrow, pandas, Polars, DuckDB and DataFusion, in and out."""

import os
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import datafusion
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import flip
from ledgerlake import AppendableTable, IntegrityError, sql

MIXED = pa.table(
    {
        "id": [1, 2],
        "text": ["é", None],
        "x": [0.5, -1.0],
        "ok": [True, False],
        "price": pa.array([Decimal("1.25"), None], pa.decimal128(9, 2)),
        "day": [date(2026, 3, 1), None],
        "at": [datetime(2026, 3, 1, 9, 30, tzinfo=UTC), None],
        "list": [[1, 2], None],
        "struct": [{"a": "b"}, None],
    }
)


def registered(snapshot, config=None):
    context = datafusion.SessionContext(config)
    context.register_table("t", snapshot)
    return context


# Each takes a snapshot into that engine's own kind of table, and gives that as pyarrow's.
ENGINES = {
    "pyarrow": pa.table,
    "pandas": lambda rows: pa.table(pd.DataFrame.from_arrow(rows)),
    "Polars": lambda rows: pl.DataFrame(rows).to_arrow(),
    "DuckDB": lambda rows: duckdb.connect().from_arrow(rows).to_arrow_table(),
    "DataFusion": lambda rows: registered(rows).sql("SELECT * FROM t").to_arrow_table(),
}
SOURCES = {
    "pyarrow": lambda rows: rows,
    "a batch": lambda rows: rows.to_batches()[0],
    "pandas": lambda rows: rows.to_pandas(),
    "Polars": pl.from_arrow,
    "DuckDB": duckdb.from_arrow,
    "DataFusion": lambda rows: datafusion.SessionContext().from_arrow(rows),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_gets_the_rows_of_a_past_point(tmp_path, engine):
    table = AppendableTable.open_or_new(tmp_path)
    table.append(MIXED[:1])
    table.append(MIXED[1:])
    sql("ALTER TABLE t DROP COLUMN text", {"t": table})
    table.delete({"id": 1})
    assert ENGINES[engine](table.snapshot(1)).sort_by("id").to_pylist() == MIXED.to_pylist()


@pytest.mark.parametrize("source", SOURCES)
def test_each_engine_appends_to_a_new_table_and_to_one_of_anothers(tmp_path, source):
    new = AppendableTable.open_or_new(tmp_path / "new")
    for table in [new, AppendableTable.create(tmp_path / "old", MIXED.schema)]:
        table.append(SOURCES[source](MIXED))
        assert table.scan().read_all().to_pylist() == MIXED.to_pylist()


def noisy(place, **options):
    """Two segments of several row groups."""
    table, rng = AppendableTable.open_or_new(place, **options), np.random.default_rng(0)
    for first in (0, 600_000):
        table.append(pa.table({"id": np.arange(first, first + 600_000), "x": rng.random(600_000)}))
    return table


@pytest.fixture(scope="module")
def tampered(tmp_path_factory):
    table = noisy(tmp_path_factory.mktemp("tampered"))
    flip(table.segments_as_of(1)[1], at=0.7)
    return table.location


@pytest.mark.parametrize("level", ["full", "on-read"])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_tampered_segment_raises_in_each_engine(tampered, engine, level):
    table = AppendableTable(tampered, verify=level)
    with pytest.raises(Exception, match="integrity check failed: segment data/"):
        ENGINES[engine](table.snapshot())
    assert ENGINES[engine](table.snapshot(0)).num_rows == 600_000


def test_damage_met_part_way_keeps_its_class_and_never_looks_like_the_end(tampered, tmp_path):
    scan = AppendableTable(tampered, verify="on-read").scan()
    batches = iter(scan)
    assert next(batches).num_rows > 0
    copy = AppendableTable.open_or_new(tmp_path)
    for read in [
        lambda: list(batches),
        lambda: next(batches),
        scan.read_all,
        lambda: copy.append(scan),
    ]:
        with pytest.raises(IntegrityError):
            read()
    assert copy.head is None


def test_datafusion_reads_only_the_segments_row_groups_and_columns_that_it_needs(tampered):
    context = registered(AppendableTable(tampered, verify="on-read").snapshot())
    for query, expected in [
        ("SELECT count(x) FROM t WHERE id < 600000", 600_000),
        ("SELECT count(x) FROM t WHERE id BETWEEN 600000 AND 600009", 10),
        ("SELECT max(id + 1) FROM t", 1_200_000),
    ]:
        assert context.sql(query).to_arrow_table()[0].to_pylist() == [expected], query
    with pytest.raises(Exception, match="integrity check failed"):
        context.sql("SELECT sum(x) FROM t").collect()


def test_datafusion_joins_two_points_and_runs_a_plan_again(trades):
    context = registered(trades.snapshot(), datafusion.SessionConfig().with_target_partitions(3))
    context.register_table("old", trades.snapshot(1))
    double = datafusion.udf(
        lambda n: pa.compute.multiply(n, 2), [pa.int64()], pa.int64(), "stable", "double"
    )
    context.register_udf(double)
    for query, expected in [
        ("SELECT count(*) FROM t JOIN old USING (id)", 6),
        ("SELECT count(*) FROM (SELECT * FROM t LIMIT 4)", 4),
        ("SELECT count(*) FROM t WHERE double(id) = 4 OR upper(sym) = 'A'", 5),
        ("SELECT id FROM t WHERE qty < 50 ORDER BY id DESC LIMIT 1", 4),
        (
            "WITH RECURSIVE r AS (SELECT 0 AS n UNION ALL SELECT id + 1 FROM r JOIN t ON id = n) "
            "SELECT max(n) FROM r",
            12,
        ),
    ]:
        assert context.sql(query).to_arrow_table()[0].to_pylist() == [expected], query
    with pytest.raises(Exception, match="(?i)insert"):
        context.sql("INSERT INTO t SELECT * FROM old").collect()


def test_a_function_in_a_filter_is_the_hosts(tmp_path):
    table = AppendableTable.open_or_new(tmp_path)
    table.append(pa.table({"n": [5], "day": ["2020-01-01 00:00:00"]}))
    context = registered(table.snapshot())
    context.register_udf(
        datafusion.udf(pa.compute.negate, [pa.int64()], pa.int64(), "immutable", "abs")
    )
    context.sql("SET datafusion.execution.time_zone = '+09:00'")
    for where in ["abs(n) = -5", "to_unixtime(to_timestamp(day)) = 1577804400"]:
        assert context.sql(f"SELECT n FROM t WHERE {where}").to_pydict() == {"n": [5]}, where


@pytest.mark.skipif("OTHER_DATAFUSION" not in os.environ, reason="see .ci/python")
def test_another_major_version_of_datafusion_is_named(trades):
    script = (
        "import datafusion, ledgerlake, sys;"
        "snapshot = ledgerlake.AppendableTable(sys.argv[1]).snapshot();"
        "print(datafusion.SessionContext().from_arrow(snapshot).count());"
        "datafusion.SessionContext().register_table('t', snapshot)"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script, trades.location],
        env={**os.environ, "PYTHONPATH": os.environ["OTHER_DATAFUSION"]},
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stdout) == (1, "12\n")
    assert "built for DataFusion 55, but datafusion 54.0.0 is installed" in ran.stderr


def test_duckdb_reads_one_scan_twice_in_a_query(trades):
    scan = trades.scan(1)
    connection = duckdb.connect()
    connection.register("s", scan)
    for _ in range(2):
        assert connection.sql("SELECT count(*) FROM s a, s b").fetchall() == [(36,)]


def test_buffers_cross_both_ways_without_a_copy():
    given = pa.table({"x": np.arange(1000)})
    back = pa.table(sql("SELECT * FROM m", {"m": given}))
    assert back["x"].chunk(0).buffers()[1].address == given["x"].chunk(0).buffers()[1].address
