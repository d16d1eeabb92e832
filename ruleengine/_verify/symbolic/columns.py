"""What the rules show about a column that its declaration leaves open."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime

from ..._core import program as core
from ..._core.operations import ORDERINGS
from .values import kind

# A place that holds values: an argument of a predicate, or a variable of a rule.
Place = Hashable
_TAKES = dict.fromkeys(("year", "month", "day"), "date")
_TAKES |= dict.fromkeys(("lower", "contains", "starts_with"), "name")
_TAKES |= dict.fromkeys(("*", "/", "//", "mod", "**", "abs", "round"), "number")
_KEEPS_KIND = ("+", "-", "min", "max", "floor")
_PARTS = "parts"  # the place of whatever stands in a list or a term
_ORDERED = "ordered"  # a number or a date


class Uses:
    """Follows each value from the argument that it comes from to the conditions that use it."""

    def __init__(self, programs: Sequence[core.Program], extra_rules: Sequence[core.Rule]) -> None:
        self._sources: dict[Place, list[Place]] = defaultdict(list)
        self._alike: dict[Place, list[Place]] = defaultdict(list)
        self._kinds: dict[Place, set[str]] = defaultdict(set)
        self._tested: list[Place] = []
        self._differences: list[tuple[Place, list[Place]]] = []
        self.reads_calendar = self.has_times = False
        for program in programs:
            self._note_declarations(program)
        rules = [*(rule for program in programs for rule in program.rules), *extra_rules]
        self._open = {rule.head.predicate for rule in rules if rule.if_open}
        for rule in rules:
            self._note_atom(rule, rule.head, is_head=True)
            self._note_body(rule, rule.body)
        self._may_be_missing = _reached(self._tested, self._sources)

    def is_tested_for_missing(self, predicate: core.Predicate, position: int) -> bool:
        return (predicate, position) in self._may_be_missing

    def kinds_of(self, predicate: core.Predicate, position: int) -> list[str]:
        """Values that the rules only pass around behave alike, so names stand for them all."""
        # Only a date less something is a date, and only from a date can a date be taken.
        while self._differences:
            left, others = self._differences.pop()
            if "date" in self._known_kinds(others):
                self._kinds[left].add("date")
        kinds = self._known_kinds([(predicate, position)])
        if _ORDERED in kinds and kinds.isdisjoint(("date", "number")):
            kinds.add("number")
        return [each for each in ("name", "number", "date", "term") if each in kinds] or ["name"]

    def _known_kinds(self, places: list[Place]) -> set[str]:
        return set[str]().union(*(self._kinds[place] for place in _reached(places, self._alike)))

    def _note_declarations(self, program: core.Program) -> None:
        for name, predicate in program.facts.items():
            for position, heading in enumerate(program.headings[name]):
                if isinstance(heading.type, str):
                    self._kinds[predicate, position].add(heading.type)
                else:
                    self._kinds[predicate, position].update(map(kind, heading.type or ()))
        for predicate, facts in program.stored.items():
            for position, column in enumerate(facts.columns):
                self._kinds[predicate, position].update(column.kinds)
            for row in () if facts.columns else facts.rows:
                for position, value in enumerate(row):
                    self._kinds[predicate, position].add(kind(value))
        for declared in program.inputs.values():
            types = [*declared.indices, (0,) if declared.is_number else declared.classes or ()]
            for position, members in enumerate(types):
                if not isinstance(members, core.Index):
                    own = map(kind, (0,) if members is None else members)
                    self._kinds[declared.predicate, position].update(own)

    def _note_atom(self, rule: core.Rule, atom: core.Atom, is_head: bool = False) -> None:
        for position, arg in enumerate(atom.args):
            argument, own = (atom.predicate, position), self._place(rule, arg)
            self._link(argument, own)
            if is_head or atom.predicate in self._open:
                self._sources[argument].append(own)
            if not is_head or atom.predicate in self._open:
                self._sources[own].append(argument)

    def _note_body(self, rule: core.Rule, body: core.Body) -> None:
        for literal in body:
            match literal:
                case core.Atom():
                    self._note_atom(rule, literal)
                case core.Comparison():
                    self._note_comparison(rule, literal)
                case core.Member():
                    item, *others = (self._place(rule, e) for e in core.expressions_of(literal))
                    is_list = any(isinstance(part, core.Elements) for part in literal.parts)
                    for other in others:
                        self._link(item, _PARTS if is_list else other)
                        self._kinds[other].update(["term"] * is_list)
                case core.Aggregate():
                    value, result = (
                        self._place(rule, e) for e in (literal.terms[0], literal.result)
                    )
                    if literal.function != "count":
                        self._link(value, result)
                    picks = literal.function in ("min", "max")
                    self._kinds[result].add(_ORDERED if picks else "number")
                case core.Outcome():
                    for weight in literal.disjunction.computed_weights.values():
                        self._kinds[self._place(rule, weight)].add("number")
            if isinstance(literal, core.Negation | core.Aggregate):
                for branch in literal.branches:
                    self._note_body(rule, branch)

    def _note_comparison(self, rule: core.Rule, test: core.Comparison) -> None:
        left, right = self._place(rule, test.left), self._place(rule, test.right)
        self._link(left, right)
        if test.operator in ORDERINGS:
            self._kinds[left].add(_ORDERED)
        elif test.operator == "=":
            self._sources[left].append(right)
            self._sources[right].append(left)
        # A test with no place was added by lowering.
        if (
            isinstance(test.left, core.Application)
            and test.left.function == "missing"
            and test.span
        ):
            self._tested.append(self._place(rule, test.left.args[0]))

    def _place(self, rule: core.Rule, expression: core.Expression) -> Place:
        place = rule, expression
        if isinstance(expression, core.Application):
            function, args = expression.function, [self._place(rule, a) for a in expression.args]
            self.reads_calendar |= _TAKES.get(function) == "date"
            for arg in args if function in _TAKES else ():
                self._kinds[arg].add(_TAKES[function])
            if function in _KEEPS_KIND:
                self._kinds[args[0]].add(_ORDERED)
                self._kinds[args[-1]].add(_ORDERED)
                if function == "-":
                    self._differences.append((args[0], [place, args[-1]]))
                else:
                    self._link(place, args[0])
            elif core.is_pattern(expression) or function == core.LENGTH:
                self._kinds[args[0] if function == core.LENGTH else place].add("term")
                for arg, part in zip(args, expression.args, strict=True):
                    if isinstance(part, core.Var) and function != core.LENGTH:
                        self._link(arg, _PARTS)
            elif function in _TAKES:
                self._kinds[place].add("name" if _TAKES[function] == "name" else "number")
        elif not isinstance(expression, core.Var):
            self._kinds[place].add(kind(expression))
            self.has_times |= isinstance(expression, datetime)
        return place

    def _link(self, one: Place, other: Place) -> None:
        self._alike[one].append(other)
        self._alike[other].append(one)


def _reached(starts: Iterable[Place], following: dict[Place, list[Place]]) -> set[Place]:
    found = set(starts)
    pending = list(found)
    while pending:
        new = [place for place in following.get(pending.pop(), ()) if place not in found]
        found.update(new)
        pending += new
    return found
