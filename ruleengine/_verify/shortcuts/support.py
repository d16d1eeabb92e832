"""Reads the worlds that a user says occur."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._calls.arrays import Arrays
from ..._calls.batch import check_names, cropped, named_arrays
from ..._calls.keyed import Keyed
from ..._calls.numbers import as_numbers
from ..._calls.preparing import Preparer
from ..._calls.reading import read_call
from ..._core.program import Input
from ..._diagnostics import Error
from ..._ground.question import Goals, Question
from ..._inference.protocol import Settings
from .clock import Clock
from .maps import OPEN, Table
from .samples import Samples


class _ClassArrays(Arrays):
    """Each input has classes in place of logits."""

    def logits(self, declared: Input, stated: Any) -> Any:
        return stated

    def class_axis(self, declared: Input) -> tuple[int, ...]:
        return ()


def samples_in(goals: Goals, support: object, lengths: object, clock: Clock) -> list[Samples]:
    program = goals.program
    if not isinstance(support, Mapping):
        example = f'{{"{next(iter(program.inputs), "name")}": classes}}'
        raise Error(f"expected `support` as a dict such as {example}, got {type(support).__name__}")
    learned = [name for name, each in program.inputs.items() if each.kind == "learned"]
    if stated := [name for name in learned if name in support]:
        raise Error(f"`support` names `{stated[0]}`, which is `learned`; leave it out")
    _check_names(goals, support, learned)
    inputs, lengths = dict(support), dict(named_arrays("lengths", lengths, support))
    for name in program.inputs.keys() & support.keys():
        if (declared := program.inputs[name]).key_types:
            keys, classes = _keyed(declared, support[name])
            inputs[name] = Keyed(keys, _padded(declared, classes)[0])
        else:
            inputs[name], sizes = _padded(declared, support[name])
            lengths = lengths if sizes is None else {name: sizes} | lengths
    shapes = {name: [len(axis or ()) for axis in program.inputs[name].axes] for name in learned}
    tables = {name: np.zeros(shape, int) for name, shape in shapes.items()}
    preparer = Preparer(goals, "exact", Settings(clock.limits()))
    call = read_call(
        preparer, inputs, lengths, kit=_ClassArrays(), tables=tables, shares_circuits=False
    )
    call.check_values("`support` of ")
    arrays = {n: np.full_like(own, OPEN) if n in tables else own for n, own in call.arrays.items()}
    found = []
    for question, numbered in call.groups():
        found.append(own := Samples(question, clock, worlds_of(question, arrays, numbered)))
        if goals.evidence and not (is_met := own.meet_evidence()).all():
            cause = f"sample {numbered[is_met.argmin()]} of `support` breaks the evidence"
            raise Error(f"{cause} or a `never`, so it cannot occur; leave it out")
    return found


def worlds_of(question: Question, arrays: Mapping[str, Any], rows: Any) -> Table:
    """Lay some samples' arrays side by side, as `[samples, variables]`."""
    parts = [
        cropped(arrays[name], rows, shape).reshape(len(rows), int(np.prod(shape)))
        for name, shape in question.variable_shapes
    ]
    return np.hstack([np.empty((len(rows), 0), np.int64), *parts])


def _check_names(goals: Goals, support: Mapping[str, Any], learned: list[str]) -> None:
    inputs = goals.program.inputs
    missing = [n for n in goals.plan().inputs if n in inputs and n not in [*support, *learned]]
    check_names(goals, [*support, *learned, *missing])
    if missing:
        raise Error(f"`support` lacks `{missing[0]}`: expected {_expected(inputs[missing[0]])}")


def _expected(declared: Input) -> str:
    what = "class indices" if declared.classes else "numbers" if declared.is_number else "booleans"
    if declared.key_types:
        return f"a pair of each sample's keys and their {what}"
    axes = ["samples", *("n" if axis is None else str(len(axis)) for axis in declared.axes)]
    return f"{what} of shape [{', '.join(axes)}]"


def _keyed(declared: Input, value: Any) -> tuple[Any, Any]:
    if isinstance(value, Keyed):
        return value.keys, value.logits
    if not isinstance(value, tuple) or len(value) != 2:
        raise Error(f"`support` of `{declared.name}`: expected {_expected(declared)}")
    return value


def _listed(value: Any) -> Any:
    """Return arrays and tensors, on any device and at any depth, as lists."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if hasattr(value, "tolist") and getattr(value, "dtype", None) != np.dtype(object):
        return value.tolist()
    is_listing = isinstance(value, list | tuple | range | np.ndarray)
    return list(map(_listed, value)) if is_listing else value


def _padded(declared: Input, stated: Any) -> tuple[Any, list[tuple[int, ...]] | None]:
    """Return `[samples, ...]`, and each sample's shape if they differ."""
    problem = f"`support` of `{declared.name}`: expected {_expected(declared)}"
    if not isinstance(rows := _listed(stated), list):
        raise Error(f"{problem}, got {type(stated).__name__}")
    if not rows:
        raise Error("expected one sample at least in `support`; leave it out for every world")
    try:
        samples = list(map(np.array, rows))
    except ValueError:
        raise Error(f"{problem}, but the rows of one sample differ in length") from None
    for number, sample in enumerate(samples):
        pairs = zip(declared.axes, sample.shape, strict=False)
        if sample.ndim != len(declared.axes) or any(axis and len(axis) != n for axis, n in pairs):
            raise Error(f"{problem}, but sample {number} has the shape {list(sample.shape)}")
        if not declared.is_number and sample.size and sample.dtype.kind not in "biu":
            advice = f'`kb.classes("{declared.name}")` lists the classes in order'
            raise Error(f"{problem}, but sample {number} has {sample.ravel()[0]}; {advice}")
    shapes = [sample.shape for sample in samples]
    if len(set(shapes)) < 2:
        return as_numbers(declared, stated) if declared.is_number else np.array(rows, int), None
    array = np.zeros((len(samples), *np.max(shapes, 0)), float if declared.is_number else int)
    for row, sample in zip(array, samples, strict=True):
        own = as_numbers(declared, sample) if declared.is_number else sample
        row[tuple(map(slice, sample.shape))] = own
    return array, shapes
