"""Runs that a release stored must predict the same in every later one, and go on training."""

import json
import lzma
import math
import re
import shutil
from pathlib import Path

import pytest
import tiny_data
import torch

STORED = Path(__file__).parent / "stored"
RUNS = {
    f"{release}/runs/{name}": run
    for release in ("0.2", "0.3")
    for name, run in json.loads((STORED / release / "runs/expected.json").read_text()).items()
}
RETIRED = ["0.2/runs/story-learned", "0.2/runs/story-chain", "0.2/runs/story", "0.3/runs/story"]
TRAINED_OTHERWISE = ["0.2/runs/story-walker", "0.2/runs/events-walker"]  # with today's warm-up
TEXT_RUNS = json.loads((STORED / "0.1/text_runs.json").read_text())
CHECKPOINT = Path("run/checkpoint.pt")
NUMBER = r"(\d+\.\d+(?:e-\d+)?)"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tiny_data.write_all(tmp_path_factory.mktemp("data"))
    shutil.copytree(STORED / "0.3/tables", folder / "tables")
    return folder


@pytest.fixture
def unpack(data, tmp_path, monkeypatch):
    def unpack(name):
        if "encoder" in name:
            tiny_data.write_encoders(Path())
        CHECKPOINT.parent.mkdir()
        CHECKPOINT.write_bytes(lzma.decompress((STORED / f"{name}.pt.xz").read_bytes()))

    monkeypatch.chdir(shutil.copytree(data, tmp_path / "copy"))
    monkeypatch.syspath_prepend(".")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return unpack


def readings(proof):
    """Return the uncertain leaves. The rules above them may move, and be shown in other ways."""
    leaves = re.findall(r"─ (\S+  p=0\.\S+)(?:  \S+:\d+)?(.*)", proof)
    is_read = re.compile(r"(digit|left|right|symbol|hop|link|gender)\(").match
    return sorted({atom + quote for atom, quote in leaves if is_read(atom)})


def assert_same_answers(shown, expected):
    """Compare the words and, nearly, the numbers. A decimal comma counts as a point."""
    if expected.startswith("answer:"):
        shown, expected = ("\n".join(t.splitlines()[:2] + readings(t)) for t in (shown, expected))
    if ";predicted;" in expected:
        shown, expected = (text.replace(",", ".") for text in (shown, expected))
    shown, expected = (re.split(NUMBER, text) for text in (shown, expected))
    assert shown[::2] == expected[::2]
    numbers = list(map(float, expected[1::2]))
    assert list(map(float, shown[1::2])) == pytest.approx(numbers, rel=2e-3, abs=1.1e-4)


def assert_predicts_as_stored(cli, name):
    inputs, expected = RUNS[name]["predict"], RUNS[name]["shown"]
    if name == "0.2/runs/story-learned":
        # Its proofs nearly tie, so the search ends at the limit, with the best one so far.
        shown = cli("predict", "run", *inputs, "--max-seconds", 1)[1]
        assert any("[Bo] called his mother [Ann]." in each for each in readings(shown))
        shown, expected = (text.partition("answer(")[0] for text in (shown, expected))
    else:
        _, out, errors = cli("predict", "run", *inputs)
        shown = out or errors
    if name == "0.3/runs/table-stories-proofs":  # it is barely trained, and today says so
        shown, guesses = re.subn(r',"this is a guess[^"]*"', "", shown.replace(",reason,", ","))
        assert guesses == len(expected.splitlines()) - 1
    assert_same_answers(shown, expected)


@pytest.fixture
def resume(cli, monkeypatch):
    """Train a stored run to its end, and return the status and what was printed."""

    def resume(name):
        train = re.sub(r" --(aid|rules) \S+", "", " ".join(RUNS[name]["train"])).split()
        status, out, errors = cli(*train, "--out", "run", "--resume")
        return status, out + errors

    monkeypatch.setattr("ruleengine.neural._runs.training.finish", lambda *arguments: None)
    return resume


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_predicts_and_resumes(unpack, cli, resume, name):
    unpack(name)
    if RUNS[name]["predict"]:
        assert_predicts_as_stored(cli, name)
    if name.endswith("events-encoder"):
        return  # it resumes only with its model at the same absolute path
    before, (status, shown) = CHECKPOINT.read_bytes(), resume(name)
    if name in RETIRED:
        assert status == 1 and "start a new run" in shown and CHECKPOINT.read_bytes() == before
        return
    assert status == 0 and "epoch 1:" not in shown, shown
    history = torch.load(CHECKPOINT)["progress"]["history"]
    expected = RUNS[name]["history"]
    assert len(history) == len(expected) and math.isfinite(history[-1]["loss"])
    if name in TRAINED_OTHERWISE:
        history, expected = history[:1], expected[:1]
    assert history == [pytest.approx(epoch, rel=0.05, abs=1e-3) for epoch in expected]


@pytest.mark.parametrize("name", ["0.2/runs/story-chain", "0.3/runs/story", "0.3/runs/story-path"])
def test_a_stored_run_reads_a_story_without_brackets(unpack, cli, name):
    unpack(name)
    story, *query = RUNS[name]["predict"]
    plain = re.sub(r"[][]", "", story).replace("bread", "Bread")
    status, shown, errors = cli("predict", "run", plain, *query)
    assert status == 0, errors
    assert_same_answers(shown.replace("Bread", "bread"), RUNS[name]["shown"])


def test_a_resumed_task_still_has_the_bundled_rules_that_it_began_with(unpack, cli, resume):
    """What it predicts was possible under the papers' tables, and is not certain."""
    unpack(name := "0.2/runs/own-task")
    assert [resume(name)[0], resume(name)[0]] == [0, 0]
    shown = cli("predict", "run", *RUNS[name]["predict"])[1]
    assert_same_answers(shown, RUNS[name]["shown"])  # the first epoch stays the best


def test_a_resumed_table_still_has_the_bundled_rules_that_it_began_with(unpack, cli, resume):
    unpack(name := "0.2/runs/table-learned")
    assert [resume(name)[0], resume(name)[0]] == [0, 0]
    rows = cli("predict", "run", *RUNS[name]["predict"])[1].splitlines()
    assert_same_answers(rows[1], "gran,kid,pibling,parent,0.3794")


def test_a_run_of_0_1_predicts_and_resumes(cli, tmp_path):
    run = shutil.copytree(STORED / "0.1/run", tmp_path / "run")
    shown = cli("predict", run, 3, 4, "--task", "toy_task:Toy")[1]
    read = "─ digit(0,3)  p=0.4151\n─ digit(1,4)  p=0.2973"
    assert_same_answers(shown, f"answer: 7\nprobability: 0.2662\n{read}")
    status, out, _ = cli("train", "toy_task:Toy", "--out", run, "--resume")
    assert status == 0 and "epoch 2:" not in out
    history = json.loads((run / "metrics.json").read_text())["history"]
    expected = json.loads((STORED / "0.1/expected.json").read_text())["history"]
    assert history == [pytest.approx(epoch, rel=0.02) for epoch in expected]


def rewrite(version, method=None, **options):
    saved = torch.load(CHECKPOINT)
    saved["version"] = version
    saved["settings"]["options"] |= options
    saved["settings"]["method"] = method or saved["settings"]["method"]
    torch.save(saved, CHECKPOINT)


@pytest.mark.parametrize(("method", "went_on"), [("ws-nesyl", 0), ("gsm", 0), ("gsm", 1)])
def test_a_text_run_of_0_1_predicts_and_trains_no_further(unpack, cli, method, went_on):
    expected = TEXT_RUNS[method]
    unpack(f"0.1/{method}")
    if went_on:  # as 0.2 stored it after a further epoch
        rewrite(2, release="0.1")
    shown = cli("predict", "run", expected["story"], "--query", "Bo", "Cy")[1]
    assert_same_answers(shown, expected["shown"])
    before = CHECKPOINT.read_bytes()
    train = f"train kinship --data stories --method {method} --epochs 2 --out run --resume"
    status, _, errors = cli(*train.split())
    assert status == 1 and "start a new run" in errors and CHECKPOINT.read_bytes() == before


def test_a_story_run_that_recorded_the_method_exact_predicts(unpack, cli):
    unpack("0.2/runs/story")
    rewrite(1, "exact")
    assert_predicts_as_stored(cli, "0.2/runs/story")


def test_a_story_run_of_0_2_that_0_3_went_on_with_keeps_its_network(unpack, cli, resume):
    unpack(name := "0.2/runs/story-chain")
    began = {"release": "0.2", "aids": [], "learns_rules": False}
    added = {"version": 3, "limits": {}, "fingerprint": None, "rules": None, "retired": began}
    torch.save({"task": {}} | torch.load(CHECKPOINT) | added, CHECKPOINT)
    assert_predicts_as_stored(cli, name)
    assert "start a new run" in resume(name)[1]


def test_a_run_resumes_with_rules_whose_terms_are_now_quoted(unpack, resume):
    unpack(name := "0.3/runs/table-floors")
    rules = Path("tables/floors.rules")
    rules.write_text(rules.read_text().replace("floor(", "'floor'("))
    assert resume(name)[0] == 0
    rules.write_text(rules.read_text().replace(">=", ">"))
    assert "other rules" in resume(name)[1]
