"""Lets samples that differ only in their names, or in the order of their keys, ask one question.

The names that the rules do not know are replaced by stand-ins, numbered by the part that each plays
in the sample. Grounding raises `SpellingError` if it turns out to order or to read a stand-in, and
that sample then keeps its own names.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

from .._core import program as core
from .._core.operations import STAND_IN, SpellingError
from .._diagnostics import Error
from .._ground.question import Goals, Question
from .._values import Row, Term, sort_key

Made = TypeVar("Made")
_ROUNDS = 12  # of telling names apart by their neighbours; any that are left go by their spelling
_MAX_REMEMBERED = 100_000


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


class _Knowledge:
    """What the rules know of names."""

    def __init__(self, goals: Goals) -> None:
        program, reached = goals.program, goals.plan().predicates
        rules = [rule for rule in program.rules if rule.head.predicate in reached]
        shown = [e for rule in rules for e in chain(rule.head.args, core.expressions_in(rule.body))]
        calls = list(core.calls_in(shown))
        # A name that is made while grounding may turn out to be one of a sample's own.
        self.makes_names = any(map(_makes_names, calls))
        types: list[Any] = [*(arg for call in calls for arg in call.args), *shown]
        types += [goals.output and goals.output.types, *program.inputs, "true", "false"]
        types += [(each.indices, each.classes) for each in program.inputs.values()]
        self.names = set(names_in(types))
        for predicate in reached:
            stored = program.stored.get(predicate)
            self.names.update(names_in(set(chain.from_iterable(stored.rows))) if stored else ())
        self.spelt: set[int] = set()  # the hashes of the shared questions that need real names


def _makes_names(call: core.Call) -> bool:
    function = call.args[0] if call.function == core.CALL_OR_TERM else call.function
    return function in (core.PYTHON, "lower", "concat")


def through_shared(question: Question, use: Callable[[Question], Made]) -> tuple[Made, Renaming]:
    """Apply `use` to the shared form of a question, or to its own if the rules need that."""
    free = set(_names_of(question))
    known = question.goals.derived(_Knowledge) if free else None
    if known and not known.makes_names and (free := free - known.names):
        order = _by_part(free, [rows for _, rows in (*question.facts, *question.keys)])
        stand_ins = {name: f"{STAND_IN}{number}" for number, name in enumerate(order)}
        shared, places = _in_order(_with_names(question, stand_ins))
        if not (known.spelt and hash(shared) in known.spelt):
            try:
                return use(shared), Renaming({new: old for old, new in stand_ins.items()}, places)
            except Error as error:
                # Any other message should also show the sample's own names, if it shows some.
                if not (isinstance(error, SpellingError) or _shows_stand_in(error)):
                    raise
            if len(known.spelt) >= _MAX_REMEMBERED:
                known.spelt.clear()
            known.spelt.add(hash(shared))
    shared, places = _in_order(question)
    return use(shared), Renaming({}, places) if places else UNCHANGED


def _names_of(question: Question) -> list[str]:
    return names_in(row for _, rows in (*question.facts, *question.keys) for row in rows)


def has_stand_ins(question: Question) -> bool:
    return bool(stand_ins_in(_names_of(question)))


def stand_ins_in(values: Iterable[Any]) -> list[str]:
    return [name for name in names_in(values) if name.startswith(STAND_IN)]


def _shows_stand_in(error: Error) -> bool:
    return ascii(STAND_IN)[1:-1] in ascii(str(error)).lower()


def _with_names(question: Question, names: Mapping[str, str]) -> Question:
    facts = tuple((n, frozenset(renamed(tuple(rows), names))) for n, rows in question.facts)
    keys = tuple((name, renamed(rows, names)) for name, rows in question.keys)
    return question._replace(facts=facts, keys=keys)


def _in_order(question: Question) -> tuple[Question, dict[str, list[int]]]:
    """Sort each input's keys, and tell where those that moved came from."""
    listed, places = [], {}
    for name, keys in question.keys:
        order = list(range(len(keys)))
        if name != core.TESTS and (by_value := _sorted_places(keys)) != order:
            order = places[name] = by_value
        listed.append((name, tuple(map(keys.__getitem__, order))))
    return question._replace(keys=tuple(listed)) if places else question, places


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
