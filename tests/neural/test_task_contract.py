"""`check_task`, on the built-in tasks, on a table for each kind of feed, and on broken tasks."""

import io
import itertools
from collections import Counter
from functools import partial

import numpy as np
import pytest
import tiny_data
import torch
from PIL import Image
from toy_task import Toy, Uneven

import ruleengine
from ruleengine.neural import Example, Learner, Method, check_task
from ruleengine.neural._recipes.addition.task import addition
from ruleengine.neural._recipes.formula.task import formula
from ruleengine.neural._recipes.kinship.task import kinship
from ruleengine.neural._samples.feeds import FEEDS
from ruleengine.neural._samples.options import TableOptions
from ruleengine.neural._samples.task import TableTask
from ruleengine.neural._training.options import Options
from ruleengine.neural._training.trainer import Trainer


@pytest.mark.parametrize(
    ("make", "data"),
    [
        (Toy, None),
        (Uneven, None),
        (partial(addition, 2), "mnist.npz"),
        (formula, "hwf"),
        (partial(kinship, "ws-nesyl"), "stories"),
    ],
)
def test_a_sound_task_passes(tmp_path, make, data):
    check_task(make, data and tiny_data.write_all(tmp_path) / data)


class Drifting(Toy):
    calls = itertools.count()

    def examples(self, data):
        train, test = super().examples(data)
        return train[next(self.calls) :], test


class Dropping(Toy):
    def batch_examples(self, shuffled, size):
        return super().batch_examples(shuffled, size)[1:]


class Detached(Toy):
    def inputs(self, network, xs):
        return {"digit": super().inputs(network, xs)["digit"].detach()}


class Mislabelled(Toy):
    def examples(self, data):
        return [[Example(each.x, 99) for each in part] for part in super().examples(data)]


class Unpadded(Uneven):
    def inputs(self, network, xs):
        return {"symbol": super().inputs(network, xs)["symbol"]}


class Forgetful(Toy):
    def prepare_network(self, network, splits):
        network.scale = 9

    def inputs(self, network, xs):
        return {"digit": getattr(network, "scale", 1) * super().inputs(network, xs)["digit"]}


class Hoarding(Toy):
    stored = {"lock": io.StringIO}  # noqa: RUF012


class Sizeless(Toy):
    def warm_up_passes(self, train):
        return [train[:2]]


class Rateless(Toy):
    def learning_rates(self, learner):
        return [learner.network]


class Estranged(Toy):
    def learning_rates(self, learner):
        return {self.network(): 0.1}


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (Drifting, "the same examples"),
        (Dropping, "keep every example"),
        (Detached, "reach some parameter"),
        (Mislabelled, "a finite loss"),
        (Unpadded, "change with its batch"),
        (Forgetful, "in its `state_dict`"),
        (Hoarding, "plain data"),
        (Sizeless, "examples, batch size"),
        (Rateless, "from modules to rates"),
        (Estranged, "modules of the learner"),
    ],
)
def test_a_broken_task_is_told_what_it_breaks(task, words):
    with pytest.raises(ruleengine.Error, match=words):
        check_task(task)


@pytest.mark.parametrize("own_size", [16, 64])
def test_warming_up_lasts_just_for_its_passes_however_batches_are_cut(own_size):
    seen = Counter()

    class Watching(Learner):
        def forward(self, examples):
            seen[self.warming_up] += len(examples)
            return super().forward(examples)

    class Recut(Toy):
        epochs = 1

        def warm_up_passes(self, train):
            return [(train[:100], 32)]

        def batch_examples(self, shuffled, size):
            return super().batch_examples(shuffled, own_size)

        def make_learner(self, method, plr):
            return Watching(self, method, plr)

    trainer = Trainer(Recut(), Options(), None)
    list(trainer.epochs())
    assert seen == {True: 100, False: len(trainer.train)}


class Told(Toy):
    method, epochs = "ngs", 1

    def network(self):
        print(f"told {self.method}, {Method.named(self.method).repairs}")
        return super().network()


def told(method="gsm"):
    print(f"given {method}")
    return Told()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("Told", "told ngs, True"),
        ("Told --method exact", "told exact, False"),
        ("told", "given gsm\ntold gsm"),
        ("told --method exact", "given exact\ntold exact"),
    ],
)
def test_a_users_task_is_told_its_method(cli, write, monkeypatch, arguments, words):
    monkeypatch.setattr("ruleengine.neural._runs.training.finish", lambda *_: None)
    for name, thing in {"Told": Told, "told": told}.items():
        monkeypatch.setattr(f"toy_task.{name}", thing, raising=False)
    assert words in cli("train", *f"toy_task:{arguments}".split(), "--out", "run")[1]
    assert words in cli("predict", "run", 3, 4, "--task", f"toy_task:{arguments.split()[0]}")[1]


# For each kind of feed: its input `x`, a condition on it, two cells, and one that is bad.
CASES = {
    "text": ("neural x.", "x", ["a fine day", "a dull day"], ""),
    "picture": ("neural x.", "x", ["0.png", "1.png"], "gone.png"),
    "features": ("neural x.", "x", ["0.npy", "1.npy"], "0.png"),
    "columns": ("neural x.", "x", ["1.5", "7"], "many"),
    "story": ("neural x(any).", "x(_)", ["[Al] ran.", "[Bo] met [Cy]."], "He ran."),
    "given class": ("given x -> {a, b}.", "x(a)", ["a", "B"], "c"),
    "given number": ("given x -> number.", "x(N), N > 2", ["1.5", "7"], "many"),
    "facts": ("facts x/2.", "x(_, 1)", ["a, 1", "a, 2; b, 3"], "a"),
}


@pytest.mark.parametrize("kind", FEEDS)
def test_each_feed_keeps_the_contract(write, kind):
    declaration, condition, cells, bad = CASES[kind]
    kb = ruleengine.loads(f"{declaration} t(0.4)::c. output y/0. y :- c. y :- {condition}.")
    for number in range(2):
        np.save(f"{number}.npy", np.eye(2)[number])
        Image.new("L", (8, 8), 200 * number).save(f"{number}.png")
    make = partial(TableTask, kb, {"x": cells * 10, "answer": [True] * 20}, TableOptions())
    check_task(make)
    trained = make()
    trained.split_examples(None)
    torch.save(trained.reader.state(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    reader = TableTask(kb, None, TableOptions(), state).reader
    [feed] = reader.feeds.values()
    assert feed.kind == kind and feed.state() == trained.feeds["x"].state()
    # A row reads the same alone, beside a bad one, and in training.
    sheet = reader.sheet({"x": [cells[0], bad, cells[1]], "id": [1, 2, 3]}, is_labelled=False)
    read = feed.read(sheet)
    assert list(sheet.problems) == [3] and list(read) == [2, 4]
    assert read[4] == feed.read(reader.sheet({"x": cells[1:]}, is_labelled=False))[2]
    assert read[4] == trained.feeds["x"].read(trained.sheet)[3]
    assert feed.identity(read[2]) != feed.identity(read[4]) and feed.show(read[2])
