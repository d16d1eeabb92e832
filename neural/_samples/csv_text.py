"""Writes cells as a line of CSV that no spreadsheet runs as a formula."""

import csv
import io
import re
from collections.abc import Sequence

_NUMBER = re.compile(r"[-+]?[0-9]+([.,/][0-9]+)?([eE][-+]?[0-9]+)?")


def csv_line(cells: Sequence[str], separator: str = ",") -> str:
    # The writer quotes a carriage return only if its own lines end with one.
    csv.writer(line := io.StringIO(), delimiter=separator).writerow(map(_as_text, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins with one of these, unless a quote comes first."""
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not _NUMBER.fullmatch(cell.strip()) else cell
