"""Runs statements in the program and in DuckDB. Each sees the tables as they were made."""

import json
import shutil
import subprocess
from dataclasses import dataclass, field
from decimal import Decimal

import duckdb
from dialects import ours, theirs

# After a refusal, the rest of a batch is parsed again.
BATCH_STATEMENTS = 25
# Only against a hang: a whole batch takes seconds.
PATIENCE_SECONDS = 600


@dataclass
class Answer:
    """A query has one result. A change has the count of each step, and the table afterwards."""

    results: list = field(default_factory=list)
    error: str | None = None
    wrote_despite_error: bool = False


class DuckDB:
    """The schema `wide` has the same rows in types that don't overflow."""

    def __init__(self, tables):
        self.connection = duckdb.connect(config={"threads": 1})
        # Its optimiser has faults of its own.
        self.connection.execute("PRAGMA disable_optimizer; SET TimeZone = 'UTC'")
        self.connection.execute("CREATE SCHEMA wide")
        for table in tables:
            self.connection.execute(f"CREATE TABLE {table.name} ({table.columns()})")
            self.connection.execute("; ".join(table.inserts()))
            self.connection.execute(f"CREATE TABLE wide.{table.name} ({table.columns(wide=True)})")
            self.connection.execute(f"INSERT INTO wide.{table.name} FROM main.{table.name}")

    def rows(self, sql):
        """Through Arrow, since DuckDB's own rows need pytz for a zoned time."""
        columns = self.connection.sql(sql).to_arrow_table().columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def answer(self, statement, schema="main"):
        def count(sql):
            return [] if sql in ("BEGIN", "COMMIT") else self.connection.execute(sql).fetchall()

        self.connection.execute(f"USE {schema}; BEGIN")
        try:
            if not statement.target:
                return Answer([self.rows(theirs(statement.sql))])
            counts = [count(theirs(sql)) for sql in statement.steps]
            return Answer([*counts, self.rows(f"SELECT * FROM {statement.target}")])
        except duckdb.Error as error:
            return Answer(error=str(error))
        finally:
            self.connection.execute("ROLLBACK")


def setup_script(tables, partitions):
    """Makes the tables in the current folder."""
    script = [f"SET datafusion.execution.target_partitions = {partitions}"]
    for table in tables:
        place = f"STORED AS LEDGERLAKE LOCATION '{table.name}'"
        script += [f"CREATE EXTERNAL TABLE {table.name} ({table.columns()}) {place}"]
        script += table.inserts()
    return script


class Program:
    """Starting it costs as much as a statement, so a process runs a batch, until one fails."""

    def __init__(self, path, folder, tables, partitions):
        self.path, self.folder, self.names = path, folder, [table.name for table in tables]
        setup = setup_script(tables, partitions)
        self.setting = setup[0]
        _, error = self.run(setup)
        if error:
            raise RuntimeError(f"the tables can't be made: {error}")

    def run(self, script, *arguments):
        """Gives the rows of each statement that ended, and the error of the next."""
        ran = subprocess.run(
            [self.path, "sql", "--format", "jsonl", "--stats", *arguments],
            input=";\n".join(script),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )
        results, rows, messages = [], [], []
        for line in ran.stdout.splitlines():
            # --stats writes such a line after each statement, which tells their rows apart.
            if line.startswith('{"scans":'):
                results.append(rows)
                rows, messages = [], []
            elif line.startswith('{"'):
                pairs = json.loads(line, parse_float=Decimal, object_pairs_hook=list)
                rows.append(tuple(value for _, value in pairs))
            elif line:
                messages.append(line)
        if ran.returncode != 0:
            return results, "\n".join(messages) or f"exit code {ran.returncode}"
        if len(results) != len(script):
            raise RuntimeError(f"exit code 0 after {len(results)} of these statements: {script}")
        return results, None

    def script(self, batch):
        """Gives the statements, and for each entry the slice of them that answers it."""
        script, slices, places = [self.setting], [], {name: name for name in self.names}
        for number, statement in batch:
            # A change goes to a copy of its table, under the table's name.
            for name in self.names:
                place = f"copy{number}" if name == statement.target else name
                if places[name] != place:
                    places[name] = place
                    opened = f"CREATE EXTERNAL TABLE {name} STORED AS LEDGERLAKE LOCATION '{place}'"
                    script += [f"DROP TABLE {name}", opened]
            start = len(script)
            script += map(ours, statement.steps)
            if statement.target:
                script.append(f"SELECT * FROM {statement.target}")
            slices.append(slice(start, len(script)))
        return script, slices

    def events(self, place):
        return len(list((self.folder / place / "_ledger").rglob("*.json")))

    def answer_some(self, batch):
        """Answers the first of the numbered statements, and as many more as one process will."""
        script, slices = self.script(batch)
        results, error = self.run(script, *(f"--table={name}" for name in self.names))
        if not results and len(batch) > 1:
            # Nothing ran, so one of them can't be parsed.
            return self.answer_some(batch[: len(batch) // 2])
        answers = {}
        for (number, statement), part in zip(batch, slices, strict=True):
            if len(results) < part.stop:
                target = statement.target
                wrote = bool(target) and self.events(f"copy{number}") != self.events(target)
                return answers | {number: Answer(error=error, wrote_despite_error=wrote)}
            answers[number] = Answer(results[part])
        return answers

    def answers(self, statements):
        # Changes to one table run together, so that its name is moved less often.
        waiting = sorted(enumerate(statements), key=lambda entry: entry[1].target or "")
        for number, statement in waiting:
            if statement.target:
                shutil.copytree(self.folder / statement.target, self.folder / f"copy{number}")
        answers = {}
        while batch := waiting[len(answers) :][:BATCH_STATEMENTS]:
            answers |= self.answer_some(batch)
        return [answers[number] for number in range(len(statements))]
