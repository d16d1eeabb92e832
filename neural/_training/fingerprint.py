"""Hashes by which `--resume` tells that a run's examples or its code have changed."""

import ast
import dataclasses
import hashlib
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .joint import ByOutput
from .task import Example

_PLAIN = (str, bytes, Number, PathLike, type(None))


def fingerprint(splits: Sequence[Sequence[Example]]) -> str:
    digest = hashlib.sha256()
    for examples in splits:
        digest.update(f"{len(examples)} examples".encode())
        for example in examples:
            digest.update(_label_text(example.y).encode())
            for part in _parts(example.x):
                digest.update(part)
    return digest.hexdigest()


def _label_text(y: Any) -> str:
    """A set's order differs between processes."""
    if isinstance(y, ByOutput):
        return ascii({name: _label_text(own) for name, own in y.items()})
    return ascii(sorted(map(ascii, y)) if isinstance(y, set | frozenset) else y)


def code_fingerprint(functions: Iterable[Any]) -> str:
    return hashlib.sha256(ascii(list(map(_code, functions))).encode()).hexdigest()


def _code(function: Any) -> object:
    """Take the whole file without its comments, since a function may use anything in it."""
    if isinstance(function, partial):
        return _code(function.func), list(_parts([function.args, function.keywords]))
    function = inspect.unwrap(function)
    named = function if hasattr(function, "__qualname__") else type(function)
    try:
        text = Path(inspect.getfile(named)).read_bytes()
        return named.__qualname__, ast.unparse(ast.parse(text))
    except (OSError, TypeError, SyntaxError, ValueError):  # it is built in, or has no source
        return named.__qualname__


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
