"""Receipts, proofs, keys, reports and files, as the program has them."""

import json
from datetime import datetime, timezone
from pathlib import Path

import ledgerlake
import pyarrow as pa
import pytest
from conftest import flip, ids, rows
from ledgerlake import AppendableTable, BadInputError, IntegrityError, sql


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_receipt_reproduces_and_covers_its_file(trades):
    query = "SELECT id FROM t WHERE id < $1"
    made = sql(query, {"t": trades}, params=[2], receipt="a.json", tag_inputs="q1")
    assert made.read_all()["id"].to_pylist() == [0, 1] and trades.tags()[0]["name"] == "q1"
    count = sql(query, {"t": trades}, params=[2], receipt="b.json", output="b.csv")
    assert count.read_all().to_pylist() == [{"count": 2}]
    assert json.loads(Path("b.json").read_text())["file"]["size"] == len("id\n0\n1\n")

    trades.delete("id = 0")
    trades.copy("moved")
    again = ledgerlake.reproduce(Path("a.json").read_text(), {"t": "moved"})
    assert again.read_all() == made.read_all()
    ledgerlake.reproduce("b.json", check="b.csv")
    Path("b.csv").write_text("id\n0\n2\n")
    with pytest.raises(IntegrityError, match="isn't the one"):
        ledgerlake.reproduce("b.json", check="b.csv")
    with pytest.raises(BadInputError, match="no table"):
        ledgerlake.reproduce("b.json", {"u": "moved"})


def test_keys_are_made_and_rotated_and_proofs_are_checked():
    first, second = ledgerlake.keygen("first.key"), ledgerlake.keygen("second.key", name="next")
    assert Path("first.key").stat().st_mode & 0o077 == 0 and second.startswith("next+")
    table = AppendableTable.open_or_new("t", sign_key="first.key")
    event = table.append(rows(0, 1))
    older = table.anchor(output="older")
    table.set_keys([first, "second.key.pub"])
    assert table.keys() == [first, second]

    checked = ledgerlake.check_proof(table.prove_event(0), trust_keys=[first], hash=event["hash"])
    assert (checked["event"], checked["signer"]) == (0, first)
    assert (
        ledgerlake.check_proof(table.prove_extension("older"), anchors=[older])["extends_event"]
        == 0
    )
    assert table.prove_from_size(0).startswith("old 0\n\n")
    with pytest.raises(IntegrityError):
        ledgerlake.check_proof(table.prove_event(0), trust_keys=[second])
    other = AppendableTable.open_or_new("other")
    other.append(rows(0, 1))
    with pytest.raises(IntegrityError, match="another table"):
        other.anchor(output="older")
    assert Path("older").read_text() == older


def test_a_damaged_table_is_reported_and_salvaged(trades):
    trades.create_tag("q1", 1)
    for since in ("q1", trades.log()[2]["time"], ledgerlake.Point.tag("q1")):
        assert trades.report("page.html", since=since)["events"] == 5
        assert "events 2 to 4" in Path("page.html").read_text()
    trades.report(
        "page.html", since=trades.anchor(), until=datetime(2999, 1, 1, tzinfo=timezone.utc)
    )
    assert "which has no events" in Path("page.html").read_text()

    flip(trades.plan()[3]["path"])
    with pytest.raises(IntegrityError):
        ledgerlake.report(trades.location, "page.html")
    assert "The table is damaged" in Path("page.html").read_text()
    assert ledgerlake.salvage(trades.location, "saved")["rows_lost"] == 3
    assert ids(AppendableTable("saved")) == list(range(9))


def test_a_bundle_checks_against_what_the_auditor_brings(trades):
    ledgerlake.bundle(
        "SELECT sum(qty) FROM t",
        {"t": trades},
        output="q1",
        format="parquet",
        without_columns="sym",
    )
    checked = ledgerlake.check_bundle("q1", anchors={"t": trades.anchor()})
    [(name, verified)] = checked["exports"]
    assert (checked["result"], name, verified["anchored_through"]) == ("result.parquet", "t", 3)
    with pytest.raises(IntegrityError, match="signed"):
        ledgerlake.check_bundle("q1", trust_keys=[ledgerlake.keygen("ops.key")])


def test_files_are_appended_upserted_and_previewed():
    Path("a.csv").write_text("id;zip;rate\n1;01234;1,5\n2;n/a;2\n")
    Path("b.csv").write_text("id;zip;rate\n2;00007;3,5\n")
    table = AppendableTable.open_or_new("t", primary_key="id")
    read = {"decimal_mark": "comma", "nulls": ["n/a"], "types": {"zip": pa.string()}}
    assert table.append_files("a.csv", dry_run=True, **read)["schema"].names == [
        "id",
        "zip",
        "rate",
    ]
    assert table.head is None
    table.append_files([Path("a.csv")], strict=True, **read)
    assert table.to_polars()["zip"].to_list() == ["01234", None]
    assert table.append_files("b.csv", upsert=True)["updated_records"] == 1
    assert table.append_files("b.csv", replace_where={"id": 2})["deleted_records"] == 1
    with pytest.raises(BadInputError, match="no option colour"):
        table.append_files("b.csv", colour="red")


def test_a_notebook_gets_tables_in_which_text_stays_text(trades):
    trades.append(pa.table({"id": range(100), "sym": ["<b>$x$"] * 100}), message="<script>")
    for shown in (
        trades,
        trades.snapshot(),
        trades.diff(3),
        trades.log(),
        sql("SELECT * FROM t", {"t": trades}),
    ):
        html = shown._repr_html_()
        assert html.count("<tr>") == (6 if isinstance(shown, list) else 21)
        assert "<b>" not in html and "<script>" not in html
    assert "&lt;script&gt;" in trades.log()._repr_html_() and "112 rows" in trades._repr_html_()
    feed = trades.changes()
    before = feed.cursor
    assert "_change" in feed._repr_html_() and feed.cursor == before
    assert feed.read_all().num_rows == 112
    assert AppendableTable.open_or_new("new")._repr_html_() is None
