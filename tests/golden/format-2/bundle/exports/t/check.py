"""Checks a ledgerlake export, by the rules in ledgerlake's docs/format.md. Writes nothing."""

import sys

# Python looks for modules beside the script first, where a planted json.py would run unread.
if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    sys.path.pop(0)

import argparse
import base64
import json
import re
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any



# A stand-in: what is left of a segment, held to the commitments that the segment's event has.

import base64
import json
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, Optional, Union


# Parquet: as much of it as a stand-in's check needs. Numbers in brackets are Thrift's field ids.

import struct
from collections.abc import Iterator
from typing import Any, Optional

Struct = dict[int, Any]


class Cursor:
    """Reads bytes, and Thrift's compact protocol."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def take(self, count: int) -> bytes:
        if not 0 <= self.at <= self.at + count <= len(self.data):
            raise ValueError("it is cut short")
        self.at += count
        return self.data[self.at - count : self.at]

    def little(self, count: int) -> int:
        return int.from_bytes(self.take(count), "little")

    def varint(self) -> int:
        number = shift = 0
        while True:
            byte = self.take(1)[0]
            number, shift = number | (byte & 127) << shift, shift + 7
            if byte < 128:
                return number

    def value(self, kind: int) -> Any:
        if kind in (1, 2):
            return self.little(1) == 1
        if kind == 3:
            return struct.unpack("b", self.take(1))[0]
        if kind in (4, 5, 6):
            zigzag = self.varint()
            return zigzag >> 1 ^ -(zigzag & 1)
        if kind in (7, 8):
            return self.take(8 if kind == 7 else self.varint())
        if kind == 9:
            size, item = divmod(self.little(1), 16)
            return [self.value(item) for _ in range(self.varint() if size == 15 else size)]
        if kind == 12:
            return self.struct()
        raise ValueError(f"Thrift's type {kind} has no place in Parquet")

    def struct(self) -> Struct:
        fields: Struct = {}
        field = 0
        while header := self.little(1):
            step, kind = divmod(header, 16)
            field = field + step if step else self.value(4)
            if field in fields:
                raise ValueError("a Thrift field is repeated")
            fields[field] = kind == 1 if kind in (1, 2) else self.value(kind)
        return fields


def unsnappy(data: bytes) -> bytes:
    cursor, out = Cursor(data), bytearray()
    size = cursor.varint()
    while len(out) < size:
        length, kind = divmod(cursor.little(1), 4)
        if kind == 0:
            out += cursor.take(1 + (length if length < 60 else cursor.little(length - 59)))
            continue
        back = (length >> 3 << 8) + cursor.little(1) if kind == 1 else cursor.little(2 * kind - 2)
        length = 4 + (length & 7) if kind == 1 else 1 + length
        if not 0 < back <= len(out):
            raise ValueError("a page is malformed")
        start = len(out) - back
        out += (out[start : start + length] * (length // back + 1))[:length]
    return bytes(out)


def read_levels(page: Cursor, highest: int, count: int) -> list[int]:
    if highest == 0:
        return [0] * count
    runs, width = Cursor(page.take(page.little(4))), highest.bit_length()
    levels: list[int] = []
    while len(levels) < count:
        length, is_packed = divmod(runs.varint(), 2)
        for _ in range(length if is_packed else 0):
            eight = runs.little(width)
            levels += [eight >> at * width & (1 << width) - 1 for at in range(8)]
        levels += [] if is_packed else [runs.little((width + 7) // 8)] * min(length, count)
    return levels[:count]


def read_page(
    chunk: bytes, leaf: Struct, levels: tuple[int, int]
) -> Iterator[tuple[int, int, bytes]]:
    """Yields the repetition level, definition level and bytes of each value of a chunk that is
    one plain page under Snappy. `levels` are the highest of each."""
    cursor = Cursor(chunk)
    header = cursor.struct()
    if (header[1], header[5][2], cursor.at + header[3]) != (0, 0, len(chunk)):
        raise ValueError("a chunk isn't one plain page")
    page, count = Cursor(unsnappy(cursor.take(header[3]))), header[5][1]
    repeated, defined = (read_levels(page, highest, count) for highest in levels)
    if leaf[1] == 0:  # booleans, which take a bit each
        page = Cursor(bytes(byte >> bit & 1 for byte in page.data[page.at :] for bit in range(8)))
    width: Optional[int] = {0: 1, 1: 4, 2: 8, 4: 4, 5: 8, 6: None, 7: leaf.get(2)}[leaf[1]]
    for repetition, definition in zip(repeated, defined):
        is_there = definition == levels[1]
        yield repetition, definition, page.take(width or page.little(4)) if is_there else b""


def read_footer(data: bytes) -> Struct:
    end = Cursor(data, len(data) - 8)
    return Cursor(data, len(data) - 8 - end.little(4)).struct()


def read_marks(data: bytes) -> set[int]:
    """Returns the positions in a Roaring bitmap of 64 bits."""
    cursor = Cursor(data)
    positions: set[int] = set()
    for _ in range(cursor.little(8)):
        high, cookie, size = cursor.little(4) << 32, cursor.little(2), cursor.little(2) + 1
        has_runs = cookie == 12347
        size = size if has_runs else cursor.little(4)
        are_runs = cursor.little((size + 7) // 8) if has_runs else 0
        containers = [(cursor.little(2) << 16, cursor.little(2) + 1) for _ in range(size)]
        cursor.take(0 if has_runs and size < 4 else 4 * size)
        for at, (key, count) in enumerate(containers):
            if are_runs >> at & 1:
                runs = [(cursor.little(2), cursor.little(2)) for _ in range(cursor.little(2))]
                low = [row for first, more in runs for row in range(first, first + more + 1)]
            elif count <= 4096:
                low = [cursor.little(2) for _ in range(count)]
            else:
                bits = cursor.take(8192)
                low = [row for row in range(65536) if bits[row >> 3] >> (row & 7) & 1]
            positions.update(high + key + row for row in low)
    return positions

Fields = dict[str, Any]
Values = deque[tuple[int, int, bytes]]


class Forged(Exception):
    pass


def insist(condition: object, cause: str) -> None:
    if not condition:
        raise Forged(cause)


def items(*values: Union[None, int, bytes]) -> bytes:
    def item(value: Union[None, int, bytes]) -> bytes:
        if isinstance(value, bytes):
            return item(len(value)) + value
        return b"\0" if value is None else b"\1" + value.to_bytes(8, "big", signed=True)

    return b"".join(map(item, values))


class FileColumn:
    """A top-level column of the file. It takes its own from the front of `elements`."""

    def __init__(self, elements: deque[Struct], first_leaf: int) -> None:
        self.id, self.is_optional, self.first_leaf = elements[0][9], elements[0][3] == 1, first_leaf
        self.leaves: list[tuple[Struct, tuple[int, int]]] = []  # each with its highest levels
        self.type = self.describe(elements, 0, 0, is_top_level=True)

    def describe(
        self, elements: deque[Struct], repeated: int, defined: int, is_top_level: bool
    ) -> bytes:
        element = elements.popleft()
        repeated, defined = repeated + (element[3] == 2), defined + (element[3] != 0)
        [(logical, of)] = element.get(10, {None: None}).items()
        first, second = (of[1], of[2]) if logical in (5, 7, 8, 10) else (None, None)
        second = next(iter(second)) if isinstance(second, dict) else second
        repetition, children = None if is_top_level else element[3], element.get(5, 0)
        text = items(
            element[4], element.get(9), repetition, element.get(6), logical, first, second, children
        )
        if children:
            inside = (self.describe(elements, repeated, defined, False) for _ in range(children))
            return text + b"".join(inside)
        self.leaves.append((element, (repeated, defined)))
        decimal = (element[7], element[8]) if element.get(6) == 5 else (None, None)
        return text + items(element[1], element[2] if element[1] == 7 else None, *decimal)

    def chunks(self, group: Struct) -> list[Struct]:
        return [group[1][self.first_leaf + at] for at in range(len(self.leaves))]


def chunk_bytes(data: bytes, chunk: Struct) -> bytes:
    return Cursor(data, chunk[3].get(11, chunk[3][9])).take(chunk[3][7])


def describe_chunk(data: bytes, chunk: Struct) -> bytes:
    meta = chunk[3]
    start, found = meta.get(11, meta[9]), meta.get(12, {})
    least, greatest = found.get(6), found.get(5)
    insist(
        found.get(2, least) == least and found.get(1, greatest) == greatest,
        "two sets of statistics",
    )
    text = items(meta[4], meta[5], meta[9] - start, 14 in meta or 1 in chunk, least, greatest)
    text += items(6 in found and found.get(8, False), 5 in found and found.get(7, False))
    text += items(found.get(3), found.get(4))
    index = Cursor(data, chunk[6]).struct() if 6 in chunk else {}
    text += items(len(index[1]), index[4]) if index else items(None)
    for page, is_null in enumerate(index.get(1, [])):
        ends = (None, None) if is_null else (index[2][page], index[3][page])
        text += items(*ends, index[5][page] if 5 in index else None)
    pages = Cursor(data, chunk[4]).struct()[1] if 4 in chunk else None
    text += items(None if pages is None else len(pages))
    return text + b"".join(items(page[1] - start, page[2], page[3]) for page in pages or [])


def copied_digest(
    data: bytes, groups: list[Struct], column: FileColumn, salt: bytes, bounds: list[Fields]
) -> bytes:
    text, by_id = items(salt, column.is_optional), {entry["id"]: entry for entry in bounds}
    for leaf, _ in column.leaves:
        entry = by_id.get(leaf[9])
        text += items(entry["nulls"] if entry else None)
        if entry:
            ends = (entry[end].encode() if end in entry else None for end in ("min", "max"))
            text += items(*ends, entry.get("inexact", False), entry.get("nan", False))
    for chunk in (chunk for group in groups for chunk in column.chunks(group)):
        text += items(sha256(chunk_bytes(data, chunk)).digest()) + describe_chunk(data, chunk)
    return sha256(text).digest()


def leaf_value(kind: str, leaf: Struct, stored: bytes) -> bytes:
    """Returns a value as the ledger's type spells it."""
    kind = re.sub(r"^(dictionary|run_end_encoded)\(\w+,(.*)\)$", r"\2", kind)
    if re.search("utf8|binary", kind):
        return len(stored).to_bytes(8, "little") + stored
    if kind.startswith("interval"):
        used, unused = (stored[:4], stored[4:]) if "year" in kind else (stored[4:], stored[:4])
        insist(not any(unused), "an interval of another kind")
        return used
    if found := re.match(r"(decimal|int|uint)(\d+)", kind):
        signed = found[1] != "uint"
        number = int.from_bytes(stored, "big" if leaf[1] == 7 else "little", signed=signed)
        return number.to_bytes(int(found[2]) // 8, "little", signed=signed)
    return stored


class Cells:
    """Puts a column's cells together again from the values of its leaves, which it uses up."""

    def __init__(self, column: Fields, leaves: list[tuple[Struct, Values]]) -> None:
        """`column` is as in the ledger. It takes its own from the front of `leaves`."""
        self.name, self.kind, self.nullable = (
            column["name"].encode(),
            column["type"],
            column["nullable"],
        )
        self.children = [Cells(child, leaves) for child in column.get("children", [])]
        own = [leaf for child in self.children for leaf in child.leaves]
        self.leaves: list[tuple[Struct, Values]] = own or [leaves.pop(0)]

    def is_absent(self, defined: int) -> bool:
        is_absent = self.leaves[0][1][0][1] < defined
        for _, values in self.leaves if is_absent else []:
            insist(values.popleft()[1] < defined, "leaves that disagree")
        return is_absent

    def next(self, repeated: int = 0, defined: int = 0) -> bytes:
        defined += self.nullable
        if self.is_absent(defined):
            return b"\0"
        leaf, values = self.leaves[0]
        if not self.children:
            return b"\1" + leaf_value(self.kind, leaf, values.popleft()[2])
        if self.kind == "struct":
            members = sorted((child.name, child.next(repeated, defined)) for child in self.children)
            return b"\1" + b"".join(value for _, value in members)
        parts = self.children[0].children if self.kind.startswith("map") else self.children
        found: list[bytes] = []
        has_more = not self.is_absent(defined + 1)
        while has_more:
            found.append(b"".join(part.next(repeated + 1, defined + 1) for part in parts))
            has_more = bool(values) and values[0][0] > repeated
        return b"\1" + len(found).to_bytes(8, "little") + b"".join(found)


def cell_salts(
    nodes: Cursor, erased: list[int], rows: int, first: int, size: int, salt: Optional[bytes]
) -> Iterator[bytes]:
    """Yields the salts of the kept cells below the node for `size` rows from `first` on."""
    used = min(size, rows - first)
    gone = 0 if salt else bisect_left(erased, first + used) - bisect_left(erased, first)
    salt = salt or (None if gone else nodes.take(16))
    if salt and size == 1:
        yield salt
    elif gone < used:
        for child, start in enumerate(range(first, first + used, size // 8)):
            below = salt and sha256(salt + bytes([child // 2])).digest()[child % 2 * 16 :][:16]
            yield from cell_salts(nodes, erased, rows, start, size // 8, below)


def check_cells(
    data: bytes,
    groups: list[Struct],
    column: FileColumn,
    declared: Fields,
    opened: Fields,
    erased: set[int],
) -> None:
    nodes, hashes = (
        Cursor(base64.b64decode(opened[key], validate=True)) for key in ("nodes", "erased")
    )
    rows, first = sum(group[3] for group in groups), 0
    salts = cell_salts(nodes, sorted(erased), rows, 0, 8**14, None)
    insist(column.is_optional and len(opened["groups"]) == len(groups), "a malformed opening")
    for group, expected in zip(groups, opened["groups"]):
        leaves = []
        for chunk, (leaf, levels) in zip(column.chunks(group), column.leaves):
            pages = Cursor(data, chunk[4]).struct()[1] if 4 in chunk else []
            is_bare = chunk[3][4] == 1 and not {11, 12, 14} & set(chunk[3]) and 6 not in chunk
            insist(
                is_bare and pages in ([], [{1: chunk[3][9], 2: chunk[3][7], 3: 0}]),
                "unproven statistics",
            )
            leaves.append((leaf, deque(read_page(chunk_bytes(data, chunk), leaf, levels))))
        cells, state = Cells({**declared, "nullable": True}, leaves), sha256()
        positions = range(first, first := first + group[3])
        keeps_any = not erased.issuperset(positions)
        for row in positions:
            value = cells.next()
            insist(
                row not in erased or value == b"\0", "a value in a cell that is said to be erased"
            )
            if keeps_any:
                state.update(
                    hashes.take(32) if row in erased else sha256(next(salts) + value).digest()
                )
        is_same = not keeps_any or state.hexdigest() == expected
        insist(
            is_same and not any(values for _, values in cells.leaves),
            f"{declared['name']!a} has changed",
        )
    insist(all(it.at == len(it.data) for it in (nodes, hashes)), "a malformed opening")


def check_layout(groups: list[Struct]) -> None:
    end = len("PAR1")
    for number, group in enumerate(groups):
        insist(group.get(7, number) == number, "its row groups are out of order")
        for chunk in group[1]:
            insist(chunk[3].get(11, chunk[3][9]) == end, "its chunks are out of place")
            end += chunk[3][7]


def check_stand_in(
    data: bytes, segment: Fields, schema: list[Fields], erased: dict[int, set[int]]
) -> set[int]:
    """`erased` has the positions for each column of `schema`, which `segment` was written under.
    Returns the ids of the columns whose kept cells are proven."""
    footer = read_footer(data)
    groups, pairs = footer[4], {pair[1]: pair.get(2) for pair in footer[5]}
    insist(footer[3] == sum(group[3] for group in groups) == segment["rows"], "it has other rows")
    if segment.get("columns_sha256") is None:
        return set()
    check_layout(groups)
    opening, bounds = (json.loads(pairs[b"ledgerlake." + key]) for key in (b"opening", b"bounds"))
    insist(len(opening["columns"]) == footer[2][0][5] == len(schema), "it has other columns")
    root = sha256(
        b"".join(count.to_bytes(8, "big") for count in [len(groups), *(it[3] for it in groups)])
    )
    elements, leaves, proven = deque(footer[2][1:]), 0, set()
    for declared, opened in zip(schema, opening["columns"]):
        column = FileColumn(elements, leaves)
        leaves += len(column.leaves)
        insist(column.id == declared["id"], "it has other columns")
        if not erased[column.id]:
            salt = bytes.fromhex(opened["stored"]["copied"]["salt"])
            stored = copied_digest(data, groups, column, salt, bounds["bounds"])
            proven.add(column.id)
        else:
            stored = bytes.fromhex(opened["stored"]["sealed"])
            if column.id in segment.get("personal", []):
                check_cells(data, groups, column, declared, opened["cells"], erased[column.id])
                proven.add(column.id)
        digests = map(bytes.fromhex, opened.get("cells", {"groups": []})["groups"])
        root.update(sha256(column.type + items(stored, *digests)).digest())
    insist(
        root.hexdigest() == segment["columns_sha256"],
        "its columns aren't those that its event commits to",
    )
    return proven

Json = dict[str, Any]

MIB = 1 << 20
ID = "[0-9a-f]{32}"
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z"
MAKE_SNAPSHOT = {"create", "set_schema", "set_properties", "replace", "mark", "add", "erase"}
MOVE_BRANCH = {"rollback", "create_branch", "publish"}
OTHERS = {"delete_branch", "create_tag", "delete_tag", "reclaim", "set_keys", "set_retention"}
OTHERS |= {"record_loss"}
# Those operations of format 1 that make a snapshot. Each of its others is the action of that name.
OLD_WRITES = {"create", "append", "alter", "compact", "salvage"}
OLD_WRITES |= {"delete", "update", "overwrite", "revert"}

NO_ANCHOR = """\
  - THAT THE ANCHOR IS GENUINE. Whoever made this export could have made both it and its anchor.
    Get an anchor independently, and pass it with --anchor.
"""
NOT_CHECKED = """\
  - Signatures: Python's standard library has no Ed25519. `ledgerlake verify --trust-key` can
    check them, and Go's sumdb/note can check an anchor's.
  - That rows.parquet holds the segments' rows, or what is inside any segment. SHA256SUMS
    isn't anchored, so it only shows accidents. `ledgerlake verify` checks the rows.
  - That the commit times are true. `openssl ts -verify` can check a timestamp in anchor.tsr.
  - report.html, which is the exporter's word. `ledgerlake report` makes your own.
  - The ledger's other rules, such as those on columns, keys and reclaimed files.
  - This script, which came with the export. Read it, or run your own copy on the folder."""


class Failed(Exception):
    pass


def need(condition: object, cause: str) -> None:
    if not condition:
        raise Failed(cause)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)


def matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None


def is_number(value: object, low: int, high: int) -> bool:
    return type(value) is int and low <= value <= high  # isinstance would let true pass for 1


def checked_time(text: str) -> str:
    """Times in this spelling compare correctly as text."""
    need(matches(TIME, text) and datetime.fromisoformat(text[:-1]).year >= 1970, "a bad time")
    return text


def parse(data: bytes) -> Json:
    def unique(pairs: list[tuple[str, Any]]) -> Json:
        fields = dict(pairs)
        need(len(fields) == len(pairs), "a JSON key is repeated")
        fields.pop("bounds", None)  # unused here, and most of the memory of format 1
        return fields

    def refuse(word: str) -> None:
        raise Failed(f"{word} is not JSON")

    value: Json = json.loads(data.decode(), object_pairs_hook=unique, parse_constant=refuse)
    need(isinstance(value, dict), "not a JSON object")
    return value


def read(path: Path, limit: int) -> bytes:
    data = bytearray()
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            data += chunk
            need(len(data) <= limit, "too large")
    return bytes(data)


class Export:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.at = str(folder)  # what is being checked, for a failure's message
        self.digests: dict[str, str] = {}  # of each file that has been read

    def file(self, name: str) -> Path:
        self.at = name
        path = (self.folder / name).resolve()
        need(path.is_relative_to(self.folder), "leads outside the export")
        need(path.is_file(), "missing, or not a plain file")
        return path

    def names(self, name: str) -> set[str]:
        # Copying can drop an empty folder.
        paths = (self.folder / name).iterdir() if (self.folder / name).exists() else []
        return {f"{name}/{path.name}" for path in paths if not path.name.startswith(".")}

    def read(self, name: str, limit: int) -> bytes:
        data = read(self.file(name), limit)
        self.digests[name] = sha256(data).hexdigest()
        return data

    def digest(self, name: str) -> str:
        if name not in self.digests:
            state = sha256()
            with self.file(name).open("rb") as file:
                while chunk := file.read(MIB):
                    state.update(chunk)
            self.digests[name] = state.hexdigest()
        return self.digests[name]


# 1. The chain


def unseal(data: bytes) -> Json:
    """Returns an event's body, with its hash under "hash"."""
    body, newline, seal = data.partition(b"\n")
    digest = sha256(body + newline).hexdigest()
    start = '{"sha256":"' + digest
    need(seal.startswith(start.encode()), "has changed: it doesn't match its seal")
    event = parse(body)
    known = is_number(event.get("format"), 1, 2) and event.get("reader_features") in (None, [])
    need(known, "has a format or a feature that this checker doesn't know")
    end = '"}\n' if event.get("signer") is None else '","ed25519":"[0-9a-f]{128}"}\n'
    need(matches(end, seal[len(start) :].decode()), "its seal is misspelled or wrong for `signer`")
    return {**event, "hash": digest, "actions": actions_of(event)}


def actions_of(event: Json) -> Json:
    """Returns what each of its actions holds, by the action's name."""
    if event["format"] == 2:
        pairs = [pair for action in event["actions"] for pair in action.items()]
        need(len(dict(pairs)) == len(pairs) == len(event["actions"]) > 0, "has malformed actions")
        return dict(pairs)
    if event["operation"] in OLD_WRITES:
        named = {"set_schema": event.get("schema"), "create": event.get("settings")}
        rows = {"replace": {"entries": event.get("replace") or []}, "add": event.get("add") or []}
        return {**rows, **{name: held for name, held in named.items() if held is not None}}
    return {event["operation"]: event}


def ledger_names(export: Export) -> set[str]:
    names: set[str] = set()
    for name in export.names("_ledger"):
        names |= export.names(name) if matches(r"_ledger/\d{9}", name) else {name}
    return names


def check_chain(export: Export, names: set[str]) -> list[Json]:
    events: list[Json] = []
    for n in range(sum(matches(r"_ledger/\d{9}/\d{12}\.json", name) for name in names)):
        event = unseal(export.read(f"_ledger/{n // 1000:09}/{n:012}.json", 64 * MIB))
        last: Json = events[-1] if events else {"table": event["table"], "hash": None, "time": ""}
        need(is_number(event["event"], n, n), "holds another event's number")
        need(matches(ID, event["table"]), "a bad table id")
        need(event["table"] == last["table"], "belongs to another table")
        need(event.get("prev") == last["hash"], "doesn't link to the event before it")
        need(checked_time(event["time"]) > last["time"], "isn't later than the event before it")
        kinds = set(event["actions"])
        need(kinds <= MAKE_SNAPSHOT | MOVE_BRANCH | OTHERS, "an unknown action")
        need(len(kinds) == 1 or kinds <= MAKE_SNAPSHOT | {"set_keys"}, "actions that don't combine")
        events.append(event)
    return events


# 2. The anchor


def merkle_root(events: list[Json]) -> bytes:
    if len(events) == 1:
        return sha256(b"\x00" + bytes.fromhex(events[0]["hash"])).digest()
    k = 1 << ((len(events) - 1).bit_length() - 1)
    return sha256(b"\x01" + merkle_root(events[:k]) + merkle_root(events[k:])).digest()


def check_anchor(data: bytes, events: list[Json]) -> tuple[int, str]:
    """Returns how many events the anchor covers, and its root."""
    # PowerShell's > writes UTF-16.
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    table, size, root = (line.rstrip() for line in (text.lstrip() + "\n\n").split("\n")[:3])
    spelled = matches(f"ledgerlake/{ID}", table) and matches(r"[1-9]\d{0,19}", size)
    need(spelled and matches("[A-Za-z0-9+/]{43}=", root), "not an anchor")
    n = int(size)
    need(not events or table == "ledgerlake/" + events[0]["table"], "is for another table")
    need(n <= len(events), f"the ledger is cut off: it has {len(events)} of the {n} events")
    found = base64.b64encode(merkle_root(events[:n])).decode()
    need(found == root, f"the ledger is forked: its first {n} events give another root")
    return n, root


# 3. The point. A snapshot goes by the number of the event that made it.


def replay(events: list[Json]) -> tuple[dict[int, int], dict[str, dict[str, int]]]:
    """Returns each snapshot's parent, or -1, and where the names point in the end."""
    parents: dict[int, int] = {}
    branches = {"main": -1}
    tags: dict[str, int] = {}
    for n, event in enumerate(events):
        branch, actions = event["branch"], event["actions"]
        operation = "write" if MAKE_SNAPSHOT & set(actions) else next(iter(actions))
        held: Json = actions.get(operation, {})
        need((branch in branches) != (operation == "create_branch"), f"event {n} has a bad branch")
        if operation in MOVE_BRANCH or operation == "create_tag":
            target = held.get("target")
            need(type(target) is int and target in parents, f"event {n} has a bad target")
        if operation == "write":
            parents[n], branches[branch] = branches[branch], n
        elif operation in MOVE_BRANCH:
            branches[branch] = held["target"]
        elif operation == "delete_branch":
            del branches[branch]
        elif operation == "create_tag":
            tags[held["name"]] = held["target"]
        elif operation == "delete_tag":
            del tags[held["name"]]
    return parents, {"branch": branches, "tag": tags}


def resolve(kind: str, value: Any, events: list[Json]) -> tuple[list[Json], str]:
    """Returns the events that built the point's snapshot, oldest first, and words for the point."""
    parents, names = replay(events)
    words = f"{kind} {value!a}"
    if kind == "event":
        need(is_number(value, 0, len(events) - 1), f"there is no {words}")
        made = replay(events[: value + 1])[1]["branch"]["main"]
    elif kind == "time":
        time = checked_time(value)
        need(time <= events[-1]["time"], f"no event at or after {time} settles that time")
        made = replay([event for event in events if event["time"] <= time])[1]["branch"]["main"]
        later = (event.get("source") for event in events if event["time"] > time)
        gap = next((source.get("gap_from") for source in later if source), None)
        need(gap is None or time < gap, f"the import has no version for {time}")
        words += f", settled by event {sum(event['time'] < time for event in events)}"
    elif kind == "snapshot":
        made = next((n for n in parents if events[n]["hash"] == value), -1)
    else:
        need(kind in names, f"{kind} is not a kind of point")
        made = names[kind].get(value, -1)
        words += f", as of event {len(events) - 1}"
    need(made >= 0, f"there is no snapshot for {kind} {value}")
    ancestry = []
    while made >= 0:
        ancestry.append(events[made])
        made = parents[made]
    return ancestry[::-1], words


def rebuild(ancestry: list[Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    """Returns the segments and the files of deletion marks, by path. Their order isn't kept.
    Each segment has the schema that it was written under."""
    schema: list[Json] = []
    segments: dict[str, Json] = {}
    marks: dict[str, Json] = {}
    for event in ancestry:
        actions, bad = event["actions"], f"event {event['event']} has a bad segment"
        added, schema = list(actions.get("add", [])), actions.get("set_schema", schema)
        for entry in actions.get("replace", {"entries": []})["entries"]:
            added += entry.get("add") or []
            for removed in entry["remove"]:
                need(segments.pop(f"data/{removed}.parquet", None), bad)
                marks.pop(removed, None)
        for hiding in actions.get("mark", []):
            held = segments.get(f"data/{hiding['segment']}.parquet", {"rows": 0})
            need(matches(ID, hiding["id"]) and is_number(hiding["rows"], 1, held["rows"] - 1), bad)
            marks[hiding["segment"]] = hiding
        for segment in added:
            need(matches(ID, segment["id"]), bad)
            need(all(is_number(segment[key], 1, 2**40) for key in ("size", "rows")), bad)
            name = f"data/{segment['id']}.parquet"
            need(name not in segments, bad)
            segments[name] = {**segment, "schema": schema}
    return segments, {f"data/{hiding['id']}.marks": hiding for hiding in marks.values()}


class StandIns:
    """Checks the files that stand in for segments, and gathers what can be said of them."""

    def __init__(
        self, export: Export, ledger: list[Json], anchored: int, schema: list[Json]
    ) -> None:
        self.export, self.ledger, self.anchored = export, ledger, anchored
        self.names = {column["id"]: column["name"] for column in schema}
        self.recorded: dict[str, list[Json]] = {}  # the ledger's erasures, by segment
        self.guarded_from = 2**64
        for n, event in enumerate(ledger):
            actions = event["actions"]
            made = actions.get("create", {})
            if (
                made.get("append_only")
                or made.get("retention_seconds")
                or "set_retention" in actions
            ):
                self.guarded_from = min(self.guarded_from, n)
            for it in actions.get("erase", []):
                erasure = {"event": n, "rows": it["rows"], "columns": it.get("columns")}
                self.recorded.setdefault(it["segment"], []).append(erasure)
        # For each cause, its rows, and the columns that are erased, proven and vouched for.
        self.causes: dict[str, tuple[list[int], set[str], set[str], set[str]]] = {}
        self.unanchored: set[int] = set()  # the events whose erasures the anchor doesn't cover

    def check(self, claim: Json, segment: Json, hidden: set[int], made: int) -> None:
        """`made` is the event that made the snapshot."""
        name = f"data/{claim['file']['id']}.parquet"
        data, all_rows = self.export.read(name, claim["file"]["size"]), range(segment["rows"])
        need(
            self.export.digest(name) == claim["file"]["sha256"],
            "has changed: its SHA-256 is another",
        )
        numbered = [it for it in claim["erasures"] if it["event"] is not None]
        known = [it for it in numbered if it["event"] < len(self.ledger)]
        need(known == self.recorded.get(segment["id"], []), "has other erasures than the ledger")
        ids = [column["id"] for column in segment["schema"]]
        emptied: list[int] = []
        losses: list[tuple[str, set[int], list[int]]] = []
        for it in claim["erasures"]:
            event, lost = it["event"], it["columns"] or ids
            rows = {row for first, end in it["rows"] for row in all_rows[first:end]}
            if event is not None:
                is_personal = set(lost) <= set(segment.get("personal", []))
                need(is_personal or event < self.guarded_from, "erases what the table forbids")
                need(
                    it["columns"] or event > made or rows <= hidden,
                    "hides other rows than are erased",
                )
                cause = f"erased by event {event}" + ", after the anchor" * (event >= self.anchored)
            elif it["columns"]:
                need(len(rows) == len(all_rows), "leaves out only part of a column")
                cause, emptied = "left out of the export", lost
            else:
                need(rows <= hidden, "leaves out rows that the point has")
                cause = "left out of the export, as deleted or replaced"
            losses.append((cause, rows, lost))
        erased = {id: set().union(*(rows for _, rows, lost in losses if id in lost)) for id in ids}
        proven = check_stand_in(data, segment, segment["schema"], erased)
        names = {it["id"]: self.names.get(it["id"], it["name"]) for it in segment["schema"]}
        kept = [id for id in ids if id not in emptied]
        for it in numbered:
            if it["event"] >= self.anchored and set(it["columns"] or ids) & set(kept):
                self.unanchored.add(it["event"])
        for cause, rows, lost in losses:
            counts, gone, sound, vouched = self.causes.setdefault(cause, ([], set(), set(), set()))
            counts.append(len(rows))
            gone.update(names[id] for id in lost)
            sound.update(names[id] for id in kept if id in proven)
            vouched.update(names[id] for id in kept if id not in proven)

    def lines(self) -> tuple[list[str], list[str]]:
        """Returns what is confirmed, and what isn't."""
        confirmed = []
        doubt = "  - that event {} is the table's own: the anchor ends before that erasure"
        unproven = [doubt.format(event) for event in sorted(self.unanchored)]
        for cause, (counts, gone, sound, vouched) in self.causes.items():
            listed = [
                ", ".join(ascii(name) for name in sorted(it)) or "no column"
                for it in (gone, sound - vouched, vouched)
            ]
            rows, segments = count(sum(counts), "row"), count(len(counts), "segment")
            confirmed.append(f"{cause}: {listed[0]} in {rows} of {segments}")
            confirmed.append(f"  proven to be unchanged there: all that is left of {listed[1]}")
            if vouched:
                unproven.append(f"  - {cause}: the other cells of {listed[2]}, in those segments")
        return confirmed, unproven


def check_point(export: Export, ledger: list[Json], anchored: int) -> tuple[list[str], list[str]]:
    """Returns what is confirmed, and what only a writer vouches for."""
    claim, events = parse(export.read("point.json", 256 * MIB)), ledger[:anchored]
    need(is_number(claim["format"], 1, 2), "has a format that this checker doesn't know")
    [(kind, value)] = claim["point"].items()
    export.at = f"point.json, by the anchored events 0 to {len(events) - 1}"
    ancestry, words = resolve(kind, value, events)
    snapshot, (segments, marks) = ancestry[-1]["hash"], rebuild(ancestry)
    hidden = sum(hiding["rows"] for hiding in marks.values())
    rows = sum(segment["rows"] for segment in segments.values()) - hidden
    need(claim["snapshot_id"] == snapshot, f"the point is another snapshot, {snapshot}")
    need(is_number(claim["rows"], rows, rows), f"the point has {rows} rows, not {claim['rows']}")
    total, replaced = len(segments), []
    for it in claim.get("stand_ins", []):
        need(matches(ID, it["file"]["id"]), "a bad stand-in")
        replaced.append((it, segments.pop(f"data/{it['segment']}.parquet")))
    for name, record in {**segments, **marks}.items():
        need(export.file(name).stat().st_size == record["size"], "has changed in size")
        need(export.digest(name) == record["sha256"], "has changed: its SHA-256 is another")
    schemas = [
        event["actions"]["set_schema"] for event in ancestry if "set_schema" in event["actions"]
    ]
    stand_ins = StandIns(export, ledger, anchored, schemas[-1])
    marks_of = {hiding["segment"]: name for name, hiding in marks.items()}
    for it, segment in replaced:
        hiding = marks_of.get(segment["id"])
        positions = read_marks(export.read(hiding, 1024 * MIB)) if hiding else set()
        stand_ins.check(it, segment, positions, ancestry[-1]["event"])
        segments[f"data/{it['file']['id']}.parquet"] = segment
    export.at = "data"
    for name in sorted(export.names("data")):
        need(name in segments or name in marks, f"{name} is not one of the point's segments")
    found = [f"point: {words}", f"snapshot: {snapshot}", f"segments: {total}, rows: {rows}"]
    if hidden:
        found.append(
            f"deletion marks: they hide {hidden} more rows, so read rows.parquet, not data/"
        )
    confirmed, unproven = stand_ins.lines()
    return found + confirmed, unproven


# 4. SHA256SUMS


def check_sums(export: Export, ledger: set[str]) -> None:
    export.at = "_ledger"
    for name in sorted(ledger):
        need(name in export.digests, f"{name} is not an event")
    export.digest("rows.parquet")
    export.digest("check.py")
    for name in ("anchor.tsr", "report.html"):
        if (export.folder / name).exists():
            export.digest(name)
    # Every file of the export has now been hashed, so no path from the list is ever opened.
    unlisted = dict(export.digests)
    for line in read(export.file("SHA256SUMS"), 1024 * MIB).decode().splitlines():
        digest, _, name = line.partition("  ")
        need(name in unlisted, f"a line is repeated, or names no file of the export: {line}")
        need(digest == unlisted.pop(name), f"{name} has changed, or its line has")
    need(not unlisted, f"doesn't list {min(unlisted, default='')}")


def check(export: Export, own_anchor: Any) -> tuple[list[str], list[str]]:
    export.folder = export.folder.resolve()
    need(export.folder.is_dir(), "not a folder")
    ledger = ledger_names(export)
    events = check_chain(export, ledger)
    n, root = check_anchor(export.read("anchor", MIB), events)
    need(n == len(events), f"covers only {n} of the ledger's {len(events)} events")
    whose = "the export's own anchor"
    if own_anchor is not None:
        export.at = whose = "your anchor"
        n, root = check_anchor(read(own_anchor, MIB), events)
    point, unproven = check_point(export, events, n)
    check_sums(export, ledger)
    return [
        f"table: {events[0]['table']}, an unbroken chain of events 0 to {len(events) - 1}",
        f"anchored: through event {n - 1}, by {whose}",
        f"root: {root}",
        *point,
        "files: data/ holds exactly those segments, unchanged but as said, and SHA256SUMS matches",
    ], unproven


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    here = Path(__file__).parent
    parser.add_argument("folder", nargs="?", type=Path, default=here, help="default: this script's")
    parser.add_argument("--anchor", type=Path, metavar="FILE", help="your own, got independently")
    parser.add_argument(
        "--strict", action="store_true", help="fail if anything is only vouched for"
    )
    arguments = parser.parse_args()
    for path in (arguments.folder, arguments.anchor):
        if path is not None and not path.exists():
            parser.error(f"{str(path)!a} doesn't exist")
    export = Export(arguments.folder)
    try:
        confirmed, unproven = check(export, arguments.anchor)
        need(not (arguments.strict and unproven), "something is only vouched for")
    except Exception as error:  # A missing field or a wrong type is a failure like any other.
        cause = f"malformed ({type(error).__name__}: {error})"
        is_clear = isinstance(error, (Failed, Forged, OSError))
        line = f"FAILED: {export.at}: {error if is_clear else cause}"
        # Escaped, so that text from the files can't drive a terminal.
        print(line[:500].encode("unicode_escape").decode(), file=sys.stderr)
        return 3
    print("Confirmed:", *confirmed, sep="\n  ")
    if unproven:
        print("\nNOT PROVEN, and only vouched for by the writer:", *unproven, sep="\n")
    print("\nNot checked:\n" + (NO_ANCHOR if arguments.anchor is None else "") + NOT_CHECKED)
    return 0


if __name__ == "__main__":
    sys.exit(main())
