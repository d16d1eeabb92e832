"""Reads the sheets of a workbook, with the library of the `tables` extra."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .._diagnostics import did_you_mean
from .cells import as_text, cell_of
from .files import TableError, library, refuse_many_bytes, unreadable
from .grid import Cells, Grid

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MOST_CELLS = 100_000_000
_WIDEST_GAP = 50  # what stands beyond more empty columns is no part of a table
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]{1,3})\d+"[^>/]*>')
_WHOLE_CELL = re.compile(_FILLED_CELL.pattern + rb".*?</(?:\w+:)?c>", re.DOTALL)
_LONG_NUMBER = re.compile(rb'(<c r="\w+")(?: s="\d+"| t="n")*><v>(-?\d{16,})</v>')
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
Merge = tuple[tuple[int, int], tuple[int, int]]  # the row and column of two opposite corners


def sheet_grids(path: Path, sheet: str | None) -> list[Grid]:
    """Return the sheet of that name, or else every visible sheet with something in it."""
    calamine = library("python_calamine", path)
    try:
        parts = _parts(path)
        with calamine.load_workbook(_mended(parts) or path) as book:
            visible = calamine.SheetVisibleEnum.Visible
            names = [each.name for each in book.sheets_metadata if each.visible == visible]
            if sheet is not None and sheet not in book.sheet_names:
                advice = did_you_mean(sheet, names, f"it has {', '.join(names)}")
                raise TableError(f"{path} has no sheet `{sheet}`{advice}")
            ods = parts.get("content.xml")
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=not ods)
                for name in ([sheet] if sheet else names)
            ]
        filled = [each for each in sheets if each.start is not None]
        return [
            _grid(
                each,
                str(path) if len(filled) == 1 and not sheet else f"{path}#{each.name}",
                list(_merges_in_ods(ods, each.name)) if ods else each.merged_cell_ranges,
            )
            for each in filled
        ] or [Grid(str(path))]
    except (OSError, zipfile.BadZipFile, ElementTree.ParseError, calamine.CalamineError) as error:
        raise unreadable(path, error) from None


def _parts(path: Path) -> dict[str, bytes]:
    size = path.stat().st_size
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        refuse_many_bytes(path, sum(part.file_size for part in archive.infolist()), size)
        return {name: archive.read(name) for name in archive.namelist()}


def _mended(parts: dict[str, bytes]) -> io.BytesIO | None:
    """The library fills the whole rectangle around a sheet's cells, and rounds long numbers."""
    sheets = {name: xml for name, xml in parts.items() if re.match(r"xl/worksheets/.*xml$", name)}
    mended = {
        name: _LONG_NUMBER.sub(rb'\1 t="str"><v>\2</v>', _without_far_cells(xml))
        for name, xml in sheets.items()
    }
    if mended == sheets:
        return None
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in (parts | mended).items():
            archive.writestr(name, data)
    packed.seek(0)
    return packed


def _without_far_cells(xml: bytes) -> bytes:
    numbers = {
        letters: sum(26**n * (letter - ord("@")) for n, letter in enumerate(reversed(letters)))
        for letters in set(_FILLED_CELL.findall(xml))
    }
    for last, following in pairwise(sorted(numbers.values())):
        if following - last > _WIDEST_GAP + 1:
            far = {letters for letters, number in numbers.items() if number > last}
            return _WHOLE_CELL.sub(lambda cell: b"" if cell[1] in far else cell[0], xml)  # noqa: B023
    return xml


def _merges_in_ods(xml: bytes, sheet: str) -> Iterator[Merge]:
    """The library reports those of every other format."""
    tables = ElementTree.fromstring(xml).iter(f"{_ODS}table") if b"-spanned=" in xml else ()
    for table in (each for each in tables if each.get(f"{_ODS}name") == sheet):
        top = 0
        for row in table.iter(f"{_ODS}table-row"):
            left = 0
            for cell in row:
                height, width = _number(cell, "rows-spanned"), _number(cell, "columns-spanned")
                if height * width > 1:
                    yield (top, left), (top + height - 1, left + width - 1)
                left += _number(cell, "columns-repeated")
            top += _number(row, "rows-repeated")


def _number(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_ODS}number-{attribute}", 1))


def _grid(sheet: Any, name: str, merges: list[Merge]) -> Grid:
    if sheet.height * sheet.width > _MOST_CELLS:
        cause = f"{name} spans more than {_MOST_CELLS:,} cells"
        raise TableError(f"{cause}; clear those that lie far from the table", "too-large")
    grid = Grid(name)
    spelt = lru_cache(None, typed=True)(lambda item: as_text(cell_of(_as_shown(item)), grid.native))
    rows = [list(map(spelt, row)) if row.count("") < len(row) else [] for row in sheet.to_python()]
    _fill_merged(rows, merges, *sheet.start)
    grid.rows = [*[()] * sheet.start[0], *rows]
    return grid


def _as_shown(item: Any) -> Any:
    """A spreadsheet shows 15 digits, and what a formula leaves in decimals beyond them is noise."""
    if type(item) is not float:
        return item
    return int(item) if item.is_integer() and abs(item) <= 2**53 else float(f"{item:.15g}")


def _fill_merged(rows: list[Cells], merges: list[Merge], top: int, left: int) -> None:
    """A merged cell stands in each of its rows and columns that holds something else.

    So one that is only tall or wide, as a title is, stays one cell.
    """
    if not merges:
        return
    counts = [sum(map(bool, row)) for row in rows]
    used = {place for row in rows for place, cell in enumerate(row) if cell}
    for (first_row, first_column), (last_row, last_column) in merges:
        row, place = first_row - top, first_column - left
        if not (0 <= row < len(rows) and 0 <= place < len(rows[row]) and rows[row][place]):
            continue
        places = used.intersection(range(place, last_column - left + 1))
        for number in range(row, min(last_row - top + 1, len(rows))):
            for own in places if counts[number] > (number == row) else ():
                rows[number][own] = rows[row][place]
