"""The warning for rules whose body no world satisfies."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

from .._analysis.dependencies import dependencies
from .._analysis.modes import open_predicates
from .._core.program import Atom, Predicate, Role, Rule, atoms_of
from .._diagnostics import Diagnostic, RulesError, diagnose
from .._ground.program import GroundBody, GroundProgram
from .._lower.bodies import ALWAYS_FALSE
from .._queries.results import log_weights_of
from .._source import Span
from .._verify.coverage import fired_by, is_written, ran
from .._verify.firing import never_firing
from .._verify.symbolic.budget import UndecidedError
from .registry import Subject, reports
from .trials import trials_of


@reports("never-fires")
def rules_that_never_fire(subject: Subject) -> Iterator[Diagnostic]:
    """No input and no choice satisfies a rule's body, at any size and with any rows tried.

    ```rules
    neural digit(0..1) -> 0..9.
    large :- digit(0, A), digit(1, B), A + B > 18.
    ```

    Correct the condition, or remove the rule. If it needs a longer input, check with `--size` or
    `--rows`. Rules that wait for relations that another file will state are not reported.
    """
    program, trials = subject.program, trials_of(subject)
    clauses, made = _clauses(subject), set[Span]()
    for trial in trials.done:
        made |= (own := ran(trial.ground))
        for span in _satisfiable(subject, trial.ground, own & clauses.keys()):
            del clauses[span]
    filled = {p for trial in trials.done for p, table in trial.ground.tables.items() if table}
    filled |= {predicate for predicate, facts in program.stored.items() if facts.count}
    open_ended = {
        span: rules
        for span, rules in clauses.items()
        if any(a.predicate in subject.beyond_trials for r in rules for a, _ in atoms_of(r.body))
        or rules[0].head.predicate in subject.lacking_code
    }
    labels = {span: trials.label for span in clauses if trials.complete and span not in open_ended}
    if idle := _idle_on_all_inputs(subject, open_ended):
        scope = subject.search.loose
        labels |= dict.fromkeys(idle, scope.label)
        filled |= set(filter(scope.evaluator.may_hold, subject.beyond_trials))
    excused = _excuses(subject, filled) if labels else bool
    for span, label in labels.items():
        rules = clauses[span]
        if any(ALWAYS_FALSE in rule.body or excused(rule) for rule in rules):
            continue
        atoms = _positive(rules[0])
        empty = [a for a in atoms if a.predicate not in filled and a.predicate.role is Role.PLAIN]
        cause = "no values meet all its conditions"
        if span in made:
            cause = "its conditions contradict each other in every world"
        elif empty:
            cause = f"`{empty[0].predicate}` has no rule to start from"
        advice = "correct it, or remove it"
        if span in idle and subject.search.has_rows:
            advice = "correct it or, if it needs more rows, add a test that fires it"
        yield diagnose("never-fires", span, f"this never fires{label}: {cause}; {advice}")


def _clauses(subject: Subject) -> dict[Span, list[Rule]]:
    """Return the file's own clauses that can be run whole, and its `never` statements."""
    program, on_demand = subject.program, open_predicates(subject.program)
    constraints = {item.broken for item in program.evidence if item.span.text.startswith("never")}
    clauses: dict[Span, list[Rule]] = {}
    for rule in program.rules:
        head = rule.head.predicate
        is_judged = (is_written(rule) or head in constraints) and head not in on_demand
        if is_judged and subject.is_own(rule.span):
            clauses.setdefault(rule.span, []).append(rule)
    return clauses


def _idle_on_all_inputs(subject: Subject, clauses: dict[Span, list[Rule]]) -> set[Span]:
    """Ask the solver about the clauses that the trials gave too few inputs."""
    asked = set()
    for span, rules in clauses.items():
        try:
            subject.require_solvable(rules[0].head.predicate)
            asked.add(span)
        except UndecidedError as error:
            subject.skipped["never-fires"] = str(error)
    if not asked:
        return set()
    program = subject.program
    idle, reason = never_firing(subject.search, asked, subject.budget())
    if reason:
        subject.skipped["never-fires"] = reason
    # A test may state more rows than the solver was given.
    for test in program.tests:
        rules = [rule for span in idle for rule in clauses[span]]
        with suppress(RulesError, UndecidedError):
            idle -= fired_by(program, test, rules, subject.full_limits) if rules else set()
    return idle


def _satisfiable(subject: Subject, ground: GroundProgram, spans: set[Span]) -> set[Span]:
    """Return the clauses with an instance that holds in some world, or whose head is certain."""
    bodies: dict[Span, list[GroundBody]] = {span: [] for span in spans}
    for atom in range(len(ground.bodies) if ground.leaves else 0):
        for body, rule in zip(ground.bodies[atom], ground.origins[atom], strict=True):
            if (
                rule
                and not rule.silent
                and rule.span in spans
                and ground.predicates[atom].name != "#"
            ):
                bodies[rule.span].append(body)
    doubted, draft = [span for span in spans if bodies[span]], ground.draft()
    # The first instance nearly always settles it, and is far cheaper than all of them.
    for most in (1, None):
        literals = [draft.define(bodies[span][:most]) for span in doubted]
        logs = log_weights_of(draft, literals, subject.limits()) if literals else []
        doubted = [span for span, log in zip(doubted, logs, strict=True) if log == -math.inf]
    return spans - set(doubted)


def _excuses(subject: Subject, filled: set[Predicate]) -> Callable[[Rule], bool]:
    """Return a test for rules that only wait for what is stated, or is wrong, elsewhere."""
    graph = dependencies(subject.program)
    group_of, without_start = graph.stratum, set[Predicate]()
    unstated = {each for each in group_of if each.role is Role.STATED and each not in filled}
    open_ended = graph.depending_on(unstated)
    for number, group in enumerate(graph.groups):
        rules = graph.rules_of(group)
        if rules and all(
            any(group_of[a.predicate] == number for a in _positive(rule)) for rule in rules
        ):
            without_start.update(group)

    def excused(rule: Rule) -> bool:
        own = group_of[rule.head.predicate]
        return any(
            atom.predicate in open_ended
            or (
                atom.predicate not in filled
                and atom.predicate.role is Role.PLAIN
                and (group_of[atom.predicate] != own or atom.predicate not in without_start)
            )
            for atom, _ in atoms_of(rule.body)
        )

    return excused


def _positive(rule: Rule) -> list[Atom]:
    return [literal for literal in rule.body if isinstance(literal, Atom)]
