"""A ground program's atoms and rule instances: as grounding records them, and as plain lists."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._core.program import Predicate, Role, Rule
from .._tables.vectors import Integers
from .._values import Row
from .relation import Relation

# A literal is an atom's number, or `~number` for its negation.
GroundBody = tuple[int, ...]
TRUE = 0
FALSE = ~TRUE
UNNAMED = Predicate("#", 0, Role.BODY)
_MOST_IN_A_SET = 50_000


@dataclass(frozen=True, eq=False)
class Listed:
    """Each list has an entry for every atom."""

    predicates: list[Predicate] = field(default_factory=lambda: [UNNAMED])
    rows: list[Row] = field(default_factory=lambda: [()])
    bodies: list[list[GroundBody]] = field(default_factory=lambda: [[()]])
    origins: list[list[Rule | None]] = field(default_factory=lambda: [[None]])
    certain: set[int] = field(default_factory=lambda: {TRUE})

    @property
    def count(self) -> int:
        return len(self.rows)

    def add(
        self, predicate: Predicate, row: Row, bodies: list[GroundBody], origin: Rule | None
    ) -> int:
        self.predicates.append(predicate)
        self.rows.append(row)
        self.bodies.append(bodies)
        self.origins.append([origin] * len(bodies))
        return len(self.rows) - 1


class Flags(Set[int]):
    """A set of atoms, one byte each. The upper half stays 0, so that any literal indexes it."""

    def __init__(self) -> None:
        self.bytes = bytearray(512)

    def __contains__(self, literal: Any) -> bool:
        return self.bytes[literal] == 1 if 0 <= literal < len(self.bytes) else False

    def __iter__(self) -> Iterator[int]:
        return compress(range(len(self.bytes) // 2), self.bytes)

    def __len__(self) -> int:
        return self.bytes.count(1)

    @classmethod
    def _from_iterable(cls, atoms: Iterable[Any]) -> set[Any]:
        return set(atoms)

    def add(self, atom: int) -> None:
        self.bytes[atom] = 1

    def issuperset(self, literals: Iterable[int]) -> bool:
        flags = self.bytes
        for literal in literals:  # noqa: SIM110, since `all` takes twice as long on a short body
            if not flags[literal]:
                return False
        return True

    def isdisjoint(self, literals: Iterable[Any]) -> bool:
        return not any(map(self.bytes.__getitem__, literals))

    def array(self) -> "np.ndarray[Any, np.dtype[np.bool_]]":
        """Return a view, which must be dropped before the next atom is made."""
        return np.frombuffer(self.bytes, np.bool_)


class Instances(NamedTuple):
    """`rules` has each instance's, or one for all. `literals` has the bodies, end to end."""

    rules: Sequence[Rule | None]
    heads: Integers
    lengths: Integers
    literals: Integers

    def bodies(self) -> Iterable[GroundBody]:
        width = int(self.lengths[0])
        if width and (self.lengths == width).all():
            return zip(*self.literals.reshape(-1, width).T.tolist(), strict=True)
        literals, ends = self.literals.tolist(), [0, *np.cumsum(self.lengths).tolist()]
        return (tuple(literals[start:end]) for start, end in pairwise(ends))


class Recorded:
    """Notes rule instances as they are found. The lists of `Listed` are made when first read.

    A certain atom's body is the last that was noted. From `first_unproved` on none is noted, and
    reading one calls `prove_all`, which grounds again and numbers the atoms in the same way.
    """

    def __init__(self, tables: Mapping[Predicate, Relation]) -> None:
        self.tables, self.count, self.certain = tables, 0, Flags()
        self.names: dict[int, tuple[Predicate, Row]] = {}  # of those that are in no table
        self.singles: list[tuple[int, GroundBody, Rule | None]] = []
        self.blocks: list[tuple[int, Instances]] = []  # each after so many of the singles
        self.first_unproved: int | None = None
        self.prove_all: Callable[[], Recorded]
        self._has_lists = False
        self.take(1, are_certain=True)

    def reserve(self, more: int) -> None:
        flags = self.certain.bytes
        if 2 * (self.count + more) > len(flags):
            flags.extend(bytes(3 * (self.count + more) - len(flags)))

    def take(self, more: int, are_certain: bool = False) -> int:
        """Number so many new atoms, and return the first."""
        self.reserve(more)
        first, self.count = self.count, self.count + more
        if are_certain:
            self.certain.bytes[first : self.count] = b"\1" * more
        return first

    def add(
        self, predicate: Predicate, row: Row, bodies: list[GroundBody], origin: Rule | None
    ) -> int:
        atom = self.count
        self.count = atom + 1
        if 2 * self.count > len(self.certain.bytes):
            self.reserve(0)
        if predicate is not UNNAMED:
            self.names[atom] = predicate, row
        for body in bodies:
            self.singles.append((atom, body, origin))
        if self._has_lists:
            self._has_lists = False
            for name in "_names", "_definitions":
                vars(self).pop(name, None)
        return atom

    def note(self, instances: Instances) -> None:
        if len(instances.heads):
            self.blocks.append((len(self.singles), instances))

    def instances(self) -> Iterator[tuple[int, GroundBody, Rule | None]]:
        done = 0
        for place, block in self.blocks:
            yield from self.singles[done:place]
            rules = list(block.rules) * (len(block.heads) // len(block.rules))
            yield from zip(block.heads.tolist(), block.bodies(), rules, strict=True)
            done = place
        yield from self.singles[done:]

    def certain_set(self) -> set[int] | Flags:
        """A real set is quicker to ask, but slow to fill."""
        return self.certain if self.count > _MOST_IN_A_SET else set(self.certain)

    @property
    def predicates(self) -> list[Predicate]:
        return self._names[0]

    @property
    def rows(self) -> list[Row]:
        return self._names[1]

    @property
    def bodies(self) -> list[list[GroundBody]]:
        return self._definitions[0]

    @property
    def origins(self) -> list[list[Rule | None]]:
        return self._definitions[1]

    @cached_property
    def _names(self) -> tuple[list[Predicate], list[Row]]:
        self._has_lists = True
        predicates, rows = [UNNAMED] * self.count, list[Row]([()]) * self.count
        for predicate, relation in self.tables.items():
            for row, atom in relation.listed():
                predicates[atom] = predicate
                rows[atom] = row
        for atom, (predicate, row) in self.names.items():
            predicates[atom], rows[atom] = predicate, row
        return predicates, rows

    @cached_property
    def _definitions(self) -> tuple[list[list[GroundBody]], list[list[Rule | None]]]:
        self._has_lists = True
        nothing: list[Any] = []
        flags, bodies, origins = self.certain.bytes, [nothing] * self.count, [nothing] * self.count
        for head, body, rule in self.instances() if self.blocks else self.singles:
            if bodies[head] is nothing or flags[head]:
                bodies[head] = [body]
                origins[head] = [rule]
            else:
                bodies[head].append(body)
                origins[head].append(rule)
        fact, no_rule, first = [()], [None], self.first_unproved or self.count
        for atom in self.certain:
            if bodies[atom] is nothing and atom < first:
                bodies[atom], origins[atom] = fact, no_rule
            elif bodies[atom] is nothing:
                bodies[atom] = _Rebuilt(self, "bodies", atom)  # type: ignore[call-overload]
                origins[atom] = _Rebuilt(self, "origins", atom)  # type: ignore[call-overload]
        return bodies, origins

    @cached_property
    def proved(self) -> "Recorded":
        return self.prove_all()


class _Rebuilt(Sequence[Any]):
    """A certain atom's one body, or its one origin, which is found when it is read."""

    __slots__ = ("atom", "atoms", "field")

    def __init__(self, atoms: Recorded, field: str, atom: int) -> None:
        self.atoms, self.field, self.atom = atoms, field, atom

    def __len__(self) -> int:
        return 1

    def __getitem__(self, place: Any) -> Any:
        return getattr(self.atoms.proved, self.field)[self.atom][place]

    def __repr__(self) -> str:
        return repr(self[:])
