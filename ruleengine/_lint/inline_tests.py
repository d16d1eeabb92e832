"""Runs the `test` blocks of a file."""

import math
from collections.abc import Iterator
from dataclasses import replace

from .._calls.queries import results
from .._core.program import Atom, Predicate, Program, Query, Role, Test
from .._diagnostics import CUT_SHORT, Diagnostic, RulesError, diagnose, mistake
from .._ground.grounder import ground
from .._ground.question import Goals, Question
from .._limits import Limits
from .._values import Row, show_atom
from .registry import Subject, reports


@reports("failed-test")
def failed_tests(subject: Subject) -> Iterator[Diagnostic]:
    """An `expect` in a `test` block does not hold.

    A test's facts are added to the rules. If it states rows of a table it sees only those, and
    after `no orders.` it sees none. A `_` in a row is an empty cell. Input atoms that it does not
    state are false. An input's size is its largest index plus one, or what a `size` fact gives. Its
    keys are those of its atoms, and any that a `key` fact adds.
    `expect a = 0.25` allows a difference of 1e-6.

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
    question = _question(program, test)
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


def _size(test: Test, name: str, axis: int, rows: set[Row]) -> int:
    least = 1 + max((int(str(row[axis])) for row in rows), default=-1)
    if (size := test.sizes.get((name, axis), least)) < least:
        message = f"this test gives `{name}` the size {size}, but states its index {least - 1}"
        raise mistake("wrong-type", test.span, message)
    return size


def _question(program: Program, test: Test) -> Question:
    perceived = {name: i for name, i in program.inputs.items() if i.kind != "reasoned"}
    rows: dict[str, set[Row]] = {name: set() for name in perceived}
    stated: dict[tuple[str, Row], Atom] = {}
    keys: dict[str, dict[Row, None]] = {n: {} for n, i in perceived.items() if i.key_types}
    for atom in test.input_facts:
        row: Row = atom.args  # type: ignore[assignment]
        if atom.predicate.role is Role.BUILT_IN:
            keys.setdefault(str(row[0]), {})[row[1:]] = None
            continue
        rows.setdefault(atom.predicate.name, set()).add(row)
        if not (declared := perceived.get(atom.predicate.name)):
            continue
        index = row[: len(declared.indices)]
        if (first := stated.setdefault((declared.name, index), atom)) != atom:
            what = "number" if declared.is_number else "class"
            message = f"an index has one {what}, but {first.span.quote} already gives it another"
            raise mistake("wrong-type", atom.span, message, [(first.span, "stated here")])
        if declared.key_types:
            keys[declared.name][index] = None
    shapes = {
        name: tuple(
            _size(test, name, axis, rows[name]) if members is None else len(members)
            for axis, members in enumerate(declared.axes)
        )
        for name, declared in perceived.items()
        if not declared.key_types
    }
    queries = tuple(Query(each.holds, each.holds, pattern=False) for each in test.expectations)
    goals = Goals(
        program.with_tables(test.tables), None, queries, tuple(test.rules), tuple(test.evidence)
    )
    facts = tuple((name, frozenset(own)) for name, own in rows.items())
    listed = tuple((name, tuple(own)) for name, own in keys.items())
    return Question(goals, tuple(shapes.items()), facts, keys=listed)
