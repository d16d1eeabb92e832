"""Finds where each predicate, type and variable is named."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from .._core.program import Program
from .._lower.declarations import DIRECTIVES
from .._source import Span
from .._syntax import tree
from .._tables.headings import TYPES

_CONNECTIVES = (",", ";", "\\+")


class Symbol(NamedTuple):
    kind: str  # predicate, function, type or variable
    name: str
    scope: Hashable = None  # a predicate's arity; for a variable, where its statement starts


class Mention(NamedTuple):
    symbol: Symbol
    span: Span
    defines: bool


def mentions(program: Program) -> list[Mention]:
    finder = _Finder(program)
    found: list[Mention] = []
    for outer in program.parsed.statements:
        for statement in outer.items if isinstance(outer, tree.TestBlock) else [outer]:
            found += finder.in_statement(statement)
            seen = set()
            for term in tree.walk(tree.terms_of(statement)):
                if isinstance(term, tree.Variable) and term.name != "_":
                    scope = statement.span.source.name, statement.span.start
                    symbol = Symbol("variable", term.name, scope)
                    found.append(Mention(symbol, term.span, term.name not in seen))
                    seen.add(term.name)
    return found


class _Finder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.members = {member for name in program.relations for member in program.types[name]}

    def in_statement(self, statement: tree.Statement) -> Iterator[Mention]:
        if isinstance(statement, tree.Declaration):
            yield from self._declaration(statement)
            return
        if isinstance(statement, tree.NoRows) and statement.table.name in self.program.headings:
            yield Mention(self._table(statement.table.name), statement.table.span, False)
        if isinstance(statement, tree.FactRun):
            for name, row, span in statement.items:
                of_name = span._replace(end=span.start + len(name))
                yield Mention(Symbol("predicate", name, len(row)), of_name, True)
        heads = 2 if isinstance(statement, tree.Equivalence) else isinstance(statement, tree.Clause)
        for place, term in enumerate(tree.terms_of(statement)):
            is_equation = getattr(term, "operator", "") == "="
            is_chance = is_equation and isinstance(statement, tree.ExpectStatement)
            yield from self._goal(term.args[0] if is_chance else term, place < heads)

    def _declaration(self, declaration: tree.Declaration) -> Iterator[Mention]:
        name, keyword = declaration.name, declaration.keyword
        arity = declaration.arity or len(declaration.axes) + (declaration.domain is not None)
        if keyword in ("type", "relations"):
            yield Mention(self._type(name.name), name.span, True)
        else:
            kind = "function" if keyword == "function" else "predicate"
            yield Mention(Symbol(kind, name.name, arity), name.span, keyword != "output")
        domains = tree.terms_of(declaration)[1:]
        if keyword == "facts":
            written = (tree.column_parts(column).type for column in declaration.axes)
            domains = [each for each in written if each]
        for domain in domains:
            yield from self._domain(domain, keyword == "relations")

    def _type(self, name: str) -> Symbol:
        """A `relations` type, or a table with a key, shares its name with a predicate."""
        program = self.program
        if name in program.relations:
            return Symbol("predicate", name, 3)
        if (
            name in program.headings
            and name not in (*TYPES, *program.types)
            and program.key_of(name)
        ):
            return self._table(name)
        return Symbol("type", name)

    def _table(self, name: str) -> Symbol:
        return Symbol("predicate", name, len(self.program.headings[name]))

    def _domain(self, domain: tree.Term, defines: bool = False) -> Iterator[Mention]:
        for part in tree.operands(domain, "|"):
            if isinstance(part, tree.Compound) and not part.args:
                if part.name in self.program.types or part.name not in TYPES:
                    yield Mention(self._type(part.name), part.name_span, False)
            else:
                yield from self._value(part, defines)

    def _goal(self, term: tree.Term, defines: bool) -> Iterator[Mention]:
        match term:
            case tree.Compound(name=name, args=args) if (name, len(args)) in DIRECTIVES:
                yield from self._goal(args[0], False)
            case tree.Compound(name=name, args=args):
                yield Mention(Symbol("predicate", name, len(args)), term.name_span, defines)
                measured = self.program.inputs.get(getattr(args[0], "name", "")) if args else None
                if name in ("size", "key") and measured and name not in self.program.definitions:
                    yield Mention(
                        Symbol("predicate", measured.name, measured.arity), args[0].span, False
                    )
                for arg in args:
                    yield from self._value(arg)
            case tree.Operation(operator="::"):
                yield from self._goal(term.args[1], defines)
            case tree.Operation(operator="in"):
                yield from self._value(term.args[0])
                yield from self._domain(term.args[1])
            case tree.Operation(operator=operator):
                for arg in term.args:
                    yield from (
                        self._goal(arg, defines) if operator in _CONNECTIVES else self._value(arg)
                    )

    def _value(self, term: tree.Term, defines: bool = False) -> Iterator[Mention]:
        if isinstance(term, tree.Aggregation):
            yield from self._goal(term.args[-1], False)
        elif isinstance(term, tree.Compound) and not term.args and term.name in self.members:
            yield Mention(Symbol("predicate", term.name, 2), term.span, defines)
        else:
            if (
                isinstance(term, tree.Compound)
                and term.args
                and term.name in self.program.functions
            ):
                yield Mention(Symbol("function", term.name, len(term.args)), term.name_span, False)
            for arg in term.args:
                yield from self._value(arg, defines)
