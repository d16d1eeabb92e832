"""Keyed inputs and scorers, against enumeration."""

import itertools
import random
import re

import enumeration
import pytest
import torch
from programs import RandomProgram
from second_device import second_device

import ruleengine
from ruleengine import Error, RulesError, loads
from ruleengine._inference.table import INFERENCES
from ruleengine.neural import NGS, Adapter, BackSearch, Exact, Keyed, Reasoner, WSNeSyL

WALK = """neural edge(any, any). neural colour(any) -> {red, green, blue}. facts start/1.
output found/1.
reach(X) :- start(X).
reach(Y) :- reach(X), edge(X, Y).
found(X) :- reach(X), colour(X, red)."""
ASKS = """neural means(any, any) -> {same, other, opposite}. facts word/1. facts wanted/1.
output hit/1.
hit(W) :- word(W), wanted(V), means(W, V, same).
unused(W) :- word(W), means(W, nothing, same)."""
BACKENDS = pytest.mark.parametrize("backend", ["numba", "torch"])


def scenes(seed, size=5):
    """Small graphs, whose keys come in any order, and whose names are of several kinds."""
    dice = random.Random(seed)
    edges, nodes, starts = [], [], []
    for sample in range(size):
        own = dice.sample(["ann", "Bo b", "cy", "red", 7, ("p", "q")], 3)
        edges.append(dice.sample(list(itertools.permutations(own, 2)), sample % 4))
        nodes.append([(node,) for node in dice.sample(own, 2 + sample % 2)])
        starts.append([(own[0],)])
    torch.manual_seed(seed)
    logits = [torch.randn(size, 4).double(), torch.randn(size, 3, 3).double()]
    return edges, nodes, starts, *(each.requires_grad_() for each in logits)


def worlds(edges, nodes, start, edge_logits, colour_logits):
    """Yield each world's classes, log weight and answers."""
    on_off = torch.nn.functional.logsigmoid(torch.stack([-edge_logits, edge_logits], -1))
    colours = colour_logits.log_softmax(-1)
    for present in itertools.product(range(2), repeat=len(edges)):
        reached = {start[0][0]}
        for _ in edges:
            reached |= {b for (a, b), on in zip(edges, present, strict=True) if on and a in reached}
        for picked in itertools.product(range(3), repeat=len(nodes)):
            weight = sum(on_off[n, k] for n, k in enumerate(present))
            weight = weight + sum(colours[n, k] for n, k in enumerate(picked))
            red = {node for (node,), k in zip(nodes, picked, strict=True) if k == 0}
            yield (present, picked), weight, red & reached


def log_total(scene, sample, is_wanted):
    own = [w for z, w, found in worlds(*(x[sample] for x in scene)) if is_wanted(z, found)]
    return torch.stack(own).logsumexp(0) if own else torch.tensor(-torch.inf).double()


def call(reasoner, scene, **more):
    edges, nodes, starts, edge_logits, colour_logits = scene
    edge, colour = Keyed(edges, edge_logits), Keyed(nodes, colour_logits)
    return reasoner(edge=edge, colour=colour, start=starts, **more)


def assert_same(found, wanted, logits):
    torch.testing.assert_close(found, wanted)
    gradients = [
        torch.autograd.grad(
            x[x.isfinite()].sum(), logits, retain_graph=True, materialize_grads=True
        )
        for x in (found, wanted)
    ]
    torch.testing.assert_close(*gradients)


def labels(scene):
    """For each sample, an answer that it can have if it has any."""
    found = [set().union(*(a for _, _, a in worlds(*own))) for own in zip(*scene, strict=True)]
    return [max(own, key=str, default=None) for own in found]


@BACKENDS
@pytest.mark.parametrize("seed", range(3))
def test_values_and_gradients_are_those_of_enumeration(backend, seed):
    scene = scenes(seed)
    answers = call(Reasoner(loads(WALK), backend=backend), scene)
    wanted = [
        [log_total(scene, n, lambda _, found, a=answer: a in found) for answer in answers.values]
        for n in range(5)
    ]
    wanted = torch.stack(list(map(torch.stack, wanted)))
    assert_same(answers.log_probs, wanted, scene[3:])
    best = [answers.values[row.argmax()] if row.max() > -torch.inf else None for row in wanted]
    assert answers.predict() == best
    torch.testing.assert_close(answers.log_prob([answers.values[0]] * 5), wanted[:, 0])


@BACKENDS
def test_the_posterior_is_in_the_order_of_each_samples_keys(backend):
    scene = scenes(1)
    y = labels(scene)
    posterior = call(Reasoner(loads(WALK), backend=backend), scene).given(y)
    assert posterior.keys == {"edge": scene[0], "colour": scene[1]}
    marginals, mode, (top, _) = posterior.marginals, posterior.mode(), posterior.top(1)
    draws = posterior.sample(4)
    for n in range(5):
        own = worlds(*(x[n] for x in scene))
        fitting = {z: weight for z, weight, found in own if y[n] in {*found, None}}
        chances = torch.stack(list(fitting.values())).softmax(0)
        edges, nodes = len(scene[0][n]), len(scene[1][n])
        colours = torch.nn.functional.one_hot(torch.tensor([z[1] for z in fitting]), 3).double()
        wanted = torch.einsum("w,wnc->nc", chances, colours)
        torch.testing.assert_close(marginals["colour"][n, :nodes], wanted)
        assert not marginals["edge"][n, edges:].any()

        def world(classes, at, edges=edges, nodes=nodes):
            return tuple(classes["edge"][at][:edges].tolist()), tuple(
                classes["colour"][at][:nodes].tolist()
            )

        assert world(mode, n) == world(top, (0, n)) == max(fitting, key=fitting.get)
        assert all(world(draws, (draw, n)) in fitting for draw in range(4))


@BACKENDS
def test_observed_classes_come_padded_by_sample_or_by_key(backend):
    scene, reasoner = scenes(2), Reasoner(loads(WALK), backend=backend)
    wanted = torch.stack([log_total(scene, n, lambda z, _: z[1][1] == 2) for n in range(5)])
    for observed in [
        torch.tensor([[-100, 2, -100]] * 5),
        [[-100, 2, -100][: len(own)] for own in scene[1]],
        Keyed([own[1:2] for own in scene[1]], [[2]] * 5),
    ]:
        found = call(reasoner, scene, observed={"colour": observed}).log_evidence
        torch.testing.assert_close(found, wanted)


@BACKENDS
@pytest.mark.parametrize("inference", INFERENCES)
def test_every_inference_and_loss_does_as_with_numbered_inputs(inference, backend):
    keyed = loads("""neural d(any) -> 0..2. facts pair/2. output s/1.
        s(A + 2 * B) :- pair(X, Y), d(X, A), d(Y, B).""")
    plain = loads("neural d(0..1) -> 0..2. output s/1. s(A + 2 * B) :- d(0, A), d(1, B).")
    torch.manual_seed(0)
    logits, y = torch.randn(3, 2, 3).double().requires_grad_(), [1, 4, 5]
    keys, pairs = [["b", "a"], ["x", "y"], [2, 1]], [[("b", "a")], [("x", "y")], [(2, 1)]]
    options = {"inference": inference, "backend": backend, "draws": 20_000}
    found = Reasoner(keyed, **options)(d=Keyed(keys, logits), pair=pairs)
    wanted = Reasoner(plain, **options)(d=logits)
    if inference == "sample":
        torch.testing.assert_close(found.log_probs.exp(), wanted.log_probs.exp(), atol=0.02, rtol=0)
    else:
        assert_same(found.log_probs, wanted.log_probs, logits)
        assert_same(Exact()(found, y), Exact()(wanted, y), logits)
    assert found.given(y).mode()["d"].tolist() == wanted.given(y).mode()["d"].tolist()
    # One world derives 1, and one derives 5, so every search must end there.
    y = [1, 5, 1]
    assert BackSearch()(found, y)["d"].tolist() == [[1, 0], [1, 2], [1, 0]]
    assert_same(WSNeSyL()(found, y), WSNeSyL()(wanted, y), logits)
    assert_same(NGS(steps=200)(found, y), NGS(steps=200)(wanted, y), logits)
    start = {"d": torch.tensor([[2, 0], [0, 1], [2, 0]])}
    assert BackSearch()(found, [2, 2, 2], start=start)["d"].tolist() == start["d"].tolist()


def test_logits_may_come_as_a_list_and_padding_may_hold_anything():
    edges, nodes, starts, edge_logits, colour_logits = scene = scenes(0)
    reasoner = Reasoner(loads(WALK))
    wanted = call(reasoner, scene).log_probs
    listed = [own[: len(keys)] for own, keys in zip(edge_logits, edges, strict=True)]
    spoilt = torch.cat([colour_logits, torch.full((5, 2, 3), torch.nan)], 1)
    assert_same(call(reasoner, (edges, nodes, starts, listed, spoilt)).log_probs, wanted, scene[3:])
    by_key = list(map(list, listed))
    assert_same(call(reasoner, (edges, nodes, starts, by_key, spoilt)).log_probs, wanted, scene[3:])
    assert call(reasoner, ([], [], [], [], [])).predict() == []


@BACKENDS
def test_a_scorer_is_called_once_with_just_the_keys_that_the_rules_ask_about(backend):
    table, calls = torch.randn(3, 3).double().requires_grad_(), []

    def scorer(samples, keys):
        calls.append(list(zip(samples, keys, strict=True)))
        return table

    reasoner = Reasoner(loads(ASKS), backend=backend)
    inputs = {"word": [["dog", "cat"], ["oak"], ["elm"]], "wanted": [["pet"], [], ["tree"]]}
    answers = reasoner(means=scorer, **inputs)
    [asked] = calls
    assert asked == [(0, ("cat", "pet")), (0, ("dog", "pet")), (2, ("elm", "tree"))]
    rows = [asked.index((0, ("dog", "pet"))), 2]
    found = answers.log_prob(["dog", None, "elm"])[[0, 2]]
    assert_same(found, table.log_softmax(1)[rows, 0], table)
    assert answers.given().keys["means"] == [[key for _, key in asked[:2]], [], [("elm", "tree")]]
    best = [[key[0] for (n, key), row in zip(asked, table, strict=True) if n == sample
             and row.argmax() == 0] for sample in range(3)]  # fmt: skip
    assert reasoner.decode(means=scorer, **inputs) == list(map(sorted, best))
    Exact()(reasoner(means=scorer, word=[[]], wanted=[[]])).backward()
    assert len(calls) == 2


def test_a_scorer_follows_recursion_and_negation():
    rules = """neural open(any, any). facts door/2. output free/0.
        in(hall). in(B) :- in(A), door(A, B), open(A, B).
        free :- in(yard), \\+ open(yard, gate)."""
    doors = [[("hall", "stair"), ("stair", "yard"), ("attic", "roof"), ("hall", "cellar")]]
    answers = Reasoner(loads(rules.replace("in(", "at(")))(
        open=lambda _, keys: torch.ones(len(keys)), door=doors
    )
    assert sorted(answers.given().keys["open"][0]) == [*doors[0][:2], ("yard", "gate")]
    chance = torch.tensor(1.0).sigmoid()
    torch.testing.assert_close(answers.log_prob([True]).exp()[0], chance**2 * (1 - chance))


def test_key_lists_the_keys_and_an_atom_without_one_is_false():
    rules = """neural edge(any, int, {a, b}). given seen(any) -> {no, yes}. output n/2.
        n(K, S) :- K is count(X, I, T : key(edge, X, I, T)), S is count(X : seen(X, yes)),
            \\+ edge(nowhere, 0, a)."""
    keys = [[("x", 0, "a"), ("x", 1, "b")], []]
    answers = Reasoner(loads(rules))(
        edge=Keyed(keys, torch.zeros(2, 2)), seen=Keyed([["p", "q"], ["q"]], [[1, 1], [0]])
    )
    assert answers.predict() == [(2, 2), (0, 0)]


def test_a_proof_and_its_notes_have_the_samples_own_names():
    edges, nodes = [[("Zed", "amy"), ("bob", "Zed")]], [["amy"]]
    scene = edges, nodes, [["bob"]], torch.tensor([[2.0, 3.0]]), torch.zeros(1, 1, 3)
    reasoner = Reasoner(loads(WALK))
    text = str(call(reasoner, scene).given(["amy"]).explain(0, note=lambda _, n: f"key {n}"))
    assert text.startswith("found(amy)")
    assert "edge('Zed',amy)  p=0.8808  key 0" in text
    assert "edge(bob,'Zed')  p=0.9526  key 1" in text
    assert call(reasoner.decode, scene) == [["amy"]]


def test_an_adapter_reads_a_row_for_each_key():
    kb, network = loads(ASKS), torch.nn.Linear(4, 3)
    adapter = Adapter(kb, "means", network, classes=["other", "opposite", "same"])
    keys, rows = [[("a", "v"), ("b", "v")], [("c", "v")]], torch.randn(2, 2, 4)
    inputs = {"word": [["a", "b"], ["c"]], "wanted": [["v"], ["v"]]}
    wanted = network(rows).log_softmax(-1)[[0, 1], [1, 0], 2]
    reasoner = Reasoner(kb)
    for stated in (rows, [rows[0], rows[1, :1]]):
        found = reasoner(**adapter(Keyed(keys, stated)), **inputs).log_prob(["b", "c"])
        assert_same(found, wanted, network.weight)

    def scorer(samples, asked):
        return adapter(
            rows[samples, [keys[n].index(k) for n, k in zip(samples, asked, strict=True)]]
        )

    assert_same(reasoner(means=scorer, **inputs).log_prob(["b", "c"]), wanted, network.weight)


def test_saved_circuits_serve_other_names(tmp_path, monkeypatch):
    scene, reasoner = scenes(0), Reasoner(loads(WALK), cache=tmp_path / "kept")
    y = [{each} - {None} for each in labels(scene)]
    wanted = call(reasoner, scene).log_prob(y)
    reasoner.save(tmp_path / "walk.circuits")
    monkeypatch.setattr(INFERENCES["exact"], "compile", None)

    def other(value):
        return "zoe" if value == "ann" else value

    renamed = [[[tuple(map(other, row)) for row in own] for own in rows] for rows in scene[:3]]
    y = [set(map(other, own)) for own in y]
    again = (
        Reasoner.load(tmp_path / "walk.circuits"),
        Reasoner(loads(WALK), cache=tmp_path / "kept"),
    )
    for each in again:
        torch.testing.assert_close(call(each, (*renamed, *scene[3:])).log_prob(y), wanted)


@pytest.mark.parametrize("inference", ["exact", "fuzzy"])
def test_a_second_device_gives_the_same(inference):
    edges, _, starts, *logits = scene = scenes(1)
    y, found = labels(scene), []
    with second_device(float64=False) as fake:
        for device in ("cpu", fake.device):
            on_edges, on_nodes = (x.detach().float().to(device).requires_grad_() for x in logits)
            listed = [own[: len(keys)] for own, keys in zip(on_edges, edges, strict=True)]
            reasoner = Reasoner(loads(WALK), inference=inference).to(device)
            answers = reasoner(
                edge=Keyed(edges, listed),
                colour=lambda samples, _, rows=on_nodes: rows[:, 0][samples],
                start=starts,
            )
            Exact()(answers, y).backward()
            results = [answers.log_probs, answers.given(y).mode()["edge"], on_edges.grad]
            found.append([each.cpu() for each in [*results, on_nodes.grad]])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize(
    ("rule", "shared"),
    [
        ("out(X) :- p(X, Y), on(Y).", True),
        ("out(X) :- X is min(A : p(A, _)), on(_).", False),
        ("out(X) :- p(X, Y), X < Y, on(Y).", False),
        ("out(X) :- p(X, Y), X < m, on(Y).", False),
        ("out(X) :- p(X, Y), starts_with(X, a), on(Y).", False),
        ("out(X) :- p(X, Y), X = lower('AL'), on(Y).", False),
        ("out(X) :- p(X, Y), p(concat(a, Y), _), on(Y).", False),
        ("out(X) :- p(X, Y), long(X) = true, on(Y). function long/1.", False),
        ("out(X) :- p(X, Y), X \\= al, on(Y).", False),
        ("out(X) :- p(X, Y), known([X]), on(Y). known([al]).", False),
        ("out(X) :- p(X, Y), vip(X), on(Y). facts vip/1.", False),
    ],
)
def test_samples_share_a_circuit_only_where_the_rules_cannot_tell_their_names_apart(rule, shared):
    options = {"facts": {"vip": ["al"]}} if "vip" in rule else {}
    options |= {"functions": {"long": lambda name: len(name) > 1}} if "long" in rule else {}
    samples = [[("al", "l"), ("l", "z")], [("y", "x"), ("x", "b")], [("t", "u"), ("s", "t")]]
    keys = [sorted({name for row in own for name in row}) for own in samples]
    logits = torch.arange(9.0).reshape(3, 3) / 4
    reasoner = Reasoner(loads(f"neural on(any). facts p/2. output out/1. {rule}", **options))
    answers = reasoner(on=Keyed(keys, logits), p=samples)
    for own, names, chances, found in zip(
        samples, keys, logits.sigmoid().tolist(), answers.log_probs.exp().tolist(), strict=True
    ):
        facts = [f"p({a}, {b})." for a, b in own]
        facts += [f"{chance}::on({name})." for name, chance in zip(names, chances, strict=True)]
        rows = loads(" ".join([rule, *facts]), **options).rows("out(X)")
        possible = {a: p for a, p in zip(answers.values, found, strict=True) if p}
        assert possible == pytest.approx(dict(rows))
    assert (len(reasoner._preparer.inferences) == 1) == shared


def test_an_error_shows_the_samples_own_names():
    reasoner = Reasoner(loads("facts p/1. output out/1. out(Y) :- p(X), Y is year(X)."))
    with pytest.raises(Error, match="the name `soon`"):
        reasoner(p=[["soon"]])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (torch.zeros(1, 1), "expected `Keyed.keys, logits.`, or a function"),
        (Keyed([[("a", "b"), ("a", "b")]], torch.zeros(1, 2)), "the key .'a', 'b'. twice"),
        (Keyed([[("a", "b", "c")]], torch.zeros(1, 1)), "expected 2-tuples"),
        (Keyed([[("a", None)]], torch.zeros(1, 1)), "a value at every index"),
        (Keyed([{("a", "b")}], torch.zeros(1, 1)), "as a list of 2-tuples for each sample"),
        (Keyed([[("a", "b")]], torch.zeros(1, 0)), "n at least 1"),
        (Keyed([[("a", "b")]], [torch.zeros(2)]), "for the keys of sample 0"),
        (Keyed([[("a", "b")]], [[0.5]]), "floating-point tensor"),
        (Keyed([[("a", "b")]], torch.full((1, 1), torch.nan)), "some are NaN"),
        (lambda _, keys: torch.zeros(len(keys)), "a scorer for `edge` needs a value"),
    ],
)
def test_mistakes_in_a_keyed_input_are_named(value, message):
    with pytest.raises(Error, match=message):
        Reasoner(loads("neural edge(any, any). output out/1. out(X) :- edge(a, X)."))(edge=value)


def test_a_scorer_cannot_list_its_keys_or_miscount_them():
    with pytest.raises(Error, match="a scorer has none"):
        Reasoner(loads("neural e(any). output o/1. o(X) :- key(e, X), e(X)."))(e=print)
    with pytest.raises(Error, match=r"shape \[1\] from the scorer"):
        Reasoner(loads("neural e(any). output o/0. o :- e(a)."))(e=lambda *_: torch.zeros(2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learned e(any).", "fixed size"),
        ("neural e -> any.", "only for an input's index"),
        ("learned e -> number.", "only after the arrow"),
        ("given e -> 0..1?.", "only a number can be missing"),
        ("neural e(any). p(N) :- size(e, N).", "has keys and no size"),
        ("neural e(any). p(X) :- key(e, X, _).", "takes 2 arguments for `e`"),
        ("neural e(int). p(X) :- key(e, X).", "needs an input with an `any` index"),
        ("neural e(any, {a, b}). p(X) :- e(X, c).", "takes one of a, b here"),
    ],
)
def test_mistakes_in_the_rules_are_named(text, message):
    with pytest.raises(RulesError, match=message):
        loads(text)


def test_a_programs_own_any_number_key_and_from_keep_their_meaning():
    kb = loads("""type any = {a, b}. type number = 1..2. neural e(any). given from -> number.
        key(e, b). output o/1. o(N) :- key(e, X), e(X), from(N).""")
    assert Reasoner(kb)(e=torch.zeros(1, 2), **{"from": [1]}).predict() == [2]


def test_inline_tests_checks_and_the_formatter_take_the_new_forms(tmp_path):
    from ruleengine._cli.main import main

    text = """neural edge(any, any) from story.
given cost(any) -> number? from (price, 'Unit cost').
output cheap/1.
cheap(B) :- key(edge, A, B), \\+ edge(A, B), cost(B, C), C < 2.5.
ends(A) :- key(edge, A, _) ; key(edge, _, A).
test "a key need not hold" {
    edge(a, b). key(edge, a, c). cost(b, 1). cost(c, 2.25).
    expect cheap(c).
    expect \\+ cheap(b).
}
"""
    path = tmp_path / "cheap.rules"
    path.write_text(text)
    assert ruleengine.check(path) == []
    assert main(["fmt", "--check", str(path)]) == 0
    path.write_text(text.replace("2.25", "2.5"))
    assert [each.code for each in ruleengine.check(path)] == ["failed-test"]


def test_a_story_of_directions(shared):
    reasoner = Reasoner(ruleengine.load(shared / "cases" / "directions.rules"))
    # Y lies left of X, and Z above X. The second story has two chains, so its names have an order.
    keys = [[("Y", "X"), ("Z", "X")], [("Y", "B"), ("Z", "B"), ("Y", "A"), ("A", "Z")]]
    logits = 30 * torch.eye(9)[torch.tensor([[0, 2, 0, 0], [0, 2, 1, 1]])]
    answers = reasoner(says=Keyed(keys, logits), asked=[[("Y", "Z")]] * 2)
    assert answers.predict() == ["lower-left", "right"]


@BACKENDS
def test_samples_that_differ_in_what_no_answer_needs_are_compiled_once(backend, monkeypatch):
    from ruleengine._inference import alike

    compiled, compile_smooth = [], alike.compile_smooth
    monkeypatch.setattr(
        alike, "compile_smooth", lambda *a: compiled.append(a) or compile_smooth(*a)
    )
    edges = [[(1, 2)], [(0, 7), (3, 5), (0, 1)], [(4, 8), (2, 4)]]
    nodes, starts = [[(1,), (2,)], [(3,), (0,), (5,)], [(8,), (4,)]], [[(1,)], [(3,)], [(4,)]]
    logits = [torch.randn(shape).double().requires_grad_() for shape in [(3, 3), (3, 3, 3)]]
    scene, y = (edges, nodes, starts, *logits), [2, 5, 8]
    answers = call(Reasoner(loads(WALK), backend=backend), scene)
    wanted = [log_total(scene, n, lambda _, found, n=n: y[n] in found) for n in range(3)]
    assert_same(answers.log_prob(y), torch.stack(wanted), logits)
    unneeded = answers.given(y).marginals["edge"][1, ::2]
    torch.testing.assert_close(unneeded, logits[0][1, ::2].sigmoid())
    assert len(compiled) == 1


def test_a_scorer_may_be_given_its_keys():
    kb = loads("neural e(any). output o/1. o(X) :- key(e, X), \\+ e(X).")
    e = Keyed([["a"], ["b", "c"]], lambda samples, keys: torch.tensor([5.0, 5.0, -5.0]))
    assert Reasoner(kb).decode(e=e) == [[], ["c"]]


def test_an_input_whose_keys_alone_are_read_is_still_needed():
    with pytest.raises(Error, match="missing the input `e`"):
        Reasoner(loads("neural e(any). output o/1. o(X) :- key(e, X)."))()


def test_reasoned_keys_learnt_weights_and_plr_do_as_with_numbered_inputs():
    rules = """neural d(0..1) -> 0..1. reasoned s({}) -> 0..2. learned on. output o/1.
        t(0.7)::sure. s(0, A + B) :- d(0, A), d(1, B), sure, on. o(S) :- s(0, S)."""
    d, s = torch.randn(2, 2, 2).double(), torch.randn(2, 1, 3).double().requires_grad_()
    plain, keyed = Reasoner(loads(rules.format("0..0"))), Reasoner(loads(rules.format("any")))
    keyed.load_state_dict(plain.state_dict())
    wanted = Exact(plr=0.5)(plain(d=d, s=s), [1, 2])
    for stated in (Keyed([[0], [0]], s), lambda samples, _: s[samples, 0]):
        assert_same(Exact(plr=0.5)(keyed(d=d, s=stated), [1, 2]), wanted, s)


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_mean_the_same_with_their_indices_as_keys(seed):
    text = RandomProgram(seed, True, seed % 2, True, True).text
    keyed, count = re.subn(r"(neural [cb])\([^)]*\)", r"\1(any)", text)
    assert count == 2
    inputs, y = enumeration.logits(seed, 3), [0, 1, 2]
    stated = {name: Keyed([[1, 0]] * 3, x.flip(1)) for name, x in inputs.items()}
    found, wanted = Reasoner(loads(keyed))(**stated), Reasoner(loads(text))(**inputs)
    torch.testing.assert_close(found.log_prob(y), wanted.log_prob(y))
    found, wanted = found.given(y), wanted.given(y)
    torch.testing.assert_close(found.entropy(), wanted.entropy())
    for name in inputs:
        torch.testing.assert_close(found.marginals[name].flip(1), wanted.marginals[name])
        assert found.mode()[name].flip(1).tolist() == wanted.mode()[name].tolist()


def test_answers_without_torch_have_the_samples_own_names():
    kb = loads("facts p/2. output o/1. 0.2::o(X) :- p(X, _). 0.7::o(Y) :- p(_, Y).")
    found = kb.answers(p=[[("a", "b")], [("z", "y")]])
    assert [list(own) for own in found] == [["a", "b"], ["y", "z"]]
    assert found == [pytest.approx({"a": 0.2, "b": 0.7}), pytest.approx({"y": 0.7, "z": 0.2})]


def test_slips_with_keys_get_advice():
    reasoner = Reasoner(ruleengine.loads("neural e(any). output a/1. a(X) :- e(X)."))
    logits = torch.zeros(1, 2)
    with pytest.raises(ruleengine.Error, match="for several answers, pass a set"):
        reasoner(e=Keyed([["a", "b"]], logits)).log_prob([["a", "b"]])
    with pytest.raises(ruleengine.Error, match=r"in sample 0; wrap a key"):
        reasoner(e=Keyed([[("C", 1), ("C", 2)]], logits))
    with pytest.raises(ruleengine.Error, match=r"`e`: expected a scorer that takes"):
        reasoner(e=Keyed([["a"]], lambda keys: logits))


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("label", ["a", {"a"}])
def test_a_learnt_weight_is_normalised_for_keys_in_any_order(backend, label):
    rules = "neural e(any). t(0.3)::w. output s/1. s(X) :- e(X), w. s(a) :- e(b), e(a)."
    reasoner = Reasoner(ruleengine.loads(rules), backend=backend)
    with torch.no_grad():
        next(reasoner.parameters()).add_(1.5)
    a, b = 0.6, 0.2
    worlds = [a * (1 - b) * 0.3, a * b * 0.7] + ([a * b * 0.3] if label == "a" else [])
    shares = torch.tensor(worlds) / sum(worlds)
    answers = reasoner(e=Keyed([["b", "a"]], torch.tensor([[b, a]]).logit()))
    assert answers.log_prob([label]).exp().item() == pytest.approx(sum(worlds))
    entropy = -(shares * shares.log()).sum().item()
    assert answers.given([label]).entropy().item() == pytest.approx(entropy, abs=1e-5)
