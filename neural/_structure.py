"""Turns keyed inputs, scorers and `given` numbers into the tensors of an ordinary call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._calls import batch as arrays
from .._calls.batch import UNKNOWN
from .._calls.cache import InferenceCache
from .._calls.keyed import Keyed, Keys, read_keys
from .._calls.numbers import as_numbers
from .._calls.structure import Structure
from .._core.program import TESTS, Input
from .._values import HOW_TO_WEIGH, to_python
from ._backends.host import read, upload
from ._inputs import as_indices, check_type, with_tensors
from ._weights import Weights


class Structured(dict[str, Tensor]):
    """A call's tensors, with the questions that its other inputs made.

    Without `shares_circuits`, every number is stated as a fact.
    """

    def __init__(
        self,
        cache: InferenceCache,
        stated: Mapping[str, Any],
        lengths: Any,
        weights: Weights,
        anchor: Tensor,
        shares_circuits: bool = True,
    ) -> None:
        declared = cache.program.inputs
        inputs = {name: value for name, value in stated.items() if value is not None}
        weights.refuse_as_inputs(inputs)
        arrays.check_names(cache.goals, dict.fromkeys(t.name for t in weights.learned) | inputs)
        self.keys_of: dict[str, list[Keys]] = {}
        self.scorers: dict[str, Any] = {}
        numbers = {}
        for name in [name for name in declared if name in inputs]:
            if declared[name].key_types:
                self._take_keys(declared[name], inputs, anchor)
            if declared[name].is_number:
                inputs[name] = numbers[name] = _numbers(declared[name], inputs[name])
        inputs = with_tensors(cache.program, inputs)
        size = arrays.batch_size(inputs)
        inputs |= weights.tables_for(size)
        tensors = {n: inputs[n] for n in declared if n in inputs and n not in numbers}
        for name, tensor in tensors.items():
            check_type(declared[name], tensor)
        _, questions = arrays.split(cache.goals, inputs, lengths, self.keys_of)
        scorers = tuple(self.scorers)
        self.structure = Structure(cache, size, questions, numbers, scorers, shares_circuits)
        for name, scorer in self.scorers.items():
            self.keys_of[name] = self.structure.keys(name)
            like = next((t for t in tensors.values() if t.is_floating_point()), anchor)
            tensors[name] = _scored(declared[name], scorer, self.keys_of[name], like)
        super().__init__((name, tensors[name]) for name in declared if name in tensors)
        if self.structure.tests is not None:
            self[TESTS] = torch.from_numpy(self.structure.tests)

    def _take_keys(self, declared: Input, inputs: dict[str, Any], anchor: Tensor) -> None:
        """Leave a padded tensor in place of `Keyed`, and nothing in place of a scorer."""
        name, value = declared.name, inputs[declared.name]
        if isinstance(value, Keyed):
            keys = self.keys_of[name] = read_keys(declared, value.keys)
            if callable(value.logits) and declared.kind != "given":
                inputs[name] = _scored(declared, value.logits, keys, anchor)
            else:
                inputs[name] = _padded(declared, value.logits, list(map(len, keys)))
        elif callable(value) and declared.kind != "given":
            self.scorers[name] = inputs.pop(name)
        else:
            expected = arrays.expected_shape(declared)
            raise Error(f"`{name}`: expected {expected}, got {type(value).__name__}")

    def padded_classes(self, what: str, declared: Input, stated: Any) -> Any:
        """Lay known classes out as the logits are, if they come by sample or by key."""
        name = declared.name
        own, width = self.keys_of[name], self[name].shape[1]
        if isinstance(stated, Keyed):
            keys = read_keys(declared, stated.keys)
            if len(keys) != len(own):
                raise Error(f"{what}: expected keys for {len(own)} samples, got {len(keys)}")
            classes = _listed_classes(what, stated.logits, list(map(len, keys)))
            known = [dict(zip(*pair, strict=False)) for pair in zip(keys, classes, strict=True)]
            for sample, (given, listed) in enumerate(zip(known, own, strict=True)):
                # A key that the rules do not ask a scorer about has no bearing on the answers.
                if name not in self.scorers and (strays := given.keys() - set(listed)):
                    raise Error(f"{what}: sample {sample} has no key {to_python(strays.pop())}")
            rows = [[k.get(key, UNKNOWN) for key in o] for k, o in zip(known, own, strict=True)]
        elif isinstance(stated, list | tuple):
            rows = _listed_classes(what, stated, list(map(len, own)))
        else:
            return stated
        table = [row[:width] + [UNKNOWN] * (width - len(row)) for row in rows]
        return torch.tensor(table, dtype=torch.long).reshape(len(own), width)


def _listed_classes(what: str, stated: Any, counts: list[int]) -> list[list[int]]:
    rows = [as_indices(what, row) for row in stated]
    sizes = [len(row) if row.dim() == 1 else -1 for row in rows]
    if len(rows) != len(counts) or any(map(int.__lt__, sizes, counts)):
        raise Error(f"{what}: expected a class for each key of each of the {len(counts)} samples")
    return [row.tolist() for row in rows]


def _numbers(declared: Input, stated: Any) -> Any:
    if isinstance(stated, Tensor):
        if stated.requires_grad and torch.is_grad_enabled():
            cause = f"`{declared.name}` is `given`, so no gradient reaches it; `detach()` it"
            raise Error(f"{cause}, or {HOW_TO_WEIGH}")
        stated = _shortest_decimals(stated) if stated.dtype == torch.bfloat16 else read(stated)
    return as_numbers(declared, stated)


def _shortest_decimals(rough: Tensor) -> Any:
    """NumPy has no bfloat16, so it cannot print one."""
    values = read(rough.float())
    found = values.astype(np.float64)
    for digits in (4, 3, 2, 1):
        rounded = np.char.mod(f"%.{digits}g", values).astype(np.float64)
        found = np.where(torch.tensor(rounded).bfloat16().float().numpy() == values, rounded, found)
    return found.reshape(rough.shape)


def _padded(declared: Input, values: Any, counts: list[int]) -> Any:
    """Return `[batch, n, ...]`, for samples with so many keys."""
    name, most = declared.name, max(counts, default=0)
    ending = _ending(declared)
    is_listed = isinstance(values, list | tuple)
    if not is_listed and not hasattr(values, "shape"):
        expected = "expected a tensor, or a list with a tensor for each sample"
        raise Error(f"`{name}`: {expected} in `Keyed`, got {type(values).__name__}")
    if not is_listed:
        shape = tuple(values.shape)
        if len(shape) < 2 or (shape[0], *shape[2:]) != (len(counts), *ending) or shape[1] < most:
            wanted = ", ".join(map(str, [len(counts), "n", *ending]))
            expected = f"expected the shape [{wanted}] for these keys, with n at least {most}"
            raise Error(f"`{name}`: {expected}, got {list(shape)}")
        return values
    if len(values) != len(counts):
        raise Error(f"`{name}` has keys for {len(counts)} samples, but logits for {len(values)}")
    rows = [_sample_values(declared, own) for own in values]
    for sample, (row, count) in enumerate(zip(rows, counts, strict=True)):
        if tuple(row.shape) != (count, *ending) and (count or 0 not in row.shape[:1]):
            expected = f"expected the shape {[count, *ending]} for the keys of sample {sample}"
            raise Error(f"`{name}`: {expected}, got {list(row.shape)}")
    filled = [row for row in rows if len(row)] or [row.reshape(0, *ending) for row in rows]
    if not filled:
        return torch.zeros(0, 0, *ending, dtype=torch.long if declared.kind == "given" else None)
    if declared.is_number:
        # Each number keeps the decimal that it means in its own precision.
        is_mixed = len({row.dtype for row in filled}) > 1
        filled = [row.astype(str).astype(float) for row in filled] if is_mixed else filled
        return np.concatenate(filled)[_places(counts)]
    return by_sample(torch.cat(filled), counts)


def _ending(declared: Input) -> tuple[int, ...]:
    return () if declared.classes is None or declared.kind == "given" else (declared.width,)


def _sample_values(declared: Input, stated: Any) -> Any:
    if declared.is_number:
        return _numbers(declared, stated)
    if declared.kind == "given":
        return as_indices(f"`{declared.name}`", stated)
    is_by_key = isinstance(stated, list | tuple) and all(isinstance(x, Tensor) for x in stated)
    if is_by_key and len({logits.shape for logits in stated}) < 2:
        stated = torch.stack(list(stated)) if stated else torch.zeros(0)
    check_type(declared, stated)
    return stated


def _places(counts: Sequence[int]) -> Any:
    """Return `[batch, n]`: each key's place among all the samples'. Padding takes the first."""
    sizes = np.array(counts, np.int64)[:, None]
    within = np.arange(max(counts, default=0))
    return np.where(within < sizes, sizes.cumsum(0) - sizes + within, 0)


def by_sample(rows: Tensor, counts: Sequence[int]) -> Tensor:
    places = _places(counts)
    chosen = rows.index_select(0, upload(places.ravel(), rows.device))
    return chosen.reshape(*places.shape, *rows.shape[1:])


def _scored(declared: Input, scorer: Any, keys: list[Keys], like: Tensor) -> Tensor:
    name, ending = declared.name, _ending(declared)
    samples = [sample for sample, own in enumerate(keys) for _ in own]
    if not samples:
        # A loss must still have a gradient, though nothing was scored.
        return like.new_zeros(len(keys), 0, *ending).requires_grad_()
    try:
        logits = scorer(samples, [to_python(key) for own in keys for key in own])
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # it came from within the scorer
            raise
        raise Error(f"`{name}`: expected a scorer that takes `(samples, keys)`; {error}") from None
    if isinstance(logits, Mapping) and name in logits:  # from an `Adapter`
        logits = logits[name]
    check_type(declared, logits)
    if logits.shape == (len(samples), 1) and not ending:
        logits = logits.squeeze(1)
    if logits.shape != (len(samples), *ending):
        expected = f"expected logits of shape {[len(samples), *ending]} from the scorer"
        raise Error(f"`{name}`: {expected}, one for each key, got {list(logits.shape)}")
    return by_sample(logits, list(map(len, keys)))
