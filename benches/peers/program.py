"""The program on JSON lines, on wide tables and on large rows. Prints rows of JSON.

Usage: program.py FOLDER PROGRAM json|wide|large. Each figure is that of a whole process.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from deltalake import write_deltalake
from figures import Works, by_turns, report

RANDOM = random.Random(0)
LINES, WIDE_ROWS = 1_000_000, 20


def run(*arguments: str) -> str:
    command = [sys.argv[2], *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def peak_megabytes(*arguments: str) -> float:
    """A child counts the memory that it was forked with, so a small process starts it."""
    waiter = (
        "import resource as r, subprocess as s, sys;"
        "s.run(sys.argv[1:], check=True, stdout=s.DEVNULL, stderr=s.DEVNULL);"
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", waiter, sys.argv[2], *arguments]
    return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout) * 1024 / 1e6


def json_lines() -> None:
    with open("rows.jsonl", "w") as file:
        for number in range(LINES):
            row = {
                "id": number,
                "at": f"2026-03-{number % 28 + 1:02}T{number % 24:02}:{number % 60:02}:07",
                "sym": RANDOM.choice(["AAPL", "MSFT", "NVDA", "AMZN"]),
                "qty": RANDOM.randrange(1000),
                "price": RANDOM.randrange(10**6) / 100,
                "paid": RANDOM.random() < 0.5,
                "note": f"order {RANDOM.getrandbits(48):x}",
            }
            print(json.dumps(row), file=file)

    def load(turn: int) -> Works:
        return {
            "ours": lambda: run("append", f"ours{turn}", "rows.jsonl"),
            "pyarrow and delta-rs": lambda: write_deltalake(
                f"delta{turn}", pyarrow.json.read_json("rows.jsonl")
            ),
        }

    report("load a million JSON lines", by_turns(load), "ms", 1)
    total = run("sql", "-t", "t=ours0", "--format", "csv", "SELECT sum(qty) FROM t").split()[-1]
    assert int(total) == sum(pyarrow.json.read_json("rows.jsonl")["qty"].to_pylist())


def wide_times(columns: int) -> dict[str, float]:
    table, half, sparse = f"t{columns}", f"{columns}.parquet", f"{columns}.jsonl"
    pq.write_table(pa.table({f"c{n}": range(n, n + WIDE_ROWS // 2) for n in range(columns)}), half)
    run("append", table, half)
    run("append", table, half)
    run("anchor", table, "--output", f"{table}.anchor")
    keys = (range(row, columns, WIDE_ROWS) for row in range(WIDE_ROWS))
    Path(sparse).write_text("".join(json.dumps({f"c{n}": n for n in own}) + "\n" for own in keys))

    def works(turn: int) -> Works:
        copy = shutil.copytree(table, f"{table}-{turn}")
        commands = {
            "`SELECT *`": ["sql", "-t", f"t={table}", "--format", "csv", "SELECT * FROM t"],
            "`changes`": ["changes", table, "--format", "csv"],
            "`compact`": ["compact", copy],
            "`export`": [
                "export",
                table,
                "--anchor",
                f"{table}.anchor",
                "--output",
                f"{copy}-export",
            ],
            "loading sparse JSON": ["append", f"{copy}-sparse", sparse],
        }
        return {name: partial(run, *arguments) for name, arguments in commands.items()}

    return by_turns(works)


def wide() -> None:
    few, many = wide_times(500), wide_times(5_000)
    for work in few:
        report(f"{work}, 5,000 columns", {"ours": many[work], "500 columns": few[work]}, "ms", 15)


def large() -> None:
    def distinct() -> Iterator[str]:
        return (RANDOM.randbytes(500_000).hex() for _ in range(3_000))

    def repeated() -> Iterator[str]:
        return ("x" * 300_000 for _ in range(9_000))

    for name, docs in [
        ("3,000 texts of 1 MB", distinct),
        ("9,000 equal texts of 300 kB", repeated),
    ]:
        schema = pa.schema({"id": pa.int64(), "doc": pa.string()})
        with pq.ParquetWriter("docs.parquet", schema) as file:
            for number, doc in enumerate(docs()):
                file.write_table(pa.table({"id": [number], "doc": [doc]}))
        steps = {
            "append": ["append", "t", "docs.parquet"],
            "sum": ["sql", "-t", "t", "SELECT sum(length(doc)) FROM t"],
            "DELETE": ["sql", "-t", "t", "DELETE FROM t WHERE id = 7"],
            "UPDATE": ["sql", "-t", "t", "UPDATE t SET doc = 'x' || doc WHERE id % 10 = 0"],
            "INSERT": ["sql", "-t", "t", "INSERT INTO t VALUES (-1, 'x')"],
            "compact": ["compact", "t", "--target-size", "8GB"],
            "changes": ["changes", "t", "--format", "arrow"],
            "anchor": ["anchor", "t", "--output", "t.anchor"],
            "export": ["export", "t", "--anchor", "t.anchor", "--output", "export"],
            "verify": ["verify", "t", "--deep"],
        }
        peaks = {step: round(peak_megabytes(*arguments)) for step, arguments in steps.items()}
        print(f"- {name}, peak MB: {peaks}", file=sys.stderr)
        report(
            f"most memory of any work on {name}",
            {"ours": max(peaks.values()), "budget": 512},
            "MB",
            1,
        )
        shutil.rmtree("t")
        shutil.rmtree("export")
        os.remove("t.anchor")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    {"json": json_lines, "wide": wide, "large": large}[sys.argv[3]]()
