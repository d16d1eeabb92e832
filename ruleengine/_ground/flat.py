"""Lays a ground program's rule instances and leaves out as flat arrays."""

import weakref
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.program import Rule
from .atoms import GroundBody, Instances, Listed, Recorded
from .leaves import leaf_arrays
from .program import GroundProgram

Ints = NDArray[np.int32]
_shared_starts: dict[int, Ints] = {}  # by the identity of the widths


def flattened(ground: GroundProgram) -> tuple[Ints, ...]:
    """Return the fields of a `RuleTable`."""
    count = ground.atom_count
    variable, value = np.full(count, -1, np.int32), np.zeros(count, np.int32)
    if isinstance(ground.atoms, Recorded):
        value[:] = ground.atoms.certain.array()[:count]
    else:
        value[list(ground.certain)] = 1
    *table, _ = sorted_instances(ground.atoms, value)
    for atoms, variables, values in leaf_arrays(ground.leaves):
        variable[atoms], value[atoms] = variables, values
    return *table, variable, value


def sorted_instances(
    atoms: Recorded | Listed, is_certain: NDArray[Any], with_rules: bool = False
) -> tuple[Ints, Ints, Ints, Any]:
    """Return, of the uncertain atoms, where each one's instances start, where each instance's
    literals start, those literals, and if asked each instance's rule."""
    blocks = list(_blocks(atoms))
    _, *columns = zip(*blocks, strict=True)
    heads, lengths, literals = (np.concatenate(each, dtype=np.int32) for each in columns)
    # Sorting plain integers is much quicker than `argsort`.
    kept = np.flatnonzero(is_certain.take(heads) == 0)
    kept |= heads.take(kept).astype(np.int64) << 32
    kept.sort()
    kept &= 0xFFFFFFFF
    literal_starts, places = ranges(starts_of(lengths).take(kept), lengths.take(kept))
    rule_starts, rules = starts_of(np.bincount(heads.take(kept), minlength=atoms.count)), None
    if with_rules:
        each = (np.broadcast_to(np.fromiter(x.rules, object), len(x.heads)) for x in blocks)
        rules = np.concatenate(list(each)).take(kept)
    return rule_starts, literal_starts, literals.take(places), rules


def column_starts_of(ground: GroundProgram) -> Ints:
    """Questions of one shape share their widths, of which there may be millions, and so these."""
    widths = ground.widths
    if not isinstance(widths, array) or ground.choices:
        return starts_of(np.asarray(widths, np.int32))
    if (starts := _shared_starts.get(id(widths))) is None:
        starts = _shared_starts[id(widths)] = starts_of(np.asarray(widths, np.int32))
        weakref.finalize(widths, _shared_starts.pop, id(widths))
    return starts


def starts_of(sizes: NDArray[np.integer[Any]]) -> Ints:
    starts = np.zeros(len(sizes) + 1, np.int32)
    sizes.cumsum(dtype=np.int32, out=starts[1:])
    return starts


def ranges(firsts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Lay ranges of numbers end to end. Return where each starts, and the numbers."""
    starts = starts_of(sizes)
    return starts, (firsts - starts[:-1]).repeat(sizes) + np.arange(starts[-1], dtype=np.int32)


def _blocks(atoms: Recorded | Listed) -> Iterator[Instances]:
    """Yield the instances, each atom's in the order of its bodies."""
    if isinstance(atoms, Listed):
        open_atoms = (atom for atom in range(atoms.count) if atom not in atoms.certain)
        yield _block([(atom, body, None) for atom in open_atoms for body in atoms.bodies[atom]])
        return
    done = 0
    for place, block in atoms.blocks:
        if place > done:
            yield _block(atoms.singles[done:place])
        yield block
        done = place
    yield _block(atoms.singles[done:])


def _block(instances: Sequence[tuple[int, GroundBody, Rule | None]]) -> Instances:
    heads, bodies, rules = zip(*instances, strict=True) if instances else ((), (), ())
    lengths = np.fromiter(map(len, bodies), np.int32, len(bodies))
    literals = np.fromiter(chain.from_iterable(bodies), np.int32)
    return Instances(rules, np.array(heads, np.int32), lengths, literals)
