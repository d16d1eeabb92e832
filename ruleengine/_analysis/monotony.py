"""Tells whether, in a recursion over `min` or `max`, a better value never leads to a worse one."""

from collections.abc import Mapping
from fractions import Fraction

from .._core import program as core
from .binding import schedule

# A sign is 1 for a value that is better when lower, -1 when higher, and 0 for any other.
Signs = dict[str, int]
_BELOW = {"<": 1, "=<": 1, ">": -1, ">=": -1}


class _NotMonotoneError(Exception):
    pass


def is_monotone(rules: list[core.Rule], signs: Mapping[core.Predicate, int]) -> bool:
    """`signs` are those of the predicates' last arguments. A factor is taken to be positive."""
    inside = {rule.head.predicate for rule in rules}
    if any(a.predicate in inside for r in rules for a, nested in core.atoms_of(r.body) if nested):
        return False
    carriers = {(predicate, predicate.arity - 1): sign for predicate, sign in signs.items()}
    try:
        known = 0
        while known < len(carriers):
            known = len(carriers)
            for rule in rules:
                variables, head = _variables(rule.body, carriers), rule.head.predicate
                for position, arg in enumerate(rule.head.args):
                    if sign := _sign(arg, variables):
                        _require(head not in signs or position == head.arity - 1)
                        _require(carriers.setdefault((head, position), sign) == sign)
    except _NotMonotoneError:
        return False
    return True


def _require(condition: object) -> None:
    if not condition:
        raise _NotMonotoneError


def _variables(body: core.Body, carriers: Mapping[tuple[core.Predicate, int], int]) -> Signs:
    """Return the signs of a body's variables, if a better value keeps every condition true."""
    signs, bound = Signs(), set[str]()
    atoms = [literal for literal in body if isinstance(literal, core.Atom)]
    arguments = [arg for atom in atoms for arg in atom.args]
    for atom in atoms:
        for position, arg in enumerate(atom.args):
            if sign := carriers.get((atom.predicate, position)):
                _require(isinstance(arg, core.Var) and arguments.count(arg) == 1)
                signs |= dict.fromkeys(core.variables([arg]), sign)
    bound.update(core.variables(arguments))
    order, stuck = schedule(body, set(bound))
    for literal in (body[position] for position in (*order, *stuck)):
        names = core.variables(core.expressions_of(literal))
        if not isinstance(literal, core.Atom) and not signs.keys().isdisjoint(names):
            _require(isinstance(literal, core.Comparison))
            assert isinstance(literal, core.Comparison)
            _compare(literal, signs, bound)
        bound.update(names)
    return signs


def _compare(test: core.Comparison, signs: Signs, bound: set[str]) -> None:
    if test.operator in _BELOW:
        difference = core.Application("-", (test.left, test.right))
        _require(_sign(difference, signs) == _BELOW[test.operator])
        return
    sides = (test.left, test.right), (test.right, test.left)
    new = [(a.name, b) for a, b in sides if isinstance(a, core.Var) and a.name not in bound]
    _require(new and test.operator in ("is", "="))
    signs[new[0][0]] = _sign(new[0][1], signs)


def _sign(expression: core.Expression, signs: Signs) -> int:
    if not isinstance(expression, core.Application):
        return signs.get(expression.name, 0) if isinstance(expression, core.Var) else 0
    function, args = expression.function, expression.args
    parts = [_sign(arg, signs) for arg in args]
    if not any(parts):
        return 0
    _require(function in ("+", "-", "*", "/", "//", "min", "max", "floor", "round"))
    if function in ("-", "/", "//"):
        parts[-1] *= -1
    if function in ("*", "/", "//") and any(isinstance(a, int | Fraction) and a < 0 for a in args):
        parts = [-part for part in parts]
    _require(min(parts) * max(parts) >= 0)
    return max(parts, key=abs)
