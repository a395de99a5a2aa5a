"""The program on a terminal."""

import os
import signal
import subprocess
import time

import pexpect
import pytest

FOREVER = "SELECT sum(value % 7) FROM range(1000000000000000)"


@pytest.fixture
def terminal(program):
    (program.folder / "a.csv").write_text("id,s\n1,\x1b[2J\x9b\n")
    program.ok("append", "t", "a.csv")

    def start(*args, **variables):
        env = {"TERM": "xterm", "HOME": str(program.folder)} | variables
        options = {"cwd": program.folder, "env": env, "encoding": "utf-8", "timeout": 60}
        return pexpect.spawn(program.path, list(args), **options)

    return start


def test_the_shell_times_stops_and_remembers_statements(terminal, program):
    def enter(line, *answers):
        shell.sendline(line)
        for answer in answers:
            shell.expect(answer)

    shell = terminal("sql", "--table", "t")
    shell.expect("sql> ")
    enter("SELECT 'a; -- b;", r"\.\.\.> ")
    enter("c' AS x, id + 41 FROM t; -- done", r"\| 42 ", r"\(1 row, \d+\.\d{3} s\)", "sql> ")
    enter("SELECT nothing;", "error", "sql> ")
    enter(f"SELECT 6 * 7; {FOREVER};", r"\| 42 ")
    shell.sendintr()
    shell.expect("(?s)stopped.*sql> ")
    enter("SELECT 1 OPTIONS ('secret' 'hush');", "error", "sql> ")
    enter("SELECT 4 * 4;\rSELECT 5 * 5;", r"\| 16 ", r"\| 25 ", "sql> ")
    shell.sendeof()
    shell.expect(pexpect.EOF)
    assert shell.wait() == 0

    history = program.folder / ".local/state/ledgerlake/history"
    assert "hush" not in history.read_text() and history.stat().st_mode & 0o077 == 0
    shell = terminal("sql")
    shell.expect("sql> ")
    enter("\x1b[A", r"\| 25 ", "sql> ")
    enter("exit", pexpect.EOF)


@pytest.mark.parametrize("format", ["table", "csv", "json", "jsonl"])
def test_a_value_cannot_drive_the_terminal(terminal, format):
    shown = terminal("sql", "--table", "t", "--format", format, "SELECT s FROM t").read()
    assert "[2J" in shown and not {"\x1b", "\x9b"} & set(shown)


def test_a_binary_format_is_not_written_to_it(terminal):
    assert "isn't text" in terminal("sql", "--format", "arrow", "SELECT 1").read()


@pytest.mark.parametrize("args", [["log", "t"], ["log", "absent"], ["--help"]])
def test_colours_follow_no_color(terminal, args):
    assert "\x1b[" in terminal(*args).read()
    assert "\x1b" not in terminal(*args, NO_COLOR="1").read()


def test_a_long_append_has_a_bar_only_on_a_terminal(terminal, program):
    # Longer and longer, until one takes long enough on this machine.
    for rows in (200_000 * 4**step for step in range(5)):
        (program.folder / "b.csv").write_text("id,s\n" + f"{rows},some text\n" * rows)
        shown = terminal("append", "t", "b.csv").read()
        if "appending [" in shown:
            break
    assert "appending [" in shown and " left" in shown
    assert program.run("append", "other", "b.csv").stderr.startswith(b"other has these new")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_query_leaves_no_part_of_its_output(program, stop):
    command = [program.path, "sql", "--output", "a.csv", "SELECT * FROM range(1000000000000000)"]
    with subprocess.Popen(command, cwd=program.folder) as process:
        while process.poll() is None and not any(
            f.stat().st_size for f in program.folder.iterdir()
        ):
            time.sleep(0.01)
        process.send_signal(stop)
    assert (process.returncode, os.listdir(program.folder)) == (-stop, [])


def test_the_shell_takes_no_output_file(terminal):
    assert "--output and --receipt need a query" in terminal("sql", "--output", "b.csv").read()


def test_a_query_that_keeps_every_core_busy_can_be_stopped(terminal, program):
    rows = "range(3000000)"
    busy = f"SELECT 6 * 7; SELECT count(*) FROM {rows} a, {rows} b WHERE a.value + b.value = -1;"
    once = terminal("sql", busy)
    once.expect(r"\| 42 ")
    time.sleep(1)
    once.sendintr()
    once.expect(pexpect.EOF)

    shell = terminal("sql")
    shell.expect("sql> ")
    shell.sendline(busy)
    shell.expect(r"\| 42 ")
    time.sleep(1)
    shell.sendintr()
    if shell.expect(["stopped", "Ctrl-C again"]):
        shell.sendintr()
        shell.expect([pexpect.EOF, "sql> "])
