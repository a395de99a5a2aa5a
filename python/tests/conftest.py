"""These tests run against the installed package."""

from pathlib import Path

import pyarrow as pa
import pytest
from ledgerlake import AppendableTable


def rows(first, end):
    ids = range(first, end)
    return pa.table(
        {"id": ids, "sym": ["ABC"[id % 3] for id in ids], "qty": [10 * id for id in ids]}
    )


def ids(table, point=None, **options):
    return table.scan(point, **options).read_all()["id"].to_pylist()


def flip(path, at=0.5):
    data = bytearray(Path(path).read_bytes())
    data[int(len(data) * at)] ^= 1
    Path(path).write_bytes(data)


@pytest.fixture
def trades(tmp_path):
    """Event n appended the ids 3n, 3n + 1 and 3n + 2."""
    table = AppendableTable.open_or_new(tmp_path / "trades")
    for n in range(4):
        table.append(rows(3 * n, 3 * n + 3))
    return table
