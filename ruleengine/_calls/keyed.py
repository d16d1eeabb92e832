"""`Keyed`, the reading of its keys, and the padding of the values that go with them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.program import Index, Input
from .._diagnostics import Error
from .._tables.files import TableError
from .._tables.headings import Heading
from .._tables.python_rows import listed_rows, python_columns
from .._values import Missing, Row, show, show_some, to_python
from .arrays import NUMPY, Arrays
from .batch import Array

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


def _check_column(where: str, index: Row | Index | None, column: Sequence[Any]) -> None:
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


def padded(kit: Arrays, declared: Input, values: Any, counts: list[int]) -> Array:
    """Return `[batch, n, ...]`, for samples with so many keys."""
    name, most, ending = declared.name, max(counts, default=0), kit.class_axis(declared)
    if not isinstance(values, list | tuple):
        if declared.is_real:
            values = kit.values(declared, values)
        if not hasattr(values, "shape"):
            expected = "expected a tensor, or a list with a tensor for each sample"
            raise Error(f"`{name}`: {expected} in `Keyed`, got {type(values).__name__}")
        shape = tuple(values.shape)
        if len(shape) < 2 or (shape[0], *shape[2:]) != (len(counts), *ending) or shape[1] < most:
            wanted = ", ".join(map(str, [len(counts), "n", *ending]))
            expected = f"expected the shape [{wanted}] for these keys, with n at least {most}"
            raise Error(f"`{name}`: {expected}, got {list(shape)}")
        return values if declared.is_real else kit.values(declared, values)
    if len(values) != len(counts):
        raise Error(f"`{name}` has keys for {len(counts)} samples, but logits for {len(values)}")
    rows = [kit.values(declared, own if declared.is_real else kit.stacked(own)) for own in values]
    for sample, (row, count) in enumerate(zip(rows, counts, strict=True)):
        if tuple(row.shape) != (count, *ending) and (count or 0 not in row.shape[:1]):
            expected = f"expected the shape {[count, *ending]} for the keys of sample {sample}"
            raise Error(f"`{name}`: {expected}, got {list(row.shape)}")
    if declared.is_real:
        return kit.distributions(declared, list(compress(values, counts)), counts)
    filled = [row for row in rows if len(row)] or [row.reshape(0, *ending) for row in rows]
    if not filled:
        return kit.values(declared, kit.of(np.zeros((0, 0, *ending), np.float32)))
    if not declared.is_number:
        return kit.taken(filled, key_places(counts))
    # Each number keeps the decimal that it means in its own precision.
    if len({row.dtype for row in filled}) > 1:
        filled = [row.astype(str).astype(float) for row in filled]
    return NUMPY.taken(filled, key_places(counts))


def key_places(counts: Sequence[int]) -> NDArray[np.int64]:
    """Return `[batch, n]`: each key's place among all the samples'. Padding takes the first."""
    sizes = np.array(counts, np.int64)[:, None]
    within = np.arange(max(counts, default=0))
    return np.where(within < sizes, sizes.cumsum(0) - sizes + within, 0)


def scored(
    kit: Arrays, declared: Input, scorer: Any, keys: list[Keys], others: Iterable[Array]
) -> Array:
    """Ask a scorer about all the samples' keys at once, and pad its logits."""
    name, ending = declared.name, kit.class_axis(declared)
    samples = [sample for sample, own in enumerate(keys) for _ in own]
    counts = list(map(len, keys))
    if not samples and declared.is_real:
        return kit.distributions(declared, [], counts)
    if not samples:
        return kit.no_logits((len(keys), 0, *ending), others)
    try:
        logits = scorer(samples, [to_python(key) for own in keys for key in own])
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # it came from within the scorer
            raise
        raise Error(f"`{name}`: expected a scorer that takes `(samples, keys)`; {error}") from None
    if isinstance(logits, Mapping) and name in logits:  # from an `Adapter`
        logits = logits[name]
    if declared.is_real:
        if (shape := kit.values(declared, logits).shape) != (len(samples),):
            expected = f"expected a distribution of batch shape [{len(samples)}] from the scorer"
            raise Error(f"`{name}`: {expected}, one for each key, got {list(shape)}")
        return kit.distributions(declared, [logits], counts)
    logits = kit.logits(declared, logits)
    if logits.shape == (len(samples), 1) and not ending:
        logits = logits[:, 0]
    if logits.shape != (len(samples), *ending):
        expected = f"expected logits of shape {[len(samples), *ending]} from the scorer"
        raise Error(f"`{name}`: {expected}, one for each key, got {list(logits.shape)}")
    return kit.taken([logits], key_places(counts))
