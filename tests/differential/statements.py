"""Random statements, weighted towards what people write every day."""

from dataclasses import dataclass

from aggregates import APPROXIMATE, Output, aggregate, sort_key, window
from dialects import either
from expressions import Column, bare, pick
from sources import Scope, Sources
from tables import BOOL, DECIMAL, INT, TIME, ZONED

# An interval, or an instant in some zone. The dialects would go on from it differently.
FINAL = "final"
SET_OPERATIONS = ["UNION"] * 3 + ["UNION ALL"] * 4 + ["EXCEPT", "INTERSECT"] * 2
SET_OPERATIONS += ["EXCEPT ALL", "INTERSECT ALL"]


@dataclass(frozen=True)
class Statement:
    sql: str
    is_ordered: bool = False
    # The table that it changes.
    target: str | None = None

    @property
    def steps(self):
        """A transaction has several."""
        return self.sql.split(";\n")


@dataclass(frozen=True)
class Query:
    """Its columns are called c0, c1 and so on."""

    sql: str
    kinds: list
    is_ordered: bool = False


def listed(outputs):
    return ", ".join(f"{bare(output.sql)} AS c{i}" for i, output in enumerate(outputs))


class Statements(Sources):
    """A query that is `nested` gives only columns that an outer query can compute with."""

    def __init__(self, rng, tables):
        super().__init__(rng, tables)
        self.ctes = []

    def derived(self, qualify):
        query, name = self.query(nested=True), self.alias()
        sql = f"({query.sql}) {name}"
        if self.chance(0.5):
            self.ctes.append(f"{name} AS ({query.sql})")
            sql = name
        scope = self.relation(sql, name, query.kinds, qualify)
        if sql == name and not qualify and self.chance(0.15):
            again = self.alias()
            twin = self.relation(f"{name} {again}", again, query.kinds, qualify=True)
            return self.join(scope.qualified(), twin)
        return scope

    def relation(self, sql, name, kinds, qualify):
        prefix = f"{name}." if qualify else ""
        columns = [Column(f"{prefix}c{i}", kind, f"{name}.c{i}") for i, kind in enumerate(kinds)]
        return Scope(self.rng, sql, columns)

    def source(self, nested):
        return pick(
            self.rng,
            (58, self.table),
            (22, self.joined),
            (5, self.join_by_name),
            (0 if nested else 10, lambda: self.derived(qualify=False)),
            (0 if nested else 5, lambda: self.join(self.table(qualify=True), self.derived(True))),
        )

    def output(self, scope, nested):
        kind = scope.kind()
        may_be_final = kind in (TIME, ZONED) and not nested
        return pick(
            self.rng,
            (30, lambda: Output(scope.value(kind), kind)),
            (1, lambda: Output(f"({scope.condition(1)})", BOOL)),
            (1, lambda: self.scalar(scope)),
            (0.25, lambda: Output(f"({self.about_subquery(scope)})", BOOL)),
            (6 * may_be_final, lambda: Output(scope.one(scope.instant, scope.elapsed)(), FINAL)),
        )

    def outputs(self, scope, nested):
        key = [Output(scope.key[0], INT)] if scope.key and self.chance(0.6) else []
        return key + [self.output(scope, nested) for _ in range(self.rng.randint(1, 3))]

    def ordered(self, scope, sql, kinds, nested, hidden=()):
        """Sorts by every column, or by `hidden` keys without ties, so one order is right."""
        if APPROXIMATE in kinds or not self.chance(0.15 if nested else 0.35):
            return Query(sql, kinds)
        by_position = self.chance(0.3)
        keys = [str(i + 1) if by_position else f"c{i}" for i in range(len(kinds))]
        self.rng.shuffle(keys)
        sql += " ORDER BY " + ", ".join(sort_key(scope, key) for key in hidden or keys)
        if nested or self.chance(0.6):
            limit, offset = f" LIMIT {scope.one(1, 2, 3, 5, 10)}", f" OFFSET {scope.one(1, 2, 4)}"
            sql += scope.one(*[limit] * 7, limit + offset, limit + offset, offset)
        return Query(sql, kinds, is_ordered=True)

    def plain(self, nested, windows=0):
        scope = self.source(nested)
        outputs = self.outputs(scope, nested)[: 2 if windows else None]
        outputs += [window(scope, exact=nested) for _ in range(windows)]
        distinct = "DISTINCT " if not windows and self.chance(0.12) else ""
        where = self.where(scope, 0.4 if windows else 0.8)
        hidden = []
        if scope.key and not distinct and self.chance(0.4):
            hidden = dict.fromkeys([scope.one(*scope.columns).sql, *scope.key])
        sql = f"SELECT {distinct}{listed(outputs)} FROM {scope.sql}{where}"
        return self.ordered(scope, sql, [output.kind for output in outputs], nested, hidden)

    def grouped(self, nested):
        scope = self.source(nested)
        keys = {}
        for _ in range(scope.one(0, 0, 1, 1, 1, 1, 2)):
            column = scope.one(*scope.columns)
            sql = bare(scope.value(column.kind, 1)) if self.chance(0.5) else column.sql
            is_constant = not any(other.sql in sql for other in scope.columns)
            keys[column.sql if is_constant else sql] = column.kind
        outputs = [Output(sql, kind) for sql, kind in keys.items()]
        outputs += [aggregate(scope, exact=nested) for _ in range(scope.one(1, 1, 2, 3))]
        sql = f"SELECT {listed(outputs)} FROM {scope.sql}{self.where(scope, 0.5)}"
        if keys:
            names, positions = ", ".join(keys), ", ".join(str(i + 1) for i in range(len(keys)))
            sql += " GROUP BY " + scope.one(*[names] * 12, *[positions] * 4, f"ROLLUP ({names})")
        if self.chance(0.25 if keys else 0.02):
            tested = aggregate(scope, exact=True)
            sql += f" HAVING {tested.sql} {scope.operator()} {scope.literal(tested.kind)}"
        return self.ordered(scope, sql, [output.kind for output in outputs], nested)

    def set_operation(self, nested):
        scope = self.table(may_repeat=True)
        kinds = [scope.kind() for _ in range(scope.one(1, 1, 2, 3))]

        def branch(scope):
            outputs = [Output(scope.value(kind, 1), kind) for kind in kinds]
            return f"SELECT {listed(outputs)} FROM {scope.sql}{self.where(scope, 0.5, 0.05)}"

        sql = branch(scope)
        for _ in range(scope.one(1, 1, 1, 1, 2)):
            sql += f" {scope.one(*SET_OPERATIONS)} {branch(self.table(may_repeat=True))}"
        return self.ordered(scope, sql, kinds, nested)

    def query(self, nested=False):
        return pick(
            self.rng,
            (50, lambda: self.plain(nested)),
            (28, lambda: self.grouped(nested)),
            (13, lambda: self.plain(nested, windows=self.rng.choice([1, 1, 2]))),
            (9, lambda: self.set_operation(nested)),
        )

    def select(self):
        query = self.query()
        ctes = f"WITH {', '.join(self.ctes)} " if self.ctes else ""
        return Statement(ctes + query.sql, query.is_ordered)

    def star(self):
        scope = pick(
            self.rng,
            (6, self.table),
            (3, self.joined),
            (1, lambda: self.join_by_name(for_star=True)),
        )
        return Statement(f"SELECT * FROM {scope.sql}{self.where(scope)}")

    def comma_join(self):
        left, right = self.table(qualify=True), self.table(qualify=True)
        both = Scope(self.rng, "", left.columns + right.columns)
        where = f"{self.link(left, right)} AND {both.comparison()}"
        shown = listed(self.outputs(both, nested=False))
        return Statement(f"SELECT {shown} FROM {left.sql}, {right.sql} WHERE {where}")

    def delete(self, table=None):
        table, has_other = table or self.any_table(), self.chance(0.15)
        target = self.table(table, qualify=has_other, may_repeat=True)
        rest = self.where(target, 0.99, 0.3)
        if has_other:
            other = self.table(qualify=True)
            rest = f" USING {other.sql} WHERE {self.link(target, other)}"
            rest += f" AND {other.comparison()}" if self.chance(0.6) else ""
        return Statement(f"DELETE FROM {table.name}{rest}", target=table.name)

    def assignment(self, scope, field):
        sql = scope.operand(field.kind, 2) if self.chance(0.4) else scope.value(field.kind)
        if self.chance(0.15):
            subquery = self.scalar(scope)
            sql = subquery.sql if subquery.kind == field.kind else sql
            if subquery.kind == field.kind == DECIMAL:
                # DuckDB's sum has 38 digits, so `coalesce` would round to its places.
                sql = f"({either(sql, f'CAST({sql} AS DECIMAL(38,20))')})"
        if not field.nullable:
            sql = f"coalesce({bare(sql)}, {bare(scope.literal(field.kind))})"
        elif self.chance(0.05):
            return f"{field.name} = NULL"
        # DuckDB rounds what doesn't fit a column's scale, which ours refuses.
        if field.kind == DECIMAL:
            rounded = f"round({bare(sql)}, {field.scale})"
            sql = scope.one(rounded, rounded, f"CAST({bare(sql)} AS {field.type})")
        return f"{field.name} = {bare(sql)}"

    def update(self, table=None):
        table, has_other = table or self.any_table(), self.chance(0.15)
        scope = self.table(table, qualify=has_other, may_repeat=True)
        rest = self.where(scope, 0.85)
        if has_other:
            # Ids are unique, so no row is updated twice.
            other = self.table(qualify=True)
            key = scope.named(scope.one("id", "k"))
            scope = Scope(self.rng, "", scope.columns + other.columns)
            rest = f" FROM {other.sql} WHERE {other.key[0]} = {key}"
            rest += f" AND {scope.comparison()}" if self.chance(0.4) else ""
        fields = self.rng.sample(table.fields[1:], scope.one(1, 1, 2))
        assignments = ", ".join(self.assignment(scope, field) for field in fields)
        return Statement(f"UPDATE {table.name} SET {assignments}{rest}", target=table.name)

    def new_row(self, scope, table, id):
        values = (self.assignment(scope, field).split(" = ", 1)[1] for field in table.fields[1:])
        return ", ".join([id, *values])

    def merge(self, table=None):
        table = table or self.any_table()
        target = self.table(table, qualify=True, may_repeat=True)
        source = self.table(qualify=True)
        both = Scope(self.rng, "", target.columns + source.columns)
        # Ids are unique, so no row is matched twice.
        on = f"{source.key[0]} = {target.named(both.one('id', 'k'))}"
        on += f" AND {both.comparison()}" if self.chance(0.25) else ""

        def change(scope):
            fields = self.rng.sample(table.fields[1:], scope.one(1, 1, 2))
            update = "UPDATE SET " + ", ".join(self.assignment(scope, field) for field in fields)
            return "DELETE" if self.chance(0.3) else update

        def insert(scope):
            return f"INSERT VALUES ({self.new_row(scope, table, f'{source.key[0]} + 100')})"

        kinds = [("MATCHED", both, change), ("NOT MATCHED", source, insert)]
        kinds.append(("NOT MATCHED BY SOURCE", target, change))
        sql = f"MERGE INTO {table.name} USING {source.sql} ON {on}"
        for when, scope, action in self.rng.sample(kinds, both.one(1, 2, 2, 3)):
            conditional = f" AND {scope.comparison()}"
            for condition in both.one([""], [conditional], [conditional, ""]):
                sql += f" WHEN {when}{condition} THEN {action(scope)}"
        return Statement(sql, target=table.name)

    def lookup(self):
        """Its scan applies the filters while it decodes."""
        scope = self.table()
        column = scope.one(*(it for it in scope.columns if it.kind != BOOL))
        test = scope.one(f"= {scope.constant(column.kind)}", scope.in_list(column.kind))
        more = f" AND ({scope.condition()})" if self.chance(0.7) else ""
        return Statement(f"SELECT * FROM {scope.sql} WHERE {column.sql} {test}{more}")

    def upsert(self):
        table = self.any_table()
        if not table.has_key:
            return self.merge(table)
        source, verb = self.table(qualify=True), either("REPLACE", "INSERT OR REPLACE")
        values = self.new_row(source, table, f"{source.key[0]} + 2")
        rows = f"SELECT {values} FROM {source.sql}{self.where(source, 0.5, 0)}"
        return Statement(f"{verb} INTO {table.name} {rows}", target=table.name)

    def transaction(self):
        table = self.any_table()
        kinds = self.rng.sample([Statements.delete, Statements.update, Statements.merge], 2)
        steps = [make(Statements(self.rng, self.tables), table).sql for make in kinds]
        return Statement(";\n".join(["BEGIN", *steps, "COMMIT"]), target=table.name)


def random_statement(rng, tables):
    make = Statements(rng, tables)
    return pick(
        rng,
        (72, make.select),
        (6, make.star),
        (8, make.lookup),
        (2, make.comma_join),
        (10, make.delete),
        (10, make.update),
        (8, make.merge),
        (2, make.upsert),
        (3, make.transaction),
    )
