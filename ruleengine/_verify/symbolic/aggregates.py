"""The result of an aggregate over elements that may or may not be there."""

from collections.abc import Iterator

from ..._values import Missing
from . import arithmetic
from .budget import Budget
from .formulas import Truth, any_of, both, negated
from .operations import DROPPED, Computed, UnsupportedError, is_better, selected
from .relations import Guarded, SymbolicRelation
from .values import Case, Either, Symbolic, cases_of, kind, one_of, same_rows


def aggregated(function: str, elements: SymbolicRelation, budget: Budget) -> Computed:
    """Each row of the elements holds the aggregate's terms."""
    failures: list[Truth] = []
    taken = SymbolicRelation(_taken(function, elements, failures))
    if function in ("min", "max"):
        result = best_of(function, [(condition, row[0]) for row, condition in taken.rows.items()])
        return result._replace(fails=any_of(failures))
    counted = list(_each_once(taken, budget))
    count = arithmetic.total(arithmetic.chosen(condition, 1, 0) for _, condition in counted)
    if function == "count":
        return Computed(count, fails=any_of(failures))
    total = arithmetic.total(arithmetic.chosen(condition, row[0], 0) for row, condition in counted)
    if function == "sum":
        return Computed(total, fails=any_of(failures))
    return Computed(arithmetic.divided(total, count), taken.has_a_row, any_of(failures))


def _taken(function: str, elements: SymbolicRelation, failures: list[Truth]) -> Iterator[Guarded]:
    """Yield the elements that the aggregate does not pass over."""
    for row, condition in elements.rows.items():
        for value in row if function == "count" else row[:1]:
            for own, plain in cases_of(value):
                if isinstance(plain, Missing):
                    failures.append(not plain.is_optional and both(condition, own))
                    condition = both(condition, negated(own))
        if function == "count":
            yield row, condition
            continue
        wanted = ("number", "date", "name") if function in ("min", "max") else ("number",)
        cases = [case for case in cases_of(row[0]) if kind(case[1]) in wanted]
        if len(cases) < len(cases_of(row[0])):
            condition = both(condition, any_of(own for own, _ in cases))
        if cases:
            yield (one_of(cases), *row[1:]), condition


def _each_once(elements: SymbolicRelation, budget: Budget) -> Iterator[Guarded]:
    """Yield each element under the condition that no earlier one is equal to it."""
    places = {row: place for place, row in enumerate(elements.rows)}
    for row, condition in elements.rows.items():
        budget.step()
        is_repeated = any_of(
            both(same_rows(row[::-1], other[::-1]), its_condition)
            for other, its_condition in elements.candidates(dict(enumerate(row)))
            if places[other] < places[row]
        )
        yield row, both(condition, negated(is_repeated))


def best_of(function: str, cases: list[Case]) -> Computed:
    """Return the least or the greatest of the values that hold. Names count only by themselves."""
    plain = [(both(own, inner), each) for own, value in cases for inner, each in cases_of(value)]
    kinds = {kind(value) for _, value in plain}
    if not kinds:
        return DROPPED
    if len(kinds) > 1 and kinds != {"number", "name"}:
        raise UnsupportedError(f"`{function}` of values of several kinds")
    results: list[Case] = []
    for wanted in sorted(kinds, reverse=True):
        (has_any, best), *rest = (case for case in plain if kind(case[1]) == wanted)
        for condition, value in rest:
            wins = both(condition, any_of((negated(has_any), is_better(function, value, best))))
            has_any, best = any_of((has_any, condition)), selected(wins, value, best)
        results.append((both(has_any, negated(any_of(own for own, _ in results))), best))
    result: Symbolic = results[0][1] if len(results) == 1 else Either(results)
    return Computed(result, any_of(own for own, _ in results))
