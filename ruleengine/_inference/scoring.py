"""Makes the circuits of `fuzzy` and `proofs`, which need no SDD, and the scores of cycles."""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit, Semiring, Sketch, assemble
from .._circuit.cycles import Cycles, Template, exits_under, unrolled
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
from .._ground.flat import column_starts_of, starts_of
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
    arguments = rules, leaders, ints(ground.widths), ints(roots)
    sketch, is_cyclic = _run(fuzzy_sketch, len(rules.literals), *arguments)
    if is_cyclic:
        return CyclicScores(ground, rules, leaders, ints(roots))
    return SemiringCircuit(assemble(sketch, column_starts_of(ground), smooth=False), Semiring.FUZZY)


class CyclicScores(SemiringCircuit):
    """Where a cycle is cut depends on the logits, so each sample unrolls it anew in each call.

    The `circuit` that is stored has only leaves. Its roots tell which ones some rule reaches.
    """

    def __init__(self, ground: GroundProgram, rules: RuleTable, leaders: Ints, roots: Ints) -> None:
        self._cycles = _cycles_of(ground, rules, leaders, np.append(roots, np.int32(FALSE)))
        self._template, self._runs = _template_of(self._cycles, ints(ground.widths))
        none, reached = ints([]), ints(np.where(roots == FALSE, ZERO, ONE))
        sketch = Sketch(self._runs, none, none, none, none, reached)
        super().__init__(assemble(sketch, column_starts_of(ground), False, True), Semiring.FUZZY)

    @cached_property
    def evaluator(self) -> Any:
        from .._kernels.evaluator import UnrollingEvaluator
        from .._kernels.unrolling import each_unrolled

        kernel = partial(each_unrolled, self._cycles, self._template, self.circuit)
        return UnrollingEvaluator(kernel, len(self._template.left))

    def circuit_for(self, log_weights: Floats) -> Circuit:
        """Return one sample's circuit, with all the roots."""
        numbers = np.arange(len(self.circuit.roots), dtype=np.int32)
        arguments = self._cycles, self._template, log_weights, numbers
        sketch = _run(unrolled, len(self._cycles.rules.literals), *arguments)
        return assemble(sketch._replace(runs=self._runs), self.column_starts, smooth=False)


def _cycles_of(ground: GroundProgram, rules: RuleTable, leaders: Ints, roots: Ints) -> Cycles:
    groups = ground.needed([*roots.tolist(), *(a for own in ground.partitions for a in own)])
    order, sizes = ints(list(chain.from_iterable(groups))), ints(list(map(len, groups)))
    starts, cycle = starts_of(sizes), np.full(len(leaders), -1, np.int32)
    feedback = feedback_of(RuleArrays(order, starts, *rules))
    cycle[order] = np.arange(len(groups)).repeat(sizes)
    cycle[np.diff(feedback.starts) == 0] = -1
    is_exit = np.array(_run(exits_under, len(rules.literals), rules, leaders, cycle, roots))
    is_copied = _within_budget(ints(np.bincount(cycle[is_exit], minlength=len(sizes))), sizes)
    columns = column_starts_of(ground)
    return Cycles(rules, leaders, roots, columns, order, starts, feedback, cycle, is_copied)


def _template_of(cycles: Cycles, widths: Ints) -> tuple[Template, Ints]:
    """Whatever uses an atom on a cycle gets a new true/false variable instead. Also return the
    runs of the leaves."""
    rules, count = cycles.rules, len(cycles.cycle)
    cyclic = cycles.order[cycles.cycle[cycles.order] >= 0]
    new, ones = np.arange(len(cyclic), dtype=np.int32), np.ones(len(cyclic), np.int32)
    read = np.arange(count, dtype=np.int32)
    read[cyclic] = count + new
    read = np.concatenate([read, ~read[::-1]])  # by literal
    opened = RuleTable(
        np.concatenate([rules.rule_starts, ones * rules.rule_starts[-1]]),
        rules.literal_starts,
        read[rules.literals],
        np.concatenate([rules.variable, len(widths) + new]),
        np.concatenate([rules.value, ones]),
    )
    leaders, all_widths = np.append(cycles.leaders, count + new), np.append(widths, 2 * ones)
    roots = np.concatenate([count + new, cyclic, read[cycles.literals]])
    sketch, _ = _run(fuzzy_sketch, len(rules.literals), opened, leaders, all_widths, roots)
    cells, tops, roots = np.split(sketch.roots, [len(cyclic), 2 * len(cyclic)])
    highs = np.maximum.accumulate((tops | 1) + 1 - FIRST_LEAF).clip(0)
    by_atom = np.zeros((4, count), np.int32)
    by_atom[:, cyclic] = cells, tops, np.append(0, highs[:-1]), highs
    # Nothing reads the new variables' leaves once they are unrolled, so any class will do.
    sketch.runs[sketch.runs[:, 1] >= len(widths), 1:] = 0, 0, 1
    nodes = starts_of(sketch.edge_counts), sketch.left, sketch.right
    return Template(int(sketch.runs[-1, 0]) + 1, *nodes, roots, *by_atom), sketch.runs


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
    return type(argument)(*map(_as_lists, argument)) if isinstance(argument, tuple) else argument
