# A stand-in: what is left of a segment, held to the commitments that the segment's event has.

import base64
import json
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, Optional, Union

from parquet_file import Cursor, Struct, read_footer, read_page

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
