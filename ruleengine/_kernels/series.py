"""Sums a cyclic circuit by Newton's method, where repeated sweeps settle too slowly."""

from typing import Any

import numpy as np

from .._circuit.circuit import Circuit
from .._diagnostics import Error
from .scalar import (
    VALUES,
    KernelArrays,
    cone,
    cone_scratch,
    log_leaves,
    log_nodes,
    log_weights_of,
    to_logits,
)

_MAX_NODES, _MAX_STEPS = 4_000, 100


def diverges() -> Error:
    return Error(
        "the sum over proofs does not settle, since cycles give endless proofs; "
        'bound their depth in the rules, or use inference="best" or "fuzzy"'
    )


def by_newton(circuit: Circuit, batch: KernelArrays, want: int, sample: int) -> None:
    """Each step solves for the factor by which every node grows, so nothing underflows."""
    (seen, order), roots = cone_scratch(circuit), batch.roots[sample]
    order = order[: cone(circuit, roots, seen, order)]
    weights = log_weights_of(circuit.column_starts, batch.logits, batch.allowed, sample)
    values = np.full(len(seen), -np.inf)
    log_leaves(circuit, weights, False, values)
    log_nodes(circuit, order, False, values, np.empty(len(seen), np.int32))
    nodes = order[values[order] != -np.inf]
    if len(nodes) > _MAX_NODES or not np.isfinite(values[nodes]).all():
        raise diverges()
    row = np.full(len(seen), len(nodes))  # the last row and column take whatever is no node
    row[nodes] = np.arange(len(nodes))
    parents: Any = np.arange(circuit.first_node, len(seen)).repeat(np.diff(circuit.edge_starts))
    parents, *sides = (a[row[parents] < len(nodes)] for a in (parents, circuit.left, circuit.right))
    for _ in range(_MAX_STEPS):
        shares = np.exp(np.minimum(values[sides[0]] + values[sides[1]] - values[parents], 300))
        matrix = np.eye(len(nodes) + 1)
        for side in sides:
            np.subtract.at(matrix, (row[parents], row[side]), shares)
        excess = np.bincount(row[parents], shares, len(nodes)) - 1
        try:
            growth, margin = np.linalg.solve(
                matrix[:-1, :-1], np.stack([excess, excess * 0 + 1], 1)
            ).T
        except np.linalg.LinAlgError:
            raise diverges() from None
        # The series converges exactly when this solution is positive.
        if not (margin > 0).all():
            raise diverges()
        values[nodes] += np.log1p(growth.clip(min=-0.5))
        if abs(excess).max() < 1e-14 * (1 + abs(values[nodes]).max()):
            break
    else:
        raise diverges()
    batch.log_values[sample] = values[roots]
    if want != VALUES:
        flow: Any = np.bincount(roots, batch.seeds[sample] * (values[roots] > -np.inf), len(seen))
        flow[nodes] = np.linalg.solve(matrix[:-1, :-1].T, flow[nodes])
        passed = flow[parents] * shares
        for side in sides:
            np.add.at(flow, side, passed)
        to_logits(circuit, batch, want, sample, weights, values, flow)
