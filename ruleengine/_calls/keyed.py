"""`Keyed`, and the reading of its keys."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._core.program import Index, Input
from .._diagnostics import Error
from .._tables.columns import Heading
from .._tables.files import TableError
from .._tables.python_rows import listed_rows, python_columns
from .._values import Missing, Row, show, show_some, to_python

Keys = tuple[Row, ...]


@dataclass(frozen=True, eq=False)
class Keyed:
    """The value of an input with an `any` index: each sample's keys, and logits for them.

    Attributes:
        keys: A list of tuples for each sample. With one index, a value may stand for its tuple.
        logits: `[batch, n, classes]`, padded to at least the most keys, or a list with a tensor
            `[keys, classes]` for each sample. An input without classes has no last axis, and a
            `given` one takes class indices, booleans or numbers. A scorer may stand here too, and
            is then asked about all the keys.
    """

    __module__ = "ruleengine.neural"

    keys: Sequence[Any]
    logits: Any


def read_keys(declared: Input, samples: Any) -> list[Keys]:
    name, count = declared.name, len(declared.key_types)
    expected = f"`{name}`: expected the keys as a list of {count}-tuples for each sample"
    if not _is_listing(samples):
        raise Error(f"{expected}, got {samples!r:.80}")
    headings, found = [Heading(position=n) for n in range(count)], []
    for sample, stated in enumerate(samples):
        if not _is_listing(stated):
            raise Error(f"{expected}, got {stated!r:.80} for sample {sample}")
        rows = listed_rows(stated, name)
        try:
            columns = python_columns(rows, name, f"<keys {name}>", headings)
        except TableError as error:
            is_unwrapped = count == 1 and any(len(row) > 1 for row in rows)
            advice = "; wrap a key that is itself a tuple, as in `(key,)`" if is_unwrapped else ""
            raise Error(f"{error}, in sample {sample}{advice}") from None
        for index, column in zip(declared.key_types, columns, strict=True):
            _check_column(f"`{name}`, sample {sample}", index, column)
        found.append(keys := tuple(zip(*columns, strict=True)))
        if len(set(keys)) < len(keys):
            again = next(key for key, count in Counter(keys).items() if count > 1)
            advice = "give it one row of logits, or add an `int` index that tells the two apart"
            raise Error(f"`{name}`: sample {sample} has the key {to_python(again)} twice; {advice}")
    return found


def _is_listing(items: object) -> bool:
    """A set will not do, since keys are matched to logits by their order."""
    return isinstance(items, list | tuple | range) or bool(getattr(items, "ndim", 0))


def _check_column(where: str, index: Row | Index | None, column: list[Any]) -> None:
    if Missing in map(type, column):
        raise Error(f"{where}: expected a value at every index of a key, got None or NaN")
    if isinstance(index, Index):
        return
    if index is None:
        wrong = [value for value in column if type(value) is not int or value < 0]
    else:
        wrong = list(set(column).difference(index))
    if wrong:
        wanted = "a whole number from 0 up" if index is None else f"one of {show_some(index)}"
        raise Error(f"{where}: expected {wanted} at that index of a key, got `{show(wrong[0])}`")
