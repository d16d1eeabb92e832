"""Works out once for a set of goals which rules run, in which order, with which joins.

A plan depends on the rules alone, so it serves any rows and any input sizes.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial

from .._analysis.certainty import left_to_chance
from .._analysis.modes import Mode
from .._analysis.provenance import Origin, Provenance
from .._core import program as core
from .._rewrite.best import Improving
from .._rewrite.demand import Demand, demand_predicate
from .._rewrite.outline import Outline
from .._rewrite.passes import Rewriting, keep_best_values
from .._values import Row
from .relational import SAMPLE, SAMPLES, Join, Sizes, plan_body, suits_arrays

# A body with more recursive atoms than this gets one join for all of them, not one for each.
_MAX_DELTAS = 8
# An input with more atoms gets only those that the rules look up.
LARGE_INPUT = 10_000
_DEMAND = core.Role.DEMAND
_TAKE_MISSING = (_DEMAND, core.Role.OFFER, core.Role.BEST)


@dataclass(eq=False)
class Stratum:
    """Predicates that use each other, and the steps that derive them."""

    predicates: list[core.Predicate]
    improving: dict[core.Predicate, Improving]
    outline: Outline | None = None  # if they negate or aggregate each other
    first_steps: "list[Step]" = field(default_factory=list)  # those that run once
    triggered: "dict[core.Predicate, list[Step]]" = field(default_factory=dict)  # by its new rows

    @cached_property
    def alone(self) -> "Step | None":
        """The step of a recursion in which new atoms set off one rule, which makes more of them."""
        match [step for each in self.predicates for step in self.triggered.get(each, ())]:
            case [step] if step.feeds_itself and step.suits_arrays:
                return step
        return None


@dataclass(eq=False)
class Step:
    """A way to run a rule, and the `Context` of its joins."""

    plan: "Plan"
    stratum: Stratum
    rule: core.Rule
    written: core.Rule  # the rule that proofs and errors name
    delta: int | None = None  # the atom that runs over the new rows
    recursive: tuple[int, ...] = ()
    _joins: dict[object, list[Join]] = field(default_factory=dict)

    @cached_property
    def fact(self) -> Row | None:
        """The head's row, if there is nothing to join or to compute."""
        args = self.rule.head.args
        is_plain = not (self.rule.body or any(isinstance(arg, core.Application) for arg in args))
        return args if is_plain and not self.sampled else None  # type: ignore[return-value]

    @cached_property
    def guards(self) -> list[core.Predicate]:
        """While one of these has no rows, the step can find nothing."""
        body: Sequence[core.Literal] = self.rule.body
        if not self.plan.uses_arrays:  # a stored circuit has the choices of every call it made
            body = [x for x in body[:1] if type(x) is core.Atom and x.predicate.role is _DEMAND]
        atoms = (x for x in body if isinstance(x, core.Atom) and x.predicate != self.trigger)
        return [atom.predicate for atom in atoms if self.asked(atom, set()) is True]

    @cached_property
    def trigger(self) -> core.Predicate | None:
        """The predicate of the `delta` atom."""
        atom = None if self.delta is None else self.rule.body[self.delta]
        return atom.predicate if isinstance(atom, core.Atom) else None

    @cached_property
    def feeds_itself(self) -> bool:
        """Whether it reads its own head's new rows, and that predicate nowhere else."""
        head = self.rule.head.predicate
        uses = sum(atom.predicate == head for atom, _ in core.atoms_of(self.rule.body))
        return self.plan.uses_arrays and self.trigger == head and uses == 1

    @cached_property
    def is_demand(self) -> bool:
        return self.rule.head.predicate.role is core.Role.DEMAND

    @cached_property
    def touched(self) -> list[core.Predicate]:
        read = (atom.predicate for atom, _ in core.atoms_of(self.rule.body))
        return list(
            dict.fromkeys([self.rule.head.predicate, *read, *[SAMPLES] * bool(self.sampled)])
        )

    @cached_property
    def sampled(self) -> Collection[core.Predicate]:
        return self.plan.sampled if self.rule.head.predicate in self.plan.sampled else ()

    @cached_property
    def repeats(self) -> bool:
        """Whether an instance may be found again, in another mode."""
        return len(self.plan.demand.modes.get(self.rule.head.predicate, ())) > 1

    @cached_property
    def suits_arrays(self) -> bool:
        is_special = self.stratum.improving or self.repeats or len(self.recursive) > _MAX_DELTAS
        is_allowed = self.plan.uses_arrays and not is_special
        return is_allowed and suits_arrays(self.rule.body, self.rule.head.args)

    @cached_property
    def weight(self) -> int:
        """What a step of its join costs on tuples, where fractions are slow to make."""
        calls = core.calls_in([*self.rule.head.args, *core.expressions_in(self.rule.body)])
        return 4 if any(call.function == "/" for call in calls) else 1

    @cached_property
    def is_tentative(self) -> bool:
        return self.stratum.outline is not None and self.rule in self.stratum.outline.tentative

    def join(self, sizes: Sizes | None = None) -> Join:
        key = sizes and tuple(map(sizes, self.touched))
        if key not in self._joins:
            body, results = self.rule.body, (*self.rule.head.args, *[SAMPLE] * bool(self.sampled))
            join = plan_body(self, body, results, (), self.delta, self.recursive, sizes)
            self._joins[key] = [join]
        return self._joins[key][0]

    def branches(
        self, literal: core.Negation | core.Aggregate, sizes: Sizes | None = None
    ) -> list[Join]:
        if (key := (id(literal), sizes and tuple(map(sizes, self.touched)))) not in self._joins:
            results = literal.terms if isinstance(literal, core.Aggregate) else ()
            plan = partial(plan_body, self, results=results, given=literal.shared, sizes=sizes)
            self._joins[key] = list(map(plan, literal.branches))
        return self._joins[key]

    def asked(self, atom: core.Atom, bound: set[str]) -> Mode | bool:
        return self.plan.rewriting.asked(self.stratum.predicates, atom, bound)

    def takes_missing(self, predicate: core.Predicate) -> bool:
        return predicate.role in _TAKE_MISSING or self.plan.demand.needs.is_open(predicate)

    def is_from_data(self, divisor: core.Expression) -> bool:
        if self.is_tentative or self.written.head.predicate in self.plan.probes:
            return False
        return self.plan.provenance.origin(self.written, divisor) is Origin.DATA


class Plan:
    """`scored` names the inputs that have a tensor."""

    def __init__(
        self,
        program: core.Program,
        goals: Iterable[core.Predicate],
        extra_rules: Collection[core.Rule] = (),
        scored: Collection[str] = (),
        is_selective: bool = False,
        follows_terms: bool = True,
        uses_arrays: bool = True,
    ) -> None:
        self.uses_arrays, self._goals = uses_arrays, list(goals)
        # Their rules run a rule's conditions apart from each other, as `why_not` does.
        heads = (rule.head.predicate for rule in extra_rules)
        self.probes = {head for head in heads if head.role is core.Role.GOAL}
        inputs = (program.inputs[name] for name in scored if uses_arrays)
        self.large_inputs = {each.predicate for each in inputs if _is_large(each)}
        self.rewriting = rewriting = Rewriting(
            program,
            self._goals,
            extra_rules,
            scored,
            self.large_inputs,
            is_selective,
            follows_terms,
        )
        # The later passes reach no further predicate, and many plans are asked nothing else.
        rewriting.run(last=keep_best_values)
        self.program, self.stored = rewriting.program, rewriting.stored
        self._rules, self._graph = rewriting.rules, rewriting.graph
        self.predicates = set(self._graph.stratum)
        self._uncertain: dict[object, frozenset[core.Predicate]] = {}
        self.sampled = frozenset[core.Predicate]()  # see `Context`
        self.alone = self  # the plan for one question

    @cached_property
    def for_batches(self) -> "Plan | None":
        """The same plan for many samples at once.

        There is none unless every join suits arrays, since on tuples a batch saves nothing. That
        also leaves out choices, whose order must not depend on the batch.
        """
        program, strata = self.program, self.strata
        steps = (x for s in strata for own in (s.first_steps, *s.triggered.values()) for x in own)
        is_suited = all(step.suits_arrays or step.fact is not None for step in steps)
        if not is_suited or program.functions or any(each.outline for each in strata):
            return None
        inputs = [program.inputs[name] for name in self.rewriting.scored]
        own = {core.SIZE, *program.facts.values()}
        own |= {p for each in inputs for p in (each.predicate, each.key_predicate)}
        sampled = self._graph.depending_on(own) - self.large_inputs
        for predicate in sampled.copy():
            sampled |= {rule.head.predicate for rule, _ in self.rewriting.pairs.get(predicate, ())}
            sampled |= {
                demand_predicate(predicate, m) for m in self.demand.modes.get(predicate, ())
            }
        plan = copy(self)
        plan.sampled = frozenset(sampled)
        for name in "strata", "stratum_of":
            vars(plan).pop(name, None)
        return plan

    @cached_property
    def demand(self) -> Demand:
        self.rewriting.run()
        return self.rewriting.demand

    @cached_property
    def provenance(self) -> Provenance:
        given = (each for each in self.predicates if each == values_predicate(each.arity))
        return Provenance(self.program, self._graph, given)

    @cached_property
    def whole(self) -> list[core.Predicate]:
        """The stored predicates and the large inputs that are themselves goals."""
        return [goal for goal in self._goals if goal in self.stored or goal in self.large_inputs]

    @cached_property
    def strata(self) -> list[Stratum]:
        self.rewriting.run()
        return [self._stratum(group) for group in self._graph.groups if self._rules[group[0]]]

    @cached_property
    def stratum_of(self) -> dict[core.Predicate, Stratum]:
        return {predicate: each for each in self.strata for predicate in each.predicates}

    def _stratum(self, group: list[core.Predicate]) -> Stratum:
        inside, rewriting = set(group), self.rewriting
        improving = {p: own for p, own in rewriting.best.improving.items() if p in inside}
        stratum = Stratum(group, improving, rewriting.outlines.get(group[0]))
        for rule, written in rewriting.pairs[group[0]]:
            recursive = {
                position: literal.predicate
                for position, literal in enumerate(rule.body)
                if isinstance(literal, core.Atom)
                and (literal.predicate in inside or literal.predicate.role is core.Role.DEMAND)
            }
            make = partial(Step, self, stratum, rule, written, recursive=tuple(recursive))
            if not recursive:
                stratum.first_steps.append(make())
            for_all = make() if len(recursive) > _MAX_DELTAS else None
            for position, trigger in recursive.items():
                stratum.triggered.setdefault(trigger, []).append(for_all or make(position))
        return stratum

    def uncertain(
        self, inputs: frozenset[core.Predicate], has_choices: bool
    ) -> frozenset[core.Predicate]:
        """Return the predicates that are left to chance if these inputs are, and any choices."""
        if (key := (inputs, has_choices)) not in self._uncertain:
            graph = self._graph
            found = left_to_chance(graph, inputs) if has_choices else graph.depending_on(inputs)
            self._uncertain[key] = frozenset(found)
        return self._uncertain[key]

    @cached_property
    def inputs(self) -> list[str]:
        """The inputs that the goals read, or whose size or keys they read."""
        program = self.program
        predicates = {name: i.predicate for name, i in program.inputs.items()} | program.facts
        rules = (rule for head in self.predicates for rule in self._rules[head] if predicates)
        atoms = (atom for rule in rules for atom, _ in core.atoms_of(rule.body))
        built_in = (atom for atom in atoms if atom.predicate.role is core.Role.BUILT_IN)
        measured = {atom.args[0] for atom in built_in if atom.predicate.name in ("size", "key")}
        return [name for name, p in predicates.items() if p in self.predicates or name in measured]

    @cached_property
    def functions(self) -> list[str]:
        """The Python functions that the goals may call."""
        rules = self._graph.rules_of(self.predicates)
        shown = (each for r in rules for each in (*r.head.args, *core.expressions_in(r.body)))
        return sorted({str(c.args[0]) for c in core.calls_in(shown) if c.function == core.PYTHON})


def values_predicate(count: int) -> core.Predicate:
    """Its one fact is a question's `values`, so that one plan serves all of them."""
    return core.Predicate("#values", count, core.Role.BODY)


def _is_large(declared: core.Input) -> bool:
    if declared.awaits_data or None in declared.axes:
        return False
    sizes = (len(axis) for axis in (*declared.axes, declared.classes) if axis is not None)
    return math.prod(sizes) > LARGE_INPUT
