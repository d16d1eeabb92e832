"""Reports cells that may be codes, and whose spelling then decides what they match."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from .._analysis.argument_types import Place
from .._core import program as core
from .._diagnostics import Diagnostic, diagnose
from .._graphs import components
from .._tables.headings import Column
from .._tables.store import Facts
from .._values import Missing, Value, show_decimal

_EQUALITIES = ("=", "==", "\\=", "\\==")


class _CodeCells(NamedTuple):
    table: str
    facts: Facts
    column: Column

    @property
    def label(self) -> str:
        return f"{self.column.heading.label} of `{self.table}`"

    @property
    def has_gaps(self) -> bool:
        return Missing in map(type, self.facts.vectors[self.column.heading.position].tolist())

    def has(self, value: Value) -> bool:
        return bool(self.facts.matching((self.column.heading.position,), (value,)))


class _Flow:
    """Links each variable to the arguments and variables that it is matched with."""

    def __init__(self, rules: Iterable[core.Rule]) -> None:
        self.links = defaultdict[Hashable, list[Hashable]](list)
        self.constants = defaultdict[Hashable, list[Value]](list)
        self.quantities = set[Hashable]()  # the variables that are computed with or ordered
        for rule in rules:
            self._add(rule, (rule.head, *rule.body))

    def _add(self, rule: core.Rule, body: core.Body) -> None:
        for literal in body:
            used = list(core.expressions_of(literal))
            computed = [part for each in used for part in core.computed_parts(each)]
            match literal:
                case core.Atom():
                    for position, arg in enumerate(literal.args):
                        self._link(Place(literal.predicate, position), rule, arg)
                case core.Comparison() if literal.operator in _EQUALITIES:
                    for one, other in (used, used[::-1]):
                        if isinstance(one, core.Var):
                            self._link((rule, one.name), rule, other)
                case core.Member(item=core.Var() as item, parts=(tuple() as members,)):
                    for member in members:
                        self._link((rule, item.name), rule, member)
                case core.Negation() | core.Aggregate():
                    for branch in literal.branches:
                        self._add(rule, branch)
                    if isinstance(literal, core.Aggregate) and literal.function != "count":
                        self._compute(rule, literal.terms[:1])
                case core.Outcome():
                    self._compute(rule, literal.disjunction.computed_weights.values())
                case _:
                    self._compute(rule, used)
            self._compute(rule, (call for call in computed if call.function != "missing"))

    def _link(self, node: Hashable, rule: core.Rule, other: core.Expression) -> None:
        if isinstance(other, core.Var):
            self.links[node].append((rule, other.name))
            self.links[rule, other.name].append(node)
        elif isinstance(other, str):
            self.constants[node].append(other)

    def _compute(self, rule: core.Rule, expressions: Iterable[core.Expression]) -> None:
        self.quantities.update((rule, name) for name in core.variables(expressions))


def code_errors(program: core.Program, rules: list[core.Rule]) -> Iterator[Diagnostic]:
    cells: dict[Hashable, _CodeCells] = {
        Place(predicate, position): _CodeCells(predicate.name, facts, column)
        for predicate, facts in program.stored.items()
        for position, column in enumerate(facts.columns)
    }
    doubtful = [place for place, own in cells.items() if own.column.twins or own.column.lookalikes]
    inputs = {*program.facts.values(), *(each.predicate for each in program.inputs.values())}
    flow = _Flow(rules if doubtful else ())
    for linked in components(doubtful, lambda node: flow.links.get(node, ())):
        columns = [cells[node] for node in linked if node in cells]
        names = {name for node in linked for name in flow.constants.get(node, ())}
        for place in (node for node in linked if isinstance(node, Place) and node not in cells):
            if facts := program.stored.get(place.predicate):
                names.update(row[place.position] for row in facts.rows)
        meets_samples = any(isinstance(node, Place) and node.predicate in inputs for node in linked)
        for own in columns:
            if own.column.type == "name":
                is_surely_pandas = meets_samples and own.column.lookalikes and own.has_gaps
                meant = {*(own.column.lookalikes or ())} if is_surely_pandas else names
                message = _written_as_floats(own, columns, meant)
            else:
                is_quantity = not flow.quantities.isdisjoint(linked)
                message = "" if is_quantity else _equal_as_numbers(own, columns)
            if message:
                span = program.definitions[own.table][len(own.facts.columns)]
                yield diagnose("wrong-type", span, message)
                break


def _equal_as_numbers(own: _CodeCells, linked: list[_CodeCells]) -> str:
    heading, pair = own.column.heading, ""
    if twins := own.column.twins:
        pair = " and ".join(f"`{cell}` at {place}" for cell, place in twins)
    for other in linked if not twins else ():
        if (spellings := other.column.lookalikes) is None:
            continue
        for value, cell in (own.column.lookalikes or {}).items():
            spelt = spellings.get(value, show_decimal(value))
            if _digits(spelt) != _digits(cell) and other.has(value):
                pair = f"`{cell}` in {own.label} and `{spelt}` in {other.label}"
                break
    return pair and (
        f"{pair} are one number, but may be two codes; declare the column as "
        f"{heading.declared_as('name')} or {heading.declared_as('number')}"
    )


def _digits(cell: str) -> str:
    return "".join(filter(str.isdigit, cell))


def _written_as_floats(own: _CodeCells, linked: list[_CodeCells], names: set[Value]) -> str:
    """In a column with a gap, pandas writes 1001 as `1001.0`."""
    others = [other for other in linked if other is not own]
    for whole, cell in (own.column.lookalikes or {}).items():
        is_meant = (other for other in others if other.has(whole) and not other.has(cell))
        other = next(is_meant, None)
        if other or (whole in names and cell not in names):
            return (
                f"the name `{cell}` in {own.label} does not match `{whole}` in "
                f"{other.label if other else 'the rules or a sample'}; if pandas added the `.0`, "
                "write the column as `Int64`, or declare it and those that it joins as `whole`"
            )
    return ""
