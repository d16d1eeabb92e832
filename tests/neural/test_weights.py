"""A `state_dict` goes by name, and is one that PyTorch's own tools can follow."""

import copy

import pytest
import torch
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

from ruleengine import Error, loads
from ruleengine.neural import Reasoner

RULES = """t(0.6)::w. t(0.5)::'b.c'; t(0.1)::a. learned l({p, 'q.r', 3}) -> {x, y, z}.
output o/0. o :- w, l(p, x) ; a."""
TURNED = """learned l({3, p, 'q.r'}) -> {z, x, y}. t(_)::a; t(_)::'b.c'. t(_)::w.
output o/0. o :- w, l(p, x) ; a."""


class Model(torch.nn.Module):
    def __init__(self, rules=RULES):
        super().__init__()
        self.reasoner = Reasoner(loads(rules))
        for weights in self.parameters():
            torch.nn.init.normal_(weights)

    def forward(self):
        return self.reasoner().log_prob([True])


def test_classes_and_indices_are_matched_by_name():
    source, target = Model(), Model(TURNED)
    target.load_state_dict(source.state_dict())
    assert target.reasoner.probabilities() == pytest.approx(source.reasoner.probabilities())
    with pytest.raises(Error, match=r"has `learned l` for .*z.*but the rules have it for .*other"):
        Model(RULES.replace("z", "other")).load_state_dict(source.state_dict())


def test_the_tools_of_torch_follow_the_keys():
    source, target = Model(), Model()
    assert list(source.state_dict()) == [name for name, _ in source.named_parameters()]
    torch.testing.assert_close(torch.func.functional_call(target, source.state_dict()), source())
    set_model_state_dict(target, get_model_state_dict(source))
    torch.testing.assert_close(target(), source())


def test_an_average_in_place_reaches_the_weights():
    one, other = Model(), Model()
    mean = copy.deepcopy(one)
    for key, weights in mean.state_dict().items():
        weights.lerp_(other.state_dict()[key], 0.5)
    for first, second, found in zip(*(m.parameters() for m in (one, other, mean)), strict=True):
        torch.testing.assert_close(found, (first + second) / 2)
