"""`auto`: exact for each question whose circuit is small, and `sample` for the rest."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from .._circuit.circuit import Semiring
from .._circuit.exact import TooLargeError, WithoutRace, compile_exact
from .._circuit.fuzzy import compile_fuzzy
from .._diagnostics import RulesError
from .._ground.grounder import ground
from .._ground.plan import Plan
from .._ground.program import GroundProgram
from .._ground.question import Question
from .._limits import Limits
from .exact import Exact
from .protocol import Compiled, Evaluation, Gives, Inference, Settings
from .sample import Sample

SMALL_CIRCUIT_NODES = 200_000
# Questions with facts come in thousands, so each gets fewer nodes, and some for each rule instance.
_NODES_WITH_FACTS, _NODES_PER_INSTANCE = 30_000, 12
# By the rules' plan: the fewest rule instances of any question with facts that did not compile.
_smallest_failure: WeakKeyDictionary[Plan, int] = WeakKeyDictionary()
_NEARLY = 0.75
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
) -> Evaluation:
    """Return the probabilities of other roots; or fuzzy scores, if the inference is not exact and
    no small circuit holds them."""
    limits = inference.settings.limits
    if inference.gives is Gives.EXACT:
        return Evaluation(compile_exact(program, roots, limits))
    compile_within = partial(compile_exact, program, roots)
    circuit = _if_small(compile_within, inference.question, program, limits)
    if circuit is None:
        return Evaluation(compile_fuzzy(program, roots), Semiring.FUZZY)
    return Evaluation(circuit)


def _if_small(
    compile_within: Callable[[Limits], Made],
    question: Question,
    program: GroundProgram,
    limits: Limits,
) -> Made | None:
    """Once a question with facts has failed, those of nearly its size get only a glance."""
    plan, instances = question.goals.plan(), sum(program.instances.values())
    is_like_a_failure = instances >= _NEARLY * _smallest_failure.get(plan, math.inf)
    nodes = min(limits.nodes, SMALL_CIRCUIT_NODES)
    if question.facts:
        nodes = min(nodes, _NODES_WITH_FACTS + _NODES_PER_INSTANCE * instances)
    kind = WithoutRace if question.facts and is_like_a_failure else Limits
    try:
        return compile_within(kind(nodes=nodes, seconds=limits.seconds))
    except (RulesError, TooLargeError):
        if question.facts and not is_like_a_failure:
            _smallest_failure[plan] = instances
        return None
