"""A hash of a run's examples, by which `--resume` tells that its data has changed."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from numbers import Number
from os import PathLike
from typing import Any

import numpy as np
import torch

from .task import Example

_PLAIN = (str, bytes, Number, PathLike, type(None))


def fingerprint(splits: Sequence[Sequence[Example]]) -> str:
    digest = hashlib.sha256()
    for examples in splits:
        digest.update(f"{len(examples)} examples".encode())
        for example in examples:
            digest.update(ascii(example.y).encode())
            for part in _parts(example.x):
                digest.update(part)
    return digest.hexdigest()


def _parts(x: Any) -> Iterator[bytes]:
    """Objects of other kinds count for nothing, since their text may differ between processes."""
    if isinstance(x, torch.Tensor) and x.layout == torch.strided:
        yield x.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()
    elif isinstance(x, np.ndarray) and not x.dtype.hasobject:
        yield x.tobytes()
    elif isinstance(x, _PLAIN):
        yield f"{x!s},".encode(errors="replace")
    elif isinstance(x, Mapping):
        yield from _parts(list(x.items()))
    elif isinstance(x, list | tuple):
        yield b"["
        for part in x:
            yield from _parts(part)
        yield b"]"
    elif dataclasses.is_dataclass(x):
        yield from _parts([getattr(x, f.name) for f in dataclasses.fields(x) if f.compare])
