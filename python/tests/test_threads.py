"""The GIL, Ctrl-C and forks. Each runs in a process of its own, which a hang can't outlast."""

import subprocess
import sys
import textwrap

import pytest

START = """
import os, signal, sys, threading, time
import pyarrow as pa
from ledgerlake import AppendableTable, sql
table = AppendableTable(sys.argv[1])
"""
ENDLESS = "SELECT sum(value) FROM generate_series(1, 1000000000000000)"


def run(table, script):
    command = [sys.executable, "-c", START + textwrap.dedent(script), table.location]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.split()


@pytest.mark.parametrize(
    "work",
    [
        f"sql({ENDLESS!r}).read_all()",
        f"list(sql({ENDLESS!r}))",
        f"pa.table(sql({ENDLESS!r}))",
        f"sql('INSERT INTO t (id) ' + {ENDLESS!r}, dict(t=table))",
        "table.append(pa.RecordBatchReader.from_batches(table.schema, slowly()))",
    ],
)
def test_another_thread_runs_during_work_and_ctrl_c_stops_it(trades, work):
    script = f"""
        def slowly():
            while True:
                yield from table.scan()
                time.sleep(0.01)

        # pyarrow imports pandas here, which the signal must not interrupt.
        pa.table(sql("SELECT 1"))
        # It can send the signal only if the work lets go of the GIL.
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {work}
        except (KeyboardInterrupt, pa.ArrowInvalid) as error:
            assert "KeyboardInterrupt" in repr(error)
            assert isinstance(error, KeyboardInterrupt) != {work.startswith("pa.")}
            table.reload()
            print(table.head, table.append(table.scan(0))["event"])
    """
    assert run(trades, script) == ["3", "4"]


def test_threads_share_a_handle(trades):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            print(*sorted(pool.map(lambda _: table.append(table.scan(0))["event"], range(16))))
    """
    assert run(trades, script) == [str(event) for event in range(4, 20)]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fork")
def test_a_forked_process_opens_the_table_again(trades):
    script = """
        table.scan().read_all()
        if os.fork() == 0:
            print(AppendableTable(sys.argv[1]).scan().read_all().num_rows, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(trades, script) == ["12"]
