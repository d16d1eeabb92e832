"""Runs that a release stored must predict the same in every later one, and go on training."""

import json
import lzma
import re
import shutil
from pathlib import Path

import pytest
import tiny_data
import torch

import ruleengine
from ruleengine.neural import Posterior

STORED = Path(__file__).parent / "stored"
RUNS = json.loads((STORED / "0.2/runs/expected.json").read_text())
TEXT_RUNS = json.loads((STORED / "0.1/text_runs.json").read_text())
CHECKPOINT = Path("run/checkpoint.pt")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tiny_data.write_all(tmp_path_factory.mktemp("data"))


@pytest.fixture
def unpack(data, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(data, tmp_path / "copy"))
    monkeypatch.syspath_prepend(".")
    CHECKPOINT.parent.mkdir()
    return lambda name: CHECKPOINT.write_bytes(lzma.decompress((STORED / name).read_bytes()))


def assert_same_answers(shown, expected):
    """Compare the words and, nearly, the numbers. A proof's rules may move to other lines."""
    if expected.startswith("answer:"):
        shown, expected = ("\n".join(text.splitlines()[:2]) for text in (shown, expected))
    shown, expected = (re.split(r"(\d+\.\d+(?:e-\d+)?)", text) for text in (shown, expected))
    assert shown[::2] == expected[::2]
    numbers = list(map(float, expected[1::2]))
    assert list(map(float, shown[1::2])) == pytest.approx(numbers, rel=2e-3)


def skip_proofs(monkeypatch):
    """With weights that have learnt nothing, the solver takes long to choose a story's proof."""
    proof = ruleengine.loads("a.").explain("a")
    monkeypatch.setattr(Posterior, "explain", lambda *arguments, **options: proof)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_of_0_2_predicts_and_resumes(unpack, cli, monkeypatch, name):
    def stop_before_the_report(*arguments):
        raise KeyboardInterrupt

    expected = RUNS[name]
    unpack(f"0.2/runs/{name}.pt.xz")
    if name.startswith("story"):
        skip_proofs(monkeypatch)
    if expected["predict"]:
        _, out, errors = cli("predict", "run", *expected["predict"])
        assert_same_answers(out or errors, expected["shown"])
    monkeypatch.setattr("ruleengine.neural._commands.train.finish", stop_before_the_report)
    train = re.sub(r" --(aid|rules) \S+", "", " ".join(expected["train"])).split()
    status, out, errors = cli(*train, "--out", "run", "--resume")
    assert status == 130 and "epoch 1:" not in out, errors
    history = torch.load(CHECKPOINT)["progress"]["history"]
    assert history == [pytest.approx(epoch, rel=0.05, abs=1e-3) for epoch in expected["history"]]


@pytest.mark.parametrize("name", ["own-task", "table-learned"])
def test_a_resumed_run_still_has_the_bundled_rules_that_it_began_with(unpack, cli, name):
    """What they predict was possible under the papers' tables, and is not certain."""
    unpack(f"0.2/runs/{name}.pt.xz")
    for _ in range(2):
        assert cli(*RUNS[name]["train"], "--out", "run", "--resume")[0] == 0
    shown = cli("predict", "run", *RUNS[name]["predict"])[1]
    assert "answer: True" in shown or "gran,kid,pibling,parent,0." in shown


def test_a_run_of_0_1_predicts_and_resumes(cli, tmp_path):
    run = shutil.copytree(STORED / "0.1/run", tmp_path / "run")
    assert "answer: " in cli("predict", run, 3, 4, "--task", "toy_task:Toy")[1]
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
    unpack(f"0.1/{method}.pt.xz")
    if went_on:  # as 0.2 stored it after a further epoch
        rewrite(2, release="0.1")
    shown = cli("predict", "run", expected["story"], "--query", "Bo", "Cy")[1]
    assert_same_answers(shown, expected["shown"])
    assert re.findall(r"hop\(\d,.*", shown) == re.findall(r"hop\(\d,.*", expected["shown"])
    before = CHECKPOINT.read_bytes()
    train = f"train kinship --data stories --method {method} --epochs 2 --out run --resume"
    status, _, errors = cli(*train.split())
    assert status == 1 and "start a new run" in errors and CHECKPOINT.read_bytes() == before


def test_a_story_run_that_recorded_the_method_exact_predicts(unpack, cli, monkeypatch):
    unpack("0.2/runs/story.pt.xz")
    rewrite(1, "exact")
    skip_proofs(monkeypatch)
    _, out, errors = cli("predict", "run", *RUNS["story"]["predict"])
    assert_same_answers(out or errors, RUNS["story"]["shown"])
