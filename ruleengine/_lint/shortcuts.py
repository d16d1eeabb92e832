"""The warning that right answers can come from misread inputs."""

from collections.abc import Iterator

from .._diagnostics import Diagnostic, diagnose
from .._values import Row
from .._verify.shortcuts.clock import Clock, TooMuchWorkError
from .._verify.shortcuts.results import Shortcut
from .answers import compiled_trials
from .registry import OutOfTimeError, Subject, is_ignored, reports
from .trials import trials_of

_CODE = "reasoning-shortcut"


@reports(_CODE)
def reasoning_shortcuts(subject: Subject) -> Iterator[Diagnostic]:
    """Some misreading of the inputs leaves every answer the same, at every size tried.

    It swaps or merges an input's classes, or lets two inputs trade places. Training from answers
    cannot tell it from the truth: the network may answer perfectly and still read wrong symbols.

    ```rules
    neural digit(0..1) -> 0..9.
    output odd/0.
    odd :- digit(0, A), digit(1, B), (A + B) mod 2 =:= 1.
    ```

    Add a task that separates the classes, pass a few known ones as `observed=`, or merge them.
    Inputs cannot trade places if each is read from data of its own; then silence this.

    This check supposes that every input occurs. Data that covers only some can allow far more
    shortcuts, which `ruleengine.shortcuts` and `train` find. It also misses misreadings that differ
    by index or by sample, and those that a `learned` table or a probability makes up for. It skips
    rules that need facts, keys or numbers from each sample, and without an `output` it leaves
    merging aside.
    """
    program = subject.program
    neural = [i for i in program.inputs.values() if i.kind == "neural" and i.width > 1]
    silenced = {each.classes for each in neural if is_ignored(_CODE, each.span)}
    if not any(subject.is_own(each.span) and each.classes not in silenced for each in neural):
        return
    try:
        for shortcut in _one_for_each_type(subject, silenced):
            first = next(i for i in neural if i.name in [*shortcut.classes, *shortcut.places])
            yield diagnose(_CODE, first.span, _message(shortcut, trials_of(subject).label))
    except TooMuchWorkError:
        raise OutOfTimeError from None


def _one_for_each_type(subject: Subject, silenced: set[Row | None]) -> Iterator[Shortcut]:
    """One network often feeds all the inputs with the same classes, so they share a warning."""
    prepared, _, complete = compiled_trials(subject)
    has_answers = any(
        root and answer is not False
        for each in prepared
        for answer, root in zip(each.answers, each.circuit.roots[1:], strict=True)
    )
    if not (prepared and complete) or (subject.program.output and not has_answers):
        return
    # Imported here, so that a file with no output is checked without NumPy.
    from .._verify.shortcuts.maps import Space
    from .._verify.shortcuts.samples import Samples, traders_at_some_size
    from .._verify.shortcuts.search import MapScope, MapSearch

    clock, reached = Clock(subject.limits()), prepared[0].question.goals.plan().predicates
    samples = [Samples(each.question, clock, grounded=each.ground) for each in prepared]
    inputs = [
        each
        for each in subject.program.inputs.values()
        if each.kind == "neural" and each.predicate in reached and subject.is_own(each.span)
    ]
    # Nearly all evidence is met by reading everything as one class, which no label would allow.
    scope = MapScope(merges=subject.program.output is not None)
    while inputs := [each for each in inputs if each.classes not in silenced]:
        space = Space(inputs, traders_at_some_size(inputs, samples))
        if not (found := MapSearch(space, samples, clock).examples(scope, 1)):
            return
        yield (shortcut := space.shortcut(found[0]))
        moved = [*shortcut.classes, *shortcut.places]
        silenced = silenced | {space.inputs[name].classes for name in moved}


def _message(shortcut: Shortcut, sizes: str) -> str:
    advice = "add labels or rules that do, or merge the classes"
    if shortcut.places:
        advice = "add labels or rules that do, or silence this if each is read from its own data"
    return f"{shortcut} changes no answer{sizes}, so training cannot tell them apart; {advice}"
