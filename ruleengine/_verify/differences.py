"""Compares two versions of a program, on today's tables and on all inputs."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from .._core.sizes import Sizes, checked_sizes, sized_inputs
from .._diagnostics import Error, RulesError, printable, require_count
from .._knowledge import KnowledgeBase, load
from .._limits import Limits, or_default
from .._source import Span
from .examples import replayed, spelt, stated_input, test_block, without_test_places
from .interfaces import changed_meanings, left_aside
from .search import (
    DEFAULT_ROWS,
    UNCONFIRMED,
    BoundedInputs,
    Search,
    Sought,
    Verdict,
    seconds_for,
    why_vacuous,
)
from .symbolic.budget import Budget, UndecidedError
from .symbolic.formulas import Truth, all_of, any_of, both, differ, negated
from .symbolic.prover import Assignment
from .symbolic.relations import Caveats
from .symbolic.unknowns import Bound
from .topics import Topic, compared

_MOST_SHOWN = 20
_TOLERANCE = 1e-9
_RULED_OUT = "the evidence rules the input out"
_ERROR = "the rules stop with an error"
_OTHER_CHOICES = (
    "the answers may rest on other probabilistic choices, though each kept its probability on the "
    "inputs that were tried"
)


@dataclass(frozen=True)
class Change:
    """An answer that two versions give differently.

    Attributes:
        atom: Such as `"fare(child)"`. If a version gives no answers at all, this says why.
        old: Its probability in the old version, which is 0 or 1 unless it is left to chance.
        new: Its probability in the new one.
    """

    __module__ = "ruleengine"

    atom: str
    old: float
    new: float
    _span: Span = field(repr=False, compare=False)

    def __str__(self) -> str:
        if {self.old, self.new} == {0, 1}:
            return f"{'+' if self.new else '-'} {self.atom}"
        return f"  {self.atom}: {self.old:.7g} -> {self.new:.7g}"


@dataclass(frozen=True)
class Difference:
    """How two versions of some rules compare. `str()` gives what `ruleengine diff` prints.

    Attributes:
        verdict: `"same"` if they agree on every input within the bound.
        changes: The answers that change on today's tables.
        example: A `test` block with an input on which they differ, which expects the old answers.
        example_changes: The answers that change on that input.
        bound: How far the verdict `"same"` reaches, such as `"up to 3 rows"`, if it has a bound.
        reason: Why the verdict is undecided, or which declarations make the versions differ.
    """

    __module__ = "ruleengine"

    verdict: Literal["same", "different", "undecided"]
    changes: list[Change]
    example: str
    example_changes: list[Change]
    bound: str
    reason: str

    def __str__(self) -> str:
        parts = []
        if count := len(self.changes):
            many = "1 answer changes" if count == 1 else f"{count:,} answers change"
            parts.append(f"On today's tables, {many}:\n{_listed(self.changes)}")
        if self.example:
            parts.append(f"On the input below:\n{_listed(self.example_changes)}\n{self.example}")
        return printable("\n\n".join([*parts, self._conclusion]))

    @property
    def _conclusion(self) -> str:
        if self.verdict == "same":
            return f"The versions agree on every input{f' {self.bound}' * bool(self.bound)}."
        if self.verdict == "undecided":
            return f"No difference was found, but there may be one: {self.reason}."
        return f"The versions differ{f': {self.reason}' * bool(self.reason)}."


def _listed(changes: list[Change]) -> str:
    lines = [f"  {change}" for change in changes[:_MOST_SHOWN]]
    if len(changes) > _MOST_SHOWN:
        lines.append(f"  and {len(changes) - _MOST_SHOWN:,} more, which `--format json` lists")
    return "\n".join(lines)


def diff(
    old: str | os.PathLike[str] | KnowledgeBase,
    new: str | os.PathLike[str] | KnowledgeBase,
    *atoms: str,
    rows: int = DEFAULT_ROWS,
    sizes: Sizes | None = None,
    facts: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    limits: Limits | None = None,
) -> Difference:
    """Compare two versions of some rules, on today's tables and then on all inputs.

    Args:
        atoms: What to compare, such as `"fare(X)"`. With none, it is the output, the queries and
            each `derived` predicate that both versions define.
        rows: The most rows that a table has in the search.
        sizes: As for `check`.
        facts: As for `load`, for a version that is given by its path. So is `functions`.
    """
    require_count("rows", rows)
    programs = []
    for version in (old, new):
        kb = version
        if not isinstance(kb, KnowledgeBase):
            kb = load(kb, facts=facts, functions=functions)
        if kb._problog:
            raise Error(f"{kb._problog.source.name}: `diff` applies to .rules files")
        programs.append(kb._program)
    owner = programs[0] if set(sizes or ()) <= set(sized_inputs(programs[0])) else programs[1]
    bound = Bound(rows, checked_sizes(owner, sizes or {}))
    topics, versions, left_out = compared(programs[0], programs[1], atoms)
    search = Search(versions, bound, or_default(limits))
    changes, today = _on_todays_tables(search, topics)
    always = _on_all_inputs(search, topics)
    shown, reason = always.shown or today.shown, always.reason or today.reason
    if left_out and not reason:
        reason = f"`{left_out[0]}` leaves a variable to its callers, so compare those"
    declared = list(changed_meanings(programs[0], programs[1], bool(atoms)))
    verdict: Literal["same", "different", "undecided"] = "undecided" if reason else "same"
    if changes or shown or declared:
        verdict = "different"
    example, example_changes = shown or ("", [])
    aside = left_aside(programs[0], programs[1], bool(atoms))
    limitations = ", ".join([*aside, *search.scope().limitations])
    reason = "; ".join(declared) if verdict == "different" else reason
    return Difference(verdict, changes, example, example_changes, limitations, reason)


class _DifferingInput(NamedTuple):
    test: str
    changes: list[Change]


def _on_todays_tables(
    search: Search, topics: list[Topic]
) -> tuple[list[Change], Verdict[_DifferingInput]]:
    """Topics that need no other input are run by the engine. The solver tries the rest."""
    scope = search.scope(keeps_tables=search.has_tables)
    on_inputs = [own.on_inputs for own in scope.evaluators]
    waiting = [topic for topic in topics if any(topic.predicate in own for own in on_inputs)]
    programs = [version.program for version in search.versions]
    if any(e.broken in own for p, own in zip(programs, on_inputs, strict=True) for e in p.evidence):
        waiting = topics
    changes: list[Change] = []
    try:
        if ready := [topic for topic in topics if topic not in waiting]:
            changes = _changes(scope, ready, [[], []], search.limits, assumes=False)
    except RulesError as error:
        return [], Verdict(reason=f"on today's tables, {error.diagnostics[0].message}")
    except UndecidedError as error:
        return [], Verdict(reason=str(error))
    if not waiting or not search.has_tables:
        return changes, Verdict()
    budget = Budget(seconds_for(search.limits))
    sought, confirmed = partial(_differing, waiting), partial(_confirmed, waiting)
    return changes, search.find(iter([scope]), sought, confirmed, budget)


def _on_all_inputs(search: Search, topics: list[Topic]) -> Verdict[_DifferingInput]:
    budget, confirmed = Budget(seconds_for(search.limits)), partial(_confirmed, topics)
    verdict = search.find(search.growing(), partial(_differing, topics), confirmed, budget)
    has_choices = any(version.program.disjunctions for version in search.versions)
    if has_choices and verdict.reason.startswith(UNCONFIRMED):
        return Verdict(reason=_OTHER_CHOICES)
    if verdict.shown or verdict.reason:
        return verdict
    # Whether the engine meets an error depends on what it is asked, so these are only candidates.
    failing = search.find(search.growing(), partial(_failing, topics), confirmed, budget)
    with suppress(UndecidedError):
        if reason := why_vacuous(search.scope(), budget):
            return Verdict(reason=reason)
    return Verdict(failing.shown)


def _differing(topics: list[Topic], scope: BoundedInputs) -> Sought:
    caveats, kept = Caveats(), list[Truth]()
    for evaluator in scope.evaluators:
        breaches = [evaluator.relation(each.broken) for each in evaluator.program.evidence]
        kept.append(all_of(negated(breach.has_a_row) for breach in breaches))
        for relation in [*breaches, *(evaluator.relation(topic.predicate) for topic in topics)]:
            caveats.include(relation.caveats)
    old, new = scope.evaluators
    changed = any_of(
        old.relation(t.predicate).differs_from(new.relation(t.predicate)) for t in topics
    )
    return Sought(any_of((differ(*kept), both(kept[0], changed))), caveats)


def _failing(topics: list[Topic], scope: BoundedInputs) -> Sought:
    """Look for an input on which just one version stops with an error."""
    old, new = (
        any_of(error for topic in topics for error in own.relation(topic.predicate).caveats.errors)
        for own in scope.evaluators
    )
    return Sought(differ(old, new), Caveats())


def _confirmed(
    topics: list[Topic], scope: BoundedInputs, assignment: Assignment, is_exact: bool
) -> _DifferingInput | None:
    lines = [stated_input(own.program, scope.unknowns, assignment) for own in scope.evaluators]
    changes = _changes(scope, topics, lines, scope.replay_limits, assumes=True)
    if not changes:
        return None
    stated = lines[1] + [_expectation(each) for each in changes[:_MOST_SHOWN] if _is_atom(each)]
    if not any(map(_is_atom, changes)):  # the test must still ask for what one version refuses
        atoms = (spelt(topic.name, [None] * topic.predicate.arity) for topic in topics)
        stated += [f"expect ({atom} ; true)." for atom in atoms]
    return _DifferingInput(test_block("as before", stated), changes)


def _is_atom(change: Change) -> bool:
    return not change.atom.startswith((_ERROR, _RULED_OUT))


def _expectation(change: Change) -> str:
    if change.old in (0, 1):
        return f"expect {change.atom}." if change.old else f"expect \\+ {change.atom}."
    return f"expect {change.atom} = {change.old:.10g}."


def _changes(
    scope: BoundedInputs,
    topics: list[Topic],
    lines: Sequence[list[str]],
    limits: Limits,
    assumes: bool,
) -> list[Change]:
    """Run both versions. Raises `RulesError` if that shows nothing about them."""
    answers: list[dict[tuple[str, Span], float]] = []
    errors = []
    for evaluator, own in zip(scope.evaluators, lines, strict=True):
        program, goals = evaluator.program, [topic.predicate for topic in topics]
        assumptions = scope.assumptions(evaluator) if assumes else []
        try:
            run = replayed(program, own, evaluator.extra_rules, goals, assumptions, limits)
        except RulesError as error:
            [problem, *_] = error.diagnostics
            errors.append(error)
            if problem.code in ("too-large", "failed-function") or len(errors) == 2:
                raise
            cause = without_test_places(problem.message)
            answers.append({(f"{_ERROR}: {cause}", problem._span): 1.0})
            continue
        conditioned = run._replace(kept=run.ground.evidence)
        if conditioned.is_ruled_out:
            answers.append({(_RULED_OUT, topics[0].span): 1.0})
        elif run.is_ruled_out:
            return []
        else:
            rows = ((t, each) for t in topics for each in conditioned.rows(t.predicate).items())
            answers.append({(spelt(t.name, row), t.span): chance for t, (row, chance) in rows})
    old, new = answers
    changes = [
        Change(key[0], old.get(key, 0.0), new.get(key, 0.0), key[1])
        for key in {**old, **new}
        if not math.isclose(old.get(key, 0.0), new.get(key, 0.0), rel_tol=_TOLERANCE)
    ]
    return sorted(changes, key=lambda change: (_is_atom(change), change._span.start, change.new))
