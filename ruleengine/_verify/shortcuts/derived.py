"""Derived programs, which hold copies of a ground program, each on other inputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..._circuit.exact import compile_smooth
from ..._circuit.walk import best_world
from ..._diagnostics import Error
from ..._ground.program import FALSE, TRUE, UNNAMED, Draft, GroundBody, atom_of
from ..._inference.solver import Solver, has_solver
from .clock import Clock, TooMuchWorkError, is_past_a_limit
from .maps import OPEN, Space, Table
from .samples import Samples

# Where the solver can take over, the compiler gives up early.
_MOST_NODES_BEFORE_SOLVING = 300_000


class DerivedProgram:
    """Atoms with the same bodies are made once, so equal copies share their literals."""

    def __init__(self, widths: Sequence[int], clock: Clock) -> None:
        self.draft, self.clock = Draft(widths=list(widths)), clock
        self._leaves: dict[tuple[int, int], int] = {}
        self._defined: dict[frozenset[GroundBody], int] = {}
        self._rule_count = 0

    def leaf(self, variable: int, value: int) -> int:
        if self.draft.widths[variable] == 1:
            return TRUE
        if (variable, value) not in self._leaves:
            atom = self._leaves[variable, value] = self.draft.add(UNNAMED, (), [], None)
            self.draft.leaves[atom] = variable, value
        return self._leaves[variable, value]

    def any_of(self, bodies: Iterable[Iterable[int]]) -> int:
        sets = ({*body} - {TRUE} for body in bodies)
        possible = frozenset(tuple(sorted(body)) for body in sets if FALSE not in body)
        if () in possible:
            return TRUE
        if possible not in self._defined:
            self._defined[possible] = self.draft.define(sorted(possible))
            self._rule_count += len(possible)
        return self._defined[possible]

    def all_of(self, literals: Iterable[int]) -> int:
        return self.any_of([literals])

    def copy(self, samples: Samples, leaf: Callable[[int, int], int]) -> list[int]:
        """Return the literals of the answers and then the evidence, with these leaves."""
        if self._rule_count > (most := self.clock.limits().rules):
            raise TooMuchWorkError(
                f"the search for shortcuts passed the limit of {most:,} rules; "
                "use smaller inputs, or raise `Limits(rules=...)`"
            )
        ground, new = samples.ground, dict[int, int]()

        def copied(literal: int) -> int:
            return new[literal] if literal >= 0 else ~new[~literal]

        for group in samples.runner.groups:
            if (atom := group[0]) in ground.certain:
                new[atom] = TRUE
            elif atom in ground.leaves:
                new[atom] = leaf(*ground.leaves[atom])
            elif len(group) == 1:
                bodies = (body for body in ground.bodies[atom] if atom not in map(atom_of, body))
                new[atom] = self.any_of(map(copied, body) for body in bodies)
            else:
                new |= {atom: self.draft.add(UNNAMED, (), [], None) for atom in group}
                for atom in group:
                    own = [tuple(map(copied, body)) for body in ground.bodies[atom]]
                    self.draft.bodies[new[atom]] = own
                    self.draft.origins[new[atom]] = [None] * len(own)
                    self._rule_count += len(own)
        return list(map(copied, samples.runner.goals))

    def world_with(self, literal: int) -> list[int] | None:
        """Return a class for each variable that makes the literal hold, if there are any."""
        if literal == FALSE:
            return None
        log_weights, limits = np.zeros(sum(self.draft.widths)), self.clock.limits()
        if has_solver():
            nodes = min(limits.nodes, _MOST_NODES_BEFORE_SOLVING)
            limits = replace(self.clock.limits(0.25), nodes=nodes)
        try:
            circuit = compile_smooth(self.draft, [literal], limits)
            return best_world(circuit, log_weights, circuit.roots[0])
        except Error as error:
            if not is_past_a_limit(error):
                raise
            if not has_solver():
                raise TooMuchWorkError(f"{error}, or install the `solve` extra") from None
        try:
            return Solver(self.draft, self.clock.limits()).best(log_weights, literal)
        except Error:
            self.clock.check()
            raise


def is_possible(samples: Samples) -> bool:
    """Tell whether any world of the question meets the evidence."""
    if len(samples.worlds) or samples.is_listed:
        return len(samples.worlds) > 0
    derived = DerivedProgram(samples.ground.widths, samples.clock)
    if (world := derived.world_with(derived.copy(samples, derived.leaf)[-1])) is not None:
        samples.add_world(world)
    return world is not None


def counterexample(space: Space, samples: Samples, row: Table) -> list[int] | None:
    """Return a world that the samples stand for, whose answers the map changes."""
    for group in space.unequal_traders(samples.question):
        entries = space.place_entries(group)
        if (row[entries] != space.identity[entries]).any():
            return None
    derived = DerivedProgram(samples.ground.widths, samples.clock)
    sources = _sources(space, samples, row)

    def misread(variable: int, value: int) -> int:
        if variable not in sources:
            return derived.leaf(variable, value)
        source, classes = sources[variable]
        olds = np.flatnonzero(classes == value).tolist()
        return derived.any_of([derived.leaf(source, old)] for old in olds)

    *answers, evidence = derived.copy(samples, derived.leaf)
    *misread_answers, misread_evidence = derived.copy(samples, misread)
    changes = [[~misread_evidence]] if misread_evidence != evidence else []
    for one, other in zip(answers, misread_answers, strict=True):
        if one != other:
            changes += [[one, ~other], [~one, other]]
    occurs = derived.any_of(
        [derived.leaf(variable, value) for variable, value in enumerate(world) if value != OPEN]
        for world in samples.stated.tolist()
    )
    return derived.world_with(derived.all_of([occurs, evidence, derived.any_of(changes)]))


def _sources(space: Space, samples: Samples, row: Table) -> dict[int, tuple[int, Table]]:
    """For each variable, the one that the map reads in its place, and what it makes of that."""
    runs, places = samples.question.variables(), space.shortcut(row).places
    sources = {}
    for name in space.inputs.keys() & runs.keys():
        own, new = runs[name], runs[places.get(name, name)]
        for offset in range(own.stop - own.start):
            sources[new.start + offset] = own.start + offset, row[space.classes[name]]
    return sources
