"""Random aggregates, window functions and sort keys."""

from dataclasses import dataclass

from dialects import either, exact_quotient
from expressions import bare, pick
from tables import BOOL, DATE, DECIMAL, FLOAT, INT, TEXT, TIME, ZONED

# A result whose last digits depend on the order of summing. It is only ever shown.
APPROXIMATE = "approximate"
FRAMES = ["UNBOUNDED PRECEDING AND CURRENT ROW", "1 PRECEDING AND CURRENT ROW"]
FRAMES += ["2 PRECEDING AND 1 FOLLOWING", "CURRENT ROW AND UNBOUNDED FOLLOWING"]
FRAMES += ["UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING", "2 PRECEDING AND 1 PRECEDING"]


@dataclass(frozen=True)
class Output:
    sql: str
    kind: str


def sort_key(scope, sql):
    descending = " DESC" + either("", " NULLS FIRST")
    spelled = f" {scope.one('ASC', 'DESC')} NULLS {scope.one('FIRST', 'LAST')}"
    return sql + scope.one("", "", descending, spelled)


def extreme(scope, kind, suffix=""):
    name = scope.one("bool_and", "bool_or") if kind == BOOL else scope.one("min", "max")
    return Output(f"{name}({bare(scope.value(kind, 1))}){suffix}", kind)


def mean(scope, suffix=""):
    decimals = [column for column in scope.columns if column.scale is not None]
    if not decimals or scope.chance(0.4):
        return Output(f"avg({scope.column(scope.kind(INT, FLOAT))}){suffix}", APPROXIMATE)
    column = scope.one(*decimals)
    total, count, average = (f"{name}({column.sql}){suffix}" for name in ("sum", "count", "avg"))
    sql = either(average, exact_quotient(total, count, column.scale + 4))
    return Output(f"round({sql}, 2)" if scope.chance(0.3) else sql, DECIMAL)


def aggregate(scope, over="", exact=False):
    """With `over`, the same as a window function."""
    suffix = f" FILTER (WHERE {scope.condition(0)})" if scope.chance(0.02 if over else 0.1) else ""
    suffix += over
    distinct = "DISTINCT " if not over and scope.chance(0.15) else ""

    def total():
        kind = scope.kind(INT, DECIMAL, FLOAT)
        sql = f"sum({distinct}{bare(scope.value(kind))}){suffix}"
        return Output(sql, APPROXIMATE if kind == FLOAT else kind)

    def counted():
        unique = "DISTINCT " if not over and scope.chance(0.5) else ""
        return Output(f"count({unique}{bare(scope.value(scope.kind(), 1))}){suffix}", INT)

    def joined():
        text = scope.column(TEXT)
        return Output(f"string_agg({text}, ',' ORDER BY {text}){suffix}", TEXT)

    result = pick(
        scope.rng,
        (3, lambda: Output(f"count(*){suffix}", INT)),
        (2, counted),
        (4, total),
        (3, lambda: extreme(scope, scope.kind(), suffix)),
        (1.5, lambda: mean(scope, suffix)),
        (0.2 * (not over and bool(scope.of_kind(TEXT))), joined),
    )
    return aggregate(scope, over, exact) if exact and result.kind == APPROXIMATE else result


def window(scope, exact=False):
    """A function that tells peers apart gets an order without ties."""
    partition = ""
    if scope.chance(0.6):
        partition = f"PARTITION BY {scope.column(scope.kind(INT, TEXT, BOOL, DATE))}"
    leading = [scope.one(*scope.columns).sql]
    total = dict.fromkeys(leading * scope.chance(0.7) + scope.key)

    def over(keys, frame=""):
        order = "ORDER BY " + ", ".join(sort_key(scope, key) for key in keys) if keys else ""
        return f" OVER ({' '.join(filter(None, [partition, order, frame]))})"

    def rows():
        return f"ROWS BETWEEN {scope.one(*FRAMES)}"

    def neighbour():
        column = scope.one(*scope.columns)
        default = ", 1, 0" if column.kind in (INT, DECIMAL) else ""
        arguments = column.sql + scope.one("", "", ", 2", default)
        return Output(f"{scope.one('lag', 'lead')}({arguments}){over(total)}", column.kind)

    def end():
        column, name = scope.one(*scope.columns), scope.one("first_value", "last_value")
        return Output(f"{name}({column.sql}){over(total, scope.one('', rows()))}", column.kind)

    def ranged():
        column = scope.one(*scope.of_kind(INT, DATE, TIME, ZONED))
        reach = "2" if column.kind == INT else "INTERVAL '2 days'"
        frame = f"RANGE BETWEEN {reach} PRECEDING AND CURRENT ROW"
        return aggregate(scope, over([column.sql], frame), exact)

    has_key = bool(scope.key)
    return pick(
        scope.rng,
        (3, lambda: Output(f"{scope.one('rank', 'dense_rank')}(){over(leading)}", INT)),
        (3, lambda: aggregate(scope, over([]), exact)),
        (2, lambda: aggregate(scope, over(leading), exact)),
        (0.5 * bool(scope.of_kind(INT, DATE, TIME, ZONED)), ranged),
        (3 * has_key, lambda: Output(f"row_number(){over(total)}", INT)),
        (0.3 * has_key, lambda: Output(f"ntile(3){over(total)}", INT)),
        (3 * has_key, lambda: aggregate(scope, over(total, rows()), exact)),
        (2 * has_key, neighbour),
        (1 * has_key, end),
    )
