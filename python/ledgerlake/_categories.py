"""The order of an ordered dictionary's entries.

A segment holds only each row's value, so the order is kept in the column's metadata.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
import pyarrow.compute as pc  # type: ignore[import-untyped, unused-ignore]

from ._errors import BadInputError

KEY = b"ledgerlake:categories"
POLARS_KEYS = (b"_PL_ENUM_VALUES2", b"_PL_ENUM_VALUES")


def is_text(of: pa.DataType) -> bool:
    return of in (pa.string(), pa.large_string(), pa.string_view())


def can_be_listed(of: pa.DataType) -> bool:
    """Whether values of this type can be written as text, and read back."""
    is_number = pa.types.is_integer(of) or of in (pa.float32(), pa.float64())
    return bool(is_text(of) or is_number or pa.types.is_date32(of) or pa.types.is_timestamp(of))


def listed(field: pa.Field) -> "pa.Array | None":
    """A column's categories in their order, if it has one."""
    metadata = field.metadata or {}
    if not pa.types.is_dictionary(field.type):
        return None
    if KEY in metadata:
        return pa.array(json.loads(metadata[KEY]), pa.string()).cast(field.type.value_type)
    for key in filter(metadata.__contains__, POLARS_KEYS):
        return pa.array(_polars_categories(metadata[key]), field.type.value_type)
    return None


def _polars_categories(packed: bytes) -> Iterator[str]:
    """Each is its length in bytes, a semicolon, and its text."""
    end = 0
    while start := packed.find(b";", end) + 1:
        end = start + int(packed[end : start - 1])
        yield packed[start:end].decode()


def _without_views(values: pa.Array) -> pa.Array:
    """Most of pyarrow's functions take no views."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return values.cast(plain[values.type]) if values.type in list(plain) else values


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each row's value, in place of its key."""
    chunks = [_without_views(chunk.dictionary).take(chunk.indices) for chunk in column.chunks]
    return pa.chunked_array(chunks or [_without_views(pa.nulls(0, column.type.value_type))])


def noted(field: pa.Field, entries: pa.Array) -> pa.Field:
    """The field, with these as its categories."""
    return field.with_metadata({**(field.metadata or {}), KEY: json.dumps(_texts(entries))})


def _texts(entries: pa.Array) -> list[str]:
    return list(dict.fromkeys(entries.cast(pa.large_string()).drop_null().to_pylist()))


def is_within(some: Iterable[object], every: Iterable[object]) -> bool:
    """Whether `some` are among `every`, and in the same order."""
    rest = iter(every)
    return not any(entry not in rest for entry in some)


def record_order(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """The same rows, with the entries of their first ordered dictionaries in the schema."""
    fields = list(rows.schema)
    ordered = [
        at
        for at, field in enumerate(fields)
        if pa.types.is_dictionary(field.type)
        and field.type.ordered
        and can_be_listed(field.type.value_type)
        and not set(field.metadata or {}) & set(POLARS_KEYS)
    ]
    if not ordered or (first := next(iter(rows), None)) is None:
        return rows
    for at in ordered:
        fields[at] = noted(fields[at], first.column(at).dictionary)

    def checked(batch: pa.RecordBatch) -> pa.RecordBatch:
        for at in ordered:
            own, given = first.column(at).dictionary, batch.column(at).dictionary
            if not given.equals(own) and not is_within(_texts(given), _texts(own)):
                problem = "its batches have different ordered categories"
                raise BadInputError(f'column "{fields[at].name}": {problem}')
        return batch

    schema = pa.schema(fields)
    return pa.RecordBatchReader.from_batches(schema, map(checked, chain([first], rows)))


def restorer(schema: pa.Schema) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
    """What gives each ordered dictionary of a batch all its entries, in their order."""
    ordered = {
        at: _without_views(listed(field))
        for at, field in enumerate(schema)
        if pa.types.is_dictionary(field.type) and field.type.ordered
    }

    def restore(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = batch.columns
        for at, known in ordered.items():
            column, found = columns[at], _without_views(columns[at].dictionary)
            # A query may make values of its own.
            entries = pa.concat_arrays([known, found.take(column.indices.unique())])
            entries = entries.drop_null().unique()
            keys = pc.index_in(found, entries).take(column.indices).cast(column.type.index_type)
            entries = entries.cast(column.type.value_type)
            columns[at] = pa.DictionaryArray.from_arrays(keys, entries, ordered=True)
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    return restore
