import ast
import csv
import itertools
import json
import random
import re

import pytest
import torch
import transformers
from second_device import second_device
from stories import story, write_clutrr, write_timebank

from ruleengine import Error
from ruleengine._cli.main import main
from ruleengine.neural import load_run
from ruleengine.neural._recipes.kinship.task import GENDER_FREE, OPPOSITE
from ruleengine.neural._recipes.texts.walker import Walker
from ruleengine.neural.networks._brackets import read_marked
from ruleengine.neural.networks._encoder import Encoding
from ruleengine.neural.networks._pretrained import Frozen, Tuned

STORY = "[Bo] called his mother [Ann]. [Ann] and her mother [Cy] baked bread."


@pytest.fixture(scope="module")
def clutrr(tmp_path_factory):
    return write_clutrr(tmp_path_factory.mktemp("clutrr"))


@pytest.fixture(scope="module")
def easy(tmp_path_factory):
    return write_clutrr(tmp_path_factory.mktemp("easy"), train=320, is_easy=True)


@pytest.fixture(scope="module")
def timebank(tmp_path_factory):
    return write_timebank(tmp_path_factory.mktemp("timebank"))


@pytest.fixture(scope="module")
def story_run(clutrr, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    options = f"--encoder bilstm --epochs 28 --patience 28 --data {clutrr} --out {out}"
    assert main(["train", "kinship", *options.split()]) == 0
    return out


@pytest.fixture
def bert(tmp_path, monkeypatch):
    """A folder with an untrained model that spells words letter by letter."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    letters = list("abcdefghijklmnopqrstuvwxyz.")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    (folder := tmp_path / "bert").mkdir()
    (folder / "vocab.txt").write_text("\n".join(tokens))
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(tokens), num_hidden_layers=3, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def trained(cli, out, *arguments):
    status, _, errors = cli("train", *arguments, "--out", out)
    assert status == 0, errors
    return json.loads((out / "metrics.json").read_text())


def test_stories_are_learnt_from_answers_alone(story_run):
    metrics = json.loads((story_run / "metrics.json").read_text())
    assert metrics["test_accuracy"] >= 0.9 and list(metrics["accuracy_by_part"]) == ["1.3"]
    assert metrics["options"].items() >= {"encoder": "bilstm", "window": 4}.items()


def test_the_run_answers_a_table_and_reads_its_links_right(story_run):
    rows = [story(random.Random(seed)) for seed in range(40)]
    table = [{"story": row["story"], "asked": row["query"]} for row in rows]
    is_right = []
    for row, found in zip(rows, load_run(story_run).predict(table, concepts=True), strict=True):
        people = [each.partition(":")[0] for each in row["genders"].split(",")]
        words = ast.literal_eval(row["edge_types"])
        for ends, word in zip(itertools.pairwise(people), words, strict=True):
            stated = GENDER_FREE[word]
            read = found.link_class.get(ends), found.link_class.get(ends[::-1])
            is_right.append(read[0] == stated or read[1] == OPPOSITE[stated])
    assert sum(is_right) >= 0.9 * len(is_right)


def test_a_row_with_no_chain_is_called_a_guess(story_run):
    apart = "[Bo] called his mother [Ann]. [Dan] called his son [Eli]."
    table = [{"story": apart, "asked": asked} for asked in ("Bo, Eli", "Bo, Ann")]
    guess, firm = load_run(story_run).predict(table)
    assert "this is a guess" in guess.reason and (firm.predicted, firm.reason) == ("mother", None)


def test_a_proof_quotes_its_sentences(cli, story_run):
    status, output, _ = cli("predict", story_run, STORY, "--query", "Bo", "Cy")
    assert status == 0 and re.match(r"answer: grandmother\nlower_bound: 0\.\d+\n", output)
    assert re.search(r"""link\('Bo','Ann',parent\) .*  "\[Bo\] called his mother \[Ann""", output)
    assert re.search(r"""link\('Ann','Cy',parent\) .*  "\[Ann\] and her mother \[Cy""", output)
    assert "  story.rules:" in output


def test_a_story_needs_no_brackets(cli, story_run):
    plain = "Bo called his mother Ann. Ann and her mother Cy baked bread."
    marked = cli("predict", story_run, STORY, "--query", "Bo", "Cy")
    assert cli("predict", story_run, plain, "--query", "Bo", "Cy") == marked


def test_a_run_keeps_its_list_of_names(cli, easy, tmp_path):
    (names := tmp_path / "names.txt").write_text("the cook\n")
    options = ["--data", easy, "--encoder", "bilstm", "--epochs", 1, "--names", names]
    status, out, _ = cli("train", "kinship", *options, "--out", tmp_path / "run")
    assert status == 0 and "names found: 12; the commonest: " in out
    names.unlink()
    errors = cli("predict", tmp_path / "run", "Mother! The cook met Bo.", "--query", "Bo", "Xi")[2]
    assert "it has the cook, Bo" in errors


@pytest.mark.parametrize(
    ("text", "query", "words"),
    [
        (STORY, "--query Bo Zed", "the text has no Zed"),
        (STORY, "", "the names to ask about: --query A B"),
        (STORY + " Rain fell. It was cold. [Al] slept.", "--query Bo Al", "no chain of relations"),
        ("[Bo] slept. Rain fell. It was cold. [Al] slept.", "--query Bo Al", "from Bo to Al"),
    ],
)
def test_a_question_without_an_answer_gets_a_message(cli, story_run, text, query, words):
    status, _, errors = cli("predict", story_run, text, *query.split())
    assert status != 0 and words in errors


@pytest.mark.parametrize(
    "options",
    [
        "--method ws-nesyl --plr 0.5 --input path --epochs 10",
        "--method exact --plr 0.2 --input path --epochs 8",
        "--method ngs --input path --epochs 16",
        "--method deepproblog --input path --epochs 8",
        "--method end-to-end --input path --epochs 16",
        "--method ws-nesyl --epochs 14",
        "--method gsm --epochs 18",
    ],
)
def test_every_method_learns_from_stories(cli, easy, tmp_path, options):
    metrics = trained(cli, tmp_path, "kinship", "--data", easy, "--patience", 20, *options.split())
    # The commonest answer is right for one story in seven.
    assert metrics["test_accuracy"] >= (0.35 if "ngs" in options else 0.7)
    if "end-to-end" not in options:
        query = ["Bo", "Ann", "Cy"] if "path" in options else ["Bo", "Cy"]
        shown = cli("predict", tmp_path, STORY, "--query", *query)[1]
        assert re.search(r'hop\(1,\w+\) .*"\[', shown)


def test_the_literal_procedure_answers_with_its_decoder(cli, timebank, tmp_path):
    options = ["--data", timebank, "--encoder", "bilstm", "--method", "ws-nesyl", "--literal"]
    metrics = trained(cli, tmp_path, "temporal", *options, "--epochs", 6)
    assert metrics["test_accuracy"] == 1 and metrics["options"]["literal"]
    question = ["Earlier they [ate]. Earlier they [slept]. Earlier they [won].", "--query"]
    question += ["ate", "slept", "won"]
    assert cli("predict", tmp_path, *question)[1].startswith("answer: after")
    saved = torch.load(tmp_path / "checkpoint.pt")
    saved["progress"]["best_weights"]["network.conclusion.2.bias"][2] = 100
    torch.save(saved, tmp_path / "checkpoint.pt")
    assert "the decoder answers includes" in cli("predict", tmp_path, *question)[2]


@pytest.mark.parametrize("method", ["proofs", "ws-nesyl", "gsm"])
def test_the_story_the_query_and_the_answer_are_all_that_is_read(cli, tmp_path, method):
    weights = []
    for columns in (6, 3):
        (folder := tmp_path / str(columns)).mkdir()
        for path in write_clutrr(folder, 40, 4).iterdir():
            rows = [row[:columns] for row in csv.reader(path.read_text().splitlines())]
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        options = ["--encoder", "bilstm"]
        trained(
            cli, folder, "kinship", "--data", folder, "--method", method, "--epochs", 1, *options
        )
        saved = torch.load(folder / "checkpoint.pt")["weights"].values()
        weights.append([value for value in saved if isinstance(value, torch.Tensor)])
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize("method", ["exact", "ws-nesyl", "gsm", "end-to-end"])
def test_the_order_of_events_is_learnt(cli, timebank, tmp_path, method):
    options = ["--data", timebank, "--encoder", "bilstm", "--method", method]
    options += ["--epochs", 15, "--patience", 15] * (method == "gsm")
    metrics = trained(cli, tmp_path, "temporal", *options)
    assert metrics["test_accuracy"] == metrics["macro_f1"] == 1
    if method != "end-to-end":
        text = "Earlier they [ate]. Earlier they [slept]. Earlier they [won]."
        output = cli("predict", tmp_path, text, "--query", "ate", "slept", "won")[1]
        assert output.startswith("answer: after")
        assert 'slept to won: "Earlier they [slept]." "Earlier they [won]."' in output


@pytest.mark.parametrize("tune", [[], ["--tune"]])
def test_a_model_in_a_folder_is_an_encoder(cli, bert, timebank, tmp_path, tune):
    out = tmp_path / "run"
    trained(cli, out, "temporal", "--data", timebank, "--encoder", bert, "--epochs", 1, *tune)
    weights = torch.load(out / "checkpoint.pt", weights_only=True)["weights"]
    tuned = [value for name, value in weights.items() if "word_embeddings" in name]
    before = Tuned(str(bert)).model.embeddings.word_embeddings.weight
    assert [torch.equal(value, before) for value in tuned] == [False] * len(tune)
    assert cli("predict", out, "[a] [b] [c]", "--query", "a", "b", "c")[0] == 0


@pytest.mark.parametrize("tune", [[], ["--tune"]])
def test_the_reader_of_a_table_of_stories_may_be_tuned(cli, bert, tmp_path, tune):
    data, out = write_clutrr(tmp_path, 20, 4), tmp_path / "run"
    trained(cli, out, "kinship", "--data", data, "--encoder", bert, "--epochs", 1, *tune)
    saved = torch.load(out / "checkpoint.pt")
    tuned = [value for name, value in saved["weights"].items() if "word_embeddings" in name]
    before = Tuned(str(bert)).model.embeddings.word_embeddings.weight
    assert [torch.equal(value, before) for value in tuned] == [False] * len(tune)
    assert len(saved["optimiser"]["param_groups"]) == 1 + len(tune)
    assert load_run(out).predict([{"story": STORY, "asked": "Bo, Cy"}])[0].predicted


def test_frozen_features_are_computed_once(bert, monkeypatch):
    sentences = [("they", "slept", "."), ("rain",)]
    alone = [Tuned(str(bert)).eval()([words])[0] for words in sentences]
    torch.testing.assert_close(Frozen(str(bert))(sentences), alone, atol=2e-3, rtol=2e-3)
    monkeypatch.delattr(Tuned, "forward")
    torch.testing.assert_close(Frozen(str(bert))(sentences), alone, atol=2e-3, rtol=2e-3)


def test_a_long_text_is_read_in_windows(bert):
    reader, start = Tuned(str(bert)).eval(), ("a",) * 510
    long, short = reader([(*start, *["word"] * 400, "x"), ("rain",)])
    assert long.shape == (911, 16) and long.any(1).all()
    torch.testing.assert_close(long[:400], reader([start])[0][:400], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(short, reader([("rain",)])[0], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(long[-1], reader([(*start, *["word"] * 400, "y")])[0][-1])


def test_an_encoder_is_tuned_on_a_second_device(bert):
    reader, sentences = Tuned(str(bert)).eval(), [("they", "slept", "."), ("rain",)]
    expected = reader(sentences)
    with second_device() as fake:
        found = reader.to(fake.device).train().eval()(sentences)
        torch.testing.assert_close([each.cpu() for each in found], expected, atol=1e-4, rtol=1e-4)
        torch.cat(found).square().sum().backward()
        assert reader.model.embeddings.word_embeddings.weight.grad.cpu().any()


def test_other_architectures_work_or_are_refused_by_name(bert):
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 3, "vocab_size": 59}
    longformer = transformers.LongformerConfig(**sizes, intermediate_size=8, attention_window=4)
    xlnet = transformers.XLNetConfig(vocab_size=59, d_model=16, n_head=2, n_layer=3, d_inner=8)
    transformers.AutoTokenizer.from_pretrained(bert).save_pretrained(bert)
    for config in (longformer, xlnet):
        transformers.AutoModel.from_config(config).save_pretrained(bert)
        reader, short = Tuned(str(bert)).eval(), ("rain",)
        together = reader([short, ("they", "slept", "late", ".")])[0]
        torch.testing.assert_close(together, reader([short])[0], atol=1e-3, rtol=1e-3)
    reader.tokenizer = type("Slow", (), {"is_fast": False})
    with pytest.raises(Error, match="a slow one"):
        reader._try_out()


@pytest.mark.parametrize("generative", [False, True])
@torch.no_grad()
def test_the_walker_searches_and_samples_by_the_scores_it_is_fed(generative):
    torch.manual_seed(0)
    walker = Walker(Encoding("bilstm", roles=generative), [1, 0], 3, 2, generative, 1.0).eval()
    read = walker([read_marked("[Al] met [Bo], [Cy] and [Di].", ["Al", "Di"], True)])
    walks = [(*hops, 2, 3, 3)[:4] for n in (2, 3) for hops in itertools.product((0, 1), repeat=n)]
    hops, spans = torch.tensor([walks]), torch.full((1, len(walks), 4, 4), walker.unused)
    fed = dict(zip(walks, walker.log_p(read, hops, spans)[0].tolist(), strict=True))
    for found in (walker.search(read, 64, 3), walker.sample(read, 2000, 3)):
        ended = found.log_p[0].isfinite()
        pairs = zip(found.hops[0, ended].tolist(), found.log_p[0, ended].tolist(), strict=True)
        assert all(fed[tuple(walk)] == pytest.approx(log_p, abs=1e-4) for walk, log_p in pairs)
    total = torch.tensor(list(fed.values())).exp().sum().item()
    assert 0 < ended.float().mean() == pytest.approx(total, abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("kinship --encoder bilstm --tune", "--tune trains a Hugging Face model"),
        ("kinship --encoder bilstm --plr 0.5", "--plr applies to --method exact and ws-nesyl"),
        ("kinship --method exact", "use --method proofs"),
        ("kinship --method pretrained", "tasks that read images"),
        ("kinship --encoder .", "cannot load the encoder"),
        ("temporal --encoder bilstm --plr 0.5", "--plr needs a reasoning decoder"),
        ("temporal --input path", "--input does not apply"),
    ],
)
def test_options_that_do_not_fit_are_refused(cli, clutrr, timebank, tmp_path, arguments, words):
    data = timebank if "temporal" in arguments else clutrr
    status, _, errors = cli("train", *arguments.split(), "--data", data, "--out", tmp_path)
    assert status != 0 and words in errors
