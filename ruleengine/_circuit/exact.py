"""Compiles literals of a ground program to an exact circuit, by way of an SDD."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from .._diagnostics import Error, Overrun
from .._ground.arrays import ints
from .._ground.grounder import collector_paused
from .._ground.program import GroundProgram
from .._limits import Limits
from .circuit import Circuit, DeterministicCircuit, Sketch, SmoothCircuit
from .leaves import ClassSet, with_leaves
from .order import variable_orders
from .process import OverBudgetError, run_job


class TooLargeError(Error):
    """Compiling passed a limit, and no rule can be named for it."""


class WithoutRace(Limits):
    """Limits under which only the first order of the variables is tried."""


def compile_exact(
    ground: GroundProgram, roots: Sequence[int], limits: Limits
) -> DeterministicCircuit:
    return DeterministicCircuit(_compile(ground, roots, limits, smooth=False))


def compile_smooth(ground: GroundProgram, roots: Sequence[int], limits: Limits) -> SmoothCircuit:
    return SmoothCircuit(DeterministicCircuit(_compile(ground, roots, limits, smooth=True)))


def _compile(ground: GroundProgram, roots: Sequence[int], limits: Limits, smooth: bool) -> Circuit:
    with collector_paused():
        order, (leaves, *rest) = _run(ground, roots, limits, smooth, as_text=False)
        sets = [ClassSet(order[level], cubes) for level, cubes in leaves]
        return with_leaves(sets, Sketch(*map(ints, [[], *rest])), ground.widths, smooth)


def sdd_text(ground: GroundProgram, root: int, limits: Limits) -> tuple[list[int], str, str]:
    """Return the variables from the bottom up, and the vtree and the SDD in PySDD's formats."""
    order, (vtree, sdd) = _run(ground, [root], limits, smooth=False, as_text=True)
    return order, vtree, sdd


def _run(
    ground: GroundProgram, roots: Sequence[int], limits: Limits, smooth: bool, as_text: bool
) -> tuple[list[int], Any]:
    groups = ground.needed(roots)
    first = next(orders := variable_orders(ground, groups, roots))
    # At the bottom, the unused variables are one chain that all roots share.
    unused = sorted(set(range(len(ground.widths))) - set(first)) if smooth else []
    order = [*unused, *first]
    certain, leaves, derived = [], {}, []
    tags: dict[int, int] = {}
    tag = 0
    for group in groups:
        atom = group[0]
        if atom in ground.certain:
            certain.append(atom)
        elif atom in ground.leaves:
            leaves[atom] = ground.leaves[atom]
        else:
            # A tag is an atom that stands for its rule in the compiler's progress reports.
            origin = ground.origins[group[-1]][-1]
            tag = tags.setdefault(id(origin), group[-1]) if origin else tag
            derived.append((tag, {atom: ground.bodies[atom] for atom in group}))
    job = {
        "widths": list(ground.widths),
        "order": order,
        "certain": certain,
        "leaves": leaves,
        "groups": derived,
        "roots": list(roots),
        "smooth": smooth,
        "as_text": as_text,
        "races": not isinstance(limits, WithoutRace),
        "max_nodes": limits.nodes,
        "seconds": limits.seconds,
    }

    @cache
    def rivals() -> list[list[int]]:
        return [[*unused, *rival] for rival in orders]

    try:
        order, result = run_job(job, rivals)
        return order, result
    except OverBudgetError as passed:
        rule = ground.origins[passed.tag or next(iter(tags.values()), 0)][-1]
        reached = f"compiling passed the limit of {getattr(limits, passed.limit):,} {passed.limit}"
        if rule is None:
            raise TooLargeError(f"{reached}; use smaller inputs, or raise that limit") from None
        cause = f"{reached} at {rule.span.quote}, over {len(order):,} variables"
        raise Overrun(
            rule.span, "compiling", passed.limit, cause, "use smaller inputs"
        ).error() from None
