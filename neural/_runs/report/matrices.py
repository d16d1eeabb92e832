"""The confusion matrices of a test, which the report shows as tables and the plots draw."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._training.concepts import answer_order, classes_of, spelt
from ..scores import Scores
from .views import clipped

_MOST_CLASSES, _MOST_INPUTS = 20, 4
_NO_ANSWER, _OTHERS = "(none)", "(others)"


class Confusion(NamedTuple):
    title: str
    columns: list[str]
    rows: list[tuple[str, list[int]]]  # in the order of the first columns
    hidden_rows: int


def matrices(scores: Scores) -> list[Confusion]:
    """Return that of the answers, and then those of the inputs whose classes are known."""
    answers = {f"The output {n}": own for n, own in scores.by_output.items()} or {"Answers": scores}
    found = [_matrix(title, own.answers, None) for title, own in answers.items()]
    declared = scores.records[0].declared
    for name in sorted({each.input for each in scores.symbols})[:_MOST_INPUTS]:
        counts = Counter((each.true, each.read) for each in scores.symbols if each.input == name)
        title = f"The input {name}, where its class is known"
        found.append(_matrix(title, counts, classes_of(declared[name])))
    return found


def _matrix(title: str, counts: Counter[Any], classes: Sequence[Any] | None) -> Confusion:
    """`counts` are by (true, predicted). With `classes`, those are their numbers."""
    totals, given = Counter[Any](), Counter[Any]()
    for (true, predicted), count in counts.items():
        totals[true] += count
        given[predicted] += count
    rows = sorted((value for value, _ in totals.most_common(_MOST_CLASSES)), key=answer_order)
    strays = [value for value, _ in given.most_common() if value not in totals]
    columns = rows + strays[: _MOST_CLASSES - len(rows)]

    def name(value: Any) -> str:
        return (
            _NO_ANSWER
            if value is None
            else clipped(spelt(classes[value] if classes else value), 24)
        )

    header, table = list(map(name, columns)), [[counts[t, p] for p in columns] for t in rows]
    rests = [totals[true] - sum(row) for true, row in zip(rows, table, strict=True)]
    if any(rests):
        header.append(_OTHERS)
        table = [[*row, rest] for row, rest in zip(table, rests, strict=True)]
    return Confusion(title, header, list(zip(header, table, strict=False)), len(totals) - len(rows))
