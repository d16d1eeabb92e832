"""Words the negations of a rule instance, of which the ground program may keep no trace."""

from collections.abc import Iterable, Mapping

from .._core import program as core
from .._core.operations import apply
from .._diagnostics import Error
from .._values import Value, WrongKindError, show_atom, show_decimal
from .spelling import filled_in


def with_computed(body: Iterable[core.Literal], bindings: Mapping[str, Value]) -> dict[str, Value]:
    """Add the variables to which the body's equations give a value."""
    equations = [x for x in body if isinstance(x, core.Comparison) and x.operator in ("is", "=")]
    sides = [pair for x in equations for pair in ((x.left, x.right), (x.right, x.left))]
    known = dict(bindings)
    for _ in equations:
        for one, other in sides:
            is_open = isinstance(one, core.Var) and one.name not in known
            if is_open and (value := _value(other, known)) is not None:
                known |= dict.fromkeys(core.variables([one]), value)
    return known


def spelt(negation: core.Negation, bindings: Mapping[str, Value]) -> str:
    """One atom is spelt as atoms are in proofs, and anything else as it was written."""
    assert negation.span
    shared = {name: bindings[name] for name in negation.shared if name in bindings}
    match negation.branches:
        case [[*before, core.Atom(predicate, args)]] if predicate.role is core.Role.PLAIN:
            # Lowering puts an equation before the atom for each argument that it computes.
            known = with_computed(before, shared)
            if len(before) == sum("#" in name for name in known):
                name, inside = show_atom(predicate.name, ()), [_argument(a, known) for a in args]
                return f"\\+ {name}({','.join(inside)})" if args else f"\\+ {name}"
    return filled_in(negation.span.text, shared)


def _argument(arg: core.Expression, known: Mapping[str, Value]) -> str:
    if isinstance(arg, core.Var) and arg.name not in known:
        return arg.name.partition("#")[0]
    return show_decimal(_value(arg, known))


def _value(expression: core.Expression, known: Mapping[str, Value]) -> Value | None:
    if isinstance(expression, core.Var):
        return known.get(expression.name)
    if not isinstance(expression, core.Application):
        return expression
    if expression.function in (*core.PATTERNS, core.PYTHON):
        return None
    args = [_value(arg, known) for arg in expression.args]
    try:
        return None if None in args else apply(expression.function, *args)
    except (Error, OverflowError, WrongKindError):  # grounding may have had no need to compute it
        return None
