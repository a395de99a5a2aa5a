"""Builds a small table in a scratch folder, and reads its past. `docs/python.md` has more."""

import os
import tempfile

import pyarrow as pa
from ledgerlake import AppendableTable

with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    writer = AppendableTable.open_or_new("trades")
    for day in range(5):
        writer.append(pa.table({"id": [day], "sym": ["AAPL"], "qty": [200 * day]}))

    trades = AppendableTable("trades")
    rows, stats = trades.scan_as_of(3, where={"qty": (100, 500)}, select=["id", "qty"])
    assert stats["as_of_event"] == 3
    paths = trades.segments_as_of(3)

    assert rows.to_pydict() == {"id": [1, 2], "qty": [200, 400]}
    print(trades, rows, stats, *paths, sep="\n")
    os.chdir(os.pardir)
