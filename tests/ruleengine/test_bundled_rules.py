import random
from itertools import combinations, product

import numpy as np
import pytest
from worlds import allen_relations, family, observed_table

import ruleengine
from ruleengine._lower.relations import compositions
from ruleengine._syntax.imports import bundled

TIMEBANK = {
    "before": "before",
    "after": "after",
    "includes": "contains",
    "is_included": "during",
    "simultaneous": "equals",
}


@pytest.fixture(scope="module")
def seen():
    """What each two relations compose to in generated families."""
    return dict(observed_table(map(family, range(100, 130)), distinct_ends=True))


def story(name, facts):
    text = " ".join(f"{relation}({x}, {y})." for relation, x, y in facts)
    return ruleengine.loads(f'import "{name}". {text}')


def holding(kb, query):
    """Return the instances of a query of three variables, as facts are written here."""
    return {(relation, x, y) for x, y, relation, _ in kb.rows(query)}


def is_contradictory(kb):
    return kb.query("contradiction") == {"contradiction": 1}


def table_of(name):
    table = {}
    for _, first, second, result, _ in compositions(ruleengine.load(name)._program):
        table.setdefault((first, second), set()).add(result)
    return table


@pytest.mark.parametrize("name", bundled())
def test_passes_strict_with_its_own_tests_and_is_formatted(cli, name):
    assert ruleengine.load(name)._program.tests
    assert cli("check", name, "--strict")[0] == cli("fmt", "--check", name)[0] == 0


def test_kinship_is_what_simulated_families_show(seen):
    assert table_of("kinship/possible") == {
        pair: r - {None} for pair, r in seen.items() if r != {None}
    }
    assert table_of("kinship/certain") == {
        p: r for p, r in seen.items() if len(r) == 1 and None not in r
    }


@pytest.mark.parametrize("name", ["kinship", "kinship/certain"])
def test_kinship_recovers_a_family_and_invents_nothing(name):
    truth = family(0)
    facts = "".join(f"{r}({x}, {y}). " for r in ("parent", "spouse") for x, y in truth[r])
    derived = ruleengine.loads(f'import "{name}". {facts}').query("kin(_, _, _)")
    assert set(derived) == {f"kin({x},{y},{r})" for r, pairs in truth.items() for x, y in pairs}


def test_allen_is_what_enumerated_intervals_show():
    assert table_of("temporal/allen/possible") == observed_table(
        [allen_relations()], distinct_ends=False
    )


def test_temporal_is_sound_for_intervals():
    allen, table = table_of("temporal/allen/possible"), table_of("temporal/timebank")
    assert len(table) == 17
    for (first, second), results in table.items():
        assert allen[TIMEBANK[first], TIMEBANK[second]] == {TIMEBANK[r] for r in results}


@pytest.fixture(scope="module")
def placements():
    """For each relation and each two of four intervals: in which of their placements it holds."""
    intervals = list(combinations(range(8), 2))
    holds = {}
    for name, pairs in allen_relations(points=8).items():
        matrix = np.array([[(a, b) in pairs for b in intervals] for a in intervals])
        places = np.ix_(*[range(len(intervals))] * 4)
        for x, y in product(range(4), repeat=2):
            holds[name, x, y] = matrix[places[x], places[y]]
    return holds


@pytest.mark.parametrize(("name", "kind"), [("temporal/allen", "allen"), ("temporal", "time")])
def test_time_is_what_every_placement_of_real_intervals_shows(placements, name, kind):
    meaning = TIMEBANK if kind == "time" else {r: r for r, _, _ in placements}
    dice, outcomes = random.Random(0), set()
    for _ in range(40):
        count = dice.randint(2, 4)
        facts = [(dice.choice(list(meaning)), *dice.sample(range(4), 2)) for _ in range(count)]
        fits = np.ones([28] * 4, bool)
        for relation, x, y in facts:
            fits &= placements[meaning[relation], x, y]
        kb, named = story(name, facts), {end for _, *ends in facts for end in ends}
        may = {
            (relation, x, y)
            for relation, x, y in product(meaning, named, named)
            if (placements[meaning[relation], x, y] & fits).any()
        }
        must = {(r, x, y) for r, x, y in may if not (fits & ~placements[meaning[r], x, y]).any()}
        assert is_contradictory(kb) == (not fits.any()), facts
        assert holding(kb, "possible(X, Y, R)") == may, facts
        assert not fits.any() or holding(kb, f"{kind}(X, Y, R)") == must, facts
        outcomes.add(bool(fits.any()))
    assert outcomes == {False, True}


def test_two_hops_of_kinship_stated_in_any_direction(seen):
    converse = dict(row[:2] for row in ruleengine.load("kinship").rows("converse(R, S)"))
    dice = random.Random(0)
    for pairs in (list(seen)[low::12] for low in range(12)):
        facts, must, may = [], set(), set()
        for number, (first, second) in enumerate(pairs):
            x, y, z = range(3 * number, 3 * number + 3)
            for relation, a, b in [(first, x, y), (second, y, z)]:
                facts.append(dice.choice([(relation, a, b), (converse[relation], b, a)]))
            results = {(relation, x, z) for relation in seen[first, second] - {None}}
            may |= results
            must |= results if len(seen[first, second]) == 1 else set()
        kb = story("kinship", facts)
        for query, expected in [("kin(X, Y, R)", must), ("possible(X, Y, R)", may)]:
            found = holding(kb, query)
            assert {(r, x, z) for r, x, z in found if x % 3 == 0 and z == x + 2} == expected


@pytest.mark.parametrize("seed", range(12))
def test_some_facts_of_a_family_give_nothing_false_and_rule_out_nothing_true(seed):
    dice = random.Random(seed)
    truth = {(relation, x, y) for relation, pairs in family(seed).items() for x, y in pairs}
    people = {dice.choice(sorted(truth))[1]}
    while len(people) < 12:
        people.add(dice.choice([y for _, x, y in sorted(truth) if x in people]))
    facts = dice.sample([fact for fact in sorted(truth) if {*fact[1:]} <= people], 14)
    kb, named = story("kinship", facts), {end for _, *ends in facts for end in ends}
    assert set(facts) < holding(kb, "kin(X, Y, R)") <= truth and not is_contradictory(kb)
    assert {fact for fact in truth if {*fact[1:]} <= named} <= holding(kb, "possible(X, Y, R)")


def test_three_people_contradict_each_other_unless_some_family_has_them(seen):
    dice = random.Random(0)
    for first, second in dice.sample(sorted(seen), 20):
        occurring = seen[first, second] - {None}
        for third in {dice.choice(list(family(0))), *sorted(occurring)[:1]}:
            kb = story("kinship", [(first, 0, 1), (second, 1, 2), (third, 0, 2)])
            assert is_contradictory(kb) == (third not in occurring), (first, second, third)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("kinship", "parent(a, a)."),
        ("kinship", "father(a, b). daughter(c, b)."),
        ("kinship", "spouse(a, b). spouse(c, a)."),
        ("kinship", "parent(a, b). parent(a, c). parent(a, d)."),
        ("kinship", "parent(I, (I + 1) mod 9) :- I in 0..8."),
        ("kinship", "grandparent(a, I) :- I in 1..5."),
        ("kinship", "grandparent(a, b). child(b, c). spouse(a, d). parent(d, c)."),
        ("temporal", "before(a, b). before(b, c). before(c, a)."),
        ("temporal/allen", "before(a, b). before(b, c). before(c, a)."),
        ("temporal/allen", "overlaps(a, a)."),
    ],
)
def test_a_story_that_cannot_be_has_a_proof_of_that(name, text):
    kb = ruleengine.loads(f'import "{name}". {text}')
    assert is_contradictory(kb) and not kb.query("possible(X, Y, R)")
    assert "<string>:1" in str(kb.explain("contradiction"))


@pytest.mark.parametrize("name", ["kinship", "kinship/certain"])
def test_a_table_states_bundled_relations(write, name):
    write("child,parent\nal,eve\ncy,eve\n", "f.csv")
    kb = ruleengine.loads(f'import "{name}". facts parent(child, parent) from "f.csv".')
    assert kb.query("sibling(al, X)") == {"sibling(al,cy)": 1}


def test_one_wrong_fact_in_a_large_family_is_found():
    facts = [(r, x, y) for r in ("parent", "spouse") for x, y in family(0)[r]]
    assert is_contradictory(story("kinship", [*facts, ("parent", 1, 100)]))


def test_no_relation_is_possible_across_many_generations():
    kb = story("kinship", [("parent", n, n + 1) for n in range(7)])
    assert not kb.query("possible(0, 7, R)")


def test_uncertain_facts_give_each_conclusion_the_weight_of_its_worlds():
    text = "0.5::before(a, b). 0.5::after(c, b). 0.3::before(c, a)."
    found = ruleengine.loads(f'import "temporal". {text}').query("contradiction", "before(a, c)")
    assert found == pytest.approx({"contradiction": 0.075, "before(a,c)": 0.25})
    kb = ruleengine.loads(f'import "temporal". {text} never contradiction.')
    assert kb.query("before(c, a)") == pytest.approx({"before(c,a)": 0.225 / 0.925})


def test_clutrr_is_the_shared_table(shared):
    assert table_of("kinship/clutrr") == table_of(shared / "examples/kin.rules")


def test_the_shared_examples_have_no_errors(shared, cli):
    status, out, _ = cli("check", shared / "examples")
    assert status == 0 and "0 errors" in out
