"""The files in `stored/` are of released formats, and must open in every later release."""

import io
import json
import lzma
import pickle
import pickletools
import shutil
import subprocess
import sys
from datetime import date
from fractions import Fraction
from pathlib import Path

import pytest
import surface
import torch
from stored_cases import CASES, network_results

import ruleengine
from ruleengine.neural import Exact, Reasoner

STORED = Path(__file__).parent / "stored"
INFERENCES = ["exact", "proofs", "best", "top-k"]


def test_circuits_version_1(monkeypatch):
    monkeypatch.setattr("ruleengine._circuit.exact.run_job", None)
    answers = Reasoner.load(STORED / "version1.circuits")(d=torch.zeros(1, 1, 2), by=[[(3,)]])
    assert answers.values == [Fraction(1, 3), Fraction(2, 3)]
    assert answers.log_probs.exp()[0].tolist() == pytest.approx([0.4, 0.4])
    assert answers.given([Fraction(2, 3)]).explain(0).location == "kept.rules:5"


def test_checkpoint_version_1(cli):
    shown = cli("predict", STORED / "version1.pt", 3, 4, "--task", "toy_task:Toy")[1]
    assert shown.splitlines()[:2] == ["answer: 7", "probability: 0.8859"]


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Work in a copy of what `stored/freeze.py` wrote with release 0.1, and return its results."""
    monkeypatch.chdir(shutil.copytree(STORED / "0.1", tmp_path / "copy"))
    return json.loads(Path("expected.json").read_text())


def log_probs(reasoner):
    return reasoner(digit=torch.arange(6.0).sin().view(1, 2, 3)).log_probs[0].tolist()


@pytest.mark.parametrize("inference", INFERENCES)
def test_saved_circuits(release, inference):
    reasoner = Reasoner.load(f"{inference}.circuits")
    assert log_probs(reasoner) == pytest.approx(release[inference], abs=1e-6)
    assert reasoner(digit=torch.zeros(1, 2, 3)).given([6]).explain(0).atom == "total(6)"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("inference", INFERENCES)
def test_a_cache_folder(release, inference):
    before = {path: path.read_bytes() for path in Path("cache").iterdir()}
    reasoner = Reasoner(ruleengine.load("coins.rules"), inference=inference, k=2, cache="cache")
    assert log_probs(reasoner) == pytest.approx(release[f"{inference}, untrained"], abs=1e-6)
    assert {path: path.read_bytes() for path in Path("cache").iterdir()} == before


def test_a_state_dict(release):
    reasoner = Reasoner(ruleengine.load("coins.rules"))
    reasoner.load_state_dict(torch.load("state_dict.pt"))
    assert reasoner.probabilities() == pytest.approx(release["probabilities"])


def test_pickles(release):
    objects = pickle.loads(Path("objects.pickle").read_bytes())
    for found in (objects, pickle.loads(pickle.dumps(objects))):
        assert log_probs(found["reasoner"]) == pytest.approx(release["exact"], abs=1e-6)
        assert found["reasoner"].probabilities() == pytest.approx(release["probabilities"])
        assert found["kb"].query("counts") == pytest.approx({"counts": 0.9})
        assert found["problog"].query() == pytest.approx({"lit([a])": 0.4})
        answers = found["reasoner"](**found["adapter"](torch.zeros(1, 2, 3)))
        assert found["loss"](answers, [2]) > 0 and found["limits"].seconds == 5


def test_new_pickles_name_public_paths_only(release):
    again = pickle.dumps(pickle.loads(Path("objects.pickle").read_bytes()), protocol=2)
    named = {name for code, name, _ in pickletools.genops(again) if code.name == "GLOBAL"}
    ours = {name.split()[0] for name in named if name.startswith("ruleengine")}
    assert ours == {"ruleengine", "ruleengine.neural"}


def test_a_pickle_opens_before_ruleengine_is_imported():
    old = b"cruleengine._model.knowledge\n_from_texts\n."
    subprocess.run([sys.executable, "-c", f"import pickle; pickle.loads({old!r})"], check=True)


def test_the_heads_of_a_grounded_pl_file_keep_their_labels():
    text = "t(0.3)::'it\\'s(X) '(_I); t(_)::'b #7'(_I) :- _I in 0..1."
    sources = [{"name": "a.pl (ground)", "text": text, "imports": {}}]
    kb = sys.modules["ruleengine._model.knowledge"]._from_texts(sources)
    for each in (kb, pickle.loads(pickle.dumps(kb))):
        assert list(Reasoner(each).probabilities()) == ["it's(X)", "b"]


@pytest.mark.parametrize("release", ["0.1", "0.3"])
def test_the_public_surface_only_grows(release):
    signatures, flags = surface.signatures(), surface.flags()
    for name, released in json.loads((STORED / release / "surface.json").read_text()).items():
        if name.startswith("ruleengine "):
            assert set(released) <= set(flags[name]), name
        elif name.rpartition(".")[2] not in ("Answers", "Posterior", "TrainedRun"):  # we make these
            old, new = released or [], signatures[name] or []
            assert all(parameter in new for parameter in old), name
            positional = [p for p in old if p[1] == "POSITIONAL_OR_KEYWORD"]
            assert new[: len(positional)] == positional, name
            assert all(p in old or p[2] is not None or "VAR" in p[1] for p in new), name


@pytest.mark.parametrize("form", ["state_dict", "pickle", "circuits", "circuits without code"])
def test_a_trained_reasoner_of_the_second_formats(form, monkeypatch):
    monkeypatch.chdir(STORED / "0.2/reasoner")
    expected, state = json.loads(Path("expected.json").read_text()), torch.load("state.pt")
    kb = ruleengine.load("weights.rules", functions={"twice": lambda n: 2 * n})
    if form == "state_dict":
        reasoner = Reasoner(kb)
        reasoner.load_state_dict(state["model"])
    elif form == "pickle":
        reasoner = pickle.loads(Path("reasoner.pickle").read_bytes())
    else:
        reasoner = Reasoner.load("exact.circuits", kb if form == "circuits" else None)
    answers = reasoner(digit=torch.arange(12.0).sin().view(2, 2, 3), facing=[0, 1])
    assert reasoner.probabilities() == pytest.approx(expected["probabilities"])
    assert answers.log_prob([2, 3]).tolist() == pytest.approx(expected["log_prob"])
    optimiser = torch.optim.Adam(reasoner.parameters())
    optimiser.load_state_dict(state["optimiser"])
    Exact()(answers, [2, 3]).backward()
    optimiser.step()
    assert reasoner.probabilities() == pytest.approx(expected["after another step"], rel=1e-5)


def test_saved_questions_for_sampling(monkeypatch):
    monkeypatch.chdir(STORED / "0.2/reasoner")
    expected = json.loads(Path("expected.json").read_text())["log_prob"]
    reasoner = Reasoner.load("sample.circuits", functions={"twice": lambda n: 2 * n})
    torch.manual_seed(0)
    answers = reasoner(digit=torch.arange(12.0).sin().view(2, 2, 3), facing=[0, 1])
    errors = answers.log_prob([2, 3]).exp() - torch.tensor(expected).exp()
    assert (errors.abs() < 4 * answers.standard_error([2, 3])).all()


@pytest.fixture
def third(tmp_path, monkeypatch):
    """Work in a copy of what `stored/freeze.py` wrote with release 0.3, and return its results."""
    monkeypatch.chdir(shutil.copytree(STORED / "0.3/reasoners", tmp_path / "copy"))
    return json.loads(Path("expected.json").read_text())


def assert_as_stored(name, reasoner, expected):
    tolerance = {"abs": 0.06} if name == "sample" else {"rel": 1e-5}
    found, results = CASES[name].results(reasoner), expected[name]["results"]
    if name == "sample":  # a rare answer may not be drawn
        found, results = (dict.fromkeys([*found, *results], 0) | own for own in (found, results))
    assert found == pytest.approx(results, **tolerance)
    assert reasoner.probabilities() == pytest.approx(expected[name]["weights"], rel=1e-5)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("form", ["circuits", "pickle"])
def test_a_reasoner_of_0_3_and_what_it_stores_in_turn(third, name, form):
    functions = CASES[name].functions
    if form == "pickle":
        reasoner = pickle.loads(Path(f"{name}.pickle").read_bytes())
        if name == "cycle-fuzzy":  # a pickle holds no circuit, and 0.3 cut cycles in another way
            third[name]["results"] = CASES[name].results(CASES[name].trained())
    else:
        reasoner = Reasoner.load(f"{name}.circuits", functions=functions)
    assert_as_stored(name, reasoner, third)
    if form == "pickle":
        reasoner = pickle.loads(pickle.dumps(reasoner))
    else:
        reasoner.save("again.circuits")
        reasoner = Reasoner.load("again.circuits", functions=functions)
    assert_as_stored(name, reasoner, third)


@pytest.mark.parametrize("name", ["exact", "facts", "keys", "numbers"])
def test_circuits_of_0_3_fit_their_unchanged_rules_and_are_not_compiled_again(
    third, name, monkeypatch
):
    case = CASES[name]
    kb = ruleengine.load(case.file, functions=case.functions)
    monkeypatch.setattr("ruleengine._circuit.exact.run_job", None)
    assert_as_stored(name, Reasoner.load(f"{name}.circuits", kb), third)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in CASES if name != "floors"])
def test_a_cache_folder_of_0_3_changes_no_answer(third, name):
    case = CASES[name]
    cached, fresh = (case.results(case.trained(cache=cache)) for cache in ("cache", None))
    assert cached == pytest.approx(fresh, rel=1e-5)


@pytest.mark.parametrize("name", ["exact", "problog"])
def test_a_state_dict_of_0_3(third, name):
    reasoner = CASES[name].reasoner()
    reasoner.load_state_dict(torch.load(f"{name}.state_dict.pt"))
    assert_as_stored(name, reasoner, third)


def test_a_pickled_pl_file_of_0_3(third):
    kb = pickle.loads(Path("problog-kb.pickle").read_bytes())
    reasoner = Reasoner(kb, **CASES["problog"].options)
    reasoner.load_state_dict(torch.load("problog.state_dict.pt"))
    assert_as_stored("problog", reasoner, third)


def test_a_whole_model_and_results_that_0_3_pickled():
    packed = lzma.decompress((STORED / "0.3/objects.pt.xz").read_bytes())
    objects = torch.load(io.BytesIO(packed), weights_only=False)
    expected = json.loads((STORED / "0.3/objects.json").read_text())
    assert network_results(objects["model"]) == pytest.approx(expected, rel=1e-3, abs=1e-5)
    [row] = objects["rows"]
    assert (row.Who, row.Day, row.probability) == ("ann", date(1950, 3, 15), 0.5)
    assert "born(ann,1950-03-15)  p=0.5" in str(objects["proof"])


def test_a_pickle_of_a_later_release_says_to_upgrade():
    kb = ruleengine.loads("a.")
    with pytest.raises(ruleengine.Error, match="format version 99; upgrade"):
        kb.__setstate__(kb.__getstate__() | {"version": 99})
