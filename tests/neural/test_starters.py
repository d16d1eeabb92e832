"""`ruleengine init --kind`. The starter on pictures is in `test_table_training.py`."""

import json
import shlex
from pathlib import Path

import pytest

from ruleengine.neural import load_run


@pytest.mark.parametrize(("kind", "epochs"), [("features", 2), ("stories", 1)])
def test_a_starter_is_sound_and_learns_with_the_command_it_prints(cli, write, kind, epochs):
    status, output, _ = cli("init", "my own", "--kind", kind)
    assert status == 0 and cli("check", "--strict", "my own")[0] == 0
    assert "already exists" in cli("init", "my own", "--kind", kind)[2]
    _, *train = shlex.split(output.splitlines()[1])
    status, _, errors = cli(*train, "--epochs", epochs, "--out", "run")
    assert status == 0 and "warning" not in errors
    assert json.loads(Path("run/metrics.json").read_text())["test_accuracy"] >= 0.9
    page, run = Path("run/report.html").read_text(), load_run("run")
    if kind == "features":
        assert "<th>late_payments</th>" in page and "typical" in page
        person = {"age": [20], "job": ["student"], "savings": [0], "late_payments": [5]}
        [row] = run.predict(person | {"income": [40_000], "amount": [1_000]}, concepts=True)
        assert (row.predicted, row.risk_class) == ("review", "high")
    else:
        assert "<code>says(" in page and "on the last lap." in page
        story = "Uma was faster than Vic. Wes finished after Vic."
        assert "[" not in Path("my own/table.csv").read_text()
        [row] = run.predict({"story": [story], "asked": ["Wes, Uma"]}, concepts=True)
        assert row.predicted == "behind"
        assert row.says_class == {("Uma", "Vic"): "ahead", ("Wes", "Vic"): "behind"}
