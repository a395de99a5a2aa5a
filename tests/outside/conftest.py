"""The program beside other tools, and on a terminal. LEDGERLAKE names the built program."""

import http.server
import os
import subprocess
import threading
from types import SimpleNamespace

import pyarrow as pa
import pytest


def seeds(count):
    """LEDGERLAKE_SEEDS=100..200 runs the random tests with others."""
    return range(*map(int, os.environ.get("LEDGERLAKE_SEEDS", f"0..{count}").split("..")))


def unordered(table):
    """Its columns' names, and its rows in any order. Dates and times go by their stored numbers."""
    columns = [
        it.cast(pa.int64()) if pa.types.is_timestamp(it.type) else it for it in table.columns
    ]
    return table.column_names, sorted(map(repr, pa.table(columns, table.column_names).to_pylist()))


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


@pytest.fixture
def s3(monkeypatch):
    """The bucket that .ci/with-minio serves."""
    endpoint = os.environ.get("LEDGERLAKE_TEST_S3") or pytest.skip("this needs .ci/with-minio")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    name, secret = "ledgerlake", "loopback-only"
    options = {
        "endpoint": endpoint,
        "region": "us-east-1",
        "access_key_id": name,
        "secret_access_key": secret,
    }
    return SimpleNamespace(
        bucket="lake",
        options={**options, "allow_http": "true"},
        flags=[f"--storage-option={key}={value}" for key, value in options.items()],
        for_pyiceberg={f"s3.{key.replace('_', '-')}": value for key, value in options.items()},
    )


@pytest.fixture
def serve():
    """Gives the URL at which a function answers each POST, from its path and body."""
    servers = []

    def start(answer):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                status, reply = answer(self.path, body)
                self.send_response(status)
                self.send_header("content-length", str(len(reply)))
                self.send_header("location", "/elsewhere")
                self.end_headers()
                self.wfile.write(reply)

        servers.append(http.server.HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
