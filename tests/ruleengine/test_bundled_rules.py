import pytest
from worlds import allen_relations, family, observed_table

import ruleengine
from ruleengine._rules.relations import compositions
from ruleengine._syntax.imports import bundled


def table_of(name):
    table = {}
    for _, first, second, result, _ in compositions(ruleengine.load(name)._program):
        table.setdefault((first, second), set()).add(result)
    return table


@pytest.mark.parametrize("name", bundled())
def test_passes_strict_with_its_own_tests_and_is_formatted(cli, name):
    assert ruleengine.load(name)._program.tests
    assert cli("check", name, "--strict")[0] == cli("fmt", "--check", name)[0] == 0


def test_kinship_is_what_simulated_families_show():
    seen = observed_table(map(family, range(100, 130)), distinct_ends=True)
    assert table_of("kinship") == {pair: r - {None} for pair, r in seen.items() if r != {None}}
    assert table_of("kinship/certain") == {
        p: r for p, r in seen.items() if len(r) == 1 and None not in r
    }


def test_certain_kinship_recovers_a_family_and_invents_nothing():
    truth = family(0)
    facts = "".join(f"{r}({x}, {y}). " for r in ("parent", "spouse") for x, y in truth[r])
    derived = ruleengine.loads('import "kinship/certain". ' + facts).query("kin(_, _, _)")
    assert set(derived) == {f"kin({x},{y},{r})" for r, pairs in truth.items() for x, y in pairs}


def test_allen_is_what_enumerated_intervals_show():
    assert table_of("temporal/allen") == observed_table([allen_relations()], distinct_ends=False)


def test_temporal_is_sound_for_intervals():
    meaning = {
        "before": "before",
        "after": "after",
        "includes": "contains",
        "is_included": "during",
        "simultaneous": "equals",
    }
    allen, table = table_of("temporal/allen"), table_of("temporal")
    assert len(table) == 17
    for (first, second), results in table.items():
        assert allen[meaning[first], meaning[second]] == {meaning[r] for r in results}


def test_clutrr_is_the_shared_table(shared):
    assert table_of("kinship/clutrr") == table_of(shared / "examples/kin.rules")


def test_the_shared_examples_have_no_errors(shared, cli):
    status, out, _ = cli("check", shared / "examples")
    assert status == 0 and "0 errors" in out
