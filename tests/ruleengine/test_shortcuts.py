"""`shortcuts` and its warning, against published counts and against trying every map."""

import math
import random
import subprocess
import sys
from itertools import permutations, product

import numpy as np
import pytest
from programs import RandomProgram

import ruleengine
from ruleengine import Error, Limits, loads, shortcuts
from ruleengine._verify.shortcuts import counting, derived, samples

BITS = "neural a. neural b. neural c. output y/0. "
AND = BITS + "y :- a, b, c."
XOR = BITS + "on(1) :- a. on(2) :- b. on(3) :- c. y :- N is count(I : on(I)), N mod 2 =:= 1."
EIGHT_PAIRS = [(0, 6), (2, 8), (4, 6), (4, 8), (1, 5), (3, 7), (1, 9), (3, 9)]
TOTAL = "neural d(int) -> 0..{}. output y/1. y(S) :- S is sum(D, I : d(I, D))."
PARITY = "neural d(0..1) -> 0..9. output odd/0. odd :- d(0, A), d(1, B), (A + B) mod 2 =:= 1."
WIDE = "neural d(0..1) -> 0..15. output y/1. y(A + B) :- d(0, A), d(1, B)."
WIDE_PAIRS = [(n, 15 - n) for n in range(8)]


def one_world(*bits):
    return {name: [bit] for name, bit in zip("abc", bits, strict=True)}


@pytest.mark.parametrize(
    ("rules", "support", "count"),
    [
        (AND, None, 6),
        (XOR, None, 24),
        (XOR, one_world(True, False, True), 192),
        (AND, one_world(True, True, True), 48),
        (AND, one_world(True, False, True), 336),
    ],
)
def test_the_counts_that_rsbench_publishes(rules, support, count):
    assert shortcuts(loads(rules), support).count == count


def test_sums_of_two_digits():
    kb = ruleengine.load("arithmetic/addition")
    found = shortcuts(kb, support={"digit": EIGHT_PAIRS})
    assert found.count == 36 and found.exists and len(found.examples) == 3
    assert sorted(digit % 2 for _, digit in found.label_next) == [0, 1]
    for example in found.examples:
        read = [example.classes["digit"].get(digit, digit) for digit in range(10)]
        assert all(read[a] + read[b] == a + b for a, b in EIGHT_PAIRS)
    assert str(found).startswith("36 readings give every answer, such as:\n  reading ")
    for support in (None, {"digit": list(product(range(10), repeat=2))}):
        found = shortcuts(kb, support)
        assert (found.count, found.examples, found.label_next, found.exists) == (1, [], [], False)


class Enumeration:
    """Tries every map on every world. A world is a tuple of classes for each input, in order."""

    def __init__(self, widths, traders, outcome, worlds):
        names = list(widths)
        tables = [list(product(range(n), repeat=n)) for n in widths.values()]
        self.names, self.maps = names, []
        for order in permutations(traders):
            places = dict(zip(traders, order, strict=True))
            for chosen in product(*tables):
                candidate = dict(zip(names, chosen, strict=True)), places
                if all(outcome(self.misread(candidate, w)) == outcome(w) for w in worlds):
                    self.maps.append(candidate)

    def misread(self, candidate, world):
        tables, places = candidate
        read = {
            places.get(name, name): tuple(tables[name][k] for k in own)
            for name, own in zip(self.names, world, strict=False)
        }
        return (*(read[name] for name in self.names), *world[len(self.names) :])

    def agrees_with(self, found):
        assert found.count == len(self.maps)
        assert found.exists == (len(self.maps) > 1)
        spelt = [self._as_shortcut(*each) for each in self.maps]
        for example in found.examples:
            assert (example.classes, example.places) in spelt
            assert example.classes or example.places

        def left(labels):
            return sum(
                all(tables[n][k] == k and places.get(n, n) == n for n, k in labels)
                for tables, places in self.maps
            )

        labels = found.label_next
        assert left(labels) == 1
        assert all(left(labels[:n] + labels[n + 1 :]) > 1 for n in range(len(labels)))

    def _as_shortcut(self, tables, places):
        moved = {n: {k: new for k, new in enumerate(own) if k != new} for n, own in tables.items()}
        return {n: own for n, own in moved.items() if own}, {
            a: b for a, b in places.items() if a != b
        }


@pytest.fixture(params=["listing", "drawing", "compiling"])
def route(request, monkeypatch):
    """Small programs then take the routes that large ones do."""
    if request.param == "drawing":
        monkeypatch.setattr(samples, "_MOST_LISTED", 0)
        monkeypatch.setattr(samples, "_DRAWN", 2)
    if request.param == "compiling":
        monkeypatch.setattr(counting, "_FEW", 1)
        monkeypatch.setattr(counting, "_MOST_LISTED", 1)
    return request.param


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_with_recursion_negation_chance_and_evidence(seed, route):
    program, outcomes = RandomProgram(seed, neural=True, aggregates=seed % 2), {}
    for number, (z, _, true, is_met) in enumerate(program.worlds()):
        answers = frozenset(k for k in range(3) if ("out", (k,)) in true)
        # Each outcome of the choices comes with all 36 worlds of the inputs.
        outcomes[z[:2], z[2:], number // 36] = answers if is_met else None
    possible = [world for world, answers in outcomes.items() if answers is not None]
    kb, widths = loads(program.text), {"c": 3, "b": 2}
    if not possible:
        with pytest.raises(Error, match="no world meets the evidence"):
            shortcuts(kb)
        return
    Enumeration(widths, [], outcomes.get, possible).agrees_with(shortcuts(kb))
    seen = [world[:2] for world in random.Random(seed).choices(possible, k=3)]
    support = {"c": [c for c, _ in seen], "b": [b for _, b in seen]}
    worlds = [world for world in possible if world[:2] in seen]
    Enumeration(widths, [], outcomes.get, worlds).agrees_with(shortcuts(kb, support))


@pytest.mark.parametrize("seed", range(6))
def test_random_tables_over_inputs_that_trade_places_and_a_given_one(seed, route):
    dice, (names, width) = random.Random(seed), [("ab", 3), ("abc", 2)][seed % 2]
    worlds = [tuple(zip(w)) for w in product(*[range(width)] * len(names), range(2))]
    # Two thirds of the tables treat some or all of the inputs alike.
    alike, drawn = [0, 2, len(names)][seed % 3], {}
    table = {
        w: drawn.setdefault((*sorted(w[:alike]), *w[alike:]), dice.randrange(2)) for w in worlds
    }
    rules = (
        "".join(f"neural {n} -> 0..{width - 1}. " for n in names) + "given g -> 0..1. output y/1."
    )
    for world, y in table.items():
        body = (f"{name}({k})" for name, (k,) in zip([*names, "g"], world, strict=True))
        rules += f" y({y}) :- {', '.join(body)}."
    kb, widths = loads(rules), dict.fromkeys(names, width)
    Enumeration(widths, names, table.get, worlds).agrees_with(shortcuts(kb))
    seen = dice.sample(worlds, 4)
    support = {name: [w[n][0] for w in seen] for n, name in enumerate([*names, "g"])}
    Enumeration(widths, names, table.get, seen).agrees_with(shortcuts(kb, support))


@pytest.mark.parametrize("seed", range(4))
def test_mixed_lengths_as_lists_or_padded(seed, route):
    dice, kb = random.Random(seed), loads(TOTAL.format(3))
    rows = [dice.choices(range(4), k=length) for length in (2, 3, 4)[seed % 2 :]] + [[]]
    oracle = Enumeration({"d": 4}, [], lambda w: sum(w[0]), [(tuple(row),) for row in rows])
    oracle.agrees_with(shortcuts(kb, {"d": rows}))
    padded = np.array([row + [-100] * (4 - len(row)) for row in rows])
    oracle.agrees_with(shortcuts(kb, {"d": padded}, lengths={"d": list(map(len, rows))}))


def test_inputs_of_any_length_trade_only_where_their_lengths_are_equal(route):
    kb = loads("neural red(int). neural person(int). output stop/0. stop :- red(_) ; person(_).")
    assert [str(each) for each in shortcuts(kb).examples] == ["swapping `red` and `person`"]
    assert shortcuts(kb).count == 2
    support = {"red": [[1], [0], [0]], "person": [[0], [1], [0]]}
    assert shortcuts(kb, support).count == 2
    assert shortcuts(kb, support | {"person": [[0], [1], [0, 0]]}).count == 1


def test_facts_numbers_and_keys_come_with_the_support():
    kb = loads(
        "neural tier(any) -> {low, high}. given price -> number. facts asked/1. output y/0. "
        "y :- asked(X), tier(X, high), price(P), P > 0.3."
    )
    support = {"tier": ([["a"], ["a", "b"]], [[1], [1, 0]]), "asked": [[("a",)], [("b",)]]}
    assert shortcuts(kb, support | {"price": [0.5, 0.5]}).count == 1
    found = shortcuts(kb, support | {"price": np.array([0.5, 0.3], np.float32)})
    assert (found.count, found.label_next) == (2, [("tier", "low")])
    assert str(found.examples[0]) == "reading low as high in `tier`"
    with pytest.raises(Error, match="`asked` differs by sample, so give the samples as `support`"):
        shortcuts(kb)


def many_bits(count, rule):
    declared = "".join(f"neural b{n}. on({n}) :- b{n}. " for n in range(count))
    return loads(f"{declared} output y/0. y :- N is count(I : on(I)), {rule}.")


def test_counts_that_are_too_large_to_list_are_exact():
    assert shortcuts(loads(PARITY)).count == 2 * 5**10
    assert shortcuts(many_bits(8, "N mod 2 =:= 1")).count == math.factorial(8) * 2**7
    assert shortcuts(loads(WIDE), {"d": WIDE_PAIRS[1:]}).count == 16**7 * 16**2


def test_past_the_limits_it_still_shows_a_shortcut(monkeypatch):
    monkeypatch.setattr(counting, "_MOST_LISTED", 100)
    kb, pairs = loads(WIDE), WIDE_PAIRS
    found = shortcuts(kb, {"d": pairs}, limits=Limits(nodes=20))
    assert found.count is None and found.exists and "Too many readings to count" in str(found)
    read = found.examples[0].classes["d"]
    assert all(read.get(a, a) + read.get(b, b) == 15 for a, b in pairs)
    with pytest.raises(Error, match="passed the limit of"):
        shortcuts(kb, limits=Limits(seconds=1e-6))
    with pytest.raises(ruleengine.RulesError, match="too-large"):
        shortcuts(kb, limits=Limits(atoms=20))


def test_the_solver_proves_a_shortcut_where_no_circuit_can(monkeypatch):
    pytest.importorskip("ortools")
    monkeypatch.setattr(samples, "_MOST_LISTED", 0)
    kb = loads("neural d(0..5). output y/0. y :- N is count(I : d(I)), N mod 2 =:= 1.")
    found = shortcuts(kb, limits=Limits(nodes=2))
    assert (found.count, found.examples[0].classes) == (2, {"d": {False: True, True: False}})
    monkeypatch.setattr(derived, "has_solver", lambda: False)
    with pytest.raises(Error, match="install the `solve` extra"):
        shortcuts(kb, limits=Limits(nodes=2))


def test_a_rare_world_refutes_what_drawn_worlds_allow():
    kb = loads("neural d(0..29). output y/0. y :- N is count(I : d(I)), N =:= 30.")
    assert shortcuts(kb).count == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"support": [[1, 2]]}, 'expected `support` as a dict such as {"d": classes}, got list'),
        ({"support": {"dd": [[1, 2]]}}, "`dd` is not an input of <string>; did you mean `d`?"),
        ({"support": {}}, "`support` lacks `d`: expected class indices of shape [samples, 2]"),
        ({"support": {"d": []}}, "expected one sample at least"),
        ({"support": {"d": 3}}, "of shape [samples, 2], got int"),
        ({"support": {"d": [1, 2]}}, "sample 0 has the shape []"),
        ({"support": {"d": [[1, 2], [1, 2, 3]]}}, "sample 1 has the shape [3]"),
        ({"support": {"d": np.zeros((4, 2, 10))}}, "sample 0 has the shape [2, 10]"),
        ({"support": {"d": [[1, 10]]}}, "expected class indices from 0 to 9, got 10"),
        ({"support": {"d": [[1, -1]]}}, "expected class indices from 0 to 9, got -1"),
        ({"support": {"d": [[0.5, 1.0]]}}, "sample 0 has 0.5"),
        ({"support": {"d": [["one", "two"]]}}, 'has one; `kb.classes("d")` lists the classes'),
        ({"support": {"d": [[1, 2], [9, 9]]}}, "sample 1 of `support` breaks the evidence"),
        ({"support": {"d": [[1, 2]]}, "sizes": {"d": 2}}, "`sizes` does not apply"),
        ({"lengths": {"d": [2]}}, "`lengths` applies to `support`"),
        ({"sizes": {"d": 2}}, "has no input `d` with an `int` index"),
        ({"limits": 5}, "expected `limits` as a ruleengine.Limits"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(Error) as raised:
        shortcuts(loads(PARITY + " never d(0, 9), d(1, 9)."), **options)
    assert words in str(raised.value)


def test_it_needs_neither_torch_nor_numba():
    code = (
        "import sys, ruleengine; "
        f"assert ruleengine.shortcuts(ruleengine.loads({PARITY!r})).exists; "
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def warnings_of(tmp_path, text):
    (path := tmp_path / "own.rules").write_text(text)
    found = ruleengine.check(path)
    return [(d.line, d.message) for d in found if d.code in ("reasoning-shortcut", "cut-short")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("neural red. neural person. output stop/0. stop :- red ; person.", "swapping `red` and"),
        ("neural d -> {a, b, c}. output y/0. y :- d(a).", "swapping b and c in `d`"),
        (
            "neural a. neural b(0..0). output y/0. y :- a, b(0). y :- \\+ a, \\+ b(0).",
            "swapping false and true in `a` and `b` changes no answer",
        ),
        ("neural d(0..1) -> 0..2. never d(0, A), d(1, A).", "swapping 0 and 1 in `d`"),
        ("neural d(0..1) -> 0..2. never d(0, A), d(1, B), A > B.", None),
        ("neural red. neural person. output stop/0. stop :- red, \\+ person, \\+ red.", None),
        (
            "neural red.\nneural person. % ignore: reasoning-shortcut\n"
            "output stop/0. stop :- red ; person.",
            None,
        ),
        (TOTAL.format(9), None),
    ],
)
def test_what_check_reports(tmp_path, text, words):
    found = warnings_of(tmp_path, text)
    assert [words in message for _, message in found] == ([True] if words else [])


def test_check_finds_a_merge_where_no_swap_keeps_the_answers(tmp_path):
    text = "neural d(0..1) -> 0..2. output y/0. y :- d(0, 0). never d(1, 2)."
    [(_, message)] = warnings_of(tmp_path, text)
    assert message.startswith("reading 2 as 1 in `d` changes no answer")
