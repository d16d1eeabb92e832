"""`RuleClassifier` as scikit-learn's users call it, and the figures of a run's probabilities."""

import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn import metrics
from sklearn.base import clone
from sklearn.calibration import calibration_curve
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import ruleengine
from ruleengine.neural import RuleClassifier, load_run

LOAN = """neural risk -> {low, high} from (age, income).
given debt -> number.
output approved/0.
approved :- risk(low), debt(D), D < 80.
"""
KB = ruleengine.loads(LOAN)
# The checks make arrays and labels of their own.
ANY_LABEL = "neural y -> {-1, 0, 1, 2, 3, one, two, three} from (%s). output y/1."


def loans(count=200, seed=0):
    dice = np.random.default_rng(seed)
    ages, incomes = dice.integers(18, 80, count), dice.normal(50, 15, count).round(1)
    X = pd.DataFrame({"age": ages, "income": incomes, "debt": dice.integers(0, 10, count) * 10})
    is_approved = (X.income + dice.normal(0, 5, count) > 45) & (X.debt < 80)
    return X, is_approved.map({True: "yes", False: "no"}).rename("decision")


@pytest.fixture(scope="module")
def fitted():
    return RuleClassifier(KB, epochs=4).fit(*loans())


def test_it_learns_and_answers_in_the_spelling_of_y(fitted):
    X, y = loans(seed=1)
    chances = fitted.predict_proba(X)
    assert fitted.classes_.tolist() == ["no", "yes"] and fitted.score(X, y) > 0.85
    assert (fitted.classes_[chances.argmax(1)] == fitted.predict(X)).all()
    assert np.allclose(chances.sum(1), 1) and not chances[X.debt >= 80, 1].any()
    assert (fitted.predict_proba(pl.DataFrame(X.to_dict("list"))) == chances).all()


def test_it_trains_what_the_command_trains_and_saves_a_run(fitted, cli, write):
    X, y = loans()
    write(LOAN)
    X.join(y).to_csv("loans.csv", index=False)
    train = "train main.rules --data loans.csv --label decision --epochs 4 --out command"
    assert cli(*train.split())[0] == 0
    fitted.save("saved")
    assert cli("predict", "saved", "loans.csv") == cli("predict", "command", "loans.csv")
    assert cli("evaluate", "saved", "loans.csv") == cli("evaluate", "command", "loans.csv")
    files = [{file.name for file in Path(run).iterdir()} for run in ("saved", "command")]
    assert files[0] == files[1]
    with pytest.raises(ruleengine.Error, match="already holds a run"):
        fitted.save("saved")


def test_a_pickle_answers_and_saves_the_same(fitted, tmp_path):
    X, _ = loans(20)
    again = pickle.loads(pickle.dumps(fitted))
    assert (again.predict_proba(X) == fitted.predict_proba(X)).all()
    again.save(tmp_path / "run")
    assert load_run(tmp_path / "run").predict(X) == fitted.run_.predict(X)
    assert not hasattr(clone(fitted), "classes_")


def test_it_is_silent_and_leaves_the_random_state(capsys, monkeypatch):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    before, (X, y) = states(), loans(40)
    with torch.no_grad():
        RuleClassifier(KB, epochs=1, inference="sample", draws=16).fit(X, y).predict_proba(X)
    assert states() == before and capsys.readouterr() == ("", "")


def test_it_works_in_a_pipeline_a_search_and_a_choice_of_threshold():
    X, y = loans(90)
    X.loc[::9, "income"] = None
    steps = make_pipeline(SimpleImputer().set_output(transform="pandas"), RuleClassifier(KB))
    grid = {"ruleclassifier__epochs": np.array([1, 5])}
    search = GridSearchCV(steps, grid, scoring="neg_log_loss", cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"ruleclassifier__epochs": 5}
    tuned = TunedThresholdClassifierCV(RuleClassifier(KB, epochs=4), cv=0.3, random_state=0)
    assert tuned.fit(X, y).score(X, y) > 0.75 and 0 < tuned.best_threshold_ < 1


def test_labels_and_the_split_are_needed_only_to_fit():
    X, y = loans(60)
    known = X.assign(risk_label=["low" if each == "yes" else None for each in y], split="train")
    known["decision"] = (y == "yes").astype(object).mask(X.index % 7 == 0, None)
    model = RuleClassifier(KB, label="decision", epochs=1).fit(known)
    assert model.feature_names_in_.tolist() == list(X) and model.classes_.dtype == bool
    assert model.metrics_["counts"]["rows with no label"] == 9
    assert (model.predict(known) == model.predict(X)).all()


def test_every_row_of_a_frame_is_data():
    X = pd.DataFrame({"kind": ["Total", None, "kind", "b"] * 10, "n": [1, None, None, 0] * 10})
    rules = ruleengine.loads("neural y from (kind, n). output y/0.")
    y = X.n > 0  # it has the name of a column
    assert (RuleClassifier(rules, epochs=15).fit(X, y).predict(X) == y).all()


def test_an_answer_that_y_never_had_is_still_given():
    rules = "neural big from x. given n -> number. output y/1. y(N) :- n(N), big. y(0) :- \\+ big."
    X = pd.DataFrame({"x": [0, 9, 9] * 10, "n": [1, 1, 2] * 10})
    model = RuleClassifier(ruleengine.loads(rules), epochs=12).fit(X, [0, 1, 2] * 10)
    assert model.predict(pd.DataFrame({"x": [9, 9, 0], "n": [7, 2, 7]})).tolist() == [7, 2, 0]


def double(number):
    return 2 * number


def test_it_takes_functions_and_a_network(tmp_path):
    path = tmp_path / "own.rules"
    rules = LOAN.replace("D < 80", "E is double(D), E < 160")
    path.write_text(f"function double/1.\n{rules}")
    code = {"functions": {"double": double}, "network": torch.nn.LazyLinear}
    X, y = loans(40)
    loaded = ruleengine.load(path, functions=code["functions"])
    of_path = RuleClassifier(path, epochs=1, **code).fit(X, y)
    of_loaded = RuleClassifier(loaded, epochs=1, network=code["network"]).fit(X, y)
    pickle.loads(pickle.dumps(of_loaded)).save(tmp_path / "run")
    assert load_run(tmp_path / "run", **code).predict(X) == of_path.run_.predict(X)


@pytest.mark.parametrize(
    ("options", "labels", "cause"),
    [
        ({"epochs": 0}, {}, "epochs == 0"),
        ({"draws": 5}, {}, "draws applies to"),
        ({"method": "end-to-end"}, {}, "uses no rules"),
        ({"network": torch.nn.Linear(1, 1)}, {}, "function or class"),
        ({"facts": {"a": []}}, {}, "apply to a path"),
        ({}, {0: "NO"}, "'NO' and 'no' in y are one answer"),
        ({}, {3: "maybe"}, ":5: .*maybe"),
        ({}, {3: "n/a"}, "read as a missing one"),
    ],
)
def test_a_mistake_is_named(options, labels, cause):
    X, y = loans(30)
    y.update(pd.Series(labels, dtype=y.dtype))
    with pytest.raises((ruleengine.Error, ValueError), match=cause):
        RuleClassifier(KB, **options).fit(X, y)


def test_an_array_cannot_feed_named_columns():
    X, y = loans(30)
    with pytest.raises(ValueError, match=r"the rules read `age`.*set_output"):
        RuleClassifier(KB).fit(X.to_numpy(), y)


def test_a_row_that_cannot_be_read_is_named(fitted):
    with pytest.raises(ruleengine.Error, match=r"1 of the rows (?s:.*):3: .*a lot"):
        fitted.predict(pd.DataFrame({"age": [30, 40], "income": [1, "a lot"], "debt": [0, 0]}))


def test_the_figures_of_probabilities_are_those_of_scikit_learn(fitted, cli, write):
    X, y = loans(300, seed=2)
    found, chances = fitted.run_.evaluate(X.join(y)), fitted.predict_proba(X)
    assert found.log_loss == pytest.approx(metrics.log_loss(y, chances), abs=1e-5)
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, chances[:, 1]), abs=1e-4)
    right, sure = calibration_curve(fitted.predict(X) == y, chances.max(1), n_bins=10)
    rows, probabilities, accuracies = zip(*found.calibration, strict=True)
    assert np.allclose([probabilities, accuracies], [sure, right], atol=1e-5) and sum(rows) == 300
    assert found.calibration_error == pytest.approx(abs(sure - right) @ rows / 300, abs=1e-5)
    fitted.save("run")
    write(X.join(y).to_csv(), "new.csv")
    printed = cli("evaluate", "run", "new.csv")[1]
    assert f"AUC {found.auc:.3f}\nlog loss {found.log_loss:.4f}\ncalibration error" in printed
    report, stored = Path("run/report.html").read_text(), Path("run/metrics.json").read_text()
    assert f"{json.loads(stored)['log_loss']:.4f}" in report
    assert "AUC" in report and "Calibration" in report


def test_a_score_has_an_auc_and_no_log_loss():
    figures = RuleClassifier(KB, epochs=2, inference="fuzzy").fit(*loans()).metrics_
    assert figures["auc"] > 0.7 and figures["log_loss"] is figures["calibration_error"] is None


def test_the_estimator_checks_of_scikit_learn():
    def with_columns(columns, epochs):
        return RuleClassifier(ruleengine.loads(ANY_LABEL % columns), epochs=epochs)

    results = estimator_checks.check_estimator(
        with_columns("x0, x1", 6), on_fail=None, on_skip=None
    )
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert len(results) > 40 and not failed, {name: str(e)[:300] for name, e in failed.items()}
    estimator_checks.check_dataframe_column_names_consistency("", with_columns("col_0", 1))


def test_importing_the_plugin_does_not_import_scikit_learn():
    code = "import sys, ruleengine.neural; sys.exit('sklearn' in sys.modules)"
    assert not subprocess.run([sys.executable, "-c", code]).returncode
