"""Recursion through negation and aggregates, and `derived ... -> min` and `max`."""

import math
import random
from fractions import Fraction
from functools import cache
from itertools import product

import pytest
from ways import way  # noqa: F401

import ruleengine
from ruleengine import RulesError

WIN = "facts move/2. win(X) :- move(X, Y), \\+ win(Y)."
ROUTES = """facts road/3. derived cost(any) -> min.
cost(0, 0).
cost(Y, C + W) :- cost(X, C), road(X, Y, W)."""


def values(kb, atom):
    return {row[0]: row[1] for row in kb.rows(atom)}


def acyclic(dice, nodes, count):
    return sorted({tuple(sorted(dice.sample(range(nodes), 2))) for _ in range(count)})


def winners(moves):
    wins = cache(lambda x: any(not wins(y) for start, y in moves if start == x))
    return {x for x, _ in moves if wins(x)}


def cheapest(roads):
    costs = {0: 0}
    for _, (x, y, length) in product(roads, roads):
        if x in costs:
            costs[y] = min(costs.get(y, math.inf), costs[x] + length)
    return costs


def worlds(items):
    for picks in product([False, True], repeat=len(items)):
        kept = [item for item, is_kept in zip(items, picks, strict=True) if is_kept]
        yield kept, 0.7 ** len(kept) * 0.3 ** (len(items) - len(kept))


@pytest.mark.usefixtures("way")
@pytest.mark.parametrize("seed", range(4))
def test_a_game_without_loops(seed):
    moves = acyclic(random.Random(seed), 30, 60)
    kb = ruleengine.loads(WIN, facts={"move": moves})
    assert set(values(kb, "win(X)")) == winners(moves)
    assert kb.holds("win(3)") == (3 in winners(moves))


@pytest.mark.usefixtures("way")
def test_a_game_with_uncertain_moves():
    moves = acyclic(random.Random(1), 6, 9)
    text = WIN.replace("facts move/2.", "facts m/2. 0.7::move(X, Y) :- m(X, Y).")
    expected = {x: sum(p for kept, p in worlds(moves) if x in winners(kept)) for x, _ in moves}
    assert values(ruleengine.loads(text, facts={"m": moves}), "win(X)") == pytest.approx(expected)


def test_a_long_game_takes_no_stack():
    kb = ruleengine.loads(WIN, facts={"move": [(n, n + 1) for n in range(3001)]})
    assert kb.query("win(0)", "win(1)") == {"win(0)": 1, "win(1)": 0}


@pytest.mark.usefixtures("way")
def test_a_part_costs_the_sum_of_its_parts():
    kb = ruleengine.loads(
        """part(bike, wheel, 2). part(bike, frame, 1). part(wheel, spoke, 30). part(wheel, rim, 1).
        part(frame, spoke, 4). price(spoke, 0.5). price(rim, 8).
        cost(P, C) :- price(P, C).
        cost(P, C) :- part(P, _, _), C is sum(N * D : part(P, Q, N), cost(Q, D))."""
    )
    assert values(kb, "cost(P, C)") == {"bike": 48, "frame": 2, "rim": 8, "spoke": 0.5, "wheel": 23}
    assert "price(rim,8)" in str(kb.explain("cost(bike, C)"))
    assert "48" in str(kb.why_not("cost(bike, 50)"))


@pytest.mark.parametrize(
    ("text", "atom", "found"),
    [
        ("t(a). t(b). is(a, big). is(X, red) :- t(X), \\+ is(X, big).", "is(X, red)", ["b"]),
        (
            "is(a, big). is(X, red) :- \\+ is(X, big). q(X) :- X in {a, b}, is(X, red).",
            "q(X)",
            ["b"],
        ),
        ("p(1) :- \\+ p(2). p(2) :- p(1), p(3).", "p(X)", [1]),
        ("p(X) :- X in 1..4, \\+ (p(Y), Y < X).", "p(X)", [1]),
        ("p(X) :- X in 2..12, \\+ (p(Y), Y < X, X mod Y =:= 0).", "p(X)", [2, 3, 5, 7, 11]),
        ("w(N) :- K in 1..3, K =< N, \\+ w(N - K). q(N) :- N in 7..12, \\+ w(N).", "q(N)", [8, 12]),
        ("ev(N) :- \\+ ev(N - 1), N > 0. q(N) :- N in 4..7, ev(N).", "q(N)", [5, 7]),
        (
            "e(1, 2). e(2, 3). e(1, 4). ok(X) :- X in 1..4, X \\= 3, \\+ (e(X, Y), \\+ ok(Y)).",
            "ok(X)",
            [4],
        ),
        (
            "size_of(L, N + 1) :- N is sum(M : X in L, size_of(X, M)).",
            "size_of([[], [[]]], N)",
            [4],
        ),
    ],
)
def test_no_atom_depends_on_itself(text, atom, found):
    text, atom = (each.replace("is(", "attr(") for each in (text, atom))
    assert list(values(ruleengine.loads(text), atom)) == found


def test_a_loop_shows_its_atoms():
    kb = ruleengine.loads(WIN, facts={"move": [("a", "b"), ("b", "c"), ("c", "b")]})
    with pytest.raises(RulesError, match="negative-cycle") as caught:
        kb.query("win(X)")
    [problem] = caught.value.diagnostics
    assert "`win(b)` negates or aggregates `win(c)`" in problem.message
    assert "win(a)" not in problem.message


@pytest.mark.usefixtures("way")
@pytest.mark.parametrize("seed", range(4))
def test_the_cheapest_routes(seed):
    dice = random.Random(seed)
    # Heights make some lengths negative, but no cycle.
    heights = [dice.randint(0, 9) * (seed % 2) for _ in range(15)]
    pairs = dice.sample(list(product(range(15), repeat=2)), 50)
    roads = [(x, y, Fraction(dice.randint(0, 40), 4) + heights[y] - heights[x]) for x, y in pairs]
    kb, expected = ruleengine.loads(ROUTES, facts={"road": roads}), cheapest(roads)
    assert values(kb, "cost(X, C)") == expected
    town = max(expected, key=expected.get)
    assert kb.query(f"cost({town}, {expected[town] + 1})").popitem()[1] == 0
    proof, length = kb.explain(f"cost({town}, C)"), 0
    while proof.children:
        proof, road = proof.children
        length += Fraction(road.atom.split(",")[2].rstrip(")"))
    assert (proof.atom, length) == ("cost(0,0)", expected[town])


@pytest.mark.usefixtures("way")
def test_the_least_in_each_world():
    roads = [(0, 1, 1), (1, 0, 1), (1, 2, 2), (2, 1, 0), (0, 2, 5), (2, 3, 1), (3, 1, 1), (1, 3, 7)]
    text = ROUTES.replace("facts road/3.", "facts r/3. 0.7::road(X, Y, W) :- r(X, Y, W).")
    expected = {}
    for kept, chance in worlds(roads):
        for town, cost in cheapest(kept).items():
            expected[f"cost({town},{cost})"] = expected.get(f"cost({town},{cost})", 0) + chance
    kb = ruleengine.loads(text, facts={"r": roads})
    assert kb.query("cost(X, C)") == pytest.approx(expected)
    assert str(kb.explain("cost(3, 4)")).count("road(") == 3


GRAPH = "e(a, b, 4). e(a, c, 1). e(c, b, 2). e(b, d, 3). derived v(any) -> "


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("max. v(X, W) :- e(X, _, W).", {"a": 4, "b": 3, "c": 2}),
        ("max. v(a, 0). v(Y, C + W) :- v(X, C), e(X, Y, W).", {"a": 0, "b": 4, "c": 1, "d": 7}),
        (
            "max. e(d, a, 9). v(a, 8). v(Y, min(C, W)) :- v(X, C), e(X, Y, W).",
            {"a": 8, "b": 4, "c": 1, "d": 3},
        ),
        (
            "min. e(d, a, 1). v(a, 0). via(Y, N) :- v(X, C), e(X, Y, W), N is C + W, N < 6. "
            "v(Y, N) :- via(Y, N).",
            {"a": 0, "b": 3, "c": 1},
        ),
        ("min. v(a, 0). v(Y, W - C) :- v(X, C), e(X, Y, W).", {"a": 0, "b": 1, "c": 1, "d": 2}),
        ("min. v(X, Y) :- e(X, Y, _).", {"a": "b", "b": "d", "c": "b"}),
    ],
)
def test_other_best_values(text, found):
    assert values(ruleengine.loads(GRAPH + text), "v(X, C)") == found


def test_one_source_among_all_pairs():
    kb = ruleengine.loads(
        """facts e/3. derived d(any, any) -> min.
        d(X, Y, W) :- e(X, Y, W). d(X, Z, C + W) :- d(X, Y, C), e(Y, Z, W).""",
        facts={"e": [(n, (n + step) % 300, step) for n in range(300) for step in (1, 7)]},
    )
    assert kb.query("d(5, 4, C)", limits=ruleengine.Limits(atoms=2000)) == {"d(5,4,299)": 1}


@pytest.mark.parametrize("chance", ["", "0.5::"])
def test_a_cycle_that_improves_for_ever(chance):
    text = ROUTES.replace("facts road/3.", f"facts r/3. {chance}road(X, Y, W) :- r(X, Y, W).")
    kb = ruleengine.loads(text, facts={"r": [(0, 1, 1), (1, 2, 1), (2, 1, -2)]})
    with pytest.raises(RulesError, match=r"improves it for ever: `cost\(1,.*`cost\(2,"):
        kb.query("cost(X, C)")


def test_a_value_cannot_rest_on_one_that_it_replaces():
    with pytest.raises(RulesError, match="improves on its own result"):
        ruleengine.loads(GRAPH + "min. v(a, 2). v(a, max(C - 1, 0)) :- v(a, C).").query("v(X, C)")


@pytest.mark.parametrize(
    "step", ["v(Y, C + W) :- v(X, C), e(X, Y, W).", "v(Y, C) :- via(Y, C)."], ids=["own", "helper"]
)
def test_the_longest_paths_take_few_corrections(step):
    dice, longest = random.Random(0), {0: 0}
    pairs = [(max(0, y - dice.randint(1, 20)), y) for y in range(1, 1500) for _ in range(3)]
    edges = [(x, y, dice.randint(1, 99)) for x, y in dict.fromkeys(pairs)]
    for x, y, length in edges:
        longest[y] = max(longest.get(y, 0), longest[x] + length)
    text = "facts e/3. derived v(any) -> max. v(0, 0). via(Y, C + W) :- v(X, C), e(X, Y, W). "
    kb = ruleengine.loads(text + step, facts={"e": edges})
    found = kb.rows("v(X, C)", limits=ruleengine.Limits(atoms=40_000))
    assert dict(row[:2] for row in found) == longest


def test_many_negative_lengths_in_cycles():
    dice = random.Random(0)
    heights = [dice.randint(0, 900) for _ in range(400)]
    pairs = {(x, (x + dice.randint(-5, 9)) % 400) for x in range(400) for _ in range(4)}
    roads = [(x, y, dice.randint(0, 40) + heights[y] - heights[x]) for x, y in sorted(pairs)]
    assert values(ruleengine.loads(ROUTES, facts={"road": roads}), "cost(X, C)") == cheapest(roads)
    with pytest.raises(RulesError, match="improves it for ever"):
        ruleengine.loads(ROUTES, facts={"road": [*roads, (200, 0, -9999)]}).rows("cost(X, C)")
