"""`exact`: the probability, from an SDD."""

from functools import cached_property

from .._circuit.circuit import Circuit, DeterministicCircuit, SmoothCircuit
from .._circuit.exact import compile_exact, compile_smooth
from .._circuit.process import start_early
from .._circuit.walk import best_world
from .._ground.arrays import Floats
from .._ground.program import TRUE
from .protocol import Ability, Evaluation, Gives, Inference


class Exact(Inference):
    gives = Gives.EXACT
    abilities = frozenset(Ability)

    def compile(self) -> Circuit:
        start_early()
        compiler = compile_exact if self.settings.once else compile_smooth
        roots = [TRUE, *self.goal_literals.values()]
        return compiler(*self.ground.with_evidence(roots), self.settings.limits)

    @cached_property
    def worlds(self) -> SmoothCircuit:
        if self.compiled.circuit.smooth:
            return SmoothCircuit(DeterministicCircuit(self.compiled.circuit))
        return compile_smooth(
            *self.ground.with_evidence(self.literals.tolist()), self.settings.limits
        )

    def best_world(self, log_weights: Floats, number: int) -> list[int] | None:
        return best_world(self.worlds, log_weights, int(self.worlds.roots[number]))


def sole_answers(inference: Inference) -> Evaluation:
    """The same roots, each without the worlds that derive another answer too."""
    draft = inference.ground.draft()
    several = draft.at_least(2, draft.answers.values())
    alone = [draft.define([(literal, ~several)]) for literal in inference.literals[1:].tolist()]
    return Evaluation(
        compile_smooth(*draft.with_evidence([TRUE, *alone]), inference.settings.limits)
    )


def any_answer(inference: Inference) -> Evaluation:
    """One root: the worlds that derive some answer."""
    draft = inference.ground.draft()
    root = draft.at_least(1, draft.answers.values()) if inference.question.goals.output else TRUE
    return Evaluation(compile_smooth(*draft.with_evidence([root]), inference.settings.limits))
