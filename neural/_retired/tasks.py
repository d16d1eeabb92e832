"""Makes the task of a stored run whose network is no longer trained."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from .._recipes.files import beside
from .._recipes.kinship.task import Kinship, KinshipWalks
from .._recipes.temporal.task import Temporal
from .._recipes.texts.task import TextTask
from .._training.learners import Learner
from .._training.task import Task
from ..networks._text import Text
from .chains import ChainLearner, ChainTask
from .learned_story import LearnedStory
from .story_links import KinshipLinks
from .writer import RuleWriter


def stored_task(name: str, method: str, options: Mapping[str, Any], network: str) -> Task:
    task = _TASKS[name, network](method, options["encoder"], options.get("tune", False))
    task.gives_path = name == "temporal" or options.get("input") == "path"
    return task


class _QuestionedWalks(KinshipWalks):
    encodes_question = True


class _KinshipChain(Kinship, ChainTask):
    rules = beside(__file__, "kinship_chain.rules")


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


_TASKS: dict[tuple[str, str], type[TextTask]] = {
    ("kinship", "story"): KinshipLinks,
    ("kinship", "learned story"): LearnedStory,
    ("kinship", "questioned walker"): _QuestionedWalks,
    ("kinship", "chain"): _KinshipChain,
    ("kinship", "writer"): _WrittenKinship,
    ("temporal", "chain"): _TemporalChain,
    ("temporal", "writer"): _WrittenTemporal,
}
