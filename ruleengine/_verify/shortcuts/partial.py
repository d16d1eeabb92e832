"""Runs a ground program on many worlds at once, in which some classes may still be open."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._ground.program import GroundProgram
from .maps import OPEN, Table


def as_bits(flags: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def as_flags(bits: int, count: int) -> NDArray[np.bool_]:
    packed = np.frombuffer(bits.to_bytes((count + 7) // 8, "little"), np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little").view(np.bool_)


class Truths:
    """For each literal an integer, with a bit for each world in which it may hold, and above those
    a bit for each in which it must. So one `&` or `|` serves all the worlds."""

    def __init__(self, atom_count: int, world_count: int) -> None:
        self.world_count, self.every = world_count, (1 << world_count) - 1
        # A negation is `~atom`, which counts from the list's end.
        self.bits = [0] * (2 * atom_count)

    def may(self, literal: int) -> int:
        return self.bits[literal] & self.every

    def must(self, literal: int) -> int:
        return self.bits[literal] >> self.world_count

    def negate(self, atom: int) -> None:
        may, must = self.every ^ self.must(atom), self.every ^ self.may(atom)
        self.bits[~atom] = may | must << self.world_count


class PartialRunner:
    """Finds the truths of a ground program's answers and evidence."""

    def __init__(self, ground: GroundProgram) -> None:
        self.ground, self.goals = ground, [*ground.answers.values(), ground.evidence]
        self.groups = ground.needed(self.goals)
        self.atom_count = sum(map(len, self.groups))

    @cached_property
    def _negated(self) -> set[int]:
        bodies: Iterable[Iterable[int]] = (
            body for group in self.groups for atom in group for body in self.ground.bodies[atom]
        )
        return {~literal for literal in set(self.goals).union(*bodies) if literal < 0}

    def run(self, worlds: Table) -> Truths:
        """`worlds` is `[variables, worlds]`."""
        ground, negated = self.ground, self._negated
        truths = Truths(len(ground.rows), worlds.shape[1])
        bits, count = truths.bits, truths.world_count
        always = truths.every | truths.every << count
        unknown = [as_bits(classes == OPEN) for classes in worlds]
        for group in self.groups:
            if (atom := group[0]) in ground.certain:
                bits[atom] = always
            elif atom in ground.leaves:
                variable, value = ground.leaves[atom]
                sure = as_bits(worlds[variable] == value)
                bits[atom] = sure | unknown[variable] | sure << count
            else:
                while self._derive(group, bits, always) and len(group) > 1:
                    pass
            for atom in group:
                if atom in negated:
                    truths.negate(atom)
        return truths

    def _derive(self, atoms: list[int], bits: list[int], always: int) -> bool:
        """Apply these atoms' rules once, and tell whether that added anything."""
        has_grown = False
        for atom in atoms:
            derived = 0
            for body in self.ground.bodies[atom]:
                holds = always
                for literal in body:
                    holds &= bits[literal]
                derived |= holds
            has_grown |= derived != bits[atom]
            bits[atom] = derived
        return has_grown
