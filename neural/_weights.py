"""The learnable weights of probabilistic clauses."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._engine.plugin import AnnotatedDisjunction, Inference, distribution


class Weights(nn.Module):
    """A clause's learnable heads, and "none", share by softmax what its fixed heads leave."""

    def __init__(self, disjunctions: Sequence[AnnotatedDisjunction]) -> None:
        super().__init__()
        self.logits = nn.ParameterList()
        # By the disjunction's place in the program: first log probabilities, and which ones move.
        self.layout: dict[int, tuple[list[float], list[int]]] = {}
        self.labels: list[list[str]] = []
        for place, disjunction in enumerate(disjunctions):
            if any(disjunction.learnable):
                first = distribution(disjunction.weights, disjunction.span)
                logs = [math.log(p) if p else -math.inf for p in first]
                moving = [i for i, m in enumerate([*disjunction.learnable, True][: len(logs)]) if m]
                self.layout[place] = logs, moving
                self.logits.append(nn.Parameter(torch.tensor([logs[i] for i in moving])))
                heads = zip(disjunction.labels, disjunction.learnable, strict=True)
                self.labels.append([label if moves else "" for label, moves in heads])

    def log_probabilities(self) -> dict[int, Tensor]:
        found = {}
        for (place, (logs, moving)), logits in zip(self.layout.items(), self.logits, strict=True):
            share = math.log(sum(math.exp(logs[i]) for i in moving))
            learnt = dict(zip(moving, logits.log_softmax(0) + share, strict=True))
            fixed = logits.new_tensor(logs)
            found[place] = torch.stack([learnt.get(i, log) for i, log in enumerate(fixed)])
        return found

    def probabilities(self) -> dict[str, float]:
        named, seen = {}, Counter[str]()
        for labels, logs in zip(self.labels, self.log_probabilities().values(), strict=True):
            for label, probability in zip(labels, logs.exp().tolist(), strict=False):
                if label:
                    seen[label] += 1
                    named[label if seen[label] == 1 else f"{label}#{seen[label]}"] = probability
        return named

    def choice_logits(self, inference: Inference, like: Tensor) -> Tensor:
        """Return the columns of the choices, in the type and on the device of `like`."""
        fixed, sources = inference.derived(self._sources, like.dtype, like.device)
        learnt = [logs.to(like) for logs in self.log_probabilities().values()]
        return torch.cat([fixed, *learnt])[sources] if learnt else fixed

    @torch.inference_mode(False)
    def _sources(
        self, inference: Inference, dtype: torch.dtype, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Return the fixed logits, and each column's place among those and the learnt ones."""
        _, _, fixed, disjunctions = inference.compiled
        starts = inference.column_starts[inference.input_count :]
        sources, learnt, offset = list(range(len(fixed))), {}, len(fixed)
        for place, (logs, _) in self.layout.items():
            learnt[place] = range(offset, offset := offset + len(logs))
        for start, place in zip(starts - starts[0], disjunctions, strict=False):
            if place in learnt:
                sources[start : start + len(learnt[place])] = learnt[place]
        return torch.tensor(fixed, dtype=dtype, device=device), torch.tensor(sources, device=device)
