"""The learner for a table, whose proofs keep to what a row's cells decide."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ... import Error, Proof
from .._training.learners import Learner
from .._training.task import Task

_MOST_CERTAIN_LINES = 8


class TableLearner(Learner):
    def shown(self, x: Any) -> tuple[Any, float, Proof]:
        answer, certainty, proof = super().shown(x)
        read = self._declared("neural").keys() | self._declared("learned").keys()
        return answer, certainty, _Trimmer(read).trimmed(proof)


class _Trimmer:
    """A long step that rests on no network, such as the search for a chain, becomes one line."""

    def __init__(self, inputs: Collection[str]) -> None:
        self.inputs = inputs

    def trimmed(self, root: Proof) -> Proof:
        # The lines under each step, or None if it rests on a network or on chance.
        lines: dict[Proof, int | None] = {}
        done: dict[Proof, Proof] = {}
        pending = [root]
        while pending:  # a proof may be deeper than Python recurses
            proof = pending[-1]
            if waiting := [child for child in proof.children if child not in done]:
                pending += waiting
                continue
            pending.pop()
            counts = [lines[child] for child in proof.children]
            is_read = proof.atom.removeprefix("\\+ ").partition("(")[0] in self.inputs
            is_open = is_read or None in counts or proof.probability not in (None, 1)
            lines[proof] = count = None if is_open else 1 + sum(filter(None, counts))
            is_cut = count is not None and count > _MOST_CERTAIN_LINES and proof is not root
            children = [] if is_cut else [done[child] for child in proof.children]
            done.setdefault(proof, replace(proof, children=children))
        return done[root]


def table_learner(task: Task, method: str, plr: float) -> Learner | None:
    if method == "pretrained":
        advice = "give the classes that you know in columns such as `digit_0_label`"
        raise Error(f"`--method pretrained` does not apply to a table; {advice}")
    return None if method == "proofs" else TableLearner(task, method, plr)
