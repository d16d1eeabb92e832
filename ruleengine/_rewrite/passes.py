"""The passes that turn a program's rules into those that run for some goals. See `PASSES`."""

import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property, partial

from .._analysis.dependencies import Dependencies, Group
from .._analysis.modes import Mode, Modes, following_terms, mode_of
from .._analysis.strata import negates_itself, passed_positions
from .._core import program as core
from .best import BestValues, with_best_values
from .caps import with_caps
from .comparisons import HOLDS, compared_numbers, rules_for_reals
from .demand import Demand
from .outline import Outline, Pair, outlined
from .solving import solved_rules

Pass = Callable[["Rewriting"], None]


class Rewriting:
    """The rules that some goals reach, on their way through the passes.

    Attributes:
        scored: The inputs that have a tensor.
        looked_up: The inputs that get only the atoms that the rules ask for.
        is_selective: Whether to ground only what is called for, even where all would be possible.
        follows_terms: Whether a recursion that builds terms waits to be given one.
        stored: The predicates that are read from the program's `stored`, and their keys in it.
        pairs: What runs in the end, by the first predicate of each group.
        outlines: Likewise, for the groups that negate or aggregate themselves.
    """

    best: BestValues
    demand: Demand

    def __init__(
        self,
        program: core.Program,
        goals: list[core.Predicate],
        extra_rules: Iterable[core.Rule],
        scored: Collection[str],
        looked_up: Collection[core.Predicate],
        is_selective: bool,
        follows_terms: bool,
    ) -> None:
        self.program, self.goals, self.extra = program, goals, core.by_head(extra_rules)
        self.scored, self.looked_up = scored, looked_up
        self.is_selective, self.follows_terms = is_selective, follows_terms
        self.rules = _RulesOnDemand(program, self.extra)
        self.graph = Dependencies(self.rules, goals)
        self.stored = {table: table for table in program.stored if table in self.graph.stratum}
        self.pairs: dict[core.Predicate, list[Pair]] = {}
        self.outlines: dict[core.Predicate, Outline] = {}
        self._done, self._lock = 0, threading.Lock()  # threads that ask alike share one

    def run(self, last: Pass | None = None) -> None:
        """Run the passes that are still to come, up to and with `last`."""
        with self._lock:
            for each in PASSES[self._done : PASSES.index(last) + 1 if last else None]:
                each(self)
                self._done += 1

    def change(self, rules: dict[core.Predicate, list[core.Rule]]) -> None:
        """Give predicates new rules, which may use other predicates than before."""
        if rules:
            self.rules.update(rules)
            self.graph = Dependencies(self.rules, self.goals)

    @cached_property
    def self_negating(self) -> list[Group]:
        recursive = filter(self.graph.is_recursive, self.graph.groups)
        return [each for each in recursive if negates_itself(self.graph.rules_of(each), set(each))]

    def asked(self, group: Group, atom: core.Atom, bound: set[str]) -> Mode | bool:
        """Return the mode in which a rule of the group demands an atom before looking it up.

        Otherwise, say whether it can be looked up at all yet.
        """
        predicate, demand = atom.predicate, self.demand
        if predicate in self.stored or predicate in self.looked_up:
            return mode_of(atom, bound)
        if predicate not in demand.modes or demand.stratum[predicate] == demand.stratum[group[0]]:
            return True
        mode = demand.mode_for(atom, mode_of(atom, bound))
        return False if mode is None else mode

    def is_callable(self, group: Group, body: core.Body, at: int, bound: set[str]) -> bool:
        atom = body[at]
        return not isinstance(atom, core.Atom) or self.asked(group, atom, bound) is not False


class _RulesOnDemand(dict[core.Predicate, list[core.Rule]]):
    """Finds a predicate's rules when it is first asked for, so a query costs what it reaches."""

    def __init__(self, program: core.Program, extra: dict[core.Predicate, list[core.Rule]]) -> None:
        self.program, self.extra = program, extra

    def __missing__(self, predicate: core.Predicate) -> list[core.Rule]:
        self[predicate] = [*self.program.by_head.get(predicate, ()), *self.extra.get(predicate, ())]
        return self[predicate]

    def get(self, predicate: core.Predicate, default: object = None) -> list[core.Rule]:
        return self[predicate]


def hide_comparisons(state: Rewriting) -> None:
    """Let a hidden input decide each comparison of `given` numbers, if it has a tensor."""
    if core.TESTS in state.scored:
        state.program = compared_numbers(state.program, state.graph.stratum, state.goals).program
        state.rules = _RulesOnDemand(state.program, state.extra)
        state.rules[HOLDS] = rules_for_reals(state.program, state.scored)
        state.graph = Dependencies(state.rules, state.goals)


def drop_unscored_picks(state: Rewriting) -> None:
    """A `reasoned` input without a tensor follows from its rules alone."""

    def is_unscored(literal: core.Literal) -> bool:
        is_pick = isinstance(literal, core.Atom) and literal.predicate.role is core.Role.PICK
        return is_pick and literal.predicate.name not in state.scored  # type: ignore[union-attr]

    def without_picks(rule: core.Rule) -> core.Rule:
        body = tuple(literal for literal in rule.body if not is_unscored(literal))
        return rule if len(body) == len(rule.body) else replace(rule, body=body)

    inputs = state.program.inputs.values()
    names = {each.name for each in inputs if each.kind == "reasoned"}.difference(state.scored)
    heads = [head for head in state.graph.stratum if head.name in names]
    state.change({head: list(map(without_picks, state.rules[head])) for head in heads})


def bridge_stored_facts(state: Rewriting) -> None:
    """Give a predicate with both facts and rules one more rule, which reads the facts."""
    bridged = {}
    for predicate in [each for each in state.stored if state.rules[each]]:
        stored, rules = predicate._replace(role=core.Role.STORED), state.rules[predicate]
        args, span = tuple(core.Var(f"A{n}") for n in range(predicate.arity)), rules[0].span
        head, body = core.Atom(predicate, args, span), core.Atom(stored, args, span)
        bridged[predicate] = [core.Rule(head, (body,), span, silent=True), *rules]
        state.stored[stored] = state.stored.pop(predicate)
    state.change(bridged)


def cap_counts(state: Rewriting) -> None:
    """Stop a count or a sum where no comparison can tell its values apart."""
    for rules in map(state.rules.__getitem__, state.graph.stratum):
        for place, rule in enumerate(rules):
            body = with_caps(rule.body, rule.head.args)
            if body != rule.body and rule.span.source.caps_counts:
                rules[place] = replace(rule, body=body)


def keep_best_values(state: Rewriting) -> None:
    """Of the values that the rules give a `min` or `max` predicate, let only the best hold."""
    state.best = with_best_values(state.graph, state.program.derived)
    state.change(state.best.rules)


def solve_sums(state: Rewriting) -> None:
    """Let a rule that reads `p(X - 1)` count up from its facts, where that ends or is needed."""
    graph, rules = state.graph, state.rules
    if any(rule.if_open for rule in graph.rules_of(graph.stratum)):
        rules.update(solved_rules(rules, graph.groups, is_needed=False))
        if any(map(Modes(rules, graph.groups).is_open, state.goals)):
            rules.update(solved_rules(rules, graph.groups, is_needed=True))


def add_demand(state: Rewriting) -> None:
    """Guard the rules of some predicates, so that they run only for the values called with."""
    graph, groups = state.graph, state.graph.groups
    rules = {predicate: own for predicate in graph.stratum if (own := state.rules[predicate])}
    follows_terms = state.follows_terms
    needs = following_terms(rules, groups, state.goals) if follows_terms else Modes(rules, groups)
    only = state.best.demanded | {
        predicate: passed_positions(graph.rules_of(group), group)
        for group in state.self_negating
        for predicate in group
    }
    demand = state.demand = Demand(needs, groups, state.goals, state.is_selective, only)
    for group in (each for each in groups if each[0] in rules):
        own = graph.rules_of(group)
        if demand.modes.keys().isdisjoint(group):
            state.pairs[group[0]] = [(rule, rule) for rule in own]
        else:
            guarded = (demand.rewritten(rule, follows_terms) for rule in own)
            state.pairs[group[0]] = [pair for pairs in guarded for pair in pairs]


def outline_negations(state: Rewriting) -> None:
    """Let a recursion through negation or an aggregate run in a safe order."""
    for group in state.self_negating:
        is_callable = partial(state.is_callable, group)
        outline = outlined(
            state.pairs[group[0]], group, state.best.valued, state.demand, is_callable
        )
        state.outlines[group[0]], state.pairs[group[0]] = outline, outline.pairs


PASSES: tuple[Pass, ...] = (
    hide_comparisons,
    drop_unscored_picks,
    bridge_stored_facts,
    cap_counts,
    keep_best_values,
    solve_sums,
    add_demand,
    outline_negations,
)
