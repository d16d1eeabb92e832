"""Times `fuzzy` on CLEVR's questions: `clevr_questions.py FOLDER terms|flat COUNT`.

It runs in a process of its own, with any release, and prints its figures as JSON. A time is for
one question, in a step of 32 with a forward and a backward pass.
"""

import gc
import json
import random
import resource
import sys
import time
from pathlib import Path
from typing import Any

import torch

import ruleengine
from ruleengine.neural import Exact, Reasoner

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.append(str(EXAMPLES))
import clevr_data  # noqa: E402

BATCH, OBJECTS = 32, clevr_data.MOST_OBJECTS
WIDTHS = {"color_of": 8, "shape_of": 3, "material_of": 2, "size_of": 2}


def as_steps(term: Any, steps: list[tuple[Any, ...]]) -> Any:
    """Append a fact for each step of a term, and return the last one's number."""
    if isinstance(term, str) and term != "scene":
        return term
    arguments = [as_steps(each, steps) for each in getattr(term, "arguments", ())]
    steps.append((len(steps), getattr(term, "name", term), *[*arguments, *["none"] * 3][:3]))
    return len(steps) - 1


def samples(folder: Path, form: str) -> list[tuple[dict[str, Any], int, Any]]:
    """Return each question's facts, its count of objects and its answer, in a shuffled order."""
    scenes, found = clevr_data.read_scenes(folder), []
    for scene, term, answer, *_ in clevr_data.read_questions(folder, scenes):
        facts = {"question": [(term,)]}
        if form == "flat":
            facts = {"step": (steps := []), "last": [(as_steps(term, steps),)]}
            answer = str(answer).lower() if isinstance(answer, bool) else answer
        found.append((facts, len(scenes[scene]["objects"]), answer))
    random.Random(0).shuffle(found)
    return found


def seconds_each(reasoner: Reasoner, asked: list[tuple[dict[str, Any], int, Any]]) -> float:
    shapes = {name: (OBJECTS, width) for name, width in WIDTHS.items()}
    shapes["lies"] = 4, OBJECTS, OBJECTS
    logits = {name: torch.randn(BATCH, *own, requires_grad=True) for name, own in shapes.items()}
    count, started = len(asked) // BATCH * BATCH, time.process_time()
    for first in range(0, count, BATCH):
        facts, sizes, labels = zip(*asked[first : first + BATCH], strict=True)
        stated = {name: [own[name] for own in facts] for name in facts[0]}
        answers = reasoner(**logits, **stated, lengths=dict.fromkeys(logits, sizes))
        Exact()(answers, list(labels)).backward()
    return (time.process_time() - started) / count


def megabytes() -> float:
    gc.collect()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(folder: Path, form: str, count: int) -> dict[str, float]:
    torch.set_num_threads(1)
    flat = Path(__file__).with_name("clevr_flat.rules")
    kb = ruleengine.load(flat if form == "flat" else EXAMPLES / "clevr.rules")
    reasoner, asked = Reasoner(kb, inference="fuzzy"), samples(folder, form)
    seconds_each(Reasoner(kb, inference="fuzzy"), asked[-BATCH:])  # loads the kernels
    asked, before = asked[:count], megabytes()
    new = seconds_each(reasoner, asked)
    random.Random(1).shuffle(asked)
    return {"new": new, "seen": seconds_each(reasoner, asked), "megabytes": megabytes() - before}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))))
