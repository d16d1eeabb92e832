"""Feature columns, `given` numbers, and labels as they come."""

import csv
import json
import random
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from second_device import second_device

import ruleengine
from ruleengine.neural import Learner
from ruleengine.neural._samples.options import TableOptions
from ruleengine.neural._samples.task import TableTask

LOAN = """\
neural risk -> {low, high} from (age, region, 'Opened on', remark, photo).
given debt -> number.
output approved/0.
approved :- risk(low), debt(D), D < 100.
"""
COPY = "neural risk -> {low, high} from (a, b). output y/1. y(R) :- risk(R)."
TRAIN = ("train", "main.rules", "--data", "table.csv", "--out", "run")


def save(rows, name="table.csv", **options):
    with open(name, "w", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return name


def task_for(rules, rows, **options):
    return TableTask(ruleengine.loads(rules), save(rows), TableOptions(**options))


def problems(rules, rows):
    with pytest.raises(ruleengine.Error) as caught:
        task_for(rules, rows).split_examples(None)
    return str(caught.value)


@pytest.fixture(autouse=True)
def folder(write):
    write(LOAN)


def loans(count):
    """The risk is high if any one column says so."""
    for name, shade in [("dark", 30), ("light", 220)]:
        Image.fromarray(np.full((8, 8), shade, np.uint8)).save(f"{name}.png")
    dice = random.Random(0)
    rows = [["age", "region", "Opened on", "remark", "photo", "debt", "Outcome"]]
    for _ in range(count):
        cause, debt = dice.randrange(9), dice.choice([20.5, 99.99, 50, 100])
        age = dice.uniform(18, 25) if cause == 0 else dice.choice([dice.uniform(40, 70), ""])
        region = "North" if cause == 1 else dice.choice(["south", "South", "NA"])
        day = date(2010 if cause == 2 else 2020, 1, 13) + timedelta(dice.randrange(15))
        remark = "has often paid too late" if cause == 3 else dice.choice(["all is very well", ""])
        photo = "dark.png" if cause == 4 else dice.choice(["light.png", ""])
        outcome = "Y" if cause > 4 and debt < 100 else "N"
        rows.append([age, region, day.strftime("%d/%m/%Y"), remark, photo, debt, outcome])
    return rows


def test_columns_of_every_kind_are_learnt_together(cli):
    save(rows := loans(400))
    status, out, errors = cli(*TRAIN, "--label", "outcome", "--epochs", 8)
    assert status == 0, errors
    assert "read as number: age; read as category: region; read as date: Opened on" in out
    assert json.loads(Path("run/metrics.json").read_text())["test_accuracy"] >= 0.95
    # Alone, this date has two readings, and the run's own table settles it.
    new = [rows[0][:-1], [55, "SOUTH", "01/02/2020", "", "", "$5"], [19, "", "", "", "", 5]]
    answers = list(csv.DictReader(cli("predict", "run", save(new, "new.csv"))[1].splitlines()))
    assert [row["predicted"] for row in answers] == ["true", "false"]


def test_feature_columns_and_concept_labels_train_on_a_second_device(cli):
    header, *rows = loans(20)
    save([[*header, "risk_label"], *([*row, "low" * (row[-1] == "Y")] for row in rows)])
    with second_device(float64=False):
        status, _, errors = cli(*TRAIN, "--label", "outcome", "--epochs", 1, "--device", "sim")
    assert status == 0, errors


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["60", "61.37", "NA", "-2e3"], "number"),
        (["$1,200.50", "$30"], "number"),
        (["02134", "10001"], "category"),
        (["1", "2", "3+"], "category"),
        (["2024-03-15", "16 Mar 2024"], "date"),
        (["good", "bad"], "text"),
    ],
)
def test_a_column_of_numbers_is_never_read_as_text(cells, kind):
    rows = [["x", "answer"], *([cell, "yes"] for cell in cells * 5)]
    assert task_for("neural x. output y/0. y :- x.", rows).column_kinds() == {"x": kind}


def test_a_slip_in_a_column_of_numbers_is_named():
    rows = [["a", "b", "answer"], *([n, "x", "low"] for n in range(30)), ["6l.3", "x", "low"]]
    assert "table.csv:32: expected a number in the column `a`, got `6l.3`" in problems(COPY, rows)
    rows[1:] = [[f"{n} kg", "x", "low"] for n in range(30)]
    assert "table.csv:2: expected a number in the column `a`, got `0 kg`" in problems(COPY, rows)


def test_only_training_rows_decide_scaling_and_categories():
    rows = [[a, b, "low", "train"] for a, b in zip([1, 2, 3, 4, 5, ""], "xxXyyz", strict=True)]
    rows += [[1e9, "w", "low", part] for part in ("valid", "test", "test")]
    task = task_for(COPY, [["a", "b", "answer", "split"], *rows])
    train, _, test = task.split_examples(None)
    assert task.feeds["risk"].scaling == {
        "centres": [3.0],
        "factors": [0.5],
        "gaps": [0],
        "categories": [["x", "y"]],
        "ramps": [],
    }
    [empty] = [example for example in train if example.x.line == 7]
    cells = [*empty.x.cells["risk"], *test[0].x.cells["risk"]]
    features = task.feeds["risk"].batch(cells, "cpu", None)
    torch.testing.assert_close(features, torch.tensor([[0.0, 1, 0, 0], [3, 0, 0, 0]]))


def test_numbered_columns_of_numbers_are_one_cell_each():
    rules = "neural d(int) -> 0..1. given cost(int) -> number. output y/1.\n"
    rules += "y(S) :- S is sum(D * C, I : (d(I, D), cost(I, C)))."
    header = ["d_0", "d_1", "cost_0", "cost_1", "answer"]
    task = task_for(rules, [header, *[[0.5, 2, 0.1, 0.2, 0.3], [0.7, "", 4, "", 4]] * 5])
    train, _, _ = task.split_examples(None)
    assert {(len(e.x.cells["d"]), *e.x.cells["cost"]) for e in train} == {(2, 0.1, 0.2), (1, 4)}


RISK = "neural risk -> {low, high} from a. given debt -> number. output approved/0.\n"


@pytest.mark.parametrize(
    ("rules", "row", "words"),
    [
        (
            "approved :- risk(low), fine.\nfine :- debt(D), D < 100.",
            [1, 150, "yes", ""],
            "`D < 100` (<string>:3) fails with D = 150",
        ),
        (
            "approved :- risk(low).\napproved :- debt(D), D < 1.",
            [1, 0.5, "no", ""],
            "`approved :- debt(D), D < 1.` (<string>:3) makes it true with D = 0.5",
        ),
        (
            "approved :- risk(low).\nnever risk(low), debt(D), D > 100.",
            [1, 150, "yes", ""],
            "`never risk(low), debt(D), D > 100.` (<string>:3) is broken with D = 150",
        ),
        ("approved :- risk(low).", [1, 5, "yes", "High"], "`risk(low)` (<string>:2) fails"),
        ("approved :- risk(low), debt(D), D < 9.", [1, "", "no", ""], "`debt` is empty"),
        ("approved :- risk(low).", [1, 5, "no", "medium"], "expected one of low, high"),
        ("approved :- risk(low).", [1, 5, "no", "", "more"], "expected 4 columns, got 5"),
    ],
)
def test_a_bad_row_is_named_with_the_rule_that_it_breaks(rules, row, words):
    good = [[n, 5, "yes", ""] for n in range(9)]
    message = problems(RISK + rules, [["a", "debt", "answer", "risk_label"], *good, row])
    assert "1 problem" in message and "table.csv:11: " in message and words in message, message


def test_concept_labels_teach_in_training_and_never_reach_a_test():
    rules = "neural d(int) -> 0..1. output y/1. y(S) :- S is sum(D, I : d(I, D))."
    rows = [["d_1", "d_2", "answer", "d_2_label", "split"], [1, 2, "", 1, ""], [1, 2, "", "", ""]]
    rows += [[3, 4, 1, 0, part] for part in ("train", "valid", "test")]
    task = task_for(rules, rows)
    train, _, [test] = task.split_examples(None)
    assert task.counts["rows with no label"] == 2 and len(train) == 2
    assert task.counts["test rows that also occur in training"] == 1
    learner = Learner(task)
    assert "observed" not in task.inputs(learner.network, [test.x])
    assert test.symbols == {"d": [-100, 0]}
    learner.eval()
    logs = task.inputs(learner.network, [example.x for example in train])["d"].log_softmax(-1)
    expected = torch.stack([-logs[0, 0, 1] - logs[0, 1, 0], -logs[1, 1, 1]])
    torch.testing.assert_close(learner(train)[0], expected)
    rows[0][3] = "d_0_label"
    assert "labels no index of `d`; expected such as `d_1_label`" in problems(rules, rows)


def test_equal_rows_stay_on_one_side_of_our_split():
    rows = [[n, "x", label] for n in range(40) for label in ("low", "high", "low")]
    task = task_for(COPY, [["a", "b", "answer"], *rows])
    parts = [{e.x.cells["risk"][0].numbers for e in part} for part in task.split_examples(None)]
    assert list(map(len, parts)) == [32, 4, 4] and len(set().union(*parts)) == 40


def test_the_label_is_never_a_feature():
    with pytest.raises(ruleengine.Error, match="an input reads `b`"):
        task_for(COPY, [["a", "b"], [1, "low"]], label="b")


def test_the_answer_no_is_shown_with_its_reason():
    rows = [["a", "debt", "answer"], *([n, 150, "no"] for n in range(9))]
    task = task_for(RISK + "approved :- debt(D), D < 100, risk(low).", rows)
    [example, *_], _, _ = task.split_examples(None)
    answer, _, proof = task.make_learner("exact", 0).eval().shown(example.x)
    assert answer is False and "`D < 100` (<string>:2) fails with D = 150" in str(proof)
    assert "risk is " in str(proof)
