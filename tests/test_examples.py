import gzip
import importlib
import random
import re
from pathlib import Path

import pytest
import torch

import ruleengine

EXAMPLES = Path(__file__).parents[1] / "examples"
SELF_CONTAINED = "coin counting hierarchy lightning_module maze paths scene sudoku sudoku9 tags"
# The arguments, with a folder of data first, and the least value of each figure.
WITH_DATA = {
    "composition": (["clutrr/data_089907f8", 60], [0.97]),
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
        "link_rules",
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


def test_link_rules_finds_a_planted_rule_and_prints_it(example, tmp_path, capsys, monkeypatch):
    dice, people = random.Random(0), [f"P{number}" for number in range(40)]
    boss, town = ({each: dice.choice(own) for each in people} for own in (people, "abcdefgh"))
    known = [(x, "boss", y) for x, y in boss.items()] + [(x, "home", y) for x, y in town.items()]
    hidden = [(x, "boss's home", town[y]) for x, y in boss.items() if x != y]
    splits = {"train": known + hidden[10:], "valid": hidden[:5], "test": hidden[5:10]}
    for name, triples in splits.items():
        text = "".join("\t".join(triple) + "\n" for triple in triples)
        (tmp_path / f"{name}.tsv.gz").write_bytes(gzip.compress(text.encode()))
    monkeypatch.setattr(example("link_rules"), "QUERIES_IN_A_ROUND", 300)
    assert example("link_rules").main(tmp_path)["MRR"] == 1
    kb = ruleengine.loads(capsys.readouterr().out, facts={"triple": known})
    for x, relation, y in splits["test"]:
        rows = kb.rows("predicted(X, R, Z)", X=x, R=relation)
        assert y == max(rows, key=lambda row: row.probability).Z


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
