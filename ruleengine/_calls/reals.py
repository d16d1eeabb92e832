"""Completes a batch's questions with the real numbers whose distributions a network gives."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .._core.hidden import ALWAYS, DRAWN, DRAWS, SPANS, class_term, classes_name
from .._core.program import TESTS
from .._diagnostics import Error
from .._ground.arrays import Floats
from .._ground.question import Question
from .._inference.protocol import Gives
from .._inference.table import UnableError
from .._values import Row, Term, exact
from .arrays import Distributions
from .asked import asked_of
from .batch import Array, Groups, Rows, cropped
from .comparing import NumberQuestions, as_facts
from .footprint import question_bytes
from .intervals import Intervals, described
from .keyed import Keys
from .numbers import HOLDS, UNDEFINED, GivenNumbers, with_terms
from .preparing import Preparer
from .thresholds import NotLinearError, Place, Thresholds, reals_in

# Draws with the same outcomes of so many tests make one class. With more, each is run on its own.
_MOST_DRAWN_TESTS = 8
_ADVICE = 'use inference="sample" or "auto"'


class _RealForm(NamedTuple):
    """What the samples of one structure ask, whatever their numbers."""

    question: Question  # with its hidden inputs, but for the tests
    given_tests: Keys
    real_tests: Keys
    thresholds: Thresholds | None  # None if the numbers are drawn
    tests: Keys  # the keys of the hidden input: the given tests, and then the conditions
    are_variables: bool
    may_coincide: bool


class RealQuestions(NumberQuestions):
    """Serves one batch. Its `given` numbers, if it has any, are compared as they always are."""

    def __init__(
        self,
        preparer: Preparer,
        numbers: GivenNumbers,
        scorers: tuple[str, ...],
        reals: Mapping[str, Distributions],
    ) -> None:
        super().__init__(preparer, numbers, scorers, shares_circuits=True)
        self._reals, self._widths = reals, {name: set[int]() for name in reals}
        self.intervals = Intervals({name: own.shape for name, own in reals.items()})
        self._draws: dict[str, Floats] = {}  # by input, `[batch, *indices, draws]`
        self._picks: dict[int, list[tuple[Rows, Any, dict[str, tuple[int, ...]]]]] = {}
        if preparer.kind.gives is Gives.SCORE:
            cause = f'inference="{preparer.name}" would treat the comparisons of `{min(reals)}`'
            advice = 'use "exact", "auto" or "sample"'
            raise UnableError(f"{cause} as independent; {advice}", f"`{min(reals)}`")

    def logits(self) -> dict[str, Array]:
        """Return those of the hidden inputs that the questions have."""
        found = {}
        for name, widths in self._widths.items():
            if widths:
                logits = self._reals[name].class_logits(self.intervals.edges[name])
                for width in widths:
                    own = logits if width == logits.shape[-1] else logits[..., :width]
                    found[classes_name(name, width)] = own
        for width, picks in self._picks.items():
            found[classes_name(DRAWN, width)] = self._drawn_logits(width, picks)
        return found

    def _with_numbers(self, question: Question, rows: Rows) -> Iterator[tuple[Question, Rows]]:
        for name in () if len(rows) else self._reals:
            question = question.with_facts(name, ())
        return super()._with_numbers(question, rows)

    def _with_compared(
        self, question: Question, own: GivenNumbers, samples: Rows, rows: Rows
    ) -> Iterator[tuple[Question, Rows]]:
        if not (form := self._form(question, self._compared)):
            yield from self._with_each_draw(question, own, samples, rows)
        elif form.may_coincide and self._compared and self._preparer.program.disjunctions:
            for alike, some in as_facts(question, own, self._compared, samples):
                stated = self._form(alike, [])
                assert stated
                yield from self._in_form(stated, question, own, some, rows)
        else:
            yield from self._in_form(form, question, own, samples, rows)

    def _in_form(
        self, form: _RealForm, question: Question, own: GivenNumbers, samples: Rows, rows: Rows
    ) -> Iterator[tuple[Question, Rows]]:
        outcomes, shapes = own.outcomes(form.given_tests, samples), dict(question.shapes)
        if thresholds := form.thresholds:
            values = thresholds.values(own, samples)
            for name in self._reals:
                self._widths[name].add(width := thresholds.width(name))
                self.intervals.add(name, width - 1, shapes[name], rows[samples], values)
            if thresholds.conditions:
                outcomes = np.column_stack([outcomes, *thresholds.outcomes(own, samples, values)])
            is_undefined = np.isnan(sum(cut for cuts in values.values() for cut in cuts))
        else:
            values = {}
            is_undefined = self._draw_outcomes(form.real_tests, question, own, samples, rows)
        if form.given_tests:
            is_undefined = is_undefined | (outcomes == UNDEFINED).any(1)
        for row in is_undefined.nonzero()[0].tolist() if is_undefined.any() else ():
            trial = self._on_every_side(question, values, row, rows[samples[row]])
            self._require_sound(form.question, trial, own, samples[row], outcomes[row])
        if not form.tests:
            return iter([(form.question, samples)])
        return self._with_tests(
            form.question, form.tests, form.are_variables, outcomes, samples, rows
        )

    def _on_every_side(
        self, question: Question, values: Mapping[Place, list[Any]], row: int, sample: int
    ) -> Question:
        """State several values of each real number, so that the rules meet all that they can."""
        for name in self._reals:
            facts = []
            for place, index in enumerate(question.index_rows(name)):
                cuts = [cut[row] for cut in values.get((name, place), ())]
                tried = [cut + side * 1e-9 * (1 + abs(cut)) for cut in cuts for side in (-1, 1)]
                if name in self._draws:
                    draws = self._draws[name][sample]
                    tried += [draws.min(), draws.max()]
                facts += [(*index, exact(Fraction(x))) for x in [1, *tried] if math.isfinite(x)]
            question = question.with_facts(name, facts)
        return question

    def _form(self, question: Question, compared: list[str]) -> _RealForm | None:
        """Return None if the rules must run on each draw."""
        cache, key = self._preparer.cache, (_RealForm, question, self._scorers)
        found: tuple[_RealForm | None] | None = cache.get(key)
        if found is None:
            form = self._new_form(with_terms(question, [*compared, *self._reals]))
            cache.put(
                key, found := (form,), 2 * question_bytes(form.question if form else question)
            )
        return found[0]

    def _new_form(self, general: Question) -> _RealForm | None:
        preparer = self._preparer
        if escaped := self._reals.keys() - preparer.goals.compared.names:
            self._require_draws(min(escaped), "the rules do more than compare it")
            return None
        asked = asked_of(preparer, general, (*self._scorers, TESTS))
        real = tuple(key for key in asked.keys[TESTS] if reals_in(key[0], self._reals))
        given = tuple(key for key in asked.keys[TESTS] if not reals_in(key[0], self._reals))
        terms: list[Any] = [term for (term,) in real]
        try:
            exactly = Thresholds(terms, frozenset(self._reals))
        except NotLinearError as error:
            name, _ = min(reals_in(error.test, self._reals))
            shown = described(error.test, general)
            self._require_draws(name, f"`{shown}` is not linear in just one such number")
            if len(terms) > _MOST_DRAWN_TESTS:
                return None
            question, thresholds, tests = _with_outcomes(general, terms), None, given
        else:
            question, thresholds = self._with_classes(general, exactly), exactly
            tests = (*given, *zip(exactly.conditions))
        is_probability = preparer.kind.gives in (Gives.EXACT, Gives.ESTIMATE)
        are_variables = bool(tests) and is_probability and self._can_share(question, tests)
        question = question if tests else question.with_keys(TESTS, ()).with_facts(TESTS, ())
        return _RealForm(
            question, given, real, thresholds, tests, are_variables, asked.may_coincide
        )

    def _with_classes(self, question: Question, thresholds: Thresholds) -> Question:
        indices = {name: list(question.index_rows(name)) for name in self._reals}
        for name in self._reals:
            hidden = classes_name(name, thresholds.width(name))
            if self._preparer.program.inputs[name].key_types:
                question = question.with_keys(hidden, tuple(indices[name]))
            else:
                question = _with_shape(question, hidden, dict(question.shapes)[name])
        spans = [
            (test, (*indices[name][place], class_term(name, number)), condition)
            for test, (name, place), number, condition in thresholds.spans
        ]
        return question.with_facts(SPANS, spans)

    # What no thresholds can answer is estimated from draws.

    def _require_draws(self, name: str, cause: str) -> None:
        if self._preparer.kind.gives is not Gives.ESTIMATE:
            place = self._preparer.program.inputs[name].span.place
            message = f"{place}: `{name}` has no exact answer here, since {cause}; {_ADVICE}"
            raise UnableError(message, f"`{name}`")

    def _drawn(self, question: Question, rows: Rows) -> dict[str, Floats]:
        """Return these samples' draws, `[samples * draws, places]`."""
        count, shapes = self._preparer.settings.draws, dict(question.shapes)
        self._draws = self._draws or {name: own.draws(count) for name, own in self._reals.items()}
        return {
            name: np.moveaxis(cropped(own, rows, shapes[name]), -1, 1).reshape(
                len(rows) * count, math.prod(shapes[name])
            )
            for name, own in self._draws.items()
        }

    def _draw_outcomes(
        self, tests: Keys, question: Question, own: GivenNumbers, samples: Rows, rows: Rows
    ) -> Any:
        """Give each draw the class of its tests' outcomes. Tell where some are undefined."""
        count = self._preparer.settings.draws
        arrays = {name: array[samples].repeat(count, 0) for name, array in own.arrays.items()}
        every = GivenNumbers(self._preparer.program, arrays | self._drawn(question, rows[samples]))
        outcomes = every.outcomes(tests, np.arange(len(samples) * count))
        outcomes = outcomes.reshape(len(samples), count, len(tests))
        classes = (outcomes == HOLDS) @ (1 << np.arange(len(tests)))
        picks = self._picks.setdefault(2 ** len(tests), [])
        picks.append((rows[samples], classes, dict(question.shapes)))
        return (outcomes == UNDEFINED).any((1, 2))

    def _with_each_draw(
        self, question: Question, own: GivenNumbers, samples: Rows, rows: Rows
    ) -> Iterator[tuple[Question, Rows]]:
        if self._scorers:
            cause = f"the rules run on each draw of `{min(self._reals)}`, so no scorer can be asked"
            raise Error(f"{cause}; pass `{self._scorers[0]}=Keyed(keys, logits)`")
        count = self._preparer.settings.draws
        drawn = GivenNumbers(self._preparer.program, self._drawn(question, rows[samples]))
        picks = self._picks.setdefault(count, [])
        picks.append((rows[samples], np.arange(count), dict(question.shapes)))
        for number, sample in enumerate(samples):
            draws: list[Row] = []
            for draw in range(number * count, (number + 1) * count):
                facts = drawn.as_facts(question._replace(facts=()), self._reals, draw).facts
                draws.append(tuple((name, tuple(stated)) for name, stated in facts))
            alone = own.as_facts(question, self._compared, sample)
            for name in self._reals:
                alone = alone.with_facts(name, ())
            alone = _with_shape(alone, classes_name(DRAWN, count), ())
            yield alone.with_facts(DRAWS, [tuple(draws)]), samples[number : number + 1]

    def _drawn_logits(
        self, width: int, picks: list[tuple[Rows, Any, dict[str, tuple[int, ...]]]]
    ) -> Array:
        """A class weighs as much as its draws, whose densities pass the gradient on."""
        first = next(iter(self._reals.values()))
        classes = np.zeros((first.shape[0], self._preparer.settings.draws), np.int64)
        is_own = {name: np.zeros(own.shape, np.bool_) for name, own in self._reals.items()}
        for rows, picked, shapes in picks:
            classes[rows] = picked
            for name, mask in is_own.items():
                cropped(mask, None, shapes[name])[rows] = True
        densities = (own.log_densities(self._draws[n], is_own[n]) for n, own in self._reals.items())
        return first.share_logits(sum(densities), classes, width)


def with_real_keys(
    preparer: Preparer, groups: Groups, reals: tuple[str, ...], scorers: tuple[str, ...]
) -> Groups:
    """Give the questions the keys that the rules ask of these real inputs' scorers."""
    inputs, compared, found = preparer.program.inputs, preparer.goals.compared.names, []
    for question, rows in groups:
        numbers = [name for name, _ in question.shapes if inputs[name].is_number]
        if escaped := {*reals, *numbers} - compared:
            cause = f"the rules do more than compare `{min(escaped)}`, so no scorer can be asked"
            raise Error(f"{cause}; pass `{reals[0]}=Keyed(keys, distribution)`")
        general = with_terms(question, numbers)
        keys = asked_of(preparer, general, (*reals, *scorers, TESTS)).keys if len(rows) else {}
        for name in reals:
            question = question.with_keys(name, keys.get(name, ()))
        found.append((question, rows))
    return found


def _with_shape(question: Question, hidden: str, shape: tuple[int, ...]) -> Question:
    """Hidden inputs follow the declared ones, in the order of their names."""
    declared = question.goals.program.inputs
    own = [each for each in question.shapes if each[0] in declared]
    others = [each for each in question.shapes if each[0] not in declared]
    return question._replace(shapes=(*own, *sorted([*others, (hidden, shape)])))


def _with_outcomes(question: Question, tests: list[Term]) -> Question:
    """Add a variable whose class has a bit for each test."""
    width = 2 ** len(tests)
    spans = [
        (test, (class_term(DRAWN, number),), ALWAYS)
        for bit, test in enumerate(tests)
        for number in range(width)
        if number >> bit & 1
    ]
    return _with_shape(question, classes_name(DRAWN, width), ()).with_facts(SPANS, spans)
