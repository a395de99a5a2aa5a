"""Files and folders that other programs wrote."""

import json
import os
import shlex
import subprocess
import sys
from datetime import date, datetime
from pathlib import Path

import deltalake
import duckdb
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

FOLDER = os.environ.get("PARQUET_TESTING")
FILES = sorted(Path(FOLDER).resolve().glob("*.parquet")) if FOLDER else []
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="PARQUET_TESTING names no files"))


def values(table):
    """As text, which tells -0.0 from 0.0 and takes NaN for NaN. Times are counted exactly."""

    def exact(column):
        is_time = pa.types.is_timestamp(column.type)
        return column.cast(pa.timestamp("ns")).cast(pa.int64()) if is_time else column

    return [(name, repr(exact(table[name]).to_pylist())) for name in table.column_names]


@pytest.mark.parametrize("file", FILES or [ABSENT], ids=lambda file: file and file.name)
def test_a_parquet_file_comes_back_as_pyarrow_reads_it(program, file):
    program.ok("append", "t", file)
    assert values(program.rows()) == values(pq.read_table(file))


def test_int96_times_do_not_wrap(program, tmp_path):
    def write(name, times, unit):
        flat = pa.array(times, pa.timestamp(unit))
        rows = pa.table({"at": flat, "all": pa.array([times] * len(times), pa.list_(flat.type))})
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        pq.write_table(rows, tmp_path / name, **options)

    near, far = [datetime(2026, 3, 1, 9, 30, 0, 5)], [datetime(9999, 12, 31), None, datetime.min]
    write("near.parquet", near, "us")
    write("far.parquet", far, "us")
    program.ok("append", "t", "near.parquet", "far.parquet")
    assert program.rows().to_pydict() == {"at": near + far, "all": [near] + [far] * 3}

    write("fine.parquet", [1], "ns")
    program.ok("append", "nanos", "fine.parquet")
    assert program.sql("SELECT * FROM t", "nanos")["at"].cast(pa.int64()).to_pylist() == [1]
    assert "row 1" in program.refusal("append", "nanos", "far.parquet")


def test_a_page_that_fails_its_checksum_is_refused(program, tmp_path):
    file = tmp_path / "a.parquet"
    rows = pa.table({"s": ["a", "middle", "z"]})
    pq.write_table(rows, file, compression="none", write_page_checksum=True)
    file.write_bytes(file.read_bytes().replace(b"middle", b"muddle"))
    assert "checksum" in program.refusal("append", "t", file)


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather_with_a_dictionary(program, tmp_path, compression):
    rows = pa.table({"s": pa.array(["a", None, "b", "a"]).dictionary_encode(), "n": range(4)})
    pyarrow.feather.write_feather(rows, tmp_path / "a.feather", compression, chunksize=3)
    program.ok("append", "t", "a.feather")
    assert program.rows().to_pydict() == rows.to_pydict()


def test_duckdb_gets_back_the_types_that_it_wrote(program, tmp_path):
    def read(file):
        rows = duckdb.sql(f"FROM '{tmp_path / file}'")
        return rows.types, rows.select("COLUMNS(*)::TEXT").fetchall()

    values = """uuid() AS ref, to_json(repeat('é', 99)) AS doc,
        [uuid()] AS refs, {'doc': '1'::JSON} AS s,
        INTERVAL 14 MONTHS AS term, INTERVAL 3 DAYS AS wait, TIMETZ '09:30:00+00' AS opens"""
    duckdb.sql(f"COPY (SELECT {values} FROM range(300)) TO '{tmp_path / 'a.parquet'}'")
    program.ok("append", "t", "a.parquet")
    program.ok("sql", "--table", "t", "SELECT * FROM t", "--output", "out.parquet")
    program.ok("sql", "--table", "t", "COPY t TO 'copy.parquet'")
    for file in "t/data/*.parquet", "out.parquet", "copy.parquet":
        assert read(file) == read("a.parquet"), file

    duckdb.sql(f"COPY (SELECT 1::VARIANT AS v) TO '{tmp_path / 'v.parquet'}'")
    assert '"v" holds Parquet\'s VARIANT' in program.refusal("append", "u", "v.parquet")


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.feather.write_feather])
def test_a_file_from_pandas_keeps_its_named_range_and_its_order(program, tmp_path, write):
    def rows(*sizes):
        index = {"kind": "range", "name": "invoice", "start": 104, "stop": 100, "step": -2}
        column = pa.DictionaryArray.from_arrays([1, 0], sizes, ordered=True)
        return pa.table(
            {"size": column}, metadata={"pandas": json.dumps({"index_columns": [index]})}
        )

    write(rows("s", "m", "l"), tmp_path / "a")
    program.ok("append", "t", "a")
    assert program.rows().to_pydict() == {"size": ["m", "s"], "invoice": [104, 102]}
    write(rows("m", "s"), tmp_path / "b")
    assert "fixed as s < m < l" in program.refusal("append", "t", "b")
    write(rows("s", "m")[1:], tmp_path / "part")
    program.ok("append", "u", "part")
    assert program.sql("SELECT * FROM t", "u").to_pydict() == {"size": ["s"]}


def test_a_partitioned_dataset(program, tmp_path):
    rows = pa.table({"n": [1, 2, 3], "day": [date(2026, 3, 1)] * 3, "city": ["a/b=c", None, "é"]})
    pq.write_to_dataset(rows, tmp_path / "sales", partition_cols=["day", "city"])
    program.ok("append", "t", "sales")
    assert program.rows().sort_by("n").to_pydict() == rows.to_pydict()


def follow_recipe(program, folder, placeholder, place):
    recipe = program.refusal("append", "t", folder).splitlines()[-1].strip()
    recipe = recipe.replace(placeholder, shlex.quote(str(place))).replace("TABLE", "t")
    path = os.pathsep.join(str(Path(file).parent) for file in (sys.executable, program.path))
    subprocess.run(recipe, shell=True, cwd=program.folder, env={"PATH": path})
    return program.rows().to_pydict()


def test_the_recipe_for_a_delta_table_gives_its_live_rows(program, tmp_path):
    for ids in [1], [2]:
        deltalake.write_deltalake(tmp_path / "d", pa.table({"id": ids}), mode="overwrite")
    assert follow_recipe(program, "d", "FOLDER", "d") == {"id": [2]}


def test_the_recipe_for_an_iceberg_table_gives_its_live_rows(program, tmp_path):
    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=str(tmp_path))
    catalog.create_namespace("n")
    table = catalog.create_table("n.i", pa.schema({"id": pa.int64()}))
    table.append(pa.table({"id": [1]}))
    table.overwrite(pa.table({"id": [2]}))
    current = "FOLDER/metadata/CURRENT.metadata.json"
    found = follow_recipe(program, table.location(), current, table.metadata_location)
    assert found == {"id": [2]}
