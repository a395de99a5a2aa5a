"""Importing Iceberg tables that PyIceberg wrote, and our own mirror, which has position deletes."""

import datetime
import json
import random
import shutil
import time
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import seeds, unordered
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import DoubleType, LongType, StringType

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")

SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "place": pa.string(),
        "n": pa.int32(),
        "money": pa.decimal128(9, 2),
        "at": pa.timestamp("us", "UTC"),
        "home": pa.struct({"zip": pa.int64(), "tags": pa.map_(pa.string(), pa.list_(pa.int64()))}),
    }
)


def create(program, schema=SCHEMA, **properties):
    uri, warehouse = f"sqlite:///{program.folder}/catalog.db", program.folder.as_uri()
    catalog = SqlCatalog("tests", uri=uri, warehouse=warehouse)
    catalog.create_namespace_if_not_exists("lake")
    location = f"{warehouse}/source"
    return catalog.create_table(
        f"lake.t{uuid.uuid4().hex}", schema, location, properties=properties
    )


def rows(table, first, end):
    """Under the table's columns of today."""

    def value(kind, id):
        if pa.types.is_struct(kind):
            return {field.name: value(field.type, id) for field in kind} if id % 5 else None
        if pa.types.is_map(kind):
            return [("k", [id] * (id % 3))]
        if pa.types.is_decimal(kind):
            return Decimal(id) / 4
        return ["São Paulo", "a/b=c%20d", None][id % 3] if "string" in str(kind) else id

    schema = schema_to_pyarrow(table.schema(), include_field_ids=False)
    return pa.table(
        {it.name: [value(it.type, id) for id in range(first, end)] for it in schema}, schema
    )


def imported(program, source="source"):
    return json.loads(program.ok("import", "t", "--from", source, "--format", "json"))[0]


def log(program):
    return json.loads(program.ok("log", "t", "--format", "json"))


def step(table, choose, first):
    name, names = choose.choice(["n", "m", "extra"]), table.schema().column_names
    match choose.randrange(10):
        case 0 | 1 | 2:
            table.append(rows(table, first, first + 6))
        case 3:
            table.delete(f"id = {choose.randrange(first)} or id = {first - 9}")
        case 4:
            table.overwrite(rows(table, first, first + 3), f"id > {first - 20}")
        case 5 if name in names:
            with table.update_schema() as update:
                update.rename_column(name, f"was {first}")
        case 5 | 6 if name not in names:
            with table.update_schema() as update:
                update.add_column(name, choose.choice([StringType(), DoubleType()]))
                update.add_column(("home", f"inner{first}"), LongType())
        case 6:
            with table.update_schema() as update:
                update.delete_column(name)
        case 7 if "n" in names and str(table.schema().find_type("n")) == "int":
            with table.update_schema() as update:
                update.update_column("n", LongType())
        case 8:
            earlier = choose.choice(table.snapshots()).snapshot_id
            table.manage_snapshots().set_current_snapshot(snapshot_id=earlier).commit()
        case 9 if not table.spec().fields:
            with table.update_spec() as update:
                update.add_identity("place").add_field("id", BucketTransform(2), "bucket")


@pytest.mark.parametrize("seed", seeds(4))
def test_every_snapshot_of_a_random_history_comes_out_as_it_was(program, seed):
    choose, table = (
        random.Random(seed),
        create(program, **{"format-version": str(2 - seed % 4 // 3)}),
    )
    table.append(rows(table, 0, 10))
    for number in range(1, 25):
        step(table, choose, 10 * number)
        if choose.random() < 0.15:
            imported(program)
            assert unordered(program.rows()) == unordered(table.scan().to_arrow())
    imported(program, table.metadata_location)
    assert imported(program)["versions"] == 0
    assert unordered(program.rows()) == unordered(table.scan().to_arrow())
    program.ok("verify", "t", "--deep")

    events = [it for it in log(program) if it["source"]["operation"] != "update schema"]
    assert len(events) == len(table.history())
    for event, logged in zip(events, table.history(), strict=True):
        assert event["source"]["version"] == str(logged.snapshot_id)
        at = datetime.datetime.fromisoformat(event["source"]["time"].replace("Z", "+00:00"))
        assert round(at.timestamp() * 1000) == logged.timestamp_ms
        found = program.sql(f"SELECT * FROM t AS OF EVENT {event['event']}")
        assert unordered(found) == unordered(
            table.scan(snapshot_id=logged.snapshot_id).to_arrow()
        ), event


def test_a_rollback_copies_no_file_again(program):
    table = create(program)
    for first in (0, 5):
        table.overwrite(rows(table, first, first + 5))
    table.manage_snapshots().set_current_snapshot(
        snapshot_id=table.history()[0].snapshot_id
    ).commit()
    assert imported(program)["files"] == 2
    assert log(program)[-1]["operation"] == "rollback"


def test_position_deletes_come_out_right_from_any_snapshot_on(program):
    (program.folder / "a.csv").write_text("id\n" + "\n".join(map(str, range(10))))
    program.ok("append", "source", "a.csv", "--primary-key", "id")
    for statement in ["DELETE FROM t WHERE id IN (0, 4)", "DELETE FROM t WHERE id = 7"]:
        program.sql(statement, "source")
    program.ok("rollback", "source", "--event", 1)
    program.sql("DELETE FROM t WHERE id = 5", "source")
    program.ok("mirror", "source")
    assert imported(program)["files"] == 1
    for event in range(5):
        query = f"SELECT * FROM t AS OF EVENT {event}"
        assert program.sql(query) == program.sql(query, "source")

    # The first copy now lacks three rows, so later positions are others in it.
    shutil.rmtree(program.folder / "t")
    program.ok("expire", "source", "--older-than", "0s")
    imported(program)
    program.ok("erase", "t", "--where", "id = 1")
    program.sql("DELETE FROM t WHERE id IN (1, 6, 9)", "source")
    program.ok("mirror", "source")
    assert imported(program)["files"] == 0
    assert program.rows()["id"].to_pylist() == [2, 3, 7, 8]
    program.ok("verify", "t", "--deep")


def test_files_that_were_added_from_elsewhere_are_read_by_their_names(program):
    table = create(program, pa.schema({"id": pa.int64(), "sym": pa.string(), "key": pa.uuid()}))
    key = pa.array([uuid.uuid4().bytes], pa.uuid())
    pq.write_table(pa.table({"sym": ["A"], "id": [1], "key": key}), program.folder / "a b%.parquet")
    table.add_files([str(program.folder / "a b%.parquet")])
    with table.update_schema() as update:
        update.rename_column("sym", "symbol")
    shutil.move(program.folder / "source", program.folder / "moved")
    assert imported(program, "moved")["versions"] == 2
    assert program.rows().to_pylist() == [{"id": 1, "symbol": "A", "key": key[0].as_py()}]


def test_expired_snapshots_are_left_out_and_their_times_refused(program):
    table = create(program)
    assert imported(program)["versions"] == 1
    for first in range(4):
        time.sleep(0.01)
        table.append(rows(table, first, first + 1))
    history = table.history()
    table.maintenance.expire_snapshots().by_id(history[1].snapshot_id).commit()
    done = imported(program)
    assert (done["versions"], done["left_out"]) == (
        3,
        [f"the expired ones before {history[2].snapshot_id}"],
    )
    count = "SELECT count(*) FROM t AS OF TIMESTAMP to_timestamp_millis({})"
    assert "are unknown" in program.refusal("sql", "-t", "t", count.format(history[1].timestamp_ms))
    assert program.sql(count.format(history[2].timestamp_ms))[0].to_pylist() == [3]

    shutil.rmtree(program.folder / "source")
    create(program)
    assert "it has another id" in program.refusal("import", "t", "--from", "source")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"type":"int"', '"type":"variant"', 'column "n": it uses the type variant'),
        ('"type":"int"', '"type":"int","initial-default":7', "a default for older rows"),
        ('"format-version":2', '"format-version":4', "format 4"),
        ('"manifest-list":"file://', '"manifest-list":"s3://other', "in another store"),
        ('"snapshots":[', '"snapshots":[7,', "is damaged"),
    ],
)
def test_what_cant_be_imported_is_named(program, old, new, words):
    table = create(program)
    table.append(rows(table, 0, 3))
    path = Path(table.metadata_location.removeprefix("file://"))
    path.write_text(path.read_text().replace(old, new))
    assert words in program.refusal("import", "t", "--from", "source")
    assert not list(program.folder.glob("t/*/*"))


def test_a_twin_goes_on_past_an_expiry_that_a_tag_outlives_but_never_back(program):
    table = create(program)
    table.append(rows(table, 0, 1))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "first").commit()
    older = table.metadata_location
    time.sleep(0.01)
    table.append(rows(table, 1, 2))
    imported(program)
    assert "is older than what was imported" in program.refusal("import", "t", "--from", older)
    table.append(rows(table, 2, 3))
    table.maintenance.expire_snapshots().by_id(table.history()[1].snapshot_id).commit()
    imported(program)
    assert sorted(program.rows()["id"].to_pylist()) == [0, 1, 2]


def test_personal_columns_follow_the_sources_renames_and_drops(program):
    table = create(program)
    table.append(rows(table, 0, 1))
    table.update_schema().rename_column("place", "town").delete_column("money").commit()
    program.ok("import", "t", "--from", "source", "--personal", "place,money")
    assert program.ok("properties", "t", "--format", "csv") == b"name,value\npersonal,town\n"
