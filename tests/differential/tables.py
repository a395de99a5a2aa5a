"""Small random tables. Values come from short lists, so that filters and joins find rows."""

from dataclasses import dataclass
from decimal import Decimal

INT, DECIMAL, FLOAT, TEXT, BOOL = "int", "decimal", "float", "text", "bool"
DATE, TIME, ZONED = "date", "time", "zoned"

DAYS = ["2024-02-29", "2024-12-31", "2025-01-01", "2025-01-31", "2025-03-08", "2025-03-09"]
DAYS += ["2025-03-10", "2025-03-11", "2025-06-30", "2025-11-02"]
# None of these is skipped or repeated when a zone's clocks change.
CLOCKS = ["00:00:00", "00:00:00", "05:00:00", "08:00:00", "12:30:15.25", "17:00:00", "23:59:59"]
VALUES = {
    INT: ["-7", "-1", "0", "0", "1", "1", "2", "2", "3", "3", "4", "5", "7", "10", "12", "100"],
    DECIMAL: ["-12.75", "-0.5", "0", "0.03", "0.1", "0.3", "1", "1.005", "2.5", "2.6", "3", "3.25"]
    + ["4.1", "9.99", "10", "19.99", "129.95", "537.55", "554.33", "1234.5678"],
    FLOAT: ["-2.5", "-0.0", "0.0", "0.1", "0.3", "0.5", "1.0", "1.5", "2.5", "3.0", "19.99", "1e3"],
    TEXT: ["", "a", "A", "ab", "abc", "Abc", "b", "a b", " pad ", "10", "50%", "é", "it''s", "zed"],
    BOOL: ["true", "false"],
    DATE: DAYS,
    TIME: [f"{day} {clock}" for day in DAYS[1:8] for clock in CLOCKS],
    ZONED: [
        f"{day} {clock}{offset}"
        for day in DAYS[4:8]
        for clock in CLOCKS
        for offset in ("+00:00", "+09:00", "-05:00")
    ],
}
# One table in a few has these too: numbers near a type's end, or too long for a double.
EXTREMES = {
    "TINYINT": ["127"],
    "SMALLINT": ["30000"],
    "INT": ["70000", "2000000000"],
    "BIGINT": ["4000000000", "9007199254740993"],
    "DECIMAL(18,2)": ["1234567890123.45"],
    "DATE": ["9999-01-31"],
}
TYPES = {
    INT: ["TINYINT", "SMALLINT", "INT", "INT", "INT", "BIGINT", "BIGINT"],
    DECIMAL: ["DECIMAL(10,2)", "DECIMAL(10,2)", "DECIMAL(18,2)", "DECIMAL(12,4)", "DECIMAL(9,1)"],
    FLOAT: ["DOUBLE"],
    TEXT: ["VARCHAR"],
    BOOL: ["BOOLEAN"],
    DATE: ["DATE"],
    TIME: ["TIMESTAMP"],
    ZONED: ["TIMESTAMPTZ"],
}
# Each table also has a unique `id`, and a `k` that refers to the others' ids.
LAYOUTS = {
    "t": {"qty": INT, "total": INT, "price": DECIMAL, "amt": DECIMAL, "f": FLOAT, "s": TEXT}
    | {"ok": BOOL, "d": DATE, "ts": TIME, "tz": ZONED},
    "u": {"n": INT, "amt": DECIMAL, "g": FLOAT, "s": TEXT, "paid": BOOL, "due": DATE}
    | {"opened": TIME, "closed": TIME, "sent": ZONED},
    "v": {"stock": INT, "rate": DECIMAL, "tag": TEXT, "since": DATE},
}


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    type: str
    nullable: bool

    @property
    def scale(self):
        return int(self.type[-2]) if self.kind == DECIMAL else None

    def definition(self, wide):
        wider = {INT: "HUGEINT", DECIMAL: f"DECIMAL(28,{self.scale})"} if wide else {}
        null = "" if self.nullable else " NOT NULL"
        return f"{self.name} {wider.get(self.kind, self.type)}{null}"


@dataclass(frozen=True)
class Table:
    name: str
    fields: list
    segments: list
    # Then `id` is its primary key, and its segments have rows under deletion marks.
    has_key: bool = False

    def columns(self, wide=False):
        key = ["PRIMARY KEY (id)"] if self.has_key else []
        return ", ".join([field.definition(wide) for field in self.fields] + key)

    def inserts(self):
        adds = [f"INSERT INTO {self.name} VALUES {', '.join(rows)}" for rows in self.segments]
        return adds + [f"DELETE FROM {self.name} WHERE id < 0"] * self.has_key


def spell(kind, value):
    if value == "-0.0":
        return "CAST('-0.0' AS DOUBLE)"
    return f"'{value}'" if kind in (TEXT, DATE, TIME, ZONED) else value


def cell(rng, field, has_extremes):
    if field.nullable and rng.random() < 0.2:
        return "NULL"
    if field.name == "k":
        return str(rng.randint(0, 6))
    value = rng.choice(VALUES[field.kind])
    if has_extremes and field.type in EXTREMES and rng.random() < 0.15:
        value = rng.choice(EXTREMES[field.type])
    if field.kind == DECIMAL:
        value = str(round(Decimal(value), field.scale))
    return spell(field.kind, value)


def random_table(rng, name):
    fields = [Field("id", INT, rng.choice(["INT", "BIGINT"]), False), Field("k", INT, "INT", True)]
    for column, kind in LAYOUTS[name].items():
        fields.append(Field(column, kind, rng.choice(TYPES[kind]), rng.random() < 0.75))
    has_extremes = rng.random() < 0.15
    sizes = [rng.randint(1, 5) for _ in range(rng.randint(2, 4))]
    ids = rng.sample(range(1, sum(sizes) + 3), sum(sizes))
    # Ids in order give each segment its own bounds, so that filters skip some.
    if rng.random() < 0.7:
        ids.sort(reverse=True)

    def row(id):
        cells = [cell(rng, field, has_extremes) for field in fields[1:]]
        return f"({id}, {', '.join(cells)})"

    segments, has_key = (
        [[row(ids.pop()) for _ in range(size)] for size in sizes],
        rng.random() < 0.5,
    )
    for number, rows in enumerate(segments):
        if has_key and rng.random() < 0.7:
            rows.insert(rng.randint(0, len(rows)), row(-1 - number))
    return Table(name, fields, segments, has_key)


def random_tables(rng):
    return [random_table(rng, name) for name in LAYOUTS]
