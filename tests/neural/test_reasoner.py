import copy
import math
import multiprocessing
import pickle
import re
import subprocess
import sys
import zipfile
from fractions import Fraction
from itertools import product
from pathlib import Path

import pytest
import torch

import ruleengine
from ruleengine import Error
from ruleengine.neural import Exact, Reasoner
from ruleengine.neural._device_labels import numbers_on_device

BACKENDS = pytest.mark.parametrize("backend", ["numba", "torch"])
NAMES = "neural d -> 0..1. output a({no, yes, maybe}). a(no) :- d(0). a(yes) :- d(1)."


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def bundled(name, **options):
    return Reasoner(ruleengine.load(f"arithmetic/{name}"), **options)


def certain(classes, width):
    return torch.nn.functional.one_hot(torch.tensor(classes), width).double().log()


@BACKENDS
def test_formulas_of_mixed_length_match_python(backend):
    reasoner, logits = bundled("formula", backend=backend), torch.randn(3, 5, 13).double()
    logits[1, 1:] = math.nan  # padding is never read
    lengths = {"symbol": torch.tensor([5, 1, 3])}
    answers = reasoner(symbol=logits, lengths=lengths)
    for row, n in enumerate(lengths["symbol"].tolist()):
        p, expected = logits[row].softmax(-1).tolist(), dict.fromkeys(answers.values, 0.0)
        for z in product(*([range(9), range(9, 13)] * 3)[:n]):
            text = "".join(f"Fraction({k + 1})" if k < 9 else "+-*/"[k - 9] for k in z)
            expected[eval(text)] += math.prod(p[i][k] for i, k in enumerate(z))
        assert answers.log_probs[row].exp().tolist() == pytest.approx(list(expected.values()))
        assert answers.predict()[row] == max(expected, key=expected.get)
    assert answers.values == sorted(answers.values)
    assert answers.given([4, 4, 4]).mode()["symbol"][1].tolist() == [3, -100, -100, -100, -100]


@BACKENDS
@pytest.mark.parametrize("size", [1, 20])
def test_long_sums_stay_finite_in_single_precision(backend, size):
    left, right = torch.zeros(2, size, 400, 10).requires_grad_()
    total = torch.tensor([[9] * 400 + [0]] * size)
    log_prob = bundled("long_addition", backend=backend)(
        left=left, right=right, total=total
    ).log_prob([True] * size)
    torch.testing.assert_close(
        log_prob, torch.full((size,), -400 * math.log(10)), rtol=1e-5, atol=0
    )
    assert torch.autograd.grad(log_prob.sum(), left)[0].abs().max() < 1e-3


def test_a_path_that_underflows_early_and_wins_late_is_kept():
    kb = ruleengine.loads(
        "neural d(int) -> 0..1. output ok/0. r(0, K) :- K in 0..1."
        "r(I + 1, K) :- r(I, K), d(I, K). ok :- size(d, N), r(N, _)."
    )
    d = torch.zeros(32, 60, 2).double()
    d[:, :20, 0], d[:, 20:, 1] = -50, -50
    assert Reasoner(kb)(d=d).log_prob([True] * 32).tolist() == pytest.approx([-1000] * 32)


@BACKENDS
def test_impossible_labels_and_infinite_logits_give_no_nan(backend):
    digit = torch.randn(4, 2, 10).double()
    digit[1], digit[2, 0, 3], digit[3, 0] = certain([1, 2], 10), math.inf, -math.inf
    digit.requires_grad_()
    log_prob = bundled("addition", backend=backend)(digit=digit).log_prob([19, 4, 5, 5])
    assert log_prob.tolist() == pytest.approx(
        [-math.inf, -math.inf, digit[2, 1].log_softmax(0)[2].item(), -math.inf]
    )
    log_prob.sum().backward()
    assert digit.grad.isfinite().all() and not digit.grad[[0, 1, 3]].any()


@BACKENDS
@pytest.mark.parametrize(("body", "chance"), [("true", 1), ("fail", 0), ("x", 0.75)])
def test_trivial_circuits_keep_the_batch_axis(backend, body, chance):
    answers = Reasoner(ruleengine.loads(f"neural x. output y/0. y :- {body}."), backend=backend)(
        x=torch.tensor([math.log(3)])
    )
    assert answers.values == [False, True]
    torch.testing.assert_close(answers.log_probs.exp(), torch.tensor([[1.0 - chance, chance]]))


@BACKENDS
def test_empty_batches_and_sizes(backend):
    assert bundled("addition", backend=backend)(digit=torch.zeros(0, 2, 10)).log_prob([]).shape == (
        0,
    )
    answers = bundled("formula", backend=backend)(
        symbol=torch.zeros(2, 1, 13), lengths={"symbol": [0, 1]}
    )
    assert answers.predict() == [None, 1]
    assert answers.given([1, 1]).mode()["symbol"].tolist() == [[-100], [0]]


def test_labels_in_every_form():
    answers = bundled("formula")(symbol=torch.randn(3, 3, 13))
    exact = answers.log_prob([Fraction(1, 3), 7, None])
    assert exact[2] == pytest.approx(0, abs=1e-6) and exact.isfinite().all()
    torch.testing.assert_close(answers.log_prob([0.3333333, 7.0, None]), exact)
    torch.testing.assert_close(answers.log_prob(torch.tensor([1 / 3, 7, 7]))[:2], exact[:2])
    assert answers.log_prob([0.3333, 7, 7])[0] == -math.inf
    named = Reasoner(ruleengine.loads(NAMES))(d=torch.randn(2, 2))
    torch.testing.assert_close(
        named.log_prob(torch.tensor([1, 2])), named.log_prob(["yes", "maybe"])
    )
    with pytest.warns(UserWarning, match="did you mean `yes`"):
        assert named.log_prob(["yess", "no"])[0] == -math.inf
    pairs = Reasoner(ruleengine.loads("neural d -> 0..1. p(D, D + 1) :- d(D)."), output="p")(
        d=torch.zeros(1, 2)
    )
    assert pairs.values == [(0, 1), (1, 2)] and pairs.predict() == [(0, 1)]
    torch.testing.assert_close(pairs.log_prob(torch.tensor([[1, 2]])), pairs.log_prob([(1, 2)]))


def test_labels_on_a_device_match_those_on_the_host():
    batch = bundled("formula")(symbol=torch.randn(4, 3, 13))._batch
    y = torch.tensor([1 / 3, 81, 1000, -8])
    assert numbers_on_device(batch.inferences[0], y).tolist() == batch.numbers(y).tolist()


def test_a_step_on_another_device_never_reads_a_value_back():
    # A meta tensor has no values, so any round trip raises.
    digit = torch.empty(4, 2, 10, device="meta", requires_grad=True)
    Exact()(
        bundled("addition")(digit=digit), torch.empty(4, dtype=torch.long, device="meta")
    ).backward()
    assert digit.grad.shape == digit.shape


@BACKENDS
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_keeps_the_dtype_except_halves_under_autocast(backend, dtype, autocast):
    digit = torch.randn(3, 2, 10).to(dtype).requires_grad_()
    with torch.autocast("cpu", enabled=autocast):
        answers = bundled("addition", backend=backend)(digit=digit)
        results = [
            answers.log_prob([1, 2, 3]),
            answers.log_probs,
            answers.given().marginals["digit"],
        ]
    dtype = torch.promote_types(dtype, torch.float32) if autocast else dtype
    assert {result.dtype for result in results} == {dtype}
    torch.testing.assert_close(results[2], digit.float().softmax(-1).to(dtype), atol=1e-2, rtol=0)


@BACKENDS
def test_works_inside_torch_compile(backend):
    reasoner, layer, x = (
        bundled("addition", backend=backend),
        torch.nn.Linear(4, 10),
        torch.randn(3, 2, 4),
    )

    def loss(x, y):
        return -reasoner(digit=layer(x)).log_prob(y).mean()

    y = torch.tensor([1, 2, 3])
    compiled, eager = (
        torch.autograd.grad(f(x, y), layer.weight)
        for f in (torch.compile(loss, backend="aot_eager"), loss)
    )
    torch.testing.assert_close(compiled, eager)


def test_threads_change_nothing():
    reasoner, symbol = bundled("formula"), torch.randn(500, 5, 13)
    before, results = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        results.append(reasoner(symbol=symbol).log_probs)
    torch.set_num_threads(before)
    torch.testing.assert_close(*results)


def test_decode_needs_no_circuit():
    reasoner = bundled("formula")
    assert reasoner.decode(symbol=certain([[1] + [9, 1] * 40, [9] * 81], 13)) == [[82], []]
    assert not reasoner._preparer.inferences


def test_reasoned_atoms_need_their_pick_only_with_a_tensor():
    reasoner = Reasoner(
        ruleengine.loads("neural d -> 0..1. reasoned s -> 0..1. output s/1. s(0) ; s(1) :- d(1).")
    )
    d, s = torch.tensor([[0.4, 0.6]]).log(), torch.tensor([[0.1, 0.9]]).log()
    assert reasoner(d=d).log_probs.exp().tolist()[0] == pytest.approx([0.6, 0.6])
    assert reasoner(d=d, s=s).log_probs.exp().tolist()[0] == pytest.approx([0.06, 0.54])
    assert (reasoner.decode(d=d), reasoner.decode(d=d, s=s)) == ([[0, 1]], [[1]])


def test_facts_differ_by_sample():
    kb = ruleengine.loads(
        "facts item/1. neural red(int). output n/1. n(N) :- N is count(I : item(I), red(I))."
    )
    answers = Reasoner(kb)(red=torch.zeros(2, 3), item=[[(0,), (2,)], []])
    torch.testing.assert_close(
        answers.log_probs.exp(), torch.tensor([[0.25, 0.5, 0.25], [1, 0, 0]])
    )


@BACKENDS
def test_learnable_weights_reach_the_frequencies(backend):
    kb = ruleengine.loads("t(_)::s(a); t(0.1)::s(b); 0.2::s(c). output s/1.")
    reasoner = Reasoner(kb, backend=backend)
    assert reasoner.probabilities() == pytest.approx({"s(a)": 0.35, "s(b)": 0.1})
    optimiser = torch.optim.Adam(reasoner.parameters(), 0.3)
    for _ in range(150):
        optimiser.zero_grad()
        Exact()(reasoner(), ["a", "b", "b", "b"]).backward()
        optimiser.step()
    assert reasoner.probabilities() == pytest.approx({"s(a)": 0.2, "s(b)": 0.6}, abs=0.01)
    assert reasoner.decode() == [["b"]]


def test_the_shared_examples_run(shared):
    def reasoner(name):
        return Reasoner(ruleengine.load(shared / f"examples/{name}.rules"))

    solutions = reasoner("sudoku")(cell=torch.zeros(1, 4, 4, 4).double()).log_evidence.exp() * 4**16
    assert solutions.item() == pytest.approx(288)
    hop = certain([[0, 2, 0]], 8)  # child, sibling, child
    assert reasoner("chain")(hop=hop).predict() == ["grandchild"]
    assert reasoner("steps")(hop=hop, step=torch.zeros(1, 2, 10)).log_prob(
        ["grandchild"]
    ).exp() == pytest.approx(0.01)
    assert reasoner("formula").decode(symbol=certain([[6, 9, 2, 11, 1]], 13)) == [[13]]
    assert reasoner("addition")(digit=certain([[3, 9]], 10)).predict() == [12]
    assert reasoner("long_addition")(
        left=certain([[7]], 10), right=certain([[8]], 10), total=[[5, 1]]
    ).predict() == [True]


def test_a_proof_renders_as_text_in_a_notebook():
    kb = ruleengine.loads("neural d -> {'<b>', x}. output y/0. y :- d('<b>').")
    html = Reasoner(kb)(d=torch.zeros(1, 2)).given([True]).explain(0)._repr_html_()
    assert "d(&#x27;&lt;b&gt;&#x27;)" in html and "p=0.5" in html


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda r, x: r(), "missing the input `digit`: expected logits of shape"),
        (lambda r, x: r(x), "by keyword"),
        (lambda r, x: r(digits=x), "did you mean `digit`"),
        (lambda r, x: r(digit=x[0]), "add a batch axis"),
        (lambda r, x: r(digit=x[..., :9]), r"\[batch, 2, 10\], got \[3, 2, 9\]"),
        (lambda r, x: r(digit=x.long()), "floating-point"),
        (lambda r, x: r(digit=x * math.nan), "NaN"),
        (lambda r, x: r(digit=x, lengths={"digit": [1, 1, 1]}), "sizes are fixed"),
        (lambda r, x: r(digit=x, observed={"digit": torch.full((3, 2), 10)}), "from 0 to 9"),
        (lambda r, x: r(digit=x).log_prob([1]), "expected 3 labels"),
        (lambda r, x: r(digit=x).log_prob(torch.zeros(3, 1)), r"shape \[batch\]"),
        (lambda r, x: r(digit=x).given([99] * 3).explain(0), "no world"),
        (lambda r, x: Reasoner("addition.rules"), "ruleengine.load"),
        (lambda r, x: Reasoner(r._kb, backend="numpy"), '"numba"'),
        (lambda r, x: Reasoner(r._kb, output="sun"), "`sum`"),
        (
            lambda r, x: bundled("formula")(symbol=torch.zeros(1, 3, 13), lengths={"symbol": [5]}),
            "up to",
        ),
        (
            lambda r, x: bundled("long_addition")(left=x, right=x, total=[[10] * 3] * 3),
            "from 0 to 9",
        ),
    ],
)
def test_misuse_says_what_was_expected(call, words):
    with pytest.raises(Error, match=words):
        call(bundled("addition"), torch.randn(3, 2, 10))


def test_probabilities_as_logits_warn_once():
    reasoner = bundled("addition")
    with pytest.warns(UserWarning, match="looks like probabilities") as caught:
        for _ in range(2):
            reasoner(digit=torch.randn(3, 2, 10).softmax(-1))
    assert len(caught) == 1


def test_a_used_reasoner_copies_and_gives_the_same_in_a_spawned_process(tmp_path):
    reasoner, digit = bundled("addition"), torch.randn(2, 2, 10)
    expected = reasoner(digit=digit).log_probs
    torch.testing.assert_close(copy.deepcopy(reasoner).double()(digit=digit).log_probs, expected)
    # A script with no __main__ guard.
    (tmp_path / "script.py").write_text(
        "import pickle, sys\nreasoner, digit = pickle.load(sys.stdin.buffer)\n"
        "print(reasoner(digit=digit).log_probs.tolist())"
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        input=pickle.dumps((reasoner, digit)),
        capture_output=True,
        check=True,
    )
    assert eval(done.stdout) == expected.tolist()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forked_loader_workers_compile_and_evaluate_after_the_parent_has():
    reasoner, before = bundled("formula"), torch.get_num_threads()
    torch.set_num_threads(2)
    assert reasoner(symbol=torch.zeros(500, 5, 13)).log_probs.shape[0] == 500
    torch.set_num_threads(before)
    loader = torch.utils.data.DataLoader(
        [1, 3],
        num_workers=2,
        timeout=60,
        multiprocessing_context=multiprocessing.get_context("fork"),
        collate_fn=lambda n: reasoner(symbol=torch.zeros(1, n[0], 13)).predict(),
    )
    assert list(loader) == [[1], [1]]


def test_saved_circuits_load_without_compiling(cli, write, monkeypatch):
    symbol = torch.randn(2, 3, 13)
    expected = bundled("formula")(symbol=symbol)
    assert cli("compile", "arithmetic/formula", "--size", "symbol=3", "--out", "f.circuit")[0] == 0
    monkeypatch.setattr("ruleengine._circuit.exact.run_job", None)
    Reasoner.load("f.circuit").save("again.circuit")
    answers = Reasoner.load("again.circuit")(symbol=symbol)
    assert answers.values == expected.values
    assert str(answers.given([2, 2]).explain(0)) == str(expected.given([2, 2]).explain(0))
    torch.testing.assert_close(answers.log_probs, expected.log_probs)


def test_damaged_stale_and_newer_circuits_are_named(write):
    reasoner = Reasoner(ruleengine.load(write(NAMES)))
    reasoner(d=torch.zeros(1, 2))
    reasoner.save("saved")
    with pytest.raises(Error, match="saved is stale"):
        Reasoner.load("saved", ruleengine.load(write(NAMES + " a(maybe) :- d(1).")))
    whole = Path("saved").read_bytes()
    for broken in (b"", whole[:-30], whole[:200] + b"xx" + whole[202:]):
        with pytest.raises(Error, match="bad is damaged"):
            Reasoner.load(write(broken, "bad"))
    with zipfile.ZipFile("newer", "w") as archive:
        archive.writestr("header.json", '{"format": "ruleengine-circuits", "version": 99}')
    with pytest.raises(Error, match="format version 99"):
        Reasoner.load("newer")
    reasoner = bundled("addition")
    reasoner(digit=torch.zeros(1, 2, 10))
    [inference] = reasoner._preparer.inferences
    left = inference.compiled.circuit.left
    for slot in (10**6, left[-1]):  # out of bounds, and a leaf of another level's variable
        left[0] = slot
        reasoner.save("forged")
        with pytest.raises(Error, match="forged is damaged"):
            Reasoner.load("forged")


def test_processes_share_a_cache_and_mend_it(tmp_path, monkeypatch):
    def log_probs():
        return bundled("formula", cache=tmp_path)(symbol=torch.zeros(1, 3, 13)).log_probs

    workers = [multiprocessing.get_context("fork").Process(target=log_probs) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    [file] = tmp_path.iterdir()
    with monkeypatch.context() as patch:
        patch.setattr("ruleengine._circuit.exact.run_job", None)
        cached = log_probs()
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.warns(UserWarning, match=file.name):
        torch.testing.assert_close(log_probs(), cached)


@pytest.mark.parametrize(
    "clauses",
    [
        ["t(0.9)::a.", "t(0.1)::b."],
        ["t(0.9)::a :- c.", "t(0.1)::a :- d."],
        ["t(0.6)::a; t(0.1)::b; t(0.2)::e.", "t(0.5)::'x.y'."],
    ],
)
def test_a_state_dict_matches_weights_by_name(clauses):
    def reasoner(texts):
        return Reasoner(ruleengine.loads("c. 0.5::d. output a/0. " + " ".join(texts)))

    turned = ["; ".join(text[:-1].split("; ")[::-1]) + "." for text in reversed(clauses)]
    source, target = reasoner(clauses), reasoner(re.sub(r"t\(.*?\)", "t(_)", t) for t in turned)
    target.load_state_dict(source.state_dict())
    assert sorted(target.probabilities().values()) == sorted(source.probabilities().values())
    assert target().log_prob([True]).item() == pytest.approx(source().log_prob([True]).item())


def test_results_are_single_precision_under_autocast():
    reasoner = Reasoner(ruleengine.loads("neural t(int) -> 0..8. never t(I, 0), t(I + 1, 1)."))
    tags = torch.randn(2, 128, 9).bfloat16()
    with torch.autocast("cpu"):
        assert torch.equal(reasoner(t=tags).log_evidence, reasoner(t=tags.float()).log_evidence)


@pytest.mark.filterwarnings("ignore")
def test_forward_mode_gives_the_tangent_or_an_error():
    kb, digit = ruleengine.load("arithmetic/addition"), torch.randn(1, 2, 10, requires_grad=True)
    [slope] = torch.autograd.grad(Reasoner(kb)(digit=digit).log_prob([3]), digit)
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(digit.detach(), slope)
        found = Reasoner(kb, backend="torch")(digit=dual).log_prob([3])
        tangent = torch.autograd.forward_ad.unpack_dual(found).tangent
        torch.testing.assert_close(tangent[0], slope.square().sum())
        with pytest.raises(ruleengine.Error, match="forward-mode"):
            Reasoner(kb)(digit=dual).log_prob([3])


def test_a_proof_shows_the_zero_terms_of_a_sum():
    kb = ruleengine.loads("neural d(0..1) -> 0..9. output s/1. s(S) :- S is sum(D, I : d(I, D)).")
    proof = Reasoner(kb)(d=9 * torch.eye(10)[None, [5, 0]]).given([5]).explain(0)
    assert [child.atom for child in proof.children] == ["d(0,5)", "d(1,0)"]
