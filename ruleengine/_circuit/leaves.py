"""Turns the compiler's sets of classes into leaves, in parts where that makes them far smaller.

The compiler gives a set as disjoint cubes. A cube is the classes whose binary codes have some bits
fixed. As one leaf each, the sets "all classes but X" would take room quadratic in the classes, but
they share nearly all their cubes.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from .._ground.arrays import ints
from .circuit import Circuit, Sketch, assemble

Cube = tuple[int, int]  # a mask of the fixed bits, and their values
_SMALL_LEAF = 64
_COLUMNS_PER_EDGE = 2  # what an edge costs


class ClassSet(NamedTuple):
    variable: int
    cubes: Sequence[Cube]


def with_leaves(
    sets: Sequence[ClassSet], nodes: Sketch, widths: Sequence[int], smooth: bool
) -> Circuit:
    """`nodes` has no leaves of its own: the left side of each edge is `~n`, for the nth set."""
    if max(widths, default=0) > _SMALL_LEAF:
        sets, nodes = _in_parts(sets, nodes, widths)
    starts = [0, *accumulate(widths)]
    columns = [
        sorted(starts[variable] + k for cube in cubes for k in _members(cube, widths[variable]))
        for variable, cubes in sets
    ]
    # A set may have as many ranges as classes, so its columns go in afterwards.
    runs = ints([(leaf, each.variable, 0, 0) for leaf, each in enumerate(sets)]).reshape(-1, 4)
    return assemble(nodes._replace(runs=runs), ints(starts), smooth)._replace(
        leaf_starts=ints([0, *accumulate(map(len, columns))]),
        leaf_columns=ints(list(chain.from_iterable(columns))),
    )


def _in_parts(
    sets: Sequence[ClassSet], nodes: Sketch, widths: Sequence[int]
) -> tuple[list[ClassSet], Sketch]:
    """Give an edge with a large set one copy for each of that set's cubes."""
    numbers: dict[ClassSet, int] = {}
    used = ~nodes.left
    uses = np.bincount(used, minlength=len(sets)).tolist()
    parts = []
    for (variable, cubes), count in zip(sets, uses, strict=True):
        codes = 1 << _bits(widths[variable])
        size = min(widths[variable], sum(codes >> mask.bit_count() for mask, _ in cubes))
        pieces = [tuple(cubes)]
        if size > max(_SMALL_LEAF, _COLUMNS_PER_EDGE * count * len(cubes)):
            pieces = [(cube,) for cube in cubes if cube[1] < widths[variable]]
        parts.append([~numbers.setdefault(ClassSet(variable, p), len(numbers)) for p in pieces])
    copies = ints(list(map(len, parts)))[used]
    ends = np.cumsum([0, *copies])[np.cumsum([0, *nodes.edge_counts])]
    return list(numbers), nodes._replace(
        edge_counts=ints(np.diff(ends)),
        left=ints([leaf for number in used.tolist() for leaf in parts[number]]),
        right=nodes.right.repeat(copies),
    )


def _bits(width: int) -> int:
    return max(1, (width - 1).bit_length())


def _members(cube: Cube, width: int) -> list[int]:
    mask, value = cube
    codes = [value]
    for bit in (1 << place for place in range(_bits(width))):
        if not mask & bit:
            codes += [code | bit for code in codes]
    return [code for code in codes if code < width]
