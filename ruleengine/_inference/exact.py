"""`exact`: the probability, from an SDD."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from .._circuit.circuit import Circuit, DeterministicCircuit, SmoothCircuit
from .._circuit.exact import compile_exact, compile_smooth
from .._circuit.process import start_early
from .._core.program import TESTS
from .._ground.program import TRUE, GroundProgram
from .._limits import Limits
from .alike import Alike
from .protocol import Ability, Gives, Inference, SemiringCircuit, WithCircuit
from .worlds import CircuitWorlds, Worlds

_MOST_NODES_WITH_TESTS = 200_000


class ExactInference(WithCircuit):
    gives = Gives.EXACT
    abilities = frozenset(Ability)
    shares_lengths = grounds_together = True

    def compile(self) -> Circuit:
        start_early()
        compiler: Callable[[GroundProgram, Sequence[int], Limits], Circuit] = compile_smooth
        if self.settings.once:
            compiler = compile_exact
        elif self.question.facts or self.question.keys:
            compiler = self.question.goals.derived(Alike).compiled
        roots = [TRUE, *self.goal_literals.values()]
        limits = self.settings.limits
        if TESTS in self.variables:
            # Each outcome of the comparisons can have a smaller circuit of its own instead.
            limits = replace(limits, nodes=min(limits.nodes, _MOST_NODES_WITH_TESTS))
        return compiler(*self.ground.with_evidence(roots), limits)

    @cached_property
    def worlds(self) -> Worlds:
        if self.circuit.smooth:
            return CircuitWorlds(SmoothCircuit(DeterministicCircuit(self.circuit)))
        roots = self.ground.with_evidence(self.literals.tolist())
        return CircuitWorlds(compile_smooth(*roots, self.settings.limits))

    def worlds_under(self, ground: GroundProgram, literal: int) -> Worlds:
        return CircuitWorlds(compile_smooth(*ground.with_evidence([literal]), self.settings.limits))


def sole_answers(inference: Inference) -> SemiringCircuit:
    """The same roots, each without the worlds that derive another answer too."""
    draft = inference.ground.draft()
    several = draft.at_least(2, draft.answers.values())
    alone = [draft.define([(literal, ~several)]) for literal in inference.literals[1:].tolist()]
    return SemiringCircuit(
        compile_smooth(*draft.with_evidence([TRUE, *alone]), inference.settings.limits)
    )
