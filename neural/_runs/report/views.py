"""Turns a sample, or a part of one, into something small that a page can show."""

import base64
import dataclasses
import io
import reprlib
from collections.abc import Mapping, Sequence
from itertools import islice
from numbers import Number
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from ...._diagnostics import printable
from ..._training.concepts import Concept
from ..._training.task import Example, Task
from ...networks._picture_files import in_8_bits

_SIDE, _MOST_PIXELS_OF_A_PNG = 96, 32 * 32
_LEAST_SIDE = 8  # a smaller array is taken for numbers
_MOST_LETTERS, _MOST_NUMBERS = 600, 8
_MOST_ITEMS, _MOST_FIELDS, _MAX_DEPTH = 16, 100, 3
FURTHER_FIELDS = "…"


class View(NamedTuple):
    """Only one of its parts is filled."""

    text: str = ""
    picture: str = ""  # a data URL
    items: tuple["View", ...] = ()
    fields: tuple[tuple[str, "View"], ...] = ()


def clipped(text: object, most: int = 60) -> str:
    whole = str(text)
    kept = whole if len(whole) <= most else whole[: most - 1] + "…"
    return printable(kept.replace("\t", " ").replace("\r\n", "\n"))


def whole_sample(task: Task, example: Example, concepts: Sequence[Concept]) -> View:
    shown = task.show(example)
    if shown is not None:
        return view(shown)
    # Three grey pictures have the shape of one in colour.
    counts = {example.size, len(concepts), *map(len, example.symbols.values())}
    is_stack = getattr(example.x, "ndim", 0) == 3 and len(example.x) in counts - {1}
    return view(list(example.x) if is_stack else example.x)


def part_of_sample(task: Task, example: Example, concept: Concept, count: int) -> View:
    """Return what the network read for a concept, whose input has `count` indices here."""
    shown = task.show(example, concept.input, concept.position)
    if shown is not None:
        return view(shown)
    x = example.x
    if isinstance(x, Mapping):
        x = x.get(concept.input, x)
    has_rows = isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 1
    return view(x[concept.position] if concept.key and has_rows and len(x) == count else x)


def view(thing: Any, depth: int = 0) -> View:
    if isinstance(thing, torch.Tensor):
        thing = thing.detach().cpu().to_dense()
        thing = (thing.float() if thing.is_floating_point() else thing).numpy()
    if isinstance(thing, np.ndarray):
        return _array(thing, depth)
    if isinstance(thing, Image.Image):
        return View(picture=_data_url(thing))
    if isinstance(thing, str | Number | PathLike):
        return View(clipped(thing, _MOST_LETTERS))
    if dataclasses.is_dataclass(thing):
        thing = {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}
    if isinstance(thing, Mapping) and depth < _MAX_DEPTH:
        fields = [(clipped(k), view(v, depth + 1)) for k, v in islice(thing.items(), _MOST_FIELDS)]
        if len(thing) > _MOST_FIELDS:
            fields.append((FURTHER_FIELDS, View(f"{len(thing) - _MOST_FIELDS:,} more")))
        return View(fields=tuple(fields))
    if isinstance(thing, list | tuple) and depth < _MAX_DEPTH:
        return _listed(thing, depth)
    return View(clipped(reprlib.repr(thing), _MOST_LETTERS))


def _listed(things: Any, depth: int) -> View:
    items = [view(each, depth + 1) for each in things[:_MOST_ITEMS]]
    if len(things) > _MOST_ITEMS:
        items.append(View(f"and {len(things) - _MOST_ITEMS:,} more"))
    return View(items=tuple(items))


def _array(array: Any, depth: int) -> View:
    if array.dtype.kind not in "biuf":
        return view(array.tolist(), depth)
    if array.ndim == 3 and len(array) in (1, 3):
        array = array.transpose(1, 2, 0)
    is_flat = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3))
    if is_flat and min(array.shape[:2]) >= _LEAST_SIDE:
        return view(in_8_bits(np.nan_to_num(array.squeeze().astype(np.float32))))
    if array.ndim > 1 and depth < _MAX_DEPTH:
        return _listed(array, depth)
    numbers = [f"{number:.4g}" for number in array.ravel()[:_MOST_NUMBERS].tolist()]
    rest = f", … ({array.size:,} in all)" if array.size > _MOST_NUMBERS else ""
    return View(", ".join(numbers) + rest)


def _data_url(picture: Image.Image) -> str:
    small = picture.convert("L" if picture.mode == "L" else "RGB")
    small.thumbnail((_SIDE, _SIDE))
    kind = "png" if small.width * small.height <= _MOST_PIXELS_OF_A_PNG else "jpeg"
    small.save(file := io.BytesIO(), kind, quality=70, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
