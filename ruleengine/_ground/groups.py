"""Folds the certain elements of an aggregate into one result for each group, on arrays."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from .._core.operations import lack_spelling
from .._values import exact, kind_of
from .calculator import ROOM, UnsuitedError, ratios_of
from .codes import Codes, Column, largest
from .keys import Places

NO_RESULT = np.iinfo(np.int64).min  # no value has this code


def folded(codes: Codes, function: str, groups: Places, amounts: Column, count: int) -> Column:
    """Return the code of each group's result. `groups` has the number of each element's group."""
    sizes = np.bincount(groups, minlength=count)
    if function == "count":
        return sizes
    if function in ("min", "max"):
        results = _extremes(codes, function, groups, amounts, count)
    else:
        results = _totals(codes, groups, amounts, np.maximum(sizes, 1), function == "avg")
    return results if function == "sum" else np.where(sizes > 0, results, NO_RESULT)


def _extremes(codes: Codes, function: str, groups: Places, amounts: Column, count: int) -> Column:
    if numbers := ratios_of(amounts):
        ranks = numbers.tops
    else:
        ranked = codes.ranked(amounts)
        _require_one_kind(ranked.values, ("number", "date", "name"))
        if lack_spelling(ranked.values):
            raise UnsuitedError  # only the sample's own names have an order
        ranks = ranked.codes.astype(np.int64)
    ranks = ranks if function == "min" else -ranks
    least, results = np.full(count, ROOM), np.zeros(count, np.int64)
    np.minimum.at(least, groups, ranks)
    winners = np.flatnonzero(ranks == least.take(groups))
    results[groups.take(winners)] = amounts.take(winners)
    return results


def _totals(codes: Codes, groups: Places, amounts: Column, sizes: Column, is_mean: bool) -> Column:
    numbers, most = ratios_of(amounts), largest(sizes)
    if numbers and max(largest(numbers.tops), largest(numbers.bottoms)) * most < ROOM:
        tops = np.zeros(len(sizes), np.int64)
        np.add.at(tops, groups, numbers.tops)
        return codes.of_ratios(tops, numbers.bottoms * sizes if is_mean else numbers.bottoms)
    values, totals = codes.decode(amounts), [0] * len(sizes)
    _require_one_kind(values, ("number",))
    for group, value in zip(groups.tolist(), values, strict=True):
        totals[group] += value
    results = map(Fraction, totals, sizes.tolist()) if is_mean else totals
    return codes.encode(list(map(exact, results)))


def _require_one_kind(values: Sequence[object], allowed: Sequence[str]) -> None:
    kinds = set(map(kind_of, values))
    if len(kinds) > 1 or not kinds.issubset(allowed):
        raise UnsuitedError
