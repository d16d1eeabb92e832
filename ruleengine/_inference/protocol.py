"""What every way of inference declares and does, and what it needs of a back end."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar, TypeVarTuple

import numpy as np

from .._circuit.circuit import ZERO, Circuit, Semiring
from .._diagnostics import Error, Overrun
from .._ground.arrays import (
    Floats,
    Ints,
    RuleArrays,
    ints,
    prior_log_weights,
    rule_arrays,
)
from .._ground.flat import column_starts_of
from .._ground.grounder import ground
from .._ground.program import FALSE, TRUE, GroundProgram
from .._ground.question import ON_ARRAYS, Question
from .._limits import Limits
from .._values import Answer, to_python
from .worlds import RuleWorlds, Worlds

if TYPE_CHECKING:
    from .._kernels.evaluator import ScalarEvaluator, SmoothEvaluator

Array = TypeVar("Array")
Made = TypeVar("Made")
Arguments = TypeVarTuple("Arguments")
# Roots by number: 0 is the evidence, n is the nth answer, and -1 is a label that nothing derives.
# They are a NumPy array, or a tensor on the device where the labels were.
Numbers = Any
UNDERIVABLE = -1
LEAST_COMPLEMENT = 1e-5


class Gives(Enum):
    EXACT = "the probability"
    ESTIMATE = "an estimate"
    LOWER_BOUND = "a lower bound"
    SCORE = "a score"


class Ability(Enum):
    """What an inference may accept in a program, or offer beyond its values."""

    EVIDENCE = "evidence, `never` and `observed`"
    NEGATION = "negated or aggregated derived atoms"
    POSTERIOR = "marginals, entropy, draws and `only`"


class Settings(NamedTuple):
    limits: Limits = Limits()
    k: int = 3
    draws: int = 1024
    is_chosen: bool = False  # the user can choose the inference, so errors may advise another
    once: bool = False  # one sample will be evaluated, so preparing for batches does not pay


class Compiled(NamedTuple):
    """What is saved of an inference. The circuit's roots are in the order of their numbers."""

    answers: list[Answer]
    column_starts: Ints
    circuit: Circuit | None  # None for an inference that needs none
    choice_logits: Floats  # the columns after the inputs'
    choice_disjunctions: list[int]  # for each choice, its place among the program's disjunctions
    on_demand: int = ON_ARRAYS  # as in `Goals`, since it decides the choices' order
    # Of the ground program, if Python functions went into it: a file cannot hold those.
    fingerprint: str | None = None


def fingerprint(program: GroundProgram) -> str:
    chances = [choice.probabilities for choice in program.choices]
    parts = program.bodies, program.leaves, chances, program.answers, program.evidence
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Memo:
    """Keeps what is derived from an object for as long as that object is kept."""

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}

    def derived(self, make: Callable[[Self, *Arguments], Made], *arguments: *Arguments) -> Made:
        if (key := (make, arguments)) not in self._derived:
            self._derived[key] = make(self, *arguments)
        made: Made = self._derived[key]
        return made


class HasColumns(Memo):
    """Anything that has variables, with a run of columns for each."""

    column_starts: Ints


class SemiringCircuit(HasColumns):
    """A circuit read in a semiring. Each back end keeps its own form of it here."""

    def __init__(self, circuit: Circuit, semiring: Semiring = Semiring.SUM) -> None:
        self.circuit, self.semiring, self.column_starts = circuit, semiring, circuit.column_starts
        self.slots: Ints = np.append(circuit.roots, np.int32(ZERO))  # by root number
        self.is_smooth = circuit.smooth

    @cached_property
    def evaluator(self) -> "ScalarEvaluator | SmoothEvaluator":
        # Imported here, so that queries start without Numba.
        from .._kernels.evaluator import ScalarEvaluator, SmoothEvaluator
        from .._kernels.placed import Placed

        if self.is_smooth:
            return SmoothEvaluator([Placed.alone(self.circuit)])
        return ScalarEvaluator(self.circuit, self.semiring)


class Kernel(Protocol):
    """Gives the log values of roots on the host and, if `want` is set, their weighted gradient."""

    def __call__(
        self, logits: Floats, roots: Ints, want: int = ..., /, *, seeds: Floats | None = ...
    ) -> tuple[Floats, Floats]: ...


class CircuitBackend(Protocol[Array]):
    """Evaluates circuits on the logits of some samples."""

    @property
    def seed(self) -> int:
        """What every draw for these samples starts from."""

    def through(self, kernel: Kernel, roots: Ints) -> Array:
        """Return what a kernel gives for the roots `[samples, n]`."""

    def log_weights(self) -> Floats:
        """Return the log probability of every column, `[samples, columns]`, on the host."""

    def on_host(self, numbers: Numbers) -> Ints: ...

    def log_values(self, evaluation: SemiringCircuit, numbers: Numbers, /) -> Array:
        """Return the log values of the roots `[samples, n]`."""

    def complement(self, log_values: Array, where: Numbers, spare: Callable[[], Array]) -> Array:
        """Return log(1 - value) where the mask is set, and the log value elsewhere.

        Where less than LEAST_COMPLEMENT is left, return what `spare` gives instead.
        """


class Inference(HasColumns, ABC):
    """One question, prepared for one way of inference.

    An inference restored from a file is given `compiled`, and grounds only if it must explain.
    """

    gives: ClassVar[Gives]
    abilities: ClassVar[frozenset[Ability]] = frozenset()
    # Its time follows the size of the ground program, so it answers whatever it accepts.
    always_answers: ClassVar[bool] = False
    # A value is above 0 exactly when some world has the root.
    zero_means_impossible: ClassVar[bool] = True
    # Its circuits can be cut out of one exact circuit for a padded length.
    shares_lengths: ClassVar[bool] = False
    # Once compiled, it needs the ground program only to explain, so a batch may share the work.
    grounds_together: ClassVar[bool] = False
    # It searches or draws on the host, so the host waits for the logits.
    reads_logits = False
    is_grounded: ClassVar[bool] = True
    warning: str | None = None  # what the user should be told once

    @classmethod
    def of(
        cls,
        question: Question,
        settings: Settings,
        grounded: GroundProgram | None = None,
        compiled: Compiled | None = None,
    ) -> "Inference":
        """Prepare a question, as this class or as one that it chooses."""
        return cls(question, settings, grounded, compiled)

    @classmethod
    def without_grounding(
        cls, question: Question, settings: Settings, overrun: Overrun
    ) -> "Inference | None":
        """Return what answers a question whose grounding passed a limit, if anything does."""
        return None

    @classmethod
    def may_be_exact(cls) -> bool:
        """Whether `of` may choose `Exact`, with all its abilities."""
        return False

    @classmethod
    def variant(cls, settings: Settings) -> str:
        """Name the settings that its circuits depend on, so that their files are kept apart."""
        return ""

    def for_batch(self, backend: CircuitBackend[Array]) -> "Inference":
        """Return the inference for one call, where that depends on its logits."""
        return self

    def __init__(
        self,
        question: Question,
        settings: Settings,
        grounded: GroundProgram | None = None,
        compiled: Compiled | None = None,
    ) -> None:
        self.question, self.settings, self.kept_ground = question, settings, grounded
        self._on_demand = compiled.on_demand if compiled else question.goals.on_demand
        self.shapes, self.variables = dict(question.shapes), question.variables()
        self.input_count = max((run.stop for run in self.variables.values()), default=0)
        self.compiled = compiled or self.prepare()
        self.answers, self.column_starts = self.compiled.answers, self.compiled.column_starts

    @abstractmethod
    def prepare(self) -> Compiled:
        """Return what is saved of this inference. `prepared` does the part that all share."""

    @abstractmethod
    def log_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        """Return the log weight of the roots `[samples, n]`, each together with the evidence."""

    @cached_property
    def worlds(self) -> Worlds:
        """The worlds under each root."""
        return self.rule_worlds

    @cached_property
    def rule_worlds(self) -> RuleWorlds:
        return RuleWorlds(self.ground, self.rules, self.literals, self.settings.limits)

    def worlds_under(self, ground: GroundProgram, literal: int) -> Worlds:
        """Return the worlds under one literal of a program that is derived from this one."""
        rules = rule_arrays(ground, ground.needed([TRUE, literal, ground.evidence]))
        return RuleWorlds(ground, rules, ints([literal]), self.settings.limits)

    def world_to_explain(self, log_weights: Floats, number: int) -> list[int] | None:
        """Return the class of each variable in which to prove a root, or None if there is none."""
        [world], [exists] = self.worlds.best(log_weights[None], ints([number]))
        return list(map(int, world)) if exists else None

    def is_reached(self, number: int) -> bool:
        """Whether some rule instance reaches a root. It may still hold in no world."""
        return bool(self.literals[number] != FALSE)

    def standard_errors(self, backend: CircuitBackend[Array], numbers: Ints) -> Floats:
        """Return the standard error of the probability of the roots, given the evidence."""
        if self.gives is not Gives.EXACT:
            cause = f"this inference gives {self.gives.value}, which has no standard error"
            raise Error(f'{cause}; use inference="auto" or "sample"')
        return np.zeros(numbers.shape)

    def prepared(self, is_possible: Sequence[bool], circuit: Circuit | None) -> Compiled:
        """`is_possible` is by goal literal. The others stay answers only if they are declared."""
        goals, answers = self.question.goals, list(self.goal_literals)
        if goals.declared_answers is None:
            answers = list(compress(answers, is_possible))
            if circuit:
                circuit = circuit._replace(roots=circuit.roots[[True, *is_possible]])
        starts = circuit.column_starts if circuit else column_starts_of(self.ground)
        logits = np.empty(0)
        if self.ground.choices:
            logits = prior_log_weights(self.ground)[starts[self.input_count] :].copy()
        places = {each: place for place, each in enumerate(goals.program.disjunctions)}
        choices = [places.get(choice.disjunction, -1) for choice in self.ground.choices]
        mark = fingerprint(self.ground) if goals.program.functions else None
        return Compiled(answers, starts, circuit, logits, choices, goals.on_demand, mark)

    @property
    def ground(self) -> GroundProgram:
        if self.kept_ground is None:
            question = self.question
            if self._on_demand != question.goals.on_demand:
                question = question._replace(
                    goals=replace(question.goals, on_demand=self._on_demand)
                )
            self.kept_ground = ground(question, self.settings.limits)
        return self.kept_ground

    @property
    def goal_literals(self) -> Mapping[Any, int]:
        """The literal of each of the output's answers or, with no output, of each asked atom."""
        return self.ground.answers if self.question.goals.output else self.ground.asked

    @cached_property
    def python_answers(self) -> list[Answer]:
        """The answers as users get them."""
        return list(map(to_python, self.answers))

    @cached_property
    def root_numbers(self) -> dict[Answer | None, int]:
        return {answer: number for number, answer in enumerate([None, *self.answers])}

    @cached_property
    def literals(self) -> Ints:
        """The ground literal behind each root, apart from the evidence."""
        return ints([TRUE, *map(self.goal_literals.__getitem__, self.answers)])

    @cached_property
    def rules(self) -> RuleArrays:
        goals = [TRUE, *self.goal_literals.values(), self.ground.evidence]
        return rule_arrays(self.ground, self.ground.needed(goals))


class WithCircuit(Inference):
    """An inference whose values come from a circuit."""

    semiring: ClassVar[Semiring] = Semiring.SUM

    @property
    def joins_circuits(self) -> bool:
        """Whether samples with different questions can share a kernel call."""
        return False

    @abstractmethod
    def compile(self) -> Circuit:
        """Return a circuit with a root for the evidence, and one for each of `goal_literals`."""

    def prepare(self) -> Compiled:
        circuit = self.compile()
        return self.prepared((circuit.roots[1:] != ZERO).tolist(), circuit)

    @property
    def circuit(self) -> Circuit:
        assert self.compiled.circuit
        return self.compiled.circuit

    @cached_property
    def evaluation(self) -> SemiringCircuit:
        return SemiringCircuit(self.circuit, self.semiring)

    def is_reached(self, number: int) -> bool:
        return bool(self.evaluation.slots[number] != ZERO)

    def log_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        return backend.log_values(self.evaluation, numbers)
