"""Maps the atoms of inputs and choices to their variable and class, many of them in arrays."""

from collections.abc import Iterator, Mapping, MutableMapping
from itertools import chain

import numpy as np

from .._tables.vectors import Integers

Leaf = tuple[int, int]
LeafArrays = tuple[Integers, Integers, Integers]  # atoms, variables and classes


class LeafTable(MutableMapping[int, Leaf]):
    """The `blocks` move into `listed` when a leaf is first looked up."""

    def __init__(self) -> None:
        self.listed: dict[int, Leaf] = {}
        self.blocks: list[LeafArrays] = []

    def merged(self) -> dict[int, Leaf]:
        for atoms, variables, values in self.blocks:
            leaves = zip(variables.tolist(), values.tolist(), strict=True)
            self.listed.update(zip(atoms.tolist(), leaves, strict=True))
        self.blocks = []
        return self.listed

    def __contains__(self, atom: object) -> bool:
        return atom in (self.merged() if self.blocks else self.listed)

    def __getitem__(self, atom: int) -> Leaf:
        return (self.merged() if self.blocks else self.listed)[atom]

    def __setitem__(self, atom: int, leaf: Leaf) -> None:
        self.listed[atom] = leaf

    def __delitem__(self, atom: int) -> None:
        del self.merged()[atom]

    def __iter__(self) -> Iterator[int]:
        return iter(self.merged())

    def __len__(self) -> int:
        return len(self.merged())

    def __repr__(self) -> str:
        return repr(self.merged())

    def __copy__(self) -> dict[int, Leaf]:
        return self.merged().copy()

    def simplest(self) -> Mapping[int, Leaf]:
        """A plain dict is quicker to read, and quick to fill from a few leaves."""
        return self.merged() if sum(len(block[0]) for block in self.blocks) < 300 else self


def leaf_arrays(leaves: Mapping[int, Leaf]) -> list[LeafArrays]:
    listed, blocks = (leaves.listed, leaves.blocks) if type(leaves) is LeafTable else (leaves, [])
    pairs = np.fromiter(chain.from_iterable(listed.values()), np.int64, 2 * len(listed))
    return [(np.fromiter(listed, np.intp, len(listed)), pairs[::2], pairs[1::2]), *blocks]
