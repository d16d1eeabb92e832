"""Lets one kernel call reach many circuits, each through a single address.

Passing a circuit as an argument costs microseconds, and a batch may have one for each sample.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from .._circuit.circuit import FIRST_LEAF, Circuit
from .._ground.arrays import Ints
from .jit import Flags, kernel
from .scalar import cone, cone_scratch

Addresses = NDArray[np.int64]
_COLUMNS, _EDGES, _ARRAYS = 9, 10, 11  # they follow the circuit's own nine arrays


class Placed:
    """An acyclic circuit, and where its columns stand in a batch's logits; None if those are all.

    Its address is valid for as long as this object is kept.
    """

    def __init__(self, circuit: Circuit, edges: Ints, columns: Ints | None = None) -> None:
        """`edges` holds the count under each root, or -1 until a kernel has counted them."""
        self.circuit, self.edges, self.columns = circuit, edges, columns
        stated: list[Any] = [*circuit[:_COLUMNS], [] if columns is None else columns, edges]
        self._arrays = [np.ascontiguousarray(array, np.int32) for array in stated]
        entries = [x for array in self._arrays for x in (array.ctypes.data, len(array))]
        self._directory = np.array([*entries, columns is None], np.int64)
        self.address = self._directory.ctypes.data

    @classmethod
    def alone(cls, circuit: Circuit) -> "Placed":
        return cls(circuit, np.full(len(circuit.roots), -1, np.int32))

    def among(self, columns: Ints) -> "Placed":
        return Placed(self.circuit, self.edges, columns)


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.int64), generate


@kernel
def _directory(address: int) -> Addresses:
    entries: Addresses = numba.carray(_pointer(address), 2 * _ARRAYS + 1, np.int64)
    return entries


@kernel
def _arrays(address: int) -> list[Ints]:
    entries = _directory(address)
    return [
        numba.carray(_pointer(entries[2 * n]), entries[2 * n + 1], np.int32) for n in range(_ARRAYS)
    ]


@kernel
def opened(address: int) -> tuple[Circuit, Ints, Ints]:
    """Return the circuit, marked smooth, its columns, and the count of edges under each root."""
    a = _arrays(address)
    # Numba would compile every kernel a second time for flags that are literals.
    is_smooth, is_cyclic = address != 0, address == 0
    circuit = Circuit(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], is_smooth, is_cyclic)
    return circuit, a[_COLUMNS], a[_EDGES]


@kernel
def has_all_columns(address: int) -> bool:
    return bool(_directory(address)[2 * _ARRAYS] != 0)


@kernel
def take_samples_like(addresses: Addresses, first: int, is_taken: Flags) -> Ints:
    """List the samples from this one on that share its circuit. One address serves them all."""
    rows, count = np.empty(len(is_taken) - first, np.int32), 0
    for sample in range(first, len(is_taken)):
        if len(addresses) == 1 or addresses[sample] == addresses[first]:
            rows[count], is_taken[sample] = sample, True
            count += 1
    return rows[:count]


@kernel
def edges_under(circuit: Circuit, known: Ints, number: int) -> int:
    """Count the edges under a root, and remember that in `known`."""
    if number < 0:
        return 0
    if known[number] < 0:
        first, edges = FIRST_LEAF + len(circuit.leaf_variable), 0
        seen, order = cone_scratch(circuit)
        for slot in order[: cone(circuit, circuit.roots[number : number + 1], seen, order)]:
            edges += circuit.edge_starts[slot - first + 1] - circuit.edge_starts[slot - first]
        known[number] = edges
    return int(known[number])


@kernel
def edges_under_all(addresses: Addresses, numbers: Ints) -> int:
    """Count the edges under each sample's one root, in all."""
    is_taken, total = np.zeros(len(numbers), np.bool_), 0
    for first in range(len(numbers)):
        if not is_taken[first]:
            circuit, _, known = opened(addresses[first])
            for sample in take_samples_like(addresses, first, is_taken):
                total += edges_under(circuit, known, np.int64(numbers[sample]))  # type: ignore[arg-type]
    return total
