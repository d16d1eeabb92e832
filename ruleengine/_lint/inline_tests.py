"""Runs the `test` blocks of a file."""

import math
from collections.abc import Iterator
from dataclasses import replace

from .._core.program import Atom, Predicate, Program, Test
from .._diagnostics import CUT_SHORT, Diagnostic, RulesError, diagnose
from .._ground.grounder import ground
from .._ground.question import Question
from .._limits import Limits
from .._queries.results import results
from .._queries.stated import question_of
from .._values import show_atom
from .registry import Subject, reports


@reports("failed-test")
def failed_tests(subject: Subject) -> Iterator[Diagnostic]:
    """An `expect` in a `test` block does not hold.

    A test's facts are added to the rules. If it states rows of a table it sees only those, and
    after `no orders.` it sees none. A `_` in a row is an empty cell. Input atoms that it does not
    state are false. An input's size is its largest index plus one, or what a `size` fact gives. Its
    keys are those of its atoms, and any that a `key` fact adds. `expect a = 0.25` allows a
    difference of 1e-6.

    ```rules
    neural digit(0..1) -> 0..9.
    sum(A + B) :- digit(0, A), digit(1, B).
    test "adds" {
        digit(0, 3). digit(1, 4).
        expect sum(8).
    }
    ```
    """
    for test in subject.program.tests:
        try:
            yield from _run(subject.program, test, subject.full_limits)
        except RulesError as error:
            [problem] = error.diagnostics
            if problem.code == "impossible-evidence":
                message = f'the facts of test "{test.name}" are ruled out: {problem.message}'
                problem = diagnose(
                    "failed-test", test.span, message, [(problem._span, "ruled out here")]
                )
            yield problem
            if problem.code == "too-large":
                return


def _run(program: Program, test: Test, limits: Limits) -> Iterator[Diagnostic]:
    question = question_of(program, test)
    if missing := [n for n in question.goals.plan().functions if not program.functions[n].code]:
        message = f'test "{test.name}" was not run, since it calls `{missing[0]}`; add --functions'
        yield diagnose(CUT_SHORT, test.span, message)
        return
    grounded = ground(question, limits)
    logs = {r.atom: r.log_probability for r in results(question, grounded, limits)}
    for expectation in test.expectations:
        log = logs.get(show_atom(expectation.holds.name, ()), -math.inf)
        wanted, found = expectation.probability, math.exp(log)
        if log == -math.inf if wanted == 0 else abs(found - wanted) <= expectation.tolerance:
            continue
        outcome = f"the probability is {found:.7g}, not {float(wanted):.7g}"
        if wanted in (0, 1) and found in (0, 1):
            outcome = "it is derived" if found else "it is not derived"
        rules = [rule for rule in test.rules if rule.head.predicate == expectation.holds]
        atoms = [literal for rule in rules for literal in rule.body if isinstance(literal, Atom)]
        if wanted and not found and len(atoms) == 1 and atoms[0].args:
            outcome += _instead(question, atoms[0].predicate)
        message = f'test "{test.name}" fails at {expectation.span.quote}: {outcome}'
        yield diagnose("failed-test", expectation.span, message)


def _instead(question: Question, predicate: Predicate) -> str:
    """Say what the predicate does hold of, if it can be grounded whole in a moment."""
    goals = replace(question.goals, queries=(), extra_predicates=(predicate,))
    try:
        grounded = ground(question._replace(goals=goals), Limits(seconds=1))
    except RulesError:
        return ""
    rows = list(grounded.tables.get(predicate, ()))
    listed = ", ".join(show_atom(predicate.name, row) for row in rows[:5]) + ", ..." * (
        len(rows) > 5
    )
    return f"; the rules give {listed or f'no `{predicate}` at all'}"
