"""Reads the facts that differ for each sample, and holds them to their declarations."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._core.program import Program
from .._diagnostics import Error
from .._tables.keys import refuse_broken_references, refuse_merged_rows, refuse_repeated_keys
from .._tables.python_rows import sample_rows
from .._tables.store import Facts
from .._values import Row


def facts_of_samples(program: Program, given: Mapping[str, Any]) -> dict[str, list[frozenset[Row]]]:
    """`given` has, by the name of a `facts` declaration, the rows of each sample."""
    listed = {name: _listed(program, name, samples) for name, samples in given.items()}
    found = {name: list(map(frozenset, samples)) for name, samples in listed.items()}
    has_keys = any(h.is_key or h.references for name in given for h in program.headings[name])
    if has_keys or any(summed.table in given for summed in program.sums):
        for number, sample in enumerate(zip(*listed.values(), strict=False)):
            if has_keys or any(len(found[n][number]) < len(listed[n][number]) for n in given):
                _check(program, dict(zip(given, sample, strict=True)), number)
    return found


def _listed(program: Program, name: str, samples: object) -> list[list[Row]]:
    headings = program.headings[name]
    if not isinstance(samples, list | tuple):
        expected = f"expected a list of {len(headings)}-tuples for each sample"
        raise Error(f"`{name}`: {expected}, got {type(samples).__name__}")
    return [sample_rows(sample, name, headings) for sample in samples]


def _check(program: Program, sample: Mapping[str, Sequence[Row]], number: int) -> None:
    tables = {name: Facts(f"<facts {name}, sample {number}>") for name in sample}
    for name, rows in sample.items():
        tables[name].add(rows, range(1, len(rows) + 1))
        refuse_repeated_keys(tables[name], program.headings[name])
    for summed in (summed for summed in program.sums if summed.table in tables):
        refuse_merged_rows(summed, tables[summed.table], program.headings[summed.table])
    every = program.tables | tables
    refuse_broken_references(every, every, program.headings, tables)
