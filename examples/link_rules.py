"""Learns rules that predict a knowledge graph's missing links, and prints them as clauses.

Usage: link_rules.py FOLDER [STEPS] [valid]. FOLDER has train, valid and test.tsv.gz. A rule is a
path of up to STEPS links (2 by default), and an answer's score adds up the weights of its paths.
"""

import copy
import gzip
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

import ruleengine
from ruleengine.neural import Reasoner

FIRST_LOGIT, RATE = -7.7, 0.1
SHARPNESS = 15  # turns scores into logits; one sure rule then outweighs 40,000 other entities
QUERIES_IN_A_ROUND, MOST_ROUNDS, PATIENCE = 3000, 12, 3
MOST_VALID_ENTITIES = 1000
Links = dict[str, dict[int, set[str]]]  # where each relation leads from each entity


def read(path: Path, relations: dict[str, int]) -> Links:
    """Relation 2n + 1 is relation 2n, backwards."""
    links: Links = defaultdict(lambda: defaultdict(set))
    for line in gzip.decompress(path.read_bytes()).decode().splitlines():
        head, name, tail = line.split("\t")
        relation = 2 * relations.setdefault(name, len(relations))
        links[head][relation].add(tail)
        links[tail][relation + 1].add(head)
    return dict(links)


def path_of(steps: int) -> tuple[list[tuple[str, str]], list[str]]:
    """Return a path's links, and the conditions that keep it from meeting itself."""
    stops = ["X", *(f"Y{n}" for n in range(1, steps)), "Z"]
    return list(pairwise(stops)), [
        f"{a} \\= {b}" for n, a in enumerate(stops) for b in stops[n + 2 :]
    ]


class PathRules(nn.Module):
    """Each relation has a logit for every path. An entity's paths are grounded once for all."""

    def __init__(self, known: Links, relations: int, steps: int) -> None:
        super().__init__()
        text = f"type relation = 0..{relations - 1}. facts link/3. facts asked/1. output answer/1."
        for n in range(1, steps + 1):
            (pairs, apart), names = path_of(n), ", ".join(f"R{k}" for k in range(n))
            body = ", ".join([*(f"link({a}, R{k}, {b})" for k, (a, b) in enumerate(pairs)), *apart])
            text += f"\nneural path{n}({', '.join(['relation'] * n)})."
            text += f"\nanswer(Z) :- asked(X), {body}, path{n}({names})."
        links = [(x, r, y) for x in known for r in known[x] for y in known[x][r] if x != y]
        self.reasoner = Reasoner(ruleengine.loads(text, facts={"link": links}), inference="proofs")
        self.shapes = [[relations] * n for n in range(1, steps + 1)]
        self.sizes = [relations**n for n in range(1, steps + 1)]
        self.logits = nn.ParameterList(
            torch.full([sum(self.sizes)], FIRST_LOGIT) for _ in range(relations)
        )
        for relation, logits in enumerate(self.logits):
            logits.data[relation] = -torch.inf  # a link must not predict itself

    def forward(self, entity: str, relations: list[int]) -> tuple[list[str], Tensor]:
        """Return the entities that some path reaches, and their scores `[relations, entities]`."""
        parts = torch.stack([self.logits[r] for r in relations]).split(self.sizes, 1)
        paths = {
            f"path{len(s)}": part.unflatten(1, s)
            for part, s in zip(parts, self.shapes, strict=True)
        }
        answers = self.reasoner(**paths, asked=[[entity]] * len(relations))
        return answers.values, answers.log_probs.exp()

    def clauses(self, names: list[str], most: int = 3) -> Iterator[str]:
        quoted = ["'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'" for name in names]
        for name, logits in zip(quoted, list(self.logits)[::2], strict=True):
            weights, places = logits.sigmoid().topk(most)
            for weight, place in zip(weights.tolist(), places.tolist(), strict=True):
                path = []
                while place >= 0:  # the shorter paths come first
                    place, relation = divmod(place, len(self.logits))
                    place, path = place - 1, [relation, *path]
                pairs, apart = path_of(len(path))
                ends = (pair[:: 1 - 2 * (r % 2)] for pair, r in zip(pairs, path, strict=True))
                body = [
                    f"triple({a}, {quoted[r // 2]}, {b})"
                    for (a, b), r in zip(ends, path, strict=True)
                ]
                yield f"{weight:.3f}::predicted(X, {name}, Z) :- {', '.join(body + apart)}."


def among(entities: list[str], sets: list[set[str]]) -> Tensor:
    return torch.tensor([[entity in own for entity in entities] for own in sets], dtype=torch.bool)


def loss_at(model: PathRules, entity: str, links: dict[int, set[str]], count: int) -> Tensor:
    """Each true answer competes with all the false ones, of which those not reached score 0."""
    reached, scores = model(entity, list(links))
    is_true = among(reached, list(links.values()))
    logits, rest = SHARPNESS * scores, torch.full((len(links), 1), count - len(reached)).log()
    rivals = torch.cat([logits.masked_fill(is_true, -torch.inf), rest], 1).logsumexp(1, True)
    return nn.functional.softplus(rivals - logits)[is_true].sum()


@torch.no_grad()
def mean_reciprocal_rank(model: PathRules, asked: Links, splits: list[Links], count: int) -> float:
    """Other true answers are filtered out, and a tie counts as the mean over all its orders."""
    harmonic = torch.cat([torch.zeros(1), 1 / torch.arange(1, count + 1)]).double().cumsum(0)
    found = []
    for entity, links in asked.items():
        reached, by_relation = model(entity, list(links))
        for (relation, answers), scores in zip(links.items(), by_relation, strict=True):
            true = set().union(*(split.get(entity, {}).get(relation, ()) for split in splits))
            rivals = scores[~among(reached, [true])[0]]
            for answer in answers:
                score = scores[reached.index(answer)] if answer in reached else 0
                above = int((rivals > score).sum())
                tied = 1 + (int((rivals == score).sum()) if score else count - len(true) - above)
                found.append((harmonic[above + tied] - harmonic[above]).item() / tied)
    return sum(found) / len(found)


def train(model: PathRules, links: Links, count: int, validate: Callable[[], float]) -> None:
    """The rate halves after a round that gains nothing, and the best round's logits are kept."""
    optimiser, dice = torch.optim.Adam(model.parameters(), RATE), random.Random(0)
    entities = cycle(dice.sample(list(links), len(links)))
    best, kept, failures = -1.0, {}, 0
    for _ in range(MOST_ROUNDS):
        queries = 0
        while queries < QUERIES_IN_A_ROUND:
            queries += len(links[entity := next(entities)])
            optimiser.zero_grad()
            loss_at(model, entity, links[entity], count).backward()
            optimiser.step()
        print(f"% MRR on the validation split: {(rank := validate()):.4f}", flush=True)
        if rank > best:
            best, kept, failures = rank, copy.deepcopy(model.state_dict()), 0
        elif (failures := failures + 1) == PATIENCE:
            break
        else:
            optimiser.param_groups[0]["lr"] /= 2
    model.load_state_dict(kept)


def main(folder: Path, steps: int = 2, scored: str = "test") -> dict[str, float]:
    started, relations = time.process_time(), dict[str, int]()
    splits = {n: read(folder / f"{n}.tsv.gz", relations) for n in ("train", "valid", "test")}
    count = len(set().union(*splits.values()))
    model = PathRules(splits["train"], 2 * len(relations), steps)
    rank = partial(mean_reciprocal_rank, model, splits=list(splits.values()), count=count)
    valid = dict(islice(splits["valid"].items(), MOST_VALID_ENTITIES))
    train(model, splits["train"], count, partial(rank, valid))
    print("facts triple/3.", *model.clauses(list(relations)), sep="\n")
    return {"MRR": rank(splits[scored]), "processor seconds": time.process_time() - started}


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(main(Path(sys.argv[1]), *map(int, sys.argv[2:3]), *sys.argv[3:]))
