"""What reading a call needs of PyTorch, and the warning about probabilities."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import Error
from .._calls.arrays import NUMPY, Arrays
from .._calls.call import Call
from .._calls.keyed import key_places
from .._calls.reading import known_classes
from .._core.program import Input
from .._values import HOW_TO_WEIGH
from ._backends.host import CPU, is_readable, is_transformed, read, untransformed, upload
from ._distributions import TorchDistributions


@dataclass
class Tensors(Arrays):
    """`anchor` has the type and the device for a call that has no logits."""

    anchor: Tensor | None = None

    def distributions(
        self, declared: Input, pieces: Sequence[Any], counts: list[int] | None = None
    ) -> TorchDistributions:
        return TorchDistributions(declared, pieces, counts)

    def numbers(self, declared: Input, stated: Any) -> NDArray[Any]:
        if isinstance(stated, Tensor):
            if stated.requires_grad and torch.is_grad_enabled():
                cause = f"`{declared.name}` is `given`, so no gradient reaches it; `detach()` it"
                raise Error(f"{cause}, or {HOW_TO_WEIGH}")
            if is_transformed():
                with untransformed(stated, declared.name) as plain:
                    return self.numbers(declared, plain)
            stated = _shortest_decimals(stated) if stated.dtype == torch.bfloat16 else read(stated)
        return super().numbers(declared, stated)

    def classes(self, what: str, stated: Any) -> Tensor:
        try:
            tensor = stated if isinstance(stated, Tensor) else torch.as_tensor(stated, device=CPU)
        except (TypeError, ValueError, RuntimeError):
            raise Error(f"{what}: expected a tensor of class indices or booleans") from None
        if tensor.is_floating_point() and tensor.numel():
            raise Error(f"{what}: expected class indices or booleans, got {tensor.dtype}")
        return tensor.long()

    def logits(self, declared: Input, stated: Any) -> Tensor:
        if isinstance(stated, Tensor) and stated.is_floating_point():
            return stated
        found = stated.dtype if isinstance(stated, Tensor) else type(stated).__name__
        raise Error(f"`{declared.name}`: expected a floating-point tensor of logits, got {found}")

    def stacked(self, stated: Any) -> Any:
        is_by_key = isinstance(stated, list | tuple) and all(isinstance(x, Tensor) for x in stated)
        if is_by_key and len({values.shape for values in stated}) < 2:
            return torch.stack(list(stated)) if stated else torch.zeros(0, device=CPU)
        return stated

    def of(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array)

    def at_hand(self, array: Tensor) -> NDArray[Any] | None:
        return read(array) if is_readable(array) else None

    def for_all(self, table: Tensor, size: int) -> Tensor:
        return table.expand(size, *table.shape)

    def no_logits(self, shape: tuple[int, ...], others: Iterable[Any]) -> Tensor:
        floats = (own for own in others if isinstance(own, Tensor) and own.is_floating_point())
        like = next(floats, torch.zeros((), device=CPU) if self.anchor is None else self.anchor)
        return like.new_zeros(shape).requires_grad_()  # a loss must still have a gradient

    def taken(self, pieces: Sequence[Tensor], places: NDArray[np.int64]) -> Tensor:
        rows = pieces[0] if len(pieces) == 1 else torch.cat(list(pieces))
        chosen = rows.index_select(0, upload(places.ravel(), rows.device))
        return chosen.reshape(*places.shape, *rows.shape[1:])


def by_sample(rows: Tensor, counts: Sequence[int]) -> Tensor:
    """Pad the rows of all the samples' keys to `[batch, n, ...]`."""
    return Tensors().taken([rows], key_places(counts))


def on_host(call: Call) -> Call:
    """Return the call with NumPy's arrays, whose values have been checked."""

    def arrays(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        return {
            name: read(own.float() if own.dtype == torch.bfloat16 else own)
            for name, own in tensors.items()
        }

    found = call._replace(arrays=arrays(call.arrays), observed={})
    found.check_values()
    return found._replace(observed=known_classes(NUMPY, found, arrays(call.observed)))


def _shortest_decimals(rough: Tensor) -> Any:
    """NumPy has no bfloat16, so it cannot print one."""
    values = read(rough.float())
    found = values.astype(np.float64)
    for digits in (4, 3, 2, 1):
        rounded = np.char.mod(f"%.{digits}g", values).astype(np.float64)
        is_same = torch.tensor(rounded, device=CPU).bfloat16().float().numpy() == values
        found = np.where(is_same, rounded, found)
    return found.reshape(rough.shape)


def warn_of_probabilities(declared: Input, tensor: Tensor, stacklevel: int) -> None:
    if declared.kind in ("given", "learned") or declared.width < 2 or tensor.is_meta:
        return
    # Padding is often 0 or NaN.
    values = tensor.detach().float().cpu().nan_to_num(nan=0.0)
    if not values.any() or ((values < 0) | (values > 1)).any():
        return
    name, totals = declared.name, values.sum(-1)
    if declared.classes is None:
        advice = f"if they come from a sigmoid, leave that out or pass `{name}.logit()`"
    elif (((totals - 1).abs() < 1e-2) | (totals == 0)).all():
        advice = f"pass `{name}.log()`"
    else:
        return
    cause = f"`{name}` looks like probabilities, but logits are expected"
    warnings.warn(f"{cause}; {advice}", stacklevel=stacklevel + 1)
