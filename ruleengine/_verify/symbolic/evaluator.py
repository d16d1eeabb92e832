"""Works out each predicate's rows on an unknown input, from the inputs upwards."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

from ..._analysis.certainty import left_to_chance
from ..._analysis.dependencies import Group
from ..._analysis.modes import following_terms
from ..._analysis.strata import negates_itself
from ..._core import program as core
from ..._diagnostics import RulesError
from ..._graphs import components
from ..._ground.grounder import ground
from ..._ground.question import Goals, Question
from ..._limits import Limits
from ..._rewrite.passes import Rewriting, keep_best_values, solve_sums
from .aggregates import best_of
from .bodies import BodyRun
from .budget import Budget, UndecidedError
from .cycles import filled_in
from .formulas import Sort, Truth, Unknown, all_of, any_of, both, identical
from .operations import Computed, UnsupportedError
from .prover import is_plainly_impossible
from .relations import Caveats, Guarded, SymbolicRelation, two_differ
from .unknowns import Unknowns
from .values import Either, Symbolic, SymbolicRow, is_known, kind, one_of, same_rows

# A recursion that is still growing after so many rounds, or rows, is left there.
_MOST_ROUNDS, _MOST_ROWS = 100, 3_000
_MOST_OPEN_ROUNDS, _MOST_OPEN_ROWS = 12, 150  # where it computes new values
Relations = dict[core.Predicate, SymbolicRelation]
_DEEPEST_CALL = 40
_FEW_VALUES, _MANY_VALUES = 8, 256
_ENDLESS = "a recursion that may not end"


class Evaluator:
    """One program on some unknowns.

    Attributes:
        assumed: What the rows need only be right under, besides the unknowns' constraints.
        earlier: Another version's evaluator. A predicate that is shown equal takes its rows, so
            that all that follows from it is the same formula in both.
        loosens: Whether an aggregate over unknown rows may have any result, as with more rows.
    """

    def __init__(
        self,
        program: core.Program,
        unknowns: Unknowns,
        extra_rules: Iterable[core.Rule],
        goals: Collection[core.Predicate],
        limits: Limits,
    ) -> None:
        self.program, self.unknowns, self.limits = program, unknowns, limits
        self.functions, self.budget = program.functions, Budget(0)
        self.assumed: Truth = True
        self.earlier: Evaluator | None = None
        self.loosens = False
        self.extra_rules = tuple(extra_rules)
        rewriting = _rewritten(program, self.extra_rules, list(goals))
        self.graph, self._improving = rewriting.graph, rewriting.best.improving
        self.modes = following_terms(self.graph.rules, self.graph.groups, goals)
        # A table that has rules too is read under another name.
        self._stored = {own: program.stored[table] for own, table in rewriting.stored.items()}
        renamed = {table: own for own, table in rewriting.stored.items()}
        self._inputs = {renamed.get(p, p): name for p, name in unknowns.predicates(program).items()}
        self._done: Relations = {}
        self._given_up: dict[core.Predicate, UndecidedError] = {}
        self._growing: dict[
            core.Predicate, SymbolicRelation
        ] = {}  # the group that is being worked out
        self._denied: dict[
            core.Predicate, SymbolicRelation
        ] = {}  # as its negations and aggregates see it
        self._calls: dict[object, SymbolicRelation | None] = {}
        self._depth = 0
        self._runs: dict[core.Rule, tuple[list[Guarded], Caveats]] = {}

    @cached_property
    def on_unknown_rows(self) -> set[core.Predicate]:
        """The predicates that depend on a table or an input whose length is bounded."""
        inputs = self.program.inputs
        bounded = {p for p, n in self._inputs.items() if n not in inputs or None in inputs[n].axes}
        return self.graph.depending_on(bounded | self._built_ins)

    @cached_property
    def _built_ins(self) -> set[core.Predicate]:
        keyed = (each.key_predicate for each in self.program.inputs.values() if each.key_types)
        return {core.SIZE, *keyed}

    @cached_property
    def on_inputs(self) -> set[core.Predicate]:
        return self.graph.depending_on({*self._inputs, *self._built_ins})

    @cached_property
    def varying(self) -> set[core.Predicate]:
        """The predicates that depend on an unknown or a choice."""
        return left_to_chance(self.graph, self.on_inputs)

    def relation(self, predicate: core.Predicate) -> SymbolicRelation:
        """Raises `UndecidedError` past the budget."""
        self.work_out([predicate])
        if self.modes.is_open(predicate):
            raise UndecidedError("a rule that it rests on leaves a variable to its callers")
        return self._done[predicate]

    def may_hold(self, predicate: core.Predicate) -> bool:
        """Whether a predicate has any row, as far as that has been worked out."""
        return predicate not in self._done or bool(self._done[predicate].rows)

    def work_out(self, predicates: Iterable[core.Predicate]) -> None:
        def needs(predicate: core.Predicate) -> list[core.Predicate]:
            is_settled = predicate in self._done or self._is_for_the_engine(predicate)
            return [] if is_settled else self.graph.uses(predicate)

        groups = [group for group in components(predicates, needs) if group[0] not in self._done]
        if fixed := [each for group in groups for each in group if self._is_for_the_engine(each)]:
            self._ground(fixed)
        for group in groups:
            closed = [p for p in group if p not in self._done and not self.modes.is_open(p)]
            if not closed or closed[0] in self._built_ins:
                continue
            if closed[0] in self._given_up:
                raise self._given_up[closed[0]]
            had = self.budget.left
            try:
                self._done |= self._group(group, closed)
            except UndecidedError as error:
                if had > self.budget.seconds / 2:
                    self._given_up[closed[0]] = error
                raise
            finally:
                if self._growing:
                    self._calls.clear()
                self._growing, self._denied = {}, {}

    def _is_for_the_engine(self, predicate: core.Predicate) -> bool:
        """What is the same on every input needs no formulas."""
        is_fixed = predicate not in self.varying and not self.modes.is_open(predicate)
        return is_fixed and bool(self.graph.uses(predicate))

    def _ground(self, predicates: list[core.Predicate]) -> None:
        self.budget.check()
        program = replace(self.program, evidence=[]) if self.program.evidence else self.program
        goals = Goals(program, extra_rules=self.extra_rules, extra_predicates=tuple(predicates))
        for name in goals.plan().functions:
            if self.functions[name].code is None:
                raise UndecidedError(f"it calls the Python function `{name}`; add --functions")
        try:
            tables = ground(Question(goals), replace(self.limits, seconds=self.budget.left)).tables
        except RulesError as error:
            self.budget.check()
            if error._overrun is None:
                raise
            raise UndecidedError(error._overrun.cause) from None
        for predicate in predicates:
            self._done[predicate] = SymbolicRelation(
                (row, True) for row in tables.get(predicate, ())
            )

    def _group(self, group: Group, closed: Group) -> Relations:
        if not self.graph.is_recursive(group):
            found = {closed[0]: self._merged(self._derived(closed[0], {}))}
        elif negates_itself(self.graph.rules_of(group), set(group)):
            found = self._stable(group, closed)
        else:
            found = self._least(closed)
        return {each: self._as_earlier(each, relation) for each, relation in found.items()}

    def _derived(self, predicate: core.Predicate, asked: dict[int, Symbolic]) -> SymbolicRelation:
        caveats, rows = Caveats(), list[Guarded]()
        if predicate in self._inputs:
            rows += self.unknowns.relation(self.program, self._inputs[predicate]).rows.items()
        elif predicate in self._stored:
            rows += ((row, True) for row in self._stored[predicate].rows)
        for rule in self.graph.rules.get(predicate, ()):
            found, own = self._run(rule, asked)
            rows += found
            caveats.include(own)
        relation = SymbolicRelation(rows, caveats)
        if predicate in self._improving:
            return self._best_offers(predicate, relation)
        return relation

    def _best_offers(self, predicate: core.Predicate, offers: SymbolicRelation) -> SymbolicRelation:
        """Like the engine, follow up only the best value of each index, so that a cycle ends."""
        function = str(self._improving[predicate].declared.best)
        group = self._whole_group(predicate)
        rows: list[Guarded] = []
        try:
            if self.modes.is_open(predicate) or any(map(_scales, self.graph.rules_of(group))):
                raise UnsupportedError(f"`-> {function}` in such a recursion")
            for index, own in offers.by_index().items():
                rivals = [
                    (both(condition, same_rows(index, row[:-1])), row[-1])
                    for row, condition in offers.candidates(dict(enumerate(index)))
                ]
                if any(kind(value) not in ("number", "date") for _, value in rivals):
                    raise UnsupportedError(f"`-> {function}` of values of several kinds")
                best = best_of(function, [case for case in rivals if case[0] is not False])
                rows.append(((*index, best.value), any_of(condition for condition, _ in own)))
        except UnsupportedError as error:
            offers.caveats.doubt(str(error))
        return SymbolicRelation(rows, offers.caveats)

    def _run(self, rule: core.Rule, asked: dict[int, Symbolic]) -> tuple[list[Guarded], Caveats]:
        is_final = not asked and not self._growing
        if is_final and rule in self._runs:
            return self._runs[rule]
        caveats, found = Caveats(), []
        try:
            found = BodyRun(self, caveats).derived(rule, asked)
        except UnsupportedError as error:
            caveats.doubt(str(error))
        if is_final:
            self._runs[rule] = found, caveats
        return found, caveats

    def firing(self, rule: core.Rule) -> tuple[Truth, Caveats]:
        """Return when the body of one of `graph.rules` holds."""
        if rule not in self._runs:
            self.work_out(atom.predicate for atom, _ in core.atoms_of(rule.body))
        found, caveats = self._run(rule, {})
        return any_of(condition for _, condition in found), caveats

    def _is_impossible(self, condition: Truth, tries_hard: bool = False) -> bool:
        if isinstance(condition, bool):
            return not condition
        goal = all_of((condition, self.assumed, *self.unknowns.constraints))
        return is_plainly_impossible(goal, self.budget, tries_hard)

    def _merged(self, relation: SymbolicRelation) -> SymbolicRelation:
        """Make one row of the numbers that an index may have, if it never has two.

        Otherwise the rows would multiply with each step of a calculation.
        """
        if len(relation.rows) < 2 or not next(iter(relation.rows)):
            return relation
        grouped = relation.by_index()
        merging = {index: cases for index, cases in grouped.items() if _is_worth_merging(cases)}
        if not merging or not self._is_impossible(any_of(map(two_differ, merging.values()))):
            return relation
        rows = [each for each in relation.rows.items() if each[0][:-1] not in merging]
        for index, cases in merging.items():
            rows.append(((*index, one_of(cases)), any_of(condition for condition, _ in cases)))
        return SymbolicRelation(rows, relation.caveats)

    def _as_earlier(
        self, predicate: core.Predicate, relation: SymbolicRelation
    ) -> SymbolicRelation:
        earlier = self.earlier
        if (
            not earlier
            or predicate not in earlier.graph.stratum
            or earlier.modes.is_open(predicate)
        ):
            return relation
        before = earlier.relation(predicate)
        if not self._is_impossible(relation.differs_from(before), tries_hard=True):
            return relation
        return SymbolicRelation(before.rows.items(), relation.caveats)

    def _least(self, group: Group) -> Relations:
        """Rules that compute new values are applied until no input gains a row.

        Where some input still may, that is a doubt.
        """
        found = self._growing = {predicate: SymbolicRelation() for predicate in group}
        keeps_rows = self._improving.keys().isdisjoint(group)
        if keeps_rows and not any(map(_computes, self.graph.rules_of(self._whole_group(group[0])))):
            return self._by_row(found, may_grow=True)
        for rounds in range(1, _MOST_ROUNDS + 1):
            before = dict(found)
            for predicate in group:
                self._calls.clear()
                found[predicate] = self._derived(predicate, {})
            grew = any_of(found[each].exceeds(before[each]) for each in group)
            if self._is_impossible(grew, tries_hard=True):
                return _including_doubts(found)
            has_new_rows = any(found[p].rows.keys() - before[p].rows.keys() for p in group)
            if keeps_rows and not has_new_rows and (solved := self._by_row(found, may_grow=False)):
                return solved
            self._growing = found
            rows = [row for relation in found.values() for row in relation.rows]
            if all(map(_is_bounded, rows)):
                if len(rows) > _MOST_ROWS:
                    break
            elif len(rows) > _MOST_OPEN_ROWS or rounds >= _MOST_OPEN_ROUNDS:
                break
        return _doubted(found, _ENDLESS, grew)

    def _by_row(self, start: Relations, may_grow: bool) -> Relations:
        """Find every row that may hold, and then when each does.

        Return nothing if there are more rows than those at the start, unless they `may_grow`.
        """
        cycles, found = self.unknowns.cycles, dict(start)

        def as_placeholders(predicate: core.Predicate) -> SymbolicRelation:
            rows = found[predicate].rows
            return SymbolicRelation((row, cycles.placeholder((predicate, row))) for row in rows)

        self._growing, is_growing = {each: as_placeholders(each) for each in found}, True
        while is_growing:
            is_growing = False
            for predicate in found:
                self._calls.clear()
                known = dict.fromkeys(self._growing[predicate].rows, False)
                found[predicate] = self._derived(predicate, {})
                found[predicate].rows = known | found[predicate].rows
                if len(found[predicate].rows) > len(known):
                    self._growing[predicate], is_growing = as_placeholders(predicate), True
            if is_growing and not may_grow:
                return {}
            if sum(len(relation.rows) for relation in found.values()) > _MOST_ROWS:
                raise UndecidedError(f"a recursion has over {_MOST_ROWS:,} rows")
        holds = cycles.least(
            {
                cycles.placeholder((predicate, row)): condition
                for predicate, relation in found.items()
                for row, condition in relation.rows.items()
            }
        )
        caveats = Caveats()
        for relation in found.values():
            for construct, own in relation.caveats.doubts.items():
                caveats.doubt(construct, filled_in(any_of(own), holds))
            caveats.error(filled_in(any_of(relation.caveats.errors), holds))
        return {
            predicate: SymbolicRelation(
                ((row, holds[cycles.placeholder((predicate, row))]) for row in own.rows), caveats
            )
            for predicate, own in found.items()
        }

    def _whole_group(self, predicate: core.Predicate) -> Group:
        return self.graph.groups[self.graph.stratum[predicate]]

    def _stable(self, group: Group, closed: Group) -> Relations:
        """Let the negations and aggregates see the last result, until that no longer changes.

        The engine allows such rules only where no atom depends on itself, and there this is its
        answer.
        """
        found = {predicate: SymbolicRelation() for predicate in closed}
        if len(closed) < len(group):
            return _doubted(found, "a negation or an aggregate in a recursion over calls", True)
        for _ in range(_MOST_OPEN_ROUNDS):
            self._denied = found
            found = {each: self._merged(own) for each, own in self._least(closed).items()}
            changed = any_of(found[each].differs_from(self._denied[each]) for each in closed)
            if self._is_impossible(changed, tries_hard=True):
                return found
            if sum(len(relation.rows) for relation in found.values()) > _MOST_OPEN_ROWS:
                break
        return _doubted(found, "an atom that may depend on its own absence", changed)

    # What a `BodyRun` asks of its surroundings.

    def is_open(self, predicate: core.Predicate) -> bool:
        return self.modes.is_open(predicate)

    def is_callable(self, body: core.Body, position: int, bound: set[str]) -> bool:
        return self.modes.is_callable(body, position, bound)

    def rows(
        self, predicate: core.Predicate, given: dict[int, Symbolic], is_nested: bool
    ) -> SymbolicRelation:
        if predicate in self._growing:
            return (self._denied if is_nested else self._growing)[predicate]
        if predicate in self._done:
            return self._done[predicate]
        if predicate == core.SIZE:
            return self.unknowns.lengths(self.program, given[0])
        if predicate in self._built_ins:
            return self.unknowns.keys(self.program, given[0])
        call = predicate, tuple(given.items())
        if call not in self._calls and self._depth < _DEEPEST_CALL:
            self._calls[call], self._depth = None, self._depth + 1
            try:
                self._calls[call] = self._derived(predicate, given)
            finally:
                self._depth -= 1
                if self._calls[call] is None:
                    del self._calls[call]
        if (found := self._calls.get(call)) is None:
            raise UnsupportedError(_ENDLESS)
        return found

    @cached_property
    def _clauses(self) -> dict[core.AnnotatedDisjunction, object]:
        """Name each probabilistic clause so that another version's has the same name."""
        seen, names = Counter[tuple[str, ...]](), dict[core.AnnotatedDisjunction, object]()
        for disjunction in self.program.disjunctions:
            seen[disjunction.labels] += 1
            names[disjunction] = disjunction.labels, seen[disjunction.labels], disjunction.learnable
        return names

    def chooses(self, outcome: core.Outcome, binding: SymbolicRow, weights: SymbolicRow) -> Truth:
        disjunction = outcome.disjunction
        computed = dict(zip(disjunction.computed_weights, weights, strict=True))
        every = tuple(computed.get(head, own) for head, own in enumerate(disjunction.weights))
        choice = self.unknowns.outcome(self._clauses[disjunction], binding, every)
        return identical(choice, outcome.outcome)

    def loosened(self, aggregate: core.Aggregate, shared: SymbolicRow) -> Computed | None:
        if not self.loosens or aggregate.function in ("min", "max"):
            return None
        used = (atom for branch in aggregate.branches for atom, _ in core.atoms_of(branch))
        if self.on_unknown_rows.isdisjoint(atom.predicate for atom in used):
            return None
        return Computed(
            Unknown(Sort.WHOLE, 0) if aggregate.function == "count" else Unknown(Sort.REAL)
        )


def _rewritten(
    program: core.Program, extra_rules: tuple[core.Rule, ...], goals: list[core.Predicate]
) -> Rewriting:
    """Return all the rules as the engine has them before demand. No input has logits."""
    heads = dict.fromkeys(rule.head.predicate for rule in (*program.rules, *extra_rules))
    rewriting = Rewriting(program, [*heads, *goals], extra_rules, (), (), False, True)
    rewriting.run(keep_best_values)
    rewriting.goals = goals
    solve_sums(rewriting)
    return rewriting


def _computes(rule: core.Rule) -> bool:
    """Whether a rule may put a value in its head that no row had before."""
    binding = (
        x for x in rule.body if not isinstance(x, core.Comparison) or x.operator in ("is", "=")
    )
    shown = [*rule.head.args, *(each for x in binding for each in core.expressions_of(x))]
    makes_values = any(isinstance(x, core.Aggregate | core.Member) for x in rule.body)
    return makes_values or any(core.calls_in(shown))


def _scales(rule: core.Rule) -> bool:
    """Whether it multiplies or divides two variables. The engine takes a factor to be positive."""
    calls = core.calls_in([*rule.head.args, *core.expressions_in(rule.body)])
    products = (call for call in calls if call.function in ("*", "/", "//"))
    return any(all(core.variables([arg]) for arg in call.args) for call in products)


def _is_worth_merging(cases: list[tuple[Truth, Symbolic]]) -> bool:
    if len(cases) < 2 or any(kind(value) != "number" for _, value in cases):
        return False
    if all(is_known(value) for _, value in cases):
        return _FEW_VALUES < len(cases) <= _MANY_VALUES
    return True


def _is_bounded(row: SymbolicRow) -> bool:
    """Whether a row holds no value that was computed from unknowns."""
    return all(is_known(value) or isinstance(value, Unknown | Either) for value in row)


def _including_doubts(
    found: Relations,
) -> Relations:
    """Give each predicate of a recursion the caveats of them all."""
    caveats = Caveats()
    for relation in found.values():
        caveats.include(relation.caveats)
    return {
        each: SymbolicRelation(relation.rows.items(), caveats) for each, relation in found.items()
    }


def _doubted(found: Relations, construct: str, condition: Truth) -> Relations:
    found = _including_doubts(found)
    next(iter(found.values())).caveats.doubt(construct, condition)
    return found
