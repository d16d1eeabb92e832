"""The few small sizes at which a program is tried when no sample gives any."""

from collections.abc import Mapping
from itertools import product

from .program import Program, atoms_of
from .sizes import shape_at

_LARGEST_ALONE, _LARGEST_TOGETHER, _LARGEST_INDEX = 5, 3, 64


def small_shapes(
    program: Program, asked_sizes: Mapping[str, tuple[int, ...]]
) -> list[tuple[tuple[str, tuple[int, ...]], ...]]:
    """Return the sizes to try, smallest first. A `reasoned` input gets none unless asked."""
    inputs = {n: i for n, i in program.inputs.items() if i.kind != "reasoned" or n in asked_sizes}
    inputs = {name: declared for name, declared in inputs.items() if not declared.awaits_data}
    free = [name for name, i in inputs.items() if None in i.axes and name not in asked_sizes]
    asked = max((max(sizes) for sizes in asked_sizes.values()), default=None)
    if asked is not None:
        # Other inputs are most often as long as the one asked for, give or take one.
        ranges = [range(max(asked - 1, 0), asked + 2)] * len(free)
    else:
        ranges = [range(_least_size(program, n), largest_size(program, n) + 1) for n in free]
    combinations = list(product(*ranges)) if len(free) <= 3 else list(zip(*ranges, strict=True))
    stated = (dict(zip(free, zip(sizes), strict=True)) for sizes in sorted(combinations, key=sum))
    return [
        tuple((n, shape_at(i, asked_sizes.get(n) or sizes.get(n, ()))) for n, i in inputs.items())
        for sizes in stated
    ]


def largest_size(program: Program, name: str) -> int:
    """Return the last size to try. One axis alone may be longer than several together."""
    inputs = (i for i in program.inputs.values() if i.kind != "reasoned" and not i.key_types)
    is_alone = sum(declared.axes.count(None) for declared in inputs) == 1
    return _least_size(program, name) + (_LARGEST_ALONE if is_alone else _LARGEST_TOGETHER) - 1


def _least_size(program: Program, name: str) -> int:
    """Return a first size from which the trials reach every constant index in the rules."""
    declared = program.inputs[name]
    indices = [
        index
        for rule in (*program.rules, *(own for claim in program.claims for own in claim.rules))
        for atom, _ in atoms_of(rule.body)
        if atom.predicate == declared.predicate
        for index, members in zip(atom.args, declared.axes, strict=False)
        if members is None and isinstance(index, int) and index < _LARGEST_INDEX
    ]
    return max(1, max(indices, default=0) - 1)
