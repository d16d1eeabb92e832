"""Scores a fuzzy circuit with cycles, which each sample unrolls in its own way."""

import numpy as np

from .._circuit.circuit import FIRST_LEAF, Circuit
from .._circuit.cycles import Cycles, Template, unrolled
from .._ground.arrays import Ints
from . import builders  # noqa: F401 (it lets kernels call `unrolled`)
from .jit import kernel
from .pairs import in_pairs
from .scalar import KernelArrays, log_weights_of


@kernel
def each_unrolled(
    cycles: Cycles, template: Template, leaves: Circuit, batch: KernelArrays, want: int
) -> None:
    """`leaves` has the template's. The batch's roots are numbers."""
    for row in range(len(batch.roots)):
        weights = log_weights_of(leaves.column_starts, batch.logits, batch.allowed, row)
        _, _, counts, left, right, roots = unrolled(cycles, template, weights, batch.roots[row])
        starts = np.zeros(len(counts) + 1, np.int32)
        for node, count in enumerate(counts):
            starts[node + 1] = starts[node] + count
        for slots in (left, right, roots):
            _as_in_a_circuit(slots, template.leaf_count)
        # The kernel needs only that a node comes after those that it reads, and no levels.
        a, b, c, d, levels, _, _, _, _, is_smooth, is_cyclic = leaves
        circuit = Circuit(a, b, c, d, levels, starts, left, right, roots, is_smooth, is_cyclic)
        alone = KernelArrays(
            batch.logits[row : row + 1],
            batch.allowed[row : row + 1],
            roots.reshape(1, len(roots)),
            batch.seeds[row : row + 1],
            batch.log_values[row : row + 1],
            batch.derivatives[row : row + 1],
            batch.pending[row : row + 1],
        )
        in_pairs(circuit, alone, want)


@kernel
def _as_in_a_circuit(slots: Ints, leaf_count: int) -> None:
    for place, slot in enumerate(slots):
        slots[place] = FIRST_LEAF + ~slot if slot < 0 else slot + leaf_count * (slot >= FIRST_LEAF)
