"""NGS, the neural-grammar-symbolic baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Generator, Tensor

from ..._engine.plugin import any_answer, require_count, search
from .._answers import Answers
from .._backends.protocol import uniform
from .._eager import eager
from .pseudo_labels import PseudoLabels, cross_entropy
from .terms import Terms, batch_of, mean


@dataclass(frozen=True)
class NGS:
    """Li et al.'s neural-grammar-symbolic loss: cross-entropy on a one-symbol repair.

    It starts from the most probable world that derives any answer. A sample with no repair is
    left out.

    Attributes:
        steps: Random-walk steps, each followed by another look for a repair.
    """

    __module__ = "ruleengine.neural"

    steps: int = 5

    def __post_init__(self) -> None:
        require_count("steps", self.steps)

    @eager
    def __call__(
        self, answers: Answers, y: Any = None, *, generator: Generator | None = None
    ) -> Tensor:
        return mean(self._terms(answers, y, generator), answers, y)

    def _terms(self, answers: Answers, y: Any, generator: Generator | None = None) -> Terms:
        batch = batch_of(answers, y)
        labels = []
        for group, numbers in zip(batch.groups, batch.numbers(y), strict=True):
            backend, posterior = group.backend, group.posterior("`NGS`")
            formed, weights = group.inference.derived(any_answer), backend.log_weights()
            world = backend.on_host(backend.worlds(formed, np.zeros(len(weights), int), None)[0])
            roots = posterior.slots[backend.on_host(numbers)]
            dice = uniform((self.steps, len(world), 3), generator)
            search.repair(posterior.circuit, roots, formed.circuit, weights, world, dice)
            labels.append(PseudoLabels(group, numbers, world))
        return cross_entropy(batch, labels)
