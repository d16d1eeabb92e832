"""Warnings for a constant or a head that seems to be misspelt."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cached_property
from itertools import permutations

from .._analysis.argument_types import Place, places_of
from .._analysis.near_names import NearNames
from .._analysis.origins import ANYWHERE, all_conditions, origins
from .._core import program as core
from .._diagnostics import Diagnostic, diagnose
from .._lower.mistyped import describe, span_of
from .._source import Span
from .._values import Value, show, show_some
from .registry import Subject, reports

_FEW_NAMES = 200
_CONSTANT = re.compile(r"'[^'\n]*'|\b\w+\b(?!\()")


@reports("misspelt-name")
def misspelt_names(subject: Subject) -> Iterator[Diagnostic]:
    """A constant matches nothing where it stands, and most likely another one was meant.

    ```rules
    order(1, north). order(2, south). order(3, south).
    rate(north, 900). rate(sout, 850).
    fee(Order, Fee) :- order(Order, Region), rate(Region, Fee).
    ```

    Correct it. Where the argument has a declared type, this is the error `wrong-type`.
    """
    found: dict[frozenset[str], Diagnostic] = {}
    spelling = _Spelling(subject)
    for name, meant, span, cause in (*spelling.never_given(), *spelling.never_matched()):
        if subject.is_own(span):
            advice = f"; did you mean `{show(meant)}`?" if meant else ""
            warning = diagnose("misspelt-name", span_of(name, span), cause + advice)
            found.setdefault(frozenset([name, meant]), warning)
    yield from found.values()


Slip = tuple[str, str, Span, str]  # a name, the one that was meant, its place, and the cause


class _Spelling:
    def __init__(self, subject: Subject) -> None:
        self.program, self.sources = subject.program, origins(subject.program)
        rules = [*self.program.rules, *(r for claim in self.program.claims for r in claim.rules)]
        self.conditions = [
            (rule, conditions)
            for rule in rules
            if rule.body
            for conditions in all_conditions(self.program, rule)
        ]

    def never_given(self) -> Iterator[Slip]:
        """Yield the names that a body asks for, although no head and no row has them."""
        concluded = self._concluded()
        for name, span, places in self._asked_for():
            own = [place for place in places if ANYWHERE not in self.sources.of(place)]
            if not own or any(name in self.sources.values(place) for place in own):
                continue
            place, values = own[0], self.sources.values(own[0])
            meant = next(iter(self.sources.names_at(place).near(name)), "")
            if (meant or self.sources.of(place) <= concluded) and values and self._is_new(name):
                listed = show_some(sorted(values, key=str), 5)
                cause = f"{describe(self.program, place)} is never `{show(name)}`, only {listed}"
                yield name, meant, span, cause

    def _asked_for(self) -> Iterator[tuple[str, Span, list[Place]]]:
        for predicate in self.program.derived:
            for rule in self.program.by_head.get(predicate, ()):
                for place, arg in zip(places_of(predicate), rule.head.args, strict=True):
                    if isinstance(arg, str):  # it may be meant as a table's key
                        yield arg, rule.head.span, [place]
        for _, conditions in self.conditions:
            for atom in conditions.atoms:
                for position, arg in enumerate(atom.args):
                    if isinstance(arg, str) and atom.predicate.role is core.Role.PLAIN:
                        yield arg, atom.span, [Place(atom.predicate, position)]
            for variable, value, span, _ in conditions.comparands:
                if isinstance(value, str):
                    yield value, span, [use.place for use in conditions.uses.get(variable, ())]

    def _concluded(self) -> set[Place]:
        """Return the places whose constants are all conclusions, and so are not data."""
        by_head = self.program.by_head
        return {
            place
            for place in self.sources.constants
            if all(rule.body for rule in by_head[place.predicate])
            and not self.sources.is_column(place)
        }

    def _is_new(self, name: str) -> bool:
        """A test may state a value that today's rows lack."""
        for test in self.program.tests:
            rows = [row for facts in test.tables.values() for row in facts.rows]
            atoms = [*test.input_facts, *(rule.head for rule in test.rules)]
            if any(name in row for row in rows) or any(name in atom.args for atom in atoms):
                return False
        return True

    def never_matched(self) -> Iterator[Slip]:
        """Yield the names that heads give, but that nothing else has."""
        for place, partner in self._meetings():
            stated, theirs = self.sources.constants[place], self.sources.values(partner)
            declared = self.sources.type_at(partner)
            is_listed = bool(declared and not declared.tables and not declared.kinds)
            matching = len(theirs.intersection(stated))
            if 2 * matching < len(stated) and not (is_listed and len(stated) == 1):
                continue  # these are other things, as where a list of buildings meets any object
            for name, span in stated.items():
                if not isinstance(name, str) or name in theirs:
                    continue
                near = self.sources.names_at(partner).near(name)
                if not is_listed:
                    near = [n for n in near if n not in stated and self._mentions(name) == 1]
                elif not near and len(theirs) + len(stated) < _FEW_NAMES:
                    near = get_close_matches(name, sorted(map(str, theirs - stated.keys())), 1, 0.8)
                if near:
                    cause = f"`{show(name)}` never matches {describe(self.program, partner)}"
                    yield name, near[0], span, cause
        for place in sorted(self._concluded()):
            for name, span in self.sources.constants[place].items():
                for meant in (
                    self.sources.names_at(place).near(name) if isinstance(name, str) else ()
                ):
                    if self._mentions(name) == 1 and self._mentions(meant) > 1:
                        yield str(name), meant, span, f"`{show(name)}` appears only here"

    def _meetings(self) -> list[tuple[Place, Place]]:
        """Pair each place that heads give constants with the places that those are matched with."""
        pairs: dict[tuple[Place, Place], None] = {}
        for rule, conditions in self.conditions:
            heads = zip(places_of(rule.head.predicate), rule.head.args, strict=True)
            typed = [(place, arg) for place, arg in heads if place in self.sources.types]
            for variable, uses in conditions.uses.items():
                places = [use.place for use in uses]
                places += [place for place, arg in typed if arg == core.Var(variable)]
                pairs |= dict.fromkeys(permutations(dict.fromkeys(places), 2))
        found = ((origin, other) for one, other in pairs for origin in sorted(self.sources.of(one)))
        return [pair for pair in dict.fromkeys(found) if pair[0] in self.sources.constants]

    def _mentions(self, name: Value) -> int:
        return self._words[show(name)]

    @cached_property
    def _words(self) -> Counter[str]:
        texts = (source.text for source in self.program.parsed.imports)
        return Counter(word for text in texts for word in _CONSTANT.findall(text))


@reports("stray-head")
def stray_heads(subject: Subject) -> Iterator[Diagnostic]:
    """Nothing uses a predicate whose name, or number of arguments, nearly matches another's.

    ```rules
    age(ann, 12). age(bo, 80).
    exempt(X, senior) :- age(X, A), A >= 67.
    exmept(X, minor) :- age(X, A), A < 18.
    pays(X) :- age(X, _), \\+ exempt(X, _).
    ```

    Correct the head. If it is a result of its own, declare it with `derived`.
    """
    program = subject.program
    used, by_head = _used(program), program.by_head
    unused = [
        predicate
        for predicate, rules in by_head.items()
        if predicate.role is core.Role.PLAIN
        and predicate not in used
        and subject.is_own(rules[0].span)
    ]
    names = NearNames(program.definitions if unused else ())
    for stray in unused:
        head = by_head[stray][0].head
        if stray.name in ("assert", "assume") and _states_an_atom(program, head):
            message = f"this defines the predicate `{stray}`; for a claim, drop the brackets"
            yield diagnose("stray-head", head.span, message)
        for other in _look_alikes(program, stray, names):
            if other in used or len(by_head.get(other, ())) > len(by_head[stray]):
                message = f"nothing uses `{stray}`; is this meant to be a clause of `{other}`?"
                related = [(program.definitions[other.name][other.arity], "defined here")]
                yield diagnose("stray-head", head.span, message, related)
                break


def _look_alikes(
    program: core.Program, stray: core.Predicate, names: NearNames
) -> Iterator[core.Predicate]:
    called = {each.name for each in core.used_by(program.by_head, stray)}
    declared = [each.name for each in program.derived if each.arity == stray.arity]
    near = names.near(stray.name)
    if len(declared) < _FEW_NAMES:
        near += get_close_matches(stray.name, declared, 1, 0.85)
    for name in near:
        is_own_word = _is_inflected(name, stray.name) and (name in called or name not in declared)
        if stray.arity in program.definitions[name] and not is_own_word:
            yield stray._replace(name=name)
    if stray.name not in called:  # as it is in `path(X, Y) :- path(X, Y, []).`
        arities = program.definitions[stray.name].keys() - {stray.arity}
        yield from (stray._replace(arity=arity) for arity in sorted(arities))


def _states_an_atom(program: core.Program, head: core.Atom) -> bool:
    first_word = re.match(r"\w+\(\s*(\w+)\(", head.span.text)
    return bool(first_word and first_word[1] in program.definitions)


def _is_inflected(one: str, other: str) -> bool:
    """As in `manage`, `manages`, `managed` and `manager`."""
    short, long = sorted((one, other), key=len)
    return long in (f"{short}s", f"{short}d", f"{short}r") and long[-1] != short[-1]


def _used(program: core.Program) -> set[core.Predicate]:
    extra = [rule for test in program.tests for rule in test.rules]
    extra += [rule for claim in program.claims for rule in claim.rules]
    bodies = (rule.body for rule in (*program.rules, *extra))
    used = {atom.predicate for body in bodies for atom, _ in core.atoms_of(body)}
    used |= {*program.derived, *program.stored, *(query.predicate for query in program.queries)}
    used |= {core.Predicate(name, each.arity) for name, each in program.inputs.items()}
    used |= {core.Predicate(name, 3) for name in program.relations}
    return used | {output.predicate for output in program.outputs}
