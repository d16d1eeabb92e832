"""The error for a missing value that a rule computes with."""

from .._diagnostics import RulesError, mistake
from .._source import Span
from .._values import Missing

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
