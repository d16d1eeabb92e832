"""The nodes of a fuzzy circuit. Written for both Python and Numba.

A score is a slot, and `slot ^ 1` holds one minus it, so nothing is ever subtracted. Leaves and
nodes therefore come in pairs, which `Semiring.FUZZY` relies on.
"""

from .circuit import ONE, ZERO
from .class_sets import NO_VARIABLE, Pattern, Tests, class_range, one_class
from .sketching import UNSET, Nodes

Edges = list[tuple[int, int, int]]
# Past this many classes, leaves for "all but X" would take too much room, so they share parts.
_WIDE = 256


def every(edges: Edges, scores: list[int]) -> int:
    """Return the product of independent scores, as a shallow tree. This empties the list."""
    count = 0
    for score in scores:
        if score == ZERO:
            scores.clear()
            return ZERO
        scores[count] = score
        count += score != ONE
    slot = edges[-1][0] + 1
    while count > 1:
        for pair in range(count // 2):
            one, other = scores[2 * pair], scores[2 * pair + 1]
            edges.append((slot, one, other))
            edges.append((slot + 1, one, other ^ 1))
            edges.append((slot + 1, one ^ 1, ONE))
            scores[pair], slot = slot, slot + 2
        if count % 2:
            scores[count // 2] = scores[count - 1]
        count = (count + 1) // 2
    product = scores[0] if count else ONE
    scores.clear()
    return product


def mix(edges: Edges, cases: list[tuple[int, int]]) -> int:
    """Add up the scores of cases, each after the slot that weighs it."""
    slot = edges[-1][0] + 1
    for side in range(2):
        for weight, score in cases:
            if weight != ZERO and score ^ side != ZERO:
                edges.append((slot + side, weight, score ^ side))
        if edges[-1][0] < slot + side:
            edges.append((slot + side, ZERO, ZERO))
    return slot


def score_of(tests: Tests, nodes: Nodes, test: int) -> int:
    slots, pattern = tests.slots, tests.patterns[test >> 1]
    if slots[test >> 1] == UNSET:
        if pattern[1] != NO_VARIABLE and pattern[2] <= _WIDE:
            slots[test >> 1] = _leaves(nodes.runs, tests.cuts, pattern)
        else:
            slots[test >> 1] = _in_parts(tests, nodes, pattern)
    return slots[test >> 1] ^ (test & 1)


def _leaves(runs: list[tuple[int, int, int, int]], cuts: list[int], pattern: Pattern) -> int:
    leaf, (_, variable, _, start, end) = runs[-1][0] + 1, pattern
    for side in range(2):
        for place in range(start - side, end, 2):
            low, high = class_range(cuts, pattern, place)
            runs.append((leaf + side, variable, low, high))
    return ~leaf


def _in_parts(tests: Tests, nodes: Nodes, pattern: Pattern) -> int:
    """Add up a partition's classes, or the aligned ranges of a wide variable."""
    subject, variable, _, start, end = pattern
    cases = [(ZERO, ZERO)]
    for side in range(2):
        for place in range(start - side, end, 2):
            low, high = class_range(tests.cuts, pattern, place)
            while low < high:
                size = 1
                if variable == NO_VARIABLE:
                    own = one_class(tests, subject, low)
                    weight = tests.slots[own >> 1] ^ (own & 1)
                else:
                    while low % (2 * size) == 0 and low + 2 * size <= high:
                        size *= 2
                    weight = _aligned_leaf(tests, nodes, variable, low, size)
                cases.append((weight, ONE ^ side))
                low += size
    return mix(nodes.edges, cases)


def _aligned_leaf(tests: Tests, nodes: Nodes, variable: int, low: int, size: int) -> int:
    """Nothing reads the other leaf of its pair. Its key is negative, unlike a pattern's."""
    key = ~((variable << 32) + 2 * low + size)
    if key not in tests.known:
        leaf = nodes.runs[-1][0] + 1
        nodes.runs.append((leaf, variable, low, low + size))
        nodes.runs.append((leaf + 1, variable, low, low + 1))
        tests.known[key] = ~leaf
    return tests.known[key]
