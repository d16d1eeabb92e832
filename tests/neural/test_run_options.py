"""Every option of `train` and `predict` has its effect, or is refused."""

import json
import re
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import tiny_data
import torch
from second_device import second_device

MIXED = "table/mixed.rules --data table/mixed.csv"
RELATIVES = "table/relatives.rules --data table/relatives.csv"
KINSHIP = "kinship --data stories --encoder bilstm"
OWN_TASKS = """\
import numpy as np
import torch

from ruleengine.neural import Example, Task

LABELS = [0, 1, 2, 1] * 4


class Net(torch.nn.Linear):
    def forward(self, x):
        return {"d": super().forward(x.float())}


class Direct(torch.nn.Linear):
    def forward(self, xs):
        return super().forward(torch.stack(xs).flatten(1))


class Sums(Task):
    rules, epochs = "sums.rules", 1

    def examples(self, data):
        digits = [[y // 2, y - y // 2] for y in LABELS]
        examples = [Example(self.x(d), sum(d), symbols={"d": d}) for d in digits]
        return examples[:12], examples[12:]

    def x(self, digits):
        return torch.eye(2)[digits] + 0.1 * torch.randn(2, 2)

    def network(self):
        return Net(2, 2)

    def end_to_end_network(self, answers):
        return Direct(4, answers)

    def read(self, arguments):
        return self.x(list(map(int, arguments)))


class FromNumPy(Sums):
    def x(self, digits):
        return np.eye(2)[digits]


class OwnInputs(Sums):
    def inputs(self, network, xs):
        return network(torch.stack(xs))


class Booleans(Sums):
    rules = "booleans.rules"

    def network(self):
        return Net(2, 1)

    def inputs(self, network, xs):
        return {"d": network(torch.stack(xs))["d"][..., 0]}
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tiny_data.write_all(tmp_path_factory.mktemp("data"))
    (folder / "own_tasks.py").write_text(OWN_TASKS)
    replace_in(folder / "table/relatives.rules", '"kinship"', '"kinship/possible"')
    sums = "neural d(0..1) -> 0..1. output s/1. s(A + B) :- d(0, A), d(1, B).\n"
    (folder / "sums.rules").write_text(sums)
    (folder / "booleans.rules").write_text(
        "neural d(0..1). output s/1. s(N) :- N is count(I : d(I))."
    )
    (folder / "or.rules").write_text("neural a. neural b. output q/0. q :- a. q :- b.\n")
    rows = "0.npy,0.npy,yes\n1.npy,2.npy,yes\n" * 4
    (folder / "table/or.csv").write_text("a,b,answer\n" + rows)
    return folder


@pytest.fixture
def run(data, tmp_path, monkeypatch, cli):
    """Run a command line in a copy of the data."""
    monkeypatch.chdir(shutil.copytree(data, tmp_path / "copy"))
    monkeypatch.syspath_prepend(".")
    return lambda line: cli(*line.split())


def history(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())["history"]


def replace_in(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("or.rules --data table/or.csv --encoder no-such-folder", "encoder"),
        (f"{MIXED} --encoder x --network own_tasks:Net", "encoder"),
        (f"{MIXED} --encoder bilstm", "encoder"),
        (f"{RELATIVES} --network own_tasks:Net", "network"),
        (f"{MIXED} --functions own_tasks", "functions"),
        (f"{MIXED} --draws 9", "draws"),
        (f"{MIXED} --draws 9 --inference fuzzy", "draws"),
        (f"{MIXED} --method end-to-end --inference fuzzy", "inference"),
        (f"{MIXED} --tune", "tune"),
        (f"{MIXED} --literal", "literal"),
        ("own_tasks:Sums --encoder x", "encoder"),
        ("own_tasks:Sums --facts a=b", "facts"),
        ("addition --draws 9", "draws"),
        ("addition --network own_tasks:Net", "network"),
        (f"{KINSHIP} --inference fuzzy", "inference"),
    ],
)
def test_train_refuses_an_option_that_would_do_nothing(run, arguments, option):
    status, _, errors = run(f"train {arguments} --out run")
    assert status == 1 and f"--{option} " in errors and not Path("run").exists()


@pytest.mark.parametrize(
    ("train", "predict", "options"),
    [
        (MIXED, "table/mixed.csv", "query=a task=a:b network=a:b facts=a=b functions=own_tasks"),
        ("own_tasks:Sums", "0 1 --task own_tasks:Sums", "network=a:b facts=a=b functions=a out=a"),
        ("addition --data mnist.npz", "a.png b.png", "task=own_tasks:Sums query=a"),
    ],
)
def test_predict_refuses_an_option_that_would_do_nothing(run, train, predict, options):
    assert run(f"train {train} --epochs 1 --out run")[0] == 0
    for option in options.split():
        status, _, errors = run(f"predict run {predict} --{option}")
        assert status == 1 and f"--{option.partition('=')[0]} " in errors


@pytest.mark.parametrize("task", ["or.rules --data table/or.csv", "own_tasks:Sums"])
def test_train_shows_the_warnings_of_check(run, task):
    for name in ("or.rules", "sums.rules"):
        Path(name).write_text(Path(name).read_text() + "state(ny). west :- state(CA).\n")
    status, _, errors = run(f"train {task} --epochs 1 --out run")
    assert status == 0 and errors.count("warning[singleton") == 1 and "`CA`" in errors


def test_the_limits_hold_and_are_kept(run):
    status, _, errors = run(f"train {MIXED} --epochs 1 --out run --max-rules 2")
    assert status == 1 and "too-large" in errors and "--max-rules" in errors
    assert run(f"train {RELATIVES} --epochs 1 --out run --max-atoms 300")[0] == 0
    assert "too-large" in run("predict run table/relatives.csv --max-rules 2")[2]
    assert torch.load("run/checkpoint.pt")["limits"] == {"atoms": 300}


@pytest.mark.parametrize(
    ("inference", "name"),
    [("exact", "probability"), ("proofs", "score"), ("fuzzy", "score"), ("best", "lower_bound")],
)
def test_predict_calls_only_a_probability_so(run, inference, name):
    train = f"train --inference {inference} --epochs 1"
    shown = run(f"{train} or.rules --data table/or.csv --out rows")[1]
    assert f"\n{name}: " in shown and ("probability" in shown) == (name == "probability")
    assert run("predict rows table/or.csv")[1].startswith(f"a,b,answer,predicted,{name}\n")
    run(f"{train} own_tasks:Sums --out own")
    assert f"\n{name}: " in run("predict own 0 1 --task own_tasks:Sums")[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: replace_in("table/mixed.csv", "keep,2", "keep,1"), "other examples or labels"),
        (lambda: replace_in("table/mixed.csv", ",yes,", ",sure,"), "other examples or labels"),
        (lambda: shutil.copy("table/0.png", "table/1.png"), "other files"),
        (lambda: shutil.copy("table/0.npy", "table/1.npy"), "other files"),
        (lambda: replace_in("table/bonus.csv", "high,2", "high,3"), "other facts for `bonus`"),
        (lambda: replace_in("table/mixed.rules", "(high,", "(low,"), "other rules"),
    ],
)
def test_a_run_does_not_resume_on_other_data(run, change, words):
    train = f"train {MIXED} --epochs 1 --out run"
    run(train)
    change()
    status, _, errors = run(f"{train} --resume")
    assert status == 1 and words in errors


def test_a_run_resumes_on_the_same_table_saved_another_way(run):
    train = f"train {MIXED} --epochs 1 --out run"
    run(train)
    replace_in("table/mixed.csv", ",", ";")
    replace_in("table/mixed.csv", "seen_0", "My samples\n\nSeen 0")
    assert run(f"{train} --resume")[0] == 0


def test_other_tasks_resume_only_on_the_same_data_and_rules(run, monkeypatch):
    for train in ("train own_tasks:Sums --out own", "train formula --data hwf --epochs 1 --out f"):
        assert run(train)[0] == run(f"{train} --resume")[0] == 0
    shutil.copy("table/0.png", "hwf/Handwritten_Math_Symbols/0.png")
    assert "other examples" in run(f"{train} --resume")[2]
    monkeypatch.setattr("own_tasks.LABELS", [0, 1, 2, 2] * 4)
    assert "other examples" in run("train own_tasks:Sums --out own --resume")[2]
    replace_in("sums.rules", "A + B", "A * B")
    assert "other rules" in run("train own_tasks:Sums --out own --resume")[2]


@contextmanager
def disk_with_room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        # Python would keep bytecode that the limit has cut short, and fail on it ever after.
        with mock.patch("sys.dont_write_bytecode", True):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_gets_one_line_and_loses_nothing(run):
    train = f"train {MIXED} --epochs 1 --out"
    run(f"{train} run")
    Path("answers.csv").write_text("kept")
    for room, line, name in [
        (100_000, f"{train} new", "new/checkpoint.pt"),
        (100, f"{train} run --resume", "run/metrics.json"),
        (100, "predict run table/mixed.csv --out answers.csv", "answers.csv"),
        (10_000, "init starter", "starter/table.csv"),
    ]:
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        with disk_with_room_for(room):
            status, _, errors = run(line)
        assert status == 1 and errors.endswith(f"error: cannot write {name}: File too large\n")
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("train", "predict"),
    [
        *(
            (f"{MIXED} {options}", "table/mixed.csv")
            for options in (
                "--method exact",
                "--method ws-nesyl",
                "--method gsm",
                "--method ngs",
                "--method deepproblog",
                "--method end-to-end",
                "--inference sample",
                "--inference fuzzy",
            )
        ),
        (RELATIVES, "table/relatives.csv"),
        ("addition --data mnist.npz", "table/0.png table/1.png"),
        ("addition --data mnist.npz --digits 2", "table/0.png table/1.png"),
        ("formula --data hwf --method ngs", "table/0.png"),
        ("formula --data hwf --method end-to-end", ""),
        ("multihop-formula --data hwf --method ws-nesyl --plr 0.5", "table/0.png " * 3),
        (KINSHIP, "[Bo] met [Cy] and [Al]. --query Bo Al"),
        (f"{KINSHIP} --method gsm", "[Bo] met [Cy] and [Al]. --query Bo Al"),
        *(
            (f"own_tasks:{task} --method {method}", f"0 1 --task own_tasks:{task}")
            for task, method in [
                ("Sums", "exact"),
                ("Sums", "ws-nesyl"),
                ("Sums", "ngs"),
                ("Sums", "pretrained"),
                ("Sums", "end-to-end"),
                ("FromNumPy", "exact"),
                ("OwnInputs", "exact"),
                ("Booleans", "pretrained"),
            ]
        ),
    ],
)
def test_a_run_on_a_device_without_float64_is_the_run_on_the_cpu(run, monkeypatch, train, predict):
    monkeypatch.setattr("torch.nn.modules.rnn._VF", SimpleNamespace(**ON_THE_HOST))
    monkeypatch.setattr("ruleengine.neural._recipes.addition.task._WARM_UP_EXAMPLES", 5)
    monkeypatch.setattr("ruleengine.neural._recipes.multihop_formula.task._TEST_HOPS", [2])
    monkeypatch.setattr("ruleengine.neural._recipes.multihop_formula.task._TRAINING_HOPS", [2])
    train = f"train {train} --epochs 1 --out"
    assert run(f"{train} host")[0] == 0
    with second_device(float64=False) as fake:
        status, _, errors = run(f"{train} run --device sim")
        assert status == 0 and fake.operations["_fused_adamw_"], errors
        assert run(f"{train} run --device sim --resume")[0] == 0
        if "end-to-end" not in train:
            torch.manual_seed(0)
            status, shown, errors = run(f"predict run {predict} --device sim")
            torch.manual_seed(0)
            assert status == 0 and numbers_apart(shown) == numbers_apart(
                run(f"predict run {predict}")[1]
            )
    assert history() == [pytest.approx(epoch, rel=0.02) for epoch in history("host")]


def lstm_on_the_host(x, state, weights, *options):
    """The fake device has no kernel for an LSTM."""
    assert {each.device.type for each in (*state, *weights)} == {x.device.type}
    results = torch.lstm(x.cpu(), [s.cpu() for s in state], [w.cpu() for w in weights], *options)
    return [each.to(x.device) for each in results]


def cell_on_the_host(x, state, *weights):
    assert {each.device.type for each in (*state, *weights)} == {x.device.type}
    results = torch.lstm_cell(x.cpu(), [s.cpu() for s in state], *(w.cpu() for w in weights))
    return [each.to(x.device) for each in results]


ON_THE_HOST = {"lstm": lstm_on_the_host, "lstm_cell": cell_on_the_host}


def numbers_apart(text):
    return re.sub(r"\d\.\d+(e-\d+)?", "", text)


def test_a_device_with_float64_trains_too(run):
    with second_device():
        assert run("train own_tasks:FromNumPy --device sim --out run")[0] == 0
        assert run(f"train {MIXED} --epochs 1 --device sim --out table/run")[0] == 0
