"""Grounds a program at a few small sizes, for the checks of meaning and the errors it shows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from .._analysis.modes import open_predicates
from .._core.program import Program
from .._core.sizes import describe
from .._core.trial_sizes import small_shapes
from .._diagnostics import Diagnostic, Overrun, RulesError
from .._ground.grounder import ground
from .._ground.program import GroundProgram
from .._ground.question import Goals, Question, Shapes
from .._limits import Limits
from .._queries.results import results
from .registry import OutOfTimeError, Subject

if TYPE_CHECKING:
    from .._inference.exact import ExactInference


@dataclass(frozen=True)
class SizeTrial:
    question: Question
    ground: GroundProgram  # of every predicate
    label: str  # such as " at hop=3"; empty if no size is free


@dataclass
class Trials:
    done: list[SizeTrial]
    errors: list[Diagnostic]
    complete: bool = True

    @property
    def label(self) -> str:
        if len(self.done) == 1 or not self.done[-1].label:
            return self.done[-1].label
        return self.done[-1].label.replace(" at ", " at sizes up to ")


@lru_cache(maxsize=1)
def trials_of(subject: Subject) -> Trials:
    """What is asked of the program must work at its smallest size, and at any size asked for."""
    program, trials = subject.program, Trials([], [])
    required, all_shapes = (
        Goals(program, program.output, tuple(program.queries)),
        small_shapes(program, subject.sizes),
    )
    planned = required.plan(frozenset(dict(all_shapes[0]))).predicates
    on_demand = open_predicates(program)
    rules = [rule for rule in program.rules if rule.head.predicate not in on_demand]
    heads = {rule.head.predicate: None for rule in rules}
    # With tables, grounding every predicate whole may be far more than the queries need.
    covers_all = not program.stored and all(
        rule.silent or not rule.body or rule.head.predicate in planned for rule in rules
    )
    whole = replace(
        required, extra_predicates=tuple(p for p in heads if not covers_all or p in planned)
    )
    for shapes in all_shapes:
        question, label = Question(whole, shapes), describe(program, dict(shapes))
        is_required = bool(subject.sizes) or not (trials.done or subject.has_wide_inputs)
        try:
            if is_required:
                needed = question if covers_all else Question(required, shapes)
                grounded = ground(needed, subject.full_limits)
                subject.restart_clock()
            if not (is_required and covers_all):
                is_required = False
                grounded = ground(question, subject.limits())
            trials.done.append(SizeTrial(question, grounded, label))
        except OutOfTimeError:
            subject.cut_short[f"grounding{label}"] = ""
            trials.complete = False
            break
        except RulesError as error:
            trials.complete = False
            trials.errors += reported(subject, error, question, is_required)
            break
    return trials


def compiled(question: Question, limits: Limits) -> "ExactInference":
    # Imported here, so that a file with no output is checked without NumPy.
    from .._inference.exact import ExactInference
    from .._inference.protocol import Settings
    from .._inference.table import prepare

    inference = prepare(ExactInference, question, Settings(limits))
    assert isinstance(inference, ExactInference)
    return inference


def reported(
    subject: Subject, error: RulesError, question: Question, is_required: bool
) -> Iterator[Diagnostic]:
    """Yield an error met at some sizes, unless it only ends the budget of an optional check."""
    overrun, label = error._overrun, describe(subject.program, dict(question.shapes))
    if overrun is None:
        yield error.diagnostics[0]
        return
    growth = _growth(subject.program, overrun, question.shapes)
    is_costly = subject.program.stored or subject.has_wide_inputs
    if is_costly and overrun.limit != "seconds" and not is_required:
        why = f"{overrun.span.quote} ({overrun.span.place}) is too large to ground whole{growth}"
        subject.skipped[f"the trial run{label}"] = why
    elif overrun.limit == "seconds" and not is_required:
        why = f"{overrun.span.quote} ({overrun.span.place}) took the time{growth}"
        subject.cut_short[f"the checks of meaning{label}"] = why
    else:
        where = f"{label.strip()}, " if label else ""
        yield from overrun._replace(cause=f"{where}{overrun.cause}{growth}").error().diagnostics


def _growth(program: Program, overrun: Overrun, shapes: Shapes) -> str:
    """Say how the rule's instances, or the circuit, grow over the sizes that run quickly."""
    largest = max((max(s) for name, s in shapes if None in program.inputs[name].axes), default=0)
    goals, clock = Goals(program, program.output), Subject(program, {}, seconds=2)
    counts: list[tuple[int, int]] = []
    for size in range(1, largest):
        smaller = {
            name: tuple(
                n if members else max(0, n - largest + size)
                for n, members in zip(shape, program.inputs[name].axes, strict=True)
            )
            for name, shape in shapes
        }
        question, limits = Question(goals, tuple(smaller.items())), Limits(seconds=1)
        try:
            clock.time_left()
            if overrun.stage == "compiling":
                count = len(compiled(question, limits).circuit.left)
            else:
                made = ground(question, limits).instances
                count = sum(n for rule, n in made.items() if rule.span == overrun.span)
        except (OutOfTimeError, RulesError):
            break
        if count > (counts[-1][1] if counts else 0):
            counts.append((size, count))
    if len(counts) < 2:
        return ""
    (size, count), (following, more) = counts[-2:]
    unit = "circuit edges" if overrun.stage == "compiling" else "instances"
    return (
        f" (from {count:,} {unit} at size {size} to {more:,} at size {following}, "
        f"{more / count:.3g} times as many)"
    )


def grounding_errors(subject: Subject) -> Iterator[Diagnostic]:
    """Yield what goes wrong in grounding, in compiling what is asked, and in the evidence."""
    program, trials = subject.program, trials_of(subject)
    yield from trials.errors
    impossible = []
    queries = Goals(program, queries=tuple(program.queries))
    for trial in trials.done if program.evidence or program.queries else ():
        try:
            results(Question(queries, trial.question.shapes), trial.ground, subject.limits())
            return
        except RulesError as error:
            if error._overrun:
                yield from reported(subject, error, trial.question, bool(subject.sizes))
                return
            impossible += error.diagnostics
    if not program.awaits_data and trials.complete:
        yield from impossible[-1:]
