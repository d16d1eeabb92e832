"""Lays the answers out in columns, alike for a file and for Python."""

from collections.abc import Sequence
from typing import Any

from ... import DeclaredInput
from ..._tables.headings import header_key
from ..._tables.tables import Table
from .._training.concepts import Concept, Declared, spelt
from .._training.learners import Learner
from .answering import Answered

Columns = dict[str, list[Any]]
# The endings of a concept's columns, and the field that each holds.
_OF_A_CLASS = {"class": "value", "probability": "probability"}
_OF_A_NUMBER = {"mean": "value", "spread": "spread"}


def answer_columns(
    learner: Learner, table: Table, rows: Sequence[Answered], with_concepts: bool = False
) -> Columns:
    by_ending = {f"_{name}": [row.of_output(name) for row in rows] for name in learner._several}
    columns: Columns = {}
    for ending, own in (by_ending or {"": list(rows)}).items():
        columns[f"predicted{ending}"] = [row.predicted for row in own]
        columns[f"{learner.certainty}{ending}"] = [row.certainty for row in own]
    columns["reason"] = [row.reason for row in rows]
    inputs = learner.reasoner.kb.inputs
    return columns | _concept_columns(rows, inputs, table) if with_concepts else columns


def _concept_columns(rows: Sequence[Answered], inputs: Declared, table: Table) -> Columns:
    """Give each index two columns. Keys differ by row, so theirs go in a dict."""
    by_index: dict[tuple[int, int], dict[int, list[Concept]]] = {}
    order = {name: number for number, name in enumerate(inputs)}
    for place, row in enumerate(rows):
        for concept in row.record.concepts() if row.record else ():
            position = 0 if inputs[concept.input].is_keyed else concept.position
            cells = by_index.setdefault((order[concept.input], position), {})
            cells.setdefault(place, []).append(concept)
    columns: Columns = {}
    for _, cells in sorted(by_index.items()):
        first = next(iter(cells.values()))[0]
        is_keyed = inputs[first.input].is_keyed
        stem = first.input if is_keyed else _stem(first, inputs[first.input], table)
        fields = _OF_A_NUMBER if inputs[first.input].is_number else _OF_A_CLASS
        while any(
            f"{stem}_{ending}" in columns for ending in fields
        ):  # as with the inputs `a(0..1)` and `a_0`
            stem += "_"
        for ending, field in fields.items():
            column = columns[f"{stem}_{ending}"] = [None] * len(rows)
            for place, concepts in cells.items():
                values = {concept.key: getattr(concept, field) for concept in concepts}
                column[place] = values if is_keyed else values[concepts[0].key]
    return columns


def _stem(concept: Concept, declared: DeclaredInput, table: Table) -> str:
    """An index is numbered as the column that it was read from, which may count from 1."""
    keys = set(map(header_key, table.header))
    source = header_key(next(iter(declared.sources), declared.name))
    if len(concept.key) == 1 and not keys.isdisjoint([f"{source}_0", f"{source}_1"]):
        return f"{concept.input}_{concept.position + (f'{source}_0' not in keys)}"
    return "_".join([concept.input, *map(spelt, concept.key)])
