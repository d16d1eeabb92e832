"""WS-NeSyL and GSM under autoregressive decoders, and the papers' decoders for any rules."""

import math
from collections import Counter
from itertools import product

import pytest
import torch

from ruleengine import Error, loads
from ruleengine.neural import GSM, BackSearch, Decoder, Exact, Keyed, Reasoner, WSNeSyL
from ruleengine.neural.networks import PerceptionDecoder, ReasoningDecoder

# Each world has one proof, and the last rule leaves d(1) free.
UNEVEN = """neural d(0..1) -> 0..2. neural b. output y/0.
low :- d(1, 0) ; d(1, 1).
y :- d(0, 0), low, b.
y :- d(0, 2), \\+ b."""
TURNS = """neural turn(int) -> 0..1. given first -> 0..2. reasoned facing(int) -> 0..2.
output last/1.
facing(0, (F + T) mod 3) :- first(F), turn(0, T).
facing(I + 1, (F + T) mod 3) :- facing(I, F), turn(I + 1, T).
last(F) :- size(turn, N), facing(N - 1, F)."""
ROADS = """neural road(any, any). facts home/1. given toll -> number.
reasoned reach(any). output reach/1.
reach(B) :- home(A), road(A, B), toll(T), T < 5.
reach(B) :- reach(A), road(A, B)."""
GRID = """neural cell(int, {a, b}). neural mode -> {all, some}. reasoned row(int). reasoned full.
output full/0.
row(I) :- mode(all), cell(I, a), cell(I, b).
row(I) :- mode(some), cell(I, _).
full :- size(cell, N), N is count(I : row(I))."""
NEVER_STOPS = BackSearch(steps=30, draws=3, shortcut=False)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Tables(Decoder):
    """d(1) has its own logits for each class of d(0)."""

    writes = ("d",)

    def __init__(self, size):
        self.size, self.table = size, torch.randn(4, 3, dtype=torch.double, requires_grad=True)

    def write(self, greedy, generator=None):
        pick = torch.argmax if greedy else lambda logits, _: logits.exp().multinomial(1)[:, 0]
        first = pick(self.table[3].expand(self.size, 3), 1)
        return {"d": torch.stack([first, pick(self.table[first], 1)], 1)}

    def logits(self, worlds):
        first = worlds["d"][..., 0].clamp(min=0)
        return {"d": self.table[torch.stack([torch.full_like(first, 3), first], -1)]}


@pytest.mark.parametrize("loss", [GSM(), WSNeSyL(search=NEVER_STOPS)])
def test_the_loss_tends_to_its_mean_over_the_decoders_posterior(loss):
    size, b = 8000, torch.tensor(-0.4, dtype=torch.double, requires_grad=True)
    decoder = Tables(size)
    logs, weights, losses = decoder.table.log_softmax(1), [], []
    for first, second, is_true in [(0, 0, 1), (0, 1, 1), (2, 0, 0), (2, 1, 0), (2, 2, 0)]:
        used = logs[3, first] + torch.nn.functional.logsigmoid(b if is_true else -b)
        weights.append((used + logs[first, second]).exp().detach())
        losses.append(-used - logs[first, second] * is_true)
    expected = torch.stack(weights) @ torch.stack(losses) / sum(weights)
    # These logits of `d` guide the proposals, and must leave the limit as it is.
    guide = torch.tensor([1.0, 0.0, -1.0], dtype=torch.double).expand(size, 2, 3)
    found = loss(Reasoner(loads(UNEVEN))(d=guide, b=b.expand(size)), [True] * size, decoder=decoder)
    results = [(x, *torch.autograd.grad(x, [decoder.table, b])) for x in (found, expected)]
    torch.testing.assert_close(*results, atol=0.025, rtol=0)


def test_gsm_on_plain_logits_tends_to_the_exact_gradient():
    logits = torch.randn(2, 3, dtype=torch.double, requires_grad=True)
    kb = loads("neural d(0..1) -> 0..2. output s/1. 0.3::up. s(A + B) :- d(0, A), d(1, B), up.")
    answers = Reasoner(kb)(d=logits.expand(6000, 2, 3))
    losses = (loss(answers, [2] * 6000) for loss in (GSM(), Exact()))
    gradients = [torch.autograd.grad(each, logits, retain_graph=True) for each in losses]
    torch.testing.assert_close(*gradients, atol=0.025, rtol=0)


def test_the_first_draw_fixes_the_length_only_if_asked():
    kb = loads("""neural t(0..2) -> {one, two, stop}. output sum/1.
        upto(0, 0).
        upto(I + 1, S + 1) :- upto(I, S), t(I, one).
        upto(I + 1, S + 2) :- upto(I, S), t(I, two).
        sum(S) :- upto(I, S), t(I, stop).""")
    # The sum 2 is `two stop` or `one one stop`. The third start has no answer, and so no length.
    starts = torch.tensor([[0, 2, 2], [1, 1, 2], [0, 0, 0], [2, 2, 2]]).repeat_interleave(100, 0)
    answers = Reasoner(kb)(t=torch.zeros(400, 3, 3))

    def lengths(loss):
        losses, found = loss.terms(answers, [2] * 400, start={"t": starts})
        return [set(own.tolist()) for own in (found * losses / math.log(3)).round().view(4, 100)]

    assert lengths(GSM(any_length=False)) == [{2}, {3}, {2, 3}, {0}]
    assert lengths(GSM()) == [{2, 3}] * 4


@pytest.mark.parametrize("loss", [GSM(), WSNeSyL()])
def test_an_observed_class_counts_though_the_proof_does_not_use_it(loss):
    d, b = torch.randn(1, 2, 3), torch.zeros(1)
    answers = Reasoner(loads(UNEVEN))(d=d, b=b, observed={"d": [[2, 1]]})
    torch.testing.assert_close(loss(answers, [True]), Exact()(answers, [True]))


def turns():
    rest = {"first": torch.tensor([0, 2, 1]), "lengths": {"turn": [2, 1, 3]}}
    return TURNS, {"turn": torch.randn(3, 3, 4), **rest}, [1, 0, 1]


def roads():
    keys = [[("x", "y"), ("w", "x"), ("y", "x")], [("b", "a")], [("q", "p"), ("r", "q")]]
    rest = {"home": [["w"], ["b"], ["r"]], "toll": torch.tensor([1.0, 2.0, 3.0])}
    return ROADS, {"road": Keyed(keys, torch.randn(3, 3, 4)), **rest}, ["y", "a", "p"]


def grid():
    inputs = {"cell": torch.randn(3, 2, 2, 4), "mode": torch.randn(3, 4)}
    return GRID, inputs | {"lengths": {"cell": [1, 2, 2]}}, [True, False, True]


PROGRAMS = pytest.mark.parametrize("program", [turns, roads, grid])


class Model(torch.nn.Module):
    def __init__(self, rules, inference="exact"):
        super().__init__()
        kb = loads(rules)
        self.reasoner = Reasoner(kb, inference=inference)
        self.perception, self.reasoning = PerceptionDecoder(kb, 4), ReasoningDecoder(kb, 5)
        for weights in self.parameters():
            torch.nn.init.normal_(weights, std=0.15)
        self.register_buffer("memory", torch.randn(3, 6, 5))

    def forward(self, features):
        return self.reasoning(self.reasoner, self.perception(features), self.memory)


def every_world(kb, like, sample):
    """Return all of one sample's worlds, with the other samples as in `like`."""
    places = [(name, tuple(at)) for name in like for at in (like[name][sample] >= 0).nonzero()]
    widths = [range(len(kb.classes(name))) for name, _ in places]
    choices = torch.tensor(list(product(*widths)))
    worlds = {name: own.expand(len(choices), *own.shape).clone() for name, own in like.items()}
    for (name, at), classes in zip(places, choices.T, strict=True):
        worlds[name][(slice(None), sample, *at)] = classes
    return worlds


@PROGRAMS
def test_the_decoders_are_a_distribution_that_they_draw_from(program):
    rules, features, _ = program()
    model = Model(rules)
    decoder = model(features)
    worlds = every_world(loads(rules), model.reasoner(**decoder).given().mode(), sample=0)
    chances = decoder.log_prob(worlds)[:, 0].exp().detach()
    assert chances.sum().item() == pytest.approx(1, abs=1e-4) and chances.std() > 0
    draws = [decoder.write(greedy=False) for _ in range(300)]
    for name, classes in worlds.items():
        own = classes[:, 0].reshape(len(chances), -1).float()
        drawn = torch.stack([each[name][0].flatten() for each in draws]).float().mean(0)
        torch.testing.assert_close(
            drawn[own[0] >= 0], (chances @ own)[own[0] >= 0], atol=0.16, rtol=0
        )
    # Fed its own best classes, it finds them the best again.
    best = decoder.write(greedy=True)
    for name, classes in model.reasoner(**decoder).given().mode().items():
        assert torch.equal(best[name].where(classes >= 0, -100), classes)


@PROGRAMS
def test_the_rules_size_the_conclusions(program):
    rules, features, y = program()
    model = Model(rules)
    decoder = model(features)
    answers, alone = model.reasoner(**decoder), model.reasoner(**model.perception(features))
    assert answers.values == alone.values
    assert answers.given(y).feasible.all()
    assert torch.equal(answers.log_probs.isfinite(), alone.log_probs.isfinite())
    if program is turns:
        assert decoder["lengths"]["facing"] == [[2], [1], [3]]
    if program is roads:
        assert list(map(set, decoder["reach"].keys)) == [
            {("x",), ("y",)},
            {("a",)},
            {("q",), ("p",)},
        ]


def test_a_sample_is_decoded_alike_in_any_batch():
    rules, features, _ = turns()
    model = Model(rules)
    features["turn"][0, 2] = math.nan
    together = model(features)
    model.memory = model.memory[:1]
    alone = model({"turn": features["turn"][:1, :2], "first": features["first"][:1]})
    for name in ("turn", "facing"):
        torch.testing.assert_close(alone[name][0], together[name][0, :2])


def test_plr_and_its_gradient_under_the_decoders():
    rules, features, _ = turns()
    model, features = Model(rules).double(), features | {"turn": features["turn"].double()}
    # Only `turn` = 1, 1 leads the first sample from 0 to 2.
    decoder, y = model(features), [2, 0, 1]
    found = WSNeSyL(plr=0.8, reduction="none")(model.reasoner(**decoder), y, decoder=decoder)[0]
    z = {"turn": [1, 1, -100], "facing": [1, 2, -100]}
    logits = decoder.logits({name: torch.tensor(own).expand(1, 3, 3) for name, own in z.items()})
    turn, facing = (logits[name][0, 0].softmax(-1) for name in z)
    # A body is every way to derive its head. In the second, `facing` counts as the network has it.
    bodies = turn[0, 1], sum(facing[0, f] * turn[1, t] for f, t in [(1, 1)])
    penalty = (bodies[0] - facing[0, 1]) ** 2 + (bodies[1] - facing[1, 2]) ** 2
    expected = 0.2 * -(turn[0, 1] * turn[1, 1] * facing[0, 1] * facing[1, 2]).log() + 0.8 * penalty
    results = [
        (x, *torch.autograd.grad(x, [*model.parameters()], retain_graph=True))
        for x in (found, expected)
    ]
    torch.testing.assert_close(*results)


class Recording(Decoder):
    """Gives the logits that it was made with, and keeps the world that it is trained on."""

    def __init__(self, logits):
        self.fixed, self.writes = logits, list(logits)

    def write(self, greedy, generator=None):
        return {}

    def logits(self, worlds):
        self.world = {name: classes[0] for name, classes in worlds.items()}
        draws = len(worlds[self.writes[0]])
        return {name: own.expand(draws, *own.shape) for name, own in self.fixed.items()}


@PROGRAMS
@pytest.mark.parametrize("loss", [GSM(), WSNeSyL(plr=0.5)])
def test_a_decoder_of_fixed_logits_is_as_none_and_its_world_derives_the_label(program, loss):
    rules, features, y = program()
    model = Model(rules)
    inputs = dict(model(features))
    known = model.reasoner(**inputs).given(y).sample(1)
    name, *_, concluded = known
    answers = model.reasoner(**inputs, observed={name: known[name][0]})
    decoder = Recording({n: getattr(inputs[n], "logits", inputs[n]) for n in (name, concluded)})
    plain, decoded = (
        loss(answers, y, start={}, generator=torch.Generator().manual_seed(0), decoder=own)
        for own in (None, decoder)
    )
    torch.testing.assert_close(plain, decoded)
    assert torch.equal(decoder.world[name], known[name][0])
    assert answers.given(y).log_prob(**decoder.world).isfinite().all()


@pytest.mark.parametrize("inference", ["fuzzy", "sample", "top-k"])
def test_the_decoders_need_no_circuit(inference):
    rules, features, y = turns()
    model = Model(rules, inference)
    decoder = model(features)
    losses, found = WSNeSyL(plr=0.5).terms(model.reasoner(**decoder), y, decoder=decoder)
    assert found.all() and losses.isfinite().all()


def test_a_scorer_is_asked_once():
    calls = Counter()

    def road(samples, keys):
        calls["road"] += 1
        return torch.zeros(len(keys))

    kb = loads("""neural road(any). facts way/1. reasoned open(any). output open/1.
        open(W) :- way(W), road(W).""")
    reasoner = Reasoner(kb)
    decoder = ReasoningDecoder(kb)(reasoner, {"road": road, "way": [["a", "b"], []]})
    assert decoder["open"].keys == [[("a",), ("b",)], []]
    assert reasoner(**decoder).given(["b", "b"]).feasible.tolist() == [True, False]
    assert calls["road"] == 1


def test_mistakes_name_their_cause():
    rules, features, y = turns()
    model, wrong = Model(rules), Recording({"turn": torch.zeros(3, 3, 5)})
    answers = model.reasoner(**model(features))
    for call, cause in [
        (lambda: GSM()(answers, y, decoder=model), "as a Decoder, got Model; pass what the"),
        (lambda: model.perception({"turns": features["turn"]}), "no features for `turn`.*`turns`"),
        (lambda: GSM()(answers, y, decoder=Tables(3)), "`writes` to list some of the inputs"),
        (lambda: GSM()(answers, y, decoder=wrong), r"`turn`: expected logits \[1, 3, 3, 2\]"),
        (lambda: model(features | {"turn": torch.zeros(3, 4)}), r"features of shape \[batch, n, 4"),
        (lambda: model(features | {"lengths": {"turn": [4, 1, 1]}}), "`lengths` of `turn`"),
        (lambda: model.reasoning(model.reasoner, model.perception(features)), "expected `memory`"),
        (lambda: ReasoningDecoder(loads(UNEVEN)), "no `reasoned` input"),
    ]:
        with pytest.raises(Error, match=cause):
            call()
