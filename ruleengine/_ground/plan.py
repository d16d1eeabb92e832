"""Works out once for a set of goals which rules run, in which order, with which joins.

A plan depends on the rules alone, so it serves any rows and any input sizes.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from .._analysis.dependencies import Dependencies
from .._analysis.modes import Mode, Modes, following_terms, mode_of
from .._analysis.provenance import Origin, provenance
from .._analysis.strata import negates_itself, passed_positions
from .._core import program as core
from .._rewrite.best import Improving, with_best_values
from .._rewrite.demand import Demand
from .._rewrite.outline import Outline, outlined
from .._rewrite.solving import solved_rules
from .._values import Row
from .relational import Join, Sizes, plan_body, suits_arrays

# A body with more recursive atoms than this gets one join for all of them, not one for each.
_MAX_DELTAS = 8
# An input with more atoms gets only those that the rules look up.
LARGE_INPUT = 10_000
_TAKE_MISSING = (core.Role.DEMAND, core.Role.OFFER, core.Role.BEST)


@dataclass(eq=False)
class Stratum:
    """Predicates that use each other, and the steps that derive them."""

    predicates: list[core.Predicate]
    improving: dict[core.Predicate, Improving]
    outline: Outline | None = None  # if they negate or aggregate each other
    first_steps: "list[Step]" = field(default_factory=list)  # those that run once
    triggered: "dict[core.Predicate, list[Step]]" = field(default_factory=dict)  # by its new rows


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
        is_plain = not (self.rule.body or any(isinstance(arg, core.Call) for arg in args))
        return args if is_plain else None  # type: ignore[return-value]

    @cached_property
    def guard(self) -> core.Predicate | None:
        """The demand for this rule. While there is none, the step can find nothing."""
        first = self.rule.body[0] if self.rule.body else None
        if isinstance(first, core.Atom) and first.predicate.role is core.Role.DEMAND:
            return first.predicate
        return None

    @cached_property
    def touched(self) -> list[core.Predicate]:
        read = (atom.predicate for atom, _ in core.atoms_of(self.rule.body))
        return list(dict.fromkeys([self.rule.head.predicate, *read]))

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
    def is_tentative(self) -> bool:
        return self.stratum.outline is not None and self.rule in self.stratum.outline.tentative

    def join(self, sizes: Sizes | None = None) -> Join:
        sizes, key = self._rounded(sizes)
        if key not in self._joins:
            body, results = self.rule.body, self.rule.head.args
            join = plan_body(self, body, results, (), self.delta, self.recursive, sizes)
            self._joins[key] = [join]
        return self._joins[key][0]

    def branches(
        self, literal: core.Negation | core.Aggregate, sizes: Sizes | None = None
    ) -> list[Join]:
        sizes, rounded = self._rounded(sizes)
        if (key := (id(literal), rounded)) not in self._joins:
            results = literal.terms if isinstance(literal, core.Aggregate) else ()
            plan = partial(plan_body, self, results=results, given=literal.shared, sizes=sizes)
            self._joins[key] = list(map(plan, literal.branches))
        return self._joins[key]

    def _rounded(self, sizes: Sizes | None) -> tuple[Sizes | None, tuple[int, ...] | None]:
        """Sizes count by their power of 4, so that a few plans serve them all."""
        if sizes is None:
            return None, None
        rounded = {each: 4 ** (sizes(each).bit_length() // 2) for each in self.touched}
        return rounded.__getitem__, tuple(rounded.values())

    def asked(self, atom: core.Atom, bound: set[str]) -> Mode | bool:
        return self.plan.asked(self.stratum, atom, bound)

    def takes_missing(self, predicate: core.Predicate) -> bool:
        return predicate.role in _TAKE_MISSING or self.plan.demand.needs.is_open(predicate)

    def is_from_data(self, divisor: core.Expression) -> bool:
        if self.is_tentative or self.written in self.plan.probes:
            return False
        return provenance(self.plan.program).origin(self.written, divisor) is Origin.DATA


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
        self.program, self.uses_arrays = program, uses_arrays
        self._goals, self._is_selective = list(goals), is_selective
        self._follows_terms = follows_terms
        # These run a rule's conditions apart from each other, as `why_not` does.
        self.probes = {rule for rule in extra_rules if rule.head.predicate.role is core.Role.GOAL}
        extra, stored = core.by_head(extra_rules), {table: table for table in program.stored}
        self._rules = _Rules(program, extra, scored)
        for table in program.stored:
            if table in program.by_head or table in extra:
                stored[self._bridge(table)] = stored.pop(table)
        self._graph = Dependencies(self._rules, self._goals)
        self._best = with_best_values(self._graph, program.derived)
        if self._best.rules:
            self._rules.update(self._best.rules)
            self._graph = Dependencies(self._rules, self._goals)
        self._groups = self._graph.groups
        self.predicates = set(self._graph.stratum)
        # The predicates that are read from the program's `stored`, and their keys in it.
        self.stored = {own: table for own, table in stored.items() if own in self.predicates}
        inputs = (program.inputs[name] for name in scored if uses_arrays)
        self.large_inputs = {each.predicate for each in inputs if _is_large(each)}
        self._uncertain: dict[object, frozenset[core.Predicate]] = {}

    def _bridge(self, predicate: core.Predicate) -> core.Predicate:
        """Give a predicate with both facts and rules one more rule, which reads the facts."""
        stored, rules = predicate._replace(role=core.Role.STORED), self._rules[predicate]
        args, span = tuple(core.Var(f"A{n}") for n in range(predicate.arity)), rules[0].span
        head, body = core.Atom(predicate, args, span), core.Atom(stored, args, span)
        self._rules[predicate] = [core.Rule(head, (body,), span, silent=True), *rules]
        return stored

    @cached_property
    def demand(self) -> Demand:
        rules = {predicate: own for predicate in self.predicates if (own := self._rules[predicate])}
        if any(rule.if_open for own in rules.values() for rule in own):
            rules |= solved_rules(rules, self._groups, is_needed=False)
            if any(map(Modes(rules, self._groups).is_open, self._goals)):
                rules |= solved_rules(rules, self._groups, is_needed=True)
            self._rules.update(rules)
        if self._follows_terms:
            needs = following_terms(rules, self._groups, self._goals)
        else:
            needs = Modes(rules, self._groups)
        only = self._best.demanded | {
            predicate: passed_positions(self._graph.rules_of(group), group)
            for group in self._self_negating
            for predicate in group
        }
        return Demand(needs, self._groups, self._goals, self._is_selective, only)

    @cached_property
    def _self_negating(self) -> list[list[core.Predicate]]:
        recursive = filter(self._graph.is_recursive, self._groups)
        return [each for each in recursive if negates_itself(self._graph.rules_of(each), set(each))]

    @cached_property
    def whole(self) -> list[core.Predicate]:
        """The stored predicates and the large inputs that are themselves goals."""
        return [goal for goal in self._goals if goal in self.stored or goal in self.large_inputs]

    @cached_property
    def strata(self) -> list[Stratum]:
        self.demand  # noqa: B018 (it may solve some rules for a variable)
        return [self._stratum(group) for group in self._groups if self._rules[group[0]]]

    @cached_property
    def stratum_of(self) -> dict[core.Predicate, Stratum]:
        return {predicate: each for each in self.strata for predicate in each.predicates}

    def _stratum(self, group: list[core.Predicate]) -> Stratum:
        demand, inside, rules = self.demand, set(group), self._graph.rules_of(group)
        stratum = Stratum(group, {p: own for p, own in self._best.improving.items() if p in inside})
        pairs = [(rule, rule) for rule in rules]
        if not inside.isdisjoint(demand.modes):
            pairs = [pair for rule in rules for pair in demand.rewritten(rule, self._follows_terms)]
        if group in self._self_negating:
            is_callable = partial(self._is_callable, stratum)
            stratum.outline = outlined(pairs, group, self._best.valued, demand, is_callable)
            pairs = stratum.outline.pairs
        for rule, written in pairs:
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
            rules = self._graph.rules_of(self.predicates) if has_choices else ()
            chosen = {r.head.predicate for r in rules if core.Outcome in map(type, r.body)}
            self._uncertain[key] = frozenset(self._graph.depending_on(inputs | chosen))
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
        rules = [rule for head in self.predicates for rule in self._rules[head]]
        bodies, shown = [r.body for r in rules], [arg for r in rules for arg in r.head.args]
        for literal in (literal for body in bodies for literal in body):
            shown += core.expressions_of(literal)
            if isinstance(literal, core.Negation | core.Aggregate):
                bodies += literal.branches
                shown += getattr(literal, "terms", ())
        return sorted({str(c.args[0]) for c in core.calls_in(shown) if c.function == core.PYTHON})

    def asked(self, stratum: Stratum, atom: core.Atom, bound: set[str]) -> Mode | bool:
        """See `Context`."""
        predicate, demand = atom.predicate, self.demand
        if predicate in self.stored or predicate in self.large_inputs:
            return mode_of(atom, bound)
        own = demand.stratum[stratum.predicates[0]]
        if predicate not in demand.modes or demand.stratum[predicate] == own:
            return True
        mode = demand.mode_for(atom, mode_of(atom, bound))
        return False if mode is None else mode

    def _is_callable(self, stratum: Stratum, body: core.Body, at: int, bound: set[str]) -> bool:
        atom = body[at]
        return not isinstance(atom, core.Atom) or self.asked(stratum, atom, bound) is not False


def _is_large(declared: core.Input) -> bool:
    if declared.awaits_data or None in declared.axes:
        return False
    sizes = (len(axis) for axis in (*declared.axes, declared.classes) if axis is not None)
    return math.prod(sizes) > LARGE_INPUT


class _Rules(dict[core.Predicate, list[core.Rule]]):
    """Finds a predicate's rules when it is first asked for, so a query costs what it reaches."""

    def __init__(
        self,
        program: core.Program,
        extra: dict[core.Predicate, list[core.Rule]],
        scored: Collection[str],
    ) -> None:
        self.program, self.extra, self.scored = program, extra, scored

    def __missing__(self, predicate: core.Predicate) -> list[core.Rule]:
        rules = [*self.program.by_head.get(predicate, ()), *self.extra.get(predicate, ())]
        if predicate.name in self.program.inputs:
            rules = [_without_picks(rule, self.scored) for rule in rules]
        self[predicate] = rules
        return rules

    def get(self, predicate: core.Predicate, default: object = None) -> list[core.Rule]:
        return self[predicate]


def _without_picks(rule: core.Rule, scored: Collection[str]) -> core.Rule:
    picks = [
        x for x in rule.body if isinstance(x, core.Atom) and x.predicate.role is core.Role.PICK
    ]
    unscored = [pick for pick in picks if pick.predicate.name not in scored]
    body = tuple(literal for literal in rule.body if literal not in unscored)
    return rule if len(body) == len(rule.body) else replace(rule, body=body)
