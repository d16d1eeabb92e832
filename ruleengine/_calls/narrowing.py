"""Cuts a score's circuit down to the variables that it reads, since a table may have millions."""

from typing import NamedTuple

import numpy as np

from .._ground.arrays import Ints, ints
from .._ground.flat import ranges
from .._inference.protocol import Gives, Inference, WithCircuit
from .parts import Part


class Narrowed(NamedTuple):
    """The inference gives the same values, but knows nothing of worlds."""

    inference: Inference
    columns: Ints  # of the whole inference, in rising order


def can_narrow(inference: Inference) -> bool:
    if not isinstance(inference, WithCircuit) or inference.gives is not Gives.SCORE:
        return False
    # The score of False under `proofs` may need a second circuit, and so may a cycle's.
    has_one_circuit = inference.joins_circuits or not inference.question.goals.is_yes_or_no
    return has_one_circuit and not inference.circuit.cyclic


def narrowed_part(part: Part) -> tuple[Part, Ints]:
    """Return a part that has the first columns of a row, and which of the call's those are."""
    inference, columns = part.inference.derived(_narrowed)
    own = Part(inference, [range(len(columns))], part.renaming._replace(places={}), part.label)
    return own, part.columns_at(columns)


def _narrowed(inference: Inference) -> Narrowed:
    circuit, starts = inference.compiled.circuit, inference.column_starts
    assert circuit
    used, variables = np.unique(circuit.leaf_variable, return_inverse=True)
    firsts = starts.take(used)
    own_starts, columns = ranges(firsts, starts.take(used + 1) - firsts)
    shifts = (own_starts[:-1] - firsts).take(variables).repeat(np.diff(circuit.leaf_starts))
    circuit = circuit._replace(
        column_starts=own_starts,
        leaf_variable=ints(variables),
        leaf_columns=circuit.leaf_columns + shifts,
    )
    compiled = inference.compiled._replace(circuit=circuit, column_starts=own_starts)
    return Narrowed(inference.of(inference.question, inference.settings, None, compiled), columns)
