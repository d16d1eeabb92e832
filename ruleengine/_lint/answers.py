"""Warnings about a program's answers, read off its circuits at small sizes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from .._core.sizes import describe
from .._diagnostics import Diagnostic, RulesError, diagnose
from .._ground.question import Goals, Question
from .._values import Answer, show_atom
from .registry import OutOfTimeError, Subject, reports
from .trials import compiled, reported, trials_of

if TYPE_CHECKING:
    from .._inference.exact import Exact


@lru_cache(maxsize=1)
def compiled_trials(subject: Subject) -> tuple[list["Exact"], list[Diagnostic], bool]:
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
    `log_prob(y, only=True)`.
    """
    output = subject.program.output
    if output is None or not output.predicate.arity or not subject.is_own(output.span):
        return
    for inference in compiled_trials(subject)[0] if subject.program.inputs else ():
        from .._circuit.exact import compile_smooth
        from .._circuit.walk import best_world
        from .._ground.arrays import prior_log_weights
        from .._inference.explain import answers_in, inputs_in

        draft = inference.ground.draft()
        several = draft.at_least(2, draft.answers.values())
        circuit = compile_smooth(*draft.with_evidence([several]), subject.limits())
        if (world := best_world(circuit, prior_log_weights(draft), circuit.roots[0])) is not None:
            one, other, *_ = map(draft.label, answers_in(inference, world))
            leaves = list(map(draft.label, inputs_in(inference, world)))
            witness = ", ".join(leaves[:20]) + ", ..." * (len(leaves) > 20) or "any input"
            message = (
                f"with {witness}{describe(subject.program, inference.shapes)}, both "
                f"`{one}` and `{other}` are derived; make the rules exclusive"
            )
            yield diagnose("overlapping-answers", output.span, message)
            return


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
    output = subject.program.output
    if output is None or not subject.is_own(output.span):
        return
    prepared, _, complete = compiled_trials(subject)
    if not (prepared and complete):
        return
    reached: set[Answer] = set() if output.predicate.arity else {False}
    for inference in prepared:
        roots = inference.circuit.roots[1:]
        reached.update(a for a, root in zip(inference.answers, roots, strict=True) if root)
    missing = [a for a in prepared[0].question.goals.declared_answers or () if a not in reached]
    name, label = output.predicate.name, trials_of(subject).label
    if missing and output.types:
        shown = [show_atom(name, a if isinstance(a, tuple) else (a,)) for a in missing]
        listed = ", ".join(shown[:8]) + f" and {len(shown) - 8:,} more" * (len(shown) > 8)
        message = f"no input derives {listed}{label}; add a rule, or narrow the output's type"
        yield diagnose("unreachable-answer", output.span, message)
    elif missing or not reached:
        message = f"no input derives `{output.predicate}`{label}; check the rules that lead to it"
        yield diagnose("unreachable-answer", output.span, message)
