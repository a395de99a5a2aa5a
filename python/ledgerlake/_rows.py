"""Whatever is given as rows, as a stream whose fields say all that a table can keep of it."""

import json
import sys
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]

from ._categories import record_order


def reader(rows: Any, known: pa.Schema) -> pa.RecordBatchReader:
    """`known` has the columns of the table that the rows are for."""
    if _is_frame(rows, "pandas"):
        from ._pandas import to_arrow

        rows = to_arrow(rows, known)
    elif _is_frame(rows, "polars"):
        from ._polars import check_types

        check_types(rows)
    elif isinstance(rows, pa.Table | pa.RecordBatch):
        rows = _with_range_index(rows)
    elif not hasattr(rows, "__arrow_c_stream__"):
        if not hasattr(rows, "__arrow_c_array__"):
            what = "rows are Arrow data, such as a table of pyarrow, pandas, Polars or DuckDB"
            raise TypeError(f"{what}, not {type(rows).__name__}")
        rows = pa.record_batch(rows)
    if not isinstance(rows, pa.RecordBatchReader):
        rows = pa.RecordBatchReader.from_stream(rows)
    return record_order(rows)


def _is_frame(rows: object, library: str) -> bool:
    return isinstance(rows, getattr(sys.modules.get(library), "DataFrame", ()))


def _with_range_index(rows: Any) -> Any:
    """Of a frame's range index, pyarrow keeps only the ends. With a name it is data."""
    frame = json.loads((rows.schema.metadata or {}).get(b"pandas", "{}"))
    for index in frame.get("index_columns", []):
        if isinstance(index, dict) and isinstance(name := index["name"], str):
            labels = range(index["start"], index["stop"], index["step"])
            if len(labels) == len(rows) and name not in rows.schema.names:
                return rows.append_column(name, pa.array(labels, pa.int64()))
    return rows
