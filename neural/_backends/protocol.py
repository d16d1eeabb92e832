"""What a back end does with the logits of some samples, and the circuits that it takes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Generator, Tensor

from ... import Error
from ..._engine.plugin import (
    LEAST_COMPLEMENT,
    UNCHANGED,
    UNDERIVABLE,
    Answer,
    Columns,
    Evaluation,
    Flags,
    Floats,
    Gives,
    Inference,
    Ints,
    Kernel,
    Numbers,
    Placed,
    Renaming,
    Semiring,
    WithCircuit,
    evaluator,
    ints,
    labels,
    scalar,
    sort_key,
    stand_ins_in,
    to_python,
)
from .host import doubles, is_readable, read, upload
from .kernels import through
from .matrix import Matrix

# The root number of a label on a device that the host would have refused.
MISTAKEN = -2


def exact_circuit(inference: Inference) -> Evaluation | None:
    """Return the smooth circuit of whole worlds, if the inference has one."""
    if isinstance(inference, WithCircuit) and inference.gives is Gives.EXACT:
        return inference.evaluation
    return None


class Part:
    """An inference, and how it serves some samples of a batch.

    Attributes:
        columns: Where its own stand in the batch's logits, which have padding.
        renaming: From the inference's names and order of keys to the samples' own.
        label: The set of answers that the inference is about, if it is about one.
        root_numbers: By the answers as these samples spell them, in the order of their values.
    """

    def __init__(
        self,
        inference: Inference,
        columns: Ints,
        renaming: Renaming = UNCHANGED,
        label: frozenset[Any] | None = None,
    ) -> None:
        self.inference, self.columns, self.renaming, self.label = (
            inference,
            columns,
            renaming,
            label,
        )
        self.exact, self.is_in_order = exact_circuit(inference), not renaming.places
        self.root_numbers: Mapping[Any, int] = inference.root_numbers
        if label is not None:
            self.root_numbers = {None: 0, label: self.root_numbers.get(True, UNDERIVABLE)}
        elif len(renaming.names) > 0 and inference.derived(_has_stand_ins):
            own = {renaming.own(each): n for n, each in enumerate(inference.answers, 1)}
            self.root_numbers = {None: 0} | {each: own[each] for each in sorted(own, key=sort_key)}

    @property
    def is_renamed(self) -> bool:
        """Whether its answers differ from those of its inference."""
        return self.root_numbers is not self.inference.root_numbers

    @property
    def answers(self) -> list[Answer]:
        return list(self.root_numbers)[1:] if self.is_renamed else self.inference.answers

    @property
    def python_answers(self) -> list[Answer]:
        if self.is_renamed:
            return list(map(to_python, self.answers))
        return self.inference.python_answers

    def nearest(self, label: Any) -> int:
        """Return the root of a label that equals no answer, or UNDERIVABLE."""
        return labels.nearest(self.inference, self.renaming.shared(label))

    @cached_property
    def placed(self) -> Placed:
        assert self.exact and isinstance(self.exact.evaluator, evaluator.SmoothEvaluator)
        return self.exact.evaluator.placed[0].among(self.columns)


def _has_stand_ins(inference: Inference) -> bool:
    return bool(stand_ins_in(inference.answers))


def rows_by_part(parts: Sequence[Part]) -> dict[Part, Ints]:
    rows: dict[Part, list[int]] = {}
    for row, part in enumerate(parts):
        rows.setdefault(part, []).append(row)
    return {part: ints(own) for part, own in rows.items()}


class Mixture:
    """Each sample's own exact circuit."""

    semiring, is_smooth = Semiring.SUM, True

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.evaluator = evaluator.SmoothEvaluator([part.placed for part in parts])

    @cached_property
    def members(self) -> list[tuple[Evaluation, Ints, Ints]]:
        """Each circuit, with its columns and its samples."""
        rows = rows_by_part(self._parts)
        return [(part.exact, part.columns, own) for part, own in rows.items() if part.exact]


Circuits = Evaluation | Mixture


@dataclass(slots=True)
class Backend(ABC):
    columns: Columns  # its variables are those of the first columns; in a mixture, more may follow
    matrix: Matrix
    allowed: Tensor | None = None  # the columns that `observed` leaves
    seed: int = 0  # the same for every call, so that a label and the evidence share their draws
    reads_logits: ClassVar[bool] = False  # the host waits for them

    @property
    def logits(self) -> Tensor:
        return self.matrix.linked

    def with_logits(self, logits: Tensor, allowed: Tensor | None) -> Self:
        return replace(self, matrix=Matrix.of(logits), allowed=allowed)

    def doubles(self) -> Floats:
        return self.matrix.array.astype(np.float64, copy=False)

    @abstractmethod
    def log_values(self, circuits: Circuits, numbers: Numbers, /) -> Tensor:
        """Return the log values of the roots `[samples]` or `[samples, n]`."""

    @abstractmethod
    def marginals(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        """Return each column's probability under each sample's root of a smooth circuit."""

    @abstractmethod
    def mode(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        """Return the most probable world under each such root, `[samples, variables]`."""

    @abstractmethod
    def draws(
        self, evaluation: Evaluation, numbers: Numbers, count: int, generator: Generator | None
    ) -> Tensor:
        """Return worlds drawn under each such root, `[count, samples, variables]`."""

    def through(self, kernel: Kernel, roots: Ints) -> Tensor:
        return through(self.matrix, self.doubles(), kernel, roots)

    def log_weights(self) -> Floats:
        starts = self.columns.column_starts
        return scalar.all_log_weights(starts, self.doubles(), flags(self.allowed))

    def complement(self, log_values: Tensor, where: Numbers, spare: Callable[[], Tensor]) -> Tensor:
        where, has_rest = (
            torch.as_tensor(where).to(log_values.device),
            log_values < -LEAST_COMPLEMENT,
        )
        rest = (-torch.where(has_rest, log_values, -1.0).expm1()).log()
        if not is_readable(where) or (where & ~has_rest).any():
            rest = torch.where(has_rest, rest, spare())
        return torch.where(where, rest, log_values)

    @staticmethod
    def on_host(numbers: Numbers) -> Ints:
        if not isinstance(numbers, Tensor):
            return numbers  # type: ignore[no-any-return]
        found = ints(read(numbers))
        if (found == MISTAKEN).any():
            raise Error("expected `y` to hold indices into the output's type, and no NaN")
        return found

    def on_device(self, indices: Numbers) -> Tensor:
        if isinstance(indices, Tensor):
            return indices.to(self.matrix.tensor.device, torch.long)
        return upload(np.asarray(indices), self.matrix.tensor.device)


def uniform(shape: tuple[int, ...], generator: Generator | None) -> Floats:
    device = generator.device if generator else "cpu"
    dtype = torch.float64 if torch.device(device).type in ("cpu", "cuda") else torch.float32
    return doubles(torch.rand(shape, dtype=dtype, generator=generator, device=device))


def flags(allowed: Tensor | None) -> Flags:
    return evaluator.ALL_ALLOWED if allowed is None else read(allowed)
