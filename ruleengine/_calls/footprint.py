"""Estimates the memory that questions and their inferences hold, without walking their objects."""

from .._ground.question import Question
from .._inference.protocol import Inference

# In bytes, as `tracemalloc` counts them.
_INFERENCE, _QUESTION, _ANSWER, _FACT = 7_000, 1_000, 150, 200
_ATOM, _INSTANCE = 350, 120
# A circuit is kept as it was compiled, and at most about as much again for a back end.
_COPIES = 2


def question_bytes(question: Question) -> int:
    return _QUESTION + _FACT * sum(len(rows) for _, rows in (*question.facts, *question.keys))


def footprint(inference: Inference) -> int:
    compiled = inference.compiled
    size = _INFERENCE + question_bytes(inference.question) + _ANSWER * len(compiled.answers)
    if len(compiled.choice_logits):  # without choices, questions of one shape share their starts
        size += compiled.column_starts.nbytes + compiled.choice_logits.nbytes
    if circuit := compiled.circuit:
        slots = circuit.first_node + circuit.node_count
        numbers = 2 * len(circuit.left) + 2 * slots + len(circuit.leaf_columns)
        size += _COPIES * circuit.left.itemsize * numbers
    if ground := inference.kept_ground:
        size += _ATOM * len(ground.rows) + _INSTANCE * sum(ground.instances.values())
    return size
