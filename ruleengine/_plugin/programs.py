"""What a checked program declares. Nothing here grounds or evaluates it."""

from .._core.program import TESTS, AnnotatedDisjunction, Index, Input, Output, Program, Role
from .._graphs import components
from .._interop.learned import learned_text
from .._knowledge import from_state, supplied
from .._lower.checker import value_in
from .._lower.disjunctions import distribution
from .._syntax.imports import bundled

__all__ = [
    "TESTS",
    "AnnotatedDisjunction",
    "Index",
    "Input",
    "Output",
    "Program",
    "Role",
    "bundled",
    "components",
    "distribution",
    "from_state",
    "learned_text",
    "supplied",
    "value_in",
]
