"""The program beside other tools, and on a terminal. LEDGERLAKE names the built program."""

import os
import subprocess

import pyarrow as pa
import pytest


class Program:
    def __init__(self, folder):
        self.path, self.folder = os.path.abspath(os.environ["LEDGERLAKE"]), folder

    def run(self, *args):
        command = [self.path, *map(str, args)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, input=b"")

    def ok(self, *args):
        ran = self.run(*args)
        assert ran.returncode == 0, ran.stderr.decode()
        return ran.stdout

    def refusal(self, *args):
        ran = self.run(*args)
        assert ran.returncode == 1, ran.stderr.decode()
        return ran.stderr.decode()

    def sql(self, statements, table="t"):
        """The last statement's rows. They keep their order, since one partition reads them."""
        script = f"SET datafusion.execution.target_partitions = 1; {statements}"
        stream = self.ok("sql", "--table", f"t={table}", "--format", "arrow", script)
        return pa.ipc.open_stream(stream).read_all() if stream else None

    def rows(self):
        return self.sql("SELECT * FROM t")


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)
