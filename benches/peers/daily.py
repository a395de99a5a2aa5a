"""Daily edits of a table with a primary key, beside Lance. Prints rows of JSON.

Usage: daily.py FOLDER. Each timing opens the table first, and the two take turns.
"""

import shutil
import sys
import time
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from figures import TURNS, Works, by_turns, report
from ledgerlake import AppendableTable, sql

ROWS, SEGMENTS, DAYS = 4_000_000, 20, 30
RANDOM = np.random.default_rng(0)


def accounts(ids: "np.typing.NDArray[np.int64]") -> pa.Table:
    def text(prefix: str, values: int) -> pa.Array:
        numbers = pa.array(RANDOM.integers(0, values, len(ids))).cast(pa.string())
        return pc.binary_join_element_wise(prefix, numbers, "")

    return pa.table(
        {
            "id": ids,
            "owner": text("customer-", 2**62),
            "branch": text("branch-", 200),
            "balance": RANDOM.normal(1e4, 3e3, len(ids)),
            "seen": pa.array(RANDOM.integers(0, 10**15, len(ids)), pa.timestamp("us")),
        }
    )


def scattered(count: int) -> "np.typing.NDArray[np.int64]":
    return RANDOM.choice(ROWS, count, replace=False)


def opened(place: Path) -> AppendableTable:
    return AppendableTable(place, verify="on-read")


def size(place: Path) -> int:
    return sum(file.stat().st_size for file in place.rglob("*") if file.is_file())


def edits(ours: Path, theirs: Path) -> None:
    def delete(_: int) -> Works:
        where = f"id IN ({', '.join(map(str, scattered(100)))})"
        return {
            "ours": lambda: opened(ours).delete(where),
            "Lance": lambda: lance.dataset(theirs).delete(where),
        }

    def upsert(_: int) -> Works:
        rows = accounts(scattered(ROWS // 100))
        return {
            "ours": lambda: opened(ours).upsert(rows),
            "Lance": lambda: (
                (lance.dataset(theirs).merge_insert("id").when_matched_update_all())
                .when_not_matched_insert_all()
                .execute(rows)
            ),
        }

    before = size(ours)
    report("delete 100 scattered rows of 4,000,000", by_turns(delete), "ms", 1)
    grown = (size(ours) - before) / TURNS / 1e3
    report("new files of that delete", {"ours": grown, "budget": 100}, "kB", 1)
    report("upsert 1% of the rows, scattered", by_turns(upsert), "ms", 1)
    assert opened(ours).snapshot().total_records == lance.dataset(theirs).count_rows()


def month(ours: Path, compacted: Path) -> None:
    first = size(ours) / 1e6
    for _ in range(DAYS):
        opened(ours).upsert(accounts(scattered(ROWS // 100)))
    report("size after 30 such days", {"ours": size(ours) / 1e6, "day one": first}, "MB", 1.5)
    shutil.copytree(ours, compacted)
    opened(compacted).compact()

    def scan(place: Path) -> None:
        assert sum(batch.num_rows for batch in opened(place).scan()) == ROWS

    scans = by_turns(lambda _: {"ours": lambda: scan(ours), "compacted": lambda: scan(compacted)})
    report("a scan after those days", scans, "ms", 1.3)


def merge_beyond_memory(place: Path) -> None:
    """It changes a tenth of the rows, with memory for a tenth of the table as stored."""
    limit = sum(file["size"] for file in opened(place).plan()) // 10
    start = time.perf_counter()
    changes = "SELECT * REPLACE (balance + 1 AS balance) FROM t WHERE id % 10 = 0"
    merge = f"MERGE INTO t USING ({changes}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *"
    count = sql(merge, {"t": opened(place)}, memory_limit=limit).read_all()[0][0].as_py()
    assert count == ROWS // 10
    seconds = time.perf_counter() - start
    print(f"- MERGE within {limit / 1e6:.0f} MB: {seconds:.1f} s", file=sys.stderr)


def main(folder: Path) -> None:
    names = ["keyed", "plain", "lance", "month", "compacted"]
    keyed, plain, theirs, aging, compacted = (folder / name for name in names)
    parts = [accounts(ids) for ids in np.split(np.arange(ROWS), SEGMENTS)]
    for part in parts:
        AppendableTable.open_or_new(keyed, primary_key="id").append(part)
        AppendableTable.open_or_new(plain).append(part)
        lance.write_dataset(part, theirs, mode="append" if theirs.exists() else "create")
    shutil.copytree(keyed, aging)
    edits(keyed, theirs)
    month(aging, compacted)
    merge_beyond_memory(compacted)

    def append(number: int) -> Works:
        rows = accounts(np.arange(ROWS // SEGMENTS) + ROWS * (number + 1))
        return {
            "ours": lambda: opened(keyed).append(rows),
            "no key": lambda: opened(plain).append(rows),
        }

    report("append 200,000 new, growing keys", by_turns(append), "ms", 1.2)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
