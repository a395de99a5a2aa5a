"""What `segments --format duckdb` prints, run by DuckDB."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest


def in_duckdb(program, table, *args):
    call = program.ok("segments", table, "--format", "duckdb", *args).decode()
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return pa.table(connection.sql(f"SELECT * FROM {call}"))


def append(program, table, columns):
    pyarrow.feather.write_feather(pa.table(columns), program.folder / "rows.arrow")
    program.ok("append", table, "rows.arrow")


def test_every_point_reads_as_it_does_here(program):
    table = "year=2026/it's [a]*"
    pair = pa.struct({"a": pa.int32(), "b": pa.string()})
    one = {"a": 1, "b": "x"}
    first = {
        "id": pa.array([1], pa.int32()),
        "gone": ["old"],
        "s": pa.array([one], pair),
        "l": pa.array([[one]], pa.list_(pair)),
        "m": pa.array([[("k", one)]], pa.map_(pa.string(), pair)),
    }
    append(program, table, first)
    changes = [
        'RENAME id TO "the ""id"" it\'s\x1b"',
        'ALTER "the ""id"" it\'s\x1b" TYPE BIGINT',
        "DROP gone",
        "ADD gone VARCHAR",
        "DROP s.b",
        "RENAME s.a TO b",
        "RENAME l.item.a TO c",
        "DROP m.value.a",
        "ADD m.value.a INT",
    ]
    program.sql(";".join(f"ALTER TABLE t {change}" for change in changes), table)
    append(program, table, {"gone": ["new"]})
    program.ok("compact", table)
    for event in range(len(changes) + 3):
        ours = program.sql(f"SELECT * FROM t AS OF EVENT {event}", table)
        assert in_duckdb(program, table, "--event", event).to_pylist() == ours.to_pylist()
    nothing = in_duckdb(program, table, "--where", "gone = 'other'")
    assert (nothing.num_rows, nothing.column_names) == (0, ours.column_names)


def test_types_keep_their_values(program):
    at = datetime(2026, 3, 1, 9, 30, 0, 123000)
    cases = [
        (True, pa.bool_()),
        (-128, pa.int8()),
        (2**64 - 1, pa.uint64()),
        (0.5, pa.float32()),
        (Decimal("12.34"), pa.decimal128(38, 2)),
        (b"\0\xff", pa.binary(2)),
        ("é", pa.dictionary(pa.int8(), pa.string())),
        (date(2026, 3, 1), pa.date32()),
        (time(9, 30), pa.time32("ms")),
        (time(9, 30), pa.time64("ns")),
        ([1, 2], pa.list_(pa.int16(), 2)),
        (None, pa.null()),
        *[(at, pa.timestamp(unit)) for unit in ("ms", "us", "ns")],
        *[(at.replace(tzinfo=UTC), pa.timestamp(unit, "UTC")) for unit in ("ms", "us", "ns")],
    ]
    append(
        program, "t", {f"c{n}": pa.array([value], kind) for n, (value, kind) in enumerate(cases)}
    )
    found = in_duckdb(program, "t").to_pylist()[0]
    assert list(found.values()) == [value for value, _ in cases]


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_integers_stored_as_deltas_keep_their_values(program, bits):
    def many_then(kind, low, high):
        return pa.array([*range(20_000), low, high, None, low, 0, high], f"{kind}{bits}")

    columns = {
        "signed": many_then("int", -(2 ** (bits - 1)), 2 ** (bits - 1) - 1),
        "unsigned": many_then("uint", 0, 2**bits - 1),
    }
    append(program, "t", columns)
    [segment] = (program.folder / "t" / "data").glob("*.parquet")
    group = pyarrow.parquet.read_metadata(segment).row_group(0)
    # Our decoder couldn't skip over signed 32-bit deltas of such a range.
    has_deltas = ["DELTA_BINARY_PACKED" in group.column(at).encodings for at in range(2)]
    assert has_deltas == [bits != 32, True]
    assert in_duckdb(program, "t").to_pydict() == pa.table(columns).to_pydict()
    assert pyarrow.parquet.read_table(segment).to_pydict() == pa.table(columns).to_pydict()


@pytest.mark.parametrize("columns", [{"a": pa.array([1], pa.duration("s"))}, {"a": [1], "A": [2]}])
def test_what_it_would_misread_is_refused(program, columns):
    append(program, "t", columns)
    assert "--format arrow" in program.refusal("segments", "t", "--format", "duckdb")
