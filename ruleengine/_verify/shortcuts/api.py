"""`shortcuts`, the public call."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.sizes import Sizes, checked_sizes
from ..._core.trial_sizes import small_shapes
from ..._diagnostics import Error
from ..._ground.grounder import collector_paused
from ..._ground.question import Goals, Question
from ..._knowledge import KnowledgeBase
from ..._limits import Limits, or_default
from ..._lower.checker import check_output
from .clock import Clock
from .results import Shortcuts

_EXAMPLES = 3


def shortcuts(
    kb: KnowledgeBase,
    support: Mapping[str, Any] | None = None,
    *,
    lengths: Mapping[str, Any] | None = None,
    sizes: Sizes | None = None,
    output: str | Sequence[str] | None = None,
    limits: Limits | None = None,
) -> Shortcuts:
    """Find the ways to misread the `neural` inputs that leave every answer right.

    Each is a map from an input's classes to its classes, alike at all its indices. It may merge
    classes, and inputs with the same classes and shape may also trade places.

    Args:
        support: The worlds that occur: for each input, its class indices `[samples, ...]`, or a
            list of samples of different lengths. By default, all worlds that meet the evidence.
        lengths: The size of each padded sample of `support`, as for a `Reasoner`.
        sizes: Without `support`, the sizes to try, such as `{"digit": 4}`. The default is the few
            small ones that `check` tries.
        output: As for a `Reasoner`.
        limits: `seconds` is for the whole call. If that settles only whether a shortcut exists,
            `count` is None. If not even that, the call raises an error.
    """
    # Imported here, so that `import ruleengine` starts without NumPy.
    from .counting import count
    from .derived import is_possible
    from .labels import classes_to_label
    from .maps import Space, alike
    from .samples import Samples, traders_at_some_size
    from .search import MapScope, MapSearch, fixing
    from .support import samples_in

    if not isinstance(kb, KnowledgeBase):
        raise Error(f"expected a knowledge base from `ruleengine.load`, got {type(kb).__name__}")
    clock = Clock(limits := or_default(limits))
    kb, output = kb._for_output(output, limits)
    goals = Goals(program := kb._program, check_output(kb._program, output))
    neural = [each for each in program.inputs.values() if each.kind == "neural"]
    if not neural:
        raise Error(f"{program.parsed.main.name} has no `neural` input to misread")
    with collector_paused():
        if support is None:
            samples = [Samples(each, clock) for each in _small_questions(goals, sizes, lengths)]
            if not any(map(is_possible, samples)):
                raise Error(f"{program.parsed.main.name}: no world meets the evidence")
            space = Space(neural, traders_at_some_size(neural, samples))
        else:
            if sizes is not None:
                raise Error("`sizes` does not apply with `support`, whose samples have their own")
            samples = samples_in(goals, support, lengths, clock)
            neural = [each for each in neural if each.name in support]
            space = Space(neural, alike(neural, [own.question for own in samples]))
        search = MapSearch(space, samples, clock)
        # A class that never occurs can be read as anything, which says less than other shortcuts.
        found = search.examples(MapScope(fixing(space, search.unseen())), _EXAMPLES)
        if not found and search.unseen():
            found = search.examples(MapScope(), _EXAMPLES)
        if not found:
            return Shortcuts(1, [], [])
        with clock.share(0.5):
            labels = classes_to_label(search)
        return Shortcuts(count(search), list(map(space.shortcut, found)), labels)


def _small_questions(goals: Goals, sizes: Sizes | None, lengths: object) -> list[Question]:
    program = goals.program
    if lengths is not None:
        raise Error("`lengths` applies to `support`; for all worlds of some size, give `sizes`")
    if not isinstance(sizes, Mapping | None):
        raise Error(f'expected `sizes` as a dict such as {{"name": 4}}, got {type(sizes).__name__}')
    if awaited := [*program.facts, *(n for n, each in program.inputs.items() if each.awaits_data)]:
        raise Error(f"`{awaited[0]}` differs by sample, so give the samples as `support`")
    all_shapes = small_shapes(program, checked_sizes(program, sizes or {}))
    return [Question(goals, shapes) for shapes in all_shapes]
