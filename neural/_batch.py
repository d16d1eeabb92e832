"""One call's logits, and the question that each of its samples asks."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._calls import batch as arrays
from .._calls import labels
from .._calls.batch import UNKNOWN
from .._calls.call import Call
from .._calls.outputs import jointly, parts_about, plainly_joint
from .._calls.parts import Circuits, Mixture, Part, plain_roots, root_numbers, rows_by_part
from .._calls.preparing import Preparer
from .._calls.set_labels import SETS, parts_for
from .._ground.arrays import ints
from .._ground.question import Goals
from .._inference.protocol import UNDERIVABLE, Gives, HasColumns, Inference, Numbers
from ._backends.host import is_readable, is_transformed, read, recording, upload
from ._backends.matrix import Matrix
from ._backends.protocol import MISTAKEN, Backend
from ._device_labels import can_match, numbers_on_device
from ._group import Group, log_values_of, scores_by_address
from ._layout import Layout


@dataclass(slots=True)
class Batch:
    preparer: Preparer
    call: Call
    layout: Layout
    parts: Sequence[Part]  # by sample, or one for all
    backend: Backend
    circuits: Circuits | None  # if all are exact, so that one call evaluates them
    dtype: torch.dtype  # of the results
    # Where the host has not looked at the values: by sample 1, or NaN if it would have refused one.
    soundness: Tensor | None = None
    unread: Sequence[tuple[str, Mapping[str, Tensor]]] = ()  # observed classes, by their argument
    # If the matrix has only the columns that each circuit reads, this gives the batch with all.
    widened: "Callable[[], Batch] | None" = None
    _groups: list[Group] | None = field(default=None, init=False)
    _joint_numbers: Numbers = field(default=None, init=False)  # of the labels that it is sized for

    @classmethod
    def of(
        cls,
        preparer: Preparer,
        call: Call,
        layout: Layout,
        parts: Sequence[Part],
        kind: type[Backend],
        matrix: Matrix,
        dtype: torch.dtype,
    ) -> "Batch":
        soundness = None
        if type(matrix.values) is not np.ndarray and not is_readable(matrix.tensor):
            matrix = _without_padding(matrix, parts)
            if matrix.width:
                soundness = matrix.tensor.detach().amax(1).clamp(1, 1)
        elif (array := matrix.array).size and math.isnan(array.item(array.argmin())):
            matrix = _without_padding(matrix, parts)
            layout.refuse_mistakes(matrix.array, call.arrays)
        columns, circuits = _evaluated_as(parts, layout, matrix)
        backend = kind(columns, matrix)
        batch = cls(preparer, call, layout, parts, backend, circuits, dtype, soundness)
        if soundness is not None and not is_transformed():
            is_on_host = any(part.inference.reads_logits for part in parts) or kind.reads_logits
            batch.refuse_mistakes(only_given=not is_on_host)
        return batch

    @property
    def whole(self) -> "Batch":
        """The batch with every variable, which all that concerns worlds needs."""
        return self.widened() if self.widened else self

    def drawn(self, seed: int = 0) -> "Batch":
        """Fix the draws of the inferences that estimate, so that all results share them."""
        if not any(each.gives is Gives.ESTIMATE for each in self.inferences):
            return self
        if not (seed or is_transformed()):
            seed = int(torch.randint(2**62, (), device="cpu"))
        seeded = self.with_backend(seed=seed)
        parts = {
            part: Part(
                group.inference.for_batch(group.backend), part.pieces, part.renaming, part.label
            )
            for part, group in zip(dict.fromkeys(self.parts), seeded.groups, strict=True)
        }
        return replace(seeded, parts=[parts[part] for part in self.parts])

    def observing(self, known: Mapping[str, Tensor], argument: str = "observed") -> "Batch":
        """Return the batch in which only these classes are allowed."""
        allowed = self.layout.allowed(known, self.backend.matrix.width)
        if self.backend.allowed is not None:
            allowed = allowed & self.backend.allowed
        batch = self.with_backend(allowed=allowed)
        if unread := {name: each for name, each in known.items() if not is_readable(each)}:
            factor = torch.where(self.layout.are_classes(unread), 1.0, math.nan)
            batch.soundness = factor if self.soundness is None else self.soundness * factor
            batch.unread = [*self.unread, (argument, unread)]
        return batch

    def with_backend(self, **changes: Any) -> "Batch":
        return replace(self, backend=replace(self.backend, **changes))

    def refuse_mistakes(self, only_given: bool = False) -> None:
        """Make the checks that a call on the CPU makes at once. The host must wait for this.

        With `only_given`, check just the `given` inputs that are on the host.
        """
        if self.soundness is None:
            return
        if only_given:
            tensors, runs = self.call.arrays, self.layout.runs
            given = [name for name in runs if runs[name].is_given and is_readable(tensors[name])]
            if given:
                self.call._replace(arrays={n: read(tensors[n]) for n in given}).check_values()
        elif np.isnan(read(self.soundness)).any():
            self.layout.refuse_mistakes(self.backend.matrix.array, self.call.arrays)
            for argument, known in self.unread:
                for name, stated in known.items():
                    declared, what = self.layout.runs[name].declared, f"`{argument}` of `{name}`"
                    arrays.check_classes(what, declared, read(stated), may_be_unknown=True)

    @property
    def goals(self) -> Goals:
        return self.parts[0].question.goals

    @property
    def size(self) -> int:
        return self.backend.matrix.size

    @property
    def inferences(self) -> list[Inference]:
        return [part.inference for part in dict.fromkeys(self.parts)]

    @property
    def _rows(self) -> Mapping[Part, Any]:
        return {self.parts[0]: None} if len(self.parts) == 1 else rows_by_part(self.parts)

    @property
    def groups(self) -> list[Group]:
        if self._groups is None:
            # They are kept, so they need gradients even if their first user does not.
            with recording():
                self._groups = [self._group(part, rows) for part, rows in self._rows.items()]
        return self._groups

    def _group(self, part: Part, rows: Any) -> Group:
        def own(matrix: Tensor) -> Tensor:
            if rows is not None:
                matrix = matrix.index_select(0, upload(rows, matrix.device))
            if part.width < matrix.shape[1] or not part.is_in_order:
                matrix = matrix.index_select(1, upload(part.columns, matrix.device))
            return matrix

        whole = self.backend
        allowed = None if whole.allowed is None else own(whole.allowed)
        seed = whole.seed + (0 if rows is None else int(rows[0]))
        backend = type(whole)(part.inference, Matrix.of(own(whole.logits)), allowed, seed)
        return Group(part.inference, None if rows is None else rows.tolist(), backend)

    def _merged_groups(self) -> list[Group]:
        """Samples that differ only in their names can get their scores together."""
        whole, by_inference = self.backend, dict[Inference, list[int]]()
        for row, part in enumerate(self.parts):
            by_inference.setdefault(part.inference, []).append(row)
        are_scores = all(each.gives is Gives.SCORE for each in by_inference)
        if not are_scores or whole.allowed is not None or len(by_inference) == len(self._rows):
            return []
        groups, device = [], whole.logits.device
        for inference, rows in by_inference.items():
            columns = np.stack([self.parts[row].columns for row in rows])
            logits = whole.logits.index_select(0, upload(np.array(rows), device))
            logits = logits.gather(1, upload(columns, device).long())
            groups.append(Group(inference, rows, type(whole)(inference, Matrix.of(logits))))
        return groups

    def by_group(
        self, numbers: Numbers, groups: Sequence[Group] = ()
    ) -> Iterator[tuple[Group, Numbers]]:
        for group in groups or self.groups:
            if group.rows is None:
                yield group, numbers
            elif isinstance(numbers, Tensor):
                yield group, numbers[upload(np.array(group.rows), numbers.device)]
            else:
                yield group, numbers[group.rows]

    def labelled(self, y: Any) -> tuple["Batch", Numbers]:
        """Return the batch for these labels, and the root number of each."""
        is_plain = type(y) is list and len(y) == self.backend.matrix.size
        if is_plain and (numbers := plain_roots(self.parts, y)) is not None:
            return self, numbers
        batch = self.sized_for(y)
        return batch, batch.numbers(y)

    def sized_for(self, y: Any, only: bool = False) -> "Batch":
        """Return the batch that has a sample and a root for each of these labels.

        With `only`, each part of a joint label is the sole answer of its output.
        """
        is_joint = y is not None and self.goals.is_joint
        column: Any = next(iter(y.values()), None) if type(y) is dict else y
        has_sets = type(column) in (list, tuple) and not SETS.isdisjoint(map(type, column))
        batch = self.whole if has_sets or is_joint else self
        # A program without inputs is the same for all, so it takes any number of labels.
        if self.layout.is_shared and (count := labels.count_labels(y)) is not None:
            batch = batch.with_backend(matrix=Matrix.of(batch.backend.logits.expand(count, -1)))
        if is_joint:
            return batch._jointly(y, only)
        if has_sets:
            return batch._with_parts(parts_for(self.preparer, batch.parts, y, batch.size))
        return batch

    def _jointly(self, y: Any, only: bool) -> "Batch":
        if not only and (plain := plainly_joint(self.preparer, self.parts, y, self.size)):
            batch = self._with_parts(plain[0])
            batch._joint_numbers = plain[1]
            return batch
        parts, stated = jointly(self.preparer, self.parts, y, self.size, only)
        batch = self._with_parts(parts)
        pairs = zip(cycle(batch.parts), stated)
        batch._joint_numbers = ints([p.root_numbers.get(own, UNDERIVABLE) for p, own in pairs])
        return batch

    def about(self, name: str) -> "Batch":
        """Return the batch that asks about one output."""
        if (goals := labels.goals_of(self.goals, name)) is self.goals:
            return self
        whole = self.whole
        return whole._with_parts(parts_about(self.preparer, whole.parts, goals))

    def _with_parts(self, parts: Sequence[Part]) -> "Batch":
        """The parts must have the same columns as before."""
        whole = self.backend
        columns, circuits = _evaluated_as(parts, self.layout, whole.matrix)
        backend = type(whole)(columns, whole.matrix, whole.allowed, whole.seed)
        same = self.preparer, self.call, self.layout
        batch = Batch(*same, parts, backend, circuits, self.dtype, self.soundness, self.unread)
        return batch if circuits else batch.drawn(whole.seed)

    def numbers(self, y: Any) -> Numbers:
        """Return the root number of each label, `[batch]`."""
        if y is None:
            return np.zeros(self.size, np.int32)
        if self._joint_numbers is not None:
            return self._joint_numbers
        if isinstance(y, Tensor) and not is_readable(y):
            if any(can_match(each, y, self.size) for each in self.inferences):
                return self._numbers_on_device(y)
            if is_transformed():
                read(y)  # which refuses
        answers = self.parts[0].inference.answers
        return root_numbers(self.parts, labels.read_labels(self.goals, y, self.size, answers))

    def _numbers_on_device(self, y: Tensor) -> Tensor:
        if len(self.parts) == 1:
            return numbers_on_device(self.parts[0].inference, y)
        rows = rows_by_part(self.parts)
        found = [numbers_on_device(p.inference, y[upload(r, y.device)]) for p, r in rows.items()]
        order = np.concatenate(list(rows.values())).argsort()
        return torch.cat(found)[upload(order, y.device)]

    def log_values(self, numbers: Numbers) -> Tensor:
        """Return the log weight of the roots `[batch]` or `[batch, n]`, each together with the
        evidence. The result is not yet `finished`."""
        if self.circuits:
            found = self.backend.log_values(self.circuits, numbers)
        elif (scores := scores_by_address(self.parts, self.backend, numbers)) is not None:
            found = scores
        else:
            matrix = numbers[:, None] if numbers.ndim == 1 else numbers
            groups = self._merged_groups() or self.groups
            parts = log_values_of(groups, [own for _, own in self.by_group(matrix, groups)])
            found = self.in_order(parts, groups).reshape(numbers.shape)
        return found if type(numbers) is np.ndarray else self.spoilt_by(numbers, found)

    @staticmethod
    def spoilt_by(numbers: Numbers, values: Tensor) -> Tensor:
        """Make NaN of the value of each label that the host would have refused."""
        if not isinstance(numbers, Tensor):
            return values
        return values * torch.where(numbers == MISTAKEN, math.nan, 1.0).to(values.device)

    def in_order(self, parts: Sequence[Tensor], groups: Sequence[Group] = ()) -> Tensor:
        """Put the groups' results, with samples on the first axis, in the batch's order."""
        if len(parts) == 1:
            return parts[0]
        order = np.argsort([row for group in groups or self.groups for row in group.rows or ()])
        return torch.cat(list(parts))[upload(order, parts[0].device)]

    def finished(self, result: Tensor) -> Tensor:
        """Give a result its type, and spoil it for each sample that has a mistake."""
        if self.soundness is not None:
            factor = self.soundness.view(-1, *[1] * (result.dim() - 1))
            if result.is_floating_point():
                result = result * factor
            else:
                nothing = False if result.dtype == torch.bool else UNKNOWN
                result = result.masked_fill(factor.isnan(), nothing)
        if result.dtype != self.dtype and result.is_floating_point():
            return result.to(self.dtype)
        return result

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        return self.finished(self.in_order(parts))

    def part_of(self, sample: int) -> Part:
        return self.parts[sample % len(self.parts)]

    def as_classes(self, worlds: Sequence[Tensor]) -> dict[str, Tensor]:
        """Turn each group's worlds `[draws, samples, variables]` into `[draws, batch, ...]`."""
        found = {}
        for name, run in self.layout.scored.items():
            padded = []
            for part, own in zip(self._rows, worlds, strict=True):
                inference = part.inference
                shape, classes = inference.shapes[name], own[..., inference.variables[name]]
                if places := part.renaming.places.get(name):
                    classes = classes.index_select(-1, upload(np.argsort(places), classes.device))
                gaps = [
                    n for pair in zip(run.shape, shape, strict=True) for n in (pair[0] - pair[1], 0)
                ]
                classes = classes.reshape(*own.shape[:2], *shape).movedim(0, 1)
                padded.append(pad(classes, gaps[::-1], value=UNKNOWN))
            found[name] = self.joined(padded).movedim(1, 0)
        return found


def _evaluated_as(
    parts: Sequence[Part], layout: Layout, matrix: Matrix
) -> tuple[HasColumns, Circuits | None]:
    """Return what lays out the matrix's columns, and the circuits if all parts are exact."""
    first = parts[0]
    if len(parts) == 1 and first.width == matrix.width and first.is_in_order:
        return first.inference, first.exact
    return layout, Mixture(parts, matrix.size) if all(part.exact for part in set(parts)) else None


def _without_padding(matrix: Matrix, parts: Sequence[Part]) -> Matrix:
    """Padding may hold anything, even NaN."""
    places = {part: place for place, part in enumerate(dict.fromkeys(parts))}
    if all(part.width == matrix.width for part in places):
        return matrix
    by_part = np.zeros((len(places), matrix.width), np.bool_)
    for part, place in places.items():
        by_part[place, part.columns] = True
    is_own, values = by_part[list(map(places.__getitem__, parts))], matrix.values
    if isinstance(values, Tensor):
        return matrix.with_values(values.where(upload(is_own, values.device, np.bool_), 0.0))
    return matrix.with_values(np.where(is_own, values, 0.0))
