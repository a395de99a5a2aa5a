"""Polars frames. They describe their own types in each field's metadata."""

import polars as pl
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]

from ._categories import POLARS_KEYS, decoded, is_text, listed
from ._errors import BadInputError

# Polars would hand over an Object's address, and the others in a format of its own.
NOT_ARROW = ("Object", "Int128", "UInt128")


def check_types(frame: pl.DataFrame) -> None:
    for name, dtype in frame.schema.items():
        pending = [dtype]
        while pending:
            inner = pending.pop()
            if isinstance(inner, pl.Struct):
                pending += [field.dtype for field in inner.fields]  # type: ignore[misc]
            elif isinstance(inner, pl.List | pl.Array):
                pending.append(inner.inner)  # type: ignore[arg-type]
            elif str(inner) in NOT_ARROW:
                problem = f"has Polars' type {inner}, which Arrow lacks; cast it first"
                raise BadInputError(f'column "{name}" {problem}')


def from_arrow(rows: pa.Table) -> pl.DataFrame:
    fields = [_as_enum(field, column) for field, column in zip(rows.schema, rows, strict=True)]
    return pl.DataFrame(pa.Table.from_arrays(rows.columns, schema=pa.schema(fields)).to_reader())


def _as_enum(field: pa.Field, column: pa.ChunkedArray) -> pa.Field:
    """Ordered text is an Enum. Polars would read a value that it doesn't list as null."""
    known = listed(field)
    if known is None or not is_text(known.type):
        return field
    names = dict.fromkeys(known.to_pylist() + decoded(column).drop_null().unique().to_pylist())
    packed = "".join(f"{len(name.encode())};{name}" for name in names)
    return field.with_metadata(dict.fromkeys(POLARS_KEYS, packed))
