"""Writes an input as a `test` block, and runs the engine on that very text."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from .._core import program as core
from .._ground.grounder import ground
from .._ground.program import GroundProgram
from .._ground.spelling import atom_in_decimals
from .._limits import Limits
from .._lower.checker import check_test
from .._queries.results import log_weights_of
from .._queries.stated import question_of
from .._values import Missing, Row, show_atom, show_decimal, sort_key
from .symbolic.budget import UndecidedError
from .symbolic.cells import value_of
from .symbolic.formulas import Unknown
from .symbolic.prover import Assignment
from .symbolic.unknowns import Entry, Unknowns

_LINE_WIDTH = 92


def spelt(name: str, args: Iterable[object]) -> str:
    """Spell an atom as people write it. An empty cell, and anything at all, is `_`."""
    texts = ("_" if arg is None or isinstance(arg, Missing) else show_decimal(arg) for arg in args)
    inside = ", ".join(texts)
    return show_atom(name, ()) + (f"({inside})" if inside else "")


def stated_atoms(program: core.Program, unknowns: Unknowns, assignment: Assignment) -> list[str]:
    """Return the input's atoms on their own, for a message."""
    names = (name for name in program.tables if not unknowns.bound.keeps_tables)
    return [
        atom_in_decimals(name, row)
        for own in [*program.inputs, *program.facts, *names]
        for name, row in _facts(program, unknowns, own, assignment)
        if name == own
    ]


def stated_input(program: core.Program, unknowns: Unknowns, assignment: Assignment) -> list[str]:
    """Return the lines of a test that state the input. Tables that no rule read are empty."""
    lines, empty = [], []
    for name in [*program.inputs, *program.headings]:
        is_table = name in program.tables
        if is_table and unknowns.bound.keeps_tables:
            continue
        statements = [f"{spelt(*each)}." for each in _facts(program, unknowns, name, assignment)]
        lines += _filled(statements)
        if is_table and not statements:
            empty.append(f"no {show_atom(name, ())}.")
    return lines + _filled(empty)


def _facts(
    program: core.Program, unknowns: Unknowns, name: str, assignment: Assignment
) -> Iterator[tuple[str, Sequence[object]]]:
    declared = program.inputs.get(name)
    sizes = [cell.read(assignment) for cell in unknowns.sizes.get(name, ())]

    def holds(truth: object) -> bool:
        return bool(value_of(truth, assignment)) if isinstance(truth, Unknown) else True

    def is_there(entry: Entry) -> bool:
        is_inside = all(map(int.__lt__, entry.places, sizes))
        return is_inside and holds(entry.is_there)

    entries = (
        list(filter(is_there, unknowns.entries(program, name))) if unknowns.is_read(name) else []
    )
    stated = [entry for entry in entries if holds(entry.is_true)]
    for entry in entries:
        row = [cell.read(assignment) for cell in entry.cells]
        if holds(entry.is_true):
            yield name, row
        elif declared and declared.key_types:
            yield core.KEY, [name, *row]
    for axis, size in enumerate(sizes):
        implied = 1 + max((entry.places[axis] for entry in stated), default=-1)
        if declared and declared.axes[axis] is None and size != implied:
            yield core.SIZE.name, [name, size] if len(sizes) == 1 else [name, axis, size]


def _filled(statements: list[str]) -> list[str]:
    lines: list[str] = []
    for statement in statements:
        if lines and len(lines[-1]) + len(statement) < _LINE_WIDTH:
            lines[-1] += f" {statement}"
        else:
            lines.append(statement)
    return lines


def without_test_places(message: str) -> str:
    """An error on an input names lines of the test that stated it, which is in no file."""
    return re.sub(r"<test>[:\d]+ | \(<test>[:\d]+\)", "", message)


def test_block(name: str, lines: Iterable[str]) -> str:
    title = name.replace('"', "'").replace("\\", "/")
    return "\n".join([f'test "{title}" {{', *(f"    {line}" for line in lines), "}"])


class Replay(NamedTuple):
    """The engine's run on one input. `kept` holds in the worlds that meet all that is assumed."""

    ground: GroundProgram
    kept: int
    limits: Limits

    @property
    def is_ruled_out(self) -> bool:
        return log_weights_of(self.ground, [self.kept], self.limits) == [-math.inf]

    def rows(self, predicate: core.Predicate) -> dict[Row, float]:
        """Return the rows that hold in some such world, each with its probability."""
        table, draft = self.ground.tables.get(predicate, {}), self.ground.draft()
        rows = sorted(table, key=sort_key)
        if not self.ground.leaves:
            return {} if self.is_ruled_out else {r: 1.0 for r in rows if table[r] in draft.certain}
        literals = [draft.define([(table[row], self.kept)]) for row in rows]
        whole, *logs = log_weights_of(draft, [self.kept, *literals], self.limits)
        pairs = zip(rows, logs, strict=True)
        return {row: math.exp(log - whole) for row, log in pairs if log > -math.inf}

    def two_together(self, predicate: core.Predicate, rows: list[Row]) -> list[Row]:
        """Return two of the rows that hold in one world, if there are two."""
        draft = self.ground.draft()
        for pair in combinations(rows, 2):
            together = draft.define([(self.kept, *(draft.find(predicate, row) for row in pair))])
            if log_weights_of(draft, [together], self.limits) != [-math.inf]:
                return list(pair)
        return []


def replayed(
    program: core.Program,
    test: Sequence[str] | core.Test,
    rules: Iterable[core.Rule],
    predicates: Iterable[core.Predicate],
    assumptions: Sequence[core.Claim],
    limits: Limits,
) -> Replay:
    """Run a test, or the lines of one.

    Raises `RulesError` if the rules stop with an error, and `UndecidedError` if they cannot run.
    """
    if not isinstance(test, core.Test):
        test = check_test(program, test_block("input", test))
    question = question_of(program, test)
    goals = replace(
        question.goals,
        extra_rules=(*test.rules, *rules, *(rule for each in assumptions for rule in each.rules)),
        extra_predicates=(*predicates, *(each.violated for each in assumptions)),
    )
    for name in goals.plan().functions:
        if program.functions[name].code is None:
            raise UndecidedError(f"the rules call the Python function `{name}`; add --functions")
    draft = ground(question._replace(goals=goals), limits).draft()
    broken = (atom for each in assumptions for atom in draft.tables.get(each.violated, {}).values())
    return Replay(draft, draft.define([(draft.evidence, *(~atom for atom in broken))]), limits)
