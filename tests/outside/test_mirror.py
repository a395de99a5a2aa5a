"""The Iceberg mirror, as PyIceberg reads it."""

import datetime
import json
import random
import re
import shutil
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from conftest import seeds, unordered
from pyiceberg.table import StaticTable

GOLDEN = Path(__file__).parents[1] / "golden"


def mirror(program, *flags):
    return StaticTable.from_metadata(program.ok("mirror", "t", *flags).decode().strip())


def event_of(snapshot):
    return int(snapshot.summary["ledgerlake.event"])


def load(program, columns, *flags):
    rows = pa.table(columns)
    with pa.ipc.new_stream(program.folder / "a.arrows", rows.schema) as file:
        file.write(rows)
    program.ok("append", "t", "a.arrows", *flags)


def files(program):
    return {path.name: path.read_bytes() for path in (program.folder / "t/metadata").iterdir()}


class History:
    """Random changes. Those that the table refuses are part of it."""

    def __init__(self, program, seed):
        self.program, self.random, self.next = program, random.Random(seed), 0
        key = " PRIMARY KEY" if seed % 2 else ""
        auto = " WITH (mirror = 'iceberg')" if seed % 4 < 2 else ""
        columns = f"id BIGINT{key}, name TEXT, n INT, at TIMESTAMP, home STRUCT<zip INT, city TEXT>"
        program.ok("sql", "--catalog", ".", f"CREATE TABLE t ({columns}){auto}")

    def insert(self):
        ids = range(self.next, self.next + self.random.randint(1, 6))
        self.next = ids.stop
        rows = ", ".join(
            f"({id}, 'name {id}', TIMESTAMP '2026-01-01' + INTERVAL '{id} hours')" for id in ids
        )
        return f"INSERT INTO t (id, name, at) VALUES {rows}"

    def step(self, number):
        choose, some = self.random.choice, f"id % 5 = {self.random.randrange(5)}"
        column, event = choose(["n", "m", "extra"]), self.random.randrange(number + 1)
        statements = [
            *(self.insert() for _ in range(4)),
            f"DELETE FROM t WHERE {some}",
            f"UPDATE t SET {column} = id, home = {{zip: id, city: 'Oslo'}} WHERE {some}",
            f"UPDATE t SET name = name || '!' WHERE {some}",
            f"ALTER TABLE t RENAME COLUMN {column} TO {choose(['n', 'm'])}",
            f"ALTER TABLE t {choose(['ADD', 'ADD', 'DROP'])} COLUMN {column} INT".replace(
                f"DROP COLUMN {column} INT", f"DROP COLUMN {column}"
            ),
            f"ALTER TABLE t ALTER COLUMN {column} TYPE BIGINT",
        ]
        commands = [
            *(["sql", "-t", "t", sql] for sql in statements),
            ["sql", "-t", "t", "--branch", "work", choose(statements)],
            ["compact", "t"],
            ["rollback", "t", "--event", event],
            ["tag", "create", "t", f"tag{number}"],
            ["branch", choose(["create", "create", "publish", "delete"]), "t", "work"],
            ["mirror", "t"],
        ]
        rare = [
            ["expire", "t", "--older-than", "0s"],
            ["erase", "t", "--where", f"id = {self.random.randrange(self.next)}"],
            ["erase", "t", "--where", some, "--columns", "name"],
        ]
        ran = self.program.run(*choose(rare if self.random.random() < 0.08 else commands))
        assert ran.returncode in (0, 1, 4, 5) and b"out of date" not in ran.stderr, ran.stderr


@pytest.mark.parametrize("seed", seeds(4))
def test_every_snapshot_of_a_random_history_has_our_rows(program, seed):
    history = History(program, seed)
    for number in range(45):
        history.step(number // 2)
    table, log = mirror(program), json.loads(program.ok("log", "t", "--format", "json"))
    assert f"right files, through event {len(log) - 1}" in program.ok("verify", "t").decode()

    def ours(point):
        ran = program.run("sql", "-t", "t", "--format", "arrow", f"SELECT * FROM t AS OF {point}")
        assert ran.returncode in (0, 4), ran.stderr
        return None if ran.returncode else pa.ipc.open_stream(ran.stdout).read_all()

    on_main = [it for it in log if it["branch"] == "main"]
    before = [None, *(it["snapshot_id"] for it in on_main)]
    moves = [it for it, was in zip(on_main, before, strict=False) if it["snapshot_id"] != was]
    by_event = {event_of(snapshot): snapshot for snapshot in table.snapshots()}
    for event in moves:
        expected, snapshot = ours(f"EVENT {event['event']}"), by_event.get(event["event"])
        assert (expected is None) == (snapshot is None), event
        if snapshot is not None:
            assert snapshot.summary["ledgerlake.hash"] == event["hash"]
            time = datetime.datetime.fromisoformat(event["time"].replace("Z", "+00:00"))
            assert snapshot.timestamp_ms == int(time.timestamp() * 1000)
            scan = table.scan(snapshot_id=snapshot.snapshot_id)
            assert unordered(scan.to_arrow()) == unordered(expected), event
    for kind in ("tag", "branch"):
        for name in (
            it["name"] for it in json.loads(program.ok(kind, "list", "t", "--format", "json"))
        ):
            expected = ours(f"{kind} '{name}'")
            assert (expected is None) == (name not in table.refs()), name
            if expected is not None:
                assert table.refs()[name].snapshot_ref_type.value == kind
                assert unordered(table.scan().use_ref(name).to_arrow()) == unordered(expected)
    logged = [event_of(table.snapshot_by_id(it.snapshot_id)) for it in table.history()]
    assert logged == [it["event"] for it in moves[-len(logged) :]]
    assert unordered(table.scan().to_arrow()) == unordered(program.rows())


def test_bounds_skip_files_and_no_rows(program):
    day, utc = datetime.date(2026, 1, 1), datetime.timezone.utc
    for n in (-1, 0, 1):
        at = datetime.datetime(2026, 1, 2 + n, tzinfo=utc)
        columns = {
            "small": pa.array([n], pa.int32()),
            "ratio": pa.array([n / 2], pa.float32()),
            "money": pa.array([Decimal(n) * 128 / 100], pa.decimal128(9, 2)),
            "text": ["a" * 30 + "bcd"[n + 1] + "z" * 60],
            "day": [day + datetime.timedelta(n)],
            "at": pa.array([at], pa.timestamp("ms", "UTC")),
            "home": [{"zip": n}],
            "maybe": [float("nan") if n else 0.0],
        }
        load(program, columns)
    program.sql(
        "ALTER TABLE t ALTER COLUMN small TYPE BIGINT; ALTER TABLE t ALTER COLUMN ratio TYPE DOUBLE"
    )
    table = mirror(program)
    for condition in [
        "small < 0",
        "ratio = -0.5",
        "money < -1.27",
        "money > 1.27",
        f"text >= '{'a' * 30}d'",
        "day = '2026-01-01'",
        "at > '2026-01-02T00:00:00+00:00'",
        "home.zip = 1",
    ]:
        scan = table.scan(condition)
        assert (len(scan.plan_files()), scan.to_arrow().num_rows) == (1, 1), condition
    assert table.scan("maybe is nan").to_arrow().num_rows == 2


def test_every_type_is_read_rightly_or_refused_with_a_way_out(program):
    rows = pa.ipc.open_file(GOLDEN / "format-2/types.arrow").read_all()
    rows = rows.append_column("uuid", pa.array([uuid.uuid4().bytes, None, None], pa.uuid()))
    rows = rows.append_column("json", pa.array(["{}", None, "[1]"], pa.json_()))
    # The others have values that a conversion would cut.
    load(program, rows.slice(1, 1))
    refused = []
    while (ran := program.run("mirror", "t")).returncode:
        assert not (program.folder / "t/metadata").exists()
        name, advice = re.search(r'column "(\w+)".* with (.*)', ran.stderr.decode()).groups()
        assert name not in refused, advice
        refused.append(name)
        program.sql(advice.replace("…", "t"))
    kinds = {str(rows.schema.field(name).type) for name in refused}
    assert {"uint32", "uint64", "timestamp[s]", "timestamp[ns]", "extension<arrow.json>"} <= kinds
    assert len(mirror(program).snapshots()) == 1

    shutil.rmtree(program.folder / "t")
    rows = rows.drop_columns(refused)
    load(program, rows)
    found = mirror(program).scan().to_arrow()
    assert len(rows.columns) > 30 and repr(found.to_pylist()) == repr(rows.to_pylist())


def test_a_widening_that_readers_would_get_wrong_is_refused_until_the_files_have_it(program):
    columns = "id INT, at TIMESTAMP, zoned TIMESTAMPTZ"
    program.ok("sql", "--catalog", ".", f"CREATE TABLE t ({columns}) WITH (mirror = 'iceberg')")
    program.sql("INSERT INTO t VALUES (12, '2026-03-01 08:30:00.000001', now())")
    ran = program.run("sql", "-t", "t", "ALTER TABLE t ALTER COLUMN id TYPE DECIMAL(12,2)")
    assert ran.returncode == 0 and b"the mirror is out of date" in ran.stderr
    refusal = program.refusal("mirror", "t")
    assert '"id" was widened from int32 to decimal128(12,2)' in refusal
    program.sql(refusal.split(" with ")[-1].replace("…", "t"))
    table = StaticTable.from_metadata(str(program.folder / "t"))
    assert table.scan().to_arrow().to_pylist() == program.rows().to_pylist()
    assert [event_of(snapshot) for snapshot in table.snapshots()] == [0, 1, 3]
    assert json.loads(program.ok("mirror", "t", "--format", "json"))[0]["left_out"] == [2]


def test_a_second_run_writes_only_what_is_new(program):
    for n in range(3):
        load(program, {"id": [n]})
    mirror(program)
    before = {path: path.stat().st_ino for path in (program.folder / "t/metadata").iterdir()}
    load(program, {"id": [3]})
    mirror(program)
    after = {path: path.stat().st_ino for path in (program.folder / "t/metadata").iterdir()}
    new = sorted(path.name[:14] for path, inode in after.items() if before.get(path) != inode)
    assert new == ["ledgerlake-fil", "ledgerlake-lis", "v3.metadata.js", "version-hint.t"]


@pytest.mark.parametrize("command", ["erase", "expire"])
def test_what_is_taken_leaves_the_mirror_too(program, command):
    load(program, {"id": [1, 7], "email": ["a", "zebulon@example.org"]})
    load(program, {"id": [8], "email": ["b"]})
    mirror(program)

    def bounds():
        tables = [
            StaticTable.from_metadata(str(it)) for it in (program.folder / "t").glob("*/v*.json")
        ]
        listed = [(it, snapshot) for it in tables for snapshot in it.snapshots()]
        manifests = {m.manifest_path: (m, it.io) for it, s in listed for m in s.manifests(it.io)}
        assert len(manifests) == sum("-files-" in name for name in files(program))
        entries = [entry for m, io in manifests.values() for entry in m.fetch_manifest_entry(io)]
        return {entry.data_file.upper_bounds.get(2) for entry in entries}

    assert b"zebulon@example.org" in bounds()
    if command == "erase":
        program.ok("erase", "t", "--where", "id = 7", "--columns", "email")
    else:
        program.sql("DELETE FROM t WHERE id = 7")
        program.ok("expire", "t", "--older-than", "0s")
    assert bounds() == {b"a", b"b"}
    table = StaticTable.from_metadata(str(program.folder / "t"))
    assert [event_of(snapshot) for snapshot in table.snapshots()] == [2]
    assert table.scan().to_arrow().to_pylist() == program.rows().to_pylist()


def test_verify_notices_any_file_of_the_mirror_that_lists_something_else(program):
    load(program, {"id": [1, 2, 3]}, "--primary-key", "id")
    for id in (1, 2):
        program.sql(f"DELETE FROM t WHERE id = {id}")
    load(program, {"id": [4]})
    mirror(program)
    honest = files(program)
    for name, content in honest.items():
        alike = [it for other, it in honest.items() if other[:15] == name[:15] and other != name]
        forged = alike[0] if alike else content.replace(b'"current-schema-id":0', b'"x":0')
        if name != "version-hint.text":
            (program.folder / "t/metadata" / name).write_bytes(forged)
            ran = program.run("verify", "t", "--format", "json")
            [damage] = json.loads(ran.stdout)
            assert (ran.returncode, damage["kind"], damage["path"]) == (
                3,
                "mirror",
                f"metadata/{name}",
            )
            (program.folder / "t/metadata" / name).write_bytes(content)
    assert len(honest) == 12


def test_a_table_that_has_moved_verifies_and_gets_a_new_mirror(program):
    shutil.copytree(GOLDEN / "format-1/history", program.folder / "old place #1")
    old = program.ok("mirror", "old place #1").decode().strip()
    assert StaticTable.from_metadata(old).scan().to_arrow().num_rows > 0
    (program.folder / "old place #1").rename(program.folder / "t")
    ran = program.run("verify", "t")
    assert ran.returncode == 0 and b"run mirror again if the table has moved" in ran.stderr
    assert unordered(mirror(program).scan().to_arrow()) == unordered(program.rows())
    assert not any(b"old place" in content for content in files(program).values())


def test_it_leaves_an_iceberg_tables_own_metadata_alone(program):
    load(program, {"id": [1]})
    (program.folder / "t/metadata").mkdir()
    (program.folder / "t/metadata/v0.metadata.json").write_text("{}")
    assert "belongs to an Iceberg table" in program.refusal("mirror", "t")
    assert files(program) == {"v0.metadata.json": b"{}"}


def test_it_works_on_s3(program, s3):
    (program.folder / "a.csv").write_text("id\n1\n2\n3\n")
    url = f"s3://{s3.bucket}/{uuid.uuid4()}"
    program.ok(
        "append", url, "a.csv", "--primary-key", "id", "--property", "mirror=iceberg", *s3.flags
    )
    program.ok("sql", "-t", f"t={url}", "DELETE FROM t WHERE id = 2", *s3.flags)
    table = StaticTable.from_metadata(url, s3.for_pyiceberg)
    assert table.scan().to_arrow()["id"].to_pylist() == [1, 3]
    assert b"through event 1" in program.ok("verify", url, *s3.flags)


def test_names_that_iceberg_cant_tell_apart_are_refused(program):
    load(program, {"x.y": [1], "x": [{"y": 2}]})
    assert 'both be called "x.y"' in program.refusal("mirror", "t")
