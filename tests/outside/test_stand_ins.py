"""An export's checker holds what is left after an erasure to the first event."""

import datetime
import hashlib
import json
import shutil
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_export import check, refusal

GOLDEN = Path(__file__).parents[1] / "golden"
PEOPLE = "id,name,note\n1,Aldous,Pwqzix\n2,Kerwin,Rtyvbn\n3,Zygmnt,Shjklm\n4,Voltch,Ucdfge\n"


@pytest.fixture
def people(program):
    (program.folder / "a.csv").write_text(PEOPLE)
    program.ok("append", "t", "a.csv", "--personal", "name", "--primary-key", "id")
    program.ok("anchor", "t", "--output", "own")
    return program


def data(program, export):
    return b"".join(path.read_bytes() for path in (program.folder / export / "data").iterdir())


def test_it_says_what_is_proven_and_what_is_vouched_for(people):
    people.ok("erase", "t", "--where", "id = 3", "--columns", "name")
    people.ok("export", "t", "--event", 0, "--without-erased", "--output", "proven")
    said = check(people, "proven", "--anchor", "own").stdout
    assert "that event 1 is the table's own" in said.split("NOT PROVEN")[1]
    assert "only vouched for" in refusal(people, "proven", "--anchor", "own", "--strict")
    said = check(people, "proven", "--strict").stdout
    assert "erased by event 1: 'name' in 1 row of 1 segment\n" in said
    assert "all that is left of 'id', 'name', 'note'" in said and "NOT PROVEN" not in said

    people.ok("erase", "t", "--where", "id = 3", "--columns", "note")
    people.ok("export", "t", "--output", "vouched")
    assert "the other cells of 'note'" in check(people, "vouched").stdout.split("NOT PROVEN")[1]
    assert "only vouched for" in refusal(people, "vouched", "--strict")


def test_an_export_has_no_dropped_column_marked_row_or_withheld_column(people):
    people.sql("DELETE FROM t WHERE id = 2; ALTER TABLE t DROP COLUMN note")
    for name, flags, kept in [
        ("whole", ["--whole-files"], [True, True, True]),
        ("usual", [], [False, False, True]),
        ("outsider", ["--without-columns", "name"], [False, False, False]),
    ]:
        people.ok("export", "t", *flags, "--output", name)
        assert [it in data(people, name) for it in (b"Pwqzix", b"Kerwin", b"Aldous")] == kept
        assert check(people, name).returncode == 0
        assert check(people, name, "--strict").returncode == (0 if name == "whole" else 3)
    rows = pq.read_table(people.folder / "outsider/rows.parquet")
    assert rows.to_pydict() == {"id": [1, 3, 4]}


def forge(out, change_file=lambda data: data, change_claim=lambda claim: None):
    """Changes the one stand-in, and mends all the digests that the exporter writes."""
    point = json.loads((out / "point.json").read_text())
    [claim] = point["stand_ins"]
    path = out / f"data/{claim['file']['id']}.parquet"
    changed = change_file(path.read_bytes())
    path.unlink()
    path.write_bytes(changed)
    claim["file"]["sha256"] = hashlib.sha256(changed).hexdigest()
    change_claim(claim)
    (out / "point.json").write_text(json.dumps(point))
    names = [line.split("  ")[1] for line in (out / "SHA256SUMS").read_text().splitlines()]
    sums = (f"{hashlib.sha256((out / it).read_bytes()).hexdigest()}  {it}\n" for it in names)
    (out / "SHA256SUMS").write_text("".join(sums))


def swapped(data):
    return (
        data.replace(b"Kerwin", b"\1" * 6)
        .replace(b"Voltch", b"Kerwin")
        .replace(b"\1" * 6, b"Voltch")
    )


@pytest.mark.parametrize(
    ("forgery", "words"),
    [
        ({"change_file": lambda data: data.replace(b"Rtyvbn", b"Rtyvbm")}, "commits to"),
        ({"change_file": lambda data: data.replace(b"Kerwin", b"Kelvin")}, "'name' has changed"),
        ({"change_file": swapped}, "'name' has changed"),
        ({"change_claim": lambda it: it["erasures"].clear()}, "other erasures than the ledger"),
        (
            {
                "change_claim": lambda it: it["erasures"].append(
                    {"event": None, "rows": [[0, 1]], "columns": None}
                )
            },
            "leaves out rows that the point has",
        ),
        (
            {
                "change_claim": lambda it: it["erasures"].append(
                    {"event": None, "rows": [[0, 1]], "columns": [3]}
                )
            },
            "only part of a column",
        ),
    ],
)
def test_a_forged_stand_in_fails(people, forgery, words):
    people.ok("erase", "t", "--where", "id = 3", "--columns", "name")
    people.ok("export", "t", "--output", "out")
    forge(people.folder / "out")
    assert check(people, "out").returncode == 0
    forge(people.folder / "out", **forgery)
    assert words in refusal(people, "out")


@pytest.mark.parametrize("copies", [1, 100])
def test_every_type_is_proven(program, copies):
    rows = pa.ipc.open_file(GOLDEN / "format-2/types.arrow").read_all()
    deep = [[{"a": [Decimal("-1.5")], "b": None}], None, [None, {"a": [], "b": datetime.date.min}]]
    rows = rows.append_column("deep", pa.array(deep)).append_column("id", pa.array([0, 1, 2]))
    with pa.ipc.new_stream(program.folder / "a.arrows", rows.schema) as file:
        for _ in range(copies):
            file.write(rows)
    program.ok("append", "t", "a.arrows", "--personal", "all")
    program.ok("export", "t", "--without-columns", "id", "--output", "copied")
    for number in (0, 2):
        shutil.copytree(program.folder / "t", program.folder / f"t{number}")
        program.ok("erase", f"t{number}", "--where", f"id = {number}")
        program.ok("export", f"t{number}", "--output", number)
    for export in ("copied", 0, 2):
        ran = check(program, export, "--strict")
        assert ran.returncode == 0, ran.stderr


def test_several_row_groups_are_proven(program):
    pq.write_table(
        pa.table({"id": range(270_000), "n": range(270_000)}), program.folder / "a.parquet"
    )
    program.ok("append", "t", "a.parquet", "--personal", "n")
    program.ok("erase", "t", "--where", "id < 262144 OR id % 1000 = 0", "--columns", "n")
    program.ok("export", "t", "--output", "out")
    assert check(program, "out", "--strict").returncode == 0


def test_nothing_is_proven_of_a_segment_of_format_1(program):
    shutil.copytree(GOLDEN / "format-1/types", program.folder / "t")
    program.ok("export", "t", "--without-columns", "c0", "--output", "out")
    assert "all that is left of no column" in check(program, "out").stdout
