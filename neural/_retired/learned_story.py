"""0.2's `kinship --rules learned`: the story alone, with no composition rule given."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from torch import Tensor, nn

from ... import load, loads
from .._reasoner import Reasoner
from .._recipes.files import beside
from .._recipes.kinship.story import StoryLearner
from .._recipes.kinship.task import OPPOSITE, KinshipLinks
from .._training.learners import Learner
from .._training.task import Example, Task

# The loss for each rule in the table. It teaches "none" for the pairs that no answer needs.
_RULE_COST = 1e-3
_TABLE_RATE = 0.05


class LearnedStory(KinshipLinks):
    epochs, curriculum = 3, (2, 2, 2)

    def make_learner(self, method: str, plr: float) -> Learner:
        return _TableLearner(self)

    def learning_rates(self, learner: nn.Module) -> Mapping[nn.Module, float]:
        return {**super().learning_rates(learner), learner.get_submodule("near"): _TABLE_RATE}


class _TableLearner(StoryLearner):
    """Trains a table of compositions, and predicts with the rules that it then holds."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        kb = load(beside(__file__, "kinship_learned.rules"), facts={"opposite": OPPOSITE.items()})
        self.near = Reasoner(kb, inference="proofs", limits=task.limits)

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        losses, counted = super().forward(examples)
        [table] = self.near.parameters()
        return losses + _RULE_COST * (1 - table.softmax(-1)[..., -1]).sum(), counted

    def learned_rules(self) -> str:
        lines = self.near.learned_rules().splitlines(keepends=True)
        return "".join(line for line in lines if ", none)" not in line)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            text = Path(KinshipLinks.rules).read_text(encoding="utf-8")
            table = "composes(none, none, none).\n" + self.learned_rules()
            text = text.replace('import "kinship/clutrr".', "")
            text = text.replace("./names.rules", beside(KinshipLinks.rules, "names.rules"))
            self.reasoner = Reasoner(loads(text + table), inference="best", limits=self.task.limits)
        return super().train(mode)
