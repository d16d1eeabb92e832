"""A predicate's rows on an unknown input, each with the condition under which it holds."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from .formulas import Truth, any_of, at_least_two, both, negated
from .values import Case, Symbolic, SymbolicRow, is_known, kind, one_of, same, same_rows

Guarded = tuple[SymbolicRow, Truth]


class Caveats:
    """The inputs on which some rows may not be what the engine gives.

    Attributes:
        doubts: For each construct that no formula stands for, when it is reached.
        errors: When the engine may stop with an error. The rows then lack the faulty instance.
    """

    def __init__(self) -> None:
        self.doubts: dict[str, dict[Truth, None]] = {}
        self.errors: dict[Truth, None] = {}

    def doubt(self, construct: str, condition: Truth = True) -> None:
        if condition is not False:
            self.doubts.setdefault(construct, {})[condition] = None

    def error(self, condition: Truth) -> None:
        if condition is not False:
            self.errors[condition] = None

    def include(self, other: "Caveats", condition: Truth = True) -> None:
        for construct, own in other.doubts.items():
            self.doubt(construct, both(condition, any_of(own)))
        if other.errors:
            self.error(both(condition, any_of(other.errors)))

    @property
    def is_doubtful(self) -> Truth:
        return any_of(condition for own in self.doubts.values() for condition in own)


class SymbolicRelation:
    """Two rows that are spelt differently may still be equal on some inputs."""

    def __init__(self, rows: Iterable[Guarded] = (), caveats: Caveats | None = None) -> None:
        ways: dict[SymbolicRow, list[Truth]] = {}
        for row, condition in rows:
            if condition is not False:
                ways.setdefault(row, []).append(condition)
        self.rows = {row: any_of(conditions) for row, conditions in ways.items()}
        self.caveats = caveats or Caveats()
        self._indexes: dict[int, tuple[dict[Symbolic, list[Guarded]], list[Guarded]]] = {}

    @property
    def has_a_row(self) -> Truth:
        return any_of(self.rows.values())

    def candidates(self, values: Mapping[int, Symbolic]) -> Iterable[Guarded]:
        """Return the rows that may have these values at these positions."""
        fewest: list[Guarded] | None = None
        for position, value in values.items():
            if is_known(value):
                listed, others = self._index(position)
                found = listed.get(value, [])
                if fewest is None or len(found) + len(others) < len(fewest):
                    fewest = found + others
        return self.rows.items() if fewest is None else fewest

    def _index(self, position: int) -> tuple[dict[Symbolic, list[Guarded]], list[Guarded]]:
        if position not in self._indexes:
            listed, others = self._indexes[position] = {}, []
            for guarded in self.rows.items():
                value = guarded[0][position]
                (listed.setdefault(value, []) if is_known(value) else others).append(guarded)
        return self._indexes[position]

    def holds_of(self, row: SymbolicRow) -> Truth:
        rows = self.candidates(dict(enumerate(row)))
        return any_of(both(condition, same_rows(row, other)) for other, condition in rows)

    def exceeds(self, other: "SymbolicRelation") -> Truth:
        """Whether this has a row that the other lacks."""
        return any_of(
            both(condition, negated(other.holds_of(row)))
            for row, condition in self.rows.items()
            if other.rows.get(row) is not condition
        )

    def differs_from(self, other: "SymbolicRelation") -> Truth:
        return any_of((self.exceeds(other), other.exceeds(self)))

    def by_index(self) -> dict[SymbolicRow, list[Case]]:
        """Return the last arguments of the rows, by the others."""
        grouped: dict[SymbolicRow, list[Case]] = {}
        for row, condition in self.rows.items():
            grouped.setdefault(row[:-1], []).append((condition, row[-1]))
        return grouped

    def has_two_values(self) -> Truth:
        """Whether two rows differ in their last argument alone."""
        return any_of(self._clashes())

    def _clashes(self) -> Iterator[Truth]:
        grouped = self.by_index()
        yield from map(two_differ, grouped.values())
        held = SymbolicRelation(
            ((*index, one_of(cases)), any_of(condition for condition, _ in cases))
            for index, cases in grouped.items()
        )
        for row, condition in held.rows.items():
            for other, its_condition in held.candidates(dict(enumerate(row[:-1]))):
                if other is not row and (shared := same_rows(row[:-1], other[:-1])) is not False:
                    is_another = negated(same(row[-1], other[-1]))
                    yield both(both(condition, its_condition), both(shared, is_another))


def two_differ(cases: list[Case]) -> Truth:
    """Whether two cases with different values hold. No two cases are spelt alike."""
    if all(is_known(value) for _, value in cases):
        return at_least_two(condition for condition, _ in cases)
    if all(kind(value) == "number" for _, value in cases):
        first = one_of(cases)
        differing = any_of(both(own, negated(same(value, first))) for own, value in cases)
        return both(at_least_two(condition for condition, _ in cases), differing)
    return any_of(
        both(both(condition, other_condition), negated(same(value, other)))
        for (condition, value), (other_condition, other) in combinations(cases, 2)
    )
