"""Kinship from the story alone, with rules of composition that were learnt too."""

from pathlib import Path
from typing import Self

from ... import load, loads
from .._reasoner import Reasoner
from .._recipes.files import beside
from .._recipes.kinship.task import OPPOSITE
from .._training.learners import Learner
from .._training.task import Task
from .story_links import KinshipLinks, StoryLearner

_NAMES = "../_recipes/kinship/names.rules"


class LearnedStory(KinshipLinks):
    def make_learner(self, method: str, plr: float) -> Learner:
        return _CompositionLearner(self)


class _CompositionLearner(StoryLearner):
    """Predicts with the rules that its table of compositions holds."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        kb = load(beside(__file__, "kinship_learned.rules"), facts={"opposite": OPPOSITE.items()})
        self.near = Reasoner(kb, inference="proofs", limits=task.limits)

    def learned_rules(self) -> str:
        lines = self.near.learned_rules().splitlines(keepends=True)
        return "".join(line for line in lines if ", none)" not in line)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            text = Path(KinshipLinks.rules).read_text(encoding="utf-8")
            table = "composes(none, none, none).\n" + self.learned_rules()
            text = text.replace('import "kinship/clutrr".', "")
            text = text.replace(_NAMES, str(Path(__file__).parent / _NAMES))
            self.reasoner = Reasoner(loads(text + table), inference="best", limits=self.task.limits)
        return super().train(mode)
