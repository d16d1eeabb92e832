"""`auto`: exact for each question whose circuit is small, and `sample` for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from .._circuit.circuit import Semiring
from .._circuit.exact import TooLargeError, compile_exact
from .._circuit.fuzzy import compile_fuzzy
from .._diagnostics import RulesError
from .._ground.grounder import ground
from .._ground.program import GroundProgram
from .._ground.question import Question
from .._limits import Limits
from .exact import Exact
from .protocol import Compiled, Evaluation, Gives, Inference, Settings
from .sample import Sample

SMALL_CIRCUIT_NODES = 200_000
Made = TypeVar("Made")


class Auto(Sample):
    """Its instances are the questions that are sampled. The others are instances of `Exact`."""

    warning = 'no small circuit holds some answers, so inference="auto" estimates them by sampling'

    @classmethod
    def may_be_exact(cls) -> bool:
        return True

    @classmethod
    def of(
        cls,
        question: Question,
        settings: Settings,
        grounded: GroundProgram | None = None,
        compiled: Compiled | None = None,
    ) -> Inference:
        if compiled:
            return (Exact if compiled.circuit else cls)(question, settings, None, compiled)
        program = grounded or ground(question, settings.limits)
        exact = _if_small(
            lambda limits: Exact(question, settings._replace(limits=limits), program),
            settings.limits,
        )
        if exact is None:
            return cls(question, settings, program)
        exact.settings = settings
        return exact


def evaluation_for(
    inference: Inference, program: GroundProgram, roots: Sequence[int]
) -> Evaluation:
    """Return the probabilities of other roots; or fuzzy scores, if the inference is not exact and
    no small circuit holds them."""
    limits = inference.settings.limits
    if inference.gives is Gives.EXACT:
        return Evaluation(compile_exact(program, roots, limits))
    circuit = _if_small(lambda small: compile_exact(program, roots, small), limits)
    if circuit is None:
        return Evaluation(compile_fuzzy(program, roots), Semiring.FUZZY)
    return Evaluation(circuit)


def _if_small(compile_within: Callable[[Limits], Made], limits: Limits) -> Made | None:
    try:
        return compile_within(replace(limits, nodes=min(limits.nodes, SMALL_CIRCUIT_NODES)))
    except (RulesError, TooLargeError):
        return None
