"""Infers which kinds of value each argument and variable can take, and from which column."""

from collections.abc import Iterable
from functools import reduce
from operator import itemgetter
from typing import NamedTuple

from .._core import program as core
from .._core.operations import BUILT_INS
from .._tables.headings import Column, Heading
from .._tables.store import Facts
from .._values import kind_of
from .argument_types import listed_members
from .dependencies import dependencies

NUMBER, NAME, TERM, DATE = 1, 2, 4, 8
_BITS = {"number": NUMBER, "name": NAME, "boolean": NAME, "term": TERM, "date": DATE, "missing": 0}


class Kind(NamedTuple):
    """`column` is one that the values may come from, and `tables` are all that they may."""

    bits: int
    column: Column | None = None
    tables: frozenset[str] = frozenset()

    def either(self, other: "Kind") -> "Kind":
        return self._joined(other, self.bits | other.bits)

    def both(self, other: "Kind") -> "Kind":
        return self._joined(other, self.bits & other.bits)

    def _joined(self, other: "Kind", bits: int) -> "Kind":
        """Of two columns, one of names is kept, since that is what arithmetic cannot use."""
        is_other = not self.column or (other.has_cell_names and not self.has_cell_names)
        return Kind(bits, other.column if is_other else self.column, self.tables | other.tables)

    @property
    def has_cell_names(self) -> bool:
        return bool(self.column and self.bits & NAME & bits_of(self.column.kinds))


ANY, NOTHING = Kind(NUMBER | NAME | TERM | DATE), Kind(0)
Kinds = dict[core.Predicate, list[Kind]]
Variables = dict[str, Kind]


def bits_of(kinds: Iterable[str]) -> int:
    return sum({_BITS[kind] for kind in kinds})


def kind_of_expression(expression: core.Expression, variables: Variables) -> Kind:
    if isinstance(expression, core.Var):
        return variables.get(expression.name, ANY)
    if not isinstance(expression, core.Application):
        return NOTHING if expression is None else Kind(_BITS[kind_of(expression)])
    function, args = expression.function, expression.args
    if function == core.PYTHON:
        return ANY
    if core.is_pattern(expression):
        return Kind(TERM)
    operands = [kind_of_expression(arg, variables) for arg in args]
    whole = reduce(Kind.either, operands)
    if function in ("min", "max"):
        return whole._replace(bits=operands[0].bits & operands[1].bits)
    bits = NUMBER
    if function == "floor":
        bits = operands[0].bits & (NUMBER | DATE)
    elif built_in := BUILT_INS.get((function, len(args))):
        bits = bits_of(built_in.gives)
    elif function == "missing":
        bits = NAME
    elif function in ("+", "-") and len(args) == 2:
        bits = _of_a_sum(function, operands[0].bits, operands[1].bits)
    return Kind(bits, None, whole.tables)


def _of_a_sum(sign: str, left: int, right: int) -> int:
    is_date = (left & DATE and right & NUMBER) or (sign == "+" and left & NUMBER and right & DATE)
    is_number = left & right & (NUMBER if sign == "+" else NUMBER | DATE)
    return (DATE if is_date else 0) | (NUMBER if is_number else 0)


def variable_kinds(body: core.Body, kinds: Kinds, outer: Variables | None = None) -> Variables:
    found = dict(outer or {})

    def narrow(variable: core.Expression, kind: Kind) -> None:
        if isinstance(variable, core.Var):
            found[variable.name] = found.get(variable.name, ANY).both(kind)

    for literal in body:
        if isinstance(literal, core.Atom) and literal.predicate in kinds:
            for arg, kind in zip(literal.args, kinds[literal.predicate], strict=True):
                narrow(arg, kind)
        elif isinstance(literal, core.Member) and (kind_of_members := members_kind(literal)):
            narrow(literal.item, kind_of_members)
    # The order of a body does not matter, so what is computed is worked out as it becomes known.
    pending = [pair for literal in body for pair in _definitions(literal)]
    while pending := [(name, value) for name, value in pending if name not in found]:
        ready = (pair for pair in pending if found.keys() >= set(_needs(pair[1])))
        name, value = next(ready, pending[0])
        if isinstance(value, core.Aggregate):
            found[name] = _of_aggregate(value, kinds, found)
        else:
            found[name] = kind_of_expression(value, found)
    return found


def members_kind(member: core.Member) -> Kind | None:
    if any(isinstance(part, core.Elements) for part in member.parts):
        return None
    listed = (item for part in member.parts for item in (part if isinstance(part, tuple) else [0]))
    return Kind(reduce(int.__or__, (kind_of_expression(item, {}).bits for item in listed), 0))


def _definitions(literal: core.Literal) -> list[tuple[str, core.Expression | core.Aggregate]]:
    if isinstance(literal, core.Aggregate):
        return [(literal.result.name, literal)]
    if not isinstance(literal, core.Comparison) or literal.operator not in ("is", "="):
        return []
    sides = [(literal.left, literal.right), (literal.right, literal.left)]
    sides = sides if literal.operator == "=" else sides[:1]
    return [(one.name, other) for one, other in sides if isinstance(one, core.Var)]


def _needs(value: core.Expression | core.Aggregate) -> Iterable[str]:
    return value.shared if isinstance(value, core.Aggregate) else core.variables([value])


def shared_kinds(literal: core.Negation | core.Aggregate, variables: Variables) -> Variables:
    return {name: variables[name] for name in literal.shared if name in variables}


def _of_aggregate(aggregate: core.Aggregate, kinds: Kinds, variables: Variables) -> Kind:
    if aggregate.function not in ("min", "max"):
        return Kind(NUMBER)
    outer = shared_kinds(aggregate, variables)
    inner = (variable_kinds(branch, kinds, outer) for branch in aggregate.branches)
    kind = reduce(Kind.either, (kind_of_expression(aggregate.terms[0], own) for own in inner))
    return kind._replace(tables=frozenset())


def _of_heading(heading: Heading) -> Kind:
    if heading.type is None:
        return ANY
    own = frozenset([heading.type] if isinstance(heading.type, str) else map(kind_of, heading.type))
    return (
        Kind(bits_of(own), Column(heading, heading.type, own))
        if len(own) == 1
        else Kind(bits_of(own))
    )


def _of_table(predicate: core.Predicate, facts: Facts) -> list[Kind]:
    if facts.columns:
        return [
            Kind(bits_of(column.kinds), column, frozenset([predicate.name]))
            for column in facts.columns
        ]
    columns = (list(map(itemgetter(n), facts.rows)) for n in range(predicate.arity))
    of_each_type = (dict(zip(map(type, own), own, strict=True)).values() for own in columns)
    return [Kind(bits_of(map(kind_of, values))) for values in of_each_type]


def infer(program: core.Program) -> Kinds:
    """Return the kinds that each argument can hold. A predicate left out can hold any."""
    graph = dependencies(program)
    kinds: Kinds = {core.COMPOSES: [Kind(NAME)] * 3}
    for declared in program.inputs.values():
        own_kinds = kinds[declared.predicate] = [ANY] * declared.arity
        for position, members in listed_members(program, declared.predicate).items():
            own_kinds[position] = Kind(bits_of(map(kind_of, members or (0,))))
        if declared.is_number:
            own_kinds[-1] = Kind(NUMBER)
    for name, predicate in program.facts.items():
        kinds[predicate] = [
            _of_heading(each)._replace(tables=frozenset([name])) for each in program.headings[name]
        ]
    for predicate, facts in program.stored.items():
        kinds[predicate] = _of_table(predicate, facts)
    for component in graph.groups:
        own = graph.rules_of(reversed(component))
        for rule in own:
            kinds.setdefault(rule.head.predicate, [NOTHING] * len(rule.head.args))
        # A long cycle could take a round for each member; past a few, assume anything.
        for _ in range(8):
            if not (_widen(kinds, own) and graph.is_recursive(component)):
                break
        else:
            kinds |= {predicate: [ANY] * predicate.arity for predicate in component}
    return kinds


def _widen(kinds: Kinds, rules: list[core.Rule]) -> bool:
    """Add what each rule can derive, and say whether any of it was new."""
    changed = False
    for rule in rules:
        variables, known = variable_kinds(rule.body, kinds), kinds[rule.head.predicate]
        for position, arg in enumerate(rule.head.args):
            wider = known[position].either(kind_of_expression(arg, variables))
            changed |= wider != known[position]
            known[position] = wider
    return changed
