"""Resolves the names of predicates and types, and gathers the errors of a program."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .._core.operations import NAMED_FUNCTIONS
from .._core.program import Output, Predicate, Program
from .._diagnostics import Diagnostic, RulesError, diagnose, did_you_mean, mistake
from .._limits import MAX_TYPE_MEMBERS
from .._source import Span
from .._syntax import tree
from .._values import Row, Value, show
from .expressions import constant


class NameResolver:
    """Resolves names against a program, and gathers the errors of checking it."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.errors: list[Diagnostic] = []
        # Words whose definition may be lost in an earlier error: their uses are not reported.
        self.doubtful: set[str] = set()
        self.local: dict[str, dict[int, Span]] = {}
        self._suggestions: dict[str, str] = {}

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except RulesError as error:
            self.errors += error.diagnostics

    def doubt(self, span: Span) -> None:
        self.doubtful.update(word.lower() for word in re.findall(r"\w+", span.text))

    def arities(self, name: str) -> dict[int, Span]:
        known = self.program.definitions.get(name, {})
        return known | self.local[name] if name in self.local else known

    def is_doubtful(self, name: str) -> bool:
        return name.lower() in self.doubtful or not self.program.parsed.has_all_imports

    def predicate(self, name: str, arity: int, span: Span) -> Predicate:
        arities = self.arities(name)
        if arity in arities or self.is_doubtful(name):
            return Predicate(name, arity)
        if arities:
            counts = " or ".join(map(str, sorted(arities)))
            message = f"`{name}` takes {counts} argument{'s' * (counts != '1')}, not {arity}"
            related = [(place, "defined here") for place in arities.values()]
            raise mistake("wrong-arity", span, message, related)
        if name not in self._suggestions:
            # Each search reads every name, so a file full of mistakes gets only the first hundred.
            known = [*self.program.definitions, "between", "size", "composes", "true", "append"]
            known += ["missing", "contains", "starts_with"]
            otherwise = "give it a fact or a rule, or declare it as an input"
            if name in self.program.types:
                known, otherwise = [], f"it is a type, so write `X in {name}`"
            if name in self.program.functions or (name, arity) in NAMED_FUNCTIONS:
                known, otherwise = [], f"it is a function, so write `Y is {name}(...)`"
            if (name, arity) == ("member", 2):
                known, otherwise = [], "write `X in List`"
            affordable = len(self._suggestions) < 100
            self._suggestions[name] = did_you_mean(name, known if affordable else [], otherwise)
        message = f"`{name}/{arity}` is not defined{self._suggestions[name]}"
        raise mistake("undefined-predicate", span, message)

    def named_type(self, term: tree.Compound) -> Row:
        if term.name in self.program.types:
            return self.program.types[term.name]
        if term.name == "int":
            advice = "give a range such as `0..9`"
            message = f"`int` has no end, so it is only for an input's index; {advice}"
        elif term.name == "any":
            message = "`any` is only for an input's index, as in `neural edge(any, any).`"
        elif term.name in ("float", "real"):
            message = f"unknown type `{term.name}`; for a real number, write `given x -> number.`"
        elif term.name in self.program.headings:
            message = f"`{term.name}` is a table, whose rows can change; list the members here"
        elif term.name == "number":
            message = "`number` stands only after the arrow of a `given` or `neural` input"
        else:
            advice = did_you_mean(term.name, self.program.types, "declare it with `type`")
            message = f"unknown type `{term.name}`{advice}"
        if self.is_doubtful(term.name):
            raise RulesError([])
        raise mistake("wrong-type", term.span, message)

    def domain(self, term: tree.Term) -> Row:
        """Return the members of a type expression, in order."""
        members: dict[Value, None] = {}
        for part in tree.operands(term, "|"):
            members.update(dict.fromkeys(self._part(part)))
            _refuse_large_type(len(members), term.span)
        if not members:
            raise mistake("wrong-type", term.span, f"{term.span.quote} has no members")
        return tuple(members)

    def _part(self, part: tree.Term) -> Row:
        match part:
            case tree.Compound(args=()):
                return self.named_type(part)
            case tree.Operation(operator="..", args=(first, last)):
                low, high = constant(first), constant(last)
                if not isinstance(low, int) or not isinstance(high, int):
                    raise mistake("wrong-type", part.span, "a range runs between whole numbers")
                _refuse_large_type(high - low + 1, part.span)
                return tuple(range(low, high + 1))
            case tree.Operation(operator="{}"):
                places: dict[Value, Span] = {}
                for member in part.args:
                    value = constant(member)
                    if value in places:
                        self.errors.append(duplicate(show(value), member.span, places[value]))
                    places[value] = member.span
                return tuple(places)
        raise not_a_type(part)

    def output(self, declaration: tree.Declaration) -> Output:
        name, arity = declaration.name, declaration.arity
        types = None if arity is not None else tuple(map(self.domain, declaration.axes))
        _refuse_large_type(math.prod(map(len, types or ())), declaration.span)
        arity = len(declaration.axes) if arity is None else arity
        return Output(self.predicate(name.name, arity, name.span), types, declaration.span)


def not_a_type(term: tree.Term) -> RulesError:
    message = f"expected a type's name, a range `0..9` or a set `{{a, b}}`, found {term.span.quote}"
    return mistake("wrong-type", term.span, message)


def duplicate(what: str, again: Span, first: Span) -> Diagnostic:
    message = f"`{what}` is already declared at {first.place}; remove or rename one"
    return diagnose("duplicate-declaration", again, message, [(first, "first declared here")])


def _refuse_large_type(size: int, span: Span) -> None:
    if size > MAX_TYPE_MEMBERS:
        message = f"this passes the limit of {MAX_TYPE_MEMBERS:,} members in a type"
        raise mistake("too-large", span, message)
