"""What a trainer can learn of the rules, and ask of a reasoner, through public names alone."""

import copy

import pytest
import torch

import ruleengine
from ruleengine import DeclaredOutput, Error, Limits, RulesError
from ruleengine.neural import Reasoner, ShortcutCheck

SUM = """neural d(0..1) -> 0..2. given extra -> 0..1. output total/1.
total(S) :- d(0, A), d(1, B), extra(E), S is A + B + E.
never d(0, 2), extra(1)."""
LEARNT = "learned on(0..2). t(0.3)::rain. output wet/0. wet :- rain, on(1)."


def test_the_declarations_are_public():
    kb = ruleengine.loads(
        """neural link(any, int) -> {near, far}. neural lit(0..1, int).
        given age -> number. facts knows(who: name, since). function f/1.
        output ok/0. ok :- link(_, _, near), lit(0, _), age(A), knows(_, A)."""
    )
    link, lit, age, knows = kb.inputs.values()
    assert (link.indices, link.axes, link.classes) == (("any", "int"), (None,), ("near", "far"))
    assert link.is_keyed and not lit.is_keyed
    assert (lit.axes, lit.classes, lit.width) == (((0, 1), None), None, 2)
    assert (age.kind, age.is_number, age.place) == ("given", True, "<string>:2")
    assert (knows.kind, knows.column_types) == ("facts", ("name", None))
    assert kb.output == DeclaredOutput("ok", 0, (False, True))
    assert (kb.name, kb.functions, kb.has_evidence) == ("<string>", ("f",), False)
    assert ruleengine.loads(SUM).output.answers is None and ruleengine.loads(SUM).has_evidence


def test_a_copy_has_its_own_weights_and_another_inference_shares_them():
    reasoner = Reasoner(ruleengine.loads(LEARNT))
    twin, fuzzy = copy.deepcopy(reasoner), reasoner.with_inference("fuzzy")
    first = reasoner.probabilities()
    optimiser = torch.optim.SGD(fuzzy.parameters(), 1.0)
    (-fuzzy().log_prob([True]).sum()).backward()
    optimiser.step()
    assert twin.probabilities() == first and reasoner.probabilities()["rain"] > 0.4
    assert twin().log_prob([True]).exp().item() == pytest.approx(0.3 * first["on(1)"])
    assert (reasoner.quantity, fuzzy.quantity) == ("probability", "score")
    reasoner.reset_parameters()
    assert fuzzy.probabilities()["rain"] == pytest.approx(0.3)


def test_an_impossible_label_is_found_and_explained():
    reasoner = Reasoner(ruleengine.loads(SUM))
    inputs = {"d": torch.zeros(3, 2, 3), "extra": [0, 1, 0]}
    assert reasoner(**inputs).may_derive([4, 5, 5]) == [True, False, False]
    possible, forbidden, too_large = reasoner.why_not([4, 5, 5], **inputs)
    assert not possible and "never d(0, 2)" in forbidden and "<string>:2" in too_large
    [reason, *_] = reasoner.why_not([4, 1, 1], **inputs, observed={"d": [[0, 0]] * 3})
    assert "<string>:2" in reason
    scorer = Reasoner(ruleengine.loads(SUM.partition("never")[0]), inference="fuzzy")
    assert scorer(**inputs).may_derive([0, 9, None]) == [True, False, True]


def test_a_sampler_tells_that_it_has_no_ground_program():
    kb = ruleengine.load("arithmetic/addition")
    Reasoner(kb, inference="sample")(digit=torch.zeros(1, 2, 10)).require_grounded()
    answers = Reasoner(kb, inference="sample", limits=Limits(rules=80))(digit=torch.zeros(1, 2, 10))
    with pytest.raises(RulesError, match="too-large"):
        answers.require_grounded()


def test_the_check_of_logits_can_be_left_out(recwarn):
    Reasoner(ruleengine.load("arithmetic/addition"), check_logits=False)(
        digit=torch.full((1, 2, 10), 0.1)
    )
    assert not recwarn


def test_a_reading_that_could_be_swapped_is_found():
    rules = "neural b(0..1). output same/0. same :- b(0), b(1). same :- \\+ b(0), \\+ b(1)."
    check = ShortcutCheck(Reasoner(ruleengine.loads(rules)))
    with pytest.raises(Error, match="call `add` first"):
        check.assess()
    for _ in range(2):
        check.add(
            [True, False, False, True], b=torch.tensor([[-9.0, -9], [-9, 9], [9, -9], [9, 9]])
        )
    found = check.assess()
    assert (found.rows, found.fitting, len(found.others)) == (8, 8, 1)
    assert check.mean_logits["b"].shape == (8, 2)
