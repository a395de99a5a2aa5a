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
