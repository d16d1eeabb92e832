"""Writes what the `learned` tables have learnt as rules."""

from collections.abc import Iterable

from .._core.program import Input
from .._source import Source
from .._syntax.formatter import formatted
from .._values import Row, show_atom


def learned_text(atoms: Iterable[tuple[Input, Row, float]], threshold: float) -> str:
    """Return the atoms that are at least this probable, each with its probability in a comment."""
    lines: dict[str, list[str]] = {}
    spare = {}
    for declared, row, chance in atoms:
        atom = spare[declared.name] = show_atom(declared.name, row)
        own = lines.setdefault(declared.name, [])
        if chance >= threshold:
            own.append(f"{atom}.  % {chance:.3f}")
    # A table with no atom left must still be defined.
    tables = [own or [f"{spare[name]} :- fail."] for name, own in lines.items()]
    return formatted(Source("", "\n\n".join(map("\n".join, tables))))
