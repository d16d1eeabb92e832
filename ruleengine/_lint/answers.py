"""Warnings about a program's answers: none, several, and those that no input gives."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .._core.program import ClaimKind, Output
from .._core.sizes import describe
from .._diagnostics import Diagnostic, RulesError, diagnose
from .._ground.question import Goals, Question
from .._values import Answer, Row, show_atom
from .._verify.answers import Witness, out_of_reach, with_two_answers, without_answer
from .._verify.examples import test_block
from .._verify.search import Search, Verdict
from .._verify.symbolic.budget import Budget, UndecidedError
from .registry import OutOfTimeError, Subject, reports
from .trials import compiled, reported, trials_of

if TYPE_CHECKING:
    from .._inference.exact import ExactInference


@lru_cache(maxsize=1)
def compiled_trials(subject: Subject) -> tuple[list["ExactInference"], list[Diagnostic], bool]:
    """Return the sizes that compiled, the errors, and whether those are all the sizes to try."""
    program, trials = subject.program, trials_of(subject)
    if program.awaits_data or not (program.output or (program.evidence and program.inputs)):
        return [], [], False
    goals, prepared = Goals(program, program.output), []
    for trial in trials.done:
        try:
            inference = compiled(Question(goals, trial.question.shapes), subject.limits())
            if inference.evaluation.slots[0]:
                prepared.append(inference)
        except OutOfTimeError:
            subject.cut_short[f"the checks of meaning{trial.label}"] = ""
            return prepared, [], False
        except RulesError as error:
            errors = reported(subject, error, trial.question, bool(subject.sizes))
            return prepared, list(errors), False
    return prepared, [], trials.complete


@reports("overlapping-answers")
def overlapping_answers(subject: Subject) -> Iterator[Diagnostic]:
    """One input derives two answers, so their probabilities can sum to more than 1.

    Training on one of them then does nothing to push the other down.

    ```rules
    neural digit -> 0..9.
    output size/1.
    size(small) :- digit(D), D =< 5.
    size(large) :- digit(D), D >= 5.
    ```

    Make the rules exclusive or, if several answers are meant, silence this, and consider
    `log_prob(y, only=True)`. Where an answer repeats a table's cell, each table has just one row.
    """
    for output in _undeclared_outputs(subject):
        yield from _overlap_of(subject, output)


def _overlap_of(subject: Subject, output: Output) -> Iterator[Diagnostic]:
    program, witness = subject.program, None
    has_assumptions = any(claim.kind is ClaimKind.ASSUME for claim in program.claims)
    by_circuit = output.predicate in subject.uncertain and not has_assumptions
    if by_circuit:
        witness = _overlap_in_circuits(subject, output)
    if not witness and (not by_circuit or output.predicate in subject.beyond_trials):
        witness = _found(subject, "overlapping-answers", with_two_answers, output)
    if witness:
        one, other = witness.answers
        message = f"with {witness.input}, both `{one}` and `{other}` are derived"
        test = f"\n{test_block('one answer', witness.lines)}" if witness.lines else ""
        yield diagnose(
            "overlapping-answers", output.span, f"{message}; make the rules exclusive{test}"
        )


def _answers_of(output: Output, goals: Goals, found: Mapping[Any, int]) -> Mapping[Answer, int]:
    """Take one output's part of what was found for each answer."""
    return goals.by_output(found)[output.predicate.name] if goals.is_joint else found


def _overlap_in_circuits(subject: Subject, output: Output) -> Witness | None:
    """On a network's classes, the circuits that are at hand are far quicker than the solver."""
    for inference in compiled_trials(subject)[0]:
        from .._circuit.exact import compile_smooth
        from .._circuit.walk import best_world
        from .._ground.arrays import prior_log_weights
        from .._inference.explain import answers_in, inputs_in

        draft = inference.ground.draft()
        literals = list(_answers_of(output, inference.question.goals, draft.answers).values())
        several = draft.at_least(2, literals)
        circuit = compile_smooth(*draft.with_evidence([several]), subject.limits())
        if (world := best_world(circuit, prior_log_weights(draft), circuit.roots[0])) is not None:
            one, other, *_ = (draft.label(x) for x in answers_in(inference, world) if x in literals)
            leaves = list(map(draft.label, inputs_in(inference, world)))
            witness = ", ".join(leaves[:20]) + ", ..." * (len(leaves) > 20) or "any input"
            return Witness(witness + describe(subject.program, inference.shapes), [one, other], [])
    return None


@reports("no-answer")
def inputs_without_an_answer(subject: Subject) -> Iterator[Diagnostic]:
    """Some input has no answer, although no network and no choice has a say in the output.

    ```rules
    given age -> 0..120.
    output fare/1.
    fare(child) :- age(A), A < 16.
    fare(adult) :- age(A), A > 16.
    ```

    Add a rule for that input, or rule it out with `assume`. Each table is taken to have a row.
    """
    for output in _undeclared_outputs(subject):
        if output.predicate in subject.uncertain:
            continue
        if witness := _found(subject, "no-answer", without_answer, output):
            cause = f"with {witness.input}, `{output.predicate}` has no answer"
            test = test_block("an answer", witness.lines)
            yield diagnose("no-answer", output.span, f"{cause}; add a rule for that case\n{test}")


def _undeclared_outputs(subject: Subject) -> Iterator[Output]:
    """Yield the file's outputs that vary, unless a `derived` says how many values they have."""
    program = subject.program
    for output in program.outputs:
        derived = program.derived.get(output.predicate)
        is_open = output.predicate.arity and not (derived and derived.has_value)
        is_read = output.predicate in subject.beyond_trials or program.inputs
        if is_open and is_read and subject.is_own(output.span):
            yield output


def _found(
    subject: Subject,
    code: str,
    look: Callable[[Search, Output, Budget], Verdict[Witness]],
    output: Output,
) -> Witness | None:
    try:
        subject.require_solvable(output.predicate)
        verdict = look(subject.search, output, subject.budget())
    except UndecidedError as error:
        verdict = Verdict(reason=str(error))
    if verdict.reason:
        subject.skipped[code] = verdict.reason
    return verdict.shown


@reports("unreachable-answer")
def unreachable_answers(subject: Subject) -> Iterator[Diagnostic]:
    """No input derives some member of the output's type, at any size tried.

    A sample with that label has probability 0, and is left out of training.

    ```rules
    neural digit(0..1) -> 0..9.
    output sum(0..20).
    sum(A + B) :- digit(0, A), digit(1, B).
    ```

    Add the missing rule, or narrow the type. If it takes a longer input, check with `--size`.
    """
    for output in subject.program.outputs:
        if subject.is_own(output.span):
            yield from _unreachable_of(subject, output)


def _unreachable_of(subject: Subject, output: Output) -> Iterator[Diagnostic]:
    name = output.predicate.name
    find = _missing_by_solver if output.predicate in subject.beyond_trials else _missing_in_circuits
    missing, label = find(subject, output)
    if missing and output.types:
        shown = [show_atom(name, row) for row in missing]
        listed = ", ".join(shown[:8]) + f" and {len(shown) - 8:,} more" * (len(shown) > 8)
        message = f"no input derives {listed}{label}; add a rule, or narrow the output's type"
        yield diagnose("unreachable-answer", output.span, message)
    elif missing:
        message = f"no input derives `{output.predicate}`{label}; check the rules that lead to it"
        yield diagnose("unreachable-answer", output.span, message)


def _missing_in_circuits(subject: Subject, output: Output) -> tuple[list[Row], str]:
    """Return the answers that are out of reach, as `out_of_reach` does, and the sizes tried."""
    prepared, _, complete = compiled_trials(subject)
    if not (prepared and complete):
        return [], ""
    reached: set[Answer] = set() if output.predicate.arity else {False}
    for inference in prepared:
        roots = dict(zip(inference.answers, inference.circuit.roots[1:], strict=True))
        own = _answers_of(output, inference.question.goals, roots)
        reached.update(answer for answer, root in own.items() if root)
    missing = [a for a in Goals(subject.program, output).declared_answers or () if a not in reached]
    rows: list[Row] = [answer if isinstance(answer, tuple) else (answer,) for answer in missing]
    return rows if rows or reached else [()], trials_of(subject).label


def _missing_by_solver(subject: Subject, output: Output) -> tuple[list[Row], str]:
    try:
        subject.require_solvable(output.predicate)
        scope = subject.search.loose
        return out_of_reach(scope, output, subject.budget()), scope.label
    except UndecidedError as error:
        subject.skipped["unreachable-answer"] = str(error)
        return [], ""
