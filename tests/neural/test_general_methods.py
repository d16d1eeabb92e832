"""`--method`, `--plr` and `--literal` for a user's own table or task."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from second_device import second_device

from ruleengine.neural import Learner
from ruleengine.neural._runs import results
from ruleengine.neural._training import checkpoint

TURNS = """neural turn(int) -> 0..2. reasoned facing(int) -> 0..3. output last(0..3).
facing(0, T) :- turn(0, T).
facing(I + 1, (F + T) mod 4) :- facing(I, F), turn(I + 1, T).
last(F) :- size(turn, N), facing(N - 1, F)."""
TASK = """import torch
from ruleengine.neural import Example, Task
from ruleengine.neural.networks import PerceptionDecoder

class Turns(Task):
    rules, epochs, learning_rate = "turns.rules", 3, 0.02

    def examples(self, data):
        turns = [torch.randint(3, (1 + n % 3,)) for n in range(200)]
        examples = [Example(torch.eye(3)[own], int(own.sum()) % 4, len(own)) for own in turns]
        return examples[:170], examples[170:]

    def network(self):
        return PerceptionDecoder(self.knowledge_base(), 3)

    def inputs(self, network, xs):
        padded = torch.nn.utils.rnn.pad_sequence(list(xs), batch_first=True)
        return network({"turn": padded, "lengths": {"turn": list(map(len, xs))}})

    def read(self, arguments):
        return torch.eye(3)[list(map(int, arguments))]
"""
OWN = ("train", "turns_task:Turns", "--method", "ws-nesyl")
TABLE = ("train", "turns.rules", "--data", "turns.csv", "--out", "run")


@pytest.fixture(autouse=True)
def files(write, monkeypatch):
    dice, lines = random.Random(0), ["turn_0,turn_1,turn_2,answer"]
    for _ in range(200):
        turns = dice.choices(range(3), k=dice.randint(1, 3))
        cells = [f"{turn}.npy" for turn in turns] + [""] * (3 - len(turns))
        lines.append(",".join([*cells, str(sum(turns) % 4)]))
    write("\n".join(lines), "turns.csv")
    write(TURNS, "turns.rules")
    write(TASK, "turns_task.py")
    for turn in range(3):
        np.save(f"{turn}.npy", np.eye(3)[turn])
    monkeypatch.setattr(results, "write_report", lambda *arguments: [])  # it takes the longest
    monkeypatch.delitem(sys.modules, "turns_task", raising=False)


def saved(folder="run"):
    return torch.load(Path(folder, "checkpoint.pt"))


def has_decoder():
    return any(key.startswith("_reasoning.") for key in saved()["weights"])


def accuracy():
    return json.loads(Path("run/metrics.json").read_text())["test_accuracy"]


@pytest.mark.parametrize("options", ["ws-nesyl --plr 0.5", "gsm", "exact --plr 0.2"])
def test_every_method_learns_from_a_table_and_predicts(cli, options):
    status, _, errors = cli(*TABLE, "--epochs", 3, "--method", *options.split())
    assert status == 0, errors
    assert accuracy() == 1 and has_decoder() == ("--plr" in options)
    assert cli("predict", "run", "turns.csv")[0] == 0


def test_the_reasoning_decoder_cannot_excuse_a_wrong_reading(cli, write):
    """Where `stuck` is scored, a network may read every cell alike and just not conclude it."""
    rules = "neural turn(int). reasoned stuck. output stuck/0. stuck :- turn(_)."
    write(rules, "turns.rules")
    rows = [f"{a}.npy,{b}.npy,{2 in (a, b)}" for a in range(3) for b in range(3)] * 20
    rows = [f"{row},{'test' if n < 9 else 'train'}" for n, row in enumerate(rows)]
    write("\n".join(["turn_0,turn_1,answer,split", *rows]), "turns.csv")
    status, _, errors = cli(*TABLE, "--epochs", 12, "--method", "ws-nesyl", "--plr", 0.5)
    assert status == 0 and accuracy() == 1, errors


def test_a_task_may_give_a_decoder(cli, monkeypatch):
    decoders, losses = [], Learner.losses

    def spy(self, loss, answers, ys, **options):
        decoders.append(options["decoder"].writes)
        return losses(self, loss, answers, ys, **options)

    monkeypatch.setattr(Learner, "losses", spy)
    assert cli(*OWN, "--out", "run", "--plr", 0.2)[0] == 0
    assert accuracy() == 1 and set(decoders) == {("turn", "facing")}
    assert "answer: 3" in cli("predict", "run", 1, 2, "--task", "turns_task:Turns")[1]


def test_only_the_literal_method_has_no_warm_up(cli):
    train = *OWN, "--epochs", 1
    assert cli(*train, "--out", "warm")[0] == cli(*train, "--literal", "--out", "cold")[0] == 0
    # An epoch has 6 batches, and each of two passes over the samples of one turn has 2.
    assert [saved(each)["progress"]["steps"] for each in ("warm", "cold")] == [10, 6]


@pytest.mark.parametrize("had_decoder", [True, False])
def test_a_run_resumes_with_the_networks_that_it_had(cli, monkeypatch, had_decoder):
    train = *OWN, "--literal", "--epochs", 2, "--out"
    save = checkpoint.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as earlier:
        if not had_decoder:
            earlier.setattr(Learner, "before_training", lambda *arguments: None)
        assert cli(*train, "whole")[0] == 0
        earlier.setattr(checkpoint, "save", save_and_stop)
        assert cli(*train, "run")[0] == 130
    assert cli(*train, "run", "--resume")[0] == 0 and has_decoder() == had_decoder
    torch.testing.assert_close(saved()["weights"], saved("whole")["weights"])


@pytest.mark.parametrize(
    ("rules", "options", "cause"),
    [
        (TURNS.replace("reasoned facing(int) -> 0..3.", ""), "--plr 0.5", "no `reasoned` input"),
        (TURNS, "--plr 1", "expected --plr from 0"),
        (TURNS, "--method gsm --plr 0.5", "--plr applies to --method exact and ws-nesyl"),
        (TURNS, "--method ngs --literal", "--literal applies to"),
        (TURNS, "--method gsm --inference sample --max-rules 30", "needs the whole ground program"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_before_training(cli, write, rules, options, cause):
    write(rules, "turns.rules")
    status, out, errors = cli(*TABLE, *options.split())
    assert status and cause in errors and "epoch" not in out
    assert not Path("run/checkpoint.pt").exists()


@pytest.mark.parametrize("options", ["ws-nesyl --plr 0.5", "gsm --literal"])
def test_the_decoders_train_on_a_second_device(cli, request, options):
    train = [
        "train",
        "turns_task:Turns",
        "--out",
        "run",
        "--epochs",
        1,
        "--method",
        *options.split(),
    ]
    if real := request.config.getoption("--device"):
        status, _, errors = cli(*train, "--device", real)
    else:
        with second_device(float64=False):
            status, _, errors = cli(*train, "--device", "sim")
    assert status == 0, errors
    assert has_decoder()
