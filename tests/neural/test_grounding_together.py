"""The samples of a batch are grounded together, and get what each gets alone."""

import random
from itertools import permutations

import pytest
import torch
from ways import way  # noqa: F401

import ruleengine
from ruleengine._calls import preparing
from ruleengine.neural import Keyed, Reasoner

HEAD = """neural tint({a, b, c, d}) -> {red, blue}. neural link(any, any).
facts start/1. facts toll/2. output o(0..4).
road(a, b). road(b, c). road(c, d). road(X, Z) :- road(X, Y), road(Y, Z).
number(a, 1). number(b, 2). number(c, 3). number(d, 4).
"""
ONWARDS = "at(X) :- start(X). at(Y) :- at(X), link(X, Y), road(X, Y). "
POSITIVE = [
    ONWARDS + "o(N) :- at(X), number(X, N).",
    "o(0). o(N) :- tint(X, red), road(X, Y), tint(Y, blue), number(Y, N), \\+ start(X).",
    "o(N) :- start(X), number(Y, N), road(X, Y), \\+ tint(Y, red).",
    "o(N) :- link(X, _), T is sum(A, Y : toll(Y, A), road(X, Y)), N is T mod 5.",
]
OTHERS = [
    "at(X) :- start(X). at(Y) :- at(X), link(X, Y). o(N) :- at(X), number(X, N).",
    ONWARDS + "o(N) :- N is count(X : at(X), tint(X, red)).",
    ONWARDS + "o(N) :- number(X, N), \\+ at(X), (tint(X, red) ; link(_, X)).",
    ONWARDS
    + "o(N) :- at(X), number(X, N). never at(d), tint(d, red). never link(b, _), tint(a, red).",
]
CASES = [(text, kind) for text in POSITIVE for kind in ("exact", "proofs")]
CASES += [(text, kind) for text in OTHERS for kind in ("exact", "fuzzy")]


def samples(count):
    dice = random.Random(0)
    torch.manual_seed(0)
    keys = [dice.sample(list(permutations("abcd", 2)), dice.randint(3, 6)) for _ in range(count)]
    starts = [[(dice.choice("abc"),)] for _ in keys]
    tolls = [[(name, dice.randint(1, 9)) for name in dice.sample("abcd", 2)] for _ in keys]
    return keys, torch.randn(count, 6), torch.randn(count, 4, 2), starts, tolls


def answered(reasoner, keys, links, tints, starts, tolls):
    return reasoner(link=Keyed(keys, links), tint=tints, start=starts, toll=tolls)


@pytest.fixture
def together(monkeypatch):
    """The questions that were grounded together."""
    found, original = [], preparing.ground_together

    def noting(*arguments):
        for question, ground in original(*arguments):
            found.append(question)
            yield question, ground

    monkeypatch.setattr(preparing, "ground_together", noting)
    return found


@pytest.mark.usefixtures("way")
@pytest.mark.parametrize(("text", "inference"), CASES)
def test_each_sample_gets_what_it_gets_alone(text, inference, together):
    kb, batch = ruleengine.loads(HEAD + text), samples(5)
    whole = answered(Reasoner(kb, inference=inference), *batch)
    assert len(together) == 5
    reasoner = Reasoner(kb, inference=inference)
    for n in range(5):
        alone = answered(reasoner, *(part[n : n + 1] for part in batch))
        torch.testing.assert_close(whole.log_probs[n], alone.log_probs[0])
    if inference == "exact":
        labels = whole.predict()
        assert str(whole.given(labels).explain(4)) == str(alone.given(labels[4:]).explain(0))


def test_one_samples_mistake_is_reported_as_its_own():
    kb = ruleengine.loads(HEAD + "o(1) :- link(X, _), toll(X, A), 10 / A > 2.")
    keys, *rest, tolls = samples(5)
    tolls[3] = [(keys[3][0][0], 0)]
    with pytest.raises(ruleengine.RulesError, match=r"divides by 0, from `toll\(\w,0\)`"):
        answered(Reasoner(kb), keys, *rest, tolls)
