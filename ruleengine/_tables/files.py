"""Reads the bytes of a table's file, within the limits on its size."""

import gzip
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

from .._diagnostics import Error
from .._limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS

_PART_BYTES = 1 << 22
# A packed file may always swell to this size, and beyond it to this many times its own.
_FREE_BYTES, _MAX_SWELLING = 250_000_000, 50


class TableError(Error):
    """`code` is that of the diagnostic."""

    def __init__(self, message: str, code: str = "bad-table") -> None:
        super().__init__(message)
        self.code = code


def unreadable(path: Path, error: Exception) -> TableError:
    return TableError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")


def library(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        advice = "install it" if module == "pandas" else "install the `tables` extra"
        raise TableError(f"reading {path} needs `{module}`; {advice}") from None


def refuse_many_rows(name: object, count: int) -> None:
    if count > MAX_TABLE_ROWS:
        raise TableError(f"{name} passes the limit of {MAX_TABLE_ROWS:,} rows", "too-large")


def refuse_many_bytes(path: Path, unpacked: int, own_size: int) -> None:
    if unpacked > MAX_TABLE_BYTES:
        raise TableError(f"{path} passes the limit of {MAX_TABLE_BYTES:,} bytes", "too-large")
    if own_size and unpacked > max(_FREE_BYTES, _MAX_SWELLING * own_size):
        limit = f"{_FREE_BYTES:,} bytes and {_MAX_SWELLING} times its size"
        raise TableError(f"{path} unpacks to more than {limit}; give a plain CSV file", "too-large")


def read_utf8(path: Path) -> bytes:
    """Return the bytes of a UTF-8 file, unpacked if it is gzipped."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    parts, size, lines = list[bytes](), 0, 0
    try:
        own_size = path.stat().st_size
        refuse_many_bytes(path, own_size, own_size)
        with opener(path, "rb") as file:
            while part := file.read(_PART_BYTES):
                if not parts and part.startswith(b"SQLite format 3\0"):
                    example = 'sqlite3.connect(path).execute("select ...")'
                    advice = f"in Python, pass a cursor in `facts=`, such as `{example}`"
                    raise TableError(f"{path} is a SQLite database; {advice}")
                parts.append(part)
                size, lines = size + len(part), lines + part.count(b"\n")
                refuse_many_rows(path, lines - 1)
                refuse_many_bytes(path, size, own_size)
        data = b"".join(parts)
        data.decode("utf-8")
    except UnicodeDecodeError:
        raise TableError(f"{path} is not UTF-8; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path, error) from None
    return data
