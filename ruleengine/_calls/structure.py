"""Completes a batch's questions with its `given` numbers and with the keys of its scorers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.operations import SpellingError
from .._core.program import TESTS
from .._diagnostics import Error
from .._ground.question import Goals, Question
from .._inference.protocol import Gives, Inference
from .._values import Row
from .asked import asked_of
from .cache import InferenceCache
from .keyed import Keys
from .numbers import HOLDS, UNDEFINED, Numbers, Outcomes, Rows, with_terms
from .sharing import UNCHANGED, Renaming, has_stand_ins, through_shared

Questions = list[tuple[Question, list[int] | None]]
# Without the numbers' values grounding may not end, as when one of them bounds a recursion.
_BUDGET = {"atoms": 100_000, "rules": 300_000}
_MAX_REMEMBERED = 20_000


def prepared(cache: InferenceCache, question: Question) -> tuple[Inference, Renaming]:
    """Return the inference that serves a question, which other samples may share."""
    if not (question.facts or question.keys) or question in cache.prepared:
        return cache[question], UNCHANGED

    def prepare(shared: Question) -> Inference:
        inference = cache[shared]
        if not inference.is_grounded and has_stand_ins(shared):
            raise SpellingError  # a world that is drawn later may still need the names
        return inference

    return through_shared(question, prepare)


class _Route:
    """How the samples of one structure are served, whatever their numbers."""

    def __init__(self, tests: Keys | None, is_open: bool) -> None:
        self.tests = tests  # None if the numbers must be facts
        self.is_open = is_open  # the tests are variables; or else each outcome has its own question
        self.sound: set[bytes] = set()  # outcomes with something undefined that raise no error


def _routes(goals: Goals) -> dict[tuple[Question, tuple[str, ...]], _Route]:
    return {}


class Structure:
    """The questions of one batch.

    Attributes:
        questions: Each with its samples.
        tests: `[batch, n]`, the hidden input that says which comparisons of numbers hold.
    """

    def __init__(
        self,
        cache: InferenceCache,
        size: int,
        questions: Questions,
        numbers: dict[str, NDArray[Any]],
        scorers: tuple[str, ...],
        shares_circuits: bool = True,
    ) -> None:
        self._cache, self._scorers = cache, scorers
        self._numbers = Numbers(cache.program, numbers)
        compared = cache.goals.compared.names if numbers and shares_circuits else ()
        self._compared = [name for name in numbers if name in compared]
        self._open: list[tuple[Rows, Outcomes]] = []
        self.size, self.questions = size, questions
        if numbers:
            self.questions = [own for each in questions for own in self._with_numbers(*each)]
        if scorers:
            self.questions = [(self._with_asked_keys(each), rows) for each, rows in self.questions]
        self.tests: NDArray[np.int64] | None = None
        if self._open:
            self.tests = np.zeros((size, max(own.shape[1] for _, own in self._open)), np.int64)
            for rows, outcomes in self._open:
                self.tests[rows, : outcomes.shape[1]] = outcomes == HOLDS

    def keys(self, name: str) -> list[Keys]:
        """Return each sample's keys of an input."""
        found: list[Keys] = [()] * self.size
        for question, rows in self.questions:
            keys = dict(question.keys)[name]
            for row in range(self.size) if rows is None else rows:
                found[row] = keys
        return found

    def spelling(self, sample: int) -> Callable[[Row], Row]:
        """Return what puts a sample's numbers in place of their terms."""
        question = next(q for q, rows in self.questions if rows is None or sample in rows)
        own = self._numbers.of(question, np.array([sample]))
        return lambda row: tuple(own.spelt(value, 0) for value in row)

    def _with_asked_keys(self, question: Question) -> Question:
        if not self.size:
            keys: dict[str, Keys] = dict.fromkeys(self._scorers, ())
        else:
            keys = asked_of(question, self._scorers, self._cache.settings.limits).keys
        for name in self._scorers:
            question = question.with_keys(name, keys[name])
        return question

    def _with_numbers(
        self, question: Question, stated: list[int] | None
    ) -> Iterator[tuple[Question, list[int] | None]]:
        if not self.size:
            for name in self._numbers.arrays:
                question = question.with_facts(name, ())
            yield question, None
            return
        rows = np.arange(self.size) if stated is None else np.array(stated)
        own = self._numbers.of(question, rows)
        plain = [name for name in own.arrays if name not in self._compared]
        for alike, samples in _as_facts(question, own, plain, np.arange(len(rows))):
            for found, some in self._with_compared(alike, own, samples, rows):
                yield found, rows[some].tolist()

    def _with_compared(
        self, question: Question, own: Numbers, samples: Rows, rows: Rows
    ) -> Iterator[tuple[Question, Rows]]:
        """`samples` count within `own`, whose samples are these `rows` of the batch."""
        general = with_terms(question, self._compared)
        route = self._route(general) if self._compared else None
        if route is None or route.tests is None:
            yield from _as_facts(question, own, self._compared, samples)
            return
        outcomes = own.outcomes(route.tests, samples)
        for row in np.flatnonzero((outcomes == UNDEFINED).any(1)).tolist():
            mark = outcomes[row].tobytes() + own.gaps(samples[row])
            if mark not in route.sound:
                # Only the rules can tell whether a missing number is an error in this sample.
                as_facts = own.as_facts(question, self._compared, samples[row])
                asked_of(as_facts, self._scorers, self._cache.settings.limits)
                if len(route.sound) >= _MAX_REMEMBERED:
                    route.sound.clear()
                route.sound.add(mark)
        if route.is_open:
            self._open.append((rows[samples], outcomes))
            yield general.with_keys(TESTS, route.tests), samples
            return
        for alike in _alike(outcomes == HOLDS):
            holding = [route.tests[n] for n in np.flatnonzero(outcomes[alike[0]] == HOLDS).tolist()]
            yield general.with_keys(TESTS, ()).with_facts(TESTS, holding), samples[alike]

    def _route(self, general: Question) -> _Route:
        routes = self._cache.goals.derived(_routes)
        if (route := routes.get((general, self._scorers))) is None:
            if len(routes) >= _MAX_REMEMBERED:
                routes.clear()
            route = routes[general, self._scorers] = self._new_route(general)
        return route

    def _new_route(self, general: Question) -> _Route:
        cache, limits = self._cache, self._cache.settings.limits
        budget = replace(
            limits, **{n: min(most, getattr(limits, n)) for n, most in _BUDGET.items()}
        )
        try:
            asked = asked_of(general, (*self._scorers, TESTS), budget)
        except Error:  # it may lie where no sample's numbers lead
            return _Route(None, False)
        # A score depends on the form of the rules, so a test must not stay in it as a variable.
        is_probability = cache.kind.gives in (Gives.EXACT, Gives.ESTIMATE)
        if asked.may_coincide and (cache.program.disjunctions or not is_probability):
            return _Route(None, False)
        tests = asked.keys[TESTS]
        if self._scorers or not is_probability:
            return _Route(tests, False)
        try:
            inference, _ = prepared(cache, general.with_keys(TESTS, tests))
        except Error:
            return _Route(tests, False)
        return _Route(tests, inference.gives is Gives.EXACT or not cache.kind.may_be_exact())


def _as_facts(
    question: Question, own: Numbers, names: list[str], samples: Rows
) -> Iterator[tuple[Question, Rows]]:
    if not names:
        yield question, samples
        return
    raw = [np.ascontiguousarray(own.arrays[name][samples]).view(np.uint8) for name in names]
    for alike in _alike(np.hstack(raw)):
        yield own.as_facts(question, names, samples[alike[0]]), samples[alike]


def _alike(table: NDArray[Any]) -> list[list[int]]:
    """Return the numbers of the rows, with equal rows together."""
    groups: dict[bytes, list[int]] = {}
    for number, row in enumerate(table):
        groups.setdefault(row.tobytes(), []).append(number)
    return list(groups.values())
