"""What is asked of a program. Every command, lint and `Reasoner` grounds a `Question`."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from .._rules.program import Evidence, Output, Predicate, Program, Query, Rule
from .._values import Answer, Row, as_answer
from .plan import Plan

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Goals:
    """The part of a question that is the same at every input size."""

    program: Program
    output: Output | None = None
    queries: tuple[Query, ...] = ()
    extra_rules: tuple[Rule, ...] = ()
    extra_evidence: tuple[Evidence, ...] = ()
    extra_predicates: tuple[Predicate, ...] = ()  # grounded whole, though nothing asks about them

    def __hash__(self) -> int:
        return id(self.program)  # hashing an output's type on every call would be slow

    @cached_property
    def evidence(self) -> list[Evidence]:
        return [*self.program.evidence, *self.extra_evidence]

    @cached_property
    def predicates(self) -> list[Predicate]:
        asked = [goal for query in self.queries for goal in (query.rows, query.predicate)]
        asked += [item.broken for item in self.evidence]
        return [*asked, *([self.output.predicate] if self.output else []), *self.extra_predicates]

    @property
    def is_yes_or_no(self) -> bool:
        return self.output is not None and self.output.predicate.arity == 0

    @cached_property
    def declared_answers(self) -> list[Answer] | None:
        """The output's answers, when they are the same at every size."""
        if self.output is None:
            return []
        if self.is_yes_or_no:
            return [False, True]
        return list(map(as_answer, product(*self.output.types))) if self.output.types else None

    @cached_property
    def _plans(self) -> dict[frozenset[str], Plan]:
        return {}

    def plan(self, scored: frozenset[str] = frozenset()) -> Plan:
        """`scored` names the inputs that have a tensor."""
        if scored not in self._plans:
            self._plans[scored] = Plan(self.program, self.predicates, self.extra_rules, scored)
        return self._plans[scored]


class Question(NamedTuple):
    """An input with a shape becomes variables, unless `facts` lists its true atoms."""

    goals: Goals
    shapes: Shapes = ()
    facts: tuple[tuple[str, frozenset[Row]], ...] = ()

    def variables(self) -> dict[str, slice]:
        """Return the run of variables that each input has."""
        stated = dict(self.facts)
        counts = {name: math.prod(shape) for name, shape in self.shapes if name not in stated}
        ends = pairwise(accumulate(counts.values(), initial=0))
        return {name: slice(*run) for name, run in zip(counts, ends, strict=True)}
