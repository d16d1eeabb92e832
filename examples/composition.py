"""Learns CLUTRR's composition table from labelled hops: no story is read.

Usage: composition.py FOLDER [SEED], with the set of 2 to 3 hops. Genders are set aside, since an
answer has that of the last hop.
"""

import csv
import gzip
import sys
from collections import Counter
from pathlib import Path

import torch
from common import rules
from torch import Tensor

from ruleengine.neural import Reasoner

NAMES = """son daughter, father mother, brother sister, husband wife, grandson granddaughter,
grandfather grandmother, uncle aunt, nephew niece, son-in-law daughter-in-law,
father-in-law mother-in-law"""
CLASSES = {name: n for n, pair in enumerate(NAMES.split(",")) for name in pair.split()}


def read(folder: Path, split: str) -> tuple[dict[str, object], Tensor, Tensor]:
    """Return the distinct chains as inputs, their answers, and the share of rows that each has."""
    counts = Counter[tuple[int, ...]]()
    for path in folder.glob(f"*_{split}.csv.gz"):
        with gzip.open(path, "rt", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                names = [row["target"], *row["edge_types"].strip("[']").split("', '")]
                counts[tuple(map(CLASSES.__getitem__, names))] += 1
    rows = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, counts)), batch_first=True)
    inputs = {"hop": rows[:, 1:], "lengths": {"hop": [len(row) - 1 for row in counts]}}
    return inputs, rows[:, 0], torch.tensor(list(counts.values())) / counts.total()


def main(folder: Path, steps: int = 150) -> dict[str, float]:
    reasoner = Reasoner(rules("composition.rules"), inference="proofs")
    [table] = reasoner.parameters()
    table.data[..., -1] += 3  # most pairs compose to nothing
    optimiser, (inputs, y, shares) = torch.optim.Adam([table], 0.2), read(folder, "train")
    for _ in range(steps):
        optimiser.zero_grad()
        # The last column is "no answer". Each rule costs a little, so needless ones are dropped.
        scores = torch.nn.functional.pad(reasoner(**inputs).log_probs, [0, 1], value=-3.0)
        loss = shares @ torch.nn.functional.cross_entropy(scores, y, reduction="none")
        (loss - 1e-3 * table.softmax(-1)[..., -1].sum()).backward()
        optimiser.step()
    print(*(line for line in reasoner.learned_rules().split("\n") if "none" not in line), sep="\n")
    inputs, y, shares = read(folder, "test")
    with torch.no_grad():
        return {"test rows right": shares[reasoner(**inputs).log_probs.argmax(1) == y].sum().item()}


if __name__ == "__main__":
    torch.manual_seed(int([*sys.argv[2:], 0][0]))
    print(main(Path(sys.argv[1])))
