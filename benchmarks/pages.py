"""Writes a table into the docs, below the comment that names it."""

import re
from pathlib import Path

from ruleengine._files import write_text

DOCS = Path(__file__).parents[1] / "docs"


def markdown(table: list[list[str]]) -> str:
    header, *rows = table
    is_text = [not any(row[n][:1].isdigit() for row in rows) or not n for n in range(len(header))]
    lines = [header, ["---" if text else "--:" for text in is_text], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def fill(name: str, table: list[list[str]]) -> None:
    place = re.compile(rf"(?<=<!-- {name} -->\n\n)(\|.*\n)*")
    for page in DOCS.glob("*.md"):
        if place.search(text := page.read_text(encoding="utf-8")):
            write_text(page, place.sub(lambda _: markdown(table), text))
