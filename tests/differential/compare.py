"""Whether the program's rows, read from JSON, are DuckDB's. Only doubles have a tolerance."""

import math
import re
from datetime import date, datetime
from decimal import Decimal

from pyarrow import MonthDayNano

TOLERANCE = 1e-12
NANOSECONDS = re.compile(r"(\.\d{6})(\d+)")
DURATION = re.compile(r"(-?)P(?:(\d+)D)?(?:T([\d.]+)S)?")


def parse_time(text):
    """Python's times end at microseconds, and so do all of the tables'."""
    if (finer := NANOSECONDS.search(text)) and int(finer[2]):
        return None
    try:
        return datetime.fromisoformat(NANOSECONDS.sub(r"\1", text).replace("Z", "+00:00"))
    except ValueError:
        return None


def parse_duration(text):
    if not (parts := DURATION.fullmatch(text)):
        return None
    seconds = int(parts[2] or 0) * 86400 + Decimal(parts[3] or 0)
    return -seconds if parts[1] else seconds


def same_value(found, expected):
    if found is None or expected is None or isinstance(found, bool) or isinstance(expected, bool):
        return found is expected
    if isinstance(expected, float):
        return not isinstance(found, str) and math.isclose(
            found, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE
        )
    if isinstance(expected, int | Decimal | str) or not isinstance(found, str):
        return found == expected
    if isinstance(expected, datetime):
        # A naive time never equals a zoned one, and a date is neither.
        return "T" in found and parse_time(found) == expected
    if isinstance(expected, date):
        return found == expected.isoformat()
    if isinstance(expected, MonthDayNano) and expected.months == 0:
        seconds = expected.days * 86400 + Decimal(expected.nanoseconds).scaleb(-9)
        return parse_duration(found) == seconds
    raise TypeError(f"no comparison for {expected!r}")


def same_row(found, expected):
    return len(found) == len(expected) and all(map(same_value, found, expected))


def unmatched(found, expected):
    """The rows that only the program has, and those that only DuckDB has."""
    extra, missing = [], list(expected)
    for row in found:
        match = next((i for i, other in enumerate(missing) if same_row(row, other)), None)
        if match is None:
            extra.append(row)
        else:
            del missing[match]
    return extra, missing


def same_rows(found, expected, is_ordered=False):
    if len(found) != len(expected):
        return False
    if is_ordered:
        return all(map(same_row, found, expected))
    return unmatched(found, expected) == ([], [])
