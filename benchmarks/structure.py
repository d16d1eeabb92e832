"""What a step costs when every sample brings its own numbers, or its own graph."""

import csv
import gzip
import random
import re
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from timing import Table, best_of_each, best_seconds, kept, shown
from torch import Tensor, nn
from torch.distributions import Normal

import ruleengine
from ruleengine.neural import Exact, Keyed, Reasoner

RULES = Path(__file__).with_name("rules")
ROWS, STORIES = 256, 64


def given_numbers() -> Table:
    reasoner = Reasoner(ruleengine.load(RULES / "loans.rules"))
    torch.manual_seed(0)

    def step() -> None:
        income, debt, amount = 50_000 * torch.rand(3, ROWS)
        age, risk = torch.randint(16, 90, (ROWS,)).float(), torch.randn(ROWS, 3, requires_grad=True)
        answers = reasoner(income=income, debt=debt, age=age, amount=amount, risk=risk)
        answers.log_prob([False] * ROWS).sum().backward()

    seconds = best_seconds("numbers", step)
    return [["work", "a step"], [f"{ROWS} rows of new `given` numbers", shown(seconds)]]


def real_numbers() -> Table:
    """The formula is the log of a normal distribution's tail, on the side that the label names."""
    reasoner = Reasoner(ruleengine.load(RULES / "above.rules"))
    torch.manual_seed(0)
    features, outputs = torch.randn(ROWS, 16), torch.randn(ROWS, 2, requires_grad=True)
    perceptron = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 2))
    labels = torch.rand(ROWS) > 0.5

    def ours(value: Normal, limits: Tensor) -> Tensor:
        return reasoner(value=value, limit=limits).log_prob(labels)

    def by_hand(value: Normal, limits: Tensor) -> Tensor:
        gaps = (value.loc - limits) / value.scale
        return torch.special.log_ndtr(gaps.where(labels, -gaps))

    def step(read: Callable[[], Tensor], log_prob: Callable[[Normal, Tensor], Tensor]) -> None:
        mean, spread = read().unbind(1)
        log_prob(Normal(mean, spread.exp()), torch.randn(ROWS)).sum().backward()

    table = [[f"{ROWS} rows with new thresholds", "a step", "by hand", "ratio"]]
    for name, read in [
        ("alone", lambda: outputs),
        ("with a perceptron", partial(perceptron, features)),
    ]:
        runs = {each.__name__: partial(step, read, each) for each in (ours, by_hand)}
        first, second = best_of_each(name, runs)
        table.append([name, shown(first), shown(second), f"{first / second:.1f}×"])
    return table


def read_stories(folder: Path, split: str) -> list[tuple[list[tuple[str, ...]], list[str], str]]:
    """Return each story's pairs of names, the pair that is asked about, and the answer."""
    stories = []
    with gzip.open(folder / "stepgame.csv.gz", "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["split"] == split:
                named = (re.findall(r"\[(\w+)\]", each) for each in row["story"].split("."))
                pairs = dict.fromkeys(tuple(dict.fromkeys(names)) for names in named)
                keys = [pair for pair in pairs if len(pair) == 2]
                stories.append((keys, row["asked"].split(", "), row["answer"]))
    random.Random(0).shuffle(stories)
    return stories


def story_step(reasoner: Reasoner, stories: list) -> float:
    keys, asked, y = zip(*stories, strict=True)
    logits = torch.randn(len(keys), max(map(len, keys)), 9, requires_grad=True)
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # a few stories have no chain
        answers = reasoner(says=Keyed(keys, logits), asked=[[pair] for pair in asked])
        Exact()(answers, list(y)).backward()
    return time.perf_counter() - started


def stories(folder: Path) -> Table:
    """The times are means, since a step's time depends on how many of its stories are new."""
    reasoner, train = (
        Reasoner(ruleengine.load(RULES / "directions.rules")),
        read_stories(folder, "train"),
    )
    steps = [story_step(reasoner, train[n * STORIES : (n + 1) * STORIES]) for n in range(96)]
    table = [[f"{STORIES} new stories, exact", "a step"]]
    spans = {"the first 1,024": (0, 16), "the next 1,024": (16, 32), "after 5,120": (80, 96)}
    for label, (first, last) in spans.items():
        kept(label, steps[first:last])
        table.append([label, shown(statistics.mean(steps[first:last]))])
    return table


SECTIONS = [given_numbers, real_numbers]
