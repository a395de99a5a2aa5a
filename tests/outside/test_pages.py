"""Every snippet of the README and of docs/, run from the top of its page to the bottom.

`console` must print what it shows, where … stands for anything. `sql` must run over `trades`.
`rust` must be part of the code, and `sh` a command of .ci/, since those are run there. `json`
must be part of a golden file, and `text` is a drawing. python/tests runs `python`.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from authority import Authority

ROOT = Path(__file__).parents[2]
README, INDEX = ROOT / "README.md", ROOT / "docs/README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
DUCKDB = "import duckdb, sys; print(*duckdb.sql(sys.argv[2]).fetchall()[0])"


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def snippets(page):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.S | re.M)


def pattern(shown):
    return ".*?".join(map(re.escape, shown.split("…")))


def bare(text):
    return "".join(text.split())


class Reader:
    """Follows a page in a folder of its own."""

    def __init__(self, program):
        self.program, self.servers, tools = program, [], program.folder / "bin"
        shutil.copytree(ROOT / "examples", program.folder / "examples")
        tools.mkdir()
        (tools / "duckdb").write_text(f'#!/bin/sh\nexec python3 -c "{DUCKDB}" "$@"\n')
        (tools / "duckdb").chmod(0o755)
        folders = [os.path.dirname(program.path), tools, os.path.dirname(sys.executable)]
        self.environment = {
            "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
            "LC_ALL": "C.UTF-8",
            "MINIO_URL": os.environ.get("LEDGERLAKE_TEST_S3", ""),
            "AWS_ACCESS_KEY_ID": "ledgerlake",
            "AWS_SECRET_ACCESS_KEY": "loopback-only",
        }

    def start(self, command):
        return subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.program.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def console(self, snippet):
        steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", snippet, re.M)
        assert snippet.startswith("$ ")
        for command, shown in steps:
            if "$MINIO_URL" in command and not self.environment["MINIO_URL"]:
                pytest.skip("this page needs .ci/with-minio")
            if command.startswith("ledgerlake cluster scheduler"):
                # Nothing may be sent to that port unless it is ours.
                socket.create_server(("127.0.0.1", 50050)).close()
            process = self.start(command.removesuffix(" &"))
            if command.endswith(" &"):
                self.servers.append(process)
                said = process.stdout.readline()
                if "--features cluster" in said:
                    pytest.skip("this page needs the feature cluster")
            else:
                said = process.communicate(timeout=120)[0]
                assert (process.returncode != 0) == shown.startswith("error:"), (command, said)
            assert re.fullmatch(pattern(shown), said, re.S), (command, said)

    def sql(self, snippet):
        self.program.ok("sql", "--table", "trades", snippet)

    def close(self):
        for server in reversed(self.servers):
            server.send_signal(signal.SIGKILL)
            server.communicate()


@each(PAGES)
def test_a_page_runs_and_prints_what_it_shows(program, serve, page):
    reader = Reader(program)
    if "$TSA_URL" in page.read_text():
        authority = Authority(program.folder / "authority")
        reader.environment["TSA_URL"] = serve(authority)
        shutil.copy(authority.ca, program.folder / "authority.pem")
    try:
        if "$ ledgerlake append trades examples/january.csv" not in page.read_text():
            program.ok("append", "trades", "examples/january.csv")
            program.ok("append", "trades", "examples/february.jsonl")
        for language, snippet in snippets(page):
            if language in ("console", "sql"):
                getattr(reader, language)(snippet)
    finally:
        reader.close()


@each(PAGES)
def test_the_other_snippets_are_part_of_what_is_run(page):
    sources = [*(ROOT / "examples").glob("*.rs"), ROOT / "src/ops/settings.rs"]
    examples = bare("".join(path.read_text() for path in sources))
    commands = (ROOT / ".ci/run").read_text().splitlines()
    golden = [path.read_text() for path in (ROOT / "tests/golden").rglob("*.json*")]
    golden.append((ROOT / "tests/snapshots/json.txt").read_text())
    for language, snippet in snippets(page):
        if language == "rust":
            assert bare(snippet) in examples, snippet
        elif language == "sh":
            assert all(line.split("  #")[0].strip() in commands for line in snippet.splitlines())
        elif language == "json":
            assert any(re.search(pattern(snippet.strip()), text) for text in golden), snippet
        elif language == "python":
            assert page in (README, ROOT / "docs/python.md")
        elif language == "text":
            assert page.name in ("format.md", "architecture.md")
        else:
            assert language in ("console", "sql"), snippet


@each([*PAGES, ROOT / "CHANGELOG.md"])
def test_each_link_leads_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert heading in anchors, (file, heading)


def test_the_index_lists_each_page():
    assert "(docs/README.md)" in README.read_text()
    index = INDEX.read_text()
    assert [p.name for p in PAGES if p not in (README, INDEX) and f"({p.name})" not in index] == []
