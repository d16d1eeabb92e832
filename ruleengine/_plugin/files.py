"""Reading typed tables, writing files atomically, and migrating what was stored."""

from .. import _migrations as migrations
from .._facts import columns
from .._facts.grid import Grid
from .._facts.tables import Table, header_key
from .._files import remove_partial_files, replacing, require_writable, write_text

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
