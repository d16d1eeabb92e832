"""A long list of known values, such as a type's, and when a value is one of them."""

from functools import lru_cache
from itertools import groupby

from ..._core import program as core
from ..._values import Row
from .arithmetic import has_no_fraction, within
from .formulas import Formula, Truth, any_of, both
from .values import Symbolic, cases_of, equal, is_known, kind


class Members:
    """`runs` are the first and last of each run of whole numbers, and `others` are the rest."""

    def __init__(self, values: Row) -> None:
        self.values, self._set = values, frozenset(values)
        self.others = [value for value in values if type(value) is not int]
        numbers = enumerate(sorted(value for value in values if type(value) is int))
        runs = (list(run) for _, run in groupby(numbers, lambda placed: placed[1] - placed[0]))
        self.runs = [(run[0][1], run[-1][1]) for run in runs]

    def includes(self, value: Symbolic) -> Truth:
        return any_of(both(condition, self._has(plain)) for condition, plain in cases_of(value))

    def _has(self, value: Symbolic) -> Truth:
        if is_known(value):
            return value in self._set
        ways = [equal(value, other) for other in self.others]
        if isinstance(value, Formula) and kind(value) == "number":
            is_inside = any_of(within(first, value, last) for first, last in self.runs)
            ways.append(both(has_no_fraction(value), is_inside))
        return any_of(ways)


@lru_cache(maxsize=64)
def members_of(listed: tuple[core.Expression, ...]) -> Members | None:
    """Return None if some of them are to be computed."""
    if any(isinstance(each, core.Var | core.Application) for each in listed):
        return None
    return Members(listed)  # type: ignore[arg-type]
