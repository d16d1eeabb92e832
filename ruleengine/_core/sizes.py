"""Input sizes as people state them: `hop=4`, or `edge=3x5`."""

import re
from collections.abc import Iterable, Mapping, Sequence

from .._diagnostics import Error, did_you_mean
from .program import Input, Program

Sizes = Mapping[str, int | Sequence[int]]


def parse_sizes(texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    sizes = {}
    for text in texts:
        found = re.fullmatch(r"(.+)=([0-9]{1,9}(?:[x,][0-9]{1,9})*)", text)
        if not found:
            raise Error(f"expected a size such as hop=4 or edge=3x5, got `{text}`")
        sizes[found[1]] = tuple(map(int, re.split("[x,]", found[2])))
    return sizes


def sized_inputs(program: Program) -> dict[str, Input]:
    """Return the inputs that a size is enough to ground."""
    return {n: i for n, i in program.inputs.items() if None in i.axes and not i.awaits_data}


def checked_sizes(program: Program, sizes: Sizes) -> dict[str, tuple[int, ...]]:
    free = {name: i.axes.count(None) for name, i in sized_inputs(program).items()}
    checked = {}
    for name, size in sizes.items():
        if name not in free:
            advice = did_you_mean(name, free, f"expected {', '.join(free) or 'no size'}")
            file = program.parsed.main.name
            raise Error(f"{file} has no input `{name}` with an `int` index{advice}")
        checked[name] = tuple(size) if isinstance(size, Sequence) else (size,)
        if len(checked[name]) not in (1, free[name]) or not all(
            type(n) is int and n >= 0 for n in checked[name]
        ):
            raise Error(f"expected {free[name]} whole numbers as the size of `{name}`, got {size}")
    return checked


def shape_at(declared: Input, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Return an input's shape, given one size for all its `int` axes or one for each."""
    remaining = iter(sizes * len(declared.axes))
    return tuple(next(remaining) if axis is None else len(axis) for axis in declared.axes)


def shapes_at(program: Program, sizes: Sizes) -> dict[str, tuple[int, ...]]:
    """Return every input's shape. A `reasoned` input has a tensor only if it is given a size."""
    if awaited := [name for name, declared in program.inputs.items() if declared.awaits_data]:
        cause = f"the atoms of `{awaited[0]}` differ by sample, so no size settles them"
        raise Error(f"{cause}; call a `Reasoner` on your samples, and `save` keeps its circuits")
    known = checked_sizes(program, sizes)
    inputs = {
        name: i for name, i in program.inputs.items() if i.kind != "reasoned" or name in known
    }
    if missing := [name for name, i in inputs.items() if None in i.axes and name not in known]:
        example = " ".join(f"--size {name}=4" for name in missing)
        raise Error(f"{program.parsed.main.name} needs the size of its inputs, as in {example}")
    return {name: shape_at(declared, known.get(name, ())) for name, declared in inputs.items()}


def describe(program: Program, shapes: Mapping[str, tuple[int, ...]]) -> str:
    """Return " at hop=4", or nothing if no size is free."""
    parts = []
    for name, shape in shapes.items():
        axes = zip(shape, program.inputs[name].axes, strict=True)
        if free := [str(size) for size, members in axes if members is None]:
            parts.append(f"{name}={'x'.join(free)}")
    return f" at {', '.join(parts)}" if parts else ""
