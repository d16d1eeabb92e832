"""The tables that a pickle, a checkpoint or a file of circuits holds."""

from collections.abc import Mapping
from typing import Any

from .._tables.store import Facts

# 0.2 stored the rows and their lines alone.
_ADDED_SINCE = {"columns": [], "repeats": [], "counts": [0, 0]}


def restored_facts(contents: Mapping[str, Any]) -> dict[str, Facts]:
    tables = contents.get("facts", {})
    return {name: Facts.from_json(_ADDED_SINCE | plain) for name, plain in tables.items()}
