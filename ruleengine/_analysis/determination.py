"""Finds which arguments and variables follow from others, as a row follows from its key."""

from collections.abc import Iterable
from functools import cache

from .._core import program as core
from .._tables.vectors import repeated_rows
from .dependencies import dependencies

_DEEPEST = 20  # below so many helpers, everything is taken to follow


class Determination:
    """A table with no `key` is judged by today's rows. With few, its first column is the key."""

    def __init__(self, program: core.Program) -> None:
        self.program, self.graph, self._depth = program, dependencies(program), 0
        self.positions = cache(self._positions)

    def variables(self, body: core.Body, given: Iterable[str]) -> set[str]:
        """Return the variables that have one value each, once the given ones have theirs."""
        known, size = set(given), -1
        while size < (size := len(known)):
            for literal in body:
                known.update(self._from_literal(literal, known))
        return known

    def _from_literal(self, literal: core.Literal, known: set[str]) -> list[str]:
        def is_known(expression: core.Expression) -> bool:
            return known.issuperset(core.variables([expression]))

        match literal:
            case core.Atom(predicate=predicate, args=args):
                given = frozenset(n for n, arg in enumerate(args) if is_known(arg))
                return core.variables(args[n] for n in self.positions(predicate, given))
            case core.Comparison(operator="=" | "is", left=left, right=right):
                sides = (side for side, other in ((left, right), (right, left)) if is_known(other))
                return [name for side in sides for name in core.matched_variables(side)]
            case core.Aggregate() if known.issuperset(literal.shared):
                return [literal.result.name]
        return []

    def _positions(self, predicate: core.Predicate, given: frozenset[int]) -> frozenset[int]:
        every, rules = frozenset(range(predicate.arity)), self.program.by_head.get(predicate, [])
        if (key := self._declared_key(predicate)) is not None:
            return every if given >= set(key) else given
        if predicate.role is not core.Role.PLAIN or given == every or self._depth > _DEEPEST:
            return every
        if not any(rule.body for rule in rules):
            return every if self._tells_rows_apart(predicate, sorted(given)) else given
        if self.graph.is_recursive(self.graph.groups[self.graph.stratum[predicate]]):
            return every
        self._depth += 1
        for rule in rules:  # taken to cover different cases
            args = rule.head.args
            known = self.variables(rule.body, core.variables(args[n] for n in given))
            every &= {n for n, arg in enumerate(args) if known >= set(core.variables([arg]))}
        self._depth -= 1
        return every

    def _declared_key(self, predicate: core.Predicate) -> Iterable[int] | None:
        program, name = self.program, predicate.name
        if (derived := program.derived.get(predicate)) and derived.has_value:
            return range(len(derived.indices))
        if (declared := program.inputs.get(name)) and declared.predicate == predicate:
            return range(len(declared.indices))
        if len(program.headings.get(name, ())) == predicate.arity > 0:
            return program.key_of(name) or None
        return None

    def _tells_rows_apart(self, predicate: core.Predicate, given: list[int]) -> bool:
        facts = self.program.stored.get(predicate)
        rows = {rule.head.args for rule in self.program.by_head.get(predicate, ())}
        if facts and facts.count > 1 and given:
            return not len(repeated_rows([facts.vectors[n] for n in given])[0])
        if len(rows) < 2:
            return 0 in given
        return len({tuple(row[n] for n in given) for row in rows}) == len(rows)
