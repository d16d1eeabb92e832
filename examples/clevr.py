"""Answers CLEVR's questions, and learns attributes and relations from the answers alone.

Usage: clevr.py FOLDER [SEED] [validate]. The folder holds `images.tar.gz`, `scenes.json.gz` and
`questions.jsonl.gz`. Every fifth scene is for testing. With `validate` those are left alone, and
every fifth of the others is held out instead. It downloads `facebook/dinov2-small`.
"""

import random
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import clevr_data
import torch
from clevr_data import CELLS, Question
from common import rules, share
from torch import Tensor, nn

from ruleengine.neural import Answers, Exact, Reasoner

KB = rules("clevr.rules")
ATTRIBUTES = {name: KB.classes(f"{name}_of") for name in ("color", "shape", "material", "size")}
DIRECTIONS = ["left", "right", "front", "behind"]
# The most steps that a question may have in each epoch. Short ones are the easiest to learn from.
CURRICULUM = [5] * 6 + [7] * 3 + [9] * 3 + [25] * 12
BATCH = 32


class Perception(nn.Module):
    """Reads each object's attributes from its looks, and each pair's relations from its places."""

    def __init__(self, features: int) -> None:
        super().__init__()
        # For the colour, it gives the weight of each cell's vote.
        self.widths = [CELLS**2, *(len(classes) for classes in list(ATTRIBUTES.values())[1:])]
        self.attributes = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(features, 128), nn.GELU(), nn.Linear(128, sum(self.widths))
        )
        self.votes = nn.Sequential(
            nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, len(ATTRIBUTES["color"]))
        )
        self.places = nn.Sequential(nn.Linear(3, 64), nn.GELU(), nn.Linear(64, len(DIRECTIONS)))

    def forward(self, looks: Tensor, centres: Tensor) -> dict[str, Tensor]:
        parts = self.attributes(looks).split(self.widths, -1)
        logits = {f"{name}_of": own for name, own in zip(ATTRIBUTES, parts, strict=True)}
        cells = looks[..., -3 * CELLS**2 :].unflatten(-1, (-1, 3))
        votes = self.votes(
            3 * cells - 2 * cells.mean(-1, keepdim=True)
        )  # hue counts more than light
        logits["color_of"] = 5 * (logits["color_of"].softmax(-1)[..., None] * votes).sum(-2)
        # A large object's centre is higher above the floor, so its size helps to place it.
        large = logits["size_of"].detach().softmax(-1)[..., 1:]
        along = 10 * self.places(torch.cat([centres, large], -1)).mT
        return logits | {"lies": along[..., :, None] - along[..., None, :]}


class Model(nn.Module):
    def __init__(self, looks: Tensor, centres: Tensor, counts: list[int]) -> None:
        super().__init__()
        self.looks, self.centres, self.counts = looks, centres, counts
        self.perception = Perception(looks.shape[-1])
        self.reasoner = Reasoner(KB, inference="fuzzy")

    def forward(self, questions: Sequence[Question]) -> Answers:
        scenes = [each.scene for each in questions]
        logits = self.perception(self.looks[scenes], self.centres[scenes])
        lengths = dict.fromkeys(logits, tuple(self.counts[scene] for scene in scenes))
        asked = [[(each.term,)] for each in questions]
        return self.reasoner(**logits, question=asked, lengths=lengths)


def train(model: Model, questions: list[Question], curriculum: Sequence[int]) -> None:
    batches = []
    for most_steps in curriculum:
        chosen = [each for each in questions if each.steps <= most_steps]
        random.shuffle(chosen)
        batches += [chosen[first : first + BATCH] for first in range(0, len(chosen), BATCH)]
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.003, len(batches), pct_start=0.1)
    for batch in batches:
        optimiser.zero_grad()
        Exact()(model(batch), [each.answer for each in batch]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()


@torch.no_grad()
def figures(model: Model, questions: list[Question], scenes: list[Any]) -> dict[str, float]:
    """The true attributes and relations are read only here."""
    hits = defaultdict(list)
    for question, answer in zip(questions, model.eval()(questions).predict(), strict=True):
        hits["answers"].append(answer == question.answer)
        hits[question.kind].append(answer == question.answer)
    for place in sorted({each.scene for each in questions}):
        logits = model.perception(model.looks[place], model.centres[place])
        objects, related = scenes[place]["objects"], scenes[place]["relationships"]
        for one, truth in enumerate(objects):
            for name, classes in ATTRIBUTES.items():
                hits[name].append(classes[logits[f"{name}_of"][one].argmax()] == truth[name])
            for direction, lies in zip(DIRECTIONS, logits["lies"][:, :, one] > 0, strict=True):
                others = (other for other in range(len(objects)) if other != one)
                hits[direction] += [lies[n] == (n in related[direction][one]) for n in others]
    return {name: share(torch.tensor(own)) for name, own in hits.items()}


def standardised(values: Tensor, scenes: list[int], counts: list[int]) -> Tensor:
    """Scale by the objects of these scenes."""
    seen = torch.cat([values[scene, : counts[scene]] for scene in scenes])
    return (values - seen.mean(0)) / seen.std(0)


def main(folder: Path, validate: bool = False) -> dict[str, float]:
    started, scenes = time.process_time(), clevr_data.read_scenes(folder)
    counts, places = [len(scene["objects"]) for scene in scenes], list(range(len(scenes)))
    if validate:
        del places[::5]
    held_out = set(places[::5])
    seen = [place for place in places if place not in held_out]
    inputs = clevr_data.looks(folder, scenes), clevr_data.centres(scenes)
    model = Model(*(standardised(each, seen, counts) for each in inputs), counts)
    questions = clevr_data.read_questions(folder, scenes)
    train(model, [each for each in questions if each.scene in seen], CURRICULUM)
    found = figures(model, [each for each in questions if each.scene in held_out], scenes)
    return found | {"seconds": time.process_time() - started}


if __name__ == "__main__":
    torch.set_num_threads(1)
    random.seed(seed := int(sys.argv[2]) if sys.argv[2:] else 0)
    torch.manual_seed(seed)
    print(main(Path(sys.argv[1]), validate="validate" in sys.argv[3:]))
