"""Learns to read CLUTRR's stories with no composition rule given. It does not yet work well.

Usage: story_rules.py FOLDER [SEED], with the set of 2 to 3 hops. It is given each story with its
question and answer, and the converse of each relation.
"""

import ast
import csv
import gzip
import random
import sys
from pathlib import Path
from typing import Any

import torch
from common import rules, share
from composition import NAMES
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from ruleengine.neural import Reasoner
from ruleengine.neural.networks import Encoding, PairReader, Text, read_marked

# Each answer's relation and gender.
ANSWERS = {
    name: (relation, gender)
    for relation, pair in enumerate(NAMES.split(","))
    for gender, name in enumerate(pair.split())
}
CONVERSES = [1, 0, 2, 3, 5, 4, 7, 6]
OPPOSITE = [(spare + r, spare + s) for spare in (0, 10) for r, s in enumerate(CONVERSES)]

Story = tuple[Text, tuple[int, int]]


def read(folder: Path, split: str) -> list[Story]:
    stories = []
    for path in sorted(folder.glob(f"*_{split}.csv*")):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                text = read_marked(row["story"], ast.literal_eval(row["query"]), hide_names=True)
                stories.append((text, ANSWERS[row["target"]]))
    return stories


def batches(stories: list[Story]) -> list[list[Story]]:
    """Stories with as many people share a batch."""
    ordered = sorted(random.sample(stories, len(stories)), key=lambda story: len(story[0].names))
    found = [ordered[low : low + 32] for low in range(0, len(ordered), 32)]
    return random.sample(found, len(found))


def perceive(reader: PairReader, batch: list[Story]) -> tuple[dict[str, Any], Tensor, Tensor]:
    """Return the reasoner's arguments, the logits of the second person's gender, and the labels."""
    texts, labels = zip(*batch, strict=True)
    links, sizes = reader(texts), [[len(text.names)] * 2 for text in texts]
    inputs = {"link": links.logits, "lengths": {"link": sizes}}
    return inputs, links.traits[:, 1], torch.tensor(labels).T


@torch.no_grad()
def accuracy(reader: PairReader, table: Tensor, stories: list[Story]) -> float:
    best = table.argmax(-1)
    chosen = [(a, b, int(best[a, b])) for a, b in (best < 10).nonzero().tolist()]
    kb = rules("story_rules.rules", facts={"opposite": OPPOSITE, "chosen": chosen})
    prover, hits = Reasoner(kb, output="long(answer)", inference="best"), []
    for batch in batches(stories):
        inputs, genders, (relations, gender) = perceive(reader.eval(), batch)
        scores, found = prover(**inputs).log_probs.max(1)
        hits.append(scores.isfinite() & (found == relations) & (genders.argmax(1) == gender))
    return share(torch.cat(hits))


def main(folder: Path, warm_up: int = 3, epochs: int = 2) -> dict[str, float]:
    stories = read(folder, "train")
    shortest = [story for story in stories if len(story[0].names) == 3]
    reader = PairReader(Encoding("bilstm"), [*CONVERSES, *(8 + r for r in CONVERSES)], 2)
    reader.encoder.prepare([text for text, _ in stories], [])
    kb = rules("story_rules.rules", facts={"opposite": OPPOSITE, "chosen": []})
    reasoner = Reasoner(kb, inference="proofs")
    [table] = reasoner.parameters()
    # From an even start, no reading is better than another. So each pair begins by favouring
    # either premise or nothing, and a spare class begins as its twin.
    twin = torch.eye(10, 11)[torch.arange(18) % 10]
    table.data += 2 * (twin + twin[:, None] + torch.eye(11)[10]) + 0.3 * torch.randn_like(table)
    passes = [shortest] * warm_up + [stories] * epochs
    steps = [batch for each in passes for batch in batches(each)]
    optimiser = torch.optim.AdamW([{"params": reader.parameters()}, {"params": [table]}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [3e-3, 0.05], len(steps))
    for batch in steps:
        inputs, genders, (relations, gender) = perceive(reader, batch)
        # The last column is "no answer". Each link and each rule costs a little.
        scores = pad(reasoner(**inputs).log_probs, [0, 1], value=-2.3)
        links = (1 - inputs["link"].softmax(-1)[..., -1]).sum() / len(batch)
        costs = 0.02 * links + 3e-4 * (1 - table.softmax(-1)[..., -1]).sum()
        optimiser.zero_grad()
        (cross_entropy(scores, relations) + cross_entropy(genders, gender) + costs).backward()
        torch.nn.utils.clip_grad_norm_(reader.parameters(), 5.0)
        optimiser.step()
        schedule.step()
    return {"test rows right": accuracy(reader, table, read(folder, "test"))}


if __name__ == "__main__":
    seed = int([*sys.argv[2:], 0][0])
    random.seed(seed)
    torch.manual_seed(seed)
    print(main(Path(sys.argv[1])))
