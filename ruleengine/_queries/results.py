"""Answers a question's queries from the probabilities in the rules."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _forks  # noqa: F401
from .._core.program import Evidence
from .._diagnostics import Error, RulesError, mistake, require_count, require_one_of
from .._ground.instances import describe
from .._ground.program import FALSE, TRUE, Draft, GroundProgram, atom_of
from .._ground.question import Question
from .._limits import Limits, work_seconds
from .._proof_tree import Proof
from .certain import certain_atoms, has_many_certain

if TYPE_CHECKING:
    from .._calls.numpy_backend import NumPyBackend
    from .._inference.protocol import Inference

PROBABILITY = "probability"
# An estimate rests on this many worlds that meet the evidence, or on half the draws asked for.
_ENOUGH_WORLDS = 256
# Until it does, the draws grow by this factor, up to so many times.
_MORE_DRAWS, _MAX_REDRAWS = 4, 5
# What the search for a broken instance of some evidence may take.
_MAX_INSTANCES, _INSTANCE_SECONDS = 10_000, 5


class Result(NamedTuple):
    atom: str
    log_probability: float  # or the log of whatever else `QueryOptions.quantity` names
    proofs: Sequence[Proof] = ()
    standard_error: float | None = None  # of an estimate

    @property
    def value(self) -> float:
        try:
            return math.exp(self.log_probability)
        except OverflowError:  # a score may be of any size
            return math.inf


class CertainResults(Sequence[Result]):
    """Many results with a probability of 1. It is far quicker to read `atoms` than each result."""

    def __init__(self, atoms: dict[str, float]) -> None:
        self.atoms = atoms

    @cached_property
    def _results(self) -> list[Result]:
        return [Result(atom, 0.0) for atom in self.atoms]

    def __len__(self) -> int:
        return len(self.atoms)

    def __getitem__(self, place: Any) -> Any:
        return self._results[place]


class QueryOptions(NamedTuple):
    """How the user wants a query answered."""

    inference: str = "exact"
    draws: int = 1024
    seed: int = 0
    shows_values: bool = True  # and not only proofs

    def check(self) -> None:
        require_count("draws", self.draws)
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise Error(f"expected a whole number from 0 up for `seed`, got {self.seed!r}")
        if self.inference != QueryOptions().inference:
            from .._inference.table import INFERENCES

            require_one_of("inference", self.inference, INFERENCES)

    @property
    def quantity(self) -> str:
        """What the values are called wherever they are shown."""
        if self.inference == QueryOptions().inference:
            return PROBABILITY
        from .._inference.protocol import Gives
        from .._inference.table import INFERENCES

        names = {Gives.SCORE: "score", Gives.LOWER_BOUND: "lower_bound"}
        return names.get(INFERENCES[self.inference].gives, PROBABILITY)


def results(
    question: Question,
    ground: GroundProgram,
    limits: Limits,
    explained: bool = False,
    chosen: QueryOptions | None = None,
) -> Sequence[Result]:
    """Return the asked atoms given the evidence. Any input's classes are equally likely."""
    if ground.evidence == FALSE:
        raise _impossible_evidence(ground, question.goals.evidence, limits)
    if has_many_certain(ground) and not explained:
        return CertainResults(certain_atoms(ground, question.goals.queries))
    literals = [ground.evidence, *ground.asked.values()]
    if not explained and all(x == FALSE or x in ground.certain for x in literals):
        found = [Result(atom, -math.inf if x == FALSE else 0.0) for atom, x in ground.asked.items()]
    else:
        found = _inferred(question, ground, limits, explained, chosen)
    return [
        r
        for r in found
        if r.log_probability > -math.inf or r.proofs or r.atom not in ground.matched
    ]


def _inferred(
    question: Question,
    ground: GroundProgram,
    limits: Limits,
    explained: bool,
    chosen: QueryOptions | None,
) -> list[Result]:
    # Imported here, so that plain Datalog starts without NumPy.
    from .._calls.numpy_backend import NumPyBackend
    from .._ground.arrays import ints, prior_log_weights
    from .._inference.explain import explain
    from .._inference.protocol import Gives, Settings
    from .._inference.table import inference_named, prepare

    options = chosen or QueryOptions()
    is_probability = options.quantity == PROBABILITY
    if options.shows_values and not is_probability:
        _refuse_evidence(question, ground, options.inference)
    settings = Settings(limits, draws=int(options.draws), is_chosen=chosen is not None, once=True)
    kind = inference_named(options.inference, question.goals)
    inference = prepare(kind, question, settings, ground)
    if inference.warning:
        warnings.warn(inference.warning, stacklevel=5)
    priors, numbers = prior_log_weights(ground), ints([range(len(ground.asked) + 1)])
    backend = NumPyBackend(priors[None], int(options.seed))
    if inference.gives is Gives.ESTIMATE and ground.evidence not in ground.certain:
        _draw_enough(inference, backend)
    total, *logs = inference.log_values(backend, numbers)[0].tolist()
    if total == -math.inf:
        raise _impossible_evidence(ground, question.goals.evidence, limits)
    errors = [None] * len(logs)
    if inference.gives is Gives.ESTIMATE:
        errors = inference.standard_errors(backend, numbers[:, 1:])[0].tolist()
    most = math.inf if inference.gives is Gives.SCORE else 0.0  # against rounding
    return [
        Result(
            atom, min(most, log - total), (explained and explain(inference, priors, n)) or (), error
        )
        for n, (atom, log, error) in enumerate(zip(ground.asked, logs, errors, strict=True), 1)
    ]


def _refuse_evidence(question: Question, ground: GroundProgram, inference: str) -> None:
    """A score takes the evidence as independent of the atom, so that it would cancel out."""
    if ground.evidence not in ground.certain:
        first = next(e for e in question.goals.evidence if ground.find(e.broken) != FALSE)
        cause = f'inference="{inference}" cannot answer a query given {first.span.quote}'
        raise Error(f'{first.span.place}: {cause}; use inference="sample"')


def _draw_enough(inference: "Inference", backend: "NumPyBackend") -> None:
    """Raise the inference's draws until enough of them meet the evidence."""
    from .._ground.arrays import ints

    settings = inference.settings
    enough = min(_ENOUGH_WORLDS, settings.draws / 2)
    deadline = work_seconds() + settings.limits.seconds
    for redraws in range(_MAX_REDRAWS + 1):
        started, draws = work_seconds(), settings.draws * _MORE_DRAWS**redraws
        inference.settings = settings._replace(draws=draws)
        kept = round(draws * math.exp(inference.log_values(backend, ints([[0]]))[0, 0]))
        if kept >= enough:
            return
        now = work_seconds()
        if now + (now - started) * _MORE_DRAWS > deadline:
            break
    cause = f"{kept:,} of {draws:,} drawn worlds met the evidence, which is too few for an estimate"
    raise Error(f'{cause}; use more `draws`, or inference="exact"')


def settled(question: Question, ground: GroundProgram, limits: Limits) -> bool | None:
    """Tell whether some asked atom holds given the evidence, or None if that is left to chance."""
    if has_many_certain(ground):
        return True
    literals = [literal for literal in ground.asked.values() if literal != FALSE]
    if ground.evidence in ground.certain and ground.certain.issuperset(literals):
        return bool(literals)
    draft = ground.draft()
    some = draft.define((literal,) for literal in literals)
    holding, failing = log_weights_of(*draft.with_evidence([some, ~some]), limits)
    if holding == failing == -math.inf:
        raise _impossible_evidence(ground, question.goals.evidence, limits)
    return holding > failing if -math.inf in (holding, failing) else None


def require_possible_evidence(question: Question, ground: GroundProgram, limits: Limits) -> None:
    if log_weights_of(ground, [ground.evidence], limits) == [-math.inf]:
        raise _impossible_evidence(ground, question.goals.evidence, limits)


def log_weights_of(ground: GroundProgram, literals: Sequence[int], limits: Limits) -> list[float]:
    """Return the weight of each literal's worlds, ignoring the evidence."""
    open_literals = [x for x in literals if atom_of(x) not in ground.certain]
    found = {x: -math.inf for x in literals if x < 0}
    if open_literals:
        from .._circuit.exact import compile_exact
        from .._circuit.walk import slot_values
        from .._ground.arrays import prior_log_weights

        circuit = compile_exact(ground, open_literals, limits)
        values = slot_values(circuit, prior_log_weights(ground))[circuit.roots]
        found |= zip(open_literals, values.tolist(), strict=True)
    return [found.get(literal, 0.0) for literal in literals]


def _impossible_evidence(
    ground: GroundProgram, evidence: Sequence[Evidence], limits: Limits
) -> RulesError:
    (last, instance), *others = conflict(ground, evidence, limits)
    message = f"no world satisfies {last.span.quote} ({last.span.place})"
    if others:
        listed = ", ".join(f"{item.span.quote} ({item.span.place})" for item, _ in others[::-1])
        message += f" together with {listed}"
    for item, own in [(last, instance), *others[::-1]]:
        if own:
            message += f"; {item.span.place if others else 'it'} is broken {own}"
    related = [(item.span, "conflicts with this") for item, _ in others[::-1]]
    return mistake("impossible-evidence", last.span, f"{message}; remove or correct one", related)


def conflict(
    ground: GroundProgram, evidence: Sequence[Evidence], limits: Limits, given: int = TRUE
) -> list[tuple[Evidence, str]]:
    """Return statements that no world with the literal satisfies, none of which can be left out.

    They come from the last to the first, each with the words for an instance that is broken.
    """
    draft, suspects, culprits = ground.draft(), list(evidence), list[Evidence]()

    def unbroken(items: Iterable[Evidence]) -> list[int]:
        return [~draft.find(item.broken) for item in items]

    while length := _count_to_clash(
        draft, [given, *unbroken(culprits)], unbroken(suspects), limits
    ):
        *suspects, culprit = suspects[:length]
        culprits.append(culprit)
    found = []
    for culprit in culprits:
        others = unbroken(item for item in culprits if item is not culprit)
        found.append((culprit, _broken_instance(draft, culprit, [given, *others], limits)))
    return found


def _count_to_clash(draft: Draft, fixed: list[int], literals: list[int], limits: Limits) -> int:
    """Return how many of the literals it takes to leave no world with all the fixed ones."""
    prefixes = [draft.define([tuple(fixed)])]
    for literal in literals:
        prefixes.append(draft.define([(prefixes[-1], literal)]))
    return log_weights_of(draft, prefixes, limits).index(-math.inf)


def _broken_instance(draft: Draft, item: Evidence, others: list[int], limits: Limits) -> str:
    """Describe the first instance that cannot be kept along with those before it."""
    broken = draft.find(item.broken)
    bodies, number = draft.bodies[broken], 0
    if len(bodies) > _MAX_INSTANCES:
        return ""
    if len(bodies) > 1:
        kept = [~draft.define([body]) for body in bodies]
        quick = replace(limits, seconds=min(limits.seconds, _INSTANCE_SECONDS))
        try:
            number = _count_to_clash(draft, others, kept, quick) - 1
        except Error:  # too large, and the statements alone say enough
            return ""
    return describe(draft, broken, number)
