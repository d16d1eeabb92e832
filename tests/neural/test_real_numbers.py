"""Real numbers from a network, against closed forms and quadrature."""

import itertools
import math

import pytest
import torch
from torch import distributions as d

import ruleengine
from ruleengine import Error
from ruleengine.neural import Adapter, Keyed, Reasoner

SPEEDING = """
neural speed -> number.
given limit -> number.
output fast/0.
fast :- speed(V), limit(L), V > L.
"""
SIZES = """
neural size(int) -> number.
given limit -> number.
output large/1.
large(N) :- N = count(I : size(I, S), limit(L), S > L).
"""


def reasoner(text, **options):
    return Reasoner(ruleengine.loads(text), **options)


def tensor(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def chance(answers, label=True):
    return answers.log_prob([label] * len(answers.log_evidence)).exp()


def assert_same(found, expected, leaves):
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(x.sum(), leaves, retain_graph=True) for x in (found, expected))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_threshold_gives_the_tail_even_far_away(backend):
    mean, spread = tensor([50.0, 50, 50, 50, 50]), tensor([2.0, 2, 2, 2, 2])
    limits, sides = torch.tensor([49.0, 70, 30, 130, -30]), torch.tensor([1, 1, -1, 1, -1])
    answers = reasoner(SPEEDING, backend=backend)(speed=d.Normal(mean, spread), limit=limits)
    expected = torch.special.log_ndtr(sides * (mean - limits) / spread)
    assert_same(answers.log_prob(sides > 0), expected, [mean, spread])


def test_an_interval_far_away_keeps_its_gradient_in_single_precision():
    rules = reasoner("neural v -> number. output within/0. within :- v(V), V > 10, V < 11.")
    mean = torch.tensor([0.0, 21.0], requires_grad=True)
    logs = rules(v=d.Normal(mean, 1.0)).log_prob([True, True])
    logs.sum().backward()
    expected = math.log((math.erfc(10 / 2**0.5) - math.erfc(11 / 2**0.5)) / 2)
    assert logs.dtype == torch.float32
    assert logs.tolist() == pytest.approx([expected] * 2)
    assert mean.grad.tolist() == pytest.approx([10.098, -10.098], abs=1e-2)


def test_thresholds_in_any_order_share_a_circuit_and_are_not_independent():
    rules = reasoner("""
        neural v -> number. given a -> number. given b -> number. given w -> number.
        output passed/1.
        test(1) :- v(V), a(A), V > A.
        test(2) :- v(V), b(B), U is (V - 1) / 2, B >= U.
        test(3) :- v(V), w(W), a(A), W * V + 1 >= A.
        test(4) :- v(V), \\+ V < 0.5.
        test(5) :- v(V), V > -1.
        passed(N) :- N = sum(I : test(I)).
    """)
    rows = torch.tensor(list(itertools.product([-2, 0.5, 1], [-1.5, 0, 1], [-2, 0, 1])))
    a, b, w = rows.T.double()
    mean, spread = tensor([0.3] * len(rows)), tensor([1.2] * len(rows))
    answers = rules(v=d.Normal(mean, spread), a=a, b=b, w=w)
    step = 1 / 512  # every threshold is a multiple of it
    v = torch.arange(-10 + step / 2, 10, step, dtype=torch.float64)[:, None]
    tests = [v > a, b >= (v - 1) / 2, w * v + 1 >= a, v >= 0.5, v > -1]
    total = sum(number * test for number, test in enumerate(tests, 1))
    masses = d.Normal(mean, spread).log_prob(v).exp() * step
    expected = torch.stack([(masses * (total == n)).sum(0) for n in answers.values], 1)
    found, weights = answers.log_probs.exp(), torch.tensor(answers.values)
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=0)
    slopes = (torch.autograd.grad((x * weights).sum(), [mean, spread]) for x in (found, expected))
    torch.testing.assert_close(*slopes, atol=1e-5, rtol=0)
    assert len(rules._preparer.inferences) == 1


FAMILIES = {
    "laplace": lambda a, b: d.Laplace(a, b),
    "cauchy": lambda a, b: d.Cauchy(a, b),
    "exponential": lambda a, b: d.Exponential(a * b),
    "gamma": lambda a, b: d.Gamma(a + 1, b),
    "gumbel": lambda a, b: d.Gumbel(a, b),
    "half normal": lambda a, b: d.HalfNormal(a * b),
    "log normal": lambda a, b: d.LogNormal(a, b),
    "weibull": lambda a, b: d.Weibull(a, b + 1),
    "mirrored": lambda a, b: d.TransformedDistribution(
        d.LogNormal(a, b), [d.AffineTransform(2.5, -1.0)], validate_args=False
    ),
    "mixture": lambda a, b: d.MixtureSameFamily(
        d.Categorical(logits=torch.stack([a, b], -1)), d.Normal(torch.stack([a, -b], -1), 1.0)
    ),
}
BETWEEN = """
neural v -> number. given low -> number. given high -> number. output within/0.
within :- v(V), low(A), high(B), A < V, V =< B.
"""


@pytest.fixture(scope="module")
def between():
    return reasoner(BETWEEN)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_agrees_with_its_density(between, family):
    a, b = tensor([1.0]), tensor([0.8])
    v = torch.arange(0.5 + 1 / 8192, 2, 1 / 4096, dtype=torch.float64)[:, None]
    expected = (FAMILIES[family](a, b).log_prob(v).logsumexp(0)) - math.log(4096)
    found = between(v=FAMILIES[family](a, b), low=[0.5], high=[2]).log_prob([True])
    assert_same(found, expected, [a, b])


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_finite_far_out_and_outside_its_support(between, family):
    a, b = tensor([1.0] * 3), tensor([0.8] * 3)
    side = -1 if family == "mirrored" else 1
    ends = (side * torch.tensor([[-3.0, 40, -9], [1, 50, 1e9]])).sort(0).values
    logs = between(v=FAMILIES[family](a, b), low=ends[0], high=ends[1]).log_prob([True] * 3)
    gradients = torch.stack(torch.autograd.grad(logs.sum(), [a, b]))
    assert logs.isfinite().all()
    assert gradients.isfinite().all()
    assert gradients[:, 1].any()


def test_a_uniform_number(between):
    top = tensor([4.0, 4.0])
    found = chance(between(v=d.Uniform(0 * top, top), low=[-1, 3], high=[1, 9]))
    assert_same(found, torch.stack([1 / top[0], 1 - 3 / top[1]]), [top])


def test_indices_and_lengths():
    mean, limits = tensor([[1.0, 2, 3], [0, 1, 9], [5, 5, 5]]), torch.tensor([2.5, 0.5, 1])
    sizes = d.Normal(mean, 1.0)
    answers = reasoner(SIZES)(size=sizes, limit=limits, lengths={"size": [3, 2, 0]})
    is_own = torch.arange(3) < torch.tensor([[3], [2], [0]])
    expected = ((1 - sizes.cdf(limits[:, None])) * is_own).sum(1)
    assert_same(answers.log_probs.exp() @ torch.tensor(answers.values).double(), expected, [mean])
    assert answers.given().mode() == {}
    assert answers.thresholds["size"][1].tolist() == [[0.5], [0.5], [math.inf]]


@pytest.mark.parametrize("form", ["padded", "listed", "scorer", "keyed scorer"])
def test_keys_with_thresholds_from_facts(form):
    rules = reasoner("""
        neural load(any) -> number. facts bears/2. output fails/0.
        fails :- bears(Beam, Most), load(Beam, W), W > Most.
    """)
    mean, keys = tensor([[1.0, 2], [3, 0]]), [["z", "a"], ["q"]]

    def scorer(samples, asked):
        places = [keys[sample].index(key) for sample, (key,) in zip(samples, asked, strict=True)]
        return d.Normal(mean[samples, places], 1.0)

    loads = {
        "padded": Keyed(keys, d.Normal(mean, 1.0)),
        "listed": Keyed(keys, [d.Normal(mean[0], 1.0), d.Normal(mean[1, :1], 1.0)]),
        "scorer": scorer,
        "keyed scorer": Keyed(keys, scorer),
    }
    answers = rules(load=loads[form], bears=[[("z", 2), ("a", 1.5), ("a", 4)], [("q", 2)]])
    below = torch.special.ndtr(torch.tensor([[2, 1.5], [2, 0]]) - mean)
    assert_same(chance(answers, False), torch.stack([below[0].prod(), below[1, 0]]), [mean])
    assert "1.5 < load(a) < 4  p=0.6687" in str(answers.given([True, True]).explain(0))


def test_classes_choices_and_evidence_beside_a_number():
    rules = reasoner("""
        neural speed -> number. neural zone -> {town, road}. output fined/0.
        limit(town, 50). limit(road, 80). 0.5::seen.
        fined :- seen, zone(Z), limit(Z, L), speed(V), V > L.
        never speed(V), V < 40.
    """)
    mean, zone = tensor([60.0]), tensor([[0.3, -0.2]])
    above = 1 - d.Normal(mean, 20.0).cdf(torch.tensor([40, 50, 80]))
    expected = 0.5 * zone.softmax(1) @ above[1:] / above[0]
    assert_same(chance(rules(speed=d.Normal(mean, 20.0), zone=zone)), expected, [mean, zone])


def test_a_proof_shows_the_interval_and_decode_takes_the_median():
    rules = reasoner(SPEEDING)
    inputs = {"speed": d.Normal(torch.tensor([64.76, 40]), 10.0), "limit": [50, 60]}
    lines = str(rules(**inputs).given([True, True]).explain(0)).splitlines()
    assert [line[3:] for line in lines[1:]] == ["limit(50)  p=1", "speed > 50  p=0.93"]
    assert rules.decode(**inputs) == [[True], [False]]


@pytest.mark.parametrize("given", [False, True])
def test_a_number_equals_nothing_else(given):
    tests = ["V =:= X", "V = X", "V == X", "V =\\= X", "V \\= X", "V \\== X", "V - V + X >= 1"]
    rules = [f"holds({n}) :- v(V), x(X), {test}." for n, test in enumerate(tests)]
    start = f"neural v -> number. output holds(0..6). {'given x -> number' if given else 'x(1)'}."
    answers = reasoner(" ".join([start, *rules]))(
        v=d.Normal(torch.ones(1), 1.0), **({"x": [1]} if given else {})
    )
    assert answers.log_probs.exp()[0].tolist() == pytest.approx([0, 0, 0, 1, 1, 1, 1])


def test_a_missing_threshold():
    speed, limits = d.Normal(torch.zeros(2), 1.0), [0, math.nan]
    with pytest.raises(Error, match="`limit` is NaN in some sample"):
        reasoner(SPEEDING)(speed=speed, limit=limits)
    optional = SPEEDING.replace("limit -> number", "limit -> number?")
    for text in (optional, optional.replace("V > L", "V < L")):
        assert chance(reasoner(text)(speed=speed, limit=limits)).tolist() == pytest.approx([0.5, 0])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("size(0, A), size(1, B), A + B > 1", r"`size\(0\) \+ size\(1\) > 1` is not linear"),
        ("T = sum(S, I : size(I, S)), T > 1", "the rules do more than compare it"),
    ],
)
@pytest.mark.filterwarnings("ignore:no small circuit")
def test_anything_else_is_estimated(body, cause):
    text = f"neural size(int) -> number. output heavy/0. heavy :- {body}."
    mean = tensor([[0.2, 0.3]])
    with pytest.raises(Error, match=f'{cause}.*"sample" or "auto"'):
        reasoner(text)(size=d.Normal(mean, 1.0))
    expected = torch.special.ndtr((mean.sum(1) - 1) / 2**0.5)
    [slope] = torch.autograd.grad(expected, mean)
    for inference in ("sample", "auto"):
        torch.manual_seed(0)
        answers = reasoner(text, inference=inference)(size=d.Normal(mean, 1.0))
        assert not answers.is_exact.any()
        assert (chance(answers) - expected).abs() < 3 * answers.standard_error([True]) < 0.07
        [found] = torch.autograd.grad(chance(answers), mean)
        torch.testing.assert_close(found, slope, atol=0.07, rtol=0)


@pytest.mark.parametrize(
    ("speed", "message"),
    [
        (torch.zeros(1), r"expected a distribution, .* of batch shape \[batch\], got Tensor"),
        (d.Normal(torch.zeros(1, 1), 1.0), r"of batch shape \[batch\], got \[1, 1\]"),
        (d.Poisson(torch.ones(1)), "with a `cdf`, got Poisson"),
        (d.Dirichlet(torch.ones(1, 2)), "over single numbers"),
        (d.Normal(torch.tensor([math.nan]), 1.0, validate_args=False), "`speed` gives NaN"),
    ],
)
def test_mistaken_arguments(speed, message):
    with pytest.raises(Error, match=message):
        reasoner(SPEEDING)(speed=speed, limit=[1])


@pytest.mark.parametrize("family", [d.Normal, d.LogNormal, d.Laplace, d.Weibull, d.Gumbel])
@pytest.mark.parametrize("index", ["int", "any"])
def test_an_adapter_with_a_head_for_a_number(family, index):
    kb = ruleengine.loads(
        f"neural life({index}) -> number. neural loaded({index}). output fails/0."
        "fails :- loaded(P), life(P, T), T < 2."
    )

    def heads(rows):
        return {"life": family(rows[:, :1], torch.tensor(1.5)), "loaded": rows[:, 1]}

    x = tensor([[[1, 0.5], [2.5, -1]], [[3, 2], [0.5, 0]]])
    argument = x if index == "int" else Keyed([["pump", "fan"], ["belt"]], x)
    inputs = Adapter(kb, ["life", "loaded"], heads)(argument)
    each = family(x[..., 0], torch.tensor(1.5)).cdf(torch.tensor(2.0)) * x[..., 1].sigmoid()
    each = each * torch.tensor([[1, 1], [1, index == "int"]])
    assert_same(chance(Reasoner(kb)(**inputs)), 1 - (1 - each).prod(1), [x])


def test_an_adapter_takes_any_distribution_that_has_the_right_shape():
    def mixed(x):
        return d.MixtureSameFamily(d.Categorical(logits=x), d.Normal(x, 1.0))

    inputs = Adapter(ruleengine.loads(SPEEDING), "speed", mixed)(torch.zeros(1, 2))
    assert chance(reasoner(SPEEDING)(**inputs, limit=[0])).item() == pytest.approx(0.5)
    with pytest.raises(Error, match="batch shape of a MixtureSameFamily"):
        Adapter(ruleengine.loads(SIZES), "size", mixed)(torch.zeros(1, 3, 2))


def test_a_number_has_no_logits_and_is_never_missing():
    with pytest.raises(Error, match="expected a distribution from the module"):
        Adapter(ruleengine.loads(SPEEDING), "speed", torch.nn.Linear(2, 2))(torch.zeros(1, 2))
    with pytest.raises(Error, match="always gives its number"):
        ruleengine.loads("neural speed -> number?.")


def test_check_takes_it_as_an_unknown_number(write, cli):
    rules = "neural v -> number. output odd/0. odd :- v(V), V > 3."
    status, printed, _ = cli("check", write(rules + " assert \\+ odd."))
    assert status and "failed-assert" in printed
    printed = cli("check", write(rules + " odd :- v(V), V < 2, V > 2."))[1]
    assert "never-fires" in printed


def test_scores_are_refused():
    with pytest.raises(Error, match="as independent"):
        reasoner(SPEEDING, inference="fuzzy")(speed=d.Normal(torch.zeros(1), 1.0), limit=[1])


def test_saved_circuits_serve_new_thresholds(tmp_path, between):
    speed = d.Normal(torch.zeros(1), 1.0)
    between(v=speed, low=[0], high=[1])
    between.save(tmp_path / "between.circuits")
    restored = Reasoner.load(tmp_path / "between.circuits")
    assert chance(restored(v=speed, low=[-1], high=[1])).item() == pytest.approx(0.682689)
    assert len(restored._preparer.inferences) == 1


def test_several_outputs_share_a_number():
    rules = reasoner("""
        neural v -> number. given limit -> number. output high/0. output low/0.
        high :- v(V), limit(L), V > L.
        low :- v(V), V * 2 < 2.
    """)
    answers = rules(v=d.Normal(torch.zeros(2), 1.0), limit=[-1, 2])
    both = answers.log_prob({"high": [True, True], "low": [True, True]})
    assert both.exp().tolist() == pytest.approx([0.682689, 0])
    assert chance(answers["low"]).tolist() == pytest.approx([0.841345] * 2)
    assert "-1 < v < 1  p=0.6827" in str(answers["low"].given([True, True]).explain(0))
