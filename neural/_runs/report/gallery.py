"""For each class of each input, the samples that the network takes for it."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from statistics import median_low, pstdev
from typing import Any, NamedTuple

from .... import DeclaredInput
from ...._calls.batch import UNKNOWN
from ...._tables.grid import Grid
from ...._tables.headings import Heading
from ...._tables.texts import read_cells
from ...._tables.words import is_missing_mark
from ..._training.concepts import Concept, classes_of, spelt
from ..._training.records import ExampleRecord
from ..._training.task import Example, Task
from .views import FURTHER_FIELDS, View, clipped, part_of_sample

_MOST_EXAMPLES, _MOST_CONCEPTS = 1_000, 100_000
_MOST_CLASSES, _MOST_SAMPLES = 200, 600  # on the whole page
_PICTURES_OF_A_CLASS, _OTHERS_OF_A_CLASS, _LEAST_OF_A_CLASS = 12, 5, 3
_MOST_COLUMNS, _ROWS_FOR_A_TYPICAL_ONE = 10, 100


class _Seen(NamedTuple):
    example: Example
    concept: Concept
    indices: int  # of its input, in this example

    def view(self, task: Task) -> View:
        return part_of_sample(task, self.example, self.concept, self.indices)


class Exhibit(NamedTuple):
    view: View
    subject: str  # where the view does not tell which key it stands for
    probability: float | None
    true_class: str  # where it is known, and another


class Shelf(NamedTuple):
    """One class."""

    name: str
    total: int
    share: float
    exhibits: list[Exhibit]
    typical: dict[str, str]  # by column, for samples that are rows of a table


class Gallery(NamedTuple):
    """One input."""

    name: str
    shelves: list[Shelf]
    columns: list[str]  # those that are shown, for samples that are rows of a table
    hidden_columns: int
    hidden_classes: int
    unused: list[str]  # the classes that nothing is taken for


def galleries(task: Task, records: Sequence[ExampleRecord]) -> list[Gallery]:
    by_input: dict[str, list[_Seen]] = {}
    for record in random.Random(0).sample(records, min(len(records), _MOST_EXAMPLES)):
        concepts = [each for each in record.concepts() if each.spread is None]  # it has a class
        counts = Counter(concept.input for concept in concepts)
        for each in concepts:
            seen = _Seen(record.example, each, counts[each.input])
            by_input.setdefault(each.input, []).append(seen)
        if sum(map(len, by_input.values())) > _MOST_CONCEPTS:
            break
    declared = records[0].declared
    return [_gallery(task, declared[name], own, len(by_input)) for name, own in by_input.items()]


def _gallery(task: Task, declared: DeclaredInput, seen: list[_Seen], inputs: int) -> Gallery:
    by_index = _has_one_view_for_all_indices(task, declared, seen)
    groups: dict[tuple[int, int], list[_Seen]] = {}
    for each in seen:
        groups.setdefault(
            (each.concept.position if by_index else 0, each.concept.number), []
        ).append(each)
    largest = sorted(groups, key=lambda key: -len(groups[key]))[: max(2, _MOST_CLASSES // inputs)]
    first = seen[0].view(task)
    most = _PICTURES_OF_A_CLASS if first.picture else _OTHERS_OF_A_CLASS
    most = min(most, max(_LEAST_OF_A_CLASS, _MOST_SAMPLES // inputs // len(largest)))
    typical_of = _ROWS_FOR_A_TYPICAL_ONE if first.fields else 0
    if any(cell.picture for _, cell in first.fields):  # each row then has a file to open
        typical_of = most
    total, shelves = len(seen) // (seen[0].indices if by_index else 1), []
    for own in (groups[key] for key in sorted(largest)):
        concept = own[0].concept
        name = f"{concept.subject}: {spelt(concept.value)}" if by_index else spelt(concept.value)
        rows = [each.view(task) for each in own[:typical_of]]
        exhibits = _exhibits(task, declared, own, most)
        shelves.append(Shelf(clipped(name), len(own), len(own) / total, exhibits, _typical(rows)))
    columns = _most_telling(shelves, [name for name, _ in first.fields if name != FURTHER_FIELDS])
    used = {number for _, number in groups}
    unused = [clipped(spelt(c)) for n, c in enumerate(classes_of(declared)) if n not in used]
    hidden = len(first.fields) - len(columns), len(groups) - len(shelves)
    return Gallery(declared.name, shelves, columns, *hidden, unused)


def _has_one_view_for_all_indices(task: Task, declared: DeclaredInput, seen: list[_Seen]) -> bool:
    """So has a picture with many labels. Its classes say nothing without their index."""
    if declared.is_keyed or None in declared.axes or seen[0].indices < 2:
        return False
    ends = [(seen[at], seen[at + 1]) for at in range(0, len(seen) - 1, seen[0].indices)[:8]]
    return all(first.view(task) == second.view(task) for first, second in ends)


def _exhibits(task: Task, declared: DeclaredInput, own: list[_Seen], most: int) -> list[Exhibit]:
    """Go evenly from the surest to the least sure: the surest alone would hide a mixed class."""
    ranked = sorted(own, key=lambda each: -(each.concept.probability or 0))
    places = sorted({round(n * (len(own) - 1) / (most - 1)) for n in range(most)})
    classes, exhibits = classes_of(declared), {}
    for each in (ranked[place] for place in places):
        concept, shown = each.concept, each.view(task)
        known = each.example.symbols.get(concept.input, ())
        true = int(known[concept.position]) if concept.position < len(known) else UNKNOWN
        true_class = "" if true in (UNKNOWN, concept.number) else clipped(spelt(classes[true]))
        subject = clipped(concept.subject) if declared.is_keyed else ""
        exhibits[shown, subject] = Exhibit(shown, subject, concept.probability, true_class)
    return list(exhibits.values())


def _typical(rows: list[View]) -> dict[str, str]:
    """Return the median of each column of numbers, and the commonest cell of any other."""
    columns: dict[str, list[str]] = {}
    for row in rows:
        for name, cell in row.fields:
            if cell.text and not is_missing_mark(cell.text):
                columns.setdefault(name, []).append(cell.text)
    typical = {}
    for name, cells in columns.items():
        if numbers := _numbers(cells):
            typical[name] = cells[numbers.index(median_low(numbers))]
        elif (commonest := Counter(cells).most_common(1)[0])[1] > 1 or len(cells) == 1:
            typical[name] = commonest[0]
    return typical


def _most_telling(shelves: list[Shelf], columns: list[str]) -> list[str]:
    """Keep, in their order, the columns whose typical cells differ most between the classes."""

    def contrast(column: str) -> float:
        typical = [shelf.typical[column] for shelf in shelves if column in shelf.typical]
        if not typical:  # pictures and texts
            return math.inf
        rows = (dict(each.view.fields) for shelf in shelves for each in shelf.exhibits)
        numbers = _numbers([text for row in rows if (text := row.get(column, View()).text)])
        if not numbers or not (medians := _numbers(typical)):
            return (len(set(typical)) - 1) / len(typical)
        return pstdev(medians) / (pstdev(numbers) or 1)

    kept = sorted(columns, key=contrast, reverse=True)[:_MOST_COLUMNS]
    return [column for column in columns if column in kept]


def _numbers(cells: Sequence[str]) -> list[float]:
    """Read the cells as a table's column is read. Return none unless all are numbers or dates."""
    for kind in ("number", "date"):
        values, _ = read_cells(Grid(""), Heading(type=kind), list(dict.fromkeys(cells)))
        if all(cell in values for cell in cells):
            found: list[Any] = [values[cell] for cell in cells]
            with suppress(OverflowError):
                return [each.toordinal() if kind == "date" else float(each) for each in found]
    return []
