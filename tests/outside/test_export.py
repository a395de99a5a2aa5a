"""The checker in an export, run as an auditor would, with nothing but Python."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest


def check(program, export, *args):
    command = [sys.executable, "-I", "-S", f"{export}/check.py", *args]
    return subprocess.run(command, cwd=program.folder, capture_output=True, text=True)


def refusal(program, export, *args):
    ran = check(program, export, *args)
    assert (ran.returncode, ran.stdout) == (3, ""), ran.stderr
    return ran.stderr


def log(program):
    return json.loads(program.ok("log", "t", "--format", "json"))


def events(folder):
    return sorted(folder.glob("_ledger/*/*.json"))


@pytest.fixture
def anchored(program):
    """The table t, with four appends, and the auditor's anchor of it."""
    for n in range(4):
        (program.folder / "a.csv").write_text(f"id,qty\n{n},{n * 10}\n")
        program.ok("append", "t", "a.csv")
    program.ok("anchor", "t", "--output", "own")
    return program


def test_a_ledger_that_began_in_format_1_passes(program):
    golden = Path(__file__).parents[1] / "golden/format-1"
    shutil.copytree(golden / "history", program.folder / "t")
    program.ok("compact", "t", "--sign-key", golden / "tests.key")
    for event, anchor in [(16, ["--anchor", golden / "history.anchor"]), (32, [])]:
        program.ok("export", "t", "--event", event, "--output", event)
        ran = check(program, event, *anchor)
        assert ran.returncode == 0, ran.stderr


def test_every_kind_of_point_passes_after_every_kind_of_event(anchored):
    program, key = anchored, ("--sign-key", "ops.key")
    program.ok("keygen", "ops.key")
    for command in [
        "key add t ops.key.pub",
        "compact t --reclaim",
        "tag create t q1",
        "tag create t gone",
        "tag delete t gone",
        "branch create t work",
        "append t a.csv --branch work",
        "branch publish t work",
        "append t a.csv --branch work",
        "rollback t --tag q1",
    ]:
        program.ok(*command.split(), *key)
    program.ok("sql", "-t", "t", *key, "ALTER TABLE t RENAME COLUMN qty TO amount")
    program.ok("anchor", "t", "--output", "own", *key)
    program.ok("append", "t", "a.csv", "--add-columns", *key)
    history = log(program)
    points = [
        ((), "EVENT 15"),
        (("--event", 12), "EVENT 12"),
        (("--at", history[13]["time"]), "EVENT 13"),
        (("--tag", "q1"), "TAG 'q1'"),
        (("--branch", "work"), "BRANCH 'work'"),
        (("--snapshot", history[11]["hash"][:8]), "EVENT 12"),
    ]
    for n, (point, clause) in enumerate(points):
        program.ok("export", "t", *point, "--anchor", "own", "--output", n)
        ran = check(program, n, "--anchor", "own")
        assert ran.returncode == 0, ran.stderr
        assert "through event 15, by your anchor" in ran.stdout and "Not checked:" in ran.stdout
        rows = pq.read_table(program.folder / f"{n}/rows.parquet")
        assert rows.to_pylist() == program.sql(f"SELECT * FROM t AS OF {clause}").to_pylist()
        subprocess.run(
            ["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=program.folder / f"{n}", check=True
        )
    assert "THAT THE ANCHOR IS GENUINE" in check(program, 0).stdout


def test_a_point_after_corrections_passes(anchored):
    anchored.ok("compact", "t")
    anchored.ok("revert", "t", "--event", 0)
    anchored.ok("append", "t", "a.csv", "--replace-where", "id = 3")
    anchored.ok("retain", "t", "--at-least", "1d")
    anchored.sql("UPDATE t SET qty = 0; DELETE FROM t WHERE id = 1")
    anchored.ok("export", "t", "--output", "out")
    assert "segments: 2, rows: 2" in check(anchored, "out").stdout


def test_an_empty_table_passes(program):
    program.ok("create", "t", "--schema", "id BIGINT")
    program.ok("export", "t", "--output", "out")
    assert "segments: 0, rows: 0" in check(program, "out").stdout
    assert pq.read_table(program.folder / "out/rows.parquet").column_names == ["id"]


def test_the_auditors_own_slips_arent_taken_for_tampering(anchored):
    (anchored.folder / "out").mkdir()
    folder = (anchored.folder / "out").stat().st_ino
    anchored.ok("export", "t", "--output", "out/.")
    assert (anchored.folder / "out").stat().st_ino == folder
    own = anchored.folder / "own"
    own.write_text("\n" + own.read_text(), encoding="utf-16", newline="\r\n")
    assert check(anchored, "out", "--anchor", "own").returncode == 0
    assert check(anchored, "out", "--anchor", "typo").returncode == 2


def cut_off(program):
    events(program.folder / "t")[-1].unlink()


def fork(program):
    cut_off(program)
    program.ok("append", "t", "a.csv")


def merkle_root(hashes):
    if len(hashes) == 1:
        return hashlib.sha256(b"\0" + bytes.fromhex(hashes[0])).digest()
    half = 1 << ((len(hashes) - 1).bit_length() - 1)
    return hashlib.sha256(b"\1" + merkle_root(hashes[:half]) + merkle_root(hashes[half:])).digest()


def rewrite(program):
    hashes = []
    for path in events(program.folder / "t"):
        links = {"prev": hashes[-1], "tree": merkle_root(hashes).hex()} if hashes else {}
        body = {**json.loads(path.read_text().splitlines()[0]), **links, "message": "new"}
        line = json.dumps(body) + "\n"
        hashes.append(hashlib.sha256(line.encode()).hexdigest())
        path.write_text(f'{line}{{"sha256":"{hashes[-1]}"}}\n')


def replace(program):
    shutil.rmtree(program.folder / "t")
    program.ok("append", "t", "a.csv")


@pytest.mark.parametrize(
    ("change", "words"),
    [(cut_off, "cut off"), (fork, "forked"), (rewrite, "forked"), (replace, "another table")],
)
def test_a_self_consistent_change_fails_against_the_auditors_anchor(anchored, change, words):
    change(anchored)
    anchored.ok("export", "t", "--event", 0, "--output", "out")
    assert check(anchored, "out").returncode == 0
    assert words in refusal(anchored, "out", "--anchor", "own")
    shutil.copy(anchored.folder / "own", anchored.folder / "out/anchor")
    assert words in refusal(anchored, "out")


def test_a_change_to_any_file_fails_and_new_sums_hide_only_what_is_said(anchored):
    anchored.ok("export", "t", "--event", 1, "--output", "out")
    out = anchored.folder / "out"
    sums = (out / "SHA256SUMS").read_text()
    for digest, name in (line.split("  ") for line in sums.splitlines() if "check.py" not in line):
        original = (out / name).read_bytes()
        changed = original[:50] + bytes([original[50] ^ 1]) + original[51:]
        (out / name).write_bytes(changed)
        assert name in refusal(anchored, "out")
        (out / "SHA256SUMS").write_text(sums.replace(digest, hashlib.sha256(changed).hexdigest()))
        assert (check(anchored, "out").returncode == 0) == (
            name in ("rows.parquet", "report.html")
        ), name
        assert (anchored.run("verify", "out").returncode == 0) == (name == "report.html"), name
        (out / name).write_bytes(original)
        (out / "SHA256SUMS").write_text(sums)
    for segment in (anchored.folder / "t/data").iterdir():
        shutil.copy(segment, out / "data")
    assert "is not one of the point's segments" in refusal(anchored, "out")


def test_a_time_needs_an_anchored_event_that_settles_it(anchored):
    anchored.ok("append", "t", "a.csv")
    time = log(anchored)[4]["time"]
    assert "isn't settled" in anchored.refusal(
        "export", "t", "--at", "2999-01-01", "--output", "out"
    )
    anchored.ok("export", "t", "--at", time, "--output", "out")
    assert "settled by event 4" in check(anchored, "out").stdout
    assert "settles that time" in refusal(anchored, "out", "--anchor", "own")
    point = anchored.folder / "out/point.json"
    point.write_text(point.read_text().replace(time, log(anchored)[3]["time"]))
    assert "the point is another snapshot" in refusal(anchored, "out")


def test_deletion_marks_are_checked_and_told_of(program):
    (program.folder / "a.csv").write_text("id\n1\n2\n3\n")
    program.ok("append", "t", "a.csv", "--primary-key", "id")
    program.ok("sql", "--table", "t", "DELETE FROM t WHERE id = 2")
    program.ok("export", "t", "--output", "out")
    ran = check(program, "out")
    assert ran.returncode == 0 and "rows: 2" in ran.stdout and "hide 1 more" in ran.stdout
    assert pq.read_table(program.folder / "out/rows.parquet")["id"].to_pylist() == [1, 3]
    (marks,) = (program.folder / "out/data").glob("*.marks")
    marks.chmod(0o644)
    marks.write_bytes(marks.read_bytes()[:-2] + b"\0\0")
    assert marks.name in refusal(program, "out")
    marks.unlink()
    assert marks.name in refusal(program, "out")
