"""Reads a column of numbers, whose cells together settle what a point or a comma means."""

import re
from collections.abc import Iterable
from fractions import Fraction

from .._limits import MAX_DIGITS
from .._values import Number, exact
from .grid import Grid

_WHOLE = r"(?:0|[1-9][0-9]{0,400})"
_DECIMAL = re.compile(
    rf"(?P<whole>{_WHOLE}|(?=\.))(?:(?P<point>[.,])(?P<rest>[0-9]{{1,400}}))?"
    r"(?:[eE](?P<exponent>[+-]?[0-9]{1,3}))?"
)
_GROUPED = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<mark>[., \u00a0\u202f'’])(?:(?<=,)[0-9]{2},){0,9}[0-9]{3}"
    r"(?:(?P=mark)[0-9]{3}){0,99})(?:(?!(?P=mark))(?P<point>[.,])(?P<rest>[0-9]{1,400}))?"
)
_PLAIN_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,30})\.([0-9]{1,2}|[0-9]{4,30})")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_ADDRESS = re.compile(r"(?:(?:1[0-9]{2}|2[0-4][0-9]|25[0-5]|[0-9]{1,2})(?:\.|$)){4}")
_CURRENCY = r"(?:[A-Z]{0,2}\$|[£¥€₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"
_DRESSED = re.compile(
    rf"(?P<sign>[+-]?)\s*(?P<before>{_CURRENCY})?\s*(?P<inner>[+(-]?)0*(?P<digits>[0-9.].*?)\.?"
    rf"\s*(?P<after>{_CURRENCY}|%)?(?P<end>[)-]?)"
)
_ACCOUNTING_ZERO = re.compile(rf"{_CURRENCY}\s*-|-\s*{_CURRENCY}")
_DURATION = re.compile(  # as pandas and Python write one
    r"(?P<days>-?[0-9]{1,9}) days?(?:,? \+?(?P<hours>[0-9]{1,2}):(?P<minutes>[0-5][0-9])"
    r":(?P<seconds>[0-5][0-9](?:\.[0-9]{1,9})?))?"
)
_LAST_MARK = re.compile(r"\D*([0-9.,]*([.,])[0-9]+)[^\d%]*")
_GROUPS_BY_COMMA = {"$", "US$", "£", "¥", "₹", "USD", "GBP", "JPY", "CNY", "INR"}
# The minus signs of typeset text, and the full-width digits and marks of East Asian keyboards.
_TYPESET = {0x2212: "-", 0x2013: "-"} | {ord(each) + 0xFEE0: each for each in "0123456789-+.,%"}


class MisfitError(Exception):
    """A cell is not of the column's type. With a `doubt`, it is, but can be read in two ways."""

    def __init__(self, cell: str, doubt: str = "") -> None:
        self.cell, self.doubt = cell, doubt


def read_numbers(
    cells: Iterable[str], grid: Grid, is_declared: bool, habit: str = "", is_fixed: bool = False
) -> dict[str, Number]:
    """Return the number of each cell, or raise `MisfitError`.

    `habit` is a known decimal mark. Unless it `is_fixed`, the cells may show another.
    """
    reader, numbers = NumberReader(is_declared), {}
    for cell in cells:
        number = grid.native[cell] if cell in grid.native else reader.read(cell)
        if not isinstance(number, int | Fraction):
            raise MisfitError(cell)
        numbers[cell] = number
        if is_fixed and habit and (reader.points - {habit} or habit in reader.groups):
            raise MisfitError(cell, f"`{cell}` does not have `{habit}` as its decimal mark")
    if not is_declared and "," in reader.points and "." in reader.points | grid.decimal_marks:
        raise MisfitError(next(cell for cell in numbers if not cell.isdigit()))  # `1,4` is a list
    if len(reader.currencies) > 1:
        first, second, *_ = reader.currencies.values()
        raise MisfitError(second, f"`{second}` and `{first}` are in different currencies")
    for mark, doubtful in reader.doubtful.items():
        is_for_thousands = reader.parts_thousands(mark, grid, habit)
        if is_for_thousands is None:
            cell = doubtful[0]
            whole, decimal = cell.replace(mark, ""), re.sub(r"[.,]([0-9]+)", r".\g<1>0", cell)
            raise MisfitError(cell, f"`{cell}` may mean {whole} or {decimal}; write one of those")
        if is_for_thousands:
            numbers |= {cell: exact(numbers[cell] * 1000) for cell in doubtful}
    return numbers


def number_habit(values: Iterable[tuple[str, object]]) -> str:
    """Return the decimal mark of a column that has been read, if a cell shows it."""
    for cell, value in values:
        if not cell.isdigit() and (found := _LAST_MARK.fullmatch(cell)):
            whole, mark = int(re.sub("[.,]", "", found[1])), found[2]
            if whole:
                return ".,".replace(mark, "") if value in (whole, -whole) else mark
    return ""


class NumberReader:
    """Unless `is_declared`, only what is plainly a number is one, so `007` and `$5` are not."""

    def __init__(self, is_declared: bool) -> None:
        self.is_declared = is_declared
        self.points: set[str] = set()  # the marks that some cell has before its decimals
        self.groups: set[str] = set()  # and between its thousands
        self.doubtful: dict[str, list[str]] = {}  # by mark: cells such as 1,234, read as decimals
        self.currencies: dict[str, str] = {}  # the first cell with each

    def read(self, cell: str) -> Number | None:
        if len(cell) > MAX_DIGITS:
            return None
        if cell.isascii() and cell.isdigit() and cell[0] != "0":
            return int(cell)
        if found := _PLAIN_DECIMAL.fullmatch(cell):
            self.points.add(".")
            return exact(Fraction(int(cell.replace(".", "")), 10 ** len(found[1])))
        text = cell if cell.isascii() else cell.translate(_TYPESET)
        if " day" in text:
            return self._days(text)
        if self.is_declared:
            return self._dressed(text, cell)
        number = None if _ADDRESS.fullmatch(text) else self._unsigned(text.removeprefix("-"), cell)
        return -number if number and text[0] == "-" else number

    def _days(self, text: str) -> Number | None:
        """Without a clock, `30 days` may as well be a name."""
        found = _DURATION.fullmatch(text)
        if not found or not (found["hours"] or self.is_declared):
            return None
        days, hours, minutes, seconds = map(Fraction, found.groups("0"))
        return exact(days + ((hours * 60 + minutes) * 60 + seconds) / (24 * 60 * 60))

    def _dressed(self, text: str, cell: str) -> Number | None:
        """Read a number with a sign, leading zeros, a currency, `%` or brackets for a loss."""
        if _ACCOUNTING_ZERO.fullmatch(text):
            return 0
        if text.startswith("(") and text.endswith(")"):
            text = f"-{text[1:-1]}"
        if not (found := _DRESSED.fullmatch(text)):
            return None
        signs = found["sign"] + found["inner"] + found["end"]
        number = self._unsigned(found["digits"], cell) if signs in ("", "+", "-", "()") else None
        if number is None:
            return None
        if found["after"] == "%":
            number = exact(Fraction(number, 100))
        elif currency := found["before"] or found["after"]:
            self.currencies.setdefault(currency, cell)
        return -number if signs in ("-", "()") else number

    def _unsigned(self, text: str, cell: str) -> Number | None:
        if found := _DECIMAL.fullmatch(text):
            whole, exponent = found["whole"], int(found["exponent"] or 0)
        elif found := _GROUPED.fullmatch(text):
            whole, exponent = re.sub("[^0-9]", "", found["whole"]), 0
            self.groups.add(found["mark"])
        else:
            return None
        if _EITHER_WAY.fullmatch(text):
            self.doubtful.setdefault(found["point"], []).append(cell)
        elif found["point"]:
            self.points.add(found["point"])
        rest = found["rest"] or ""
        digits, exponent = int(whole + rest), exponent - len(rest)
        try:
            return exact(
                digits * 10**exponent if exponent >= 0 else Fraction(digits, 10**-exponent)
            )
        except OverflowError:
            return None

    def parts_thousands(self, mark: str, grid: Grid, habit: str) -> bool | None:
        """Say what the mark does in a cell such as 1,234, or None if nothing shows it."""
        if mark in self.groups:
            return None if mark in self.points else True
        if self.points:
            if mark not in self.points and self.is_declared:
                return True
            return False if self.points == {mark} else None
        if habit:
            return mark != habit
        if not _GROUPS_BY_COMMA.isdisjoint(self.currencies):
            return mark == ","
        elsewhere = grid.decimal_marks
        # Between commas, a cell such as `1,2` may as well be a list.
        if elsewhere == {","} and grid.separator != "," and (mark == "," or self.is_declared):
            return mark == "."
        if mark == ",":
            # Those who part cells by commas write a decimal point.
            is_implied = grid.separator == "," and not elsewhere and not self.currencies
            return True if self.is_declared and (elsewhere == {"."} or is_implied) else None
        # Those who write semicolons between cells, or prices in euros, often part thousands so.
        is_continental = grid.separator == ";" or bool(self.currencies)
        return None if "," in elsewhere or (is_continental and not elsewhere) else False
