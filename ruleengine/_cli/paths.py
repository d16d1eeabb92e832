"""Expands the paths that a command was given into rule files."""

import os
from pathlib import Path

from .._diagnostics import Error
from .._rules.program import Program
from .._syntax.imports import files_in, find_source
from .main import UsageError


def rule_files(targets: list[str]) -> list[str]:
    """Return files and bundled names as they are, and each folder's `.rules` files."""
    found: list[str] = []
    for target in targets:
        inside = files_in(Path(target)) if os.path.isdir(target) else []
        found += map(str, inside) if inside else [existing(target)]
    return list(dict.fromkeys(found))


def existing(target: str) -> str:
    try:
        find_source(target)
    except Error as error:
        raise UsageError(str(error)) from None
    return target


def other_than_sources(out: Path, program: Program) -> Path:
    if any(source.path == out.resolve() for source in program.parsed.imports):
        raise UsageError(f"--out {out} would overwrite the rules; choose another name")
    return out
