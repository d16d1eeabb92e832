"""Checks a batch of inputs, splits it by size, and lays each part out in columns.

Arrays may be NumPy's or PyTorch's; `xp` is the module that they belong to.
"""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._core.program import Input
from .._diagnostics import Error, did_you_mean
from .._ground.question import Goals, Question
from .._values import Row
from .sample_facts import facts_of_samples

Array = Any
UNKNOWN = -100


def check_names(goals: Goals, given: Mapping[str, object]) -> None:
    program = goals.program
    known = [*program.inputs, *program.facts]
    for name in given:
        if name not in known:
            advice = did_you_mean(name, known, f"expected {', '.join(known) or 'no inputs'}")
            if name in program.tables:
                advice = "; its facts were loaded with the rules, for all samples"
            raise Error(f"`{name}` is not an input of {program.parsed.main.name}{advice}")
    for name in goals.plan().inputs:
        declared = program.inputs.get(name)
        if name not in given:
            what = expected_shape(declared) if declared else "one list of tuples for each sample"
            raise Error(f"missing the input `{name}`: expected {what}")


def batch_size(inputs: Mapping[str, Any]) -> int:
    sized = (x for x in inputs.values() if getattr(x, "ndim", isinstance(x, list | tuple)))
    return next(map(len, sized), 1)


def expected_shape(declared: Input) -> str:
    if declared.key_types and declared.kind == "given":
        return "`Keyed(keys, values)`"
    if declared.key_types:
        return "`Keyed(keys, logits)`, or a function `scorer(samples, keys)`"
    free = iter("nmpqrstuvw" * len(declared.axes))
    axes = ["batch", *(next(free) if axis is None else str(len(axis)) for axis in declared.axes)]
    if declared.kind == "given":
        kind = "booleans" if declared.classes is None else "class indices"
        kind = "numbers" if declared.is_number else kind
        return f"{kind} of shape [{', '.join(axes)}]"
    classes = [] if declared.classes is None else [str(declared.width)]
    return f"logits of shape [{', '.join(axes + classes)}]"


def index_shape(declared: Input, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Check an array's shape, and return the part that is neither batch nor classes."""
    wanted = [None if axis is None else len(axis) for axis in declared.axes]
    if declared.kind != "given" and declared.classes is not None:
        wanted.append(declared.width)
    if declared.span.source.is_generated and len(shape) == 1 + len(wanted):
        # A `.pl` query reads the positions that it names, so any others are left out.
        axes = zip(shape[1:], declared.axes, strict=False)
        used = [min(found, len(axis)) if axis else found for found, axis in axes]
        shape = (shape[0], *used, *shape[1 + len(used) :])
    if len(shape) != 1 + len(wanted) or any(
        size is not None and size != found for size, found in zip(wanted, shape[1:], strict=True)
    ):
        hint = "; add a batch axis" if len(shape) == len(wanted) else ""
        expected = expected_shape(declared)
        raise Error(f"`{declared.name}`: expected {expected}, got {list(shape)}{hint}")
    return tuple(shape[1 : 1 + len(declared.axes)])


def split(
    goals: Goals,
    inputs: Mapping[str, Array],
    lengths: Mapping[str, Array] | None,
    keys: Mapping[str, Sequence[tuple[Row, ...]]] = {},
) -> tuple[int, list[tuple[Question, list[int] | None]]]:
    """Return the batch size, and each question with its samples, or None for all of them."""
    program = goals.program
    with_arrays = (declared for name, declared in program.inputs.items() if name in inputs)
    shapes = {each.name: index_shape(each, inputs[each.name].shape) for each in with_arrays}
    facts = facts_of_samples(program, {n: inputs[n] for n in program.facts if n in inputs})
    sizes = {name: len(inputs[name]) for name in shapes} | {n: len(f) for n, f in facts.items()}
    size = next(iter(sizes.values()), 1)
    if any(other != size for other in sizes.values()):
        listed = ", ".join(f"`{name}` has {count}" for name, count in sizes.items())
        raise Error(f"expected the same batch size in every input, but {listed}")
    if not (lengths or facts or keys) or size == 0:
        no_facts = tuple((name, frozenset[Row]()) for name in facts)
        shapes |= dict.fromkeys(keys, (0,))
        empty = Question(goals, tuple(shapes.items()), no_facts, keys=tuple((n, ()) for n in keys))
        return size, [(empty, None)]
    columns: dict[str, Sequence[Any]] = {name: [shape] * size for name, shape in shapes.items()}
    columns |= {name: [(len(each),) for each in own] for name, own in keys.items()}
    for name, stated in named_arrays("lengths", lengths, shapes).items():
        columns[name] = _own_shapes(program.inputs[name], shapes[name], stated, size)
    samples: dict[tuple[Any, ...], list[int]] = {}
    by_sample = zip(*columns.values(), *facts.values(), *keys.values(), strict=True)
    for sample, parts in enumerate(by_sample):
        samples.setdefault(parts, []).append(sample)
    groups: list[tuple[Question, list[int] | None]] = []
    for parts, rows in samples.items():
        named, ends = (
            tuple(zip([*shapes, *facts, *keys], parts, strict=True)),
            len(parts) - len(keys),
        )
        question = Question(
            goals, named[: len(shapes)], named[len(shapes) : ends], keys=named[ends:]
        )
        groups.append((question, rows if len(samples) > 1 else None))
    return size, groups


def named_arrays(what: str, arrays: object, known: Iterable[str]) -> Mapping[str, Array]:
    if arrays is None:
        return {}
    if not isinstance(arrays, Mapping):
        example = f'{{"{next(iter(known), "name")}": ...}}'
        raise Error(f"expected `{what}` as a dict such as {example}, got {type(arrays).__name__}")
    for name in arrays:
        if name not in known:
            raise Error(f"`{what}` names `{name}`; expected one of {', '.join(known) or 'none'}")
    return arrays


def _own_shapes(
    declared: Input, padded: tuple[int, ...], stated: Array, size: int
) -> list[tuple[int, ...]]:
    free = [axis for axis, members in enumerate(declared.axes) if members is None]
    where = f"`lengths` of `{declared.name}`"
    if declared.key_types:
        raise Error(f"{where}: a keyed input needs none, since each sample's keys give its length")
    if not free:
        raise Error(f"{where}: expected an input with an `int` index, but its sizes are fixed")
    lengths = stated.tolist() if hasattr(stated, "tolist") else stated
    if not isinstance(lengths, list | tuple) or len(lengths) != size:
        raise Error(f"{where}: expected one length for each of the {size} samples")
    known: dict[object, tuple[int, ...]] = {}
    shapes = []
    for length in lengths:
        key = tuple(length) if isinstance(length, list | tuple) else (length,) * len(free)
        if not all(isinstance(n, numbers.Integral) for n in key):
            raise Error(f"{where}: expected whole numbers, got {length!r}")
        if len(key) not in (len(free), len(padded)):
            expected = "one length" if len(free) == 1 else f"{len(free)} sizes"
            advice = "for a mask, pass `mask.sum(1)`"
            raise Error(f"{where}: expected {expected} for each sample, got {length}; {advice}")
        if key not in known:
            shape = list(padded)
            axes = free if len(key) == len(free) else range(len(padded))
            for axis, n in zip(axes, key, strict=False):
                shape[axis] = int(n)
            if any(
                not (0 <= n <= padded[axis] if axis in free else n == padded[axis])
                for axis, n in enumerate(shape)
            ):
                raise Error(f"{where}: expected sizes from 0 up to {list(padded)}, got {length}")
            known[key] = tuple(shape)
        shapes.append(known[key])
    return shapes


def cropped(array: Array, rows: Array | None, shape: tuple[int, ...]) -> Array:
    """Take some samples, without their padding."""
    if array.shape[1 : 1 + len(shape)] != shape:
        array = array[(slice(None), *map(slice, shape))]
    return array if rows is None else array[rows]


def as_columns(xp: Any, declared: Input, array: Array, dtype: Any) -> Array:
    """Return logits `[batch, columns]`, with a column for each class of each index."""
    if declared.kind == "given":
        sure, never = (xp.full((), x, dtype=dtype, device=array.device) for x in (0, -math.inf))
        classes = xp.arange(declared.width, device=array.device)
        array = xp.where(array[..., None] == classes, sure, never)
    elif declared.classes is None:
        array = xp.stack([xp.zeros_like(array), array], -1)
    return array.reshape(len(array), math.prod(array.shape[1:]))


def check_classes(what: str, declared: Input, array: Array, may_be_unknown: bool) -> None:
    """Refuse class indices out of range. Call it on the CPU only, since it reads the values."""
    wrong = (array < 0) | (array >= declared.width)
    if may_be_unknown:
        wrong = wrong & (array != UNKNOWN)
    if wrong.any():
        unknown = f", or {UNKNOWN} where unknown" if may_be_unknown else ""
        raise Error(
            f"{what}: expected class indices from 0 to {declared.width - 1}{unknown}, "
            f"got {int(array[wrong][0])}"
        )


def not_a_number(name: str) -> Error:
    return Error(f"`{name}`: expected logits, but some are NaN; the network may have diverged")
