"""Opens a table and scans it through the Python package, in one of the ways that there are.

Usage: scan.py TABLE WAY RUNS. Prints each run's milliseconds, the rows, and the peak in MB.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
from ledgerlake import AppendableTable

WAYS: dict[str, Callable[[AppendableTable], int]] = {
    "loop": lambda table: sum(batch.num_rows for batch in table.scan()),
    "capsule": lambda table: sum(
        batch.num_rows for batch in pa.RecordBatchReader.from_stream(table.scan())
    ),
    "whole": lambda table: int(table.scan_as_of(None)[0].num_rows),
}


def main(place: str, way: str, runs: str) -> None:
    times = []
    for _ in range(int(runs)):
        began = time.perf_counter()
        rows = WAYS[way](AppendableTable(place, verify="on-read"))
        times.append((time.perf_counter() - began) * 1e3)
    [kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([times, rows, int(kib) * 1024 / 1e6]))


if __name__ == "__main__":
    main(*sys.argv[1:])
