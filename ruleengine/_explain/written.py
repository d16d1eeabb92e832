"""The rules as they were written: each a head and a list of conditions that keep their text."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypeVar

from .._core import program as core
from .._ground.spelling import as_written, filled_in
from .._lower.bodies import Bodies
from .._lower.names import NameResolver
from .._source import Span
from .._syntax import tree
from .._values import Value, show_decimal

Bindings = dict[str, Value]
Argument = TypeVar("Argument")


class ConditionKind(Enum):
    ATOM = auto()
    TEST = auto()  # a comparison or a built-in
    NEGATION = auto()
    EITHER = auto()
    AGGREGATE = auto()
    ARGUMENT = auto()  # an argument of the head must be the value that was asked for
    CHOICE = auto()  # a probabilistic clause must choose this head


@dataclass(frozen=True, eq=False)
class Condition:
    """`branches` are its lowered alternatives, whose negations and aggregates have no scope yet."""

    kind: ConditionKind
    term: tree.Term
    text: str
    branches: tuple[core.Body, ...]
    helpers: tuple[core.Rule, ...] = ()
    # The alternatives of a `;`, or the one body under a negation or an aggregate.
    parts: tuple[tuple["Condition", ...], ...] = ()
    atom: core.Atom | None = None

    @cached_property
    def written_variables(self) -> list[str]:
        found = (each.name for each in tree.walk([self.term]) if isinstance(each, tree.Variable))
        return [name for name in dict.fromkeys(found) if name != "_"]

    @cached_property
    def visible_variables(self) -> set[str]:
        """Those that are not inside a negation or an aggregate."""
        literals = (literal for branch in self.branches for literal in branch)
        return set(core.variables(e for each in literals for e in core.expressions_of(each)))

    def with_values(self, bindings: Bindings) -> str:
        """Return the text with each bound variable replaced by its value."""
        return filled_in(self.term.span.text, bindings)


class AskedAtom(NamedTuple):
    """An atom that is asked about. An argument of None may have any value."""

    predicate: core.Predicate
    args: tuple[Value | None, ...]

    @property
    def given(self) -> dict[int, Value]:
        return {place: arg for place, arg in enumerate(self.args) if arg is not None}


@dataclass(frozen=True, eq=False)
class WrittenRule:
    """One head of a clause, with the clause's body."""

    names: NameResolver
    span: Span
    option: tree.Term  # the head, with its probability if it has one
    body: tree.Term | None

    @cached_property
    def _bodies(self) -> Bodies:
        return Bodies(self.names, self.span)

    @cached_property
    def term(self) -> tree.Compound:
        term = self.option.args[1] if _is(self.option, "::") else self.option
        assert isinstance(term, tree.Compound)
        return term

    @cached_property
    def head(self) -> core.Atom:
        return self._bodies.atom(self.term)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        own = conditions_of(self._bodies, self.body) if self.body else ()
        if self.option is self.term:
            return own
        chosen = (self._bodies.flattened(self.head),)
        return *own, Condition(ConditionKind.CHOICE, self.option, _text(self.option), chosen)

    def for_call(self, call: AskedAtom) -> tuple[list[Condition], Bindings] | None:
        """Return what must hold for the call, or None if the head has other constants."""
        program = self.names.program
        patterns = _with_member(program, self.head.predicate, self.head.args)
        values = _with_member(program, *call)
        bindings: Bindings = {}
        matches = []
        for place, (pattern, value) in enumerate(zip(patterns, values, strict=True)):
            if value is None:
                continue
            if isinstance(pattern, core.Application):
                term = self.term.args[place]
                text = f"{_text(term)} = {show_decimal(value)}"
                test = core.Comparison("=", pattern, value)
                matches.append(Condition(ConditionKind.ARGUMENT, term, text, ((test,),)))
            elif isinstance(pattern, core.Var):
                if bindings.setdefault(pattern.name, value) != value:
                    return None
            elif pattern != value:
                return None
        return [*matches, *self.conditions], bindings


class Rulebook:
    """Finds the written rules of a predicate. Long runs of facts are in `program.stored`."""

    def __init__(self, program: core.Program) -> None:
        self.program, self.names = program, NameResolver(program)
        self._by_name: dict[tuple[str, int], list[WrittenRule]] = {}
        for span, heads, body in _clauses(program):
            for each in tree.operands(heads, ";"):
                for option in tree.operands(each, ","):
                    rule = WrittenRule(self.names, span, option, body)
                    self._by_name.setdefault((rule.term.name, len(rule.term.args)), []).append(rule)

    def rules_of(self, predicate: core.Predicate) -> list[WrittenRule]:
        """A member of a `relations` type is also derived by that type's three-place heads."""
        keys = [(predicate.name, predicate.arity)]
        if relations := _relations_with(self.program, predicate):
            keys.append((relations, 3))
        elif predicate.arity == 3 and predicate.name in self.program.relations:
            keys += [(str(member), 2) for member in self.program.types[predicate.name]]
        return [rule for key in keys for rule in self._by_name.get(key, ())]

    def as_stated(self, call: AskedAtom) -> AskedAtom | None:
        """Return a call of a relation as a row of its type's table, which has three columns."""
        name = _relations_with(self.program, call.predicate) or call.predicate.name
        args = _with_member(self.program, *call)
        if name not in self.program.relations or len(args) != 3:
            return None
        return AskedAtom(core.Predicate(name, 3, core.Role.STATED), args)


def _with_member(
    program: core.Program, predicate: core.Predicate, args: tuple[Argument, ...]
) -> tuple[Argument | str, ...]:
    """Return the arguments of `parent(X, Y)` as those of `kin(X, Y, parent)`."""
    return (*args, predicate.name) if _relations_with(program, predicate) else args


def _relations_with(program: core.Program, predicate: core.Predicate) -> str | None:
    types = program.relations if predicate.arity == 2 else ()
    return next((name for name in types if predicate.name in program.types[name]), None)


def _clauses(program: core.Program) -> Iterator[tuple[Span, tree.Term, tree.Term | None]]:
    for statement in program.parsed.statements:
        if isinstance(statement, tree.Clause):
            yield statement.span, statement.head, statement.body
        elif isinstance(statement, tree.Equivalence):
            yield statement.span, statement.left, statement.right
            yield statement.span, statement.right, statement.left


def conditions_of(bodies: Bodies, body: tree.Term) -> tuple[Condition, ...]:
    return tuple(_condition(bodies, term) for term in tree.operands(body, ","))


def _condition(bodies: Bodies, term: tree.Term) -> Condition:
    kind, inner, atom = ConditionKind.TEST, list[tree.Term](), None
    match term:
        case tree.Compound() if not bodies.is_built_in(term):
            kind, atom = ConditionKind.ATOM, bodies.atom(term)
        case tree.Operation(operator=";"):
            kind, inner = ConditionKind.EITHER, tree.operands(term, ";")
        case tree.Operation(operator="\\+"):
            kind, inner = ConditionKind.NEGATION, list(term.args)
        case tree.Operation(args=(_, tree.Aggregation() as folded)):
            kind, inner = ConditionKind.AGGREGATE, [folded.args[-1]]
    known = len(bodies.helpers)
    branches = tuple(bodies.alternatives(term))
    helpers = tuple(bodies.helpers[known:])
    parts = tuple(conditions_of(bodies, each) for each in inner)
    return Condition(kind, term, _text(term), branches, helpers, parts, atom)


def _is(term: tree.Term, operator: str) -> bool:
    return isinstance(term, tree.Operation) and term.operator == operator


def _text(term: tree.Term) -> str:
    return as_written(term.span.text)
