import importlib
import re
from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).parents[1] / "examples"
SELF_CONTAINED = "coin counting hierarchy lightning_module maze paths scene sudoku sudoku9 tags"
# The arguments, with a folder of data first, and the least value of each figure.
WITH_DATA = {
    "composition": (["clutrr/data_089907f8", 60], [0.97]),
    "countries": (["knowledge-graphs/countries-s1", "valid", 10], [0.99]),
    "hierarchies": (["hierarchies/enron", True], [0.72, 0.01, 1]),
    "shortest_paths": (["structured/grid", "valid", 100], [0.4, 1, 0.4]),
}


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    return importlib.import_module


def test_every_example_is_listed_run_and_free_of_warnings(cli):
    names = {path.stem for path in EXAMPLES.glob("*.py")} - {"common", "clevr_data"}
    assert names == {
        *SELF_CONTAINED.split(),
        *WITH_DATA,
        "clevr",
        "guided",
        "vocabulary",
    }
    assert names == set(re.findall(r"python (\w+)\.py", (EXAMPLES / "README.md").read_text()))
    status, out, _ = cli("check", EXAMPLES, "--strict")
    assert status == 0, out


@pytest.mark.parametrize("name", SELF_CONTAINED.split())
def test_each_example_learns_what_it_claims(example, name):
    figures = example(name).main()
    assert figures.pop("bias", 0.7) == pytest.approx(0.7, abs=0.05)
    assert figures.pop("obeys the hierarchy", 1) == 1
    assert min(figures.values()) >= 0.85, figures


@pytest.mark.parametrize("name", WITH_DATA)
def test_each_example_on_a_data_set_learns(example, name, shared):
    (folder, *arguments), least = WITH_DATA[name]
    figures = example(name).main(shared / "data" / folder, *arguments)
    assert all(got >= bar for got, bar in zip(figures.values(), least, strict=True)), figures


def test_an_untrained_language_model_is_guided(example, tmp_path):
    import transformers

    words = ["<|endoftext|>", *"OnSudaymorig\u0120", *(f"\u0120{letter}" for letter in "abc")]
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys(words))}
    merges = [("\u0120", letter) for letter in "abc"]
    vocabulary |= {letter: len(vocabulary) + n for n, letter in enumerate("bc")}
    transformers.GPT2Tokenizer(vocab=vocabulary, merges=merges).save_pretrained(tmp_path)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(vocab_size=len(vocabulary), **sizes)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    guided = example("guided")
    guided.WORDS = ["c", "a", "b"]
    assert list(guided.main(str(tmp_path)).values()) == [1, 1]
