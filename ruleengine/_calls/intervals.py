"""A batch's thresholds for its real numbers, and how a proof spells what lies between them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._core.hidden import DRAWN, class_in
from .._ground.arrays import Floats
from .._ground.question import Question
from .._ground.spelling import Interval, Unmeasured, atom_in_decimals
from .._rewrite.comparisons import MARK, NUMBER
from .._values import Row, Term, show_decimal
from .batch import Rows
from .thresholds import Place, reals_in


class Intervals:
    """`edges` are `[thresholds, batch, *indices]` by input, and infinite where there is none."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self._shapes, self.edges = shapes, dict[str, Floats]()

    def add(
        self,
        name: str,
        count: int,
        shape: tuple[int, ...],
        rows: Rows,
        values: Mapping[Place, list[Any]],
    ) -> None:
        """Take the thresholds of some samples, whose numbers have at most `count` each."""
        known = self.edges.get(name)
        if known is None or len(known) < count:
            self.edges[name] = np.full((count, *self._shapes[name]), np.inf)
            if known is not None:
                self.edges[name][: len(known)] = known
        for (real, place), cuts in values.items():
            for number, cut in enumerate(cuts if real == name else ()):
                cell: Any = number, rows, *(np.unravel_index(place, shape) if shape else ())
                self.edges[name][cell] = np.fmin(cut, np.inf)  # NaN becomes inf

    def spelling(
        self, question: Question, sample: int, given: Callable[[Any], Any]
    ) -> Callable[[Row], Row]:
        """Return what spells a row of the sample's ground program. `given` spells other terms."""

        def spelt_value(value: Any) -> Any:
            if reals_in(value, self._shapes):
                return Unmeasured(described(value, question))
            return given(value)

        def spelt_row(row: Row) -> Any:
            if row and (found := class_in(row[-1])):
                return (Interval(self._interval(question, sample, row[:-1], *found)),)
            return tuple(map(spelt_value, row))

        return spelt_row

    def _interval(self, question: Question, sample: int, index: Row, name: str, own: int) -> str:
        if name == DRAWN:
            return f"the draws of {', '.join(self._shapes)}"
        place = list(question.index_rows(name)).index(index)
        cell: Any = slice(None), sample, *np.unravel_index(place, dict(question.shapes)[name])
        edges, subject = self.edges[name][cell], atom_in_decimals(name, index)
        low = edges[own - 1] if own else -np.inf
        high = edges[edges > low].min(initial=np.inf)
        if high == np.inf:
            return f"{subject} > {low:.7g}" if own else f"{subject} is any number"
        return f"{low:.7g} < {subject} < {high:.7g}" if own else f"{subject} < {high:.7g}"


def described(value: Any, question: Question, is_inner: bool = False) -> str:
    """Spell a term for numbers as a rule would, with the inputs' names for their values."""
    if not (type(value) is Term and value.name.startswith(MARK)):
        return show_decimal(value)
    function, operands = value.name.removeprefix(MARK), value.arguments
    if function == NUMBER:
        return atom_in_decimals(operands[0], list(question.index_rows(operands[0]))[operands[1]])
    if len(operands) != 2 or (function.isalpha() and function != "mod"):
        return f"{function}({', '.join(described(each, question) for each in operands)})"
    is_test = not set("<>=").isdisjoint(function)
    text = f" {function} ".join(described(each, question, not is_test) for each in operands)
    return f"({text})" if is_inner else text
