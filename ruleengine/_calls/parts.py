"""How the prepared questions serve the samples of one batch."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import chain, cycle
from operator import attrgetter, getitem
from typing import Any

import numpy as np

from .._circuit.circuit import Semiring
from .._ground.arrays import Ints, ints
from .._inference.protocol import UNDERIVABLE, Gives, Inference, SemiringCircuit, WithCircuit
from .._kernels import evaluator
from .._kernels.placed import Placed
from .._values import Answer, sort_key, to_python
from . import labels
from .sharing import UNCHANGED, Renaming, stand_ins_in

_PLAIN = frozenset({int, str, Fraction, bool, type(None)})
_packed_roots, _placed = attrgetter("packed_roots"), attrgetter("placed")


def exact_circuit(inference: Inference) -> SemiringCircuit | None:
    """Return the smooth circuit of whole worlds, if the inference has one."""
    if isinstance(inference, WithCircuit) and inference.gives is Gives.EXACT:
        return inference.evaluation
    return None


class Part:
    """An inference, and how it serves some samples of a batch.

    Attributes:
        pieces: Where its columns stand in the batch's logits, which have padding, input by input.
        renaming: From the inference's names and order of keys to the samples' own.
        label: The set of answers, or the joint label, that the inference is about, if any.
        root_numbers: By the answers as these samples spell them, in the order of their values.
    """

    def __init__(
        self,
        inference: Inference,
        pieces: Sequence[range | Ints],
        renaming: Renaming = UNCHANGED,
        label: Hashable = None,
    ) -> None:
        self.inference, self.pieces, self.width = inference, pieces, sum(map(len, pieces))
        self.question, self.renaming, self.label = inference.question, renaming, label
        self.exact, self.is_in_order = exact_circuit(inference), not renaming.places
        self.root_numbers: Mapping[Any, int] = inference.root_numbers
        if label is not None:
            self.root_numbers = {None: 0, label: self.root_numbers.get(True, UNDERIVABLE)}
        elif len(renaming.names) > 0 and inference.derived(_has_stand_ins):
            own = {renaming.own(each): n for n, each in enumerate(inference.answers, 1)}
            self.root_numbers = {None: 0} | {each: own[each] for each in sorted(own, key=sort_key)}

    @cached_property
    def columns(self) -> Ints:
        pieces = (np.arange(p.start, p.stop) if isinstance(p, range) else p for p in self.pieces)
        return np.concatenate([ints([]), *pieces], dtype=np.int32)

    def columns_at(self, own: Ints) -> Ints:
        """Return where some of the inference's columns stand. They must be in rising order."""
        found, done = [ints([])], 0
        for piece in self.pieces:
            within = own[slice(*own.searchsorted(ints([done, done + len(piece)])))] - done
            found.append(within + piece.start if isinstance(piece, range) else piece[within])
            done += len(piece)
        return np.concatenate(found)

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

    @cached_property
    def packed_roots(self) -> dict[Any, bytes]:
        """`root_numbers` as int32, or nothing if a label that equals one answer may mean another.

        True equals 1, but where the rules have `true` as well, it means that.
        """
        roots, goals = self.root_numbers, self.question.goals
        if goals.combines:
            roots = {key or (None,) * len(goals.outputs): n for key, n in roots.items()}
        if not _PLAIN.issuperset(map(type, chain(*roots) if goals.combines else roots)):
            return {}
        return {answer: np.int32(number).tobytes() for answer, number in roots.items()}

    def nearest(self, label: Any) -> int:
        """Return the root of a label that equals no answer, or UNDERIVABLE."""
        return labels.nearest(self.inference, self.renaming.shared(label))

    @cached_property
    def placed(self) -> Placed:
        assert self.exact and isinstance(self.exact.evaluator, evaluator.SmoothEvaluator)
        return self.exact.evaluator.placed[0].among(self.columns)


def _has_stand_ins(inference: Inference) -> bool:
    return bool(stand_ins_in(inference.answers))


def plain_roots(parts: Sequence[Part], labels: Iterable[Any]) -> Ints | None:
    """Return each label's root number, unless some label is not plainly one of its answers."""
    if len(parts) == 1:
        packed = map(parts[0].packed_roots.__getitem__, labels)
    else:
        packed = map(getitem, map(_packed_roots, parts), labels)
    try:
        return np.frombuffer(bytearray().join(packed), np.int32)
    except (KeyError, TypeError):
        return None


def root_numbers(parts: Sequence[Part], stated: Sequence[Any]) -> Ints:
    """Return the root number of each of the labels that `read_labels` gave."""
    if (numbers := plain_roots(parts, stated)) is not None:
        return numbers
    found = [part.root_numbers.get(label, UNDERIVABLE) for part, label in zip(cycle(parts), stated)]
    if UNDERIVABLE in found:
        missed = [row for row, number in enumerate(found) if number == UNDERIVABLE]
        inferences = [part.inference for part in dict.fromkeys(parts)]
        labels.check_kinds(inferences, [stated[row] for row in missed])
        for row in missed:
            found[row] = parts[row % len(parts)].nearest(stated[row])
    return np.array(found, np.int32)


def rows_by_part(parts: Sequence[Part]) -> dict[Part, Ints]:
    rows: dict[Part, list[int]] = {}
    for row, part in enumerate(parts):
        rows.setdefault(part, []).append(row)
    return {part: ints(own) for part, own in rows.items()}


class Mixture:
    """Each sample's own exact circuit."""

    semiring, is_smooth = Semiring.SUM, True

    def __init__(self, parts: Sequence[Part], size: int) -> None:
        """There is a part for each of so many samples, or one for all."""
        parts = parts if len(parts) > 1 else [parts[0]] * max(size, 1)
        self._parts, self._size = parts, size
        self.evaluator = evaluator.SmoothEvaluator(list(map(_placed, parts)))

    @cached_property
    def members(self) -> list[tuple[SemiringCircuit, Ints, Ints]]:
        """Each circuit, with its columns and its samples."""
        rows = rows_by_part(self._parts).items()
        return [(part.exact, part.columns, own[: self._size]) for part, own in rows if part.exact]


Circuits = SemiringCircuit | Mixture
