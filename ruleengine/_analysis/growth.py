"""Finds the recursions that build ever deeper terms, such as `obj(left(E), O) :- obj(E, O).`

Grounded whole they seldom end. Given the term, they take it apart, and end.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from .._core import program as core

# For each rule that grows, the positions in its head of which a call must give at least one.
Growth = Mapping[core.Rule, frozenset[int]]
_ORDERINGS = ("<", "=<", ">", ">=")


def growing_groups(
    rules: Mapping[core.Predicate, list[core.Rule]], groups: Iterable[list[core.Predicate]]
) -> list[Growth]:
    """List the recursions that grow, the likeliest to have no end first.

    Where nothing else tells, that is the one called last, since a term is made before it is used.
    """
    found: list[tuple[bool, Growth]] = []
    for group in groups:
        inside = set(group)
        own = [rule for predicate in group for rule in rules.get(predicate, ()) if rule.body]
        recursive = [(rule, calls) for rule in own if (calls := _calls(rule, inside))]
        growth = {rule: grown for rule, calls in recursive if (grown := _grown(rule, calls))}
        if growth and not any(_asks_for_ever_more(*each) for each in recursive):
            found.append((all(_seems_bounded(rule, inside) for rule in growth), growth))
    found.reverse()
    found.sort(key=lambda each: each[0])
    return [growth for _, growth in found]


def _calls(rule: core.Rule, group: Collection[core.Predicate]) -> list[core.Atom]:
    return [x for x in rule.body if isinstance(x, core.Atom) and x.predicate in group]


def _grown(rule: core.Rule, calls: list[core.Atom]) -> frozenset[int]:
    """Return the positions at which the head holds some part of a call, but deeper."""
    shapes = _Shapes(rule)
    called = [shapes.depths(call.args) for call in calls]
    return frozenset(
        position
        for position, arg in enumerate(rule.head.args)
        if any(_is_deeper(shapes.depths([arg]), depths) for depths in called)
    )


def _asks_for_ever_more(rule: core.Rule, calls: list[core.Atom]) -> bool:
    """Whether the rule calls for a deeper term that it matches again: `p(L) :- p([a | L]).`"""
    shapes = _Shapes(rule)
    return any(
        _is_deeper(shapes.depths([asked]), shapes.depths([given]))
        and shapes.outermost(given) in (None, shapes.outermost(asked))
        for call in calls
        if call.predicate == rule.head.predicate
        for given, asked in zip(rule.head.args, call.args, strict=True)
    )


def _is_deeper(one: Mapping[str, int], other: Mapping[str, int]) -> bool:
    return any(name in other and depth > other[name] for name, depth in one.items())


def _seems_bounded(rule: core.Rule, group: Collection[core.Predicate]) -> bool:
    """Whether the rule compares something, or looks the growing parts up elsewhere."""
    if any(isinstance(x, core.Comparison) and x.operator in _ORDERINGS for x in rule.body):
        return True
    shapes, calls = _Shapes(rule), _calls(rule, group)
    others = [x for x in rule.body if isinstance(x, core.Atom) and x.predicate not in group]
    looked_up = shapes.depths(arg for atom in others for arg in atom.args)
    unchecked = {n: d for n, d in shapes.depths(rule.head.args).items() if n not in looked_up}
    return not any(_is_deeper(unchecked, shapes.depths(call.args)) for call in calls)


class _Shapes:
    """A rule's arguments, seen through the equations of its body, such as `E = left(F)`."""

    def __init__(self, rule: core.Rule) -> None:
        self.equal: dict[str, list[core.Expression]] = {}
        for literal in rule.body:
            if isinstance(literal, core.Comparison) and literal.operator == "=":
                for one, other in (literal.left, literal.right), (literal.right, literal.left):
                    if isinstance(one, core.Var):
                        self.equal.setdefault(one.name, []).append(other)

    def depths(self, expressions: Iterable[core.Expression]) -> Mapping[str, int]:
        """Return how deep in lists and terms each variable lies."""
        depths = Counter[str]()
        for expression in expressions:
            for part, depth in self._parts(expression, 0, set()):
                if isinstance(part, core.Var):
                    depths[part.name] = max(depths[part.name], depth)
        return depths

    def outermost(self, expression: core.Expression) -> object:
        """Return a term's name and arity, or what all lists share, or None for any value."""
        for part, _ in self._parts(expression, 0, set()):
            if core.is_pattern(part):
                is_term = part.function == core.COMPOUND
                return (part.args[0], len(part.args)) if is_term else core.LIST
        return None

    def _parts(
        self, expression: core.Expression, depth: int, seen: set[str]
    ) -> Iterator[tuple[core.Expression, int]]:
        yield expression, depth
        if core.is_pattern(expression):
            # A list's tail lies as deep as there are members before it.
            tail = len(expression.args) - 1 if expression.function == core.CONS else 0
            for place, arg in enumerate(expression.args):
                yield from self._parts(arg, depth + (tail if place == tail > 0 else 1), seen)
        elif isinstance(expression, core.Var) and expression.name not in seen:
            seen.add(expression.name)
            for other in self.equal.get(expression.name, ()):
                yield from self._parts(other, depth, seen)
