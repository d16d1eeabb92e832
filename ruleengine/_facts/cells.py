"""Turns the cells of one column into numbers and names."""

import re
import unicodedata
from fractions import Fraction

from .._values import Value, exact

_WHOLE = r"(?:0|[1-9][0-9]{0,400})"
_EXPONENT = r"(?:[eE][+-]?[0-9]{1,2})?"
_PLAIN = re.compile(rf"-?(?:{_WHOLE}(?:\.[0-9]{{1,400}})?|\.[0-9]{{1,400}}){_EXPONENT}")
_WITH_COMMA = re.compile(rf"-?{_WHOLE},[0-9]{{1,400}}{_EXPONENT}")
_EITHER_WAY = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(
    r"(?P<whole>-?[1-9][0-9]{0,2}(?P<mark>[., \u00a0\u202f'])[0-9]{3}(?:(?P=mark)[0-9]{3}){0,99})"
    r"(?:(?!(?P=mark))(?P<point>[.,])(?P<rest>[0-9]{1,400}))?"
)
# The minus sign of typeset text, and the full-width digits and marks of East Asian keyboards.
_TYPESET = {0x2212: "-"} | {ord(each) + 0xFEE0: each for each in "0123456789-.,"}


class Column(dict[str, Value]):
    """Maps a cell to its value. A cell is a number if it is written as one, so `007` is a name."""

    def __init__(self) -> None:
        self.points: set[str] = set()  # the decimal marks that some cell has for certain
        self.doubtful: dict[str, str] = {}  # by mark: a cell such as 1,234

    def __missing__(self, cell: str) -> Value:
        plain = cell if cell.isascii() else cell.translate(_TYPESET)
        value = self._number(plain, cell) if plain[:1] in "-.0123456789" else None
        if value is None:
            value = cell if cell.isascii() else unicodedata.normalize("NFC", cell)
        self[cell] = value
        return value

    def _number(self, cell: str, as_written: str) -> Value | None:
        mark = "," if _WITH_COMMA.fullmatch(cell) else "." if _PLAIN.fullmatch(cell) else None
        if mark is None:
            if not (grouped := _GROUPED.fullmatch(cell)):
                return None
            self.points.update(grouped["point"] or "")
            return exact(
                Fraction(f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['rest'] or 0}")
            )
        if _EITHER_WAY.fullmatch(cell):
            self.doubtful.setdefault(mark, as_written)
        elif mark in cell:
            self.points.add(mark)
        return int(cell) if cell.isdigit() else exact(Fraction(cell.replace(",", ".")))

    def ambiguity(self) -> tuple[str, str] | None:
        """Return a cell whose mark may as well separate thousands, and what to say of it."""
        for mark, cell in self.doubtful.items():
            if self.points - {mark} or (mark == "," and not self.points):
                whole, decimal = cell.replace(mark, ""), f"{cell.replace(mark, '.')}0"
                return cell, f"`{cell}` may mean {whole} or {decimal}; write one of those"
        return None
