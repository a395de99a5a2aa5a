"""Counts of the verdicts, and a reproduction of each statement that wasn't answered rightly."""

import re
from collections import Counter

from compare import unmatched
from dialects import ours, theirs

RIGHT, WRONG, REFUSED, UNJUDGED = "right", "wrong", "refused", "not answered by DuckDB"
SHOWN_ROWS = 8


def gist(error):
    """The start of a message, without the names and numbers of one statement."""
    # An apostrophe within a word opens no quotation.
    particular = r"""(?<!\w)'[^']*'|"[^"]*"|\b\w+\.\w+|-?\b\d+"""
    return re.sub(particular, "_", " ".join(error.split()))[:130]


def summary(cases):
    counts = Counter(case.verdict for case in cases)
    verdicts = (RIGHT, WRONG, REFUSED, UNJUDGED)
    lines = [f"{len(cases)} statements: " + ", ".join(f"{counts[v]} {v}" for v in verdicts)]
    refusals = Counter(gist(case.found.error) for case in cases if case.verdict == REFUSED)
    unjudged = Counter(gist(case.expected.error) for case in cases if case.verdict == UNJUDGED)
    for title, messages in ((REFUSED, refusals), (UNJUDGED, unjudged)):
        lines += [f"{title}:"] if messages else []
        lines += [f"{count:7}  {message}" for message, count in messages.most_common()]
    return "\n".join(lines)


def table(title, rows):
    lines = [f"-- {title}: {len(rows)} rows"]
    for row in rows[:SHOWN_ROWS]:
        lines.append("--   " + " | ".join("NULL" if cell is None else str(cell) for cell in row))
    return lines + ["--   …"] * (len(rows) > SHOWN_ROWS)


def reproduction(case, setup):
    sql = case.statement.sql
    lines = [f"-- {case.verdict}: {case.origin}, after {setup}", f"{ours(sql)};"]
    if theirs(sql) != ours(sql):
        lines.append(f"-- in DuckDB: {theirs(sql)}")
    if case.found.error:
        lines += [f"-- {line[:400]}" for line in case.found.error.split("\n")[:3]]
        lines += ["-- and yet the table has a new event"] * case.found.wrote_despite_error
        return "\n".join(lines)
    for found, expected in zip(case.found.results, case.expected.results, strict=True):
        extra, missing = unmatched(found, expected)
        if len(extra + missing) > 0 and len(found + expected) > SHOWN_ROWS:
            lines.append(f"-- {len(found) - len(extra)} rows are in both")
            lines += table("only in ours", extra) + table("only in DuckDB", missing)
        else:
            lines += table("ours", found) + table("DuckDB", expected)
    return "\n".join(lines)


def write_failures(cases, path):
    """Wrong answers come first, and short statements before long. Setups go in a folder beside."""
    failures = [case for case in cases if case.verdict in (WRONG, REFUSED)]
    failures.sort(key=lambda case: (case.verdict != WRONG, len(ours(case.statement.sql))))
    folder = path.with_name(f"{path.stem}-setup")
    folder.mkdir(parents=True, exist_ok=True)
    entries = ["-- In an empty folder, give `ledgerlake sql` the setup and then the statement."]
    for case in failures:
        setup = folder / f"{case.round}.sql"
        setup.write_text("".join(f"{sql};\n" for sql in case.setup), encoding="utf-8")
        entries.append(reproduction(case, setup))
    path.write_text("\n\n".join(entries) + "\n", encoding="utf-8")
