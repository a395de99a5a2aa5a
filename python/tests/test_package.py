"""The documentation and the types say what the package does."""

import inspect
import re
import subprocess
import sys
import typing
from datetime import timedelta
from pathlib import Path

import ledgerlake
import pytest
from conftest import flip, rows

ROOT = Path(__file__).parents[2]


def test_the_pages_snippets_run_from_top_to_bottom(tmp_path):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    assert snippets
    subprocess.run([sys.executable, "-c", "\n".join(snippets)], cwd=tmp_path, check=True)


def test_the_readmes_snippet_runs(trades):
    [snippet] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    subprocess.run([sys.executable, "-c", snippet], cwd=Path(trades.location).parent, check=True)


def test_the_stubs_match_the_module(tmp_path):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "ledgerlake"], cwd=tmp_path, check=True)


def test_all_that_is_public_has_a_docstring():
    for name in ledgerlake.__all__:
        thing = getattr(ledgerlake, name)
        members = vars(thing).items() if inspect.isclass(thing) else []
        assert thing.__doc__, name
        assert [n for n, _ in members if n[0] != "_" and not getattr(thing, n).__doc__] == []


def test_each_dict_has_the_keys_that_its_type_lists(trades, tmp_path):
    trades.append(rows(0, 1), idempotency_key="k")
    found = {
        "ScanStats": trades.scan().stats,
        "EventInfo": trades.log()[0],
        "Repeat": trades.append(rows(0, 1), idempotency_key="k")["repeat"],
        "SnapshotInfo": trades.snapshots()[0],
        "NameInfo": trades.branches()[0],
        "SegmentInfo": trades.plan()[0],
        "Exported": trades.export(0, trades.anchor(), tmp_path / "out"),
        "Compacted": trades.compact(),
        "Expired": (expiry := trades.expire(timedelta(days=1))),
        "Reclaimed": expiry["reclaimed"],
        "Verified": (verified := trades.verify(deep=True)),
        "DeepCheck": verified["deep"],
    }
    orders = ledgerlake.AppendableTable.open_or_new(tmp_path / "orders")
    found["Imported"] = orders.import_from(ROOT / "examples/delta")
    found |= {"SourceInfo": orders.log()[0]["source"], "Mirrored": orders.mirror()}
    (tmp_path / "a.csv").write_text("id\n1\n")
    found["Preview"] = trades.append_files(tmp_path / "a.csv", dry_run=True)
    found["Copied"] = trades.copy(tmp_path / "copy")
    found["Salvaged"] = ledgerlake.salvage(tmp_path / "copy", tmp_path / "saved")
    found["ExportCheck"] = ledgerlake.verify(tmp_path / "out")["export"]
    found["ProofCheck"] = ledgerlake.check_proof(trades.prove_event(0), anchors=[trades.anchor()])
    ledgerlake.bundle("SELECT id FROM t", {"t": trades}, output=tmp_path / "bundle")
    found["BundleCheck"] = ledgerlake.check_bundle(tmp_path / "bundle")
    trades.append(rows(0, 1))
    restored = ledgerlake.AppendableTable(tmp_path / "copy")
    restored.record_loss(trades.anchor(), message="why")
    found["RecordedLoss"] = restored.verify()["losses"][0]
    found["Erased"] = trades.erase("id = 0", columns="qty")
    found["ErasureCheck"] = trades.verify()["erasures"][0]
    flip(trades.plan()[0]["path"])
    with pytest.raises(ledgerlake.IntegrityError) as raised:
        trades.verify()
    found |= {"Damage": (damage := raised.value.damage[0]), "Spoiled": damage["spoils"]}
    for name, value in found.items():
        assert list(value) == list(typing.get_type_hints(getattr(ledgerlake.records, name))), name
