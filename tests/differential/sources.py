"""Random FROM clauses, and the subqueries that can be asked of their rows."""

from dataclasses import replace

from aggregates import Output, aggregate, extreme, mean, sort_key
from conditions import Conditions
from expressions import Column, bare, pick
from tables import DATE, DECIMAL, INT, TEXT

JOINS = ["JOIN"] * 4 + ["LEFT JOIN"] * 4 + ["RIGHT JOIN", "FULL JOIN"]


class Scope(Conditions):
    """A FROM clause with its columns. Those in `key`, if any, tell its rows apart."""

    def __init__(self, rng, sql, columns, key=()):
        super().__init__(rng, columns)
        self.sql, self.key = sql, list(key)

    def named(self, name):
        return next(c.qualified for c in self.columns if c.qualified.endswith(f".{name}"))

    def qualified(self):
        columns = [replace(column, sql=column.qualified) for column in self.columns]
        return Scope(self.rng, self.sql, columns, self.key)


class Sources:
    """Makes the parts of one statement, in which each relation has a name of its own."""

    def __init__(self, rng, tables):
        self.rng, self.tables, self.names = rng, tables, set()

    def chance(self, probability):
        return self.rng.random() < probability

    def alias(self):
        name = f"x{len(self.names)}"
        self.names.add(name)
        return name

    def any_table(self):
        return self.rng.choices(self.tables, [3, 2, 1])[0]

    def table(self, table=None, qualify=False, may_repeat=False):
        """With `may_repeat`, its name may hide that of an outer table."""
        table = table or self.any_table()
        name = table.name
        if not may_repeat and (name in self.names or self.chance(0.2)):
            name = self.alias()
        self.names.add(name)
        prefix = f"{name}." if qualify else ""
        columns = [
            Column(prefix + field.name, field.kind, f"{name}.{field.name}", field.scale)
            for field in table.fields
        ]
        sql = name if name == table.name else f"{table.name} {name}"
        return Scope(self.rng, sql, columns, [f"{prefix}id"])

    def link(self, left, right):
        """A condition that pairs the rows of two scopes."""
        left, right = left.qualified(), right.qualified()
        kind = left.kind(*sorted({column.kind for column in right.columns}))

        def keys():
            def key(scope):
                ids = [c.sql for c in scope.columns if c.sql.endswith((".id", ".k"))]
                return scope.one(*ids) if ids else scope.column(INT)

            return key(left), key(right)

        def pair():
            return left.value(kind, 1), right.column(kind)

        return pick(
            self.rng,
            (12, lambda: " = ".join(keys())),
            (3, lambda: " = ".join(pair())),
            (1, lambda: " IS NOT DISTINCT FROM ".join(left.one(keys, pair)())),
            (1, lambda: f" {left.operator()} ".join(pair())),
        )

    def join(self, left, right):
        key = left.key + right.key if left.key and right.key else []
        both = Scope(self.rng, "", left.columns + right.columns, key)
        on = self.link(left, right)
        if self.chance(0.3):
            more = both.one(both.comparison, right.comparison, lambda: self.link(left, right))
            on += f" {both.one(*['AND'] * 9, 'OR')} {more()}"
        how = f"{both.one(*JOINS)} {right.sql} ON {on}"
        both.sql = f"{left.sql} {f'CROSS JOIN {right.sql}' if self.chance(0.05) else how}"
        return both

    def join_by_name(self, for_star=False):
        """Dialects differ on where `*` puts the keys, unless they are the first columns anyway."""
        tables = self.rng.sample(self.tables, 2)
        left, right = (self.table(table, qualify=True) for table in tables)
        first, second = ({field.name: field for field in table.fields} for table in tables)
        names = [name for name in first if name in second]
        leading = [["id"], ["id"], ["id", "k"]]
        if self.chance(0.15) and (names in leading or not for_star):
            sql = f"{left.sql} NATURAL {left.one(*JOINS)} {right.sql}"
        else:
            names = left.one(*leading, *([] if for_star else [["k"], ["k"], [left.one(*names)]]))
            sql = f"{left.sql} {left.one(*JOINS)} {right.sql} USING ({', '.join(names)})"
        # A subquery can't name a merged column, so it gets the left table's.
        merged = [Column(name, first[name].kind, left.named(name)) for name in names]
        return Scope(self.rng, sql, merged * 4 + left.columns + right.columns, left.key + right.key)

    def joined(self):
        scope = self.join(self.table(qualify=True), self.table(qualify=True))
        return self.join(scope, self.table(qualify=True)) if self.chance(0.12) else scope

    def inner(self, outer, correlation):
        """A subquery's scope, and its FROM and WHERE clauses."""
        is_correlated = self.chance(correlation)
        if self.chance(0.06):
            scope = self.join(self.table(qualify=True), self.table(qualify=True))
        else:
            scope = self.table(qualify=is_correlated, may_repeat=not is_correlated)
        terms = [self.link(scope, outer)] if is_correlated else []
        if is_correlated and self.chance(0.1):
            terms.append(self.link(scope, outer))
        if self.chance(0.5):
            terms.append(self.about_subquery(scope) if self.chance(0.04) else scope.comparison())
        return scope, f"FROM {scope.sql}" + (f" WHERE {' AND '.join(terms)}" if terms else "")

    def scalar(self, outer):
        """A subquery that gives at most one row."""

        def summary():
            scope, clauses = self.inner(outer, 0.45)
            result = aggregate(scope, exact=True)
            return Output(f"(SELECT {result.sql} {clauses})", result.kind)

        def first():
            scope, clauses = self.inner(outer, 0.05)
            column = scope.one(*scope.columns)
            keys = dict.fromkeys([scope.one(*scope.columns).sql, *scope.key])
            order = ", ".join(sort_key(scope, key) for key in keys)
            return Output(f"(SELECT {column.sql} {clauses} ORDER BY {order} LIMIT 1)", column.kind)

        def lookup():
            scope = self.table(qualify=True)
            column = scope.one(*scope.columns)
            wanted = outer.qualified().column(INT) if self.chance(0.25) else scope.literal(INT)
            sql = f"(SELECT {column.sql} FROM {scope.sql} WHERE {scope.key[0]} = {wanted})"
            return Output(sql, column.kind)

        return pick(self.rng, (8, summary), (1, first), (1.5, lookup))

    def about_subquery(self, outer):
        def exists():
            scope, clauses = self.inner(outer, 0.9)
            shown = scope.one(*["1"] * 20, *["*"] * 9, extreme(scope, INT).sql)
            return f"{outer.negation(0.45)}EXISTS (SELECT {shown} {clauses})"

        def among(test):
            scope, clauses = self.inner(outer, 0.12)
            kind = outer.kind(*sorted({column.kind for column in scope.columns}))
            kind = outer.kind(INT, TEXT, DECIMAL, DATE) if self.chance(0.3) else kind
            shown = bare(scope.value(kind, 1))
            if self.chance(0.06):
                shown = scope.one(extreme(scope, kind).sql, "count(*)" if kind == INT else shown)
            return f"{outer.value(kind, 1)} {test} (SELECT {shown} {clauses})"

        def repeated():
            scope, clauses = self.inner(outer, 0)
            key = scope.named("k")
            groups = f"SELECT {key} {clauses} GROUP BY {key} HAVING count(*) > 1"
            return f"{outer.column(INT)} {outer.negation()}IN ({groups})"

        def compared():
            result = self.scalar(outer)
            if self.chance(0.08):
                return f"{result.sql} IS {outer.negation(0.5)}NULL"
            return f"{outer.value(result.kind, 1)} {outer.operator()} {result.sql}"

        def above_average():
            scope, clauses = self.inner(outer, 0.4)
            # A mean of doubles could fall on either side of a value that it equals.
            exact = Scope(self.rng, scope.sql, scope.of_kind(INT, DECIMAL))
            average = f"(SELECT {mean(exact).sql} {clauses})"
            return f"{outer.column(outer.kind(INT, DECIMAL))} {outer.one('<', '>')} {average}"

        return pick(
            self.rng,
            (6, exists),
            (7, lambda: among(f"{outer.negation(0.4)}IN")),
            (0.5, repeated),
            (1, lambda: among(f"{outer.operator()} {outer.one('ANY', 'ALL')}")),
            (4, compared),
            (1, above_average),
        )

    def where(self, scope, probability=0.75, subqueries=0.2):
        if not self.chance(probability):
            return ""
        if self.chance(subqueries):
            return f" WHERE {scope.condition(1, lambda: self.about_subquery(scope))}"
        return f" WHERE {scope.condition()}"
