"""Random conditions without subqueries."""

from expressions import HOURS, WHOLE_DAYS, Values, bare, pick
from tables import BOOL, DATE, DECIMAL, FLOAT, INT, TEXT, TIME, VALUES, ZONED

OPERATORS = ["=", "=", "=", "<>", "<", "<=", ">", ">", ">="]
PATTERNS = ["'a%'", "'%b%'", "'%c'", "'_b%'", "'a'", "'%'", "'_'", "'A%'", "'%0%'"]
COMPARABLE = {
    INT: [DECIMAL, FLOAT],
    DECIMAL: [INT, FLOAT],
    FLOAT: [INT, DECIMAL],
    DATE: [TIME, ZONED],
    TIME: [DATE, ZONED],
    ZONED: [DATE, TIME],
}


class Conditions(Values):
    def operator(self):
        return self.one(*OPERATORS)

    def negation(self, probability=0.35):
        return "NOT " if self.chance(probability) else ""

    def comparable(self, kind):
        return self.one(*COMPARABLE[kind]) if kind in COMPARABLE and self.chance(0.2) else kind

    def constant(self, kind):
        """For a comparison, where a time may be plain text and a number of another kind."""
        if kind in (DATE, TIME, ZONED) and self.chance(0.4):
            return f"'{self.one(*VALUES[self.one(kind, DATE)], '9999-12-31')}'"
        other = self.comparable(kind)
        return bare(self.literal(kind if other == FLOAT else other))

    def other_side(self, kind, depth):
        if self.chance(0.7):
            return self.constant(kind)
        other = self.value(self.comparable(kind), depth)
        return other if kind == BOOL else bare(other)

    def in_list(self, kind):
        items = [bare(self.literal(kind)) for _ in range(self.one(1, 2, 2, 3, 3, 4, 6))]
        if self.chance(0.1):
            items.insert(self.rng.randint(0, len(items)), "NULL")
        return f"{self.negation()}IN ({', '.join(items)})"

    def about_zones(self):
        if self.chance(0.5):
            return f"{self.instant()} {self.operator()} {self.operand(ZONED, 0)}"
        return f"{self.local_time()} {self.operator()} {self.operand(self.one(DATE, TIME), 0)}"

    def comparison(self, depth=2):
        kind = self.kind()
        if kind == BOOL:
            flag = self.column(BOOL)
            test = self.one("", "", " = true", " IS TRUE", " IS NOT TRUE", " IS FALSE", " IS NULL")
            distinct = f" IS {self.negation(0.5)}DISTINCT FROM {self.operand(BOOL, 0)}"
            return self.one(flag + test, flag + test, f"NOT {flag}", flag + distinct)
        x = bare(self.value(kind, depth))

        def between():
            bounds = [self.constant(kind), self.constant(kind)]
            if kind in (INT, DECIMAL, FLOAT):
                bounds = [bare(self.literal(DECIMAL if kind == FLOAT else kind)) for _ in bounds]
                bounds.sort(key=float)
            else:
                bounds.sort(key=lambda bound: bound.split("'")[1])
            return f"{x} {self.negation(0.15)}BETWEEN {bounds[0]} AND {bounds[1]}"

        def two_lists():
            column, join = self.column(kind), self.one("AND", "OR")
            return f"({column} {self.in_list(kind)} {join} {column} {self.in_list(kind)})"

        def like():
            return f"{x} {self.negation()}{self.one('LIKE', 'LIKE', 'ILIKE')} {self.one(*PATTERNS)}"

        def lasts():
            span = self.one(*HOURS, *WHOLE_DAYS[:-1])
            return f"{self.elapsed()} {self.operator()} INTERVAL {span}"

        is_time = kind in (TIME, ZONED)
        return pick(
            self.rng,
            (10, lambda: f"{x} {self.operator()} {self.other_side(kind, depth - 1)}"),
            (0.5, lambda: f"{self.constant(kind)} {self.operator()} {x}"),
            (2, lambda: f"{x} IS {self.negation(0.5)}NULL"),
            (2.5, lambda: f"{x} {self.in_list(kind)}"),
            (0.2, two_lists),
            (2, between),
            (1, lambda: f"{x} IS {self.negation(0.5)}DISTINCT FROM {self.other_side(kind, 0)}"),
            (8 * (kind == TEXT), like),
            (3 * is_time, self.about_zones),
            (2 * is_time, lasts),
        )

    def condition(self, depth=2, leaf=None):
        """Comparisons are joined without parentheses, so precedence is tested too."""
        if depth == 0 or self.chance(0.55):
            return leaf() if leaf else self.comparison(min(depth + 1, 2))
        parts = [self.condition(depth - 1, leaf), self.condition(depth - 1)]
        self.rng.shuffle(parts)
        first, second = parts
        return pick(
            self.rng,
            (4, lambda: f"{first} AND {second}"),
            (2, lambda: f"{first} OR {second}"),
            (2, lambda: f"({first} OR {second})"),
            (0.7, lambda: f"NOT ({first} {self.one('AND', 'OR')} {second})"),
        )
