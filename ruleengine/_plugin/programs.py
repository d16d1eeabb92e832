"""What a checked program declares. Nothing here grounds or evaluates it."""

from .._engine.knowledge import from_state, supplied
from .._engine.learned import learned_text
from .._graphs import components
from .._rules.checker import value_in
from .._rules.disjunctions import distribution
from .._rules.program import TESTS, AnnotatedDisjunction, Index, Input, Output, Program, Role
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
