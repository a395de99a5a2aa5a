"""One row by a unique text column in no order, beside delta-rs and Lance. Prints rows of JSON.

Usage: lookups.py FOLDER. Each timing opens the table first, and all take turns.
"""

import sys
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from daily import ROWS, SEGMENTS, accounts, opened, scattered
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from figures import Works, by_turns, report
from ledgerlake import AppendableTable


def main(folder: Path) -> None:
    plain, bloom, keyed, theirs, delta = (
        folder / name for name in ["plain", "bloom", "keyed", "lance", "delta"]
    )
    parts = [accounts(ids) for ids in np.split(np.arange(ROWS), SEGMENTS)]
    for part in parts:
        AppendableTable.open_or_new(plain).append(part)
        AppendableTable.open_or_new(bloom, properties={"bloom": "owner"}).append(part)
        AppendableTable.open_or_new(keyed, primary_key="owner").append(part)
        lance.write_dataset(part, theirs, mode="append" if theirs.exists() else "create")
        write_deltalake(delta, part, mode="append")
    rows = pa.concat_tables(parts)

    def find(_: int) -> Works:
        wanted = int(scattered(1)[0])
        where = f"owner = '{rows['owner'][wanted].as_py()}'"

        def check(found: object) -> None:
            assert pa.table(found)["id"].to_pylist() == [wanted]

        def in_delta() -> object:
            return (
                QueryBuilder()
                .register("t", DeltaTable(delta))
                .execute(f"SELECT * FROM t WHERE {where}")
            )

        return {
            "plain": lambda: check(opened(plain).scan(where=where).read_all()),
            "Lance": lambda: check(lance.dataset(theirs).to_table(filter=where)),
            "bloom": lambda: check(opened(bloom).scan(where=where).read_all()),
            "delta-rs": lambda: check(in_delta()),
            "keyed": lambda: check(opened(keyed).scan(where=where).read_all()),
        }

    times = by_turns(find)
    peers = {name: times[name] for name in ["Lance", "delta-rs"]}
    report("one row by a text column", {"ours": times["plain"]} | peers, "ms", 0.75)
    report("the same with `bloom`", {"ours": times["bloom"]} | peers, "ms", 0.15)
    report("the same with a primary key", {"ours": times["keyed"]} | peers, "ms", 0.15)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
