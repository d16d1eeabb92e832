"""Answers a question's queries from the probabilities in the rules."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._diagnostics import RulesError, mistake
from .._ground.program import FALSE, GroundProgram
from .._ground.question import Question
from .._limits import Limits
from .._proof_tree import Proof
from .._rules.program import Evidence


class Result(NamedTuple):
    atom: str
    log_probability: float
    proofs: Sequence[Proof] = ()


def results(
    question: Question, ground: GroundProgram, limits: Limits, explained: bool = False
) -> list[Result]:
    """Return the asked atoms given the evidence. Any input's classes are equally likely."""
    literals = [ground.evidence, *ground.asked.values()]
    proofs: list[Sequence[Proof]] = [()] * len(ground.asked)
    if not explained and all(x == FALSE or x in ground.certain for x in literals):
        total, *logs = log_weights_of(ground, literals, limits)
    else:
        # Imported here, so that plain Datalog starts without NumPy.
        from .._ground.arrays import ints, prior_log_weights
        from .._inference.explain import explain
        from .._inference.protocol import Settings
        from .._inference.table import inference_named, prepare
        from .numpy_backend import NumPyBackend

        kind, priors = inference_named("exact", question.goals), prior_log_weights(ground)
        inference = prepare(kind, question, Settings(limits, once=True), ground)
        numbers = ints([range(len(literals))])
        total, *logs = inference.log_values(NumPyBackend(priors[None]), numbers)[0].tolist()
        if explained:
            proofs = [explain(inference, priors, n) or () for n in range(1, len(literals))]
    if total == -math.inf:
        raise _impossible_evidence(ground, question.goals.evidence, limits)
    return [
        Result(atom, min(0.0, log - total), own)
        for atom, log, own in zip(ground.asked, logs, proofs, strict=True)
        if log > -math.inf or atom not in ground.matched
    ]


def log_weights_of(ground: GroundProgram, literals: Sequence[int], limits: Limits) -> list[float]:
    """Return the weight of each literal's worlds, ignoring the evidence."""
    open_literals = [x for x in literals if x != FALSE and x not in ground.certain]
    found = {FALSE: -math.inf}
    if open_literals:
        from .._circuit.exact import compile_exact
        from .._circuit.walk import slot_values
        from .._ground.arrays import prior_log_weights

        circuit = compile_exact(ground, open_literals, limits)
        values = slot_values(circuit, prior_log_weights(ground))[circuit.roots]
        found |= zip(open_literals, values.tolist(), strict=True)
    return [found.get(literal, 0.0) for literal in literals]


def _impossible_evidence(
    ground: GroundProgram, evidence: Sequence[Evidence], limits: Limits
) -> RulesError:
    """Name a set of statements that no world satisfies, none of which can be left out."""
    draft, suspects, culprits = ground.draft(), list(evidence), list[Evidence]()
    while True:
        prefixes = [draft.define([tuple(~draft.find(item.broken) for item in culprits)])]
        for suspect in suspects:
            prefixes.append(draft.define([(prefixes[-1], ~draft.find(suspect.broken))]))
        length = log_weights_of(draft, prefixes, limits).index(-math.inf)
        if length == 0:
            break
        *suspects, culprit = suspects[:length]
        culprits.append(culprit)
    last, *others = culprits
    message = f"no world satisfies {last.span.quote} ({last.span.place})"
    if others:
        listed = ", ".join(f"{item.span.quote} ({item.span.place})" for item in reversed(others))
        message += f" together with {listed}"
    related = [(item.span, "conflicts with this") for item in reversed(others)]
    return mistake("impossible-evidence", last.span, f"{message}; remove or correct one", related)
