"""Writes the rows of queries as CSV that is safe to open in a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Context
from fractions import Fraction

from .._calls.rows import Answers
from .._ground.spelling import show_in_decimals
from .._values import Missing, Value


def csv_text(found: Sequence[Answers], quantity: str) -> str:
    """Several queries share one table, in which the first column tells them apart."""
    variables = list(dict.fromkeys(name for answers in found for name in answers.variables))
    has_several = len(found) > 1
    lines = [_line(["query", *variables, quantity] if has_several else [*variables, quantity])]
    for answers in found:
        first = [_as_text(answers.asked)] if has_several else []
        for row, number in answers.rows:
            cells = dict(zip(answers.variables, map(_cell, row), strict=True))
            own = [cells.get(name, "") for name in variables]
            lines.append(_line([*first, *own, f"{number:.12g}"]))
    return "".join(lines)


def _line(cells: Iterable[str]) -> str:
    # The writer quotes a carriage return only if its own lines end with one.
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: Value) -> str:
    if isinstance(value, Missing):
        return ""
    if isinstance(value, Fraction) and "/" in show_in_decimals(value):
        # One cell such as 1/3 would make its whole column text. A float holds no more digits.
        return f"{Context(prec=17).divide(value.numerator, value.denominator):f}"
    return _as_text(value) if isinstance(value, str) else show_in_decimals(value)


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    start = unicodedata.normalize("NFKC", text.lstrip()[:1])
    is_risky = start in ("=", "+", "-", "@") or text.startswith(("\t", "\r"))
    return f"'{text}" if is_risky else text
