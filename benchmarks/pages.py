"""Writes a table into the docs, below the comment that names it."""

import re
from pathlib import Path

from ruleengine._files import write_text

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"]


def markdown(table: list[list[str]]) -> str:
    header, *rows = table
    is_text = [not any(row[n][:1].isdigit() for row in rows) or not n for n in range(len(header))]
    lines = [header, ["---" if text else "--:" for text in is_text], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def fill(name: str, table: list[list[str]]) -> None:
    """Replace any table that is there, and leave one blank line on each side of the new one."""
    place = re.compile(rf"^<!-- {re.escape(name)} -->\s*(^\|.*(\n|\Z))*\s*", re.MULTILINE)
    pages = {page: page.read_text(encoding="utf-8") for page in PAGES}
    marked = {page: text for page, text in pages.items() if place.search(text)}
    if not marked:
        raise ValueError(f"no page has the comment <!-- {name} -->")
    for page, text in marked.items():
        filled = place.sub(lambda _: f"<!-- {name} -->\n\n{markdown(table)}\n", text)
        write_text(page, filled.rstrip("\n") + "\n")
