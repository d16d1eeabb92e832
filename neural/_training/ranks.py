"""Sharing a run among the processes that `torchrun` starts. With one process, nothing is shared."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .task import Example

Item = TypeVar("Item")


@contextmanager
def joined() -> Iterator[None]:
    launched = int(os.environ.get("WORLD_SIZE", "1")) > 1 and not dist.is_initialized()
    if launched:
        dist.init_process_group("gloo")
    try:
        yield
    finally:
        if launched:
            dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def share(items: Sequence[Item]) -> list[Item]:
    return [items[place] for place in range(rank(), len(items), count())]


def gathered(item: Item) -> list[Item]:
    items: list[Any] = [item] * count()
    if count() > 1:
        dist.all_gather_object(items, item)
    return items


def parallel(learner: nn.Module) -> nn.Module:
    if count() == 1:
        return learner
    return nn.parallel.DistributedDataParallel(learner, find_unused_parameters=True)


def agree_on_buffers(learner: nn.Module) -> None:
    """Batch statistics drift apart in each process's last step."""
    for buffer in learner.buffers() if count() > 1 else ():
        dist.broadcast(buffer, 0)


def backward(model: nn.Module, batch: Sequence[Example]) -> tuple[float, int]:
    """Backpropagate the mean loss of a whole batch. Returns its total and how many counted."""
    own = share(batch)
    # A process with no example still takes part, with one that does not count.
    losses, counted = model(own or batch[:1])
    counted = counted & bool(own)
    total: Tensor = losses.masked_fill(~counted, 0.0).sum()
    sums = torch.stack([total.detach().cpu().double(), counted.sum().cpu().double()])
    if count() > 1:
        dist.all_reduce(sums)
    # The processes' gradients are averaged, hence the factor.
    (total * count() / max(int(sums[1]), 1)).backward()
    return sums[0].item(), int(sums[1])


def say(text: str) -> None:
    if rank() == 0:
        print(text, flush=True)
