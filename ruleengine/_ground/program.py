"""The ground program: numbered atoms, the rule instances that derive them, and the variables."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, MutableMapping, MutableSequence, Sequence
from copy import copy
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from .._core.program import AnnotatedDisjunction, Predicate, Rule
from .._graphs import components
from .._tables.store import Facts
from .._values import Answer, Row, show_atom
from .atoms import FALSE as FALSE
from .atoms import TRUE as TRUE
from .atoms import UNNAMED as UNNAMED
from .atoms import Flags, Listed, Recorded
from .atoms import GroundBody as GroundBody
from .relation import Relation


class Choice(NamedTuple):
    """One instance of a probabilistic clause: a variable whose classes are its heads, then none."""

    disjunction: AnnotatedDisjunction
    probabilities: list[Fraction]


@dataclass(frozen=True, eq=False)
class GroundProgram:
    """An atom's first body uses only earlier atoms. To add atoms, take a `draft`.

    Variables are the inputs' indices, in declared and row-major order, and then the choices.
    `predicates`, `rows`, `bodies` and `origins` have an entry for every atom, and are slow to
    make for a large program.
    """

    atoms: Recorded | Listed
    leaves: Mapping[int, tuple[int, int]]  # atoms that say "this variable takes this class"
    widths: Sequence[int]
    choices: Sequence[Choice]
    tables: Mapping[Predicate, Mapping[Row, int]]
    instances: Mapping[Rule, int]
    # Lists of atoms of which every world has exactly one: an aggregate's running values.
    partitions: list[list[int]] = field(default_factory=list)
    stored: Mapping[Predicate, Facts] = field(default_factory=dict)  # where some facts came from
    # The literals that the question is about.
    answers: Mapping[Answer, int] = field(default_factory=dict)  # of the output
    asked: Mapping[str, int] = field(default_factory=dict)  # of the queries, by the atom's text
    matched: Container[str] = frozenset()  # the asked atoms that only a pattern matched
    evidence: int = TRUE  # holds when no evidence is broken

    @property
    def input_count(self) -> int:
        return len(self.widths) - len(self.choices)

    @property
    def atom_count(self) -> int:
        return self.atoms.count

    @cached_property
    def predicates(self) -> list[Predicate]:
        return self.atoms.predicates

    @cached_property
    def rows(self) -> list[Row]:
        return self.atoms.rows

    @cached_property
    def bodies(self) -> list[list[GroundBody]]:
        return self.atoms.bodies

    @cached_property
    def origins(self) -> list[list[Rule | None]]:
        return self.atoms.origins

    @cached_property
    def certain(self) -> set[int] | Flags:
        """The atoms that are true in every world. Each has one body, for proofs."""
        return self.atoms.certain_set() if isinstance(self.atoms, Recorded) else self.atoms.certain

    def draft(self) -> "Draft":
        lists = self.predicates[:], self.rows[:], self.bodies[:], self.origins[:]
        others = {each.name: copy(getattr(self, each.name)) for each in fields(self)[1:]}
        return Draft(Listed(*lists, set(self.certain)), **others)

    def with_rows(self, rows: list[Row]) -> "GroundProgram":
        """Return the same program, with other values in its atoms."""
        atoms = Listed(self.predicates, rows, self.bodies, self.origins, set(self.certain))
        return replace(self, atoms=atoms)

    def with_evidence(self, literals: Sequence[int]) -> tuple["GroundProgram", Sequence[int]]:
        """Return a program with, for each literal, one that holds when it and the evidence do."""
        if self.evidence in self.certain:
            return self, literals
        draft = self.draft()
        return draft, [draft.define([(literal, self.evidence)]) for literal in literals]

    def find(self, predicate: Predicate, row: Row = ()) -> int:
        return self.tables.get(predicate, {}).get(row, FALSE)

    def children(self, atom: int) -> set[int]:
        if atom in self.certain:
            return set()
        literals = set[int]().union(*self.bodies[atom])
        return set(map(atom_of, literals)) if literals and min(literals) < 0 else literals

    def needed(self, literals: Iterable[int]) -> list[list[int]]:
        """Return the atoms that decide the literals, in groups that are single or cyclic.

        Each group comes after those it uses, and is in order of derivation.
        """
        groups = components(map(atom_of, literals), self.children)
        for group in groups:
            group.sort()
        return groups

    def label(self, atom: int) -> str:
        return show_atom(self.predicates[atom].name, self.rows[atom])


@dataclass(frozen=True, eq=False)
class Draft(GroundProgram):
    """A ground program that can still take new atoms."""

    atoms: Recorded | Listed = field(default_factory=Listed)
    leaves: MutableMapping[int, tuple[int, int]] = field(default_factory=dict)
    widths: MutableSequence[int] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    tables: dict[Predicate, Relation] = field(default_factory=dict)
    instances: Counter[Rule] = field(default_factory=Counter)

    @cached_property
    def certain(self) -> set[int] | Flags:
        return self.atoms.certain

    def add(
        self, predicate: Predicate, row: Row, bodies: list[GroundBody], origin: Rule | None
    ) -> int:
        return self.atoms.add(predicate, row, bodies, origin)

    def define(self, bodies: Iterable[GroundBody], origin: Rule | None = None) -> int:
        """Return a literal that holds when any of the bodies does."""
        possible, certain = [], self.certain
        for body in bodies:
            if certain.issuperset(body):
                certain.add(atom := self.add(UNNAMED, (), [body], origin))
                return atom
            if min(body) >= 0 or certain.isdisjoint(~literal for literal in body):
                possible.append(body)
        if len(possible) == 1 and len(possible[0]) == 1:
            return possible[0][0]
        return self.add(UNNAMED, (), possible, origin) if possible else FALSE

    def at_least(self, count: int, literals: Iterable[int]) -> int:
        """Return a literal that holds when at least one, or two, of the literals do."""
        layer = [(literal, FALSE) for literal in literals] or [(FALSE, FALSE)]
        while len(layer) > 1:
            merged = [
                (self.define([(a,), (b,)]), self.define([(a, b), (a_two,), (b_two,)]))
                for (a, a_two), (b, b_two) in zip(layer[::2], layer[1::2], strict=False)
            ]
            layer = merged + layer[2 * len(merged) :]
        return layer[0][count - 1]


def atom_of(literal: int) -> int:
    return literal if literal >= 0 else ~literal
