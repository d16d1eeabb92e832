"""What once gave a wrong answer or lost a run, on a table."""

import csv
import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ruleengine
from ruleengine.neural import TrainedRun, load_run
from ruleengine.neural._runs.folder import run_folder
from ruleengine.neural._runs.report import plots
from ruleengine.neural._runs.report.matrices import Confusion
from ruleengine.neural._runs.tables import table_trainer
from ruleengine.neural._samples.options import TableOptions
from ruleengine.neural._samples.scaling import Categories, Scaling, category_in
from ruleengine.neural._samples.tails import Labelling
from ruleengine.neural._training.options import Options

TRAIN = ("train", "main.rules", "--data", "table.csv")


def trained(rules, table, **options):
    trainer = table_trainer(ruleengine.loads(rules), table, Options(**options), TableOptions())
    return TrainedRun(trainer.learner), list(trainer.epochs())


def columns(header, rows):
    return dict(zip(header.split(), map(list, zip(*rows, strict=True)), strict=True))


@pytest.fixture
def shop(write, monkeypatch):
    """A table with semicolons and decimal commas, whose answer is that of `member`."""
    monkeypatch.setattr("ruleengine.neural._runs.results.write_report", lambda *_: [])
    write("neural m from (member, town, paid). output y/0. y :- m.")
    cases = [("TRUE", "01067", "yes"), ("FALSE", "01067", "no"), ("FALSE", "20095", "no")] * 20
    rows = [f"{member};{town};{n},5;{y}" for n, (member, town, y) in enumerate(cases)]
    write("\n".join(["member;town;paid;answer", *rows]), "table.csv")


def test_two_runs_never_share_a_folder(cli, shop):
    with run_folder(Path("run"), "main", resume=False):
        for more in ([], ["--resume"]):
            status, _, errors = cli(*TRAIN, "--out", "run", *more)
            assert status == 1 and "another run is training in run" in errors
    with run_folder(None, "main", resume=False) as first:
        assert cli(*TRAIN, "--epochs", 1)[0] == 0
        assert first.path == Path("runs/main") and Path("runs/main-2/checkpoint.pt").is_file()
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("trained_on", "cell", "meant"),
    [
        ("false true", "1", "true"),
        ("no yes", "N", "no"),
        ("no unknown yes", "True", "yes"),
        ("01067 20095", "1067", "01067"),
        ("01067 20095", "1067.0", "01067"),
        ("1.10 2.25", "1.1", "1.10"),
        ("garage none", "NaN", "none"),
        ("007 7", "7", "7"),
        ("007 7", "07", None),
        ("f m", "0", None),
        ("e n s t w", "yes", None),
    ],
)
def test_a_category_may_be_spelt_another_way(trained_on, cell, meant):
    names = trained_on.split()
    assert Categories(names).place_of(category_in(cell)) == (meant and names.index(meant))


def test_a_frame_from_pandas_predicts_the_same_and_a_new_category_is_named(cli, shop, write):
    status, _, errors = cli(*TRAIN, "--out", "run", "--epochs", 8)
    assert status == 0 and not errors  # no progress bar, and no warning about logits
    run, frame = load_run("run"), pd.read_csv("table.csv", sep=";", decimal=",")
    expected = run.predict("table.csv")
    assert [row.predicted for row in expected[:2]] == [True, False]
    assert run.predict(frame.astype({"member": int})) == expected
    assert run.predict(frame.to_dict("records")) == expected
    write("member;town;paid;answer\nY;1067;2,5;yes\nY;99;2,5;yes\nTotal;;5,0;\n", "new.csv")
    status, output, errors = cli("predict", "run", "new.csv")
    known, new, total = csv.DictReader(io.StringIO(output), delimiter=";")
    assert (known["predicted"], known["reason"], known["probability"][:2]) == ("true", "", "0,")
    assert new["predicted"] and "`99` in the column `town` is a new category" in new["reason"]
    assert "1 of the rows have a new category" in errors
    assert not total["predicted"] and "Total" in total["reason"]
    assert list(run.evaluate("new.csv").new_categories) == [3]
    assert "rows with a new category: 1" in cli("evaluate", "run", "new.csv")[1]
    write("member,town,paid,note\nY,1067,2,＝1+1\n", "new.csv")
    assert ",'＝1+1," in cli("predict", "run", "new.csv")[1]


@pytest.mark.parametrize("cells", [("yes", "no"), ("1", "0")])
def test_a_column_of_true_and_false_takes_every_spelling(cells):
    run, _ = trained("neural x. output x/0.", {"x": cells * 20, "answer": cells * 20}, epochs=9)
    with warnings.catch_warnings(action="error"):  # one logit may look like a probability
        rows = [run.predict({"x": [cell]})[0] for cell in ("Y", True, 1, "N", False, 0.0)]
    assert [row.predicted for row in rows] == [True] * 3 + [False] * 3
    assert len({row.probability for row in rows}) == 2


DAYS, AMOUNTS = ("25/12/2024", "01/09/2024", "12/25/2024"), ("2,5", "1,234", "2.5")


@pytest.mark.parametrize(
    ("rules", "cells"),
    [
        ("neural n from x. y :- n.", DAYS),
        ("neural n from x. y :- n.", AMOUNTS),
        ("given x -> number. t(0.5)::c. y :- c. y :- x(X), X < 2.", AMOUNTS),
        ("facts x/1. t(0.5)::c. y :- c. y :- x(D), month(D) =:= 9.", DAYS),
    ],
)
def test_a_row_never_changes_its_neighbour(rules, cells):
    first, doubtful, odd = cells
    table = {"x": [first, doubtful] * 10, "answer": ["no", "yes"] * 10}
    run, _ = trained(f"{rules} output y/0.", table, epochs=9)
    [alone], (beside, other) = run.predict({"x": [doubtful]}), run.predict({"x": [doubtful, odd]})
    assert alone.predicted is True and beside == pytest.approx(alone)
    assert other.predicted is None and odd in other.reason


def test_a_run_that_saw_no_order_of_day_and_month_takes_none_from_a_neighbour():
    table = {"x": ["2024-09-01", "2024-01-09"] * 10, "answer": ["no", "yes"] * 10}
    run, _ = trained("neural x. output x/0.", table, epochs=1)
    doubtful, plain = run.predict({"x": DAYS[1:]})
    assert doubtful.predicted is None and "may mean" in doubtful.reason and not plain.reason


def test_a_run_that_saw_no_decimal_mark_goes_by_the_separator_alone(write):
    rules = "given x -> number. t(0.5)::c. output y/0. y :- c, x(1). y :- x(X), X > 1000."
    run, _ = trained(rules, {"x": ["1"] * 10, "answer": ["no"] * 10}, epochs=1)
    commas = run.predict(write('x,id\n"1,234",a\n"2,5",b\n', "commas.csv"))
    assert [row.predicted for row in commas] == [True, False]
    doubtful, plain = run.predict(write("x;id\n1.234;a\n2,5;b\n", "semicolons.csv"))
    assert "may mean" in doubtful.reason and plain.predicted is False


def test_a_long_given_number_stays_exact():
    rules = "given x -> number. t(0.5)::c. output y/0. y :- c, x(1). y :- x(X), X > 2 ** 53."
    run, _ = trained(rules, {"x": ["1"] * 10, "answer": ["no"] * 10}, epochs=1)
    rows = run.predict({"x": ["9007199254740993", "9007199254740992", "0.1", "1" * 30]})
    assert [row.predicted for row in rows] == [True, False, False, None]


@pytest.mark.parametrize("side", [1, -1])
def test_a_threshold_far_out_in_a_tail_is_found(side):
    amounts = np.random.default_rng(1).lognormal(4, 1.5, 1_500).round()
    table = {"x": side * amounts, "answer": amounts > 1_500}
    run, _ = trained("neural x. output x/0.", table, epochs=12)
    rows = run.predict({"x": [side * amount for amount in (50, 1_000, 1_900, 5_000, 1e6)]})
    assert [row.predicted for row in rows] == [False, False, True, True, True]
    assert rows[-1].probability > 0.99 and len(run.evaluate(table).wrong) <= 1


def test_a_tail_gets_a_feature_only_where_the_labels_change():
    dice = np.random.default_rng(0)
    numbers = dice.lognormal(4, 1.5, (1_500, 3))
    amounts, rows = numbers[:, 1], [()] * len(numbers)
    amounts[::50] = np.nan

    def tail_features(labels):
        scaling = Scaling.fitted(numbers, rows, Labelling(list(labels), list(numbers.T)))
        return scaling.applied(numbers, rows)[:, 4:] > 0

    passed = amounts[:, None] > [50, 400, 1_500]
    assert np.array_equal(tail_features(passed.sum(1)), passed[:, 1:])
    assert not tail_features(dice.integers(0, 2, len(rows))).size
    assert not tail_features(range(len(rows))).size


def test_a_tail_is_found_where_another_input_hides_it():
    dice = np.random.default_rng(0)
    amounts, flags = dice.lognormal(4, 1.5, 1_500).round(), dice.random(1_500) < 0.5
    table = {"x": amounts, "flag": flags, "answer": (amounts > 1_500) == flags}
    rules = "neural x. given flag. output y/0. y :- x, flag. y :- \\+ x, \\+ flag."
    table["split"] = ["train"] * 1_400 + ["valid", "test"] * 50
    run, _ = trained(rules, table, epochs=8)
    assert not run.evaluate(table).wrong


TAGS = "neural a from x. neural b from x. output y/1. y(first) :- a. y(second) :- b."


@pytest.mark.parametrize("options", [{}, {"method": "ws-nesyl"}, {"inference": "fuzzy"}])
def test_one_label_means_that_answer_and_no_other(options):
    rows = [(n, "first" if n < 50 else "second") for n in range(100)]
    run, _ = trained(TAGS, columns("x answer", rows), epochs=20, **options)
    low, high = run.predict({"x": [10, 90]}, concepts=True)
    assert (low.a_class, low.b_class, high.a_class, high.b_class) == (True, False, False, True)


def test_a_label_may_be_a_set_of_answers(cli, write):
    labels = ["{}", "first", "{First, second}", "{second}"]
    write(TAGS)
    write(
        "x;answer\n" + "".join(f"{'pqrs'[n % 4]};{labels[n % 4]}\n" for n in range(80)), "table.csv"
    )
    status, _, errors = cli(*TRAIN, "--out", "run", "--epochs", 10)
    assert status == 0 and not errors
    rows = cli("predict", "run", "table.csv")[1].splitlines()[1:5]
    assert [row.split(";")[2] for row in rows] == ["{}", "{first}", "{first, second}", "{second}"]
    assert load_run("run").evaluate("table.csv").accuracy == 1
    assert "y(first)" in cli("predict", "run", "table.csv", "--explain", 4)[1]


def test_a_run_resumes_with_more_epochs_and_the_same_functions(cli, shop, write):
    write("neural m from member. function f/1. output y/0. y :- m, X is f(1), X > 0.")
    write("STEP = 1\ndef f(x): return x + STEP\n", "code.py")
    train = (*TRAIN, "--out", "run", "--functions", "code.py", "--resume")
    assert cli(*train, "--epochs", 2)[0] == 0
    write("STEP = 2\ndef f(x): return x + STEP\n", "code.py")
    assert "trained with other functions" in cli(*train, "--epochs", 4)[2]
    write("STEP = 1  # as before\n\ndef f(x):\n    return x + STEP\n", "code.py")
    assert "has finished 2 epochs" in cli(*train, "--epochs", 1)[2]
    output = cli(*train, "--epochs", 4)[1]
    assert "epoch 2:" not in output and "epoch 4:" in output and cli(*train)[0] == 0
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["epochs"] == len(metrics["history"]) == 4
    assert metrics["history"][3]["loss"] < metrics["history"][1]["loss"]


def test_the_plots_draw_no_box_for_a_letter():
    names = ["猫", "собака", "\U0010fffd"]
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph
        plots.confusion_matrix(Confusion("猫", names, [(name, [1, 2, 3]) for name in names], 0))
    assert [plots._drawable(name, "#") for name in names[1:]] == ["собака", "#"]
