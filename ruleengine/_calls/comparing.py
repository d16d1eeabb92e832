"""Completes a batch's questions with its `given` numbers, so that samples can share a circuit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.program import TESTS
from .._diagnostics import Error
from .._ground.question import Question
from .._inference.protocol import Gives
from .asked import asked_of
from .batch import Groups, Rows
from .footprint import question_bytes
from .keyed import Keys
from .numbers import HOLDS, UNDEFINED, GivenNumbers, Outcomes, with_terms
from .preparing import Preparer

# Without the numbers' values grounding may not end, as when one of them bounds a recursion.
_BUDGET = {"atoms": 100_000, "rules": 300_000}
_TEST_BYTES = 1_000


class _Comparisons(NamedTuple):
    """What the rules compare in the samples of one structure, whatever their numbers."""

    tests: Keys | None = None  # None if the numbers must be facts
    are_variables: bool = False  # or else each outcome of the tests has its own question


class NumberQuestions:
    """Serves one batch. `scorers` are the inputs whose keys the questions still lack."""

    def __init__(
        self,
        preparer: Preparer,
        numbers: GivenNumbers,
        scorers: tuple[str, ...],
        shares_circuits: bool,
    ) -> None:
        self._preparer, self._numbers, self._scorers = preparer, numbers, scorers
        compared = preparer.goals.compared.names if shares_circuits else ()
        self._compared = [name for name in numbers.arrays if name in compared]
        self._outcomes: list[tuple[Rows, Outcomes]] = []

    def of(self, groups: Groups) -> Groups:
        return [own for group in groups for own in self._with_numbers(*group)]

    def tests(self, size: int) -> NDArray[np.int64] | None:
        """Return `[batch, n]`, the hidden input that says which comparisons hold, if it is used."""
        if not self._outcomes:
            return None
        tests = np.zeros((size, max(own.shape[1] for _, own in self._outcomes)), np.int64)
        for rows, outcomes in self._outcomes:
            tests[rows, : outcomes.shape[1]] = outcomes == HOLDS
        return tests

    def _with_numbers(self, question: Question, rows: Rows) -> Iterator[tuple[Question, Rows]]:
        if not len(rows):
            for name in self._numbers.arrays:
                question = question.with_facts(name, ())
            yield question, rows
            return
        own = self._numbers.of(question, rows)
        plain = [name for name in own.arrays if name not in self._compared]
        for alike, samples in as_facts(question, own, plain, np.arange(len(rows))):
            for found, some in self._with_compared(alike, own, samples, rows):
                yield found, rows[some]

    def _with_compared(
        self, question: Question, own: GivenNumbers, samples: Rows, rows: Rows
    ) -> Iterator[tuple[Question, Rows]]:
        """`samples` count within `own`, whose samples are these `rows` of the batch."""
        general = with_terms(question, self._compared)
        tests, are_variables = self._comparisons(general) if self._compared else _Comparisons()
        if tests is None:
            yield from as_facts(question, own, self._compared, samples)
            return
        outcomes = own.outcomes(tests, samples)
        for row in np.flatnonzero((outcomes == UNDEFINED).any(1)).tolist():
            self._require_sound(general, question, own, samples[row], outcomes[row])
        yield from self._with_tests(general, tests, are_variables, outcomes, samples, rows)

    def _require_sound(
        self, general: Question, question: Question, own: GivenNumbers, sample: int, tests: Outcomes
    ) -> None:
        """Only the rules can tell whether a missing number is an error in this sample."""
        cache, mark = self._preparer.cache, tests.tobytes() + own.gaps(sample)
        if not cache.get(key := ("is sound", general, self._scorers, mark)):
            asked_of(self._preparer, own.as_facts(question, self._compared, sample), self._scorers)
            cache.put(key, True, question_bytes(general) + len(mark))

    def _with_tests(
        self,
        general: Question,
        tests: Keys,
        are_variables: bool,
        outcomes: Outcomes,
        samples: Rows,
        rows: Rows,
    ) -> Iterator[tuple[Question, Rows]]:
        if are_variables:
            self._outcomes.append((rows[samples], outcomes))
            yield general.with_keys(TESTS, tests), samples
            return
        for alike in _alike(outcomes == HOLDS):
            holding = [tests[n] for n in np.flatnonzero(outcomes[alike[0]] == HOLDS).tolist()]
            yield general.with_keys(TESTS, ()).with_facts(TESTS, holding), samples[alike]

    def _comparisons(self, general: Question) -> _Comparisons:
        cache, key = self._preparer.cache, (_Comparisons, general, self._scorers)
        found: _Comparisons | None = cache.get(key)
        if found is None:
            found = self._new_comparisons(general)
            cache.put(key, found, question_bytes(general) + _TEST_BYTES * len(found.tests or ()))
        return found

    def _new_comparisons(self, general: Question) -> _Comparisons:
        preparer, limits = self._preparer, self._preparer.settings.limits
        budget = {name: min(most, getattr(limits, name)) for name, most in _BUDGET.items()}
        try:
            asked = asked_of(preparer, general, (*self._scorers, TESTS), replace(limits, **budget))
        except Error:  # it may lie where no sample's numbers lead
            return _Comparisons()
        # A score depends on the form of the rules, so a test must not stay in it as a variable.
        is_probability = preparer.kind.gives in (Gives.EXACT, Gives.ESTIMATE)
        if asked.may_coincide and (preparer.program.disjunctions or not is_probability):
            return _Comparisons()
        tests = asked.keys[TESTS]
        return _Comparisons(tests, is_probability and self._can_share(general, tests))

    def _can_share(self, general: Question, tests: Keys) -> bool:
        """Tell whether one inference serves all outcomes of the tests, as well as any could."""
        if self._scorers:
            return False
        try:
            [(inference, _)] = self._preparer.serving([general.with_keys(TESTS, tests)])
        except Error:
            return False
        return inference.gives is Gives.EXACT or not self._preparer.kind.may_be_exact()


def as_facts(
    question: Question, own: GivenNumbers, names: list[str], samples: Rows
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
