"""The CLEVR example, without its picture model."""

import importlib
import random
from pathlib import Path

import pytest
import torch
from torch.nn.functional import one_hot, pad

from ruleengine.neural import Reasoner


@pytest.fixture
def clevr(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    return importlib.import_module("clevr")


@pytest.fixture
def data(clevr, shared):
    scenes = clevr.clevr_data.read_scenes(shared / "data/clevr")
    return scenes, clevr.clevr_data.read_questions(shared / "data/clevr", scenes)


def true_logits(clevr, scene):
    objects, logits = scene["objects"], {}
    for name, classes in clevr.ATTRIBUTES.items():
        true = torch.tensor([classes.index(each[name]) for each in objects])
        logits[f"{name}_of"] = 30.0 * one_hot(true, len(classes))
    lies = torch.full((4, len(objects), len(objects)), -30.0)
    for place, direction in enumerate(clevr.DIRECTIONS):
        for one, others in enumerate(scene["relationships"][direction]):
            lies[place, others, one] = 30.0
    return logits | {"lies": lies}


def test_the_rules_answer_every_kind_of_question_about_a_true_scene(clevr, data):
    scenes, questions = data
    reasoner, asked = Reasoner(clevr.KB, inference="fuzzy"), questions[::59]
    assert {each.kind for each in asked} == {each.kind for each in questions}
    for each in asked:
        inputs = {name: x[None] for name, x in true_logits(clevr, scenes[each.scene]).items()}
        assert reasoner(**inputs, question=[[(each.term,)]]).predict() == [each.answer]


def test_answers_alone_teach_the_shapes(clevr, data):
    """An object's looks are its true attributes here, in columns that the network must find."""
    (scenes, questions), _, _ = data, torch.manual_seed(0), random.seed(0)
    true = [list(true_logits(clevr, scene).values())[:4] for scene in scenes]
    looks = clevr.clevr_data.padded([torch.cat(each, 1) / 10 for each in true])
    looks, counts = pad(looks, [0, 3 * clevr.CELLS**2]), [len(s["objects"]) for s in scenes]
    model = clevr.Model(looks, clevr.clevr_data.centres(scenes) / 100, counts)
    clevr.train(model, [each for each in questions if each.scene % 5], [5] * 6)
    found = clevr.figures(model, [each for each in questions if each.scene % 5 == 0][::30], scenes)
    assert min(found["shape"], found["material"], found["size"]) > 0.9
