"""Warnings for conditions that are joined wrongly, or not at all."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

from .._analysis.argument_types import Place, overlap
from .._analysis.origins import ANYWHERE, Conditions, Use, all_conditions, origins
from .._core import program as core
from .._diagnostics import Diagnostic, diagnose
from .._lower.mistyped import describe
from .registry import Subject, reports

_WRITTEN = (core.Role.PLAIN, core.Role.STATED)


class _Hints:
    """What the types, today's values and the variables' names suggest that an argument holds."""

    def __init__(self, program: core.Program) -> None:
        self.program, self.sources = program, origins(program)
        self.words = cache(self._words)

    def _words(self, place: Place) -> set[str]:
        """Return what the argument is called in its column's header, or in its heads."""
        headings = self.program.headings.get(place.predicate.name, ())
        names = [headings[place.position].header] if len(headings) == place.predicate.arity else []
        heads = (rule.head for rule in self.program.by_head.get(place.predicate, ()))
        args = (head.args[place.position] for head in heads)
        names += [arg.name for arg in args if isinstance(arg, core.Var)]
        return {word for word in map(_word, names) if len(word) > 2}

    def share_a_type(self, one: Place, other: Place) -> bool:
        """Numbers and dates do not count, since they may measure anything."""
        first, second = self.sources.type_at(one), self.sources.type_at(other)
        if not first or not second:
            return False
        is_nominal = first.tables or any(isinstance(member, str) for member in first.members)
        return bool(is_nominal) and overlap(self.program, first, second)

    def are_alike(self, one: Place, other: Place) -> bool:
        if self.sources.type_at(one) and self.sources.type_at(other):
            return self.share_a_type(one, other)
        shared = self.sources.of(one) & self.sources.of(other) - {ANYWHERE}
        return bool(shared) or not self.sources.values(one).isdisjoint(self.sources.values(other))


def _word(name: str) -> str:
    return re.sub(r"[\W\d_]|_?id$", "", name.lower())


def _own_conditions(subject: Subject) -> Iterator[tuple[core.Rule, Conditions]]:
    for rule in subject.program.rules:
        is_written = rule.head.predicate.role in _WRITTEN and not rule.silent
        if rule.body and is_written and subject.is_own(rule.span):
            yield from ((rule, conditions) for conditions in all_conditions(subject.program, rule))


@reports("missing-join")
def missing_joins(subject: Subject) -> Iterator[Diagnostic]:
    """A condition shares no variable with the rest of its rule, and has `_` where one would fit.

    ```rules
    line(1, a). line(2, b). overdue(a).
    late(Order) :- line(_, Order), overdue(_).
    ```

    Here one overdue order makes every order late. Write the variable. If any value will do, give
    the `_` a name, such as `_Any`.
    """
    hints = _Hints(subject.program)
    for rule, conditions in _own_conditions(subject):
        body = tuple(
            each for each in conditions.body if isinstance(each, core.Negation) or _names_in(each)
        )
        if len(body) < 2:
            continue
        computed = [arg for arg in rule.head.args if isinstance(arg, core.Application)]
        parts = _connected_parts(body, computed)
        for part in parts if len(parts) > 1 else ():
            rest = tuple(literal for other in parts if other is not part for literal in other)
            yield from _unjoined(hints, part, rest)


def _names_in(literal: core.Literal) -> set[str]:
    return set(core.variables(core.expressions_of(literal)))


def _connected_parts(body: core.Body, links: list[core.Application]) -> list[core.Body]:
    """Group the conditions that share variables, or that one expression computes from."""
    parts: list[tuple[set[str], core.Body]] = []
    loose: list[tuple[set[str], core.Body]] = [(set(core.variables([each])), ()) for each in links]
    loose += [(_names_in(each), (each,)) for each in body]
    for names, literals in loose:
        apart = []
        for other_names, others in parts:
            if names.isdisjoint(other_names):
                apart.append((other_names, others))
            else:
                names, literals = names | other_names, others + literals
        parts = [*apart, (names, literals)]
    return [literals for _, literals in parts if literals]


def _unjoined(hints: _Hints, part: core.Body, rest: core.Body) -> Iterator[Diagnostic]:
    atoms = [atom for atom, _ in core.atoms_of(part)]
    others = [literal for literal in rest if isinstance(literal, core.Atom)]
    if not {atom.predicate for atom in atoms}.isdisjoint(atom.predicate for atom in others):
        return  # one row beside all rows, as in a share of a total
    tests = (each for each in core.literals_in(part) if isinstance(each, core.Comparison))
    computed = core.variables(test.left for test in tests)
    blanks = [
        (atom, place)
        for atom, place, name in _variables_in(atoms)
        if name.startswith("_#") and name not in computed
    ]
    named = [(name, place) for _, place, name in _variables_in(others) if name[0] != "_"]
    for (atom, blank), (name, place) in product(blanks, named):
        if hints.are_alike(blank, place) or _word(name) in hints.words(blank):
            message = (
                f"nothing joins {atom.span.quote} to `{name}`, so it is the same for all of them; "
                f"write `{name}` as {describe(hints.program, blank)} or, if any will do, `_Any`"
            )
            yield diagnose("missing-join", atom.span, message)
            return


def _variables_in(atoms: list[core.Atom]) -> Iterator[tuple[core.Atom, Place, str]]:
    for atom in atoms:
        for position, arg in enumerate(atom.args):
            if isinstance(arg, core.Var) and atom.predicate.role is core.Role.PLAIN:
                yield atom, Place(atom.predicate, position), arg.name


@reports("swapped-arguments")
def swapped_arguments(subject: Subject) -> Iterator[Diagnostic]:
    """Two arguments seem to have changed places, by their names or by the values that they take.

    ```rules
    person(ann). car(beetle). owner(ann, beetle).
    may_buy(Person, Car) :- person(Person), car(Car), \\+ owner(Car, Person).
    ```

    Put them in order. Where keys or `derived` give the two arguments different types, this is the
    error `wrong-type`.
    """
    hints = _Hints(subject.program)
    for rule, conditions in _own_conditions(subject):
        for atom in conditions.atoms:
            if atom.predicate == rule.head.predicate:
                continue
            standing = [
                _Standing(name, place, [use for use in conditions.uses[name] if use.place != place])
                for _, place, name in _variables_in([atom])
            ]
            for one, other in combinations(standing, 2):
                if (one.elsewhere or other.elsewhere) and _are_swapped(hints, one, other):
                    shown = ("_" if "#" in each.name else each.name for each in (one, other))
                    names = " and ".join(f"`{name}`" for name in shown)
                    message = (
                        f"{names} seem to have changed places, since each fits "
                        f"`{atom.predicate.name}` where the other stands; swap them"
                    )
                    yield diagnose("swapped-arguments", atom.span, message)


class _Standing(NamedTuple):
    """A variable at one place of an atom."""

    name: str
    place: Place
    elsewhere: list[Use]

    @property
    def predicates(self) -> set[core.Predicate]:
        return {use.place.predicate for use in self.elsewhere}


def _are_swapped(hints: _Hints, one: _Standing, other: _Standing) -> bool:
    if one.place.predicate in one.predicates | other.predicates:
        return False  # as in `likes(A, B), likes(B, A)`
    by_name, by_values, by_type = [], [], []
    for (name, place, uses), instead in (one, other.place), (other, one.place):
        by_name.append(_word(name) in hints.words(instead) - hints.words(place))
        by_values.append(any(_fits_only(hints, use.place, instead, place) for use in uses))
        by_type.append(any(hints.share_a_type(use.place, instead) for use in uses))
    if not any(by_name) and not any(by_values):
        return False
    values, are_both_used = hints.sources.values(one.place), one.elsewhere and other.elsewhere
    if hints.are_alike(one.place, other.place):
        # Two tables that number their rows from 1 have values in common, and nothing else.
        is_chance = not hints.sources.type_at(one.place) and str not in map(type, values)
        are_separate = bool(are_both_used) and one.predicates.isdisjoint(other.predicates)
        return all(by_name) and is_chance and are_separate
    if all(by_name):
        return True
    if all(by_values):
        # One row of `older(ann, bo)` does not show that `older(Child, Parent)` is a mistake.
        return len(values) > 1 or one.predicates != other.predicates
    signs = zip(by_values, by_name, by_type, strict=True)
    return not are_both_used and any(fits and (named or typed) for fits, named, typed in signs)


def _fits_only(hints: _Hints, source: Place, fitting: Place, unfitting: Place) -> bool:
    values = hints.sources.values
    if not values(unfitting) or ANYWHERE in hints.sources.of(unfitting):
        return False
    return values(source).isdisjoint(values(unfitting)) and bool(values(source) & values(fitting))
