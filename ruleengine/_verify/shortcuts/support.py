"""Reads the worlds that a user says occur."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._calls.batch import check_classes, check_names, cropped, named_arrays, split
from ..._calls.cache import InferenceCache
from ..._calls.keyed import Keyed, Keys, read_keys
from ..._calls.numbers import as_numbers
from ..._calls.structure import Structure
from ..._core.program import Input, Program
from ..._diagnostics import Error
from ..._ground.question import Goals, Question
from ..._inference.protocol import Settings
from .clock import Clock
from .maps import OPEN, Table
from .samples import Samples


def samples_in(goals: Goals, support: object, lengths: object, clock: Clock) -> list[Samples]:
    program = goals.program
    if not isinstance(support, Mapping):
        example = f'{{"{next(iter(program.inputs), "name")}": classes}}'
        raise Error(f"expected `support` as a dict such as {example}, got {type(support).__name__}")
    learned = [name for name, each in program.inputs.items() if each.kind == "learned"]
    if stated := [name for name in learned if name in support]:
        raise Error(f"`support` names `{stated[0]}`, which is `learned`; leave it out")
    _check_names(goals, support, learned)
    lengths = dict(named_arrays("lengths", lengths, support))
    arrays, keys = dict[str, Any](), dict[str, list[Keys]]()
    for name, declared in program.inputs.items():
        if name not in support:
            continue
        value = support[name]
        if declared.key_types:
            keys[name], value = _keyed(declared, value)
        arrays[name], sizes = _padded(declared, value)
        if sizes is not None and not declared.key_types:
            lengths.setdefault(name, sizes)
    facts = {name: support[name] for name in program.facts if name in support}
    counts = {name: len(own) for name, own in arrays.items()}
    size = next(iter(counts.values()), 1)
    if not size:
        raise Error("expected one sample at least in `support`; leave it out for every world")
    for name in learned:
        shape = [len(axis or ()) for axis in program.inputs[name].axes]
        arrays[name] = np.broadcast_to(OPEN, (size, *shape))
    numbers = {name: own for name, own in arrays.items() if program.inputs[name].is_number}
    # `split` expects logits, whose last axis has the classes.
    shaped = {name: _shaped_as_logits(program.inputs[name], own) for name, own in arrays.items()}
    size, questions = split(goals, shaped | facts, lengths, keys)
    if numbers:
        cache = InferenceCache(goals, "exact", Settings(clock.limits()))
        questions = Structure(cache, size, questions, numbers, (), shares_circuits=False).questions
    found = []
    for question, rows in questions:
        numbered = np.arange(size) if rows is None else np.array(rows)
        _check_classes(program, question, arrays, numbered)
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
    check_names(goals, dict.fromkeys([*support, *learned, *missing]))
    if missing:
        raise Error(f"`support` lacks `{missing[0]}`: expected {_expected(inputs[missing[0]])}")


def _expected(declared: Input) -> str:
    what = "class indices" if declared.classes else "numbers" if declared.is_number else "booleans"
    if declared.key_types:
        return f"a pair of each sample's keys and their {what}"
    axes = ["samples", *("n" if axis is None else str(len(axis)) for axis in declared.axes)]
    return f"{what} of shape [{', '.join(axes)}]"


def _keyed(declared: Input, value: Any) -> tuple[list[Keys], Any]:
    if isinstance(value, Keyed):
        value = value.keys, value.logits
    problem = Error(f"`support` of `{declared.name}`: expected {_expected(declared)}")
    if not isinstance(value, tuple) or len(value) != 2:
        raise problem
    keys, classes = read_keys(declared, value[0]), _listed(value[1])
    if not isinstance(classes, list) or len(classes) != len(keys):
        raise problem
    for own, listed in zip(keys, classes, strict=True):
        if not isinstance(listed, list) or len(listed) < len(own):
            raise problem
    return keys, classes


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


def _shaped_as_logits(declared: Input, array: Any) -> Any:
    if declared.kind == "given" or declared.classes is None:
        return array
    return np.broadcast_to(array[..., None], (*array.shape, declared.width))


def _check_classes(
    program: Program, question: Question, arrays: Mapping[str, Any], rows: Any
) -> None:
    for name, shape in question.variable_shapes:
        if (declared := program.inputs[name]).kind != "learned":
            own = cropped(arrays[name], rows, shape)
            check_classes(f"`support` of `{name}`", declared, own, may_be_unknown=False)
