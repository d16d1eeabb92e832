"""Reading typed tables, writing files atomically, and migrating what was stored."""

from .. import _migrations as migrations
from .._files import remove_partial_files, replacing, require_writable, write_text
from .._tables import columns
from .._tables.grid import Grid
from .._tables.tables import Table, header_key

__all__ = [
    "Grid",
    "Table",
    "columns",
    "header_key",
    "migrations",
    "remove_partial_files",
    "replacing",
    "require_writable",
    "write_text",
]
