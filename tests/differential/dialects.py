"""SQL text that carries both spellings wherever ledgerlake and DuckDB differ by design."""

import re

CHOICE = re.compile("«([^¦]*)¦([^»]*)»")


def ours(sql):
    return CHOICE.sub(r"\1", sql)


def theirs(sql):
    return CHOICE.sub(r"\2", sql)


def either(in_ours, in_theirs):
    return f"«{ours(in_ours)}¦{theirs(in_theirs)}»"


def exact_quotient(dividend, divisor, digits):
    """DuckDB divides decimals as doubles. Ours are cut after this many digits."""
    top = f"CAST(CAST({dividend} AS DECIMAL(38,4)) * {10 ** (4 + digits)} AS HUGEINT)"
    bottom = f"nullif(CAST(CAST({divisor} AS DECIMAL(38,4)) * 10000 AS HUGEINT), 0)"
    quotient = f"CAST({top} // {bottom} AS DECIMAL(24,0)) * {10**-digits:.{digits}f}"
    # Beside a wider one, DuckDB would round the other side of a UNION.
    return f"CAST({quotient} AS DECIMAL({digits + 14},{digits}))"
