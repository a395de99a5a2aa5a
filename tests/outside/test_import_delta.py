"""Importing Delta tables that delta-rs and Spark wrote."""

import datetime
import json
import os
import random
import shutil
import subprocess
import time
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import seeds, unordered
from deltalake import DeltaTable, QueryBuilder, write_deltalake

SPARK = Path(os.environ.get("DELTA_TABLES", "/nonexistent"))
PLACES = ["São Paulo", "a/b=c%20d", "2026-01-01 10:00:00", None]


def rows(first, end, **more):
    ids = range(first, end)
    columns = {
        "id": pa.array(ids, pa.int64()),
        "place": pa.array([PLACES[id % 4] for id in ids], pa.string()),
        "day": pa.array([datetime.date(2026, 1, 1 + id % 2) for id in ids], pa.date32()),
        "money": pa.array([Decimal(id) / 4 for id in ids], pa.decimal128(9, 2)),
        "home": [{"zip": id, "tags": ["x"] * (id % 3)} if id % 5 else None for id in ids],
    }
    home = pa.struct({"zip": pa.int64(), "tags": pa.list_(pa.string())})
    columns["home"] = pa.array(columns["home"], home)
    return pa.table({**columns, **{name: [value] * len(ids) for name, value in more.items()}})


def theirs(source, version=None, **options):
    table = DeltaTable(source, version=version, **options)
    return pa.table(QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all())


def history(source):
    return sorted(DeltaTable(source).history(), key=lambda commit: commit["version"])


def imported(program, *flags):
    return json.loads(program.ok("import", "t", "--from", "source", "--format", "json", *flags))[0]


def log(program):
    return json.loads(program.ok("log", "t", "--format", "json"))


def edit_commit(source, version, change):
    path = source / f"_delta_log/{version:020}.json"
    actions = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("\n".join(map(json.dumps, change(actions) or actions)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def source(program):
    return program.folder / "source"


def step(source, choose, first):
    table, some = DeltaTable(source), f"id % 7 = {choose.randrange(7)}"
    match choose.randrange(10):
        case 0 | 1:
            write_deltalake(source, rows(first, first + 6), mode="append", schema_mode="merge")
        case 2:
            new = rows(first, first + 3, **{choose.choice(["a", "b"]): first})
            write_deltalake(source, new, mode="append", schema_mode="merge")
        case 3:
            table.delete(some)
        case 4:
            table.update({"id": "id + 1000"}, predicate=some)
        case 5:
            merge = table.merge(rows(first - 8, first + 2), "t.id = s.id", "s", "t")
            merge.when_matched_delete().when_not_matched_insert({"id": "s.id"}).execute()
        case 6:
            table.optimize.compact()
        case 7 if table.version() > 0:
            table.restore(choose.randrange(table.version()))
        case 8:
            new, partitions = rows(first, first + 4, b=first), table.metadata().partition_columns
            write_deltalake(
                source, new, mode="overwrite", schema_mode="overwrite", partition_by=partitions
            )
        case 9:
            table.create_checkpoint()


@pytest.mark.parametrize("seed", seeds(4))
def test_every_version_of_a_random_history_comes_out_as_it_was(program, source, seed):
    choose, partitions = random.Random(seed), [None, ["place"], ["day", "money"]][seed % 3]
    vectors = {"delta.enableDeletionVectors": "true"} if seed % 2 else None
    write_deltalake(source, rows(0, 12), partition_by=partitions, configuration=vectors)
    for number in range(1, 25):
        step(source, choose, 12 * number)
        if choose.random() < 0.15:
            imported(program)
    before = contents(source)
    imported(program)
    assert contents(source) == before and imported(program)["versions"] == 0
    program.ok("verify", "t", "--deep")

    events, commits = log(program), history(source)
    assert len(events) == len(commits)
    for event, commit in zip(events, commits, strict=True):
        version, told = commit["version"], event["source"]
        assert (event["event"], told["version"], told["operation"]) == (
            version,
            str(version),
            commit["operation"],
        )
        assert told["imported_at"] > event["time"]
        at = datetime.datetime.fromtimestamp(commit["timestamp"] / 1000, datetime.timezone.utc)
        found = program.sql(f"SELECT * FROM t AS OF TIMESTAMP '{at.isoformat()}'")
        assert unordered(found) == unordered(theirs(source, version)), commit
    assert len(list(program.folder.glob("t/data/*.parquet"))) <= len(
        list(source.rglob("part-*.parquet"))
    )


@pytest.mark.parametrize(
    "archive", sorted(SPARK.glob("*.tar.zst")) or [None], ids=lambda it: it and it.name
)
def test_a_table_that_spark_wrote_has_its_answer(program, archive):
    if archive is None:
        pytest.skip("DELTA_TABLES names no folder of tables")
    with pa.CompressedInputStream(str(archive), "zstd") as stream:
        subprocess.run(["tar", "x"], input=stream.read(), cwd=program.folder, check=True)
    [source] = program.folder.glob("*/delta")
    source.rename(source := source.parents[1] / "source")
    zone = "America/Los_Angeles" if "partition-values" in archive.name else "UTC"
    done = imported(program, "--time-zone", zone)
    program.ok("verify", "t", "--deep")
    found, expected = (
        program.rows(),
        pq.read_table(next(program.folder.glob("*/expected")), partitioning=None),
    )
    assert unordered(found) == unordered(expected.cast(found.schema))
    assert bool(done["left_out"]) == ("vacuumed" in archive.name)
    # delta-rs takes the times of partitions as UTC.
    shutil.rmtree(program.folder / "t")
    warnings = program.run("import", "t", "--from", "source").stderr
    assert (b"--time-zone" in warnings) == (
        "partition-values" in archive.name or "int96" in archive.name
    )
    for event in log(program):
        found = program.sql(f"SELECT * FROM t AS OF EVENT {event['event']}")
        assert unordered(found) == unordered(theirs(source, int(event["source"]["version"])))


def test_vacuumed_versions_are_left_out_and_their_times_refused(program, source):
    DeltaTable.create(source, rows(0, 0).schema)
    for first in (0, 5, 10):
        time.sleep(0.01)
        write_deltalake(source, rows(first, first + 5), mode="overwrite")
    DeltaTable(source).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert imported(program)["left_out"] == ["1 to 2"]
    assert [event["source"]["version"] for event in log(program)][:2] == ["0", "3"]
    times = [it["timestamp"] for it in history(source)]
    count = "SELECT count(*) FROM t AS OF TIMESTAMP to_timestamp_millis({})"
    assert program.sql(count.format(times[1] - 1))[0].to_pylist() == [0]
    assert "are unknown" in program.refusal("sql", "-t", "t", count.format(times[2]))
    assert program.sql(count.format(times[3]))[0].to_pylist() == [5]


def test_a_twin_goes_on_past_a_log_that_was_cleaned_up_and_past_its_own_upkeep(program, source):
    write_deltalake(source, rows(0, 8), configuration={"delta.enableDeletionVectors": "true"})
    imported(program, "--personal", "place", "--property", "mirror=iceberg")
    program.ok("tag", "create", "t", "first")
    program.ok("erase", "t", "--where", "id = 3")
    for first in (8, 16, 24):
        write_deltalake(source, rows(first, first + 8), mode="append")
    DeltaTable(source).create_checkpoint()
    for version in range(3):
        (source / f"_delta_log/{version:020}.json").unlink()
    assert imported(program) == {"event": 3, "versions": 1, "files": 3, "left_out": ["1 to 2"]}
    assert sorted(program.rows()["id"].to_pylist()) == [id for id in range(32) if id != 3]
    assert b"right files, through event 3" in program.ok("verify", "t", "--deep")

    program.sql("DELETE FROM t WHERE id = 1")
    assert "its event 4 (delete) isn't from an import" in program.refusal(
        "import", "t", "--from", "source"
    )


@pytest.mark.parametrize("versions", [1, 2, 3])
def test_a_source_that_was_replaced_is_noticed(program, source, versions):
    for count in (2, versions):
        shutil.rmtree(source, ignore_errors=True)
        for first in range(count):
            write_deltalake(source, rows(first, first + 1), mode="append")
        ran = program.run("import", "t", "--from", "source")
    assert ran.returncode == 1 and b"isn't the table that was imported before" in ran.stderr
    assert len(log(program)) == 2


def retyped(actions):
    for action in actions:
        if "metaData" in action:
            text = action["metaData"]["schemaString"]
            action["metaData"]["schemaString"] = text.replace('"date"', '"timestamp"')


def with_path(path):
    return lambda actions: [
        {"add": {**it["add"], "path": path}} if "add" in it else it for it in actions
    ]


def with_feature(actions):
    features = {"readerFeatures": ["timeMachine"], "writerFeatures": ["timeMachine"]}
    return [*actions, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (with_feature, "timeMachine"),
        (retyped, 'column "day" can\'t change from Date32'),
        (with_path("s3://other/a.parquet"), "in another store than the table"),
        (with_path("_delta_log/00000000000000000000.json"), "00000000000000000000.json"),
        (with_path("gone.parquet"), "newest version, 1, can"),
        (lambda actions: [*actions, {"add": 7}], "is damaged"),
    ],
)
def test_what_cant_be_imported_is_named_and_leaves_the_versions_before_it(
    program, source, change, words
):
    write_deltalake(source, rows(0, 4))
    write_deltalake(source, rows(4, 8, more=1), mode="append", schema_mode="merge")
    edit_commit(source, 1, change)
    refusal = program.refusal("import", "t", "--from", "source")
    assert words in refusal and "stopped after event 0" in refusal
    assert program.rows().num_rows == 4 and len(list(program.folder.glob("t/data/*"))) == 1


def test_a_constraint_is_never_passed_by(program, source):
    write_deltalake(source, rows(0, 4))
    assert "can't keep a primary key" in program.refusal(
        "import", "t", "--from", "source", "--primary-key", "id"
    )
    assert "there is no Delta or Iceberg table" in program.refusal(
        "import", "t", "--from", "source/_delta_log"
    )


def test_no_value_of_a_partition_gets_into_the_ledger(program, source):
    write_deltalake(source, rows(0, 4, email="zebulon"), partition_by=["email"])
    DeltaTable(source).delete("email = 'zebulon'")
    imported(program)
    assert not any(b"zebulon" in event for event in contents(program.folder / "t/_ledger").values())


def test_it_goes_on_after_a_kill(program, source):
    for first in range(60):
        write_deltalake(source, rows(first, first + 1), mode="append")
    for events in (1, 10, 25):
        process = subprocess.Popen(
            [program.path, "import", "t", "--from", "source"], cwd=program.folder
        )
        while len(list(program.folder.glob("t/_ledger/*/*.json"))) < events:
            assert process.poll() is None
        process.kill()
        process.wait()
    assert imported(program)["event"] == 59
    assert unordered(program.rows()) == unordered(theirs(source))
    program.ok("verify", "t")


def test_a_source_on_s3(program, s3):
    url, options = f"s3://{s3.bucket}/{uuid.uuid4()}", s3.options
    write_deltalake(url, rows(0, 8), partition_by=["place"], storage_options=options)
    DeltaTable(url, storage_options=options).create_checkpoint()
    flags = [flag.replace("--storage", "--from-storage") for flag in s3.flags]
    program.ok("import", "t", "--from", url, *flags)
    assert unordered(program.rows()) == unordered(theirs(url, storage_options=options))


def test_a_time_between_a_version_and_its_late_event_is_refused(program, source):
    for first in (0, 1):
        write_deltalake(source, rows(first, first + 1), mode="append")
        time.sleep(0.01)
        if not first:
            imported(program)
    program.ok("tag", "create", "t", "first")
    program.ok("erase", "t", "--where", "id = 0", "--columns", "money")
    assert b"run that erasure again" in program.run("import", "t", "--from", "source").stderr
    count = "SELECT count(*) FROM t AS OF TIMESTAMP to_timestamp_millis({})"
    second = history(source)[1]["timestamp"]
    assert program.sql(count.format(second - 1))[0].to_pylist() == [1]
    assert "are unknown" in program.refusal("sql", "-t", "t", count.format(second + 1))


def test_a_table_inside_its_source_is_refused(program, source):
    write_deltalake(source, rows(0, 1))
    before = sorted(source.rglob("*"))
    for table in ("source", "source/twin"):
        assert "would lie in its source" in program.refusal("import", table, "--from", "source")
    assert sorted(source.rglob("*")) == before
