"""Operations on three rows of LANES doubles, each given as an array and a row number.

LLVM does not vectorise such short loops by itself, since the arrays may overlap.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

LANES = 16
_ROW = ir.VectorType(ir.DoubleType(), LANES)
_ZEROS = ir.Constant(_ROW, [0.0] * LANES)
# log 2 in two parts, the first short enough for its multiples to be exact.
_LOG_TWO_HIGH, _LOG_TWO_LOW = 0.693145751953125, 1.4286068203094173e-06


def _on_rows(compute: Callable[[Any, Any, Any, Any], list[Any]]) -> Callable[..., None]:
    """Make an intrinsic that stores what `compute` returns in the first rows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = []
        for place in (0, 2, 4):
            array = context.make_array(signature.args[place])(context, builder, args[place])
            row = context.cast(builder, args[place + 1], signature.args[place + 1], numba.intp)
            start = builder.gep(array.data, [builder.mul(row, row.type(LANES))])
            pointers.append(builder.bitcast(start, _ROW.as_pointer()))
        results = compute(builder, *(builder.load(pointer, align=8) for pointer in pointers))
        for result, pointer in zip(results, pointers, strict=False):
            builder.store(result, pointer, align=8)

    def declare(context: Any, x: Any, i: Any, y: Any, j: Any, z: Any, k: Any) -> Any:
        return numba.void(x, i, y, j, z, k), generate

    operation: Callable[..., None] = intrinsic(declare)
    return operation


@_on_rows
def multiply_add(builder: Any, total: Any, one: Any, other: Any) -> list[Any]:
    product = builder.fmul(one, other, flags=["contract"])
    return [builder.fadd(total, product, flags=["contract"])]


@_on_rows
def note_extremes(builder: Any, top: Any, least: Any, value: Any) -> list[Any]:
    """Raise `top` to the value, and lower `least` to it unless it is zero."""
    lower = builder.and_(
        builder.fcmp_ordered("<", value, least), builder.fcmp_ordered(">", value, _ZEROS)
    )
    higher = builder.fcmp_ordered(">", value, top)
    return [builder.select(higher, value, top), builder.select(lower, value, least)]


@_on_rows
def scale_where_positive(builder: Any, adjoint: Any, scale: Any, value: Any) -> list[Any]:
    """Scale an adjoint, or clear it where the value is zero, since there it could overflow."""
    positive = builder.fcmp_ordered(">", value, _ZEROS)
    return [builder.select(positive, builder.fmul(adjoint, scale), _ZEROS)]


@_on_rows
def multiply(builder: Any, _: Any, one: Any, other: Any) -> list[Any]:
    return [builder.fmul(one, other)]


@_on_rows
def add(builder: Any, total: Any, value: Any, _: Any) -> list[Any]:
    return [builder.fadd(total, value)]


@_on_rows
def subtract(builder: Any, total: Any, value: Any, _: Any) -> list[Any]:
    return [builder.fsub(total, value)]


@_on_rows
def raise_to(builder: Any, top: Any, value: Any, _: Any) -> list[Any]:
    return [builder.select(builder.fcmp_ordered(">", value, top), value, top)]


@_on_rows
def exponentiate(builder: Any, logit: Any, total: Any, top: Any) -> list[Any]:
    """Replace a logit by exp(logit - top), and add that to the total.

    A finite gap below -700 counts as -700, which is enough to send the sample to log space.
    """

    def row(value: float) -> Any:
        return ir.Constant(_ROW, [value] * LANES)

    def fused(one: Any, other: Any, addend: Any) -> Any:
        return builder.fadd(
            builder.fmul(one, other, flags=["contract"]), addend, flags=["contract"]
        )

    gap = builder.fsub(logit, top)
    gap = builder.select(builder.fcmp_ordered(">", gap, row(-700.0)), gap, row(-700.0))
    # gap = n log 2 + rest. Adding 1.5 * 2 ** 52 rounds n, and leaves it in the low bits.
    shifted = fused(gap, row(1 / math.log(2)), row(1.5 * 2**52))
    halvings = builder.fsub(shifted, row(1.5 * 2**52))
    rest = fused(halvings, row(-_LOG_TWO_LOW), fused(halvings, row(-_LOG_TWO_HIGH), gap))
    series = row(1 / math.factorial(13))
    for power in reversed(range(13)):
        series = fused(series, rest, row(1 / math.factorial(power)))
    bits = ir.VectorType(ir.IntType(64), LANES)
    exponent = builder.shl(builder.bitcast(shifted, bits), ir.Constant(bits, [52] * LANES))
    result = builder.bitcast(builder.add(builder.bitcast(series, bits), exponent), _ROW)
    result = builder.select(builder.fcmp_ordered(">", logit, row(-math.inf)), result, _ZEROS)
    return [result, builder.fadd(total, result)]
