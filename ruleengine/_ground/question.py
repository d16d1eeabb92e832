"""What is asked of a program. Every command, lint and `Reasoner` grounds a `Question`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple, TypeVar

from .._core.program import (
    Atom,
    Evidence,
    Output,
    Predicate,
    Program,
    Query,
    Role,
    Rule,
    Var,
    by_head,
    outputs_in,
    used_by,
)
from .._rewrite.comparisons import HiddenComparisons, compared_numbers
from .._values import Answer, Row, as_answer
from .plan import Plan
from .plan import values_predicate as values_predicate

Shapes = tuple[tuple[str, tuple[int, ...]], ...]
Made = TypeVar("Made")
# How far demand reaches, and whether large joins run on arrays. That decides the order of the
# choices, so a restored circuit is grounded again as it was when it was compiled.
WHOLE, ON_CALLS, ON_TERMS, ON_ARRAYS = range(4)


@dataclass(frozen=True)
class Goals:
    """The part of a question that is the same at every input size."""

    program: Program
    output: Output | None = None
    queries: tuple[Query, ...] = ()
    extra_rules: tuple[Rule, ...] = ()
    extra_evidence: tuple[Evidence, ...] = ()
    extra_predicates: tuple[Predicate, ...] = ()  # grounded whole, though nothing asks about them
    on_demand: int = ON_ARRAYS
    # The several outputs that `output` is one of. All are grounded, so that the choices agree.
    among: Output | None = None
    # Several outputs give each combination of their answers, and not just each answer alone.
    combines: bool = False

    def __hash__(self) -> int:
        return id(self.program)  # hashing an output's type on every call would be slow

    @cached_property
    def evidence(self) -> list[Evidence]:
        return [*self.program.evidence, *self.extra_evidence]

    @cached_property
    def predicates(self) -> list[Predicate]:
        asked = [goal for query in self.queries for goal in (query.rows, _reaching(query))]
        asked += [item.broken for item in self.evidence]
        return [*asked, *(each.predicate for each in self.outputs), *self.extra_predicates]

    @property
    def outputs(self) -> tuple[Output, ...]:
        """All that are grounded."""
        return outputs_in(self.among or self.output)

    @cached_property
    def is_joint(self) -> bool:
        """Whether the answers are those of several outputs."""
        return self.output is not None and bool(self.output.parts)

    @cached_property
    def views(self) -> dict[str, "Goals"]:
        """The goals that ask about one output, by its name."""
        if not self.is_joint:
            return {self.output.predicate.name: self} if self.output else {}
        return {o.predicate.name: self._with(output=o, among=self.output) for o in self.outputs}

    @cached_property
    def combined(self) -> "Goals":
        return self._with(combines=True)

    def by_output(self, found: Mapping[Any, Made]) -> dict[str, dict[Answer, Made]]:
        """Sort what was found for the answers of several outputs, each alone, by their names."""
        return {
            name: {key[place]: value for key, value in found.items() if key[place] is not None}
            for place, name in enumerate(self.views)
        }

    def answer_alone(self, place: int, answer: Any) -> Any:
        """Return an answer of one of several outputs as an answer of all."""
        return tuple(answer if each == place else None for each in range(len(self.outputs)))

    def _with(self, **changes: Any) -> "Goals":
        """Return goals with the same predicates, which share the plans."""
        other = replace(self, **changes)
        vars(other)["_plans"] = self._plans
        return other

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

    def on(self, program: Program) -> "Goals":
        """Return these goals, with their plan, for the same rules with other rows."""
        other = replace(self, program=program)
        vars(other)["_plans"] = {frozenset(): self.plan()}
        return other

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}

    def derived(self, make: Callable[["Goals"], Made]) -> Made:
        """Keep what follows from the goals for as long as they are kept."""
        if make not in self._derived:
            self._derived[make] = make(self)
        made: Made = self._derived[make]
        return made

    @cached_property
    def compared(self) -> HiddenComparisons:
        return compared_numbers(self.program, self.plan().predicates, self.predicates)

    def plan(self, scored: frozenset[str] = frozenset()) -> Plan:
        """`scored` names the inputs that have a tensor."""
        if scored not in self._plans:
            program, rules = self.program, [*self.extra_rules, *self._reaching_rules()]
            # Where tensors alone decide the size, calls ask for nearly everything anyway.
            has_rows = program.facts or program.stored or program.has_structured_inputs
            has_callers = bool(self.queries or has_rows)
            reach = has_callers and self.on_demand >= ON_CALLS, self.on_demand >= ON_TERMS
            uses_arrays = self.on_demand >= ON_ARRAYS
            self._plans[scored] = Plan(program, self.predicates, rules, scored, *reach, uses_arrays)
        return self._plans[scored]

    def _reaching_rules(self) -> Iterator[Rule]:
        """Yield rules that call for each asked atom, unless matching a pattern already does."""
        extra = by_head(self.extra_rules)
        for query in self.queries:
            rules = extra if query.rows in extra else self.program.by_head
            if not rules.get(query.rows) or query.rows == query.predicate:
                continue
            if not (query.pattern and query.predicate in used_by(rules, query.rows)):
                args = tuple(Var(f"A{place}") for place in range(query.predicate.arity))
                span = rules[query.rows][0].span
                body = Atom(query.rows, args, span), Atom(query.predicate, args, span)
                yield Rule(Atom(_reaching(query), (), span), body, span, silent=True)


def _reaching(query: Query) -> Predicate:
    return Predicate(f"#reach{query.rows.name}", 0, Role.GOAL)


class Question(NamedTuple):
    """An input with a shape becomes variables, unless `facts` lists its true atoms."""

    goals: Goals
    shapes: Shapes = ()
    facts: tuple[tuple[str, frozenset[Row]], ...] = ()
    # Each variable gets one more class, for an index past the end. The sizes follow from those.
    is_padded: bool = False
    keys: tuple[tuple[str, tuple[Row, ...]], ...] = ()  # of each keyed input, in variables' order
    # The one answer is then True, in the worlds that derive these answers and no others. Of several
    # outputs, `(n, answer)` is an answer of the nth, and only `(n,)` rules out its others.
    exactly: frozenset[Answer] | None = None
    values: Row = ()  # that the caller gave to the queries' variables; see `values_predicate`

    @property
    def variable_shapes(self) -> Shapes:
        """The shapes of the inputs that become variables."""
        stated = dict(self.facts)
        return tuple(each for each in self.shapes if each[0] not in stated)

    @property
    def input_widths(self) -> list[int]:
        """The number of classes of each input's variable."""
        inputs = self.goals.program.inputs
        return [
            inputs[n].width for n, shape in self.variable_shapes for _ in range(math.prod(shape))
        ]

    def index_rows(self, name: str) -> Iterable[Row]:
        """Return an input's indices, in the order of its tensor."""
        declared = self.goals.program.inputs[name]
        if declared.key_types:
            return dict(self.keys)[name]
        axes = zip(declared.axes, dict(self.shapes)[name], strict=True)
        return product(*(range(size) if axis is None else axis for axis, size in axes))

    def with_keys(self, name: str, keys: tuple[Row, ...]) -> "Question":
        """Add a keyed input, at its place among those declared."""
        shapes = dict(self.shapes) | {name: (len(keys),)}
        declared = self.goals.program.inputs
        order = [*filter(shapes.__contains__, declared), *sorted(shapes.keys() - declared.keys())]
        listed = dict(self.keys) | {name: keys}
        return self._replace(
            shapes=tuple((each, shapes[each]) for each in order),
            keys=tuple((each, listed[each]) for each in order if each in listed),
        )

    def with_facts(self, name: str, rows: Iterable[Row]) -> "Question":
        return self._replace(facts=(*self.facts, (name, frozenset(rows))))

    def variables(self) -> dict[str, slice]:
        """Return the run of variables that each input has."""
        counts = {name: math.prod(shape) for name, shape in self.variable_shapes}
        ends = pairwise(accumulate(counts.values(), initial=0))
        return {name: slice(*run) for name, run in zip(counts, ends, strict=True)}
