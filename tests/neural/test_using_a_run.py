"""`evaluate`, `predict --concepts`, `predict --explain` and `load_run`."""

import contextlib
import csv
import io
import itertools
from pathlib import Path

import pandas as pd
import pytest
import torch
from second_device import second_device
from sklearn import metrics

from ruleengine import Error
from ruleengine._cli.main import main
from ruleengine.neural import load_run

SUM = "neural d(int) -> 0..2.\noutput total/1.\ntotal(S) :- S is sum(D, I : d(I, D)).\n"
WORDS = ["none at all", "just one", "a pair"]
# The labels on lines 3 and 5 are wrong, and no reading could give the second.
NEW = """id,d_0,d_1,answer
a,just one,a pair,3
b,a pair,,1
c,,just one,1
d,just one,,7
e,a pair,a pair,
f,just one,none at all,1
g,a pair,a pair,4,too many
h,just one,,1
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sums")
    rows = [(a, b) for a in range(3) for b in [None, *range(3)]]
    lines = ["d_0,d_1,answer,split"] + [
        f"{WORDS[a]},{'' if b is None else WORDS[b]},{a + (b or 0)},{split}"
        for split, (a, b) in itertools.product(["train"] * 4 + ["valid", "test"], rows)
    ]
    with contextlib.chdir(folder):
        Path("sum.rules").write_text(SUM)
        Path("table.csv").write_text("\n".join(lines))
        assert not main(["train", "sum.rules", "--data", "table.csv", "--out", "run", "--epochs=3"])
    return folder / "run"


@pytest.fixture(autouse=True)
def new(write):
    write(NEW, "new.csv")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_row_that_cannot_be_read_gets_a_reason_and_the_others_an_answer(cli, run, write):
    status, output, errors = cli("predict", run, "new.csv")
    rows = rows_of(output)
    assert status == 0 and "new.csv:4: `d_0` is empty" in errors
    assert [row["predicted"] for row in rows] == ["3", "2", "", "1", "4", "1", "", "1"]
    reasons = {row["id"]: row["reason"] for row in rows if row["reason"]}
    assert reasons == {"c": "`d_0` is empty", "g": "expected 4 columns, got 5"}
    assert cli("predict", run, write("d_0,d_1\n,a pair\n", "bad.csv"))[0] == 1
    assert cli("predict", run, "new.csv", "--out", "new.csv")[0] == 1
    assert Path("new.csv").read_text() == NEW


def test_a_fault_that_shows_only_in_the_network_costs_one_row(run):
    def refuse_long(network, arguments):
        if any(len(text) > 20 for text in arguments[0]):
            raise Error("too long")

    loaded = load_run(run)
    loaded._learner.network.networks[0].register_forward_pre_hook(refuse_long)
    rows = loaded.predict({"d_0": ["a pair"] * 4 + ["a pair " * 9, "just one"]})
    assert [row.predicted for row in rows] == [2, 2, 2, 2, None, 1] and rows[4].reason == "too long"


def test_the_concepts_give_the_probability_and_python_gives_what_the_command_does(cli, run):
    written = rows_of(cli("predict", run, "new.csv", "--concepts")[1])
    rows = load_run(run).predict("new.csv", concepts=True)
    assert [row.line for row in rows] == list(range(2, 10))
    assert (rows[0].d_0_class, rows[0].d_1_class, rows[1].d_1_class) == (1, 2, None)
    assert rows[1].probability == pytest.approx(rows[1].d_0_probability)
    for row, cells in zip(rows, written, strict=True):
        for name, value in list(row._asdict().items())[1:]:
            spelt = f"{value:.4f}" if isinstance(value, float) else "" if value is None else value
            assert cells[name] == str(spelt)


def test_the_answers_line_up_with_the_rows_of_a_frame(run):
    frame = pd.DataFrame({"d_0": ["a pair", None, "just one", None]}, index=[9, 7, 5, 3])
    state = torch.get_rng_state()
    rows = load_run(run).predict(frame)
    assert [row.predicted for row in rows] == [2, None, 1, None] and "empty" in rows[1].reason
    assert list(pd.DataFrame(rows)) == ["line", "predicted", "probability", "reason"]
    assert torch.equal(torch.get_rng_state(), state)


def test_the_figures_are_those_of_scikit_learn(cli, run):
    true, predicted = [3, 1, 7, 1, 1], [3, 2, 1, 1, 1]
    found = load_run(run).evaluate("new.csv")
    expected = metrics.precision_recall_fscore_support(
        true, predicted, labels=[1, 3, 7], zero_division=0
    )
    for each, (precision, recall, f1, count) in zip(
        found.by_answer, zip(*expected, strict=True), strict=True
    ):
        assert (each.precision or 0, *each[3:], each.rows) == pytest.approx(
            (precision, recall, f1, count)
        )
    assert (found.accuracy, found.majority_answer, found.majority_accuracy) == (0.6, 1, 0.6)
    assert (found.wrong, found.unlabelled, list(found.unreadable)) == ([3, 5], 1, [4, 8])
    status, output, _ = cli("evaluate", run, "new.csv", "--errors", "wrong.csv")
    assert status == 0 and "accuracy 60.0% on 5 rows\nmajority baseline 60.0%" in output
    assert "no label: 1\n" in output and "cannot be read: 2\n" in output
    wrong = [(r["id"], r["line"], r["predicted"]) for r in rows_of(Path("wrong.csv").read_text())]
    assert wrong == [("b", "3", "2"), ("c", "4", ""), ("d", "5", "1"), ("g", "8", "")]


def test_concept_labels_are_scored_and_never_help(run):
    table = {"d_0": ["a pair", "just one"], "d_0_label": [1, 1], "sum": [1, 1]}
    found = load_run(run).evaluate(table, label="sum")
    assert (found.accuracy, found.concept_accuracy) == (0.5, 0.5)


def test_a_line_is_explained(cli, run):
    status, output, _ = cli("predict", run, "new.csv", "--explain", 2)
    assert status == 0 and output.startswith("answer: 3\nprobability: ")
    assert str(load_run(run).explain("new.csv", 2)) in output
    assert "d(0,1)" in output and "d(1,2)" in output and "d(1) as 2" in output


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("predict new.csv --explain 4", "new.csv:4: `d_0` is empty"),
        ("predict new.csv --explain 1", "its rows begin on lines 2 to 9"),
        ("predict new.csv --explain 2 --out a.csv", "--out does not apply with --explain"),
        ("evaluate new.csv --errors new.csv", "would replace the table"),
        ("evaluate new.csv --errors wrong.xlsx", "name a .csv"),
        ("evaluate new.csv --label result", "no column `result`"),
        ("evaluate blank.csv", "no row that can be read and has a label"),
    ],
)
def test_misuse_is_explained(cli, run, write, line, words):
    write("d_0,answer\na pair,\n", "blank.csv")
    command, *rest = line.split()
    status, _, errors = cli(command, run, *rest)
    assert status == 1 and words in errors and Path("new.csv").read_text() == NEW


def test_a_run_answers_on_a_second_device(run):
    expected = load_run(run).predict("new.csv", concepts=True)
    with second_device() as fake:
        loaded = load_run(run, device=fake.device)
        for row, same in zip(loaded.predict("new.csv", concepts=True), expected, strict=True):
            assert row == pytest.approx(same, abs=1e-4)
        assert loaded.evaluate("new.csv").accuracy == 0.6
        assert loaded.explain("new.csv", 2).atom == "total(3)"
