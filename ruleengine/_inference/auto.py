"""`auto`: exact for each question whose circuit is small, and `sample` for the rest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from .._circuit.exact import TooLargeError, WithoutRace, compile_exact
from .._diagnostics import RulesError
from .._ground.grounder import ground
from .._ground.program import GroundProgram
from .._ground.question import Goals, Question
from .._limits import Limits
from .exact import ExactInference
from .protocol import Compiled, Gives, Inference, SemiringCircuit, Settings
from .sample import SampleInference
from .scoring import fuzzy_scores
from .ungrounded import draws_reals

SMALL_CIRCUIT_NODES = 200_000
# Questions with facts or keys come in thousands, so each gets fewer nodes than that.
_NODES_FOR_A_SAMPLE, _NODES_PER_INSTANCE = 30_000, 12
_NEARLY = 0.75
Made = TypeVar("Made")


class Auto(SampleInference):
    """Its instances are the questions that are sampled. The others get an `ExactInference`."""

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
        if draws_reals(question):
            return super().of(question, settings, grounded, compiled)
        if compiled:
            return (ExactInference if compiled.circuit else cls)(question, settings, None, compiled)
        program = grounded or ground(question, settings.limits)
        exact = _if_small(
            lambda limits: ExactInference(question, settings._replace(limits=limits), program),
            question,
            program,
            settings.limits,
        )
        if exact is None:
            return cls(question, settings, program)
        exact.settings = settings
        return exact


def evaluation_for(
    inference: Inference, program: GroundProgram, roots: Sequence[int]
) -> SemiringCircuit:
    """Return the probabilities of other roots; or fuzzy scores, if the inference is not exact and
    no small circuit holds them."""
    limits = inference.settings.limits
    if inference.gives is Gives.EXACT:
        return SemiringCircuit(compile_exact(program, roots, limits))
    compile_within = partial(compile_exact, program, roots)
    circuit = _if_small(compile_within, inference.question, program, limits)
    if circuit is None:
        return fuzzy_scores(program, roots)
    return SemiringCircuit(circuit)


class _Failures:
    """Of the questions with facts or keys that did not compile, the fewest rule instances."""

    def __init__(self, goals: Goals) -> None:
        self.smallest = math.inf


def _if_small(
    compile_within: Callable[[Limits], Made],
    question: Question,
    program: GroundProgram,
    limits: Limits,
) -> Made | None:
    """Once a sample's own question has failed, those of nearly its size get only a brief try."""
    nodes = min(limits.nodes, SMALL_CIRCUIT_NODES)
    if not (question.facts or question.keys):
        return _unless_too_large(compile_within, replace(limits, nodes=nodes))
    failures, instances = question.goals.derived(_Failures), sum(program.instances.values())
    nodes = min(nodes, _NODES_FOR_A_SAMPLE + _NODES_PER_INSTANCE * instances)
    if instances >= _NEARLY * failures.smallest:
        return _unless_too_large(compile_within, WithoutRace(nodes=nodes, seconds=limits.seconds))
    if (made := _unless_too_large(compile_within, replace(limits, nodes=nodes))) is None:
        failures.smallest = instances
    return made


def _unless_too_large(compile_within: Callable[[Limits], Made], limits: Limits) -> Made | None:
    try:
        return compile_within(limits)
    except (RulesError, TooLargeError):
        return None
