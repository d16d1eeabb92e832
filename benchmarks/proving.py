"""Times the proofs of `check`. Each figure is processor time, after the rules are loaded."""

import random
import time
from pathlib import Path

from timing import Table, kept

import ruleengine
from ruleengine._verify.claims import judged
from ruleengine._verify.search import Search, Version
from ruleengine._verify.symbolic.unknowns import Bound

POLICIES = Path(__file__).parents[1] / "tests/policies"
_NUMBERS = 8


def decision_rules(count: int, seed: int = 0, has_gap: bool = False) -> str:
    """Cut the space of some numbers into boxes at random, and give each box a class of its own."""
    dice = random.Random(seed)
    boxes: list[list[tuple[int | None, int | None]]] = [[(None, None)] * _NUMBERS]
    while len(boxes) < count:
        box, axis = dice.choice(boxes), dice.randrange(_NUMBERS)
        low, high = box[axis]
        if cuts := range((low or 0) + 1, high or 1000):
            boxes.append(other := list(box))
            box[axis], other[axis] = (low, cut := dice.choice(cuts)), (cut, high)
    lines = [f"given x{axis} -> number." for axis in range(_NUMBERS)]
    lines.append(f"derived decision -> 0..{count - 1}.")
    for number, box in enumerate(boxes[has_gap:]):
        conditions = []
        for axis, (low, high) in enumerate(box):
            tests = [f"X{axis} >= {low}"] * bool(low) + [f"X{axis} < {high}"] * bool(high)
            conditions += [f"x{axis}(X{axis})", *tests] if tests else []
        lines.append(f"decision({number}) :- {', '.join(conditions)}.")
    return "\n".join(lines)


def _timed(label: str, kb: ruleengine.KnowledgeBase, about: str = "") -> list[str]:
    """Judge the claims on one predicate, or else all of them."""
    program = kb._program
    program.claims = [
        claim
        for claim in program.claims
        if not about
        or claim.kind == "assume"
        or (claim.derived and claim.derived.predicate.name == about)
    ]
    started = time.process_time()
    judgement = judged(Search([Version(program)], Bound(3), ruleengine.Limits()))
    seconds = kept(label, [time.process_time() - started])
    codes = sorted({each.code for each in judgement.diagnostics})
    return [label, ", ".join(codes) or f"{len(judgement.proved)} proved", f"{seconds:.2f}"]


def proving() -> Table:
    table = [["claims", "verdict", "seconds"]]
    for label, has_gap in [("", False), (", one of them left out", True)]:
        kb = ruleengine.loads(decision_rules(1000, has_gap=has_gap))
        table.append(_timed(f"one decision from 1,000 rules on 8 numbers{label}", kb))
    for name in ("billing", "benefit"):
        path = POLICIES / name / f"{name}.rules"
        table.append(_timed(f"`{name}`: one decision each", ruleengine.load(path), "decision"))
        table.append(_timed(f"`{name}`: all", ruleengine.load(path)))
    return table


SECTIONS = [proving]
