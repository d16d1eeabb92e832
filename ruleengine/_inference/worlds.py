"""Tests worlds, and finds the most probable one, under each of some roots."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._circuit.circuit import ZERO, SmoothCircuit
from .._circuit.exact import TooLargeError, compile_smooth
from .._circuit.walk import best_world
from .._diagnostics import RulesError
from .._ground.arrays import Floats, Ints, RuleArrays, feedback_of, ints
from .._ground.program import FALSE, GroundProgram
from .._limits import Limits
from .solver import Solver

if TYPE_CHECKING:
    from .._kernels.words import WordProgram

NO_CLASS = -100
_SMALL_CIRCUIT_NODES = 100_000


class Worlds(ABC):
    """A world has a class for each variable. Under a root it also meets the evidence.

    Kernels are imported only where they are called, so that queries start without Numba.
    """

    @abstractmethod
    def hold(self, worlds: Ints, numbers: Ints) -> NDArray[np.bool_]:
        """Test worlds `[draws, samples, variables]` against each sample's root."""

    @abstractmethod
    def best(self, log_weights: Floats, numbers: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        """Return each sample's most probable world, or NO_CLASS, and whether it has one."""


class CircuitWorlds(Worlds):
    def __init__(self, circuit: SmoothCircuit) -> None:
        self.circuit, self.slots = circuit, np.append(circuit.roots, np.int32(ZERO))

    def hold(self, worlds: Ints, numbers: Ints) -> NDArray[np.bool_]:
        from .._kernels.worlds import accepted

        return accepted(self.circuit, self.slots[numbers], worlds)

    def best(self, log_weights: Floats, numbers: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        roots = self.slots[numbers]
        if len(roots) == 1:
            found = best_world(self.circuit, log_weights[0], int(roots[0]))
            return _stacked([found], len(self.circuit.column_starts) - 1)
        from .._kernels.evaluator import ALL_ALLOWED
        from .._kernels.placed import Placed
        from .._kernels.worlds import best_classes

        placed, starts = Placed.alone(self.circuit), self.circuit.column_starts
        addresses = np.array([placed.address])
        worlds = best_classes(addresses, log_weights, ALL_ALLOWED, ints(numbers), starts)
        return worlds, (worlds >= 0).all(1) & (roots != ZERO)


class RuleWorlds(Worlds):
    """Needs no circuit: it runs the rules, and searches with a solver unless a circuit is small."""

    def __init__(
        self, ground: GroundProgram, rules: RuleArrays, literals: Ints, limits: Limits
    ) -> None:
        self.ground, self.rules, self.literals = ground, rules, np.append(literals, np.int32(FALSE))
        self.column_starts = ints(np.cumsum([0, *ground.widths]))
        self.limits, self.solver = limits, Solver(ground, limits)

    @cached_property
    def _in_a_circuit(self) -> CircuitWorlds | None:
        """The solver can take minutes over cycles or sums that compile in a moment."""
        roots = self.ground.with_evidence(self.literals[:-1].tolist())
        limits = replace(self.limits, nodes=min(self.limits.nodes, _SMALL_CIRCUIT_NODES))
        try:
            return CircuitWorlds(compile_smooth(*roots, limits))
        except (RulesError, TooLargeError):
            return None

    @cached_property
    def program(self) -> "WordProgram":
        from .._kernels.words import WordProgram

        read = np.unique(self.rules.variable[self.rules.order])
        feedback, evidence = feedback_of(self.rules), self.ground.evidence
        return WordProgram(self.rules, feedback, self.column_starts, read[read >= 0], evidence)

    def hold(self, worlds: Ints, numbers: Ints) -> NDArray[np.bool_]:
        from .._kernels.words import satisfied

        return satisfied(self.program, self.literals[numbers], worlds)

    def best(self, log_weights: Floats, numbers: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        tops = top_classes(self.column_starts, log_weights)
        chosen = np.take_along_axis(log_weights, tops + self.column_starts[:-1], 1)
        possible = (chosen > -np.inf).all(1) & (self.literals[numbers] != FALSE)
        settled = self.hold(tops[None], numbers)[0]
        exists, rows = possible & settled, np.flatnonzero(possible & ~settled)
        if len(rows):
            tops[rows], exists[rows] = self._search(log_weights[rows], numbers[rows])
        tops[~exists] = NO_CLASS
        return tops, exists

    def _search(self, log_weights: Floats, numbers: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        if self._in_a_circuit:
            return self._in_a_circuit.best(log_weights, numbers)
        found = list(map(self.solver.best, log_weights, self.literals[numbers].tolist()))
        return _stacked(found, len(self.column_starts) - 1)


def top_classes(column_starts: Ints, log_weights: Floats) -> Ints:
    """Return the most probable class of each variable, `[samples, variables]`."""
    tops = np.empty((len(log_weights), len(column_starts) - 1), np.int32)
    for variable, (low, high) in enumerate(pairwise(column_starts.tolist())):
        tops[:, variable] = log_weights[:, low:high].argmax(1)
    return tops


def _stacked(found: list[list[int] | None], variables: int) -> tuple[Ints, NDArray[np.bool_]]:
    worlds = ints([[NO_CLASS] * variables if world is None else world for world in found])
    exists = np.array([world is not None for world in found], np.bool_)
    return worlds.reshape(len(found), variables), exists
