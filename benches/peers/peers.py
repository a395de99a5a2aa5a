"""Delta Lake, Lance and Iceberg, as the benchmark drives them.

Each line of standard input is a JSON request, and gets one line in answer. Only the
peer's own work is timed. A read opens the table anew, in each ordinary way that
the peer offers, and the benchmark keeps the fastest.
"""

import hashlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

import deltalake
import duckdb
import lance
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table as IcebergTable


@dataclass
class Read:
    """A query of `t` at a version, counted from 0."""

    table: str
    version: int
    sql: str
    # What a scan must give for `sql`, and whether that scan is the whole query.
    columns: list[str]
    filter: str | None
    is_scan: bool


Ways = dict[str, Callable[[], pa.Table]]


# The tables that a read has opened. They are closed once the clock has stopped.
OPEN: list[object] = []
T = TypeVar("T")


def kept_open(table: T) -> T:
    OPEN.append(table)
    return table


class Peer(Protocol):
    def prepare(self, rows: pa.Table) -> pa.Table:
        """The rows in the types that this peer writes fastest."""

    def append(self, table: str, rows: pa.Table) -> None:
        """Commits, on a handle that is held from one call to the next."""

    def ways(self, read: Read) -> Ways: ...


def without_views(rows: pa.Table) -> pa.Table:
    fields = [f.with_type(pa.string()) if f.type == pa.string_view() else f for f in rows.schema]
    return rows.cast(pa.schema(fields))


def in_duckdb(sql: str, rows: object) -> pa.Table:
    duckdb.register("t", rows)
    return pa.table(duckdb.sql(sql))


class Delta:
    def __init__(self) -> None:
        self.handles: dict[str, deltalake.DeltaTable] = {}

    def prepare(self, rows: pa.Table) -> pa.Table:
        return rows

    def append(self, table: str, rows: pa.Table) -> None:
        deltalake.write_deltalake(self.handles.get(table, table), rows, mode="append")
        if table not in self.handles:
            self.handles[table] = deltalake.DeltaTable(table)

    def ways(self, read: Read) -> Ways:
        def opened() -> deltalake.DeltaTable:
            return kept_open(deltalake.DeltaTable(read.table, version=read.version))

        def query() -> pa.Table:
            return pa.table(deltalake.QueryBuilder().register("t", opened()).execute(read.sql))

        def scan() -> pa.Table:
            return pa.table(opened().scan(read.columns, read.filter))

        def dataset() -> pa.Table:
            return in_duckdb(read.sql, opened().to_pyarrow_dataset())

        return {"QueryBuilder": query, "DuckDB": dataset} | ({"scan": scan} if read.is_scan else {})


class Lance:
    def __init__(self) -> None:
        self.handles: dict[str, lance.LanceDataset] = {}

    def prepare(self, rows: pa.Table) -> pa.Table:
        return without_views(rows)

    def append(self, table: str, rows: pa.Table) -> None:
        held = self.handles.get(table)
        self.handles[table] = (
            lance.write_dataset(rows, table)
            if held is None
            else lance.write_dataset(rows, held, mode="append")
        )

    def ways(self, read: Read) -> Ways:
        def opened() -> lance.LanceDataset:
            return kept_open(lance.dataset(read.table, version=read.version + 1))

        def query() -> pa.Table:
            batches = opened().sql(read.sql).table_name("t").build().to_batch_records()
            return pa.Table.from_batches(batches)

        def scan() -> pa.Table:
            rows = opened().to_table(columns=read.columns, filter=read.filter)
            return rows if read.is_scan else in_duckdb(read.sql, rows)

        return {"sql": query, "to_table": scan}


class Iceberg:
    def __init__(self) -> None:
        self.handles: dict[str, IcebergTable] = {}

    def prepare(self, rows: pa.Table) -> pa.Table:
        return without_views(rows)

    def append(self, table: str, rows: pa.Table) -> None:
        if table not in self.handles:
            catalog = catalog_in(table)
            catalog.create_namespace("n")
            # Without this, a read opens one manifest for each commit.
            merging = {"commit.manifest-merge.enabled": "true"}
            self.handles[table] = catalog.create_table("n.t", rows.schema, properties=merging)
        self.handles[table].append(rows)

    def ways(self, read: Read) -> Ways:
        catalog = catalog_in(read.table)

        def scan() -> pa.Table:
            table = kept_open(catalog.load_table("n.t"))
            rows = table.scan(
                row_filter=(read.filter or "true").replace("DATE ", ""),
                selected_fields=tuple(read.columns),
                snapshot_id=table.history()[read.version].snapshot_id,
            ).to_arrow()
            return rows if read.is_scan else in_duckdb(read.sql, rows)

        return {"scan": scan}


def catalog_in(folder: str) -> SqlCatalog:
    Path(folder).mkdir(parents=True, exist_ok=True)
    return SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder)


PEERS: dict[str, Peer] = {"delta-rs": Delta(), "Lance": Lance(), "PyIceberg": Iceberg()}


@cache
def rows_for(peer: str, path: str) -> pa.Table:
    with pa.OSFile(path) as file:
        return PEERS[peer].prepare(pa.ipc.open_stream(file).read_all())


def append(peer: str, table: str, file: str, commits: list[tuple[int, int]]) -> list[float]:
    """Commits each range of the file's rows, and returns each commit's seconds."""
    rows, seconds = rows_for(peer, file), []
    for start, end in commits:
        part = rows.slice(start, end - start)
        began = time.perf_counter()
        PEERS[peer].append(table, part)
        seconds.append(time.perf_counter() - began)
    return seconds


def fill_delta(table: str, file: str, commits: list[tuple[int, int]]) -> None:
    """An append slows as the log grows. So each goes to an empty table, and is moved from there."""
    rows, first = rows_for("delta-rs", file), "_delta_log/00000000000000000000.json"
    Path(table, first).parent.mkdir(parents=True)
    for version, (start, end) in enumerate(commits):
        with TemporaryDirectory(dir=table) as single:
            deltalake.write_deltalake(single, rows.slice(start, end - start), mode="append")
            actions = Path(single, first).read_text().splitlines()
            kept = (it for it in actions if version == 0 or it.startswith(('{"add', '{"commit')))
            Path(table, f"_delta_log/{version:020}.json").write_text("\n".join(kept))
            for data in Path(single).glob("*.parquet"):
                data.rename(Path(table, data.name))
    deltalake.DeltaTable(table).create_checkpoint()


def load_csv(table: str, file: str) -> float:
    """The seconds to read the file, and to write its rows as a new Delta table."""
    began = time.perf_counter()
    deltalake.write_deltalake(table, pyarrow.csv.read_csv(file))
    return time.perf_counter() - began


def delete(table: str, where: str) -> tuple[float, int]:
    """The seconds to open a Delta table and delete from it, and how many rows went."""
    began = time.perf_counter()
    done = deltalake.DeltaTable(table).delete(where)
    return time.perf_counter() - began, done["num_deleted_rows"]


def summary(rows: pa.Table) -> list[float]:
    """The row count, then each column's sum, or for text its total length."""

    def total(column: pa.ChunkedArray) -> float:
        if pa.types.is_large_string(column.type) or column.type == pa.string():
            column = pc.binary_length(column)
        return float(pc.sum(column).as_py())

    return [rows.num_rows, *map(total, without_views(rows).columns)]


def read(
    peer: str, runs: int, seconds: float, **asked: Any
) -> list[tuple[str, float, list[float]]]:
    """Runs each way at least so often and so long. Gives each run's way, seconds and answer."""
    results: list[tuple[str, float, list[float]]] = []
    for name, way in PEERS[peer].ways(Read(**asked)).items():
        enough, end = len(results) + runs, time.perf_counter() + seconds
        while len(results) < enough or time.perf_counter() < end:
            began = time.perf_counter()
            rows = way()
            results.append((name, time.perf_counter() - began, summary(rows)))
            del rows
            OPEN.clear()
    return results


def digest(peer: str, **asked: Any) -> str | None:
    """Stands for the rows that the peer's own scan gives, in any order. None if that fails."""
    ways = PEERS[peer].ways(Read(**asked))
    try:
        rows = (ways.get("scan") or ways["to_table"])()
    except BaseException:  # A panic in Rust is no Exception.
        return None
    finally:
        OPEN.clear()
    try:
        return hashlib.sha256("".join(sorted(map(repr, rows.to_pylist()))).encode()).hexdigest()
    except UnicodeDecodeError:
        return "garbled text"


def main() -> None:
    requests: dict[str, Callable[..., object]] = {
        "append": append,
        "delete": delete,
        "digest": digest,
        "fill_delta": fill_delta,
        "load_csv": load_csv,
        "read": read,
    }
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(json.dumps(requests[name](**arguments)), flush=True)


if __name__ == "__main__":
    main()
