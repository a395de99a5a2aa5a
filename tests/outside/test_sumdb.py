"""Go's sumdb/note and sumdb/tlog on our keys, anchors and proofs. SUMDB names sumdb/, built."""

import json
import os
import subprocess

import pytest

EVENTS = 7


def go(*args):
    return subprocess.run([os.environ["SUMDB"], *args], capture_output=True, text=True)


def accepts(*args):
    return go(*args).returncode == 0


@pytest.mark.parametrize("maker", ["ledgerlake", "go"])
def test_go_accepts_every_anchor_and_proof_and_no_changed_one(program, maker):
    if maker == "go":
        private, key = go("keygen", "example.com/ops").stdout.split()
        (program.folder / "ops.key").write_text(private)
    else:
        key = program.ok("keygen", "ops.key").decode().strip()
    (program.folder / "a.csv").write_text("id\n1\n")

    def signed(*args):
        return program.ok(*args, "--sign-key", "ops.key", "--trust-key", key).decode()

    anchors = []
    for event in range(EVENTS):
        signed("append", "t", "a.csv")
        anchors.append(signed("anchor", "t"))
        (program.folder / f"{event}.anchor").write_text(anchors[-1])
    hashes = [event["hash"] for event in json.loads(signed("log", "t", "--format", "json"))]
    stranger = go("keygen", key.split("+")[0]).stdout.split()[1]
    for last, anchor in enumerate(anchors):
        assert accepts("anchor", key, anchor, *hashes[: last + 1])
        assert not accepts("anchor", stranger, anchor, *hashes[: last + 1])
        assert not accepts("anchor", key, anchor, *hashes[:last], "00" * 32)
        for event in range(last + 1):
            proof = signed("prove", "t", "--event", event, "--anchor", f"{last}.anchor")
            assert accepts("event", key, proof, hashes[event])
            assert not accepts("event", key, proof, hashes[event - 1])
            proof = signed("prove", "t", "--from", f"{event}.anchor", "--anchor", f"{last}.anchor")
            assert accepts("extend", key, proof, anchors[event])
            assert not accepts("extend", key, proof, anchors[event - 1])
