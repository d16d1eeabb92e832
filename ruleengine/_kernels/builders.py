"""Compiles the builders of `fuzzy` and `proofs` circuits, which also run as Python."""

from inspect import getmembers, isfunction
from typing import Any

from numba.extending import register_jitable

from .._circuit import class_sets, cycles, fuzzy, proofs, scores, sketching
from .jit import kernel

for _module in (sketching, class_sets, scores, fuzzy, proofs, cycles):
    for _, _function in getmembers(_module, isfunction):
        if _function.__module__ == _module.__name__:
            register_jitable(no_cfunc_wrapper=True, error_model="numpy")(_function)

COMPILED: dict[object, Any] = {
    builder: kernel(builder)
    for builder in (
        fuzzy.fuzzy_sketch,
        proofs.proofs_sketch,
        cycles.exits_under,
        cycles.unrolled,
    )
}
