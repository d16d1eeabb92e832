"""What a `Reasoner` learns: the weights of probabilistic clauses, and `learned` tables."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from .._engine.plugin import (
    AnnotatedDisjunction,
    Inference,
    Input,
    Program,
    Row,
    Source,
    distribution,
    formatted,
    show_atom,
)

_FIRST_SPREAD = 0.1  # of a learned table's logits


class Weights(nn.Module):
    """A clause's learnable heads, and "none", share by softmax what its fixed heads leave."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        disjunctions, self.logits = program.disjunctions, nn.ParameterList()
        self.learned = [each for each in program.inputs.values() if each.kind == "learned"]
        self.tables = nn.ParameterList(_FIRST_SPREAD * torch.randn(_shape(i)) for i in self.learned)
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

        self.stored_as = _names([each for each in disjunctions if any(each.learnable)])
        self.register_state_dict_post_hook(_by_name)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_by_position)  # type: ignore[no-untyped-call]

    @property
    def in_order(self) -> list[Tensor]:
        return [*self.logits, *self.tables]

    def renamings(self) -> Iterator[tuple[str, str, list[int] | None]]:
        """Yield each parameter's key, its name in a `state_dict`, and its order there."""
        for number, (name, labels) in enumerate(zip(self.stored_as, self.labels, strict=True)):
            heads = [label for label in labels if label]
            order = sorted(range(len(heads)), key=heads.__getitem__)
            yield f"logits.{number}", name, [*order, *range(len(order), len(self.logits[number]))]
        for number, declared in enumerate(self.learned):
            yield f"tables.{number}", f"learned {declared.name}", None

    def learned_atoms(self) -> Iterator[tuple[Input, Row, float]]:
        for declared, logits in zip(self.learned, self.tables, strict=True):
            chances = logits.sigmoid() if declared.classes is None else logits.softmax(-1)
            types = [axis or () for axis in declared.axes] + [declared.classes] * bool(
                declared.classes
            )
            for row, chance in zip(product(*types), chances.flatten().tolist(), strict=True):  # type: ignore[arg-type]
                yield declared, row, chance

    def learned_rules(self, threshold: float) -> str:
        lines: dict[str, list[str]] = {declared.name: [] for declared in self.learned}
        spare = {}
        for declared, row, chance in self.learned_atoms():
            atom = spare[declared.name] = show_atom(declared.name, row)
            lines[declared.name] += [f"{atom}.  % {chance:.3f}"] * (chance >= threshold)
        # A table with no atom left must still be defined.
        tables = [own or [f"{spare[name]} :- fail."] for name, own in lines.items()]
        return formatted(Source("", "\n\n".join(map("\n".join, tables))))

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
        return named | {show_atom(each.name, row): p for each, row, p in self.learned_atoms()}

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
        _, _, fixed, disjunctions, _ = inference.compiled
        starts = inference.column_starts[inference.input_count :]
        sources, learnt, offset = list(range(len(fixed))), {}, len(fixed)
        for place, (logs, _) in self.layout.items():
            learnt[place] = range(offset, offset := offset + len(logs))
        for start, place in zip(starts - starts[0], disjunctions, strict=False):
            if place in learnt:
                sources[start : start + len(learnt[place])] = learnt[place]
        return torch.tensor(fixed, dtype=dtype, device=device), torch.tensor(
            sources, dtype=torch.long, device=device
        )


def _shape(declared: Input) -> list[int]:
    return [len(axis or ()) for axis in declared.axes] + [declared.width] * bool(declared.classes)


def _names(disjunctions: Sequence[AnnotatedDisjunction]) -> list[str]:
    """Name each clause by its heads and, where those are not enough, by its body too."""
    heads = [";".join(sorted(each.labels)) for each in disjunctions]
    counts, seen, names = Counter(heads), Counter[str](), []
    for name, each in zip(heads, disjunctions, strict=True):
        if counts[name] > 1:
            name += "".join("".join(each.span.text.partition(":-")[1:]).split()).removesuffix(".")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return names


def _by_name(weights: Weights, state: dict[str, Any], prefix: str, metadata: object) -> None:
    for key, name, order in weights.renamings():
        logits = state.pop(prefix + key)
        state[prefix + name] = logits if order is None or order == sorted(order) else logits[order]


def _by_position(weights: Weights, state: dict[str, Any], prefix: str, *rest: object) -> None:
    """Release 0.1 stored the keys by position, and those load as they are."""
    for key, name, order in weights.renamings():
        if (logits := state.pop(prefix + name, None)) is not None:
            fits = order is not None and logits.shape == (len(order),)
            state[prefix + key] = logits[torch.tensor(order).argsort()] if fits else logits
