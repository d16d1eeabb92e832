"""Samples that each bring their own question: what is kept of them, and how they are evaluated."""

import gc
import pickle
import random
import tracemalloc
import weakref
from pathlib import Path

import pytest
import torch

from ruleengine import Limits, Term, loads
from ruleengine._calls.footprint import footprint
from ruleengine._circuit import exact
from ruleengine._inference import protocol
from ruleengine.neural import Reasoner

KB = loads("""
neural colour(int) -> {red, blue, green}.
neural near(int, int).
facts question/1.
output answer/1.
t(0.8)::sees(O) :- size(colour, N), between(0, N - 1, O).
set(all, O) :- sees(O).
set(only(C, E), O) :- set(E, O), colour(O, C).
set(near(E), O) :- set(E, P), near(P, O), O \\= P.
answer(N) :- question(E), N is count(O : set(E, O)).
""")


def terms(count, seed=0):
    dice, found = random.Random(seed), {}
    while len(found) < count:
        term = "all"
        for _ in range(dice.randrange(7)):
            colour = dice.choice(["red", "blue", "green", None])
            term = Term("only", (colour, term)) if colour else Term("near", (term,))
        found[term] = None
    return list(found)


def inputs_for(asked, objects=3):
    generator = torch.Generator().manual_seed(0)
    shapes = {"colour": (objects, 3), "near": (objects, objects)}
    tensors = {
        name: torch.randn(len(asked), *shape, generator=generator).double().requires_grad_()
        for name, shape in shapes.items()
    }
    return tensors | {"question": [[(term,)] for term in asked]}


@pytest.fixture
def grounded(monkeypatch):
    questions, ground = [], protocol.ground
    monkeypatch.setattr(
        protocol, "ground", lambda q, *rest: questions.append(q) or ground(q, *rest)
    )
    return questions


def test_a_second_pass_grounds_nothing(grounded):
    reasoner, asked = Reasoner(KB, inference="fuzzy"), terms(384)
    for own in asked, terms(384)[::-1]:
        for first in range(0, 384, 64):
            reasoner(**inputs_for(own[first : first + 64], objects=2)).log_prob([0] * 64)
        assert 0 < len(grounded) <= 384
        assert len(set(grounded)) == len(grounded)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_mixed_batch_scores_each_sample_as_it_would_alone(threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr("ruleengine._kernels.evaluator._WORTH_A_THREAD", 1)
    asked, sizes = [*terms(30), *terms(10)], [3, 2, 1, 2] * 10
    inputs, labels = inputs_for(asked), [0, 1, 2, 1, 7] * 8
    reasoner = Reasoner(KB, inference="fuzzy").double()
    leaves = [inputs["colour"], inputs["near"], *reasoner.parameters()]

    def scored(rows):
        own = {name: value[rows] for name, value in inputs.items()}
        answers = reasoner(**own, lengths=dict.fromkeys(["colour", "near"], sizes[rows]))
        everything = answers.log_probs.exp() @ torch.tensor(answers.values).double()
        return answers.log_prob(labels[rows]).exp() + everything

    together = scored(slice(None))
    alone = torch.cat([scored(slice(row, row + 1)) for row in range(len(asked))])
    torch.testing.assert_close(together, alone)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), leaves) for x in (together, alone)))


def test_the_cache_keeps_the_latest_questions_that_fit():
    reasoner = Reasoner(KB, inference="fuzzy", limits=Limits(cache_bytes=200_000))
    asked, cache = terms(60), reasoner._preparer
    reasoner(**inputs_for(asked[:1]))
    first = weakref.ref(next(iter(cache.inferences)))
    expected = Reasoner(KB, inference="fuzzy")(**inputs_for(asked)).log_probs
    torch.testing.assert_close(reasoner(**inputs_for(asked)).log_probs, expected)
    gc.collect()
    assert first() is None
    assert 100_000 < sum(map(footprint, cache.inferences)) <= 200_000


def test_a_plan_does_not_keep_what_the_cache_forgot():
    kb = loads("neural on(int). output any/0. any :- on(_).")
    reasoner = Reasoner(kb, inference="fuzzy", limits=Limits(cache_bytes=1))
    reasoner(on=torch.zeros(1, 2))
    first = weakref.ref(next(iter(reasoner._preparer.inferences)))
    assert reasoner(on=torch.zeros(1, 3)).log_prob([False]).exp().item() == pytest.approx(1 / 8)
    gc.collect()
    assert first() is None


@pytest.mark.parametrize("inference", ["fuzzy", "sample"])
def test_the_footprint_is_near_the_memory_that_is_kept(inference):
    reasoner, inputs = Reasoner(KB, inference=inference), inputs_for(terms(20, seed=1), objects=6)
    reasoner(**inputs_for(terms(20), objects=5)).predict()
    reasoner._preparer.cache._entries.clear()
    gc.collect()
    tracemalloc.start()
    reasoner(**inputs).predict()
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.7 < sum(map(footprint, reasoner._preparer.inferences)) / kept < 2


def test_a_question_that_let_its_ground_program_go_still_explains():
    answers = Reasoner(KB)(**inputs_for([Term("only", ("red", "all"))], objects=1))
    assert "set(only(red,all),0)" in str(answers.given([1]).explain(0))


def test_a_circuit_of_0_2_keeps_the_order_of_its_choices():
    reasoner = Reasoner.load(Path(__file__).parents[1] / "stored/0.2/paths-as-lists.circuits")
    answers = reasoner(ok=torch.tensor([2.0]))
    expected = torch.tensor(2.0).sigmoid() * 0.3 * 0.9 * 0.9 * (1 - 0.2 * 0.9)
    torch.testing.assert_close(answers.log_prob([True]).exp()[0], expected)
    [inference] = reasoner._preparer.inferences
    chances = [float(p) for choice in inference.ground.choices for p in choice.probabilities]
    assert chances == pytest.approx(torch.tensor(inference.compiled.choice_logits).exp().tolist())


def test_a_pickled_term_leaves_its_hash_behind():
    hash(term := Term("near", ("all",)))
    assert vars(pickle.loads(pickle.dumps(term))) == {"name": "near", "arguments": ("all",)}


@pytest.mark.filterwarnings("ignore:no small circuit")
def test_auto_remembers_a_failure_and_still_compiles_what_is_easy(monkeypatch):
    raced, run_job = [], exact.run_job
    monkeypatch.setattr(exact, "run_job", lambda j, r: raced.append(j["races"]) or run_job(j, r))
    far = Term("near", (Term("near", ("all",)),))
    long = "all"
    for _ in range(30):
        long = Term("only", ("red", long))
    asked = [far, Term("only", ("red", far)), long]
    reasoner = Reasoner(KB, inference="auto", draws=64, limits=Limits(nodes=5000))
    for _ in range(2):
        assert reasoner(**inputs_for(asked, objects=8)).is_exact.tolist() == [False, False, True]
    assert raced == [True, False, False]


@pytest.mark.parametrize(("samples", "most"), [(24, 30), (2, 3000)])
@pytest.mark.parametrize(
    "rules",
    [
        "first(N) :- N is min(X : item(X, _)).",
        "derived least(any) -> min. least(all, X) :- item(X, _). first(N) :- least(all, N).",
        "first(N) :- item(N, _), \\+ (item(X, _), X < N).",
    ],
)
def test_names_are_ordered_by_their_own_spelling_in_a_batch_and_on_arrays(rules, samples, most):
    dice = random.Random(0)
    kb = loads(f"neural on. facts item/2. output o/1. o(N) :- on, first(N). {rules}")
    most = min(most, 300) if "<" in rules else most
    names = [dice.sample(range(10**5), most - n) for n in range(samples)]
    items = [[(f"n{name}", place) for place, name in enumerate(own)] for own in names]
    answers = Reasoner(kb)(on=torch.zeros(samples), item=items)
    assert answers.predict() == [min(own)[0] for own in items]
