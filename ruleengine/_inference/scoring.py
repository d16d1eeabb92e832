"""Makes the circuits of `fuzzy` and `proofs`, which need no SDD, and the scores of cycles."""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from .._circuit.circuit import ONE, ZERO, Circuit, Semiring, Sketch, assemble
from .._circuit.cycles import Cycles, exits_under, without_cycles
from .._circuit.factoring import with_brackets
from .._circuit.fuzzy import fuzzy_sketch
from .._circuit.proofs import proofs_sketch
from .._diagnostics import Error
from .._ground.arrays import (
    Floats,
    Ints,
    RuleArrays,
    RuleTable,
    feedback_of,
    ints,
    rule_table,
)
from .._ground.flat import column_starts_of
from .._ground.program import FALSE, GroundProgram
from .protocol import SemiringCircuit

Built = TypeVar("Built")
_WORTH_COMPILING, _WORTH_LOADING_NUMBA = 5_000, 200_000  # in literals
# Cycles are copied for each atom that is used from outside, while the copies stay this small.
_FREE_ATOMS, _COPIES = 20_000, 4


class NegationError(Error):
    """A derived atom is negated, which a circuit over proofs cannot express."""


def proofs_circuit(ground: GroundProgram, roots: Sequence[int]) -> Circuit:
    rules = rule_table(ground)
    alone = np.arange(len(rules.variable), dtype=np.int32)
    arguments = rules, alone, ints(ground.widths), ints(roots)
    sketch, is_cyclic, negated = _run(proofs_sketch, len(rules.literals), *arguments)
    if negated:
        rule, name = ground.origins[negated][0], ground.predicates[negated].name
        what = "a body" if name[0] == "#" else f"`{ground.label(negated)}`"
        place = f"{rule.span.place}: " if rule else ""
        raise NegationError(f"{place}{what} is derived, and negated or aggregated")
    return assemble(sketch, column_starts_of(ground), smooth=False, cyclic=is_cyclic)


def fuzzy_scores(ground: GroundProgram, roots: Sequence[int]) -> SemiringCircuit:
    ground = with_brackets(ground)
    rules = rule_table(ground)
    leaders = np.arange(len(rules.variable), dtype=np.int32)
    for atoms in ground.partitions:
        # An aggregate makes its running values one after another.
        if atoms == list(range(atoms[0], atoms[0] + len(atoms))) and atoms[0] != FALSE:
            leaders[atoms[0] : atoms[0] + len(atoms)] = atoms[0]
    widths, starts = ints(ground.widths), column_starts_of(ground)
    if circuit := _fuzzy_circuit(rules, leaders, widths, starts, ints(roots)):
        return SemiringCircuit(circuit, Semiring.FUZZY)
    return CyclicScores(ground, rules, leaders, ints(roots))


def _fuzzy_circuit(
    rules: RuleTable, leaders: Ints, widths: Ints, column_starts: Ints, roots: Ints
) -> Circuit | None:
    sketch, is_cyclic = _run(fuzzy_sketch, len(rules.literals), rules, leaders, widths, roots)
    return None if is_cyclic else assemble(sketch, column_starts, smooth=False)


class CyclicScores(SemiringCircuit):
    """Where a cycle is cut depends on the logits, so each sample gets its own circuit in each call.

    The `circuit` that is stored has no nodes. It only tells which roots some rule reaches.
    """

    def __init__(self, ground: GroundProgram, rules: RuleTable, leaders: Ints, roots: Ints) -> None:
        none, reached = ints([]), np.where(roots == FALSE, ZERO, ONE)
        sketch = Sketch(none.reshape(0, 4), none, none, none, none, reached)
        super().__init__(assemble(sketch, column_starts_of(ground), False, True), Semiring.FUZZY)
        self.literals, self._widths = np.append(roots, np.int32(FALSE)), ints(ground.widths)
        groups = ground.needed([*roots.tolist(), *(a for own in ground.partitions for a in own)])
        order = ints([atom for group in groups for atom in group])
        sizes = ints(list(map(len, groups)))
        starts, cycle = ints(np.append(0, sizes.cumsum())), np.full(len(leaders), -1, np.int32)
        feedback = feedback_of(RuleArrays(order, starts, *rules))
        cycle[order] = np.arange(len(groups)).repeat(sizes)
        cycle[np.diff(feedback.starts) == 0] = -1
        is_exit = np.array(_run(exits_under, len(rules.literals), rules, leaders, cycle, roots))
        is_copied = _within_budget(ints(np.bincount(cycle[is_exit], minlength=len(sizes))), sizes)
        self._cycles = Cycles(
            rules, leaders, self.column_starts, order, starts, feedback, cycle, is_copied
        )

    @cached_property
    def evaluator(self) -> Any:
        from .._kernels.evaluator import EachItsOwn

        return EachItsOwn(self.circuit_for, self.column_starts)

    def circuit_for(self, log_weights: Floats, numbers: Ints) -> Circuit:
        cycles, roots = self._cycles, self.literals[numbers]
        rules = _run(without_cycles, len(cycles.rules.literals), cycles, log_weights, roots)
        leaders = np.arange(len(rules.variable), dtype=np.int32)
        leaders[: len(cycles.leaders)] = cycles.leaders
        circuit = _fuzzy_circuit(rules, leaders, self._widths, self.column_starts, roots)
        assert circuit
        return circuit


def _within_budget(exits: Ints, sizes: Ints) -> Ints:
    """Tell for each group whether each of its exits can have a copy of it."""
    is_copied, spare = np.zeros(len(sizes), np.int32), _FREE_ATOMS
    for group in np.flatnonzero(exits).tolist():
        spare += _COPIES * int(sizes[group])
        if (needed := int(exits[group]) * int(sizes[group])) <= spare:
            is_copied[group], spare = True, spare - needed
    return is_copied


class _Runner:
    """Runs the builders as Python until they have done enough work to pay for Numba."""

    def __init__(self) -> None:
        self.literals = 0

    def __call__(self, builder: Callable[..., Built], literals: int, *arguments: Any) -> Built:
        self.literals += literals
        if self.literals < (_WORTH_COMPILING if "numba" in sys.modules else _WORTH_LOADING_NUMBA):
            return builder(*map(_as_lists, arguments))
        from .._kernels.builders import COMPILED

        built: Built = COMPILED[builder](*arguments)
        return built


_run = _Runner()


def _as_lists(argument: Any) -> Any:
    """Python's own numbers are faster there, and cannot overflow."""
    if isinstance(argument, np.ndarray):
        return argument.tolist()
    return type(argument)(*map(_as_lists, argument))
