"""Tables in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import Any

ROWS = 20
COLUMNS = 50
CHARACTERS = 200


def _cell(tag: str, text: str | None) -> str:
    if text is None:
        return f"<{tag}><i>null</i></{tag}>"
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:CHARACTERS])
    return f"<{tag}>{escape(shown)}{'…' * (len(text) > CHARACTERS)}</{tag}>"


def table(caption: str, names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> str:
    """The classes keep MathJax from taking the text between two dollar signs for a formula."""
    lines = [("th", names), *(("td", row) for row in rows)]
    head, *body = (
        f"<tr>{''.join(_cell(tag, text) for text in line[:COLUMNS])}</tr>" for tag, line in lines
    )
    if len(names) > COLUMNS:
        caption += f"; {COLUMNS} of {len(names)} columns"
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
        f"<small>{escape(caption)}</small></div>"
    )


class Records(list[dict[str, Any]]):
    """A list of dicts that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        shown = self[-ROWS:]
        names = [name for name in (self[0] if self else []) if name not in _DETAILS]
        names = [name for name in names if any(row[name] or name == "event" for row in shown)]
        rows = [[_text(name, row[name]) for name in names] for row in shown]
        count = f"the last {ROWS} of {len(self)}" if len(self) > ROWS else f"{len(self)} in all"
        return table(count, names, rows)


_DETAILS = {"hash", "inputs", "keys", "added_segments", "removed_segments", "target_snapshot_id"}


def _text(name: str, value: object) -> str:
    if value is None or value in ([], {}):
        return ""
    return str(value)[:12] if name.endswith("snapshot_id") else str(value)
