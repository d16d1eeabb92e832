"""Makes the task of a run on text as the release that began the run had it."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from .._recipes.files import beside
from .._recipes.kinship.task import Kinship, kinship
from .._recipes.temporal.task import Temporal, temporal
from .._recipes.texts.task import TextTask
from .._recipes.texts.walks import WalkTask
from .._training.learners import Learner
from .._training.task import Task
from ..networks._text import Text
from .chains import ChainLearner, ChainTask
from .learned_story import LearnedStory
from .writer import RuleWriter


def stored_task(
    name: str,
    method: str,
    options: Mapping[str, Any],
    release: str,
    aids: Sequence[str],
    learns_rules: bool,
) -> Task:
    options = {key: value for key, value in options.items() if key != "literal"}
    task = kinship(method, **options) if name == "kinship" else temporal(method, **options)
    kind: type[TextTask]
    if learns_rules:
        kind = LearnedStory
    elif not isinstance(task, WalkTask):
        return task
    elif release == "0.2" and method in ("ws-nesyl", "gsm"):
        task.warm_up_rounds = 2 if "warm-up" in aids else 0
        task.any_length = "any-length" in aids
        task.encodes_question |= method == "gsm"
        return task
    elif name == "kinship":
        kind = _WrittenKinship if method == "gsm" else _KinshipChain
    else:
        kind = _WrittenTemporal if method == "gsm" else _TemporalChain
    former = kind(method, task.encoding.name, task.encoding.tune)
    former.gives_path, former.recorded_options = task.gives_path, task.recorded_options
    return former


class _KinshipChain(Kinship, ChainTask):
    rules = beside(__file__, "kinship_chain.rules")
    epochs, learning_rate = 4, 5e-3
    curriculum = (2, 3)


class _TemporalChain(Temporal, ChainTask):
    rules = beside(__file__, "temporal_chain.rules")


class _WrittenChain(ChainTask):
    def network(self) -> nn.Module:
        return RuleWriter(self.encoding, self.converses(), *self.widths[1:])

    def make_learner(self, method: str, plr: float) -> Learner:
        return _QuotingPairs(self, method, plr)


class _QuotingPairs(ChainLearner):
    def quote(self, x: Text, source: Tensor) -> str:
        return x.quote_about(*source.tolist())


class _WrittenKinship(_WrittenChain, _KinshipChain):
    pass


class _WrittenTemporal(_WrittenChain, _TemporalChain):
    pass
