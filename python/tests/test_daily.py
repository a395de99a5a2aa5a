"""Keys, upserts, transactions and differences."""

import pyarrow as pa
import pytest
from conftest import ids, rows
from ledgerlake import AppendableTable, BadInputError, ConflictError, sql


@pytest.fixture
def accounts(tmp_path):
    table = AppendableTable.open_or_new(tmp_path / "t", primary_key="id", memory_limit=64 << 20)
    table.append(rows(0, 4))
    return table


def counts(event):
    return event["added_records"], event["updated_records"], event["deleted_records"]


def test_an_extract_is_recorded_as_what_differs_and_can_be_undone(accounts):
    extract = rows(1, 5).to_pandas()
    extract.loc[1, "qty"] = 21
    with pytest.raises(BadInputError, match="a second row with id = "):
        accounts.append(extract)
    for most in [0, "10%"]:
        with pytest.raises(BadInputError, match="cut off"):
            accounts.upsert(extract, delete_missing=True, max_deletes=most)
    event = accounts.upsert(extract, delete_missing=True, metadata={"day": "Tuesday"})
    assert (counts(event), event["metadata"]) == ((1, 1, 1), {"day": "Tuesday"})
    diff = accounts.diff(0)
    assert accounts.revert(1, dry_run=True) == {"inserted": 2, "updated": 0, "deleted": 2}
    assert accounts.rollback(0, dry_run=True) == {"inserted": 1, "updated": 1, "deleted": 1}
    assert accounts.compact(dry_run=True)["hidden_records"] == 2
    assert accounts.revert(1)["event"] == 2
    for _ in range(2):
        changes = diff.read_all()["_change"].to_pylist()
        assert changes == ["delete", "update_before", "update_after", "insert"]
    assert accounts.diff(0, 2).read_all().num_rows == 0


def test_a_frame_is_merged_with_who_did_it(accounts, monkeypatch):
    monkeypatch.setenv("LEDGERLAKE_AUTHOR", "loader")
    tables = {"t": accounts.location, "s": pa.table({"id": [3, 9], "qty": [1, 2]})}
    merge = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET qty = s.qty + 5"
    sql(merge, tables, memory_limit=32 << 20)
    sql(merge, tables, author="risk", metadata={"ticket": "7"})
    accounts.reload()
    first, second = accounts.log()[1:]
    assert (first["author"], first["statement"]) == ("loader", merge.replace("5", "?"))
    assert (second["author"], second["metadata"]) == ("risk", {"ticket": "7"})


def test_a_with_block_is_one_event_and_reads_its_own_writes(accounts):
    transaction = accounts.transaction(message="A correction")
    with transaction as staged:
        staged.delete("id = 0")
        staged.upsert(rows(3, 5))
        sql("DELETE FROM t WHERE id = 1", {"t": staged})
        assert (sorted(ids(staged)), ids(accounts)) == ([2, 3, 4], [0, 1, 2, 3])
        assert sorted(staged.to_pandas()["id"]) == [2, 3, 4]
    assert accounts.log()[1:] == [transaction.event]
    assert (transaction.event["message"], sorted(ids(accounts))) == ("A correction", [2, 3, 4])
    with pytest.raises(BadInputError, match="has ended"):
        staged.delete("id = 2")


def test_a_block_that_raises_or_conflicts_changes_nothing(accounts):
    with pytest.raises(KeyError), accounts.transaction() as staged:
        staged.delete("id = 0")
        raise KeyError
    with pytest.raises(ConflictError), accounts.transaction() as staged:
        staged.append(rows(10, 10 + len(ids(staged))))
        accounts.delete("id = 1")
    assert ids(accounts) == [0, 2, 3]
    with pytest.raises(BadInputError, match="table.transaction"):
        sql("BEGIN", {"t": accounts})


def test_uncommitted_rows_go_into_no_other_table(accounts, trades):
    with accounts.transaction() as staged, pytest.raises(BadInputError, match="only one table"):
        sql("INSERT INTO other SELECT * FROM t", {"t": staged, "other": trades})


def test_an_upsert_that_lacks_a_field_is_refused_and_a_dropped_key_is_logged(tmp_path):
    table = AppendableTable.open_or_new(tmp_path / "t", primary_key=["id"])
    table.append(pa.table({"id": [1], "p": [{"a": 1, "b": 2}]}))
    with pytest.raises(BadInputError, match='lack the column "p.b"'):
        table.upsert(pa.table({"id": [1], "p": [{"a": 5}]}))
    assert table.unset_properties(["primary_key"])["statement"] == "RESET (primary_key)"
