"""PLR, the probabilistic logic regulariser: a rule's head should be as probable as its body."""

import numpy as np
import torch
from torch import Tensor

from ... import Error
from ..._core.program import Role
from ..._ground.arrays import ints
from ..._inference.auto import evaluation_for
from ..._inference.protocol import Inference
from .._backends.matrix import Matrix
from .pseudo_labels import PseudoLabels


def check_weight(plr: object) -> None:
    if not isinstance(plr, int | float) or not 0 <= plr < 1:
        raise Error(f"expected `plr` from 0 up to, but not including, 1, got {plr!r}")


def regularised(losses: Tensor, labels: PseudoLabels, weight: float) -> Tensor:
    batch = labels.batch
    if not any(run.declared.kind == "reasoned" for run in batch.layout.runs.values()):
        raise Error("expected a tensor for a `reasoned` input, since `plr` is above 0")
    return (1 - weight) * losses + weight * batch.finished(_penalty(labels))


def _penalty(labels: PseudoLabels) -> Tensor:
    """Return the sum of (P(body) - p(head))² over each proof's `reasoned` heads."""
    backend = labels.batch.backend
    on_device, bodies, heads = backend.on_device, [], []
    for cohort, proofs in zip(labels.cohorts, labels.proofs, strict=True):
        known = cohort.inference.derived(_BodyCircuit)
        rules = proofs[:, known.heads]
        samples, atoms = np.nonzero(rules >= 0)
        rows, columns = cohort.rows[samples], cohort.columns[samples]
        logits = backend.logits[on_device(rows[:, None]), on_device(columns)]
        unobserved = type(backend)(cohort.inference, Matrix.of(logits))
        numbers = known.numbers[rules[samples, atoms]]
        bodies.append(unobserved.log_values(known.evaluation, numbers[:, None]).squeeze(1))
        heads.append([rows, cohort.columns[samples, known.columns[atoms]]])
    owners, places = on_device(np.concatenate(heads, 1))
    gaps = torch.cat(bodies).exp() - labels.log_weights[owners, places].exp()
    return gaps.new_zeros(labels.batch.size).index_add(0, owners, gaps**2)


class _BodyCircuit:
    """A circuit with a root for the body of each rule instance whose head a network scores."""

    def __init__(self, inference: Inference) -> None:
        draft, rules = inference.ground.draft(), inference.rules
        picks = {
            atom: literal
            for atom in rules.order.tolist()
            if atom not in draft.certain
            for body in draft.bodies[atom][:1]
            for literal in body
            if literal >= 0 and draft.predicates[literal].role is Role.PICK
        }
        literals = {}
        for atom, pick in picks.items():
            for rule, body in enumerate(draft.bodies[atom], rules.rule_starts[atom]):
                literals[rule] = draft.define([tuple(x for x in body if x != pick)])
            draft.bodies[atom] = [(pick,)]  # in a body, it stands for the network's pick alone
        self.evaluation = evaluation_for(inference, draft, list(literals.values()))
        self.heads = ints(list(picks))
        self.numbers = np.zeros(len(rules.literal_starts), np.int32)  # by rule: its body's root
        self.numbers[ints(list(literals))] = np.arange(len(literals))
        leaves = (draft.leaves[pick] for pick in picks.values())
        self.columns = ints([inference.column_starts[variable] + k for variable, k in leaves])
