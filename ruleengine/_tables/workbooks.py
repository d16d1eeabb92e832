"""Reads workbooks and Parquet files, with the libraries of the `tables` extra."""

import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

from .._diagnostics import did_you_mean
from .files import TableError, refuse_many_bytes, refuse_many_rows, unreadable
from .frames import as_text
from .grid import Grid

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_ENDINGS = (".parquet", ".pq")


def _library(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise TableError(f"reading {path} needs `{module}`; install the `tables` extra") from None


def sheet_grids(path: Path, sheet: str | None) -> list[Grid]:
    """Return the sheet of that name, or else every visible sheet with something in it."""
    calamine = _library("python_calamine", path)
    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                refuse_many_bytes(path, sum(part.file_size for part in archive.infolist()), size)
        with calamine.CalamineWorkbook.from_path(path) as book:
            visible = calamine.SheetVisibleEnum.Visible
            names = [each.name for each in book.sheets_metadata if each.visible == visible]
            if sheet is not None and sheet not in book.sheet_names:
                advice = did_you_mean(sheet, names, f"it has {', '.join(names)}")
                raise TableError(f"{path} has no sheet `{sheet}`{advice}")
            sheets = [book.get_sheet_by_name(name) for name in ([sheet] if sheet else names)]
            filled = [each for each in sheets if each.start is not None]
            is_alone = len(filled) == 1 and not sheet
            grids = [
                _grid(each, str(path) if is_alone else f"{path}#{each.name}") for each in filled
            ]
    except (OSError, zipfile.BadZipFile, calamine.CalamineError) as error:
        raise unreadable(path, error) from None
    return grids or [Grid(str(path))]


def _grid(sheet: Any, name: str) -> Grid:
    grid = Grid(name)
    # A spreadsheet shows 15 digits, and what a formula leaves beyond them is noise.
    filled = [
        as_text((float(f"{x:.15g}") if type(x) is float else x for x in row), grid.native)
        for row in sheet.to_python()
    ]
    grid.rows = [*[()] * sheet.start[0], *filled]
    return grid


def parquet_frame(path: Path) -> Any:
    parquet, arrow = _library("pyarrow.parquet", path), _library("pyarrow", path)
    try:
        with path.open("rb") as file:
            reader = parquet.ParquetFile(file)
            refuse_many_rows(path, reader.metadata.num_rows)
            # pandas stores a frame's row numbers under this name.
            names = [n for n in reader.schema_arrow.names if n.startswith("__index_level_")]
            return reader.read().drop_columns(names)
    except (OSError, arrow.ArrowException) as error:
        raise unreadable(path, error) from None
