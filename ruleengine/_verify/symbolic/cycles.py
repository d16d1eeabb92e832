"""Says exactly when each row of a recursion holds, however many steps it takes to derive."""

from collections.abc import Hashable, Iterable, Mapping

from ..._graphs import components
from .budget import UndecidedError
from .formulas import (
    Formula,
    Sort,
    Truth,
    Unknown,
    all_of,
    any_of,
    both,
    formula,
    implies,
    parts_of,
)

# A cycle of so few rows is unrolled, which needs no new unknowns.
_MOST_UNROLLED = 4


class RowCycles:
    """A placeholder stands for "this row holds" while a recursion's rules are run.

    Two versions of a program share placeholders, and so also the unknowns of a cycle that is equal
    in both. What defines those is added to `constraints`.
    """

    def __init__(self, constraints: list[Truth]) -> None:
        self.constraints = constraints
        self._placeholders: dict[Hashable, Formula] = {}
        self._ranked: dict[Hashable, dict[Formula, Truth]] = {}

    def placeholder(self, row: Hashable) -> Formula:
        if row not in self._placeholders:
            self._placeholders[row] = Unknown(Sort.BOOLEAN)
        return self._placeholders[row]

    def least(self, definitions: Mapping[Formula, Truth]) -> dict[Formula, Truth]:
        """Return when each placeholder holds, if it does only where its definition forces it."""
        uses, solved = _Placeholders(definitions, definitions.values()), dict[Formula, Truth]()
        for group in components(definitions, lambda each: uses.under(definitions[each])):
            if len(group) > _MOST_UNROLLED:
                own = {each: uses.replaced(definitions[each], solved) for each in group}
                solved |= self._by_rank(own)
                continue
            solved |= dict.fromkeys(group, False)
            for _ in group:
                for each in group:
                    solved[each] = uses.replaced(definitions[each], solved)
        return solved

    def _by_rank(self, definitions: dict[Formula, Truth]) -> dict[Formula, Truth]:
        """A row holds if its definition does, and only by way of rows that have a lower rank."""
        key = frozenset(definitions.items())
        if key not in self._ranked:
            holds: dict[Formula, Truth] = {each: Unknown(Sort.BOOLEAN) for each in definitions}
            ranks = {each: Unknown(Sort.REAL) for each in definitions}
            uses = _Placeholders(definitions, definitions.values())
            for row, definition in definitions.items():
                earlier = {
                    other: both(holds[other], formula("ranked", (ranks[other], ranks[row])))
                    for other in uses.under(definition)
                }
                self.constraints.append(implies(uses.replaced(definition, holds), holds[row]))
                self.constraints.append(implies(holds[row], uses.replaced(definition, earlier)))
            self._ranked[key] = holds
        return self._ranked[key]


def filled_in(truth: Truth, solved: Mapping[Formula, Truth]) -> Truth:
    return _Placeholders(solved, [truth]).replaced(truth, solved)


class _Placeholders:
    """Finds and replaces some placeholders in some formulas, and leaves all other parts alone."""

    def __init__(self, wanted: Mapping[Formula, object], roots: Iterable[Truth]) -> None:
        self._under: dict[Truth, dict[Formula, None]] = {}
        for part in parts_of(roots):
            if part in wanted:
                self._under[part] = {part: None}
            elif inside := [
                arg for arg in part.args if isinstance(arg, Formula) and arg in self._under
            ]:
                if part.operator not in ("and", "or"):
                    raise UndecidedError("the solver cannot follow this recursion")
                self._under[part] = {each: None for arg in inside for each in self._under[arg]}

    def under(self, truth: Truth) -> Iterable[Formula]:
        return self._under.get(truth, ())

    def replaced(self, truth: Truth, values: Mapping[Formula, Truth]) -> Truth:
        if isinstance(truth, bool) or truth not in self._under:
            return truth
        if isinstance(truth, Unknown):
            return values.get(truth, truth)
        join = all_of if truth.operator == "and" else any_of
        return join([self.replaced(arg, values) for arg in truth.args])
