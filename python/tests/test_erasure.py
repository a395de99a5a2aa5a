"""Erasing rows and cells."""

import pyarrow.parquet as pq
import pytest
from conftest import ids, rows
from ledgerlake import AppendableTable, BadInputError, ErasedError, sql


@pytest.fixture
def table(tmp_path):
    table = AppendableTable.open_or_new(tmp_path / "t", personal="sym")
    table.append(rows(0, 3))
    return table


def test_cells_go_and_the_rest_of_the_past_reads(table, tmp_path):
    planned = table.erase({"id": 1}, columns=["sym"], dry_run=True)
    assert (planned["event"], planned["rows"], planned["points"]) == (None, 1, 1)
    assert table.erase("id = 1", columns="sym", message="Request 812")["event"]["event"] == 1
    assert table.log()[1]["message"] == "Request 812"
    assert table.verify()["erasures"][0]["proven_columns"] == ["id", "sym", "qty"]
    assert ids(table, 0, select=["id"]) == [0, 1, 2]
    with pytest.raises(ErasedError, match="event 1 erased") as refusal:
        ids(table, 0)
    assert refusal.value.event == 1
    for rest in [table.without_erased(), AppendableTable(tmp_path / "t", without_erased=True)]:
        left, stats = rest.scan_as_of(0)
        assert (left["sym"].to_pylist(), stats["rows_erased"]) == (["A", None, "C"], 1)
    past = "SELECT count(sym) AS n FROM t AS OF EVENT 0"
    with pytest.raises(ErasedError):
        sql(past, {"t": table}).read_all()
    assert sql(past, {"t": table.without_erased()}).read_all()["n"].to_pylist() == [2]


def test_a_whole_row_goes(table):
    with pytest.raises(BadInputError, match="name a column"):
        table.erase("id = 1", columns=[])
    assert table.erase("id = 1")["vouched_columns"] == ["id", "qty"]
    assert ids(table) == ids(table.without_erased(), 0) == [0, 2]


def test_an_export_leaves_columns_out(table, tmp_path):
    assert (
        table.export(0, table.anchor(), tmp_path / "out", without_columns="sym")["vouched_columns"]
        == []
    )
    assert pq.read_table(tmp_path / "out/rows.parquet").column_names == ["id", "qty"]
