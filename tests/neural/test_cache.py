"""Memory stays within `cache_bytes`, and what is remembered of a sample is never mistaken."""

import gc
import tracemalloc
from fractions import Fraction

import pytest
import torch

from ruleengine import Limits, Term, loads
from ruleengine._cache import Cache
from ruleengine.neural import Keyed, Reasoner


def test_the_values_that_were_used_last_are_kept():
    cache = Cache(100_000)
    for number in range(100):
        cache.put(number, str(number), 10_000)
        assert cache.get(0) == "0" and cache.bytes <= cache.limit
    assert cache.get(99) and cache.get(95) and not cache.get(80)


def test_a_value_never_outlives_its_owner():
    cache = Cache(100_000)
    cache.put("owner", 1, 10_000)
    cache.put("held", 2, 0, owner="owner")
    for number in range(100):
        cache.put(number, number, 10_000)
        if number < 50:
            assert cache.get("held") == 2
    cache.put("late", 3, 0, owner="owner")
    assert [cache.get(key) for key in ("owner", "held", "late")] == [None] * 3


def test_a_value_that_grows_is_measured_again():
    cache, growing = Cache(10_000), []
    cache.put("growing", growing, len)
    cache.put("used", [1], len)
    growing += range(20_000)
    assert all(cache.get("used") for _ in range(3_000)) and cache.get("growing") is None


def test_a_circuit_that_fills_the_cache_is_still_compiled_only_once():
    kb = loads("neural on(any). output o/0. o :- on(_).")
    reasoner, used = Reasoner(kb, inference="fuzzy", limits=Limits(cache_bytes=1)), set()
    for name in "abc":
        used.update(reasoner(on=Keyed([[name]], torch.zeros(1, 1)))._batch.inferences)
    assert len(used) == 1


def scorer(_, keys):
    return torch.zeros(len(keys))


EVER_NEW = {
    "scorer": (
        "neural on(any). facts p/1. output o/0. o :- p(X), on(X).",
        lambda step: {"on": scorer, "p": [[step, f"name{step}"]]},
    ),
    "keys": (
        "neural on(any). output o/1. o(X) :- on(X).",
        lambda step: {"on": Keyed([[f"name{step}", "other"]], torch.zeros(1, 2))},
    ),
    "number": (
        "neural on. given x -> number. facts p/1. output o/0. o :- on, x(X), p(Y), X > Y.",
        lambda step: {"on": torch.zeros(1), "x": [step / 7], "p": [[step]]},
    ),
}


@pytest.mark.parametrize(("rules", "arguments"), EVER_NEW.values(), ids=EVER_NEW)
def test_memory_levels_off(rules, arguments):
    reasoner = Reasoner(loads(rules), inference="fuzzy", limits=Limits(cache_bytes=100_000))

    def held_after(steps):
        for step in steps:
            reasoner(**arguments(step)).predict()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(range(3))
    tracemalloc.start()
    first, second = held_after(range(3, 30)), held_after(range(30, 100))
    tracemalloc.stop()
    assert second < first + 60_000


def test_facts_that_python_finds_equal_keep_their_own_meaning():
    reasoner = Reasoner(loads("facts p/1. output o/1. o(X) :- p(X)."))
    stated = [1, True, 0.5, Fraction(1, 2), "1", (1,), Term("f", (1,)), Term("f", (True,))]
    for _ in range(2):
        found = [reasoner(p=[[(value,)]]).predict()[0] for value in stated]
        wanted = [Fraction(1, 2) if value == 0.5 else value for value in stated]
        assert list(map(repr, found)) == list(map(repr, wanted))


def test_keys_that_are_changed_in_place_are_read_again():
    reasoner, keys = Reasoner(loads("neural on(any). output o/1. o(X) :- on(X).")), [["a"]]
    assert reasoner(on=Keyed(keys, torch.zeros(1, 1))).predict() == ["a"]
    keys[0][0] = "b"
    assert reasoner(on=Keyed(keys, torch.zeros(1, 1))).predict() == ["b"]


def test_numpy_takes_keys_and_scorers_too():
    kb = loads("neural on(any). facts p/1. output o/1. o(X) :- p(X), on(X).")
    keyed = Keyed([["b", "a"], ["c"]], [[0.0, 99.0], [0.0]])
    assert kb.answers(on=keyed, p=[["a", "b"], ["c"]]) == [{"a": 1.0, "b": 0.5}, {"c": 0.5}]
    assert kb.answers(on=lambda _, keys: [0.0] * len(keys), p=[["a"]]) == [{"a": 0.5}]
