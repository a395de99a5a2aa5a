"""Each operation, once. The library's own tests go into them."""

import logging
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import MappingProxyType
from zoneinfo import ZoneInfo

import ledgerlake
import numpy as np
import pyarrow as pa
import pytest
from conftest import flip, ids, rows
from ledgerlake import AppendableTable, BadInputError, Between, IntegrityError, Point, sql


def test_every_kind_of_point_reads_its_own_rows(trades):
    second = trades.log()[1]
    trades.create_tag("q1", 1)
    trades.create_branch("b", Point.tag("q1"))
    time = second["time"]
    for point in [
        1,
        np.int64(1),
        time,
        time.replace(tzinfo=None),
        time.astimezone(ZoneInfo("Asia/Kolkata")),
        Point.at(time.isoformat()),
        Point.snapshot(second["hash"][:8]),
        Point.tag("q1"),
        Point.branch("b"),
        trades.snapshot(1),
    ]:
        assert ids(trades, point) == list(range(6)), point
    assert ids(trades, time - timedelta(microseconds=1)) == [0, 1, 2]
    assert ids(trades, limit=4) == [0, 1, 2, 3]
    _, stats = trades.scan_as_of(datetime.now(UTC) + timedelta(days=1))
    assert (stats["as_of_event"], stats["settled"]) == (5, False)
    for wrong in ["q1", "3", 1.0, True]:
        with pytest.raises(TypeError, match="a point is"):
            trades.scan(wrong)
    with pytest.raises(BadInputError, match="-1 is no event"):
        trades.scan(-1)


def test_a_scan_and_a_snapshot_stay_put_and_a_handle_moves_on_reload(trades):
    other = AppendableTable(trades.location)
    scan, snapshot, changes = trades.scan(), trades.snapshot(), trades.changes(2)
    assert scan.stats["segments_scanned"] == 0
    trades.append(rows(12, 13))
    for _ in range(2):
        assert [pa.table(read).num_rows for read in (scan, snapshot, changes)] == [12, 12, 3]
    assert scan.stats["segments_scanned"] == 4
    assert other.head == 3
    other.reload()
    assert other.head == 4


def test_append_takes_notes_keys_and_new_columns(tmp_path):
    table = AppendableTable.create(tmp_path, rows(0, 1).schema, author="loader")
    first = table.append(rows(0, 2), message="m", metadata={"k": "v"}, idempotency_key="a")
    noted = [first[key] for key in ("event", "author", "message", "metadata", "added_records")]
    assert noted == [1, "loader", "m", {"k": "v"}, 2]
    assert table.append(rows(0, 2), idempotency_key="a")["repeat"] == {"undone_by": None}
    wider = rows(2, 3).append_column("note", [["x"]])
    with pytest.raises(BadInputError, match="note"):
        table.append(wider)
    table.append(wider, add_columns=True)
    assert table.schema.names == ["id", "sym", "qty", "note"]
    assert table.snapshot(1).schema == rows(0, 1).schema
    with pytest.raises(TypeError, match="rows are Arrow data"):
        table.append({"id": [1]})


def test_a_source_that_fails_part_way_commits_nothing(trades):
    def batches():
        yield from rows(12, 13).to_batches()
        raise RuntimeError("the feed broke")

    with pytest.raises(RuntimeError, match="the feed broke"):
        trades.append(pa.RecordBatchReader.from_batches(trades.schema, batches()))
    assert AppendableTable(trades.location).head == 3


def test_a_source_is_read_on_the_callers_thread(trades):
    cursor = sqlite3.connect(":memory:").execute("SELECT 12 UNION SELECT 13")
    batches = (rows(id, id + 1).to_batches()[0] for (id,) in cursor)
    trades.append(pa.RecordBatchReader.from_batches(trades.schema, batches))
    assert ids(trades) == list(range(14))


def test_corrections_and_their_changes(trades):
    assert trades.revert(1)["deleted_records"] == 3
    assert trades.delete({"id": 0})["deleted_records"] == 1
    assert trades.delete("id = 0") is None
    trades.replace_where({"id": Between(9, None)}, rows(20, 21))
    assert ids(trades) == [1, 2, 6, 7, 8, 20]
    with pytest.raises(BadInputError, match="every row"):
        trades.delete({})

    changes = trades.changes(3, through=5)
    seen = [(batch["id"].to_pylist(), changes.cursor.split(":")[0]) for batch in changes]
    assert seen == [([3, 4, 5], "4"), ([0], "5")]
    assert set(trades.changes(changes.cursor).read_all()["_event"].to_pylist()) == {6}
    assert trades.changes().read_all().num_rows == 12 + 3 + 1 + 4
    assert trades.rollback(3, message="all back")["message"] == "all back"
    assert ids(trades) == list(range(12))


def test_a_tuple_chooses_no_rows_to_change(trades):
    for change in [trades.delete, lambda where: trades.replace_where(where, rows(0, 1))]:
        with pytest.raises(BadInputError, match=r"a list .* or Between\(low, high\)"):
            change({"id": [0, 1, 2], "sym": ("A", "C")})
    assert trades.head == 3
    assert trades.delete({"id": Between(0, 2), "sym": ["A", "C"]})["deleted_records"] == 2
    assert repr(Between("A", None)) == "Between('A', None)"


def test_a_handle_that_is_overtaken(trades, caplog):
    later = AppendableTable(trades.location).append(rows(12, 13))["time"]
    assert ids(trades, later + timedelta(microseconds=1)) == list(range(13))
    assert (trades.snapshot(later).as_of_event, trades.head, caplog.messages) == (4, 3, [])
    assert ids(trades, later + timedelta(days=1)) == list(range(13))
    assert len(caplog.messages) == 1 and "still in the future" in caplog.messages[0]
    assert trades.delete({"id": 12})["deleted_records"] == 1


def test_the_segment_of_a_lost_event_is_kept(trades):
    next(Path(trades.location).glob("_ledger/*/*3.json")).unlink()
    table, now = AppendableTable(trades.location), timedelta(0)
    orphans = table.expire(now, stray_grace=now)["orphans"]
    assert len(orphans) == 1 and table.verify()["unnamed_files"] == orphans
    assert table.expire(now, stray_grace=now, remove_orphans=True)["reclaimed"]["files"] == 1


def test_sql_makes_tables_in_a_catalog(trades, tmp_path):
    sql("CREATE TABLE few AS SELECT * FROM trades WHERE id < 2", catalog=tmp_path, message="two")
    few = AppendableTable(tmp_path / "few")
    assert (ids(few), few.log()[0]["message"]) == ([0, 1], "two")
    with pytest.raises(BadInputError, match="would end with this call"):
        sql("CREATE TEMPORARY TABLE gone (id INT)", catalog=tmp_path)


def test_branches_and_tags(trades):
    trades.create_branch("staging")
    trades.on_branch("staging").append(rows(12, 13))
    trades.create_tag("before")
    assert [(b["name"], b["total_records"]) for b in trades.branches()] == [
        ("main", 12),
        ("staging", 13),
    ]
    assert [tag["name"] for tag in trades.tags()] == ["before"]
    trades.publish("staging")
    trades.delete_branch("staging")
    trades.delete_tag("before")
    assert (len(ids(trades)), trades.tags(), len(trades.branches())) == (13, [], 1)
    assert [snapshot["branch"] for snapshot in trades.snapshots()] == ["main"] * 4 + ["staging"]


def test_compact_expire_and_verify(trades):
    assert trades.compact(sort_by=["sym", ("id", "descending")])["event"]["event"] == 4
    assert ids(trades)[:4] == [9, 6, 3, 0]
    assert trades.verify(deep=True)["deep"]["compactions"] == 1
    rehearsal = trades.expire(timedelta(0), dry_run=True)["reclaimed"]
    assert (rehearsal["files"], rehearsal["lost_events"], trades.head) == (4, [(0, 3)], 4)
    trades.expire(timedelta(0))
    assert trades.verify()["segments"] == 1
    with pytest.raises(ledgerlake.ReclaimedError) as raised:
        trades.scan(2, limit=0)
    assert (raised.value.event, raised.value.nearest_readable_event) == (5, 4)


def test_rows_that_fall_short_need_leave(trades):
    none, narrow = rows(0, 1)[:0], rows(0, 1).drop_columns("qty")
    for short in none, narrow:
        with pytest.raises(ledgerlake.BadInputError):
            trades.append(short, strict=True)
    with pytest.raises(ledgerlake.BadInputError):
        trades.replace_where("id < 3", none, allow_missing_columns=True)
    with pytest.raises(ledgerlake.BadInputError, match="qty"):
        trades.replace_where("id < 3", narrow, allow_empty=True)
    assert trades.head == 3

    trades.replace_where("id < 3", narrow, allow_missing_columns=True)
    assert trades.scan(where="id < 3").read_all()["qty"].to_pylist() == [None]
    trades.replace_where("id < 3", none, allow_empty=True)
    assert trades.append(rows(0, 1), strict=True)["total_records"] == 10


def test_anchors_pins_and_exports(trades, tmp_path):
    anchor, pin = trades.anchor(), tmp_path / "pin"
    trades.check_anchor(anchor)
    assert (
        AppendableTable(trades.location, anchor=anchor, pin=pin).verify()["anchored_through"] == 3
    )
    assert trades.export(1, anchor, tmp_path / "out")["rows"] == 6
    subprocess.run([sys.executable, "check.py"], cwd=tmp_path / "out", check=True)

    max(Path(trades.location).glob("_ledger/*/*.json")).unlink()
    cut_off = AppendableTable(trades.location)
    for refuse in [
        lambda: cut_off.check_anchor(anchor),
        lambda: AppendableTable(trades.location, anchor=anchor),
        lambda: AppendableTable(trades.location, pin=pin),
    ]:
        with pytest.raises(IntegrityError, match="cut off"):
            refuse()


def test_a_signed_table_needs_its_key(tmp_path):
    keygen = [os.environ["LEDGERLAKE"], "keygen", tmp_path / "key"]
    subprocess.run(keygen, check=True)
    public = (tmp_path / "key.pub").read_text().strip()
    place = tmp_path / "t"
    table = AppendableTable.open_or_new(place, sign_key=(tmp_path / "key").read_text())
    assert table.append(rows(0, 1))["signer"] == public
    with pytest.raises(ledgerlake.Error, match="key"):
        AppendableTable(place, trust_keys=[public]).append(rows(1, 2))
    AppendableTable.create(tmp_path / "u", table.schema)
    with pytest.raises(IntegrityError):
        AppendableTable(tmp_path / "u", trust_keys=[public])


@pytest.mark.parametrize("spell", [Path, str])
def test_keys_and_anchors_may_be_paths(tmp_path, spell):
    subprocess.run([os.environ["LEDGERLAKE"], "keygen", tmp_path / "key"], check=True)
    key, public, anchor, place = (spell(tmp_path / n) for n in ["key", "key.pub", "anchor", "t"])
    table = AppendableTable.open_or_new(place, sign_key=key)
    assert table.append(rows(0, 1))["signer"] == Path(public).read_text().strip()
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        Path(anchor).write_text(table.anchor(), encoding)
        opened = AppendableTable(place, anchor=anchor, trust_keys=[public])
        assert opened.verify()["anchored_through"] == 0
    assert table.export(0, anchor, tmp_path / "out")["rows"] == 1
    other = AppendableTable.create(tmp_path / "other", table.schema)
    with pytest.raises(IntegrityError):
        other.check_anchor(anchor)
    with pytest.raises(ledgerlake.BadInputError, match="No such file|nor is it the path of a file"):
        table.check_anchor(spell(tmp_path / "missing"))
    secret = Path(key).read_text().strip()[:-3]
    with pytest.raises(ledgerlake.BadInputError) as raised:
        AppendableTable(place, sign_key=secret)
    assert secret[-20:] not in str(raised.value)


def test_options_reach_the_table(tmp_path):
    day = timedelta(days=1)
    table = AppendableTable.open_or_new(tmp_path, append_only=True, min_retention=day, bounds=[])
    first = table.append(rows(0, 3))
    assert (first["append_only"], first["min_retention"]) == (True, day)
    assert len(table.plan(where={"id": 99})) == 1
    assert table.retain_at_least(2 * day)["min_retention"] == 2 * day
    with pytest.raises(TypeError, match="option verfy"):
        AppendableTable(tmp_path, verfy="full")
    with pytest.raises(TypeError, match="option bounds"):
        AppendableTable(tmp_path, bounds="id")
    with pytest.raises(BadInputError, match="full or on-read"):
        AppendableTable(tmp_path, verify="never")


@pytest.mark.skipif("LEDGERLAKE_TEST_S3" not in os.environ, reason="see .ci/with-minio")
def test_storage_options_reach_an_s3_server():
    server, url = os.environ["LEDGERLAKE_TEST_S3"], f"s3://tests/{uuid.uuid4().hex}/t"
    assert server.startswith("http://127.0.0.1:")
    options = {"endpoint": server, "access_key_id": "ledgerlake", "region": "us-east-1"}
    right = {**options, "secret_access_key": "loopback-only"}
    AppendableTable.open_or_new(url, storage_options=right).append(rows(0, 3))
    table = AppendableTable(url, storage_options=right)
    assert ids(table) == [0, 1, 2]
    assert "loopback-only" not in repr(table)
    with pytest.raises(ledgerlake.Error) as raised:
        AppendableTable(url, storage_options={**options, "secret_access_key": "not-the-key"})
    assert "not-the-key" not in str(raised.value)


def test_sql_reads_lazily_and_writes_once(trades):
    tables = {"t": trades, "Old": trades.snapshot(0), "p": trades.location, "m": rows(2, 5)}
    counts = (
        'SELECT (SELECT count(*) FROM t AS OF EVENT $n) a, (SELECT count(*) FROM "Old") b, '
        "(SELECT count(*) FROM p) c, (SELECT count(*) FROM m WHERE sym <> $sym) d"
    )
    result = sql(counts, tables, params={"n": 1, "sym": "' OR ''='"})
    assert result.read_all().to_pylist() == [{"a": 6, "b": 3, "c": 12, "d": 3}]
    assert sorted(scan["as_of_event"] for scan in result.stats) == [0, 1, 3]

    insert = "INSERT INTO t SELECT * FROM m"
    written = sql(insert, tables, message="more", idempotency_key="k")
    assert trades.log()[-1]["message"] == "more"
    assert [written.read_all()["count"].to_pylist() for _ in range(2)] == [[3], [3]]
    sql(insert, tables, idempotency_key="k")
    sql("ALTER TABLE t RENAME COLUMN qty TO shares", tables)
    assert (trades.head, trades.schema.names[2]) == (5, "shares")
    assert sql("SELECT upper('a') AS a").read_all().to_pylist() == [{"a": "A"}]


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM m", "INSERT INTO m SELECT * FROM m", "CREATE TABLE x AS SELECT * FROM m"],
)
def test_sql_refuses_a_write_that_would_go_nowhere(statement):
    with pytest.raises(BadInputError):
        sql(statement, {"m": rows(0, 3)})


def test_sql_tells_its_inputs_apart():
    tables = MappingProxyType({"a": rows(0, 1), "b": rows(5, 6)})
    query = "SELECT (SELECT max(id) FROM a) x, (SELECT max(id) FROM b) y, $z z"
    result = sql(query, tables, params=MappingProxyType({"z": 9})).read_all()
    assert result.to_pylist() == [{"x": 0, "y": 5, "z": 9}]
    with pytest.raises(TypeError, match="a list or a dict"):
        sql("SELECT $1", params=b"ab")


def test_each_kind_of_error_has_its_class(trades, tmp_path):
    def raised(kind, work):
        with pytest.raises(kind) as caught:
            work()
        assert type(caught.value) is kind and issubclass(kind, ledgerlake.Error)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (str(copy), vars(copy)) == (str(caught.value), vars(caught.value))
        return caught.value

    raised(ledgerlake.NoSuchTableError, lambda: AppendableTable(tmp_path / "none"))
    raised(ledgerlake.NoSuchPointError, lambda: trades.scan(99))
    raised(BadInputError, lambda: trades.scan(select=["nope"]))
    trades.append(rows(0, 1), idempotency_key="k")
    raised(ledgerlake.ConflictError, lambda: trades.append(rows(0, 2), idempotency_key="k"))
    path = trades.segments_as_of(1)[1]
    flip(path)
    [damage] = raised(IntegrityError, trades.verify).damage
    assert (damage["kind"], damage["path"]) == ("segment", f"data/{Path(path).name}")
    assert Path(path).name in damage["subject"] and damage["spoils"]["events"] == [(1, 4)]


def test_properties_belong_to_a_snapshot(tmp_path):
    table = AppendableTable.open_or_new(tmp_path / "t", properties={"owner": "sales"})
    table.append(rows(0, 1))
    assert table.set_properties({"tier": "2"})["operation"] == "set_properties"
    assert table.unset_properties(["absent"]) is None
    table.unset_properties(["owner"])
    assert (table.properties, table.snapshot(0).properties) == ({"tier": "2"}, {"owner": "sales"})


def test_a_warning_reaches_logging(tmp_path, caplog):
    table = AppendableTable.open_or_new(tmp_path / "t")
    for n in range(30):
        table.append(rows(n, n + 1))
    copy = shutil.copytree(table.location, tmp_path / "copy")
    flip(next(path for path in copy.glob("_packs/**/*") if path.is_file()))
    with caplog.at_level(logging.WARNING, "ledgerlake"):
        AppendableTable(copy, verify="on-read")
    assert "pack" in caplog.text


def test_reprs_say_what_the_thing_is(trades, tmp_path):
    place, id = f'"{trades.location}"', trades.log()[1]["hash"][:12]
    assert repr(trades) == f"<AppendableTable {place}: event 3, 12 rows of id, sym, qty>"
    assert repr(trades.snapshot(1)) == (
        f"<Snapshot {id} of {place} as of event 1: 6 rows of id, sym, qty>"
    )
    assert repr(trades.scan(select="qty")) == "<Scan of qty>"
    assert repr(Point.tag("q1")) == '<Point: tag "q1">'
    assert repr(AppendableTable.open_or_new(tmp_path / "new")).endswith("not made yet>")
