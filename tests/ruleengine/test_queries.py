"""What a query calls its values, when it refuses, and what the command says besides."""

import json

import pytest

import ruleengine
from ruleengine import loads

TWO_PROOFS = "0.9::a. 0.9::b. q :- a. q :- b."
RAIN = "0.4::rain. 0.5::sprinkler. wet :- rain ; sprinkler. evidence(wet). query(rain)."


@pytest.mark.parametrize(
    ("inference", "quantity", "value", "text"),
    [
        ("exact", "probability", 0.99, "q: 0.99\n"),
        ("proofs", "score", 1.8, "q: 1.8 (a score)\n"),
        ("fuzzy", "score", 0.99, "q: 0.99 (a score)\n"),
        ("best", "lower_bound", 0.9, "q: 0.9 (a lower bound)\n"),
        ("top-k", "lower_bound", 0.99, "q: 0.99 (a lower bound)\n"),
    ],
)
def test_a_value_is_called_what_it_is(inference, quantity, value, text, cli, write):
    assert loads(TWO_PROOFS).query("q", inference=inference) == pytest.approx({"q": value})
    command = ["query", write(TWO_PROOFS), "q", "--inference", inference]
    assert cli(*command)[1] == text
    [entry] = json.loads(cli(*command, "--format", "json")[1])
    assert list(entry) == ["atom", quantity, f"log_{quantity}"]
    assert entry[quantity] == pytest.approx(value)


def test_a_score_may_pass_the_largest_float(cli, write):
    write("0.9::e(I, K) :- I in 0..799, K in 0..2. r(0). r(I + 1) :- r(I), e(I, _).")
    shown = cli("query", "main.rules", "r(800)", "--inference", "proofs")[1]
    assert shown == "r(800): exp(794.6014) (a score)\n"


@pytest.mark.parametrize("evidence", ["never a, b.", "evidence(a).", "evidence(both, false)."])
@pytest.mark.parametrize("inference", ["fuzzy", "proofs", "best", "top-k"])
def test_only_probabilities_are_conditioned_on_evidence(evidence, inference):
    kb = loads(f"0.4::a. 0.4::b. both :- a, b.\n{evidence}")
    with pytest.raises(ruleengine.Error, match=r'<string>:2: .*; use inference="sample"$'):
        kb.query("both", inference=inference)


def test_fuzzy_accepts_evidence_that_no_world_breaks_and_still_explains():
    kb = loads("0.4::a. n(1). never a, n(2).")
    assert kb.query("a", inference="fuzzy") == pytest.approx({"a": 0.4})
    assert str(loads(RAIN).explain("wet", inference="fuzzy")) == str(loads(RAIN).explain("wet"))


@pytest.mark.parametrize("seed", range(5))
def test_rare_evidence_gets_more_draws(seed):
    kb = loads("0.001::a. 0.5::b. evidence(a).")
    assert kb.query("b", inference="sample", seed=seed)["b"] == pytest.approx(0.5, abs=0.08)


def test_evidence_too_rare_to_sample_is_an_error_with_the_count():
    with pytest.raises(ruleengine.Error, match=r"^\d+ of 1,048,576 drawn worlds met the evidence"):
        loads("0.00001::a. 0.5::b. evidence(a).").query("b", inference="sample")


def test_queries_take_draws_and_a_seed(cli, write):
    kb = loads(RAIN)
    sampled = [kb.query(inference="sample", draws=100_000, seed=s)["rain"] for s in (0, 0, 1)]
    assert sampled[0] == sampled[1] != sampled[2]
    assert sampled[0] == pytest.approx(4 / 7, abs=0.01)
    assert kb.query(inference="auto") == kb.query()
    shown = cli("query", write(RAIN), "--inference", "sample", "--draws", 100_000, "--seed", 1)[1]
    assert shown == f"rain: {sampled[2]:.8g} ± 0.0019\n"
    status, _, errors = cli("query", "main.rules", "--inference", "best")
    assert status == 1 and 'use --inference "sample"' in errors
    for wrong in (["--inference", "sampel"], ["--draws", 0], ["--seed", -1]):
        assert cli("query", "main.rules", *wrong)[0] == 2


@pytest.mark.parametrize("command", ["query", "compile", "export --to dimacs", "check"])
@pytest.mark.parametrize(
    ("flag", "low"),
    [("--max-atoms", 5), ("--max-rules", 5), ("--max-nodes", 2), ("--max-seconds", 1e-9)],
)
def test_the_command_line_sets_every_limit(command, flag, low, cli, write):
    write("0.5::e(I) :- I in 0..9. n(N) :- N is count(I : e(I)). query(n(5)).")
    arguments = [*command.split(), "main.rules", flag]
    status, out, errors = cli(*arguments, low)
    assert status == 1 and f"raise `{flag}`" in out + errors
    assert cli(*arguments, "1e6")[0] == 0
    assert cli(*arguments, "0")[0] == 2


def test_query_shows_the_warnings_that_are_not_ignored(cli, write):
    rules = "lives(ann, ny).\nwestern(N) :- lives(N, CA)."
    status, out, errors = cli("query", write(rules), "western(N)")
    assert (status, out) == (0, "western(ann): 1\n") and "`CA` appears only once" in errors
    assert not cli("query", write(f"{rules} % ignore: singleton-variable"), "western(N)")[2]
    write('[tool.ruleengine]\nignore = ["singleton-variable"]', "pyproject.toml")
    assert not cli("query", write(rules), "western(N)")[2]
