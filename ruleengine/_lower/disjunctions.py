"""Reads and checks the weights of probabilistic clauses."""

from collections.abc import Sequence
from fractions import Fraction

from .._core.program import AnnotatedDisjunction, Application, Expression, Var, variables
from .._diagnostics import mistake
from .._source import Span
from .._syntax import tree
from .._values import show
from .expressions import Scope

# Weights are often rounded thirds or sixths.
_SLACK = Fraction(1, 10**6)


def read_disjunction(
    scope: Scope, weighted: list[tuple[tree.Term, tree.Term]], span: Span
) -> AnnotatedDisjunction:
    """Build the annotated disjunction of a clause from its (weight, head) pairs."""
    weights: list[Expression] = []
    learnable = []
    for term, _ in weighted:
        learnable.append(
            isinstance(term, tree.Compound) and (term.name, len(term.args)) == ("t", 1)
        )
        inner = term.args[0] if learnable[-1] else term
        weight = None if learnable[-1] and inner.span.text == "_" else scope.expression(inner)
        if isinstance(weight, Application) and not variables([weight]):
            raise mistake("bad-probability", inner.span, "this probability divides by zero")
        if not isinstance(weight, Var | Application | None):
            check_weights([weight], inner.span)
        if learnable[-1] and weight in (0, 1):
            message = f"a learnable weight that starts at {weight} never moves; start inside 0..1"
            raise mistake("bad-probability", inner.span, message)
        weights.append(weight)
    known = [weight for weight in weights if not isinstance(weight, Var | Application | None)]
    if any(learnable) and variables(weights):
        message = "a clause with learnable weights takes numbers or `t(_)`, not variables"
        raise mistake("bad-probability", span, message)
    if check_weights(known, span) == 0 and None in weights:
        raise mistake("bad-probability", span, "the other weights leave nothing for `t(_)`")
    labels = tuple(_label(head.span) for _, head in weighted)
    return AnnotatedDisjunction(span, labels, tuple(weights), tuple(learnable))


def _label(head: Span) -> str:
    return head.source.head_labels.get(head.text) or "".join(head.text.split())


def check_weights(weights: Sequence[object], span: Span) -> Fraction:
    """Return the probability that no head is chosen."""
    total = Fraction(0)
    for weight in weights:
        if not isinstance(weight, int | Fraction) or not 0 <= weight <= 1:
            message = f"a probability is a number from 0 to 1, not {_decimal(weight)}"
            raise mistake("bad-probability", span, message)
        total += weight
    if total > 1 + _SLACK:
        message = f"these alternatives sum to {_decimal(total)}; lower them to 1 or less in all"
        raise mistake("bad-probability", span, message)
    return max(Fraction(0), 1 - total)


def distribution(weights: Sequence[object], span: Span) -> list[Fraction]:
    """Return the probability of each head, then of none if that can happen."""
    rest = check_weights([weight for weight in weights if weight is not None], span)
    share = rest / (1 + list(weights).count(None))
    heads = [Fraction(w) if isinstance(w, int | Fraction) else share for w in weights]
    return [*heads, share] if share else heads


def _decimal(weight: object) -> str:
    if isinstance(weight, Fraction) and abs(weight) < 10**9:
        return f"{float(weight):.8g}"
    return show(weight)[:30]
