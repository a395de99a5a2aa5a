"""A dict in `where` is bound as values."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import ids
from ledgerlake import AppendableTable, BadInputError, Between, sql

NOON = datetime(2026, 3, 1, 12)
NANOS = [pd.Timestamp(NOON, tz="UTC") + pd.Timedelta(n, "ns") for n in range(3)]

# Three values in order, for each type.
COLUMNS = [
    (pa.int8(), [-128, 0, 127]),
    (pa.int64(), [2**53, 2**53 + 1, 2**63 - 1]),
    (pa.uint64(), [2**63 - 1, 2**64 - 2, 2**64 - 1]),
    (pa.float64(), [-0.5, 0.1, float("inf")]),
    (pa.float32(), list(np.float32([0.1, 0.2, 0.3]))),
    (pa.decimal128(38, 2), [Decimal(f"{10**30}.0{n}") for n in range(3)]),
    (pa.string(), ["' OR 1=1 --", 'a"b\\', "é\0"]),
    (pa.dictionary(pa.int8(), pa.string()), ["a", "b", "c"]),
    (pa.binary(), [b"\0", b"'", b"\xff"]),
    (pa.date32(), [date(1, 1, 1), date(2026, 3, 1), date(9999, 12, 31)]),
    (pa.time64("us"), [time(0), time(0, 0, 0, 1), time(23)]),
    (pa.duration("s"), [timedelta(seconds=n) for n in range(3)]),
    (pa.duration("ns"), [pd.Timedelta(1000 + n) for n in range(3)]),
    (pa.timestamp("ms"), [NOON + timedelta(milliseconds=n) for n in range(3)]),
    (
        pa.timestamp("us", "Asia/Tokyo"),
        [NOON.replace(day=n, tzinfo=UTC) for n in (1, 2, 3)],
    ),
    (pa.timestamp("ns", "UTC"), NANOS),
]


@pytest.mark.parametrize(("type", "values"), COLUMNS, ids=lambda given: str(given)[:20])
def test_values_lists_and_ranges_of_each_type(tmp_path, type, values):
    name, (low, middle, high) = 'A.b "c" OR true', values
    table = AppendableTable.open_or_new(tmp_path)
    for id, value in enumerate([*values, None]):
        table.append(pa.table({"id": [id], name: pa.array([value], type)}))
    for wanted, expected in [
        (middle, [1]),
        (None, [3]),
        ([pd.NA, pd.NaT], [3]),
        ([low, high], [0, 2]),
        ({middle, None}, [1, 3]),
        ([], []),
        ((low, middle), [0, 1]),
        ((middle, None), [1, 2]),
        (Between(low, middle), [0, 1]),
        (Between(middle, None), [1, 2]),
        ((None, middle), [0, 1]),
        ((None, None), [0, 1, 2]),
        ((high, low), []),
    ]:
        assert ids(table, where={name: wanted}) == expected, wanted


def test_a_value_is_not_narrowed_to_its_column(tmp_path):
    table = AppendableTable.open_or_new(tmp_path)
    table.append(
        pa.table({"id": pa.array([1], pa.int8()), "at": pa.array([NOON], pa.timestamp("s"))})
    )
    late = NOON + timedelta(microseconds=1)
    for where in [
        {"id": 257},
        {"id": 1.5},
        {"id": (1.5, 2**70)},
        {"at": late},
        {"at": (late, None)},
    ]:
        assert ids(table, where=where) == [], where
    assert ids(table, where={"id": (0.5, 2**70), "at": (None, late)}) == [1]


def test_a_list_of_any_length_finds_both_zeros(tmp_path):
    table = AppendableTable.open_or_new(tmp_path)
    table.append(pa.table({"id": [1, 2], "x": [-0.0, 0.0]}))
    for length in (1, 3, 30):
        assert ids(table, where={"x": [float(n) for n in range(length)]}) == [1, 2]


def test_a_filter_skips_segments_in_text_and_as_a_dict(trades):
    for where in ["qty BETWEEN 30 AND 60 AND sym = 'A'", {"qty": (30, 60), "sym": "A"}]:
        rows, stats = trades.scan_as_of(3, where=where, select=["qty", "id"])
        assert rows.to_pydict() == {"qty": [30, 60], "id": [3, 6]}
        assert (stats["segments_scanned"], stats["segments_skipped"]) == (2, 2)
        assert [file["path"] for file in trades.plan(where=where)] == trades.segments_as_of(3)[1:3]
    assert len(trades.plan()) == len(trades.plan(where={})) == 4


def test_a_wrong_filter_is_refused(trades):
    for where, words in [
        ({"nope": 1}, "nope"),
        ({"id": (1, 2, 3)}, "a tuple is a range"),
        ("id = 1; DROP TABLE t", "found: ;"),
        (" OR ".join(["id = 1"] * 100_000), "2000"),
    ]:
        with pytest.raises(BadInputError, match=words):
            trades.scan(where=where)
    for where in [5, {"id": object()}]:
        with pytest.raises(TypeError):
            trades.scan(where=where)
    assert ids(trades, where={"id": list(range(11, 50_000))}) == [11]


def test_a_float_beside_a_decimal_means_its_shortest_spelling(tmp_path):
    table = AppendableTable.open_or_new(tmp_path)
    amounts = pa.array(map(Decimal, ["129.95", "554.33", "800.00"]), pa.decimal128(18, 2))
    table.append(pa.table({"id": [0, 1, 2], "amt": amounts, "rate": np.float32([0.1, 0.2, 0.3])}))
    for where, expected in [
        ({"amt": 554.33}, [1]),
        ({"amt": [129.95, 554.33, 1.1, 2.2]}, [0, 1]),
        ({"amt": Between(129.95, 554.33)}, [0, 1]),
        ({"amt": 554.3300000000002}, []),
        ({"rate": 0.1}, [0]),
        ("amt = 554.33 OR rate = 0.3", [1, 2]),
    ]:
        assert ids(table, where=where) == expected, where
    found = sql("SELECT id FROM t WHERE amt > $1", {"t": table}, params=[554.33])
    assert found.read_all().to_pylist() == [{"id": 2}]
    sql("UPDATE t SET amt = amt + $1 WHERE id = 0", {"t": table}, params=[0.1])
    assert ids(table, where={"amt": 130.05}) == [0]


def test_a_time_with_a_zone_is_an_instant(tmp_path):
    table = AppendableTable.open_or_new(tmp_path)
    times = [NOON, datetime(9999, 12, 31)]
    zoned = pa.array(times, pa.timestamp("us")).cast(pa.timestamp("us", "America/New_York"))
    table.append(pa.table({"id": [0, 1], "naive": times, "zoned": zoned}))
    in_tokyo = NOON.replace(hour=21, tzinfo=timezone(timedelta(hours=9)))
    for column in ["naive", "zoned"]:
        assert ids(table, where={column: in_tokyo}) == [0]
        assert ids(table, where=f"{column} = TIMESTAMPTZ '2026-03-01 21:00:00+09:00'") == [0]
        assert ids(table, where=f"{column} > '9000-01-01'") == [1]
        found = sql(f"SELECT id FROM t WHERE {column} = $1", {"t": table}, params=[in_tokyo])
        assert found.read_all().to_pylist() == [{"id": 0}]
