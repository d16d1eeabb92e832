"""A set as a label means exactly these answers."""

import pytest
import torch
from enumeration import gradients, log_total, logits, problem

from ruleengine import Error, Limits, loads
from ruleengine.neural import NGS, Exact, Reasoner, WSNeSyL

TAGS = "neural on(0..2). output tag/1. tag(I) :- on(I)."
SETS = [{0, 2}, set(), frozenset({1})]
IS_ON = torch.tensor([[1, 0, 1], [0, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("seed", range(6))
def test_sets_among_other_labels_agree_with_enumeration(seed, backend):
    (kb, worlds), inputs = problem(seed), logits(seed, 6)
    y = [set(), {0}, {1, 2}, {0, 1, 2}, 1, None]
    found = Reasoner(kb, backend=backend)(**inputs).log_prob(y)

    def fits(label, answers):
        return answers == label if isinstance(label, set) else label in {*answers, None}

    joint = [log_total(worlds, inputs, lambda a, y=y[n]: fits(y, a))[n] for n in range(6)]
    wanted = (torch.stack(joint) - log_total(worlds, inputs, lambda _: True)).nan_to_num(
        -torch.inf, neginf=-torch.inf
    )
    torch.testing.assert_close(found, wanted)
    if wanted.isfinite().any():
        torch.testing.assert_close(gradients(found, inputs), gradients(wanted, inputs))


@pytest.mark.parametrize("inference", ["exact", "auto", "fuzzy", "sample"])
def test_every_loss_is_the_cross_entropy_of_independent_tags(inference):
    torch.manual_seed(0)
    on = torch.randn(3, 3) / 2
    answers = Reasoner(loads(TAGS), inference=inference, draws=50_000)(on=on)
    each = torch.nn.functional.binary_cross_entropy_with_logits(on, IS_ON.float(), reduction="none")
    torch.testing.assert_close(-answers.log_prob(SETS), each.sum(1), atol=0.06, rtol=0)
    for loss in (Exact(), WSNeSyL(), NGS()):
        torch.testing.assert_close(loss(answers, SETS), each.sum(1).mean(), atol=0.06, rtol=0)
    assert answers.given(SETS).mode()["on"].tolist() == IS_ON.tolist()


def test_a_set_has_a_proof_and_may_be_underivable():
    answers = Reasoner(loads(TAGS))(on=torch.zeros(3, 3))
    proof = answers.given(SETS).explain(0)
    assert proof.atom == "exactly([0,2])"
    assert [child.atom for child in proof.children] == ["tag(0)", "\\+ tag(1)", "tag(2)"]
    assert answers.log_prob([{0, 7}, {1.0}, {0}]).exp().tolist() == pytest.approx([0, 1 / 8, 1 / 8])
    with pytest.raises(Error, match="of the same kind"):
        answers.log_prob([{"red"}, set(), set()])
    with pytest.raises(Error, match="a set as a label does not work with"):
        Reasoner(loads(TAGS), inference="proofs")(on=torch.zeros(3, 3)).log_prob(SETS)


def test_sets_work_without_a_ground_program_and_without_inputs():
    rules = (
        "neural d(0..3) -> 0..9. output n/1. n([A, B, C, D]) :- d(0, A), d(1, B), d(2, C), d(3, D)."
    )
    reasoner = Reasoner(loads(rules), inference="sample", draws=8, limits=Limits(atoms=500))
    answers = reasoner(d=50 * torch.eye(10)[None, :4].repeat(2, 1, 1))
    assert answers.log_prob([{(0, 1, 2, 3)}, set()]).exp().tolist() == [1, 0]
    coins = Reasoner(loads("0.2::up(a). 0.5::up(b). output up/1."))()
    assert coins.log_prob([{"a"}, set()]).exp().tolist() == pytest.approx([0.1, 0.4])


def test_an_output_without_arguments_refuses_other_labels():
    answers = Reasoner(loads("neural on. output on/0."))(on=torch.zeros(2))
    for y in (torch.tensor([0.9, 0.1]), [2, -1]):
        with pytest.raises(Error, match="True, False, 1, 0 or None"):
            Exact()(answers, y)
    assert answers.log_prob(torch.tensor([1, -100])).exp().tolist() == [0.5, 1]
    assert answers.log_prob([{True}, set()]).exp().tolist() == [0.5, 0]
