"""The pages that walk through something, run from top to bottom."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["audit.md", "corrections.md"])
def test_the_walk_through_runs_and_prints_what_it_shows(program, page):
    shutil.copytree(ROOT / "examples", program.folder / "examples")
    folders = [os.path.dirname(program.path), os.path.dirname(sys.executable), os.environ["PATH"]]
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", "".join(blocks), re.M)
    assert len(steps) > 5
    for command, shown in steps:
        ran = subprocess.run(
            ["bash", "-c", command],
            cwd=program.folder,
            env={**os.environ, "PATH": os.pathsep.join(folders)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (ran.returncode != 0) == shown.startswith("error:"), (command, ran.stdout)
        pattern = ".*".join(map(re.escape, shown.split("…")))
        assert re.fullmatch(pattern, ran.stdout, re.S), (command, ran.stdout)
