"""Checks the names and shapes of a batch's inputs, and groups the samples that ask one question.

Arrays may be NumPy's or PyTorch's.
"""

import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.hidden import owner_of
from .._core.program import Input
from .._diagnostics import Error, did_you_mean
from .._ground.question import Goals, Question
from .._values import Row

Array = Any
Rows = NDArray[np.intp]
Groups = list[tuple[Question, Rows]]  # each question with the numbers of its samples
UNKNOWN = -100


def check_names(goals: Goals, given: Collection[str]) -> None:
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


def common_size(inputs: Mapping[str, Any]) -> int:
    sizes = {
        n: each.shape[0] if hasattr(each, "shape") else len(each) for n, each in inputs.items()
    }
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"`{name}` has {count}" for name, count in sizes.items())
        raise Error(f"expected the same batch size in every input, but {listed}")
    return next(iter(sizes.values()), 1)


def expected_shape(declared: Input) -> str:
    if declared.key_types and declared.kind == "given":
        return "`Keyed(keys, values)`"
    if declared.key_types and declared.is_real:
        return "`Keyed(keys, distribution)`, or a function `scorer(samples, keys)` that gives one"
    if declared.key_types:
        return "`Keyed(keys, logits)`, or a function `scorer(samples, keys)`"
    free = iter("nmpqrstuvw" * len(declared.axes))
    axes = ["batch", *(next(free) if axis is None else str(len(axis)) for axis in declared.axes)]
    if declared.kind == "given":
        kind = "booleans" if declared.classes is None else "class indices"
        kind = "numbers" if declared.is_number else kind
        return f"{kind} of shape [{', '.join(axes)}]"
    if declared.is_real:
        return f"a distribution, such as `Normal(mean, spread)`, of batch shape [{', '.join(axes)}]"
    classes = [] if declared.classes is None else [str(declared.width)]
    return f"logits of shape [{', '.join(axes + classes)}]"


def index_shape(
    declared: Input, shape: tuple[int, ...], class_axis: tuple[int, ...]
) -> tuple[int, ...]:
    """Check an array's shape, and return the part that is neither batch nor classes."""
    wanted = [*(None if axis is None else len(axis) for axis in declared.axes), *class_axis]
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
    size: int,
    shapes: Mapping[str, tuple[int, ...]],
    lengths: object,
    facts: Mapping[str, Sequence[frozenset[Row]]],
    keys: Mapping[str, Sequence[tuple[Row, ...]]],
) -> Groups:
    """`shapes` are those of the inputs' indices, with their padding."""
    sized = named_arrays("lengths", lengths, shapes)
    if size == 0 or not (sized or facts or keys):
        no_facts = tuple((name, frozenset[Row]()) for name in facts)
        unkeyed = tuple((name, (0,) if name in keys else own) for name, own in shapes.items())
        question = Question(goals, unkeyed, no_facts, keys=tuple((name, ()) for name in keys))
        return [(question, np.arange(size))]
    columns: dict[str, Sequence[Any]] = {name: [shape] * size for name, shape in shapes.items()}
    columns |= {name: [(len(each),) for each in own] for name, own in keys.items()}
    for name, stated in sized.items():
        columns[name] = own_shapes(goals.program.inputs[name], shapes[name], stated, size)
    samples: dict[tuple[Any, ...], list[int]] = {}
    own_parts = zip(*columns.values(), *facts.values(), *keys.values(), strict=True)
    for sample, parts in enumerate(own_parts):
        samples.setdefault(parts, []).append(sample)
    groups, names, low = [], [*shapes, *facts, *keys], len(shapes)
    for parts, rows in samples.items():
        named, high = tuple(zip(names, parts, strict=True)), low + len(facts)
        question = Question(goals, named[:low], named[low:high], keys=named[high:])
        groups.append((question, np.array(rows)))
    return groups


def by_sample(groups: Groups, size: int) -> list[Question]:
    """Return each sample's question, or just one if they all have the same."""
    found = [groups[0][0]] * (size if len(groups) > 1 else 1)
    for question, rows in groups[1:]:
        for row in rows.tolist():
            found[row] = question
    return found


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


def own_shapes(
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
    if (real := owner_of(name)) is not None:
        cause = f"the distribution of `{real}`" if real else "a real number's distribution"
        return Error(f"{cause} gives NaN; the network may have diverged")
    return Error(f"`{name}`: expected logits, but some are NaN; the network may have diverged")
