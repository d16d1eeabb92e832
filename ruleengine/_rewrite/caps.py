"""Caps a count or a sum that is only compared with constants, so that it needs few running values.

`N is count(I : pos(I)), N >= 5` cannot tell 5 from 900, so its counter may stop at 5.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from .._core import program as core
from .._values import Number

# A test turns false or true somewhere between two totals, and nowhere else.
Turn = tuple[Number, Number]
# An expression as `slope * total + offset`.
Line = tuple[Number, Number]
_MIRRORED = {"<": ">", ">": "<", "=<": ">=", ">=": "=<"}


def with_caps(body: core.Body, results: tuple[core.Expression, ...] = ()) -> core.Body:
    """`results` are what the body must still compute, such as its head's arguments."""
    if not any(isinstance(literal, core.Aggregate | core.Negation) for literal in body):
        return body
    return tuple(_capped(literal, body, results) for literal in body)


def _capped(
    literal: core.Literal, body: core.Body, results: tuple[core.Expression, ...]
) -> core.Literal:
    if not isinstance(literal, core.Aggregate | core.Negation):
        return literal
    terms = literal.terms if isinstance(literal, core.Aggregate) else ()
    kept = *terms, *map(core.Var, literal.shared)
    literal = replace(literal, branches=tuple(with_caps(each, kept) for each in literal.branches))
    if isinstance(literal, core.Negation) or literal.function not in ("count", "sum"):
        return literal
    others = [x for x in body if not (isinstance(x, core.Aggregate) and x.result == literal.result)]
    lines, tests = _with_aliases({literal.result.name: (1, 0)}, others)
    turns = list(_turns(tests, lines))
    if not turns or None in turns or not lines.keys().isdisjoint(core.variables(results)):
        return literal
    lows, highs = zip(*filter(None, turns), strict=True)
    return replace(literal, caps=(min(lows), max(highs)))


def _with_aliases(
    lines: dict[str, Line], body: list[core.Literal]
) -> tuple[dict[str, Line], list[core.Literal]]:
    """Follow the total through `N is Total` and `M is 2 * N`. Return the other conditions too."""
    for literal in body:
        match literal:
            case core.Comparison("is" | "=", core.Var(name), right) if name not in lines:
                if (line := _line(right, lines)) and line[0]:
                    rest = [other for other in body if other is not literal]
                    return _with_aliases(lines | {name: line}, rest)
    return lines, body


def _turns(body: core.Body | list[core.Literal], lines: dict[str, Line]) -> Iterator[Turn | None]:
    """Yield None for a use of the total that is no comparison with a constant."""
    for literal in body:
        if lines.keys().isdisjoint(core.variables(core.expressions_of(literal))):
            continue
        match literal:
            case core.Comparison(operator, left, right):
                yield _turn(operator, left, right, lines)
            case core.Negation(branches):
                for branch in branches:
                    yield from _turns(branch, lines)
            case core.Member(item, parts):
                for part in parts:
                    if isinstance(part, core.Range):
                        # Only whole numbers are in a range, so a cap must keep clear of its ends.
                        part = part.low, part.high
                    ends = part if isinstance(part, tuple) else [None]
                    yield from (_turn("=", item, end, lines) for end in ends)
            case _:
                yield None


def _turn(
    operator: str, left: core.Expression, right: core.Expression, lines: dict[str, Line]
) -> Turn | None:
    line = _line(core.Application("-", (left, right)), lines)
    if line is None or not line[0]:
        return None
    point = Fraction(-line[1], line[0])
    operator = operator if line[0] > 0 else _MIRRORED.get(operator, operator)
    low = math.floor(point) if operator in (">", "=<") else math.ceil(point) - 1
    high = math.ceil(point) if operator in ("<", ">=") else math.floor(point) + 1
    return low, high


def _line(expression: core.Expression, lines: dict[str, Line]) -> Line | None:
    match expression:
        case int() | Fraction():
            return 0, expression
        case core.Var(name):
            return lines.get(name)
        case core.Application(function, (first, second)):
            if (one := _line(first, lines)) and (other := _line(second, lines)):
                return _combined(function, one, other)
    return None


def _combined(function: str, one: Line, other: Line) -> Line | None:
    if function == "*" and not one[0]:
        one, other = other, one
    match function:
        case "+":
            return one[0] + other[0], one[1] + other[1]
        case "-":
            return one[0] - other[0], one[1] - other[1]
        case "*" if not other[0]:
            return one[0] * other[1], one[1] * other[1]
        case "/" if other[1] and not other[0]:
            return Fraction(one[0], other[1]), Fraction(one[1], other[1])
    return None
