"""Frames of pandas and Polars come back equal, by those libraries' own tests."""

import subprocess
import sys
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ledgerlake import AppendableTable, BadInputError, sql
from pandas.testing import assert_frame_equal

DAYS = pd.date_range("2026-03-28", periods=3)
MONTHS = pd.period_range("2026-01", periods=3, freq="M")
SIZES = pd.CategoricalDtype(["small", "medium", "large", "unused"], ordered=True)


def series(values, dtype=None):
    return pd.Series(values, dtype=dtype)


PANDAS = {
    **{name: series([1, 0, 1], name) for name in ["bool", "int8", "uint64", "float16", "float32"]},
    **{name: series([1, None, 0], name) for name in ["boolean", "UInt8", "Float32", "float64"]},
    **{name: series(["é", None, ""], name) for name in ["str", "string[python]", "string"]},
    "large with nulls": series([2**62 + 1, None, 0], "Int64"),
    "nullable without nulls": series([1, 2, 3], "Int32"),
    "python str": series(["a", None, "b"], pd.StringDtype("python", np.nan)),
    "object text": series(["a", None, "b"], object),
    "object text with NaN": series(["a", np.nan, "b"], object),
    "object integers": series([2**62 + 1, None, 1], object),
    "object booleans": series([True, None, False], object),
    "none": series([None] * 3),
    "only NaN": series([np.nan] * 3, object),
    "bytes": series([b"\xff", None, b""]),
    "decimals": series([Decimal("1.10"), None, Decimal("-554.33")]),
    "dates": series([date(1, 1, 1), None, date(9999, 12, 31)]),
    "times": series([time(9, 30), None, time(0, 0, 0, 1)]),
    "lists": series([[2**62 + 1, None], None, []]),
    "arrays": series([np.array([0.5]), np.array([1.0, 2.0]), None]),
    "dicts": series([{"a": 1, "b": "x"}, None, {"a": None, "b": "y"}]),
    **{f"moments in {unit}": series(DAYS.as_unit(unit)) for unit in ["s", "ms", "us", "ns"]},
    **{f"spans in {unit}": series([1, None, -1], f"m8[{unit}]") for unit in ["s", "ns"]},
    "zone": series(DAYS.tz_localize("Europe/Paris")),
    "UTC": series(DAYS.tz_localize("UTC")),
    "offset": series(DAYS.tz_localize(timezone(timedelta(hours=5, minutes=30)))),
    "months": series([MONTHS[0], None, MONTHS[2]]),
    "fiscal quarters": series(MONTHS.asfreq("Q-MAR")),
    "intervals": series(pd.interval_range(0, 3, closed="left")),
    "intervals of time": series(pd.interval_range(DAYS[0], periods=3)),
    "arrow integers": series([1, None, 3], "int32[pyarrow]"),
    "arrow text": series(["a", None, "b"], pd.ArrowDtype(pa.string())),
    "arrow lists": series([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
    "categories": series(["b", None, "a"], "category"),
    "unused categories": series(["b", None, "a"], pd.CategoricalDtype(["z", "b", "a"])),
    "ordered": series(["large", None, "small"], SIZES),
    "ordered and all null": series([None] * 3, SIZES),
    "no categories": series([None] * 3, "category"),
    "object categories": series(["b", None, "a"], object).astype("category"),
    "nullable categories": series([2, None, 1], "Int64").astype("category"),
    "arrow categories": series([2, None, 1], "int32[pyarrow]").astype("category"),
    **{
        f"{'ordered ' * ordered}categories of {name}": series(
            pd.Categorical.from_codes([1, -1, 0], values[::-1], ordered)
        )
        for ordered in (False, True)
        for name, values in {
            "integers": [1, 2, 10],
            "floats": [0.1, 1.0, 1e30],
            "decimals": [Decimal("0.1"), Decimal(10**20)],
            "booleans": [False, True],
            "bytes": [b"a", b"\xff"],
            "dates": DAYS.date,
            "moments": list(DAYS.tz_localize("Europe/Paris")),
            "spans": list(DAYS - DAYS[0]),
            "periods": MONTHS,
        }.items()
    },
    "bins": series(pd.cut([1, 15, 99], [0, 10, 20, 30])),
}

INDEXES = {
    "named range": pd.RangeIndex(100, 106, 2, name="invoice"),
    "part of a range": pd.RangeIndex(5, 8),
    "nameless": pd.Index([7, 7, 1]),
    "named as a column": pd.Index(["x", "y", "z"], name="qty"),
    "nullable": pd.Index([1, None, 3], "Int64", name="id"),
    "days": DAYS,
    "business days": pd.bdate_range("2026-01-02", periods=3, tz="Asia/Tokyo", name="day"),
    "hours": pd.timedelta_range(0, periods=3, freq="h"),
    "periods": MONTHS.rename("month"),
    "intervals": pd.interval_range(0, 3),
    "categories": pd.CategoricalIndex(["large", "small", "large"], dtype=SIZES, name="size"),
    "levels": pd.MultiIndex.from_arrays(
        [["b", "a", "b"], MONTHS, list(DAYS)], names=["k", None, "d"]
    ),
}

HEADERS = {
    "counted": pd.RangeIndex(3),
    "named": pd.Index(["a", "b", "c"], name="measure"),
    "objects": pd.Index(["a", "b", "c"], object),
    "mixed": pd.Index(["key", 2025, 2026]),
    "dates": pd.Index(DAYS.date),
    "bins": pd.CategoricalIndex(pd.cut([1, 2, 3], 3)),
    "floats": pd.Index([0.25, 0.5, 0.75]),
    "days": DAYS.tz_localize("Europe/Paris"),
    "periods": MONTHS,
    "levels": pd.MultiIndex.from_arrays(
        [["qty", "qty", "eur"], [2025, 2026, 2026]], names=[None, "y"]
    ),
}

LEVELS = pl.Enum(["low", "a;b", "é", "unused"])
POLARS = {
    **{str(of): pl.Series([1, None, 0]).cast(of) for of in [pl.Boolean, pl.UInt64, pl.Float16]},
    **{str(of): pl.Series([1, None, 0]).cast(of) for of in [pl.Date, pl.Time, pl.Duration("ms")]},
    "floats": pl.Series([float("nan"), None, -0.0]),
    "text": pl.Series(["é" * 20, None, ""]),
    "bytes": pl.Series([b"\xff", None, b""]),
    "null": pl.Series([None] * 3),
    "decimals": pl.Series([Decimal("1.10"), None, Decimal("-5")], dtype=pl.Decimal(10, 2)),
    "zone": pl.Series([datetime(2026, 3, 1)] * 3, dtype=pl.Datetime("ns", "Europe/Paris")),
    "enum": pl.Series(["é", None, "low"], dtype=LEVELS),
    "categorical": pl.Series(["b", None, "a"], dtype=pl.Categorical),
    "own categories": pl.Series(
        ["b", None, "a"], dtype=pl.Categorical(pl.Categories("own", "", pl.UInt8))
    ),
    "list of enums": pl.Series([["a;b", None], None, []], dtype=pl.List(LEVELS)),
    "array of enums": pl.Series([["a;b"], None, [None]], dtype=pl.Array(LEVELS, 1)),
    "struct": pl.Series([{"e": "é"}, None, {"e": None}], dtype=pl.Struct({"e": LEVELS})),
    "matrix": pl.Series([[[1, 2]], None, [[3, None]]], dtype=pl.Array(pl.Int8, (1, 2))),
}


@pytest.fixture
def table(tmp_path):
    return AppendableTable.open_or_new(tmp_path / "t")


def ways_to_read(table):
    table = AppendableTable(table.location)
    return table, table.snapshot(), table.scan(), sql("SELECT * FROM t", {"t": table})


def comes_back(table, frame):
    table.append(frame)
    for rows in ways_to_read(table):
        assert_frame_equal(rows.to_pandas(), frame, check_exact=True)


@pytest.mark.parametrize("name", PANDAS)
def test_a_pandas_column_comes_back(table, name):
    frame = pd.DataFrame({"c": PANDAS[name]})
    comes_back(table, frame)
    table.append(frame)
    table.compact()
    assert_frame_equal(table.to_pandas(), pd.concat([frame, frame], ignore_index=True))
    assert_frame_equal(table.to_pandas(0), frame)


def test_a_pandas_frame_without_rows_comes_back(table):
    names = ["str", "UInt8", "zone", "months", "unused categories", "ordered", "bins"]
    comes_back(table, pd.DataFrame({name: PANDAS[name] for name in names})[:0])


@pytest.mark.parametrize("name", INDEXES)
def test_an_index_comes_back(table, name):
    comes_back(table, pd.DataFrame({"qty": [5, 6, 7]}, INDEXES[name]))


def test_an_index_comes_back_without_columns(table):
    comes_back(table, pd.DataFrame(index=pd.MultiIndex.from_arrays([["a", "b"]], names=["key"])))


@pytest.mark.parametrize("name", HEADERS)
def test_column_labels_come_back(table, name):
    comes_back(table, pd.DataFrame([[1, 2, 3]], columns=HEADERS[name]))


@pytest.mark.parametrize("name", POLARS)
def test_a_polars_column_comes_back(table, name):
    frame = pl.DataFrame({"c": POLARS[name]})
    table.append(frame)
    for rows in ways_to_read(table):
        polars.testing.assert_frame_equal(rows.to_polars(), frame)
    table.append(frame[1:])
    table.compact()
    polars.testing.assert_frame_equal(pl.DataFrame(table.scan()), pl.concat([frame, frame[1:]]))


def test_an_index_is_a_column_to_all_but_pandas(table):
    frame = pd.DataFrame({"qty": [5, 6]}, pd.RangeIndex(100, 102, name="invoice"))
    table.append(frame)
    table.append(pa.Table.from_pandas(frame))
    assert table.scan().read_all().to_pydict() == {"qty": [5, 6] * 2, "invoice": [100, 101] * 2}
    assert list(table.scan(select=["invoice"]).to_pandas()["invoice"]) == [100, 101] * 2
    sql("ALTER TABLE t RENAME COLUMN invoice TO bill", {"t": table})
    assert table.to_pandas().index.name == "bill"


def test_a_frame_may_be_appended_in_parts(table, tmp_path):
    frame = pd.DataFrame({"qty": range(6)})
    table.append(frame[:3])
    table.append(frame[3:])
    assert_frame_equal(table.to_pandas(), frame)

    labelled = AppendableTable.open_or_new(tmp_path / "labelled")
    labelled.append(frame.iloc[[5, 3, 4]])
    labelled.append(frame[:3])
    assert_frame_equal(labelled.to_pandas(), frame.iloc[[5, 3, 4, 0, 1, 2]])


def test_later_rows_are_not_forced_into_the_first_frames_habits(table):
    first = pd.DataFrame({"n": 1, "c": PANDAS["unused categories"].array}, DAYS.rename("day"))
    table.append(first)
    table.append(pa.table({"n": [None, 2**62 + 1], "c": ["new", "a"], "day": DAYS[:2]}))
    back = table.to_pandas()
    assert (list(back.index), back.index.freq) == ([*DAYS, *DAYS[:2]], None)
    assert list(back["n"][3:]) == [pd.NA, 2**62 + 1]
    assert list(back["c"][3:]) == ["new", "a"]
    assert list(back["c"].cat.categories) == ["z", "b", "a", "new"]


def test_periods_are_known_in_a_process_that_has_made_none(table):
    table.append(pd.DataFrame({"month": MONTHS}))
    script = (
        "import sys, pandas, ledgerlake; rows = ledgerlake.AppendableTable(sys.argv[1]).scan();"
        "print(*pandas.DataFrame.from_arrow(rows)['month'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, table.location], text=True)
    assert printed.split() == ["2026-01", "2026-02", "2026-03"]


def test_every_reader_gets_an_ordered_categorical_in_its_order(table):
    for size in "large", "small":
        table.append(pd.DataFrame({"size": series([size], SIZES)}))
    query = sql("SELECT DISTINCT size FROM t ORDER BY size", {"t": table})
    for rows in table.scan(), table.snapshot(), query:
        assert pd.DataFrame.from_arrow(rows)["size"].dtype == SIZES
        assert rows.to_polars()["size"].dtype == pl.Enum(SIZES.categories)
        assert duckdb.sql("SELECT * FROM rows").fetchall() == [("large",), ("small",)]
    assert [batch["size"].dictionary.to_pylist() for batch in query] == [list(SIZES.categories)]


def test_an_ordered_dictionary_of_pyarrow_keeps_its_order(table):
    def rows(*entries):
        return pa.table({"c": pa.DictionaryArray.from_arrays([1, 0], entries, ordered=True)})

    with pytest.raises(BadInputError, match='"c": its batches have different ordered categories'):
        table.append(pa.concat_tables([rows("z", "a"), rows("a", "z")]))
    table.append(rows("z", "a"))
    assert list(table.to_pandas()["c"].sort_values()) == ["z", "a"]


def ordered(*categories):
    return pd.DataFrame({"c": pd.Categorical(categories[:1], categories, ordered=True)})


def enum(*categories):
    return pl.DataFrame({"c": pl.Series(categories[:1], dtype=pl.Enum(categories))})


def frame_of(values):
    return pd.DataFrame({"c": values})


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (frame_of(MONTHS), frame_of(MONTHS.asfreq("D")), '"freq":"M".*"freq":"D"'),
        (frame_of(MONTHS), frame_of([202602]), "pandas.period, but the rows have plain Int64"),
        (frame_of([1]), frame_of(MONTHS), "plain Int64, but the rows have pandas.period"),
        (frame_of(INDEXES["intervals"]), frame_of(PANDAS["intervals"]), "right.*left"),
        (ordered("s", "l"), ordered("l", "s"), 'fixed as s < l, but the rows have "s" elsewhere'),
        (ordered("s", "l"), ordered("s", "l", "xl"), '"xl" too'),
        (ordered("s", "l"), frame_of(["xl"]), '"xl" too'),
        (ordered(2, 1), frame_of([3]), '"3" too'),
        (frame_of(pd.cut([1], [0, 5])), frame_of(pd.cut([1], [0, 9])), "categories are fixed"),
        (enum("low"), enum("top", "low"), '"top" too'),
        (enum("low"), frame_of(["top"]), '"top" too'),
        (enum("low").select(pl.all().implode()), pl.DataFrame({"c": [["top"]]}), '"top" too'),
    ],
)
def test_values_that_would_mean_something_else_are_refused(table, first, second, words):
    table.append(first)
    with pytest.raises(BadInputError, match=f'column "c.*{words}'):
        table.append(second)
    assert table.head == 0


def test_fixed_categories_hold_in_sql_until_the_column_is_replaced(table):
    table.append(enum("low", "mid", "high"))
    table.append(enum("mid", "high"))
    insert = "INSERT INTO t VALUES ('top')"
    for statement in insert, "UPDATE t SET c = 'top'":
        with pytest.raises(BadInputError, match="fixed as low < mid < high"):
            sql(statement, {"t": table})
    sql("UPDATE t SET c = 'high' WHERE c = 'mid'", {"t": table})
    replace = ["ALTER TABLE t ADD COLUMN d TEXT", "UPDATE t SET d = c", "ALTER TABLE t DROP c"]
    for statement in *replace, insert:
        sql(statement, {"t": table})
    assert table.to_polars()["d"].to_list() == ["low", "high", "top"]


@pytest.mark.parametrize("dtype", [pl.Object, pl.Int128, pl.List(pl.UInt128)], ids=str)
def test_polars_types_that_arrow_lacks_are_refused_by_name(table, dtype):
    with pytest.raises(
        BadInputError, match=f'"c" has Polars\' type {getattr(dtype, "inner", dtype)}'
    ):
        table.append(pl.DataFrame({"c": pl.Series([None], dtype=dtype)}))


@pytest.mark.parametrize("convert", [pa.table, lambda frame: frame], ids=["8 bits", "pandas"])
def test_categories_may_outgrow_the_keys_of_one_frame(table, tmp_path, convert):
    names = [f"{prefix}{n:02}" for prefix in "ab" for n in range(100)]
    for some in names[:100], names[100:]:
        table.append(convert(frame_of(pd.Categorical(some))))
    assert_frame_equal(table.to_pandas(), frame_of(pd.Categorical(names)))
    assert list(pd.DataFrame.from_arrow(table.scan(where="c <> ''"))["c"]) == names
    sql(
        f"COPY (SELECT * FROM t ORDER BY c) TO '{tmp_path / 'out.parquet'}'", {"t": table}
    ).read_all()
    assert pq.read_table(tmp_path / "out.parquet")["c"].to_pylist() == names


def test_polars_categories_are_copied_to_parquet(table, tmp_path):
    frame = pl.DataFrame({name: POLARS[name] for name in ["enum", "categorical", "list of enums"]})
    table.append(frame)
    for rows in table, frame:
        sql(f"COPY t TO '{tmp_path / 'out.parquet'}'", {"t": rows})
        polars.testing.assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), frame)


def test_a_column_of_none_takes_its_type_from_later_rows(table):
    table.append(pd.DataFrame({"note": [None], "month": [None]}))
    table.append(pd.DataFrame({"note": ["late"], "month": MONTHS[:1]}))
    expected = pd.DataFrame({"note": [None, "late"], "month": series([None, MONTHS[0]])})
    assert_frame_equal(table.to_pandas(), expected)


def test_an_object_with_only_the_array_interface_is_rows(table):
    class Batch:
        def __arrow_c_array__(self, requested_schema=None):
            return pa.record_batch({"id": [1, 2]}).__arrow_c_array__(requested_schema)

    table.append(Batch())
    assert table.scan().read_all().to_pydict() == {"id": [1, 2]}


def test_a_uuid_is_found_by_its_text_and_by_itself(table):
    refs = [UUID(int=n << 100) for n in range(3)]
    table.append(pa.table({"ref": pa.array([ref.bytes for ref in refs[:2]], pa.uuid())}))
    table.append(pa.table({"ref": [str(refs[2])]}))
    for ref in refs:
        for wanted in ref, str(ref), [ref], [str(ref), None], (str(ref), ref):
            assert table.scan(where={"ref": wanted}).read_all()["ref"].to_pylist() == [ref]
    found = sql("SELECT ref FROM t WHERE ref = $1", {"t": table}, params=[refs[1]])
    assert list(found.to_pandas()["ref"]) == [refs[1]]
    table.delete({"ref": str(refs[0])})
    assert table.scan().read_all()["ref"].to_pylist() == refs[1:]


def test_a_column_of_fixed_categories_takes_others_once_it_is_text(table):
    def levels(*values):
        return pl.DataFrame({"level": pl.Series(values, dtype=pl.Enum(values))})

    table.append(levels("low"))
    with pytest.raises(BadInputError, match="ALTER COLUMN"):
        table.append(levels("top"))
    sql("ALTER TABLE t ALTER COLUMN level TYPE TEXT", {"t": table}).read_all()
    table.append(levels("top"))
    assert table.to_polars()["level"].to_list() == ["low", "top"]
    assert list(table.to_pandas()["level"]) == ["low", "top"]


def test_periods_can_be_copied_in_sql(table):
    table.append(frame_of(MONTHS))
    sql("INSERT INTO t SELECT * FROM t", {"t": table}).read_all()
    assert list(table.to_pandas()["c"]) == [*MONTHS, *MONTHS]


@pytest.mark.parametrize("missing, later", [(np.nan, "late"), (pd.NaT, DAYS.tz_localize("UTC")[0])])
def test_a_column_that_pandas_filled_with_missing_values_waits_for_its_type(table, missing, later):
    table.append(frame_of([missing]))
    assert_frame_equal(table.to_pandas(), frame_of([missing]))
    table.append(frame_of([later]))
    assert table.to_pandas()["c"][1] == later
