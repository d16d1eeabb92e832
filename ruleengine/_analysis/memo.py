"""Keeps each analysis with the program that it is of."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from .._core.program import Program

Found = TypeVar("Found")


def once_per_program(analysis: Callable[[Program], Found]) -> Callable[[Program], Found]:
    """Compute it when it is first asked for. A copy made by `replace` starts with none."""

    @wraps(analysis)
    def remembered(program: Program) -> Found:
        known: dict[object, Found] = vars(program).setdefault("_analyses", {})
        if analysis not in known:
            known[analysis] = analysis(program)
        return known[analysis]

    return remembered
