"""Builds the networks that a text run of release 0.1 holds, so that it still predicts."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from .._recipes.chains import ChainLearner, ChainTask
from .._recipes.kinship.task import KinshipChain, kinship
from .._recipes.temporal.task import TemporalChain, temporal
from .._recipes.trees import TreeTask
from .._training.learners import Learner
from .._training.task import Task
from ..networks._text import Text
from .writer import RuleWriter


def stored_task(
    name: str, method: str, options: Mapping[str, Any], release: str, aids: list[str]
) -> Task:
    if method not in ("ws-nesyl", "gsm") or release != "0.1":
        task = kinship(method, **options) if name == "kinship" else temporal(method, **options)
        if isinstance(task, TreeTask):
            task.warms_up, task.any_length = "warm-up" in aids, "any-length" in aids
        return task
    kind: type[ChainTask]
    if name == "kinship":
        kind = _WrittenKinship if method == "gsm" else KinshipChain
    else:
        kind = _WrittenTemporal if method == "gsm" else TemporalChain
    task = kind(method, options["encoder"], options.get("tune", False))
    task.gives_path = options.get("input", "path") == "path"
    return task


class _Written(ChainTask):
    def network(self) -> nn.Module:
        return RuleWriter(self.encoding, self.converses(), *self.widths[1:])

    def make_learner(self, method: str, plr: float) -> Learner:
        return _QuotingPairs(self, method, plr)


class _QuotingPairs(ChainLearner):
    def quote(self, x: Text, source: Tensor) -> str:
        return x.quote_about(*source.tolist())


class _WrittenKinship(_Written, KinshipChain):
    pass


class _WrittenTemporal(_Written, TemporalChain):
    pass
