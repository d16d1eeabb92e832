"""Works out once for a set of goals which rules run, in which order, with which joins."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from .._analysis.dependencies import Dependencies
from .._analysis.modes import Mode, Modes, following_terms, mode_of
from .._core import program as core
from .._rewrite.solving import solved_rules
from .demand import Demand
from .joins import Join, build_join

# A body with more recursive atoms than this gets one join for all of them, not one for each.
_MAX_DELTAS = 8
# Under a negation or an aggregate, a larger table is read in place, so proofs leave its rows out.
_MAX_LISTED_ROWS = 100_000


@dataclass(eq=False)
class Step:
    """A way to run a rule: once if it has no `triggers`, else whenever those gain rows."""

    rule: core.Rule
    written: core.Rule  # the rule that proofs and errors name
    triggers: tuple[core.Predicate, ...] = ()
    delta: int | None = None  # the atom that runs over the new rows
    recursive: tuple[int, ...] = ()

    @cached_property
    def guard(self) -> core.Predicate | None:
        """The demand for this rule. While there is none, the step can find nothing."""
        first = self.rule.body[0] if self.rule.body else None
        if isinstance(first, core.Atom) and first.predicate.role is core.Role.DEMAND:
            return first.predicate
        return None


class Plan:
    """`scored` names the `reasoned` inputs that have a tensor."""

    def __init__(
        self,
        program: core.Program,
        goals: Iterable[core.Predicate],
        extra_rules: Iterable[core.Rule] = (),
        scored: Collection[str] = (),
        is_selective: bool = False,
        follows_terms: bool = True,
    ) -> None:
        self.program, self.stored = program, dict(program.stored)
        self._goals, self._is_selective = list(goals), is_selective
        self._follows_terms = follows_terms
        extra = core.by_head(extra_rules)
        self._rules = _Rules(program, extra, scored)
        for predicate in [p for p in self.stored if p in program.by_head or p in extra]:
            self._bridge(predicate)
        self._groups = Dependencies(self._rules, self._goals).groups
        self.predicates = {predicate for group in self._groups for predicate in group}
        self._joins: dict[int, list[Join]] = {}

    def _bridge(self, predicate: core.Predicate) -> None:
        """Give a predicate with both facts and rules one more rule, which reads the facts."""
        stored, rules = predicate._replace(role=core.Role.STORED), self._rules[predicate]
        self.stored[stored], span = self.stored.pop(predicate), rules[0].span
        args = tuple(core.Var(f"A{position}") for position in range(predicate.arity))
        head, body = core.Atom(predicate, args, span), core.Atom(stored, args, span)
        self._rules[predicate] = [core.Rule(head, (body,), span, silent=True), *rules]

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
        return Demand(needs, self._groups, self._goals, self._is_selective)

    @cached_property
    def whole_tables(self) -> list[core.Predicate]:
        """The stored predicates that are themselves goals."""
        return [goal for goal in self._goals if goal in self.stored]

    @cached_property
    def strata(self) -> list[list[Step]]:
        strata, demand = [], self.demand
        for group in self._groups:
            inside, rules = set(group), [rule for head in group for rule in self._rules[head]]
            pairs = [(rule, rule) for rule in rules]
            if not inside.isdisjoint(demand.modes):
                pairs = [p for rule in rules for p in demand.rewritten(rule, self._follows_terms)]
            strata.append([step for pair in pairs for step in _steps(*pair, inside)])
        return strata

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

    @cached_property
    def _large_tables(self) -> list[core.Predicate]:
        return [p for p, facts in self.stored.items() if len(facts.rows) > _MAX_LISTED_ROWS]

    @cached_property
    def _proved(self) -> set[core.Predicate]:
        """The predicates that the goals reach through no negation or aggregate."""
        reached, pending = set(self._goals), list(self._goals)
        while pending and self._large_tables:
            literals = (literal for rule in self._rules[pending.pop()] for literal in rule.body)
            used = {literal.predicate for literal in literals if isinstance(literal, core.Atom)}
            pending += used - reached
            reached |= used
        return reached

    def join(self, step: Step) -> Join:
        if id(step) not in self._joins:
            rule, own = step.rule, self.demand.stratum[step.written.head.predicate]
            asked = partial(self._asked, own)
            scanned = () if step.written.head.predicate in self._proved else self._large_tables
            join = build_join(
                rule.body, rule.head.args, asked, (), step.delta, step.recursive, scanned
            )
            self._joins[id(step)] = [join]
        return self._joins[id(step)][0]

    def inner_joins(self, literal: core.Negation | core.Aggregate) -> list[Join]:
        if id(literal) not in self._joins:
            results = literal.terms if isinstance(literal, core.Aggregate) else ()
            asked = partial(self._asked, None)
            joins = [
                build_join(b, results, asked, literal.shared, scanned=self._large_tables)
                for b in literal.branches
            ]
            self._joins[id(literal)] = joins
        return self._joins[id(literal)]

    def _asked(self, stratum: int | None, atom: core.Atom, bound: set[str]) -> Mode | bool:
        """Return the mode in which to demand an atom before looking it up. Otherwise, say whether
        it can be looked up at all yet."""
        if atom.predicate in self.stored:
            return mode_of(atom, bound)
        if (
            atom.predicate not in self.demand.modes
            or self.demand.stratum[atom.predicate] == stratum
        ):
            return True
        mode = self.demand.mode_for(atom, mode_of(atom, bound))
        return False if mode is None else mode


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


def _steps(rule: core.Rule, written: core.Rule, stratum: set[core.Predicate]) -> list[Step]:
    recursive = {
        position: literal.predicate
        for position, literal in enumerate(rule.body)
        if isinstance(literal, core.Atom)
        and (literal.predicate in stratum or literal.predicate.role is core.Role.DEMAND)
    }
    if not recursive or len(recursive) > _MAX_DELTAS:
        return [
            Step(rule, written, tuple(dict.fromkeys(recursive.values())), None, tuple(recursive))
        ]
    return [Step(rule, written, (p,), at, tuple(recursive)) for at, p in recursive.items()]
