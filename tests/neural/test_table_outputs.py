"""A table with a column of labels, with gaps, for each of several outputs."""

import contextlib
import csv
import io
import itertools
import json
from pathlib import Path

import pytest

import ruleengine
from ruleengine import Error
from ruleengine._cli.main import main
from ruleengine.neural import RuleClassifier, load_run

RULES = """
neural d(0..1) -> 0..2.
output total/1.
output rising/0.
total(A + B) :- d(0, A), d(1, B).
rising :- d(0, A), d(1, B), A < B.
"""
WORDS = ["none at all", "just one", "a pair"]
# The total on line 3 is wrong, and so is `rising` on line 5.
NEW = """d_0,d_1,Rising,total
just one,a pair,yes,3
a pair,none at all,no,1
none at all,just one,,1
just one,just one,yes,
a pair,a pair,,
none at all,a pair,yes,two
"""


def table():
    lines = ["d_0,d_1,total,rising,split"]
    for turn, split in enumerate(["train"] * 6 + ["valid", "test"]):
        for a, b in itertools.product(range(3), repeat=2):
            total = "" if turn % 3 == 0 else a + b
            rising = "" if turn % 3 == 1 and split == "train" else a < b
            lines.append(f"{WORDS[a]},{WORDS[b]},{total},{rising},{split}")
    return "\n".join(lines) + "\n"


def train(cli, *options):
    return cli("train", "two.rules", "--data", "table.csv", "--out", "run", "--epochs=1", *options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("two")):
        Path("two.rules").write_text(RULES)
        Path("table.csv").write_text(table())
        assert not main(["train", "two.rules", "--data", "table.csv", "--out", "run", "--epochs=8"])
    return folder / "run"


@pytest.fixture(autouse=True)
def files(write):
    write(NEW, "new.csv")
    write(RULES, "two.rules")


def test_training_learns_from_both_columns(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["accuracy_by_output"] == {"total": 1, "rising": 1}
    assert metrics["counts"]["other rows with no `total`"] == 27
    assert metrics["majority_accuracy"] == pytest.approx(2 / 9)
    assert "The output rising" in (run / "report.html").read_text()


def test_each_output_is_evaluated_on_the_rows_that_have_its_label(cli, run):
    found = load_run(run).evaluate("new.csv")
    assert (found.rows, found.wrong, found.unlabelled, [*found.unreadable]) == (4, [3, 5], 1, [7])
    total, rising = found.by_output["total"], found.by_output["rising"]
    assert (total.rows, total.wrong, total.unlabelled) == (3, [3], 2)
    assert (rising.rows, rising.wrong, rising.majority_answer) == (3, [5], True)
    assert rising.auc >= 0.5 and found.auc is None
    status, output, _ = cli("evaluate", run, "new.csv", "--errors", "wrong.csv")
    assert not status and "total: accuracy 66.7% on 3 rows" in output
    assert "predicted_rising" in Path("wrong.csv").read_text()


def test_a_table_may_lack_the_column_of_an_output(run):
    found = load_run(run).evaluate([{"d_0": "a pair", "d_1": "a pair", "total": 4}])
    assert list(found.by_output) == ["total"] and found.accuracy == 1


def test_each_output_gets_its_own_prediction(cli, run):
    rows = list(csv.DictReader(io.StringIO(cli("predict", run, "new.csv")[1])))
    assert [row["predicted_total"] for row in rows] == list("321242")
    assert [row["predicted_rising"] == "true" for row in rows] == [1, 0, 1, 0, 0, 1]
    first = load_run(run).predict("new.csv")[0]
    assert (first.predicted_total, first.predicted_rising, first.reason) == (3, True, None)
    assert 0.5 < first.probability_total <= 1
    output = cli("predict", run, "new.csv", "--explain", "2")[1]
    assert "answer: total=3, rising=true" in output and "total(3)" in output


def test_labels_that_no_reading_gives_together_are_a_conflict(cli, write):
    write(table() + "a pair,a pair,4,true,train\n", "table.csv")
    status, _, errors = train(cli)
    assert status and "total=4, rising=true" in errors and "these answers together" in errors


def test_a_misspelt_label_gets_advice(cli, write):
    write(RULES + "output size/1.\nsize(large) :- total(T), T > 2.\n", "two.rules")
    write(
        "d_0,d_1,total,size\n" + "a pair,a pair,4,large\n" * 9 + "a pair,a pair,4,larg\n",
        "table.csv",
    )
    status, _, errors = train(cli)
    assert status and "table.csv:11" in errors and "did you mean `large`" in errors


def test_one_output_may_have_sets_and_another_single_answers(cli, write):
    write(RULES + "output seen/1.\nseen(D) :- d(_, D).\n", "two.rules")
    rows = [
        f'{WORDS[a]},{WORDS[b]},{a + b},"{{{a}, {b}}}"'
        for a, b in itertools.product(range(3), repeat=2)
    ]
    write("\n".join(["d_0,d_1,total,seen", *rows * 4]), "table.csv")
    assert not train(cli)[0]
    first = load_run("run").predict("new.csv")[0]
    assert type(first.predicted_seen) is frozenset and type(first.predicted_total) is int


@pytest.mark.parametrize(
    ("option", "message"),
    [("--label=total", "call the columns total, rising"), ("--method=end-to-end", "one output")],
)
def test_what_needs_one_output_says_so(cli, write, option, message):
    write(table(), "table.csv")
    status, _, errors = train(cli, option)
    assert status and message in errors


def test_a_classifier_needs_one_output():
    with pytest.raises(Error, match="learns one output"):
        RuleClassifier(ruleengine.loads(RULES)).fit([[0, 1]], [1])
