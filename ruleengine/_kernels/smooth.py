"""The kernel behind exact inference: every sample in its own smooth circuit, in one call.

It takes logits of either precision as they are, and computes in double precision.
"""

import math
from typing import Any

import numpy as np

from .._circuit.circuit import ZERO, Circuit
from .._ground.arrays import Floats, Ints
from .jit import Flags, kernel
from .lanes import in_lanes
from .placed import Addresses, edges_under, has_all_columns, opened, take_samples_like
from .scalar import VALUES, KernelArrays, in_linear_space
from .simd import LANES

# Costs, in units of one edge for one sample alone.
EDGE_IN_LANES, _COLUMN_ALONE, _COLUMN_IN_LANES = 2.5, 4, 20
# Unscaled products underflow at about this depth, and then need the slower log space.
_DEEP, _EDGE_IN_LOGS = 200, 6
_FEW_EDGES = 1_000


@kernel
def evaluate(
    addresses: Addresses,
    logits: Floats,
    allowed: Flags,
    numbers: Ints,
    seeds: Floats,
    values: Floats,
    derivatives: Floats,
    want: int,
) -> bool:
    """Return False if some sample needs log space. Its first value is then NaN.

    `allowed` and `seeds` have no rows when everything is allowed, and every seed is 1.
    """
    if has_all_columns(addresses[0]):
        return _in_one(addresses[0], logits, allowed, numbers, seeds, values, derivatives, want)
    is_taken, is_precise = np.zeros(len(logits), np.bool_), True
    derivatives[:] = 0.0
    for first in range(len(logits)):
        if is_taken[first]:
            continue
        rows, columns = take_samples_like(addresses, first, is_taken), opened(addresses[first])[1]
        roots = np.arange(numbers.shape[1]).astype(np.int32)
        own_values = np.empty((len(rows), len(roots)), values.dtype)
        own_derivatives = np.empty((len(rows) if want != VALUES else 0, len(columns)), values.dtype)
        is_precise &= _in_one(
            addresses[first],
            gathered(logits, rows, columns),
            gathered(allowed, rows, columns),
            gathered(numbers, rows, roots),
            gathered(seeds, rows, roots),
            own_values,
            own_derivatives,
            want,
        )
        _scatter(own_values, values, rows, roots)
        _scatter(own_derivatives, derivatives, rows, columns)
    return is_precise


@kernel
def gathered(matrix: Any, rows: Ints, columns: Ints) -> Any:
    part = np.empty((len(rows) if len(matrix) else 0, len(columns)), matrix.dtype)
    for row in range(len(part)):
        for column in range(len(columns)):
            part[row, column] = matrix[np.uint32(rows[row]), np.uint32(columns[column])]
    return part


@kernel
def _scatter(part: Floats, matrix: Floats, rows: Ints, columns: Ints) -> None:
    for row in range(len(part)):
        for column in range(len(columns)):
            matrix[np.uint32(rows[row]), np.uint32(columns[column])] = part[row, column]


@kernel
def _in_one(
    address: int,
    logits: Floats,
    allowed: Flags,
    numbers: Ints,
    seeds: Floats,
    values: Floats,
    derivatives: Floats,
    want: int,
) -> bool:
    circuit, _, known = opened(address)
    size, roots = len(numbers), np.empty(numbers.shape, np.int32)
    for sample in range(size):
        for place, number in enumerate(numbers[sample]):
            roots[sample, place] = circuit.roots[number] if number >= 0 else ZERO
    if not len(seeds):
        seeds = np.empty(numbers.shape)
        seeds[:] = 1.0
    batch = KernelArrays(
        logits, allowed, roots, seeds, values, derivatives, np.empty(size, np.bool_)
    )
    if _suits_lanes(circuit, known, numbers):
        in_lanes(circuit, batch, want)
    else:
        in_linear_space(circuit, batch, want)
    is_precise = True
    for sample in range(size):
        if batch.pending[sample]:
            values[sample, 0], is_precise = math.nan, False
    return is_precise


@kernel
def _suits_lanes(circuit: Circuit, known: Ints, numbers: Ints) -> bool:
    """Lanes visit what any sample needs; one sample at a time visits just its own part."""
    size, columns = len(numbers), circuit.column_starts[-1]
    each, together = size * len(circuit.left), len(circuit.left)
    if numbers.shape[1] == 1 and size > 1 and together > _FEW_EDGES:
        each, distinct, is_seen = 0, 0, np.zeros(len(known) + 1, np.bool_)
        for number in numbers[:, 0]:
            edges = edges_under(circuit, known, np.int64(number))  # type: ignore[arg-type]
            each += edges
            distinct += 0 if is_seen[number] else edges
            is_seen[number] = True
        together = min(together, distinct)
    if len(circuit.level_starts) > _DEEP:
        each *= _EDGE_IN_LOGS
    lanes = (together * EDGE_IN_LANES + columns * _COLUMN_IN_LANES) * -(-size // LANES)
    return bool(lanes < each + size * columns * _COLUMN_ALONE)
