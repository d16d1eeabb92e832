"""Estimates the memory that a prepared question holds, without walking its objects."""

from .._inference.protocol import Inference

# In bytes, as `tracemalloc` counts them.
_QUESTION, _ANSWER, _FACT = 8_000, 150, 200
_ATOM, _INSTANCE = 350, 120
# A circuit is kept as it was compiled, and at most about as much again for a back end.
_COPIES = 2


def footprint(inference: Inference) -> int:
    question, compiled = inference.question, inference.compiled
    facts = sum(len(rows) for _, rows in (*question.facts, *question.keys))
    size = _QUESTION + _ANSWER * len(compiled.answers) + _FACT * facts
    size += compiled.column_starts.nbytes + compiled.choice_logits.nbytes
    if circuit := compiled.circuit:
        slots = circuit.first_node + circuit.node_count
        numbers = 2 * len(circuit.left) + 2 * slots + len(circuit.leaf_columns)
        size += _COPIES * circuit.left.itemsize * numbers
    if ground := inference.kept_ground:
        size += _ATOM * len(ground.rows) + _INSTANCE * sum(ground.instances.values())
    return size
