"""Arrow data that is valid but unusual, and data that only looks valid."""

import polars as pl
import pyarrow as pa
import pytest
from ledgerlake import AppendableTable, BadInputError

STRUCTS = pa.array([None if n == 2 else {"a": {"b": n, "c": str(n)}} for n in range(8)])


@pytest.mark.parametrize(
    "column",
    [
        STRUCTS,
        pa.FixedSizeListArray.from_arrays(STRUCTS, 2),
        pa.ListArray.from_arrays([0, 1, 1, 4, 6], STRUCTS[2:]),
        pa.MapArray.from_arrays([0, 1, 2, 4, 6], list("abcdef"), STRUCTS[2:]),
        pa.StructArray.from_arrays([STRUCTS[1:]], ["outer"]),
        pa.array(["é", None, "b", "a"]).dictionary_encode(),
        pa.RunEndEncodedArray.from_arrays(pa.array([2, 5], pa.int32()), ["x", "é"]),
    ],
    ids=lambda column: str(column.type)[:16],
)
def test_slices_of_nested_columns_keep_their_rows(tmp_path, column):
    table, rows = AppendableTable.open_or_new(tmp_path), pa.table({"x": column})
    table.append(rows[1:])
    table.append(pa.Table.from_batches(rows.to_batches(max_chunksize=3)))
    expected = rows[1:].to_pylist() + rows.to_pylist()
    assert table.scan().read_all().to_pylist() == expected
    assert [row for batch in table.scan() for row in batch.to_pylist()] == expected
    assert sum(batch.num_rows for batch in table.scan(select=[])) == len(expected)


LATIN_1 = pa.array([b"ok", b"caf\xe9"])
NOT_TEXT = LATIN_1.view(pa.string())


@pytest.mark.parametrize(
    "column",
    [
        NOT_TEXT,
        pa.array([b"\xc3", b"\xa9"]).view(pa.string()),
        LATIN_1.cast(pa.large_binary()).view(pa.large_string()),
        LATIN_1.cast(pa.binary_view()).view(pa.string_view()),
        pa.DictionaryArray.from_arrays([1], NOT_TEXT),
        pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 2], NOT_TEXT)], ["a"]),
        pa.MapArray.from_arrays([0, 2], [1, 2], NOT_TEXT),
    ],
    ids=lambda column: str(column.type)[:16],
)
def test_text_that_is_not_utf8_is_refused(tmp_path, column):
    table = AppendableTable.open_or_new(tmp_path)
    with pytest.raises(BadInputError, match="""column "x" has text that isn't UTF-8"""):
        table.append(pa.table({"x": column}))
    assert table.head is None


@pytest.mark.parametrize("batch", [{"id": [1.5], "n": [1]}, {"id": [1]}, {"n": [1], "id": [2]}])
def test_a_batch_that_is_unlike_its_stream_is_refused(tmp_path, batch):
    schema = pa.schema({"id": pa.int64(), "n": pa.int64()})
    table = AppendableTable.create(tmp_path, schema)
    with pytest.raises(BadInputError):
        table.append(pa.RecordBatchReader.from_batches(schema, [pa.record_batch(batch)]))
    with pytest.raises(ValueError, match="null"):
        table.append(pa.chunked_array([[{"id": 7, "n": 1}, None]]))
    assert table.head == 0


def test_a_polars_column_of_only_nulls(tmp_path):
    table = AppendableTable.create(tmp_path, pa.schema({"a": pa.int64(), "b": pa.string()}))
    table.append(pl.DataFrame({"a": [2], "b": [None]}))
    assert table.scan().read_all().to_pylist() == [{"a": 2, "b": None}]
