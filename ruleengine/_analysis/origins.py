"""Follows each argument's values back through the rules, to the places that they come from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeGuard

from .._core import program as core
from .._source import Span
from .._tables.vectors import Coded, Vector
from .._values import Missing, Value
from .argument_types import Place, argument_types, place_of_type, places_of, union
from .dependencies import dependencies
from .memo import once_per_program
from .near_names import NearNames

# It stands for what is computed, left to a caller, or comes from too many places to follow.
ANYWHERE = Place(core.Predicate("", 0), 0)
_MOST_ORIGINS, _MOST_VALUES = 50, 100_000


class Use(NamedTuple):
    """A variable stands at this place, in the atom or the `in` at `span`."""

    place: Place
    span: Span


class Comparand(NamedTuple):
    """A constant that a variable is compared with. If `binds`, by `=` or `in`."""

    variable: str
    value: Value
    span: Span
    binds: bool


@dataclass
class Conditions:
    """What a body, or a branch of a negation or an aggregate, says of its variables.

    `uses` includes those in the bodies around it. Variables that `=` joins share their uses.
    """

    body: core.Body
    uses: dict[str, list[Use]] = field(default_factory=dict)
    comparands: list[Comparand] = field(default_factory=list)
    # For a variable that `=` or `in` confines to some constants, those.
    confined: dict[str, list[Comparand]] = field(default_factory=dict)

    @property
    def atoms(self) -> list[core.Atom]:
        return [literal for literal in self.body if isinstance(literal, core.Atom)]


def is_constant(expression: core.Expression) -> TypeGuard[Value]:
    return not isinstance(expression, core.Var | core.Application | None)


def _conditions(
    program: core.Program, body: core.Body, span: Span, outer: dict[str, list[Use]]
) -> Conditions:
    found = Conditions(body, {name: [*own] for name, own in outer.items()})
    for literal in body:
        if isinstance(literal, core.Atom):
            for position, arg in enumerate(literal.args):
                if isinstance(arg, core.Var):
                    use = Use(Place(literal.predicate, position), literal.span)
                    found.uses.setdefault(arg.name, []).append(use)
        elif isinstance(literal, core.Member) and isinstance(literal.item, core.Var):
            _note_member(program, found, literal.item.name, literal, literal.span or span)
    for literal in body:
        if isinstance(literal, core.Comparison) and literal.operator in core.EQUALITIES:
            _note_equality(found, literal, literal.span or span)
    for literal in body if found.confined else ():
        match literal:  # as in `Bad = banned, Status \= Bad`
            case core.Comparison("\\=" | "\\==", core.Var(left), core.Var(right)):
                for name, other in (left, right), (right, left):
                    constants = found.confined.get(other, []) * (other not in found.uses)
                    found.comparands += [Comparand(name, c.value, c.span, False) for c in constants]
    return found


def _note_member(
    program: core.Program, found: Conditions, name: str, member: core.Member, span: Span
) -> None:
    parts = [p.of if isinstance(p, core.Elements) else p for p in member.parts]
    listed: list[Comparand] = []
    is_whole = True
    for part in parts:
        named = next((own for own, members in program.types.items() if members is part), None)
        if named and len(parts) == 1:
            found.uses.setdefault(name, []).append(Use(place_of_type(named), span))
        items = part if isinstance(part, tuple) and not named else (None,)
        listed += [Comparand(name, item, span, True) for item in items if is_constant(item)]
        is_whole &= all(map(is_constant, items))
    found.comparands += listed
    if is_whole:
        found.confined[name] = listed


def _note_equality(found: Conditions, test: core.Comparison, span: Span) -> None:
    binds = test.operator in ("=", "==")
    for one, other in (test.left, test.right), (test.right, test.left):
        if isinstance(one, core.Var) and is_constant(other):
            found.comparands.append(Comparand(one.name, other, span, binds))
            if binds:
                found.confined[one.name] = found.comparands[-1:]
    if binds and isinstance(test.left, core.Var) and isinstance(test.right, core.Var):
        names = test.left.name, test.right.name
        shared = [use for name in dict.fromkeys(names) for use in found.uses.get(name, ())]
        found.uses |= dict.fromkeys(names, shared)


def all_conditions(program: core.Program, rule: core.Rule) -> list[Conditions]:
    """Return those of the body, and then of each branch inside it."""
    known = _known_conditions(program)
    if rule not in known:
        found = known[rule] = [_conditions(program, rule.body, rule.span, {})]
        for outer in found:
            for literal in outer.body:
                if isinstance(literal, core.Negation | core.Aggregate):
                    shared = {n: outer.uses[n] for n in literal.shared if n in outer.uses}
                    found += [_conditions(program, b, rule.span, shared) for b in literal.branches]
    return known[rule]


@once_per_program
def _known_conditions(program: core.Program) -> dict[core.Rule, list[Conditions]]:
    return {}


class Origins:
    """A value comes from a declared argument, a column, or a head that has it as a constant."""

    def __init__(self, program: core.Program) -> None:
        self.program, self.types = program, argument_types(program)
        self.constants: dict[Place, dict[Value, Span]] = {}  # those that heads put at a place
        self._types_at: dict[Place, core.ArgumentType | None] = {**self.types}
        self._names: dict[Place, NearNames] = {}
        self._values: dict[Place, frozenset[Value]] = {}
        self._own_values: dict[Place, frozenset[Value]] = {}
        self._found: dict[Place, frozenset[Place]] = {p: frozenset([p]) for p in self.types}
        for predicate in [*program.stored, *program.facts.values()]:
            self._found |= {place: frozenset([place]) for place in places_of(predicate)}
        graph = dependencies(program)
        for group in graph.groups:
            flows = [flow for rule in graph.rules_of(group) for flow in self._flows(rule)]
            while self._widen(flows) and graph.is_recursive(group):
                pass

    def of(self, place: Place) -> frozenset[Place]:
        return self._found.get(place, frozenset([ANYWHERE]))

    def values(self, place: Place) -> frozenset[Value]:
        """Return the values that the declarations, the heads and today's rows offer a place."""
        if place not in self._values:
            own = [self._values_at(origin) for origin in self.of(place)]
            self._values[place] = own[0] if len(own) == 1 else frozenset().union(*own)
        return self._values[place]

    def names_at(self, place: Place) -> NearNames:
        if place not in self._names:
            self._names[place] = NearNames(self.values(place))
        return self._names[place]

    def _values_at(self, origin: Place) -> frozenset[Value]:
        if origin not in self._own_values:
            declared, program = self.types.get(origin), self.program
            found = {*self.constants.get(origin, ()), *(declared.members if declared else ())}
            columns = [origin]
            for table in declared.tables if declared else ():
                arity, [key] = len(program.headings[table]), program.key_of(table)
                columns.append(Place(core.Predicate(table, arity), key))
            for predicate, position in columns:
                if (facts := program.stored.get(predicate)) and facts.count:
                    found.update(_distinct(facts.vectors[position]))
            self._own_values[origin] = frozenset(found)
        return self._own_values[origin]

    def type_at(self, place: Place) -> core.ArgumentType | None:
        """Return the type of a place whose values all come from declared ones."""
        if place not in self._types_at:
            types = [self.types.get(origin) for origin in sorted(self.of(place))]
            self._types_at[place] = union(filter(None, types)) if types and all(types) else None
        return self._types_at[place]

    def _flows(self, rule: core.Rule) -> Iterator[tuple[Place, list[Place]]]:
        """Yield each place in the head, with places of which each one bounds its values."""
        conditions = all_conditions(self.program, rule)[0]
        for position, arg in enumerate(rule.head.args):
            place = Place(rule.head.predicate, position)
            if place in self.types:
                continue
            self._found.setdefault(place, frozenset())
            stated: dict[Value, Span] = {}
            if is_constant(arg):
                stated = {arg: rule.head.span}
            elif isinstance(arg, core.Var) and (uses := conditions.uses.get(arg.name)):
                yield place, [use.place for use in uses]
            elif isinstance(arg, core.Var) and arg.name in conditions.confined:
                stated = {each.value: each.span for each in conditions.confined[arg.name]}
            else:
                yield place, [ANYWHERE]
            if stated:
                known = self.constants.setdefault(place, {})
                known.update({v: span for v, span in stated.items() if v not in known})
                self._found[place] |= {place}

    def _widen(self, flows: list[tuple[Place, list[Place]]]) -> bool:
        """Add what the rules pass on, and say whether any of it was new."""
        changed = False
        for place, bounds in flows:
            passed, known = min(map(self.of, bounds), key=self._vagueness), self._found[place]
            if not passed <= known and len(known) <= _MOST_ORIGINS:
                known |= passed
                self._found[place] = known | {ANYWHERE} if len(known) > _MOST_ORIGINS else known
                changed = True
        return changed

    def _vagueness(self, places: frozenset[Place]) -> tuple[bool, bool, bool]:
        is_declared = all(place in self.types for place in places)
        return ANYWHERE in places, not is_declared, not self.are_closed(places)

    def is_column(self, place: Place) -> bool:
        name = place.predicate.name
        return place.predicate in self.program.stored or self.program.facts.get(name) == place[0]

    def are_closed(self, places: frozenset[Place]) -> bool:
        """Whether the text of the rules alone says what these places can hold."""
        return all(
            place in self.types or (place in self.constants and not self.is_column(place))
            for place in places
        )


def _distinct(cells: Vector) -> Iterable[Value]:
    """Of a column with very many values, give none: they say little, and take long to list."""
    if isinstance(cells, Coded):
        values: Iterable[Value] = cells.values if len(cells.values) <= _MOST_VALUES else ()
    else:
        values = cells.tolist() if len(cells) <= _MOST_VALUES else ()
    return (value for value in values if not isinstance(value, Missing))


@once_per_program
def origins(program: core.Program) -> Origins:
    return Origins(program)
