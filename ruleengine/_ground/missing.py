"""The errors for data that a rule cannot compute with: a missing value, or a divisor of 0."""

from .._diagnostics import RulesError, mistake
from .._source import Span
from .._values import Missing
from .atoms import GroundBody
from .instances import facts_under, placed
from .store import Store

GIVEN = "<given>"  # how the place of a missing `given` number begins


def missing_value(missing: Missing, user: Span) -> RulesError:
    is_numbered = missing.column.isdigit()
    column = f"column {missing.column}" if is_numbered else f"`{missing.column}`"
    if missing.place.startswith(GIVEN):
        message = (
            f"{column} is NaN in some sample, but {user.quote} needs a number; test it with "
            "`missing(X)`, or leave such instances out by declaring it `-> number?`"
        )
        return mistake("missing-value", user, message)
    message = (
        f"{missing.place}: {column} has no value, but {user.quote} needs one; fill the cell, "
        "add the condition `\\+ missing(X)`, or leave such rows out with a `?` after the "
        "column's type, as in `amount: number?`"
    )
    return mistake("missing-value", user, message)


def zero_divisor(store: Store, premises: GroundBody, user: Span) -> RulesError:
    """The rows that hold a 0 are named or, if it was computed, the nearest ones."""
    ground, program = store.draft, store.plan.program
    data = {*ground.stored, *program.facts.values()}
    data |= {each.predicate for each in program.inputs.values() if each.is_number}
    facts = facts_under(ground, premises, data)
    facts = [atom for atom in facts if 0 in ground.rows[atom]] or facts
    source = f", from {', '.join(placed(ground, atom) for atom in facts[:3])}" if facts else ""
    message = (
        f"{user.quote} divides by 0{source}{', ...' if len(facts) > 3 else ''}; correct the data, "
        "or add a condition that the divisor is not 0, such as `X \\= 0`"
    )
    if facts and (table := ground.stored.get(ground.predicates[facts[0]])):
        message = f"{table.place(ground.rows[facts[0]])}: {message}"
    return mistake("missing-value", user, message)
