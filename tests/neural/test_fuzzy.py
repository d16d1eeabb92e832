"""`fuzzy` on cycles, and the builders of circuits in both of the ways that they run."""

import math
import random
from itertools import pairwise, permutations

import pytest
import torch
from programs import RandomProgram, text_of

from ruleengine import loads
from ruleengine._inference import scoring
from ruleengine.neural import Keyed, Reasoner

REACH = "r(X, Y) :- e(X, Y). r(X, Z) :- r(X, Y), {}(Y, Z)."


def edges(count, pairs, size=20.0):
    logits = torch.full((count, count), -size, dtype=torch.float64)
    for pair in pairs:
        logits[pair] = size
    return logits


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("step", ["e", "r"])
def test_a_certain_path_holds_however_it_is_numbered(backend, step):
    kb = loads(f"neural e(0..4, 0..4). output o/0. {REACH.format(step)} o :- r(0, 4).")
    paths = [edges(5, pairwise([0, *middle, 4])) for middle in permutations([1, 2, 3])]
    e = torch.stack(paths).requires_grad_()
    logs = Reasoner(kb, inference="fuzzy", backend=backend)(e=e).log_prob([True] * 6)
    assert (logs > -1e-6).all()
    assert (torch.autograd.grad(logs.sum(), e)[0][e > 0] > 0).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [30.0, math.inf])
def test_with_certain_inputs_it_gives_just_the_answers_that_follow(seed, size):
    """Negations lie between two cycles here, and the larger one has too many exits to copy."""
    dice, count = random.Random(seed), 13
    pairs = {(dice.randrange(count), dice.randrange(count)) for _ in range(count + seed)}
    rules = REACH.format("r") + "f(X, Y) :- e(Y, X), \\+ r(X, Y). f(X, Z) :- f(X, Y), f(Y, Z)."
    rules += "o(r, X, Y) :- r(X, Y). o(f, X, Y) :- f(X, Y)."
    facts = "".join(f"e({x}, {y}). " for x, y in pairs)
    follow = {row[:3] for row in loads(facts + rules).rows("o(K, X, Y)")}
    kb = loads(f"neural e(0..{count - 1}, 0..{count - 1}). output o/3. {rules}")
    answers = Reasoner(kb, inference="fuzzy")(e=edges(count, pairs, size)[None])
    expected = torch.tensor([float(each in follow) for each in answers.values]).double()
    torch.testing.assert_close(answers.log_probs[0].exp(), expected, atol=1e-4, rtol=0)


def test_a_query_keeps_the_likeliest_proof_through_a_cycle():
    for middle in permutations("bcd"):
        path = list(pairwise(["a", *middle, "z"]))
        chances = {(x, y): 0.99 if (x, y) in path else 1e-9 for x in "abcdz" for y in "abcdz"}
        facts = "".join(f"{chance:.9f}::e({x}, {y}). " for (x, y), chance in chances.items())
        found = loads(facts + REACH.format("e")).query("r(a, z)", inference="fuzzy")
        assert found["r(a,z)"] == pytest.approx(0.99**4)


def test_stories_keep_their_chains_in_a_batch_and_after_saving(tmp_path):
    words = ["son", "father", "brother", "sister", "uncle", "grandson", "nephew"]
    rules = "".join(f"{w}(X, Y) :- says(X, Y, {w}). it({w}) :- {w}(a, d). " for w in words)
    kb = loads(
        f'import "kinship/certain". neural says(any, any) -> {{{", ".join(words)}, none}}.'
        + f"output it/1. {rules}"
    )
    stories = {
        "uncle": {"ac": "brother", "cb": "father", "bd": "brother", "ab": "none", "ad": "none"},
        "grandson": {"ab": "son", "bc": "son", "cd": "brother", "bd": "none", "ac": "none"},
    }
    keys = [list(map(tuple, story)) for story in stories.values()]
    classes = [[[*words, "none"].index(w) for w in story.values()] for story in stories.values()]
    says = Keyed(keys, 30 * torch.eye(8).double()[torch.tensor(classes)])
    reasoner = Reasoner(kb, inference="fuzzy")
    expected = Reasoner(kb)(says=says).log_probs.exp()
    assert reasoner(says=says).predict() == list(stories)
    reasoner.save(tmp_path / "saved")
    for each in (reasoner, Reasoner.load(tmp_path / "saved")):
        torch.testing.assert_close(each(says=says).log_probs.exp(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("inference", ["fuzzy", "proofs"])
@pytest.mark.parametrize("width", [5, 300])
def test_sets_of_classes_add_up(inference, width):
    rules = "low :- d(0, X), X < 3. o(1) :- d(1, X), X mod 2 =:= 0. o(2) :- low, d(1, 4)."
    kb = loads(f"neural d(0..1) -> 0..{width - 1}. output o/1. {rules} o(3) :- \\+ d(0, 2).")
    d = torch.randn(2, 2, width, generator=torch.Generator().manual_seed(0)).double()
    found = Reasoner(kb, inference=inference)(d=d).log_probs
    torch.testing.assert_close(found, Reasoner(kb)(d=d).log_probs)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("inference", ["fuzzy", "best"])
def test_python_and_numba_build_the_same_circuits(seed, inference, monkeypatch):
    is_fuzzy = inference == "fuzzy"
    program = RandomProgram(seed, aggregates=is_fuzzy, evidence=False, negation=is_fuzzy)
    kb, atoms, found = loads(program.text), list(map(text_of, program.atoms)), []
    for literals in (-math.inf, math.inf):
        monkeypatch.setattr(scoring._run, "literals", literals)
        found.append(kb.query(*atoms, inference=inference))
    assert found[0] == found[1]
    assert all(found[0][atom] > 0 for atom, chance in kb.query(*atoms).items() if chance > 1e-12)
