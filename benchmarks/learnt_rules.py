"""Times a training step with learnt rules of two steps: `learnt_rules.py FOLDER INFERENCE [COUNT]`.

FOLDER holds a knowledge graph, such as UMLS. Each query is a training triple, which is hidden from
the graph, so each is a new question. A time is for one query, in a step of 16 with a forward and a
backward pass. Without COUNT it runs a whole epoch. It prints its figures as JSON.
"""

import gzip
import json
import random
import resource
import sys
import time
from pathlib import Path

import torch

import ruleengine
from ruleengine.neural import Exact, Reasoner

BATCH = 16
RULES = """
facts triple/3.
facts asked/2.
facts hidden/3.
learned two(relation, relation, relation).
output answer/1.

edge(X, R, Y) :- triple(X, R, Y), \\+ hidden(X, R, Y).
answer(Z) :- asked(X, H), edge(X, R, Y), edge(Y, S, Z), two(H, R, S).
"""
Triple = tuple[str, str, str]


def inverse(triple: Triple) -> Triple:
    head, relation, tail = triple
    is_inverse = relation.endswith("^-1")
    return tail, relation.removesuffix("^-1") if is_inverse else f"{relation}^-1", head


def step(reasoner: Reasoner, batch: list[Triple]) -> None:
    asked, hidden = [[each[:2]] for each in batch], [[each, inverse(each)] for each in batch]
    Exact()(reasoner(asked=asked, hidden=hidden), [each[2] for each in batch]).backward()


def main(folder: Path, inference: str, count: int | None = None) -> dict[str, float]:
    torch.set_num_threads(1)
    with gzip.open(folder / "train.tsv.gz", "rt", encoding="utf-8") as file:
        triples = [(head, relation, tail) for head, relation, tail in map(str.split, file)]
    triples += [inverse(each) for each in triples]
    relations = ", ".join(sorted({f"'{relation}'" for _, relation, _ in triples}))
    kb = ruleengine.loads(f"type relation = {{{relations}}}.{RULES}", facts={"triple": triples})
    reasoner = Reasoner(kb, inference=inference)
    random.Random(0).shuffle(triples)
    step(reasoner, triples[-BATCH:])  # loads the kernels
    queries, started = triples[:-BATCH][:count], time.process_time()
    for first in range(0, len(queries), BATCH):
        step(reasoner, queries[first : first + BATCH])
    seconds = (time.process_time() - started) / len(queries)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": seconds, "megabytes": peak}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))))
