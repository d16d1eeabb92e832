"""Measures how far a faultless reader gets on CLUTRR's test rows, with the `story` rules.

Usage: clutrr_ceiling.py SET_FOLDER...
"""

import math
import re
import sys
from itertools import pairwise
from pathlib import Path

import torch

import ruleengine
from ruleengine.neural import Keyed, Reasoner
from ruleengine.neural._recipes.kinship.clutrr import Row, load_clutrr
from ruleengine.neural._recipes.kinship.task import (
    CALLED,
    GENDER_FREE,
    OPPOSITE,
    STATED,
    STORY_RULES,
)

RULES = ruleengine.load(STORY_RULES)
FEMALE = {name for (_, gender), name in CALLED.items() if gender == "female"}
# "[Ann]'s son [Bo]", or "[Ann] took her son [Bo]".
STATEMENT = re.compile(r"\[(\w+)\](?:'s|[^\[.]* (?:his|her)) (\w+),? (?=\[(\w+)\])")
SURE = 5.0

Links = dict[tuple[int, int], str]


def labelled(row: Row) -> Links:
    hops = zip(pairwise(row.path), row.hops, strict=True)
    return dict(upward(*ends, GENDER_FREE[hop]) for ends, hop in hops)


def plainly_stated(row: Row) -> Links:
    story, number = " ".join(s.written for s in row.text.sentences), row.text.names.index
    return dict(
        upward(number(first), number(second), GENDER_FREE[word])
        for first, word, second in STATEMENT.findall(story)
        if GENDER_FREE.get(word) in OPPOSITE
    )


def upward(first: int, second: int, relation: str) -> tuple[tuple[int, int], str]:
    return ((first, second), relation) if first < second else ((second, first), OPPOSITE[relation])


def is_right(reasoner: Reasoner, row: Row, links: Links) -> bool:
    keys = [(row.text.names[first], row.text.names[second]) for first, second in links]
    classes = torch.eye(len(STATED) + 1)[list(map(STATED.index, links.values()))]
    # Each link has its class, or else `none`.
    logits = (classes + math.exp(-SURE) * torch.eye(len(STATED) + 1)[-1]).log()
    asked = row.text.names[:2]
    gender = Keyed([[asked[1]]], SURE * torch.eye(2)[None, [int(row.hops[-1] in FEMALE)]])
    answers = reasoner(link=Keyed([keys], logits[None]), gender=gender, asked=[[asked]])
    return answers.predict() == [row.answer]


if __name__ == "__main__":
    best = Reasoner(RULES, inference="best")
    for folder in map(Path, sys.argv[1:]):
        _, rows, _ = load_clutrr(folder, list(GENDER_FREE))
        by_label = misstated = by_text = 0
        for row in rows:
            links, stated = labelled(row), plainly_stated(row)
            as_told = {ends: stated.get(ends, relation) for ends, relation in links.items()}
            by_label += is_right(best, row, links)
            misstated += as_told != links
            by_text += is_right(best, row, as_told)
        print(
            f"{folder.name}: {by_label / len(rows):.1%} with the labels; "
            f"{misstated / len(rows):.1%} of the stories contradict one, "
            f"and believing them gives {by_text / len(rows):.1%}"
        )
