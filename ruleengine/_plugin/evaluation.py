"""Circuits, worlds and their kernels, for the code that computes on a batch's columns."""

from .._calls.parts import Circuits, Mixture, exact_circuit
from .._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit, Semiring, side_by_side
from .._ground.program import FALSE, TRUE
from .._inference.auto import evaluation_for
from .._inference.protocol import LEAST_COMPLEMENT, Columns, Evaluation, Kernel, Numbers
from .._inference.worlds import Worlds, top_classes
from .._kernels import cones, evaluator, placed, scalar, search, worlds
from .._kernels.first_compile import first_compile
from .._kernels.jit import Flags
from .._kernels.placed import Placed

__all__ = [
    "FALSE",
    "FIRST_LEAF",
    "LEAST_COMPLEMENT",
    "ONE",
    "TRUE",
    "ZERO",
    "Circuit",
    "Circuits",
    "Columns",
    "Evaluation",
    "Flags",
    "Kernel",
    "Mixture",
    "Numbers",
    "Placed",
    "Semiring",
    "Worlds",
    "cones",
    "evaluation_for",
    "evaluator",
    "exact_circuit",
    "first_compile",
    "placed",
    "scalar",
    "search",
    "side_by_side",
    "top_classes",
    "worlds",
]
