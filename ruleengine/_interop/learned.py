"""Writes what the `learned` tables have learnt as rules."""

from collections.abc import Iterable

from .._core.program import Input
from .._lower.expressions import FUNCTION_NAMES
from .._source import Source
from .._syntax.formatter import formatted
from .._values import Row, Term, Value, show, show_atom


def learned_text(atoms: Iterable[tuple[Input, Row, float]], threshold: float) -> str:
    """Return the atoms that are at least this probable, each with its probability in a comment."""
    lines: dict[str, list[str]] = {}
    spare = {}
    for declared, row, chance in atoms:
        atom = spare[declared.name] = _as_written(declared.name, row)
        own = lines.setdefault(declared.name, [])
        if chance >= threshold:
            own.append(f"{atom}.  % {chance:.3f}")
    # A table with no atom left must still be defined.
    tables = [own or [f"{spare[name]} :- fail."] for name, own in lines.items()]
    return formatted(Source("", "\n\n".join(map("\n".join, tables))))


def _as_written(predicate: str, row: Row) -> str:
    return show_atom(predicate, ()) + (f"({','.join(map(_quoted, row))})" if row else "")


def _quoted(value: Value) -> str:
    """A term with a function's name would be computed when it is read."""
    if isinstance(value, tuple):
        return f"[{','.join(map(_quoted, value))}]"
    if not isinstance(value, Term):
        return show(value)
    written = _as_written(value.name, value.arguments)
    is_function = value.name in FUNCTION_NAMES
    return written.replace(value.name, f"'{value.name}'", 1) if is_function else written
