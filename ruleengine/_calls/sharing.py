"""Lets samples that differ only in their names, or in the order of their keys, ask one question.

The names that the rules do not know are replaced by stand-ins, numbered by the part that each plays
in the sample. If the rules turn out to order or to read a stand-in, the sample keeps its own names.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

from .._cache import Cache
from .._core import program as core
from .._core.operations import NAMED_FUNCTIONS, STAND_IN
from .._diagnostics import Error, RulesError
from .._ground.question import Goals, Question
from .._values import Row, Term, sort_key
from .footprint import question_bytes

Made = TypeVar("Made")
_ROUNDS = 12  # of telling names apart by their neighbours; any that are left go by their spelling


class Renaming(NamedTuple):
    """How a shared question stands for a sample's own."""

    names: Mapping[str, str] = {}  # the sample's own, by stand-in
    places: Mapping[str, list[int]] = {}  # by input: where each key stands among the sample's own

    def own(self, value: Any) -> Any:
        return renamed(value, self.names) if self.names else value

    def shared(self, value: Any) -> Any:
        return renamed(value, {name: stand_in for stand_in, name in self.names.items()})


UNCHANGED = Renaming()


def renamed(value: Any, names: Mapping[str, str]) -> Any:
    kind = type(value)
    if kind is str:
        return names.get(value, value)
    if kind is tuple:
        return tuple([renamed(part, names) for part in value])
    return Term(value.name, renamed(value.arguments, names)) if kind is Term else value


def names_in(values: Iterable[Any]) -> list[str]:
    found, pending = [], list(values)
    for value in pending:
        kind = type(value)
        if kind is tuple:
            pending += value
        elif kind is Term:
            pending += value.arguments
        elif kind is not int and isinstance(value, str):
            found.append(value)
    return found


class Form(NamedTuple):
    """The question that a sample asks in place of its own."""

    question: Question
    renaming: Renaming


class Sharing:
    """Finds the forms of the questions about some goals."""

    def __init__(self, goals: Goals, cache: Cache) -> None:
        self._goals, self._cache = goals, cache

    def form(self, question: Question) -> Form:
        if not (question.facts or question.keys):
            return Form(question, UNCHANGED)
        form: Form | None = self._cache.get((Form, question))
        if form is None:
            form = self._with_stand_ins(question)
            if form is None or self._cache.get(("needs names", form.question)):
                form = _sorted(question, {})
            self._cache.put((Form, question), form, 2 * question_bytes(question))
        return form

    def answer(
        self,
        question: Question,
        make: Callable[[Question], Made],
        needs_names: Callable[[Made], bool] = lambda made: False,
    ) -> tuple[Made, Renaming]:
        """Apply `make` to a question's shared form or, if that will not do, to its own names."""
        shared, renaming = self.form(question)
        if renaming.names:
            made = unless_refused(make, shared)
            if made is not None and not needs_names(made):
                return made, renaming
            self._cache.put(("needs names", shared), True, question_bytes(shared))
            self._cache.forget((Form, question))
            shared, renaming = _sorted(question, {})
        return make(shared), renaming

    def _with_stand_ins(self, question: Question) -> Form | None:
        tables = [rows for _, rows in (*question.facts, *question.keys)]
        names = set(names_in(chain.from_iterable(tables)))
        if not names or self._known_names is None or not (free := names - self._known_names):
            return None
        stand_ins = {name: f"{STAND_IN}{n}" for n, name in enumerate(_by_part(free, tables))}
        own = {stand_in: name for name, stand_in in stand_ins.items()}
        return _sorted(_with_names(question, stand_ins), own)

    @cached_property
    def _known_names(self) -> set[str] | None:
        """None if the rules make names, since one of those may turn out to be a sample's own."""
        goals = self._goals
        program, reached = goals.program, goals.plan().predicates
        rules = [rule for rule in program.rules if rule.head.predicate in reached]
        shown = [e for rule in rules for e in chain(rule.head.args, core.expressions_in(rule.body))]
        calls = list(core.calls_in(shown))
        if any(map(_makes_names, calls)):
            return None
        types: list[Any] = [*(arg for call in calls for arg in call.args), *shown]
        types += [*(each.types for each in goals.outputs), *program.inputs, "true", "false"]
        types += [(each.indices, each.classes) for each in program.inputs.values()]
        names = set(names_in(types))
        for predicate in reached:
            stored = program.stored.get(predicate)
            names.update(names_in(set(chain.from_iterable(stored.rows))) if stored else ())
        return names


def _makes_names(call: core.Application) -> bool:
    built_in = NAMED_FUNCTIONS.get((call.function, len(call.args)))
    return call.function == core.PYTHON or bool(built_in and "name" in built_in.gives)


def unless_refused(make: Callable[[Question], Made], shared: Question) -> Made | None:
    """Return None if the rules refuse stand-ins. They may need the names, and if not, the error
    should show those. A limit would only be passed again."""
    try:
        return make(shared)
    except Error as error:
        if isinstance(error, RulesError) and error._overrun:
            raise
        return None


def stand_ins_in(values: Iterable[Any]) -> list[str]:
    return [name for name in names_in(values) if name.startswith(STAND_IN)]


def _with_names(question: Question, names: Mapping[str, str]) -> Question:
    facts = tuple((n, frozenset(renamed(tuple(rows), names))) for n, rows in question.facts)
    keys = tuple((name, renamed(rows, names)) for name, rows in question.keys)
    return question._replace(facts=facts, keys=keys)


def _sorted(question: Question, names: Mapping[str, str]) -> Form:
    """Sort each input's keys. `names` are the sample's own, by the stand-ins that it has."""
    listed, places = [], {}
    for name, keys in question.keys:
        order = list(range(len(keys)))
        if name != core.TESTS and (by_value := _sorted_places(keys)) != order:
            order = places[name] = by_value
        listed.append((name, tuple(map(keys.__getitem__, order))))
    shared = question._replace(keys=tuple(listed)) if places else question
    return Form(shared, Renaming(names, places))


def _sorted_places(rows: tuple[Row, ...]) -> list[int]:
    try:
        return sorted(range(len(rows)), key=rows.__getitem__)
    except TypeError:  # terms, or values of several kinds
        return sorted(range(len(rows)), key=lambda place: sort_key(rows[place]))


def _by_part(free: set[str], tables: list[Collection[Row]]) -> list[str]:
    """Order names by the rows that they stand in, and then by their neighbours', and so on.

    Any order is right. This one is the same for nearly all samples that differ only in names.
    """
    if len(free) == 1:
        return list(free)
    blanks, mentions = dict.fromkeys(free, ""), []
    for number, rows in enumerate(tables):
        for row in rows:
            if own := [name for name in names_in(row) if name in free]:
                mentions.append((f"{number} {renamed(row, blanks)}", own))
    ranks: dict[str, float] = dict.fromkeys(sorted(free), 0)
    count = 1
    for _ in range(_ROUNDS):
        seen: dict[str, list[Any]] = {name: [] for name in ranks}
        for shape, own in mentions:
            around = [ranks[name] for name in own]
            for place, name in enumerate(own):
                seen[name].append((shape, place, *around))
        marks = {name: (ranks[name], *sorted(own)) for name, own in seen.items()}
        numbers = {mark: number for number, mark in enumerate(sorted(set(marks.values())))}
        ranks = {name: numbers[mark] for name, mark in marks.items()}
        if len(numbers) == len(free):
            break
        if len(numbers) == count:
            _single_one_out(ranks)
        count = len(numbers)
    return sorted(ranks, key=ranks.__getitem__)


def _single_one_out(ranks: dict[str, float]) -> None:
    """Of names that play the same part, any may come first."""
    order = sorted(ranks, key=ranks.__getitem__)
    first = next(a for a, b in pairwise(order) if ranks[a] == ranks[b])
    ranks[first] -= 0.5
