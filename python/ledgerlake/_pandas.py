"""pandas frames, there and back.

pyarrow describes a frame in the metadata of the whole schema, which a table doesn't keep. So
what a column's Arrow type leaves open goes in a hint, in that field's metadata:

- `dtype`, `storage`, `null`: which of pandas' ways to hold such values it had, if not the default.
- `categorical`, `ordered`, `categories`: what its dictionary, if it has one, doesn't say.
- `level`, `levels`, `multi`, `freq`: its place in the index, and the kind of that.
- `labels`: that level's name by its field's, if they differ. `alone`: the index had no columns.
- `header`: on the first column, the columns' labels, unless they are simply their fields' names.
- `range`: on the first column, a nameless range index that doesn't count from 0.
"""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]

from ._categories import can_be_listed, decoded, is_text, is_within, listed, noted
from ._errors import BadInputError

KEY = b"ledgerlake:pandas"
NAMELESS_INDEX = "__index_level_0__"
TEXT = pd.Index(["text"]).dtype
NULLS = {"nan": np.nan, "NA": pd.NA, "NaT": pd.NaT}
MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
# Every segment repeats the schema, so a longer list of unordered categories isn't kept.
MAX_CATEGORY_BYTES = 1 << 20

Hint = dict[str, Any]


def _hint(field: pa.Field) -> Hint:
    return dict(json.loads((field.metadata or {}).get(KEY, "{}")))


def to_arrow(frame: pd.DataFrame, known: pa.Schema) -> pa.Table:
    """The frame's columns, and then its index. `known` has the columns of the table."""
    index = frame.index
    only_counts = isinstance(index, pd.RangeIndex) and index.name is None
    keeps_index = not only_counts or NAMELESS_INDEX in known.names
    rows = pa.Table.from_pandas(frame, preserve_index=keeps_index)
    names, width = rows.column_names, frame.shape[1]
    sources, hints = [values for _, values in frame.items()], [Hint() for _ in range(width)]
    for level, name in enumerate(names[width:]):
        sources.append(index.get_level_values(level))
        hints.append(_index_hint(index, level, name) | ({} if width else {"alone": True}))
    if hints:
        hints[0] |= _header_hint(frame.columns, names[:width])
    if hints and not keeps_index and (index.start, index.step) != (0, 1):
        hints[0]["range"] = [index.start, index.stop, index.step]
    fields, columns = [], []
    for field, column, values, hint in zip(rows.schema, rows, sources, hints, strict=True):
        if isinstance(values.dtype, pd.CategoricalDtype):
            field, column = _store_categorical(field, column, values.array, hint)
            _check_order(field.name, hint, known)
        else:
            hint |= _dtype_hint(values)
        if _is_only_missing(values):
            field, column = field.with_type(pa.null()), pa.nulls(len(values))
            hint["missing"] = str(values.dtype)
        if pa.types.is_null(field.type) and hint.get("dtype") == "object":
            # Its first values will say what it holds.
            del hint["dtype"]
        if hint:
            metadata = {**(field.metadata or {}), KEY: json.dumps(hint, default=_as_json)}
            field = field.with_metadata(metadata)
        fields.append(field)
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _is_only_missing(values: pd.Series | pd.Index) -> bool:
    """pandas makes up one of these types for a column without values."""
    is_made_up = values.dtype == np.float64 or pd.api.types.is_datetime64_dtype(values.dtype)
    return bool(is_made_up and len(values) and values.isna().all())


def _as_json(label: object) -> object:
    return label.item() if isinstance(label, np.number | np.bool_) else str(label)


def _header_hint(labels: pd.Index, names: list[str]) -> Hint:
    """The labels are packed as a frame of their own, with a column for each level."""
    if names and labels.name is None and labels.dtype == TEXT and list(labels) == names:
        return {}
    levels, mixed = {"field": pd.Index(names, dtype=object)}, []
    for level in range(labels.nlevels):
        values = labels.get_level_values(level)
        if values.inferred_type.startswith("mixed"):
            values = pd.Index([json.dumps(label, default=_as_json) for label in values])
            mixed.append(level)
        levels[str(level)] = values
    packed = _pack(to_arrow(pd.DataFrame(levels), pa.schema([])))
    header = {"labels": packed, "names": list(labels.names), "mixed": mixed}
    return {"header": header | _kind_hint(labels)}


def _index_hint(index: pd.Index, level: int, name: str) -> Hint:
    label = {} if index.names[level] == name else {"labels": {name: index.names[level]}}
    return {"level": level, "levels": index.nlevels, **label, **_kind_hint(index)}


def _kind_hint(index: pd.Index) -> Hint:
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None:
        return {"freq": index.freqstr}
    return {"multi": True} if isinstance(index, pd.MultiIndex) else {}


def _dtype_hint(values: pd.Series | pd.Index) -> Hint:
    dtype = values.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return {"dtype": "arrow"}
    if isinstance(values.array, MASKED):
        return {"dtype": "masked"}
    if isinstance(dtype, pd.StringDtype) and dtype != TEXT:
        return {"dtype": "string", "storage": dtype.storage, **_null_hint(dtype.na_value)}
    if dtype != np.dtype(object):
        return {}
    cells, are_null = np.asarray(values), np.asarray(values.isna())
    if len(cells) and isinstance(cells[are_null.argmin()], np.ndarray):
        return {}
    return {"dtype": "object", **(_null_hint(cells[are_null.argmax()]) if are_null.any() else {})}


def _null_hint(null: object) -> Hint:
    if null is None:
        return {}
    return {"null": "NA" if null is pd.NA else "NaT" if null is pd.NaT else "nan"}


def _store_categorical(
    field: pa.Field, column: pa.ChunkedArray, values: pd.Categorical, hint: Hint
) -> tuple[pa.Field, pa.ChunkedArray]:
    """Adds to the hint. Categories such as intervals and periods are stored as plain values."""
    entries, categories = column.chunk(0).dictionary, values.categories
    hint |= {"categorical": True} if isinstance(categories.dtype, pd.ArrowDtype) else {}
    hint |= _dtype_hint(categories)
    if can_be_listed(entries.type):
        # pandas takes the smallest keys that do for this one frame.
        column = column.cast(pa.dictionary(pa.int32(), entries.type, values.ordered))
        if values.ordered:
            return noted(field.with_type(column.type), entries), column
    else:
        column = decoded(column)
        hint |= {"categorical": True, "ordered": bool(values.ordered)}
    are_all_used = len(values.remove_unused_categories().categories) == len(categories)
    is_evident = are_all_used and categories.is_monotonic_increasing
    if values.ordered or (not is_evident and entries.nbytes <= MAX_CATEGORY_BYTES):
        hint["categories"] = _pack(pa.table({"category": entries}))
    return field.with_type(column.type), column


def _pack(rows: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows)
    return b64encode(sink.getvalue()).decode()


def _unpack(text: str) -> pa.Table:
    rows = pa.ipc.open_stream(b64decode(text)).read_all()
    rows.validate(full=True)
    return rows


def _check_order(name: str, hint: Hint, known: pa.Schema) -> None:
    """The table itself checks only the categories that text can stand for."""
    own = _hint(known.field(name)) if name in known.names else {}
    if own.get("ordered") and hint.get("ordered"):
        given, fixed = (_unpack(one["categories"])[0].to_pylist() for one in (hint, own))
        if not is_within(given, fixed):
            problem = "its ordered categories are fixed, and the rows have others"
            raise BadInputError(f'column "{name}": {problem}')


def from_arrow(rows: pa.Table) -> pd.DataFrame:
    hints, names = [_hint(field) for field in rows.schema], rows.column_names
    columns = [_column(*parts) for parts in zip(rows.schema, rows, hints, strict=True)]
    levels = _index_columns(hints)
    others = [at for at in range(len(hints)) if at not in levels]
    frame = pd.DataFrame({at: columns[at] for at in others}, pd.RangeIndex(len(rows)), copy=False)
    header = next((hint["header"] for hint in hints if "header" in hint), None)
    frame.columns = _header([names[at] for at in others], header)
    if levels:
        labels = [hints[at].get("labels", {}).get(names[at], names[at]) for at in levels]
        frame.index = _index([columns[at] for at in levels], labels, hints[levels[0]])
    elif hints and len(counted := range(*hints[0].get("range", [len(rows)]))) == len(rows):
        frame.index = pd.RangeIndex.from_range(counted)
    return frame


def _index_columns(hints: list[Hint]) -> list[int]:
    """None of them unless each level is there once, and something is left to be indexed."""
    found = sorted((hint["level"], at) for at, hint in enumerate(hints) if "level" in hint)
    is_whole = all(
        (level, hints[at]["levels"]) == (n, len(found)) for n, (level, at) in enumerate(found)
    )
    has_use = len(found) < len(hints) or any(hint.get("alone") for hint in hints)
    return [at for _, at in found] if is_whole and has_use else []


def _header(names: list[str], header: Hint | None) -> pd.Index:
    """The fields' own names, unless each still has the one that its label gave it."""
    if header is None:
        return pd.Index(names)
    labels = from_arrow(_unpack(header["labels"])).set_index("field")
    if not set(names) <= set(labels.index):
        return pd.Index(names)
    levels = [values for _, values in labels.loc[names].items()]
    for level in header["mixed"]:
        levels[level] = pd.Series([_label(json.loads(v)) for v in levels[level]], dtype=object)
    return _index(levels, header["names"], header)


def _label(spelled: Any) -> Any:
    return tuple(spelled) if isinstance(spelled, list) else spelled


def _index(levels: list[pd.Series], names: list[Any], hint: Hint) -> pd.Index:
    names = [_label(name) for name in names]
    if hint.get("multi"):
        return pd.MultiIndex.from_arrays(levels, names=names)
    index = pd.Index(levels[0], dtype=levels[0].dtype).set_names(names)
    if "freq" in hint and isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        # Later rows may be spaced otherwise.
        with suppress(ValueError):
            index.freq = hint["freq"]
    return index


def _column(field: pa.Field, column: pa.ChunkedArray, hint: Hint) -> pd.Series:
    is_dictionary = pa.types.is_dictionary(column.type)
    if not hint.get("categorical", is_dictionary and hint.get("dtype") != "arrow"):
        return _values(column, hint)
    column = decoded(column) if is_dictionary else column
    values = _values(column.drop_null(), hint)
    categories = pd.Index(values.unique(), dtype=values.dtype).sort_values()
    known, is_ordered = listed(field), hint.get("ordered", False)
    if known is not None:
        known, is_ordered = pa.chunked_array([known]), True
    elif "categories" in hint:
        known = _unpack(hint["categories"])[0]
    if known is not None:
        first = pd.Index(_values(known, hint), dtype=values.dtype)
        later = categories[~categories.isin(first)]
        categories, is_ordered = first.append(later), is_ordered and later.empty
    codes = np.full(len(column), -1)
    codes[np.asarray(column.is_valid(), bool)] = categories.get_indexer_for(values)
    return pd.Series(pd.Categorical.from_codes(codes, categories, is_ordered))


def _values(column: pa.ChunkedArray, hint: Hint) -> pd.Series:
    """A hint that no longer suits the column's type is passed over."""
    dtype, null, of = hint.get("dtype"), NULLS.get(hint.get("null", "")), column.type
    if dtype == "arrow":
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    if pa.types.is_null(of) and "missing" in hint:
        return pd.Series([None] * len(column), dtype=hint["missing"])
    if dtype == "object" or pa.types.is_null(of):
        return pd.Series([null if v is None else v for v in column.to_pylist()], dtype=object)
    if dtype == "string" and is_text(of):
        options = {} if null is pd.NA else {"na_value": null}
        return pd.Series(
            pd.StringDtype(hint["storage"], **options).__from_arrow__(
                column.cast(pa.large_string())
            )
        )
    # NumPy has no null for integers or booleans, and floats would round large integers.
    is_whole = pa.types.is_integer(of) or pa.types.is_boolean(of)
    is_float = of in (pa.float32(), pa.float64())
    if (is_whole and column.null_count) or (dtype == "masked" and (is_whole or is_float)):
        masked = pd.array(np.empty(0, of.to_pandas_dtype())).dtype
        return pd.Series(masked.__from_arrow__(column))
    try:
        return pa.table({"values": column}).to_pandas(integer_object_nulls=True)["values"]
    except pa.ArrowNotImplementedError:
        return pd.Series(column.to_pylist())
