"""Random values over the columns in scope. Each has one defined result in both dialects."""

from dataclasses import dataclass

from dialects import either, exact_quotient
from tables import BOOL, DATE, DECIMAL, FLOAT, INT, TEXT, TIME, VALUES, ZONED, spell

ZONES = ["'Asia/Tokyo'", "'America/New_York'", "'Europe/Berlin'", "'Asia/Kolkata'", "'UTC'"]
WHOLE_DAYS = ["'1 day'", "'2 days'", "'7 days'", "'30 days'", "'1 month'"]
HOURS = ["'9 hours'", "'36 hours'", "'90 minutes'", "'1 second'"]
KEYWORDS = {DATE: "DATE ", TIME: "TIMESTAMP ", ZONED: "TIMESTAMPTZ "}


@dataclass(frozen=True)
class Column:
    sql: str
    kind: str
    qualified: str
    # Known only for a table's own decimals.
    scale: int | None = None


def pick(rng, *options):
    """Calls one of the (weight, function) pairs."""
    weights, functions = zip(*options, strict=True)
    return rng.choices(functions, weights)[0]()


def bare(sql):
    """Without the parentheses around a whole expression, as people write it."""
    depth = 0
    for character in sql[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return sql
    return sql if not sql.startswith("(") or sql.startswith("(SELECT") else sql[1:-1]


class Values:
    """Every result can stand as an operand. A subclass supplies `condition` and `comparison`."""

    def __init__(self, rng, columns):
        self.rng, self.columns = rng, columns

    def chance(self, probability):
        return self.rng.random() < probability

    def one(self, *options):
        return self.rng.choice(options)

    def of_kind(self, *kinds):
        return [column for column in self.columns if column.kind in kinds]

    def kind(self, *among):
        """The kind of some column in scope, so that common kinds are common."""
        columns = self.of_kind(*among) if among else self.columns
        return self.rng.choice(columns).kind if columns else among[0]

    def literal(self, kind):
        sql = KEYWORDS.get(kind, "") + spell(kind, self.rng.choice(VALUES[kind]))
        return f"({sql})" if sql.startswith("-") else sql

    def column(self, kind):
        if columns := self.of_kind(kind):
            return self.rng.choice(columns).sql
        types = {INT: "BIGINT", DECIMAL: "DECIMAL(12,4)", FLOAT: "DOUBLE"}
        literal = self.literal(kind)
        return f"CAST({literal} AS {types[kind]})" if kind in types else literal

    def value(self, kind, depth=2):
        """Never a bare number, whose type would depend on the dialect."""
        if depth == 0 or self.chance(0.55 if depth > 1 else 0.75):
            return self.column(kind)
        if kind != BOOL and self.chance(0.25):
            return self.conditional(kind, depth - 1)
        return getattr(self, f"{kind}_value")(depth - 1)

    def operand(self, kind, depth):
        return self.literal(kind) if self.chance(0.6) else self.value(kind, depth)

    def conditional(self, kind, depth):
        first, second = bare(self.value(kind, depth)), bare(self.operand(kind, depth))
        if kind == INT:
            second = either(second, f"CAST({second} AS BIGINT)") if second.isdigit() else second
        otherwise = self.one(f" ELSE {second}", f" ELSE {second}", "")
        subject = self.kind(INT, TEXT)
        case = f"{self.column(subject)} WHEN {self.literal(subject)}"
        return pick(
            self.rng,
            (4, lambda: f"CASE WHEN {self.condition(0)} THEN {first}{otherwise} END"),
            (1, lambda: f"CASE {case} THEN {first}{otherwise} END"),
            (4, lambda: f"coalesce({first}, {second})"),
            (1.5, lambda: f"nullif({first}, {second})"),
            (1, lambda: f"{self.one('greatest', 'least')}({first}, {second})"),
        )

    def factor(self):
        """Ours makes an integer literal a BIGINT, where DuckDB fits it to the other operand."""
        number = self.one(1, 2, 2, 3, 5, 10, 100)
        return either(str(number), f"{number}::BIGINT")

    def divisor(self):
        return self.factor() if self.chance(0.7) else f"nullif({self.column(INT)}, 0)"

    def local_time(self):
        """Ours is still an instant and DuckDB's is naive, but their fields are the same."""
        return f"{self.column(ZONED)} AT TIME ZONE {self.one(*ZONES)}"

    def int_value(self, depth):
        def x():
            return self.value(INT, depth)

        def truncated():
            fraction = bare(self.value(self.kind(DECIMAL, FLOAT), depth))
            return f"CAST({either(fraction, f'trunc({fraction})')} AS {self.one('INT', 'BIGINT')})"

        def field():
            kind = self.kind(DATE, TIME, ZONED)
            fields = ["year", "year", "month", "month", "day", "quarter", "dow", "week", "doy"]
            name = self.one(*fields, *(["hour", "hour", "minute"] if kind != DATE else []))
            is_local = kind == ZONED and self.chance(0.5)
            time = self.local_time() if is_local else bare(self.value(kind, depth))
            sql = self.one(f"extract({name} FROM {time})", f"date_part('{name}', {time})")
            return either(sql, f"CAST({sql} AS INT)")

        return pick(
            self.rng,
            (4, lambda: f"({x()} {self.one(*'+-*')} {self.factor()})"),
            (3, lambda: f"({x()} {self.one(*'+-*')} {x()})"),
            (1.5, lambda: f"({x()} {either('/', '//')} {self.divisor()})"),
            (2, lambda: f"({x()} % {self.divisor()})"),
            (1, lambda: f"abs({bare(x())})"),
            (0.5, lambda: f"(-{x()})"),
            (0.5, lambda: f"CAST({bare(x())} AS BIGINT)"),
            (2, truncated),
            (3, field),
            (1, lambda: f"length({bare(self.value(TEXT, depth))})"),
            (0.7, lambda: f"({self.column(DATE)} - {self.operand(DATE, 0)})"),
            (0.3, lambda: f"CAST({self.column(BOOL)} AS INT)"),
        )

    def decimal_value(self, depth):
        def x():
            return self.value(DECIMAL, depth)

        def quotient():
            dividends = [column for column in self.columns if column.scale is not None]
            if not dividends:
                return x()
            top = self.rng.choice(dividends)
            bottom = self.one("2", "3", "100", "1.25", f"nullif({self.column(INT)}, 0)")
            exact = exact_quotient(top.sql, bottom, max(top.scale + 4, 12))
            sql = either(f"({top.sql} / {bottom})", exact)
            return f"round({sql}, 2)" if self.chance(0.6) else sql

        fraction = self.one("0.1", "0.5", "1.1", "1.25", "0.075", "1.0", "2.50")
        return pick(
            self.rng,
            (3, lambda: f"({x()} {self.one(*'+-')} {self.operand(DECIMAL, depth)})"),
            (2, lambda: f"({x()} * {fraction})"),
            (2, lambda: f"({x()} {self.one(*'**+')} {self.operand(INT, 0)})"),
            (0.5, lambda: f"({self.column(DECIMAL)} * {self.column(DECIMAL)})"),
            (1, lambda: f"({self.value(INT, depth)} * {fraction})"),
            (1.5, quotient),
            (0.7, lambda: f"({x()} % {self.one('1', '1', '2', '0.5')})"),
            (3, lambda: f"round({bare(x())}{self.one('', ', 0', ', 1', ', 2')})"),
            (1.5, lambda: f"{self.one('abs', 'abs', 'floor', 'ceil')}({bare(x())})"),
            (0.5, lambda: f"(-{x()})"),
            (1, lambda: f"CAST({bare(x())} AS DECIMAL(18,{self.one(0, 1, 2, 3)}))"),
            (0.5, lambda: f"CAST({self.column(self.kind(INT, FLOAT))} AS DECIMAL(20,2))"),
        )

    def float_value(self, depth):
        def x():
            return self.value(FLOAT, depth)

        return pick(
            self.rng,
            (4, lambda: f"({x()} {self.one(*'+-*')} {self.operand(FLOAT, depth)})"),
            (1.5, lambda: f"({x()} {self.one(*'+*')} {self.column(self.kind(INT, DECIMAL))})"),
            (1.5, lambda: f"({x()} / {self.divisor()})"),
            (1.5, lambda: f"round({bare(x())}{self.one('', ', 1', ', 2')})"),
            (1.5, lambda: f"{self.one('abs', 'floor', 'ceil')}({bare(x())})"),
            (0.5, lambda: f"(-{x()})"),
            (1.5, lambda: f"CAST({self.column(self.kind(INT, DECIMAL))} AS DOUBLE)"),
        )

    def text_value(self, depth):
        def x():
            return self.value(TEXT, depth)

        printed = [c.sql for c in self.columns if c.kind in (INT, DATE) or c.scale is not None]
        return pick(
            self.rng,
            (4, lambda: f"{self.one('upper', 'lower', 'trim')}({bare(x())})"),
            (2, lambda: f"({x()} || {self.operand(TEXT, depth)})"),
            (1, lambda: f"concat({bare(x())}, '-', {self.column(self.kind(TEXT, INT))})"),
            (2, lambda: f"substr({bare(x())}, {self.one(1, 2)}, {self.one(1, 2, 5)})"),
            (1, lambda: f"{self.one('left', 'right')}({bare(x())}, {self.one(1, 2)})"),
            (1, lambda: f"replace({bare(x())}, 'a', {self.literal(TEXT)})"),
            (2, lambda: f"CAST({self.one(*printed or ['7'])} AS VARCHAR)"),
        )

    def bool_value(self, depth):
        return f"({self.condition(depth)})"

    def date_value(self, depth):
        def shifted():
            sql = f"{self.value(DATE, depth)} {self.one(*'+-')} INTERVAL {self.one(*WHOLE_DAYS)}"
            return either(f"({sql})", f"CAST({sql} AS DATE)")

        return pick(
            self.rng,
            (3, shifted),
            (1, lambda: f"({self.value(DATE, depth)} {self.one(*'+-')} {self.one(1, 7, 30)})"),
            (3, lambda: f"CAST({bare(self.value(self.kind(TIME, ZONED), depth))} AS DATE)"),
            (1, lambda: f"CAST({self.local_time()} AS DATE)"),
        )

    def moved(self, kind, depth):
        time, unit = self.value(kind, depth), self.one("year", "month", "week", "day", "hour")
        shifted = f"({time} {self.one(*'+-')} INTERVAL {self.one(*WHOLE_DAYS, *HOURS)})"
        return self.one(shifted, f"date_trunc('{unit}', {bare(time)})")

    def time_value(self, depth):
        return pick(
            self.rng,
            (6, lambda: self.moved(TIME, depth)),
            (1, lambda: f"({self.column(DATE)} {self.one(*'+-')} INTERVAL {self.one(*HOURS)})"),
            (1, lambda: f"date_trunc('{self.one('month', 'year')}', {self.column(DATE)})"),
            (1, lambda: f"CAST({self.column(self.kind(DATE, ZONED))} AS TIMESTAMP)"),
        )

    def zoned_value(self, depth):
        return pick(
            self.rng,
            (6, lambda: self.moved(ZONED, depth)),
            (1, lambda: f"CAST({self.column(TIME)} AS TIMESTAMPTZ)"),
        )

    def instant(self):
        """Ours keeps the zone and DuckDB forgets it, so only the instant may be used."""
        zone, zoned = self.one(*ZONES), self.column(ZONED)
        midnight = f"date_trunc('day', {zoned} AT TIME ZONE {zone})"
        return pick(
            self.rng,
            (3, lambda: f"{self.column(TIME)} AT TIME ZONE {zone}"),
            (1, lambda: either(f"{zoned} AT TIME ZONE {zone}", zoned)),
            (1, lambda: either(midnight, f"{midnight} AT TIME ZONE {zone}")),
        )

    def elapsed(self):
        kind = self.kind(TIME, ZONED)
        return f"{self.column(kind)} - {self.operand(kind, 0)}"
