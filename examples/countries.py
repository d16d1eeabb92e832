"""Learns which paths in a knowledge graph lead to a country's region.

Usage: countries.py FOLDER [SEED] [valid], where FOLDER is countries-s1, -s2 or -s3.
"""

import gzip
import sys
from pathlib import Path

import torch
from common import rules
from sklearn.metrics import average_precision_score

from ruleengine.neural import Reasoner

REGIONS = ["africa", "americas", "asia", "europe", "oceania"]


def read(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines()]


def main(folder: Path, scored: str = "test", steps: int = 40) -> dict[str, float]:
    triples, level = read(folder / "train.tsv.gz"), int(folder.name[-1])
    kb = rules("countries.rules", facts={"triple": folder / "train.tsv.gz"})
    reasoner, countries = (
        Reasoner(kb, inference="fuzzy"),
        {x for x, r, _ in triples if r != "locatedIn"},
    )

    def hidden(country: str) -> list[tuple[str, str]]:
        """S1 hides a country's region, S2 its subregion too, and S3 its neighbours' regions too."""
        near = [y for x, r, y in triples if x == country and r == "neighborOf" and level == 3]
        own = [(x, y) for x, r, y in triples if x == country and r == "locatedIn" and level > 1]
        return own + [(x, region) for x in [country, *near] for region in REGIONS]

    def labels(pairs: list[list[str]]) -> torch.Tensor:
        return torch.tensor([[float(region == y) for region in REGIONS] for _, _, y in pairs])

    known = [triple for triple in triples if triple[0] in countries and triple[2] in REGIONS]
    asked, masks = [[x] for x, _, _ in known], [hidden(x) for x, _, _ in known]
    optimiser = torch.optim.Adam(reasoner.parameters(), 0.3)
    for _ in range(steps):
        optimiser.zero_grad()
        chances = reasoner(asked=asked, hidden=masks).log_probs.exp()
        torch.nn.functional.binary_cross_entropy(0.001 + 0.998 * chances, labels(known)).backward()
        optimiser.step()
    # A rule that no path matches keeps its first weight, so it is not printed.
    for table in reasoner.parameters():
        table.data[table.grad == 0] = -torch.inf
    print(reasoner.learned_rules(threshold=0.01))
    test = read(folder / f"{scored}.tsv.gz")
    scores = reasoner(asked=[[x] for x, _, _ in test], hidden=[[]] * len(test)).log_probs.detach()
    return {"AUC-PR": average_precision_score(labels(test).flatten(), scores.exp().flatten())}


if __name__ == "__main__":
    torch.manual_seed(int([*sys.argv[2:], 0][0]))
    print(main(Path(sys.argv[1]), *sys.argv[3:]))
