"""Timestamps from `openssl ts`, and cosignatures from witnesses, all on loopback.

The witnesses check our requests with Go's sumdb packages, and sign with OpenSSL.
"""

import base64
import datetime
import hashlib
import json
import os
import shutil
import subprocess
import time

import pytest
from authority import Authority, openssl


@pytest.fixture
def table(program):
    (program.folder / "a.csv").write_text("id\n1\n")
    program.ok("append", "t", "a.csv")
    return program


def damage(program, *args):
    ran = program.run(*args)
    assert ran.returncode == 3, ran.stderr
    return ran.stderr.decode()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("rsa", "accuracy = secs:1, millisecs:500"),
        ("p256", "clock_precision_digits = 3"),
        ("p384", ""),
    ],
)
def test_openssl_and_we_accept_a_token_and_no_changed_one(table, serve, kind, settings):
    authority = Authority(table.folder / "tsa", kind, settings)
    table.ok(
        "anchor", "t", "-o", "q1", "--timestamp", serve(authority), "--trust-tsa", authority.ca
    )
    openssl(table.folder, "ts", "-verify", "-data", "q1", "-in", "q1.tsr", "-CAfile", authority.ca)
    openssl(
        table.folder,
        "x509",
        "-in",
        authority.folder / "tsa.pem",
        "-outform",
        "der",
        "-out",
        "own.cer",
    )
    verify = ["verify", "t", "--anchor", "q1", "--trust-tsa"]
    for trusted in (authority.ca, "own.cer"):
        [[said]] = (
            it["attestations"] for it in json.loads(table.ok(*verify, trusted, "--format", "json"))
        )
        by = datetime.datetime.fromisoformat(said["existed_by"].replace("Z", "+00:00"))
        assert (said["last_event"], said["authority"]) == (0, "CN=test tsa")
        assert abs(by.timestamp() - time.time()) < 60
    stranger = Authority(table.folder / "stranger", kind)
    assert "doesn't go back to a trusted one" in damage(table, *verify, stranger.ca)

    token = (table.folder / "q1.tsr").read_bytes()
    year = token.index(
        b"\x18", token.index(hashlib.sha256((table.folder / "q1").read_bytes()).digest()) + 32
    )
    for at in (year + 5, len(token) - 5):
        (table.folder / "q1.tsr").write_bytes(token[:at] + bytes([token[at] ^ 1]) + token[at + 1 :])
        assert "has a timestamp that" in damage(table, *verify, authority.ca)
    (table.folder / "q1.tsr").write_bytes(token[:100])
    assert "is no reply" in damage(table, *verify, authority.ca)


def test_the_token_goes_with_its_anchor_wherever_that_goes(table, serve):
    authority = Authority(table.folder / "tsa")
    url, trust, words = serve(authority), ["--trust-tsa", authority.ca], "events 0 to 0 existed by"
    table.ok("anchor", "t", "-o", "q1", "--timestamp", url)
    anchor = table.folder / "q1"
    anchor.write_bytes(anchor.read_bytes().replace(b"\n", b"\r\n"))
    table.ok("sql", "-t", "t", "SELECT * FROM t", "--receipt", "r.json")
    table.ok("export", "t", "--anchor", "q1", "-o", "out")
    table.ok("bundle", "-t", "t", "SELECT * FROM t", "-o", "bundle", "--timestamp", url)
    for command in [
        ["reproduce", "r.json", "--anchor", "q1"],
        ["report", "t", "--since", "q1"],
        ["verify", "out"],
        ["check-bundle", "bundle"],
    ]:
        ran = table.run(*command, *trust)
        assert ran.returncode == 0 and words in (ran.stdout + ran.stderr).decode(), ran.stderr
    assert b"Event 0 existed by" in table.ok("report", "out", *trust)
    assert (
        subprocess.run(
            ["python3", "out/check.py"], cwd=table.folder, capture_output=True
        ).returncode
        == 0
    )

    table.ok("append", "t", "a.csv")
    assert b"left without its anchor" in table.run("anchor", "t", "-o", "q1").stderr
    table.ok("anchor", "t", "-o", "q2")
    assert "has no timestamp" in damage(table, "verify", "t", "--anchor", "q2", *trust)
    shutil.copy(table.folder / "q1.tsr", table.folder / "q2.tsr")
    assert "is for another anchor" in damage(table, "verify", "t", "--anchor", "q2", *trust)
    assert "give one with --anchor" in table.refusal("verify", "t", *trust)


def claim_time(program, minutes):
    """Gives the newest event a time that is so far from now."""
    path = max((program.folder / "t/_ledger").rglob("*.json"))
    when = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=minutes)
    body = {
        **json.loads(path.read_text().splitlines()[0]),
        "time": when.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    }
    line = json.dumps(body) + "\n"
    path.write_text(f'{line}{{"sha256":"{hashlib.sha256(line.encode()).hexdigest()}"}}\n')


def test_an_event_whose_time_the_token_rules_out_is_flagged(table):
    authority = Authority(table.folder / "tsa")
    trust = ["--anchor", "q1", "--trust-tsa", authority.ca]
    claim_time(table, -120)
    table.ok("anchor", "t", "-o", "q1")
    authority.stamp(table.folder / "q1", "-cert", "-sha512")
    table.ok("append", "t", "a.csv")
    table.ok("verify", "t", *trust)
    claim_time(table, -60)
    table.ok("sql", "-t", "t", "SELECT * FROM t", "--receipt", "r.json")
    for command in (["verify", "t"], ["reproduce", "r.json"], ["report", "t", "-o", "page.html"]):
        assert "backdated event" in damage(table, *command, *trust)
    assert "event 1 claims" in (table.folder / "page.html").read_text()

    claim_time(table, 60)
    table.ok("anchor", "t", "-o", "q2")
    authority.stamp(table.folder / "q2")
    trust = ["--anchor", "q2", "--trust-tsa", authority.folder / "tsa.pem"]
    assert "has a false time: event 1 claims" in damage(table, "verify", "t", *trust)


def test_a_bad_answer_leaves_no_file_and_no_redirect_is_followed(table, serve):
    authority, asked = Authority(table.folder / "tsa"), []
    table.ok("anchor", "t", "-o", "old")
    authority.stamp(table.folder / "old", "-cert")
    for answer, code, words in [
        ((200, (table.folder / "old.tsr").read_bytes()), 1, "is for another request"),
        ((200, bytes.fromhex("30053003020102")), 1, "refused by the authority"),
        ((200, b"<html>"), 1, "is no reply"),
        ((307, b""), 1, "HTTP status 307"),
        ((503, b""), 6, "HTTP status 503"),
    ]:
        url = serve(lambda path, body, answer=answer: asked.append(path) or answer)
        ran = table.run("anchor", "t", "-o", "q1", "--timestamp", url.replace("//", "//me:secret@"))
        assert (
            ran.returncode == code and words in ran.stderr.decode() and b"secret" not in ran.stderr
        )
    assert (asked, list(table.folder.glob("q1*"))) == (["/"] * 5, [])


class Witness:
    def __init__(self, folder, name, log_key):
        self.folder, self.name, self.log_key, self.seen, self.sizes = (
            folder,
            name,
            log_key,
            None,
            [],
        )
        openssl(folder, "genpkey", "-algorithm", "ed25519", "-out", name)
        self.public = (
            b"\x04" + openssl(folder, "pkey", "-in", name, "-pubout", "-outform", "der")[-32:]
        )

    def id(self, name=None):
        return hashlib.sha256(f"{name or self.name}\n".encode() + self.public).digest()[:4]

    def key(self, name=None):
        return f"{name or self.name}+{self.id(name).hex()}+{base64.b64encode(self.public).decode()}"

    def __call__(self, path, body):
        assert path == "/w/add-checkpoint"
        proof, anchor = body.decode().split("\n\n", 1)
        old, has = int(proof.split()[1]), int(self.seen.split()[1]) if self.seen else 0
        self.sizes.append(old)
        if old != has:
            return 409, f"{has}\n".encode()
        check = [os.environ["SUMDB"], "extend", self.log_key, body, self.seen]
        if proof != "old 0" and subprocess.run(check, capture_output=True).returncode:
            return 422, b""
        self.seen, now = anchor, int(time.time())
        text = anchor.split("\n\n")[0]
        (self.folder / "message").write_text(f"cosignature/v1\ntime {now}\n{text}\n")
        signature = openssl(
            self.folder, "pkeyutl", "-sign", "-inkey", self.name, "-rawin", "-in", "message"
        )
        line = base64.b64encode(self.id() + now.to_bytes(8, "big") + signature).decode()
        return 200, f"— {self.name} {line}\n".encode()


def test_witnesses_cosign_from_the_first_request_on_and_never_a_fork(table, serve):
    key = table.ok("keygen", "ops").decode().strip()
    first, second, third = (Witness(table.folder, name, key) for name in ("w1", "w2", "w3"))
    ask = ["--sign-key", "ops", *(f"--witness={serve(it)}/w/" for it in (first, second))]
    assert table.ok("prove", "t", "--from-size", 0, "--sign-key", "ops").startswith(
        b"old 0\n\nledgerlake/"
    )
    shutil.copytree(table.folder / "t", table.folder / "fork")
    table.ok("anchor", "t", "-o", "q1", *ask)
    for _ in range(3):
        table.ok("append", "t", "a.csv")
    table.ok("anchor", "t", "-o", "q2", *ask, "--trust-witness", first.key())
    assert first.sizes == [0, 0, 1]

    verify = ["verify", "t", "--anchor", "q2"]
    all_three = [f"--trust-witness={it.key()}" for it in (first, second, third)]
    said = table.ok(*verify, *all_three, "--witness-quorum", 2).decode()
    assert "events 0 to 3 existed by" in said and "witnessed by w1, w2" in said
    assert "by 2 of the trusted witnesses, but needs 3" in damage(table, *verify, *all_three)
    twice = [f"--trust-witness={first.key(name)}" for name in ("w1", "alias")]
    assert "different witnesses" in table.refusal(*verify, *twice, "--witness-quorum", 2)
    table.ok("prove", "t", "--event", 1, "--anchor", "q2", "-o", "proof")
    assert b"witnessed by w1" in table.ok("check-proof", "proof", all_three[0])

    lines = [(table.folder / name).read_text().splitlines() for name in ("q1", "q2")]
    (table.folder / "q2").write_text("\n".join(lines[1][:5] + lines[0][5:]))
    assert "has changed since the witness w1 cosigned it" in damage(table, *verify, all_three[0])

    assert "it has 4 events" in damage(table, "anchor", "fork", *ask)
    for _ in range(4):
        table.ok("append", "fork", "a.csv")
    assert "it has other events" in damage(table, "anchor", "fork", *ask)

    down = f"--witness={serve(lambda path, body: (503, b''))}"
    assert table.run("anchor", "t", "--sign-key", "ops", down).returncode == 6
    ran = table.run("anchor", "t", *ask, down)
    assert (ran.returncode, ran.stdout.decode().count("—")) == (0, 3) and b"503" in ran.stderr
