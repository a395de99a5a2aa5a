"""Runs random statements in ledgerlake and in DuckDB, and compares the answers.

Exits with 1 if any answer is wrong, or if too many are refused.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random

from compare import same_rows
from engines import Answer, DuckDB, Program, setup_script
from report import REFUSED, RIGHT, UNJUDGED, WRONG, summary, write_failures
from statements import Statement, random_statement
from tables import random_tables

# Each round has new tables.
ROUND_STATEMENTS = 100
MOST_REFUSED = 0.04
# More would mean that the generator has drifted from what DuckDB takes.
MOST_UNJUDGED = 0.03


@dataclass
class Case:
    round: str
    number: int
    setup: list
    statement: Statement
    verdict: str
    found: Answer
    expected: Answer

    @property
    def origin(self):
        return f"seed and round {self.round}, statement {self.number}"


def agree(statement, found, expected):
    pairs = zip(found.results, expected.results, strict=True)
    return all(same_rows(ours, theirs, statement.is_ordered) for ours, theirs in pairs)


def judge(statement, found, oracle):
    """Gives the verdict, and the answer that it rests on."""
    expected = oracle.answer(statement)
    if found.wrote_despite_error:
        return WRONG, expected
    if expected.error is None:
        if found.error:
            return REFUSED, expected
        return RIGHT if agree(statement, found, expected) else WRONG, expected
    # Where DuckDB overflows, ours may have a wider type, but must not have wrapped.
    if found.error is None:
        exact = oracle.answer(statement, "wide")
        if exact.error is None and not agree(statement, found, exact):
            return WRONG, exact
    return UNJUDGED, expected


def run_round(path, name, count):
    rng = Random(name)
    tables, partitions = random_tables(rng), rng.choice([1, 2, 2, 4])
    statements = [random_statement(rng, tables) for _ in range(count)]
    # Every commit syncs, which costs nothing in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as tmp:
        answers = Program(path, Path(tmp), tables, partitions).answers(statements)
    oracle, setup, cases = DuckDB(tables), setup_script(tables, partitions), []
    for number, (statement, found) in enumerate(zip(statements, answers, strict=True)):
        verdict, expected = judge(statement, found, oracle)
        if verdict == RIGHT:
            found = expected = Answer()  # A long run would otherwise hold every row.
        cases.append(Case(name, number, setup, statement, verdict, found, expected))
    return cases


def run(program, seed, statements, jobs):
    """A longer run of the same seed starts with the same statements."""
    path = os.path.abspath(program)

    def from_statement(start):
        name = f"{seed}-{start // ROUND_STATEMENTS}"
        return run_round(path, name, min(ROUND_STATEMENTS, statements - start))

    with ThreadPoolExecutor(jobs) as pool:
        rounds = pool.map(from_statement, range(0, statements, ROUND_STATEMENTS))
        return [case for cases in rounds for case in cases]


def passes(cases):
    counts = Counter(case.verdict for case in cases)
    return (
        counts[WRONG] == 0
        and counts[REFUSED] <= MOST_REFUSED * len(cases)
        and counts[UNJUDGED] <= MOST_UNJUDGED * len(cases)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=os.environ.get("LEDGERLAKE"), help="or LEDGERLAKE")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--statements", type=int, default=50_000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--failures", type=Path, metavar="FILE", help="gets the reproductions")
    args = parser.parse_args()
    if not args.program:
        parser.error("name the program with --program")
    cases = run(args.program, args.seed, args.statements, args.jobs)
    print(summary(cases))
    if args.failures:
        write_failures(cases, args.failures)
    return 0 if passes(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
