"""Searches smooth circuits for a permutation of some inputs' classes that changes no root."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

from .._circuit.circuit import FIRST_LEAF, ZERO
from .._inference.exact import Exact


class _Diagram:
    """A smooth circuit as a table: for each node, its variable and the child for each class."""

    def __init__(self, inference: Exact, names: Sequence[str]) -> None:
        self.circuit = inference.circuit
        runs = [inference.variables[name] for name in names]
        self.relabelled = {variable for run in runs for variable in range(run.start, run.stop)}
        self.branches = cache(self._branches)

    def _branches(self, slot: int) -> tuple[bool, list[int]]:
        circuit, node = self.circuit, slot - self.circuit.first_node
        edges = slice(*circuit.edge_starts[node : node + 2])
        leaves = (circuit.left[edges] - FIRST_LEAF).tolist()
        variable = circuit.leaf_variable[leaves[0]]
        first, stop = circuit.column_starts[variable : variable + 2].tolist()
        children = [ZERO] * (stop - first)
        for leaf, child in zip(leaves, circuit.right[edges].tolist(), strict=True):
            for column in circuit.leaf_columns[
                slice(*circuit.leaf_starts[leaf : leaf + 2])
            ].tolist():
                children[column - first] = child
        return variable in self.relabelled, children

    def allows(self, order: Sequence[int]) -> bool:
        """Tell whether the roots can stay the same if the first classes become `order`.

        Equal functions are one node, so a symmetry must take each node to exactly one other.
        """
        image = {slot: slot for slot in [0, 1, *self.circuit.roots.tolist()]}
        pending = [slot for slot in image if slot >= self.circuit.first_node]
        while pending:
            slot = pending.pop()
            (moves, children), (_, others) = self.branches(slot), self.branches(image[slot])
            for child, other in zip(
                children, [others[new] for new in order] if moves else others, strict=False
            ):
                if child not in image and other != ZERO:
                    image[child] = other
                    pending.append(child)
                elif image.get(child) != other:
                    return False
        return True


def relabelling(
    prepared: Sequence[Exact],
    names: Sequence[str],
    width: int,
    check_time: Callable[[], object],
) -> list[int] | None:
    """Return what each class can become, preferring a swap of two; None if only itself."""
    diagrams = [_Diagram(inference, names) for inference in prepared]
    if (
        not any(root for inference in prepared for root in inference.circuit.roots[1:])
        and prepared[0].question.goals.output
    ):
        return None

    def allowed(order: list[int]) -> bool:
        check_time()
        return all(diagram.allows(order) for diagram in diagrams)

    same = list(range(width))
    for one, other in combinations(same, 2):
        swapped = same.copy()
        swapped[one], swapped[other] = other, one
        if allowed(swapped):
            return swapped
    pending: list[list[int]] = [[]]
    while pending:
        order = pending.pop()
        if len(order) == width and order != same:
            return order
        longer = ([*order, new] for new in reversed(same) if new not in order)
        pending += [each for each in longer if each == same[: len(each)] or allowed(each)]
    return None
