"""Gives each sample just the logits that its circuit reads, where a `learned` table is large."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from .._calls.narrowing import narrowed_part
from .._calls.parts import Part
from .._ground.arrays import Floats, Ints, ints
from ._backends.host import upload
from ._layout import Layout


class NarrowLayout(Layout):
    """Its rows differ in what their columns mean, so it has no runs."""

    def __init__(self, whole: Layout, refuse_mistakes: Callable[[], None]) -> None:
        self.dtype, self.device, self.size = whole.dtype, whole.device, whole.size
        self.runs, self.scored, self.is_shared = {}, {}, whole.is_shared
        self.width, self.column_starts, self._refuse = 0, ints([0]), refuse_mistakes

    def refuse_mistakes(self, logits: Floats, tensors: Mapping[str, Tensor]) -> None:
        self._refuse()


def narrow_rows(parts: Sequence[Part], size: int) -> tuple[list[Part], Ints]:
    """Return the narrow parts, and the call's columns that each sample reads; -1 is padding."""
    narrowed = {part: narrowed_part(part) for part in parts}
    width = max(len(columns) for _, columns in narrowed.values())
    read = np.full((len(parts), width), -1, np.int32)
    for row, part in zip(read, parts, strict=True):
        row[: len(narrowed[part][1])] = narrowed[part][1]
    return [narrowed[part][0] for part in parts], np.broadcast_to(read, (size, width))


def gathered(
    layout: Layout,
    read: Ints,
    tensors: Mapping[str, Tensor],
    choices: Tensor | None,
) -> Tensor:
    """Return these columns of the call's matrix, in the graph, without making that matrix.

    A table's tensor has no axis of samples here.
    """
    pool = [torch.zeros(1, dtype=layout.dtype, device=layout.device)]
    places, samples = np.zeros(read.shape, np.int32), np.arange(layout.size)[:, None]

    def add(source: Tensor, is_own: np.ndarray, within: np.ndarray) -> None:
        np.add(within, sum(map(len, pool)), out=places, where=is_own)
        pool.append(source.to(layout.device, layout.dtype).flatten())

    for name, run in layout.runs.items():
        column, count = read - run.columns.start, run.columns.stop - run.columns.start
        is_own = (column >= 0) & (column < count)
        if run.declared.kind != "learned":
            own = run.as_columns(torch, tensors[name].to(layout.device, run.dtype))
            add(own, is_own, column + count * samples)
        elif run.declared.classes is None:  # the logit of false is the 0 that the pool begins with
            add(tensors[name], is_own & (column & 1 == 1), column >> 1)
        else:
            add(tensors[name], is_own, column)
    if choices is not None:
        stride = choices.shape[1] if choices.dim() == 2 else 0
        add(choices, read >= layout.width, read - layout.width + stride * samples)
    chosen = upload(places.ravel(), layout.device, np.int32)
    return torch.cat(pool).index_select(0, chosen).view(read.shape)
