"""A titled list of facts, for a terminal and for a notebook."""

from collections.abc import Sequence
from html import escape


def as_text(title: str, rows: Sequence[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in rows)
    return "\n".join([title, *(f"  {name:{width}}  {text}" for name, text in rows)])


def as_html(title: str, rows: Sequence[tuple[str, str]]) -> str:
    row = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'
    body = "".join(row.format(escape(name), escape(text)) for name, text in rows)
    return f"<p><code>{escape(title)}</code></p><table>{body}</table>"
