"""Samples whose answers rest on one structure share a circuit."""

from itertools import product

import torch

import ruleengine
from ruleengine._inference import alike
from ruleengine.neural import Keyed, Reasoner


def test_links_that_are_read_backwards_share_a_circuit_and_keep_their_meaning(monkeypatch):
    rules = """neural says(any, any) -> {up, level, down}. output height(-3..3).
    step(up, 1). step(level, 0). step(down, -1).
    rise(A, B, N) :- says(A, B, W), step(W, N).
    rise(B, A, -N) :- says(A, B, W), step(W, N).
    at(0, 0).
    at(B, M + N) :- at(A, M), A < 3, B is A + 1, rise(A, B, N).
    height(N) :- at(3, N)."""
    compiled, compile_over = [], alike._compiled_over
    monkeypatch.setattr(alike, "_compiled_over", lambda *a: compiled.append(a) or compile_over(*a))
    turns = list(product([1, -1], repeat=3))
    stated = [[(n, n + 1)[::turn] for n, turn in enumerate(own)] for own in turns]
    logits = torch.randn(8, 3, 3, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(8, 7)
    for (row, own), world in product(enumerate(turns), product(range(3), repeat=3)):
        height = sum(turn * (1 - number) for turn, number in zip(own, world, strict=True))
        expected[row, height + 3] += logits[row].softmax(1)[range(3), world].prod()
    for backend in ("numba", "torch"):
        answers = Reasoner(ruleengine.loads(rules), backend=backend)(says=Keyed(stated, logits))
        torch.testing.assert_close(answers.log_probs.exp(), expected)
        assert answers.given().mode()["says"].equal(logits.argmax(2))
    assert len(compiled) == 2
