"""What a `Reasoner` learns: the weights of probabilistic clauses, and `learned` tables."""

import copy
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._calls.parts import Part
from .._core.program import AnnotatedDisjunction, Input, Program
from .._ground.arrays import Ints
from .._inference.protocol import Inference
from .._lower.disjunctions import distribution
from .._values import Row, show_atom
from ._backends.host import kept_on, upload
from ._layout import Layout
from ._weight_keys import NO_HEAD, Key, clause_names, match_keys, table_key

_FIRST_SPREAD = 0.1  # of a learned table's logits
_Outcomes = tuple[tuple[int, tuple[int, ...]], ...]  # each clause's place, and what it learns


class _LearnableClause(NamedTuple):
    """Its learnable heads, and "none", share by softmax what its fixed heads leave."""

    place: int  # among the program's disjunctions
    first_logs: list[float]  # the log probability of each outcome, as written
    moving: list[int]  # the outcomes that are learnt
    key: Key

    @classmethod
    def of(cls, place: int, disjunction: AnnotatedDisjunction, name: str) -> "_LearnableClause":
        first = distribution(disjunction.weights, disjunction.span)
        logs = [math.log(p) if p else -math.inf for p in first]
        moves, labels = [*disjunction.learnable, True], [*disjunction.labels, NO_HEAD]
        moving = [outcome for outcome in range(len(logs)) if moves[outcome]]
        return cls(place, logs, moving, Key(name, [[labels[outcome] for outcome in moving]]))

    def learnt_logs(self, logits: Tensor) -> Tensor:
        logs = logits.log_softmax(0)
        if len(self.moving) == len(self.first_logs):
            return logs
        return logs + math.log(sum(math.exp(self.first_logs[i]) for i in self.moving))


class Weights(nn.Module):
    def __init__(self, program: Program) -> None:
        super().__init__()
        learnable = {n: each for n, each in enumerate(program.disjunctions) if any(each.learnable)}
        names = clause_names(list(learnable.values()))
        self.clauses = list(map(_LearnableClause.of, learnable, learnable.values(), names))
        self._outcomes = tuple((clause.place, tuple(clause.moving)) for clause in self.clauses)
        self.learned = [each for each in program.inputs.values() if each.kind == "learned"]
        table_keys = list(map(table_key, self.learned))
        self._clause_names = [str(clause.key) for clause in self.clauses]
        self._table_names = list(map(str, table_keys))
        clauses = [torch.tensor([c.first_logs[i] for i in c.moving]) for c in self.clauses]
        tables = [_FIRST_SPREAD * torch.randn(list(map(len, key.axes))) for key in table_keys]
        self.adopt([nn.Parameter(first) for first in [*clauses, *tables]])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Weights":
        """The declarations belong to the rules, which a copy shares."""
        twin = memo[id(self)] = type(self).__new__(type(self))
        memo[id(self.learned)] = self.learned
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def adopt(self, parameters: Sequence[nn.Parameter]) -> None:
        """Take these as the clauses' logits and then the tables'."""
        for name, each in zip([*self._clause_names, *self._table_names], parameters, strict=True):
            self.register_parameter(name, each)

    def _tensor(self, name: str) -> Tensor:
        """A module's own `getattr` is slow, and needed only once the parameter is wrapped."""
        own = self._parameters.get(name)
        return getattr(self, name) if own is None else own

    @property
    def clause_logits(self) -> list[Tensor]:
        return list(map(self._tensor, self._clause_names))

    @property
    def table_logits(self) -> list[Tensor]:
        return list(map(self._tensor, self._table_names))

    @property
    def in_order(self) -> list[Tensor]:
        return [*self.clause_logits, *self.table_logits]

    @property
    def tables(self) -> dict[str, Tensor]:
        """The logits of each `learned` input."""
        return {each.name: own for each, own in zip(self.learned, self.table_logits, strict=True)}

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        tables = list(map(table_key, self.learned))
        match_keys([clause.key for clause in self.clauses], tables, state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)

    def learned_atoms(self) -> Iterator[tuple[Input, Row, float]]:
        for declared, logits in zip(self.learned, self.table_logits, strict=True):
            chances = logits.sigmoid() if declared.classes is None else logits.softmax(-1)
            types = [own for own in [*declared.axes, declared.classes] if own]
            for row, chance in zip(product(*types), chances.flatten().tolist(), strict=True):
                yield declared, row, chance

    def learnt_logs(self) -> list[Tensor]:
        """Return, for each clause, the log probabilities of the outcomes that are learnt."""
        return list(map(_LearnableClause.learnt_logs, self.clauses, self.clause_logits))

    def log_probabilities(self) -> dict[int, list[float]]:
        """Return the log probability of every outcome, by the clause's place in the program."""
        found = {}
        for clause, logs in zip(self.clauses, self.learnt_logs(), strict=True):
            learnt = dict(zip(clause.moving, logs.tolist(), strict=True))
            found[clause.place] = [learnt.get(i, log) for i, log in enumerate(clause.first_logs)]
        return found

    def probabilities(self) -> dict[str, float]:
        named, seen = {}, Counter[str]()
        for clause, logs in zip(self.clauses, self.learnt_logs(), strict=True):
            for label, probability in zip(clause.key.axes[0], logs.exp().tolist(), strict=True):
                if label != NO_HEAD:
                    seen[label] += 1
                    named[label if seen[label] == 1 else f"{label}#{seen[label]}"] = probability
        return named | {show_atom(each.name, row): p for each, row, p in self.learned_atoms()}

    def choice_logits(self, parts: Sequence[Part], layout: Layout) -> Tensor:
        """Return the choices' log probabilities: `[columns]` for one part, or else by sample."""
        dtype, device = layout.dtype, layout.device
        sources: Tensor | None
        if len(parts) > 1:
            fixed, sources = _side_by_side(parts, self._outcomes, dtype, device)
        else:
            fixed, sources = parts[0].inference.derived(_on_device, self._outcomes, dtype, device)
            if not self.clauses:
                return fixed
        learnt = [
            logs if logs.dtype is dtype and logs.device == device else logs.to(device, dtype)
            for logs in self.learnt_logs()
        ]
        return learnt[0] if sources is None else torch.cat([*learnt, fixed])[sources]


def _sources(inference: Inference, outcomes: _Outcomes) -> Ints:
    """Return each choice column's place among the learnt logs and then its own fixed ones."""
    learnt, count = {}, 0
    for place, moving in outcomes:
        learnt[place] = np.array(moving), count + np.arange(len(moving))
        count += len(moving)
    starts = inference.column_starts[inference.input_count :]
    sources = np.arange(count, count + starts[-1] - starts[0], dtype=np.int32)
    choices = zip(starts - starts[0], inference.compiled.choice_disjunctions, strict=False)
    for start, place in choices:
        if place in learnt:
            sources[start + learnt[place][0]] = learnt[place][1]
    return sources


@torch.inference_mode(False)
def _on_device(
    inference: Inference, outcomes: _Outcomes, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor | None]:
    """Return the fixed logs and the sources; None for those if they are just one clause's own."""
    fixed = torch.tensor(inference.compiled.choice_logits, dtype=dtype, device=device)
    sources = _sources(inference, outcomes)
    if len(outcomes) == 1 and sources.tolist() == list(range(len(outcomes[0][1]))):
        return fixed, None
    return fixed, kept_on(sources, device)


def _side_by_side(
    parts: Sequence[Part], outcomes: _Outcomes, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return all the parts' fixed logs, and each sample's sources. Padding takes the first."""
    places = {part: place for place, part in enumerate(dict.fromkeys(parts))}
    fixed = [part.inference.compiled.choice_logits for part in places]
    table = np.zeros((len(places), max(map(len, fixed))), np.int64)
    count, before = sum(len(moving) for _, moving in outcomes), 0
    for part, place in places.items():
        own = part.inference.derived(_sources, outcomes)
        table[place, : len(own)] = own + before * (own >= count)
        before += len(own)
    precision = np.float64 if dtype == torch.float64 else np.float32
    sources = table[[places[part] for part in parts]]
    return upload(np.concatenate(fixed), device, precision), upload(sources, device)
