"""Matches a tensor of labels to roots on its own device, so that the host need not wait for it."""

from fractions import Fraction
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._calls import labels
from .._calls.batch import UNKNOWN
from .._inference.protocol import UNDERIVABLE, Inference
from ._backends.protocol import MISTAKEN


class _LabelTable(NamedTuple):
    codes: Tensor  # [answers, columns] as a tensor of labels spells them, in rising order
    numbers: Tensor


def can_match(inference: Inference, y: Tensor, size: int) -> bool:
    """If not, the labels are of a wrong shape or kind, and the host says how."""
    types = labels.name_types(inference.question.goals)
    if inference.question.goals.output is None or y.dim() not in (1, 2) or len(y) != size:
        return False
    if any(types) and (y.is_floating_point() or y.dtype == torch.bool):
        return False
    if len(types) > 1 and y.shape[1:] != (len(types),):
        return False
    return not inference.answers or inference.derived(_has_shape, y.dim())


def _has_shape(inference: Inference, dimensions: int) -> bool:
    return any(len(code) == 1 or dimensions == 2 for code, _ in _codes(inference, dimensions))


def _codes(inference: Inference, dimensions: int) -> list[tuple[tuple[Fraction, ...], int]]:
    """Return each answer that such a tensor can hold, with its root number."""
    types = labels.name_types(inference.question.goals)
    places = [members and {each: n for n, each in enumerate(members)} for members in types]
    found = []
    for number, answer in enumerate(inference.answers, 1):
        if isinstance(answer, tuple) != (dimensions == 2):
            continue
        code: list[Any] = list(answer) if isinstance(answer, tuple) else [answer]
        for column, known in enumerate(places):
            if known:
                code[column] = known[code[column]]
        if all(isinstance(x, int | Fraction) and -(2**63) < x < 2**63 for x in code):
            found.append((tuple(map(Fraction, code)), number))
    return sorted(found)


@torch.inference_mode(False)
def _table(
    inference: Inference, row: torch.Size, dtype: torch.dtype, device: torch.device
) -> _LabelTable:
    kind = float if dtype.is_floating_point else int
    known = [
        (list(map(kind, code)), number)
        for code, number in _codes(inference, 1 + len(row))
        if len(code) == row.numel() and (kind is float or all(x.denominator == 1 for x in code))
    ]
    codes, numbers = zip(*known or [([0] * row.numel(), UNDERIVABLE)], strict=True)
    return _LabelTable(
        torch.tensor(codes, dtype=dtype, device=device), torch.tensor(numbers, device=device)
    )


def numbers_on_device(inference: Inference, y: Tensor) -> Tensor:
    dtype = torch.promote_types(y.dtype, torch.float32) if y.is_floating_point() else torch.long
    codes, numbers = inference.derived(_table, y.shape[1:], dtype, y.device)
    stated = y.to(dtype).reshape(len(y), codes.shape[1])
    if y.dim() == 1:
        places = torch.bucketize(stated[:, 0].contiguous(), _borders(codes[:, 0]))
    else:
        places = _match(codes, stated[:, None]).byte().argmax(1)
    found = torch.where(_match(codes[places], stated), numbers[places], UNDERIVABLE)
    if inference.question.goals.is_yes_or_no:
        found = found.masked_fill(found == UNDERIVABLE, MISTAKEN)
        return found.masked_fill(stated[:, 0] == UNKNOWN, 0)
    if y.is_floating_point():
        return found.masked_fill(stated.isnan().any(1), MISTAKEN)
    types = labels.name_types(inference.question.goals)
    typed = [(stated[:, column], len(members)) for column, members in enumerate(types) if members]
    for indices, _ in typed:
        found = found.masked_fill(indices == UNKNOWN, 0)
    for indices, count in typed:
        is_wrong = (indices.clamp(0, count - 1) != indices) & (indices != UNKNOWN)
        found = found.masked_fill(is_wrong, MISTAKEN)
    return found


def _borders(codes: Tensor) -> Tensor:
    """Return the last value that is nearest to each code but the last."""
    return (codes[:-1] + codes[1:]) / 2 if codes.is_floating_point() else codes[:-1].contiguous()


def _match(codes: Tensor, stated: Tensor) -> Tensor:
    if not codes.is_floating_point():
        return (codes == stated).all(-1)
    slack = codes.abs() * (2**-23 if codes.dtype == torch.float32 else 0)
    return ((codes - stated).abs() <= slack.clamp(min=labels.TOLERANCE)).all(-1)
