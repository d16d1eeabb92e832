"""The warning for rules whose body no world satisfies."""

import math
from collections.abc import Callable, Iterator

from .._analysis.dependencies import dependencies
from .._analysis.modes import open_predicates
from .._core.program import SIZE, Atom, Predicate, Role, Rule, atoms_of
from .._diagnostics import Diagnostic, diagnose
from .._ground.program import GroundBody, GroundProgram
from .._lower.bodies import ALWAYS_FALSE
from .._queries.results import log_weights_of
from .._source import Span
from .registry import Subject, reports
from .trials import trials_of


@reports("never-fires")
def rules_that_never_fire(subject: Subject) -> Iterator[Diagnostic]:
    """No input and no choice satisfies a rule's body, at any size tried.

    ```rules
    neural digit(0..1) -> 0..9.
    large :- digit(0, A), digit(1, B), A + B > 18.
    ```

    Correct the condition, or remove the rule. If it needs a longer input, check with `--size`.
    Rules that wait for `facts`, or for relations that another file will state, are not reported.
    """
    program, trials = subject.program, trials_of(subject)
    if not trials.complete or not all(each.code for each in program.functions.values()):
        return
    on_demand = open_predicates(program)
    constraints = {item.broken for item in program.evidence if item.span.text.startswith("never")}
    clauses: dict[Span, list[Rule]] = {}
    for rule in program.rules:
        is_written = rule.head.predicate.role in (Role.PLAIN, Role.STATED) and not rule.silent
        if (
            rule.body
            and rule.head.predicate not in on_demand
            and subject.is_own(rule.span)
            and (is_written or rule.head.predicate in constraints)
        ):
            clauses.setdefault(rule.span, []).append(rule)
    waiting, instantiated = set(clauses), set[Span]()
    for trial in trials.done:
        made = {rule.span for rule, n in trial.ground.instances.items() if n and not rule.silent}
        instantiated |= made
        waiting -= _satisfiable(subject, trial.ground, waiting & made)
    if not waiting:
        return
    filled = {p for trial in trials.done for p, table in trial.ground.tables.items() if table}
    filled |= {predicate for predicate, facts in program.stored.items() if facts.count}
    excused = _excuses(subject, filled)
    for span in waiting:
        rules = clauses[span]
        if any(ALWAYS_FALSE in rule.body or excused(rule) for rule in rules):
            continue
        atoms = _positive(rules[0])
        empty = [a for a in atoms if a.predicate not in filled and a.predicate.role is Role.PLAIN]
        cause = "no values meet all its conditions"
        if span in instantiated:
            cause = "its conditions contradict each other in every world"
        elif empty:
            cause = f"`{empty[0].predicate}` has no rule to start from"
        message = f"this never fires{trials.label}: {cause}; correct it, or remove it"
        yield diagnose("never-fires", span, message)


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
    program, graph = subject.program, dependencies(subject.program)
    open_ended = set(program.facts.values())
    for declared in (each for each in program.inputs.values() if each.awaits_data):
        # The trials give such an input no atom, no key and no size.
        open_ended |= {declared.predicate, declared.key_predicate}
        if declared.is_number and declared.axes:
            open_ended.add(SIZE)
    group_of, without_start = graph.stratum, set[Predicate]()
    unstated = {each for each in group_of if each.role is Role.STATED and each not in filled}
    open_ended = graph.depending_on(open_ended | unstated)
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
