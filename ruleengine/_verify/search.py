"""Looks through all inputs, the smallest first, for one on which something goes wrong."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from .._core import program as core
from .._core.sizes import describe
from .._diagnostics import RulesError
from .._limits import Limits
from .symbolic.budget import Budget, UndecidedError
from .symbolic.evaluator import Evaluator
from .symbolic.formulas import Truth, all_of, any_of, both, negated
from .symbolic.prover import Assignment, can_hold, satisfying
from .symbolic.relations import Caveats
from .symbolic.unknowns import Bound, Unknowns

DEFAULT_ROWS = 3
DEFAULT_SECONDS = 10.0
UNCONFIRMED = "the engine did not confirm the input that the solver found"
_MOST_ATOMS = 100_000
Shown = TypeVar("Shown")
# Runs the engine on an input and, if it is one of those sought, describes it. The flag says that
# the formulas hold there, so that an error of the engine is itself the finding.
Confirm = Callable[["BoundedInputs", Assignment, bool], Shown | None]


def seconds_for(limits: Limits) -> float:
    """Return the time that one question may take. The usual limit on grounding is too long."""
    return DEFAULT_SECONDS if limits.seconds == Limits().seconds else limits.seconds


class Sought(NamedTuple):
    """When an input is one of those that are looked for."""

    condition: Truth
    caveats: Caveats


class BoundedInputs:
    """All inputs up to a bound that meet the assumptions, for a program or two versions of it."""

    def __init__(self, versions: Sequence["Version"], bound: Bound, limits: Limits) -> None:
        programs = [each.program for each in versions]
        rules = [rule for each in versions for rule in each.all_rules]
        self.bound, self.unknowns = bound, Unknowns(programs, rules, bound)
        self.evaluators = [
            Evaluator(each.program, self.unknowns, each.all_rules, each.all_goals, limits)
            for each in versions
        ]
        for earlier, later in pairwise(self.evaluators):
            later.earlier = earlier
        self.is_assumed = False

    @property
    def evaluator(self) -> Evaluator:
        return self.evaluators[-1]

    def assumptions(self, evaluator: Evaluator) -> list[core.Claim]:
        """Today's tables are taken as they are, whatever is assumed of them."""
        assumed = (c for c in evaluator.program.claims if c.kind is core.ClaimKind.ASSUME)
        return [
            c for c in assumed if c.violated in evaluator.varying or not self.bound.keeps_tables
        ]

    def begin(self, budget: Budget) -> None:
        for evaluator in self.evaluators:
            evaluator.budget = budget
        if self.is_assumed:
            return
        kept = []
        for evaluator in self.evaluators:
            breaches = [claim.violated for claim in self.assumptions(evaluator)]
            # Two versions that rule out different worlds differ.
            breaches += [e.broken for e in evaluator.program.evidence if len(self.evaluators) == 1]
            for relation in map(evaluator.relation, breaches):
                kept.append(any_of((negated(relation.has_a_row), relation.caveats.is_doubtful)))
        for evaluator in self.evaluators:
            evaluator.assumed = all_of(kept)
        self.is_assumed = True

    @property
    def replay_limits(self) -> Limits:
        """A few rows that need many atoms are a recursion without end."""
        limits = self.evaluator.limits
        if self.bound.keeps_tables:
            return limits
        return replace(limits, atoms=min(limits.atoms, _MOST_ATOMS), seconds=seconds_for(limits))

    @property
    def is_valid(self) -> Truth:
        return all_of((self.evaluator.assumed, *self.unknowns.constraints))

    @property
    def label(self) -> str:
        """Return such as " at sizes up to hop=5", or nothing if nothing is bounded."""
        return "".join(f"{',' * bool(place)} {each}" for place, each in enumerate(self.limitations))

    @property
    def limitations(self) -> list[str]:
        """What is bounded about the inputs that were read, as in "3 rows"."""
        unknowns, found = self.unknowns, []
        if unknowns.presence:
            found.append(f"up to {self.bound.rows:,} row{'s' * (self.bound.rows != 1)}")
        program = self.evaluator.program
        shapes = {name: shape for name, shape in unknowns.largest.items() if name in program.inputs}
        if sizes := describe(program, shapes).strip():
            is_asked = all(
                name in self.bound.sizes or None not in program.inputs[name].axes for name in shapes
            )
            found.append(sizes if is_asked else sizes.replace("at ", "at sizes up to ", 1))
        if unknowns.has_whole_days:
            found.append("on dates without a time")
        reasoned = (name for name, each in program.inputs.items() if each.kind == "reasoned")
        return found + [f"without logits for {name}" for name in reasoned]


@dataclass(frozen=True)
class Version:
    """A program, with the rules and the predicates that a search adds to its claims."""

    program: core.Program
    rules: tuple[core.Rule, ...] = ()
    goals: tuple[core.Predicate, ...] = ()

    @cached_property
    def all_rules(self) -> list[core.Rule]:
        return [*self.rules, *(rule for claim in self.program.claims for rule in claim.rules)]

    @cached_property
    def all_goals(self) -> list[core.Predicate]:
        program = self.program
        goals = [*self.goals, *(claim.violated for claim in program.claims)]
        goals += [each.broken for each in program.evidence]
        goals += [query.rows for query in program.queries]
        return goals + [output.predicate for output in program.outputs]


@dataclass(frozen=True)
class Verdict(Generic[Shown]):
    """With neither `shown` nor a `reason` for being undecided, there is no such input."""

    shown: Shown | None = None
    reason: str = ""


class Search:
    """Keeps the formulas of a program, so that all questions about it share them."""

    def __init__(self, versions: Sequence[Version], bound: Bound, limits: Limits) -> None:
        self.versions, self.bound, self.limits = versions, bound, limits
        self._scopes: dict[tuple[int, bool], BoundedInputs] = {}
        self._loose: dict[int, BoundedInputs] = {}
        programs = [version.program for version in versions]
        self.has_tables = any(program.tables for program in programs)
        self.has_rows = any(
            program.headings or any(each.key_types for each in program.inputs.values())
            for program in programs
        )

    def scope(self, rows: int | None = None, keeps_tables: bool = False) -> BoundedInputs:
        key = rows or self.bound.rows, keeps_tables
        if key not in self._scopes:
            bound = replace(self.bound, rows=key[0], keeps_tables=keeps_tables)
            self._scopes[key] = BoundedInputs(self.versions, bound, self.limits)
        return self._scopes[key]

    @property
    def loose(self) -> BoundedInputs:
        return self.loose_at(self.bound.rows)

    def loose_at(self, rows: int) -> BoundedInputs:
        """Every input, whatever is assumed, and any totals that more rows could give."""
        program = self.versions[0].program
        if rows not in self._loose:
            is_plain = not any(_has_aggregate(rule.body) for rule in program.rules)
            if is_plain and not program.evidence and not program.claims:
                self._loose[rows] = self.scope(rows)
            else:
                bound = replace(self.bound, rows=rows)
                scope = self._loose[rows] = BoundedInputs(self.versions, bound, self.limits)
                scope.is_assumed = scope.evaluator.loosens = True
        return self._loose[rows]

    def growing(self) -> Iterator[BoundedInputs]:
        """Few rows are quick to try, and most faults show there."""
        for rows in range(1, min(self.bound.rows, DEFAULT_ROWS + 1) if self.has_rows else 0):
            yield self.scope(rows)
        yield self.scope()

    def find(
        self,
        scopes: Iterator[BoundedInputs],
        sought: Callable[[BoundedInputs], Sought],
        confirmed: Confirm[Shown],
        budget: Budget,
    ) -> Verdict[Shown]:
        reason, cleared = "", 0
        try:
            for scope in scopes:
                scope.begin(budget)
                shown, reason = _find_in(scope, sought(scope), confirmed, budget)
                if shown is not None:
                    return Verdict(shown)
                cleared = cleared if reason else scope.bound.rows
        except UndecidedError as error:
            reason = str(error)
        if reason and cleared:
            reason += f"; nothing goes wrong up to {cleared} row{'s' * (cleared != 1)}"
        return Verdict(reason=reason)


def _has_aggregate(body: core.Body) -> bool:
    return any(
        isinstance(literal, core.Aggregate)
        or (isinstance(literal, core.Negation) and any(map(_has_aggregate, literal.branches)))
        for literal in body
    )


def _find_in(
    scope: BoundedInputs,
    sought: Sought,
    confirmed: Confirm[Shown],
    budget: Budget,
) -> tuple[Shown | None, str]:
    """Return what was found, or else any reason why there may still be such an input."""
    caveats, reason = sought.caveats, ""
    is_exact = both(sought.condition, negated(caveats.is_doubtful))
    usual = [sought.condition, negated(any_of(caveats.errors))]
    smallest = [*usual, *scope.unknowns.wishes]
    # Two choices that differ may have the same probability, until there are more rows.
    largest = [*usual, *(row for rows in scope.unknowns.presence.values() for row in rows)]
    attempts = [("", is_exact, smallest), ("", is_exact, [*largest, *smallest])]
    attempts += [(construct, any_of(own), smallest) for construct, own in caveats.doubts.items()]
    impossible: set[Truth] = {False}
    for construct, condition, wishes in attempts:
        if condition in impossible:
            continue
        assignment = satisfying(both(condition, scope.is_valid), wishes, budget)
        if assignment is None:
            impossible.add(condition)
            continue
        try:
            if (shown := confirmed(scope, assignment, not construct)) is not None:
                return shown, ""
        except RulesError as error:
            cause = error.diagnostics[0].message
            reason = f"the engine could not run the solver's input: {cause}"
        if construct:
            return None, f"the solver cannot follow {construct}"
        reason = reason or UNCONFIRMED
    return None, reason


def why_vacuous(scope: BoundedInputs, budget: Budget) -> str:
    """Say so if the assumptions rule out every input or every row, which proves any claim."""
    scope.begin(budget)
    if scope.evaluator.assumed is True:
        return ""
    if not can_hold(scope.is_valid, budget):
        advice = "; if that takes more rows, raise --rows" * bool(scope.unknowns.presence)
        return f"no input within the bound meets all that is assumed{advice}"
    for name, rows in scope.unknowns.presence.items():
        if not can_hold(both(scope.is_valid, rows[0]), budget):
            return f"no row of `{name}` meets all that is assumed"
    return ""
